"""Crops, warps and filters of one square image, [C, S, S]. Pairs of coordinates are (row, column)."""

import math

import jax
import jax.numpy as jnp

from jcil.data.augment.draws import below, between

BOX_ATTEMPTS = 10
BOX_DRAWS = 2 * BOX_ATTEMPTS + 2
_SELECTED_AT_ONCE = 2**17
_LOG_MAX_ASPECT = math.log(4 / 3)


def centre_crop(image: jax.Array, size: int) -> jax.Array:
    start = (image.shape[-1] - size) // 2
    return image[:, start : start + size, start : start + size]


def random_crop(image: jax.Array, draws: jax.Array, size: int, padding: int = 0) -> jax.Array:
    """A uniformly placed window of the image, after it is framed in `padding` black pixels. Two draws."""
    starts = below(draws, image.shape[-1] + 2 * padding - size + 1) - padding
    rows, columns = jax.nn.one_hot(starts[:, None] + jnp.arange(size), image.shape[-1])
    return _separable(image, rows, columns).astype(image.dtype)


def random_box(
    draws: jax.Array, side: int, area: tuple[float, float], aspect: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The corner and extent, in whole pixels, of a random resized crop.

    Args:
        draws: [BOX_DRAWS].
        side: of the square canvas that the original image was squashed onto.
        area: the range of the box's share of the image.
        aspect: the original's width over its height. It is there that the box has an aspect of 3/4 to 4/3.
    """
    areas = between(draws[:BOX_ATTEMPTS], *area)
    ratios = jnp.exp(between(draws[BOX_ATTEMPTS:-2], -_LOG_MAX_ASPECT, _LOG_MAX_ASPECT)) / aspect
    extents = jnp.round(side * jnp.sqrt(jnp.stack([areas / ratios, areas * ratios], axis=1)))
    fits = jnp.all((extents >= 1) & (extents <= side), axis=1)
    extent = jnp.where(fits.any(), extents[fits.argmax()], side).astype(jnp.int32)
    return below(draws[-2:], side - extent + 1), extent


def resize_box(image: jax.Array, corner: jax.Array, extent: jax.Array, size: int) -> jax.Array:
    """Cuts out a box and resizes it to `size` with Pillow's antialiased bilinear filter."""

    def weights(start: jax.Array, length: jax.Array) -> jax.Array:
        scale = length / size
        centres = (jnp.arange(size)[:, None] + 0.5) * scale
        sources = jnp.arange(image.shape[-1]) - start + 0.5
        triangle = jnp.maximum(1 - jnp.abs(sources - centres) / jnp.maximum(scale, 1), 0)
        return jnp.where((sources > 0) & (sources < length), triangle, 0)

    return _average(image, *jax.vmap(weights)(corner, extent))


def gaussian_blur(image: jax.Array, sigma: jax.Array) -> jax.Array:
    """Blurs with a kernel about a tenth as wide as the image, whose border is a mirror."""
    last = image.shape[-1] - 1
    radius = max(image.shape[-1] // 20, 1)
    targets, sources = jnp.indices((last + 1, last + 1), sparse=True)

    def kernel(positions: jax.Array) -> jax.Array:
        distance = jnp.abs(positions - targets)
        return jnp.where(distance <= radius, jnp.exp(-0.5 * (distance / sigma) ** 2), 0)

    # A pixel also counts at its reflections in the first and last pixels, which have none in themselves.
    weights = kernel(sources) + kernel(-sources) * (sources > 0) + kernel(2 * last - sources) * (sources < last)
    return _average(image, weights, weights)


def rotate_and_shift(image: jax.Array, degrees: jax.Array, shift: jax.Array) -> jax.Array:
    """Turns anticlockwise about the centre, then moves by `shift` pixels; bilinear, filling with black."""
    side = image.shape[-1]
    centre = (side - 1) / 2
    cos, sin = jnp.cos(jnp.radians(degrees)), jnp.sin(jnp.radians(degrees))
    rows, columns = jnp.indices((side, side), sparse=True)
    down, right = rows - centre - shift[0], columns - centre - shift[1]
    y, x = centre + cos * down + sin * right, centre + cos * right - sin * down
    top, left = jnp.floor(y), jnp.floor(x)

    def along_row(row: jax.Array) -> jax.Array:
        return (left + 1 - x) * read(image, row, left) + (x - left) * read(image, row, left + 1)

    warped = (top + 1 - y) * along_row(top) + (y - top) * along_row(top + 1)
    return jnp.where(is_inside(image, y + 0.5, x + 0.5), warped, 0)


def cutout(image: jax.Array, draws: jax.Array, side: int) -> jax.Array:
    """Blackens a square, which may overhang the border, around a uniformly chosen pixel. Two draws."""
    size = image.shape[-1]
    offsets = jnp.arange(size) - (below(draws, size)[:, None] - side // 2)
    in_rows, in_columns = (offsets >= 0) & (offsets < side)
    return jnp.where(in_rows[:, None] & in_columns, 0, image)


def read(image: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """The pixels at whole coordinates; beyond the border, the nearest one."""
    channels, side, _ = image.shape
    rows, columns = (jnp.clip(index.astype(jnp.int32), 0, side - 1) for index in (rows, columns))
    if prefers_products():
        return _read_by_products(image, *jnp.broadcast_arrays(rows, columns))
    return jnp.take(image.reshape(channels, -1), rows * side + columns, axis=1, mode="clip")


def prefers_products() -> bool:
    """A TPU is far slower at reading by index than at products with one-hot matrices. On a CPU those cost more."""
    return jax.default_backend() == "tpu"


def _read_by_products(image: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    side, dtype = image.shape[-1], jnp.bfloat16 if image.dtype == jnp.uint8 else jnp.float32  # Bytes fit exactly.

    def line(places: tuple[jax.Array, jax.Array]) -> jax.Array:
        in_row, in_column = (jax.nn.one_hot(each, side, dtype=dtype) for each in places)
        precision = "default" if dtype == jnp.bfloat16 else "highest"
        return (jnp.einsum("ph,chw->cpw", in_row, image.astype(dtype), precision=precision) * in_column).sum(axis=2)

    lines = jax.lax.map(line, (rows, columns), batch_size=max(_SELECTED_AT_ONCE // side**2, 1))
    return lines.swapaxes(0, 1).astype(image.dtype)


def is_inside(image: jax.Array, y: jax.Array, x: jax.Array) -> jax.Array:
    """Whether points lie on the image, where pixel i spans [i, i + 1)."""
    side = image.shape[-1]
    return (y >= 0) & (y < side) & (x >= 0) & (x < side)


def _average(image: jax.Array, row_weights: jax.Array, column_weights: jax.Array) -> jax.Array:
    """A separable weighted mean, as two matrix products. Weights are [output, input]."""
    rows, columns = (weights / weights.sum(axis=1, keepdims=True) for weights in (row_weights, column_weights))
    return _separable(image, rows, columns)


def _separable(image: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    narrowed = jnp.einsum("chw,xw->chx", image.astype(jnp.float32), columns)
    return jnp.einsum("chx,yh->cyx", narrowed, rows)
