"""Heads that train with the network, as Flax modules. They compute in true float32, whatever the backbone does."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jcil.backbones.initializers import pytorch_default, shapes_only
from jcil.heads.similarity import unit

Tree = dict[str, Any]


def _dense(inputs: int, outputs: int, name: str | None = None) -> nn.Dense:
    init = pytorch_default(inputs)
    return nn.Dense(outputs, precision="highest", kernel_init=init, bias_init=init, name=name)


def init_linear(rng: np.random.Generator, inputs: int, outputs: int) -> Tree:
    """The parameters of an `nn.Dense`, drawn as PyTorch does."""
    init = pytorch_default(inputs)
    return {"kernel": init.draw(rng, (inputs, outputs)), "bias": init.draw(rng, (outputs,))}


def linear(params: Tree, x: jax.Array) -> jax.Array:
    with shapes_only():
        return _dense(*params["kernel"].shape).apply({"params": params}, x)  # type: ignore[return-value]


def grown_linear(old: Tree, fresh: Tree) -> Tree:
    """The old outputs, and then those of `fresh` beyond them."""
    return jax.tree.map(lambda kept, new: np.concatenate([kept, new[..., kept.shape[-1] :]], axis=-1), old, fresh)


def aligned_linear(params: Tree, num_old: int) -> Tree:
    """With the new classes' weights scaled to the old ones' mean length (Zhao et al., CVPR 2020)."""
    old, new = np.split(params["kernel"], [num_old], axis=1)
    if not old.size or not new.size:
        return params
    factor = np.linalg.norm(old, axis=0).mean() / np.linalg.norm(new, axis=0).mean()
    return {**params, "kernel": np.hstack([old, factor * new])}


def init_cosine(rng: np.random.Generator, classes: int, width: int) -> np.ndarray:
    return 0.1 * rng.standard_normal((classes, width), np.float32)


def grown_proxies(params: Tree, rng: np.random.Generator, shape: tuple[int, ...]) -> Tree:
    """A cosine classifier's `old` rows, which then rest, its `new` ones of that shape, and its `scale`."""
    new = pytorch_default(shape[-1]).draw(rng, shape)
    old = np.vstack([params["old"], params["new"]]) if "new" in params else new[:0]
    return {"old": old, "new": new, "scale": params.get("scale", np.ones((), np.float32))}


def init_orthogonal(rng: np.random.Generator, classes: int, width: int) -> np.ndarray:
    """A uniformly random matrix with orthonormal rows, or columns where those are fewer."""
    left, _, right = np.linalg.svd(rng.standard_normal((classes, width)), full_matrices=False)
    return (left @ right).astype(np.float32)


class Projection(nn.Module):
    """The two-layer head of contrastive learning."""

    size: int
    is_unit: bool = True

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        width = features.shape[-1]
        output = _dense(width, self.size, "output")(nn.relu(_dense(width, width, "hidden")(features)))
        return unit(output) if self.is_unit else output

    @nn.nowrap
    def draw(self, rng: np.random.Generator, width: int) -> Tree:
        """What `init` gives, drawn by NumPy."""
        return {"hidden": init_linear(rng, width, width), "output": init_linear(rng, width, self.size)}
