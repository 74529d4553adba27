"""Bringing an image of any size and mode to a fixed square of pixels."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image

from jcil.data.images.decode import decode
from jcil.data.images.depth import Exposure, WhiteLevels

Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]


class Seen(NamedTuple):
    """uint8 pixels of a view's shape, the image's width over its height, and its exposure if it was deep."""

    pixels: np.ndarray
    aspect: float
    exposure: Exposure | None = None


@dataclass(frozen=True)
class View:
    """Resize to `size / crop_fraction` (antialiased), then take the central `size` pixels.

    With `keep_aspect` the short side is resized to that length; without, both sides are.
    """

    size: int
    channels: int
    crop_fraction: float = 1.0
    keep_aspect: bool = False
    levels: WhiteLevels = WhiteLevels()
    interpolation: Interpolation = "bilinear"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, self.channels

    def leaves_unchanged(self, images: np.ndarray) -> bool:
        return self.crop_fraction == 1 and images.dtype == np.uint8 and images.shape[1:] == self.shape

    def __call__(self, image: Any) -> Seen:
        if isinstance(image, np.ndarray) and self.leaves_unchanged(image[None]):
            return Seen(image, 1.0)
        opened, exposure = decode(image, self.resized_to, self.levels)
        if self.channels == 1:
            opened = opened.convert("L")
        (left, right), (top, bottom) = (self.window(length, min(opened.size)) for length in opened.size)
        # Resampling only the window gives the same pixels as cropping afterwards, and costs less.
        resized = opened.resize(
            (self.size, self.size), Image.Resampling[self.interpolation.upper()], (left, top, right, bottom)
        )
        pixels = np.asarray(resized).reshape(self.size, self.size, -1)
        return Seen(np.broadcast_to(pixels, self.shape), opened.width / opened.height, exposure)

    def window(self, length: Any, shortest: Any) -> tuple[Any, Any]:
        """Where the view starts and stops along a side of that length, which may be a JAX integer."""
        resized = self.resized_to * length // shortest if self.keep_aspect else self.resized_to
        start = round((resized - self.size) / 2)
        return start * length / resized, (start + self.size) * length / resized

    @property
    def resized_to(self) -> int:
        return round(self.size / self.crop_fraction)


def rotate(pixels: np.ndarray, degrees: float) -> np.ndarray:
    """[N, S, S, C] images turned anticlockwise about their centre: nearest neighbour, black corners."""
    count, side, _, channels = pixels.shape
    # Pillow turns one map of pixel numbers, which then serves every image. 0 stands for the fill.
    numbers = np.arange(1, side * side + 1, dtype=np.int32).reshape(side, side)
    origins = np.asarray(Image.fromarray(numbers).rotate(degrees))
    return np.pad(pixels.reshape(count, -1, channels), [(0, 0), (1, 0), (0, 0)]).take(origins, axis=1)
