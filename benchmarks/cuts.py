"""Cutting planes on a power system over 12 months, to a gap of 1%, against the textbook loop."""

import time

import numpy as np

import robust_control as rc
from benchmarks import textbook_cuts
from benchmarks.timing import Row, require_agreement
from examples import power_system

MONTHS = 12


def _solve(system, months, ball, **options):
    problem, data = power_system.planning_problem(system, months), power_system.inflow_laws(system, months)
    began = time.perf_counter()
    solution = rc.solve(problem, ball, data=data, method="cuts", progress=False, **options)
    return time.perf_counter() - began, solution


def _note(solution):
    return f"bound {solution.objective:.5g}, gap {solution.approximation_error / solution.objective:.2%}"


def _textbook(system, target, limit):
    """The seconds that it takes to reach a bound, or the `limit`, and a note."""
    began = time.perf_counter()
    for iterations, bound in enumerate(textbook_cuts.bounds(system, MONTHS), 1):
        if (seconds := time.perf_counter() - began) > limit or bound >= target:
            return (
                seconds,
                f"baseline {'at' if bound >= target else 'stopped at'} {bound:.5g} after {iterations}",
            )
    raise AssertionError


def rows(folder=None, patience=100):
    """Where the baseline was stopped, the true ratio is lower than the one shown."""
    system = power_system.read_system(folder) if folder else power_system.synthetic_cascade()
    short = textbook_cuts.bounds(system, 2)
    wanted, found = [next(short) for _ in range(60)][-1], _solve(system, 2, None, accuracy=1e-6)[1].objective
    require_agreement(found / wanted, 1, 1e-4, "two months")

    spread = np.linalg.norm(system.inflows.std(axis=0), axis=1).mean()
    cases = {
        "no ball, one process": (None, 1),
        "no ball": (None, 2),
        "CVaR": (rc.CVaR(0.8, 0.3), 2),
        "KL": (rc.KL(0.05), 2),
        "TV": (rc.TotalVariation(0.05), 2),
        "Wasserstein": (rc.Wasserstein(0.1 * spread), 2),
    }
    baseline = None
    for case, (ball, workers) in cases.items():
        seconds, solution = _solve(system, MONTHS, ball, n_jobs=workers)
        note = _note(solution)
        if baseline is None:
            baseline, reached = _textbook(system, solution.objective, patience * seconds)
            note += f"; {reached}"
        yield Row("cuts, 12 months", case, seconds / baseline, "×", seconds, baseline, note=note)
