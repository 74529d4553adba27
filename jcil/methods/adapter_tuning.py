"""What APER, RanPAC, FeCAM and EASE share: adapters that train under a cosine classifier, which is then dropped."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jcil.backbones import growth
from jcil.backbones.adapters import Bottleneck
from jcil.backbones.initializers import pytorch_default
from jcil.data.sampling import shuffled
from jcil.engine.phase import Batch, LossOutput, Phase, State, Task, Tree
from jcil.heads.similarity import cosine, only_among
from jcil.losses import cross_entropy_loss
from jcil.methods.base import Method
from jcil.methods.frozen import require_weights
from jcil.optim.optimizers import decayed_sgd
from jcil.optim.schedules import by_epoch
from jcil.options import NonNegative, Positive, changeable


@dataclass(frozen=True)
class AdapterTuning(Method):
    """`params["bottlenecks"]` has a numbered adapter for each task that trained one.

    Attributes:
        learning_rate: SGD's rate, at the start of a cosine.
        decay_by_step: whether the rate falls after each step, rather than each epoch. That suits a short run.
        weight_decay: this share of each weight is added to the gradient.
        initial_scale: the factor that multiplies the cosines at first, and which then trains.
    """

    learning_rate: Positive = changeable(0.01)
    decay_by_step: bool = False
    weight_decay: NonNegative = changeable(5e-4)
    initial_scale: Positive = 1.0
    adapter: Bottleneck = Bottleneck()

    def trains_in(self, task: Task) -> bool:
        return not task.index

    def check(self, task: Task) -> None:
        super().check(task)
        require_weights(self)
        self.backbone.transformer("An adapter")

    def begin_task(self, state: State, task: Task) -> State:
        if not self.trains_in(task):
            return state
        state, network = state if task.index else self.with_backbone(state), self.backbone.transformer("An adapter")
        rng, earlier = self.rng(task, "adapter"), state.params.get("bottlenecks", {})
        classifier = {
            "weights": pytorch_default(network.width).draw(rng, (task.num_classes, network.width)),
            "scale": np.array(self.initial_scale, np.float32),
        }
        params = {"bottlenecks": growth.appended(earlier, self.adapter.draw(rng, network)), "classifier": classifier}
        return state.updated(params=params, extras={"present": task.present})

    def phases(self, state: State, task: Task) -> list[Phase]:
        if not self.trains_in(task):
            return []
        epochs, size, sampler = self.epochs(task), self.setup.train.batch_size, shuffled(len(task.examples))
        rate = optax.cosine_decay_schedule(self.learning_rate, epochs)
        rate = rate if self.decay_by_step else by_epoch(rate)
        trains = (f"bottlenecks/{len(state.params['bottlenecks']) - 1}", "classifier")
        return [Phase("train", epochs, size, sampler, lambda _: self.loss, self.optimizer, rate, trains)]

    def optimizer(self, rate: float) -> optax.GradientTransformation:
        return decayed_sgd(rate, self.weight_decay)

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        adapted, classifier = self.adapter.hooks(self.adapters(state)[-1], state.key), state.params["classifier"]
        features = self.backbone.hooked(adapted).infer(state.params["backbone"], {}, self.augment(key, batch))
        logits = only_among(classifier["scale"] * cosine(features, classifier["weights"]), state.extras["present"])
        return cross_entropy_loss(logits, batch.labels, batch.mask), state, {}

    def end_task(self, state: State, task: Task) -> State:
        params = {name: tree for name, tree in state.params.items() if name != "classifier"}
        return super().end_task(state.replace(params=params).without("present"), task)

    def features(self, state: State, images: jax.Array) -> jax.Array:
        """Those under each adapter, side by side."""
        assert self.fitted_head
        backbones = [self.backbone.hooked(self.adapter.hooks(adapter)) for adapter in self.adapters(state)]
        params, images = state.params["backbone"], self.normalise(images)
        return jnp.hstack([self.fitted_head.features(backbone, params, {}, images) for backbone in backbones])

    def adapters(self, state: State) -> list[Tree]:
        return growth.in_order(state.params["bottlenecks"])
