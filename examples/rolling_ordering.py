"""Order fresh food each morning, from a forecast that is refitted every week. It keeps for two days.

Each column of the file is one product's demand in whole units, with a row for every day. The last 30% are
replayed. The base-stock rule tops the shelf up to a quantile of the same forecast: the one that did best on
the earlier days.
"""

from functools import partial

import common
import numpy as np
import pandas as pd

import robust_control as rc

COSTS = {"purchase_cost": 1, "holding_cost": 0.1, "waste_cost": 1, "shortage_cost": 4}
WARM_UP = 4  # weeks before the first forecast
SMOOTHING = 0.2  # the weight of the last week in the level
QUANTILES = [0.75, 0.8, 0.85, 0.9, 0.95]


def synthetic_demand():
    rng, days = np.random.default_rng(0), np.arange(7 * 30)
    usual = np.array([14, 15, 17, 20, 28, 36, 16])[days % 7] * (1 + 0.25 * np.sin(days / 30))
    return {"bread": rng.poisson(usual), "cake": rng.poisson(usual / 4)}


def next_week(history, most):
    """Scenarios `(7, N)` after some whole weeks: the forecast, plus each of its errors in earlier weeks."""
    weeks = history.reshape(-1, 7)
    level = pd.Series(weeks.sum(axis=1)).ewm(alpha=SMOOTHING).mean().to_numpy()
    totals = weeks.cumsum(axis=0) + 1
    forecasts = level[:, None] * totals / totals.sum(axis=1, keepdims=True)  # each for the following week
    spreads = np.sqrt(forecasts + 1)  # busy days have larger errors
    errors = (weeks[1:] - forecasts[:-1]) / spreads[:-1]
    return (forecasts[-1, :, None] + spreads[-1, :, None] * errors.ravel()).round().clip(0, most)


def base_stock(scenarios, quantile):
    levels = np.quantile(scenarios, quantile, axis=1, method="higher")
    return lambda stock, t: max(levels[t] - stock[0], 0)


def replay(problem, rules, past, future):
    """Each of `rules` turns a week's scenarios into a policy."""

    def plan(rule, step, seen):
        return rule(next_week(np.append(past, seen), problem.disturbances["demand"].high))

    policies = {label: rc.Rolling(partial(plan, rule), every=7) for label, rule in rules.items()}
    return rc.simulate(problem, policies, paths=future, t0=0)


def back_test(demand, options):
    past, future = np.split(demand, [common.training_length(demand, cycle=7)])
    problem = rc.problems.perishable(shelf_life=2, lead_time=0, max_demand=demand.max(), period=7, **COSTS)

    rules = {quantile: partial(base_stock, quantile=quantile) for quantile in QUANTILES}
    tuned = rc.summary(replay(problem, rules, *np.split(past, [7 * WARM_UP])))["cost"].idxmin()

    def plain(scenarios):
        return rc.solve(problem, data=rc.PerStage(scenarios))

    def robust(scenarios):
        ball = common.choose_ball(options, scenarios.std(axis=1).mean())
        return rc.solve(problem, ball, data=rc.PerStage(scenarios))

    return replay(problem, {"base stock": rules[tuned], "plain": plain, "robust": robust}, past, future)


def scores(runs):
    means = rc.summary(runs, baseline="base stock")
    return pd.DataFrame(
        {
            "cost a day": means["cost"],
            "against base stock": means["cost_diff"],
            "paired s.e.": means["cost_diff_se"],
            "fill rate, %": 100 * (1 - means["lost"] / means["demand"]),
            "waste, %": 100 * means["expired"] / means["order"],
        }
    )


def main(options):
    products = common.read_columns(options, synthetic_demand, least_rows=7 * 10)
    runs = {name: back_test(demand, options) for name, demand in products.items()}
    # Products have their busy days together, so the error of the total comes from the daily sums.
    runs["all products"] = total = sum(
        each[["cost", "demand", "lost", "expired", "order"]] for each in runs.values()
    )
    table = pd.concat({name: scores(each) for name, each in runs.items()})
    print(f"{total.sizes['step']} days tested")
    print(table.round(2).to_string())

    left, middle, right = common.three_panels()
    saved = (total["cost"].sel(policy="base stock") - total["cost"]).cumsum("step")
    saved.squeeze("run").transpose("step", "policy").to_pandas().plot(
        ax=left, xlabel="day", ylabel="saved against base stock"
    )
    for ax, name in ((middle, "fill rate, %"), (right, "waste, %")):
        by_product = table[name].unstack(sort=False)
        by_product.plot(ax=ax, style=["s", "o", "x"], ylabel=name, legend=False, rot=30)
        ax.set_xticks(range(len(by_product)), by_product.index, ha="right", parse_math=False)


if __name__ == "__main__":
    common.run(main, common.parser(__doc__, "rolling_ordering.png", several_columns=True).parse_args())
