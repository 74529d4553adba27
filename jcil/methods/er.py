"""Experience replay: each batch is joined by one from a reservoir of all images seen (Riemer et al., ICLR 2019)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from jcil.engine.phase import Batch, LossOutput, State, Task, Tree
from jcil.losses import cross_entropy_loss
from jcil.memory import OnlineReservoir
from jcil.methods.finetune import Finetune
from jcil.options import Count


@dataclass(frozen=True)
class Er(Finetune):
    """Every step also offers its images to the reservoir.

    Attributes:
        buffer_size: the images kept in all.
        replay_batch_size: how many of them join each batch.
    """

    buffer_size: Count = 200
    replay_batch_size: Count = 32

    @property
    def reservoir(self) -> OnlineReservoir:
        return OnlineReservoir(self.buffer_size)

    def begin_task(self, state: State, task: Task) -> State:
        state = super().begin_task(state, task)
        return self.reservoir.begin_task(state, self.setup.data.training_view.shape, **self.stored_columns(state))

    def stored_columns(self, state: State) -> dict[str, np.ndarray]:
        """What else to keep with each image, as empty arrays."""
        return {}

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        augment_key, replay_key, offer_key = jax.random.split(key, 3)
        images, rows, mask = self.replay(state, replay_key)
        images, mask = jnp.concatenate([self.augment(augment_key, batch), images]), jnp.concatenate([batch.mask, mask])
        logits, state = self.logits(state, images, mask)
        loss = cross_entropy_loss(logits, jnp.concatenate([batch.labels, rows["labels"]]), mask)
        return loss, self.reservoir.offer(state, offer_key, batch), {}

    def replay(self, state: State, key: jax.Array) -> tuple[jax.Array, Tree, jax.Array]:
        """Freshly augmented images from the reservoir, all that it holds of them, and their mask."""
        draw_key, augment_key = jax.random.split(key)
        batch, rows = self.reservoir.draw(state, draw_key, self.replay_batch_size)
        return self.augment(augment_key, batch), rows, batch.mask

    def end_task(self, state: State, task: Task) -> State:
        return self.reservoir.end_task(super().end_task(state, task))

    def keep_images(self, state: State, is_kept: np.ndarray) -> State:
        return super().keep_images(self.reservoir.keep(state, is_kept), is_kept)
