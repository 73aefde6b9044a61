"""Models that are written as a chain of steps."""

from functools import partial

import numpy as np

import robust_control as rc
from benchmarks.accurate import timed_solves
from benchmarks.timing import Row, best_time, peak_megabytes, require_agreement


def recourse_rows():
    rng = np.random.default_rng(0)
    inflow = rng.gamma(4, 10, 600).clip(0, 100)
    for week in range(1, len(inflow)):
        inflow[week] = 0.6 * inflow[week - 1] + 0.4 * inflow[week]
    year = partial(rc.problems.hydro_thermal, horizon=52, fuel_cost=50 + 30 * np.sin(np.arange(52) / 8))
    models = {
        "one reservoir and its last inflow, 52 weeks": (
            year(last_inflow=True, demand=70, thermal_capacity=30),
            rc.Conditional(inflow[1:], on={"last_inflow": inflow[:-1]}),
        ),
        "two reservoirs, 52 weeks": (
            year(capacity=[200, 100], max_release=[60, 100], demand=140, thermal_capacity=40),
            np.column_stack([inflow, inflow[::-1] / 3]),
        ),
    }
    for workload, (problem, data) in models.items():
        for label, seconds, note in timed_solves(problem, data, np.std(inflow)):
            yield Row(workload, label, seconds, "s", seconds, note=note)


def narrowing_rows():
    """One inventory with `position` named, against the same as single functions."""
    narrow = rc.Problem(
        states={"stock": rc.Interval(0, 200)},
        actions={"order": rc.Interval(0, lambda stock: 200 - stock)},
        disturbances={"demand": rc.Interval(0, 100)},
        derived={"position": lambda stock, order: stock + order},
        dynamics=lambda position, demand: max(position - demand, 0),
        cost={
            "buy": lambda stock, order: 50 * (order > 0) + 2 * order + 0.5 * stock,
            "short": lambda position, demand: 8 * max(demand - position, 0),
        },
        horizon=12,
    )
    fused = narrow.replace(
        derived=None,
        dynamics=lambda stock, order, demand: max(stock + order - demand, 0),
        cost=lambda stock, order, demand: (
            50 * (order > 0) + 2 * order + 0.5 * stock + 8 * max(demand - stock - order, 0)
        ),
    )
    for nodes, samples in ((401, 100), (401, 1000), (1201, 100), (1201, 1000)):
        data, grid = (
            np.random.default_rng(0).gamma(6, 4, samples).clip(0, 100),
            {"stock": nodes, "order": nodes},
        )
        calls = [
            partial(rc.solve, each, rc.KL(0.1), data=data, grid=grid, progress=False)
            for each in (narrow, fused)
        ]
        (seconds, found), (baseline, wanted) = (best_time(call, least=1) for call in calls)
        require_agreement(found.objective, wanted.objective, 1e-6, "narrowing")
        workload = f"narrowed, {nodes:,} stocks and orders, {samples:,} samples"
        yield Row(workload, "KL", seconds / baseline, "×", seconds, baseline, peak_megabytes(calls[0]))
