"""What a method hands to the engine: a state, and phases that say how to train it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax import struct

from jcil.data.examples import Examples
from jcil.data.sampling import Sampler

Tree = dict[str, Any]


class State(struct.PyTreeNode):
    """All that a learner knows, as dictionaries of arrays: NumPy's between phases, JAX's within a loss.

    Attributes:
        params: the weights, any part of which a phase trains or leaves frozen.
        stats: running batch-norm statistics.
        extras: whatever else is kept. The parts own `head`, `teacher` and `memory`; other names are the method's.
        optimizers: the optimiser's state, by the name of its phase. Not visible to a loss.
        memory: images kept for replay. Not visible to a loss, other than through its batches.
        vectors: features kept in place of images, as `jcil.memory.vectors` has them. They stay on the host.
        key: within a loss, the randomness of dropout. `Method.forward` draws on it.
    """

    params: Tree = field(default_factory=dict)
    stats: Tree = field(default_factory=dict)
    extras: Tree = field(default_factory=dict)
    optimizers: Tree = field(default_factory=dict)
    memory: Examples | None = struct.field(pytree_node=False, default=None)
    key: jax.Array | None = None
    vectors: Tree | None = struct.field(pytree_node=False, default=None)

    def updated(self, **trees: Tree) -> "State":
        """A state with the given entries added or replaced: `state.updated(stats={"backbone": new})`."""
        return self.replace(**{name: {**getattr(self, name), **tree} for name, tree in trees.items()})

    def without(self, *names: str) -> "State":
        """A state without these entries of `extras`."""
        return self.replace(extras={name: value for name, value in self.extras.items() if name not in names})

    def split_key(self) -> tuple[jax.Array | None, "State"]:
        """A key to use, and the state with another."""
        if self.key is None:
            return None, self
        used, kept = jax.random.split(self.key)
        return used, self.replace(key=kept)

    def to_tree(self) -> Tree:
        tree = {"params": self.params, "stats": self.stats, "extras": self.extras, "optimizers": self.optimizers}
        return {
            **tree,
            "memory": self.memory.columns() if self.memory else {},
            **({"vectors": self.vectors} if self.vectors else {}),
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> "State":
        return cls(**{**tree, "memory": Examples(**tree["memory"]) if tree["memory"] else None})

    def for_device(self) -> "State":
        return self.replace(optimizers={}, memory=None, vectors=None)


@dataclass(frozen=True)
class Task:
    """All that a method sees of the data. Labels below `num_old` were learned before, and may recur.

    `digests` identify the images, as in a `Ledger`. A benchmark leaves them out.
    """

    index: int
    examples: Examples
    num_old: int
    num_classes: int
    verbose: bool = False
    digests: np.ndarray | None = None

    @property
    def present(self) -> np.ndarray:
        """[num_classes] bool: which classes have images in this task."""
        return np.bincount(self.examples.labels, minlength=self.num_classes) > 0


def column_with_memory(name: str, state: State, task: Task) -> np.ndarray:
    """A column of the rows that samplers draw from: the task's, then the memory's."""
    return np.concatenate([getattr(part, name) for part in (task.examples, state.memory) if part])


class Batch(NamedTuple):
    """Rows of `Examples` on the device, not yet augmented. Padding comes last.

    Attributes:
        is_current: True for images of this task, False for those from the memory.
        mask: False on padding.
    """

    images: jax.Array
    labels: jax.Array
    domains: jax.Array
    aspects: jax.Array
    is_current: jax.Array
    mask: jax.Array

    def doubled(self) -> "Batch":
        """Each row twice, for two views. They lie side by side, and so on one device."""
        return jax.tree.map(lambda column: column.repeat(2, axis=0), self)


# The loss, the state with whatever the forward pass updated, and named terms to log.
LossOutput = tuple[jax.Array, State, dict[str, jax.Array]]
Loss = Callable[[State, Batch, jax.Array], LossOutput]
type Optimizer = Callable[[Any], optax.GradientTransformation] | optax.GradientTransformation


def at_rate(optimizer: Optimizer, rate: Any) -> optax.GradientTransformationExtraArgs:
    return optax.with_extra_args_support(optimizer(rate) if callable(optimizer) else optimizer)


@dataclass(frozen=True)
class Phase:
    """A stretch of training on the task's images followed by the memory's.

    A step is compiled once for each `loss`, `optimizer` and set of shapes. So pass bound methods, which
    are equal from task to task, and keep what changes between tasks in the state.

    Attributes:
        loss: the loss of each epoch, counted from 0.
        optimizer: builds any Optax optimiser for a learning rate, as `optax.adam` does. The rate is traced; it may
            not shape the state. A finished optimiser, with a rate of its own, will do too.
        learning_rate: the rate after a number of epochs, such as an Optax schedule. That number has a fraction.
        trains: the paths in `State.params` to differentiate and update, such as "head" or "backbone/stage3/*/norm?".
        relative_rates: groups whose rate `optimizer` multiplies by a factor, for Muon to do likewise.
        keeps_optimizer: whether the optimiser's state carries over to the next task's phase of this name.
        prepare: changes the state before the first step, for what depends on the phases before.
        among: names an array of rows in `State.extras`, which `prepare` may choose. The sampler gives places in it.
        is_mixed: whether the backbone multiplies in bfloat16. `Method.training` fills it in.
    """

    name: str
    epochs: int
    batch_size: int
    sampler: Sampler
    loss: Callable[[int], Loss]
    optimizer: Optimizer
    learning_rate: Callable[[Any], Any]
    trains: tuple[str, ...]
    keeps_optimizer: bool = False
    prepare: Callable[[State], State] | None = None
    relative_rates: tuple[tuple[str, float], ...] = ()
    among: str | None = None
    is_mixed: bool = False
