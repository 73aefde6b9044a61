"""Turning a ball's radius or `confidence` into numbers. No layer below sees anything else."""

from robust_control.radii.guarantee import Guarantee
from robust_control.radii.resolve import Radii, grid_radii, tabular_radii

__all__ = ["Guarantee", "Radii", "grid_radii", "tabular_radii"]
