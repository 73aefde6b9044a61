import matplotlib
import numpy as np
import pytest

import robust_control as rc

matplotlib.use("Agg")


def shop(**changes):
    """The README's problem."""
    arguments = {
        "states": {"stock": rc.Interval(0, 200)},
        "actions": {"order": rc.Interval(0, lambda stock: 200 - stock)},
        "disturbances": {"demand": rc.Interval(0, 100)},
        "dynamics": lambda stock, order, demand: max(stock + order - demand, 0),
        "cost": lambda stock, order, demand: 2 * order + 0.5 * stock + 8 * max(demand - stock - order, 0),
        "discount": 0.95,
    }
    return rc.Problem(**arguments | changes)


def one_stage(cost, **disturbances):
    """Nothing to decide: the value is the worst expected cost."""
    nothing = rc.Finite([0])
    return rc.Problem(
        states=nothing, actions=nothing, disturbances=disturbances, dynamics=lambda: 0, cost=cost, horizon=1
    )


def random_arrays(rng, states=6, actions=3, density=0.6):
    shape = states, actions, states
    transitions = rng.random(shape) * (rng.random(shape) < density)
    transitions[np.arange(states)[:, None], np.arange(actions), rng.integers(states, size=shape[:2])] += 0.1
    return transitions / transitions.sum(axis=2, keepdims=True), rng.random((states, actions))


def draw_counts(rng, transitions, size):
    return rng.multinomial(size, transitions)


COARSE = {"stock": 41, "order": 41, "demand": 21}
DEMAND = np.random.default_rng(0).gamma(6, 4, 60)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
