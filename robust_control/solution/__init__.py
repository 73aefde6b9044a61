"""What a solve returns."""

from robust_control.solution.base import Choice, Solution
from robust_control.solution.cuts import CutSolution
from robust_control.solution.grid import GridSolution
from robust_control.solution.tabular import TabularSolution

__all__ = ["Choice", "CutSolution", "GridSolution", "Solution", "TabularSolution"]
