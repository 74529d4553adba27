"""LO2LN's network: a shared trunk, a branch for each task, and a classifier that reads them all.

Its parameters are `trunk`, the newest `branch`, the earlier ones in `frozen`, and the classifier's blocks:

|             | frozen branches | branch |
|-------------|-----------------|--------|
| old classes | `old`           | `u`    |
| new classes | `v`             | `u`    |
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jcil.backbones.backbone import Backbone

Tree = dict[str, Any]


def trunk_and_branch(backbone: Backbone, tree: Tree) -> Tree:
    return dict(zip(("trunk", "branch"), backbone.split(tree), strict=True))


def add_branch(tree: Tree, name: str = "branch") -> Tree:
    """Retires a copy of `tree[name]` to the end of `tree["frozen"]`; the branch itself trains on."""
    return {**tree, "frozen": appended(tree.get("frozen", {}), tree[name])}


def frozen_branches(tree: Tree) -> list[Tree]:
    """The retired branches, oldest first."""
    return in_order(tree.get("frozen", {}))


def appended(numbered: Tree, tree: Tree) -> Tree:
    """A state holds a list as a dictionary, whose keys count from "0"."""
    return {**numbered, str(len(numbered)): tree}


def in_order(numbered: Tree) -> list[Tree]:
    return [numbered[str(index)] for index in range(len(numbered))]


def frozen_features(
    backbone: Backbone, params: Tree, stats: Tree, images: jax.Array
) -> tuple[jax.Array, list[jax.Array]]:
    """The trunk's output, and each retired branch's features."""
    hidden = backbone.infer(params["trunk"], stats["trunk"], images)
    branches = zip(frozen_branches(params), frozen_branches(stats), strict=True)
    return hidden, [backbone.infer(*branch, hidden) for branch in branches]


def classifier_matrix(params: Tree) -> jax.Array:
    """[classes, features], from the blocks."""
    if "old" not in params:
        return params["u"]
    return jnp.concatenate([jnp.concatenate([params["old"], params["v"]]), params["u"]], axis=1)


def initial_u(rng: np.random.Generator, classes: int, width: int, branches: int) -> np.ndarray:
    bound = (width * branches) ** -0.5
    return rng.uniform(-bound, bound, (classes, width)).astype(np.float32)


def imprinted(params: Tree, u: np.ndarray, directions: np.ndarray) -> Tree:
    """The next task's blocks. Old rows grow by `u`; new ones are their class's unit direction at those rows' length."""
    old = np.hstack([classifier_matrix(params), u])
    new = np.linalg.norm(old, axis=1).mean() * directions
    return classifier_blocks(np.vstack([old, new], dtype=np.float32), len(old), u.shape[1])


def classifier_blocks(matrix: np.ndarray, num_old: int, branch_width: int) -> Tree:
    """The inverse of `classifier_matrix`."""
    earlier, u = np.split(matrix, [-branch_width], axis=1)
    return {"old": earlier[:num_old], "v": earlier[num_old:], "u": u}
