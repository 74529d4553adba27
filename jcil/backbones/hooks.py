"""Ways into a transformer, for prompts and adapters."""

from collections.abc import Callable
from dataclasses import dataclass

import jax


@dataclass(frozen=True)
class Hooks:
    """Functions of [B, tokens, width] arrays, for `Backbone.hooked`. Blocks are numbered from 0.

    Attributes:
        tokens: changes the tokens that enter the first block.
        keys_and_values: changes those of a block's attention, before they are split into heads.
        beside_mlp: gives what to add to the output of a block's MLP, from the input of that MLP's norm.
        summary: gives the [B, width] features from the last tokens, in place of the network's own pooling.
    """

    tokens: Callable[[jax.Array], jax.Array] | None = None
    keys_and_values: Callable[[int, jax.Array, jax.Array], tuple[jax.Array, jax.Array]] | None = None
    beside_mlp: Callable[[int, jax.Array], jax.Array] | None = None
    summary: Callable[[jax.Array], jax.Array] | None = None
