"""However a function is written, it means what plain Python calls give."""

import collections
import functools
import math
import sys
import types
from dataclasses import dataclass

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import special

import robust_control as rc
from robust_control.functions import evaluator, program
from tests.conftest import COARSE, DEMAND, shop

PENALTY = 8.0
RATES = {"order": 2, "hold": 0.5}
SERIES = pd.Series({"order": 2.0})
LISTED = [2.0, 0.5]


def shortage(level, demand):
    return demand - level if demand > level else 0.0


@numba.njit
def compiled_shortage(level, demand):
    return max(demand - level, 0.0)


@dataclass
class Costs:
    penalty: float = 8.0

    def short(self, level, demand):
        return self.penalty * max(demand - level, 0)

    def __call__(self, stock, order, demand):
        return 2 * order + 0.5 * stock + self.short(stock + order, demand)


def general(stock, order, demand, penalty):
    return 2 * order + 0.5 * stock + penalty * max(demand - stock - order, 0)


COSTS = Costs()
STYLES = {
    "helper": (
        lambda stock, order, demand: 2 * order + 0.5 * stock + PENALTY * shortage(stock + order, demand),
        "compiled",
    ),
    "njit": (
        lambda stock, order, demand: 2 * order + stock / 2 + 8 * compiled_shortage(stock + order, demand),
        "compiled",
    ),
    "clip": (
        lambda stock, order, demand: 2 * order + 0.5 * stock + 8 * np.clip(demand - stock - order, 0, None),
        "compiled",
    ),
    "where": (
        lambda stock, order, demand: (
            2 * order + stock / 2 + np.where(~(demand < stock + order), 8 * (demand - stock - order), 0)
        ),
        "compiled",
    ),
    "np.max": (
        lambda stock, order, demand: 2 * order + stock / 2 + 8 * np.max([demand - stock - order, 0 * order]),
        "compiled",
    ),
    "dict": (
        lambda stock, order, demand: (
            RATES["order"] * order + RATES["hold"] * stock + 8 * max(demand - stock - order, 0)
        ),
        "compiled",
    ),
    "list": (
        lambda stock, order, demand: (
            LISTED[0] * order + LISTED[1] * stock + 8 * max(demand - stock - order, 0)
        ),
        "compiled",
    ),
    "attribute": (lambda stock, order, demand: general(stock, order, demand, COSTS.penalty), "compiled"),
    "object": (COSTS, "compiled"),
    "partial": (functools.partial(general, penalty=8), "compiled"),
    "method of arrays": (
        lambda stock, order, demand: 2 * order + stock / 2 + 8 * (demand - stock - order).clip(0),
        "compiled",
    ),
    "scipy": (
        lambda stock, order, demand: (
            2 * order + stock * special.expit(0 * order) + 8 * np.maximum(demand - stock - order, 0)
        ),
        "array",
    ),
    "pandas": (
        lambda stock, order, demand: SERIES["order"] * order + stock / 2 + 8 * max(demand - stock - order, 0),
        "compiled",
    ),
    "reduction": (
        lambda stock, order, demand: (
            SERIES.iat[0] * order + stock / 2 + 8 * np.max([demand - stock - order, 0 * order])
        ),
        "compiled",
    ),
    "keywords": (lambda **v: general(v["stock"], v["order"], v["demand"], 8), "compiled"),
    "scipy and if": (
        lambda stock, order, demand: (
            2 * order + stock * special.expit(0 * order) + 8 * shortage(stock + order, demand)
        ),
        "plain",
    ),
}


@pytest.fixture(autouse=True)
def compile_small_jobs(monkeypatch):
    monkeypatch.setattr(evaluator, "WORTH_COMPILING", 5000)


def way_of(solution):
    return solution.look_ahead.model.steps.whole.payoff.at(0, None).name


def solve(problem):
    return rc.solve(
        problem, rc.Wasserstein(1.0), data=DEMAND[:8], grid={"stock": 21, "order": 21, "demand": 6}
    )


@pytest.mark.parametrize("style", STYLES)
def test_every_style_agrees(style):
    cost, way = STYLES[style]
    solution = solve(shop(cost=cost))
    assert solution.objective == pytest.approx(solve(shop()).objective, rel=1e-10)
    assert way_of(solution) == way


def test_a_solve_reads_current_values_and_a_solution_keeps_its_own(monkeypatch):
    settings = types.ModuleType("settings")
    settings.rate = 2.0
    holding, costs, stock_levels = np.array([0.5]), Costs(), np.linspace(0.1, 60, 30)
    problem = shop(
        cost=lambda stock, order, demand: (
            settings.rate * order + holding[0] * stock + PENALTY / 8 * costs.short(stock + order, demand)
        )
    )
    changes = [
        lambda: monkeypatch.setattr(sys.modules[__name__], "PENALTY", 80.0),
        lambda: holding.fill(9),
        lambda: setattr(settings, "rate", 30.0),
        lambda: setattr(costs, "penalty", 1.0),
    ]
    for change in changes:
        before = solve(problem)
        policy = before.policy(stock_levels)
        change()
        assert solve(problem).objective != pytest.approx(before.objective)
        assert before.policy(stock_levels).tolist() == policy.tolist()
        assert solve(before.model).objective == before.objective


def test_parameters_change_without_compiling():
    problem = shop(cost=general, parameters={"penalty": 4.0})
    cheap = solve(problem)
    loops = program._compile.cache_info().misses
    dear = solve(problem.with_parameters(penalty=8.0))
    assert program._compile.cache_info().misses == loops
    assert cheap.objective < dear.objective == pytest.approx(solve(shop()).objective)


@pytest.mark.parametrize("grid", [COARSE, {"stock": 3, "order": 3}])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {
                "cost": lambda order, t, price: price[t] * order,
                "horizon": 4,
                "parameters": {"price": [1, 2, 3]},
            },
            "IndexError.*t=3",
        ),
        ({"cost": lambda stock: LISTED[int(stock)]}, "IndexError"),
        ({"cost": lambda stock, order: 1 / (stock - 100)}, "ZeroDivisionError.*stock=100"),
        ({"cost": lambda order, demand: math.sqrt(90 - demand)}, "ValueError.*demand="),
        ({"cost": lambda order: np.nan if order > 150 else order}, "cost is nan at stock=0, order="),
        ({"cost": lambda order: np.inf if order > 150 else order}, "cost is inf.*feasible="),
        ({"cost": lambda order: None if order > 150 else order}, "returned None"),
        ({"cost": lambda order: "cheap"}, "returned 'cheap'"),
        ({"dynamics": lambda stock, order: (stock, order)}, "one value for each"),
        ({"dynamics": lambda stock: np.nan if stock > 150 else stock, "outside": "clip"}, "dynamics is nan"),
        (
            {"dynamics": lambda stock: np.nan if stock > 150 else stock, "outside": "forbid"},
            "dynamics is nan",
        ),
        ({"dynamics": lambda stock: stock + 1, "outside": "forbid"}, "Every state is a dead end"),
        ({"terminal": lambda stock: np.log(stock), "horizon": 2}, "terminal is -inf at stock=0"),
        ({"feasible": lambda stock: stock > 0}, "No action is left at stock=0"),
        ({"actions": {"order": rc.Interval(0, lambda stock: 150 - stock)}}, "range is empty"),
    ],
)
def test_a_faulty_function_is_located(changes, message, grid):
    with pytest.raises(rc.ModelError, match=message):
        rc.solve(shop(**changes), rc.TotalVariation(0.1), data=DEMAND, grid=grid)


def test_a_random_function_is_refused():
    with pytest.raises(rc.ModelError, match="deterministic"):
        solve(shop(cost=lambda order: order + np.random.default_rng().random()))


@pytest.mark.parametrize(
    ("cost", "exact"),
    [
        (lambda x: x**12, lambda x: x**12),
        (lambda x: x * 10**17 / 10**17, float),
        (lambda x: 2 ** -(x % 3), lambda x: 2 ** -(x % 3)),
    ],
)
def test_integers_do_not_overflow(cost, exact):
    problem = rc.Problem(
        states=rc.Integers(0, 300),
        actions=rc.Integers(0, 300),
        disturbances=rc.Finite([0]),
        dynamics=lambda x: x,
        cost=cost,
        horizon=1,
    )
    states = [1, 2, 95, 300]
    assert rc.solve(problem, data=[0]).value(states) == pytest.approx([float(exact(x)) for x in states])


def test_a_discrete_state_must_be_hit_exactly():
    problem = rc.Problem(
        states=rc.Finite([0, 1, 5]),
        actions=rc.Finite([0]),
        disturbances=rc.Finite([0]),
        dynamics=lambda x: x / 2,
        cost=lambda x: x,
        horizon=2,
        outside="clip",
    )
    with pytest.raises(rc.ModelError, match=r"x=0\.5.*Return a member"):
        rc.solve(problem, data=[0])
    assert rc.solve(problem.replace(dynamics=lambda x: 5 * x), data=[0]).value([0, 1, 5]).tolist() == [
        0,
        6,
        10,
    ]


@pytest.mark.parametrize(("index", "way"), [([0, 1, 2], "compiled"), ([2, 1, 0], "compiled")])
def test_a_series_is_indexed_by_label(index, way):
    price = pd.Series([1.0, 2, 3], index=index)
    solution = solve(
        shop(cost=lambda t, price: price[t % 2], parameters={"price": price}, horizon=20, discount=1)
    )
    assert solution.objective == pytest.approx(10 * (price[0] + price[1]))
    assert way_of(solution) == way


def test_dynamics_may_return_a_dict():
    named = solve(shop(dynamics=lambda stock, order, demand: {"stock": max(stock + order - demand, 0)}))
    assert named.objective == pytest.approx(solve(shop()).objective)
    assert "point by point" not in repr(named)
    assert "cost ran point by point" in repr(solve(shop(cost=STYLES["scipy and if"][0])))


class Marker:
    weight = 3.0

    @staticmethod
    def penalty():
        return PENALTY

    @property
    def live(self):
        return PENALTY


@np.errstate(all="ignore")
def quiet(value):
    return value


def guarded(x):
    try:
        return min(10 / abs(x - 33), 3)
    except ZeroDivisionError:
        return 0.0


MARKER, Pair = Marker(), collections.namedtuple("Pair", ["y", "x"])
KEYED, GROUP, shortage.rate = {MARKER: 5.0, shortage: 2.0}, {MARKER}, 7.0
SETTINGS = types.ModuleType("settings")
SETTINGS.price_33 = 9.0


def over_states(cost):
    return rc.Problem(
        states=rc.Integers(0, 200),
        actions=rc.Integers(0, 100),
        disturbances=rc.Interval(0, 5),
        dynamics=lambda x: x,
        cost=cost,
        horizon=1,
    )


@pytest.mark.parametrize(
    "cost",
    [
        lambda x, xi: KEYED.get(MARKER, 1) * KEYED.get(shortage, 1) * (MARKER in GROUP) * xi,
        lambda x, xi: getattr(SETTINGS, f"price_{x}", 1.0) * shortage.rate * quiet(xi),
        lambda x, xi: Marker().weight * Marker.penalty() * isinstance(MARKER, Marker) * globals()["PENALTY"],
        lambda x, xi: special.ndtr(xi) + 100 * ((x == 33) + (x > 20)),
        lambda x, xi: 100 * 2 ** (-1 if x == 33 else 1) + (x**10 if x == 177 else 0) / 1e20,
        lambda x, xi: guarded(x),
        lambda x, xi: np.where(x != 33, xi / (x - 33), 0),
    ],
)
def test_unusual_functions_mean_what_python_says(cost):
    with np.errstate(all="ignore"):
        expected = [np.mean([cost(x, xi) for xi in np.array([1.0, 2, 3])]) for x in range(201)]
    assert rc.solve(over_states(cost), data=[1, 2, 3]).value(np.arange(201)) == pytest.approx(expected)


def test_a_rare_division_by_zero_is_an_error():
    with pytest.raises(rc.ModelError, match="ZeroDivisionError.*x=33, a=71"):
        rc.solve(over_states(lambda x, a: min(10 / (abs(x - 33) + abs(a - 71)), 5)), data=[1, 2, 3])


def test_drift_beyond_the_snapshot_is_noticed(monkeypatch):
    solution = solve(shop(cost=lambda order: math.fsum([order, MARKER.live])))
    monkeypatch.setattr(sys.modules[__name__], "PENALTY", 80.0)
    with pytest.raises(rc.ModelError, match="now gives different results"):
        solution.policy(1.234)


@pytest.mark.parametrize("named", [lambda x, y: Pair(y=y, x=x), lambda x, y: pd.Series({"y": y, "x": x})])
def test_named_states_are_matched_by_name(named):
    digit, nothing = rc.Integers(0, 9), rc.Finite([0])
    problem = rc.Problem(
        states={"x": digit, "y": digit},
        actions=nothing,
        disturbances=nothing,
        dynamics=named,
        cost=lambda x: x,
        horizon=2,
    )
    assert rc.solve(problem, data=[0]).value(pd.Series({"y": 9, "x": 1})) == 2


def test_a_model_from_an_installed_package_is_compiled(tmp_path, monkeypatch):
    (tmp_path / "installed_model.py").write_text(
        "import math\n__version__ = 1\ndef rate(x): return math.sqrt(x)\ndef cost(order): return rate(order)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    from installed_model import cost

    assert way_of(solve(shop(cost=cost))) == "compiled"
