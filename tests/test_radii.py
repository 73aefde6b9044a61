import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import robust_control as rc
from robust_control.radii import concentration
from tests.conftest import COARSE, DEMAND, draw_counts, one_stage, random_arrays, shop

UNIT = one_stage(lambda u: u, u=rc.Interval(0, 1))


def finite_radius(family, outcomes, size, beta, **options):
    problem = one_stage(lambda u: u, u=rc.Integers(1, outcomes))
    data = np.random.default_rng(0).integers(1, outcomes + 1, size)
    return rc.solve(problem, family(confidence=1 - beta, **options), data=data).radius


def test_reference_radii():
    assert finite_radius(rc.TotalVariation, 10, 100, 0.005) == pytest.approx(0.224821, abs=1e-6)
    assert 80 * finite_radius(rc.Burg, 10, 40, 0.05) == pytest.approx(30.7728, abs=1e-4)
    assert finite_radius(rc.Hellinger, 10, 40, 0.05) == pytest.approx(
        2 * (1 - np.exp(-30.7728 / 160)), abs=1e-6
    )
    assert finite_radius(rc.NeymanChiSquared, 10, 40, 0.05) == pytest.approx(4.5)
    classical = (np.sqrt(0.1) + np.sqrt(2 * np.log(40) / 100)) / 2
    assert finite_radius(rc.TotalVariation, 10, 100, 0.05, bound="classical") == pytest.approx(classical)
    assert finite_radius(rc.Burg, 3, 10, 0.05, bound="classical") == pytest.approx(np.log(66 * 20) / 10)
    for family, divisor in ((rc.KL, 2), (rc.Burg, 2), (rc.PearsonChiSquared, 1), (rc.Hellinger, 4)):
        assert finite_radius(family, 5, 50, 0.1, bound="asymptotic") == pytest.approx(
            stats.chi2.isf(0.1, 4) / 50 / divisor
        )


def test_radii_on_a_box():
    data = np.random.default_rng(0).random((1000, 2))

    def radius(ball, size=100):
        return rc.solve(UNIT, ball, data=data[:size, 0]).radius

    assert 10 * radius(rc.Wasserstein(confidence=0.95)) == pytest.approx(1.17, abs=2e-3)
    assert 10 * radius(rc.Wasserstein(confidence=0.995)) == pytest.approx(1.545, abs=2e-3)
    assert radius(rc.Wasserstein(order=2, confidence=0.9, bound="classical")) == pytest.approx(
        (np.log(20) / 200) ** 0.25
    )
    first = radius(rc.Wasserstein(confidence=0.9))
    assert radius(rc.BoundedLipschitz(confidence=0.9)) == pytest.approx(2 * first / (2 + first))
    assert radius(rc.Prokhorov(confidence=0.9)) <= np.sqrt(first)
    assert radius(rc.KL(confidence=0.9, bound="asymptotic")) == pytest.approx(stats.norm.ppf(0.9) ** 2 / 200)
    plane = one_stage(lambda u, v: u, u=rc.Interval(0, 1), v=rc.Interval(0, 1))
    found = rc.solve(plane, rc.Wasserstein(confidence=0.9, metric="chebyshev"), data=data).radius
    assert found == pytest.approx(0.107524 + np.sqrt(np.log(10) / 2000), abs=1e-6)


def test_merging_leaves_the_radius_alone():
    data = np.random.default_rng(0).random(50_000)
    merged, exact = (
        rc.solve(UNIT, rc.Wasserstein(confidence=0.9), data=each).radius for each in (data, data.round(2))
    )
    assert merged == exact


def test_the_risk_is_shared_among_laws_and_rows():
    staged = rc.solve(
        UNIT.replace(horizon=2), rc.Wasserstein(confidence=0.9), data=rc.PerStage([DEMAND / 100] * 2)
    )
    assert staged.radius == pytest.approx(
        rc.solve(UNIT, rc.Wasserstein(confidence=0.95), data=DEMAND / 100).radius
    )
    truth = rc.problems.machine_repair()
    support = rc.solve(truth).worst_transitions().toarray().reshape(10, 2, 10)
    mdp = rc.TabularMDP(
        counts=(100 * support).round(), support=support > 0, reward=np.eye(10, 2), discount=0.8
    )
    radii = rc.solve(mdp, rc.NeymanChiSquared(confidence=0.9)).radius
    assert radii == pytest.approx(((support > 0).sum(axis=2) - 1) / (100 * 0.1 / 17))
    classical = rc.solve(mdp, rc.Burg(confidence=0.9, bound="classical")).radius
    assert classical[0, 0] == pytest.approx(np.log(101 / 0.005254) / 100, rel=1e-4)
    shared = rc.solve(mdp, rc.SRectangular(rc.NeymanChiSquared(confidence=0.9), 2)).radius
    assert shared[:, 0] == pytest.approx(np.linalg.norm(radii, axis=1))


def test_logs_use_a_radius_that_holds_at_every_length():
    log = pd.DataFrame(
        {"state": np.repeat([0, 1, 2], 10), "action": 0, "next_state": ([0] * 5 + [1] * 3 + [2] * 2) * 3}
    )
    mdp = rc.TabularMDP.from_observations(log, reward=lambda state: state, states=range(3), discount=0.5)
    assert rc.solve(mdp, rc.Burg(confidence=0.85)).radius == pytest.approx(0.538561, abs=1e-6)
    assert rc.solve(mdp, rc.TotalVariation(confidence=0.85)).radius == pytest.approx(
        np.sqrt(0.538561 / 2), abs=1e-6
    )
    with pytest.raises(rc.ModelError, match="logged"):
        rc.solve(mdp, rc.NeymanChiSquared(confidence=0.9))


@pytest.mark.parametrize("beta", [0.5, 0.01, 1e-8])
def test_shortcuts_never_undercut_the_exact_radii(beta):
    sizes = np.unique(np.geomspace(1, 20_000, 400).round())
    for outcomes in (2, 7, 100):
        n = np.full(len(sizes), float(outcomes))
        searched = concentration.binomial_variation(n, sizes, beta)
        for size, radius in zip(sizes[:150:7], searched[:150:7], strict=True):
            k = np.arange(1, size + 1)
            assert radius == pytest.approx(
                (k / size - special.betaincinv(k, size - k + 1, beta / (2.0**outcomes - 2))).max()
            )
        assert (concentration.normal_variation(n, sizes, beta) >= searched).all()
        one_by_one = np.concatenate(
            [concentration.tight_burg(n[:1], sizes[k : k + 1], beta) for k in range(len(sizes))]
        )
        ratio = concentration.tight_burg(n, sizes, beta) / one_by_one
        assert 1 - 1e-6 <= ratio.min() <= ratio.max() < 1.6
    exact = [concentration.tight_line(sizes[k : k + 1], beta)[0] for k in range(0, len(sizes), 25)]
    assert (concentration.tight_line(sizes, beta)[::25] >= exact).all()


@pytest.mark.parametrize(
    "family",
    [
        rc.TotalVariation,
        rc.Burg,
        rc.Hellinger,
        rc.NeymanChiSquared,
        rc.Wasserstein,
        rc.Prokhorov,
        rc.BoundedLipschitz,
    ],
)
@pytest.mark.parametrize("law", [[0.5, 0, 0, 0.5], [0.94, 0.02, 0.02, 0.02], [0.25] * 4])
def test_balls_hold_hostile_laws(family, law):
    radius = finite_radius(family, 4, 20, 0.2)
    samples, repeats = np.unique(
        np.random.default_rng(1).multinomial(20, law, 200), axis=0, return_counts=True
    )
    assert (
        np.average([family().distance(law, counts / 20) <= radius for counts in samples], weights=repeats)
        >= 0.8
    )


def test_the_guarantee_says_what_it_rests_on():
    text = str(rc.solve(shop(), rc.Wasserstein(confidence=0.9), data=DEMAND, grid=COARSE).guarantee)
    assert all(
        part in text for part in ("Finite-sample", "0.9", "cost is at most", "independent", "estimate")
    )
    assert "every law" not in text
    assert "every law" in rc.solve(UNIT, rc.Wasserstein(confidence=0.99), data=[0.5]).guarantee
    assert (
        rc.solve(UNIT, rc.KL(confidence=0.9, bound="asymptotic"), data=[0.1, 0.5]).guarantee.kind
        == "asymptotic"
    )
    assert rc.solve(UNIT, rc.KL(0.1), data=[0.5]).guarantee is None


@pytest.mark.parametrize(
    ("ball", "data", "message"),
    [
        (rc.KL(confidence=0.9), DEMAND, "no finite-sample radius.*Burg"),
        (rc.TotalVariation(confidence=0.9), DEMAND, "continuous law"),
        (rc.Hellinger(confidence=0.9), DEMAND, "continuous law"),
        (rc.Wasserstein(order=np.inf, confidence=0.9), DEMAND, "finite order"),
        (rc.Wasserstein(confidence=0.9, bound="asymptotic"), DEMAND, "divergences"),
        (rc.Wasserstein(confidence=0.9), np.sort(DEMAND), "independent=True"),
        (rc.Wasserstein(confidence=0.9), stats.uniform(0, 9), "sample size"),
        (rc.KL(lambda n: 1 / n), stats.uniform(0, 9), "sample size"),
        (rc.Wasserstein(confidence=0.9), rc.Empirical([1, 2], [1, 1]), "sample size"),
        (rc.Wasserstein(confidence=0.9), rc.Conditional(DEMAND, on={"stock": DEMAND}, bins=2), "bin"),
    ],
)
def test_what_cannot_be_promised_is_refused(ball, data, message):
    with pytest.raises(rc.ModelError, match=message):
        rc.solve(shop(), ball, data=data, grid=COARSE)


def test_tabular_refusals():
    transitions, reward = random_arrays(rng := np.random.default_rng(0))
    counts, ball = draw_counts(rng, transitions, 20), rc.Burg(confidence=0.9)
    frame = pd.DataFrame(np.argwhere(counts), columns=["state", "action", "next_state"]).assign(
        count=counts[counts > 0], cost=1
    )
    for mdp in (
        rc.TabularMDP(counts=counts, reward=reward, discount=0.9, support="nominal"),
        rc.TabularMDP.from_table(frame, discount=0.9),
    ):
        with pytest.raises(rc.ModelError, match="read off the counts"):
            rc.solve(mdp, ball)
    declared = rc.TabularMDP.from_table(frame, discount=0.9, support="all", states=range(6))
    assert rc.solve(declared, ball).guarantee.confidence == 0.9
    with pytest.raises(rc.ModelError, match="counts="):
        rc.solve(rc.TabularMDP(transitions=transitions, reward=reward, discount=0.9), ball)
