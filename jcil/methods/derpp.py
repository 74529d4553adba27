"""DER++: replay images with the logits that they had when they were stored (Buzzega et al., NeurIPS 2020)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from jcil.engine.phase import Batch, LossOutput, State
from jcil.losses import cross_entropy_loss
from jcil.methods.er import Er
from jcil.options import NonNegative


@dataclass(frozen=True)
class Derpp(Er):
    """The reservoir also keeps the logits that each image had.

    Attributes:
        alpha: the weight of the batch that is replayed against its stored logits.
        beta: the weight of the batch that is replayed against its labels.
    """

    alpha: NonNegative = 0.1
    beta: NonNegative = 0.5

    def stored_columns(self, state: State) -> dict[str, np.ndarray]:
        """`widths` are how many logits the classifier had then: it may have grown since."""
        return {"logits": np.zeros((0, len(state.params["head"]["bias"])), np.float32), "widths": np.zeros(0, np.int32)}

    def loss(self, state: State, batch: Batch, key: jax.Array) -> LossOutput:
        augment_key, first_key, second_key, offer_key = jax.random.split(key, 4)
        logits, state = self.logits(state, self.augment(augment_key, batch), batch.mask)
        terms = {"classification": cross_entropy_loss(logits, batch.labels, batch.mask)}
        images, stored, mask = self.replay(state, first_key)
        recalled, state = self.logits(state, images, mask)
        is_stored = mask[:, None] & (jnp.arange(logits.shape[1]) < stored["widths"][:, None])
        terms["logits"] = jnp.square(recalled - stored["logits"]).sum(where=is_stored) / jnp.maximum(is_stored.sum(), 1)
        images, stored, mask = self.replay(state, second_key)
        relearned, state = self.logits(state, images, mask)
        terms["replay"] = cross_entropy_loss(relearned, stored["labels"], mask)
        loss = terms["classification"] + self.alpha * terms["logits"] + self.beta * terms["replay"]
        widths = jnp.full(len(logits), logits.shape[1])
        return loss, self.reservoir.offer(state, offer_key, batch, logits=logits, widths=widths), terms
