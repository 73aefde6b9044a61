import pickle

import numpy as np
import pytest

import robust_control as rc
from tests.oracle import FAMILIES, LINEAR, worst_value

Z, P, POINTS = np.array([3.0, -1, 4, 1, 6]), np.array([0.1, 0.4, 0.3, 0.2, 0]), [0, 0.1, 0.5, 0.6, 2]
REFERENCE = {
    "tv": (1.65, 3.05, 5.6),
    "kl": (1.979621, 2.790051, 3.748091),
    "burg": (1.977791, 2.784262, 4.144680),
    "hellinger": (2.253473, 3.270267, 4.716469),
    "pearson": (1.780104, 2.373546, 3.220417),
    "neyman": (1.780543, 2.461969, 3.543034),
    "w1": (3.2, 4.030769, 4.813333),
    "w2": (2.3, 3.876667, 4.541333),
    "prokhorov": (1.65, 4.25, 5.6),
    "lipschitz": (3.35, 4.373077, 5.84),
}
every_ball = pytest.mark.parametrize("name", FAMILIES)


def random_case(rng, most=9):
    count, dimension = rng.integers(1, most), rng.integers(1, 4)
    z = rng.integers(-2, 3, count).astype(float) if rng.random() < 0.4 else rng.normal(size=count)
    p = (0.05 + rng.random(count)) * (rng.random(count) < 0.7)
    p[rng.integers(count)] += 0.1
    return z, p / p.sum(), rng.random((count, dimension)) * 2


@pytest.mark.parametrize("name", REFERENCE)
def test_reference_values(name):
    values = [FAMILIES[name].with_radius(r).worst_case(Z, P, POINTS).value for r in (0.05, 0.25, 0.8)]
    assert values == pytest.approx(REFERENCE[name], abs=1e-6)


@every_ball
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_matches_a_convex_solver(name):
    rng = np.random.default_rng(1)
    for _ in range(30):
        z, p, points = random_case(rng)
        radius = rng.choice([0.003, 0.05, 0.3, 0.9, 2.5, 8])
        ball, metric = FAMILIES[name].with_radius(radius), "euclidean"
        if name in ("w1", "w2"):
            metric = rng.choice(["euclidean", "cityblock", "chebyshev"])
            ball = rc.Wasserstein(radius, ball.order, metric=metric)
        expected = worst_value(name, z, p, points, radius, metric)
        assert ball.worst_case(z, p, points).value == pytest.approx(
            expected, abs=1e-6 if name in LINEAR else 2e-4
        )


@every_ball
def test_the_law_is_feasible_and_attains_the_value(name):
    rng = np.random.default_rng(2)
    for _ in range(300):
        z, p, points = random_case(rng, 30)
        radius = rng.choice([0, 10 ** rng.uniform(-9, 3), 10 ** rng.uniform(-2, 0.5), 1e9])
        ball = FAMILIES[name].with_radius(radius)
        worst = ball.worst_case(z, p, points)
        assert worst.weights.min() >= 0
        assert worst.weights.sum() == pytest.approx(1, abs=1e-13)
        assert worst.weights @ z == pytest.approx(worst.value, abs=1e-12)
        assert worst.value >= p @ z - 1e-12
        if name not in ("burg", "neyman") or radius < 100:  # beyond that, q underflows to 0
            assert (
                ball.distance(worst.weights, p, points)
                <= radius * (1 + 1e-7) + 1e-6 * (name in LINEAR) + 1e-13
            )


@pytest.mark.parametrize("name", ["kl", "burg", "hellinger", "pearson", "neyman"])
def test_divergences_close_their_duality_gap(name):
    from scipy.optimize import minimize_scalar
    from scipy.special import logsumexp

    rng = np.random.default_rng(3)
    for _ in range(100):
        z, weights, _ = random_case(rng, 40)
        weights = weights ** rng.choice([1, 6])
        weights /= weights.sum()
        e, p, seen = 10 ** rng.uniform(-4, 1), weights[weights > 0], z[weights > 0]
        gap = (seen.max() if name in ("kl", "pearson") else z.max()) - seen
        dual = {
            "kl": lambda s, e=e, p=p, gap=gap: s * e + s * logsumexp(-gap / s, b=p),
            "pearson": lambda s, e=e, p=p, gap=gap: -s + np.sqrt((1 + e) * p @ np.maximum(s - gap, 0) ** 2),
            "burg": lambda s, e=e, p=p, gap=gap: s - np.exp(p @ np.log(s + gap) - e),
            "hellinger": lambda s, e=e, p=p, gap=gap: s - max(1 - e / 2, 0) ** 2 / (p @ (1 / (s + gap))),
            "neyman": lambda s, e=e, p=p, gap=gap: s - (p @ np.sqrt(s + gap)) ** 2 / (1 + e),
        }[name]
        logs = np.linspace(-80, 9, 180)
        near = logs[np.argmin([dual(np.exp(x)) for x in logs])]
        least = minimize_scalar(
            lambda x, dual=dual: dual(np.exp(x)), bounds=(near - 1, near + 1), options={"xatol": 1e-10}
        )
        value = FAMILIES[name].with_radius(e).worst_case(z, weights).value
        assert value == pytest.approx(least.fun + (gap + seen)[0], abs=1e-9)


@every_ball
def test_shift_scale_and_monotonicity(name):
    rng = np.random.default_rng(4)
    for _ in range(30):
        z, p, points = random_case(rng)
        values = [FAMILIES[name].with_radius(r).worst_case(z, p, points).value for r in (0, 0.1, 0.4, np.inf)]
        assert values[0] == pytest.approx(p @ z, abs=1e-14)
        assert np.diff(values).min() >= -1e-13
        assert values[-1] == pytest.approx(z[p > 0].max() if name in ("kl", "pearson") else z.max())
        ball = FAMILIES[name].with_radius(0.1)
        for scale in (1e-9, 1e12):
            assert ball.worst_case(scale * z, p, points).value / scale == pytest.approx(values[1], abs=1e-12)
        assert ball.worst_case(z + 1e9, p, points).value - 1e9 == pytest.approx(values[1], abs=1e-6)


@pytest.mark.parametrize("order", [1, 1.3, 2, 7, 60, np.inf])
def test_a_line_and_the_same_line_in_a_plane_agree(order):
    rng = np.random.default_rng(5)
    for _ in range(100):
        z, p, points = random_case(rng, 80)
        ball = rc.Wasserstein(10 ** rng.uniform(-3, 0.3), order)
        plane = np.stack([0.6 * points[:, 0], 0.8 * points[:, 0]], axis=1)
        assert ball.worst_case(z, p, points[:, 0]).value == pytest.approx(
            ball.worst_case(z, p, plane).value, abs=1e-11
        )


@pytest.mark.parametrize("name", sorted(set(FAMILIES) - {"winf", "prokhorov"}))
def test_a_binding_worst_case_lies_on_the_boundary(name):
    ball = FAMILIES[name].with_radius(0.25)
    for points in (POINTS, np.stack([POINTS, np.square(POINTS)], axis=1)):
        assert ball.distance(ball.worst_case(Z, P, points).weights, P, points) == pytest.approx(
            0.25, abs=1e-9
        )


def test_distances_between_simple_laws():
    here, there, points = [1, 0], [0.7, 0.3], [[0, 0], [3, 4]]
    assert rc.Wasserstein(order=np.inf).distance(there, here, points) == 5
    assert rc.Wasserstein(metric="cityblock", scale=[1, 2]).distance(there, here, points) == pytest.approx(
        1.5
    )
    assert rc.Prokhorov().distance(there, here, points) == pytest.approx(0.3)
    assert rc.Prokhorov(scale=50).distance(there, here, points) == pytest.approx(0.1)
    assert rc.Prokhorov(mass=0.3).distance(there, here, points) == 0
    assert rc.BoundedLipschitz().distance([0, 1], here, points) == pytest.approx(2 * 5 / 7)
    assert rc.KL().distance(there, here) == rc.PearsonChiSquared().distance(there, here) == np.inf
    assert rc.Burg().distance(there, here) == pytest.approx(-np.log(0.7))


def test_a_point_exactly_one_radius_away_is_reached():
    assert rc.Wasserstein(0.1, np.inf).worst_case([0, 1], [1, 0], [1000.2, 1000.2 + 0.1]).value == 1


def test_prokhorov_with_its_own_mass():
    assert rc.Prokhorov(0, mass=0.25).worst_case(Z, P, POINTS).value == pytest.approx(3.05)
    assert rc.Prokhorov(0.25, mass=0).worst_case(Z, P, POINTS).value == pytest.approx(3.5)


def test_a_radius_function_pickles():
    assert pickle.loads(pickle.dumps(rc.KL(lambda n: 1 / n))).radius(4) == 0.25


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rc.KL(-1), "from 0"),
        (lambda: rc.KL(np.nan), "from 0"),
        (lambda: rc.KL(0.1, confidence=0.9), "not both"),
        (lambda: rc.Burg(confidence=90), "between 0 and 1"),
        (lambda: rc.Wasserstein(1, order=0.5), "order"),
        (lambda: rc.Wasserstein(1, metric="manhattan"), "cityblock"),
        (lambda: rc.Wasserstein(1, scale=[1, 2]).worst_case(Z, P), "one unit"),
        (lambda: rc.Wasserstein(1).worst_case([1, 2], [0.5, 0.5], [3, 3]), "Two points"),
        (lambda: rc.Wasserstein(1).worst_case([1, 2], [0.5, 0.5], [[3, 1], [3, 1]]), "Two points"),
        (lambda: rc.KL().worst_case(Z, P), "with_radius"),
        (lambda: rc.KL(1).worst_case(Z, 2 * P), "sums to 2"),
        (lambda: rc.KL(1).worst_case([1, np.nan], [0.5, 0.5]), "position 1"),
        (lambda: rc.SRectangular(rc.Prokhorov(0.1)), "not convex"),
        (lambda: rc.SRectangular(rc.Wasserstein(0.1, 2), norm=1.5), "norm=2 or more"),
        (lambda: rc.SRectangular(rc.KL(np.ones((2, 2)))), "one s-rectangular budget"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(rc.ModelError, match=message):
        call()


def test_kl_tilts_exponentially_to_the_last_digits():
    z = -np.append(0, np.geomspace(1e-9, 600, 400))
    q = rc.KL(0.2).worst_case(z, np.full(401, 1 / 401)).weights
    rate = np.log(q[0] / q[-40]) / -z[-40]
    assert q[q > 1e-290] == pytest.approx((q[0] * np.exp(rate * z))[q > 1e-290], rel=1e-12, abs=0)
