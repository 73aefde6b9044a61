"""Data in every form gives one result, and bad input names its cause."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray
from scipy import stats

import robust_control as rc
from tests.conftest import COARSE, DEMAND, one_stage, shop
from tests.oracle import FAMILIES

LINE = one_stage(lambda u: u**2, u=rc.Interval(0, 100))
PLANE = one_stage(
    lambda net_load, price: net_load + 10 * price, net_load=rc.Interval(0, 9), price=rc.Interval(0, 9)
)
WHOLE = np.array([3, 7, 7, 90])


def read(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


@pytest.mark.parametrize(
    "data",
    [
        WHOLE.tolist(),
        tuple(WHOLE),
        WHOLE[:, None],
        WHOLE.astype(np.uint8),
        WHOLE.astype(np.float32),
        WHOLE.astype(object),
        pd.Series(WHOLE, index=[9, 4, 2, 1]),
        pd.Series(WHOLE, dtype="Int64"),
        pd.DataFrame({"anything": WHOLE}),
        pd.DataFrame({"day": list("abcd"), " U ": WHOLE}),
        {"u": WHOLE},
        xarray.DataArray(WHOLE),
        rc.Empirical(WHOLE),
        rc.Empirical([90, 7, 3, 50], [1, 2, 1, 0]),
        stats.rv_discrete(values=([3, 7, 90], [0.25, 0.5, 0.25])),
        rc.PerStage([WHOLE]),
    ],
)
def test_forms_of_one_variable(data):
    assert rc.solve(LINE, data=data).objective == pytest.approx(np.mean(WHOLE**2))


@pytest.mark.parametrize(
    "data",
    [
        [[1, 2], [3, 6]],
        {"price": [2, 6], "net_load": [1, 3]},
        pd.DataFrame([[1, 2], [3, 6]]),
        [pd.Series({"price": 2, "net_load": 1}), {"net_load": 3, "price": 6}],
        read("PRICE , Net Load,note\n2,1,a\n\n6,3,b\n"),
        xarray.Dataset({"price": ("n", [2, 6]), "net_load": ("n", [1, 3])}),
        xarray.DataArray([[2, 6], [1, 3]], {"variable": ["price", "net_load"]}, ("variable", "n")),
        rc.Empirical({"price": [2, 6], "net_load": [1, 3]}, [1, 1]),
        {"price": stats.uniform(3, 2), "net_load": stats.binom(4, 0.5)},
    ],
)
def test_forms_of_two_variables(data):
    assert rc.solve(PLANE, data=data).objective == pytest.approx(42)


def test_known_laws():
    assert rc.solve(LINE, data=stats.norm(50, 10)).objective == pytest.approx(2600, rel=1e-4)
    assert rc.solve(LINE, data=stats.Normal(mu=50, sigma=10)).objective == pytest.approx(2600, rel=1e-4)
    assert rc.solve(LINE, data=stats.poisson(6)).objective == pytest.approx(42)
    assert rc.solve(
        PLANE, data=stats.multivariate_normal([4, 5], [[1, 0.5], [0.5, 1]])
    ).objective == pytest.approx(54, rel=2e-3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "needs data="),
        ([], "empty"),
        ([1, np.nan, 3, None], "2 of 4 values.*position 1"),
        (pd.Series([1, pd.NA], dtype="Int64"), "missing"),
        (np.ma.array([1, 2], mask=[0, 1]), "missing"),
        (read("u;v\n1,5;2\n", sep=";")["u"], "'1,5' at position 0.*decimal=','"),
        (read("u\n1\n-\n3\n")["u"], "1 of 3 values.*'-' at position 1"),
        (["1", "2"], "text"),
        ([5, 101, -1], r"outside Interval\(0, 100\): 2 of 3"),
        ([np.inf], "infinite"),
        ([1j], "real numbers"),
        (np.ones((3, 2)), r"shape \(3, 2\)"),
        ([[1, 2], [3]], "unequal"),
        (pd.DataFrame({"a": [1], "b": [2]}), "no column 'u'"),
        (stats.norm(50, 30), "lies outside"),
        (stats.poisson, "Freeze"),
        (rc.PerStage([[1], [2]]), "2 items for 1 stages"),
        (rc.Conditional([1, 2], on={"y": [0, 0]}), "cannot split"),
        (rc.Conditional([1, 2], on={"x": [0]}), "Align"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(rc.ModelError, match=message):
        rc.solve(LINE, data=data)


def test_a_group_without_samples_is_named():
    with pytest.raises(rc.ModelError, match="no samples for 1 of 3 groups, such as t=1"):
        rc.solve(shop(period=3), data=rc.Conditional([5, 6], on={"t": [0, 2]}))


def test_float32_rounding_stays_inside_the_space():
    problem = one_stage(lambda u: u, u=rc.Finite([0.1, 0.7]))
    assert rc.solve(problem, data=np.float32([0.1, 0.7])).objective == pytest.approx(0.4, abs=1e-15)


def test_many_samples_merge_at_their_means():
    rng = np.random.default_rng(0)
    data = np.where(rng.random(200_000) < 0.3, 0, rng.gamma(2, 0.2, 200_000))
    solution = rc.solve(LINE, data=data)
    assert solution.objective == pytest.approx(np.mean(data**2), rel=1e-3)
    assert len(solution.worst_case(0).weights) <= 1024
    assert solution.worst_case(0).mean() == pytest.approx(data.mean(), rel=1e-12)
    mixed = one_stage(lambda u, k: u * k, u=rc.Interval(0, 100), k=rc.Integers(0, 4))
    whole = rng.integers(0, 5, len(data))
    assert rc.solve(mixed, data={"u": data, "k": whole}).objective == pytest.approx(
        np.mean(data * whole), rel=1e-12
    )
    assert rc.solve(PLANE, data=data.reshape(-1, 2)).objective == pytest.approx(
        data.reshape(-1, 2).mean(0) @ [1, 10]
    )
    counted = one_stage(lambda k: k % 2, k=rc.Integers(0, 5000))
    assert rc.solve(counted, data=np.arange(3000)).objective == pytest.approx(0.5)


@pytest.mark.parametrize("name", FAMILIES)
def test_degenerate_data_and_spaces(name):
    ball = FAMILIES[name].with_radius(0.1)
    assert rc.solve(LINE, ball, data=[5]).objective == rc.solve(LINE, ball, data=[5] * 9).objective >= 25
    point = rc.Interval(3, 3)
    problem = rc.Problem(
        states=point,
        actions=point,
        disturbances=point,
        dynamics=lambda xi: xi,
        cost=lambda x, a, xi: x * a * xi,
        discount=0.5,
    )
    solution = rc.solve(problem, ball, data=[3])
    assert (solution.objective, solution.policy(3)) == (pytest.approx(54), 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cost": lambda stok: 0}, "'stok'.*Did you mean 'stock'"),
        ({"cost": lambda t: t}, "horizon= or period="),
        ({"feasible": lambda demand: True}, "'demand', which it cannot be given"),
        ({"cost": 3}, "must be a function"),
        ({"cost": max}, "must be a function"),
        ({"reward": lambda: 0}, "exactly one"),
        ({"discount": 1}, "below 1"),
        ({"discount": 95}, "from 0 to 1"),
        ({"horizon": 2.5}, "whole number"),
        ({"average": True}, "Drop it"),
        ({"terminal": lambda: 0}, "needs horizon"),
        ({"outside": "Clip"}, "Did you mean 'clip'"),
        ({"initial": 300}, "initial.*outside"),
        ({"parameters": {"stock": 1}}, "names two"),
        ({"states": {"stock": (0, 200)}}, "rc.Interval"),
        ({"parameters": {"unit cost": 1}}, "cannot be a function's"),
        ({"states": {"stock": rc.Interval(0, lambda: 5)}}, "Only a decision"),
    ],
)
def test_bad_problems(changes, message):
    with pytest.raises(rc.ModelError, match=message):
        shop(**changes)


def solved(**options):
    return rc.solve(shop(horizon=2), **{"data": DEMAND, "grid": COARSE} | options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rc.Interval(1, 0), "empty"),
        (lambda: rc.Interval(0, np.inf), "finite"),
        (lambda: rc.Integers(0, 2.5), "whole"),
        (lambda: rc.Finite([1, 1]), "twice"),
        (lambda: rc.Finite([]), "one or more"),
        (lambda: rc.Empirical([1], [-1]), "negative"),
        (lambda: shop().with_parameters(price=1), "no parameter"),
        (lambda: solved(grid={"stok": 5}), "Did you mean"),
        (lambda: solved(grid={"stock": 1}), "from 2"),
        (lambda: solved(grid=50), "dict by name"),
        (lambda: solved(ball=DEMAND), "Pass samples as data="),
        (lambda: solved(ball=rc.KL()), "no radius"),
        (lambda: solved(ball=rc.SRectangular(rc.KL(1))), "tabular"),
        (lambda: solved(tol=0), "positive"),
        (lambda: solved(threads=0), "threads"),
        (lambda: solved(device="cuda"), "CPU"),
        (lambda: solved(start=3), "earlier solution"),
        (lambda: solved().value(stock=201), "outside"),
        (lambda: solved().policy(stock=np.nan), "missing"),
        (lambda: solved().policy(stok=1), "Did you mean"),
        (lambda: solved().policy(1, 0), "t by name"),
        (lambda: solved().policy(1, t=2), "outside the horizon"),
        (lambda: solved().worst_case([1, 2]), "one state"),
        (
            lambda: rc.evaluate(shop(), lambda stock: 150, data=DEMAND),
            r"order=150, which is not in Interval\(0, 149",
        ),
        (lambda: rc.evaluate(shop(), solved(), data=DEMAND), "only 2 stages"),
        (
            lambda: rc.evaluate(
                shop(feasible=lambda order: order < 5), lambda stock: min(9, 200 - stock), data=DEMAND
            ),
            "feasible=",
        ),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(rc.ModelError, match=message):
        call()


def test_a_problem_is_immutable():
    prices = np.ones(3)
    problem = shop(parameters={"prices": prices})
    prices[0] = 9
    assert problem.parameters["prices"].tolist() == [1, 1, 1]
    with pytest.raises(AttributeError):
        problem.discount = 0.5
    with pytest.raises(TypeError):
        problem.states["stock"] = rc.Interval(0, 1)


def test_series_in_different_orders_are_refused():
    series = pd.Series([3.0, 1, 2])
    with pytest.raises(rc.ModelError, match="different orders"):
        rc.solve(PLANE, data={"net_load": series, "price": series.sort_values()})
    with pytest.raises(rc.ModelError, match="different orders"):
        rc.Conditional(series.sort_values(), on={"t": series})
    assert rc.solve(PLANE, data={"net_load": series[1:], "price": series[:-1]}).objective == pytest.approx(
        21.5
    )


def test_known_laws_keep_their_tails():
    wide = rc.Interval(0, 30)
    shortage = one_stage(lambda u: max(u - 4, 0), u=wide, v=wide)
    assert rc.solve(shortage, data=[stats.expon(), stats.expon()]).objective == pytest.approx(
        np.exp(-4), rel=0.05
    )
    square = one_stage(lambda u: (u - 15) ** 2, u=wide, v=wide, w=wide)
    assert rc.solve(square, data=[stats.norm(15, 1)] * 3).objective == pytest.approx(1, rel=1e-5)
    assert rc.solve(
        one_stage(lambda u: u, u=wide), rc.KL(2), data=stats.norm(15, 1)
    ).objective == pytest.approx(17, abs=1e-3)
    counts = one_stage(lambda u: u, u=rc.Integers(0, 10), v=rc.Integers(0, 10))
    assert rc.solve(counts, data=stats.multinomial(10, [0.3, 0.7])).objective == pytest.approx(3)
