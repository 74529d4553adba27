"""What options have in common: ranges and marks for their fields, and dotted keys."""

import dataclasses
from typing import Annotated, Any, Literal

from msgspec import Meta

Count = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]

# These say where and how to run, not what to compute.
MACHINE_KEYS = ("data.dir", "data.memory_budget", "train.checkpoint_seconds", "train.keep_models")
# Where the data is compared by its fingerprints, its source and the way to read that may change too.
READING_KEYS = tuple(
    f"data.{name}"
    for name in (
        "path_column",
        "label_column",
        "split_column",
        "group_column",
        "domain_column",
        "class_level",
        "exact_names",
    )
)
FREE_KEYS = ("data.source", *READING_KEYS, *MACHINE_KEYS)


Mark = Literal["changeable", "later", "found"]


def changeable[T](default: T) -> T:
    """An option that a saved model may change for the tasks to come."""
    return _marked(default, "changeable")


def later[T](default: T, stored: bool = False) -> T:
    """An option that acts only once task 0 is trained, so that runs which differ in it can share that task.

    A saved model may change it, unless it shapes what is `stored` of each task.
    """
    return _marked(default, "later") if stored else _marked(default, "later", "changeable")


def found[T](default: T) -> T:
    """An option that is None until the checkpoint or the data has settled it. A model or run then keeps it."""
    return _marked(default, "found")


def _marked(default: Any, *marks: Mark) -> Any:
    return dataclasses.field(default=default, metadata={"marks": frozenset(marks)})


def flatten(config: Any, prefix: str = "") -> dict[str, Any]:
    """The values of a ConfigDict or of nested dictionaries, by dotted key. A stored config's `format` is none."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if hasattr(value, "items"):
            flat |= flatten(value, f"{prefix}{key}.")
        elif prefix or key != "format":
            flat[f"{prefix}{key}"] = value
    return flat
