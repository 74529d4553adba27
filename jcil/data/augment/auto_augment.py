"""AutoAugment of one uint8 image, [C, S, S], with Pillow's arithmetic.

Mapping a switch over a batch would run all fourteen operations on every image. Instead each operation is a
`Recipe` for the same three passes (an affine warp, a look-up table and a blend), two of which it leaves
neutral. Recipes are worked out on the host, so the device only picks one for each image.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jcil.data.augment.colour import blend
from jcil.data.augment.draws import below
from jcil.data.augment.geometry import is_inside, prefers_products, read
from jcil.data.augment.policies import POLICIES, Step

POLICY_DRAWS = 5
_FILL = 128
_LEVELS = np.arange(256, dtype=np.int32)


class Recipe(NamedTuple):
    """The parameters of the three passes; the defaults change nothing. Fields are arrays once traced."""

    # The warp. `matrix` takes an output pixel's (row, column, 1) to the point (y, x) that it shows.
    matrix: Any = ((1, 0, 0.5), (0, 1, 0.5))
    cubic_axis: Any = (0, 0)  # a shear interpolates along this unit vector; all else takes the nearest pixel
    # The look-up table: fixed, or made from the histogram.
    table: Any = _LEVELS
    equalise: Any = False
    autocontrast: Any = False
    # The blend with a duller image, which is black unless one of the flags is set.
    factor: Any = 1.0
    colour: Any = False
    contrast: Any = False
    sharpness: Any = False


def auto_augment(image: jax.Array, draws: jax.Array, policy: str) -> jax.Array:
    """Picks one of the policy's pairs of steps; applies each step with its probability and a random sign."""
    pairs = POLICIES[policy]
    pair = below(draws[0], len(pairs))
    for steps, (chance, sign) in zip(zip(*pairs, strict=True), draws[1:].reshape(2, 2), strict=True):
        applies = chance < jnp.array([step.probability for step in steps])[pair]
        recipes = [recipe_for(step, s, image.shape[-1]) for step in steps for s in (1, -1)]
        image = apply_recipe(image, [Recipe(), *recipes], jnp.where(applies, 1 + 2 * pair + below(sign, 2), 0))
    return image


def recipe_for(step: Step, sign: int, side: int) -> Recipe:
    strength = step.magnitude / 9
    shear = sign * strength * 0.3
    shift = math.floor(sign * strength * side * 150 / 331 + 0.5)
    match step.operation:
        case "shear_x":
            return Recipe(matrix=((1, 0, 0.5), (shear, 1, 0.5 + shear / 2)), cubic_axis=(0, 1))
        case "shear_y":
            return Recipe(matrix=((1, shear, 0.5 + shear / 2), (0, 1, 0.5)), cubic_axis=(1, 0))
        case "shift_x":
            return Recipe(matrix=((1, 0, 0.5), (0, 1, 0.5 + shift)))
        case "shift_y":
            return Recipe(matrix=((1, 0, 0.5 + shift), (0, 1, 0.5)))
        case "rotate":
            return Recipe(matrix=_rotation(30 * strength, side))  # always anticlockwise, as in FACT's code
        case "invert":
            return Recipe(table=255 - _LEVELS)
        case "solarise":
            return Recipe(table=np.where(256 * (1 - strength) > _LEVELS, _LEVELS, 255 - _LEVELS))
        case "posterise":
            dropped_bits = round(4 * strength)
            return Recipe(table=_LEVELS >> dropped_bits << dropped_bits)
        case "equalise" | "autocontrast":
            return Recipe(**{step.operation: True})
        case "brightness":
            return Recipe(factor=1 + sign * strength * 0.9)
        case "colour" | "contrast" | "sharpness":
            return Recipe(factor=1 + sign * strength * 0.9, **{step.operation: True})
    raise ValueError(f"AutoAugment has no operation {step.operation!r}")


def apply_recipe(image: jax.Array, recipes: Sequence[Recipe], index: jax.Array) -> jax.Array:
    """Applies `recipes[index]`. Work that none of the recipes needs is left out of the program."""
    possible = Recipe(*(np.array(field) for field in zip(*recipes, strict=True)))
    chosen = Recipe(*(jnp.asarray(field)[index] for field in possible))
    image = _warp(image, chosen, cubic=possible.cubic_axis.any())
    image = jax.vmap(_look_up, in_axes=(0, None))(image, chosen)
    return _enhance(image, chosen, possible)


def _rotation(degrees: float, side: int) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    turn = np.array([[cos, sin], [-sin, cos]])
    matrix = np.column_stack([turn, side / 2 + turn @ np.full(2, 0.5 - side / 2)])
    # Pillow rotates in 16-bit fixed point, which decides between pixels that are almost equally near.
    return np.round(matrix * 2**16) / 2**16


def _warp(image: jax.Array, recipe: Recipe, *, cubic: bool) -> jax.Array:
    rows, columns = jnp.indices(image.shape[1:], sparse=True)
    y, x = (per_row * rows + per_column * columns + offset for per_row, per_column, offset in recipe.matrix)
    if cubic:
        # A shear moves pixels along one axis only, so 4 of the bicubic filter's 16 taps are enough.
        down, right = recipe.cubic_axis
        row, column = jnp.floor(y - down / 2), jnp.floor(x - right / 2)
        t = down * (y - 0.5 - row) + right * (x - 0.5 - column)
        a, b, c, d = (read(image, row + k * down, column + k * right).astype(jnp.float32) for k in (-1, 0, 1, 2))
        spline = b + t * (c - a + t * (2 * (a - b) + c - d + t * (b - a + d - c)))
        warped = jnp.clip(spline, 0, 255).astype(jnp.uint8)
    else:
        warped = read(image, y, x)
    return jnp.where(is_inside(image, y, x), warped, _FILL)


def _look_up(channel: jax.Array, recipe: Recipe) -> jax.Array:
    levels = channel.astype(jnp.int32)
    counts = _histogram(levels, is_needed=recipe.equalise | recipe.autocontrast)
    darkest, lightest = jnp.where(counts > 0, _LEVELS, 255).min(), jnp.where(counts > 0, _LEVELS, 0).max()
    per_level = (channel.size - jnp.where(lightest == _LEVELS, counts, 0).sum()) // 255
    stretch, equalise = recipe.autocontrast & (lightest > darkest), recipe.equalise & (per_level > 0)

    # The tables share one division, because XLA on a CPU redoes this arithmetic for every pixel.
    numerators = jnp.where(stretch, (_LEVELS - darkest) * 255, recipe.table)
    numerators = jnp.where(equalise, jnp.cumsum(counts) - counts + per_level // 2, numerators)
    divisor = jnp.where(stretch, lightest - darkest, jnp.where(equalise, per_level, 1))
    table = jnp.clip(jax.lax.div(numerators, divisor), 0, 255).astype(jnp.uint8)
    if not prefers_products():
        return jnp.take(table, levels, mode="clip")
    high, low = _one_hot_halves(levels)
    return ((high @ table.reshape(16, 16).astype(high.dtype)) * low).sum(axis=-1).astype(jnp.uint8)


def _histogram(levels: jax.Array, is_needed: jax.Array) -> jax.Array:
    if prefers_products():
        counts = jnp.einsum("yxh,yxl->hl", *_one_hot_halves(levels), preferred_element_type=jnp.float32)
        return counts.ravel().astype(jnp.int32)
    # Most images need no histogram. Their pixels are sent out of range, which spares a GPU the atomic adds.
    return jnp.zeros(256, jnp.int32).at[jnp.where(is_needed, levels, 256)].add(1, mode="drop")


def _one_hot_halves(levels: jax.Array) -> list[jax.Array]:
    """Each level's upper and lower four bits."""
    return [jax.nn.one_hot(half, 16, dtype=jnp.bfloat16) for half in (levels >> 4, levels & 15)]


def _enhance(image: jax.Array, recipe: Recipe, possible: Recipe) -> jax.Array:
    levels = image.astype(jnp.int32)
    luma = _luma(levels)
    base = jnp.where(recipe.colour, luma, 0)
    if possible.contrast.any():
        base = jnp.where(recipe.contrast, (luma.sum() + luma.size // 2) // luma.size, base)
    if possible.sharpness.any():
        base = jnp.where(recipe.sharpness, _smooth(levels), base)
    return blend(base, levels, recipe.factor).astype(jnp.uint8)


def _luma(levels: jax.Array) -> jax.Array:
    """Pillow's conversion to mode L, in its fixed point."""
    if len(levels) == 1:
        return levels
    return (19595 * levels[:1] + 38470 * levels[1:2] + 7471 * levels[2:] + 2**15) >> 16


def _smooth(levels: jax.Array) -> jax.Array:
    """Pillow's SMOOTH filter: a 3×3 mean in which the centre counts five times. The border is kept."""
    rows = levels[:, :-2] + levels[:, 1:-1] + levels[:, 2:]
    centre = levels[:, 1:-1, 1:-1]
    smoothed = (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:] + 4 * centre + 6) // 13
    return levels + jnp.pad(smoothed - centre, ((0, 0), (1, 1), (1, 1)))
