"""Order daily against demand that depends on the weekday. Orders take two days, and unmet demand is lost.

The series needs one row for every day. Day 0 of the week is that of its first row.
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


def main(options):
    demand = common.read_series(options, synthetic_demand, least_rows=28)
    past, future = np.split(demand, [common.training_length(demand, cycle=7)])
    problem = ordering_problem(max(past.max(), future.max() / 1.5))
    weekday = np.arange(len(past)) % 7
    spread = (past - past.reshape(-1, 7).mean(axis=0)[weekday]).std()
    solutions = common.solve_both(
        problem, common.choose_ball(options, spread), data=rc.Conditional(past, on={"t": weekday})
    )
    backtest = rc.simulate(
        problem, solutions, paths=future, t0=0, initial={"stock": past.mean(), "on_order": past.mean()}
    )

    left, middle, right = common.three_panels()
    rc.plot.policy(solutions["robust"], ax=left)
    rc.plot.trajectories(backtest.isel(step=slice(42)), "stock", ax=middle)
    common.report(solutions, backtest, "cost a day", right)


if __name__ == "__main__":
    common.run(main, common.parser(__doc__, "weekday_ordering.png").parse_args())
