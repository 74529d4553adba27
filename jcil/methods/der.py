"""DER: a whole backbone for each task, and a classifier that reads them all (Yan et al., CVPR 2021).

As in PyCIL, nothing is pruned, and weight aligning takes the place of retraining the classifier.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from jcil import losses
from jcil.backbones import growth
from jcil.engine.phase import Batch, LossOutput, State, Task
from jcil.heads.trained import aligned_linear, linear
from jcil.methods.whole_network import Rehearsal
from jcil.options import Fraction, NonNegative, later


@dataclass(frozen=True)
class Der(Rehearsal):
    """`params["frozen"]` has the earlier backbones.

    Attributes:
        auxiliary_weight: the weight of a classifier on the newest backbone alone, for which all old classes are one.
    """

    milestones: tuple[Fraction, ...] | None = (80 / 170, 120 / 170, 150 / 170)
    auxiliary_weight: NonNegative = later(1.0)

    trains = ("backbone", "head", "auxiliary")

    def begin_task(self, state: State, task: Task) -> State:
        if not task.index:
            return super().begin_task(state, task)
        head, old = self.new_linear(task, task.num_classes, task.index + 1), state.params["head"]
        head["kernel"][: len(old["kernel"]), : task.num_old], head["bias"][: task.num_old] = old["kernel"], old["bias"]
        params, stats = (growth.add_branch(tree, "backbone") for tree in (state.params, state.stats))
        auxiliary = self.new_linear(task, task.num_classes - task.num_old + 1)
        return state.replace(params={**params, "head": head, "auxiliary": auxiliary}, stats=stats)

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        newest, state = self.forward(state, images := self.augment(key, batch), batch.mask)
        logits = self.scores(state, jnp.hstack([*self._frozen_features(state, images), newest]))
        terms = {"classification": (loss := losses.cross_entropy_loss(logits, batch.labels, batch.mask))}
        if "auxiliary" in state.params:
            alone = linear(state.params["auxiliary"], newest)
            labels = jnp.maximum(batch.labels - (logits.shape[1] - alone.shape[1]), 0)
            terms["auxiliary"] = losses.cross_entropy_loss(alone, labels, batch.mask)
            loss += self.auxiliary_weight * terms["auxiliary"]
        return loss, state, terms

    def features(self, state: State, images: jax.Array) -> jax.Array:
        images = self.normalise(images)
        return jnp.hstack([*self._frozen_features(state, images), self.infer(state, images)])

    def end_task(self, state: State, task: Task) -> State:
        params = {name: tree for name, tree in state.params.items() if name != "auxiliary"}
        params["head"] = aligned_linear(params["head"], task.num_old)
        return super().end_task(state.replace(params=params), task)

    def _frozen_features(self, state: State, images: jax.Array) -> list[jax.Array]:
        pairs = zip(growth.frozen_branches(state.params), growth.frozen_branches(state.stats), strict=True)
        return [self.backbone.infer(params, stats, images) for params, stats in pairs]
