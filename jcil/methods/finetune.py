"""The lower bound: cross-entropy on each task in turn, with nothing done about forgetting."""

from dataclasses import dataclass

import jax
import optax

from jcil.backbones.adapters import LowRank
from jcil.data.sampling import shuffled
from jcil.engine.phase import Batch, LossOutput, Phase, State, Task
from jcil.heads.trained import grown_linear, init_linear, linear
from jcil.losses import cross_entropy_loss
from jcil.methods.base import Method
from jcil.optim.optimizers import decayed_sgd
from jcil.options import Count, Fraction, Natural, NonNegative, Positive, changeable


@dataclass(frozen=True)
class Finetune(Method):
    """The other baselines, and most methods of one's own, change a part of this.

    Attributes:
        capacity: the classes that the classifier has room for, so that the step compiles once. A benchmark sets it to
            its total, and more may still be learned.
        learning_rate: SGD's rate.
        cosine_decay: whether the rate follows a cosine in each task.
        momentum: SGD's momentum.
        weight_decay: this share of each weight is added to the gradient.
        trains: the paths of the parameters that train.
        adapter_rank: above 0, the backbone is frozen, and each task trains new low-rank adapters of this rank.
    """

    capacity: Count | None = changeable(None)
    learning_rate: Positive = changeable(0.01)
    cosine_decay: bool = True
    momentum: Fraction = 0.9
    weight_decay: NonNegative = changeable(5e-4)
    trains: tuple[str, ...] = ("backbone", "head")
    adapter_rank: Natural = 0

    def begin_task(self, state: State, task: Task) -> State:
        head = init_linear(self.rng(task, "head"), self.backbone.width, max(self.capacity or 0, task.num_classes))
        state = state if "backbone" in state.params else self.with_backbone(state)
        params = {"head": grown_linear(state.params.get("head", head), head)}
        if self.adapter_rank:
            adapters, rng = state.params.get("adapters", {}), self.rng(task, "adapters")
            params["adapters"] = LowRank(self.adapter_rank).grown(adapters, state.params["backbone"], rng)
        return state.updated(params=params)

    def phases(self, state: State, task: Task) -> list[Phase]:
        """Trains on the task's images and the memory's alike."""
        epochs, size = self.epochs(task), self.setup.train.batch_size
        sampler = shuffled(len(task.examples) + len(state.memory or ()))
        rate = optax.cosine_decay_schedule(self.learning_rate, epochs, alpha=0 if self.cosine_decay else 1)
        trains = (f"adapters/{len(state.params['adapters']) - 1}", "head") if self.adapter_rank else self.trains
        return [Phase("train", epochs, size, sampler, lambda _: self.loss, self.optimizer, rate, trains)]

    def optimizer(self, rate: float) -> optax.GradientTransformation:
        return decayed_sgd(rate, self.weight_decay, self.momentum or None)

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        logits, state = self.logits(state, self.augment(key, batch), batch.mask)
        return cross_entropy_loss(logits, batch.labels, batch.mask), state, {}

    def logits(self, state: State, images: jax.Array, mask: jax.Array) -> tuple[jax.Array, State]:
        """A training pass over augmented images, and the state with its batch-norm statistics."""
        features, state = self.forward(state, images, mask)
        return linear(state.params["head"], features), state

    def scores(self, state: State, features: jax.Array) -> jax.Array:
        return linear(state.params["head"], features)
