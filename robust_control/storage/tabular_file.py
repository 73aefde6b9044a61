"""The solution of a tabular model in a file."""

from contextlib import suppress
from typing import Any

import numpy as np

from robust_control.arrays import offsets
from robust_control.bellman.criteria import Values
from robust_control.bellman.stage import Mix
from robust_control.errors import ModelError
from robust_control.storage import signature
from robust_control.storage.netcdf import Contents
from robust_control.tabular.mdp import TabularMDP
from robust_control.tabular.version_1 import as_saved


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


def _require_same(path: Any, contents: Contents, mdp: TabularMDP) -> None:
    signature.require_outline(path, signature.tabular_outline(mdp), contents.description["model"])
    signature.require_behaviour(path, signature.tabular_behaviour(mdp), contents.arrays)


def solved_model(path: Any, contents: Contents, mdp: TabularMDP) -> TabularMDP:
    """The model as it was read for the solve. Another model is refused."""
    description, arrays = contents
    if description["version"] == 1 and "model_positions" in arrays:
        outline = description["model"]
        with suppress(ModelError):  # the user may have brought the script up to date
            earlier = as_saved(mdp, outline["states"], outline["actions"], arrays["model_positions"])
            _require_same(path, contents, earlier)
            return earlier
    _require_same(path, contents, mdp)
    return mdp


def unpack(contents: Contents) -> Values:
    description, arrays = contents
    cuts = arrays["policy_bounds"][1:-1]
    mixes = list(map(Mix, np.split(arrays["policy_rows"], cuts), np.split(arrays["policy_shares"], cuts)))
    figures = description["error_bound"], description["sweeps"], description["gain"]
    return Values(list(arrays["relative"]), arrays["levels"].tolist(), mixes, *figures)
