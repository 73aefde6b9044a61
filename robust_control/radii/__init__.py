"""Fitting a set to a model: its radius or `confidence` as numbers, and its arrays in the model's order.

No layer below sees anything else.
"""

from robust_control.radii.guarantee import Guarantee
from robust_control.radii.resolve import Radii, grid_laws, grid_radii, tabular_radii

__all__ = ["Guarantee", "Radii", "grid_laws", "grid_radii", "tabular_radii"]
