"""A view as a JAX function, for programs that must hold their own preprocessing."""

import jax
import jax.numpy as jnp

from jcil.data.images.view import View


def _cubic(x: jax.Array) -> jax.Array:
    x = jnp.abs(x)
    return jnp.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, jnp.where(x < 2, -0.5 * (((x - 5) * x + 8) * x - 4), 0))


def _sinc(x: jax.Array) -> jax.Array:
    """In primitives that ONNX has, unlike JAX's own."""
    angle = jnp.pi * jnp.maximum(jnp.abs(x), 1e-9)
    return jnp.sin(angle) / angle


# Pillow's. `jax.image` has them too, but not for a window of an image whose size is symbolic.
_FILTERS = {
    "nearest": lambda x: ((x > -0.5) & (x <= 0.5)).astype(x.dtype),
    "bilinear": lambda x: jnp.maximum(1 - jnp.abs(x), 0),
    "bicubic": _cubic,
    "lanczos": lambda x: jnp.where(jnp.abs(x) < 3, _sinc(x) * _sinc(x / 3), 0),
}


def resize(images: jax.Array, view: View) -> jax.Array:
    """What `view` does with Pillow, for uint8 [B, H, W, 3] images whose shape may be symbolic."""
    pixels, lengths = images.astype(jnp.float32), jnp.array(images.shape[1:3])
    if view.channels == 1:
        pixels = jnp.floor((pixels * jnp.array([0.299, 0.587, 0.114])).sum(axis=-1, keepdims=True) + 0.5)
    for axis in (2, 1):
        length = lengths[axis - 1]
        start, stop = view.window(length, lengths.min())
        step = (stop - start) / view.size
        centres = start + step * (jnp.arange(view.size) + 0.5)
        offsets = jnp.arange(images.shape[axis])[:, None] + 0.5 - centres
        is_nearest = view.interpolation == "nearest"
        weights = _FILTERS[view.interpolation](offsets / (1 if is_nearest else jnp.maximum(step, 1)))
        blended = jnp.tensordot(pixels, weights / weights.sum(axis=0), (axis, 0), precision="highest")
        pixels = jnp.floor(jnp.moveaxis(blended, -1, axis) + 0.5).clip(0, 255)
    return pixels.astype(jnp.uint8)
