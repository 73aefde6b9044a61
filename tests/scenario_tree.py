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


class RandomModel:
    """Sparse whole-number matrices, so that ties, delays and dead ends are common."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.sizes = rng.integers(1, 4), *[(1, 0), (0, 2), (2, 1), (1, 1)][seed % 4]
        self.values, self.weights = np.array([-1.0, 0.5, 2]), rng.permutation([0.5, 0.3, 0.2])
        self.reach, self.discount = rng.choice([4, 9, 1e6]), rng.choice([1, 0.8])
        self.share = rng.choice([1, 1, 0.6])  # of the mass that is costliest, as in CVaR

        def matrix(rows, columns=None):
            columns = columns or sum(self.sizes) + 2
            return rng.integers(-2, 3, (rows, columns)) * (rng.random((rows, columns)) < 0.5)

        self.moves, self.swings = matrix(self.sizes[0]) / 2, matrix(self.sizes[0]) / 8 * (seed % 5 == 0)
        self.kinks, self.prices, self.limit = matrix(3), matrix(3), np.append(matrix(1)[0, :-3], [1, 0, 4])
        self.final, self.first = matrix(1, self.sizes[0])[0], rng.integers(-1, 2, self.sizes[0])

    def problem(self):
        def stacked(x, xi, a=(), b=()):
            return np.concatenate([x, a, b, [xi, 1.0]])

        def cost(z, t):
            return np.maximum(self.kinks @ z, 0).sum() + self.prices[t] @ z

        states, actions, recourse = (
            rc.Interval(-r, r, size=n) if n else None
            for r, n in zip((self.reach, 2, 3), self.sizes, strict=True)
        )
        return rc.Problem(
            states=states,
            actions=actions,
            recourse=recourse,
            disturbances=rc.Finite(self.values),
            derived={"z": stacked},
            dynamics=lambda z, xi: self.moves @ z + xi * (self.swings[:, :-2] @ z[:-2]),
            cost=cost,
            feasible=(lambda z: self.limit @ z >= 0) if recourse else None,
            terminal=lambda x: abs(self.final @ x),
            horizon=3,
            discount=self.discount,
            initial={"x": self.first},
        )

    def value(self):
        """Infinite if no policy keeps to the rules."""
        rules = []

        def decision(size, reach):
            chosen = [cp.Variable(size)] if size else []
            rules.extend(cp.abs(each) <= reach for each in chosen)
            return chosen

        def cost_from(state, t):
            if t == 3:
                return cp.abs(self.final @ state)
            actions, outcomes = decision(self.sizes[1], 2), []
            for xi in self.values:
                z = cp.hstack([state, *actions, *decision(self.sizes[2], 3), xi, 1])
                (after,) = decision(self.sizes[0], self.reach)
                rules.append(after == self.moves @ z + xi * (self.swings[:, :-2] @ z[:-2]))
                rules.extend([self.limit @ z >= 0] if self.sizes[2] else [])
                now = cp.sum(cp.pos(self.kinks @ z)) + self.prices[t] @ z
                outcomes.append(now + self.discount * cost_from(after, t + 1))
            level = cp.Variable()
            return level + self.weights @ cp.pos(cp.hstack(outcomes) - level) / self.share

        with np.errstate(invalid="ignore"):  # cvxpy multiplies infinite bounds by 0
            return cp.Problem(cp.Minimize(cost_from(self.first.astype(float), 0)), rules).solve(
                solver=cp.HIGHS
            )
