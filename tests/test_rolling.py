import numpy as np
import pandas as pd
import pytest

import robust_control as rc
from tests.conftest import COARSE, DEMAND, shop

PAST, LATER = DEMAND[:40].round(), DEMAND[40:].round()


def refit(step, seen):
    return rc.solve(shop(), data=np.append(PAST, seen)[-10:], grid=COARSE)


def test_a_plan_cannot_see_the_future():
    handed = []

    def plan(step, seen):
        handed.append((step, seen.copy(), seen.base))
        policy = refit(step, seen)
        seen[:] = 99
        return policy

    other = np.append(LATER[:12], LATER[12:] + 40)
    first, second = (rc.simulate(shop(), rc.Rolling(plan, 6), paths=x, initial=0) for x in (LATER, other))
    assert [step for step, *_ in handed] == [0, 6, 12, 18] * 2
    for step, seen, larger_array in handed[:4]:
        assert seen.tolist() == LATER[:step].tolist()
        assert larger_array is None
    assert first["demand"].values.ravel().tolist() == LATER.tolist()
    assert first["order"][..., :13].equals(second["order"][..., :13])
    levels = [(run["stock"] + run["order"]).values.ravel() for run in (first, second)]
    assert levels[1][18] > levels[0][18] + 30


def test_rolling_matches_a_loop_written_by_hand():
    stock, costs = 5.0, []
    for step, demand in enumerate(LATER):
        if step % 7 == 0:
            solution = refit(step, LATER[:step])
        order = solution.policy(stock=stock)
        costs.append(2 * order + 0.5 * stock + 8 * max(demand - stock - order, 0))
        stock = max(stock + order - demand, 0)
    run = rc.simulate(shop(), rc.Rolling(refit), paths=pd.Series(LATER), initial=5)
    assert run["cost"].values.ravel() == pytest.approx(costs)


@pytest.mark.parametrize("model", [shop(), shop(period=5)])
def test_a_plan_starts_at_its_own_t_of_zero(model):
    follower = shop(
        cost=lambda order, t: (order - t) ** 2,
        horizon=3,
        actions={"order": rc.Integers(0, 2)},
        outside="clip",
    )
    policies = {
        "solution": rc.Rolling(lambda step, seen: rc.solve(follower, data=[0], grid={"stock": 3}), 3),
        "function": rc.Rolling(lambda step, seen: lambda t: t, 3),
    }
    runs = rc.simulate(model, policies, paths=np.zeros(7), initial=0, t0=4)
    assert runs["order"].values[:, 0].tolist() == [[0, 1, 2, 0, 1, 2, 0]] * 2


def test_a_derived_quantity_keeps_the_models_stage():
    model = shop(period=5, derived={"day": lambda t: t})
    policy = rc.Rolling(lambda step, seen: lambda day, t: 10 * day + t, 2)
    run = rc.simulate(model, policy, paths=np.zeros(4), initial=0, t0=3)
    assert run["order"].values.ravel().tolist() == [30, 41, 0, 11]


def test_each_run_plans_from_its_own_draws():
    policies = {"echo": rc.Rolling(lambda step, seen: lambda: seen[-1] if step else 0, 1), "none": lambda: 0}
    runs = rc.simulate(shop(), policies, data=DEMAND, runs=3, steps=5, initial=0, rng=0)
    echo = runs.sel(policy="echo")
    assert np.array_equal(echo["order"][:, 1:], echo["demand"][:, :-1])
    alone = rc.simulate(shop(), lambda: 0, data=DEMAND, runs=3, steps=5, initial=0, rng=0)
    assert np.array_equal(echo["demand"], alone["demand"][0])


def test_several_disturbances_come_as_data_and_recourse_rolls():
    home, rng, shapes = rc.problems.solar_home(period=1, discount=0.5), np.random.default_rng(0), []
    days = pd.DataFrame(rng.integers(0, 8, (9, 2)), columns=["load", "solar"])
    fixed = rc.solve(home, data=days, grid={"charge": 11, "flow": 11})

    def plan(step, seen):
        shapes.append(seen.shape)
        assert seen.to_dict("list") == days[:step].to_dict("list")
        return fixed

    paths = {name: np.tile(days[name], (2, 1)) for name in days}
    runs = rc.simulate(home, {"rolling": rc.Rolling(plan, 4), "fixed": fixed}, paths=paths)
    assert shapes == [(0, 2), (4, 2), (4, 2), (8, 2), (8, 2)]
    assert np.array_equal(*runs["flow"].values)
    assert runs["flow"].any()


def test_vectors_and_labels_are_seen_as_they_were_given():
    model = shop(
        disturbances={"demand": rc.Interval(0, 9, size=2), "sky": rc.Finite(["wet", "dry"])},
        dynamics=lambda stock: stock,
        cost=lambda demand, sky: demand.sum() * (sky == "wet"),
    )
    data, objectives = {"demand": [[1, 2]], "sky": ["wet"]}, []

    def plan(step, seen):
        if step:
            objectives.append(rc.solve(model, data=seen, grid={"stock": 2, "order": 2}).objective)
        return lambda: 0

    rc.simulate(model, rc.Rolling(plan, 2), data=data, steps=3)
    assert objectives == [pytest.approx(60)]


def test_a_tabular_plan_sees_the_next_states():
    mdp, handed = rc.problems.machine_repair(), {}

    def plan(step, seen):
        handed.setdefault(step, []).append(seen.tolist())
        return lambda state, t: t

    runs = rc.simulate(mdp, {0: rc.Rolling(plan, 2)}, runs=2, steps=5, rng=0)
    assert runs["action"].values[0].tolist() == [[0, 1, 0, 1, 0]] * 2
    assert handed[4] == runs["next_state"].values[0, :, :4].tolist()


def test_the_first_state_avoids_the_first_plans_dead_ends():
    model = rc.Problem(
        states=rc.Integers(0, 9),
        actions=rc.Integers(0, 1),
        dynamics=lambda x, a: min(x + a, 9),
        cost=lambda a: a,
        terminal=lambda x: 0 if x == 9 else np.inf,
        horizon=2,
        outside="forbid",
    )
    policy = rc.Rolling(lambda step, seen: rc.solve(model.replace(horizon=2 - step)), 1)
    assert (rc.simulate(model, policy, runs=8, rng=0)["final_x"] == 9).all()


@pytest.mark.parametrize(
    ("plan", "every", "message"),
    [
        (5, 7, r"plan\(step, seen\)"),
        (lambda seen: None, 7, r"plan\(step, seen\)"),
        (refit, 0, "every must be a whole number from 1"),
        (lambda step, seen: None, 7, "returned None"),
        (lambda step, seen: lambda: np.nan, 7, "policy is nan"),
        (lambda step, seen: 5, 7, "solution or a function"),
        (lambda step, seen: rc.Rolling(refit), 7, "ordinary one"),
        (lambda step, seen: rc.solve(shop(horizon=2), data=PAST, grid=COARSE), 7, "only 2 stages.* for 7"),
        (lambda step, seen: rc.solve(shop(), data=seen), 7, "(?s)data.*at step 0 of run 0"),
    ],
)
def test_bad_plans(plan, every, message):
    with pytest.raises(rc.ModelError, match=message):
        rc.simulate(shop(), rc.Rolling(plan, every), paths=LATER)


def test_evaluate_points_to_simulate():
    for model, data in ((shop(), PAST), (rc.problems.machine_repair(), None)):
        with pytest.raises(rc.ModelError, match="only simulate"):
            rc.evaluate(model, rc.Rolling(refit), data=data)
