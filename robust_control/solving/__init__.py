"""`solve` and `evaluate`, and the method for each kind of model."""

from robust_control.solving.api import AnyBall, Model, check_model, evaluate, solve

__all__ = ["AnyBall", "Model", "check_model", "evaluate", "solve"]
