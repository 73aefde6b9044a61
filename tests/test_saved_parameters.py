"""Loading a solution into a process that did not fit the model."""

import numpy as np
import pandas as pd
import pytest
import xarray

import robust_control as rc
from robust_control.storage import netcdf
from tests.test_storage import COUNTED


def shop(price=(1.0, 3.0, 2.0), penalty=8.5, **others):
    return rc.Problem(
        states={"stock": rc.Integers(0, 9)},
        actions={"order": rc.Integers(0, lambda stock, most: min(9 - stock, most))},
        disturbances={"demand": rc.Integers(0, 5)},
        dynamics=lambda stock, order, demand: max(stock + order - demand, 0),
        cost=lambda stock, order, demand, price, penalty, t: (
            price[t] * order + penalty * max(demand - stock - order, 0)
        ),
        parameters={"price": price, "penalty": penalty, "most": 6} | others,
        horizon=3,
    )


@pytest.fixture
def save(tmp_path):
    def save(problem):
        solution = rc.solve(problem, rc.KL(0.1), data=[1, 2, 2, 4])
        solution.save(tmp_path / "shop.nc")
        return tmp_path / "shop.nc", solution

    return save


def test_placeholders_give_way_to_the_saved_parameters(save):
    path, solution = save(shop())
    blank = shop(price=None, penalty=0, most=0)
    with pytest.raises(rc.ModelError, match="different model"):
        rc.load(path, blank)
    with pytest.raises(rc.ModelError, match="parameters='saved'"):
        rc.load(path, shop(penalty=0))
    loaded = rc.load(path, blank, parameters="saved")
    assert loaded.table().equals(solution.table())
    assert loaded.worst_case(stock=1, t=1).weights == pytest.approx(solution.worst_case(stock=1, t=1).weights)
    assert (loaded.model.parameters["penalty"], blank.parameters["penalty"]) == (8.5, 0)


def assert_identical(first, second):
    assert type(first) is type(second)
    if isinstance(first, pd.Series | pd.DataFrame):
        pd.testing.assert_frame_equal(pd.DataFrame(first), pd.DataFrame(second), check_freq=False)
    elif isinstance(first, xarray.DataArray):
        xarray.testing.assert_identical(first, second)
    else:
        assert repr(first) == repr(second)


def test_every_kind_of_data_comes_back_as_it_was(save):
    hours = pd.date_range("2024-03-31", periods=4, freq="h", name="hour")
    values = {
        "flag": True,
        "huge": 2**70,
        "limit": np.inf,
        "label": "é",
        "labels": ["a", "b"],
        "nothing": np.zeros((0, 2)),
        "mask": np.array([[True], [False]]),
        "words": np.array(["yes", "no"]),
        "nested": {"a": (1, 2.5), 3: {(0, 1): np.arange(3, dtype=np.float16), "list": None}},
        "by_label": pd.Series([3, 1], ["z", "y"], name="cost"),
        "by_time": pd.Series(np.arange(4.0), hours),
        "by_zone": pd.Series(np.arange(4.0), hours.tz_localize("UTC").tz_convert("Europe/Paris")),
        "by_pair": pd.Series([1.5, 2], pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["k", "n"])),
        "frame": pd.DataFrame({"n": [1, 2], "x": [0.5, np.nan], "name": ["p", "q"]}),
        "cube": xarray.DataArray(np.eye(2), {"row": ["a", "b"]}, ("row", "column"), "cube"),
    }
    path, _ = save(shop(**values))
    loaded = rc.load(path, shop(**dict.fromkeys(values)), parameters="saved")
    for name, value in values.items():
        assert_identical(loaded.model.parameters[name], value)


class Curve:
    def __init__(self, slope):
        self.slope = slope

    def __getitem__(self, t):
        return self.slope * t


def test_code_is_not_saved_and_is_still_compared(save):
    path, solution = save(shop(price=Curve(2)))
    assert rc.load(path, shop(Curve(2), penalty=0), parameters="saved").objective == solution.objective
    with pytest.raises(rc.ModelError, match="different model"):
        rc.load(path, shop(Curve(3)), parameters="saved")


def test_another_model_is_still_refused(save):
    path, _ = save(shop(spare=1))
    with pytest.raises(rc.ModelError, match=r"has the parameters \['spare'\]"):
        rc.load(path, shop(), parameters="saved")
    with pytest.raises(rc.ModelError, match="cost or reward"):
        rc.load(path, shop(spare=0).replace(cost=lambda order, penalty: penalty * order), parameters="saved")
    for wrong in ("save", True, {"penalty": 1}):
        with pytest.raises(rc.ModelError, match="'given', 'saved'"):
            rc.load(path, shop(), parameters=wrong)
    rc.solve(COUNTED).save(path)
    with pytest.raises(rc.ModelError, match="no parameters"):
        rc.load(path, COUNTED, parameters="saved")


@pytest.mark.parametrize("kind", [np.array, pd.Series, xarray.DataArray])
def test_a_file_without_names_fills_placeholders_of_the_same_shapes(kind, save):
    path, solution = save(shop(kind([1.5, 3, 2])))
    contents = netcdf.read(path)
    del contents.description["parameters"]
    netcdf.write(path, contents)
    loaded = rc.load(path, shop(kind([0, 0, 0]), penalty=0, most=0), parameters="saved")
    assert loaded.table().equals(solution.table())
    assert type(loaded.model.parameters["most"]) is int
    with pytest.raises(rc.ModelError, match="5 numbers without their shapes"):
        rc.load(path, shop(price=0), parameters="saved")
