import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import xarray
from scipy import stats

import robust_control as rc
from tests.conftest import DEMAND, shop

STORE = rc.problems.inventory(max_demand=20, integer=True, lost_sales=True, horizon=2)
SALES = {name: np.random.default_rng(k).poisson(4 + k, 30) for k, name in enumerate(["tea", "jam", "oil"])}


def test_each_entry_is_its_own_solve(tmp_path):
    study = rc.studies.sweep(
        STORE,
        rc.KL(),
        over={"data": pd.DataFrame(SALES), "backlog_cost": [3, 9], "radius": np.array([0, 0.2])},
        measure=lambda solution, data: {"order": solution.policy(stock=[0, 2]), "name": data.upper()},
    )
    assert study["order"].dims == ("data", "backlog_cost", "radius", "order_entry")
    for name, cost, radius in study["objective"].to_series().index:
        solution = rc.solve(STORE.with_parameters(backlog_cost=cost), rc.KL(radius), data=SALES[name])
        entry = study.sel(data=name, backlog_cost=cost, radius=radius)
        assert (entry["objective"], entry["radius_used"], entry["name"]) == (
            solution.objective,
            radius,
            name.upper(),
        )
        assert entry["order"].values.tolist() == solution.policy(stock=[0, 2]).tolist()
    assert (study["failure"] == "").all()
    study.to_netcdf(tmp_path / "sweep.nc", engine="h5netcdf")
    assert xarray.load_dataset(tmp_path / "sweep.nc").identical(study)


def test_radii_share_a_discretisation_that_is_accurate_for_all():
    """In the newsvendor problem, order 1 adds the shortage cost times the radius."""
    problem = rc.problems.inventory(horizon=1, purchase_cost=0)
    study = rc.studies.sweep(
        problem,
        rc.Wasserstein(),
        data=DEMAND,
        over={"radius": [0, 0.01, 2]},
        measure=lambda solution: solution.grid["stock"],
    )
    assert study["objective"].diff("radius").values == pytest.approx([0.04, 7.96], rel=1e-3)
    assert (study["measure"] == study["measure"][0]).all()
    assert (study["approximation_error"] < 0.01 * study["objective"]).all()


def test_arrays_as_values_and_balls_from_data():
    problem = shop(cost=lambda price, t: price[t], parameters={"price": [0, 0]}, horizon=2, discount=1)
    for prices, labels in (([[1, 2], [3, 4]], [0, 1]), ({"low": [1, 2], "high": [3, 4]}, ["low", "high"])):
        study = rc.studies.sweep(
            problem,
            lambda model, data: rc.KL(len(data)),
            data=[1, 2],
            over={"price": prices},
            grid={"stock": 2},
        )
        assert study["objective"].to_series().to_dict() == pytest.approx(
            dict(zip(labels, [3, 7], strict=True))
        )
        assert (study["radius_used"] == 2).all()
    repair = rc.studies.sweep(rc.problems.machine_repair(), rc.TotalVariation(), over={"radius": [0.1, 0.3]})
    assert repair["objective"].values == pytest.approx([-8.791644, -16.621123])


@pytest.mark.parametrize("bad", [[3, np.nan], [], [3, 500], ["n/a"], None])
def test_a_bad_product_is_named_and_the_others_are_kept(bad):
    over = {"radius": [0, 0.1], "data": SALES}
    with pytest.warns(UserWarning, match="(?s)2 of 8 solves failed.*data='figs'"):
        study = rc.studies.sweep(STORE, rc.KL(), over=over | {"data": {"figs": bad} | SALES})
    assert study["objective"].sel(data="figs").isnull().all()
    assert "data" in study["failure"].sel(data="figs")[0].item()
    assert study.drop_sel(data="figs").identical(rc.studies.sweep(STORE, rc.KL(), over=over))


def test_a_sweep_resumes_and_solves_only_what_changed(tmp_path):
    solved, stop = [], ["oil"]

    def measure(solution, data):
        if data in stop:
            raise KeyboardInterrupt
        solved.append(data)
        return solution.policy(stock=0)

    def sweep(sales, model=STORE, ball=None, folder=tmp_path):
        solved.clear()
        return rc.studies.sweep(model, ball, over={"data": sales}, measure=measure, checkpoint=folder)

    sales = SALES | {"rye": stats.binom(20, 0.3)}
    with pytest.raises(KeyboardInterrupt):
        sweep(sales)
    stop.clear()
    with pytest.warns(UserWarning, match="figs"):
        sweep(sales | {"figs": [-1]})
    assert solved == ["tea", "oil", "rye"]  # one is repeated, as a check
    sales |= {"figs": [1], "jam": SALES["jam"] + 1, "rye": stats.binom(20, 0.3)}
    resumed = sweep(sales)
    assert solved == ["tea", "jam", "figs"]
    assert resumed.identical(sweep(sales, folder=None))
    with pytest.raises(rc.ModelError, match="ball was None"):
        sweep(sales, ball=rc.KL(0.1))
    # The change is too far out to touch the product that is repeated.
    changed = STORE.replace(cost={**STORE.cost, "crowding": lambda stock: max(stock - 15, 0)})
    with pytest.raises(rc.ModelError, match="or the model"):
        sweep(sales, changed)


def test_a_mistyped_option_does_not_spoil_the_checkpoint(tmp_path):
    with pytest.raises(rc.ModelError, match="Every solve.*data='tea'.*acuracy"):
        rc.studies.sweep(STORE, over={"data": SALES}, checkpoint=tmp_path, acuracy=0.1)
    assert rc.studies.sweep(STORE, over={"data": SALES}, checkpoint=tmp_path)["objective"].notnull().all()


@pytest.mark.filterwarnings("ignore:2 of 8 solves failed")
def test_a_dask_cluster_changes_nothing(tmp_path):
    from distributed import Client, LocalCluster

    def sweep(**options):
        over = {"data": SALES | {"figs": [-1]}, "radius": [0, 0.1]}
        return rc.studies.sweep(
            shop(horizon=1), rc.KL(), over=over, measure=lambda s: s.policy(stock=0), **options
        )

    cluster = LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        clustered = sweep(checkpoint=tmp_path)
        assert all(client.run(lambda: "robust_control.studies.sweeps" in sys.modules).values())
    assert clustered.identical(sweep())
    assert clustered.identical(sweep(checkpoint=tmp_path))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"over": {}}, "over must be a dict"),
        ({"over": {"backlog": [1]}}, "Did you mean 'backlog_cost'"),
        ({"over": {1: [1]}}, "no parameter '1'"),
        ({"seed": np.random.default_rng(0)}, "Every solve.*seed"),
        ({"over": {"backlog_cost": 3}}, "must be a list"),
        ({"over": {"backlog_cost": [3, 3]}}, "repeats"),
        ({"over": {"backlog_cost": []}}, "empty"),
        ({"over": {"data": SALES}}, "not both"),
        ({"over": {"data": [[1], [2]]}, "data": None}, "dict by label"),
        ({"ball": None}, "no radius"),
        ({"ball": [1, 2]}, "ball must be"),
        ({"over": {"radius": [-1]}}, "from 0"),
        ({"measure": lambda solution, product: 1}, "function of a solution"),
        ({"measure": lambda solution: solution}, "numbers or text"),
        ({"measure": lambda solution: {"objective": 1}}, "not free"),
        ({"measure": lambda solution, radius: [0] * radius}, "different shapes"),
        ({"data": [-1]}, "Every solve.*outside"),
    ],
)
def test_bad_sweeps(options, message):
    with pytest.raises(rc.ModelError, match=message):
        rc.studies.sweep(STORE, **{"ball": rc.KL(), "data": [1], "over": {"radius": [1, 2]}} | options)
