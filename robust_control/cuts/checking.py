"""Testing the programs against plain calls of the user's functions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robust_control.arrays import Floats
from robust_control.cuts.chain import link_up
from robust_control.cuts.knowledge import Knowledge
from robust_control.cuts.look_ahead import CutValues
from robust_control.cuts.parts import read_parts
from robust_control.data.laws import Laws
from robust_control.errors import ModelError
from robust_control.models.spaces import describe
from robust_control.models.vectors import present


def require_faithful(values: CutValues, laws: Laws, path: Sequence[Floats]) -> None:
    """`path` has a feasible position for each stage, as a row."""
    if any(stage.due for stage in values.chain.stages):  # the functions pay each cost at its own stage
        chain = link_up(values.reader, read_parts(values.reader, values.chain.problem, laws))
        values = replace(
            values, chain=chain, knowledge=Knowledge.blank(chain, laws, values.knowledge.nature(0).ambiguity)
        )
    for t, position in enumerate(path[: len(values.chain.stages)]):
        _check_stage(values, t, position[0])


def _check_stage(values: CutValues, t: int, position: Floats) -> None:
    """The link's cost and next state at one position must be what the functions give for its decisions."""
    problem, reader, desk = values.chain.problem, values.reader, values.desk(t)
    flat, point = problem.flat, desk.nature.points[desk.nature.weights.argmax()]
    responded = desk.respond(position[None], point[None])
    if responded.values[0] == np.inf:
        return
    (recourse, actions), state = np.split(responded.decisions[0], [len(flat.recourse)]), responded.states[0]
    seen = dict(zip(present({**flat.states, **flat.actions}), position, strict=True))
    seen |= dict(zip([*flat.disturbances, *flat.recourse], [*point, *recourse], strict=True))
    later = dict(zip([*flat.states, *flat.actions], [*state, *actions], strict=False))
    costs, following, _ = reader.plainly("responding", desk.t, seen)
    if desk.following is None:
        more = reader.plainly("ending", desk.t + 1, later).terms
    else:
        more = reader.plainly("acting", (desk.t + 1) % problem.criterion.stages, later).terms
    terms = (
        problem.criterion.sign / values.chain.cost_unit * np.append(costs, problem.criterion.discount * more)
    )
    # An infinite cost marks a limit, which rounding may put the state just beyond.
    pays = not np.isfinite(terms).all() or abs(terms.sum() - responded.payments[0]) <= 1e-5 * (
        1 + np.abs(terms).sum() + abs(responded.values[0])
    )
    if not (
        pays
        and (np.abs(following - state) <= 1e-6 * (np.abs(state) + values.chain.units[: len(state)])).all()
    ):
        what = "dynamics" if pays else problem.formulas.payoff
        raise ModelError(
            f"The {what}, called with "
            f"{describe(flat.spaces, np.array([seen.get(k, 0.0) for k in flat.spaces]))}, gives another "
            "result than the formula that was read from it. Make it deterministic, and let it treat all "
            "numbers alike, whatever their type."
        )
