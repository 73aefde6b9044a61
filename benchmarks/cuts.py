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


def _textbook_times(system, targets):
    """The seconds that it takes to reach each bound."""
    began, reached = time.perf_counter(), {}
    for bound in textbook_cuts.bounds(system, MONTHS):
        reached |= {
            each: time.perf_counter() - began for each in targets if each not in reached and bound >= each
        }
        if len(reached) == len(set(targets)):
            return [reached[each] for each in targets]


def rows(folder=None):
    system = power_system.read_system(folder) if folder else power_system.synthetic_cascade()
    short = textbook_cuts.bounds(system, 2)
    wanted, found = [next(short) for _ in range(60)][-1], _solve(system, 2, None, accuracy=1e-6)[1].objective
    require_agreement(found / wanted, 1, 1e-4, "two months")

    plain = {workers: _solve(system, MONTHS, None, n_jobs=workers) for workers in (1, 2)}
    baselines = _textbook_times(system, [solution.objective for _, solution in plain.values()])
    for (workers, (seconds, solution)), baseline in zip(plain.items(), baselines, strict=True):
        yield Row(
            f"cuts, {workers} of 2 cores",
            "no ball",
            seconds / baseline,
            "×",
            seconds,
            baseline,
            note=_note(solution),
        )
    spread = np.linalg.norm(system.inflows.std(axis=0), axis=1).mean()
    sets = {
        "CVaR": rc.CVaR(0.8, 0.3),
        "KL": rc.KL(0.05),
        "TV": rc.TotalVariation(0.05),
        "Wasserstein": rc.Wasserstein(0.1 * spread),
    }
    for name, ball in sets.items():
        seconds, solution = _solve(system, MONTHS, ball, n_jobs=2)
        yield Row(
            "cuts, 2 of 2 cores",
            name,
            seconds / min(baselines),
            "×",
            seconds,
            min(baselines),
            note=_note(solution),
        )
