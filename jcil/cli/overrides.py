"""The `--config.KEY=VALUE` arguments."""

import argparse

from jcil.errors import UserError

_PREFIX = "--config."


def add_overrides(parser: argparse.ArgumentParser) -> None:
    """Lets a command take them. They arrive as `options.overrides`."""
    parser.epilog = f"Set any key of the config as {_PREFIX}KEY=VALUE, such as {_PREFIX}seed=1. {parser.epilog or ''}"
    parser.set_defaults(takes_overrides=True)


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    """`--config.KEY VALUE` works too, and a key with no value is "true"."""
    # They are taken out first: argparse would mistake one with a space in it for a positional argument.
    overrides, others, rest = {}, [], list(arguments)
    while rest:
        argument = rest.pop(0)
        if not argument.startswith(_PREFIX):
            others.append(argument)
            continue
        key, equals, value = argument.removeprefix(_PREFIX).partition("=")
        if not equals:
            value = rest.pop(0) if rest and not rest[0].startswith("--") else "true"
        overrides[key] = value
    options, unknown = parser.parse_known_args(others, argparse.Namespace(overrides=overrides))
    takes_overrides = getattr(options, "takes_overrides", False)
    if unknown and takes_overrides:
        raise UserError(f"Unknown argument {unknown[0]}. Settings are given as {_PREFIX}KEY=VALUE; see --help.")
    if unknown or (overrides and not takes_overrides):
        raise UserError(f"Unknown argument {(unknown or [_PREFIX + min(overrides)])[0]}. See --help.")
    return options
