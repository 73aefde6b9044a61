"""Standard tabular models."""

from typing import Any

import numpy as np

import robust_control as rc


def machine_repair(*, discount: float = 0.8, horizon: int | None = None) -> rc.TabularMDP:
    """Delage and Mannor's machine. Action 0 does nothing and action 1 repairs.

    States 0 to 7 are degrees of wear, 8 is a long repair and 9 a short one. Arriving in 7, 8 and 9 costs
    20, 10 and 2. Only the listed transitions can happen.
    """
    transitions = np.zeros((10, 2, 10))
    for wear in range(7):
        transitions[wear, 0, [wear, wear + 1]] = 0.2, 0.8
        transitions[wear, 1, [wear + 1, 8, 9]] = 0.3, 0.1, 0.6
    transitions[7, 0, 7] = transitions[8, 0, 8] = transitions[9, 1, 9] = 1
    transitions[7, 1, [7, 8, 9]] = 0.3, 0.1, 0.6
    transitions[8, 1, [8, 9]] = 0.4, 0.6
    transitions[9, 0, [0, 9]] = 0.8, 0.2
    reward = np.zeros((10, 2, 10))
    reward[..., 7:] = -20, -10, -2
    return rc.TabularMDP(
        transitions=transitions, reward=reward, support=transitions > 0, discount=discount, horizon=horizon
    )


def random_mdp(
    *,
    states: int = 30,
    actions: int = 10,
    successors: int | None = None,
    discount: float = 0.9,
    horizon: int | None = None,
    support: str = "all",
    rng: Any = 0,
) -> rc.TabularMDP:
    """Rewards uniform on [0, 1], and rows of uniform weights scaled to sum to 1.

    Args:
        states: How many states.
        actions: How many actions.
        successors: Makes the model sparse: each pair leads to this many states, drawn at random.
        discount: The weight of the next stage.
        horizon: The number of stages, or None for infinitely many.
        support: `"all"` or `"nominal"`.
        rng: A seed or a `numpy.random.Generator`.
    """
    from scipy import sparse

    rng, width = np.random.default_rng(rng), states if successors is None else successors
    if not 1 <= width <= states:
        raise rc.ModelError(f"successors={successors} must lie between 1 and states={states}.")
    reward, weights = rng.random((states, actions)), rng.random((states, actions, width))
    transitions = weights / weights.sum(axis=2, keepdims=True)
    if successors is not None:
        # Sorted draws, each raised by its rank, are all different.
        columns = np.sort(rng.integers(states - width + 1, size=(states * actions, width))) + np.arange(width)
        columns = (columns + rng.integers(states, size=(states * actions, 1))) % states
        bounds = np.arange(states * actions + 1) * width
        transitions = sparse.csr_array(
            (transitions.ravel(), columns.ravel(), bounds), (states * actions, states)
        )
    return rc.TabularMDP(
        transitions=transitions, reward=reward, discount=discount, horizon=horizon, support=support
    )
