"""Conditional on a cycle, and on the stage and a state together."""

import numpy as np
import pytest

import robust_control as rc
from tests.test_censored import newsvendor

DAYS = np.arange(120)
DEMAND = np.random.default_rng(0).poisson(np.array([10, 20, 35])[DAYS % 3])
CYCLIC = rc.Conditional(DEMAND, {"t": DAYS % 3}, cycle=3)


@pytest.mark.parametrize(
    "criterion",
    [{"horizon": 2}, {"horizon": 7}, {"period": 6, "discount": 0.9}, {"period": 3, "average": True}],
)
def test_a_cycle_is_its_laws_repeated(criterion, tmp_path):
    problem, ball = rc.problems.inventory(max_demand=60, **criterion), rc.KL(lambda n: 2 / n)
    stages = range(problem.criterion.stages)
    repeated = rc.PerStage(DEMAND[t % 3 :: 3] for t in stages)
    solution, right = (rc.solve(problem, ball, data=data) for data in (CYCLIC, repeated))
    assert solution.objective == pytest.approx(right.objective, rel=1e-9)
    solution.save(tmp_path / "cycle.nc")
    loaded = rc.load(tmp_path / "cycle.nc", problem)
    assert loaded.policy(stock=1.5, t=stages) == pytest.approx(right.policy(stock=1.5, t=stages))
    runs = [
        rc.simulate(problem, solution, data=data, steps=len(stages), runs=9, rng=0)
        for data in (CYCLIC, repeated)
    ]
    assert np.array_equal(runs[0]["demand"], runs[1]["demand"])


def test_stages_that_share_a_law_share_its_error():
    errors = [
        rc.confidence_interval(rc.solve(newsvendor(horizon=horizon), data=CYCLIC)).standard_error
        for horizon in (3, 6)
    ]
    assert errors[1] == pytest.approx(2 * errors[0])


@pytest.mark.parametrize(
    ("stages", "cycle", "message"),
    [
        (DAYS % 3, None, "3 of 6 groups, such as t=3.*pass cycle=3"),
        (DAYS % 2, 3, "1 of 3 groups, such as t=2"),
        (DAYS % 3 + 1, 3, "counts from 0, within the cycle"),
        (DAYS % 4, 4, "period=6 is not a whole number of cycles of 4"),
        (DAYS % 3, 1.5, "whole number"),
    ],
)
def test_a_cycle_is_never_guessed(stages, cycle, message):
    with pytest.raises(rc.ModelError, match=message):
        rc.solve(newsvendor(period=6, discount=0.9), data=rc.Conditional(DEMAND, {"t": stages}, cycle=cycle))


def test_a_cycle_needs_the_stage():
    with pytest.raises(rc.ModelError, match="needs 't'"):
        rc.Conditional(DEMAND, {"x": DAYS % 3}, cycle=3)


def seasonal(levels, cycles):
    """Each stage has a range of its own, so bins of the whole series would leave most groups empty."""
    rng, noise = np.random.default_rng(0), [0.0]
    for _ in range(cycles * len(levels)):
        noise.append(0.8 * noise[-1] + rng.normal(0, 0.6))
    t = np.arange(len(noise)) % len(levels)
    series = np.array(levels)[t] + noise
    return series[1:], {"last": series[:-1], "t": t[1:]}


def forecasting(**criterion):
    """The best guess is the conditional mean, and its cost is the conditional variance."""
    space = rc.Interval(0, 80)
    return rc.Problem(
        states={"last": space},
        actions={"guess": space},
        disturbances={"load": space},
        dynamics=lambda load: load,
        cost=lambda guess, load: (guess - load) ** 2,
        **criterion,
    )


def test_bins_are_made_within_each_stage(tmp_path):
    levels, problem = [10, 40, 70], forecasting(horizon=6, initial=70)
    load, on = seasonal(levels, 1500)
    data = rc.Conditional(load, on, bins=8, cycle=3)
    solution = rc.solve(problem, data=data, accuracy=0.03)
    assert solution.refined
    assert [law.size for law in solution.laws.laws] == pytest.approx([1500 / 8] * 24, rel=0.35)
    assert solution.objective / 6 == pytest.approx(0.36, rel=0.2)  # a bin adds some spread of its own
    solution.save(tmp_path / "load.nc")
    loaded = rc.load(tmp_path / "load.nc", problem)
    for t in range(6):
        last = levels[t % 3 - 1] + np.array([-1, 0, 1])
        guesses = solution.policy(last=last, t=t)
        assert guesses == pytest.approx(levels[t % 3] + np.array([-0.8, 0, 0.8]), abs=0.12)
        assert np.array_equal(loaded.policy(last=last, t=t), guesses)

    runs = rc.simulate(problem, lambda: 0, data=data, runs=5000, rng=0)["load"].squeeze().to_numpy()
    for t in (4, 5):
        own = on["t"] == t % 3
        assert runs[:, t].std() == pytest.approx(load[own].std(), rel=0.08)
        assert np.corrcoef(runs[:, t - 1], runs[:, t])[0, 1] == pytest.approx(0.8, abs=0.08)


@pytest.mark.parametrize("ball", [None, rc.KL(0.1), rc.Wasserstein(0.1)])
def test_each_stage_is_as_if_it_were_alone(ball):
    load, on = seasonal(np.linspace(10, 70, 12), 60)
    on["last"][on["t"] == 1] = 5  # one stage has a single bin
    grid = {"last": 81, "guess": np.linspace(0, 80, 801), "load": 41}
    problem = forecasting(horizon=12, discount=0)
    together = rc.solve(problem, ball, data=rc.Conditional(load, on), grid=grid)
    for t in (0, 1, 7, 11):
        last = on["last"][on["t"] == t]
        data = rc.Conditional(load[on["t"] == t], {"last": last})
        alone = rc.solve(problem.replace(horizon=1), ball, data=data, grid=grid)
        assert together.policy(last=last, t=t) == pytest.approx(alone.policy(last=last), abs=0.11)
        assert together.nominal_case(last[0], t=t).weights == pytest.approx(
            alone.nominal_case(last[0]).weights
        )


def test_a_radius_is_chosen_with_bins_in_each_stage():
    load, on = seasonal([10, 70], 100)
    problem, grid = forecasting(horizon=2, initial=70), {"last": 11, "guess": np.linspace(0, 80, 401)}
    folds = [(np.arange(150), np.arange(150, 200))]
    data = rc.Conditional(load, on, bins=2)
    choice = rc.select_radius(problem, rc.KL(), data=data, radii=[0, 0.1], folds=folds, grid=grid)
    assert 0.5 < choice.scores.min() <= choice.scores.max() < 2


def test_an_empty_group_is_named():
    problem = forecasting(horizon=2).replace(
        states={"last": rc.Interval(0, 80), "sky": rc.Finite(["sun", "rain"])},
        dynamics=lambda load, sky: (load, sky),
    )
    load, on = seasonal([10, 70], 50)
    sky = np.where((on["t"] == 0) & (np.arange(100) % 4 == 1), "rain", "sun")
    with pytest.raises(rc.ModelError, match="2 of 8 groups, such as t=1, last in bin 0, sky='rain'"):
        rc.solve(problem, data=rc.Conditional(load, on | {"sky": sky}, bins=2))


def test_far_too_many_groups():
    wide = rc.Integers(0, 10**5, size=3)
    problem = newsvendor().replace(states={"x": wide}, dynamics=lambda x: x)
    with pytest.raises(rc.ModelError, match="120 samples for 1,000,030,000,300,001 groups"):
        rc.solve(problem, data=rc.Conditional(DEMAND, {"x": np.zeros((120, 3))}))


def test_many_stages_do_not_multiply_the_nodes():
    load, on = seasonal(np.linspace(10, 70, 48), 30)
    solution = rc.solve(
        forecasting(horizon=48), data=rc.Conditional(load, on), grid={"last": 11, "guess": 11}
    )
    assert len(solution.grid["last"]) <= 11 + 64


def test_a_study_hands_back_a_cycle_stage_by_stage():
    problem = newsvendor(horizon=7)
    _, data = rc.studies.trial_data(problem, truth=CYCLIC, size=5, trial=0, rng=0)
    assert len(data) == 7 and np.array_equal(data[1], data[4])
