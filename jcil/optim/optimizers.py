"""The papers' SGD, and the optimisers that `train.optimizer` puts in a method's place."""

import inspect
from dataclasses import dataclass
from typing import Any, Literal

import optax

OptaxName = Literal["adam", "adamw", "adafactor", "adagrad", "lamb", "lars", "lion", "nadam", "radam", "rmsprop"]
RelativeRates = tuple[tuple[str, float], ...]


def decayed_sgd(
    rate: float, weight_decay: float, momentum: float | None = 0.9, nesterov: bool = False
) -> optax.GradientTransformation:
    """PyTorch's SGD: the decay is added to the gradient, and so enters the momentum."""
    return optax.chain(optax.add_decayed_weights(weight_decay), optax.sgd(rate, momentum, nesterov=nesterov))


def scale_groups(relative_rates: RelativeRates) -> optax.GradientTransformation:
    """Multiplies the updates of some top-level groups of parameters."""
    factors = dict(relative_rates)
    return optax.masked(
        optax.stateless(
            lambda updates, _: {name: optax.tree.scale(factors.get(name, 1), x) for name, x in updates.items()}
        ),
        lambda params: {group: group in factors for group in params},
    )


@dataclass(frozen=True)
class ClippedSgd:
    """SGD with momentum, whose gradients are clipped at `bound`, and in which some groups have a rate of their own."""

    weight_decay: float
    relative_rates: RelativeRates
    bound: float = 5.0

    def __call__(self, rate: Any) -> optax.GradientTransformation:
        decay = optax.add_decayed_weights(self.weight_decay)
        return optax.chain(optax.clip(self.bound), decay, optax.sgd(rate, 0.9), scale_groups(self.relative_rates))


@dataclass(frozen=True)
class Named:
    """One of Optax's, at its defaults. If it has no weight decay of its own, that is added to the gradient."""

    name: str
    weight_decay: float
    relative_rates: RelativeRates

    def __call__(self, rate: Any) -> optax.GradientTransformation:
        build = getattr(optax, self.name)
        if "weight_decay" in inspect.signature(build).parameters:
            return optax.chain(build(rate, weight_decay=self.weight_decay), scale_groups(self.relative_rates))
        return optax.chain(optax.add_decayed_weights(self.weight_decay), build(rate), scale_groups(self.relative_rates))
