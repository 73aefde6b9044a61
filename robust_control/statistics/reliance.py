"""How much a policy relies on each estimated law, and what that means for its interval."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robust_control.arrays import Bools, Floats
from robust_control.data.laws import Laws
from robust_control.sets.ambiguity import Ambiguity
from robust_control.statistics.linearisation import LinearStage
from robust_control.statistics.resampling import Case
from robust_control.statistics.small_samples import (
    LEAST_SAMPLES,
    NEGLIGIBLE_BIAS,
    Spread,
    TooFewSamplesError,
    samples_for_reweighting,
    thinnest_law,
)

# A divergence's worst case is the mean plus c standard deviations, and moves about 0.4 c of the mass. A
# sample's deviation falls short by 0.6/N to 0.75/N of itself.
_BIAS_PER_BEND = 1.5
# These two come from simulating inventory problems, where a policy is also fitted to nature's choice.
_FITTED_BIAS_PER_BEND = 10.0
_LEAST_SAMPLES_IN_A_BALL = 20


def require_enough_to_reweight(laws: Laws, ambiguity: Ambiguity) -> None:
    ball = ambiguity.ball
    reaches: list[Any] = [ball.reweighting_reach(radius) for radius in ambiguity.radii]
    if reaches[0] is None:
        return
    sizes = np.array([law.size for law in laws.laws])
    needed = np.array(
        [
            samples_for_reweighting(reach, size, len(law.weights))
            for law, size, reach in zip(laws.laws, sizes, reaches, strict=True)
        ]
    )
    if np.mean(sizes < needed) >= 0.5:
        worst = (needed - sizes).argmax()
        name = (
            f"{type(ball).__name__} at radius {ambiguity.radii[worst]:g}" if ball.has_radius else repr(ball)
        )
        raise TooFewSamplesError(
            f"A confidence interval under {name} needs {needed[worst]:,.0f} samples of a law, but has "
            f"{sizes[worst]:,.0f}: the worst case rests on the few costliest. Collect more, or use a smaller "
            f"{'radius' if ball.has_radius else 'set'} or a Wasserstein ball."
        )


class Reliance:
    """The rows that a policy plays, over all stages, grouped by the law that they rest on."""

    def __init__(self, case: Case, stages: Sequence[LinearStage], visits: Sequence[Floats]) -> None:
        self._case, self._ambiguity = case, stages[0].stage.ambiguity
        self._bend = sum(float((each.bends * w).sum()) for each, w in zip(stages, visits, strict=True))
        parts = []
        for t, (each, weights) in enumerate(zip(stages, visits, strict=True)):
            rows, slots = each.mix.rows, each.stage.available.shape[1]
            played = weights[rows // slots] * each.mix.shares * self._uncertain(t, each)
            parts.append((*each.stage.samples(rows), rows, played))
        firsts, sizes, rows, played = (np.concatenate(column) for column in zip(*parts, strict=True))
        self._firsts, examples, laws = np.unique(firsts, return_index=True, return_inverse=True)
        self._sizes, self._rows, self._visits = (
            sizes[examples],
            rows[examples],
            np.bincount(laws, played).astype(np.float64),
        )
        # On a grid, neighbouring actions are not rivals, so the allowance for ties misses their bias.
        self.fits_decisions = case.laws is not None and stages[0].stage.available.shape[1] > 1

    def _uncertain(self, t: int, linear: LinearStage) -> Bools | bool:
        """A row that is declared to have one successor needs no counts."""
        if self._case.laws is not None or not self._case.model.support_declared:
            return True
        return np.asarray(self._case.model.layer(t).support_sizes[linear.mix.rows] > 1)

    def require_samples(self) -> None:
        least = 2
        if not self._ambiguity.is_nominal:
            least = LEAST_SAMPLES if self._case.laws is None else _LEAST_SAMPLES_IN_A_BALL
        if (law := thinnest_law(self._visits, self._sizes, least)) is None:
            return
        what = "samples of a law"
        if self._case.laws is None:
            what = f"counts for {self._case.model.labels.pair(self._rows[law])}"
        raise TooFewSamplesError(
            f"A confidence interval needs {max(least, LEAST_SAMPLES)} {what} on which the policy relies, "
            f"but has {self._sizes[law]:.0f}. Collect more, or bound the cost with confidence= on a ball."
        )

    def spread(self, exposure: Floats, counts: Floats) -> Spread:
        seen = np.flatnonzero(counts > 0)
        laws = np.repeat(
            np.arange(len(self._firsts)), np.diff(seen.searchsorted(self._firsts), append=len(seen))
        )
        return Spread.of(exposure[seen], counts[seen], laws)

    def bias_range(self, optimism: float, error: float) -> tuple[float, float]:
        """How far below and above the truth the objective may lie on average, as a cost.

        Biases add up over laws, while their errors partly cancel. A decision that is fitted to the samples
        looks too cheap, and a nature that is confined by them looks too weak.
        """
        # On a grid, a ball with a ground metric shifts samples whatever their weights, which costs no bias.
        if self._case.laws is not None and self._ambiguity.ball.needs_positions:
            weakness = 0.0
        else:
            weakness = self._bend * (_FITTED_BIAS_PER_BEND if optimism else _BIAS_PER_BEND)
        below, above = (optimism, weakness) if self._ambiguity.optimistic else (optimism + weakness, 0.0)
        negligible = NEGLIGIBLE_BIAS * error
        return -max(below - negligible, 0.0), max(above - negligible, 0.0)
