"""The set, its radii and its guarantee in a file."""

import copy
import hashlib
from dataclasses import asdict
from typing import Any

import numpy as np

from robust_control.arrays import Array
from robust_control.errors import ModelError
from robust_control.inputs.containers import PerStage
from robust_control.inputs.numbers import is_number, plain
from robust_control.radii import Guarantee, Radii
from robust_control.sets.ambiguity import Ambiguity
from robust_control.sets.ambiguity_set import AmbiguitySet
from robust_control.sets.built_in import BUILT_IN
from robust_control.sets.outcome_arrays import is_sparse
from robust_control.sets.rectangular import SRectangular, split_ambiguity
from robust_control.storage.netcdf import Contents

_SPARSE_PARTS = ("data", "indices", "indptr")


def pack(radii: Radii) -> Contents:
    numbers = {"radii": radii.ambiguity.radii, "radius": radii.shown}
    arrays: dict[str, Array] = {name: np.array(value, dtype=np.float64) for name, value in numbers.items()}
    description = {
        "ball": _describe_ball(radii, arrays),
        "optimistic": radii.ambiguity.optimistic,
        "guarantee": radii.guarantee and {k: v for k, v in asdict(radii.guarantee).items() if k != "bound"},
    }
    return Contents(description, arrays)


def unpack(contents: Contents, own_ball: Any) -> Radii:
    description, arrays = contents
    given = _rebuild_ball(description["ball"], arrays, own_ball)
    ball, norm = split_ambiguity(given)
    if ball is not None and (risk := description["ball"].get("risk")) is not None:
        ball = copy.copy(ball)
        ball.limit_risk = risk
    ambiguity = Ambiguity.of(ball, tuple(map(plain, arrays["radii"])), norm, description["optimistic"])
    guarantee = description["guarantee"] and Guarantee(**description["guarantee"])
    return Radii(given, ambiguity, plain(arrays["radius"]), guarantee)


def _describe_ball(radii: Radii, arrays: dict[str, Array]) -> dict[str, Any] | None:
    """The set's own arrays are added to `arrays`, in the model's order."""
    (ball, norm), fitted = split_ambiguity(radii.ball), radii.ambiguity.fitted or radii.ambiguity.ball
    if ball is None:
        return None
    built_in = BUILT_IN.get(type(ball).__name__) is type(ball)
    settings = (
        {name: value for name, value in ball.settings().items() if value is not None} if built_in else None
    )
    return {
        "name": type(ball).__name__,
        "settings": settings,
        "own": None if built_in else _attributes(ball),
        "norm": None if ball is radii.ball else norm,
        "arrays": {
            name: _pack_array(values, f"set_{name}", arrays) for name, values, _ in fitted.outcome_arrays()
        },
        "risk": fitted.limit_risk,
    }


def _pack_array(values: Any, key: str, arrays: dict[str, Array]) -> Any:
    """Returns its form: None if dense, the shape if sparse, and a list of forms if there is one a stage."""
    if isinstance(values, PerStage):
        return [_pack_array(item, f"{key}{t}", arrays) for t, item in enumerate(values)]
    if not is_sparse(values):
        arrays[key] = values
        return None
    arrays |= {f"{key}_{part}": getattr(values, part) for part in _SPARSE_PARTS}
    return {"shape": values.shape}


def _unpack_array(form: Any, key: str, arrays: dict[str, Array]) -> Any:
    if isinstance(form, list):
        return PerStage(_unpack_array(item, f"{key}{t}", arrays) for t, item in enumerate(form))
    if form is None:
        return arrays[key]
    from scipy import sparse

    return sparse.csr_array(tuple(arrays[f"{key}_{part}"] for part in _SPARSE_PARTS), tuple(form["shape"]))


def _attributes(ball: AmbiguitySet) -> dict[str, str]:
    """The plain settings of a user's own set. Released files record no arrays for a ball."""
    own = vars(ball)
    if ball.has_radius:
        own = {name: value for name, value in own.items() if name not in ("radius", "confidence", "bound")}
    found = {k: repr(plain(value)) for k, value in own.items() if is_number(value) or isinstance(value, str)}
    for name, value in () if ball.has_radius else own.items():
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            found[name] = f"<array {hashlib.sha256(value.astype('<f4').tobytes()).hexdigest()[:8]}>"
    return found


def _rebuild_ball(saved: dict[str, Any] | None, arrays: dict[str, Array], own: Any) -> Any:
    """A radius that was a function comes back as the numbers that it gave."""
    if saved is None:
        return None
    ball, radius = split_ambiguity(own)[0], arrays["radius"]
    held = {
        name: _unpack_array(form, f"set_{name}", arrays) for name, form in saved.get("arrays", {}).items()
    }
    if saved["settings"] is not None:
        ball = BUILT_IN[saved["name"]](**saved["settings"], **held)
    elif ball is None or type(ball).__name__ != saved["name"] or _attributes(ball) != saved["own"]:
        raise ModelError(
            f"The solution used your own ball, {saved['name']} with {saved['own']}. Pass that as ball=."
        )
    elif held:
        ball = ball.with_outcome_arrays(held)
    if ball.has_radius and ball.confidence is None:
        ball = ball.with_radius(None if saved["norm"] is not None and radius.ndim else radius)
    return ball if saved["norm"] is None else SRectangular(ball, saved["norm"])
