"""Trials over sample sizes, and how every study describes itself."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import xarray

from robust_control.arrays import Floats
from robust_control.data.laws import read_laws
from robust_control.errors import ConvergenceError, ModelError
from robust_control.functions.model import freeze_problem
from robust_control.inputs.containers import PerStage
from robust_control.inputs.numbers import read_rng, whole_number
from robust_control.models.problem import Problem
from robust_control.models.vectors import decode_variables
from robust_control.runtime.memory import require_memory
from robust_control.sets.base import Ball
from robust_control.sets.rectangular import SRectangular, split_ambiguity
from robust_control.solution import GridSolution, Solution
from robust_control.solving import Model, common_options, solve
from robust_control.statistics.resampling import Case
from robust_control.studies.checkpoint import Checkpoint, Task
from robust_control.studies.tasks import jobs_of, run_tasks
from robust_control.tabular.mdp import TabularMDP


def check_ball(ball: Any) -> None:
    """An ambiguity set, None, or a function that makes one."""
    if not callable(ball):
        split_ambiguity(ball)


def has_radius(ball: Any) -> bool:
    return isinstance(ball, Ball | SRectangular)


def largest_radius(solution: Solution) -> float:
    """NaN for a set that has none."""
    return float(np.max(solution.radius)) if solution.ball is None or has_radius(solution.ball) else np.nan


def describe_ball(ball: Any) -> str:
    return "function" if callable(ball) else repr(ball)


def describe_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that can change a result, as JSON."""
    kept = {name: value for name, value in options.items() if name not in ("threads", "progress", "start")}
    return json.loads(json.dumps(kept, default=_as_json))


def _as_json(value: Any) -> Any:
    array = np.asarray(value)
    return repr(value) if array.dtype == object and not array.ndim else array.tolist()


def _sample(truth: Case, seed: int, size: int, trial: int) -> Case:
    return truth.redrawn(np.random.default_rng([seed, size, trial]), size)


def _as_given(case: Case) -> tuple[Any, Any]:
    """The model and data in the form that users pass them."""
    if case.laws is None or any(split.axis is not None for split in case.laws.splits):
        return case
    stages = []
    for law in case.laws.laws:
        assert law.samples is not None
        columns = decode_variables(case.model.flat.disturbances, law.samples)
        stages.append(columns if len(columns) > 1 else next(iter(columns.values())))
    if not case.laws.splits:
        return case.model, stages[0]
    return case.model, PerStage(stages[case.laws.in_force(t)[0]] for t in range(case.model.criterion.stages))


def trial_data(model: Model, *, truth: Any = None, size: int, trial: int, rng: int) -> tuple[Any, Any]:
    """The `(model, data)` that one trial of a study saw. `rng` is the study's `seed` attribute."""
    return _as_given(_sample(Case.read(model, truth), rng, size, trial))


Measure = Callable[[Case, Case, str, Any, dict[str, Any]], Any]


@dataclass(frozen=True)
class _Trial:
    """Draws one sample and measures every ball on it."""

    truth: Case
    test: Case
    balls: dict[str, Any]
    measure: Measure
    seed: int
    options: dict[str, Any]

    def __call__(self, task: Task) -> Floats:
        size, trial = task
        sample, results = _sample(self.truth, self.seed, size, trial), []
        for label, ball in self.balls.items():
            try:
                chosen = ball(*_as_given(sample)) if callable(ball) else ball
                results.append(self.measure(self.test, sample, label, chosen, self.options))
            except Exception as error:
                kind = type(error) if isinstance(error, ModelError | ConvergenceError) else RuntimeError
                raise kind(
                    f"Trial {trial} of size {size} failed for ball {label!r}: "
                    f"{type(error).__name__}: {error}\n"
                    f"To repeat it: model, data = rc.studies.trial_data(model, truth=truth, size={size}, "
                    f"trial={trial}, rng={self.seed})"
                ) from error
        return np.array(results, dtype=np.float64)


def _label_balls(balls: Any) -> dict[str, Any]:
    if not isinstance(balls, Mapping):
        listed = list(balls) if isinstance(balls, list | tuple) else [balls]
        names = [
            "no ball" if ball is None else getattr(ball, "__name__", None) or repr(ball) for ball in listed
        ]
        balls = {
            f"{name} [{k}]" if names.count(name) > 1 else name: listed[k] for k, name in enumerate(names)
        }
    wanted = "balls must list one or more of: a ball, None, or a function from (model, data) to a ball."
    if not balls:
        raise ModelError(wanted)
    try:
        for ball in balls.values():
            check_ball(ball)
    except ModelError:
        raise ModelError(wanted) from None
    return {str(label): ball for label, ball in balls.items()}


def _read_test(model: Model, test: Any) -> Case:
    if isinstance(model, Problem):
        return Case(model, read_laws(test, model))
    if not (isinstance(test, TabularMDP) and (test.shape, test.criterion) == (model.shape, model.criterion)):
        raise ModelError(
            "For a tabular model, test= must be a TabularMDP with the same states, actions and criterion."
        )
    return Case(test, None)


class Study:
    """Samples are drawn from `truth`, and their policies are scored on `test`."""

    def __init__(
        self,
        model: Model,
        balls: Any,
        truth: Any,
        test: Any,
        sizes: Any,
        trials: int,
        options: dict[str, Any],
    ) -> None:
        if isinstance(model, Problem) and not model.disturbances:
            raise ModelError(
                "The problem has no disturbances, so there are no samples to study. Use solve()."
            )
        if isinstance(model, Problem) and truth is None:
            raise ModelError(
                "A Problem needs truth=: the law to draw from, such as a frozen SciPy distribution."
            )
        if options.get("method") == "cuts":
            raise ModelError(
                "This study scores each policy on a grid, which method='cuts' lacks. Leave method= out, or "
                "use rc.studies.sweep with a measure= that simulates."
            )
        if "data" in options:
            raise ModelError("A study draws its own data. Give the law to draw from as truth=.")
        self.truth = Case.read(freeze_problem(model) if isinstance(model, Problem) else model, truth)
        self.test = self.truth if test is None else _read_test(self.truth.model, test)
        self.balls, self.trials = _label_balls(balls), whole_number(trials, "trials", least=1)
        self.sizes = [whole_number(size, "Each of sizes", least=1) for size in np.ravel(sizes).tolist()]
        if not self.sizes or len(set(self.sizes)) < len(self.sizes):
            raise ModelError(f"sizes={self.sizes} must list one or more different sample sizes.")
        if self.truth.laws is not None:
            draws = max(self.sizes) * len(self.truth.laws.laws)
            require_memory(
                100 * draws * len(self.truth.model.flat.disturbances),
                f"{draws:,} samples",
                "Use smaller sizes.",
            )
        self._progress = options.pop("progress", None)
        # One thread a trial: the workers fill the cores, and their number cannot affect any rounding.
        self.options: dict[str, Any] = {"threads": 1} | options | {"progress": False}
        self._described = describe_options(self.options)

    def solve_truth(self, ball: Any = None) -> Any:
        return solve(self.truth.model, ball, data=self.truth.laws, **self.options)

    def solve_test(self, true: Solution) -> Solution:
        """The optimum under the test law, given that under the truth."""
        return (
            true if self.test is self.truth else solve(self.test.model, data=self.test.laws, **self.options)
        )

    def settle(self, balls: Iterable[Any]) -> Any:
        """Fix one discretisation, fit for the truth, the test and these balls, and solve the truth on it."""
        true = self.solve_truth()
        if not (isinstance(true, GridSolution) and true.refined):
            return true
        laws = _sample(self.truth, 0, min(self.sizes), 0).laws
        others = [(ball, laws) for ball in balls if ball is not None and not callable(ball)]
        others += [] if self.test is self.truth else [(None, self.test.laws)]
        self.options = common_options(true, others, self.options)
        return true if self.options["grid"] is true.look_ahead.plan else self.solve_truth()

    def run(
        self,
        kind: str,
        optima: Sequence[Solution],
        measure: Measure,
        rng: Any,
        n_jobs: int | None,
        folder: Any,
        **settings: Any,
    ) -> tuple[Floats, xarray.Dataset]:
        """The measurements over `(ball, size, trial, ...)`, and an empty Dataset with their labels.

        `optima` identify the model, the truth and any test to a checkpoint.
        """
        checkpoint = Checkpoint(folder)
        generator = read_rng(rng)
        if rng is None and checkpoint.settings is not None:
            rng = checkpoint.settings.get("seed")
        seed = int(rng if isinstance(rng, int | np.integer) else generator.integers(2**63))
        settings |= {
            "study": kind,
            "model": repr(self.truth.model),
            "balls": {label: describe_ball(ball) for label, ball in self.balls.items()},
            "sizes": self.sizes,
            "trials": self.trials,
            "seed": seed,
            "options": self._described,
        }
        if folder is not None:
            true, test = optima[0].fingerprint(), None if self.test is self.truth else optima[1].fingerprint()
            checkpoint.claim(settings | {"the model or truth": true, "the test": test})
        jobs = jobs_of(_Trial(self.truth, self.test, self.balls, measure, seed, self.options))
        tasks = list(product(self.sizes, range(self.trials)))
        results = np.array(run_tasks(jobs, tasks, n_jobs, checkpoint, self._progress))
        results = np.moveaxis(results.reshape(len(self.sizes), self.trials, *results.shape[1:]), 2, 0)
        coords = {"ball": list(self.balls), "size": self.sizes, "trial": np.arange(self.trials)}
        dataset = labelled(self.truth.model, coords, settings)
        return results, dataset.assign_attrs(seed=seed if seed < 2**63 else str(seed))


def labelled(model: Model, coords: dict[str, Any], settings: dict[str, Any]) -> xarray.Dataset:
    """netCDF attributes cannot nest, so the settings are one JSON string."""
    payoff = "cost" if model.criterion.sign > 0 else "reward"
    return xarray.Dataset(
        coords=coords, attrs={"study": settings["study"], "payoff": payoff, "settings": json.dumps(settings)}
    )
