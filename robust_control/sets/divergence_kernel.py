"""The worst case over a divergence ball.

Let u = (top − z) / span, in [0, 1]. Each divergence tilts the nominal law by its own decreasing function:

    q ∝ p · w(θu)      KL  e^−s     Pearson  (1 − s)₊     Burg  1/(1 + s)
                       Hellinger  1/(1 + s)²     Neyman  1/√(1 + s)

The divergence d(θ) rises from 0, and one root finder solves d(θ) = ε. The last three may reach a top that
has p = 0. If their limit θ = ∞ is still inside the ball, the remaining mass goes there.
"""

import math

import numpy as np

from robust_control.arrays import EPSILON, Floats, Ints
from robust_control.runtime.jit import fusing_helper, helper, kernel, summing_helper

KL, PEARSON, BURG, HELLINGER, NEYMAN = range(5)
SCRATCH_ROWS = 3

_MOST_STEPS = 200
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first is short, so multiples are exact
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_STEEPEST = 1e70  # beyond this θ, the value is the top to every digit


@fusing_helper
def _decay(theta: float, u: Floats, w: Floats, n: int) -> None:
    """w = exp(−θu), to the last place or two. Unlike the library's exp, this vectorises."""
    for k in range(n):
        s = theta * u[k] if theta * u[k] < 708.0 else 708.0
        halvings = np.rint(s * (1 / math.log(2)))
        rest, series = (halvings * _LN2_HIGH - s) + halvings * _LN2_LOW, 0.0
        for coefficient in _EXP_SERIES:
            series = series * rest + coefficient
        w[k] = series * np.int64((1023 - np.int32(halvings)) << 52).view(np.float64) * (s < 708.0)


@summing_helper
def _tilt(kind: int, base: float, theta: float, u: Floats, p: Floats, w: Floats, n: int) -> tuple[float, ...]:
    """Fill w. Returns d, its derivative in ln θ, E w, and θ/span times the value's slope in ε.

    `base` is the 1 in 1 + s; it is 0 in the limit θ = ∞.
    """
    a = b = c = 0.0
    if kind == KL:
        _decay(theta, u, w, n)
        for k in range(n):
            s = theta * u[k]
            a += p[k] * w[k]
            b += p[k] * w[k] * s
            c += p[k] * w[k] * s * s
        return -b / a - math.log(a), c / a - (b / a) ** 2, a, 1.0
    if kind == PEARSON:
        for k in range(n):
            w[k] = max(1.0 - theta * u[k], 0.0)
            a += p[k] * w[k]
            b += p[k] * w[k] * w[k]
            c += p[k] if w[k] > 0 else 0.0
        return b / (a * a) - 1, 2 * (b * c - a * a) / (a * a * a), a, a / 2
    if kind == BURG:
        for k in range(n):
            w[k] = 1 / (base + theta * u[k])
            a += p[k] * w[k]
            b += p[k] * w[k] * w[k]
        for k in range(n):
            c += p[k] * math.log(w[k] / a)
        return -c, b / a - a, a, 1 / a
    if kind == HELLINGER:
        for k in range(n):
            r = 1 / (base + theta * u[k])
            w[k] = r * r
            a += p[k] * r
            b += p[k] * r * r
            c += p[k] * r * r * r
        root = math.sqrt(b)
        return 2 - 2 * a / root, 2 * (a * c - b * b) / (b * root), b, 1 / root
    for k in range(n):
        r = math.sqrt(base + theta * u[k])
        w[k] = 1 / r
        a += p[k] * w[k]
        b += p[k] * r
        c += p[k] * w[k] * w[k] * w[k]
    return a * b - 1, (c * b - a * a) / 2, a, 1 / (a * a)


@helper
def _saturation(kind: int, top_mass: float) -> float:
    """The radius from which all mass sits on an observed top."""
    if kind == KL:
        return -math.log(top_mass)
    if kind == PEARSON:
        return 1 / top_mass - 1
    if kind == HELLINGER:
        return 2 - 2 * math.sqrt(top_mass)
    return np.inf


@helper
def _observed_share(kind: int, d: float, radius: float) -> tuple[float, float]:
    """The mass left on observed points whose own tilt has divergence d, and its rate of loss in ε."""
    if kind == BURG:
        share = math.exp(d - radius)
        return share, share
    if kind == HELLINGER:
        root = max(1 - radius / 2, 0.0) / (1 - d / 2)
        return root * root, root / (1 - d / 2)
    share = (1 + d) / (1 + radius)
    return share, share / (1 + radius)


@helper
def _find_tilt(
    kind: int, radius: float, theta: float, u: Floats, p: Floats, w: Floats, n: int
) -> tuple[float, float]:
    """Newton's method on ln d against ln θ, inside a bracket. Returns E w, and the slope over the span."""
    low, high, stride = 0.0, np.inf, 2.0
    last_move = np.inf
    mean = rate = 1.0
    for step in range(_MOST_STEPS):
        d, derivative, mean, rate = _tilt(kind, 1.0, theta, u, p, w, n)
        rate /= theta
        if abs(d - radius) <= 8 * EPSILON * (1 + radius) or (d < radius and theta >= _STEEPEST):
            break
        if d < radius:
            low = theta
        else:
            high = theta
        if high - low <= 4 * EPSILON * low:
            break
        move = math.log(radius / d) * d / derivative if d > 0 and derivative > 0 else np.nan
        if not abs(move) <= stride:
            move = stride if d < radius else -stride
            stride *= 2
        trial = min(theta * math.exp(move), _STEEPEST)
        bracketed = low > 0 and high < np.inf
        if bracketed and (not low < trial < high or (step > 5 and abs(move) > last_move / 2)):
            trial = math.sqrt(low) * math.sqrt(high)
            move = math.log(trial / theta)
        if trial == theta:
            break
        theta, last_move = trial, abs(move)
    return mean, rate


@summing_helper
def _moments(u: Floats, p: Floats, n: int) -> tuple[float, float, float]:
    """The mean and variance of u, and the mass at u = 0."""
    mean = variance = top_mass = 0.0
    for k in range(n):
        mean += p[k] * u[k]
        top_mass += p[k] if u[k] == 0 else 0.0
    for k in range(n):
        variance += p[k] * (u[k] - mean) ** 2
    return mean, variance, top_mass


@helper
def _first_tilt(kind: int, radius: float, mean: float, variance: float) -> float:
    """The θ of the small-radius expansion, in which ln w is linear in u around its mean."""
    curvature = 2.0 if kind in (KL, BURG) else 4.0 if kind == HELLINGER else 1.0
    steepness = math.sqrt(curvature * radius / max(variance, 1e-300))
    if kind == PEARSON:
        return steepness / (1 + steepness * mean)
    if kind != KL:
        steepness *= 0.5 if kind == HELLINGER else 2.0 if kind == NEYMAN else 1.0
        steepness /= max(1 - steepness * mean, 0.25)
    return min(steepness, _STEEPEST)


@helper
def _solve_row(
    kind: int, z: Floats, weights: Floats, radius: float, q: Floats, u: Floats, p: Floats, w: Floats
) -> tuple[float, float, float]:
    n, top, bottom, poison = 0, -np.inf, np.inf, 0.0
    for k in range(len(z)):
        u[n], p[n] = z[k], weights[k]
        n += weights[k] > 0
        poison += 0.0 * z[k]
    if poison != 0:
        return np.nan, 0.0, 0.0
    for k in range(n):
        top, bottom = max(top, u[k]), min(bottom, u[k])
    unobserved = -1
    if kind >= BURG and n < len(z) and radius > 0:
        for k in range(len(z)):
            if z[k] > top:
                top, unobserved = z[k], k
    span = top - bottom
    for k in range(n):
        u[k] = (top - u[k]) / span if span > 0 else 0.0
    mean_u, variance, top_mass = _moments(u, p, n)

    share, total, slope, loss_rate, settled = 1.0, 1.0, 0.0, 0.0, True
    if radius == 0 or span == 0:
        for k in range(n):
            w[k] = 1.0
    elif unobserved >= 0:
        d, _, total, _ = _tilt(kind, 0.0, 1.0, u, p, w, n)
        settled = d <= radius
        if settled:
            share, loss_rate = _observed_share(kind, d, radius)
    elif radius >= _saturation(kind, top_mass):
        total = top_mass
        for k in range(n):
            w[k] = 1.0 if u[k] == 0 else 0.0
    else:
        settled = False
    if not settled:
        total, slope = _find_tilt(kind, radius, _first_tilt(kind, radius, mean_u, variance), u, p, w, n)

    shortfall, scale = 0.0, 1 / total
    for k in range(n):
        w[k] *= p[k] * scale
        shortfall += w[k] * u[k]
    n = 0
    for k in range(len(z)):
        q[k] = share * w[n] if weights[k] > 0 else 0.0
        n += weights[k] > 0
    if unobserved >= 0:
        q[unobserved] = 1 - share
    slope += loss_rate * shortfall
    # d is known to a few units in the last place of 1, and the value to that times the slope.
    noise = span * min(slope, 1e5) / 4 if radius > 0 else 0.0
    return top - span * share * shortfall, span * slope, max(abs(top), abs(bottom)) + noise


@kernel
def maximise(
    kind: int,
    z: Floats,
    start: Ints,
    size: Ints,
    weights: Floats,
    weight_start: Ints,
    radii: Floats,
    value: Floats,
    slope: Floats,
    magnitude: Floats,
    q: Floats,
    scratch: Floats,
) -> None:
    width = len(scratch) // SCRATCH_ROWS
    u, p, w = scratch[:width], scratch[width : 2 * width], scratch[2 * width :]
    for row in range(len(start)):
        first, last = start[row], start[row] + size[row]
        nominal = weights[weight_start[row] : weight_start[row] + size[row]]
        value[row], slope[row], magnitude[row] = _solve_row(
            kind, z[first:last], nominal, radii[row], q[first:last], u, p, w
        )


@kernel
def influence(
    kind: int, z: Floats, start: Ints, size: Ints, weights: Floats, weight_start: Ints, radii: Floats,
    slope: Floats, q: Floats, out: Floats,
) -> None:  # fmt: skip
    """For d = Σ p·f(q/p), the value's derivative in p is slope · (t·f′(t) − f(t)) at t = q/p."""
    for row in range(len(start)):
        for k in range(size[row]):
            at, p = start[row] + k, weights[weight_start[row] + k]
            if radii[row] == 0:
                out[at] = z[at]
            elif p > 0 and slope[row] > 0:
                t = q[at] / p
                if kind in (KL, PEARSON):
                    out[at] = slope[row] * (t if kind == KL else t * t)
                else:
                    out[at] = slope[row] * (
                        math.log(t) if kind == BURG else math.sqrt(t) if kind == HELLINGER else -2 / t
                    )
