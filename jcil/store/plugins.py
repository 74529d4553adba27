"""Classes that a user defines outside the package: methods and backbones.

A saved model or JSON config holds only the class's name. It finds the class if the user has imported it, and
never imports anything itself.
"""

import importlib
import importlib.util
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from jcil.errors import UserError, suggest


class Plugins:
    """The subclasses of `base` that a user has defined. A config names one under `key`, and a command by `--noun`."""

    def __init__(self, base: type, noun: str, key: str, shipped: Collection[str]) -> None:
        self._base, self._noun, self._key, self._shipped = base, noun, key, shipped
        self._imported: dict[str, type] = {}

    def name_of(self, given: Any) -> Any:
        """The name of a class, `FILE.py:CLASS` or `package.module:CLASS`, whose file it runs. A name stays as it is."""
        if not isinstance(given, type | self._base) and ":" not in str(given):
            return given
        kind = self._load(given) if isinstance(given, str) else given
        if not (isinstance(kind, type) and issubclass(kind, self._base)):
            raise UserError(f"{given} is no {self._noun}. Give a subclass of {self._base.__name__}, not an instance.")
        by_class = {each: name for name, each in self._shipped.items()} if isinstance(self._shipped, dict) else {}
        if kind in by_class:
            return by_class[kind]
        if kind.__name__ in self._shipped:
            raise UserError(f"jcil has a {self._noun} called {kind.__name__}. Give your class another name.")
        self._imported[kind.__name__] = kind
        return kind.__name__

    def find(self, name: str) -> Any:
        defined = (
            kind for kind in _subclasses(self._base) if kind.__module__.partition(".")[0] not in ("jcil", "flax")
        )
        if found := self._imported.get(name) or {kind.__name__: kind for kind in defined}.get(name):
            return found
        raise UserError(
            f"Unknown {self._key} {name}. {suggest(name, self._shipped)} "
            f"If it is your own, import it first, or give it as FILE.py:CLASS (for a saved model, with --{self._noun})."
        )

    def _load(self, reference: str) -> object:
        place, _, name = reference.rpartition(":")
        try:
            return vars(_run(place) if place.endswith(".py") else importlib.import_module(place))[name]
        except Exception as error:  # The file is the user's own program.
            raise UserError(f"Cannot import the {self._noun} {reference}: {type(error).__name__}: {error}") from error


def _run(file: str) -> ModuleType:
    """As a module that stays, since its annotations are read later."""
    path = Path(file).expanduser().absolute()
    module = ModuleType(f"jcil_plugin_{len(sys.modules)}")
    # Compiled from the text, since cached bytecode misses an edit within the same second. A run keeps that text.
    vars(module).update(__file__=str(path), __source__=importlib.util.decode_source(path.read_bytes()))
    sys.modules[module.__name__] = module
    exec(compile(module.__source__, path, "exec"), vars(module))
    return module


def _subclasses(kind: Any) -> Iterator[type]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
