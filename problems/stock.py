"""Ordering one product against uncertain demand."""

import math

import robust_control as rc


def inventory(
    *,
    max_demand: float = 100,
    purchase_cost: float = 1,
    holding_cost: float = 1,
    backlog_cost: float = 4,
    fixed_cost: float = 0,
    capacity: float | None = None,
    lost_sales: bool = False,
    integer: bool = False,
    horizon: int | None = None,
    discount: float | None = None,
    average: bool = False,
    period: int | None = None,
    initial: float = 0,
) -> rc.Problem:
    """State `stock` (negative for backlog), action `order`, disturbance `demand`.

    An order arrives at once. Costs are charged on what is left after demand. No backlog is ever written
    off: an order must be large enough that the largest demand leaves the stock above its floor. The floor
    and the default capacity widen with `fixed_cost`, so that the best policy does not feel them.

    Args:
        max_demand: Demand lies between 0 and this.
        purchase_cost: For each unit ordered.
        holding_cost: For each unit left over.
        backlog_cost: For each unit short; with `lost_sales`, for each sale lost.
        fixed_cost: For each order.
        capacity: The most stock there can be after ordering.
        lost_sales: Unmet demand is lost, and stock stays at 0 or more.
        integer: Stock, orders and demand are whole numbers, and the solution is exact.
        horizon: The number of stages: 12, unless `discount` or `average` asks for infinitely many.
        discount: The weight of the next stage.
        average: Minimise the long-run average cost.
        period: Makes `t` cycle, as for demand by weekday.
        initial: The stock at which `objective` is taken.
    """
    if horizon is None and discount is None and not average:
        horizon = 12
    batch = math.sqrt(2 * fixed_cost * max_demand / holding_cost) if holding_cost > 0 else max_demand
    if capacity is None:
        capacity = max_demand * (1 + math.ceil(batch / max_demand))
    floor = (
        0
        if lost_sales
        else -max_demand * _deepest_backlog(purchase_cost, backlog_cost, fixed_cost / max_demand, horizon)
    )
    lowest_level = 0 if lost_sales else floor + max_demand

    def cost(
        stock: float,
        order: float,
        demand: float,
        purchase_cost: float,
        holding_cost: float,
        backlog_cost: float,
        fixed_cost: float,
    ) -> float:
        left = stock + order - demand
        return (
            fixed_cost * (order > 0)
            + purchase_cost * order
            + holding_cost * max(left, 0)
            + backlog_cost * max(-left, 0)
        )

    space = rc.Integers if integer else rc.Interval
    return rc.Problem(
        states={"stock": space(floor, capacity)},
        actions={"order": space(lambda stock: max(lowest_level - stock, 0), lambda stock: capacity - stock)},
        disturbances={"demand": space(0, max_demand)},
        dynamics=lambda stock, order, demand: max(stock + order - demand, floor),
        cost=cost,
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
        initial=initial,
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
