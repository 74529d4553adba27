"""APER: class means of the pretrained features, beside those under an adapter from task 0 (Zhou et al., IJCV 2024)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from jcil.engine.phase import State
from jcil.heads import ClassMeans, Head
from jcil.methods.adapter_tuning import AdapterTuning
from jcil.methods.base import Method


@dataclass(frozen=True)
class Aper(AdapterTuning):
    takes_any_head = True

    def default_head(self) -> Head:
        return ClassMeans()

    def features(self, state: State, images: jax.Array) -> jax.Array:
        return jnp.hstack([Method.features(self, state, images), super().features(state, images)])
