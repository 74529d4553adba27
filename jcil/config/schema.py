"""A config's keys are the fields of dataclasses: those that all methods share, a method's own, and its head's."""

import ast
import dataclasses
import inspect
import os
import typing
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from ml_collections import ConfigDict

from jcil.errors import UserError, suggest
from jcil.heads import HEADS, Head
from jcil.methods import METHODS
from jcil.methods.base import Method, Setup
from jcil.options import Mark
from jcil.store.plugins import Plugins

OWN_METHODS = Plugins(Method, "method", "method.name", METHODS)
OWN_HEADS = Plugins(Head, "head", "head.name", HEADS)


class Option(NamedTuple):
    kind: Any
    default: Any
    marks: frozenset[Mark] = frozenset()


def find_method(name: str) -> type[Method]:
    return METHODS.get(name) or OWN_METHODS.find(name)


def options_of(method: str, head: str | None) -> dict[str, Option]:
    """By dotted key."""
    options = {
        "method.name": Option(str, method),
        **dict(_options(Setup)),
        **dict(_options(find_method(method), "method.")),
    }
    return options | {"head.name": Option(str | None, None)} | dict(_options(_find_head(head), "head.") if head else ())


def keys_marked(config: ConfigDict, mark: Mark) -> list[str]:
    return [key for key, option in options_of(config.method.name, config.head.name).items() if mark in option.marks]


def build(config: ConfigDict) -> Method:
    shared = config.to_dict()
    own, of_head = shared.pop("method"), shared.pop("head")
    kind, head_name = find_method(own.pop("name")), of_head.pop("name")
    method = _built(kind, own, setup=_built(Setup, shared, head=head_name and _built(_find_head(head_name), of_head)))
    if head_name and not kind.takes_any_head:
        raise UserError(f"head.name is {head_name}, but {config.method.name} trains on, and so has its own classifier.")
    if head_name and (default := method.default_head()):
        for name in (each.name for each in dataclasses.fields(default) if each.name not in ("scale", "capacity")):
            if name in own and own[name] != getattr(kind, name):
                raise UserError(f"method.{name} is an option of the head that head.name replaces. Leave it out.")
    return method


def own_classes(config: ConfigDict) -> list[type]:
    """The classes that a config names, any of which may be a user's."""
    setup = (method := build(config)).setup
    return [
        type(method),
        *([type(setup.head)] if setup.head else []),
        *([type(setup.model.module())] if setup.model.backbone else []),
    ]


def convert(key: str, value: Any, kind: Any, is_typed: bool) -> Any:
    """The value as that type. What `is_typed` is text as on the command line, so that "false" and "1e-3" work."""
    readings = _readings(value) if is_typed else [value]
    for reading in readings:
        try:
            return msgspec.convert(msgspec.to_builtins(reading, enc_hook=_plain), kind, strict=False)
        except msgspec.ValidationError as error:
            # The reading nearest to what was typed explains best.
            if reading is readings[0] or isinstance(reading, int | float):
                problem = error
    choices = choices_of(kind)
    advice = f" Choices: {', '.join(map(str, choices))}." if choices else ""
    raise UserError(f"{key} cannot be {readings[0]!r}. {problem}.{advice}")


def unknown_key(key: str, known: Mapping[str, Option]) -> UserError:
    advice = "Give head.name first." if key.startswith("head.") and not _has_head(known) else suggest(key, known)
    return UserError(f"Unknown config key {key}. {advice}")


def _has_head(known: Mapping[str, Option]) -> bool:
    return sum(key.startswith("head.") for key in known) > 1


def _find_head(name: str) -> type[Head]:
    return HEADS.get(name) or OWN_HEADS.find(name)


def _options(
    options: type, prefix: str = "", defaults: Any = None, marks: frozenset[Mark] = frozenset()
) -> Iterator[tuple[str, Option]]:
    """At any depth. `defaults` is an instance that has those, and `marks` hold for the whole section."""
    kinds = typing.get_type_hints(options, include_extras=True)
    for field in dataclasses.fields(options):
        if field.name == "setup" or (options, field.name) == (Setup, "head"):
            continue
        default = field.default_factory() if callable(field.default_factory) else field.default
        default = getattr(defaults, field.name) if dataclasses.is_dataclass(defaults) else default
        own = marks | _marks(options, field.name)
        if dataclasses.is_dataclass(kinds[field.name]):
            yield from _options(kinds[field.name], f"{prefix}{field.name}.", default, own)
        else:
            yield prefix + field.name, Option(kinds[field.name], default, own)


def _marks(options: type, name: str) -> frozenset[Mark]:
    """A subclass that only gives another default keeps them. An option that a user has added may change."""
    declaring = [kind for kind in options.__mro__ if name in inspect.get_annotations(kind)]
    metadata = (
        vars(kind)["__dataclass_fields__"][name].metadata for kind in declaring if "__dataclass_fields__" in vars(kind)
    )
    is_users = not any(kind.__module__.startswith("jcil.") for kind in declaring)
    return next((each["marks"] for each in metadata if "marks" in each), frozenset(["changeable"] * is_users))


def _built(options: Any, values: Mapping[str, Any], **more: Any) -> Any:
    kinds, is_nested = typing.get_type_hints(options), dataclasses.is_dataclass
    return options(**more, **{key: _built(kinds[key], x) if is_nested(kinds[key]) else x for key, x in values.items()})


def _readings(text: str) -> list[Any]:
    """What typed text might mean, likeliest first. The key's type decides among them."""
    readings: list[Any] = [None] if text.lower() in ("none", "null") else []
    readings.append(text)
    with suppress(ValueError, SyntaxError):
        literal = ast.literal_eval(text)
        readings += [literal, [literal]]
    return [*readings, [part.strip() for part in text.strip("()[]").split(",")]]


def choices_of(kind: Any) -> list[Any]:
    if typing.get_origin(kind) is typing.Literal:
        return list(typing.get_args(kind))
    return [choice for part in typing.get_args(kind) for choice in choices_of(part)]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(value) if isinstance(value, range) else os.fspath(value)
