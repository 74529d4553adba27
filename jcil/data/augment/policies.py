"""The policies of AutoAugment (Cubuk et al., 2019), as FACT uses them."""

from typing import NamedTuple


class Step(NamedTuple):
    """An operation, how likely it is to be applied, and its magnitude in 0..9."""

    operation: str
    probability: float
    magnitude: int = 0


POLICIES: dict[str, tuple[tuple[Step, Step], ...]] = {
    "cifar": (
        (Step("invert", 0.1), Step("contrast", 0.2, 6)),
        (Step("rotate", 0.7, 2), Step("shift_x", 0.3, 9)),
        (Step("sharpness", 0.8, 1), Step("sharpness", 0.9, 3)),
        (Step("shear_y", 0.5, 8), Step("shift_y", 0.7, 9)),
        (Step("autocontrast", 0.5), Step("equalise", 0.9)),
        (Step("shear_y", 0.2, 7), Step("posterise", 0.3, 7)),
        (Step("colour", 0.4, 3), Step("brightness", 0.6, 7)),
        (Step("sharpness", 0.3, 9), Step("brightness", 0.7, 9)),
        (Step("equalise", 0.6), Step("equalise", 0.5)),
        (Step("contrast", 0.6, 7), Step("sharpness", 0.6, 5)),
        (Step("colour", 0.7, 7), Step("shift_x", 0.5, 8)),
        (Step("equalise", 0.3), Step("autocontrast", 0.4)),
        (Step("shift_y", 0.4, 3), Step("sharpness", 0.2, 6)),
        (Step("brightness", 0.9, 6), Step("colour", 0.2, 8)),
        (Step("solarise", 0.5, 2), Step("invert", 0.0)),
        (Step("equalise", 0.2), Step("autocontrast", 0.6)),
        (Step("equalise", 0.2), Step("equalise", 0.6)),
        (Step("colour", 0.9, 9), Step("equalise", 0.6)),
        (Step("autocontrast", 0.8), Step("solarise", 0.2, 8)),
        (Step("brightness", 0.1, 3), Step("colour", 0.7, 0)),
        (Step("solarise", 0.4, 5), Step("autocontrast", 0.9)),
        (Step("shift_y", 0.9, 9), Step("shift_y", 0.7, 9)),
        (Step("autocontrast", 0.9), Step("solarise", 0.8, 3)),
        (Step("equalise", 0.8), Step("invert", 0.1)),
        (Step("shift_y", 0.7, 9), Step("autocontrast", 0.9)),
    ),
    "imagenet": (
        (Step("posterise", 0.4, 8), Step("rotate", 0.6, 9)),
        (Step("solarise", 0.6, 5), Step("autocontrast", 0.6)),
        (Step("equalise", 0.8), Step("equalise", 0.6)),
        (Step("posterise", 0.6, 7), Step("posterise", 0.6, 6)),
        (Step("equalise", 0.4), Step("solarise", 0.2, 4)),
        (Step("equalise", 0.4), Step("rotate", 0.8, 8)),
        (Step("solarise", 0.6, 3), Step("equalise", 0.6)),
        (Step("posterise", 0.8, 5), Step("equalise", 1.0)),
        (Step("rotate", 0.2, 3), Step("solarise", 0.6, 8)),
        (Step("equalise", 0.6), Step("posterise", 0.4, 6)),
        (Step("rotate", 0.8, 8), Step("colour", 0.4, 0)),
        (Step("rotate", 0.4, 9), Step("equalise", 0.6)),
        (Step("equalise", 0.0), Step("equalise", 0.8)),
        (Step("invert", 0.6), Step("equalise", 1.0)),
        (Step("colour", 0.6, 4), Step("contrast", 1.0, 8)),
        (Step("rotate", 0.8, 8), Step("colour", 1.0, 2)),
        (Step("colour", 0.8, 8), Step("solarise", 0.8, 7)),
        (Step("sharpness", 0.4, 7), Step("invert", 0.6)),
        (Step("shear_x", 0.6, 5), Step("equalise", 1.0)),
        (Step("colour", 0.4, 0), Step("equalise", 0.6)),
        (Step("equalise", 0.4), Step("solarise", 0.2, 4)),
        (Step("solarise", 0.6, 5), Step("autocontrast", 0.6)),
        (Step("invert", 0.6), Step("equalise", 1.0)),
        (Step("colour", 0.6, 4), Step("contrast", 1.0, 8)),
    ),
}
