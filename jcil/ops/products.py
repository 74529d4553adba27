"""Matrix products of bfloat16 or int8 inputs into float32, on the processors where those are the faster."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jcil.ops import processor
from jcil.ops.bilinear import with_gradients
from jcil.ops.convolution import is_for_cpu, is_portable


def is_rounding() -> bool:
    """Whether what is being traced should use the products below."""
    return processor.has_fast_bfloat16() and not is_portable()


def to_bfloat16(x: jax.Array) -> jax.Array:
    """On a CPU, XLA's own conversion makes the loop around it up to three times slower. Ties round away from 0."""
    if x.dtype != jnp.float32 or not is_for_cpu():
        return x.astype(jnp.bfloat16)
    upper_half = (lax.bitcast_convert_type(x, jnp.uint32) + 0x8000) >> 16
    return lax.bitcast_convert_type(upper_half.astype(jnp.uint16), jnp.bfloat16)


def quantised(kernel: np.ndarray) -> dict[str, np.ndarray]:
    """An [I, O] kernel as bytes, and the value of one step in each column."""
    steps = np.maximum(np.abs(kernel).max(axis=0), 1e-30) / 127
    return {"kernel": np.rint(kernel / steps).astype(np.int8), "steps": steps}


def int8_matmul(x: jax.Array, kernel: jax.Array, steps: jax.Array) -> jax.Array:
    """`x` times a `quantised` kernel. Each row of x gets a step of its own."""
    step = jnp.maximum(jnp.abs(x).max(axis=1, keepdims=True), 1e-30) / 127
    # Adding so large a number rounds to an integer, which the lowest bits then hold.
    whole = lax.bitcast_convert_type(x * (1 / step) + 1.5 * 2**23, jnp.int32).astype(jnp.int8)
    return jnp.matmul(whole, kernel, precision="default", preferred_element_type=jnp.int32) * step * steps


def _rounded(subscripts: str) -> Any:
    def product(x: jax.Array, y: jax.Array) -> jax.Array:
        x, y = to_bfloat16(x), to_bfloat16(y)
        return jnp.einsum(subscripts, x, y, precision="default", preferred_element_type=jnp.float32)

    return product


_by_columns, _by_rows = _rounded("...ik,...kj->...ij"), _rounded("...ik,...jk->...ij")


def _transposed(x: jax.Array) -> jax.Array:
    """Laid out afresh. XLA leaves its fast path for a left operand that is merely read column by column."""
    x = to_bfloat16(x).mT
    return lax.optimization_barrier(x.ravel()).reshape(x.shape)


# `x @ y` and `x @ y.mT`, of two matrices or two stacks of them. With more axes, XLA goes back to float32.
matmul = with_gradients(
    _by_columns, jnp.matmul, lambda x, y, dz: (_by_rows(dz, y), _by_columns(_transposed(x), dz).astype(y.dtype))
)
matmul_transposed = with_gradients(
    _by_rows, lambda x, y: x @ y.mT, lambda x, y, dz: (_by_columns(dz, y), _by_columns(_transposed(dz), x))
)
