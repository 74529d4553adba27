"""AutoAugment: each operation against Pillow, the policies' tables, and how often each step is taken."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from jcil.data.augment import Augmentation
from jcil.data.augment.auto_augment import apply_recipe, auto_augment, recipe_for
from jcil.data.augment.policies import POLICIES, Step

# Levels by which a pixel may differ from Pillow's. Where it is 1, Pillow truncates a float that may be
# whole, so the float's last bit decides.
TOLERANCES = {
    **dict.fromkeys(["shift_x", "shift_y", "rotate", "invert", "solarise", "posterise", "equalise"], 0),
    **dict.fromkeys(["shear_x", "shear_y", "autocontrast", "brightness", "colour", "contrast", "sharpness"], 1),
}
CASES = [(Step(name, 1, magnitude), sign) for name in TOLERANCES for magnitude in range(10) for sign in (1, -1)]

# Operation, probability and magnitude.
PUBLISHED = {
    "cifar": """
        Inv.1 Con.2/6, Rot.7/2 Trx.3/9, Sha.8/1 Sha.9/3, Shy.5/8 Try.7/9, Aut.5 Equ.9, Shy.2/7 Pos.3/7,
        Col.4/3 Bri.6/7, Sha.3/9 Bri.7/9, Equ.6 Equ.5, Con.6/7 Sha.6/5, Col.7/7 Trx.5/8, Equ.3 Aut.4,
        Try.4/3 Sha.2/6, Bri.9/6 Col.2/8, Sol.5/2 Inv0, Equ.2 Aut.6, Equ.2 Equ.6, Col.9/9 Equ.6,
        Aut.8 Sol.2/8, Bri.1/3 Col.7/0, Sol.4/5 Aut.9, Try.9/9 Try.7/9, Aut.9 Sol.8/3, Equ.8 Inv.1,
        Try.7/9 Aut.9""",
    "imagenet": """
        Pos.4/8 Rot.6/9, Sol.6/5 Aut.6, Equ.8 Equ.6, Pos.6/7 Pos.6/6, Equ.4 Sol.2/4, Equ.4 Rot.8/8,
        Sol.6/3 Equ.6, Pos.8/5 Equ1, Rot.2/3 Sol.6/8, Equ.6 Pos.4/6, Rot.8/8 Col.4/0, Rot.4/9 Equ.6,
        Equ0 Equ.8, Inv.6 Equ1, Col.6/4 Con1/8, Rot.8/8 Col1/2, Col.8/8 Sol.8/7, Sha.4/7 Inv.6,
        Shx.6/5 Equ1, Col.4/0 Equ.6, Equ.4 Sol.2/4, Sol.6/5 Aut.6, Inv.6 Equ1, Col.6/4 Con1/8""",
}
ABBREVIATIONS = {name[:3].title(): name for name in TOLERANCES if "_" not in name} | {
    "Shx": "shear_x",
    "Shy": "shear_y",
    "Trx": "shift_x",
    "Try": "shift_y",
}


def truncated(enhancer, factor):
    """Pillow now rounds a blend. In the papers' day it truncated."""
    base, image = (np.asarray(each, np.float32) for each in (enhancer.degenerate, enhancer.image))
    return Image.fromarray((base + factor * (image - base)).clip(0, 255).astype(np.uint8))


def with_pillow(planes, step, sign):
    image = Image.merge("RGB" if len(planes) == 3 else "L", [Image.fromarray(plane) for plane in planes])
    strength = step.magnitude / 9
    shear, shift, factor = (0.3 * sign * strength, sign * strength * image.width * 150 / 331, 1 + 0.9 * sign * strength)
    fill = (128,) * len(planes)
    affine = functools.partial(image.transform, image.size, Image.Transform.AFFINE, fillcolor=fill)
    result = {
        "shear_x": lambda: affine((1, shear, 0, 0, 1, 0), Image.Resampling.BICUBIC),
        "shear_y": lambda: affine((1, 0, 0, shear, 1, 0), Image.Resampling.BICUBIC),
        "shift_x": lambda: affine((1, 0, shift, 0, 1, 0)),
        "shift_y": lambda: affine((1, 0, 0, 0, 1, shift)),
        "rotate": lambda: image.rotate(30 * strength, fillcolor=fill),
        "invert": lambda: ImageOps.invert(image),
        "solarise": lambda: ImageOps.solarize(image, 256 * (1 - strength)),
        "posterise": lambda: ImageOps.posterize(image, round(8 - 4 * strength)),
        "equalise": lambda: ImageOps.equalize(image),
        "autocontrast": lambda: ImageOps.autocontrast(image),
        "brightness": lambda: truncated(ImageEnhance.Brightness(image), factor),
        "colour": lambda: truncated(ImageEnhance.Color(image), factor),
        "contrast": lambda: truncated(ImageEnhance.Contrast(image), factor),
        "sharpness": lambda: truncated(ImageEnhance.Sharpness(image), factor),
    }[step.operation]()
    return np.stack([np.asarray(plane) for plane in result.split()])


def sample_images(channels, side):
    """Noise over all levels, noise with a narrow and skewed histogram, two levels, and one level."""
    noise = np.random.default_rng(0).random((channels, side, side))
    return np.array([256 * noise, 40 + 150 * noise**3, np.where(noise < 0.4, 9, 200), 77 + 0 * noise], np.uint8)


@functools.cache
def results_of_all_cases(channels, side):
    recipes = [recipe_for(step, sign, side) for step, sign in CASES]
    apply_all = jax.jit(lambda image: jax.vmap(lambda i: apply_recipe(image, recipes, i))(jnp.arange(len(CASES))))
    return [(image, np.asarray(apply_all(image))) for image in sample_images(channels, side)]


@pytest.mark.parametrize(("channels", "side"), [(3, 32), (1, 8), (1, 85)])
@pytest.mark.parametrize("operation", TOLERANCES)
def test_operation_matches_pillow_at_every_magnitude(operation, channels, side):
    rows = [row for row, (step, _) in enumerate(CASES) if step.operation == operation]
    for image, results in results_of_all_cases(channels, side):
        expected = np.array([with_pillow(image, *CASES[row]) for row in rows], int)
        errors = np.abs(results[rows] - expected)
        if operation.startswith("shear"):
            # A point exactly on the border is filled or not by rounding, so a shear a hair away counts too.
            for nudge in (1 - 1e-9, 1 + 1e-9):
                nudged = [with_pillow(image, CASES[row][0], CASES[row][1] * nudge) for row in rows]
                errors = np.minimum(errors, np.abs(results[rows] - np.array(nudged, int)))
        assert errors.max() <= TOLERANCES[operation]


@pytest.mark.parametrize("policy", PUBLISHED)
def test_policy_is_the_published_one(policy):
    def parse(text):
        probability, _, magnitude = text[3:].partition("/")
        return Step(ABBREVIATIONS[text[:3]], float(probability), int(magnitude or 0))

    assert POLICIES[policy] == tuple(tuple(map(parse, pair.split())) for pair in PUBLISHED[policy].split(","))


@pytest.mark.parametrize("policy", POLICIES)
def test_every_pair_matches_pillow_on_both_sides_of_its_probabilities(policy):
    image = sample_images(3, 32)[1]
    pairs = POLICIES[policy]
    draws, expected = [], []
    for index, pair in enumerate(pairs):
        for margins, signs in [((-1, -1), (1, -1)), ((-1, 1), (-1, 1)), ((1, -1), (1, 1)), ((1, 1), (1, 1))]:
            row, result = [(index + 0.5) / len(pairs)], image
            for step, margin, sign in zip(pair, margins, signs, strict=True):
                chance = np.clip(step.probability + 0.01 * margin, 0, 0.999)
                row += [chance, 0.5 - 0.01 * sign]
                result = with_pillow(result, step, sign) if chance < step.probability else result
            draws.append(row)
            expected.append(result)

    results = jax.jit(jax.vmap(lambda row: auto_augment(image, row, policy)))(np.array(draws))

    # The second step may magnify a level's difference in the first.
    assert np.abs(results - np.array(expected, int)).mean(axis=(1, 2, 3)).max() < 0.3


def test_steps_are_taken_independently_with_their_probabilities(monkeypatch):
    pairs = ((Step("invert", 0.3), Step("posterise", 0.6, 9)), (Step("brightness", 1.0, 5), Step("invert", 0.0)))
    monkeypatch.setitem(POLICIES, "cifar", pairs)
    images = np.full((8000, 8, 8, 1), 101, np.uint8)

    results = jax.jit(lambda key: Augmentation("none", auto_augment="cifar")(key, images, 8))(jax.random.key(0))

    # Half take the first pair (unchanged, inverted, posterised, both), and half the second (×0.5, ×1.5).
    expected = {101: 0.14, 154: 0.06, 96: 0.21, 144: 0.09, 50: 0.25, 151: 0.25}
    levels, counts = np.unique(np.asarray(results)[:, 0, 0, 0], return_counts=True)
    assert dict(zip(levels.tolist(), counts / len(images), strict=True)) == pytest.approx(expected, abs=0.015)
