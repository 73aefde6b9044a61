"""The typical size of each column, so that the solver's tolerances mean the same in any units.

Declared ends are a last resort: a spill that may reach 1e9 is still about as large as the inflow.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robust_control.arrays import Floats
from robust_control.cuts.sheet import COST, ONE, Sense, Sheet


def spread_units(sheet: Sheet, units: Floats) -> Floats:
    """Fill in the columns that share a row with known ones. The features must be folded in.

    A number in an inequality says nothing: it may be a tolerance, or stand for no limit.
    """
    telling = (sheet.columns != ONE) | (sheet.features != ONE) | (sheet.senses[sheet.rows] == Sense.EQUAL)
    sheet = sheet.keeping(telling & (sheet.rows != COST) & (sheet.values != 0))
    logs, sizes = np.log2(np.abs(sheet.values)), np.log2(units)
    while True:
        terms, largest = logs + sizes[sheet.columns], np.full(len(sheet.senses), np.nan)
        np.fmax.at(largest, sheet.rows, terms)
        if not (fresh := np.isnan(terms) & ~np.isnan(largest[sheet.rows])).any():
            return np.exp2(np.rint(sizes))
        columns, places = np.unique(sheet.columns[fresh], return_inverse=True)
        implied = np.bincount(places, (largest[sheet.rows] - logs)[fresh]) / np.bincount(places)
        sizes[columns] = np.fmin(implied, np.log2(_reach(sheet)[columns]))


def _reach(sheet: Sheet) -> Floats:
    reach = np.maximum(np.abs(sheet.low), np.abs(sheet.high))
    return np.where((reach > 0) & (reach < np.inf), reach, np.nan)


def with_sizes(sheet: Sheet, typical: Floats) -> Sheet:
    """With each feature's typical size folded into the values."""
    return replace(sheet, values=sheet.values * typical[sheet.features])


def in_units(sheet: Sheet, units: Floats, cost_unit: float) -> Sheet:
    """Its inputs and decisions are the first of the states, the actions and the recourse."""
    own, count = sheet.units.copy(), sheet.inputs + len(sheet.decisions)
    own[1 : count + 1], own[sheet.states] = units[:count], units[: len(sheet.states)]
    return replace(sheet, units=own).with_cost_times(1 / cost_unit)


def variable_units(stages: Sequence[Sheet], initial: Floats) -> Floats:
    """For the states, then the decisions. Each sheet is a whole stage `with_sizes`; `initial` is a size."""
    count = len(initial)
    found = np.full(count + len(stages[0].decisions), np.nan)
    first = np.append(np.where(initial > 0, initial, np.nan), found[count:])
    variables = [np.append(1 + np.arange(count), sheet.decisions) for sheet in stages]
    reach = np.fmax.reduce([_reach(sheet)[own] for sheet, own in zip(stages, variables, strict=True)])
    for seeds in (found, first, reach):
        known = np.where(np.isnan(found), seeds, found)
        for sheet, own in zip(stages, variables, strict=True) if np.isnan(found).any() else ():
            # A next state is as large as the state.
            same, units = np.arange(len(sheet.low)), sheet.units.copy()
            same[sheet.states], units[own] = own[:count], known
            found = np.fmax(found, spread_units(replace(sheet, columns=same[sheet.columns]), units)[own])
    return np.nan_to_num(found, nan=1.0)


def cost_unit(sheets: Sequence[Sheet]) -> float:
    """The geometric mean of what a typical amount of each column costs."""
    sizes = np.concatenate(
        [
            (np.abs(sheet.values) * spread_units(sheet, sheet.units)[sheet.columns])[
                (sheet.rows == COST) & (sheet.columns != ONE)
            ]
            for sheet in sheets
        ]
    )
    return float(np.exp(np.log(sizes).mean())) if len(sizes := sizes[sizes > 0]) else 1.0
