"""How often certified balls hold the true law, and intervals the true objective. Seeded; prints Markdown."""

import argparse

import numpy as np
from scipy import stats

import robust_control as rc

CONFIDENCE, DRAWS = 0.9, 400
FINITE_LAWS = {
    "two-point": [0.5, 0, 0, 0, 0, 0.5],
    "rare outcomes": [0.95, *[0.01] * 5],
    "uniform": [1 / 6] * 6,
}
FINITE_BALLS = [
    (family, {"bound": bound})
    for family in (rc.TotalVariation, rc.Burg, rc.Hellinger)
    for bound in ("tight", "classical")
] + [(rc.NeymanChiSquared, {})]
MOVING_BALLS = [
    (rc.Wasserstein, {}),
    (rc.Wasserstein, {"order": 2}),
    (rc.Prokhorov, {}),
    (rc.BoundedLipschitz, {}),
]


def only_disturbances(**spaces):
    nothing = rc.Finite([0])
    return rc.Problem(
        states=nothing, actions=nothing, disturbances=spaces, dynamics=lambda: 0, cost=lambda: 0, horizon=1
    )


def held(ball, problem, points, law, size):
    """The share of samples whose ball holds the law."""
    rng = np.random.default_rng(size)
    radius = rc.solve(problem, ball, data=rng.choice(points, size, p=law)).radius
    samples, repeats = np.unique(rng.multinomial(size, law, DRAWS), axis=0, return_counts=True)
    return np.average(
        [ball.distance(law, counts / size, points) <= radius for counts in samples], weights=repeats
    )


def radii():
    unit, line = rc.Interval(0, 1), np.linspace(0, 1, 6)
    plane = np.stack([line, line[[0, 4, 1, 3, 2, 5]]], axis=1)
    spaces = {
        "6 points": (only_disturbances(u=rc.Finite(line)), line, FINITE_BALLS + MOVING_BALLS),
        "interval": (
            only_disturbances(u=unit),
            line,
            [*MOVING_BALLS, (rc.Wasserstein, {"bound": "classical"})],
        ),
        "square": (only_disturbances(u=unit, v=unit), plane, MOVING_BALLS),
    }
    print("| Space | Ball | " + " | ".join(FINITE_LAWS) + " |\n" + "|---" * 5 + "|")
    for space, (problem, points, balls) in spaces.items():
        for family, options in balls:
            ball = family(confidence=CONFIDENCE, **options)
            least = [
                min(held(ball, problem, points, law, size) for size in (10, 100, 1000))
                for law in FINITE_LAWS.values()
            ]
            print(
                f"| {space} | `{ball}` | " + " | ".join(f"{share:.3f}" for share in least) + " |", flush=True
            )


def bounds_held(law, size):
    """The share of samples whose certified bounds hold the law: each lies between two solves' values."""
    counts = np.random.default_rng(size).multinomial(size, law, DRAWS)
    samples, repeats = np.unique(counts, axis=0, return_counts=True)
    outcomes, bounds = np.arange(len(law)), rc.ProbabilityBounds(confidence=CONFIDENCE)
    problem = rc.Problem(
        states={"asked": rc.Finite(outcomes)},
        actions=rc.Finite([0]),
        disturbances={"u": rc.Finite(outcomes)},
        dynamics=lambda asked: asked,
        cost=lambda asked, u: 1.0 if u == asked else 0.0,
        horizon=1,
    )

    def holds(seen):
        data = rc.Empirical(np.repeat(outcomes, seen), independent=True)
        most, least = (rc.solve(problem, bounds, data=data, optimistic=side) for side in (False, True))
        return (least.value(outcomes) - 1e-12 <= law).all() and (law <= most.value(outcomes) + 1e-12).all()

    return np.average(list(map(holds, samples)), weights=repeats)


def probability_bounds():
    least = [min(bounds_held(law, size) for size in (10, 100, 1000)) for law in FINITE_LAWS.values()]
    cells = " | ".join(f"{share:.3f}" for share in least)
    print(f"| 6 points | `{rc.ProbabilityBounds(confidence=CONFIDENCE)}` | {cells} |", flush=True)


def logs():
    """A log that stops when its own outcomes say so, which a fixed-size radius would not cover."""
    import pandas as pd

    rng, law, kept = np.random.default_rng(0), np.array([0.9, 0.08, 0.02]), []
    for _ in range(DRAWS):
        outcomes = rng.choice(3, 2000, p=law)
        surprise = np.abs(np.cumsum(outcomes == 0) - 0.9 * np.arange(1, 2001)) / np.sqrt(np.arange(1, 2001))
        outcomes = outcomes[: surprise.argmax() + 1]
        log = pd.DataFrame(
            {"state": [*[0] * len(outcomes), 1, 2], "action": 0, "next_state": [*outcomes, 0, 0]}
        )
        mdp = rc.TabularMDP.from_observations(log, cost=lambda state: state, states=range(3), discount=0.5)
        radius = np.ravel(rc.solve(mdp, rc.Burg(confidence=CONFIDENCE)).radius)[0]
        kept.append(rc.Burg().distance(law, np.bincount(outcomes, minlength=3) / len(outcomes)) <= radius)
    print(
        f"| log, stopped at its most misleading step | `Burg(confidence={CONFIDENCE})` | | "
        f"{np.mean(kept):.3f} | |"
    )


def intervals(**runner):
    rng = np.random.default_rng(0)
    rows, reward = rng.dirichlet(np.ones(5), (5, 3)), rng.random((5, 3))
    twin_rows, twin_reward = rows.copy(), reward.copy()
    twin_rows[0], twin_reward[0] = rows[0, 0], reward[0].max()
    same = {"transitions": np.repeat(rows[:, :1], 3, axis=1), "reward": np.repeat(reward[:, :1], 3, axis=1)}
    guess = rc.Problem(
        states=rc.Finite([0]),
        actions=rc.Finite([-1, 1]),
        disturbances=rc.Interval(-1, 1),
        dynamics=lambda: 0,
        cost=lambda a, xi: (a - xi) ** 2,
        discount=0.8,
    )
    demand, coarse = stats.beta(3, 6, scale=100), {"stock": 81, "order": 81, "demand": 21}
    divergences = [None, rc.KL(0.05), rc.TotalVariation(0.03)]
    shared = [rc.SRectangular(rc.KL(0.05)), rc.SRectangular(rc.TotalVariation(0.05), 2)]
    settings = {
        "5 states": (
            rc.TabularMDP(transitions=rows, reward=reward, discount=0.9),
            [*divergences, *shared, rc.CVaR(0.5), rc.TotalVariation(0.05, weights=[1, 2, 3, 2, 1])],
            {},
        ),
        "5 states, 4 stages": (
            rc.TabularMDP(transitions=rows, reward=reward, horizon=4),
            [rc.Burg(0.05), rc.Wasserstein(0.05)],
            {},
        ),
        "machine repair": (
            rc.problems.machine_repair(),
            [None, rc.Hellinger(0.02), rc.SRectangular(rc.KL(0.3))],
            {},
        ),
        "random MDP (near ties)": (rc.problems.random_mdp(), [None, rc.PearsonChiSquared(0.05)], {}),
        "one state tied": (
            rc.TabularMDP(transitions=twin_rows, reward=twin_reward, discount=0.9),
            divergences[:2],
            {},
        ),
        "every action tied": (rc.TabularMDP(**same, discount=0.9), [*divergences[:2], shared[0]], {}),
        "shared sample, tied": (guess, [None, rc.Wasserstein(0.05)], {"truth": stats.uniform(-0.8, 1.6)}),
        "inventory, 3 stages": (
            rc.problems.inventory(horizon=3),
            [None, rc.Wasserstein(1.0), rc.CVaR(0.8), rc.Moments()],
            {"truth": demand, "grid": coarse},
        ),
        "inventory, discounted": (
            rc.problems.inventory(discount=0.9),
            [rc.NeymanChiSquared(0.05), rc.Prokhorov(0.05)],
            {"truth": demand, "grid": coarse},
        ),
    }
    print("\n| Model | Ball | Coverage | Plain normal interval |\n|---|---|---|---|")
    for name, (model, balls, options) in settings.items():
        study = rc.studies.normality(model, balls, sizes=[500], rng=0, progress=False, **runner, **options)
        plain = (np.abs(study["z_score"]) <= stats.norm.isf(0.025)).mean("trial")
        for ball, covered, without in zip(
            study["ball"].values, study["coverage"].values, plain.values, strict=True
        ):
            print(f"| {name} | `{ball}` | {covered[0]:.3f} | {without[0]:.3f} |", flush=True)


def few_samples(**runner):
    exponential = only_disturbances(u=rc.Interval(0, 20)).replace(cost=lambda u: u)
    demand, coarse = stats.beta(3, 6, scale=100), {"stock": 81, "order": 81, "demand": 21}
    balls, sizes = [None, rc.KL(0.05), rc.TotalVariation(0.05)], [10, 30, 100]
    settings = {
        "exponential cost": (exponential, {"truth": stats.expon()}),
        "inventory, 3 stages": (rc.problems.inventory(horizon=3), {"truth": demand, "grid": coarse}),
        "inventory, 12 laws": (
            rc.problems.inventory(horizon=12),
            {"truth": rc.PerStage([demand] * 12), "grid": coarse},
        ),
        "machine repair": (rc.problems.machine_repair(), {}),
        "random MDP": (rc.problems.random_mdp(), {}),
    }
    print("\n| Model | Ball | " + " | ".join(f"N = {size}" for size in sizes) + " |\n" + "|---" * 5 + "|")
    for name, (model, options) in settings.items():
        study = rc.studies.normality(model, balls, sizes=sizes, rng=0, progress=False, **runner, **options)
        for ball in study["ball"].values:
            part = study.sel(ball=ball)
            cells = map(describe_coverage, part["coverage"].values, part["refused"].values)
            print(f"| {name} | `{ball}` | " + " | ".join(cells) + " |", flush=True)


def describe_coverage(coverage, refused):
    if refused == 1:
        return "refused"
    return f"{coverage:.3f} ({refused:.1%} refused)" if refused else f"{coverage:.3f}"


def main():
    tables = ["radii", "intervals", "few-samples"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--trials", type=int, default=1000, help="for each interval (default: 1000)")
    parser.add_argument("--jobs", type=int, default=-1, help="worker processes (default: one for each core)")
    options = parser.parse_args()
    if "radii" in options.tables:
        radii()
        probability_bounds()
        logs()
    if "intervals" in options.tables:
        intervals(trials=options.trials, n_jobs=options.jobs)
    if "few-samples" in options.tables:
        few_samples(trials=options.trials, n_jobs=options.jobs)


if __name__ == "__main__":
    main()
