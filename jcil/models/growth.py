"""Growing a network, as pure functions of parameter trees."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Tree = dict[str, Any]


def add_branch(tree: Tree) -> Tree:
    """Retires a copy of `tree["branch"]` to the end of `tree["frozen"]`; the branch itself trains on."""
    frozen = tree.get("frozen", {})
    return {**tree, "frozen": {**frozen, str(len(frozen)): tree["branch"]}}


def frozen_branches(tree: Tree) -> list[Tree]:
    """The retired branches, oldest first."""
    frozen = tree.get("frozen", {})
    return [frozen[str(index)] for index in range(len(frozen))]


def classifier_matrix(params: Tree) -> jax.Array:
    """[classes, features], from the blocks of a grown classifier:

    |             | frozen branches | branch |
    |-------------|-----------------|--------|
    | old classes | `old`           | `u`    |
    | new classes | `v`             | `u`    |
    """
    if "old" not in params:
        return params["u"]
    return jnp.concatenate([jnp.concatenate([params["old"], params["v"]]), params["u"]], axis=1)


def classifier_blocks(matrix: np.ndarray, num_old: int, branch_width: int) -> Tree:
    """The inverse of `classifier_matrix`."""
    earlier, u = np.split(matrix, [-branch_width], axis=1)
    return {"old": earlier[:num_old], "v": earlier[num_old:], "u": u}


def pad_rows(array: np.ndarray, count: int) -> np.ndarray:
    """`array` with rows of zeros added until it has at least `count`."""
    return np.pad(array, [(0, max(count - len(array), 0))] + [(0, 0)] * (array.ndim - 1))
