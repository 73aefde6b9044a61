"""Weights and lengths of very different sizes, users' balls, and chains that end in several classes."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import robust_control as rc
from robust_control.bellman import sweep
from robust_control.runtime.workspace import Workspace
from robust_control.sets.batch import Batch, Worst
from tests.conftest import COARSE, DEMAND, draw_counts, one_stage, random_arrays, shop
from tests.oracle import (
    DIVERGENCES,
    FAMILIES,
    LINEAR,
    dual_solution,
    exact_transport,
    shared_value,
    worst_value,
)

every_divergence = pytest.mark.parametrize("name", DIVERGENCES)


def tiny_case(rng, least=5e-324):
    """Costs, and weights of which some, usually the costliest, are tiny."""
    count = rng.integers(2, 7)
    z = rng.normal(size=count) if rng.random() < 0.5 else rng.permutation(count) % 3.0
    p = np.where(rng.random(count) < 0.5, rng.random(count), 10 ** -rng.uniform(0, 300, count))
    p[rng.random(count) < 0.1] = 0
    p[z.argmin()] += 0.1
    p /= p.sum()
    if rng.random() < 0.8:
        p[z == z.max()] = rng.choice([least, 1e-300, 10 ** -rng.uniform(1, 300), 10 ** -rng.uniform(1, 45)])
    radius = rng.choice(
        [10 ** rng.uniform(-6, 0.5), rng.uniform(1, 760), 10 ** rng.uniform(0, 308)], p=[0.6, 0.2, 0.2]
    )
    return z, p / p.sum(), radius


@every_divergence
def test_tiny_weights_leave_the_law_feasible(name):
    rng = np.random.default_rng(0)
    for _ in range(500):
        z, p, radius = tiny_case(rng)
        ball = FAMILIES[name].with_radius(radius)
        worst = ball.worst_case(z, p)
        assert worst.weights.min() >= 0
        assert (worst.weights.sum(), worst.weights @ z) == pytest.approx((1, worst.value), abs=1e-13)
        assert ball.distance(worst.weights, p) <= radius * (1 + 1e-11) + 1e-12


@every_divergence
def test_tiny_weights_match_the_dual_with_its_derivatives(name):
    rng, first = np.random.default_rng(1), np.zeros(1, dtype=np.int64)
    for _ in range(25):
        z, p, radius = tiny_case(rng)
        value, slope, influence = dual_solution(name, z, p, radius)
        batch = Batch(z, first, np.array([len(z)]), p, first, first, Workspace())
        worst = Worst.empty(batch, np.empty(len(z)))
        found = FAMILIES[name].influence(batch, None, np.array([radius]), worst)[p > 0]
        assert worst.value[0] == pytest.approx(value, abs=1e-12)
        assert worst.slope[0] == pytest.approx(slope, rel=1e-6, abs=1e-12 / max(radius, 1))
        if np.isfinite(influence).all():
            normal = p[p > 0] > 1e-305  # below that, q/p has few digits
            assert (found - p[p > 0] @ found)[normal] == pytest.approx(influence[normal], rel=1e-6, abs=1e-8)


@pytest.mark.parametrize(("ball", "cost"), [(rc.Burg(0.1), 151.99), (rc.NeymanChiSquared(0.1), 146.54)])
def test_a_poisson_tail_keeps_its_robustness(ball, cost):
    problem = rc.problems.inventory(integer=True, horizon=3)
    assert rc.solve(problem, ball, data=stats.poisson(6)).objective == pytest.approx(cost, abs=0.005)


def test_pearson_cannot_afford_a_poisson_tail():
    x, ball = np.arange(101), rc.PearsonChiSquared(0.1)
    worst = ball.worst_case(1000 * (x > 90), p := stats.poisson(1).pmf(x))
    assert worst.value == pytest.approx(0, abs=1e-11)
    assert ball.distance(worst.weights, p) == pytest.approx(0.1)


@pytest.mark.parametrize("name", sorted(LINEAR))
def test_transport_treats_tiny_weights_as_next_to_none(name):
    rng = np.random.default_rng(2)
    for _ in range(6):
        z, p, _ = tiny_case(rng)
        points, radius = rng.random((len(z), rng.integers(1, 3))), 10 ** rng.uniform(-2, 0)
        ball, none = FAMILIES[name].with_radius(radius), np.where(p < 1e-12, 0, p)
        worst = ball.worst_case(z, p, points)
        assert worst.value == pytest.approx(worst_value(name, z, none, points, radius), abs=1e-6)
        assert ball.distance(worst.weights, p, points) <= radius * (1 + 1e-8)


@pytest.mark.parametrize("name", ["tv", "burg", "hellinger", "pearson", "neyman", "kl"])
@pytest.mark.parametrize("tiny", [1e-80, 1e-300, 5e-324])
def test_a_shared_budget_with_tiny_weights(name, tiny):
    z, p = np.array([0.0, 1, 2, 9]), np.array([[0.5, 0.2, 0.3, tiny], [0.3, 0.65, 0.05, tiny]])
    mdp = rc.TabularMDP(transitions=np.tile(p, (4, 1, 1)), cost=np.zeros((4, 2)), terminal=z, horizon=1)
    ball = rc.SRectangular(FAMILIES[name].with_radius(0.2))
    solution = rc.solve(mdp, ball)
    assert rc.evaluate(mdp, solution, ball).objective == pytest.approx(solution.objective, abs=1e-9)
    # Only KL can tell a tiny weight from none, and not at this ratio of costs.
    expected = shared_value(name, np.tile(z, (2, 1)), np.where(p > tiny, p, 0), None, 0.2, 1)
    assert solution.objective == pytest.approx(expected, abs=2e-4)


def far_case(rng):
    """Two laws as counts, which share up to two far points. Sometimes a little mass must go there."""
    count, far = rng.integers(3, 8), rng.integers(3)
    near = rng.random((count, rng.integers(1, 3))) * 10.0 ** rng.choice([0, -6, -12])
    a, b = rng.integers(1, 30, (2, count))
    shared = rng.integers(1, 500, far)
    a, b = 10**4 * np.append(a * b.sum(), shared), 10**4 * np.append(b * a.sum(), shared)
    if rng.random() < 0.4:
        a[[0, -1]] += -1, 1
    return a, b, np.vstack([near, 10 ** rng.uniform(1, 12, (far, near.shape[1]))])


@pytest.mark.parametrize("order", [1, 2, 3, 4, 7, 20])
def test_wasserstein_distances_match_exact_arithmetic(order):
    rng = np.random.default_rng(order)
    for _ in range(12):
        a, b, points = far_case(rng)
        costs = [[Fraction(length) ** order for length in row] for row in cdist(points, points)]
        mean = exact_transport(a.tolist(), b.tolist(), costs) / int(a.sum())
        expected = float((Decimal(mean.numerator) / mean.denominator) ** (1 / Decimal(order)))
        found = rc.Wasserstein(order=order).distance(a / a.sum(), b / b.sum(), points)
        assert found == pytest.approx(expected, rel=1e-7, abs=0)


@pytest.mark.parametrize("dimension", [1, 2])
@pytest.mark.parametrize("unit", [1, 1e-13])
def test_a_shared_far_point_only_dilutes_a_distance(dimension, unit):
    rng = np.random.default_rng(3)
    points, (q, p) = unit * rng.random((25, dimension)), rng.dirichlet(np.ones(25), 2)
    diluted = np.append(0.9 * q, 0.1), np.append(0.9 * p, 0.1), np.vstack([points, np.full(dimension, 1e4)])
    for order in (1, 2, 4, 4.5, 60, np.inf):
        expected = 0.9 ** (1 / order) * unit * rc.Wasserstein(order=order).distance(q, p, points / unit)
        assert rc.Wasserstein(order=order).distance(*diluted) == pytest.approx(expected, rel=1e-9, abs=0)
    # Over short lengths, Dudley's metric is the Wasserstein distance.
    near = (
        rc.BoundedLipschitz().distance(q, p, points) if unit == 1 else rc.Wasserstein().distance(q, p, points)
    )
    assert rc.BoundedLipschitz().distance(*diluted) == pytest.approx(0.9 * near, rel=1e-9, abs=0)


def halved(family, **attributes):
    """A subclass whose ball is the built-in one at half the radius."""

    class Halved(family):
        def worst_law(self, costs, weights, points, radius):
            return super().worst_law(costs, weights, points, radius / 2)

    return type("Halved", (Halved,), attributes)


@pytest.mark.parametrize("family", [rc.KL, rc.Burg, rc.TotalVariation, rc.Wasserstein, rc.Prokhorov])
def test_a_subclass_decides_its_own_worst_law(family):
    own, built_in = halved(family)(0.4), family(0.2)
    row = [3, -1, 4, 1, 6], [0.1, 0.4, 0.3, 0.2, 0], [2, 0.1, 0.5, 0.6, 0]
    assert own.worst_case(*row).weights == pytest.approx(built_in.worst_case(*row).weights)
    transitions, cost = random_arrays(np.random.default_rng(4), 4, 2)
    mdp = rc.TabularMDP(transitions=transitions, cost=cost, discount=0.9, positions=[3, 0, 0.1, 1])
    assert rc.solve(mdp, own).objective == pytest.approx(rc.solve(mdp, built_in).objective)
    problem = one_stage(lambda u: u * u, u=rc.Integers(0, 9))
    assert rc.solve(problem, own, data=[1, 3]).objective == pytest.approx(
        rc.solve(problem, built_in, data=[1, 3]).objective
    )


@pytest.mark.parametrize(("family", "settings"), [(rc.KL, {}), (rc.Wasserstein, {"order": 2})])
def test_a_subclass_shares_a_budget_and_gives_intervals(family, settings):
    rng = np.random.default_rng(5)
    transitions, cost = random_arrays(rng, 3, 2, 1)
    counts = draw_counts(rng, transitions, 200)
    mdp = rc.TabularMDP(counts=counts, cost=cost / 30 + [[0], [1], [3]], horizon=3, positions=[0, 1, 2])
    balls = halved(family, convex=True)(0.4, **settings), family(0.2, **settings)
    own, built_in = (rc.solve(mdp, rc.SRectangular(ball, norm=2)) for ball in balls)
    assert own.objective == pytest.approx(built_in.objective, abs=own.error_bound + 1e-9)
    assert own.error_bound < 1e-6
    own, built_in = (rc.confidence_interval(rc.solve(mdp, ball)) for ball in balls)
    assert (own.low, own.high) == pytest.approx((built_in.low, built_in.high), abs=1e-5)


def test_a_subclass_keeps_its_settings_on_a_plane():
    class Same(rc.Wasserstein):
        def worst_law(self, costs, weights, points, radius):
            return super().worst_law(costs, weights, points, radius)

    problem = one_stage(lambda u, v: u + v, u=rc.Interval(0, 10), v=rc.Interval(0, 1))
    own, built_in = (
        rc.solve(problem, family(0.3, 2, scale={"v": 0.1, "u": 2}), data=[[4, 1], [0, 0]]).objective
        for family in (Same, rc.Wasserstein)
    )
    assert own == pytest.approx(built_in, rel=1e-3)
    assert halved(rc.Prokhorov)(0, mass=0.25).worst_case([0, 4], [1, 0]).value == 1


def test_a_subclass_inherits_no_claim_about_its_set():
    class Contamination:
        def worst_law(self, costs, weights, points, radius):
            return (1 - radius) * weights + radius * (np.arange(len(costs)) == costs.argmax())

    class Mixed(Contamination, rc.KL):
        pass

    class Renamed(rc.Burg):
        pass

    problem, data = one_stage(lambda u: u, u=rc.Integers(0, 10)), np.random.default_rng(6).integers(0, 4, 50)
    assert rc.solve(problem, Mixed(0.25), data=[1, 3]).objective == pytest.approx(4)  # beyond KL's reach
    with pytest.raises(rc.ModelError, match="convex = True"):
        rc.SRectangular(Mixed(0.1))
    for bound in ("tight", "asymptotic"):
        with pytest.raises(rc.ModelError, match="No certified radius is known for Halved"):
            rc.solve(problem, halved(rc.Burg)(confidence=0.9, bound=bound), data=data)
    assert Renamed.compiled
    own, built_in = (rc.solve(problem, family(confidence=0.9), data=data) for family in (Renamed, rc.Burg))
    assert own.objective == built_in.objective


@pytest.mark.parametrize("kind", [TypeError, ZeroDivisionError])
def test_an_error_inside_worst_law_is_raised_as_itself(kind):
    class Broken(rc.Ball):
        def worst_law(self, costs, weights, points, radius):
            raise kind("my own slip")

    with pytest.raises(kind, match="my own slip") as caught:
        rc.solve(one_stage(lambda u: u, u=rc.Interval(0, 10)), Broken(0.1), data=[1, 3])
    assert caught.value.__notes__ == ["Raised in Broken.worst_law at radius 0.1."]


def test_a_wrong_signature_is_named():
    class Short(rc.Ball):
        def worst_law(self, costs, weights):
            return weights

    with pytest.raises(rc.ModelError, match=r"must take \(self, costs, weights, points, radius\)"):
        Short(0.1).worst_case([1, 2], [0.5, 0.5])


class Inexact(rc.Ball):
    """Contamination that stops short of its radius by a random share, as a numerical solver might."""

    reach, convex = "observed", True

    def __init__(self, radius, error=1e-3):
        super().__init__(radius)
        self.error, self.calls, self.rng = error, 0, np.random.default_rng(0)

    def worst_law(self, costs, weights, points, radius):
        self.calls += 1
        share = radius * (1 - self.error * self.rng.random())
        law = (1 - share) * weights
        law[np.where(weights > 0, costs, -np.inf).argmax()] += share
        return law


@pytest.mark.parametrize("criterion", [{"discount": 0.95}, {"discount": None, "average": True}])
@pytest.mark.parametrize("kind", ["grid", "tabular"])
def test_an_inexact_ball_raises_soon_with_a_remedy_that_works(kind, criterion):
    model, options = shop(**criterion), {"data": DEMAND[:10], "grid": COARSE | {"stock": 11, "order": 6}}
    if kind == "tabular":
        transitions, cost = random_arrays(np.random.default_rng(7), 12)
        cost[:, 1], transitions[:, 1] = cost[:, 0], transitions[:, 0]  # ties make the policy flicker
        model, options = rc.TabularMDP(transitions=transitions, cost=cost, **criterion), {}
    exact, inexact = Inexact(0.1, error=0), Inexact(0.1)
    expected = rc.solve(model, exact, **options).objective
    with pytest.raises(
        rc.ConvergenceError, match="Inexact.worst_law is inexact. Pass a larger tol="
    ) as caught:
        rc.solve(model, inexact, **options)
    assert inexact.calls < 15 * exact.calls
    tol = float(str(caught.value).split("such as ")[1].split(",")[0])
    assert rc.solve(model, inexact, tol=tol, **options).objective == pytest.approx(
        expected, rel=1e-3, abs=tol
    )


def gambler(least_stake, goal=10):
    transitions, reward = np.zeros((goal + 1, goal // 2 + 1, goal + 1)), np.zeros((goal + 1, goal // 2 + 1))
    for capital, slot in np.ndindex(reward.shape):
        stake = min(max(slot, least_stake), capital, goal - capital)
        transitions[capital, slot, capital + stake] += 0.4
        transitions[capital, slot, capital - stake] += 0.6
        reward[capital, slot] = 0.4 * (stake > 0 and capital + stake == goal)
    return {"transitions": transitions, "reward": reward}


@pytest.mark.parametrize("least_stake", [0, 1])
@pytest.mark.parametrize("ball", [None, rc.KL(0.01)])
def test_the_gambler_is_told_to_discount(least_stake, ball):
    with pytest.raises(rc.ModelError, match="closed classes.*horizon=.*discount= close to 1"):
        rc.solve(rc.TabularMDP(**gambler(least_stake), average=True), ball)
    bold = rc.solve(rc.TabularMDP(**gambler(least_stake), discount=0.9999))
    assert bold.value(5) == pytest.approx(0.4)


@pytest.mark.parametrize("period", [None, 3])
@pytest.mark.parametrize("budget", [sweep.CHAIN_BUDGET, -1])
def test_a_gambler_on_a_grid_is_refused_too(period, budget, monkeypatch):
    monkeypatch.setattr(sweep, "CHAIN_BUDGET", budget)
    problem = rc.Problem(
        states={"capital": rc.Integers(0, 100)},
        actions={"stake": rc.Integers(0, lambda capital: min(capital, 100 - capital))},
        disturbances={"luck": rc.Finite([-1, 1])},
        dynamics=lambda capital, stake, luck: capital + stake * luck,
        reward=lambda capital, stake, luck: 1.0 if capital < 100 <= capital + stake * luck else 0.0,
        average=True,
        period=period,
    )
    with pytest.raises(rc.ModelError, match="closed classes"):
        rc.solve(problem, data=[-1, -1, -1, 1, 1])


@pytest.mark.parametrize("size", [3, 70])
def test_unconnected_classes_with_one_gain_take_the_levels_of_discounting(size):
    rng = np.random.default_rng(8)
    transitions, cost = np.zeros((2 * size, 2, 2 * size)), np.zeros((2 * size, 2))
    for part in (slice(size), slice(size, None)):
        transitions[part, :, part], cost[part] = own = random_arrays(rng, size, 2, 1)
        cost[part] -= rc.solve(
            rc.TabularMDP(transitions=own[0], cost=own[1], average=True), tol=1e-13
        ).objective
    average, limit = (
        rc.solve(rc.TabularMDP(transitions=transitions, cost=cost, **criterion))
        for criterion in ({"average": True}, {"discount": 1 - 1e-6})
    )
    assert average.objective == pytest.approx(0, abs=1e-9)
    assert np.ptp(average.node_values(0) - limit.node_values(0)) < 1e-5


def test_equally_good_places_that_reach_each_other_still_solve():
    transitions = np.stack([np.eye(8), np.roll(np.eye(8), 1, axis=1)], axis=1)  # stay, or move on
    reward = np.zeros((8, 2))
    reward[[0, 3], 0] = 1
    solution = rc.solve(rc.TabularMDP(transitions=transitions, reward=reward, average=True))
    assert solution.objective == pytest.approx(1)
    assert [solution.policy(state) for state in range(8)] == [0, 1, 1, 0, 1, 1, 1, 1]


def test_the_phases_of_a_cycle_are_one_ending():
    problem = rc.Problem(
        states={"x": rc.Integers(0, 2)},
        actions={"a": rc.Integers(0, 1)},
        disturbances={"coin": rc.Integers(0, 1)},
        dynamics=lambda x, coin: coin if x == 2 else 1 - x,
        cost=lambda x, a: x + a,
        average=True,
        period=2,
    )
    assert rc.solve(problem, data=[0, 1]).objective == pytest.approx(0.5)


def test_several_endings_are_harmless_if_nothing_is_at_stake():
    transitions = gambler(1)["transitions"]
    cost = np.tile(np.arange(2.0, 8), (11, 1))
    assert rc.solve(rc.TabularMDP(transitions=transitions, cost=cost, average=True)).objective == 2
