"""The `data.*` keys of a config."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from msgspec import Meta

from jcil.data.files.listing import ReadingOptions
from jcil.data.images.depth import WhiteLevels
from jcil.data.images.view import Interpolation, View
from jcil.errors import UserError
from jcil.options import Natural, Positive, found

# For a named backbone, and for whatever a checkpoint leaves unsaid.
PREPROCESSING = {
    "data.image_size": 32,
    "data.mean": (0.485, 0.456, 0.406),
    "data.std": (0.229, 0.224, 0.225),
    "data.interpolation": "bilinear",
}


@dataclass(frozen=True)
class DataOptions(ReadingOptions):
    """Where images come from, and how they become the network's input.

    Attributes:
        source: the name of a known data set, `tfds:NAME`, or a folder, table or archive.
        dir: where known data sets lie or are downloaded to. By default that is `$JCIL_DATA_DIR`, or else
            `~/.cache/jcil/data`.
        image_size: the side of the network's input, from 4 to 4,096. By default it is the checkpoint's, or else 32.
        channels: images are converted to grey (1) or colour (3).
        crop_fraction: for testing, an image is resized to `image_size / crop_fraction`, and its centre is taken.
        keep_aspect: whether testing resizes only the short side, rather than both.
        canvas_scale: for training, images are held as squares of this many times `image_size`; by default `1 /
            crop_fraction`. A random resized crop is still drawn in the original's proportions, so this only limits the
            detail of a small crop.
        mean: the mean of each channel, for pixels scaled to 0..1. By default it is the checkpoint's, or else
            ImageNet's.
        std: the same for the standard deviation.
        interpolation: the filter for resizing. By default it is the checkpoint's, or else bilinear.
        white_level: the value of white in integer images of more than 8 bits. By default the first such images settle
            it.
        float_white_level: the same for images of floats.
        memory_budget: the bytes of decoded images to hold; larger tasks are streamed. By default it is a share of what
            is free.
    """

    source: str = "digits"
    dir: str | None = None
    image_size: Annotated[int, Meta(ge=4, le=4096)] | None = found(None)
    channels: Literal[1, 3] = 3
    crop_fraction: Annotated[float, Meta(ge=0.1, le=1)] = 1.0
    keep_aspect: bool = False
    canvas_scale: Annotated[float, Meta(ge=1, le=10)] | None = None
    mean: tuple[float, ...] | None = found(None)
    std: tuple[Positive, ...] | None = found(None)
    interpolation: Interpolation | None = found(None)
    white_level: Positive | Literal["per_image"] | None = found(None)
    float_white_level: Positive | Literal["per_image"] | None = found(None)
    memory_budget: Natural | None = None

    def __post_init__(self) -> None:
        if not {len(values) for values in (self.mean, self.std) if values is not None} <= {1, self.channels}:
            raise UserError(f"data.mean and data.std need one value for each of data.channels={self.channels}.")

    @property
    def evaluation_view(self) -> View:
        assert self.image_size and self.interpolation
        return View(
            self.image_size, self.channels, self.crop_fraction, self.keep_aspect, self.levels, self.interpolation
        )

    @property
    def training_view(self) -> View:
        """The whole image on a square canvas, from which the augmentation crops."""
        view = self.evaluation_view
        side = round(view.size * (self.canvas_scale or 1 / self.crop_fraction))
        return replace(view, size=side, crop_fraction=1.0, keep_aspect=False)

    @property
    def levels(self) -> WhiteLevels:
        return WhiteLevels(self.white_level, self.float_white_level)


def level_settings(levels: WhiteLevels) -> dict[str, Any]:
    return {"data.white_level": levels.integers, "data.float_white_level": levels.floats}


def describe_levels(levels: WhiteLevels) -> str:
    fixed = (f"{key}={level:g}" for key, level in level_settings(levels).items() if isinstance(level, float))
    return f"White in these deep images, and in all later ones, is {' and '.join(fixed)}."
