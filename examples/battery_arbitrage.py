"""Trade with a battery on hourly prices that revert to a daily profile. The first row is hour 0.

The rolling plan forecasts the next day's prices each hour, and trades as if they were certain. Perfect
foresight knows all the prices, so no policy earns more.
"""

import common
import numpy as np
from scipy import signal

import robust_control as rc

CAPACITY, EFFICIENCY = 4, 0.9  # in hours at full power; of a round trip


def synthetic_prices():
    hours = np.arange(24 * 20)
    deviation = signal.lfilter([1], [1, -0.85], 3 * np.random.default_rng(0).standard_t(5, len(hours)))
    return 40 - 10 * np.cos(2 * np.pi * hours / 24) - 6 * np.cos(4 * np.pi * hours / 24) + deviation


def known_prices(prices):
    """The same battery, with nothing uncertain. Full-power hours keep its charge a whole number."""
    one_way = np.sqrt(EFFICIENCY)
    return rc.Problem(
        states={"charge": rc.Integers(0, CAPACITY)},
        actions={
            "flow": rc.Integers(lambda charge: -min(1, charge), lambda charge: min(1, CAPACITY - charge))
        },
        dynamics=lambda charge, flow: charge + flow,
        reward=lambda flow, prices, t: -prices[t] * max(flow / one_way, flow * one_way),
        parameters={"prices": prices},
        horizon=len(prices),
    )


def main(options):
    prices = common.read_series(options, synthetic_prices, least_rows=24 * 7, signed=True)
    split = common.training_length(prices, cycle=24)

    # Prices are correlated, so the last deviation is a state and the recursion's residuals are the data.
    profile = prices[:split].reshape(-1, 24).mean(axis=0)
    deviation = prices - np.resize(profile, len(prices))
    persistence = np.linalg.lstsq(deviation[: split - 1, None], deviation[1:split])[0].item()
    shocks = deviation[1:] - persistence * deviation[:-1]

    # The ranges cover the whole series, so that the back-test meets the real prices.
    problem = rc.problems.battery_arbitrage(
        capacity=CAPACITY,
        efficiency=EFFICIENCY,
        profile=profile,
        persistence=persistence,
        max_deviation=abs(deviation).max(),
        max_shock=abs(shocks).max(),
        average=True,
    )
    past = shocks[: split - 1]
    solutions = common.solve_both(problem, common.choose_ball(options, past.std()), data=past)

    def plan(step, seen):
        now = signal.lfilter([1], [1, -persistence], np.append(deviation[split], seen))[-1]
        return rc.solve(known_prices(np.roll(profile, -step) + now * persistence ** np.arange(24)))

    policies = {"rolling plan": rc.Rolling(plan, every=1), **solutions}
    policies["perfect foresight"] = rc.solve(known_prices(prices[split:-1]))
    backtest = rc.simulate(
        problem, policies, paths=shocks[split:], t0=0, initial={"charge": 0, "deviation": deviation[split]}
    )
    rewards = rc.summary(backtest)["reward"]

    left, middle, right = common.three_panels()
    rc.plot.policy(solutions["robust"], t=14, ax=left)
    rc.plot.trajectories(
        backtest.isel(step=slice(72)).sel(policy=["robust", "perfect foresight"]), "charge", ax=middle
    )
    common.report(
        solutions,
        backtest,
        "reward an hour",
        right,
        {"share of foresight": rewards / rewards["perfect foresight"]},
    )


if __name__ == "__main__":
    common.run(main, common.parser(__doc__, "battery_arbitrage.png").parse_args())
