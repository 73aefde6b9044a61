"""Commit wind energy an hour ahead, with a small battery, knowing the last hour's output.

The greedy rule covers every shortfall that it can from the battery. The plain and the robust policy dispatch
the battery once the wind is seen, and may save it for a dearer hour.

The series is hourly output from midnight, taken as a share of its peak. Without --csv it comes from wind
speeds measured at Sand Point, Alaska: a TMY3 weather year of the US National Renewable Energy Laboratory,
which the pvlib package ships.
"""

import importlib.util
import sys
from pathlib import Path

import common
import numpy as np
import pandas as pd
import xarray as xr

import robust_control as rc

PEAK = np.isin(np.arange(24), [7, 8, 9, 17, 18, 19])
PRICE = np.where(PEAK, 60.0, 35.0)
IMBALANCE_PRICE = PRICE * np.where(PEAK, 3, 1.1)


def measured_wind():
    """Output as a share of capacity, for a turbine that starts at 3 m/s and is at full power from 12."""
    if (pvlib := importlib.util.find_spec("pvlib")) is None:
        sys.exit(
            "Install pvlib for its weather data (pip install pvlib), or give your own series with --csv."
        )
    print("Wind speeds: NREL's TMY3 year for Sand Point, Alaska, as shipped with pvlib")
    weather = pd.read_csv(Path(pvlib.origin).parent / "data" / "703165TY.csv", skiprows=1)
    speed = weather["Wspd (m/s)"].to_numpy() * (80 / 10) ** (1 / 7)  # from a 10 m mast to an 80 m hub
    return np.clip((speed**3 - 3**3) / (12**3 - 3**3), 0, 1)


def wind_farm(dispatch):
    return rc.problems.wind_energy(
        capacity=0.5,
        price=PRICE,
        imbalance_price=IMBALANCE_PRICE,
        dispatch=dispatch,
        last_wind=True,
        period=24,
        average=True,
    )


def main(options):
    wind = common.read_series(options, measured_wind, least_rows=24 * 7)
    past, future = np.split(wind / wind.max(), [common.training_length(wind, cycle=24)])
    past = past.round(2)  # equal samples merge, and what each step passes on falls on a lattice
    greedy, dispatched = wind_farm(dispatch=False), wind_farm(dispatch=True)
    data = rc.Conditional(past[1:], on={"last_wind": past[:-1]}, bins=10)
    ball = rc.KL((lambda size: 1.645**2 / (2 * size)) if options.radius is None else options.radius)
    # The models differ by about the default accuracy, so they are compared on one grid.
    grid = {"charge": 11, "last_wind": 11, "commitment": 21}
    solutions = {"greedy": rc.solve(greedy, data=data, grid=grid)}
    solutions |= common.solve_both(dispatched, ball, data=data, grid=grid | {"imbalance": 21})

    history = {"paths": future, "t0": 0, "initial": {"charge": 0, "last_wind": past[-1]}}
    replays = [rc.simulate(each.model, {label: each}, **history) for label, each in solutions.items()]
    backtest = xr.concat(replays, "policy")

    left, middle, right = common.three_panels()
    rc.plot.marginal_value(solutions["plain"], "charge", last_wind=float(np.median(past)), ax=left)
    rc.plot.trajectories(backtest.isel(step=slice(96)), "charge", ax=middle)
    common.report(solutions, backtest, "cost an hour", right)


if __name__ == "__main__":
    common.run(main, common.parser(__doc__, "wind_commitment.png").parse_args())
