"""Low-rank adapters that train on the first task, and are kept only if images that they had not seen gain."""

from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np
import optax

from jcil.backbones.adapters import LowRank
from jcil.engine.phase import Batch, LossOutput, Phase, State, Task
from jcil.errors import UserError
from jcil.heads import calibration, discriminant
from jcil.heads.similarity import cosine, unit_rows
from jcil.losses import cross_entropy_loss
from jcil.methods.base import Method
from jcil.ops.rows import fair_share, ranks_in_class, rows_by_class
from jcil.options import Count, Positive, changeable

_BATCH, _SCALE, _HELD_OUT_EVERY, _MOST_JUDGED = 16, 10.0, 4, 1200


@dataclass(frozen=True)
class Adaptation(Method):
    """A quarter of the images is held out for the first half of the steps, and then gives the verdict.

    Attributes:
        adapt: whether to try adapting the network to task 0, as `--adapt` does.
        adapt_steps: the steps of 16 images that it takes.
        adapt_rate: Adam's peak rate in them.
    """

    adapt: bool = changeable(False)
    adapt_steps: Count = changeable(150)
    adapt_rate: Positive = changeable(2e-3)

    def check(self, task: Task) -> None:
        super().check(task)
        if self.adapt and not task.index and (np.bincount(task.examples.labels) >= _HELD_OUT_EVERY).sum() < 2:
            raise UserError(f"Adapting needs two classes of at least {_HELD_OUT_EVERY} images. Leave --adapt out.")

    def begin_task(self, state: State, task: Task) -> State:
        if task.index:
            return state
        state = self.with_backbone(state)
        if not self.adapt:
            return state
        layers = ("value", "fc1") if hasattr(self.backbone.module, "heads") else ()
        adapters = LowRank(8, layers).grown({}, state.params["backbone"], self.rng(task, "adapters"))
        centre, means, loss = self._judged(state, task)
        rows = unit_rows(means - centre)
        return state.updated(
            params={"adapters": adapters, "rows": rows}, extras={"trial": {"centre": centre, "before": loss}}
        )

    def phases(self, state: State, task: Task) -> list[Phase]:
        if task.index or not self.adapt:
            return []
        half, everything = max(self.adapt_steps // 2, 1), np.arange(len(task.examples))
        rate = optax.warmup_cosine_decay_schedule(0, self.adapt_rate, 0.1, 2)

        def phase(name: str, rows: np.ndarray, start: int) -> Phase:
            def sample(rng: np.random.Generator) -> np.ndarray:
                weights = np.bincount(labels := task.examples.labels[rows])[labels] ** -0.5
                return rng.choice(rows, half * _BATCH, p=weights / weights.sum())

            trains = ("adapters", "rows")
            return Phase(
                name,
                1,
                _BATCH,
                sample,
                lambda _: self.loss,
                self.optimizer,
                lambda epoch: rate(start + epoch),
                trains,
            )

        return [
            phase("trial", everything[~self._is_held_out(task)], 0),
            replace(phase("adapt", everything, 1), prepare=partial(self._with_verdict, task)),
        ]

    def optimizer(self, rate: float) -> optax.GradientTransformation:
        return optax.chain(optax.clip_by_global_norm(1), optax.adam(rate))

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        pixels = self.setup.augment(key, batch.images, self.setup.data.evaluation_view.size, batch.aspects)
        features = self.features(state, pixels) - state.extras["trial"]["centre"]
        return cross_entropy_loss(_SCALE * cosine(features, state.params["rows"]), batch.labels, batch.mask), state, {}

    def settled(self, state: State) -> State:
        """With the adapters merged into the network or dropped. `extras["adapted"]` says which."""
        if "trial" not in state.extras:
            return state
        is_better = state.extras["trial"]["after"] < 0.9 * state.extras["trial"]["before"]
        network = self._merged(state) if is_better else State({"backbone": state.params["backbone"]}, state.stats)
        return network.replace(extras={"adapted": np.array(is_better)})

    def _with_verdict(self, task: Task, state: State) -> State:
        return state.updated(
            extras={"trial": {**state.extras["trial"], "after": self._judged(self._merged(state), task)[2]}}
        )

    def _merged(self, state: State) -> State:
        merged = LowRank.merged(state.params["adapters"], state.params["backbone"])
        return State({"backbone": jax.tree.map(np.asarray, merged)}, state.stats)

    def _order(self, task: Task) -> np.ndarray:
        """The random order that decides both which images are held out and which are judged."""
        return self.rng(task, "held out").permutation(len(task.examples))

    def _is_held_out(self, task: Task) -> np.ndarray:
        order = self._order(task)
        return (ranks_in_class(task.examples.labels[order]) % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1)[order.argsort()]

    def _judged(self, state: State, task: Task) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The centre and the class means of some images that train, and their classifier's loss on held-out ones."""
        labels, is_held_out = task.examples.labels, self._is_held_out(task)
        share = max(fair_share(np.bincount(labels), _MOST_JUDGED), _HELD_OUT_EVERY)
        order = self._order(task)
        rows = np.concatenate([order[members[:share]] for members in rows_by_class(labels[order]).values()])
        features, labels, is_held_out = (
            np.vstack([*self.embed(state, task.examples[rows])]),
            labels[rows],
            is_held_out[rows],
        )
        trained = features[~is_held_out], labels[~is_held_out]
        statistics = discriminant.statistics_of(*trained, features[:0])
        cosines, _ = discriminant.on_host(discriminant.fit(statistics, 1.0, *trained), features[is_held_out])
        _, loss = calibration.fitted_scale(cosines, labels[is_held_out], np.ones(is_held_out.sum()))
        return statistics.means.mean(axis=0), statistics.means, np.array(loss, np.float32)
