from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import RegularGridInterpolator

import robust_control as rc
from robust_control.bellman import sweep
from tests.conftest import COARSE, DEMAND, one_stage, shop
from tests.oracle import FAMILIES

every_ball = pytest.mark.parametrize("name", FAMILIES)


def values(solution):
    return solution.to_xarray()["value"].values


def test_textbook_lost_sales():
    problem = rc.Problem(
        states=rc.Integers(0, 2),
        actions=rc.Integers(0, lambda x: 2 - x),
        disturbances=rc.Integers(0, 2),
        dynamics=lambda x, a, xi: max(x + a - xi, 0),
        cost=lambda x, a, xi: a + (x + a - xi) ** 2,
        horizon=3,
    )
    solution = rc.solve(problem, data=rc.Empirical([0, 1, 2], [0.1, 0.7, 0.2]))
    assert solution.value([0, 1, 2]) == pytest.approx([3.7, 2.7, 2.818])
    assert solution.policy(0) == 1
    assert isinstance(solution.policy(x=0), int)


def test_textbook_reward():
    problem = rc.Problem(
        states=rc.Integers(0, 3),
        actions=rc.Integers(0, 3),
        feasible=lambda x, a: x + a <= 3,
        disturbances=rc.Finite([0, 1, 2]),
        dynamics=lambda x, a, xi: max(x + a - xi, 0),
        reward=lambda x, a, xi: 8 * min(xi, x + a) - (4 + 2 * a) * (a > 0) - (x + a),
        horizon=3,
    )
    assert rc.solve(problem, data=[0, 1, 1, 2]).value(np.arange(4)) == pytest.approx(
        [4.1875, 8.0625, 12.125, 14.1875]
    )


@pytest.mark.parametrize("name", ["tv", "kl", "burg", "w1", "lipschitz"])
@pytest.mark.parametrize("optimistic", [False, True])
def test_mixed_spaces_match_a_plain_recursion(name, optimistic):
    def dynamics(level, mode, heat, push, switch, load, fault):
        return 0.6 * level + push - 0.5 * load, (mode + switch + fault) % 3, 0.5 * heat + 0.3 * push * mode

    def cost(level, mode, heat, push, switch, load, fault, t):
        return (level - load) ** 2 + 0.1 * push * (t + 1) + 0.2 * switch + fault * mode + np.sin(3 * heat)

    grid = {"level": [-1, -0.2, 0.1, 1], "heat": 3, "push": 3, "load": 4}
    problem = rc.Problem(
        states={"level": rc.Interval(-1, 1), "mode": rc.Integers(0, 2), "heat": rc.Interval(0, 1)},
        actions={"push": rc.Interval(0, 1), "switch": rc.Finite([0, 1])},
        disturbances={"load": rc.Interval(0, 1), "fault": rc.Integers(0, 1)},
        dynamics=dynamics,
        cost=cost,
        terminal=lambda level, mode: level * mode,
        horizon=2,
        discount=0.9,
        outside="clip",
    )
    samples, ball, side = (
        [(0.2, 0), (0.5, 1), (0.9, 0), (0.2, 0)],
        FAMILIES[name].with_radius(0.15),
        1 - 2 * optimistic,
    )
    points = [(0.2, 0), (0.5, 1), (0.9, 0), *product(np.linspace(0, 1, 4), (0, 1))]
    weights, axes = np.pad([0.5, 0.25, 0.25], (0, 8)), (grid["level"], [0, 1, 2], [0, 0.5, 1])
    v = np.reshape([level * mode for level, mode, _ in product(*axes)], (4, 3, 3))
    for t in (1, 0):
        future = RegularGridInterpolator(axes, v)

        def worst(state, action, t=t, future=future):
            following = np.clip([dynamics(*state, *action, *xi) for xi in points], [-1, 0, 0], [1, 2, 1])
            z = np.array([cost(*state, *action, *xi, t) for xi in points]) + 0.9 * future(following)
            return side * ball.worst_case(side * z, weights, points).value

        v = np.reshape(
            [min(worst(x, a) for a in product((0, 0.5, 1), (0, 1))) for x in product(*axes)], v.shape
        )
    solution = rc.solve(problem, ball, data=samples, grid=grid, optimistic=optimistic)
    assert values(solution)[0] == pytest.approx(v, abs=1e-12)
    assert set(solution.policy(level=0.3, mode=1, heat=0.2)) == {"push", "switch"}


@every_ball
@pytest.mark.parametrize("horizon", [None, 6])
def test_pruning_and_threads_change_no_value(name, horizon):
    problem, ball = shop(horizon=horizon), FAMILIES[name].with_radius(0.3)
    grid = {"stock": 301, "order": 21, "demand": 41}
    reference = rc.solve(problem, ball, data=DEMAND, grid=grid, prune=False, threads=1)
    for threads in (1, 2):
        solution = rc.solve(problem, ball, data=DEMAND, grid=grid, threads=threads)
        assert (
            np.abs(values(solution) - values(reference)).max() <= solution.error_bound + reference.error_bound
        )
        assert solution.error_bound < 1e-6


@every_ball
def test_error_bound_bounds_the_error(name):
    ball = FAMILIES[name].with_radius(0.2)
    exact = values(rc.solve(shop(horizon=700), ball, data=DEMAND[:12], grid=COARSE))[0]
    for tol in (300, 10, 1e-2, 1e-7):
        solution = rc.solve(shop(), ball, data=DEMAND[:12], grid=COARSE, tol=tol)
        assert np.abs(values(solution) - exact).max() <= solution.error_bound + 1e-10
        assert solution.error_bound <= tol


@pytest.mark.parametrize("horizon", [None, 2])
def test_an_unreachable_tolerance_raises(horizon):
    with pytest.raises(rc.ConvergenceError, match="larger tol"):
        rc.solve(shop(horizon=horizon), rc.KL(0.1), data=DEMAND, grid=COARSE, tol=1e-18)


def test_a_chain_over_its_memory_budget_gives_the_same_values(monkeypatch):
    expected = rc.solve(shop(), rc.KL(0.1), data=DEMAND)
    monkeypatch.setattr(sweep, "CHAIN_BUDGET", -1)
    assert values(rc.solve(shop(), rc.KL(0.1), data=DEMAND)) == pytest.approx(values(expected), abs=1e-6)


@pytest.mark.parametrize("order", [1, 2])
def test_newsvendor(order):
    holding, shortage, radius = 1, 3, 1.5
    problem = rc.Problem(
        states=rc.Finite([0]),
        actions=rc.Interval(0, 100),
        disturbances=rc.Interval(0, 100),
        dynamics=lambda: 0,
        cost=lambda a, xi: holding * max(a - xi, 0) + shortage * max(xi - a, 0),
        horizon=1,
    )
    data = np.random.default_rng(1).integers(30, 60, 41)
    plain, robust = rc.solve(problem, data=data), rc.solve(problem, rc.Wasserstein(radius, order), data=data)
    root = np.sqrt(holding * shortage)
    premium, shift = (
        (shortage * radius, 0) if order == 1 else (radius * root, radius * (shortage - holding) / 2 / root)
    )
    assert robust.objective - plain.objective == pytest.approx(premium, rel=0.02)
    assert robust.policy(0) - plain.policy(0) == pytest.approx(shift, abs=0.25)


@pytest.mark.parametrize("share", [1e-4, 1e-3, 4e-3, 0.01, 0.02, 0.035, 0.1])
@pytest.mark.parametrize("size", [3, 40])
def test_mold_level_premium(share, size):
    data, radius = np.random.default_rng(size).uniform(-0.5, 0.5, size), 2 * share
    square = np.mean(data**2)
    for order, worst in (
        (2, (np.sqrt(square) + radius) ** 2),
        (np.inf, np.mean((np.abs(data) + radius) ** 2)),
    ):
        solution = rc.solve(rc.problems.mold_level(), rc.Wasserstein(radius, order), data=data)
        assert solution.value([-2, 0.123, 2]) * 0.1 - square == pytest.approx([worst - square] * 3, rel=0.02)
        assert solution.policy([-1.2345, 0.7]) == pytest.approx([1.2345, -0.7])


@pytest.mark.parametrize("order", [1, 1.5, 2, 4, np.inf])
@pytest.mark.parametrize("radius", [0.01, 0.05, 1, 4, 10])
def test_linear_cost_premium(order, radius):
    data, space = np.random.default_rng(2).uniform(35, 60, (25, 2)), rc.Interval(0, 100)
    line = rc.solve(one_stage(lambda u: -3 * u, u=space), rc.Wasserstein(radius, order), data=data[:, 0])
    assert line.objective + 3 * data[:, 0].mean() == pytest.approx(3 * radius, rel=1e-6)
    for angle, (metric, dual) in product(
        (0, 0.2, 2), (("euclidean", 2), ("cityblock", np.inf), ("chebyshev", 1))
    ):
        w = np.array([np.cos(angle), np.sin(angle)])
        problem = one_stage(lambda u, v, w=w: w[0] * u + w[1] * v, u=space, v=space)
        premium = rc.solve(
            problem, rc.Wasserstein(radius, order, metric=metric), data=data
        ).objective - w @ data.mean(0)
        assert 0.95 <= premium / (radius * np.linalg.norm(w, dual)) <= 1 + 1e-9


def test_scale_sets_each_variables_unit():
    problem = one_stage(lambda u, v: u + v, u=rc.Interval(0, 1), v=rc.Interval(0, 1000))
    ball = rc.Wasserstein(0.1, np.inf, metric="chebyshev", scale={"v": 100, "u": 1})
    assert rc.solve(problem, ball, data=[[0.5, 500]]).objective == pytest.approx(510.6)


def test_the_policy_is_a_feasible_base_stock_rule_between_nodes():
    solution = rc.solve(shop(), rc.Wasserstein(2.0), data=DEMAND)
    stock = np.random.default_rng(0).uniform(0, 200, 500)
    order, level = solution.policy(stock=stock), solution.policy(stock=0)
    assert np.abs(order - np.maximum(level - stock, 0)).max() <= 1
    assert order.min() >= 0
    assert (stock + order).max() <= 200
    assert solution.policy(stock=stock.reshape(5, -1)).shape == (5, 100)


def test_the_worst_case_is_in_the_ball_and_explains_the_value():
    ball = rc.Wasserstein(2.0)
    solution = rc.solve(shop(), ball, data=DEMAND)
    law, order = solution.worst_case(stock=20), solution.policy(stock=20)
    assert stats.wasserstein_distance(law.points, DEMAND, law.weights) == pytest.approx(2)
    left = 20 + order - law.points
    z = 2 * order + 10 + 8 * np.maximum(-left, 0) + 0.95 * solution.value(np.maximum(left, 0))
    assert law.weights @ z == pytest.approx(solution.value(stock=20), abs=1e-6)


def test_objective_follows_initial_and_not_the_nodes():
    def solved(**changes):
        problem = shop(cost=lambda stock: stock, horizon=1, **changes)
        return rc.solve(problem, data=[1], grid={"stock": [0, 1, 2, 150]}).objective

    assert solved() == pytest.approx(100)
    assert solved(initial=30) == solved(initial={"stock": 30}) == pytest.approx(30)
    assert solved(initial=rc.Empirical([10, 50], [3, 1])) == pytest.approx(20)


def test_ties_go_to_the_first_action_and_labels_stay_text():
    problem = rc.Problem(
        states={"weather": rc.Finite(["sun", "rain"])},
        actions={"plan": rc.Finite(["walk", "=drive", "bus"])},
        disturbances={"tomorrow": rc.Finite(["sun", "rain"])},
        dynamics=lambda tomorrow: tomorrow,
        cost=lambda weather, plan: 5 if (weather, plan) == ("rain", "walk") else 1,
        discount=0.5,
    )
    solution = rc.solve(problem, rc.TotalVariation(0.1), data=["sun", "sun", "rain"])
    assert solution.policy(["sun", "rain"]).tolist() == ["walk", "=drive"]
    assert solution.value("rain") == pytest.approx(2)
    assert set(solution.worst_case("sun").points) == {"sun", "rain"}
    with pytest.raises(rc.ModelError, match="labels"):
        rc.solve(problem, rc.Wasserstein(0.1), data=["sun"])


@every_ball
def test_evaluating_the_policy_gives_its_value(name):
    ball = FAMILIES[name].with_radius(0.2)
    solution = rc.solve(shop(), ball, data=DEMAND, grid=COARSE)
    assert rc.evaluate(shop(), solution, ball, data=DEMAND).objective == pytest.approx(
        solution.objective, abs=1e-6
    )
    other = rc.evaluate(shop(), lambda stock: max(70 - stock, 0), ball, data=DEMAND, grid=COARSE)
    assert other.objective > solution.objective
    assert other.policy(12.5) == 57.5


def test_a_warm_start_saves_sweeps_and_changes_nothing():
    near = rc.solve(shop(), rc.KL(0.5), data=DEMAND)
    cold, warm = (rc.solve(shop(), rc.KL(0.49), data=DEMAND, start=start) for start in (None, near))
    assert values(warm) == pytest.approx(values(cold), abs=1e-6)
    assert warm.sweeps < cold.sweeps


@pytest.mark.parametrize("average", [False, True])
def test_a_period_equals_the_hour_as_a_state(average):
    price, ball = np.array([1.0, 4, 2]), rc.Wasserstein(1.0)
    criterion = {"discount": None, "average": True} if average else {}
    periodic = shop(
        cost=lambda stock, order, demand, t: (
            price[t] * order + 0.5 * stock + 8 * max(demand - stock - order, 0)
        ),
        period=3,
        **criterion,
    )
    hourly = shop(
        states={"hour": rc.Integers(0, 2), "stock": rc.Interval(0, 200)},
        dynamics=lambda hour, stock, order, demand: ((hour + 1) % 3, max(stock + order - demand, 0)),
        cost=lambda hour, stock, order, demand: (
            price[hour] * order + 0.5 * stock + 8 * max(demand - stock - order, 0)
        ),
        **criterion,
    )
    parts = [DEMAND[:20], DEMAND[20:40] * 1.5, DEMAND[40:]]
    hours, series = np.repeat([0, 1, 2], 20), np.concatenate(parts)
    grid = COARSE | {"stock": 101}
    first = rc.solve(periodic, ball, data=rc.PerStage(parts), grid=grid)
    second = rc.solve(hourly, ball, data=rc.Conditional(series, on={"hour": hours}), grid=grid)
    third = rc.solve(periodic, ball, data=rc.Conditional(series, on={"t": hours}), grid=grid)
    difference = values(first) - values(second)
    assert np.ptp(difference) < 1e-5
    assert (first.objective - second.objective if average else difference[0, 0]) == pytest.approx(0, abs=1e-6)
    assert values(third) == pytest.approx(values(first))
    assert first.policy(7.3, t=4) == first.policy(7.3, t=1) == second.policy(hour=1, stock=7.3)


def test_conditional_bins_have_equal_counts():
    last = np.linspace(0, 1, 100)
    problem = rc.Problem(
        states=rc.Interval(0, 1),
        actions=rc.Finite([0]),
        disturbances=rc.Interval(0, 1),
        dynamics=lambda xi: xi,
        cost=lambda xi: xi,
        horizon=1,
    )
    solution = rc.solve(problem, data=rc.Conditional(last**2, on={"x": last}, bins=4))
    means = (last**2).reshape(4, 25).mean(axis=1)
    assert solution.value([0.125, 0.375, 0.625, 0.875]) == pytest.approx(means, abs=0.012)
    assert solution.value([0, 1]) == pytest.approx(means[[0, -1]])
    assert np.abs(np.diff(solution.value(np.linspace(0, 1, 1001)))).max() < 0.002  # no jump


def test_forbid_rules_out_what_could_leave_whatever_the_ball():
    problem = rc.Problem(
        states=rc.Integers(0, 10),
        actions=rc.Integers(0, 10),
        disturbances=rc.Integers(0, 4),
        dynamics=lambda x, a, xi: x + a - xi,
        cost=lambda a: a,
        discount=0.5,
        outside="forbid",
    )
    for ball in (None, rc.KL(0.1), rc.TotalVariation(0.1)):
        assert rc.solve(problem, ball, data=[0, 1]).policy([0, 3, 9]).tolist() == [4, 1, 0]
        with pytest.raises(rc.ModelError, match=r"x=0, a=0, xi=1 it gives x=-1.*clip.*forbid"):
            rc.solve(problem.replace(outside="error"), ball, data=[0])
    assert rc.solve(problem.replace(outside="clip"), data=[0, 1]).objective == 0


class Contamination(rc.Ball):
    convex = True

    def worst_law(self, costs, weights, points, radius):
        share = min(radius, 1)
        law = (1 - share) * weights
        law[costs.argmax()] += share
        return law


def test_a_users_ball():
    problem = one_stage(lambda u: u, u=rc.Interval(0, 10))
    assert rc.solve(problem, Contamination(0.25), data=[1, 3]).objective == pytest.approx(4)
    assert rc.solve(problem, Contamination(0.25), data=[1, 3], optimistic=True).objective == pytest.approx(
        1.5
    )
    pruned, full = (
        rc.solve(shop(), Contamination(0.1), data=DEMAND, grid=COARSE, prune=p) for p in (True, False)
    )
    assert values(pruned) == pytest.approx(values(full))


@pytest.mark.parametrize(
    ("law", "message"),
    [
        (lambda z, p: 2 * p, "sums to 2"),
        (lambda z, p: p[1:], "shape"),
        (lambda z, p: z == z.min(), "must maximise"),
    ],
)
def test_a_faulty_users_ball_is_caught(law, message):
    class Faulty(rc.Ball):
        def worst_law(self, costs, weights, points, radius):
            return law(costs, weights)

    with pytest.raises(rc.ModelError, match=message):
        rc.solve(one_stage(lambda u: u, u=rc.Interval(0, 10)), Faulty(0.1), data=[1, 3])


def test_repr_and_progress(capsys):
    solution = rc.solve(shop(horizon=3), rc.KL(lambda n: 6 / n), data=DEMAND, grid=COARSE, progress=True)
    assert "100%" in capsys.readouterr().err
    assert all(part in repr(solution) for part in ("objective", "radius 0.1", "41 stock", "60 samples"))
    assert solution.to_xarray()["order"].dims == ("t", "stock")
    assert solution.value(5, t=3) == 0


def test_order_one_keeps_its_premium_in_a_narrow_box():
    problem = one_stage(lambda u, v: u + v, u=rc.Interval(0, 1000), v=rc.Interval(0, 1))
    solution = rc.solve(problem, rc.Wasserstein(0.01), data=[[400, 0.313], [505, 0.44]])
    assert solution.objective - 905.753 / 2 == pytest.approx(0.01 * np.sqrt(2))
