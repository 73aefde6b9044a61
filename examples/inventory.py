"""Order for twelve days against past demand, with and without robustness."""

import common
import numpy as np

import robust_control as rc


def main(options):
    demand = common.read_series(options, lambda: np.random.default_rng(0).gamma(6, 4, 60), least_rows=1)
    problem = rc.problems.inventory(max_demand=2 * demand.max())
    ball = common.choose_ball(options, demand.std())
    solutions = common.solve_both(problem, ball, data=demand)

    print(
        f"{len(demand):,} days of demand with mean {demand.mean():.4g}; radius "
        f"{solutions['robust'].radius:.3g}"
    )
    print(f"{'policy':8} {'orders up to':>13} {'cost on the data':>17} {'worst-case cost':>16}")
    for name, solution in solutions.items():
        usual, worst = (rc.evaluate(problem, solution, each, data=demand).objective for each in (None, ball))
        print(f"{name:8} {solution.policy(stock=0):13.4g} {usual:17.6g} {worst:16.6g}")

    left, middle, right = common.three_panels()
    rc.plot.policy(solutions, ax=left)
    rc.plot.value(solutions, ax=middle)
    rc.plot.worst_case(solutions["robust"], stock=0, ax=right)


if __name__ == "__main__":
    common.run(main, common.parser(__doc__, "inventory.png").parse_args())
