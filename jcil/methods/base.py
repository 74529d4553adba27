"""What a method is: options, and a few functions over one state."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jcil.backbones.backbone import Backbone, ModelOptions
from jcil.data.augment import Augmentation
from jcil.data.augment.fixed import mirrored_and_shifted
from jcil.data.examples import Examples, concatenate
from jcil.data.options import DataOptions
from jcil.data.randomness import generator
from jcil.data.sampling import Sampler
from jcil.data.scenario import Scenario
from jcil.engine import feature_cache, paths
from jcil.engine.inference import Function, map_images
from jcil.engine.phase import Batch, Phase, State, Task, Tree
from jcil.engine.progress import shown
from jcil.errors import UserError
from jcil.heads import Features, Head
from jcil.optim.muon import WithMuon, takes_any
from jcil.optim.optimizers import Named, OptaxName
from jcil.options import Count, Natural, Positive, changeable, later


@dataclass(frozen=True)
class TrainOptions:
    """The `train.*` keys of a config.

    Attributes:
        base_epochs: the epochs of task 0. Schedules stretch to fit any number.
        epochs: the epochs of each later task.
        batch_size: images in a step, over all devices. A smaller task is one batch.
        optimizer: "sgd" is the method's own optimiser, which a config of your own method calls "own". "muon" takes over
            the backbone's kernels. Any other is Optax's of that name, with the method's rate and weight decay.
        muon_ratio: Muon's rate, as a share of the method's learning rate.
        checkpoint_seconds: the time between checkpoints within a task.
        keep_models: whether a benchmark saves the model after each task, in `models/taskN`.
    """

    base_epochs: Count = changeable(100)
    epochs: Count = later(100)
    batch_size: Count = changeable(256)
    optimizer: Literal["sgd", "own", "muon"] | OptaxName = "sgd"
    muon_ratio: Positive = changeable(0.2)
    checkpoint_seconds: Positive = 120.0
    keep_models: bool = False


@dataclass(frozen=True)
class Setup:
    """The keys of a config that every method shares.

    Attributes:
        seed: every random choice follows from it.
    """

    seed: Natural = changeable(0)
    data: DataOptions = DataOptions()
    scenario: Scenario = later(Scenario())
    augment: Augmentation = changeable(Augmentation())
    model: ModelOptions = ModelOptions()
    train: TrainOptions = TrainOptions()
    head: Head | None = None


class Mistake(NamedTuple):
    """Learned images to take back.

    Attributes:
        labels: what they were learned as.
        images: the images themselves, if the user has given them.
        emptied: the labels of the classes that have no other images.
    """

    digests: np.ndarray
    labels: np.ndarray
    images: Examples | None
    emptied: list[int]


@dataclass(frozen=True)
class Method(ABC):
    """A way to learn tasks in turn. A subclass's fields are the `method.*` keys of a config."""

    setup: Setup

    # Whether the network is fixed after task 0, so that `head.name` can choose the classifier.
    takes_any_head: ClassVar[bool] = False
    fewest_classes: ClassVar[int] = 2

    def check(self, task: Task) -> None:
        """Raises a `UserError` if the method cannot learn such a task. A benchmark asks before it trains."""
        if head := self.fitted_head:
            head.check(self.backbone)

    @abstractmethod
    def begin_task(self, state: State, task: Task) -> State:
        """Creates or grows the parameters. The state is empty in task 0."""

    def phases(self, state: State, task: Task) -> list[Phase]:
        """What to train, in order. The first is the main phase, whose loss and speed are reported."""
        return []

    def end_task(self, state: State, task: Task) -> State:
        """Fits the head, and picks images for the memory."""
        if not (head := self.fitted_head):
            return state
        batches = shown(self.embed(state, task.examples), len(task.examples), task.verbose)
        features = Features(batches, task.examples.labels, task.num_old, task.num_classes, partial(self.rng, task))
        return state.updated(extras={"head": head.update(state.extras.get("head"), features)})

    def forget(self, state: State, label: int) -> State:
        """Drops what is kept of a class. Its score is ignored from now on, and its label is not used again."""
        if head := self.fitted_head:
            state = state.updated(extras={"head": head.forget(state.extras["head"], label)})
        return self.keep_images(state, state.memory.labels != label) if state.memory else state

    def keep_images(self, state: State, is_kept: np.ndarray) -> State:
        """With only those rows of the memory."""
        return state.replace(memory=state.memory and (state.memory[is_kept] or None))

    def take_back(self, state: State, mistake: Mistake) -> State:
        """Undoes as much as can be undone of learning some images."""
        if state.memory and mistake.images:
            is_mistaken = state.memory.among(mistake.images, self.setup.data.training_view)
            state = self.keep_images(state, ~is_mistaken)
        elif state.memory and np.isin(state.memory.labels, np.setdiff1d(mistake.labels, mistake.emptied)).any():
            raise UserError("This model cannot tell which of its kept images those are. Give jcil forget their files.")
        return reduce(self.forget, mistake.emptied, state)

    def merge(self, state: State, label: int, into: int) -> State:
        raise UserError("This model cannot merge classes. Give the images their new class with jcil learn --relabel.")

    def remains(self, state: State, mistake: Mistake) -> str | None:
        """What `take_back` will leave of the mistake, as a sentence."""
        return "What the images taught the network and its classifier cannot be undone. To be rid of it, start anew."

    def features(self, state: State, images: jax.Array) -> jax.Array:
        """[B, D] features of uint8 images. Only `params` and `stats` are in this state."""
        if head := self.fitted_head:
            return head.features(self.backbone, self._adapted(state), state.stats["backbone"], self.normalise(images))
        return self.infer(state, self.normalise(images))

    def scores(self, state: State, features: jax.Array) -> jax.Array:
        """[B, at least the classes seen] logits."""
        if not (head := self.fitted_head):
            raise NotImplementedError(f"{type(self).__name__} needs scores, or else a default_head.")
        return head.scores(state.extras["head"], features)

    @property
    def has_novelty(self) -> bool:
        return False

    def scores_and_novelty(self, state: State, features: jax.Array) -> tuple[jax.Array, jax.Array | None]:
        """If it `has_novelty`, that is [B], from 0 to 1."""
        return self.scores(state, features), None

    def default_head(self) -> Head | None:
        """The head that `end_task` fits and that then predicts, unless `head.name` chooses another."""
        return None

    # The rest is there to be called, not overridden.

    @cached_property
    def backbone(self) -> Backbone:
        return Backbone(self.setup.model, self.setup.data.evaluation_view.shape)

    @cached_property
    def fitted_head(self) -> Head | None:
        return self.setup.head or self.default_head()

    def is_calibrated(self, state: State) -> bool:
        return bool(self.fitted_head and self.fitted_head.is_calibrated(state.extras["head"]))

    def with_backbone(self, state: State) -> State:
        """With the backbone's initial or pretrained weights."""
        params, stats = self.backbone.init(generator(self.setup.seed, "backbone"))
        return state.updated(params={"backbone": params}, stats={"backbone": stats})

    def initial_backbone(self) -> State:
        return self.with_backbone(State())

    def training(self, state: State, task: Task) -> list[Phase]:
        """`phases`, with the optimiser that `train.optimizer` names."""
        train, decay = self.setup.train, getattr(self, "weight_decay", 0.0)

        def optimizer(phase: Phase) -> Any:
            if train.optimizer == "muon":
                return WithMuon(phase.optimizer, train.muon_ratio, phase.relative_rates)
            return (
                phase.optimizer
                if train.optimizer in ("sgd", "own")
                else Named(train.optimizer, decay, phase.relative_rates)
            )

        phases = self.phases(state, task)
        if phases and train.optimizer == "muon" and not takes_any(paths.select(state.params, phases[0].trains)):
            raise UserError("train.optimizer is muon, but no convolution or transformer block trains. Choose another.")
        return [replace(phase, optimizer=optimizer(phase), is_mixed=self.backbone.is_mixed) for phase in phases]

    def forward(self, state: State, images: jax.Array, mask: jax.Array) -> tuple[jax.Array, State]:
        """The backbone's features of normalised images in training, and the state with its new statistics."""
        if "adapters" in state.params:  # The backbone is frozen, and so are its statistics.
            return self.infer(state, images), state
        key, state = state.split_key()
        features, stats = self.backbone.train(state.params["backbone"], state.stats["backbone"], images, mask, key)
        return features, state.updated(stats={"backbone": stats})

    def infer(self, state: State, images: jax.Array) -> jax.Array:
        """The backbone's features of normalised images, under its running statistics."""
        return self.backbone.infer(self._adapted(state), state.stats["backbone"], images)

    def viewed_features(self, state: State, images: jax.Array) -> jax.Array:
        """The mean of `features` over `model.views`."""
        if (count := self.setup.model.views) == 1:
            return self.features(state, images)
        features = self.features(state, mirrored_and_shifted(images, count))
        return features.reshape(images.shape[0], count, features.shape[1]).mean(axis=1)

    def for_inference(self, state: State) -> State:
        if not self.backbone.is_mixed or "backbone" not in state.params:
            return state
        return state.updated(params={"backbone": self.backbone.for_inference(state.params["backbone"])})

    def embed(self, state: State, examples: Examples, features: Function | None = None) -> Iterator[np.ndarray]:
        """The `viewed_features`, or those given, of unaugmented examples, a batch at a time."""
        network = self.for_inference(State(state.params, state.stats))
        function, view = features or self.viewed_features, self.setup.data.evaluation_view
        embed = partial(map_images, function, network, view=view, is_mixed=self.backbone.is_mixed)
        if self.takes_any_head and feature_cache.is_wanted(examples):
            return feature_cache.cached(embed, function, network, examples, view)
        return embed(examples)

    def augment(self, key: jax.Array, batch: Batch) -> jax.Array:
        """One random view of each image, ready for the backbone."""
        return self.normalise(
            self.setup.augment(key, batch.images, self.setup.data.evaluation_view.size, batch.aspects)
        )

    def normalise(self, images: jax.Array) -> jax.Array:
        data = self.setup.data
        return (images / 255 - jnp.array(data.mean)) / jnp.array(data.std)

    def remember(self, state: State, task: Task, rows: np.ndarray) -> State:
        """Makes the memory those rows of the task's examples followed by the memory's."""
        kept = concatenate([task.examples, state.memory])[rows]
        # Pixels, not paths: the files may be gone by the next task.
        return state.replace(memory=kept.decode(self.setup.data.training_view) if len(kept) else None)

    def base_sampler(self, task: Task) -> Sampler:
        """Each of task 0's images once, but for those that the head holds out."""
        labels, head = task.examples.labels, self.fitted_head
        rows = np.flatnonzero(~head.untrained(labels, partial(self.rng, task))) if head else len(labels)
        return lambda rng: rng.permutation(rows)

    def rng(self, task: Task, purpose: str) -> np.random.Generator:
        return generator(self.setup.seed, task.index, "method", purpose)

    def epochs(self, task: Task) -> int:
        return self.setup.train.epochs if task.index else self.setup.train.base_epochs

    def _adapted(self, state: State) -> Tree:
        params = state.params
        return (
            self.backbone.adapted(params["backbone"], params["adapters"])
            if "adapters" in params
            else params["backbone"]
        )
