"""Selling wind, and trading with a battery."""

import math
from typing import Any

import numpy as np

import robust_control as rc


def _by_stage(values: Any, stages: int, what: str) -> Any:
    if np.ndim(values) and np.shape(values) != (stages,):
        raise rc.ModelError(
            f"{what} has shape {np.shape(values)}. Give one number, or one for each of {stages} stages."
        )
    return np.broadcast_to(np.asarray(values, dtype=float), stages)


def wind_energy(
    *,
    max_wind: float = 1,
    capacity: float = 1,
    price: Any = 1,
    penalty: Any = 1,
    horizon: int | None = None,
    discount: float | None = None,
    average: bool = False,
    last_wind: bool = False,
    initial: Any = None,
) -> rc.Problem:
    """State `charge`, action `commitment`, disturbance `wind`.

    Energy is promised before the wind is known. A battery takes any surplus and covers any shortfall that
    it can. What is still missing costs its price plus a penalty.

    Args:
        max_wind: Wind and commitments lie between 0 and this.
        capacity: Of the battery.
        price: Earned on each unit committed: one number, or one for each stage.
        penalty: Paid on each missing unit, on top of the price: one number, or one for each stage.
        horizon: The number of stages: 24, unless `discount` or `average` asks for infinitely many.
        discount: The weight of the next stage.
        average: Minimise the long-run average cost.
        last_wind: Adds the state `last_wind`, for `rc.Conditional(wind[1:], on={"last_wind": wind[:-1]})`.
        initial: The state at which `objective` is taken. By default, uniform over the states.
    """

    if horizon is None and discount is None and not average:
        horizon = 24

    def stored(charge: float, commitment: float, wind: float) -> float:
        return min(max(charge + wind - commitment, 0.0), capacity)

    def cost(charge: float, commitment: float, wind: float, price: float, penalty: float) -> float:
        return (price + penalty) * max(commitment - charge - wind, 0.0) - price * commitment

    def cost_at(charge: float, commitment: float, wind: float, price: Any, penalty: Any, t: int) -> float:
        return cost(charge, commitment, wind, price[t], penalty[t])

    def remembering(charge: float, commitment: float, wind: float) -> tuple[float, float]:
        return stored(charge, commitment, wind), wind

    varying = bool(np.ndim(price) or np.ndim(penalty))
    rates = {"price": price, "penalty": penalty}
    return rc.Problem(
        states={"charge": rc.Interval(0, capacity)}
        | ({"last_wind": rc.Interval(0, max_wind)} if last_wind else {}),
        actions={"commitment": rc.Interval(0, max_wind)},
        disturbances={"wind": rc.Interval(0, max_wind)},
        dynamics=remembering if last_wind else stored,
        cost=cost_at if varying else cost,
        parameters={k: _by_stage(v, horizon or 1, k) if varying else float(v) for k, v in rates.items()},
        horizon=horizon,
        discount=discount,
        average=average,
        initial=initial,
        outside="clip",  # the dynamics clip already, so there is nothing to search for
    )


def battery_arbitrage(
    *,
    capacity: float = 4,
    power: float = 1,
    efficiency: float = 0.9,
    profile: Any = None,
    persistence: float = 0.8,
    max_deviation: float = 60,
    max_shock: float = 30,
    discount: float | None = 0.995,
    average: bool = False,
) -> rc.Problem:
    """States `charge` and `deviation`, action `flow` into the battery, disturbance `shock`.

    The price at hour `t` is `profile[t] + deviation`, known when the flow is chosen. The next deviation is
    `persistence * deviation + shock`, held within its range. The data are that recursion's residuals.

    Args:
        capacity: Of the battery.
        power: The largest flow in either direction in one hour.
        efficiency: The share of bought energy that can be sold again.
        profile: The usual price at each hour of the cycle. By default a day with two peaks.
        persistence: How much of a deviation is left an hour later.
        max_deviation: Deviations lie within this of 0.
        max_shock: Shocks lie within this of 0.
        discount: The weight of the next hour.
        average: Maximise the long-run reward per hour, and ignore `discount`.
    """
    if profile is None:
        hours = np.arange(24)
        profile = 35 + 15 * np.exp(-(((hours - 8) / 2.5) ** 2)) + 25 * np.exp(-(((hours - 18) / 2.5) ** 2))
    if not (capacity > 0 and power > 0):
        raise rc.ModelError(f"capacity={capacity} and power={power} must both be positive.")
    if not 0 < efficiency <= 1:
        raise rc.ModelError(f"efficiency={efficiency} must be a share above 0 and at most 1, such as 0.9.")

    def reward(deviation: float, flow: float, profile: Any, one_way: float, t: int) -> float:
        return -(profile[t] + deviation) * (flow / one_way if flow > 0 else flow * one_way)

    # The value is linear in the charge between the levels that full-power hours reach from either end.
    reached = np.arange(0, capacity, max(power, capacity / 20))
    levels = np.union1d(reached.round(12), (capacity - reached).round(12))
    moves = np.subtract.outer(levels, levels).round(12)
    return rc.Problem(
        states={"charge": rc.Interval(0, capacity), "deviation": rc.Interval(-max_deviation, max_deviation)},
        actions={
            "flow": rc.Interval(
                lambda charge: -min(power, charge), lambda charge: min(power, capacity - charge)
            )
        },
        disturbances={"shock": rc.Interval(-max_shock, max_shock)},
        dynamics=lambda charge, deviation, flow, shock, persistence: (
            charge + flow,
            persistence * deviation + shock,
        ),
        reward=reward,
        parameters={"profile": profile, "one_way": math.sqrt(efficiency), "persistence": float(persistence)},
        period=len(profile),
        discount=None if average else discount,
        average=average,
        initial={"charge": 0, "deviation": 0},
        grid={
            "charge": levels,
            "flow": np.union1d(moves[abs(moves) <= power], np.linspace(-power, power, 9)),
        },
        outside="clip",
    )
