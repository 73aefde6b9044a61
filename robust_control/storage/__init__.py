"""The parts of a solution as a netCDF file. docs/files.md describes the format."""
