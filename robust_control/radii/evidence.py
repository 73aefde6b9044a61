"""What is known of some samples and their space, and how far that lets the true law be, by each measure."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from robust_control.arrays import Floats
from robust_control.errors import ModelError
from robust_control.radii import concentration
from robust_control.sets.base import TUNE


@dataclass(frozen=True)
class Evidence:
    """Some estimated laws, each of which may be missed with probability `beta`.

    A `bound` is `"tight"` or `"classical"`.
    """

    name: str  # of the ball that asks
    confidence: float  # over all the laws
    sizes: Floats
    outcomes: Floats | None  # how many points each may have; None on a continuous space
    beta: float
    diameters: Floats  # of their spaces, in the ground metric
    dimension: int
    anytime: Floats | None = None  # for logs: a Burg radius that holds whatever decided the sizes

    def counted(self) -> Floats:
        if self.outcomes is None:
            raise ModelError(
                f"No {self.name} ball around samples holds a continuous law, so it has no "
                "certified radius on an Interval. Use Wasserstein, Prokhorov or BoundedLipschitz, declare "
                f"the disturbance as Integers or Finite, pass bound='asymptotic' to a divergence, {TUNE}."
            )
        return self.outcomes

    def chi_squared(self) -> Floats:
        """In the limit. On a continuous space it covers the objective, and not the law."""
        if self.outcomes is None:
            return max(special.ndtri(self.confidence), 0.0) ** 2 / self.sizes
        counts, places = np.unique(self.outcomes, return_inverse=True)
        return concentration.chi_squared(counts, self.beta)[places] / self.sizes

    def variation(self, bound: str) -> Floats:
        if self.anytime is not None:
            return np.minimum(np.sqrt(self.anytime / 2), np.sqrt(-np.expm1(-self.anytime)))
        return _variation(self.counted(), self.sizes, self.beta, bound)

    def burg(self, bound: str) -> Floats:
        if self.anytime is not None:
            return self.anytime
        formula = concentration.classical_burg if bound == "classical" else concentration.tight_burg
        return formula(self.counted(), self.sizes, self.beta)

    def wasserstein(self, order: float, bound: str) -> Floats:
        sizes, beta = self.sizes, self.beta
        if self.outcomes is not None:
            share = self.variation("tight")
            if self.dimension == 1 and self.anytime is None:
                share = np.minimum(share, concentration.tight_line(sizes, beta))
        elif order == np.inf:
            raise ModelError(
                "Wasserstein of order inf has no certified radius on an Interval: a rare outcome can lie "
                f"anywhere. Use a finite order or Prokhorov, {TUNE}."
            )
        elif self.dimension == 1:
            share = (concentration.dkw if bound == "classical" else concentration.tight_line)(sizes, beta)
        else:
            share = np.array([concentration.cube(self.dimension, size, order, beta) for size in sizes])
        return self.diameters * share ** (1 / order)

    def cells(self, bound: str) -> tuple[Floats, Floats]:
        """For each way to cut the space, on a last axis: a cell's diameter, and the cells' variation."""
        if self.outcomes is not None:
            return np.zeros((1, 1)), self.variation(bound)[:, None]
        most = min(self.sizes.max(), 1e15) ** (1 / self.dimension) + 2
        cuts = np.unique(np.rint(np.append(np.geomspace(2, most, 300), np.arange(2, min(most, 200)))))
        cells, sizes = np.broadcast_arrays(cuts**self.dimension, self.sizes[:, None])
        strays = _variation(cells.ravel(), sizes.ravel(), self.beta, bound).reshape(cells.shape)
        return self.diameters[:, None] / cuts, strays


def _variation(outcomes: Floats, sizes: Floats, beta: float, bound: str) -> Floats:
    formula = concentration.classical_variation if bound == "classical" else concentration.tight_variation
    return formula(outcomes, sizes, beta)
