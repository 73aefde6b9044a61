"""What confidence intervals need of a stage, beyond what the sweep does."""

from abc import abstractmethod

from robust_control.arrays import Bools, Floats, Ints
from robust_control.bellman.stage import Stage


class SampledStage(Stage):
    """A stage whose laws were estimated from samples."""

    shares_samples: bool  # different rows may rest on the same sample

    @abstractmethod
    def samples(self, rows: Ints) -> tuple[Ints, Floats]:
        """The number of each row's first observed point, and the size of its sample.

        Numbers run through the whole model, so rows that rest on the same sample share them.
        """

    @property
    @abstractmethod
    def observed_points(self) -> int:
        """A bound on those numbers."""

    @abstractmethod
    def stand_apart(self, values: Floats) -> Bools:
        """Given some states' values `(n, A)`, the rows that are more than a neighbour of a better one."""
