"""The worst case over a transport ball: move mass within a budget b, then move a share δ for free.

    value = min over λ ≥ 0 of  λ + TV_δ(y),      y_i = max_j (z_j − λ (D_ij / b)^r)

TV_δ takes the share δ of mass with the lowest y and puts it at the top. At each price λ the maximisers
form a *plan*, which gives a tangent `gain + λ (1 − spend)` of this convex, piecewise linear dual. The
search keeps a `near` plan within the budget and a `far` plan beyond it, and tries the price at which their
tangents cross. The mix of the two that spends exactly 1 is the worst case.

A plan is rows of scratch with an entry for each source (a point with p > 0): its `move` (a target point,
or a route to one), and the mass `kept` from the free share. Costs are measured down from the top.
Inner loops avoid branches on the data, which a processor cannot predict.
"""

import math
from typing import Any

import numpy as np

from robust_control.arrays import EPSILON, Columns, Floats, Ints
from robust_control.runtime.jit import finite_helper, helper, kernel
from robust_control.sets.scans import FEW, dot_from, extremes, is_finite, masses_about, weighted_quantile

STILL, LINE, ROUTES = range(3)  # how targets are found
FLOAT_ROWS, INDEX_ROWS = 15, 5

_MOST_STEPS = 400
_RUN = 8  # routes tested at once
DEAREST = 1e150  # a cap on the cost of a move, which keeps high orders finite

index: Any = np.uint64  # unsigned, so that indexing skips the test for a negative place
signed: Any = np.int64


@helper
def _remove_lowest(y: Floats, p: Floats, n: int, share: float, kept: Floats, ys: Floats, ps: Floats) -> float:
    """Fill `kept` with p less the lowest `share` of it, by weighted selection. Returns the quantile."""
    if share == 0:
        for k in range(n):
            kept[k] = p[k]
        return -np.inf
    pivot = weighted_quantile(y, p, n, share, 1.0, ys, ps)
    below, level = masses_about(y, p, n, pivot)
    fraction = min(max(1 - (share - below) / level, 0.0), 1.0) if level > 0 and share < 1 else 0.0
    for k in range(n):
        kept[k] = p[k] * ((1.0 if y[k] > pivot else 0.0) + (fraction if y[k] == pivot else 0.0))
    return pivot


@helper
def _move_cost(length: float, order: float) -> float:
    if order == 1:
        return length
    if order == np.inf:
        return 0.0 if length <= 1 else DEAREST
    cost = length * length if order == 2 else length**order
    return cost if cost < DEAREST else DEAREST


@finite_helper
def _line_first_order(
    z: Floats, x: Floats, rate: float, source: Columns, n: int, work: Floats, move: Columns
) -> None:
    """When a unit of distance costs `rate`, the best offer from each side is a running maximum."""
    from_left, left_holders, from_right, right_holders = work[0], work[1], work[2], work[3]
    last = len(z) - 1
    left, right, left_holder, right_holder = -1.7e308, -1.7e308, 0.0, 0.0
    for k in range(len(z)):
        back = index(last - k)
        leftward, rightward = z[k] + rate * x[k], z[back] - rate * x[back]
        # A record holder's number is the largest so far, so it is a running maximum too.
        left_holder = max(left_holder, k * np.float64(leftward >= left))
        right_holder = max(right_holder, k * np.float64(rightward >= right))
        left, right = max(left, leftward), max(right, rightward)
        from_left[k], left_holders[k], from_right[back], right_holders[back] = (
            left,
            left_holder,
            right,
            right_holder,
        )
    for i in range(n):
        k = source[i]
        west, east = np.int32(left_holders[k]), np.int32(last) - np.int32(right_holders[k])
        eastward = (from_right[k] - from_left[k] + 2 * rate * x[k] > 0) & (east != k) | (west == k)
        move[i] = west + eastward * (east - west)


@finite_helper
def _best_between(z: Floats, x: Floats, origin: float, price: float, order: float, offers: Floats) -> int:
    """Order 0 stands for infinity."""
    for j in range(len(z)):
        gap = abs(x[j] - origin)
        offers[j] = z[j] - price * (
            min(gap * gap if order == 2 else gap**order, DEAREST) if order > 0 else DEAREST * (gap > 1)
        )
    if len(z) >= FEW:
        return extremes(offers[: len(z)])[2]
    record, holder = -1.7e308, 0.0
    for j in range(len(z)):
        holder, record = max(holder, j * np.float64(offers[j] > record)), max(record, offers[j])
    return signed(holder)


@helper
def _line_any_order(
    z: Floats, x: Floats, source: Columns, n: int, price: float, order: float,
    near: Columns, far: Columns, bracketed: bool, move: Columns, offers: Floats,
) -> None:  # fmt: skip
    """Best targets never cross on a line, so each source searches only between its neighbours' targets."""
    stride = 1
    while 2 * stride <= n:
        stride *= 2
    while stride >= 1:
        for i in range(stride - 1, n, 2 * stride):
            if bracketed and near[i] == far[i]:
                move[i] = near[i]
                continue
            west = signed(move[i - stride]) if i >= stride else 0
            east = signed(move[i + stride]) if i + stride < n else len(z) - 1
            low, high = min(west, east), max(west, east) + 1
            move[i] = low + _best_between(
                z[low:high], x[low:high], x[source[i]], price, order if order < np.inf else 0.0, offers
            )
        stride //= 2


@finite_helper
def _scan_routes(
    z: Floats,
    rate: float,
    limit: float,
    targets: Columns,
    costs: Floats,
    first: int,
    last: int,
    shortlist: Columns,
    listed: int,
) -> int:
    """Append each route that beats all of the source's cheaper ones. No other can win at a higher price."""
    record, at, route, end = -1.7e308, index(listed), index(first), index(last)
    while route < end and costs[route] <= limit and -rate * costs[route] > record:
        stop, best = min(route + index(_RUN), end), 1.0
        if stop - route == index(_RUN):
            best = record
            for k in range(_RUN):
                best = max(best, z[targets[route + index(k)]] - rate * costs[route + index(k)])
        if best > record:
            for each in range(route, stop):
                offer = z[targets[each]] - rate * costs[each] if costs[each] <= limit else record
                shortlist[at] = each
                at += index(offer > record)
                record = max(record, offer)
        route = stop
    return signed(at)


@helper
def _best_listed(z: Floats, rate: float, targets: Columns, costs: Floats, shortlist: Columns) -> int:
    record, holder = -np.inf, shortlist[0]
    for route in shortlist:
        offer = z[targets[route]] - rate * costs[route]
        record, holder = (offer, route) if offer > record else (record, holder)
    return holder


@helper
def _move_on_line(
    z: Floats, x: Floats, source: Columns, n: int, price: float, order: float,
    near: Columns, far: Columns, bracketed: bool, work: Floats, move: Columns, loss: Floats, cost: Floats,
) -> None:  # fmt: skip
    """Each source's best move at this price, with the z that it reaches and its cost."""
    if order == 1:
        _line_first_order(z, x, price, source, n, work, move)
    else:
        _line_any_order(z, x, source, n, price, order, near, far, bracketed, move, work[0])
    for i in range(n):
        loss[i], cost[i] = z[move[i]], _move_cost(abs(x[move[i]] - x[source[i]]), order)


@helper
def _move_on_routes(
    z: Floats, routes: Any, source: Columns, n: int, price: float, near: Columns, far: Columns,
    bracketed: bool, listed: Columns, shortlist: Columns, move: Columns, loss: Floats, cost: Floats,
) -> None:  # fmt: skip
    """The same in several dimensions. Once there is a far plan, its shortlists hold every candidate."""
    bounds, targets, costs, scale, limit = routes
    listed[0], rate = 0, price * scale
    for i in range(n):
        if not bracketed:
            first, last, at = bounds[source[i]], bounds[source[i] + 1], signed(listed[i])
            listed[i + 1] = _scan_routes(z, rate, limit, targets, costs, first, last, shortlist, at)
            move[i] = shortlist[listed[i + 1] - 1]
        elif near[i] == far[i]:
            move[i] = near[i]
        else:
            move[i] = _best_listed(z, rate, targets, costs, shortlist[listed[i] : listed[i + 1]])
        loss[i], cost[i] = z[targets[move[i]]], costs[move[i]] * scale


@helper
def _spend_budget(
    z: Floats, x: Floats, routed: bool, routes: Any, order: float, share: float, span: float,
    gain: float, price: float, leap: float, weights: Floats, q: Floats, influence: Floats,
    floats: Floats, indices: Columns, shortlist: Columns,
) -> tuple[float, float, float]:  # fmt: skip
    """Improve on the plan that moves nothing, which has `gain` and keeps the masses `q`.

    The search starts at `price`, and strides by the factor `leap` until it has a bracket. It leaves the
    kept masses at their targets in `q`, and returns their gain, the best price, and y's δ-quantile there.
    """
    p, y, loss, cost, ys, ps = floats[0], floats[1], floats[2], floats[3], floats[4], floats[5]
    kepts, work, source, listed, moves = floats[8:11], floats[11:15], indices[0], indices[1], indices[2:5]
    near, far, trial, sources = 0, 1, 2, index(0)
    for k in range(len(z)):
        source[sources], p[sources], kepts[near, sources] = k, weights[k], q[k]
        sources += index(weights[k] > 0)
    n = signed(sources)
    for i in range(n):
        moves[near, i] = routes[0][source[i]] if routed else source[i]

    near_gain, near_spend, near_price = gain, 0.0, np.inf
    far_gain, far_spend, far_price, bracketed = 0.0, 2.0, 0.0, False
    best_dual, best_price, quantile = np.inf, 0.0, 0.0
    for step in range(_MOST_STEPS):
        move, kept, low, high = moves[trial], kepts[trial], moves[near], moves[far]
        if routed:
            _move_on_routes(
                z, routes, source, n, price, low, high, bracketed, listed, shortlist, move, loss, cost
            )
        else:
            _move_on_line(z, x, source, n, price, order, low, high, bracketed, work, move, loss, cost)
        for i in range(n):
            y[i] = loss[i] - price * cost[i]
        level = _remove_lowest(y, p, n, share, kept, ys, ps)
        gain, spend = dot_from(loss, 0.0, kept, n), dot_from(cost, 0.0, kept, n)
        if gain + price * (1 - spend) < best_dual:
            best_dual, best_price, quantile = gain + price * (1 - spend), price, level
            for i in range(n if len(influence) else 0):
                influence[source[i]] = max(y[i], level)
        if spend > 1:
            far, trial, far_gain, far_spend, far_price, bracketed = trial, far, gain, spend, price, True
        else:
            near, trial, near_gain, near_spend, near_price = trial, near, gain, spend, price

        if order == np.inf or near_price == 0:
            break
        if not bracketed:
            price, leap = 0.0 if near_gain == 0 or leap > 1e30 else price / leap, leap * leap * 1.01
            continue
        crossing = (far_gain - near_gain) / (far_spend - near_spend)
        closed = best_dual - (near_gain + crossing * (1 - near_spend)) <= 4 * EPSILON * span
        if closed or not far_price < crossing < near_price:
            break
        price = crossing
        if near_price == np.inf and far_price > 0 and order > 1:
            price, leap = max(far_price * leap, crossing / 2), min(leap * leap * 1.01, 1e6)
        elif order > 1 and step < 8 and far_price > 0 and 0 < near_spend < far_spend - 20 / n:
            # While many sources differ, spending is close to a power of the price.
            reach = math.log(far_spend) / math.log(far_spend / near_spend)
            price = far_price * (near_price / far_price) ** min(max(reach + (0.5 - reach) / 16, 0.02), 0.98)
        elif step > 10 and step % 2 and near_price > 4 * far_price:
            # With a high order, tangents creep across many powers of ten.
            price = np.sqrt(crossing) * np.sqrt(min(near_price, span))

    blend = (1 - near_spend) / (far_spend - near_spend) if bracketed else 0.0
    for k in range(len(q)):
        q[k] = 0.0
    for plan, part in ((near, 1 - blend), (far, blend)):
        for i in range(n if part > 0 else 0):
            q[routes[1][moves[plan, i]] if routed else moves[plan, i]] += part * kepts[plan, i]
    return near_gain + blend * (far_gain - near_gain), best_price if order < np.inf else 0.0, quantile


@kernel
def maximise(
    z_all: Floats, start: Ints, size: Ints, weights_all: Floats, weight_start: Ints, point_start: Ints,
    search: int, order: float, line: Floats, slack: float,
    route_bounds: Ints, route_targets: Columns, route_costs: Floats, route_unit: float,
    radii: Floats, fixed_share: float, share_rate: float,
    value: Floats, slope: Floats, magnitude: Floats, q_all: Floats, influence_all: Floats,
    floats: Floats, indices: Columns, shortlist: Columns,
) -> None:  # fmt: skip
    """The budget is the radius, and δ = fixed_share + share_rate · radius. `influence_all` may be empty."""
    routed, windowed = search == ROUTES, order == np.inf
    last_price, usual_leap = 0.0, 0.5  # neighbouring rows have similar prices; this leap is a logarithm
    for row in range(len(start)):
        first, count, place, radius = start[row], size[row], point_start[row], radii[row]
        raw, q = z_all[first : first + count], q_all[first : first + count]
        weights = weights_all[weight_start[row] : weight_start[row] + count]
        influence = influence_all[first : first + count]
        if not is_finite(raw):
            value[row] = np.nan
            continue
        top, bottom, peak = extremes(raw)
        share = min(fixed_share + share_rate * radius, 1.0) if share_rate > 0 else fixed_share

        # At an infinite price nothing moves.
        quantile = _remove_lowest(raw, weights, count, share, q, floats[4], floats[5]) - top
        gain, price = dot_from(raw, top, q, count), 0.0
        for k in range(len(influence)):
            influence[k] = max(raw[k] - top, quantile)

        if search != STILL and radius > 1 / DEAREST and gain < 0:
            z, x, reach = floats[6, :count], floats[7, :count], radius + slack * windowed
            for k in range(count):
                z[k] = raw[k] - top
            for k in range(0 if routed else count):
                x[k] = (line[index(place + k)] - line[place]) * (1 / reach)
            scale, limit = (0.0, reach) if windowed else (_move_cost(route_unit / reach, order), np.inf)
            routes, leap = (
                (route_bounds[place:], route_targets, route_costs, scale, limit),
                math.exp(usual_leap),
            )
            # Routes are scanned in full until a price proves too low, so there it pays to start low.
            guess = (last_price if 0 < last_price < -gain else -gain / 8) / (leap if routed else 1.0)
            gain, price, quantile = _spend_budget(
                z, x, routed, routes, order, share, top - bottom, gain, 1.0 if windowed else guess, leap,
                weights, q, influence, floats, indices, shortlist,
            )  # fmt: skip
            if price > 0 and last_price > 0:
                usual_leap += (min(1.5 * abs(math.log(price / last_price)), 1.0) + 1e-4 - usual_leap) / 4
            last_price = price if price > 0 else last_price

        q[peak] += share
        value[row], magnitude[row] = top + gain, max(abs(top), abs(bottom))
        by_share = -quantile * share_rate if 0 < share < 1 else 0.0
        slope[row] = by_share + (order * price / radius if price > 0 else 0.0)
