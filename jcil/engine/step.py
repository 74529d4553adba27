"""The one jitted step: augment and take the loss, differentiate, update."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.sharding import NamedSharding

from jcil.engine import devices
from jcil.engine.phase import Batch, Loss, State, Tree


class Terms(struct.PyTreeNode):
    """A step's loss and named terms as one vector, so that reading them takes one transfer."""

    values: jax.Array
    names: tuple[str, ...] = struct.field(pytree_node=False)


@functools.lru_cache(maxsize=16)
def make_step(
    loss: Loss,
    optimizer: Callable[[Any], optax.GradientTransformation],
    trains: tuple[str, ...],
    replicated: NamedSharding,
) -> Any:
    """`step(state, optimizer_state, batch, key, number, rate)`, which donates and returns the two states."""

    def step(
        state: State, optimizer_state: Any, batch: Batch, key: jax.Array, number: jax.Array, rate: jax.Array
    ) -> tuple[State, Any, Terms]:
        def objective(trained: Tree) -> tuple[jax.Array, tuple]:
            value, new_state, terms = loss(state.updated(params=trained), batch, jax.random.fold_in(key, number))
            return value, (new_state, value, terms)

        trained = trained_params(state, trains)
        gradients, (new_state, value, terms) = jax.grad(objective, has_aux=True)(trained)
        updates, optimizer_state = optimizer(rate).update(gradients, optimizer_state, trained)
        new_state = new_state.updated(params=optax.apply_updates(trained, updates))
        return new_state, optimizer_state, Terms(jnp.stack([value, *terms.values()]), ("loss", *terms))

    return jax.jit(step, donate_argnums=(0, 1), out_shardings=replicated, compiler_options=devices.compiler_options())


def trained_params(state: State, trains: tuple[str, ...]) -> Tree:
    return {group: state.params[group] for group in trains}


@functools.partial(jax.jit, static_argnums=0)
def initial_optimizer_state(optimizer: Callable[[Any], optax.GradientTransformation], params: Tree) -> Any:
    return optimizer(1.0).init(params)
