"""The errors that the library raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class ModelError(ValueError):
    """A model, its data or an argument is unusable. The message names the place and the remedy."""


class DeadEndError(ModelError):
    """Under `outside="forbid"`, some state has no way on."""


class TooLargeError(ModelError):
    """The work would not fit in memory."""


class ConvergenceError(RuntimeError):
    """A solve could not reach its tolerance or its accuracy.

    Attributes:
        solution: The best result, if the solve fell short only of its accuracy. Otherwise None.
    """

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the known names in place of a wrong one."""
    names = {str(each).casefold(): each for each in known}
    close = get_close_matches(str(name).casefold().strip(), names, n=1)
    listed = ", ".join(map(repr, list(names.values())[:12])) + (", ..." if len(names) > 12 else "")
    return (f"Did you mean {names[close[0]]!r}? " if close else "") + f"The choices are {listed}."
