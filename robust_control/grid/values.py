"""A value function that is known at the nodes of a grid."""

from dataclasses import dataclass

from robust_control.arrays import Floats
from robust_control.bellman.stage import Future
from robust_control.grid.state_grid import StateGrid
from robust_control.models.encoding import read_states
from robust_control.models.problem import Problem


@dataclass(frozen=True, eq=False)
class GridValues:
    """The cost at stage t is `relative[t] + levels[t]`. A finite horizon also has a stage for its end."""

    grid: StateGrid
    relative: list[Floats]
    levels: list[float]
    bends: list[Floats]  # at each stage, as in `Future`
    decisions: list[Floats]  # at each stage, the action at each node
    discount: float
    gain: float | None  # the cost per stage, under the average criterion

    def costs(self, states: Floats, t: int) -> Floats:
        return self.grid.interpolate(Future(self.relative[t], self.bends[t]), states) + self.levels[t]

    def future(self, t: int) -> Future:
        """The discounted cost of the stage after `t`, up to a constant."""
        t = (t + 1) % len(self.relative)
        return Future(self.discount * self.relative[t], self.discount * self.bends[t])

    def offset(self, t: int) -> float:
        """What turns a backup on `future(t)` into the cost at `t`."""
        return self.discount * self.levels[(t + 1) % len(self.levels)] - (self.gain or 0.0)

    def objective(self, problem: Problem) -> float:
        if self.gain is not None:
            return self.gain
        if problem.initial is not None:
            states, masses = read_states(problem.initial, problem.states, "initial")
            return (
                float((masses * self.grid.interpolate(Future(self.relative[0], self.bends[0]), states)).sum())
                + self.levels[0]
            )
        mean = float((self.grid.uniform_weights() * self.relative[0]).sum()) + self.levels[0]
        # The mean of f(1 − f) is 1/6.
        return (
            mean
            - sum(float((own * self.grid.uniform_weights(k)).sum()) for k, own in enumerate(self.bends[0]))
            / 6
        )


def initial_weights(problem: Problem, grid: StateGrid) -> Floats:
    if problem.initial is None:
        return grid.uniform_weights()
    return grid.weights_of(*read_states(problem.initial, problem.states, "initial"))
