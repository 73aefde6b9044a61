"""Why a model cannot be solved by cuts, and the usual rewrite."""

from robust_control.errors import ModelError
from robust_control.models.problem import Problem

GRID = "Or use method='grid'."
AS_RECOURSE = (
    "Make what it cuts off a decision in recourse=, with a cost if it has one: `level + inflow - release - "
    "spill` for a full reservoir, or `stock + order - demand + lost` for lost sales."
)
WRONG_WAY = (
    "A cost may add max and abs, and subtract min; a reward, the opposite. An upper end may be a min, and a "
    "lower end a max. Make the quantity a decision, with a limit for each part of it."
)
IN_PIECES = "Write a convex curve as the max of some lines."
_OPERATIONS = {
    "select": (
        "branches on a state or a decision, with `if` or np.where",
        "Write the two cases with max, min or abs.",
    ),
    "count": (
        "uses a comparison as a number",
        "A fixed charge, or any other jump, is not convex: drop it, or spread it over the units.",
    ),
    "multiply": ("multiplies a state or a decision by another, or by itself", IN_PIECES),
    "divide": ("divides by a state or a decision", IN_PIECES),
    "or": (
        "accepts either of two conditions",
        "Keep one of them. In place of an isclose, write ==: rounding is allowed for.",
    ),
    "not_equal": ("uses != on a state or a decision", "Write the side that is allowed with <= or >=."),
    "entry": ("looks a state or a decision up in a table", IN_PIECES),
    "search_left": ("looks a state or a decision up in a table", IN_PIECES),
    "search_right": ("looks a state or a decision up in a table", IN_PIECES),
}


def refusal(what: str, rewrite: str) -> ModelError:
    return ModelError(f"method='cuts' needs a convex, piecewise linear model, but {what}. {rewrite} {GRID}")


def unreadable(role: str, operation: str) -> ModelError:
    does, rewrite = _OPERATIONS.get(operation, (f"applies {operation} to a state or a decision", IN_PIECES))
    return refusal(f"{role} {does}", rewrite)


def require_continuous(problem: Problem) -> None:
    for name, space in {**problem.states, **problem.actions, **problem.recourse}.items():
        if not space.continuous:
            raise refusal(f"{name!r} is {space}", "Make every state and decision an Interval.")


def require_eligible(problem: Problem) -> None:
    """What can be told without reading the functions."""
    require_continuous(problem)
    if problem.outside == "clip":
        raise refusal(
            "outside='clip' puts a max and a min into the dynamics",
            f"Drop it, and the states' ends become constraints. {AS_RECOURSE}",
        )
    if problem.average:
        raise ModelError(f"method='cuts' has no bound for average=True. Give discount= or horizon=. {GRID}")
    if problem.initial is None:
        raise ModelError(
            "method='cuts' works outwards from the first state, and the problem has none. Give it initial=, "
            "as in problem.replace(initial=...)."
        )
