"""A batch of calls to one of the user's functions."""

from typing import NamedTuple

import numpy as np

from robust_control.arrays import Floats, Ints, offsets
from robust_control.runtime.jit import kernel

PROBES = 48
_MOST_PROBES = 1024
_STRIDES = 104_729, 1_299_709  # primes
_NOTHING = np.empty((0, 0))


class Calls(NamedTuple):
    """Each of `rows`, at the `size` disturbance points from its `start`."""

    states: Floats  # (S, dx)
    actions: Floats  # (S * slots, da)
    slots: int
    rows: Ints
    points: Floats  # (dξ, M)
    start: Ints
    size: Ints
    t: int

    @classmethod
    def of_rows(cls, states: Floats, actions: Floats, slots: int, rows: Ints, t: int) -> "Calls":
        return cls(states, actions, slots, rows, _NOTHING, np.zeros_like(rows), np.ones_like(rows), t)

    @classmethod
    def of_states(cls, states: Floats, t: int) -> "Calls":
        return cls.of_rows(np.ascontiguousarray(states), _NOTHING, 1, np.arange(len(states)), t)

    @classmethod
    def of_points(cls, states: Floats, actions: Floats, points: Floats, t: int) -> "Calls":
        """One call for each state, with its own action and disturbance."""
        rows = np.arange(len(states))
        states, actions, points = map(np.ascontiguousarray, (states, actions, points.T))
        return cls(states, actions, 1, rows, points, rows, np.ones_like(rows), t)

    def part(self, low: int, high: int) -> "Calls":
        return self._replace(rows=self.rows[low:high], start=self.start[low:high], size=self.size[low:high])

    def entries(self, places: Ints) -> "Calls":
        """The single calls at these places of the output."""
        bounds = offsets(self.size)
        which = np.searchsorted(bounds, places, side="right") - 1
        start = self.start[which] + places - bounds[which]
        return self._replace(rows=self.rows[which], start=start, size=np.ones_like(start))

    def detached(self) -> "Calls":
        """Single calls, copied out of the large arrays that they index."""
        actions = self.actions[self.rows] if len(self.actions) else np.empty((len(self.rows), 0))
        points = self.points[:, self.start].T if len(self.points) else np.empty((len(self.rows), 0))
        return Calls.of_points(self.states[self.rows // self.slots], actions, points, self.t)

    def probe(self, thorough: bool = False) -> "Calls":
        """Single calls, spread out, with the corners. `thorough` meets every state and point."""
        states = self.rows[-1] // self.slots - self.rows[0] // self.slots + 1
        count = PROBES
        if thorough:
            count = int(np.clip(max(states, self.slots, self.size.max()) + 8, PROBES, _MOST_PROBES))
        # Even steps through the states, and prime strides through their rows and points.
        turn = np.arange(-8, count - 8).clip(min=0)
        state = self.rows[0] // self.slots + turn * states // (count - 8)
        state[4:8] = self.rows[-1] // self.slots
        first, last = self.rows.searchsorted([state * self.slots, (state + 1) * self.slots])
        which = np.minimum(first + turn * _STRIDES[0] % np.maximum(last - first, 1), len(self.rows) - 1)
        which[[2, 3, 6, 7]] = last[[2, 3, 6, 7]] - 1
        point = turn * _STRIDES[1] % self.size[which]
        point[1:8:2] = self.size[which[1:8:2]] - 1
        return self._replace(rows=self.rows[which], start=self.start[which] + point, size=np.ones_like(point))


@kernel
def expand(
    states: Floats, actions: Floats, slots: int, rows: Ints, points: Floats, start: Ints, size: Ints,
    places: Ints, out: Floats,
) -> None:  # fmt: skip
    """One row of `out` for each (source, variable) in `places`. Sources are state, action, disturbance."""
    for column in range(len(places)):
        source, place, done = places[column, 0], places[column, 1], 0
        for r in range(len(rows)):
            target = out[column, done : done + size[r]]
            if source == 2:
                line = points[place, start[r] : start[r] + size[r]]
                for k in range(len(target)):
                    target[k] = line[k]
            else:
                value = states[rows[r] // slots, place] if source == 0 else actions[rows[r], place]
                for k in range(len(target)):
                    target[k] = value
            done += size[r]
