"""`Augmentation` as a whole: its contract, and the distribution of what it draws."""

import subprocess
import sys
import textwrap

import jax
import numpy as np
import pytest
from scipy import stats

from jcil.data.augment import Augmentation

EVERYTHING = Augmentation(
    crop="resized", rotation=30, shift=0.1, flip=True, auto_augment="cifar", jitter=0.8, grey=0.2, blur=0.5, cutout=0.5
)


def augment(augmentation, images, size, aspects=None, seed=0):
    return np.asarray(jax.jit(augmentation, static_argnums=2)(jax.random.key(seed), images, size, aspects))


def noise(count, side, channels=3):
    return np.random.default_rng(0).integers(0, 256, (count, side, side, channels), np.uint8)


def copies(image, count=3000):
    return np.broadcast_to(image, (count, *image.shape))


def coordinates(side):
    """An image whose red is the row and whose green is the column."""
    return np.dstack([*np.indices((side, side)), np.full((side, side), 255)]).astype(np.uint8)


def assert_uniform(values, low, high):
    assert stats.kstest(values, "uniform", (low, high - low)).statistic < 0.04


def test_no_augmentation_gives_the_centre_window():
    images = noise(2, 12)
    result = augment(Augmentation(crop="none"), images, 8)
    np.testing.assert_array_equal(result, images[:, 2:10, 2:10].astype(np.float32), strict=True)


@pytest.mark.parametrize(("crop", "side", "channels"), [("pad", 16, 3), ("pad", 20, 1), ("random", 20, 3)])
def test_crop_takes_every_window_equally_often(crop, side, channels):
    image = noise(1, side, channels)[0]
    margin = (side - 16) // 2
    centre = image[margin : margin + 16, margin : margin + 16]
    canvas = np.pad(centre, ((2, 2), (2, 2), (0, 0))) if crop == "pad" else image

    results = augment(Augmentation(crop=crop), copies(image), 16)

    counts = [(results == canvas[y : y + 16, x : x + 16]).all(axis=(1, 2, 3)).sum() for y, x in np.ndindex(5, 5)]
    assert sum(counts) == len(results)
    assert stats.chisquare(counts).pvalue > 0.001


def test_resized_crop_follows_each_images_aspect():
    aspects = np.repeat([0.5, 1.0, 2.0], 100)
    results = augment(Augmentation(crop="resized", area=(0.25, 0.25)), copies(coordinates(100), 300), 20, aspects)

    # The outermost of 20 pixels have their centres 19/20 of the box apart.
    height, width, _ = (results[:, -1, -1] - results[:, 0, 0]).T / 0.95
    np.testing.assert_allclose(height * width, 2500, rtol=0.05)
    log_aspect_test = stats.kstest(np.log(aspects * width / height), "uniform", (-0.288, 0.576))
    assert log_aspect_test.statistic < 0.1


def test_rotations_are_uniform():
    results = augment(Augmentation(crop="none", rotation=150), copies(coordinates(9)), 9)
    down, right, _ = (results[:, 4, 6] - 4).T
    np.testing.assert_allclose(np.hypot(down, right), 2, atol=1e-4)
    assert_uniform(np.degrees(np.arctan2(down, right)), -150, 150)


def test_shifts_are_uniform_and_independent():
    results = augment(Augmentation(crop="none", shift=0.25), copies(coordinates(8)), 8)
    down, right, _ = (results[:, 4, 4] - 4).T
    assert_uniform(down, -2, 2)
    assert_uniform(right, -2, 2)
    assert abs(np.corrcoef(down, right)[0, 1]) < 0.06


@pytest.mark.parametrize(("option", "probability"), [("jitter", 0.8), ("blur", 0.3)])
def test_stage_changes_its_share_of_the_images(option, probability):
    images = noise(3000, 8)
    results = augment(Augmentation(crop="none", **{option: probability}), images, 8)
    # The weakest blurs, with σ below 0.17, change nothing.
    assert (results != images).any(axis=(1, 2, 3)).mean() == pytest.approx(probability, abs=0.03)


def test_flip_and_grey_are_independent():
    image = noise(1, 8)[0]
    grey = (image @ [0.299, 0.587, 0.114])[..., None]
    results = augment(Augmentation(crop="none", flip=True, grey=0.2), copies(image), 8)

    outcomes = (image, image[:, ::-1], grey, grey[:, ::-1])
    shares = [np.isclose(results, outcome, atol=1e-3).all(axis=(1, 2, 3)).mean() for outcome in outcomes]
    assert shares == pytest.approx([0.4, 0.4, 0.1, 0.1], abs=0.025)
    assert sum(shares) == pytest.approx(1)


def test_cutout_is_centred_on_a_uniform_pixel():
    results = augment(Augmentation(crop="none", cutout=0.5), np.full((3000, 8, 8, 1), 255, np.uint8), 8)
    # Row i is covered from the centres i - 1 to i + 2, where those exist.
    covered = np.array([3, 4, 4, 4, 4, 4, 3, 2]) / 8
    np.testing.assert_allclose((results[..., 0] == 0).mean(axis=0), np.outer(covered, covered), atol=0.03)


def test_a_row_depends_on_the_key_and_its_position_only():
    images = copies(noise(1, 16)[0], 5)
    results = augment(EVERYTHING, images, 12)
    padded = augment(EVERYTHING, np.concatenate([images, noise(3, 16)]), 12)

    np.testing.assert_allclose(padded[:5], results, atol=1e-3)
    np.testing.assert_array_equal(augment(EVERYTHING, images, 12), results)
    assert len(np.unique([*results, *augment(EVERYTHING, images, 12, seed=1)], axis=0)) == 10


@pytest.mark.parametrize(("count", "side", "channels"), [(64, 8, 1), (1, 512, 3)])
def test_everything_at_once_stays_in_range(count, side, channels):
    results = augment(EVERYTHING, noise(count, side, channels), side)
    assert (results.shape, results.dtype) == ((count, side, side, channels), np.float32)
    assert 0 == results.min() < results.max() <= 255


@pytest.mark.parametrize(
    "images",
    [noise(1, 8, 4), noise(1, 7), noise(1, 9)[:, :8], noise(1, 8) / 255],
    ids=["rgba", "small", "oblong", "float"],
)
def test_unsuitable_images_are_refused(images):
    with pytest.raises(AssertionError):
        augment(Augmentation(), images, 8)


def test_devices_that_share_a_batch_exchange_nothing():
    # The number of devices is fixed when JAX starts, hence another process.
    script = f"""
        import jax
        from jax.sharding import Mesh, NamedSharding, PartitionSpec
        from jcil.data.augment import Augmentation

        jax.config.update("jax_num_cpu_devices", 2)
        rows = NamedSharding(Mesh(jax.devices("cpu"), "data"), PartitionSpec("data"))
        images = jax.ShapeDtypeStruct((6, 8, 8, 3), "uint8", sharding=rows)
        step = jax.jit(lambda images: {EVERYTHING!r}(jax.random.key(0), images, 8), out_shardings=rows)
        print(step.lower(images).compile().as_text())
    """
    program = subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], text=True)
    assert "f32[3,8,8,3]" in program
    assert not [name for name in ("all-gather", "all-reduce", "all-to-all", "collective-") if name in program]


@pytest.mark.parametrize(
    "augmentation",
    [
        Augmentation("pad", auto_augment="cifar"),
        Augmentation("resized", rotation=40, shift=0.1, auto_augment="imagenet"),
    ],
)
def test_a_tpus_products_give_the_pixels_that_indexing_does(augmentation, monkeypatch):
    images = np.random.default_rng(0).integers(20, 230, size=(200, 24, 24, 3), dtype=np.uint8)

    def on(backend):
        monkeypatch.setattr(jax, "default_backend", lambda: backend)
        return jax.jit(lambda key: augmentation(key, images, 20))(jax.random.key(0))

    monkeypatch.setattr("jcil.data.augment.geometry._SELECTED_AT_ONCE", 3 * 20**2)
    assert np.mean(on("tpu") != on("cpu")) < 1e-4
