"""Paying each cost at the last stage whose decisions can change it.

With a lead time, the value is a sum of curves, one for each stage whose cost is already settled. Cuts need
very many planes for such a sum, although no decision depends on it. Where nature has no choice, the mean of
each curve can be taken beforehand, and paid when the order is placed. The cuts then meet only one curve.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robust_control.arrays import Floats
from robust_control.cuts.parts import CERTAIN, Kinks, Parts, StageParts
from robust_control.cuts.sheet import COST, ONE, Sense, Sheet

_MOST_KINKS, _MOST_SHIFTS = 1024, 256
_KNOWN_LAW_POINTS = 4096
_LONGEST_DELAY = 100  # stages


class _Draws(NamedTuple):
    features: Floats
    weights: Floats


class _Hinge(NamedTuple):
    """The cost max(form · position + shift · features, 0), and the column that stands for it."""

    column: int
    form: Floats
    shift: Floats
    rest: Floats  # `(columns, features)`: the linear cost that stays


def bring_forward(parts: Parts) -> Parts:
    stages, criterion = list(parts.stages), parts.problem.criterion
    if any(stage.features is None for stage in stages):
        return parts
    width, certain = stages[0].responding.inputs, _Draws(CERTAIN[None], CERTAIN)
    draws: dict[int, _Draws] = {}

    def drawn(t: int) -> _Draws:
        if t not in draws:
            draws[t] = _draws(stages[t])
        return draws[t]

    def before(t: int) -> int | None:
        return None if t == 0 and criterion.horizon else (t - 1) % len(stages)

    def earlier_form(form: Floats, t: int) -> tuple[Floats, Floats] | None:
        return (
            None
            if (earlier := before(t)) is None
            else _pulled_back(form, parts.stages[earlier].responding, parts.stages[earlier].typical)
        )

    def move(sheet: Sheet, t: int, width: int, features: int) -> Sheet:
        for hinge in _hinges(sheet, width, features):
            if earlier_form(hinge.form, t) is None:
                continue
            sheet, own = _without(sheet, hinge), drawn(t) if features > 1 else certain
            kinks, at = Kinks(hinge.form, *_merged(-own.features @ hinge.shift, own.weights, _MOST_KINKS)), t
            for _ in range(_LONGEST_DELAY):
                if (pulled := earlier_form(kinks.form, at)) is None:
                    break
                if at < len(stages):
                    stages[at] = replace(stages[at], prepaid=(*stages[at].prepaid, kinks))
                at = (at - 1) % len(stages)
                kinks = _mean_before(kinks, *pulled, drawn(at), criterion.discount)
            stages[at] = replace(stages[at], due=(*stages[at].due, kinks))
        return sheet

    for t, stage in enumerate(parts.stages):
        acting, responding = (
            move(stage.acting, t, width, 1),
            move(stage.responding, t, width, len(stage.typical)),
        )
        stages[t] = replace(stages[t], acting=acting, responding=responding)
    ending = move(parts.ending, len(stages), parts.ending.inputs, 1)
    return replace(parts, stages=stages, ending=ending)


def _draws(stage: StageParts) -> _Draws:
    """From all the data, however few points the cuts use."""
    assert stage.features is not None
    law = stage.law.source.on(stage.law.finest if stage.law.source.complete else _KNOWN_LAW_POINTS)
    features = stage.features.at(law.points)
    if np.isnan(features).any():  # the link will say where, if the solve meets it
        return _Draws(stage.features.at(stage.law.points), stage.law.weights)
    return _Draws(features, law.weights)


def _table(sheet: Sheet, row: int, features: int) -> Floats:
    own, table = sheet.rows == row, np.zeros((len(sheet.low), features))
    np.add.at(table, (sheet.columns[own], sheet.features[own]), sheet.values[own])
    return table


def _hinges(sheet: Sheet, width: int, features: int) -> list[_Hinge]:
    """Each max or min of two in the cost whose pieces are fixed sums of the first `width` columns."""
    found, own = [], np.append(sheet.decisions, sheet.states)
    for column in np.setdiff1d(sheet.columns[(sheet.rows == COST) & (sheet.columns > width)], own).tolist():
        uses = sheet.columns == column
        price, rows = sheet.values[uses & (sheet.rows == COST)].sum(), sheet.rows[uses & (sheet.rows != COST)]
        end = sheet.low[column] if price > 0 else sheet.high[column]
        if (
            sheet.features[uses].any()
            or len(rows) + np.isfinite(end) != 2
            or (sheet.senses[rows] != Sense.AT_MOST).any()
        ):
            continue
        pieces = [np.zeros((len(sheet.low), features))] if np.isfinite(end) else []
        for piece in pieces:
            piece[ONE, ONE] = price * end
        for table in (_table(sheet, row, features) for row in rows):
            pieces.append(table * -price / table[column, ONE])
            pieces[-1][column] = 0
        signs_fit = (sheet.values[uses & (sheet.rows != COST)] * price < 0).all()
        if signs_fit and not any(piece[width + 1 :].any() or piece[1:, 1:].any() for piece in pieces):
            difference = pieces[1] - pieces[0]
            found.append(_Hinge(column, difference[1 : width + 1, ONE], difference[ONE], pieces[0]))
    return found


def _without(sheet: Sheet, hinge: _Hinge) -> Sheet:
    uses = sheet.columns == hinge.column
    sheet = sheet.keeping(~(uses | np.isin(sheet.rows, sheet.rows[uses & (sheet.rows != COST)])))
    columns, features = np.nonzero(hinge.rest)
    return replace(
        sheet,
        rows=np.append(sheet.rows, np.full(len(columns), COST)),
        columns=np.append(sheet.columns, columns),
        features=np.append(sheet.features, features),
        values=np.append(sheet.values, hinge.rest[columns, features]),
    )


def _pulled_back(form: Floats, responding: Sheet, typical: Floats) -> tuple[Floats, Floats] | None:
    """A form of the next position as one of this position, and a shift.

    None if a decision between changes it.
    """
    count = len(responding.states)
    if form[count:].any() or not form.any():
        return None
    total, size = np.zeros((2, len(responding.low), len(typical)))
    for weight, state in zip(form[:count], responding.states, strict=True):
        if weight:
            table = weight * _table(responding, responding.rows[responding.columns == state][0], len(typical))
            table[state] = 0
            total, size = total + table, size + np.abs(table)
    total[np.abs(total) <= 1e-14 * size] = 0
    if total[responding.inputs + 1 :].any() or total[1:, 1:].any():
        return None
    return total[1 : responding.inputs + 1, ONE], total[ONE]


def _mean_before(kinks: Kinks, form: Floats, shift: Floats, draws: _Draws, discount: float) -> Kinks:
    shifts, chances = _merged(draws.features @ shift, draws.weights, _MOST_SHIFTS)
    places, weights = np.subtract.outer(kinks.places, shifts), np.outer(kinks.weights, chances)
    places, weights = _merged(places.ravel(), weights.ravel(), _MOST_KINKS)
    return Kinks(form, places, discount * weights)


def _merged(places: Floats, weights: Floats, most: int) -> tuple[Floats, Floats]:
    """Neighbours go to their mean, so the cost can only fall. No group is both wide and heavy."""
    places, groups = np.unique(places, return_inverse=True)
    weights = np.bincount(groups, weights).astype(float)
    if len(places) <= most or not weights.any():
        return places[:most], weights[:most]
    spans = (places - places[0]) / np.ptp(places) + np.cumsum(weights) / weights.sum()
    groups = (spans * (most / 2)).astype(np.int64)
    sums, masses = (np.bincount(groups, each).astype(float) for each in (weights * places, weights))
    return sums[masses > 0] / masses[masses > 0], masses[masses > 0]
