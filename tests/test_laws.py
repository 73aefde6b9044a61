"""Data as laws: merging, known distributions, and mixtures between the knots of a Conditional."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import optimize, signal, stats

import robust_control as rc
from robust_control.data.laws import Law, Laws, read_law, read_laws
from robust_control.data.splits import Split
from tests.conftest import one_stage

LINE = {"u": rc.Interval(-1e6, 1e6)}
FIVE = dict.fromkeys("abcde", rc.Interval(0, 100))
NEW_STYLE = pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy 1.16")


def plus(x):
    return np.maximum(x, 0)


def expect(law, cost):
    return law.weights @ cost(*law.points.T)


def normal_excess(z):
    """E (Z − z)₊ for a standard normal Z."""
    return stats.norm.pdf(z) - z * stats.norm.sf(z)


def five_excesses(*columns):
    return sum(plus(column - 65) for column in columns)


def test_few_samples_stay_as_they_are():
    samples = np.random.default_rng(0).normal(50, 5, (1024, 5))
    law = read_law(np.tile(samples, (2, 1)), FIVE)
    assert (law.exact, law.finest, law.size) == (True, 1024, 2048)
    assert law.points.tolist() == sorted(samples.tolist())
    assert not law.merged(1023).exact


def test_a_long_tail_survives_merging():
    samples = np.random.default_rng(0).lognormal(0, 2, 100_000)
    problem = one_stage(lambda u: max(u - 2000, 0), **LINE)
    assert rc.solve(problem, data=samples).objective == pytest.approx(plus(samples - 2000).mean(), rel=1e-3)


@pytest.mark.parametrize(("count", "tolerance"), [(40, 5e-3), (160, 4e-4), (640, 3e-5)])
def test_the_error_at_a_kink_falls_with_the_square_of_the_count(count, tolerance):
    samples = np.random.default_rng(0).gamma(6, 4, 50_000)
    law = read_law(samples, LINE).merged(count)
    for kink in range(5, 70, 3):
        error = law.weights @ plus(law.points[:, 0] - kink) - plus(samples - kink).mean()
        assert abs(error) < tolerance * samples.std()


def test_a_large_divergence_ball_finds_the_extremes():
    samples = np.random.default_rng(0).exponential(1, 20_000)
    dual = optimize.minimize_scalar(
        lambda a: a * (7 + np.log(np.mean(np.exp(samples / a)))), bounds=(0.1, 10), method="bounded"
    )
    found = rc.solve(one_stage(lambda u: u, **LINE), rc.KL(7), data=samples).objective
    assert found == pytest.approx(dual.fun, rel=1e-4)


def test_a_wide_space_and_a_wide_integer_column_keep_the_spread():
    rng = np.random.default_rng(0)
    units, price = rng.poisson(1200, 5000), rng.normal(50, 10, 5000)
    law = read_law(np.c_[units, price], {"units": rc.Integers(0, 5000), "price": rc.Interval(-500, 3000)})
    assert len(law.points) <= 1024
    for kink in (30, 60):
        found = law.weights @ (law.points[:, 0] * plus(law.points[:, 1] - kink))
        assert found == pytest.approx(np.mean(units * plus(price - kink)), rel=3e-3)


@pytest.mark.parametrize("size", [5000, 50_000])
def test_five_variables_keep_their_tails_and_covariances(size):
    samples = np.random.default_rng(0).normal(50, 10, (size, 5)).clip(0, 100)
    law = read_law(samples, FIVE)
    assert expect(law, five_excesses) == pytest.approx(five_excesses(*samples.T).mean(), rel=0.01)
    assert np.cov(law.points.T, aweights=law.weights, ddof=0) == pytest.approx(np.cov(samples.T, ddof=0))


def random_column(rng, size):
    kind = rng.integers(8)
    if kind == 0:
        return rng.poisson(rng.choice([0.05, 3, 1000]), size), rc.Integers(0, 5000)
    if kind == 1:
        return rng.choice(list("abc"), size, p=[0.6, 0.01, 0.39]), rc.Finite(list("abc"))
    values = [
        rng.normal(1e6, 1e-3, size),
        rng.lognormal(0, 3, size),
        plus(rng.normal(size=size)),
        rng.random(size) * 1e-30,
        rng.normal(size=size).round(1),
        np.full(size, 0.1),
    ][kind - 2]
    return values, rc.Interval(values.min(), values.max())


@pytest.mark.parametrize("seed", range(60))
def test_any_data_merge_to_a_law_on_their_own_range(seed):
    rng = np.random.default_rng(seed)
    size, names = rng.choice([12, 300, 3000]), "abcdefghijkl"[: rng.choice([1, 1, 2, 3, 12])]
    columns, spaces = zip(*(random_column(rng, size) for _ in names), strict=True)
    data, spaces = dict(zip(names, columns, strict=True)), dict(zip(names, spaces, strict=True))
    if seed % 3 == 0:
        data = rc.Empirical(data, 10 ** -rng.uniform(0, rng.choice([1, 30, 300]), size))
    law = read_law(data, spaces)
    full = law.merged(law.finest)
    assert full.exact
    for count in (8, 9, 50, 299):
        points, weights = law.merged(count).points, law.merged(count).weights
        assert len(points) <= count
        assert np.array_equal(points, np.unique(points, axis=0))
        assert weights.min() > 0
        assert weights.sum() == pytest.approx(1, abs=1e-12)
        assert np.array_equal(points, read_law(data, spaces).merged(8).merged(count).points)
        if len(names) > 1 or not spaces["a"].continuous:
            assert set(map(tuple, points)) <= set(map(tuple, full.points))
        if count >= 4 * len(names):
            assert np.array_equal(np.ptp(points, axis=0), np.ptp(full.points, axis=0))
        if len(names) == 1 or (count, size) == (299, 3000):
            shift = weights @ (points - points[0]) - full.weights @ (full.points - points[0])
            assert (np.abs(shift) <= 1e-6 * np.ptp(full.points, axis=0)).all()


def test_discrete_samples_are_exact_until_merged():
    law = read_law(12 * np.arange(3000), {"k": rc.Integers(0, 10**5)})
    assert (law.exact, len(law.points)) == (True, 3000)
    assert not (law.merged(40).points % 12).any()
    assert expect(law.merged(40), lambda k: k**2) == pytest.approx(expect(law, lambda k: k**2), rel=1e-4)


def test_a_weighted_law_is_drawn_from_as_given():
    points = np.append(np.linspace(0, 1, 2000), 1000)
    weights = np.append(np.full(2000, 0.9995 / 2000), 0.0005)
    draws = read_law(rc.Empirical(points, weights), LINE).merged(8).draw(np.random.default_rng(0), 400_000)
    assert np.isin(draws, points).all()
    assert np.mean(draws == 1000) == pytest.approx(0.0005, rel=0.25)


@pytest.mark.parametrize("data", [[stats.norm(50, 10)] * 5, stats.multivariate_normal([50] * 5, 100)])
def test_five_known_normals(data):
    law = read_law(data, FIVE)
    assert not law.exact
    assert expect(law, five_excesses) == pytest.approx(50 * normal_excess(1.5), rel=0.01)
    finest, spread = law.merged(law.finest), 10 * np.sqrt(5)
    assert expect(finest, five_excesses) == pytest.approx(50 * normal_excess(1.5), rel=5e-4)
    total = expect(finest, lambda *x: plus(sum(x) - 280))
    assert total == pytest.approx(spread * normal_excess(30 / spread), rel=0.01)


def test_a_correlated_normal_on_very_different_scales():
    covariance = np.array([[1e-4, 0.8], [0.8, 1e4]])
    law = read_law(stats.multivariate_normal([0, 0], covariance), dict.fromkeys("uv", LINE["u"]))
    assert np.cov(law.points.T, aweights=law.weights, ddof=0) == pytest.approx(covariance, rel=1e-5)


def test_a_known_density_converges_far_into_its_tail():
    law, right = read_law(stats.norm(), LINE), normal_excess(4.5)
    assert expect(law.merged(40), lambda u: plus(u - 1)) == pytest.approx(normal_excess(1), rel=0.01)
    assert expect(law.merged(law.finest), lambda u: plus(u - 4.5)) == pytest.approx(right, rel=1e-3)


@NEW_STYLE
@pytest.mark.parametrize(
    ("make", "square"),
    [
        (
            lambda: stats.truncate(stats.Normal(mu=5, sigma=3), 0, 10),
            stats.truncnorm(-5 / 3, 5 / 3, 5, 3).moment(2),
        ),
        (lambda: -2 * stats.Normal() + 3, 13),
        (lambda: stats.exp(stats.Normal() / 2), np.exp(0.5)),
        (lambda: stats.abs(stats.Normal()), 1),
        (lambda: stats.Mixture([stats.Normal(), stats.Normal(mu=20)], weights=[0.9, 0.1]), 41),
        (lambda: stats.Binomial(n=10, p=0.3), 11.1),
        (lambda: stats.make_distribution(stats.poisson)(mu=3), 12),
    ],
)
def test_new_style_distributions(make, square):
    problem = one_stage(lambda u: u**2, u=rc.Interval(-50, 50))
    assert rc.solve(problem, data=make()).objective == pytest.approx(square, rel=1e-3)
    draws = read_law(make(), problem.disturbances).draw(np.random.default_rng(0), 4000)
    assert np.mean(draws**2) == pytest.approx(square, rel=0.15)


@NEW_STYLE
def test_misplaced_distributions_are_named():
    plane = dict.fromkeys("uv", LINE["u"])
    with pytest.raises(rc.ModelError, match="Freeze"):
        read_law(stats.Normal, LINE)
    with pytest.raises(rc.ModelError, match="one distribution for each"):
        read_law(stats.Normal(), plane)
    with pytest.raises(rc.ModelError, match="of one variable"):
        read_law([stats.norm(), stats.multivariate_normal([0, 0])], plane)


def test_one_discrete_law_keeps_its_tiny_weights():
    law = read_law(stats.poisson(6), {"k": rc.Integers(0, 100)})
    assert law.exact
    assert law.weights == pytest.approx(stats.poisson(6).pmf(np.arange(101)), rel=1e-12, abs=0)


def test_independent_discrete_laws_drop_only_what_has_no_weight():
    marginals = [stats.poisson(mean) for mean in (3, 4, 3, 2)]
    law = read_law(marginals, dict.fromkeys("abcd", rc.Integers(0, 20)))
    held = np.prod([m.pmf(x) / m.cdf(20) for m, x in zip(marginals, law.points.T, strict=True)], axis=0)
    assert 0 < 1 - held.sum() < 1.01e-9
    assert len(law.points) < 21**4 / 3 and not law.exact
    assert len(law.merged(100_000).points) == 100_000
    assert law.finest == 21**4 and law.merged(law.finest).exact
    shortage = marginals[0].expect(lambda k: plus(k - 8))
    assert expect(law.merged(1000), lambda a, *_: plus(a - 8)) == pytest.approx(shortage, rel=0.01)


def test_ten_discrete_laws_are_not_multiplied_out():
    law = read_law([stats.poisson(3)] * 10, dict.fromkeys("abcdefghij", rc.Integers(0, 20)))
    assert len(law.points) <= 1024 and not (law.points % 1).any()
    right = 10 * stats.poisson(3).expect(lambda k: plus(k - 6))
    assert expect(law, lambda *x: plus(np.array(x) - 6).sum(axis=0)) == pytest.approx(right, rel=0.01)


@pytest.mark.parametrize(
    "data",
    [
        np.random.default_rng(0).normal(size=3000),
        rc.Empirical(stats.norm.ppf(np.linspace(0.001, 0.999, 5000)), np.linspace(1, 2, 5000)),
        stats.norm(),
    ],
)
def test_a_restored_law_has_its_points_and_can_be_refined(data):
    law = read_law(data, LINE).merged(16)
    for restored in (Law.from_arrays(law.arrays(), LINE), pickle.loads(pickle.dumps(law))):
        assert np.array_equal(restored.points, law.points) and np.array_equal(restored.weights, law.weights)
        assert (restored.size, restored.exact) == (law.size, False)
        finer = [expect(each.merged(2000), lambda u: plus(u - 1)) for each in (restored, law)]
        assert finer[0] == pytest.approx(finer[1], rel=1e-4)


def conditional(samples, on, bins, **criterion):
    states = {name: rc.Integers(0, 1) if name == "k" else rc.Interval(-50, 50) for name in on if name != "t"}
    problem = rc.Problem(
        states=states,
        actions=rc.Finite([0]),
        disturbances=LINE,
        dynamics=lambda u: (u,) * len(states),
        cost=lambda u: u,
        discount=0.9,
        **criterion,
    )
    return read_laws(rc.Conditional(samples, on=on, bins=bins), problem)


def share_matrix(laws, values):
    indices, shares = laws.mixture(values[:, None], 0)
    matrix = np.zeros((len(values), len(laws.laws)))
    np.add.at(matrix, (np.arange(len(values))[:, None], indices), shares)
    return matrix


@pytest.mark.parametrize("seed", range(40))
def test_the_long_run_law_is_that_of_the_series(seed):
    rng = np.random.default_rng(seed)
    size, bins = rng.choice([5, 40, 2000]), rng.choice([1, 2, 3, 10, 50])
    series = signal.lfilter([1], [1, -0.9], rng.normal(size=size))
    series = [series, series.clip(0, 3), series.round(), np.where(abs(series) < 1, 0, series)][seed % 4]
    last = np.roll(series, 1)
    laws = conditional(series, {"x": last}, bins)
    knots, counts = laws.splits[0].knots, np.array([law.size for law in laws.laws])
    assert share_matrix(laws, last).sum(axis=0) == pytest.approx(counts)
    assert np.array_equal(laws.groups(knots[:, None], 0), np.arange(len(knots)))
    chain = np.array([law.weights @ share_matrix(laws, law.points[:, 0]) for law in laws.laws])
    assert counts @ chain == pytest.approx(counts, rel=1e-4)
    if size == 2000 and seed % 4 == 0:
        assert counts == pytest.approx(np.full(bins, size / bins), rel=0.35)


@pytest.mark.parametrize("bins", [3, 10])
def test_a_short_series_that_ends_far_from_its_start_keeps_its_law(bins):
    series = np.random.default_rng(0).normal(0.2, 1, 61).cumsum()
    laws = conditional(series[1:], {"x": series[:-1]}, bins)
    assert share_matrix(laws, series[1:]).sum(axis=0) == pytest.approx([law.size for law in laws.laws])


def test_mixtures_of_several_splits():
    rng = np.random.default_rng(0)
    on = {"x": rng.random(3000), "t": np.arange(3000) % 2, "k": rng.integers(2, size=3000)}
    laws = conditional(rng.random(3000), on | {"y": rng.random(3000)}, 3, period=2)
    x, y = laws.splits[0].at(1).knots, laws.splits[3].at(1).knots
    states = np.array([[0.75 * x[0] + 0.25 * x[1], 1, 0.5 * y[1] + 0.5 * y[2]], [-50, 1, 50]])
    indices, shares = laws.mixture(states, 1)
    corners = [np.ravel_multi_index((1, i, 1, j), (2, 3, 2, 3)) for i in (0, 1) for j in (1, 2)]
    assert indices.tolist() == [corners, corners]
    assert shares == pytest.approx(np.array([[0.375, 0.375, 0.125, 0.125], [0, 1, 0, 0]]))


def test_bins_without_knots_are_not_mixed():
    laws = Laws((read_law([1], LINE), read_law([2], LINE)), (Split("x", 0, np.array([0.5]), True),))
    indices, shares = laws.mixture(np.array([[0.5], [0.51]]), 0)
    assert (indices.tolist(), shares.tolist()) == ([[0], [1]], [[1], [1]])


def test_luck_follows_the_mixture_and_is_shared():
    last = np.linspace(0, 1, 400)
    laws, runs = conditional(last, {"x": last}, 4), 40_000
    luck, knots = laws.luck(0, runs, np.random.default_rng(0)), laws.splits[0].knots
    low, high, between = (
        luck(np.full((runs, 1), x)) for x in (knots[1], knots[2], 0.7 * knots[1] + 0.3 * knots[2])
    )
    assert np.array_equal(np.unique(low), laws.laws[1].points[:, 0])
    assert ((between == low) | (between == high)).all()
    assert np.mean(between == high) == pytest.approx(0.3, abs=0.01)


def test_luck_with_one_law_is_its_draws():
    law = read_law(np.arange(50), LINE)
    luck = Laws((law,)).luck(0, 9, np.random.default_rng(0))
    assert np.array_equal(luck(np.zeros((9, 1))), law.draw(np.random.default_rng(0), 9))


def test_luck_needs_no_memory_for_each_group():
    rng = np.random.default_rng(0)
    laws, states = conditional(rng.random(5000), {"x": rng.random(5000)}, 1000), rng.random((20_000, 1))
    tracemalloc.start()
    laws.luck(0, len(states), rng)(states)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * len(states)
