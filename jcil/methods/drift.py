"""Replay with distillation, under class means that follow the drift of the features.

A class's mean is taken once, from all its images. After each later task, a linear map from the past network's
features to the present one's carries it along. docs/methods.md describes it.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jcil import losses
from jcil.data.augment import Augmentation
from jcil.data.augment.fixed import mirrored_and_shifted, quarter_turns
from jcil.data.examples import Examples
from jcil.data.sampling import with_replay
from jcil.engine.phase import Batch, LossOutput, Phase, State, Task
from jcil.engine.teacher import Teacher
from jcil.heads.drifted import DriftedMeans
from jcil.heads.similarity import cosine, only_first, unit
from jcil.heads.trained import init_cosine
from jcil.memory import Herding
from jcil.methods.base import Method
from jcil.ops.rows import rows_by_class
from jcil.optim.optimizers import decayed_sgd
from jcil.options import Count, Natural, NonNegative, Positive, changeable, later

_TEACHER = Teacher()
_IMAGES_PER_CLASS, _COPIES_OF_MEMORY = 2000, 10


@dataclass(frozen=True)
class Drift(Method):
    """The classifier that trains does not predict: the class means do.

    Attributes:
        capacity: the classes that the classifier has room for, so that the step compiles once. A benchmark sets it to
            its total, and more may still be learned.
        buffer_size: the images kept in all, chosen by herding. If there are more classes than that, some get one each.
        replay_batch_size: how many rows of each batch they fill, up to half.
        steps_per_epoch: ends an epoch after this many steps. By default it is a whole pass.
        rotation_classes: whether each quarter turn of a class counts as a class of its own. That suits only images with
            an "up". `model.views=8` then scores the four turns and their mirrors.
        base_learning_rate: the rate of task 0, with two epochs of warm-up and then a cosine.
        learning_rate: the same for later tasks.
        weight_decay: this share of each weight is added to the gradient.
        scale: the factor that multiplies the cosines.
        replay_weight: the weight of the buffer's rows in the cross-entropy.
        distillation_weight: the weight of the distillation, at temperature 2.
        shrinkage: this many times the mean variance is added to the covariance in every direction.
        follow_drift: whether old class means are moved along with the network. If not, they stay where they were.
    """

    capacity: Count | None = changeable(None)
    buffer_size: Natural = later(200)
    replay_batch_size: Count = later(32)
    steps_per_epoch: Count | None = None
    rotation_classes: bool = False
    base_learning_rate: Positive = 0.1
    learning_rate: Positive = later(0.05)
    weight_decay: NonNegative = changeable(5e-4)
    scale: Positive = 16.0
    replay_weight: NonNegative = later(0.5)
    distillation_weight: NonNegative = later(1.0)
    shrinkage: Positive = later(0.3)
    follow_drift: bool = later(True)

    @property
    def turns(self) -> int:
        return 4 if self.rotation_classes else 1

    @property
    def means(self) -> DriftedMeans:
        return DriftedMeans(
            self.shrinkage, scored_turns=4 if self.rotation_classes and self.setup.model.views == 8 else 1
        )

    def begin_task(self, state: State, task: Task) -> State:
        """A class has a row of the classifier for each turn. Rows beyond `seen` wait for later classes."""
        rows, old = self.turns * max(self.capacity or 0, task.num_classes), self.turns * task.num_old
        weights = init_cosine(self.rng(task, "classifier"), rows, self.backbone.width)
        if task.index:
            weights[:old] = state.params["classifier"][:old]
            state = state.updated(extras={"head": self.means.in_training(state.extras["head"], rows // self.turns)})
        state = (state if task.index else self.with_backbone(state)).updated(params={"classifier": weights})
        state = state.updated(extras={"seen": np.array(self.turns * task.num_classes, np.int32)})
        return _TEACHER.keep(state, task, outputs_per_class=self.turns)

    def phases(self, state: State, task: Task) -> list[Phase]:
        epochs, size, count = self.epochs(task), self.setup.train.batch_size, len(task.examples)
        replayed = min(self.replay_batch_size, size // 2) if state.memory else 0
        peak = self.learning_rate if task.index else self.base_learning_rate
        steps = min(math.ceil(count / (size - replayed)), self.steps_per_epoch or count)
        warmup, decay = optax.linear_schedule(0, 1, min(2, epochs / 5)), optax.cosine_decay_schedule(peak, epochs)
        whole_pass = with_replay(count, len(state.memory or ()), size - replayed, replayed)
        phase = Phase(
            "train",
            epochs,
            size,
            lambda rng: whole_pass(rng)[: steps * size],
            loss=lambda epoch: self.loss,
            optimizer=self.optimizer,
            learning_rate=lambda epoch: warmup(epoch + 1 / steps) * decay(epoch),
            trains=("backbone", "classifier"),
        )
        return [phase]

    def optimizer(self, rate: float) -> optax.GradientTransformation:
        return decayed_sgd(rate, self.weight_decay)

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        augment_key, turn_key = jax.random.split(key)
        images, turns = self.augment(augment_key, batch), jax.random.randint(turn_key, batch.mask.shape, 0, self.turns)
        for turn in range(1, self.turns):
            images = jnp.where((turns >= turn)[:, None, None, None], jnp.rot90(images, axes=(1, 2)), images)
        features, state = self.forward(state, images, batch.mask)
        logits = self.scale * cosine(features, state.params["classifier"])
        weights = jnp.where(batch.is_current, 1, self.replay_weight)
        labels = self.turns * batch.labels + turns
        loss = losses.cross_entropy_loss(only_first(logits, state.extras["seen"]), labels, batch.mask, weights)
        terms = {"classification": loss}
        if (teacher := _TEACHER.model(state)) and self.distillation_weight:
            taught = self.scale * cosine(self.infer(teacher, images), teacher.params["classifier"])
            terms["distillation"] = _TEACHER.distillation_loss(state, logits, taught, batch.mask)
            loss += self.distillation_weight * terms["distillation"]
        return loss, state, terms

    def features(self, state: State, images: jax.Array) -> jax.Array:
        return unit(jnp.sqrt(jnp.maximum(super().features(state, images), 0)))

    def turned_features(self, state: State, images: jax.Array) -> jax.Array:
        """[B, turns × D]."""
        return self.features(state, quarter_turns(images, self.turns)).reshape(images.shape[0], -1)

    def viewed_features(self, state: State, images: jax.Array) -> jax.Array:
        """With rotation classes, eight views are the four turns of the image and of its mirror."""
        if self.means.scored_turns == 1:
            return super().viewed_features(state, images)
        features = self.turned_features(state, mirrored_and_shifted(images, 2))
        return features.reshape(images.shape[0], 2, features.shape[1]).mean(axis=1)

    def end_task(self, state: State, task: Task) -> State:
        rng, head = self.rng(task, "statistics"), state.extras.get("head", {})
        rows = [rng.permutation(rows)[:_IMAGES_PER_CLASS] for rows in rows_by_class(task.examples.labels).values()]
        sets = [task.examples[np.concatenate(rows)], *([self._copies(state.memory, rng)] if state.memory else [])]
        present = [self._embed_turns(state, examples) for examples in sets]
        if (teacher := _TEACHER.model(state)) and self.follow_drift:
            head = self.means.carried(head, [self._embed_turns(teacher, examples) for examples in sets], present)
        head = self.means.update(head, present, [examples.labels for examples in sets], task.num_old, task.num_classes)
        state = _TEACHER.drop(state).without("seen").updated(extras={"head": head})
        return Herding(self.buffer_size, _IMAGES_PER_CLASS).update(self, state, task)

    def forget(self, state: State, label: int) -> State:
        return super().forget(state, label).updated(extras={"head": self.means.forget(state.extras["head"], label)})

    def scores(self, state: State, features: jax.Array) -> jax.Array:
        return self.means.scores(state.extras["head"], features)

    def _embed_turns(self, state: State, examples: Examples) -> np.ndarray:
        """[N, turns, D]."""
        features = np.vstack(list(self.embed(state, examples, self.turned_features)))
        return features.reshape(len(examples), self.turns, -1)

    def _copies(self, memory: Examples, rng: np.random.Generator) -> Examples:
        """Varied copies, which stand in for the old classes' images that are gone."""
        data, augment = (
            self.setup.data,
            Augmentation("resized", area=(0.6, 1), flip=self.setup.augment.flip, jitter=0.5),
        )
        keys = (jax.random.key(seed) for seed in rng.integers(2**31, size=_COPIES_OF_MEMORY))
        images = np.concatenate(
            [_varied(augment, key, memory.images, data.evaluation_view.size, memory.aspects) for key in keys]
        )
        return replace(Examples.of(images, np.tile(memory.labels, _COPIES_OF_MEMORY)), view=data.evaluation_view)


@partial(jax.jit, static_argnums=(0, 3))
def _varied(augment: Augmentation, key: jax.Array, images: jax.Array, size: int, aspects: jax.Array) -> jax.Array:
    return jnp.round(augment(key, images, size, aspects)).astype(jnp.uint8)
