"""From a file, a shipped name or dictionaries, and overrides, to a checked config."""

import os
import runpy
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec
from etils import epath
from flax.traverse_util import unflatten_dict
from ml_collections import ConfigDict

from jcil.backbones.backbone import OWN_BACKBONES, ModelOptions
from jcil.backbones.pretrained import Checkpoint
from jcil.config import schema
from jcil.errors import UserError, suggest
from jcil.methods.base import Method
from jcil.options import flatten
from jcil.store import formats
from jcil.store.migrations import migrated_config
from jcil.store.storage import check_format

DEFAULT_CONFIG = "probe_dinov2"
PLUGINS = {"method.name": schema.OWN_METHODS, "head.name": schema.OWN_HEADS, "model.backbone": OWN_BACKBONES}

# A ConfigDict, nested dictionaries, the path of a config file, or a shipped config's name.
type ConfigLike = ConfigDict | Mapping[str, Any] | str | os.PathLike
Settings = dict[str, Any]


def default_config(method: str | type[Method]) -> ConfigDict:
    """Every key that a method takes, at its default. It is given by name, as a class, or as `FILE.py:CLASS`."""
    return load_config({"method": {"name": method}})


def load_config(config: ConfigLike, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """A checked config with every key. Those that a checkpoint may settle are None unless they were set.

    Args:
        config: a ConfigDict, dictionaries, a shipped name or a file. A `.py` file is run, and a `.json` one only read.
        overrides: values by dotted key. Text is read as on the command line, so "false" and "1e-3" work.
    """
    settings, overrides = _with_names(_settings_of(config)), _with_names(overrides or {})
    for key in ("method.name", "head.name"):
        if key in overrides and (given := overrides[key]) != settings.get(
            key, given
        ):  # The other's options go with it.
            settings = {
                name: value for name, value in settings.items() if not name.startswith(key.removesuffix("name"))
            }
    given = {**_without_outdated_network(settings, overrides), **overrides}
    head = schema.convert("head.name", given.get("head.name"), str | None, isinstance(overrides.get("head.name"), str))
    options, values = schema.options_of(given.get("method.name") or "fact", head), {}
    for key in given.keys() - options.keys():
        raise schema.unknown_key(key, options)
    for key, option in options.items():
        values[key] = schema.convert(
            key, given.get(key, option.default), option.kind, isinstance(overrides.get(key), str)
        )
    checked = ConfigDict(unflatten_dict(values, sep="."), type_safe=False)
    schema.build(checked)
    return checked


def learner_config(config: ConfigLike | None, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """As `load_config`, but settings that name neither a method nor a backbone are laid over the default config."""
    settings, overrides = _settings_of({} if config is None else config), overrides or {}
    if not settings.keys() & {"method.name", "model.backbone"}:
        default = _settings_of("frozen_dinov2" if overrides.get("method.name") == "frozen" else DEFAULT_CONFIG)
        if overrides.get("method.name", default["method.name"]) != default["method.name"]:
            raise UserError("The default settings suit only a frozen backbone. Give a --config for that method.")
        weights = {**default, **settings, **overrides}["model.weights"]
        if weights != default["model.weights"] and _has_own_config(weights) and "model.backbone" not in overrides:
            default |= {"model.backbone": None, "data.image_size": None}
        settings = default | settings
    return load_config(settings, overrides)


def shipped_configs() -> dict[str, Path]:
    folder = Path(str(resources.files("jcil.configs")))
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def as_data(config: Settings, format: int) -> Settings:
    """A config that was read as JSON. It may name a user's class, but not a file or module to run."""
    settings = migrated_config(config, format)
    for key, plugins in PLUGINS.items():
        if ":" in str(settings.get(key)):
            plugins.find(settings[key])
    return settings


def _settings_of(config: ConfigLike) -> Settings:
    if not isinstance(config, str | os.PathLike):
        return flatten(config)
    path = Path(config).expanduser()
    if not path.is_file():
        shipped = shipped_configs()
        # configs/NAME.py also works outside a checkout.
        if path.parent not in (Path(), Path("configs")) or path.stem not in shipped:
            raise UserError(f"There is no config file or shipped config {config}. {suggest(path.stem, shipped)}")
        path = shipped[path.stem]
    try:
        if path.suffix != ".json":
            return flatten(runpy.run_path(str(path))["get_config"]())
        content = msgspec.json.decode(path.read_bytes())
        if "format" in content:  # jcil wrote it.
            check_format(epath.Path(path), content, formats.CONFIG)
        return as_data(content, content.get("format", formats.CONFIG))
    except UserError:
        raise
    except Exception as error:  # The file is the user's own program.
        raise UserError(
            f"Cannot read the config {path}: {type(error).__name__}: {error}\n"
            "It must be JSON, or Python that defines get_config()."
        ) from error


def _with_names(settings: Mapping[str, Any]) -> Settings:
    """Imports the user's classes, and names them."""
    return {key: PLUGINS[key].name_of(value) if key in PLUGINS else value for key, value in settings.items()}


def _without_outdated_network(settings: Settings, overrides: Settings) -> Settings:
    """Other weights bring their own revision and licence, and their architecture if it is another."""
    weights = overrides.get("model.weights", settings.get("model.weights"))
    if weights == settings.get("model.weights"):
        return settings
    outdated = ["model.revision", "model.licence"]
    if "model.backbone" not in overrides and settings.get("model.backbone") and _has_own_config(weights):
        named = ModelOptions(settings["model.backbone"], architecture=settings.get("model.architecture")).module()
        if type(named).__module__.startswith("jcil.") and named != Checkpoint(str(weights)).network():
            outdated += ["model.backbone", "model.architecture"]
    return {key: value for key, value in settings.items() if key not in outdated}


def _has_own_config(weights: Any) -> bool:
    return str(weights).lower() not in ("none", "null") and Checkpoint(str(weights)).config is not None
