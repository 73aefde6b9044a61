"""Meeting a demand for power from reservoirs and thermal plants."""

from typing import Any

import numpy as np

import robust_control as rc
from robust_control.problems.arguments import at, by_stage


def hydro_thermal(
    *,
    capacity: Any = 200,
    max_release: Any = 150,
    max_inflow: Any = 100,
    productivity: Any = 1,
    demand: Any = 150,
    fuel_cost: Any = 50,
    thermal_capacity: float | None = None,
    deficit_cost: float = 1000,
    last_inflow: bool = False,
    free_spill: bool = False,
    horizon: int | None = None,
    discount: float | None = None,
    average: bool = False,
    period: int | None = None,
    initial: Any = None,
) -> rc.Problem:
    """State `level`, disturbance `inflow`, and the recourse `release` through the turbines.

    Water that a reservoir cannot hold is spilled. With a list of capacities, the variables are vectors and
    the reservoirs form a cascade: what leaves one, spilled or not, enters the next within the stage.

    Args:
        capacity: Of the reservoir, or of each from the top of the river down.
        max_release: In one stage: one number, or one for each reservoir.
        max_inflow: The natural inflow lies between 0 and this, likewise.
        productivity: The energy from a unit of release, likewise.
        demand: For energy: one number, or one for each stage.
        fuel_cost: For each unit of thermal energy, likewise.
        thermal_capacity: The most thermal energy in one stage. By default there is no limit.
        deficit_cost: For each unit of demand beyond that.
        last_inflow: Adds the state `last_inflow`, for `rc.Conditional(inflow[1:], on={"last_inflow":
            inflow[:-1]})`.
        free_spill: Makes `spill` a second recourse, which may be used before a reservoir is full. The model
            is then convex, and `method="cuts"` can solve a long cascade.
        horizon: The number of stages: 12, unless `discount` or `average` asks for infinitely many.
        discount: The weight of the next stage.
        average: Minimise the long-run average cost.
        period: Makes `t` cycle, as over the weeks of a year.
        initial: The state at which `objective` is taken. By default, uniform over the states.
    """
    if horizon is None and discount is None and not average:
        horizon = 12
    rates = {"demand": demand, "fuel_cost": fuel_cost}
    varying, shape = any(map(np.ndim, rates.values())), np.shape(capacity)
    for name, value in {
        "max_release": max_release,
        "max_inflow": max_inflow,
        "productivity": productivity,
    }.items():
        if np.shape(value) not in ((), shape):
            raise rc.ModelError(
                f"{name} has shape {np.shape(value)}. Give one number, or one for each capacity."
            )
    capacities, limits = (np.broadcast_to(each, shape).astype(float) for each in (capacity, max_release))
    inflows = rc.Interval(0, np.broadcast_to(max_inflow, shape))

    def left_in_cascade(water: Any, release: Any) -> Any:
        """In each reservoir, before it spills."""
        left, arriving = [], 0.0
        for own, released, room in zip(water, release, capacities, strict=True):
            left.append(own + arriving - released)
            arriving = released + max(left[-1] - room, 0.0)
        return np.array(left)

    def unmet(missing: float) -> float:
        return 0.0 if thermal_capacity is None else max(missing - thermal_capacity, 0.0)

    river: dict[str, Any] = {
        "recourse": {
            "release": rc.Interval(0, lambda water: np.minimum(np.cumsum(water), limits), len(capacities))
            if shape
            else rc.Interval(0, lambda water: min(water, max_release))
        },
        "feasible": (lambda left: left >= -1e-12 * capacities) if shape else None,
    }
    flows: dict[str, Any] = {
        "left": left_in_cascade if shape else lambda water, release: water - release,
        "spill": lambda left: np.maximum(left - capacities, 0),
    }
    if free_spill:
        most = np.full(shape, (capacities + inflows.high).sum())
        river = {
            "recourse": {"release": rc.Interval(0, limits), "spill": rc.Interval(0, most)},
            "outside": "forbid",
        }
        flows = {"left": lambda water, release, spill: water + _from_above(release + spill) - release - spill}

    return rc.Problem(
        states={"level": rc.Interval(0, capacities)} | ({"last_inflow": inflows} if last_inflow else {}),
        disturbances={"inflow": inflows},
        derived={
            "stage": (lambda t: t) if varying else lambda: 0,
            "water": lambda level, inflow: level + inflow,
            **flows,
            "missing": lambda release, productivity, demand, stage: max(
                at(demand, stage) - np.sum(productivity * release), 0.0
            ),
            "unmet": unmet,
            "thermal": lambda missing, unmet: missing - unmet,
        },
        dynamics={"level": (lambda left: left) if free_spill else lambda left: np.clip(left, 0, capacities)}
        | ({"last_inflow": lambda inflow: inflow} if last_inflow else {}),
        cost={
            "fuel": lambda thermal, fuel_cost, stage: at(fuel_cost, stage) * thermal,
            "deficit": lambda unmet, deficit_cost: deficit_cost * unmet,
        },
        parameters={name: by_stage(value, horizon or period or 1, name) for name, value in rates.items()}
        | {"productivity": productivity, "deficit_cost": float(deficit_cost)},
        horizon=horizon,
        discount=discount,
        average=average,
        period=period,
        initial=initial,
        **river,
    )


def _from_above(outflow: Any) -> Any:
    return np.append(0.0, outflow[:-1]) if np.ndim(outflow) else 0.0
