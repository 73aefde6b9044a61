"""Ordering one product against uncertain demand."""

import math
from typing import Any

import robust_control as rc
from robust_control.problems.arguments import whole


def inventory(
    *,
    max_demand: float = 100,
    purchase_cost: float = 1,
    holding_cost: float = 1,
    backlog_cost: float = 4,
    fixed_cost: float = 0,
    capacity: float | None = None,
    lost_sales: bool = False,
    lead_time: int = 0,
    integer: bool = False,
    horizon: int | None = None,
    discount: float | None = None,
    average: bool = False,
    period: int | None = None,
    initial: float = 0,
) -> rc.Problem:
    """State `stock` (negative for backlog), action `order`, disturbance `demand`.

    An order arrives `lead_time` stages later, before that stage's demand, and `stock` includes it from then.
    With a lead time of 2 or more, the state `pipeline` has the orders on their way, the next to arrive first.

    Costs are charged on what is left after demand. No backlog is ever written
    off: an order must be large enough that the largest demand leaves the stock above its floor. The floor
    and the default capacity widen with `fixed_cost`, so that the best policy does not feel them.

    Args:
        max_demand: Demand lies between 0 and this.
        purchase_cost: For each unit ordered.
        holding_cost: For each unit left over.
        backlog_cost: For each unit short; with `lost_sales`, for each sale lost.
        fixed_cost: For each order.
        capacity: The most stock there can be after ordering, with all that is on its way.
        lost_sales: Unmet demand is lost, and stock stays at 0 or more.
        lead_time: In stages.
        integer: Stock, orders and demand are whole numbers, and the solution is exact.
        horizon: The number of stages: 12, unless `discount` or `average` asks for infinitely many.
        discount: The weight of the next stage.
        average: Minimise the long-run average cost.
        period: Makes `t` cycle, as for demand by weekday.
        initial: The stock at which `objective` is taken.
    """
    if horizon is None and discount is None and not average:
        horizon = 12
    lead_time = whole(lead_time, "lead_time", least=0)
    batch = math.sqrt(2 * fixed_cost * max_demand / holding_cost) if holding_cost > 0 else max_demand
    most_useful = max_demand * (1 + math.ceil(batch / max_demand))  # more is not needed before the next order
    if capacity is None:
        capacity = most_useful + lead_time * max_demand
    deepest = _deepest_backlog(purchase_cost, backlog_cost, fixed_cost / max_demand, horizon)
    if horizon is not None:
        deepest += lead_time  # the last orders would come too late, so backlog piles up
    floor = 0 if lost_sales else -max_demand * (deepest + lead_time)
    lowest_level = 0 if lost_sales else floor + (1 + lead_time) * max_demand
    largest_order = min(most_useful, capacity) if lost_sales and lead_time else capacity - floor
    space = rc.Integers if integer else rc.Interval

    def next_stock(left: float, arrival: float) -> float:
        return min(max(left, floor) + arrival, capacity)

    shape: dict[str, Any] = {
        "states": {"stock": space(floor, capacity)},
        "derived": {"position": lambda stock: stock, "on_hand": lambda stock: stock},
        "dynamics": lambda left, order: next_stock(left, order),
        "initial": initial,
    }
    if lead_time == 0:
        shape["derived"]["on_hand"] = lambda stock, order: stock + order
        shape["dynamics"] = lambda left: max(left, floor)
    elif lead_time > 1:
        shape["states"]["pipeline"] = space(0, largest_order, size=lead_time - 1)
        shape["derived"]["position"] = lambda stock, pipeline: stock + pipeline.sum()
        shape["dynamics"] = lambda left, pipeline, order: (
            next_stock(left, pipeline[0]),
            [*pipeline[1:], order],
        )
        shape["initial"] = {"stock": initial, "pipeline": [0] * (lead_time - 1)}
    shape["derived"]["left"] = lambda on_hand, demand: on_hand - demand

    return rc.Problem(
        **shape,
        actions={
            "order": space(
                lambda position: min(max(lowest_level - position, 0), largest_order),
                lambda position: min(max(capacity - position, 0), largest_order),
            )
        },
        disturbances={"demand": space(0, max_demand)},
        cost={
            "ordering": lambda order, fixed_cost, purchase_cost: (
                fixed_cost * (order > 0) + purchase_cost * order
            ),
            "holding": lambda left, holding_cost: holding_cost * max(left, 0),
            "shortage": lambda left, backlog_cost: backlog_cost * max(-left, 0),
        },
        parameters={
            "purchase_cost": float(purchase_cost),
            "holding_cost": float(holding_cost),
            "backlog_cost": float(backlog_cost),
            "fixed_cost": float(fixed_cost),
        },
        horizon=horizon,
        discount=discount,
        average=average,
        period=period,
    )


def _deepest_backlog(
    purchase_cost: float, backlog_cost: float, fixed_cost: float, horizon: int | None
) -> int:
    """One past the backlog at which an order must pay. It and `fixed_cost` count in largest demands."""
    if backlog_cost <= purchase_cost:
        # An order never pays in the last stages, so backlog piles up there.
        idle = math.ceil(purchase_cost / backlog_cost) + 1 if backlog_cost > 0 else math.inf
        return int(min(idle + 1, horizon or 20) + math.ceil(fixed_cost / (backlog_cost or math.inf)))
    return 1 + math.ceil(fixed_cost / (backlog_cost - purchase_cost))
