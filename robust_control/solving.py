"""`solve` and `evaluate`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from robust_control.arrays import Floats
from robust_control.bellman.criteria import Values, solve_values
from robust_control.bellman.stage import Scheme, Start
from robust_control.bellman.sweep import Sweeper
from robust_control.data.laws import read_laws
from robust_control.errors import ConvergenceError, ModelError
from robust_control.functions.snapshot import freeze_problem
from robust_control.grid.stage import GridScheme
from robust_control.inputs.numbers import is_number
from robust_control.models.problem import Problem
from robust_control.models.spaces import recode
from robust_control.policies import TablePolicy, check_stages, read_grid_policy
from robust_control.radii import Radii, grid_radii, tabular_radii
from robust_control.runtime.progress import Progress
from robust_control.runtime.workers import Workers
from robust_control.sets.base import Ball
from robust_control.sets.rectangular import SRectangular
from robust_control.solution import GridSolution, Solution, TabularSolution
from robust_control.tabular.mdp import TabularMDP
from robust_control.tabular.stage import TabularScheme

Model = Problem | TabularMDP
AnyBall = Ball | SRectangular | None


def solve(
    model: Model,
    ball: AnyBall = None,
    *,
    data: Any = None,
    grid: dict[str, Any] | None = None,
    tol: float | None = None,
    optimistic: bool = False,
    start: Solution | None = None,
    threads: int | None = None,
    device: str = "cpu",
    progress: bool | None = None,
    prune: bool = True,
) -> Solution:
    """The policy that is best against every law in the ball, as a `Solution`.

    Args:
        model: A `Problem` or a `TabularMDP`.
        ball: The ambiguity set. None solves the ordinary stochastic problem.
        data: A `Problem`'s disturbances: an array, list, pandas or xarray object, dict, `Empirical`, frozen
            SciPy distribution, `PerStage` or `Conditional`.
        grid: For any `Interval`, by name, a count of nodes or the nodes themselves.
        tol: The largest acceptable `error_bound`. By default, 1e-9 of the spread of the values, or as near
            as rounding allows.
        optimistic: Make nature an ally.
        start: An earlier solution from which an infinite-horizon iteration starts.
        threads: How many threads to use; every core by default.
        device: `"cpu"`.
        progress: Whether to show a progress bar. By default it appears in a terminal after two seconds.
        prune: False solves nature's problem for every action. The values are the same, and come slower.

    Raises:
        ModelError: The model, the data or an argument is unusable.
        ConvergenceError: `tol` cannot be reached.
    """
    return _run(model, None, ball, data, grid, optimistic, tol, start, threads, device, progress, prune)


def evaluate(
    model: Model,
    policy: Any,
    ball: AnyBall = None,
    *,
    data: Any = None,
    grid: dict[str, Any] | None = None,
    tol: float | None = None,
    optimistic: bool = False,
    start: Solution | None = None,
    threads: int | None = None,
    device: str = "cpu",
    progress: bool | None = None,
    prune: bool = True,
) -> Solution:
    """The value of a fixed policy, as a `Solution`. With no ball and the true law, its out-of-sample value.

    The other arguments are those of `solve`.

    Args:
        model: Supplies the dynamics and the costs.
        policy: A solution, which acts by its own model and data, or a function of the state and `t`. For a
            tabular model also an action for each state (an array or a dict), probabilities `(S, A)`, a
            dict of dicts of probabilities, or `PerStage` of these.
        ball: The ambiguity set, or None.
        grid: By default, the grid of the solution given as `policy`, for variables with the same space.
    """
    if policy is None:
        raise ModelError("evaluate needs a policy: a solution or a function of the state.")
    return _run(model, policy, ball, data, grid, optimistic, tol, start, threads, device, progress, prune)


def check_model(model: Any) -> None:
    if not isinstance(model, Problem | TabularMDP):
        raise ModelError(f"model must be an rc.Problem or an rc.TabularMDP, not {model!r:.60}.")


def discretise(
    model: Model, policy: Any, ball: AnyBall, data: Any, grid: Any, optimistic: bool, threads: int | None
) -> tuple[Scheme, Radii, Callable[..., Solution]]:
    """The model's stages, its radii, and the class of its solution."""
    check_model(model)
    check_stages(policy, model)
    if isinstance(model, TabularMDP):
        if data is not None or grid:
            raise ModelError(
                "A TabularMDP holds its own data and states. Drop data= and grid=; pass counts= to it."
            )
        radii = tabular_radii(ball, model, optimistic)
        fixed = None if policy is None else TablePolicy(policy, model)
        if ball is None:
            _require_counts(model, fixed)
        return TabularScheme(model, radii.ambiguity, fixed), radii, TabularSolution
    problem = freeze_problem(model)
    laws = read_laws(data, problem)
    radii = grid_radii(ball, problem, laws, optimistic)
    if grid is None and isinstance(policy, GridSolution):
        own, wanted = ({**each.states, **each.disturbances} for each in (policy.model, problem))
        grid = {
            name: nodes
            for name, nodes in policy.grid.items()
            if name in own and own[name] == wanted.get(name)
        }
    rule = None if policy is None else read_grid_policy(policy, problem, threads)
    return GridScheme(problem, laws, radii.ambiguity, grid, rule), radii, GridSolution


def _require_counts(mdp: TabularMDP, policy: TablePolicy | None) -> None:
    for t in range(mdp.criterion.stages if policy is not None and policy.timed else len(mdp.layers)):
        if mdp.layer(t).totals is not None and len(rows := np.flatnonzero(mdp.layer(t).unobserved)):
            rows = rows if policy is None else np.intersect1d(rows, policy.mix(t).rows)
            if len(rows):
                raise ModelError(
                    f"There are no counts for {mdp.labels.pair(rows[0])} ({len(rows)} such pairs), so its "
                    "law is unknown. Give a ball, which then allows every law there, or rule it out with "
                    "available=."
                )


def _run(
    model: Model,
    policy: Any,
    ball: AnyBall,
    data: Any,
    grid: Any,
    optimistic: bool,
    tol: float | None,
    start: Solution | None,
    threads: int | None,
    device: str,
    progress: bool | None,
    prune: bool,
) -> Solution:
    if device != "cpu":
        raise ModelError(
            f"device={device!r} is not supported: this version runs on the CPU. Use device='cpu'."
        )
    if tol is not None and not (is_number(tol) and tol > 0):
        raise ModelError(f"tol={tol!r} must be a positive number, in the units of the cost.")
    workers = Workers(threads)
    scheme, radii, solution = discretise(model, policy, ball, data, grid, bool(optimistic), threads)
    first = None if start is None else _starting_values(start, scheme)
    with workers, Progress(progress, scheme.criterion.horizon) as bar:
        values = solve_values(
            Sweeper(scheme, workers, bar, prune, first or _coarse_start(scheme, workers)), tol
        )
    scheme.release()
    return solution(scheme, values, radii)


def _coarse_start(scheme: Scheme, workers: Workers) -> Start | None:
    """A rough solution on a coarser grid saves the first, dearest sweeps."""
    if not isinstance(scheme, GridScheme) or scheme.criterion.horizon is not None:
        return None
    try:
        if (coarse := scheme.coarser()) is None:
            return None
        rough = solve_values(
            Sweeper(coarse, workers, Progress(False), True, _coarse_start(coarse, workers)), None, 1e-3
        )
    except (ModelError, ConvergenceError):  # the real grid has the last word
        return None
    return _transfer(coarse, rough, scheme, scheme.grid.points)


def _transfer(source: GridScheme, values: Values, target: GridScheme, states: Floats) -> Start:
    """Interpolated values and, if the actions' slots match, the nearest node's action."""
    rows = None
    if source.policy is None and target.policy is None and source.slots == target.slots:
        slots = values.mixes[-1].rows[source.grid.nearest(states)] % source.slots
        rows = np.arange(target.count) * target.slots + slots
    return source.grid.interpolate(values.relative[0], states), rows


def _starting_values(start: Any, scheme: Scheme) -> Start:
    """Only values and best actions carry over: bounds from another radius or other data would not hold."""
    if (
        isinstance(start, TabularSolution)
        and isinstance(scheme, TabularScheme)
        and start.scheme.count == scheme.count
    ):
        return start.values.relative[0], None
    if isinstance(start, GridSolution) and isinstance(scheme, GridScheme):
        own, spaces = start.model.states, scheme.problem.states
        if set(own) == set(spaces):
            codes = recode(scheme.grid.points, spaces, own, "start")
            return _transfer(start.scheme, start.values, scheme, codes)
    raise ModelError("start must be an earlier solution of a model with the same states.")
