"""Parameters beside a frozen backbone's, which train alone and grow by concatenation."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jcil.backbones.hooks import Hooks
from jcil.backbones.initializers import pytorch_default
from jcil.backbones.transformer import VisionTransformer
from jcil.options import Count, Fraction, Positive

Tree = dict[str, Any]


@dataclass(frozen=True)
class LowRank:
    """LoRA (Hu et al., ICLR 2022) for dense and convolution kernels. Its state has a numbered tree for each growth.

    Attributes:
        layers: the names of the layers to adapt; by default, all.
    """

    rank: int = 4
    layers: tuple[str, ...] = ()

    def grown(self, adapters: Tree, params: Tree, rng: np.random.Generator) -> Tree:
        """With `rank` more directions for each kernel of the backbone's `params`. They change nothing yet."""
        added = {}
        for (*layer, name), kernel in flatten_dict(params).items():
            if name == "kernel" and (not self.layers or layer[-1] in self.layers):
                inputs = math.prod(kernel.shape[:-1])
                down = pytorch_default(inputs).draw(rng, (inputs, self.rank))
                added[*layer, "down"], added[*layer, "up"] = down, np.zeros((self.rank, kernel.shape[-1]), np.float32)
        return {**adapters, str(len(adapters)): unflatten_dict(added)}

    @staticmethod
    def merged(adapters: Tree, params: Tree, beside_dense: bool = False) -> Tree:
        """The backbone's parameters with the adapters added to its kernels, or else put beside the dense ones."""
        flat, growths = flatten_dict(params), [flatten_dict(each) for each in adapters.values()]
        for *layer, _ in (path for path in growths[0] if path[-1] == "down"):
            down = jnp.hstack([each[*layer, "down"] for each in growths])
            up = jnp.vstack([each[*layer, "up"] for each in growths])
            kernel = flat[*layer, "kernel"]
            if beside_dense and kernel.ndim == 2:
                flat[*layer, "down"], flat[*layer, "up"] = down, up
            else:
                flat[*layer, "kernel"] = kernel + (down @ up).reshape(kernel.shape)
        return unflatten_dict(flat)


@dataclass(frozen=True)
class Bottleneck:
    """A narrow MLP beside that of each transformer block (AdaptFormer: Chen et al., NeurIPS 2022).

    Attributes:
        width: the width of the adapter's hidden layer.
        scale: the factor that multiplies the adapter's output.
        dropout: the share of its hidden units that training drops.
    """

    width: Count = 64
    scale: Positive = 0.1
    dropout: Fraction = 0.1

    def draw(self, rng: np.random.Generator, network: VisionTransformer) -> Tree:
        """Its parameters, with a first axis of blocks. They change nothing yet."""
        down = pytorch_default(network.width).draw(rng, (network.depth, network.width, self.width))
        zeros = {"down_bias": down[:, 0], "up": down.swapaxes(1, 2), "up_bias": down[..., 0]}
        return {"down": down, **{name: np.zeros(like.shape, np.float32) for name, like in zeros.items()}}

    def hooks(self, params: Tree, dropout_key: jax.Array | None = None) -> Hooks:
        def beside_mlp(block: int, x: jax.Array) -> jax.Array:
            own = {name: array[block].astype(x.dtype) for name, array in params.items()}
            hidden = jax.nn.relu(x @ own["down"] + own["down_bias"])
            if dropout_key is not None and self.dropout:
                is_kept = jax.random.bernoulli(jax.random.fold_in(dropout_key, block), 1 - self.dropout, hidden.shape)
                hidden = jnp.where(is_kept, hidden / (1 - self.dropout), 0)
            return self.scale * (hidden @ own["up"] + own["up_bias"])

        return Hooks(beside_mlp=beside_mlp)
