import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray
from scipy import special, stats

import robust_control as rc
from tests import version_1
from tests.conftest import COARSE, DEMAND, draw_counts, random_arrays, shop
from tests.test_dead_ends import battery
from tests.test_grid_solver import Contamination
from tests.test_stages import reservoir

FIXTURES = Path(__file__).parent / "fixtures"
TRANSITIONS, REWARD = random_arrays(np.random.default_rng(0))
COUNTED = rc.TabularMDP(
    counts=draw_counts(np.random.default_rng(1), TRANSITIONS, 50),
    reward=REWARD,
    discount=0.9,
    states=list("abcdé="),
    positions=range(6),
)
WEEKLY = rc.Conditional(DEMAND, on={"t": np.arange(60) % 2})
CASES = {
    "grid": (shop(), rc.Wasserstein(lambda n: 20 / n, 2, scale={"demand": 2}), {"data": DEMAND}),
    "known": (shop(horizon=3), None, {"data": stats.gamma(6, scale=4)}),
    "periodic": (shop(period=2), rc.Prokhorov(confidence=0.8, scale=30), {"data": WEEKLY}),
    "average": (
        shop(discount=None, average=True),
        rc.Wasserstein(1, np.inf),
        {"data": DEMAND, "optimistic": True},
    ),
    "selling": (
        rc.problems.asset_selling(horizon=2),
        rc.KL(0.1),
        {"data": rc.PerStage([DEMAND, DEMAND[:5]]), "grid": {}},
    ),
    "counts": (COUNTED, rc.Burg(confidence=0.9), {}),
    "shared": (COUNTED, rc.SRectangular(rc.KL(0.9), 1.5), {}),
}


def solve(case):
    model, ball, options = CASES[case]
    return rc.solve(model, ball, **({"grid": COARSE} if "data" in options else {}) | options)


def assert_same(first, second):
    xarray.testing.assert_equal(first.to_xarray(), second.to_xarray())
    assert (first.objective, first.error_bound, first.guarantee) == (
        second.objective,
        second.error_bound,
        second.guarantee,
    )
    assert np.array_equal(first.radius, second.radius)
    state = ["b"] if isinstance(first.model, rc.TabularMDP) else [17.123, False][: len(first.model.states)]
    assert first.worst_case(*state).weights == pytest.approx(second.worst_case(*state).weights)
    assert first.worst_case(*state).points.tolist() == second.worst_case(*state).points.tolist()


@pytest.mark.parametrize("case", CASES)
def test_a_solution_survives_a_file_and_a_pickle(case, tmp_path):
    solution = solve(case)
    solution.save(tmp_path / "solution.nc")
    loaded = rc.load(tmp_path / "solution.nc", pickle.loads(pickle.dumps(CASES[case][0])))
    assert_same(solution, loaded)
    assert_same(solution, pickle.loads(pickle.dumps(solution)))
    if case in ("grid", "periodic", "counts", "shared"):
        assert rc.confidence_interval(loaded).low == rc.confidence_interval(solution).low


def test_code_that_a_file_cannot_hold_is_asked_for(tmp_path):
    path, policy = tmp_path / "value.nc", lambda stock: max(40 - stock, 0)
    solution = rc.evaluate(shop(), policy, Contamination(0.1), data=DEMAND, grid=COARSE)
    solution.save(path)
    with pytest.raises(rc.ModelError, match="ball="):
        rc.load(path, shop())
    with pytest.raises(rc.ModelError, match="policy="):
        rc.load(path, shop(), ball=Contamination())
    assert_same(solution, rc.load(path, shop(), ball=Contamination(), policy=policy))
    assert_same(solution, pickle.loads(pickle.dumps(solution)))
    (fixed := rc.evaluate(COUNTED, np.full((6, 3), 1 / 3), rc.KL(0.1))).save(path)
    assert_same(fixed, rc.load(path, COUNTED))


def test_version_1_files_open():
    grid = rc.load(FIXTURES / "grid-v1.nc", shop(period=2))
    assert (grid.objective, grid.radius) == pytest.approx((2309.420321, 21.510089))
    assert grid.policy([0, 12.3, 150], t=1) == pytest.approx([100.0, 90.0, 0.0])
    assert grid.guarantee.kind == "finite-sample"
    table = rc.load(FIXTURES / "tabular-v1.nc", rc.problems.machine_repair())
    assert table.objective == pytest.approx(-16.411613)
    assert rc.evaluate(table.model, table, table.ball).objective == pytest.approx(-16.411613)


@pytest.mark.parametrize("name", version_1.cases())
def test_version_1_files_give_what_they_gave(name, tmp_path):
    model, _, _, _, *policy = version_1.cases()[name]
    expected = json.loads((version_1.FOLDER / "answers.json").read_text())[name]
    given = {"policy": policy[0]} if policy else {}
    solution = rc.load(version_1.FOLDER / f"{name}.nc", model, **given)
    assert version_1.answers(solution) == pytest.approx(expected, rel=1e-9, abs=1e-12)
    solution.save(tmp_path / "again.nc")
    assert version_1.answers(rc.load(tmp_path / "again.nc", solution.model, **given)) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("traced", [True, False])
def test_a_change_in_one_stage_at_few_points_is_refused(traced, tmp_path):
    fee = np.ones(52)

    def cost(stock, order, demand, t):
        one = 1 if traced else 2 * special.expit(0 * order)
        return one * order + 8 * np.maximum(demand - stock - order, 0) + fee[t] * (stock == 0) * (demand > 35)

    problem, path = shop(cost=cost, horizon=52), tmp_path / "solution.nc"
    rc.solve(problem, data=DEMAND, grid=COARSE).save(path)
    rc.load(path, problem)
    for t in (0, 17, 30, 51):
        fee[t] = 1.5
        with pytest.raises(rc.ModelError, match="different model"):
            rc.load(path, problem)
        fee[t] = 1


def test_a_model_may_be_written_another_way(tmp_path):
    (solution := solve("grid")).save(tmp_path / "solution.nc")
    same = shop(
        cost=lambda stock, order, demand: 8 * np.maximum(demand - (stock + order), 0) + stock / 2 + 2 * order
    )
    assert rc.load(tmp_path / "solution.nc", same).objective == solution.objective


def test_another_policy_is_refused(tmp_path):
    path, other = tmp_path / "value.nc", lambda stock: max(40 - stock, 0)
    rc.evaluate(shop(), version_1.order_up_to, data=DEMAND, grid=COARSE).save(path)
    for file, model in (
        (path, shop()),
        (version_1.FOLDER / "evaluated.nc", version_1.cases()["evaluated"][0]),
    ):
        with pytest.raises(rc.ModelError, match="different policy"):
            rc.load(file, model, policy=other)
    rc.evaluate(COUNTED, [0] * 6).save(path)
    with pytest.raises(rc.ModelError, match="different policy"):
        rc.load(path, COUNTED, policy=[1] * 6)


@pytest.mark.parametrize(
    ("case", "other", "message"),
    [
        ("grid", shop(discount=0.9), "discount: 0.95 in the file, 0.9 here"),
        ("grid", COUNTED, "kind of model"),
        (
            "grid",
            shop(
                cost=lambda stock, order, demand: (
                    2 * order + 0.5 * stock + 8.001 * max(demand - stock - order, 0)
                )
            ),
            "cost",
        ),
        ("grid", shop(dynamics=lambda stock: stock), "dynamics"),
        ("grid", shop(initial=3), "initial"),
        ("grid", shop(actions={"order": rc.Interval(0, lambda stock: (200 - stock) / 2)}), "actions"),
        ("selling", rc.problems.asset_selling(horizon=2, recall=True), "dynamics"),
        (
            "counts",
            rc.TabularMDP(transitions=TRANSITIONS, reward=REWARD, discount=0.9, states=list("abcdé=")),
            "different model",
        ),
    ],
)
def test_the_wrong_model_is_refused(case, other, message, tmp_path):
    solve(case).save(tmp_path / "solution.nc")
    with pytest.raises(rc.ModelError, match=message):
        rc.load(tmp_path / "solution.nc", other)


def test_damage_and_newer_formats_are_refused(tmp_path):
    path, solution = tmp_path / "solution.nc", solve("grid")
    solution.save(path)
    whole = path.read_bytes()
    number = solution.values.relative[0][3].tobytes()
    for damaged in (b"", b"stock,order\n", whole[: len(whole) // 2], whole.replace(number, number[::-1])):
        path.write_bytes(damaged)
        with pytest.raises(rc.ModelError, match="damaged"):
            rc.load(path, shop())
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["robust_control_format"] = 3
    with pytest.raises(rc.ModelError, match="version 3.*Upgrade"):
        rc.load(path, shop())
    with pytest.raises(FileNotFoundError):
        rc.load(tmp_path / "absent.nc", shop())


def test_an_interrupted_save_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupted(dataset, path, **options):
        Path(path).write_bytes(b"half a file")
        raise KeyboardInterrupt

    (first := solve("grid")).save(tmp_path / "solution.nc")
    monkeypatch.setattr(xarray.Dataset, "to_netcdf", interrupted)
    with pytest.raises(KeyboardInterrupt):
        solve("known").save(tmp_path / "solution.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["solution.nc"]
    assert_same(first, rc.load(tmp_path / "solution.nc", shop()))


def test_version_2_files_give_what_they_gave():
    lake = rc.load(FIXTURES / "version-2" / "reservoir.nc", reservoir())
    found = lake.objective, lake.value(77.7, t=1), lake.recourse(level=120, inflow=33.3, t=1)
    assert found == pytest.approx((11989.607692, 18396.211874, 53.25))
    store = rc.load(
        FIXTURES / "version-2" / "battery.nc", battery(lambda charge: 0 if charge >= 7.77 else np.inf)
    )
    assert (store.objective, store.value(5.55, t=9), store.value(3, t=9)) == pytest.approx(
        (131.276398, 94.375157, np.inf)
    )
