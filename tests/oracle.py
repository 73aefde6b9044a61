"""Each set as convex constraints, written from its definition alone, and the divergences' duals."""

from collections import Counter
from decimal import Decimal, localcontext
from fractions import Fraction

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist

import robust_control as rc

FAMILIES = {
    "tv": rc.TotalVariation(),
    "kl": rc.KL(),
    "burg": rc.Burg(),
    "hellinger": rc.Hellinger(),
    "pearson": rc.PearsonChiSquared(),
    "neyman": rc.NeymanChiSquared(),
    "w1": rc.Wasserstein(),
    "w2": rc.Wasserstein(order=2),
    "w2.5": rc.Wasserstein(order=2.5),
    "winf": rc.Wasserstein(order=np.inf),
    "prokhorov": rc.Prokhorov(),
    "lipschitz": rc.BoundedLipschitz(),
}
LINEAR = {"tv", "w1", "w2", "w2.5", "winf", "prokhorov", "lipschitz"}


def within(name, q, p, points, size, metric="euclidean"):
    """Constraints for d(q, p)**order <= size; for infinite orders, d(q, p) <= size."""
    seen, count = p > 0, len(p)
    rules = [q >= 0, cp.sum(q) == 1]
    unseen = cp.sum(q[~seen]) if (~seen).any() else cp.Constant(0)
    if name == "tv":
        return [*rules, cp.norm1(q - p) / 2 <= size]
    if name == "kl":
        return [*rules, unseen == 0, cp.sum(cp.rel_entr(q[seen], p[seen])) <= size]
    if name == "burg":
        return [*rules, p[seen] @ (np.log(p[seen]) - cp.log(q[seen])) <= size]
    if name == "hellinger":
        return [*rules, 2 - 2 * np.sqrt(p[seen]) @ cp.sqrt(q[seen]) <= size]
    if name == "pearson":
        return [*rules, unseen == 0, cp.sum_squares((q[seen] - p[seen]) / np.sqrt(p[seen])) <= size]
    if name == "neyman":
        return [*rules, p[seen] ** 2 @ cp.inv_pos(q[seen]) - 1 <= size]
    coordinates = np.reshape(points, (count, -1))
    ground = cdist(coordinates, coordinates, metric)
    plan = cp.Variable((count, count), nonneg=True)
    if name == "lipschitz":
        # The dual of the supremum over f: q - p is a flow plus a remainder, each within the radius.
        remainder = q - p - cp.sum(plan, axis=0) + cp.sum(plan, axis=1)
        return [*rules, cp.norm1(remainder) <= size, cp.sum(cp.multiply(plan, ground)) <= size]
    rules += [cp.sum(plan, axis=1) == p, cp.sum(plan, axis=0) == q]
    if name in ("winf", "prokhorov"):
        stranded = cp.sum(cp.multiply(plan, ground > size + 1e-12))
        return [*rules, stranded <= (size if name == "prokhorov" else 0)]
    return [*rules, cp.sum(cp.multiply(plan, ground ** FAMILIES[name].order)) <= size]


def _most(z, rules_for):
    q = cp.Variable(len(z), nonneg=True)
    return cp.Problem(cp.Maximize(z @ q), [cp.sum(q) == 1, *rules_for(q)]).solve(solver=cp.HIGHS)


def bounded_value(z, lower, upper):
    return _most(z, lambda q: [q >= lower, q <= upper])


def cvar_value(z, p, level, weight):
    """By Rockafellar and Uryasev's minimum, which is reached at one of the costs."""
    return (1 - weight) * p @ z + weight * min(t + p @ np.maximum(z - t, 0) / (1 - level) for t in z)


def weighted_variation_value(z, p, weights, radius):
    return _most(z, lambda q: [cp.norm1(cp.multiply(weights, q - p)) <= 2 * radius])


def moments_value(z, points, mean, std):
    return _most(z, lambda q: [(points - mean) @ q == 0, (points - mean) ** 2 @ q <= std**2])


def power(name):
    return FAMILIES[name].order if FAMILIES[name].order < np.inf else 1


def worst_value(name, z, p, points, radius, metric="euclidean"):
    q = cp.Variable(len(p))
    program = cp.Problem(cp.Maximize(z @ q), within(name, q, p, points, radius ** power(name), metric))
    return program.solve(solver=cp.HIGHS if name in LINEAR else cp.CLARABEL)


def shared_value(name, z, p, points, radius, norm, policy=None):
    """One state's s-rectangular value for costs z (A, K): the best policy's, or that of a given one."""
    q, sizes = cp.Variable(z.shape), cp.Variable(len(z), nonneg=True)
    rules = [rule for a in range(len(z)) for rule in within(name, q[a], p[a], points, sizes[a])]
    rules.append(cp.pnorm(sizes, norm / power(name)) <= radius ** power(name))
    values = cp.sum(cp.multiply(z, q), axis=1)
    return cp.Problem(cp.Maximize(cp.min(values) if policy is None else policy @ values), rules).solve(
        solver=cp.CLARABEL
    )


DIVERGENCES = ("kl", "burg", "hellinger", "pearson", "neyman")


def dual_solution(name, z, weights, radius):
    """A divergence's value, slope and influences, from its dual in decimals, which do not underflow.

    The dual variable s is λ for KL, and otherwise the distance of η from the top.
    """
    # Pearson's η may differ from a cost only in the 320th digit.
    digits = 400 if name == "pearson" else 60
    with localcontext(prec=digits, Emin=-(10**9), Emax=10**9):
        seen, e = weights > 0, Decimal(radius)
        top = Decimal(z[seen].max() if name in ("kl", "pearson") else z.max())
        p, gap = np.array([*map(Decimal, weights[seen])]), np.array([top - Decimal(x) for x in z[seen]])
        p = p / p.sum()

        def at(s):
            """The dual less the top, and its derivatives in s, in the radius and in each weight."""
            if name == "kl":
                w = np.exp(-gap / s)
                mean = p @ w
                return s * (e + mean.ln()), e + mean.ln() + p @ (w * gap) / mean / s, s, s * w / mean
            if name == "pearson":
                w = np.maximum(s - gap, 0)
                root = ((1 + e) * (p @ w**2)).sqrt()
                return root - s, (1 + e) * (p @ w) / root - 1, root / (1 + e) / 2, (1 + e) * w**2 / root / 2
            if name == "burg":
                logs = np.array([x.ln() for x in s + gap])
                level = (p @ logs - min(e, 10**6)).exp()
                return s - level, 1 - level * (p @ (1 / (s + gap))), level, -level * logs
            if name == "hellinger":
                w = 1 / (s + gap)
                ratio = max(1 - e / 2, Decimal(0)) / (p @ w)
                return s - ratio**2 * (p @ w), 1 - ratio**2 * (p @ w**2), ratio, ratio**2 * w
            w = np.sqrt(s + gap)
            ratio = p @ w / (1 + e)
            return s - ratio * (p @ w), 1 - ratio * (p @ (1 / w)), ratio**2, -2 * ratio * w

        low, high = Decimal("1e-1500"), Decimal("1e30")
        while high - low > max(min(high, *abs(high - gap)) / 10**16, high / 10 ** (digits - 10)):
            middle = (low * high).sqrt() if high > 2 * low else (low + high) / 2
            low, high = (middle, high) if at(middle)[1] < 0 else (low, middle)
        value, _, slope, influence = at(high)
        return float(top + value), float(slope), (influence - p @ influence).astype(float)


def exact_transport(supply, demand, cost):
    """The least cost of moving whole units, by shortest paths in rational arithmetic."""
    supply, demand, count = list(supply), list(demand), len(supply)
    cost, plan = [[Fraction(c) for c in row] for row in cost], Counter()
    while any(supply):
        best = {i: (0, [i]) for i in range(count) if supply[i]}  # sinks are numbered from `count`
        arcs = [(i, count + j, c) for i, row in enumerate(cost) for j, c in enumerate(row)]
        arcs += [(j, i, -cost[i][j - count]) for (i, j), mass in plan.items() if mass]
        improved = True
        while improved:
            improved = False
            for a, b, c in arcs:
                if a in best and (b not in best or best[a][0] + c < best[b][0]):
                    best[b], improved = (best[a][0] + c, [*best[a][1], b]), True
        path = min(best[count + j] for j in range(len(demand)) if demand[j])[1]
        forward, back = (
            list(zip(path[::2], path[1::2], strict=True)),
            list(zip(path[2::2], path[1::2], strict=False)),
        )
        mass = min(supply[path[0]], demand[path[-1] - count], *(plan[arc] for arc in back))
        supply[path[0]] -= mass
        demand[path[-1] - count] -= mass
        plan.update(dict.fromkeys(forward, mass))
        plan.subtract(dict.fromkeys(back, mass))
    return sum(mass * cost[i][j - count] for (i, j), mass in plan.items())
