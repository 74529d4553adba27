"""The `jcil` command. Each subcommand parses and prints, and loads JAX only once it runs."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
import warnings
from typing import NoReturn

from jcil import __version__
from jcil.cli import (
    deploy,
    doctor,
    evaluate,
    forget,
    inspect,
    learn,
    manage,
    overrides,
    pack,
    predict,
    report,
    reproduce,
    sweep,
    train,
)
from jcil.errors import DivergenceError, PassingError, UserError
from jcil.faults import explained


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")


def main(arguments: list[str] | None = None) -> int:
    """The exit status: 2 for the user's mistake, 75 for a fault that may pass, 1 if training diverged."""
    parser = _Parser(prog="jcil", description="Teach an image classifier new classes without losing the old ones.")
    parser.add_argument("--version", action="version", version=f"jcil {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for_images = learn, predict, evaluate, inspect, forget, manage, deploy
    for command in (*for_images, train, sweep, report, reproduce, pack, doctor):
        command.add_to(commands)
    _quieten_libraries()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A class may have a name that the terminal cannot show.
        sys.stdout.reconfigure(errors="backslashreplace")
    _collect_garbage_seldom()
    try:
        options = overrides.parse(parser, sys.argv[1:] if arguments is None else arguments)
        options.run(options)
    except BrokenPipeError:  # As in `jcil predict ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if not (failure := error if isinstance(error, DivergenceError) else explained(error)):
            raise
        print(f"jcil: {failure}", file=sys.stderr)
        return 75 if isinstance(failure, PassingError) else 2 if isinstance(failure, UserError) else 1
    except KeyboardInterrupt:
        return 130
    return 0


def _collect_garbage_seldom() -> None:
    """Searching JAX's many objects for cycles, as they are imported and on leaving, takes half a second."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _quieten_libraries() -> None:
    """Orbax, TensorStore and the image libraries would each report, at length, what jcil then says in a line."""

    def report_unraisable(event: "sys.UnraisableHookArgs") -> None:
        if str(event.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(event)

    logging.basicConfig(format="%(message)s")
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    for library in ("tifffile", "pydicom", "imagecodecs"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module=r"(PIL|pydicom)\.")
    sys.unraisablehook = report_unraisable
