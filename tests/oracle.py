"""Each ball as convex constraints, written from its definition alone."""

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
