"""Order from ten days of demand, when a shortage costs thirty times as much as a unit left over.

The radius is a multiple of the ten days' standard error. That multiple is chosen first, in a rehearsal on a
gamma law, which sees nothing of the series. Each trial then draws ten days from the series. Its orders are
scored on the whole series: as it is, raised by a fifth, and lowered by a fifth.
"""

from functools import partial

import common
import numpy as np
import pandas as pd
from scipy import stats

import robust_control as rc

MULTIPLES = [0, 0.5, 1, 1.5, 2]
SHIFTS = {"the same demand": 1, "a fifth more": 1.2, "a fifth less": 0.8}


def ball_from_sample(multiple, order, model, data):
    return rc.Wasserstein(multiple * stats.sem(data), order=order)


def run_trials(options, balls, max_demand, **laws):
    problem = rc.problems.inventory(
        max_demand=max_demand, purchase_cost=0, backlog_cost=options.shortage, horizon=1
    )
    study = rc.studies.convergence(problem, balls, sizes=options.days, trials=options.trials, rng=0, **laws)
    return study.squeeze("size")


def rehearse(options):
    """The multiple with the least mean cost."""
    balls = {multiple: partial(ball_from_sample, multiple, 2) for multiple in MULTIPLES}
    study = run_trials(options, balls, max_demand=100, truth=stats.gamma(6, scale=4))
    return MULTIPLES[study["out_of_sample_value"].mean("trial").values.argmin()]


def scores(study):
    costs = study["out_of_sample_value"].to_pandas().T
    changes = 100 * costs.sub(costs["plain"], axis=0) / costs["plain"].mean()
    columns = {
        "radius": study["radius"].mean("trial").to_pandas(),
        "cost": costs.mean(),
        "change, %": changes.mean(),
        "paired s.e.": changes.sem(),
        "90th percentile": costs.quantile(0.9),
    }
    return pd.DataFrame(columns)


def main(options):
    demand = common.read_series(
        options, lambda: np.random.default_rng(0).lognormal(3, 0.35, 1000), least_rows=100
    )
    if options.radius is None:
        print(f"The rehearsal chose a radius of {(multiple := rehearse(options))} standard errors")
        balls = {f"order {order}": partial(ball_from_sample, multiple, order) for order in (1, 2)}
    else:
        balls = {f"order {order}": rc.Wasserstein(options.radius, order=order) for order in (1, 2)}

    axes = common.three_panels()
    for ax, (name, factor) in zip(axes, SHIFTS.items(), strict=True):
        most = max(SHIFTS.values()) * demand.max()
        study = run_trials(options, {"plain": None} | balls, most, truth=demand, test=factor * demand)
        print(f"\nOn {name}, where the best order costs {float(study['test_value']):.4g}")
        print(scores(study).round(2).to_string())
        for costs, style in zip(study["out_of_sample_value"], ("-", "--", "-."), strict=True):
            ax.ecdf(costs, label=costs["ball"].item(), linestyle=style)
        ax.axvline(study["test_value"], color="black", linestyle=":", label="best possible")
        ax.set(title=name, xlabel="expected cost of a trial's order")
    axes[0].set_ylabel("share of trials")
    axes[0].legend(frameon=False, loc="lower right")


if __name__ == "__main__":
    parser = common.parser(__doc__, "when_robustness_pays.png")
    parser.add_argument("--days", type=int, default=10, help="the size of each sample (default: 10)")
    parser.add_argument("--shortage", type=float, default=30, help="the cost of a unit short (default: 30)")
    parser.add_argument("--trials", type=int, default=100, help="how many samples to draw (default: 100)")
    common.run(main, parser.parse_args())
