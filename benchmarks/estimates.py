"""Compare `approximation_error` with the true error, on random models whose answers are known."""

import argparse
import time
from functools import partial
from typing import NamedTuple

import numpy as np

import robust_control as rc
from benchmarks.families import exact, lattice

MODELS = {
    "growth": partial(exact.growth, criterion="discounted"),
    "growth, KL, no initial": partial(exact.growth, criterion="discounted", ball="KL", initial=False),
    "growth, average, 50,000 samples": partial(exact.growth, criterion="average", samples=50_000),
    "portfolio": exact.portfolio,
    "portfolio, KL": partial(exact.portfolio, ball="KL"),
    "regulator, 1 state, average": partial(exact.regulator, criterion="average", states=1),
    "regulator, 2 states, 2 actions": partial(exact.regulator, criterion="horizon", states=2, actions=2),
    "regulator, 2 states, 2 noises": partial(exact.regulator, criterion="discounted", states=2, noises=2),
    "regulator, 3 states": partial(exact.regulator, criterion="discounted", states=3),
    "regulator, 3 states, a rule": partial(exact.regulator, criterion="average", states=3, given_rule=True),
    "job search": exact.job_search,
    "job search, Pearson": partial(exact.job_search, ball="Pearson"),
    "contract": exact.harvest_contract,
    "contract, KL": partial(exact.harvest_contract, ball="KL"),
    "workforce": exact.workforce,
    "boiler": exact.boiler,
    "backorders, wide": partial(lattice.backorders, criterion="discounted", width=5000),
    "backorders, average, KL": partial(lattice.backorders, criterion="average", ball="KL"),
    "backorders, TV, no initial": partial(lattice.backorders, criterion="horizon", ball="TV", initial=False),
    "backorders, Wasserstein": partial(
        lattice.backorders, criterion="horizon", ball="Wasserstein", width=800
    ),
    "backorders, Wasserstein inf": partial(
        lattice.backorders, criterion="discounted", ball="Wasserstein inf"
    ),
    "backorders, a rule": partial(lattice.backorders, criterion="average", given_rule=True),
    "backorders, a rule, KL": partial(lattice.backorders, criterion="discounted", ball="KL", given_rule=True),
    "joint orders": partial(lattice.joint_orders, criterion="discounted"),
    "joint orders, KL": partial(lattice.joint_orders, criterion="horizon", ball="KL"),
    "irrigation, periodic": partial(lattice.irrigation, criterion="periodic", samples=300, initial=False),
    "irrigation, average, TV": partial(lattice.irrigation, criterion="periodic average", ball="TV"),
    "irrigation, Wasserstein": partial(lattice.irrigation, criterion="horizon", ball="Wasserstein"),
    "irrigation, periodic, Pearson": partial(lattice.irrigation, criterion="periodic", ball="Pearson"),
    "put option": lattice.put_option,
    "put option, KL": partial(lattice.put_option, ball="KL"),
    "cracks, average": partial(lattice.cracks, criterion="average"),
    "cracks, horizon": partial(lattice.cracks, criterion="horizon"),
    "cracks, no initial": partial(lattice.cracks, criterion="discounted", initial=False),
    "docking": lattice.docking,
    "fishery, average": partial(lattice.fishery, criterion="average"),
    "fishery, KL": partial(lattice.fishery, criterion="discounted", ball="KL"),
    "fishery, no initial": partial(lattice.fishery, criterion="horizon", ball="Pearson", initial=False),
    "servers, average": partial(lattice.servers, criterion="average"),
    "servers, TV": partial(lattice.servers, criterion="discounted", ball="TV"),
    "servers, Wasserstein": partial(lattice.servers, criterion="horizon", ball="Wasserstein"),
    "lakes": partial(lattice.lakes, criterion="discounted"),
    "lakes, KL": partial(lattice.lakes, criterion="horizon", ball="KL"),
}
NOTICEABLE = 1e-3


class Result(NamedTuple):
    """Errors are shares of the true objective."""

    model: str
    grid: str
    truth: float
    error: float
    doubt: float  # the reference's own error
    estimate: float
    seconds: float

    HEADER = (
        "| Model | Grid | True objective | True error, % | ± | Estimate, % | Error / estimate | Seconds |\n"
        + "|---" * 8
        + "|"
    )

    @property
    def understatement(self):
        return max(self.error - self.doubt, 0) / max(self.estimate, 1e-300)

    def __str__(self):
        shares = (f"{100 * each:.4f}" for each in (self.error, self.doubt, self.estimate))
        ends = f"{self.understatement:.2f}", f"{self.seconds:.2f}"
        return "| " + " | ".join([self.model, self.grid, f"{self.truth:.6g}", *shares, *ends]) + " |"


def draw(model, seed):
    """A case, and a coarse grid for it. Neither depends on which other models are drawn."""
    rng = np.random.default_rng([seed, *model.encode()])
    case = MODELS[model](rng)
    spaces = {**case.problem.states, **({} if case.rule else case.problem.actions)}
    return case, {
        name: int(rng.integers(9, 34)) for name, space in spaces.items() if isinstance(space, rc.Interval)
    }


def examine(model, seed):
    """The results at default settings and on the coarse grid."""
    case, coarse = draw(model, seed)
    truth, doubt = case.reference()
    for label, grid in (("default", None), ("coarse", coarse)):
        began = time.perf_counter()
        try:
            solution = case.run(grid=grid, progress=False)
        except rc.ConvergenceError as refusal:
            solution, label = refusal.solution, "refused"
        errors = abs(solution.objective - truth), doubt, solution.approximation_error + solution.error_bound
        yield Result(model, label, truth, *np.divide(errors, abs(truth)), time.perf_counter() - began)


def summary(results):
    yield (
        "| Grid | Cases | Error over 1% | Error over twice the estimate | Largest error / estimate "
        "| Error over 0.1% | Their median estimate / error |"
    )
    yield "|---" * 7 + "|"
    groups = {
        label: [each for each in results if each.grid == label] for label in ("default", "refused", "coarse")
    }
    for label, own in (groups | {"all": results}).items():
        if own:
            ratios = [each.estimate / each.error for each in own if each.error > NOTICEABLE]
            yield (
                f"| {label} | {len(own)} | {sum(each.error - each.doubt > 0.01 for each in own)} "
                f"| {sum(each.understatement >= 2 for each in own)} "
                f"| {max(each.understatement for each in own):.2f} "
                f"| {len(ratios)} | {np.median(ratios or [np.nan]):.2f} |"
            )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.estimates", description=__doc__)
    parser.add_argument("seed", nargs="?", type=int, default=0)
    parser.add_argument("--only", default="", metavar="TEXT", help="just the models whose names hold this")
    options, results = parser.parse_args(), []
    print(Result.HEADER)
    for model in MODELS:
        for result in examine(model, options.seed) if options.only in model else ():
            print(result, flush=True)
            results.append(result)
    print("", *summary(results), sep="\n")


if __name__ == "__main__":
    main()
