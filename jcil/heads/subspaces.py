"""Class means in each of several feature spaces, one for each task (EASE: Zhou et al., CVPR 2024)."""

from dataclasses import dataclass
from typing import TypedDict

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from jcil.heads.base import Features, Head
from jcil.heads.similarity import unit, unit_rows
from jcil.ops.rows import running_means, zero_row


class Subspaces(TypedDict):
    """`prototypes` is [classes, spaces, D], and `homes` has the space that came with each class."""

    prototypes: np.ndarray
    homes: np.ndarray


@dataclass(frozen=True)
class SubspaceMeans(Head[Subspaces]):
    """Each update adds a space, whose features come last. The spaces that are not a class's home weigh `others`."""

    others: float = 0.1
    scale: float = 1.0

    def update(self, state: Subspaces | None, task: Features) -> Subspaces:
        means, _ = running_means(None, None, task.batches, task.labels, task.num_classes)
        homes = state["homes"] if state else np.zeros(0, np.int32)
        earlier = state["prototypes"].shape[1] if state else 0
        prototypes = means.reshape(len(means), earlier + 1, -1)
        homes = np.pad(homes, (0, len(means) - len(homes)), constant_values=earlier)
        if state:
            prototypes[: task.num_old, :earlier] = state["prototypes"]
        # In a space that came after it, a class is a blend of the classes with images there that resemble it at home.
        for space in range(1, earlier + 1):
            seen = prototypes[(homes >= space) & prototypes.any(axis=(1, 2))]
            for home in range(space) if len(seen) else ():
                similarity = unit_rows(prototypes[homes == home, home]) @ unit_rows(seen[:, home]).T
                prototypes[homes == home, space] = softmax(similarity, axis=1) @ seen[:, space]
        return Subspaces(prototypes=prototypes, homes=homes)

    def forget(self, state: Subspaces, label: int) -> Subspaces:
        return state | {"prototypes": zero_row(state["prototypes"], label)}

    def scores(self, state: Subspaces, features: jax.Array) -> jax.Array:
        spaces = (prototypes := jnp.asarray(state["prototypes"])).shape[1]
        weights = jnp.where(state["homes"][:, None] == jnp.arange(spaces), 1, self.others / max(spaces - 1, 1))
        directions = unit(features.reshape(features.shape[0], *prototypes.shape[1:]))
        weighted = weights[..., None] * unit(prototypes)
        return self.scale * jnp.einsum("bsd,csd->bc", directions, weighted, precision="highest")
