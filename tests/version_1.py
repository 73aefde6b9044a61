"""The solves behind fixtures/version-1/. Run as a script under version 0.1.0, it writes those files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import robust_control as rc

FOLDER = Path(__file__).parent / "fixtures" / "version-1"
SHARE = np.random.default_rng(0).beta(3, 6, 41).round(3)
STOCK = {"stock": 31, "order": 21, "demand": 11}


def order_up_to(stock):
    return max(45 - stock, 0)


def graded():
    grade = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    rows = [("low", "mid", 0.4, 1), ("low", "low", 0.6, 1), ("mid", "high", 1.0, 2), ("high", "low", 1.0, 7)]
    table = pd.DataFrame(rows, columns=["state", "next_state", "probability", "reward"]).assign(action="go")
    return rc.TabularMDP.from_table(table.astype({"state": grade, "next_state": grade}), discount=0.9)


def spaced():
    rng = np.random.default_rng(0)
    transitions, reward = rng.dirichlet(np.ones(3), (3, 2)), rng.random((3, 2))
    return rc.TabularMDP(transitions=transitions, reward=reward, discount=0.9, states=[0, 10, 50])


def cases():
    """The model, the ball, the other options, and the policy if one was evaluated."""
    problems, by_last = rc.problems, rc.Conditional(SHARE[1:], on={"last_wind": SHARE[:-1]}, bins=3)
    return {
        "inventory": (problems.inventory(horizon=3, fixed_cost=20), rc.Wasserstein(2, 2), 100 * SHARE, STOCK),
        "integer": (
            problems.inventory(max_demand=20, integer=True, average=True),
            None,
            stats.poisson(5),
            None,
        ),
        "evaluated": (
            problems.inventory(discount=0.9),
            rc.TotalVariation(0.1),
            100 * SHARE,
            STOCK,
            order_up_to,
        ),
        "selling": (problems.asset_selling(horizon=3, recall=True), rc.KL(0.1), 100 * SHARE, {"offer": 21}),
        "mold": (problems.mold_level(), rc.Prokhorov(0.05), SHARE - 0.3, {"level": 21, "correction": 21}),
        "wind": (problems.wind_energy(horizon=2), rc.Burg(0.1), SHARE, {"charge": 11, "commitment": 21}),
        "last-wind": (problems.wind_energy(last_wind=True, discount=0.8), rc.KL(0.1), by_last, None),
        "battery": (
            problems.battery_arbitrage(profile=[20, 50, 30]),
            rc.Wasserstein(1),
            25 * SHARE - 8,
            None,
        ),
        "repair": (problems.machine_repair(horizon=3), rc.Hellinger(0.1), None, None),
        "random": (problems.random_mdp(states=6, actions=3), rc.SRectangular(rc.KL(0.5)), None, None),
        "graded": (graded(), rc.KL(0.1), None, None),
        "spaced": (spaced(), rc.Wasserstein(0.2), None, None),
    }


def answers(solution):
    """The objective, and at some states, on nodes and between them, the value, policy and worst case."""
    model, found = solution.model, [solution.objective]
    if isinstance(model, rc.TabularMDP):
        for state in sorted(model.states):
            found += [solution.value(state), *solution.action_probabilities(state)]
            found += sorted(solution.worst_case(state).weights)
        return found
    for share in (0, 0.137, 0.5, 0.61, 1):
        state = {
            name: space.decode(space.nearest(np.array(space.ends[0] + share * np.ptp(space.ends)))).item()
            for name, space in model.states.items()
        }
        found += [solution.value(**state, t=1), solution.policy(**state, t=1)]
        found.append(solution.worst_case(**state, t=1).mean())
    return list(map(float, found))


if __name__ == "__main__":
    expected = {}
    for name, (model, ball, data, grid, *policy) in cases().items():
        solution = (rc.evaluate if policy else rc.solve)(model, *policy, ball, data=data, grid=grid)
        solution.save(FOLDER / f"{name}.nc")
        expected[name] = answers(solution)
    (FOLDER / "answers.json").write_text(json.dumps(expected) + "\n")
