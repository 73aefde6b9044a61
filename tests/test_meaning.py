"""Models that could be misread mean what Python says, or are refused."""

import functools
import math
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import robust_control as rc
from robust_control.functions import evaluator
from tests.conftest import COARSE, DEMAND, shop


def solve(problem, **options):
    return rc.solve(problem, rc.KL(0.1), data=DEMAND, grid=COARSE, **options)


@pytest.fixture(autouse=True)
def compile_small_jobs(monkeypatch):
    monkeypatch.setattr(evaluator, "WORTH_COMPILING", 100)


def values(cost, **states):
    """The cost at every state."""
    problem = rc.Problem(
        states=states,
        actions=rc.Finite([0]),
        disturbances=rc.Finite([0]),
        dynamics=lambda **now: [now[name] for name in states],
        cost=cost,
        horizon=1,
    )
    return rc.solve(problem, data=[0]).to_xarray()["value"].isel(t=0)


def negated(stock, order, demand, penalty=8):
    return 2 * order + stock / 2 + np.where(~(demand < stock + order), penalty * (demand - stock - order), 0)


class Base:
    def cost(self, stock, order, demand):
        return negated(stock, order, demand)

    @classmethod
    def shared(cls, stock, order, demand):
        return 2 * order + stock / 2 + 8 * ~(demand < stock + order) * (demand - stock - order)


class Derived(Base):
    def cost(self, stock, order, demand):
        return super().cost(stock, order, demand)


@pytest.mark.parametrize(
    "cost",
    [
        functools.partial(negated, penalty=8),
        lambda stock, order, demand: negated(stock, order, demand),
        Derived().cost,
        lambda stock, order, demand: Base.shared(stock, order, demand),
        lambda stock, order, demand: negated(stock, order, demand) * 2 * special.expit(0 * order),
        lambda stock, order, demand: (
            negated(stock, order, demand) * (2 if special.expit(order) > 0 else 0) / 2
        ),
    ],
)
def test_not_survives_any_wrapper(cost):
    assert solve(shop(cost=cost)).objective == pytest.approx(solve(shop()).objective)


def test_not_applies_to_labels_stages_and_boolean_variables():
    found = values(
        lambda mode, sold, t: 1 * ~(mode == "on") + 10 * ~sold + 100 * ~(t > 0),
        mode=rc.Finite(["on", "off"]),
        sold=rc.Finite([False, True]),
    )
    assert found.values.tolist() == [[110, 100], [111, 101]]


def test_identity_is_pythons():
    assert values(lambda sold: 5 if sold is True else 1, sold=rc.Finite([False, True])).values.tolist() == [
        1,
        5,
    ]
    assert values(lambda n: type(n) is int and isinstance(n, int), n=rc.Integers(0, 1)).values.tolist() == [
        1,
        1,
    ]
    with pytest.raises(rc.ModelError, match="logical_not"):
        values(lambda sold: ~sold + (sold is True), sold=rc.Finite([False, True]))


def test_a_class_stays_itself():
    own = Base()
    assert solve(shop(cost=lambda: 1 if type(own) is Base else 0)).objective == pytest.approx(20)


def test_comparisons_add_up_beside_where():
    found = values(
        lambda p, q: 100 * ((p > 0) + (q > 0)) + np.where(p > 9, 1, 0),
        p=rc.Integers(0, 1),
        q=rc.Integers(0, 1),
    )
    assert found.values.tolist() == [[0, 100], [100, 200]]


def test_a_power_does_not_wrap():
    spaces = {"q": rc.Integers(0, 28), "x": rc.Integers(0, 40), "c": rc.Integers(0, 20)}
    found = values(lambda q, x, c: min(2 ** max(q + x - c, 0), 1000), **spaces)
    assert (found.sel(q=28, c=0) == 1000).all()
    assert found.min() == 1


@pytest.mark.parametrize(
    "rare",
    [lambda n: 2**-n, lambda n: round(n / 20 - 15.2, 1), lambda n: 7**n % 10, lambda n: (-n) // 4 + n % -3],
)
def test_a_rare_branch_is_pythons(rare):
    assert values(lambda n: rare(n) if n == 311 else 0, n=rc.Integers(0, 999)).sel(n=311) == rare(311)


def test_a_rare_error_is_raised():
    with pytest.raises(rc.ModelError, match="ValueError.*n=311"):
        values(lambda n: max(0.0, math.sqrt(-1 if n == 311 else n)), n=rc.Integers(0, 999))


@pytest.mark.parametrize(
    "cost",
    [
        lambda n: special.expit(n) * np.any(n == 311) * (n > 305),
        lambda n: special.expit(n) * {"311": 9}.get(str(n), 0),
    ],
)
def test_arrays_do_not_mix_their_points(cost):
    assert values(cost, n=rc.Integers(0, 999)).values.tolist() == [cost(n) for n in range(1000)]


@pytest.mark.parametrize("index", [pd.RangeIndex(311, 312), pd.Index([311])])
def test_pandas_finds_a_rare_label(index):
    fees = pd.DataFrame({"fee": [9.0]}, index=index)

    def caught(n):
        try:
            return fees.at[n, "fee"]
        except KeyError:
            return 0

    for cost in (caught, lambda n: fees.fee.get(n, 0), lambda n: 9 * (n in fees.index)):
        assert values(cost, n=rc.Integers(0, 400)).sel(n=311) == 9


def test_a_gap_in_a_table_is_not_clipped_away():
    inflow = [1.0, math.nan, 1.0]
    with pytest.raises(rc.ModelError, match="dynamics is nan.*t=1"):
        solve(shop(dynamics=lambda stock, t: min(max(stock + inflow[t], 0), 200), horizon=3))


def test_a_cached_helper_can_be_sent_to_another_process():
    @functools.cache
    def fee(t):
        return 1 if t < 1 else 2 * fee(t - 1)

    problem = cloudpickle.loads(cloudpickle.dumps(solve(shop(cost=lambda t: fee(t), horizon=3)).model))
    assert solve(problem).objective == pytest.approx(1 + 2 * 0.95 + 4 * 0.95**2)


def test_what_a_property_reads_is_read_anew():
    fee = [1.0]

    class Settings:
        @property
        def fee(self):
            return fee[0]

    settings = Settings()
    for fee[0] in (1.0, 5.0):
        assert values(lambda n: settings.fee * (n == 311), n=rc.Integers(0, 999)).sel(n=311) == fee[0]


def test_a_model_may_query_another_solution():
    other, grid = solve(shop()), {"stock": 6, "order": 6}

    def nested(stock, order, demand):
        return negated(stock, order, demand) + 0 * other.policy(demand)

    found, expected = (
        rc.solve(each, rc.KL(0.1), data=DEMAND[:9], grid=grid) for each in (shop(cost=nested), shop())
    )
    assert found.objective == pytest.approx(expected.objective)


def test_a_policy_object_is_called_whatever_it_holds():
    class Capped:
        solution = solve(shop())

        def __call__(self, stock):
            return 0.0

    run = rc.simulate(shop(), Capped(), paths=[5], initial=0)
    assert run["order"].item() == 0 < Capped.solution.policy(0)


def test_a_solutions_policy_is_the_solution():
    solution = solve(shop())
    first, second = (rc.evaluate(shop(), each, data=DEMAND) for each in (solution, solution.policy))
    assert first.objective == second.objective
    assert len(second.grid["stock"]) == 41


def test_a_cycle_needs_its_place():
    weekly = solve(shop(period=7))
    with pytest.raises(rc.ModelError, match="t="):
        weekly.policy(stock=0)
    for model in (shop(period=7), shop()):
        with pytest.raises(rc.ModelError, match="t0="):
            rc.simulate(model, weekly, paths=[1, 2, 3])


def test_a_periodic_policy_keeps_its_place_on_a_model_without_stages():
    problem = shop(period=2, cost=lambda order, t: (order - 50 * t) ** 2, dynamics=lambda: 0)
    run = rc.simulate(shop(dynamics=lambda: 0), solve(problem), paths=[1, 1], t0=1, initial=0)
    assert run["order"].values.ravel().tolist() == [50, 0]


def test_solving_in_threads_leaves_warnings_alone():
    before = list(warnings.filters)
    problems = [shop(cost=lambda order, k=k: k * special.expit(order)) for k in range(8)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(solve, problems))
    assert warnings.filters == before


def test_tables_and_libraries_are_read_as_they_are():
    table, series = np.arange(60).reshape(20, 3), pd.Series([3.0, 5.0], index=[7, 9])
    found = values(
        lambda n, k: table[n][k] + table[-n, 1] + series[7 + 2 * (n > 3)] + np.interp(n, [0, 10], [1, 2]),
        n=rc.Integers(0, 19),
        k=rc.Integers(0, 2),
    )
    assert found.sel(n=5, k=2) == 17 + 46 + 5 + 1.5
    assert values(lambda n: stats.norm.cdf(n), n=rc.Integers(0, 1)).sel(n=0) == 0.5


ELSEWHERE = """
import sys, numpy as np, pandas as pd, robust_control as rc
from scipy import special
for module in (np, pd, special):
    module.__file__ = "/elsewhere/__init__.py"
price = pd.Series([2.0], index=["order"])
problem = rc.Problem(
    states=rc.Finite([0]), actions=rc.Interval(1, 2), disturbances=rc.Finite([0]), dynamics=lambda: 0,
    horizon=1, cost=lambda a: price["order"] * np.maximum(a, 0) * special.expit(0 * a),
)
print(rc.solve(problem, data=[0]).objective)
"""


def test_where_libraries_are_installed_does_not_matter():
    done = subprocess.run([sys.executable, "-c", ELSEWHERE], capture_output=True, text=True, check=True)
    assert float(done.stdout) == 1


@pytest.mark.skipif(sys.version_info < (3, 14), reason="earlier versions evaluate annotations at once")
def test_annotations_are_not_evaluated():
    scope = {}
    exec("def cost(order: Missing) -> Missing: return order + 1", scope)
    assert solve(shop(cost=scope["cost"])).objective == pytest.approx(20)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-31", periods=3, freq="h", tz="Europe/Berlin"),
        pd.period_range("2024-01", periods=3, freq="M"),
        pd.MultiIndex.from_tuples([(1, "a"), (1, "b"), (2, "a")]),
        pd.CategoricalIndex(["a", "b", "c"]),
        pd.interval_range(0, 3),
        pd.Index(pd.date_range("2024-01-01", periods=3).date),
    ],
)
def test_a_replay_can_be_written(index, tmp_path):
    run = rc.simulate(shop(), {("rule", 1): lambda: 0}, paths=pd.Series([1, 2, 3], index), initial=9)
    run.to_netcdf(tmp_path / "run.nc", engine="h5netcdf")
    assert len(set(run["index"].values.tolist())) == 3


def test_tuple_labels_can_be_written(tmp_path):
    mdp = rc.TabularMDP(
        transitions=np.eye(2)[:, None], reward=[[0], [1]], discount=0.5, states=[(0, 0), (0, 1)]
    )
    solution = rc.solve(mdp)
    solution.to_xarray().to_netcdf(tmp_path / "values.nc", engine="h5netcdf")
    run = rc.simulate(mdp, solution, initial=(0, 1), steps=1)
    run.to_netcdf(tmp_path / "run.nc", engine="h5netcdf")
    assert run["state"].item() == "(0, 1)"


@pytest.mark.parametrize(
    "cost",
    [
        lambda x: 5.0 * isinstance(max(x - 0.001, 0), int),
        lambda x: 5.0 * pd.isna((np.nan if x < 0.001 else 1.0) * x),
        lambda x: 5.0 * ~pd.notna(x * [np.nan, 1.0][x >= 0.001]),
    ],
)
def test_a_test_of_kind_holds_at_a_rare_point(cost):
    problem = rc.Problem(
        states=rc.Interval(0, 1), actions=rc.Finite([0]), dynamics=lambda x: x, cost=cost, horizon=1
    )
    assert rc.solve(problem, grid={"x": [0.0005, *np.linspace(0.01, 1, 500)]}).value(
        [0.0005, 0.5]
    ).tolist() == [5, 0]
