"""Order daily against demand that depends on the weekday. Orders take two days, and unmet demand is lost.

The series needs one row for every day. Day 0 of the week is that of its first row. The base-stock rule
tops up the stock and what is on order to a quantile of the next three days' demand.
"""

import common
import numpy as np

import robust_control as rc

HOLDING_COST, LOST_SALE_COST = 1.0, 9.0


def synthetic_demand():
    return np.random.default_rng(0).poisson(np.tile([14, 15, 17, 20, 28, 36, 16], 30)).astype(float)


def ordering_problem(most):
    def dynamics(stock, on_order, order, demand):
        return max(stock - demand, 0) + on_order, order

    def cost(stock, demand):
        return HOLDING_COST * max(stock - demand, 0) + LOST_SALE_COST * max(demand - stock, 0)

    return rc.Problem(
        states={"stock": rc.Interval(0, 1.5 * most), "on_order": rc.Interval(0, most)},
        actions={"order": rc.Interval(0, most)},
        disturbances={"demand": rc.Interval(0, 1.5 * most)},
        dynamics=dynamics,
        cost=cost,
        period=7,
        average=True,
        outside="clip",  # what does not fit on the shelves is thrown away
    )


def base_stock(past, most):
    """An order serves the day after tomorrow, so the level must cover three days."""
    totals = np.convolve(past, np.ones(3), "valid")
    quantile = LOST_SALE_COST / (LOST_SALE_COST + HOLDING_COST)
    levels = np.array([np.quantile(totals[day::7], quantile) for day in range(7)])
    return lambda stock, on_order, t: min(max(levels[t] - stock - on_order, 0), most)


def main(options):
    demand = common.read_series(options, synthetic_demand, least_rows=28)
    past, future = np.split(demand, [common.training_length(demand, cycle=7)])
    most = max(past.max(), future.max() / 1.5)
    problem = ordering_problem(most)
    weekday = np.arange(len(past)) % 7
    spread = (past - past.reshape(-1, 7).mean(axis=0)[weekday]).std()
    solutions = common.solve_both(
        problem, common.choose_ball(options, spread), data=rc.Conditional(past, on={"t": weekday})
    )
    policies = {"base stock": base_stock(past, most), **solutions}
    backtest = rc.simulate(
        problem, policies, paths=future, t0=0, initial={"stock": past.mean(), "on_order": past.mean()}
    )
    means = rc.summary(backtest.assign(sold=np.minimum(backtest["stock"], backtest["demand"])))

    left, middle, right = common.three_panels()
    rc.plot.policy(solutions["robust"], ax=left)
    rc.plot.trajectories(backtest.isel(step=slice(42)), "stock", ax=middle)
    common.report(solutions, backtest, "cost a day", right, {"fill rate": means["sold"] / means["demand"]})


if __name__ == "__main__":
    common.run(main, common.parser(__doc__, "weekday_ordering.png").parse_args())
