"""Standard models. Each uses only the public interface, so any of them can be copied and changed."""

from robust_control.problems.casting import mold_level
from robust_control.problems.energy import battery_arbitrage, wind_energy
from robust_control.problems.selling import asset_selling
from robust_control.problems.stock import inventory
from robust_control.problems.tabular import machine_repair, random_mdp

__all__ = [
    "asset_selling",
    "battery_arbitrage",
    "inventory",
    "machine_repair",
    "mold_level",
    "random_mdp",
    "wind_energy",
]
