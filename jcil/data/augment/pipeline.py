"""The options of the augmentation, and the order of its stages."""

from dataclasses import dataclass
from typing import Literal

import chex
import jax
import jax.numpy as jnp

from jcil.data.augment import colour, geometry
from jcil.data.augment.auto_augment import POLICY_DRAWS, auto_augment
from jcil.data.augment.draws import between
from jcil.errors import UserError
from jcil.options import Fraction, NonNegative, Positive

# Every stage keeps its draws even when it is off, so that switching it does not disturb the others.
_DRAWS_PER_STAGE = {
    "crop": geometry.BOX_DRAWS,
    "warp": 3,
    "flip": 1,
    "auto_augment": POLICY_DRAWS,
    "jitter": 1 + colour.JITTER_DRAWS,
    "grey": 1,
    "blur": 2,
    "cutout": 2,
}


@dataclass(frozen=True)
class Augmentation:
    """Random changes to training images: the `augment.*` keys of a config, applied in this order.

    Attributes:
        crop: "none" takes the centre window of the stored image and "random" any window. "pad" frames the
            centre window in black and takes any window of that. "resized" is a random resized crop.
        padding: for "pad", the width of the frame as a share of the side.
        area: for "resized", the range of the crop's share of the image. Its aspect is 3/4 to 4/3; the first
            of ten draws that fits is taken, or else the whole image.
        rotation: the largest turn either way, in degrees.
        shift: the largest move along each axis, as a share of the side.
        flip: whether half of the images are mirrored left to right.
        auto_augment: the AutoAugment policy.
        brightness: the largest share by which brightness alone is changed, either way.
        jitter: the probability of changing brightness, contrast, saturation and hue.
        grey: the probability of removing the colour.
        blur: the probability of a Gaussian blur, with σ from 0.1 to 2 pixels.
        cutout: the side of a blackened square, as a share of the image's side.
        cutout_probability: the share of the images that get that square.
    """

    crop: Literal["none", "pad", "random", "resized"] = "pad"
    padding: Fraction = 0.125
    area: tuple[Positive, Positive] = (0.08, 1.0)
    rotation: NonNegative = 0.0
    shift: Fraction = 0.0
    flip: bool = False
    auto_augment: Literal["cifar", "imagenet"] | None = None
    jitter: Fraction = 0.0
    grey: Fraction = 0.0
    blur: Fraction = 0.0
    cutout: Fraction = 0.0
    cutout_probability: Fraction = 1.0
    brightness: Fraction = 0.0

    def __post_init__(self) -> None:
        if self.area[0] > self.area[1]:
            raise UserError(f"augment.area must go from small to large, not {self.area}.")

    def __call__(self, key: jax.Array, images: jax.Array, size: int, aspects: jax.Array | None = None) -> jax.Array:
        """Augments a batch. What happens to a row depends on the key and its position, not on the other rows.

        Args:
            key: the source of every random choice.
            images: [B, S, S, C] uint8, squashed onto a square canvas; S >= size and C is 1 or 3.
            size: the side of the result.
            aspects: [B] width over height of each image before it was squashed; None if all were square.

        Returns:
            [B, size, size, C] float32 in 0..255.
        """
        chex.assert_shape(images, (None, images.shape[1], images.shape[1], {1, 3}))
        chex.assert_type(images, jnp.uint8)
        chex.assert_scalar_in(size, 1, images.shape[1])
        aspects = jnp.ones(len(images)) if aspects is None else aspects
        # One call for all stages: each call of the generator is slow to compile.
        draws = jax.random.uniform(key, (len(images), sum(_DRAWS_PER_STAGE.values())))
        # With channels first, the innermost axis is long enough to vectorise.
        planes = jnp.moveaxis(images, -1, 1)
        planes = jax.vmap(self._augment, in_axes=(0, 0, 0, None))(planes, draws, aspects, size)
        return jnp.moveaxis(planes, 1, -1)

    def _augment(self, image: jax.Array, row: jax.Array, aspect: jax.Array, size: int) -> jax.Array:
        draws = dict(zip(_DRAWS_PER_STAGE, jax.lax.split(row, list(_DRAWS_PER_STAGE.values())), strict=True))
        image = self._crop(image, draws["crop"], aspect, size)
        if self.rotation or self.shift:
            amounts = between(draws["warp"], -1, 1)
            image = geometry.rotate_and_shift(image, self.rotation * amounts[0], self.shift * size * amounts[1:])
        if self.flip:
            image = jnp.where(draws["flip"] < 0.5, image[..., ::-1], image)
        if self.auto_augment:
            image = auto_augment(_to_uint8(image), draws["auto_augment"], self.auto_augment)
        image = image.astype(jnp.float32)
        if self.brightness:
            image = jnp.minimum(image * (1 + self.brightness * between(draws["jitter"][1], -1, 1)), 255)
        if self.jitter:
            image = jnp.where(draws["jitter"][0] < self.jitter, colour.jitter(image, draws["jitter"][1:]), image)
        if self.grey:
            image = jnp.where(draws["grey"] < self.grey, colour.grey(image), image)
        if self.blur:
            blurred = geometry.gaussian_blur(image, sigma=between(draws["blur"][1], 0.1, 2.0))
            image = jnp.where(draws["blur"][0] < self.blur, blurred, image)
        if self.cutout and self.cutout_probability:
            # A draw that falls below the probability is uniform again once divided by it.
            place = draws["cutout"] / jnp.array([self.cutout_probability, 1])
            image = jnp.where(place[0] < 1, geometry.cutout(image, place, round(self.cutout * size)), image)
        return jnp.clip(image, 0, 255)  # a weighted mean can overshoot by a rounding error

    def _crop(self, image: jax.Array, draws: jax.Array, aspect: jax.Array, size: int) -> jax.Array:
        match self.crop:
            case "none":
                return geometry.centre_crop(image, size)
            case "pad":
                window = geometry.centre_crop(image, size)
                return geometry.random_crop(window, draws[:2], size, round(self.padding * size))
            case "random":
                return geometry.random_crop(image, draws[:2], size)
            case "resized":
                corner, extent = geometry.random_box(draws, image.shape[-1], self.area, aspect)
                return geometry.resize_box(image, corner, extent, size)
        raise ValueError(f"There is no crop called {self.crop!r}")


def _to_uint8(image: jax.Array) -> jax.Array:
    return image if image.dtype == jnp.uint8 else jnp.clip(jnp.round(image), 0, 255).astype(jnp.uint8)
