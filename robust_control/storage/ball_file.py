"""The ball, its radii and its guarantee in a file."""

from dataclasses import asdict
from typing import Any

import numpy as np

from robust_control.arrays import Array
from robust_control.errors import ModelError
from robust_control.inputs.numbers import is_number, plain
from robust_control.radii import Guarantee, Radii
from robust_control.sets import divergences, transport
from robust_control.sets.ambiguity import Ambiguity
from robust_control.sets.base import Ball
from robust_control.sets.rectangular import SRectangular, split_ambiguity
from robust_control.storage.netcdf import Contents

_BALLS: dict[str, Any] = {
    ball.__name__: ball
    for ball in (
        transport.Wasserstein,
        transport.Prokhorov,
        transport.BoundedLipschitz,
        transport.TotalVariation,
        divergences.KL,
        divergences.Burg,
        divergences.Hellinger,
        divergences.PearsonChiSquared,
        divergences.NeymanChiSquared,
    )
}


def pack(radii: Radii) -> Contents:
    description = {
        "ball": _describe_ball(radii.ball),
        "optimistic": radii.ambiguity.optimistic,
        "guarantee": radii.guarantee and {k: v for k, v in asdict(radii.guarantee).items() if k != "bound"},
    }
    arrays = {"radii": radii.ambiguity.radii, "radius": radii.shown}
    return Contents(description, {name: np.array(value, dtype=np.float64) for name, value in arrays.items()})


def unpack(contents: Contents, own_ball: Any) -> Radii:
    description, arrays = contents
    given = _rebuild_ball(description["ball"], arrays["radius"], own_ball)
    ball, norm = split_ambiguity(given)
    ambiguity = Ambiguity.of(ball, tuple(map(plain, arrays["radii"])), norm, description["optimistic"])
    guarantee = description["guarantee"] and Guarantee(**description["guarantee"])
    return Radii(given, ambiguity, plain(arrays["radius"]), guarantee)


def _describe_ball(given: Any) -> dict[str, Any] | None:
    ball, norm = split_ambiguity(given)
    if ball is None:
        return None
    built_in = _BALLS.get(type(ball).__name__) is type(ball)
    settings = (
        {name: value for name, value in ball.settings().items() if value is not None} if built_in else None
    )
    return {
        "name": type(ball).__name__,
        "settings": settings,
        "own": None if built_in else _attributes(ball),
        "norm": None if ball is given else norm,
    }


def _attributes(ball: Ball) -> dict[str, str]:
    """The plain settings of a user's own ball."""
    own = {name: value for name, value in vars(ball).items() if name not in ("radius", "confidence", "bound")}
    return {
        name: repr(plain(value)) for name, value in own.items() if is_number(value) or isinstance(value, str)
    }


def _rebuild_ball(saved: dict[str, Any] | None, radius: Array, own: Any) -> Any:
    """A radius that was a function comes back as the numbers that it gave."""
    if saved is None:
        return None
    ball: Ball | None = split_ambiguity(own)[0]
    if saved["settings"] is not None:
        ball = _BALLS[saved["name"]](**saved["settings"])
    elif ball is None or type(ball).__name__ != saved["name"] or _attributes(ball) != saved["own"]:
        raise ModelError(
            f"The solution used your own ball, {saved['name']} with {saved['own']}. Pass that as ball=."
        )
    if ball.confidence is None:
        ball = ball.with_radius(None if saved["norm"] is not None and radius.ndim else radius)
    return ball if saved["norm"] is None else SRectangular(ball, saved["norm"])
