"""CODA-Prompt: prefixes of keys and values, blended from components that grow by task (Smith et al., CVPR 2023)."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jcil.backbones import growth
from jcil.backbones.hooks import Hooks
from jcil.engine.phase import State, Task, Tree
from jcil.heads.similarity import unit, unit_rows
from jcil.methods.prompting import Prompting
from jcil.options import Count, changeable


@dataclass(frozen=True)
class CodaPrompt(Prompting):
    """The pool has a numbered tree for each task, of arrays that are [blocks, components, ...].

    Attributes:
        components: how many each task adds. The paper has 100 in all.
        length: the keys in a prefix, and as many values.
        blocks: how many of the first blocks get prefixes.
    """

    components: Count = changeable(10)
    length: Count = 4
    blocks: Count = 5

    def grown_pool(self, pool: Tree, task: Task) -> Tree:
        rng, width, added = self.rng(task, "pool"), self.backbone.width, {}
        for name, shape in {"prompts": (2, self.length, width), "keys": (width,), "attention": (width,)}.items():
            drawn = rng.standard_normal((self.blocks, self.components, math.prod(shape)))
            rows = np.hstack(
                [*(each[name].reshape(*each[name].shape[:2], -1) for each in growth.in_order(pool)), drawn]
            )
            # At right angles to each other and to the earlier ones, while there is room for that.
            rows = np.linalg.qr(rows.mT).Q.mT if rows.shape[1] <= rows.shape[2] else unit_rows(rows)
            added[name] = rows[:, -self.components :].reshape(self.blocks, -1, *shape).astype(np.float32)
        return growth.appended(pool, added)

    def trained_pool(self, pool: Tree) -> str:
        return f"pool/{len(pool) - 1}"

    def schedule(self, epochs: int) -> optax.Schedule:
        """Nearly a quarter of a cosine's period, an epoch late, as in the authors' code."""
        turn = 0.495 * math.pi / max(epochs - 1, 1)
        return lambda epoch: self.learning_rate * jnp.cos(turn * jnp.maximum(jnp.floor(epoch) - 1, 0))

    def prompted(self, state: State, query: jax.Array, mask: jax.Array | None) -> tuple[Hooks, dict[str, jax.Array]]:
        pool = jax.tree.map(lambda *arrays: jnp.hstack(arrays), *growth.in_order(state.params["pool"]))

        def prefixed(block: int, keys: jax.Array, values: jax.Array) -> tuple[jax.Array, jax.Array]:
            if block >= self.blocks:
                return keys, values
            weights = (unit(query[:, None] * pool["attention"][block]) * unit(pool["keys"][block])).sum(axis=2)
            prefix = jnp.einsum("bc,cpld->bpld", weights, pool["prompts"][block])
            return jnp.hstack([prefix[:, 0], keys]), jnp.hstack([prefix[:, 1], values])

        return Hooks(keys_and_values=prefixed), {}
