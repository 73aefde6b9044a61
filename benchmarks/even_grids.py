"""Non-robust solvers for three and four states, as written by hand: one thread, an even multilinear grid.

Each model is that of `hard_models`, inlined. The action has as many nodes as each state.
"""

import numba
import numpy as np
from scipy import ndimage

fast = numba.njit(fastmath={"reassoc", "contract"})
inlined = numba.njit(fastmath={"reassoc", "contract"}, inline="always")


@inlined
def locate(x, low, high, count):
    """The cell, and the position in it."""
    position = (min(max(x, low), high) - low) * ((count - 1) / (high - low))
    cell = min(int(position), count - 2)
    return cell, position - cell


@inlined
def between(a, b, share):
    return a + share * (b - a)


@inlined
def bilinear(v, i, f, j, g):
    return between(between(v[i, j], v[i, j + 1], g), between(v[i + 1, j], v[i + 1, j + 1], g), f)


@fast
def backlog_sweep(v, demand):
    """`v` has the stock, the next delivery, and any later ones in one axis. Orders stay on their nodes."""
    new, (count, _, later) = np.empty_like(v), v.shape
    lines = v.reshape(count, later, count)  # the same values, with the newest order last
    for i in range(count):
        stock, cost = -300 + 700 * i / (count - 1), 0.0
        for d in demand:
            cost += max(stock - d, 4 * (d - stock))
        for j in range(count):
            arrived = stock + 150 * j / (count - 1)
            for k in range(later):
                best = np.inf
                for order in range(count):
                    total = 0.0
                    for d in demand:
                        cell, share = locate(arrived - d, -300.0, 400.0, count)
                        total += between(lines[cell, k, order], lines[cell + 1, k, order], share)
                    best = min(best, total)
                new[i, j, k] = (cost + best) / len(demand)
    return new


@inlined
def best_push(line, first, nodes, noise):
    """`line` is the next value along the first axis, the only one that the push and the noise move."""
    best = np.inf
    for push in nodes:
        total = 0.0
        for shock in noise:
            cell, share = locate(0.9 * first + push + shock, -5.0, 5.0, len(nodes))
            total += between(line[cell], line[cell + 1], share)
        best = min(best, push**2 + 0.95 * total / len(noise))
    return best


@fast
def quadratic_sweep_3(v, nodes, noise):
    new, count, line = np.empty_like(v), len(nodes), np.empty(len(nodes))
    for a, b, c in np.ndindex(v.shape):
        x, y, z = nodes[a], nodes[b], nodes[c]
        j, f = locate(0.7 * y + 0.3 * x, -5.0, 5.0, count)
        k, g = locate(0.7 * z + 0.3 * y, -5.0, 5.0, count)
        for i in range(count):
            line[i] = bilinear(v[i], j, f, k, g)
        new[a, b, c] = x * x + y * y + z * z + best_push(line, x, nodes, noise)
    return new


@fast
def quadratic_sweep_4(v, nodes, noise):
    new, count, line = np.empty_like(v), len(nodes), np.empty(len(nodes))
    for a, b, c, d in np.ndindex(v.shape):
        x, y, z, w = nodes[a], nodes[b], nodes[c], nodes[d]
        j, f = locate(0.7 * y + 0.3 * x, -5.0, 5.0, count)
        k, g = locate(0.7 * z + 0.3 * y, -5.0, 5.0, count)
        m, h = locate(0.7 * w + 0.3 * z, -5.0, 5.0, count)
        for i in range(count):
            line[i] = between(bilinear(v[i, j], k, g, m, h), bilinear(v[i, j + 1], k, g, m, h), f)
        new[a, b, c, d] = x * x + y * y + z * z + w * w + best_push(line, x, nodes, noise)
    return new


def backlog(size, demand, count):
    """Yields None after each sweep, so that it can be stopped, and at last the objective."""
    v = np.zeros((count, count, count ** (size - 2)))
    for _ in range(16):
        v = backlog_sweep(v, demand)
        yield None
    start = (count - 1) * np.array([325 / 700] + [25 / 150] * (size - 1))
    yield ndimage.map_coordinates(v.reshape((count,) * size), start[:, None], order=1)[0]


def linear_quadratic(size, noise, count):
    """The same, for an odd `count`. Value iteration stops when the span bounds its error by 0.1%."""
    sweep, nodes = {3: quadratic_sweep_3, 4: quadratic_sweep_4}[size], np.linspace(-5, 5, count)
    v, start = np.zeros((count,) * size), (count // 2,) * size
    while True:
        new = sweep(v, nodes, noise)
        change, v = (new - v) * 0.95 / 0.05, new
        objective = v[start] + change[start]
        if np.ptp(change) <= 1e-3 * objective:
            yield objective
            return
        yield None
