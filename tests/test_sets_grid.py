"""The sets that are not plain balls, on a `Problem`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import robust_control as rc
from robust_control.data.laws import Law, Laws, read_laws
from tests import oracle
from tests.conftest import COARSE, DEMAND, one_stage, shop


def newsvendor(demand):
    return rc.Problem(
        states={"x": rc.Finite([0])},
        actions={"order": rc.Interval(0, 1000)},
        disturbances={"demand": demand},
        dynamics=lambda: 0,
        cost=lambda order, demand: max(order - demand, 0) + 9 * max(demand - order, 0),
        horizon=1,
    )


@pytest.mark.parametrize("std", [0.5, 20, 100])
def test_scarfs_newsvendor_needs_no_data(std):
    solution = rc.solve(newsvendor(rc.Interval(0, 1000)), rc.Moments(403.3, std))
    assert solution.objective == pytest.approx(3 * std, rel=0.01)
    assert solution.policy(x=0) == pytest.approx(403.3 + std * 8 / 6, abs=0.25 * std)
    assert abs(solution.objective - 3 * std) <= solution.approximation_error + 1e-3 * std
    assert solution.nominal_case(x=0).mean() == pytest.approx(403.3)


def test_moments_default_to_the_data():
    problem, demand = newsvendor(rc.Interval(0, 1000)), np.random.default_rng(0).gamma(60, 5, 5000)
    assert rc.solve(problem, rc.Moments(), data=demand).objective == pytest.approx(3 * demand.std(), rel=0.01)
    assert rc.solve(problem, rc.Moments(std=7), data=demand).objective == pytest.approx(21, rel=0.01)
    moved = rc.solve(problem, rc.Moments(mean=600), data=stats.norm(300, 30))
    assert (moved.objective, moved.worst_case(x=0).mean()) == pytest.approx((90, 600), rel=0.01)


def test_each_stage_has_its_own_moments():
    problem = rc.Problem(
        states={"x": rc.Finite([0])},
        actions={"a": rc.Finite([0])},
        disturbances={"u": rc.Interval(-10, 10)},
        dynamics=lambda: 0,
        cost=lambda u: u**2,
        horizon=2,
    )
    assert rc.solve(problem, rc.Moments(), data=rc.PerStage([[0, 2], [-3, 1, 5]])).objective == pytest.approx(
        2 + 35 / 3
    )


def test_cvar_of_a_known_law():
    problem = one_stage(lambda u: u, u=rc.Interval(-8, 8))
    expected = stats.norm.pdf(stats.norm.ppf(0.95)) / 0.05
    assert rc.solve(problem, rc.CVaR(0.95), data=stats.norm()).objective == pytest.approx(expected, rel=0.005)
    best = rc.solve(problem, rc.CVaR(0.95, 0.5), data=stats.norm(), optimistic=True)
    assert best.objective == pytest.approx(-expected / 2, rel=0.005)


WHOLE = np.rint(DEMAND / 5).clip(max=10)
WHOLE_SHOP = shop(
    states={"stock": rc.Integers(0, 20)},
    actions={"order": rc.Integers(0, lambda stock: 20 - stock)},
    disturbances={"demand": rc.Integers(0, 10)},
)
SETS = [
    rc.CVaR(0.8, 0.5),
    rc.Moments(),
    rc.Moments(7.5, 1),
    rc.ProbabilityBounds(0, np.linspace(0, 0.3, 11)),
    rc.ProbabilityBounds(confidence=0.9),
    rc.TotalVariation(0.2, weights=np.linspace(1, 3, 11)),
]


@pytest.mark.parametrize("own", SETS, ids=repr)
def test_values_are_a_fixed_point_and_survive_pruning_and_saving(own, tmp_path):
    solution, stocks = rc.solve(WHOLE_SHOP, own, data=WHOLE), np.arange(21)
    values = solution.value(stock=stocks)
    assert rc.solve(WHOLE_SHOP, own, data=WHOLE, prune=False).value(stock=stocks) == pytest.approx(values)
    solution.save(path := tmp_path / "set.nc")
    loaded = rc.load(path, WHOLE_SHOP)
    assert loaded.action_values(stock=3).values == pytest.approx(
        solution.action_values(stock=3).values, nan_ok=True
    )
    assert repr(loaded) == repr(solution) and "nan" not in repr(solution)
    demand, counts = np.arange(11), np.bincount(WHOLE.astype(int), minlength=11)
    if own.confidence:
        lower = np.nan_to_num(stats.beta.ppf(0.05 / 11, counts, 61 - counts))
        own = rc.ProbabilityBounds(lower, stats.beta.isf(0.05 / 11, counts + 1, 60 - counts))
    costs = (
        2 * order + 1.5 + 8 * (demand - 3 - order).clip(0) + 0.95 * values[(3 + order - demand).clip(0)]
        for order in range(18)
    )
    assert min(own.worst_case(z, counts / 60).value for z in costs) == pytest.approx(values[3])


def test_numbers_follow_the_order_or_the_labels_of_the_values():
    problem, costs = one_stage(lambda u: u, u=rc.Finite([3, 1, 2])), np.array([3.0, 1, 2])
    forms = [([0.2, 0, 0.1], [0.7, 0.5, 0.6]), ({2: 0.1, 3: 0.2}, {1: 0.5, 2: 0.6, 3: 0.7})]
    forms += [([0.2, 0, 0.1], pd.Series([0.7, 0.5, 0.6]))]
    forms += [(pd.Series({1: 0, 2: 0.1, 3: 0.2}), pd.Series({2: 0.6, 3: 0.7, 1: 0.5}))]
    for lower, upper in forms:
        bounds = rc.ProbabilityBounds(lower, upper)
        assert rc.solve(problem, bounds).objective == pytest.approx(2.7)
        assert rc.solve(problem, bounds, data=[1, 1], optimistic=True).objective == pytest.approx(1.7)
    expected = oracle.weighted_variation_value(costs, np.array([0, 1.0, 0]), np.array([9, 1, 2]), 0.6)
    for weights in ([9, 1, 2], {1: 1, 2: 2, 3: 9}):
        assert rc.solve(
            problem, rc.TotalVariation(0.6, weights=weights), data=[1]
        ).objective == pytest.approx(expected)


def test_bounds_on_two_disturbances_and_on_labels():
    problem = one_stage(
        lambda sky, n: n * (3 if sky == "wet" else 1), sky=rc.Finite(["wet", "dry"]), n=rc.Integers(1, 3)
    )
    upper = np.array([[0.1, 0.2, 0.3], [1, 1, 0]])
    labelled = xr.DataArray(upper, {"sky": ["wet", "dry"], "n": [1, 2, 3]}).sortby("sky").T
    by_key = {("wet", 1): 0.1, ("wet", 2): 0.2, ("wet", 3): 0.3, ("dry", 2): 1}
    for form in (upper, labelled, by_key):
        assert rc.solve(problem, rc.ProbabilityBounds(0, form)).objective == pytest.approx(
            2.7 + 1.2 + 0.3 + 0.8
        )


def test_three_axes_of_bounds_may_be_a_vectors():
    problem = one_stage(lambda coins: coins.sum(), coins=rc.Integers(0, 1, size=3))
    assert rc.solve(problem, rc.ProbabilityBounds(0, np.full((2, 2, 2), 0.25))).objective == pytest.approx(
        2.25
    )


def test_certified_bounds_use_each_stages_own_counts():
    problem = one_stage(lambda coin: coin, coin=rc.Integers(0, 1)).replace(horizon=2)
    solution = rc.solve(problem, rc.ProbabilityBounds(confidence=0.9), data=rc.PerStage([[0] * 4, [0] * 9]))
    assert solution.objective == pytest.approx(2 - 0.025 ** (1 / 4) - 0.025 ** (1 / 9))


def test_a_users_set_acts_without_a_radius():
    class Dearest(rc.AmbiguitySet):
        def worst_law(self, costs, weights, points, row):
            assert row is None
            return np.arange(len(costs)) == costs.argmax()

    solution = rc.solve(one_stage(lambda u: u, u=rc.Interval(0, 7)), Dearest(), data=[1, 2])
    assert solution.objective == 7 and np.isnan(solution.radius)


def test_standard_errors_match_their_closed_forms():
    samples = np.random.default_rng(1).normal(size=2000)
    problem = one_stage(lambda u: u, u=rc.Interval(-8, 8))
    excess = np.maximum(samples - np.quantile(samples, 0.8), 0) / 0.2
    found = rc.confidence_interval(rc.solve(problem, rc.CVaR(0.8), data=samples))
    assert found.standard_error == pytest.approx(excess.std() / np.sqrt(2000), rel=0.02)
    squares = one_stage(lambda u: u**2, u=rc.Interval(-8, 8))
    found = rc.confidence_interval(rc.solve(squares, rc.Moments(), data=samples))
    assert found.standard_error == pytest.approx((samples**2).std() / np.sqrt(2000), rel=0.02)
    with pytest.raises(rc.ModelError, match=r"CVaR\(level=0.99\) needs .* samples"):
        rc.confidence_interval(rc.solve(problem, rc.CVaR(0.99), data=samples[:100]))


@dataclass(frozen=True, eq=False)
class Estimated(Law):
    """Weights and a sample size, without the samples."""

    @property
    def size(self):
        return len(WHOLE)


def test_a_law_with_only_a_sample_size_serves_all_but_finite_sample_promises():
    laws = Laws((Estimated(read_laws(WHOLE, WHOLE_SHOP).laws[0].source),))
    for ball in (rc.KL(lambda n: 1 / n), rc.Burg(confidence=0.9, bound="asymptotic")):
        found, expected = (rc.solve(WHOLE_SHOP, ball, data=data) for data in (laws, WHOLE))
        assert (found.radius, found.objective) == (expected.radius, expected.objective)
        assert rc.confidence_interval(found).low == rc.confidence_interval(expected).low
    for own in (rc.Wasserstein(confidence=0.9), rc.ProbabilityBounds(confidence=0.9)):
        with pytest.raises(rc.ModelError, match="finite-sample promise only from the independent samples"):
            rc.solve(WHOLE_SHOP, own, data=laws)


@pytest.mark.parametrize(
    ("problem", "own", "data", "message"),
    [
        (shop(), rc.ProbabilityBounds(0, [1, 1]), None, "'demand' is an Interval"),
        (shop(), rc.ProbabilityBounds(confidence=0.9), DEMAND, "'demand' is an Interval"),
        (shop(), rc.TotalVariation(0.1, weights=[1, 2]), DEMAND, "Integers or Finite"),
        (shop(), rc.Moments(150, 5), None, "mean 150, outside"),
        (shop(), rc.Moments(mean=20), None, "needs data="),
        (WHOLE_SHOP, rc.Moments(2.5, 0.1), None, "nearest points are 2 and 3"),
        (WHOLE_SHOP, rc.Moments(std=0.1), [2, 3], "nearest points are 2 and 3"),
        (WHOLE_SHOP, rc.ProbabilityBounds(0, [1, 1]), None, "has 11 values"),
        (WHOLE_SHOP, rc.ProbabilityBounds(0, {12: 1}), None, "outside Integers"),
        (WHOLE_SHOP, rc.ProbabilityBounds(0, {1: 0.5}), WHOLE, "sum to 0.5"),
        (WHOLE_SHOP, rc.TotalVariation(0.1, weights={0: 1}), WHOLE, "no positive number for demand=1"),
        (
            one_stage(lambda u, v: u, u=rc.Interval(0, 1), v=rc.Interval(0, 1)),
            rc.Moments(),
            [[0, 0]],
            "one dist",
        ),
        (one_stage(lambda u: 0, u=rc.Finite(["a", "b"])), rc.Moments(), ["a"], "has labels"),
    ],
)
def test_a_set_that_does_not_fit_is_explained(problem, own, data, message):
    with pytest.raises(rc.ModelError, match=message):
        rc.solve(
            problem,
            own,
            data=data,
            grid=COARSE if "stock" in problem.states and problem is not WHOLE_SHOP else None,
        )


def test_studies_take_sets_without_a_radius():
    problem, truth = one_stage(lambda u: u, u=rc.Interval(0, 1)), stats.uniform()
    study = rc.studies.normality(
        problem, [rc.CVaR(0.5), rc.Moments()], truth=truth, sizes=[200], trials=3, rng=0
    )
    assert study.true_value.values == pytest.approx([0.75, 0.5], abs=1e-3)
    with pytest.raises(rc.ModelError, match="changes with the data"):
        rc.studies.normality(problem, [rc.ProbabilityBounds(confidence=0.9)], truth=truth, sizes=[20])
