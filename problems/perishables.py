"""Ordering a product that expires."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

import robust_control as rc
from robust_control.problems.arguments import whole


def perishable(
    *,
    shelf_life: int = 3,
    lead_time: int = 1,
    issuing: str = "fifo",
    case_size: int = 1,
    closed: Iterable[int] = (),
    max_demand: float = 20,
    max_order: float | None = None,
    purchase_cost: float = 1,
    holding_cost: float = 0.1,
    waste_cost: float = 1,
    shortage_cost: float = 4,
    integer: bool = True,
    horizon: int | None = None,
    discount: float | None = None,
    period: int | None = None,
) -> rc.Problem:
    """The vector state `stock`, action `order`, disturbance `demand`. Unmet demand is lost.

    `stock` has the units on the shelf by the days that they have left, the oldest first. With a lead time it
    includes the day's delivery, and from a lead time of 2 the state `pipeline` has the orders on their way,
    the next to arrive first. `order` and `pipeline` count cases. The shop starts empty.

    Args:
        shelf_life: The days on which a unit can be sold, from that of its delivery.
        lead_time: The days until an order arrives. With 0, it comes before the day's demand.
        issuing: `"fifo"` sells the oldest units first, and `"lifo"` the freshest.
        case_size: The units in a case.
        closed: The stages, such as `[6]` with `period=7`, that have no demand and no delivery. Stock still
            ages.
        max_demand: Demand lies between 0 and this.
        max_order: The most units in one order. By default `max_demand`, in whole cases.
        purchase_cost: For each unit ordered.
        holding_cost: For each unit kept overnight.
        waste_cost: For each unit that expires.
        shortage_cost: For each sale lost.
        integer: Stock and demand are whole numbers, and the solution is exact. Otherwise they are real, and
            so are the orders if `case_size` is 1.
        horizon: The number of days.
        discount: The weight of the next day. With neither this nor `horizon`, the long-run average is
            minimised.
        period: Makes `t` cycle, as for demand by weekday.
    """
    shelf_life, lead_time = whole(shelf_life, "shelf_life", least=1), whole(lead_time, "lead_time", least=0)
    case_size, closed = (
        whole(case_size, "case_size", least=1),
        {whole(day, "Each of closed", least=0) for day in closed},
    )
    stages, issuing = horizon or period or 0, str(issuing).strip().lower()
    if issuing not in ("fifo", "lifo"):
        raise rc.ModelError(f"issuing={issuing!r} is not known. Give 'fifo' or 'lifo'.")
    if closed and max(closed) >= stages:
        raise rc.ModelError(
            f"closed={sorted(closed)} must be stages from 0 and below period= or horizon=. Give one, "
            "such as period=7."
        )
    if shelf_life == 1 and not lead_time:
        raise rc.ModelError(
            "With shelf_life=1 and lead_time=0 nothing is carried over. Use lead_time=1, which orders alike."
        )
    cases = math.ceil(max_demand / case_size) if max_order is None else max_order / case_size
    units, packed = (rc.Integers if integer else rc.Interval), integer or case_size > 1
    orders, cases = (rc.Integers, math.floor(cases)) if packed else (rc.Interval, cases)
    turn = slice(None, None, 1 if issuing == "fifo" else -1)

    def unsold(shelf: Any, asked: Any) -> Any:
        """Each age keeps what the demand leaves of it, after the ages that sell before it."""
        queue = shelf[turn]
        return np.minimum(queue, np.maximum(np.cumsum(queue) - asked, 0))[turn]

    states = {"stock": units(0, cases * case_size, size=shelf_life - (not lead_time))}
    dynamics: dict[str, Any] = {"stock": lambda unsold, order: [*unsold[1:], order * case_size]}
    if not lead_time:
        dynamics["stock"] = lambda unsold: unsold[1:]
    elif lead_time > 1:
        states["pipeline"] = orders(0, cases, size=lead_time - 1)
        dynamics["stock"] = lambda unsold, pipeline: [*unsold[1:], pipeline[0] * case_size]
        dynamics["pipeline"] = lambda pipeline, order: [*pipeline[1:], order]

    def most_cases(t: int) -> float:
        return 0 if (t + lead_time) % (period or math.inf) in closed else cases

    return rc.Problem(
        states=states,
        actions={"order": orders(0, most_cases if closed else cases)},
        disturbances={"demand": units(0, max_demand)},
        derived={
            "shelf": (lambda stock: stock)
            if lead_time
            else lambda stock, order: np.append(stock, order * case_size),
            "asked": (lambda demand, t: 0 if t in closed else demand) if closed else lambda demand: demand,
            "unsold": unsold,
            "expired": lambda unsold: unsold[0],
            "lost": lambda shelf, asked: max(asked - shelf.sum(), 0),
        },
        dynamics=dynamics,
        cost={
            "purchase": lambda order, purchase_cost: purchase_cost * case_size * order,
            "holding": lambda unsold, expired, holding_cost: holding_cost * (unsold.sum() - expired),
            "waste": lambda expired, waste_cost: waste_cost * expired,
            "shortage": lambda lost, shortage_cost: shortage_cost * lost,
        },
        parameters={
            "purchase_cost": float(purchase_cost),
            "holding_cost": float(holding_cost),
            "waste_cost": float(waste_cost),
            "shortage_cost": float(shortage_cost),
        },
        horizon=horizon,
        discount=discount,
        average=horizon is None and discount is None,
        period=period,
        initial={name: [0] * (space.size or 0) for name, space in states.items()},
    )
