"""The geometric and colour stages, each against an independent implementation."""

import colorsys
import itertools

import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, stats

from jcil.data.augment import colour, geometry


@pytest.fixture(autouse=True)
def full_precision():
    with jax.default_matmul_precision("float32"):
        yield


def noise(channels, side):
    return np.random.default_rng(0).integers(0, 256, (channels, side, side), np.uint8)


def with_pillow(operation, image):
    """In Pillow's float mode, which does not round."""
    return np.array([operation(Image.fromarray(plane.astype(np.float32))) for plane in image])


def random_boxes(side, area, aspect=1.0, count=5000):
    draws = np.random.default_rng(0).random((count, geometry.BOX_DRAWS))
    return map(np.asarray, jax.jit(jax.vmap(lambda row: geometry.random_box(row, side, area, aspect)))(draws))


@pytest.mark.parametrize(
    ("top", "left", "height", "width"),
    [(0, 0, 64, 64), (3, 9, 11, 14), (20, 1, 44, 17), (5, 6, 24, 24), (63, 63, 1, 1)],
)
def test_resized_box_matches_pillow(top, left, height, width):
    image = noise(3, 64)
    box = (left, top, left + width, top + height)
    expected = with_pillow(lambda plane: plane.crop(box).resize((24, 24), Image.Resampling.BILINEAR), image)

    resize = jax.jit(geometry.resize_box, static_argnums=3)
    np.testing.assert_allclose(resize(image, np.array([top, left]), np.array([height, width]), 24), expected, atol=0.01)


@pytest.mark.parametrize(("aspect", "area"), [(1.0, (0.08, 1.0)), (1.5, (0.2, 1.0)), (0.6, (0.08, 1.0))])
def test_boxes_are_distributed_as_if_drawn_on_the_original(aspect, area):
    rng = np.random.default_rng(1)
    original = np.array([1000, 1000 * aspect])

    def draw_extent():
        for _ in range(10):
            pixels = rng.uniform(*area) * original.prod()
            ratio = np.exp(rng.uniform(np.log(3 / 4), np.log(4 / 3)))
            extent = np.round(np.sqrt([pixels / ratio, pixels * ratio]))
            if (extent <= original).all():
                return extent
        return original

    expected = np.array([draw_extent() for _ in range(5000)])
    corners, extents = random_boxes(1000, area, aspect)

    for measure in (lambda box: box[:, 0] * box[:, 1], lambda box: box[:, 1] / box[:, 0]):
        assert stats.ks_2samp(measure(extents * original / 1000), measure(expected)).statistic < 0.04
    assert corners.min() == 0
    assert (corners + extents).max() == 1000
    places = (corners + 0.5) / (1001 - extents)
    assert stats.kstest(places.ravel(), "uniform").statistic < 0.02
    assert abs(np.corrcoef(places.T)[0, 1]) < 0.05


@pytest.mark.parametrize(("area", "aspect"), [((1.5, 2.0), 1.0), ((0.5, 1.0), 10.0), ((1e-6, 1e-5), 1.0)])
def test_box_is_the_whole_image_when_no_attempt_fits(area, aspect):
    corners, extents = random_boxes(32, area, aspect, count=20)
    np.testing.assert_array_equal(corners, 0)
    np.testing.assert_array_equal(extents, 32)


@pytest.mark.parametrize(("degrees", "down", "right"), [(0, 0, 0), (90, 0, 0), (33, 0, 0), (-141, 1.3, -2.6)])
@pytest.mark.parametrize(("channels", "side"), [(3, 32), (1, 9)])
def test_rotation_matches_pillow(channels, side, degrees, down, right):
    image = noise(channels, side)
    expected = with_pillow(
        lambda plane: plane.rotate(degrees, Image.Resampling.BILINEAR, translate=(right, down)), image
    )

    result = jax.jit(geometry.rotate_and_shift)(image, float(degrees), np.array([down, right], float))
    np.testing.assert_allclose(result, expected, atol=0.01)


@pytest.mark.parametrize("sigma", [0.1, 0.8, 2.0])
@pytest.mark.parametrize(("side", "kernel"), [(8, 3), (64, 7), (224, 23)])
def test_blur_matches_scipy(side, kernel, sigma):
    image = noise(3, side)
    expected = ndimage.gaussian_filter(image.astype(float), sigma, mode="mirror", radius=kernel // 2, axes=(1, 2))
    np.testing.assert_allclose(jax.jit(geometry.gaussian_blur)(image, sigma), expected, atol=0.001)


@pytest.mark.parametrize(("row", "column"), [(15, 20), (0, 31), (31, 3)])
def test_cutout_blackens_a_clipped_square(row, column):
    image = noise(3, 32)
    expected = image.copy()
    expected[:, max(row - 8, 0) : row + 8, max(column - 8, 0) : column + 8] = 0

    result = jax.jit(geometry.cutout)(image, (np.array([row, column]) + 0.5) / 32, 16)
    np.testing.assert_array_equal(result, expected)


def literal_jitter(image, amounts, order):
    for operation in order:
        grey = np.tensordot([0.299, 0.587, 0.114], image, 1) if len(image) == 3 else image
        if operation != colour.HUE:
            factor = 0.6 + 0.8 * amounts[operation]
            base = {colour.BRIGHTNESS: 0, colour.CONTRAST: grey.mean(), colour.SATURATION: grey}[operation]
            image = np.clip(factor * image + (1 - factor) * base, 0, 255)
        elif len(image) == 3:
            hue, saturation, value = np.vectorize(colorsys.rgb_to_hsv, otypes="ddd")(*image)
            hue = (hue - 0.1 + 0.2 * amounts[operation]) % 1
            image = np.array(np.vectorize(colorsys.hsv_to_rgb, otypes="ddd")(hue, saturation, value))
    return image


@pytest.mark.parametrize("channels", [1, 3])
def test_jitter_matches_colorsys_in_every_order(channels):
    image = noise(channels, 8).astype(float)
    image[:, 0, :3] = [0, 90, 255]  # greys have no hue
    rng = np.random.default_rng(1)
    for index, order in enumerate(itertools.permutations(range(4))):
        amounts = rng.random(4)
        result = jax.jit(colour.jitter)(image, np.append(amounts, (index + 0.5) / 24))
        np.testing.assert_allclose(result, literal_jitter(image, amounts, order), atol=0.001)
