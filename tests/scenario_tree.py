"""A small hydro system, as a Problem and, independently, as one convex program over its whole tree."""

import cvxpy as cp
import numpy as np
from cvxpy.transforms.suppfunc import SuppFunc

import robust_control as rc

VALUES = np.array([0.0, 2, 5, 9])
WEIGHTS = np.array([0, 0.2, 0.5, 0.3])  # the drought has never been seen
DATA = np.repeat(VALUES, (10 * WEIGHTS).astype(int))
ROOM, FIRST, DEMAND = np.array([10.0, 6]), np.array([4.0, 2]), (9.0, 13, 11)
DISCOUNT = 0.9


def system(uneven=False, **changes):
    """Fuel is bought ahead. If `uneven`, the weather also sets the spot price and the turbines' yield."""
    arguments = {
        "states": {"level": rc.Interval(0, ROOM)},
        "actions": {"ahead": rc.Interval(0, 6)},
        "disturbances": {"rain": rc.Finite(VALUES)},
        "recourse": {
            "release": rc.Interval(0, 7, size=2),
            "spill": rc.Interval(0, 1e6, size=2),
            "spot": rc.Interval(0, 50),
        },
        "derived": {"out": lambda release, spill: release + spill},
        "dynamics": lambda level, rain, out: level + np.array([rain, 0.3 * rain + out[0]]) - out,
        "feasible": lambda release, ahead, spot, rain, t: (
            (0.6 + 0.05 * rain if uneven else 0.8) * release.sum() + ahead + spot >= DEMAND[t]
        ),
        "cost": {
            "contract": lambda ahead: max(2 * ahead, 5 * ahead - 9),
            "market": lambda spot, rain: (12 - rain if uneven else 8) * spot + 4 * max(spot - 2, 0),
        },
        "terminal": lambda level: 3 * abs(level - FIRST).sum(),
        "horizon": 2,
        "discount": DISCOUNT,
        "initial": {"level": FIRST},
    }
    return rc.Problem(**arguments | changes)


def tree_value(rules_for, uneven=False, horizon=2):
    """`rules_for(q)` gives the set's constraints. Its support function is dualised by cvxpy."""
    q = cp.Variable(len(VALUES))
    worst, rules = SuppFunc(q, rules_for(q)), []

    def cost_from(level, t):
        if t == horizon:
            return 3 * cp.norm1(level - FIRST)
        ahead, outcomes = cp.Variable(nonneg=True), cp.Variable(len(VALUES))
        rules.append(ahead <= 6)
        for k, rain in enumerate(VALUES):
            release, spill, after = (cp.Variable(2, nonneg=True) for _ in range(3))
            spot, out = cp.Variable(nonneg=True), release + spill
            now = (12 - rain if uneven else 8) * spot + 4 * cp.pos(spot - 2)
            rules.extend(
                [
                    release <= 7,
                    after <= ROOM,
                    after == level + cp.hstack([rain, 0.3 * rain + out[0]]) - out,
                    (0.6 + 0.05 * rain if uneven else 0.8) * cp.sum(release) + ahead + spot >= DEMAND[t],
                    outcomes[k] >= now + DISCOUNT * cost_from(after, t + 1),
                ]
            )
        return cp.maximum(2 * ahead, 5 * ahead - 9) + worst(outcomes)

    return cp.Problem(cp.Minimize(cost_from(FIRST, 0)), rules).solve(solver=cp.CLARABEL)
