"""A guard for statements that assume independent samples."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from robust_control.arrays import Floats, Ints
from robust_control.data.laws import Laws
from robust_control.errors import ModelError
from robust_control.models.spaces import Spaces
from robust_control.radii.patterns import find_pattern

_RISK = 0.009  # of refusing independent samples, over all laws and variables together
_SERIES_SHARE = 0.8  # of that risk, for a `Conditional`'s whole series; its groups share the rest
_FEW_LAWS = 24


def require_samples(laws: Laws, spaces: Spaces, what: str) -> None:
    """For what holds at every sample size: refuse all but plausibly independent samples of each law."""
    if any(law.samples is None and law.size is not None for law in laws.laws):
        raise ModelError(
            f"{what} makes a finite-sample promise only from the independent samples themselves, but this "
            "law is weighted or estimated, with a stated sample size. Pass the samples, use a divergence "
            "with bound='asymptotic', or choose a radius with rc.select_radius."
        )
    require_sizes(laws, spaces, what)


def require_sizes(laws: Laws, spaces: Spaces, what: str) -> None:
    """For what holds in the limit, a law's sample size is enough. Any samples must look independent."""
    if any(split.binned for split in laws.splits):
        raise ModelError(
            f"{what} needs draws from one law, but a bin of a continuous state mixes many. Give a radius, "
            "or choose one with rc.select_radius."
        )
    if any(law.size is None for law in laws.laws):
        raise ModelError(
            f"{what} needs a sample size, which a known law or weighted points lack. Pass the samples "
            "themselves, repeats included."
        )
    names = list(spaces)
    for series, risk, groups in _tests(laws):
        if (pattern := find_pattern(series, risk, groups)) is not None:
            container = "rc.Empirical(samples" if laws.series is None else "rc.Conditional(samples, on"
            container = "rc.Censored(sales, sold_out" if laws.censored else container
            raise ModelError(
                f"{what} assumes independent samples, but in {names[pattern.series % len(names)]!r} "
                f"{pattern.description}. Put the pattern in "
                "the model, with rc.Conditional or residuals, or tune a radius with rc.select_radius. If the "
                f"samples are independent, and merely sorted or unlucky, pass {container}, independent=True)."
            )


def _tests(laws: Laws) -> Iterator[tuple[Floats, float, Ints | None]]:
    """Series to test, with each variable in turn as a row, their part of the risk, and their groups."""
    doubted = [law.observations for law in laws.laws if law.observations is not None and not law.independent]
    risk = _RISK
    if doubted and laws.series is not None and len(doubted) > 1:
        samples, groups = laws.series
        # A group that never varies says nothing, and would only thin the series out.
        varied = np.array([len(law.weights) > 1 for law in laws.laws])
        kept = slice(None) if varied.all() else varied[groups]
        yield np.ascontiguousarray(samples[kept].T), risk * _SERIES_SHARE, groups[kept]
        risk *= 1 - _SERIES_SHARE
    by_size = defaultdict(list)
    for samples in doubted:
        # Among many laws, sizes are rounded down to three binary digits, so that most are tested together.
        step = 2 ** max(len(samples).bit_length() - 3, 0) if len(doubted) > _FEW_LAWS else 1
        size = len(samples) // step * step
        by_size[size].append(samples[:size].T)
    for alike in by_size.values():
        yield np.ascontiguousarray(np.concatenate(alike)), risk * len(alike) / len(doubted), None
