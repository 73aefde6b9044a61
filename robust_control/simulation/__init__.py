"""Running policies on the true dynamics, on random draws or on history."""

from robust_control.simulation.runs import simulate

__all__ = ["simulate"]
