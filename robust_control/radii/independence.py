"""A guard for statements that assume independent samples."""

import numpy as np

from robust_control.arrays import Floats
from robust_control.data.laws import Laws
from robust_control.errors import ModelError
from robust_control.models.spaces import Spaces

_MOST_CORRELATION = 0.2
_SIGNIFICANT = 4.753  # standard errors, for p < 1e-6


def require_samples(laws: Laws, spaces: Spaces, what: str) -> None:
    """Refuse data that are not plausibly independent samples of each law."""
    if any(split.binned for split in laws.splits):
        raise ModelError(
            f"{what} needs draws from one law, but a bin of a continuous state mixes many. Give a radius, "
            "or choose one with rc.select_radius."
        )
    series = []
    for law in laws.laws:
        if law.samples is None:
            raise ModelError(
                f"{what} needs a sample size, which a known law or weighted points lack. Pass the samples "
                "themselves, repeats included."
            )
        series.append(law.samples)
    if laws.series is not None:
        samples, groups = laws.series
        series.append(samples - np.array([law.weights @ law.points for law in laws.laws])[groups])
    for samples in series:
        for name, column in zip(spaces, samples.T, strict=True):
            correlation = _autocorrelation(column)
            if abs(correlation) > max(_MOST_CORRELATION, _SIGNIFICANT / np.sqrt(len(column))):
                raise ModelError(
                    f"{what} assumes independent samples, but consecutive values of {name!r} have "
                    f"correlation {correlation:.2f}. Keep the last value as a state, with rc.Conditional or "
                    "residuals, or tune a radius with rc.select_radius. If the data were merely sorted, "
                    "shuffle them."
                )


def _autocorrelation(values: Floats) -> float:
    if values.min() == values.max():
        return 0.0
    centred = values - values.mean()
    return float(np.einsum("i,i", centred[1:], centred[:-1]) / np.einsum("i,i", centred, centred))
