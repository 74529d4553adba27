"""Co2L: Contrastive Continual Learning (Cha et al., ICCV 2021).

The encoder contrasts two views of each image while it keeps the past model's similarities. A probe then classifies.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax

from jcil import losses
from jcil.data.augment import Augmentation
from jcil.data.examples import concatenate
from jcil.data.sampling import equal_groups, shuffled
from jcil.engine.phase import Batch, LossOutput, Phase, State, Task, column_with_memory
from jcil.engine.teacher import Teacher
from jcil.heads.probe import LinearProbe
from jcil.heads.similarity import unit
from jcil.heads.trained import Projection, init_linear
from jcil.memory import ClassBalanced, Reservoir
from jcil.methods.base import Method
from jcil.optim.optimizers import decayed_sgd
from jcil.optim.schedules import warmed_cosine
from jcil.options import Count, Fraction, Natural, NonNegative, Positive, changeable, later

_TEACHER = Teacher(copies=("backbone", "head"))


@dataclass(frozen=True)
class Co2l(Method):
    """The defaults are the paper's for CIFAR-10.

    Attributes:
        capacity: the classes that the classifier has room for, so that the step compiles once. A benchmark sets it to
            its total, and more may still be learned.
        buffer_size: the images kept in all.
        domain_incremental: whether tasks bring new domains of the same classes. A class in another domain is then a
            negative, the buffer is a reservoir, and the probe balances the domains.
        learning_rate: SGD's rate, at the start of a cosine. The momentum carries over between tasks.
        warmup_epochs: the epochs in which the rate rises from 0.01. They are at most a fifth of all.
        warmup_peak: the share of the rate that the warm-up reaches.
        weight_decay: this share of each weight is added to the gradient.
        embedding_size: the width of the projection head's output.
        unit_embeddings: whether that is scaled to length 1.
        temperature: the temperature of the contrastive loss.
        base_temperature: that loss is multiplied by `temperature / base_temperature`.
        asymmetric: whether buffered images serve only as negatives. If not, they are anchors too.
        replay: whether the encoder trains on the buffer. If not, only the probe does.
        distillation: IRD, or one of the paper's alternatives, for which its authors released no code.
            "feature_relations" is IRD on the encoder's unit features, "feature_mse" the squared error of its unscaled
            features, and "embedding_mse" that of the projection head's output.
        ird_weight: the weight of the distillation. With 0 there is no past model.
        ird_temperature: the temperature of the present model's similarities.
        ird_past_temperature: the temperature of the past model's.
        probe_epochs: the epochs of the linear classifier that is trained after each task.
        probe_batch_size: its batch.
        probe_learning_rate: its rate.
        probe_whitening: whether it sees whitened features, so that a few epochs are enough. That is not in the paper.
    """

    capacity: Count | None = changeable(None)
    buffer_size: Natural = later(200)
    domain_incremental: bool = False
    learning_rate: Positive = changeable(0.5)
    warmup_epochs: Natural = 10
    warmup_peak: Fraction = 0.97555
    weight_decay: NonNegative = changeable(1e-4)
    embedding_size: Count = 128
    unit_embeddings: bool = True
    temperature: Positive = 0.5
    base_temperature: Positive = 0.07
    asymmetric: bool = later(True)
    replay: bool = later(True)
    distillation: Literal["ird", "feature_relations", "feature_mse", "embedding_mse"] = later("ird")
    ird_weight: NonNegative = later(1.0)
    ird_temperature: Positive = later(0.2)
    ird_past_temperature: Positive = later(0.01)
    probe_epochs: Count = 100
    probe_batch_size: Count = 256
    probe_learning_rate: Positive = 1.0
    probe_whitening: bool = False

    @property
    def probe(self) -> LinearProbe:
        return LinearProbe(self.probe_epochs, self.probe_batch_size, self.probe_learning_rate, self.probe_whitening)

    def begin_task(self, state: State, task: Task) -> State:
        rng, width = self.rng(task, "heads"), self.backbone.width
        if task.index == 0:
            state = self.with_backbone(state).updated(params={"head": Projection(self.embedding_size).draw(rng, width)})
        state = state.updated(params={"probe": init_linear(rng, width, max(self.capacity or 0, task.num_classes))})
        return _TEACHER.keep(state, task) if self.ird_weight else state

    def phases(self, state: State, task: Task) -> list[Phase]:
        epochs, size, peak = self.epochs(task), self.setup.train.batch_size, self.learning_rate
        groups = column_with_memory("domains" if self.domain_incremental else "labels", state, task)
        sampler = shuffled(len(groups) if self.replay else len(task.examples))
        rate = warmed_cosine(peak, epochs, min(self.warmup_epochs, epochs // 5), self.warmup_peak * peak)
        contrast = Phase(
            "contrast", epochs, size, sampler, lambda _: self.loss, self.optimizer, rate, _TEACHER.copies, True
        )
        embed = partial(self.embed, examples=concatenate([task.examples, state.memory]))
        return [contrast, self.probe.phase(equal_groups(groups), self.probe_loss, embed)]

    def optimizer(self, rate: float) -> optax.GradientTransformation:
        return decayed_sgd(rate, self.weight_decay)

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        pairs, teacher = batch.doubled(), _TEACHER.model(state)
        views, mask, anchors = self.augment(key, pairs), pairs.mask, pairs.is_current | (not self.asymmetric)
        labels = pairs.labels + self.domain_incremental * pairs.domains * len(state.params["probe"]["bias"])
        features, embeddings, state = self._project(state, views, mask)
        loss = losses.asymmetric_supcon_loss(embeddings, labels, anchors, self.temperature, self.base_temperature, mask)
        terms = {"supcon": loss}
        if teacher:  # It normalises by this batch's statistics, as in the authors' code.
            past_features, past_embeddings, _ = self._project(teacher.replace(key=state.key), views, mask)
            now, past = (features, past_features) if "feature" in self.distillation else (embeddings, past_embeddings)
            terms[self.distillation] = self._distil(now, past, mask)
            loss += self.ird_weight * terms[self.distillation]
        return loss, state, terms

    def _project(self, state: State, views: jax.Array, mask: jax.Array) -> tuple[jax.Array, Any, State]:
        features, state = self.forward(state, views, mask)
        head = Projection(self.embedding_size, self.unit_embeddings)
        return features, head.apply({"params": state.params["head"]}, features), state

    def _distil(self, present: jax.Array, past: jax.Array, mask: jax.Array) -> jax.Array:
        if self.distillation.endswith("mse"):
            return losses.squared_error_loss(present, past, mask)
        present, past = (present, past) if self.distillation == "ird" else (unit(present), unit(past))
        return losses.ird_loss(present, past, self.ird_temperature, self.ird_past_temperature, mask)

    def probe_loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        images = self.augment(key, batch)
        if self.domain_incremental:  # The authors then augment the buffer's images alone.
            plain = Augmentation(crop="none")(key, batch.images, images.shape[1])
            images = jnp.where(batch.is_current[:, None, None, None], self.normalise(plain), images)
        logits = self.scores(state, self.infer(state, images))
        return losses.cross_entropy_loss(logits, batch.labels, batch.mask), state, {}

    def scores(self, state: State, features: jax.Array) -> jax.Array:
        return self.probe.scores(state, features)

    def end_task(self, state: State, task: Task) -> State:
        """Fills the buffer for the next task. The probe was fitted with the one before."""
        memory = Reservoir(self.buffer_size) if self.domain_incremental else ClassBalanced(self.buffer_size)
        return memory.update(self, _TEACHER.drop(state), task)
