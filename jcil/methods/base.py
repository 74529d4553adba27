"""What a method is: options, and a few functions over one state."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jcil.data.augment import Augmentation
from jcil.data.examples import Examples, concatenate
from jcil.data.options import DataOptions
from jcil.data.randomness import generator
from jcil.data.scenario import Scenario
from jcil.engine.inference import map_images
from jcil.engine.phase import Batch, Phase, State
from jcil.models.backbone import Backbone, ModelOptions
from jcil.options import Count, Natural, Positive


@dataclass(frozen=True)
class TrainOptions:
    """The `train.*` keys of a config."""

    base_epochs: Count = 100
    epochs: Count = 100
    batch_size: Count = 256
    checkpoint_seconds: Positive = 120.0


@dataclass(frozen=True)
class Setup:
    """The keys of a config that every method shares."""

    seed: Natural = 0
    data: DataOptions = DataOptions()
    scenario: Scenario = Scenario()
    augment: Augmentation = Augmentation()
    model: ModelOptions = ModelOptions()
    train: TrainOptions = TrainOptions()


@dataclass(frozen=True)
class Task:
    """All that a method sees of the data. Labels below `num_old` were learned before, and may recur."""

    index: int
    examples: Examples
    num_old: int
    num_classes: int


@dataclass(frozen=True)
class Method(ABC):
    """A way to learn tasks in turn. A subclass's fields are the `method.*` keys of a config."""

    setup: Setup

    # Options that act only once task 0 is trained: runs that differ in them can share that task.
    later_options: ClassVar[tuple[str, ...]] = ()

    def check(self, task: Task) -> None:  # noqa: B027
        """Raises a `UserError` if the method cannot learn such a task. A benchmark asks before it trains."""

    @abstractmethod
    def begin_task(self, state: State, task: Task) -> State:
        """Creates or grows the parameters. The state is empty in task 0."""

    @abstractmethod
    def phases(self, state: State, task: Task) -> list[Phase]:
        """What to train, in order. The first is the main phase, whose loss and speed are reported."""

    def end_task(self, state: State, task: Task) -> State:
        """Sets prototypes, and picks images for the memory."""
        return state

    def features(self, state: State, images: jax.Array) -> jax.Array:
        """[B, D] features of uint8 images. Only `params` and `stats` are in this state."""
        return self.backbone.infer(state.params["backbone"], state.stats["backbone"], self.normalise(images))

    @abstractmethod
    def scores(self, state: State, features: jax.Array) -> jax.Array:
        """[B, at least the classes seen] logits."""

    @cached_property
    def backbone(self) -> Backbone:
        return Backbone(self.setup.model, self.setup.data.evaluation_view.shape)

    def initial_backbone(self) -> State:
        params, stats = self.backbone.init(generator(self.setup.seed, "backbone"))
        return State({"backbone": params}, {"backbone": stats})

    def rng(self, task: Task, purpose: str) -> np.random.Generator:
        return generator(self.setup.seed, task.index, "method", purpose)

    def epochs(self, task: Task) -> int:
        return self.setup.train.epochs if task.index else self.setup.train.base_epochs

    def normalise(self, images: jax.Array) -> jax.Array:
        data = self.setup.data
        return (images / 255 - jnp.array(data.mean)) / jnp.array(data.std)

    def augment(self, key: jax.Array, batch: Batch) -> jax.Array:
        """One random view of each image, ready for the backbone."""
        return self.normalise(self.setup.augment(key, batch.images, self.setup.data.image_size, batch.aspects))

    def embed(self, state: State, examples: Examples) -> Iterator[np.ndarray]:
        """The features of unaugmented examples, a batch at a time."""
        network = State(state.params, state.stats)
        return map_images(self.features, network, examples, self.setup.data.evaluation_view)

    def class_sums(self, features: Iterator[np.ndarray], task: Task) -> np.ndarray:
        """[classes, D] sums of the batches that `embed` gives for the task's examples."""
        first = next(features)
        sums, start = np.zeros((task.num_classes, first.shape[1])), 0
        for chunk in chain([first], features):
            np.add.at(sums, task.examples.labels[start : start + len(chunk)], chunk.astype(sums.dtype))
            start += len(chunk)
        return sums

    def remember(self, state: State, task: Task, rows: np.ndarray) -> State:
        """Makes the memory those rows of the task's examples followed by the memory's."""
        kept = concatenate([task.examples, state.memory])[rows]
        # Pixels, not paths: the files may be gone by the next task.
        return state.replace(memory=kept.decode(self.setup.data.training_view) if len(kept) else None)


def column_with_memory(name: str, state: State, task: Task) -> np.ndarray:
    """A column of the rows that samplers draw from: the task's, then the memory's."""
    return np.concatenate([getattr(part, name) for part in (task.examples, state.memory) if part])
