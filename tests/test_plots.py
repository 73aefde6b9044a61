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
