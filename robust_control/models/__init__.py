"""Descriptions of problems and data, and their checks."""
