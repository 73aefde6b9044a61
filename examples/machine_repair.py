"""When to repair a machine whose transition probabilities are in doubt, with separate and shared budgets."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import robust_control as rc

mdp, ball = rc.problems.machine_repair(), rc.TotalVariation(0.3)
sets = {"plain": None, "(s,a)-rectangular": ball, "s-rectangular": rc.SRectangular(ball, norm=1)}
solutions = {name: rc.solve(mdp, each) for name, each in sets.items()}

print("Probability of a repair in each state")
print(
    pd.DataFrame(
        {name: each.action_probabilities(np.arange(10))[:, 1] for name, each in solutions.items()}
    ).T.round(2)
)
print("\nObjective of each policy (rows) against each adversary (columns)")
table = {
    column: {row: rc.evaluate(mdp, policy, each).objective for row, policy in solutions.items()}
    for column, each in sets.items()
}
print(pd.DataFrame(table).round(4))
print(
    "\nThe (s,a) radius that matches the shared budget is "
    f"{rc.matching_radius(mdp, sets['s-rectangular']):.4f}"
)

left, middle, right = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")[1]
rc.plot.value(solutions, ax=left)
rc.plot.policy(solutions["s-rectangular"], ax=middle)
rc.plot.worst_case(solutions["s-rectangular"], 5, ax=right)
plt.savefig("machine_repair.png", dpi=110)
print("Saved machine_repair.png")
