"""The `jcil` command. Each subcommand parses and prints, and loads JAX only once it runs."""

import argparse
import logging
import sys
import warnings
from typing import NoReturn

from jcil import __version__
from jcil.cli import pack, report, reproduce, sweep, train
from jcil.errors import DivergenceError, UserError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")


def main(arguments: list[str] | None = None) -> int:
    """The exit status: 2 for a mistake of the user's, 1 if training diverged, 130 after Ctrl-C."""
    parser = _Parser(prog="jcil", description="Teach an image classifier new classes without losing the old ones.")
    parser.add_argument("--version", action="version", version=f"jcil {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    train.add_to(commands)
    sweep.add_to(commands)
    report.add_to(commands)
    reproduce.add_to(commands)
    pack.add_to(commands)
    _quieten_libraries()
    try:
        options, rest = parser.parse_known_args(arguments)
        options.run(options, rest)
    except (UserError, OSError, DivergenceError) as error:
        print(f"jcil: {error}", file=sys.stderr)
        return 1 if isinstance(error, DivergenceError) else 2
    except KeyboardInterrupt:
        return 130
    return 0


def _quieten_libraries() -> None:
    """Orbax, TensorStore and Pillow would each report, at length, what jcil then says in a line."""

    def report_unraisable(event: "sys.UnraisableHookArgs") -> None:
        if str(event.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(event)

    logging.basicConfig(format="%(message)s")
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", message=".*decompression bomb")
    sys.unraisablehook = report_unraisable
