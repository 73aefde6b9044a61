"""`solve` and `evaluate`, and the method for each kind of model."""

from robust_control.solving.api import AnyBall, Model, check_model, evaluate, solve
from robust_control.solving.common import common_options

__all__ = ["AnyBall", "Model", "check_model", "common_options", "evaluate", "solve"]
