"""The iteration for each criterion.

For a residual r = Tv − v and a modulus β < 1, the fixed point lies between v + min r/(1 − β) and
v + max r/(1 − β); for β = 1 the gain lies between min r and max r. Every infinite-horizon solve stops on
that bracket and returns its midpoint, so the steps that lead there need no proof of their own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robust_control.arrays import EPSILON, Floats
from robust_control.bellman.chain import solve_chain
from robust_control.bellman.sweep import Pass, Sweeper
from robust_control.errors import ConvergenceError
from robust_control.stages.base import Mix

RELATIVE_TOLERANCE = 1e-9

_JOINT_SETBACKS = 4  # steps without a new least span before the players are updated in turn
_STALLED = 12
_NEARLY_ONE = 1 - 1e-8  # keeps the average criterion's linear system regular on any chain


@dataclass(frozen=True, eq=False)
class Values:
    """The cost at stage t is `relative[t] + levels[t]`. A finite horizon also has a stage for its end."""

    relative: list[Floats]
    levels: list[float]
    mixes: list[Mix]
    error_bound: float
    sweeps: int
    gain: float | None = None


class _Iterate(NamedTuple):
    v: Floats
    backups: Pass
    residual: Floats  # less the level of the backup
    span: float
    middle: float


class _Iteration:
    def __init__(self, sweeper: Sweeper) -> None:
        self.sweeper, self.criterion, self.sweeps = sweeper, sweeper.scheme.criterion, 0

    def at(self, v: Floats, fixed: list[Mix] | None = None, with_chains: bool = True) -> _Iterate:
        self.sweeps += self.criterion.stages
        backups = self.sweeper.backward(v - v.min(), with_chains, fixed)
        v = backups.relative[-1]
        residual = backups.relative[0] - v
        low, high = float(residual.min()), float(residual.max())
        return _Iterate(v, backups, residual, high - low, backups.levels[0] + (low + high) / 2)


def solve_values(sweeper: Sweeper, tol: float | None, relative: float = RELATIVE_TOLERANCE) -> Values:
    """Without `tol`, the goal is `relative` to the spread of the values."""
    criterion = sweeper.scheme.criterion
    if criterion.horizon is not None:
        return _finite(sweeper, tol)
    return (_average if criterion.average else _discounted)(
        _Iteration(sweeper), sweeper.first_values, tol, relative
    )


def _scale(values: Floats) -> float:
    """The spread of the best quarter of the values: unlike their span, it ignores a few huge penalties."""
    quarter = max(len(values) // 4, min(len(values) - 1, 1))
    return float(np.partition(values, quarter)[quarter] - values.min())


def _unreachable(tol: float, bound: float, why: str) -> ConvergenceError:
    return ConvergenceError(
        f"The error bound stopped at {bound:.3g}, above tol={tol:.3g}: {why}. Pass a larger tol=."
    )


def _finite(sweeper: Sweeper, tol: float | None) -> Values:
    backups = sweeper.backward(sweeper.scheme.terminal())
    stages = len(backups.mixes)
    bound = backups.rounding + EPSILON * (
        float(np.abs(backups.levels).sum()) + float(backups.relative[0].max())
    )
    if tol is not None and bound > tol:
        raise _unreachable(tol, bound, "rounding allows no better")
    return Values(backups.relative, backups.levels, backups.mixes, bound, stages)


def _discounted(iteration: _Iteration, v: Floats, tol: float | None, relative: float) -> Values:
    """Policy iteration.

    Updating both players at once is fastest but can cycle. If it stops making progress, each policy is
    evaluated against its own worst case before it is improved, which always converges.
    """
    discount, stages = iteration.criterion.discount, iteration.criterion.stages
    modulus = discount**stages
    least, previous, target = np.inf, np.inf, np.inf
    setbacks, repeats, in_turn, mixes = 0, 0, False, None
    while True:
        now = iteration.at(v)
        shift = now.middle / (1 - modulus)
        floor = now.backups.rounding / (1 - modulus) + 2 * EPSILON * abs(shift)
        bound = now.span / 2 / (1 - modulus) + floor
        goal = max(relative * _scale(now.v), 3 * floor) if tol is None else tol
        iteration.sweeper.progress.describe(f"error {bound:.1e}, goal {goal:.1e}")
        if bound <= goal:
            break
        if floor > goal and bound < 3 * floor:
            raise _unreachable(goal, bound, "rounding allows no better")
        setbacks = 0 if now.span < 0.999 * least else setbacks + 1
        same = mixes is not None and all(
            np.array_equal(a.rows, b.rows) for a, b in zip(mixes, now.backups.mixes, strict=True)
        )
        repeats = repeats + 1 if setbacks and same else 0
        if repeats > _STALLED or setbacks > max(500, 2 * len(v)):
            raise _unreachable(
                goal, bound, "the iteration stalled, as it does if a ball's worst case is inexact"
            )
        least, mixes, in_turn = (
            min(least, now.span),
            now.backups.mixes,
            in_turn or setbacks >= _JOINT_SETBACKS,
        )

        enough = max((goal - floor) * (1 - modulus) / 2, now.backups.rounding / 8)
        forcing = min(0.02, 0.1 * (now.span / previous) ** 2) if previous < np.inf else 0.02
        target = max(min(forcing * now.span, target / 2 if in_turn else np.inf), enough)
        previous, v = now.span, now.v + solve_chain(now.backups.chains, modulus, now.residual, target)
        del now  # its chain may be large
        if in_turn:
            v = _evaluate(iteration, v, mixes, modulus, target)

    backups = now.backups
    levels = [shift] + [backups.levels[t] + discount ** (stages - t) * shift for t in range(1, stages)]
    return Values([now.v, *backups.relative[1:stages]], levels, backups.mixes, bound, iteration.sweeps)


def _evaluate(iteration: _Iteration, v: Floats, mixes: list[Mix], modulus: float, target: float) -> Floats:
    """Nature's own policy iteration against a fixed policy."""
    for step in range(100):
        now = iteration.at(v, mixes)
        if now.span <= max(2 * target, 2 * now.backups.rounding):
            break
        v = now.v + solve_chain(
            now.backups.chains, modulus, now.residual, max(target, now.span / 50 / 2**step)
        )
    return v


def _average(iteration: _Iteration, v: Floats, tol: float | None, relative: float) -> Values:
    """Runs of policy iteration, each kept only if it shrinks the span, between runs of (v + Tv)/2.

    The damped step never widens the span, and converges whenever the gain is the same at every state.
    """
    stages = iteration.criterion.stages
    best = now = iteration.at(v)
    first_scale, setbacks, damped_steps = _scale(now.residual), 0, 25
    while True:
        floor = best.backups.rounding / stages + EPSILON * abs(best.middle)
        bound = best.span / 2 / stages + floor
        scale = min(first_scale, _scale(best.v)) / stages
        goal = max(relative * scale, 3 * floor) if tol is None else tol
        iteration.sweeper.progress.describe(f"error {bound:.1e}, goal {goal:.1e}")
        if bound <= goal:
            break
        if floor > goal and bound < 3 * floor:
            raise _unreachable(goal, bound, "rounding allows no better")
        if setbacks < _STALLED:
            target = max(1e-3 * now.span, (goal - floor) * stages / 2)
            now = iteration.at(now.v + solve_chain(now.backups.chains, _NEARLY_ONE, now.residual, target))
            best, setbacks = (now, 0) if now.span < 0.9 * best.span else (best, setbacks + 1)
            continue
        now = best
        for step in range(damped_steps):
            now = iteration.at(now.v + now.residual / 2, with_chains=step + 1 == damped_steps)
        if damped_steps >= 400 and now.span > 0.999 * best.span:
            low, high = sorted(
                iteration.criterion.sign * (now.middle + side * now.span / 2) / stages for side in (-1, 1)
            )
            raise ConvergenceError(
                f"The long-run average stays between {low:z.6g} and {high:z.6g}, so it probably "
                "depends on the "
                "starting state. Let every state reach the others, or use discount= close to 1."
            )
        best, setbacks, damped_steps = now, 0, 2 * damped_steps

    gain, backups = best.middle / stages, best.backups
    levels = [0.0] + [backups.levels[t] - (stages - t) * gain for t in range(1, stages)]
    return Values([best.v, *backups.relative[1:stages]], levels, backups.mixes, bound, iteration.sweeps, gain)
