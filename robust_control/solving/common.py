"""One discretisation for many solves, so that their differences are not those of their grids."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from robust_control.errors import ModelError
from robust_control.solution import GridSolution, Solution
from robust_control.solving.api import AnyBall, solve
from robust_control.solving.request import Draft


def common_options(
    pilot: Solution, others: Iterable[tuple[AnyBall, Any]], options: dict[str, Any]
) -> dict[str, Any]:
    """The options that keep the pilot's discretisation, refined as other balls and data need."""
    if not (isinstance(pilot, GridSolution) and pilot.refined):
        return options
    plan = pilot.look_ahead.plan
    for ball, data in others:
        with suppress(ModelError):  # the real solve will say so, and where
            draft: dict[str, Any] = options | {"grid": Draft(plan, options.get("grid"))}
            found = solve(pilot.model, ball, data=data, **draft)
            assert isinstance(found, GridSolution)
            plan = found.look_ahead.plan
    return options | {"grid": plan, "accuracy": None}
