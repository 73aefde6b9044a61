"""Chains that end in several closed classes, under the average criterion.

With one gain in all of them, the optimality equation does not say which class is better to end in. That is
harmless if the classes are unconnected, or if some actions lead from each to the others. If a state can end
for good in one or another, only what is paid on the way tells them apart, and an average ignores that.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from robust_control.arrays import Floats, Ints
from robust_control.bellman import closed_classes_kernel as kernel
from robust_control.bellman.chain import Chain, ChainSolver
from robust_control.bellman.stage import Mix
from robust_control.bellman.sweep import Pass, Sweeper
from robust_control.errors import ModelError

NEARLY_ONE = 1 - 1e-8  # keeps the average criterion's linear system regular on any chain

_QUICK_PASSES = 32


def long_run_means(chains: Sequence[Chain], solver: ChainSolver, x: Floats) -> Floats:
    """From each state, the long-run mean of x at the first stage, up to a constant."""
    return (1 - NEARLY_ONE) * solver.solve(chains, NEARLY_ONE, x, 1e-7 * float(np.ptp(x)))


def closed_classes(chains: Sequence[Chain], solver: ChainSolver) -> Ints:
    """One state of each closed class, at the first stage."""
    state = _frequent_state(chains)
    if _is_soon_reached_from_all(chains, state):
        return np.array([state])
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    count = chains[0].count
    if any(chain.entries == np.inf for chain in chains):
        # Too large to hold, so first ask whether it forgets where it started, which takes only products.
        means = long_run_means(chains, solver, np.random.default_rng(0).random(count))
        if np.ptp(means) < 1e-5:
            return np.array([state])
    graph = _graph(chains[0])
    if len(chains) > 1:  # a node for each stage and state
        stacked = sparse.vstack([graph, *map(_graph, chains[1:])], format="csr")
        following = np.roll(np.arange(len(chains)), -1) * count
        columns = stacked.indices + np.repeat(following, np.diff(stacked.indptr[::count]))
        graph = sparse.csr_array((stacked.data, columns, stacked.indptr), (stacked.shape[0],) * 2)
    found, labels = connected_components(graph, connection="strong")
    sources = np.repeat(labels, np.diff(graph.indptr))
    closed = np.ones(found, dtype=bool)
    closed[sources[sources != labels[graph.indices]]] = False
    present, states = np.unique(labels[:count], return_index=True)
    return states[closed[present]]


def _frequent_state(chains: Sequence[Chain]) -> int:
    """Where the likeliest moves lead, which is nearly always within a closed class."""
    ends = np.arange(chains[0].count)
    moves = np.empty_like(ends)
    for chain in chains:
        for piece in chain.pieces:
            kernel.likeliest_moves(*piece.load(), piece.first, moves[piece.first : piece.last])
        ends = moves[ends]
    for _ in range(len(ends).bit_length()):
        ends = ends[ends]
    return int(np.bincount(ends).argmax())


def _is_soon_reached_from_all(chains: Sequence[Chain], state: int) -> bool:
    """If so, there is one closed class. This costs a small part of a search of the whole graph."""
    marked = np.zeros((len(chains), chains[0].count), dtype=bool)
    marked[0, state] = True
    for _ in range(_QUICK_PASSES):
        new = 0
        for t, chain in reversed(list(enumerate(chains))):
            for piece in chain.pieces:
                own = marked[t, piece.first : piece.last]
                new += kernel.mark_predecessors(*piece.load(), marked[(t + 1) % len(chains)], own)
        if marked[0].all() or not new:
            break
    return bool(marked[0].all())


def require_one_ending(sweeper: Sweeper, backups: Pass, classes: Ints) -> None:
    """Refuse a model in which connected states end in classes that cannot all reach one another."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    # States that reach one another are merged as the links come in, which keeps the graph small.
    groups = np.arange(sweeper.scheme.count)
    sources = targets = groups[:0]
    for chains in _chains_of_every_action(sweeper, backups):
        links = [_graph(chain).tocoo() for chain in chains]
        sources = np.concatenate([sources, *(groups[each.row] for each in links)])
        targets = np.concatenate([targets, *(groups[each.col] for each in links)])
        graph = sparse.csr_array((np.ones(len(sources)), (sources, targets)), (len(groups),) * 2)
        merged, between = connected_components(graph, connection="strong")[1], graph.tocoo()
        groups, sources, targets = merged[groups], merged[between.row], merged[between.col]
        sources, targets = sources[sources != targets], targets[sources != targets]
        if len(endings := np.unique(groups[classes])) == 1:
            return
    graph = sparse.csr_array((np.ones(len(sources)), (sources, targets)), (len(groups),) * 2)
    if len(np.unique(connected_components(graph, connection="weak")[1][endings])) < len(endings):
        raise ModelError(
            f"With average=True, the chain ends in one of {len(classes):,} closed classes of states, such as "
            "absorbing states. All have the same long-run average, which ignores what is paid on the way, so "
            "the policy would be arbitrary. Use horizon=, or a discount= close to 1, such as 0.9999."
        )


def _graph(chain: Chain) -> Any:
    from scipy import sparse

    matrix = chain.sparse()
    linked = matrix.data > kernel.NO_LINK
    bounds = np.append(0, np.cumsum(linked))[matrix.indptr].astype(matrix.indptr.dtype)
    return sparse.csr_array((matrix.data[linked], matrix.indices[linked], bounds), matrix.shape)


def _chains_of_every_action(sweeper: Sweeper, backups: Pass) -> Iterator[list[Chain]]:
    """The policy's chains, and then those of each action slot, unless the policy was given."""
    yield backups.chains
    scheme = sweeper.scheme
    if scheme.stage(0).fixed is not None:
        return
    tables = [scheme.stage(t).available for t in range(scheme.criterion.stages)]
    states, fallbacks = np.arange(scheme.count), [table.argmax(axis=1) for table in tables]
    for slot in range(max(table.shape[1] for table in tables)):
        mixes = []
        for table, fallback in zip(tables, fallbacks, strict=True):
            own = min(slot, table.shape[1] - 1)
            mixes.append(Mix.pure(states * table.shape[1] + np.where(table[:, own], own, fallback)))
        yield sweeper.backward(backups.relative[-1], 1.0, with_chains=True, fixed=mixes).chains
