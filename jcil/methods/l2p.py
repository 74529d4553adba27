"""L2P: a pool of prompts, of which those with the nearest keys join an image's tokens (Wang et al., CVPR 2022)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from jcil.backbones.hooks import Hooks
from jcil.backbones.initializers import Initializer
from jcil.engine.phase import State, Task, Tree
from jcil.errors import UserError
from jcil.heads.similarity import cosine
from jcil.losses.masking import masked_mean
from jcil.methods.prompting import Prompting
from jcil.options import Count, NonNegative, Positive, changeable


@dataclass(frozen=True)
class L2p(Prompting):
    """An image passes through the network twice: to choose its prompts, and then with them.

    Attributes:
        pool_size: the number of prompts.
        length: the tokens in each.
        top_k: how many prompts an image gets.
        pull: the weight of the term that draws the chosen keys towards the images.
    """

    learning_rate: Positive = changeable(0.001875)
    pool_size: Count = 10
    length: Count = 5
    top_k: Count = 5
    pull: NonNegative = changeable(0.1)

    def __post_init__(self) -> None:
        if self.top_k > self.pool_size:
            raise UserError(f"method.top_k is {self.top_k}, but method.pool_size is only {self.pool_size}.")

    def grown_pool(self, pool: Tree, task: Task) -> Tree:
        rng, width, uniform = self.rng(task, "pool"), self.backbone.width, Initializer("uniform", 1)
        shapes = {"prompts": (self.pool_size, self.length, width), "keys": (self.pool_size, width)}
        return pool or {name: uniform.draw(rng, shape) for name, shape in shapes.items()}

    def prompted(self, state: State, query: jax.Array, mask: jax.Array | None) -> tuple[Hooks, dict[str, jax.Array]]:
        pool = state.params["pool"]
        chosen, terms = self._best(similarity := cosine(query, pool["keys"])), {}
        if mask is not None:  # In training the batch votes. A prediction must not depend on the rest of its batch.
            chosen = jnp.broadcast_to(self._best(chosen.sum(axis=(0, 1), where=mask[:, None, None])), chosen.shape)
            terms["pull"] = -self.pull * masked_mean((chosen.sum(axis=1) * similarity).sum(axis=1), mask)
        prompts = jnp.einsum("bkp,pld->bkld", chosen, pool["prompts"], precision="highest")
        count, position = self.top_k * self.length, state.params["backbone"]["stem"]["positions"][0]
        prompts = prompts.reshape(query.shape[0], count, query.shape[1]) + position
        return Hooks(tokens=lambda x: jnp.hstack([prompts, x]), summary=lambda x: x[:, :count].mean(axis=1)), terms

    def _best(self, merits: jax.Array) -> jax.Array:
        return jax.nn.one_hot(jax.lax.top_k(merits, self.top_k)[1], self.pool_size)
