"""Sell within ten offers, with a radius that the bootstrap tunes so that the promised price holds."""

import common
import numpy as np

import robust_control as rc

OFFERS = 10


def main(options):
    offers = common.read_series(
        options, lambda: np.random.default_rng(0).gamma(25, 2, 300), 4 * OFFERS, signed=True
    )
    offers = offers.clip(min=0)  # nobody sells at a negative price: such an offer is no offer
    past, future = np.split(offers, [common.training_length(offers)])
    problem = rc.problems.asset_selling(
        max_offer=offers.max(), waiting_cost=0.01 * past.mean(), horizon=OFFERS
    )
    if options.radius is None:
        ball = rc.select_radius(
            problem, rc.Wasserstein(), data=past, method="bootstrap", resamples=20, rng=0
        ).ball
    else:
        ball = rc.Wasserstein(options.radius)
    solutions = common.solve_both(problem, ball, data=past)
    backtest = rc.simulate(
        problem, solutions, paths=future[: len(future) // OFFERS * OFFERS].reshape(-1, OFFERS)
    )

    left, middle, right = common.three_panels()
    rc.plot.policy(solutions, sold=False, t=1, ax=left)
    rc.plot.costs(backtest, ax=middle)
    common.report(solutions, backtest, "reward a sale", right)


if __name__ == "__main__":
    common.run(main, common.parser(__doc__, "asset_selling.png").parse_args())
