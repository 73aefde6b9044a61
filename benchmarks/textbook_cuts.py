"""Stochastic dual dynamic programming as it is usually written, for a power system: the baseline for cuts.

One path an iteration, one warm-started program for each sample, and every cut kept.
"""

import highspy
import numpy as np

from examples.power_system import DISCOUNT, SPILL_COST


class Month:
    def __init__(self, system, t, inflows):
        self.inflows = inflows[np.argsort(inflows.sum(axis=1))]  # neighbours share much of a basis
        self.highs = highs = highspy.Highs()
        highs.silent()
        highs.setOptionValue("presolve", "off")

        def variables(low, high, cost):
            each = np.broadcast(low, high, cost)
            return np.array([highs.addVariable(*map(float, own)) for own in each])

        plants, tiers, demand = system.plants, system.tiers, system.demand[t % 12]
        regions, (source, target) = len(demand), np.nonzero(system.lines)
        stored = variables(0, system.capacity, 0)
        highs.addVariable(0, highspy.kHighsInf, DISCOUNT)  # the future's cost
        hydro, spill = variables(0, system.turbines, 0), variables(np.zeros(regions), np.inf, SPILL_COST)
        thermal = variables(plants["LB"], plants["UB"], plants["OBJ"])
        flow = variables(0, system.lines[source, target], system.line_costs[source, target])
        for k in range(regions):
            above = [
                system.downstream[k, j] * (hydro[j] + spill[j]) for j in system.downstream[k].nonzero()[0]
            ]
            highs.addConstr(stored[k] + hydro[k] + spill[k] - sum(above) == 0)
        for k in range(len(system.lines)):
            supply = sum(flow[target == k]) - sum(flow[source == k])
            if k < regions:
                unmet = variables(0, demand[k] * tiers["DEPTH"], tiers["OBJ"])
                supply += hydro[k] + sum(thermal[plants["region"] == k]) + sum(unmet)
            highs.addConstr(supply == (demand[k] if k < regions else 0))

    def solve(self, water):
        for row, amount in enumerate(water.tolist()):
            self.highs.changeRowBounds(row, amount, amount)
        self.highs.run()
        if self.highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            self.highs.clearSolver()
            self.highs.run()
        return self.highs.getObjectiveValue(), self.highs.getSolution()

    def add_cut(self, value, slope, stored):
        columns = np.arange(len(slope) + 1, dtype=np.int32)
        self.highs.addRow(
            value - slope @ stored, highspy.kHighsInf, len(columns), columns, np.append(-slope, 1)
        )


def bounds(system, months):
    """The lower bound after each iteration, for ever."""
    rng, regions = np.random.default_rng(0), len(system.capacity)
    laws = [system.first_inflow[None], *(system.inflows[:, t % 12] for t in range(1, months))]
    stages = [Month(system, t, inflows) for t, inflows in enumerate(laws)]
    while True:
        path = [system.stored]
        for stage in stages[:-1]:
            _, solution = stage.solve(path[-1] + rng.choice(stage.inflows))
            path.append(np.array(solution.col_value[:regions]))
        for t in range(months - 1, 0, -1):
            values, slopes = [], []
            for inflow in stages[t].inflows:
                value, solution = stages[t].solve(path[t] + inflow)
                values.append(value)
                slopes.append(solution.row_dual[:regions])
            stages[t - 1].add_cut(np.mean(values), np.mean(slopes, axis=0), path[t])
        yield stages[0].solve(system.stored + system.first_inflow)[0]
