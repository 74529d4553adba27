"""Colour jitter, as in SimCLR and Co2L, of one float image, [C, S, S]."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from jcil.data.augment.draws import below, between

JITTER_DRAWS = 5
BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
ORDERS = np.array(list(itertools.permutations(range(4))))


def grey(image: jax.Array) -> jax.Array:
    """Luma, [1, S, S]."""
    if len(image) == 1:
        return image
    return 0.299 * image[:1] + 0.587 * image[1:2] + 0.114 * image[2:]


def blend(base: jax.Array, image: jax.Array, factor: jax.Array) -> jax.Array:
    """`base` at factor 0, `image` at factor 1, and further from `base` beyond that."""
    return jnp.clip(base + factor * (image - base), 0, 255)


def shift_hue(image: jax.Array, turns: jax.Array) -> jax.Array:
    """Turns the hue of HSV, keeping saturation and value."""
    if len(image) == 1:
        return image
    red, green, blue = image
    value = jnp.maximum(jnp.maximum(red, green), blue)
    chroma = value - jnp.minimum(jnp.minimum(red, green), blue)
    hue_by_chroma = jnp.where(
        value == red, green - blue, jnp.where(value == green, 2 * chroma + blue - red, 4 * chroma + red - green)
    )
    sixths = hue_by_chroma / jnp.maximum(chroma, 1e-6) + 6 * turns
    # A channel is at its fullest within a sixth of a turn of its own hue, and emptiest beyond two sixths.
    distance = sixths - jnp.array([0.0, 2.0, 4.0])[:, None, None]
    distance = jnp.abs(distance - 6 * jnp.round(distance / 6))
    return value - chroma * jnp.clip(distance - 1, 0, 1)


def jitter(image: jax.Array, draws: jax.Array) -> jax.Array:
    """Scales brightness, contrast and saturation by 0.6 to 1.4 and turns the hue by up to a tenth.

    The first four draws set these amounts, and the fifth their order.
    """
    factors = between(draws[:HUE], 0.6, 1.4)
    order = jnp.asarray(ORDERS)[below(draws[4], len(ORDERS))]
    hue_position = jnp.argmax(order == HUE)

    def enhance(image: jax.Array, operation: jax.Array, active: jax.Array) -> jax.Array:
        luma = grey(image)
        base = jnp.where(operation == SATURATION, luma, jnp.where(operation == CONTRAST, luma.mean(), 0))
        return blend(base, image, jnp.where(active, factors[operation], 1))

    # The hue costs the most, so it is computed once, between the places where the three blends may fall.
    for position in (0, 1, 2):
        image = enhance(image, order[position], position < hue_position)
    image = shift_hue(image, between(draws[HUE], -0.1, 0.1))
    for position in (1, 2, 3):
        image = enhance(image, order[position], position > hue_position)
    return image
