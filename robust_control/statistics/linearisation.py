"""How a solution's rows respond, to first order, to the noise in its data.

A row's value moves by `noise @ g + α · links @ (the next stage's change)`, where `g` is standard normal with
one entry for each observed point. Rows that rest on the same samples share entries of `g`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from robust_control.arrays import Floats, Ints, cuts, offsets, ranges
from robust_control.balls.batch import Batch
from robust_control.bellman.decisions import keep, room_for_atoms
from robust_control.bellman.sweep import decide, plan_blocks
from robust_control.runtime.workers import Workers
from robust_control.solution import Solution
from robust_control.stages.base import Mix, Stage

_BLOCK_OUTCOMES = 2**18


@dataclass(frozen=True, eq=False)
class Response:
    """For some rows of one stage."""

    rows: Ints
    values: Floats
    links: Any  # (rows, states)
    noise: Any  # (rows, observed points)


def respond(
    stage: Stage, future: Floats, rows: Ints, workers: Workers, radii: Floats | None = None
) -> Response:
    slots = stage.available.shape[1]

    def part(block: tuple[int, int]) -> tuple[Floats, Any, Any]:
        own = rows[slice(*block)]
        outcomes = stage.outcomes(own, future)
        batch, used = outcomes.batch, outcomes.radii if radii is None else radii[slice(*block)]
        worst = stage.worst(batch, used, slopes=True)
        keep(atoms := room_for_atoms(batch.size), outcomes, worst, np.arange(len(own)))
        side = stage.ambiguity.side
        influence = side * stage.ambiguity.ball.influence(
            batch, stage.geometry, used, worst._replace(value=side * worst.value)
        )
        noise = _noise(stage, own, batch, outcomes.targets, influence)
        bounds, columns, weights = stage.links(own, atoms)
        return (
            worst.value,
            sparse.csr_array((weights[: bounds[-1]], columns[: bounds[-1]], bounds), (len(own), len(future))),
            noise,
        )

    widths = stage.widths[rows // slots]
    blocks = cuts(widths, min(_BLOCK_OUTCOMES, max(widths.sum() / workers.threads, 2**14)))
    values, links, noise = zip(*workers.map(part, blocks, stage.threaded), strict=True)
    return Response(rows, np.concatenate(values), stack(links), stack(noise))


def stack(matrices: Any) -> Any:
    return matrices[0] if len(matrices) == 1 else sparse.vstack(matrices, format="csr")


def _noise(stage: Stage, rows: Ints, batch: Batch, targets: Any, influence: Floats) -> Any:
    """(h − E h) · √(p / N) at each observed point, so that a row's squared length is Var(h)/N."""
    at = ranges(batch.weight_start, batch.size)
    seen = np.flatnonzero(batch.weights[at])
    p, h, owner = batch.weights[at[seen]], influence[seen], np.repeat(np.arange(len(rows)), batch.size)[seen]
    columns, sizes, width = stage.observations(rows[owner], targets[at[seen]])
    centred = h - np.bincount(owner, p * h)[owner]
    return sparse.csr_array(
        (centred * np.sqrt(p / sizes), columns, offsets(np.bincount(owner))), (len(rows), width)
    )


@dataclass(frozen=True, eq=False)
class LinearStage:
    stage: Stage
    future: Floats
    links: Any  # (states, states), under the policy
    noise: Any  # (states, observed points)
    values: Floats


def linearise(solution: Solution, t: int, workers: Workers) -> LinearStage:
    """With a shared budget, each action is taken at its own radius in the saddle point."""
    stage, future, mix, radii = (
        solution.scheme.stage(t, workers),
        solution.future(t),
        solution.values.mixes[t],
        None,
    )
    count, slots = stage.available.shape
    if stage.ambiguity.norm < np.inf and len(mix.rows) > count:
        decisions = workers.map(
            lambda block: decide(stage, future, *block), plan_blocks(stage, workers.threads), stage.threaded
        )
        mix = Mix(*(np.concatenate(column) for column in zip(*(each.mix for each in decisions), strict=True)))
        radii = np.concatenate(
            [stage.outcomes(d.mix.rows, future).radii if d.radii is None else d.radii for d in decisions]
        )
    response = respond(stage, future, mix.rows, workers, radii)
    if len(mix.rows) == count:
        return LinearStage(stage, future, response.links, response.noise, response.values)
    shares = sparse.csr_array(
        (mix.shares, (mix.rows // slots, np.arange(len(mix.rows)))), (count, len(mix.rows))
    )
    return LinearStage(
        stage, future, shares @ response.links, shares @ response.noise, shares @ response.values
    )
