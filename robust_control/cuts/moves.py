"""Points that nature might prefer to its own: nodes over the space, and moves uphill from the samples."""

from collections.abc import Callable

import numpy as np

from robust_control.arrays import Floats, Ints
from robust_control.cuts.nature import NOBODY, Nature, some_combinations
from robust_control.sets.base import Ball

_MOST_NODES = 256
_LINE_NODES = 101
_MOST_BENDS = 4  # of a path uphill, at which it is tried
_CHORDS = 8
_NUDGE = 1e-7  # of a space's width, for a slope


def candidates(
    nature: Nature, costs: Floats, law: Floats, cost_at: Callable[[Floats], Floats], rng: np.random.Generator
) -> tuple[Floats, Ints]:
    """New points with their origins, given the `costs` and the worst `law` on the present ones."""
    box = _Box(nature)
    found = [(nodes := box.nodes(rng), np.full(len(nodes), NOBODY))]
    if box.free.any():
        samples, used = np.arange(len(nature.law.points)), np.flatnonzero((law > 0) & (nature.weights == 0))
        moved = used[nature.sources[used] != NOBODY]
        slopes = box.slopes(nature.points[np.concatenate([samples, moved, [costs.argmax()]])], cost_at)
        # A sample's own slope may be 0 although a long move pays, so the costliest point lends its slope.
        origins = np.concatenate([samples, nature.sources[moved], samples])
        paths = box.uphill(
            nature.points[origins], slopes[np.minimum(np.arange(len(origins)), len(slopes) - 1)]
        )
        bends = np.unique(np.linspace(paths.shape[1] - 1, 1, _MOST_BENDS).round().astype(int))
        tried = [paths[:, bends if nature.ambiguity.ball.reach == "anywhere" else [-1]]]
        if (
            nature.ambiguity.ball.reach == "anywhere"
            and nature.ambiguity.ball.has_radius
            and 0 < nature.radius < np.inf
        ):
            longest = 1.5 * nature.weights[origins] ** (-1 / nature.ambiguity.ball.order)
            lengths = nature.radius * 0.3 * (longest[:, None] / 0.3) ** _strata(rng, len(origins), 4)
            present = box.length(nature.points[moved] - nature.points[nature.sources[moved]])
            lengths[len(samples) :][: len(moved)] = present[:, None] * (1 + _jitter(rng, len(moved)))
            tried.append(box.along(paths, np.column_stack([np.full(len(origins), nature.radius), lengths])))
        found += [(each.reshape(-1, len(box.low)), np.repeat(origins, each.shape[1])) for each in tried]
        nearby = nature.points[used, None] + (box.high - box.low) * box.free * 0.1 * np.stack(
            [rng.permuted(_jitter(rng, len(used)), axis=1) for _ in box.low], axis=-1
        )
        found.append(
            (np.clip(nearby, box.low, box.high).reshape(-1, len(box.low)), np.repeat(nature.sources[used], 4))
        )
    return np.concatenate([points for points, _ in found]), np.concatenate([origins for _, origins in found])


def _strata(rng: np.random.Generator, rows: int, count: int) -> Floats:
    return (np.arange(count) + rng.random((rows, count))) / count


def _jitter(rng: np.random.Generator, rows: int) -> Floats:
    """A small and a large relative change, each way."""
    sizes = 0.5 * 1e-3 ** _strata(rng, rows, 2)
    return np.column_stack([sizes, -sizes])


class _Box:
    """The disturbances' space, in the set's own metric."""

    def __init__(self, nature: Nature) -> None:
        ball = nature.ambiguity.ball
        self._spaces, self._ball = nature.spaces, ball if isinstance(ball, Ball) else Ball()
        self.low, self.high = np.array([space.ends for space in nature.spaces.values()], dtype=float).T
        self.free = np.array([space.continuous for space in nature.spaces.values()]) & (self.low < self.high)
        self._units = np.diag(self._unit_steps(np.eye(len(self.low))))

    def _unit_steps(self, directions: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(self._ball.unit_steps(directions, tuple(self._spaces)))

    def length(self, moves: Floats) -> Floats:
        flat = moves.reshape(-1, len(self.low))
        unit = np.abs(self._unit_steps(flat / self._units)).max(axis=1)
        return (np.abs(flat).max(axis=1) / np.where(unit > 0, unit, 1)).reshape(moves.shape[:-1])

    def nodes(self, rng: np.random.Generator) -> Floats:
        """The inner ones differ from call to call, so that no hill between them stays hidden."""
        count = min(_LINE_NODES, max(3, int(_MOST_NODES ** (1 / max(self.free.sum(), 1)))))
        places = np.concatenate([[0], _strata(rng, 1, count - 2)[0], [1]])
        axes = [
            space.members()
            if space.count <= _MOST_NODES
            else np.unique(space.nearest(low + places * (high - low)))
            for space, low, high in zip(self._spaces.values(), self.low, self.high, strict=True)
        ]
        return some_combinations(axes, _MOST_NODES, rng)

    def slopes(self, points: Floats, cost_at: Callable[[Floats], Floats]) -> Floats:
        axes, slopes = np.flatnonzero(self.free), np.zeros(points.shape)
        steps = (_NUDGE * (self.high - self.low) * np.where(2 * points > self.low + self.high, -1, 1))[
            :, axes
        ]
        nudged = np.repeat(points[:, None], len(axes) + 1, axis=1)
        nudged[:, np.arange(len(axes)) + 1, axes] += steps
        costs = np.nan_to_num(cost_at(nudged.reshape(-1, len(self.low))), posinf=0).reshape(len(points), -1)
        rises = costs[:, 1:] - costs[:, :1]
        slopes[:, axes] = np.where(np.abs(rises) > 1e-14 * np.abs(costs[:, :1]), rises, 0) / steps
        return slopes

    def uphill(self, starts: Floats, slopes: Floats) -> Floats:
        """The steepest path from each start, `(n, bends, d)`. It bends at each face that it meets."""
        path, rows = [starts], np.arange(len(starts))
        for _ in range(self.free.sum()):
            room = np.where(slopes > 0, self.high, self.low) - path[-1]
            open_slopes = np.where(np.abs(room) > 1e-12 * (self.high - self.low), slopes * self._units, 0)
            largest = np.abs(open_slopes).argmax(axis=1)[:, None] == np.arange(len(self.low))
            # These are the steepest directions in the Euclidean, Chebyshev and city-block metrics.
            steps = np.array(
                list(map(self._unit_steps, (open_slopes, np.sign(open_slopes), open_slopes * largest)))
            )
            step = steps[(steps * slopes).sum(axis=2).argmax(axis=0), rows]
            reach = np.divide(room, step, out=np.full(room.shape, np.inf), where=step != 0).min(axis=1)
            path.append(
                np.clip(path[-1] + np.where(reach < np.inf, reach, 0)[:, None] * step, self.low, self.high)
            )
        return np.stack(path, axis=1)

    def along(self, paths: Floats, lengths: Floats) -> Floats:
        """The points of each path that lie at these distances from its start, or just short of them."""
        rows, last = np.arange(len(paths))[:, None], paths.shape[1] - 2
        passed = (self.length(paths - paths[:, :1])[:, None] <= lengths[:, :, None]).sum(axis=2) - 1
        start, end = paths[rows, passed.clip(max=last)], paths[rows, passed.clip(max=last) + 1]
        farthest = self.length(end - paths[:, :1])
        # Length is convex along a line, so each chord's estimate falls short, and on the first line it is
        # exact.
        for _ in range(_CHORDS if last else 1):
            reached = self.length(start - paths[:, :1])
            share = (lengths - reached) / np.where(farthest > reached, farthest - reached, np.inf)
            start = start + share.clip(0, 1)[..., None] * (end - start)
        return np.clip(start, self.low, self.high)
