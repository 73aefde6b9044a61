"""Hard constraints under outside="forbid"."""

import numpy as np
import pytest
from scipy.optimize import linprog

import robust_control as rc

PRICES = np.random.default_rng(0).uniform(20, 80, 12)


def battery(terminal, **changes):
    arguments = {
        "states": {"charge": rc.Interval(0, 10)},
        "actions": {"flow": rc.Interval(-1.3, 1.3)},
        "dynamics": lambda charge, flow: charge + flow,
        "cost": lambda flow, t: PRICES[t] * max(flow / 0.95, flow * 0.95),
        "terminal": terminal,
        "horizon": 12,
        "initial": 2,
        "outside": "forbid",
    }
    return rc.Problem(**arguments | changes)


def linear_program(least, most=10, start=2):
    sums = np.kron([1, -1], np.tri(12))
    limits = np.append(np.full(11, 10), most) - start, start - np.append(np.zeros(11), least)
    return linprog(
        np.append(PRICES / 0.95, -PRICES * 0.95),
        np.vstack([sums, -sums]),
        np.concatenate(limits),
        bounds=(0, 1.3),
    ).fun


@pytest.mark.parametrize(
    ("terminal", "least", "most"),
    [
        (lambda charge: 0 if charge >= 7.77 else np.inf, 7.77, 10),
        (lambda charge: 0 if charge**2 >= 70 else np.inf, 70**0.5, 10),
        (lambda charge: 0 if charge == 7.77 else np.inf, 7.77, 7.77),
    ],
)
def test_a_required_final_charge_matches_the_linear_program(terminal, least, most):
    problem, wanted = battery(terminal), linear_program(least, most)
    solution = rc.solve(problem)
    assert solution.objective == pytest.approx(wanted, rel=0.003)
    assert rc.simulate(problem, solution).total.item() == pytest.approx(wanted, rel=0.003)
    edge = least - 3 * 1.3
    assert np.isinf(solution.value([edge - 1e-3, edge + 1e-3], t=9)).tolist() == [True, False]


def test_dead_ends_in_queries_files_and_evaluations(tmp_path):
    problem = battery(lambda charge: 0 if charge >= 7.77 else np.inf)
    solution = rc.solve(problem)
    with pytest.raises(rc.ModelError, match="charge=1, t=11 is a dead end"):
        solution.policy(1, t=11)
    table = solution.table(charge=[1, 7], t=11)
    assert np.isnan(table.flow.iloc[0]) and table.flow.iloc[1] == pytest.approx(0.77, abs=1e-3)
    assert -PRICES[11] / 0.95 - 0.5 < solution.marginal_value("charge", 7.77, t=11) < -PRICES[11] * 0.95 + 0.5
    slopes = solution.marginal_value("charge", np.linspace(0, 10, 501)[:, None], t=np.arange(12))
    assert -np.nanmin(slopes) < 1.1 * PRICES.max() / 0.95
    assert solution.action_values(7, t=11).flow.min() >= 0.77 - 1e-6
    assert np.isnan(solution.to_xarray().flow.sel(t=11, charge=0))
    solution.save(tmp_path / "battery.nc")
    loaded, charges = rc.load(tmp_path / "battery.nc", problem), np.linspace(0, 10, 37)
    assert np.array_equal(loaded.value(charges, t=10), solution.value(charges, t=10))
    assert rc.evaluate(problem, solution).objective == pytest.approx(solution.objective, rel=0.003)
    filling = rc.evaluate(problem, lambda charge: min(1.3, 10 - charge))
    assert filling.objective == pytest.approx(PRICES[:7] @ ([1.3] * 6 + [0.2]) / 0.95, rel=0.003)
    with pytest.raises(rc.ModelError, match="can lead to a dead end"):
        rc.evaluate(problem, lambda: 0)


def test_only_a_dead_start_is_an_error():
    def full(charge):
        return 0 if charge >= 9 else np.inf

    with pytest.raises(rc.ModelError, match=r"initial, at charge=2.*dead end"):
        rc.solve(battery(full, horizon=3))
    with pytest.raises(rc.ModelError, match="Every state is a dead end"):
        rc.solve(battery(lambda: np.inf))
    with pytest.raises(rc.ModelError, match="outside='forbid'"):
        rc.solve(battery(full, outside="clip"))
    # With no initial, it is uniform from 7.7 to 10. What is over 9 is sold, and what is missing is bought.
    problem = battery(full, horizon=1, initial=None)
    solution = rc.solve(problem)
    assert solution.objective == pytest.approx(PRICES[0] * (1.3**2 / 0.95 - 0.95) / 2 / 2.3, rel=0.01)
    assert rc.simulate(problem, solution, runs=50, rng=0).charge.min() >= 7.7 - 1e-6


def test_a_slanted_edge_does_not_drift():
    """Two tanks fill at a shared rate, and must hold 11 together in the end."""
    problem = rc.Problem(
        states={"level": rc.Interval(0, 10, size=2)},
        actions={"fill": rc.Interval(0, 0.35, size=2)},
        dynamics=lambda level, fill: np.minimum(level + fill, 10),
        cost=lambda fill, t: (10 - t) * fill.sum(),
        terminal=lambda level: 0 if level.sum() >= 11 else np.inf,
        horizon=8,
        initial=[3, 3],
        outside="forbid",
    )
    solution = rc.solve(problem)
    assert solution.objective == pytest.approx(0.7 * sum(range(3, 10)) + 0.1 * 10, rel=0.01)
    assert np.isinf(solution.value([[2.7, 2.68], [2.7, 2.72]])).tolist() == [True, False]


def test_a_corner_is_not_cut_off():
    prices = np.array([[2.25, 2.79], [2.55, 1.45], [1.6, 2.75]])
    rules, needs = np.array([[1, 1], [-0.17, 1]]), np.array([8.72, 3.7])
    problem = rc.Problem(
        states={"level": rc.Interval(0, 10, size=2)},
        actions={"fill": rc.Interval(0, [0.63, 0.72])},
        dynamics=lambda level, fill: np.minimum(level + fill, 10),
        cost=lambda fill, t: prices[t] @ fill,
        terminal=lambda level: 0 if (rules @ level >= needs).all() else np.inf,
        horizon=3,
        initial=[3, 3],
        outside="forbid",
    )
    wanted = linprog(
        prices.ravel(), -np.tile(rules, 3), rules @ [3, 3] - needs, bounds=[(0, 0.63), (0, 0.72)] * 3
    ).fun
    solution = rc.solve(problem)
    assert solution.objective == pytest.approx(wanted, rel=0.01)
    assert rc.simulate(problem, solution).total.item() == pytest.approx(wanted, rel=0.01)


@pytest.mark.parametrize("criterion", [{"discount": 0.9}, {"average": True}])
def test_states_that_cannot_be_held_for_good(criterion):
    """A debt doubles, and at most 1 can be repaid: beyond 0.75, the worst shocks outrun that."""
    problem = rc.Problem(
        states={"debt": rc.Interval(0, 4)},
        actions={"payment": rc.Interval(0, lambda debt: min(2 * debt, 1))},
        disturbances={"shock": rc.Interval(0, 0.25)},
        dynamics=lambda debt, payment, shock: 2 * debt - payment + shock,
        cost=lambda payment: payment,
        outside="forbid",
        **criterion,
    )
    solution = rc.solve(problem, data=[0, 0.25])
    assert np.isinf(solution.value([0.74, 0.76])).tolist() == [False, True]
    if "average" in criterion:
        assert solution.objective == pytest.approx(0.25, rel=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_random_dead_ends_with_recourse_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    moves, costs = rng.integers(-1, 9, size=(8, 2, 2, 2)), rng.normal(size=(8, 2, 2, 2))
    allowed, last = rng.random((8, 2, 2, 2)) < 0.8, np.where(rng.random(8) < 0.3, np.inf, 0)
    problem = rc.Problem(
        states=rc.Integers(0, 7),
        actions=rc.Integers(0, 1),
        disturbances=rc.Integers(0, 1),
        recourse=rc.Integers(0, 1),
        dynamics=lambda x, a, xi, b: moves[x, a, xi, b],
        cost=lambda x, a, xi, b: costs[x, a, xi, b],
        feasible=lambda x, a, xi, b: allowed[x, a, xi, b],
        terminal=lambda x: last[x],
        horizon=2,
        outside="forbid",
    )
    values = last
    for _ in range(2):
        values = (
            np.where(allowed, costs + np.append(values, np.inf)[moves], np.inf)
            .min(axis=3)
            .mean(axis=2)
            .min(axis=1)
        )
    solution = rc.solve(problem, data=[0, 1])
    assert solution.value(np.arange(8)) == pytest.approx(values)
    assert solution.objective == pytest.approx(values[values < np.inf].mean())


def test_a_reservoir_that_must_meet_its_demand():
    problem = rc.Problem(
        states={"level": rc.Interval(0, 100)},
        disturbances={"inflow": rc.Interval(3, 40)},
        recourse={"release": rc.Interval(10, lambda water: water)},
        derived={"water": lambda level, inflow: level + inflow},
        dynamics=lambda water, release: min(water - release, 100),
        reward=lambda release, t: (5 - t) * release,
        horizon=4,
        initial=50,
        outside="forbid",
    )
    solution = rc.solve(problem, data=[20])
    # Each stage keeps back 7 for every one that follows.
    assert np.isinf(solution.value([27.9, 28.1])).tolist() == [True, False]
    assert solution.objective == pytest.approx(5 * 49 + (4 + 3 + 2) * 27, rel=0.002)
    rule = rc.evaluate(problem, lambda water, t: water - 7 * (3 - t), data=[20])
    assert rule.objective == pytest.approx(solution.objective, rel=0.002)
