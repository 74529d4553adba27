"""Errors that the command line shows as a line or two, without a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """A mistake in the user's settings or data. The message names the cause and the fix."""


class PassingError(UserError):
    """A fault of the network or of a server. The same command may well succeed later."""


class NothingToScoreError(UserError):
    """No test image is of a class that the model knows."""


class DivergenceError(FloatingPointError):
    """The training loss stopped being a finite number."""


def suggest(typed: str, choices: Iterable[str]) -> str:
    """A sentence offering the choice nearest to a mistyped name, or else all the choices."""
    choices = sorted(choices)
    nearest = difflib.get_close_matches(typed, choices, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(choices)}."


@contextmanager
def needing_extra(extra: str, job: str) -> Iterator[None]:
    """Around the import of libraries that only an extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f'{job} needs {error.name}, from the {extra} extra. In jcil\'s folder, run: pip install ".[{extra}]"'
        ) from None
