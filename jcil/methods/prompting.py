"""What L2P and CODA-Prompt share: a frozen transformer, whose features of an image choose the prompts for it."""

from abc import abstractmethod
from dataclasses import dataclass

import jax
import optax

from jcil.backbones.hooks import Hooks
from jcil.data.sampling import shuffled
from jcil.engine.phase import Batch, LossOutput, Phase, State, Task, Tree
from jcil.heads.similarity import only_among
from jcil.heads.trained import grown_linear, init_linear, linear
from jcil.losses import cross_entropy_loss
from jcil.methods.base import Method
from jcil.methods.frozen import require_weights
from jcil.options import Positive, changeable


@dataclass(frozen=True)
class Prompting(Method):
    """The classifier is linear, and learns only among the classes of the task.

    Attributes:
        learning_rate: Adam's rate.
    """

    learning_rate: Positive = changeable(0.001)

    @abstractmethod
    def grown_pool(self, pool: Tree, task: Task) -> Tree:
        """`params["pool"]` for this task. It is empty before task 0."""

    @abstractmethod
    def prompted(self, state: State, query: jax.Array, mask: jax.Array | None) -> tuple[Hooks, dict[str, jax.Array]]:
        """The prompts for images with these frozen features, and any terms of the loss. Only training gives a mask."""

    def trained_pool(self, pool: Tree) -> str:
        return "pool"

    def schedule(self, epochs: int) -> optax.Schedule:
        return optax.constant_schedule(self.learning_rate)

    def check(self, task: Task) -> None:
        require_weights(self)
        self.backbone.transformer("A prompt")

    def begin_task(self, state: State, task: Task) -> State:
        state = state if task.index else self.with_backbone(state)
        head = init_linear(self.rng(task, "head"), self.backbone.width, task.num_classes)
        head, pool = grown_linear(state.params.get("head", head), head), state.params.get("pool", {})
        return state.updated(
            params={"head": head, "pool": self.grown_pool(pool, task)}, extras={"present": task.present}
        )

    def phases(self, state: State, task: Task) -> list[Phase]:
        epochs, size, sampler = self.epochs(task), self.setup.train.batch_size, shuffled(len(task.examples))
        trains = (self.trained_pool(state.params["pool"]), "head")
        return [Phase("train", epochs, size, sampler, lambda _: self.loss, optax.adam, self.schedule(epochs), trains)]

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        features, terms = self._features(state, self.augment(key, batch), batch.mask)
        logits = only_among(self.scores(state, features), state.extras["present"])
        terms["classification"] = cross_entropy_loss(logits, batch.labels, batch.mask)
        return jax.tree.reduce(jax.lax.add, terms), state, terms

    def features(self, state: State, images: jax.Array) -> jax.Array:
        return self._features(state, self.normalise(images), None)[0]

    def scores(self, state: State, features: jax.Array) -> jax.Array:
        return linear(state.params["head"], features)

    def _features(self, state: State, images: jax.Array, mask: jax.Array | None) -> tuple[jax.Array, Tree]:
        hooks, terms = self.prompted(state, self.infer(state, images), mask)
        return self.backbone.hooked(hooks).infer(state.params["backbone"], {}, images), terms
