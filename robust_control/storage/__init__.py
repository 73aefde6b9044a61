"""Solutions as netCDF files. docs/files.md describes the format."""

from robust_control.storage.solutions import load, save

__all__ = ["load", "save"]
