"""Which next states each row of a tabular model offers to a set, and in what order.

A row offers its listed successors. Where the support is open, it adds as few of nature's favourites as the
set can use. Only a set that measures distances, or may depend on them, is offered every state.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from robust_control.arrays import Columns, Floats, Ints, offsets
from robust_control.errors import ModelError
from robust_control.sets.ambiguity_set import AmbiguitySet
from robust_control.sets.batch import Layouts
from robust_control.tabular.marks import Marks, by_transition, from_counts
from robust_control.tabular.mdp import TabularMDP
from robust_control.tabular.rows import Layer

MOST_STATES_IN_REACH = 50_000  # when every row can move mass to every state, a sweep costs their square
NO_COLUMNS = np.empty(0, np.uint32)
_USUAL_RECEIVERS = 8  # a guess at how many states are `worth_reaching`; one law uses at most two


@dataclass(frozen=True, eq=False)
class Listing:
    layer: Layer
    layouts: Layouts
    ranked: int = 0  # how many favourites the rows need
    # For each row, how many of those it adds, skipping any that it lists. None: all, even those.
    spare: Ints | None = None
    by_state: bool = False  # the layouts' points are the states, and not the rows' outcomes
    order: Columns = field(default_factory=NO_COLUMNS.copy)  # if not empty, each row is all these states
    rank: Columns = field(default_factory=NO_COLUMNS.copy)  # each state's place in that
    arranged: Layer | None = None  # the layer with each row's entries in the layouts' order, if that differs

    @property
    def entries(self) -> tuple[Columns, Floats, Floats, Floats]:
        layer = self.arranged or self.layer
        return layer.successors, layer.probabilities, layer.pair_costs, layer.entry_costs

    @property
    def widths(self) -> Ints:
        """For each state, about the most outcomes of any row, and at least as many as nature's laws use."""
        if len(self.order):
            return np.full(len(self.order), len(self.order))
        if self.spare is None:
            return self.layer.widths + self.ranked
        return (self.layer.sizes + self.spare).reshape(self.layer.available.shape).max(axis=1)

    def runs(self, rows: Ints, favourites: int) -> tuple[Ints, Ints]:
        """How many outcomes each row has, and where its points start in the layouts."""
        if len(self.order):
            return np.full(len(rows), len(self.order)), np.zeros_like(rows)
        size = self.layer.sizes[rows] + (favourites if self.spare is None else self.spare[rows])
        return size, np.zeros_like(rows) if self.by_state else self.layouts.bounds[rows]


def list_outcomes(mdp: TabularMDP, t: int, ball: AmbiguitySet) -> Listing:
    listing = _list_outcomes(mdp, t, ball)
    if listing.layer.placeholder and _leaves_the_observed(listing.layer, ball):
        real = (
            "give it as a function of the labels"
            if mdp.logged or not len(listing.layer.entry_costs)
            else "pass support='all' if those are real"
        )
        raise ModelError(
            f"The reward or cost may depend on the next state, and {ball} can reach transitions of "
            f"probability 0, as at {listing.layer.placeholder}, where it may be a placeholder. Pass "
            f"support='nominal' to stay off them, or {real}."
        )
    return replace(listing, layouts=replace(listing.layouts, row_names=mdp.labels))


def _leaves_the_observed(layer: Layer, ball: AmbiguitySet) -> bool:
    return ball.reach != "observed" or (layer.totals is not None and bool(layer.unobserved.any()))


def _marked(bounds: Ints, marks: Marks = ()) -> Layouts:
    """For a set that needs no coordinates."""
    return Layouts(np.empty((0, 1)), bounds, np.empty(0, dtype=bool), marks=marks)


def _list_outcomes(mdp: TabularMDP, t: int, ball: AmbiguitySet) -> Listing:
    layer, count = mdp.layer(t), mdp.shape[0]
    opened = layer.open_support and _leaves_the_observed(layer, ball)
    if ball.limit_risk is not None:
        marks, spare = from_counts(layer, ball, mdp.logged)
        sizes = layer.sizes + spare
        return Listing(layer, _marked(offsets(sizes), marks), int(sizes.max()) if opened else 0, spare)
    arrays = [array.at_stage(t) for array in ball.outcome_arrays()]
    if arrays and arrays[0].values.ndim == 1:
        layouts = _marked(np.array([0, count]), tuple(array.values for array in arrays))
        return Listing(layer, layouts, _USUAL_RECEIVERS if opened else 0, by_state=True)
    if arrays:
        layer, marks = by_transition(layer, arrays, mdp.labels)
        return Listing(layer, _marked(layer.bounds, marks))
    if ball.compiled and not ball.needs_positions:
        return Listing(layer, _marked(layer.bounds), int(opened))
    positions = mdp.positions_for(ball) if ball.needs_positions else mdp.positions
    positions = np.arange(count, dtype=np.float64)[:, None] if positions is None else positions
    if opened and ball.reach != "anywhere":
        spare = np.minimum(count - layer.sizes, 1)
        layouts = Layouts.single(positions, np.ones(count, dtype=bool))
        return Listing(layer, layouts, int((layer.sizes + spare).max()), spare, by_state=True)
    return _by_position(layer, ball, positions, opened)


def _by_position(layer: Layer, ball: AmbiguitySet, positions: Floats, opened: bool) -> Listing:
    count, order = len(positions), np.lexsort(positions.T[::-1]).astype(np.uint32)
    rank = np.argsort(order).astype(np.uint32)
    if opened or len(layer.successors) == count * layer.available.sum():
        if count > MOST_STATES_IN_REACH:
            raise ModelError(
                f"The problem is too large: {ball} may move mass from any of {count:,} states to any "
                f"other, and the limit is {MOST_STATES_IN_REACH:,}. Give support='nominal' or a mask."
            )
        layouts = Layouts.single(positions[order], np.ones(count, dtype=bool))
        return Listing(layer, layouts, int(opened), order=order, rank=rank)
    arranged = layer
    if (order[1:] < order[:-1]).any():
        moved = np.argsort(layer.rows * count + rank[layer.successors])
        costs = layer.entry_costs[moved] if len(layer.entry_costs) else layer.entry_costs
        arranged = replace(
            layer,
            successors=layer.successors[moved],
            probabilities=layer.probabilities[moved],
            entry_costs=costs,
        )
    sources = arranged.probabilities > 0
    if layer.totals is not None:
        sources |= layer.unobserved[layer.rows]
    return Listing(
        layer, Layouts(positions.take(arranged.successors, axis=0), layer.bounds, sources), arranged=arranged
    )
