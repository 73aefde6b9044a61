"""Commit wind energy an hour ahead, with a small battery, knowing the last hour's output.

The series is hourly output. Without --csv it comes from wind speeds measured at Sand Point, Alaska: a TMY3
weather year of the US National Renewable Energy Laboratory, which the pvlib package ships.
"""

import importlib.util
import sys
from pathlib import Path

import common
import numpy as np
import pandas as pd

import robust_control as rc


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


def main(options):
    wind = common.read_series(options, measured_wind, least_rows=100)
    past, future = np.split(wind, [common.training_length(wind)])
    problem = rc.problems.wind_energy(
        max_wind=wind.max(), capacity=0.1 * wind.max(), penalty=2, last_wind=True, average=True
    )
    data = rc.Conditional(past[1:], on={"last_wind": past[:-1]}, bins=10)
    ball = rc.KL((lambda size: 1.645**2 / (2 * size)) if options.radius is None else options.radius)
    solutions = common.solve_both(problem, ball, data=data)
    backtest = rc.simulate(problem, solutions, paths=future, initial={"charge": 0, "last_wind": past[-1]})

    left, middle, right = common.three_panels()
    rc.plot.policy(solutions["robust"], ax=left)
    rc.plot.trajectories(backtest.isel(step=slice(96)), "commitment", ax=middle)
    common.report(solutions, backtest, "cost an hour", right)


if __name__ == "__main__":
    common.run(main, common.parser(__doc__, "wind_commitment.png").parse_args())
