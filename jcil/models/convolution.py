"""The one convolution that every backbone uses, restated for the CPU where XLA's own is slow."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

# Pixels in one chunk of the kernel gradient: its shifted copies then stay in the cache.
_CHUNK_PIXELS = 8192


_is_portable = ContextVar("is_portable", default=False)


@contextmanager
def portable() -> Iterator[None]:
    """What is traced within is for any platform, and so takes no path that is special to a CPU."""
    token = _is_portable.set(True)
    try:
        yield
    finally:
        _is_portable.reset(token)


def is_for_cpu() -> bool:
    return jax.default_backend() == "cpu" and not _is_portable.get()


def convolve(x: jax.Array, kernel: jax.Array, stride: int, padding: int) -> jax.Array:
    """[B, H, W, I] convolved with [k, k, I, O], zero-padded by `padding` on every side."""
    # A loop over chunks of the batch would cut across the shards of several devices.
    if not is_for_cpu() or jax.device_count() > 1:
        return plain_convolution(x, kernel, stride, padding)
    if (x.shape[1] + 2 * padding - len(kernel)) // stride + 1 < len(kernel):
        # XLA is a hundred times slower where the result is smaller than the kernel.
        return _patches(x, len(kernel), stride, padding) @ kernel.reshape(-1, kernel.shape[-1])
    return _convolution_with_chunked_gradient(x, kernel, stride, padding)


def plain_convolution(x: jax.Array, kernel: jax.Array, stride: int, padding: int) -> jax.Array:
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), [(padding, padding)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _shifts(x: jax.Array, axis: int, size: int, stride: int, padding: int) -> jax.Array:
    """The `size` positions of a kernel along one axis, side by side in the channels."""
    x = jnp.pad(x, [(padding, padding) if each == axis else (0, 0) for each in range(x.ndim)])
    length = x.shape[axis] - size + 1
    return jnp.concatenate([lax.slice_in_dim(x, i, i + length, stride, axis) for i in range(size)], axis=-1)


def _patches(x: jax.Array, size: int, stride: int, padding: int) -> jax.Array:
    return _shifts(_shifts(x, 2, size, stride, padding), 1, size, stride, padding)


def _kernel_gradient(x: jax.Array, dy: jax.Array, size: int, stride: int, padding: int) -> jax.Array:
    inputs, outputs = x.shape[-1], dy.shape[-1]
    if stride > 1:
        product = jnp.einsum("bhwi,bhwo->io", _patches(x, size, stride, padding), dy)
        return product.reshape(size, size, inputs, outputs)
    # Shifting x vertically and dy horizontally copies 2k maps rather than k², and squares up the product.
    rows, columns = _shifts(x, 1, size, 1, padding), _shifts(dy, 2, size, 1, size - 1 - padding)
    product = jnp.einsum("bhwi,bhwo->io", rows, columns).reshape(size, inputs, size, outputs)
    return product[:, :, ::-1].swapaxes(1, 2)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _convolution_with_chunked_gradient(x: jax.Array, kernel: jax.Array, stride: int, padding: int) -> jax.Array:
    return plain_convolution(x, kernel, stride, padding)


def _forward(x: jax.Array, kernel: jax.Array, stride: int, padding: int) -> tuple[jax.Array, tuple]:
    return plain_convolution(x, kernel, stride, padding), (x, kernel)


def _backward(stride: int, padding: int, saved: tuple, dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    (dx,) = jax.linear_transpose(lambda x: plain_convolution(x, kernel, stride, padding), x)(dy)
    fitting = max(_CHUNK_PIXELS // math.prod(dy.shape[1:3]), 1)
    images = max(count for count in range(1, fitting + 1) if len(x) % count == 0)

    def add_chunk(total: jax.Array, chunk: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
        return total + _kernel_gradient(chunk[0], chunk[1], len(kernel), stride, padding), None

    chunks = tuple(each.reshape(-1, images, *each.shape[1:]) for each in (x, dy))
    return dx, lax.scan(add_chunk, jnp.zeros_like(kernel), chunks)[0]


_convolution_with_chunked_gradient.defvjp(_forward, _backward)
