"""The worst case over a transport ball: move mass within a budget b, then move a share δ for free.

    value = min over λ ≥ 0 of  λ + TV_δ(y),      y_i = max_j (z_j − λ (D_ij / b)^r)

TV_δ takes the share δ of mass with the lowest y and puts it at the top. At each price λ the maximisers
form a *plan*, which gives a tangent `gain + λ (1 − spend)` of this convex, piecewise linear dual. The
search keeps a `near` plan within the budget and a `far` plan beyond it, and tries the price at which their
tangents cross. The mix of the two that spends exactly 1 is the worst case.

A plan is rows of scratch with an entry for each source (a point with p > 0): its `move` (a target point,
or a route to one), that move's `cost` (D/b)^r, and the mass `kept` from the free share.
"""

import numpy as np

from robust_control.arrays import EPSILON, Columns, Floats, Ints
from robust_control.runtime.jit import helper, kernel, summing_helper

STILL, LINE, ROUTES = range(3)  # how targets are found
FLOAT_ROWS, INDEX_ROWS = 12, 6

_MOST_STEPS = 400
_DEAREST = 1e150  # a cap on the cost of a move, which keeps high orders finite


@summing_helper
def _masses(y: Floats, p: Floats, n: int, pivot: float) -> tuple[float, float]:
    below = level = 0.0
    for k in range(n):
        below += p[k] if y[k] < pivot else 0.0
        level += p[k] if y[k] == pivot else 0.0
    return below, level


@helper
def _remove_lowest(y: Floats, p: Floats, n: int, share: float, kept: Floats, ys: Floats, ps: Floats) -> float:
    """Fill `kept` with p less the lowest `share` of it, by weighted selection. Returns the quantile."""
    pivot, level, rest = -np.inf, 1.0, share
    left, seed = n if share > 0 else 0, 12345
    values, masses = y, p
    while left > 0:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        pivot = values[(seed * left) >> 31]
        below, level = _masses(values, masses, left, pivot)
        lower = below > rest
        if not lower and rest < below + level:
            rest -= below
            break
        if not lower:
            rest -= below + level
        side, count = 1.0 if lower else -1.0, np.uint64(0)
        for k in range(left):
            value = values[k]
            ys[count], ps[count] = value, masses[k]
            count += np.uint64(side * (pivot - value) > 0)
        left, values, masses = np.int64(count), ys, ps
        if left == 0:
            rest = level
    fraction = 1 - rest / level
    for k in range(n):
        kept[k] = p[k] * (1.0 if y[k] > pivot else fraction if y[k] == pivot else 0.0)
    return pivot


@helper
def _move_cost(length: float, order: float) -> float:
    if order == 1:
        return length
    if order == 2:
        return min(length * length, _DEAREST)
    if order == np.inf:
        return 0.0 if length <= 1 else _DEAREST
    return min(length**order, _DEAREST)


@helper
def _line_first_order(z: Floats, x: Floats, rate: float, best: Floats, target: Columns) -> None:
    """Each point's best target when a unit of distance costs `rate`: one pass in each direction."""
    record, holder, origin = -np.inf, 0, x[0]
    for k in range(len(z)):
        offer = z[k] + rate * (x[k] - origin)
        holder = k if offer >= record else holder
        record = max(record, offer)
        best[k], target[k] = record - rate * (x[k] - origin), holder
    record = -np.inf
    for back in range(len(z)):
        k = np.uint64(len(z) - 1 - back)
        offer = z[k] - rate * (x[k] - origin)
        holder = len(z) - 1 - back if offer >= record else holder
        record = max(record, offer)
        beats = record + rate * (x[k] - origin) > best[k] and holder != len(z) - 1 - back
        target[k] = holder if beats else target[k]


@helper
def _line_any_order(
    z: Floats, x: Floats, source: Columns, n: int, price: float, unit: float, order: float,
    near: Columns, far: Columns, bracketed: bool, move: Columns,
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
            low = np.int64(move[i - stride]) if i >= stride else 0
            high = np.int64(move[i + stride]) if i + stride < n else len(z) - 1
            origin, record, holder = x[source[i]], -np.inf, source[i]
            for j in range(np.uint64(min(low, high)), np.uint64(max(low, high) + 1)):
                offer = z[j] - price * _move_cost(abs(x[j] - origin) * unit, order)
                holder = np.uint32(j) if offer > record else holder
                record = max(record, offer)
            move[i] = holder
        stride //= 2


@helper
def _best_route(
    z: Floats, top: float, rate: float, limit: float, targets: Columns, costs: Floats, first: int, last: int
) -> int:
    """The best of one source's routes, which are sorted by cost. The scan ends when no later one can win."""
    record, holder = -np.inf, first
    for route in range(np.uint64(first), np.uint64(last + 1)):
        toll = rate * costs[route]
        if top - toll <= record or costs[route] > limit:
            break
        offer = z[targets[route]] - toll
        holder = np.int64(route) if offer > record else holder
        record = max(record, offer)
    return holder


@summing_helper
def _totals(loss: Floats, cost: Floats, kept: Floats, n: int) -> tuple[float, float]:
    gain = spend = 0.0
    for i in range(n):
        gain += kept[i] * loss[i]
        spend += kept[i] * cost[i]
    return gain, spend


@helper
def _survey(z: Floats, weights: Floats, source: Columns, p: Floats) -> tuple[int, int, float, float]:
    """List the sources. Returns their count, the top's place, and the largest and least z (NaN if any is)."""
    n, peak, top, bottom, poison = np.uint64(0), 0, z[0], z[0], 0.0
    for k in range(len(z)):
        source[n], p[n] = k, weights[k]
        n += np.uint64(weights[k] > 0)
        peak = k if z[k] > top else peak
        top, bottom = max(top, z[k]), min(bottom, z[k])
        poison = z[k] if z[k] != z[k] else poison
    return np.int64(n), peak, top, bottom + poison


@kernel
def maximise(
    z_all: Floats, start: Ints, size: Ints, weights: Floats, weight_start: Ints, point_start: Ints,
    search: int, order: float, line: Floats, slack: float,
    route_bounds: Ints, route_targets: Columns, route_costs: Floats, route_unit: float,
    radii: Floats, fixed_share: float, share_rate: float,
    value: Floats, slope: Floats, magnitude: Floats, q_all: Floats, influence: Floats,
    floats: Floats, indices: Columns,
) -> None:  # fmt: skip
    """The budget is the radius, and δ = fixed_share + share_rate · radius. `influence` may be empty."""
    p, y, loss, ys, ps, shifted = floats[0], floats[1], floats[2], floats[3], floats[4], floats[5]
    costs, kepts = floats[6:9], floats[9:12]
    source, moves, line_target = indices[0], indices[1:4], indices[4]
    last_price = 0.0  # neighbouring rows have similar prices
    for row in range(len(start)):
        first, count, place, radius = start[row], size[row], point_start[row], radii[row]
        raw, q = z_all[first : first + count], q_all[first : first + count]
        n, peak, top, bottom = _survey(raw, weights[weight_start[row] : weight_start[row] + count], source, p)
        span = top - bottom
        if not span < np.inf:
            value[row] = np.nan
            continue
        magnitude[row] = max(abs(top), abs(bottom))
        share = min(fixed_share + share_rate * radius, 1.0) if share_rate > 0 else fixed_share

        # At an infinite price nothing moves. Everything below is measured down from the top.
        near, far, trial = 0, 1, 2
        for i in range(n):
            y[i] = raw[source[i]] - top
            costs[near, i] = 0.0
        quantile = _remove_lowest(y, p, n, share, kepts[near], ys, ps)
        near_gain, near_spend = _totals(y, costs[near], kepts[near], n)
        far_gain, far_spend, best_price, have_far = 0.0, 2.0, 0.0, False
        if len(influence):
            for i in range(n):
                influence[first + source[i]] = max(y[i], quantile)
        moving = search != STILL and radius > 0 and near_gain < 0
        routed = moving and search == ROUTES
        for i in range(n):
            moves[near, i] = route_bounds[place + source[i]] if routed else source[i]

        if moving:
            z, x = shifted[:count], line[place : place + count]
            for k in range(count):
                z[k] = raw[k] - top
            windowed = order == np.inf
            unit = 1 / (radius + slack) if windowed else 1 / radius
            route_scale = 0.0 if windowed else _move_cost(route_unit * unit, order)
            limit = radius + slack if windowed else np.inf
            warm = 0 < last_price < -near_gain
            price, leap = (last_price, 1.02) if warm else (-near_gain / 8, 3.0)
            near_price, far_price, best_dual = np.inf, 0.0, np.inf
            for step in range(_MOST_STEPS):
                move, cost, kept = moves[trial], costs[trial], kepts[trial]
                if search == ROUTES:
                    for i in range(n):
                        last = moves[far, i] if have_far else route_bounds[place + source[i] + 1] - 1
                        move[i] = _best_route(
                            z, 0.0, price * route_scale, limit, route_targets, route_costs,
                            np.int64(moves[near, i]), np.int64(last),
                        )  # fmt: skip
                        loss[i], cost[i] = z[route_targets[move[i]]], route_costs[move[i]] * route_scale
                else:
                    if order == 1:
                        _line_first_order(z, x, price * unit, ys, line_target)
                        for i in range(n):
                            move[i] = line_target[source[i]]
                    else:
                        _line_any_order(
                            z, x, source, n, price, unit, order, moves[near], moves[far], have_far, move
                        )
                    for i in range(n):
                        loss[i], cost[i] = (
                            z[move[i]],
                            _move_cost(abs(x[move[i]] - x[source[i]]) * unit, order),
                        )
                for i in range(n):
                    y[i] = loss[i] - price * cost[i]
                level = _remove_lowest(y, p, n, share, kept, ys, ps)
                gain, spend = _totals(loss, cost, kept, n)
                dual = 0.0 + gain + (0.0 if windowed else price * (1 - spend))
                if dual < best_dual:
                    best_dual, best_price, quantile = dual, 0.0 if windowed else price, level
                    if len(influence):
                        for i in range(n):
                            influence[first + source[i]] = max(y[i], level)
                if spend > 1:
                    far, trial, far_gain, far_spend, far_price, have_far = (
                        trial,
                        far,
                        gain,
                        spend,
                        price,
                        True,
                    )
                else:
                    near, trial, near_gain, near_spend, near_price = trial, near, gain, spend, price
                if windowed or near_price == 0:
                    break
                if not have_far:
                    price = 0.0 if near_gain == 0 or leap > 1e30 else price / leap
                    leap = leap * leap * leap
                    continue
                crossing = (far_gain - near_gain) / (far_spend - near_spend)
                if best_dual - (near_gain + crossing * (1 - near_spend)) <= 4 * EPSILON * span:
                    break
                if not far_price < crossing < near_price:
                    break
                price = crossing
                if near_price == np.inf and far_price > 0:
                    price = min(far_price * leap, crossing if order == 1 else np.inf)
                    leap = min(leap * leap * leap, 1e6)
                elif step > 10 and step % 2 and near_price > 4 * far_price:
                    # With a high order, tangents creep across many powers of ten.
                    price = np.sqrt(crossing) * np.sqrt(min(near_price, span))
            last_price = best_price

        blend = (1 - near_spend) / (far_spend - near_spend) if have_far else 0.0
        for k in range(count):
            q[k] = 0.0
        for i in range(n):
            q[route_targets[moves[near, i]] if routed else moves[near, i]] += (1 - blend) * kepts[near, i]
        for i in range(n if have_far else 0):
            q[route_targets[moves[far, i]] if routed else moves[far, i]] += blend * kepts[far, i]
        q[peak] += share
        value[row] = top + (near_gain + blend * (far_gain - near_gain))
        slope[row] = -quantile * share_rate if 0 < share < 1 else 0.0
        if best_price > 0:
            slope[row] += order * best_price / radius
