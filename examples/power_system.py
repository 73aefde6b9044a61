"""Regions with a reservoir and thermal plants each, joined by lines: the data, and the model of a month."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import robust_control as rc

DISCOUNT = 0.9906  # a month, or 12% a year
SPILL_COST = 0.001


@dataclass(frozen=True)
class System:
    """Energy is in one unit throughout. Nodes beyond the regions are hubs, which only pass it on."""

    capacity: np.ndarray  # of each region's reservoir
    stored: np.ndarray  # at the start
    turbines: np.ndarray  # the most hydro output in a month
    first_inflow: np.ndarray
    inflows: np.ndarray  # (years, months, regions)
    demand: np.ndarray  # (months, regions)
    plants: pd.DataFrame  # region, LB, UB and OBJ, the cost of a unit
    tiers: pd.DataFrame  # of unmet demand: DEPTH, a share of the demand, and OBJ
    lines: np.ndarray  # the most that flows from each node to each other
    line_costs: np.ndarray
    downstream: np.ndarray  # the energy that each region's reservoir gains from a unit that leaves another's


def synthetic_cascade(regions=6, years=60):
    """Reservoirs along one river, with wet winters and dry years that all of them share."""
    rng = np.random.default_rng(0)
    size = rng.uniform(0.6, 1.4, regions)
    season = 1 + 0.6 * np.cos(2 * np.pi * (np.arange(12) - 1) / 12)
    luck = rng.lognormal(0, 0.35, (years, 12, 1)) * rng.lognormal(0, 0.15, (years, 12, regions))
    inflows = 40 * season[:, None] * size * luck
    plants = [(k, 0, 12, cost * size[k]) for k in range(regions) for cost in (30, 70, 160)]
    neighbours = np.eye(regions, k=1) + np.eye(regions, k=-1)
    return System(
        capacity=200 * size,
        stored=80 * size,
        turbines=130 * size,
        first_inflow=inflows[:, 0].mean(axis=0),
        inflows=inflows,
        demand=np.outer(1 + 0.1 * np.cos(2 * np.pi * (np.arange(12) - 7) / 12), np.full(regions, 85.0)),
        plants=pd.DataFrame(plants, columns=["region", "LB", "UB", "OBJ"]),
        tiers=pd.DataFrame({"DEPTH": [0.1, 0.9], "OBJ": [600.0, 2000.0]}),
        lines=30 * neighbours,
        line_costs=0.5 * neighbours,
        downstream=0.4 * np.eye(regions, k=-1),
    )


def read_system(folder):
    """The layout is described in docs/many-states.md. Years with a gap in any region are left out."""

    def read(name, **options):
        return (
            pd.read_csv(Path(folder, f"{name}.csv"), index_col=0, **options).dropna(how="all").astype(float)
        )

    hydro, demand, lines = read("hydro"), read("demand"), read("exchange")
    regions = range(demand.shape[1])
    history = pd.concat({k: read(f"hist_{k}", sep=";") for k in regions}, axis=1).dropna().sort_index()
    if history.empty or history.shape[1] != 12 * len(regions) or len(demand) != 12:
        raise ValueError("demand.csv needs 12 rows, and each hist file 12 months a row, split by semicolons")

    def of_regions(row, column):
        return hydro.loc[[f"{row}_{k}" for k in regions], column].to_numpy()

    return System(
        capacity=of_regions("StoredEnergy", "UB"),
        stored=of_regions("StoredEnergy", "INITIAL"),
        turbines=of_regions("hydro", "UB"),
        first_inflow=of_regions("inflow", "INITIAL"),
        inflows=history.to_numpy().reshape(len(history), len(regions), 12).transpose(0, 2, 1),
        demand=demand.to_numpy(),
        plants=pd.concat(read(f"thermal_{k}").assign(region=k) for k in regions),
        tiers=read("deficit"),
        lines=lines.to_numpy(),
        line_costs=read("exchange_cost").to_numpy(),
        downstream=np.zeros((len(regions), len(regions))),
    )


def planning_problem(system, months):
    """Each month, once its inflows are seen: meet every region's demand at the least cost."""
    regions, nodes = len(system.capacity), len(system.lines)
    plants, tiers, demand = system.plants, system.tiers, system.demand
    source, target = np.nonzero(system.lines)
    # What a unit of each decision adds to each node's supply.
    of_regions = np.eye(nodes, regions)
    of_plants = np.eye(nodes)[:, plants["region"]]
    of_tiers = np.repeat(of_regions, len(tiers), axis=1)
    of_lines = np.eye(nodes)[:, target] - np.eye(nodes)[:, source]
    fuel_costs, line_costs = plants["OBJ"].to_numpy(), system.line_costs[source, target]
    depths, tier_costs = tiers["DEPTH"].to_numpy(), np.tile(tiers["OBJ"], regions)
    through = system.downstream - np.eye(regions)
    most_inflow = 1.25 * np.maximum(system.inflows.max(axis=(0, 1)), system.first_inflow)

    def balance(hydro, thermal, unmet, flow, t):
        supply = of_regions @ hydro + of_plants @ thermal + of_tiers @ unmet + of_lines @ flow
        return supply == of_regions @ demand[t % 12]

    return rc.Problem(
        states={"stored": rc.Interval(0, system.capacity)},
        disturbances={"inflow": rc.Interval(0, most_inflow)},
        recourse={
            "hydro": rc.Interval(0, system.turbines),
            "spill": rc.Interval(0, (system.capacity + most_inflow).sum(), size=regions),
            "thermal": rc.Interval(plants["LB"].to_numpy(), plants["UB"].to_numpy()),
            "unmet": rc.Interval(0, lambda t: np.outer(demand[t % 12], depths).ravel(), size=len(tier_costs)),
            "flow": rc.Interval(0, system.lines[source, target]),
        },
        feasible=balance,
        dynamics=lambda stored, inflow, hydro, spill: stored + inflow + through @ (hydro + spill),
        cost={
            "fuel": lambda thermal: fuel_costs @ thermal,
            "shortage": lambda unmet: tier_costs @ unmet,
            "wear": lambda spill, flow: SPILL_COST * spill.sum() + line_costs @ flow,
        },
        horizon=months,
        discount=DISCOUNT,
        initial={"stored": system.stored},
    )


def inflow_laws(system, months, years=slice(None)):
    """The first month's inflow is known. Each later one is that month's in one of the `years`."""
    later = (system.inflows[years, t % 12] for t in range(1, months))
    return rc.PerStage([system.first_inflow[None], *later])
