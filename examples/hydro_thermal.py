"""Plan a hydro-thermal system by cutting planes, and test the plain and the robust policy on later years."""

import argparse
import sys

import common
import numpy as np
import power_system

import robust_control as rc


def parser():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--folder", help="your own system, laid out as in docs/many-states.md")
    options.add_argument("--months", type=int, default=12, help="the horizon, from January (default: 12)")
    options.add_argument("--radius", type=float, default=0.05, help="of the KL ball (default: 0.05)")
    options.add_argument("--accuracy", type=float, default=0.03, help="the gap to stop at (default: 0.03)")
    options.add_argument("--jobs", type=int, default=-1, help="workers (default: one for each core)")
    options.add_argument(
        "--figure", default="hydro_thermal.png", metavar="FILE", help="where to save the plot"
    )
    return options


def later_years(system, first, months):
    """A path from each January on. The first month's inflow is the known one."""
    series = system.inflows[first:].reshape(-1, len(system.capacity))
    if months > len(series) - 12:
        sys.exit(f"Only {len(series)} months are held out. Give more years, or fewer --months.")
    paths = np.array([series[start : start + months] for start in range(0, len(series) - months + 1, 12)])
    paths[:, 0] = system.first_inflow
    return paths


def main(options):
    try:
        system = (
            power_system.read_system(options.folder) if options.folder else power_system.synthetic_cascade()
        )
    except (KeyError, ValueError) as error:
        sys.exit(f"{options.folder} is not laid out as docs/many-states.md describes: {error}")
    problem, split = (
        power_system.planning_problem(system, options.months),
        common.training_length(system.inflows),
    )
    paths = later_years(system, split, options.months)
    settings = {"method": "cuts", "accuracy": options.accuracy, "n_jobs": options.jobs}
    past = power_system.inflow_laws(system, options.months, slice(split))
    solutions = {
        label: rc.solve(problem, ball, data=past, **settings)
        for label, ball in (("plain", None), ("robust", rc.KL(options.radius)))
    }
    print(*solutions.values(), sep="\n")
    backtest = rc.simulate(problem, solutions, paths=paths)

    left, middle, right = common.three_panels()
    stored = backtest["stored"].transpose("policy", "run", "step", ...).values
    rc.plot.trajectories(
        backtest.assign({"all stored": (("policy", "run", "step"), stored.sum(axis=-1))}),
        "all stored",
        ax=left,
    )
    months, largest = np.arange(options.months), system.capacity.argmax()
    for (label, solution), own in zip(solutions.items(), stored, strict=True):
        usual = own.mean(axis=0)[months]  # the mean storage
        middle.plot(
            months, -solution.marginal_value(f"stored[{largest}]", stored=usual, t=months), label=label
        )
    middle.set(xlabel="month", ylabel=f"water value in region {largest}", ylim=0)
    middle.legend(frameon=False, fontsize="small")
    common.report(solutions, backtest, "cost", right)


if __name__ == "__main__":
    common.run(main, parser().parse_args())
