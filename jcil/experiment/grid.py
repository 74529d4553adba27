"""The runs of a sweep: every combination of its settings, checked and named."""

import hashlib
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jcil.config import load_config
from jcil.errors import UserError, suggest
from jcil.options import MACHINE_KEYS, flatten

_LONGEST_NAME = 150


@dataclass(frozen=True)
class Run:
    """One combination: a config file and its overrides, as `jcil train` takes them, and the config that they make."""

    name: str
    file: str
    overrides: dict[str, str]
    config: ConfigDict


def plan_sweep(
    configs: Sequence[str | os.PathLike],
    *,
    seeds: Sequence[int | str] = (),
    orders: Sequence[Any] = (),
    vary: Mapping[str, Sequence[Any]] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> list[Run]:
    """Each distinct run once, seed by seed, so that a sweep cut short still compares everything.

    Args:
        configs: config files or shipped configs' names.
        seeds: by default each config's own.
        orders: values of `scenario.class_order`, "own" for each config's, or the seeds of random orders.
        vary: the values to try, by dotted key. A `method.*` key applies to the methods that have it.
        overrides: one value for all runs, by dotted key.
    """
    vary, overrides = vary or {}, overrides or {}
    axes: list[list[dict[str, Any]]] = [
        [{"seed": seed} for seed in seeds] or [{}],
        [_order_settings(order) for order in orders] or [{}],
        *([{key: value} for value in values] for key, values in vary.items()),
        [dict(overrides)],
    ]
    if not configs or not all(axes):
        raise UserError("The sweep is empty. Give a config, and at least one value for each key that varies.")
    keys = [key for axis in axes for key in {key for choice in axis for key in choice}]
    for key in (key for key in keys if keys.count(key) > 1):
        raise UserError(f"The sweep sets {key} in two ways. Keep one of them.")

    runs: dict[str, Run] = {}
    for choices, file in itertools.product(itertools.product(*axes), configs):
        settings = {key: str(value) for choice in choices for key, value in choice.items()}
        # A run may continue under other values of these keys, so they name its folder only if they vary.
        run = _make_run(os.fspath(file), settings, MACHINE_KEYS - vary.keys())
        if (twin := runs.setdefault(run.name, run)).config != run.config:
            raise UserError(f"The configs {twin.file} and {run.file} would share their folders. Rename one.")
    known = {key for run in runs.values() for key in flatten(run.config)}
    for key in (key for key in keys if key not in known):
        raise UserError(f"No method of this sweep has the option {key}. {suggest(key, known)}")
    return list(runs.values())


def _order_settings(order: Any) -> dict[str, Any]:
    if str(order).isdecimal():
        return {"scenario.class_order": "random", "scenario.order_seed": order}
    return {} if order == "own" else {"scenario.class_order": order}


def _make_run(file: str, settings: dict[str, str], unnamed: set[str]) -> Run:
    own = load_config(file)
    base = flatten(load_config(own, {"method.name": settings["method.name"]}) if "method.name" in settings else own)
    settings = {key: text for key, text in settings.items() if key in base or not key.startswith("method.")}
    try:
        config = load_config(file, settings)
    except UserError as error:
        raise UserError(f"{file}: {error}") from None
    # Only what differs from the file is named, so a run has one name in every grid that holds it.
    values, base = flatten(config), base | {"method.name": own.method.name}
    named = sorted(key for key in settings.keys() - unnamed - {"seed"} if values[key] != base.get(key))
    parts = [Path(file).stem, *(f"{key}={_spell(values[key])}" for key in [*named, "seed"])]
    return Run(_folder_name(parts), file, settings, config)


def _spell(value: Any) -> str:
    if isinstance(value, tuple):
        return "+".join(map(_spell, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _folder_name(parts: Sequence[str]) -> str:
    """A name that every file system takes. If it had to be simplified, a digest keeps it apart from others."""
    exact = ",".join(parts)
    simple = re.sub(r"[^a-z0-9_.,=+-]+", "_", exact.lower())
    if len(simple) > _LONGEST_NAME:  # The seed comes last, and stays.
        simple = f"{simple[: _LONGEST_NAME - len(parts[-1]) - 1]},{parts[-1]}"
    return exact if simple == exact else f"{simple}-{hashlib.sha256(os.fsencode(exact)).hexdigest()[:8]}"
