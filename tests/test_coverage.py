"""Statements from data hold as often as they claim, or are refused."""

import numpy as np
import pytest
from scipy import signal, stats

import robust_control as rc
from robust_control.radii.patterns import find_pattern
from robust_control.statistics.small_samples import Spread
from tests.conftest import DEMAND, one_stage

MEAN = one_stage(lambda u: u, u=rc.Interval(-100, 100))
CERTIFIED = rc.Wasserstein(confidence=0.9)


def autoregressive(rng, correlation, size):
    return signal.lfilter([1], [1, -correlation], rng.normal(size=size + 50))[50:]


def share_refused(draw, trials, groups=None):
    rng = np.random.default_rng(0)
    found = [find_pattern(np.atleast_2d(draw(rng)).astype(float), 0.009, groups) for _ in range(trials)]
    return np.mean([pattern is not None for pattern in found])


def test_short_correlated_series_are_refused():
    assert share_refused(lambda rng: autoregressive(rng, 0.7, 40), 200) >= 0.92


@pytest.mark.parametrize(
    ("draw", "groups"),
    [
        (lambda rng: rng.normal(size=24), None),
        (lambda rng: rng.standard_cauchy(60), None),
        (lambda rng: rng.random(100) < 0.03, None),
        (lambda rng: rng.integers(3, size=(20, 15)), None),
        (lambda rng: rng.exponential(np.arange(72) % 24 + 1), np.arange(72) % 24),
    ],
    ids=["normal", "heavy tails", "rare events", "many labelled series", "small groups"],
)
def test_independent_samples_are_rarely_refused(draw, groups):
    assert share_refused(draw, 400, groups) <= stats.binom.isf(0.02, 400, 0.01) / 400


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda rng: autoregressive(rng, 0.7, 60), "consecutive values have correlation 0"),
        (lambda rng: np.diff(rng.normal(size=200)), "correlation -0"),
        (lambda rng: rng.normal(size=140) + np.resize([2, -2, 0, 0, 0, 0, 0], 140), "every 7"),
        (lambda rng: rng.normal(size=600) + np.resize(rng.normal(size=53), 600), "53 apart"),
        (lambda rng: rng.normal(size=1000) + np.linspace(0, 0.6, 1000), "values drift"),
        (lambda rng: rng.normal(size=400) * np.exp(autoregressive(rng, 0.9, 400) / 3), "spread"),
        (lambda rng: rng.normal(size=20_000) + rng.normal(0, 0.2, 400).repeat(50), "blocks"),
    ],
)
def test_patterns_are_named_and_can_be_overruled(draw, message):
    samples = draw(np.random.default_rng(1))
    with pytest.raises(rc.ModelError, match=message):
        rc.solve(MEAN, CERTIFIED, data=samples)
    with pytest.raises(rc.ModelError, match=message):
        rc.confidence_interval(rc.solve(MEAN, data=samples))
    solution = rc.solve(MEAN, CERTIFIED, data=rc.Empirical(samples, independent=True))
    assert rc.confidence_interval(solution).standard_error > 0


def test_a_negligible_correlation_passes():
    assert rc.solve(MEAN, CERTIFIED, data=autoregressive(np.random.default_rng(0), 0.05, 200_000)).guarantee


def test_groups_explain_a_season_but_not_what_is_left():
    rng, weekly, on = np.random.default_rng(0), MEAN.replace(horizon=7), {"t": np.arange(210) % 7}
    season, lasting = 5 * on["t"], autoregressive(rng, 0.6, 210)
    assert rc.solve(weekly, CERTIFIED, data=rc.Conditional(season + rng.normal(size=210), on)).guarantee
    with pytest.raises(rc.ModelError, match=r"Conditional\(samples, on, independent=True"):
        rc.solve(weekly, CERTIFIED, data=rc.Conditional(season + lasting, on))
    assert rc.solve(weekly, CERTIFIED, data=rc.Conditional(season + lasting, on, independent=True)).guarantee


def test_one_dependent_stage_among_many_is_found():
    rng, staged = np.random.default_rng(0), MEAN.replace(horizon=30)
    others = [rng.normal(size=40 + t) for t in range(29)]
    with pytest.raises(rc.ModelError, match="independent"):
        rc.solve(staged, CERTIFIED, data=rc.PerStage([*others, np.sort(DEMAND)]))
    vouched = rc.Empirical(np.sort(DEMAND), independent=True)
    assert rc.solve(staged, CERTIFIED, data=rc.PerStage([*others, vouched])).guarantee


def test_an_unlucky_draw_does_not_stop_a_study():
    settings = {"truth": stats.norm(), "rng": 0}
    trials = (rc.studies.trial_data(MEAN, size=24, trial=trial, **settings)[1] for trial in range(1000))
    unlucky = next(k for k, data in enumerate(trials) if find_pattern(np.atleast_2d(data), 0.009))
    study = rc.studies.normality(MEAN, [None], sizes=[24], trials=unlucky + 1, **settings)
    assert study["refused"] == 0


def test_symmetric_samples_get_students_interval():
    half = np.linspace(0.5, 3, 6)
    samples = np.append(half, -half)
    interval = rc.confidence_interval(rc.solve(MEAN, data=rc.Empirical(samples, independent=True)))
    assert (interval.low, interval.high) == pytest.approx(stats.t.interval(0.95, 11, 0, stats.sem(samples)))


def test_skewed_samples_get_halls_end_whether_costs_or_counts():
    values, counts = np.array([0.0, 1, 5]), np.array([20, 7, 3])
    samples = values.repeat(counts)
    mdp = rc.TabularMDP(
        counts=np.tile(counts, (3, 1, 1)), reward=np.zeros((3, 1)), terminal=values, horizon=1, initial=0
    )
    for solution in (rc.solve(MEAN, data=rc.Empirical(samples, independent=True)), rc.solve(mdp)):
        end = (samples.mean() - rc.confidence_interval(solution).high) / stats.sem(samples)
        g = stats.skew(samples) / np.sqrt(30)
        assert end + g * end**2 / 3 + g**2 * end**3 / 27 + g / 6 == pytest.approx(stats.t.ppf(0.025, 29))


@pytest.mark.parametrize(("size", "least"), [(10, 0.90), (30, 0.93)])
def test_exponential_means_are_covered(size, least):
    covered = []
    for samples in np.random.default_rng(0).exponential(size=(3000, size)):
        spread = Spread.of((samples - samples.mean()) / size, np.ones(size), np.zeros(size, dtype=int))
        below, above = spread.error_range(0.025)
        covered.append(below <= samples.mean() - 1 <= above)
    assert least <= np.mean(covered) <= 0.97


def test_large_samples_keep_the_normal_width():
    solution = rc.solve(MEAN, rc.KL(0.01), data=np.random.default_rng(0).exponential(size=5000))
    interval = rc.confidence_interval(solution)
    assert interval.high - interval.low == pytest.approx(3.92 * interval.standard_error, rel=0.005)


def test_biases_that_add_up_over_rows_are_covered():
    mdp = rc.problems.random_mdp(states=600, actions=1, successors=10, support="nominal")
    study = rc.studies.normality(mdp, [rc.KL(0.3)], sizes=[10], trials=40, rng=0)
    assert (np.abs(study["z_score"]) < 1.96).mean() < 0.8
    assert study["coverage"] >= 0.92


def chain(counts, **options):
    return rc.TabularMDP(counts=counts, reward=[[1], [0]], discount=0.9, initial=0, **options)


@pytest.mark.parametrize(
    ("model", "ball", "data", "message"),
    [
        (MEAN, None, DEMAND[:9], "needs 10 samples .* has 9"),
        (MEAN, rc.TotalVariation(0.1), DEMAND[:19], "needs 20 samples .* has 19"),
        (MEAN, rc.KL(0.05), DEMAND[:10], "needs 25 samples .* has 10"),
        (MEAN, rc.PearsonChiSquared(1), DEMAND, "needs 160 samples"),
        (MEAN.replace(horizon=2), None, rc.PerStage([DEMAND, DEMAND[:1]]), "has 1"),
        (MEAN, None, [0.1] * 30, "does not vary"),
        (chain([[[30, 0]], [[0, 30]]]), None, None, "does not vary"),
        (chain([[[2, 1]], [[0, 300]]]), None, None, "10 counts for state 0, action 0"),
    ],
)
def test_thin_samples_are_refused(model, ball, data, message):
    solution = rc.solve(model, ball, data=data)
    with pytest.raises(rc.ModelError, match=message):
        rc.confidence_interval(solution)


@pytest.mark.parametrize("visits", [0, 1])
def test_a_certain_transition_needs_no_counts(visits):
    support = np.array([[[1, 1]], [[0, 1]]])
    few, many = (
        rc.confidence_interval(rc.solve(chain([[[30, 10]], [[0, count]]], support=support), rc.KL(0.01)))
        for count in (visits, 1000)
    )
    assert (few.low, few.high) == pytest.approx((many.low, many.high))


def test_a_study_counts_coverage_among_the_intervals_given():
    rare = stats.bernoulli(0.05)
    coin = one_stage(lambda u: u, u=rc.Integers(0, 1))
    study = rc.studies.normality(coin, [None], truth=rare, sizes=[5, 20], trials=60, rng=0)
    assert study["refused"].values[0].tolist() == [1, (study["robust_value"][0, 1] == 0).mean()]
    assert 0.2 < study["refused"][0, 1] < 0.6
    assert np.isnan(study["coverage"][0, 0])
    assert study["coverage"][0, 1] >= 0.9
    assert rc.plot.normality(study)[0].texts[0].get_text() == "100% refused"
