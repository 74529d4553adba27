"""The `--config.KEY=VALUE` arguments."""

from jcil.errors import UserError

_PREFIX = "--config."


def parse_overrides(arguments: list[str]) -> dict[str, str]:
    """Text by dotted key. `--config.KEY VALUE` works too, and a key with no value is "true"."""
    overrides, rest = {}, list(arguments)
    while rest:
        argument = rest.pop(0)
        if not argument.startswith(_PREFIX):
            raise UserError(f"Unknown argument {argument}. Settings are given as {_PREFIX}KEY=VALUE; see --help.")
        key, equals, value = argument.removeprefix(_PREFIX).partition("=")
        if not equals:
            value = rest.pop(0) if rest and not rest[0].startswith("--") else "true"
        overrides[key] = value
    return overrides
