"""Every stage's sheets, in common units."""

from dataclasses import dataclass, replace

import numpy as np

from robust_control.arrays import Floats
from robust_control.cuts.reading import Reader, Reading
from robust_control.cuts.sheet import Sheet
from robust_control.cuts.units import cost_unit, in_units, variable_units, with_sizes
from robust_control.cuts.writer import Features
from robust_control.data.laws import Law, Laws
from robust_control.models.encoding import read_states
from robust_control.models.problem import Problem

CERTAIN = np.ones(1)  # the features of a sheet that has none
_MOST_SIZED = 24  # stages from which the units are taken


@dataclass(frozen=True, eq=False)
class Kinks:
    """The cost Σ weight · max(form · position − place, 0)."""

    form: Floats
    places: Floats  # increasing
    weights: Floats

    def at(self, positions: Floats) -> tuple[Floats, Floats]:
        """The cost, and its slope along the form."""
        sums = np.einsum("nj,j->n", positions, self.form[: positions.shape[1]])
        passed = self.places.searchsorted(sums)
        slopes, levels = (
            np.append(0, np.cumsum(each))[passed] for each in (self.weights, self.weights * self.places)
        )
        return slopes * sums - levels, slopes


@dataclass(frozen=True, eq=False)
class StageParts:
    acting: Sheet
    responding: Sheet
    features: Features | None  # None if `responding` holds for just one disturbance
    typical: Floats  # the size of each feature
    law: Law
    # See `delays`: later costs that are paid here, and this stage's or later ones that were paid before.
    due: tuple[Kinks, ...] = ()
    prepaid: tuple[Kinks, ...] = ()


@dataclass(frozen=True, eq=False)
class Parts:
    problem: Problem
    stages: list[StageParts]
    ending: Sheet
    cost_unit: float
    units: Floats  # of the states, then the actions and the recourse
    initial: tuple[Floats, Floats]  # states and their weights


def read_parts(reader: Reader, problem: Problem, laws: Laws) -> Parts:
    initial, ending = read_states(problem.initial, problem.flat.states, "initial"), reader.ending()
    stages = [_read_stage(reader, laws.laws[laws.in_force(t)[0]], t) for t in range(problem.criterion.stages)]
    some = [stages[t] for t in np.unique(np.linspace(0, len(stages) - 1, _MOST_SIZED).astype(int))]
    pairs = [(stage.acting, with_sizes(stage.responding, stage.typical)) for stage in some]
    units = variable_units([first.then(second) for first, second in pairs], initial[1] @ np.abs(initial[0]))
    unit = cost_unit([in_units(sheet, units, 1) for pair in [*pairs, [ending]] for sheet in pair])
    stages = [
        replace(
            stage,
            acting=in_units(stage.acting, units, unit),
            responding=in_units(stage.responding, units, unit),
        )
        for stage in stages
    ]
    return Parts(problem, stages, in_units(ending, units, unit), unit, units, initial)


def _read_stage(reader: Reader, law: Law, t: int) -> StageParts:
    acting = reader.acting(t)
    reading: Reading | None = reader.responding(t)
    if reading and not np.isnan(features := reading.features.at(law.points)).any():
        return StageParts(acting, *reading, np.einsum("k,kf->f", law.weights, np.abs(features)), law)
    return StageParts(acting, reader.responding_to(t, law.points[law.weights.argmax()]), None, CERTAIN, law)
