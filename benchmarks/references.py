"""Worst cases and dynamic programming in plain NumPy, as references that share no code with the library."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

import robust_control as rc

_GOLDEN = (5**0.5 - 1) / 2


def least(function, low, high, steps=24):
    """The minimum of each of many unimodal functions, by golden sections."""
    inner = low + _GOLDEN * (high - low)
    best = function(inner)
    for _ in range(steps):
        other = low + _GOLDEN * (inner - low)
        value = function(other)
        better = value < best
        low, high = np.where(better, low, high), np.where(better, inner, other)
        inner, best = np.where(better, other, inner), np.minimum(value, best)
    return best


def _kl(costs, radius):
    """min over a of a·radius + a·ln E exp(cost / a)."""
    top, span = costs.max(axis=-1), np.ptp(costs, axis=-1) + 1e-12
    below = costs - top[..., None]

    def dual(log_price):
        price = span * np.exp(log_price)
        return price * (radius + np.log(np.exp(below / price[..., None]).mean(axis=-1)))

    return top + least(dual, np.full(top.shape, -7.0), np.full(top.shape, 3.0), 18)


def _pearson(costs, radius):
    """min over c of c + √((1 + radius)·E (cost − c)₊²)."""

    def dual(level):
        return level + np.sqrt((1 + radius) * ((costs - level[..., None]).clip(0) ** 2).mean(axis=-1))

    return least(dual, costs.min(axis=-1) - np.ptp(costs, axis=-1) / radius**0.5, costs.max(axis=-1))


def _total_variation(costs, seen, radius):
    """The cheapest share `radius` of the samples moves to the costliest point."""
    kept = np.diff((np.arange(len(seen) + 1) / len(seen)).clip(radius))
    return np.sort(costs[..., seen]) @ kept + radius * costs.max(axis=-1)


def _wasserstein(costs, points, seen, radius):
    """min over a of a·radius + E max over y of (cost(y) − a·|y − sample|)."""

    def dual(log_price):
        price = span / radius * np.exp(log_price)
        tolls = price[..., None] * points
        left = np.maximum.accumulate(costs + tolls, axis=-1)[..., seen] - tolls[..., seen]
        right = np.maximum.accumulate((costs - tolls)[..., ::-1], axis=-1)[..., -1 - seen] + tolls[..., seen]
        return price * radius + np.maximum(left, right).mean(axis=-1)

    span = np.ptp(costs, axis=-1) + 1e-12
    return least(dual, np.full(span.shape, -12.0), np.zeros(span.shape))


class Nature(NamedTuple):
    """`worst` takes costs whose last axis runs over `points`, and gives the worst expectation."""

    points: Any
    worst: Callable


def on_samples(ball, samples):
    """For no ball, and the balls that only reweight the samples."""
    if ball is None:
        return Nature(samples, lambda costs: costs.mean(axis=-1))
    dual = {rc.KL: _kl, rc.PearsonChiSquared: _pearson}[type(ball)]
    return Nature(samples, lambda costs: dual(costs, ball.radius))


def on_lattice(ball, samples, top, step):
    """For whole `samples` in a space from 0 to `top`. One unit of the lattice is `step` long."""
    points = np.arange(top + 1)
    if isinstance(ball, rc.TotalVariation):
        return Nature(points, lambda costs: _total_variation(costs, samples, ball.radius))
    if not isinstance(ball, rc.Wasserstein):
        return on_samples(ball, samples)
    if ball.order == 1:
        return Nature(points, lambda costs: _wasserstein(costs, step * points, samples, ball.radius))
    window = 2 * round(ball.radius / step) + 1  # of order infinity
    return Nature(
        points,
        lambda costs: ndimage.maximum_filter1d(costs, window, mode="nearest")[..., samples].mean(axis=-1),
    )


def iterate(backup, final, horizon=None, discount=1.0, average=False, period=1):
    """The values at stage 0 or, on average, the gain in every place. `backup(future, t)` is one stage."""
    values = final
    if horizon is not None:
        for t in reversed(range(horizon)):
            values = backup(discount * values, t)
        return values
    modulus = discount**period
    for _ in range(5000):
        new = iterate(backup, values, period, discount)
        change = new - values
        middle, doubt = (change.max() + change.min()) / 2, np.ptp(change)
        if average:
            if doubt <= 1e-6 * abs(middle):
                return np.full_like(values, middle / period)
            values = values + 0.8 * (change - middle)  # damped, since the chain may be periodic
        else:
            values = new + middle * modulus / (1 - modulus)
            if doubt <= 1e-6 * (1 - modulus) * np.abs(values).min():
                return values
    raise RuntimeError("The reference did not converge.")


def uniform_mean(values):
    """Of a function on an even lattice along the first axis, by trapezoids."""
    return ((values[1:] + values[:-1]) / 2).mean()


def least_from_here(values, axis=0):
    """At each place, the least value there or later."""
    return np.flip(np.minimum.accumulate(np.flip(values, axis), axis), axis)
