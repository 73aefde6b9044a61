"""The parts of a stage in combination, against a plain Python reading of the same arguments."""

import inspect
import itertools
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import robust_control as rc


class PlainReading:
    """Backward induction over a discrete problem, with nothing but its arguments."""

    def __init__(self, problem, samples, radius=0.0):
        self.problem, self.samples, self.radius = problem, samples, radius
        self.sign = 1 if problem.reward is None else -1
        self.cost_to_go = cache(self._cost_to_go)

    def call(self, function, known):
        if not callable(function):
            return function
        known = {**self.problem.parameters, **known}
        names = inspect.signature(function).parameters
        return function(
            **{k: known[k] if k in known else self.call(self.problem.derived[k], known) for k in names}
        )

    def parts(self, parts, known):
        return [self.call(each, known) for each in (parts.values() if hasattr(parts, "keys") else [parts])]

    def members(self, space, known):
        if isinstance(space, rc.Finite):
            return space.values
        low, high = (np.broadcast_to(self.call(end, known), space.size or 1) for end in space.ends)
        points = itertools.product(*(range(int(a), int(b) + 1) for a, b in zip(low, high, strict=True)))
        return [np.array(point) if space.size else point[0] for point in points]

    def extended(self, spaces, known):
        found = [known]
        for name, space in spaces.items():
            found = [each | {name: value} for each in found for value in self.members(space, each)]
        return found

    def value(self, known, t):
        for name, space in self.problem.states.items():
            if not any(np.array_equal(known[name], each) for each in self.members(space, {})):
                return np.inf
        state = (
            tuple(known[k]) if s.__dict__.get("size") else known[k] for k, s in self.problem.states.items()
        )
        return self.cost_to_go(tuple(state), t)

    def _cost_to_go(self, state, t):
        known = {
            k: np.array(x) if type(x) is tuple else x for k, x in zip(self.problem.states, state, strict=True)
        }
        if t == self.problem.horizon:
            return self.sign * self.call(self.problem.terminal or 0, known)
        return min(map(self.faced, self.extended(self.problem.actions, known | {"t": t})), default=np.inf)

    def faced(self, known):
        """Under a total variation ball, weight moves from the best samples to the worst outcome."""
        worst = max(map(self.replied, self.extended(self.problem.disturbances, known)))
        if worst == np.inf:
            return worst
        costs = np.sort([self.replied(known | sample) for sample in self.samples])
        moved = np.diff(np.minimum(np.arange(len(costs) + 1) / len(costs), self.radius))
        return costs.mean() + moved @ (worst - costs)

    def replied(self, known):
        return min(map(self.outcome, self.extended(self.problem.recourse, known)), default=np.inf)

    def outcome(self, known):
        problem = self.problem
        if problem.feasible and not all(map(np.all, self.parts(problem.feasible, known))):
            return np.inf
        moves = self.parts(problem.dynamics, known)
        if hasattr(problem.dynamics, "keys"):
            following = dict(zip(problem.dynamics, moves, strict=True))
        else:
            following = dict(zip(problem.states, moves[0] if len(problem.states) > 1 else moves, strict=True))
        paid = self.sign * sum(self.parts(problem.cost or problem.reward, known))
        return paid + problem.discount * self.value(following, known["t"] + 1)


def shop(**changes):
    arguments = {
        "states": {"stock": rc.Integers(0, 4)},
        "actions": {"order": rc.Integers(0, lambda stock: 4 - stock)},
        "disturbances": {"demand": rc.Integers(0, 3)},
        "recourse": {"sold": rc.Integers(0, lambda held, demand: min(held, demand))},
        "derived": {"held": lambda stock, order: stock + order},
        "dynamics": lambda held, sold: held - sold,
        "reward": {"buy": lambda order, t: -(1.1 + t) * order, "sell": lambda sold, price: price * sold**0.7},
        "parameters": {"price": 4.0},
        "horizon": 3,
        "initial": 1,
    }
    for name in ("derived", "reward"):
        arguments[name] |= changes.pop(name, {})
    return rc.Problem(**arguments | changes)


DEMANDS = [{"demand": each} for each in (0, 1, 1, 3, 2, 2, 1, 3)]
MODELS = {
    "booleans and labels": (
        shop(
            derived={
                "full": lambda stock, order: stock + order > 2,
                "mood": lambda held, demand: "busy" if demand > held else "calm",
                "fee": lambda: 0.3,
            },
            reward={"mood": lambda mood, full, sold, fee: {"busy": fee, "calm": -0.2}[mood] * (full + sold)},
        ),
        DEMANDS,
    ),
    "lists, dicts and scipy": (
        shop(
            derived={
                "pair": lambda held, demand: [held, demand],
                "table": lambda stock, order: {"sum": stock + order},
                "odds": lambda held, demand: special.expit(held - demand),
                "matrix": lambda held, demand: np.array([[held, 1], [demand, 2]]),
            },
            reward={
                "odd": lambda pair, table, odds, matrix, sold: (
                    (len(pair + pair) - table["sum"] + matrix[1, 0]) * odds * sold
                )
            },
        ),
        DEMANDS,
    ),
    "a kind that changes": (
        shop(
            derived={"gap": lambda held, demand, t: 0 if t == 0 or held < demand else (held - demand) / 3},
            reward={"gap": lambda gap, sold: -gap * (1 + sold)},
        ),
        DEMANDS,
    ),
    "dead ends": (
        shop(
            recourse={
                "sold": rc.Integers(lambda demand: demand // 2, lambda held, demand: min(held, demand))
            },
            actions={"order": rc.Integers(0, 1)},
            terminal=lambda stock: -np.inf if stock < 1 else 0.5 * stock,
            feasible={"odd": lambda order, t: order * t != 1},
            outside="forbid",
            initial=2,
        ),
        DEMANDS,
    ),
    "vectors of one": (
        rc.Problem(
            states={"stock": rc.Integers(0, 3, size=1)},
            actions={"order": rc.Integers(0, lambda stock: 3 - stock, size=1)},
            disturbances={"demand": rc.Integers(0, [3])},
            recourse={"sold": rc.Integers(0, lambda held, demand: np.minimum(held, demand), size=1)},
            derived={"held": lambda stock, order: stock + order},
            dynamics=lambda held, sold: held - sold,
            cost={"buy": lambda order: 1.1 * order.sum(), "sell": lambda sold, t: -(2 + t) * sold[0]},
            horizon=3,
            initial=[1],
        ),
        [{"demand": np.array([each["demand"]])} for each in DEMANDS],
    ),
    "vectors, and no actions": (
        rc.Problem(
            states={"level": rc.Integers(0, [2, 1]), "on": rc.Finite([False, True])},
            disturbances={"rain": rc.Integers(0, 1, size=2)},
            recourse={
                "run": rc.Finite([False, True]),
                "release": rc.Integers(0, lambda water, run: water * run, size=2),
            },
            derived={"water": lambda level, rain: level + rain},
            dynamics={
                "on": lambda run: run,
                "level": lambda water, release: np.minimum(water - release, [2, 1]),
            },
            feasible={"each": lambda release: release <= 2, "sum": lambda release: release.sum() <= 3},
            reward={
                "start": lambda on, run: -1.3 * (run and not on),
                "sales": lambda release, t: (1 + t % 2) * release @ [1, 0.7],
            },
            discount=0.9,
            horizon=3,
            initial={"level": [1, 0], "on": False},
        ),
        [
            {"rain": np.array(each)}
            for each in ([0, 0], [1, 0], [1, 1], [0, 0], [0, 1], [1, 0], [0, 0], [1, 1])
        ],
    ),
    "labels everywhere": (
        rc.Problem(
            states={"mode": rc.Finite(["up", "down"]), "wear": rc.Integers(0, 2)},
            actions={"plan": rc.Finite(["run", "rest"])},
            disturbances={"sky": rc.Finite(["sun", "storm"])},
            recourse={"reply": rc.Finite(["wait", "fix"])},
            derived={
                "worn": lambda wear, plan: wear + (plan == "run"),
                "hit": lambda worn, sky: worn > 1 and sky == "storm",
            },
            dynamics={
                "mode": lambda hit, reply: "down" if hit and reply == "wait" else "up",
                "wear": lambda worn, reply: 0 if reply == "fix" else min(worn, 2),
            },
            cost={
                "work": lambda mode, plan: -2.0 * (mode == "up" and plan == "run"),
                "fix": lambda reply, hit: (reply == "fix") * (0.9 + hit),
            },
            horizon=3,
            initial=("up", 1),
        ),
        [{"sky": each} for each in ("sun", "storm", "sun", "sun", "storm", "storm", "sun", "sun")],
    ),
    "no disturbances": (
        rc.Problem(
            states={"stock": rc.Integers(0, 4)},
            actions={"make": rc.Integers(0, 2), "buy": rc.Integers(0, lambda make: 2 - make)},
            recourse={"sold": rc.Integers(1, lambda held: held)},
            derived={"held": lambda stock, make, buy: stock + make + buy},
            dynamics=lambda held, sold: held - sold,
            cost={"in": lambda make, buy: make**2 + 1.7 * buy, "out": lambda sold, t: -(1 + t) * sold**0.9},
            terminal=lambda stock: 0 if stock >= 3 else np.inf,
            outside="forbid",
            horizon=3,
            initial=1,
        ),
        [{}],
    ),
}


def as_data(samples):
    return {name: np.array([each[name] for each in samples]) for name in samples[0]} or None


@pytest.mark.parametrize("name", MODELS)
def test_values_and_decisions_match_a_plain_reading(name):
    problem, samples = MODELS[name]
    radius = 0.2 if problem.disturbances else 0
    solution = rc.solve(problem, rc.TotalVariation(radius) if radius else None, data=as_data(samples))
    plain = PlainReading(problem, samples, radius)

    def named(found, spaces):
        return found if isinstance(found, dict) else dict.fromkeys(spaces, found)

    for state, t in itertools.product(plain.extended(problem.states, {}), (0, 2)):
        best = plain.value(state, t)
        assert plain.sign * solution.value(**state, t=t) == pytest.approx(best)
        if best == np.inf:
            continue
        known = state | {"t": t}
        if problem.actions:
            assert (plain.sign * solution.action_values(**known)).min() == pytest.approx(best)
            known |= named(solution.policy(**known), problem.actions)
            assert plain.faced(known) == pytest.approx(best)
        reply = named(solution.recourse(**(known := known | samples[-1])), problem.recourse)
        assert plain.outcome(known | reply) == pytest.approx(plain.replied(known))


@pytest.mark.parametrize("name", MODELS)
def test_evaluations_replays_and_copies_agree(name, tmp_path):
    problem, samples = MODELS[name]
    data = as_data(samples := samples[:3])
    solution = rc.solve(problem, data=data)
    assert rc.evaluate(problem, solution, data=data).objective == pytest.approx(solution.objective)
    every = np.array(list(itertools.product(range(len(samples)), repeat=3)))
    runs = rc.simulate(problem, solution, paths=data and {k: x[every] for k, x in data.items()})
    assert runs.total.mean() == pytest.approx(solution.objective)
    runs.to_netcdf(tmp_path / "runs.nc")
    solution.save(tmp_path / "solution.nc")
    for copy in (rc.load(tmp_path / "solution.nc", problem), pickle.loads(pickle.dumps(solution))):
        pd.testing.assert_frame_equal(copy.table(**samples[0]), solution.table(**samples[0]))
        assert copy.to_xarray().equals(solution.to_xarray())


@pytest.mark.parametrize(
    "cover",
    [
        lambda held, demand: held / demand if demand else np.inf,
        lambda held, demand: np.where(demand > 0, held, np.nan),
        lambda held, demand: np.array([np.inf, 1, 2, 0.5])[demand] + held,
        lambda held, demand: 2 ** (20 * demand) + held,
    ],
)
def test_a_quantity_that_no_float_column_holds_keeps_its_meaning(cover):
    problem = shop(
        derived={"cover": cover},
        recourse={"sold": rc.Integers(0, 1)},
        dynamics=lambda sold: sold,
        reward={"sell": lambda cover, sold: (cover % 7 if cover < np.inf else 3) * sold},
    )
    wanted = -PlainReading(problem, DEMANDS).value({"stock": 1}, 0)
    assert rc.solve(problem, data=as_data(DEMANDS)).objective == pytest.approx(wanted)


def test_a_vector_is_read_in_every_form():
    problem, samples = MODELS["vectors, and no actions"]
    rain = as_data(samples)["rain"]
    solution = rc.solve(problem, data=rain)
    backwards = pd.DataFrame({"rain[1]": rain[:, 1], "rain[0]": rain[:, 0]})
    for data in (backwards, {"rain": backwards}, pd.DataFrame(rain), rc.Empirical({"rain": rain})):
        assert rc.solve(problem, data=data).objective == pytest.approx(solution.objective)
    level = pd.Series({"level[1]": 0, "level[0]": 1})
    assert solution.value(level=level, on=False) == pytest.approx(solution.objective)
    with pytest.raises(rc.ModelError, match="a list with one for each"):
        rc.solve(problem, data={"rain": stats.bernoulli(0.5)})


def test_a_vector_of_one_needs_no_axis():
    problem = MODELS["vectors of one"][0]
    solution = rc.solve(problem, data=[[0], [1], [1], [2]])
    for data in (
        {"demand": [0, 1, 1, 2]},
        pd.DataFrame({"demand": [0, 1, 1, 2]}),
        {"demand": stats.binom(2, 0.5)},
    ):
        assert rc.solve(problem.replace(initial=1), data=data).objective == pytest.approx(solution.objective)
    assert solution.policy([0, 1]).tolist() == solution.policy([[0], [1]]).tolist()
    runs = rc.simulate(problem, solution, paths={"demand": [0, 1, 3]})
    assert runs.demand.values.ravel().tolist() == [0, 1, 3]


def test_no_quantity_or_name_stops_a_simulation():
    problem = shop(
        derived={
            "ahead": lambda t: [3.0, 2.0, 1.0][t:],
            "fill": lambda sold, demand: sold / demand,
            "note": lambda demand: None if demand == 1 else demand,
        },
        reward={"t": lambda: 1, "sold": lambda: 2, "sold_reward": lambda ahead: sum(ahead)},
    )
    run = rc.simulate(problem, (lambda: 1, lambda demand: min(demand, 1)), paths=[0, 1, 2]).squeeze()
    assert "ahead" not in run
    np.testing.assert_array_equal(run.fill, [np.nan, 1, 0.5])
    np.testing.assert_array_equal(run.note, [0, np.nan, 2])
    assert (run.t_ + run.sold_reward_reward + run.sold_reward).values.tolist() == [9, 6, 4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"actions": {"order": rc.Integers(0, lambda stock: 4 // stock)}},
            "high end of 'order' raised Zero.* at stock=0",
        ),
        ({"derived": {"held": lambda stock, order: None}}, "high end of 'sold' raised TypeError"),
        ({"reward": {"log": lambda sold: np.log(sold)}}, r"reward\['log'\] is -inf at"),
        (
            {"derived": {"root": lambda sold: np.sqrt(sold - 1)}, "reward": {"more": lambda root: 2 * root}},
            r"derived\['root'\] is nan at",
        ),
        (
            {"dynamics": {"stock": lambda held, demand: np.sqrt(held - demand) * 0}},
            r"dynamics\['stock'\] is nan at",
        ),
        ({"initial": 9}, "initial.*Widen the space"),
    ],
)
def test_messages_name_the_function_at_fault(changes, message):
    with pytest.raises(rc.ModelError, match=message):
        rc.solve(shop(**changes), data=[1, 2])


def test_the_error_estimate_holds_for_a_continuous_recourse():
    noise, slope, constant = np.linspace(-0.8, 0.8, 9), 0, 0
    for _ in range(4):
        slope = (1 + slope) / (2 + slope)
        constant += slope * noise.var()
    problem = rc.Problem(
        states=rc.Interval(-20, 20),
        disturbances=rc.Interval(-1, 1),
        recourse=rc.Interval(lambda y: -20 - y, lambda y: 20 - y),
        derived={"y": lambda x, xi: x + xi},
        dynamics=lambda y, b: y + b,
        cost=lambda y, b: (y + b) ** 2 + b**2,
        horizon=4,
        initial=0.3,
    )
    for options in ({}, {"grid": {"x": 81}}):
        solution = rc.solve(problem, data=noise, **options)
        error = abs(solution.objective - slope * 0.3**2 - constant)
        assert error / 2 <= solution.approximation_error <= 5 * error + 1e-4


@pytest.mark.parametrize("space", [rc.Integers, rc.Interval])
def test_a_file_holds_to_its_rule_for_the_recourse(space, tmp_path):
    problem = shop(recourse={"sold": space(0, lambda held: held)}, dynamics=lambda held: held)
    pair, path = (lambda: 0, lambda held: min(held, 1)), tmp_path / "rule.nc"
    (evaluated := rc.evaluate(problem, pair, data=[1, 2])).save(path)
    assert rc.load(path, problem, policy=pair).objective == evaluated.objective
    for other in (pair[0], (pair[0], lambda: 0), (pair[0], lambda held: min(held, 2))):
        with pytest.raises(rc.ModelError, match="different"):
            rc.load(path, problem, policy=other)


def test_a_simulation_cannot_start_at_a_dead_end():
    problem = MODELS["dead ends"][0]
    with pytest.raises(rc.ModelError, match="stock=0, is a dead end"):
        rc.simulate(problem, rc.solve(problem, data=[1]), data=[1], initial=0)
