"""The data's laws in a file."""

from dataclasses import asdict
from typing import Any

import numpy as np

from robust_control.arrays import Array, offsets
from robust_control.data.laws import Law, Laws, Split

_LAW_PARTS = ("points", "weights", "samples", "displacement")


def pack_laws(laws: Laws, arrays: dict[str, Array]) -> dict[str, Any]:
    lengths = {}
    for part in _LAW_PARTS:
        pieces = [getattr(law, part) for law in laws.laws]
        lengths[part] = [None if piece is None else len(piece) for piece in pieces]
        if present := [piece for piece in pieces if piece is not None]:
            arrays[f"law_{part}"] = np.concatenate(present)
    if laws.series is not None:
        arrays["series_samples"], arrays["series_groups"] = laws.series
    return {"lengths": lengths, "splits": [asdict(split) for split in laws.splits]}


def unpack_laws(description: dict[str, Any], arrays: dict[str, Array]) -> Laws:
    parts = []
    for part in _LAW_PARTS:
        lengths = description["lengths"][part]
        starts = offsets(np.array([length or 0 for length in lengths]))
        parts.append(
            [
                length and arrays[f"law_{part}"][start:][:length]
                for start, length in zip(starts, lengths, strict=False)
            ]
        )
    splits = tuple(
        Split(**split | {"edges": np.array(split["edges"], dtype=np.float64)})
        for split in description["splits"]
    )
    series = (arrays["series_samples"], arrays["series_groups"]) if "series_samples" in arrays else None
    return Laws(tuple(map(Law, *parts)), splits, series)
