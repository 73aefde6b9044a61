"""The solution of a tabular model in a file."""

from typing import Any

import numpy as np

from robust_control.arrays import offsets
from robust_control.bellman.criteria import Values
from robust_control.bellman.stage import Mix
from robust_control.storage import signature
from robust_control.storage.netcdf import Contents
from robust_control.tabular.mdp import TabularMDP


def pack(mdp: TabularMDP, values: Values) -> Contents:
    arrays = {
        "relative": np.array(values.relative),
        "levels": np.array(values.levels),
        "policy_bounds": offsets(np.array([len(mix.rows) for mix in values.mixes])),
        "policy_rows": np.concatenate([mix.rows for mix in values.mixes]),
        "policy_shares": np.concatenate([mix.shares for mix in values.mixes]),
        **{f"model_{name}": array for name, array in signature.tabular_behaviour(mdp).items()},
    }
    return Contents({"model": signature.tabular_outline(mdp), "gain": values.gain}, arrays)


def unpack(path: Any, contents: Contents, mdp: TabularMDP) -> Values:
    """Refuses a model other than the one that was solved."""
    description, arrays = contents
    signature.require_outline(path, signature.tabular_outline(mdp), description["model"])
    signature.require_behaviour(path, signature.tabular_behaviour(mdp), arrays)
    cuts = arrays["policy_bounds"][1:-1]
    mixes = list(map(Mix, np.split(arrays["policy_rows"], cuts), np.split(arrays["policy_shares"], cuts)))
    figures = description["error_bound"], description["sweeps"], description["gain"]
    return Values(list(arrays["relative"]), arrays["levels"].tolist(), mixes, *figures)
