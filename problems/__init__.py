"""Standard models. Each uses only the public interface, so any of them can be copied and changed."""

from robust_control.problems.casting import mold_level
from robust_control.problems.energy import battery_arbitrage, solar_home, wind_energy
from robust_control.problems.hydro import hydro_thermal
from robust_control.problems.perishables import perishable
from robust_control.problems.selling import asset_selling
from robust_control.problems.stock import inventory
from robust_control.problems.tabular import machine_repair, random_mdp

__all__ = [
    "asset_selling",
    "battery_arbitrage",
    "hydro_thermal",
    "inventory",
    "machine_repair",
    "mold_level",
    "perishable",
    "random_mdp",
    "solar_home",
    "wind_energy",
]
