"""Named arrays and one JSON description in a netCDF file, with a version and a checksum."""

import errno
import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robust_control.arrays import Array
from robust_control.errors import ModelError
from robust_control.runtime.files import replacing

FORMAT_VERSION = 2
_VERSION = "robust_control_format"


class Contents(NamedTuple):
    description: dict[str, Any]
    arrays: dict[str, Array]

    def __or__(self, other: "Contents") -> "Contents":
        return Contents(self.description | other.description, self.arrays | other.arrays)


def _checksum(description: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].shape}".encode())
        digest.update(
            np.ascontiguousarray(arrays[name], dtype=arrays[name].dtype.newbyteorder("<")).tobytes()
        )
    return digest.hexdigest()


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    import xarray

    description, arrays = contents
    text = json.dumps(description, default=lambda value: np.asarray(value).tolist())
    variables = {
        name: ([f"{name}_{axis}" for axis in range(array.ndim)], array) for name, array in arrays.items()
    }
    attributes = {_VERSION: FORMAT_VERSION, "description": text, "sha256": _checksum(text, arrays)}
    with replacing(path) as draft:
        xarray.Dataset(variables, attrs=attributes).to_netcdf(draft, engine="h5netcdf")


def _open(path: str | os.PathLike[str]) -> Any:
    import xarray

    return xarray.load_dataset(path, engine="h5netcdf", decode_cf=False, phony_dims="access")


def _raise_unless_damage(error: Exception) -> None:
    """Raise if a read failed through the system or the libraries, which can be told by a new file."""
    # A damaged address makes HDF5 seek out of range.
    damage = None, errno.EINVAL, errno.EOVERFLOW
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno not in damage):
        raise error
    with tempfile.TemporaryDirectory() as folder:
        try:
            write(Path(folder, "sound.nc"), Contents({}, {"zeros": np.zeros(1)}))
            _open(Path(folder, "sound.nc"))
        except Exception as fault:
            raise ModelError(
                "The installed xarray, h5netcdf and h5py fail even on a new file "
                f"({type(fault).__name__}: {fault}), so yours may well be sound. Run: pip install --upgrade "
                "xarray h5netcdf h5py"
            ) from error


def read(path: str | os.PathLike[str]) -> Contents:
    Path(path).open("rb").close()  # a missing file is an ordinary OSError, not damage
    damaged = f"{path} is damaged or is not a saved solution. Restore it from a copy, or solve again."
    try:
        dataset = _open(path)
        version, text = int(dataset.attrs[_VERSION]), dataset.attrs.get("description", "")
    except Exception as error:  # HDF5 reports damage through many types
        _raise_unless_damage(error)
        raise ModelError(damaged) from error
    if version > FORMAT_VERSION:
        raise ModelError(
            f"{path} has format version {version}, which is newer than the {FORMAT_VERSION} that this "
            "release reads. Upgrade robust-control."
        )
    arrays = {str(name): variable.values for name, variable in dataset.variables.items()}
    if dataset.attrs.get("sha256") != _checksum(text, arrays):
        raise ModelError(damaged)
    return Contents(json.loads(text) | {"version": version}, arrays)
