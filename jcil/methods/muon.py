"""Muon at a fixed norm (after Jordan et al., 2024), for the convolution kernels of any method."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax


@dataclass(frozen=True)
class WithMuon:
    """A phase's optimiser, with Muon in its place for the kernels, at `ratio` times its rate."""

    others: Callable[[Any], optax.GradientTransformation]
    ratio: float

    def __call__(self, rate: Any) -> optax.GradientTransformation:
        return optax.partition(
            {"kernels": muon(self.ratio * rate), "others": self.others(rate)},
            lambda params: jax.tree.map(lambda leaf: "kernels" if leaf.ndim == 4 else "others", params),
        )


def muon(rate: Any) -> optax.GradientTransformation:
    """Moves each kernel by `rate` of its length along its orthogonalised momentum, then resets that length.

    Batch norm makes a kernel's length irrelevant, so this takes the place of weight decay.
    """

    def step(momenta: Any, params: Any) -> Any:
        kernels, tree = jax.tree.flatten(params)
        updates, by_shape = jax.tree.leaves(momenta), defaultdict(list)
        for index, kernel in enumerate(kernels):
            by_shape[kernel.shape].append(index)
        # Kernels of one shape share their matrix products.
        for shape, indices in by_shape.items():
            old, momentum = (
                jnp.stack([each[index] for index in indices]).reshape(len(indices), -1, shape[-1])
                for each in (kernels, updates)
            )
            new = shape[-1] ** 0.5 * _unit(_unit(old) - rate * _unit(orthogonalised(momentum)))
            for index, change in zip(indices, new - old, strict=True):
                updates[index] = change.reshape(shape)
        return jax.tree.unflatten(tree, updates)

    return optax.chain(optax.trace(0.9, nesterov=True), optax.stateless(step))


def orthogonalised(matrices: jax.Array) -> jax.Array:
    """Five Newton-Schulz steps, which bring the singular values of each [rows, columns] matrix near 1."""
    x = _unit(matrices).astype(jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16)
    for _ in range(5):
        gram = x.mT @ x
        x = 3.4445 * x + x @ (-4.775 * gram + 2.0315 * gram @ gram)
    return x.astype(jnp.float32)


def _unit(matrices: jax.Array) -> jax.Array:
    return matrices * jax.lax.rsqrt(jnp.square(matrices).sum(axis=(1, 2), keepdims=True) + 1e-20)
