import matplotlib.pyplot as plt
import numpy as np
import pytest

import robust_control as rc
from tests.conftest import COARSE, DEMAND, shop

REPAIR = rc.problems.machine_repair()


def labels(ax):
    ax.figure.canvas.draw()
    return ax.get_xlabel(), ax.get_ylabel()


def test_lines_show_the_solution_under_the_users_names():
    solution, (_, given) = rc.solve(shop(), rc.KL(0.1), data=DEMAND, grid=COARSE), plt.subplots()
    ax = rc.plot.policy({"_at $1 or $^2": solution}, ax=given)
    assert (ax, labels(ax)) == (given, ("stock", "order"))
    assert ax.lines[0].get_ydata() == pytest.approx(solution.policy(ax.lines[0].get_xdata()))
    assert len(ax.get_legend().get_texts()) == 1
    assert rc.plot.value(solution).lines[0].get_ydata()[0] == solution.value(0)
    assert labels(rc.plot.worst_case(solution, stock=5)) == ("demand", "cumulative probability")


def test_heat_maps_and_slices():
    problem = rc.Problem(
        states={"a": rc.Interval(0, 1), "b": rc.Finite(["low", "high"]), "c": rc.Integers(0, 4)},
        actions={"go": rc.Finite(["stay", "leave"])},
        disturbances=rc.Finite([0]),
        dynamics=lambda a, b, c: (a, b, c),
        cost=lambda a, c, go: c * a if go == "stay" else 1,
        horizon=1,
    )
    solution = rc.solve(problem, data=[0], grid={"a": 5})
    ax = rc.plot.value(solution)
    assert (labels(ax), ax.get_title()) == (("a", "b"), "t = 0, c = 2")
    assert ax.collections[0].get_array()[0, ::10].tolist() == [0, 0.5, 1, 1, 1]
    assert rc.plot.policy(solution, b="low").collections[0].get_array()[4, ::10].tolist() == [0, 0, 1, 1, 1]
    with pytest.raises(rc.ModelError, match="Hold 'b' fixed"):
        rc.plot.value({"one": solution, "two": solution})


def test_tabular_pictures():
    random = rc.solve(REPAIR, rc.SRectangular(rc.KL(0.3)))
    assert rc.plot.policy(random).collections[0].get_array().sum() == pytest.approx(10)
    assert rc.plot.policy(rc.solve(REPAIR)).lines[0].get_ydata().sum() == 4
    heights = [
        bar.get_height() for bar in rc.plot.worst_case(rc.solve(REPAIR, rc.TotalVariation(0.1)), 3).patches
    ]
    assert heights == pytest.approx([0.2, 0.8, 0.1, 0.9])


def test_simulation_pictures():
    runs = rc.simulate(
        shop(),
        {"none": lambda: 0, "some": lambda stock: max(30 - stock, 0)},
        data=DEMAND,
        steps=5,
        runs=30,
        rng=0,
    )
    ax = rc.plot.trajectories(runs, "order")
    assert (labels(ax), len(ax.collections)) == (("step", "order"), 2)
    assert ax.lines[1].get_ydata() == pytest.approx(runs["order"][1].mean("run").values)
    assert labels(rc.plot.costs(runs))[0] == "total cost"


def test_study_pictures():
    settings = {"sizes": [10, 100], "trials": 4, "rng": 0}
    study = rc.studies.convergence(REPAIR, [rc.KL(0.1), None], **settings)
    assert [ax.get_xscale() for ax in rc.plot.convergence(study)] == ["log", "log"]
    assert rc.plot.convergence(study.isel(ball=0)).lines[0].get_ydata() == pytest.approx(
        study["robust_value"][0].mean("trial").values
    )
    assert rc.plot.reliability(
        rc.studies.reliability(REPAIR, [rc.KL()], radii=[0, 0.01, 0.1], **settings)
    ).shape == (1, 2)
    assert (
        labels(rc.plot.normality(rc.studies.normality(REPAIR, [None], **settings))[0])[1]
        == "coverage of the 95% interval"
    )
    assert (
        labels(rc.plot.refinement(rc.studies.refinement(shop(), data=DEMAND, grids=[6, 11, 21]))[1])[1]
        == "largest change in value"
    )
    choice = rc.select_radius(shop(), rc.KL(), data=DEMAND, grid=COARSE)
    assert np.allclose(
        rc.plot.radius_scores(choice).lines[0].get_ydata().astype(float), choice.scores.mean(axis=1)
    )


def test_the_stage_as_an_axis():
    solution = rc.solve(shop(horizon=3), data=DEMAND, grid=COARSE)
    ax = rc.plot.policy(solution, stock=5)
    assert labels(ax) == ("t", "order")
    assert ax.lines[0].get_ydata().tolist() == [solution.policy(5, t=t) for t in range(3)]
    assert labels(rc.plot.value(solution, t=None)) == ("t", "stock")


def reservoirs(**options):
    problem = rc.problems.hydro_thermal(fuel_cost=[30, 50, 80], horizon=3, **options)
    data = np.multiply.outer([0, 20, 90], np.ones(np.shape(options.get("capacity", 1))))
    return rc.solve(problem, data=data, grid={"level": 5, "release": 5, "inflow": 2}), data


def test_water_values_and_a_recourse():
    solution, _ = reservoirs()
    ax = rc.plot.marginal_value(solution, level=20)
    assert labels(ax) == ("t", "worth of a unit of level")
    # In the last stage, every unit displaces fuel.
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(80)
    assert labels(rc.plot.marginal_value(solution)) == ("t", "level")
    ax = rc.plot.policy(solution, t=2)
    assert (labels(ax), ax.get_title()) == (("level", "release"), "t = 2, inflow = 20")
    levels, releases = ax.lines[0].get_data()
    assert releases == pytest.approx(np.minimum(levels + 20, 150))


def test_vectors_are_drawn_by_entry():
    solution, data = reservoirs(capacity=[200, 100], max_release=[80, 40])
    ax = rc.plot.marginal_value(solution, "level[1]", level=[30, 10])
    wanted = -solution.marginal_value("level", [30, 10], t=range(3))[:, 1]
    assert ax.lines[0].get_ydata() == pytest.approx(wanted)
    ax = rc.plot.policy(solution, "release[1]", level=[30, 10], inflow=[5, 0])
    assert ax.lines[0].get_ydata() == pytest.approx(
        solution.recourse(level=[30, 10], inflow=[5, 0], t=range(3))[:, 1]
    )
    assert ax.get_title() == "level[0] = 30, level[1] = 10,\ninflow[0] = 5, inflow[1] = 0"
    runs = rc.simulate(solution.model, solution, data=data, runs=5, rng=0)
    means = runs.isel(policy=0).mean("run")
    ax = rc.plot.trajectories(runs)
    assert (labels(ax), legend(ax)) == (("step", "level"), ["level[0]", "level[1]"])
    assert np.transpose([line.get_ydata() for line in ax.lines]) == pytest.approx(means.level.values)
    for name, wanted in {"spill[1]": means.spill[:, 1], "thermal": means.thermal}.items():
        assert rc.plot.trajectories(runs, name).lines[0].get_ydata() == pytest.approx(wanted.values)
    assert labels(rc.plot.costs(runs, "final_level[1]"))[0] == "final_level[1]"
    with pytest.raises(rc.ModelError, match="Name one entry"):
        rc.plot.costs(runs, "level")
    with pytest.raises(rc.ModelError, match="cannot be drawn"):
        rc.plot.trajectories(runs, "final_level")


def legend(ax):
    return [each.get_text() for each in ax.get_legend().get_texts()]


def test_bid_curves():
    """A unit that is kept is worth 40, so it is sold above that price."""
    shared = {"terminal": lambda held: 40 * held, "reward": lambda price, sale: price * sale, "horizon": 1}
    held, price = {"held": rc.Integers(0, 2)}, {"price": rc.Interval(0, 99)}
    sale = {"sale": rc.Integers(0, lambda held: held)}
    later = rc.Problem(
        states=held, disturbances=price, recourse=sale, dynamics=lambda held, sale: held - sale, **shared
    )
    known = rc.Problem(
        states=held | price, actions=sale, dynamics=lambda held, sale, price: (held - sale, price), **shared
    )
    for solution in rc.solve(later, data=[10]), rc.solve(known, grid={"price": 3}):
        ax = rc.plot.bid_curve(solution, "price", held=2)
        assert (labels(ax), ax.get_title()) == (("sale", "price"), "held = 2, t = 0")
        sales, prices = ax.lines[0].get_data()
        assert sales.tolist() == np.where(prices > 40, 2, 0).tolist()
        with pytest.raises(rc.ModelError, match="Did you mean 'price'"):
            rc.plot.bid_curve(solution, "prices")


@pytest.mark.parametrize("steps", [[0, 1], ["wait", "run"]])
def test_dead_ends_are_hatched(steps):
    problem = rc.Problem(
        states={"place": rc.Integers(0, 4)},
        actions={"step": rc.Finite(steps)},
        dynamics=lambda place, step: min(place + (step == steps[1]), 4),
        cost=lambda step: 1.0 * (step == steps[1]),
        terminal=lambda place: 0 if place == 4 else np.inf,
        horizon=2,
        outside="forbid",
    )
    solution = rc.solve(problem)
    for draw, alive in (rc.plot.value, [2, 1, 0]), (rc.plot.policy, [1, 0, 0]):
        ax = draw(solution)
        assert ax.lines[0].get_ydata() == pytest.approx([np.nan, np.nan, *alive], nan_ok=True)
        assert (labels(ax)[0], legend(ax)) == ("place", ["dead end"])
        assert ax.collections[0].get_paths()[0].get_extents().intervalx.tolist() == [0, 1.5]
        ax = draw(solution, t=None)
        assert ax.collections[0].get_array().mask.sum(axis=0).tolist() == [2, 3]
        assert (labels(ax), legend(ax)) == (("t", "place"), ["dead end"])
        with pytest.raises(rc.ModelError, match="Every state to draw is a dead end"):
            draw(solution, place=0)
    assert legend(rc.plot.bid_curve({"plan": solution}, "place")) == ["plan", "dead end"]
