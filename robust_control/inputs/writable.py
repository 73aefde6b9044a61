"""Labels in forms that netCDF can hold."""

from typing import Any

import numpy as np

from robust_control.arrays import Array


def writable(labels: Array) -> Array:
    """Numbers and text as they are. Tuples, dates and mixtures become their text."""
    if labels.dtype != object or all(type(label) is str for label in set(labels.flat)):
        return labels
    return np.asarray(np.frompyfunc(str, 1, 1)(labels), dtype=object)


def writable_index(index: Any) -> tuple[Array, dict[str, str]]:
    """A pandas index, and attributes that say how it was converted."""
    if getattr(index, "tz", None) is not None:
        return index.tz_convert(None).to_numpy(), {"time_zone": "UTC", "original_time_zone": str(index.tz)}
    if hasattr(index, "to_timestamp"):
        return index.to_timestamp().to_numpy(), {"start_of_period": index.freqstr}
    return writable(index.to_flat_index().to_numpy()), {}
