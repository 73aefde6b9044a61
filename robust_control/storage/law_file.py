"""The data's laws in a file."""

from dataclasses import replace
from typing import Any

import numpy as np

from robust_control.arrays import Array, offsets
from robust_control.data.laws import LAW_ARRAYS, Law, Laws
from robust_control.data.splits import Split
from robust_control.models.spaces import Spaces


def pack_laws(laws: Laws, arrays: dict[str, Array]) -> dict[str, Any]:
    lengths, held = {}, [law.arrays() for law in laws.laws]
    for part in LAW_ARRAYS:
        pieces = [each.get(part) for each in held]
        lengths[part] = [None if piece is None else len(piece) for piece in pieces]
        if present := [piece for piece in pieces if piece is not None]:
            arrays[f"law_{part}"] = np.concatenate(present)
    if laws.series is not None:
        arrays["series_samples"], arrays["series_groups"] = laws.series
    return {
        "lengths": lengths,
        "independent": [law.independent for law in laws.laws],
        "sample_sizes": [law.sample_size for law in laws.laws],
        "splits": [_describe(split) for split in laws.splits],
    }


def _describe(split: Split) -> dict[str, Any]:
    """Keys that came later are written only where they are used."""
    optional = {"cycle": split.cycle, "by_stage": [_describe(each) for each in split.by_stage]}
    usual = {name: value for name, value in vars(split).items() if name not in optional}
    return usual | {name: value for name, value in optional.items() if value}


def _read_split(description: dict[str, Any]) -> Split:
    parts: dict[str, Any] = description | {
        "by_stage": tuple(map(_read_split, description.get("by_stage", ())))
    }
    parts |= {name: np.array(each, np.float64) for name, each in parts.items() if isinstance(each, list)}
    return Split(**parts)


def unpack_laws(description: dict[str, Any], arrays: dict[str, Array], spaces: Spaces) -> Laws:
    held: list[dict[str, Array]] = [{} for _ in description["lengths"]["points"]]
    for part, lengths in description["lengths"].items():
        starts = offsets(np.array([length or 0 for length in lengths]))
        for each, start, length in zip(held, starts, lengths, strict=False):
            if length:
                each[part] = arrays[f"law_{part}"][start:][:length]
    splits = tuple(map(_read_split, description["splits"]))
    series = (arrays["series_samples"], arrays["series_groups"]) if "series_samples" in arrays else None
    vouched = description.get("independent", [False] * len(held))
    sizes = description.get("sample_sizes", [None] * len(held))
    laws = (
        replace(Law.from_arrays(each, spaces), independent=own, sample_size=size)
        for each, own, size in zip(held, vouched, sizes, strict=True)
    )
    return Laws(tuple(laws), splits, series)
