"""A solution by cutting planes in a file.

Planes are kept in the user's own units, as functions of the state and the actions, so that they do not
depend on how a release writes its programs.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robust_control.arrays import Array, Floats, offsets
from robust_control.cuts.chain import Stage
from robust_control.cuts.look_ahead import CutLookAhead, CutValues
from robust_control.cuts.nature import corners
from robust_control.errors import ModelError
from robust_control.functions.model import FrozenModel
from robust_control.sets.ambiguity import Ambiguity
from robust_control.storage import parameter_file, signature
from robust_control.storage.law_file import pack_laws, unpack_laws
from robust_control.storage.netcdf import Contents

_PROBES = 12  # at each stage


def pack(look: CutLookAhead, values: CutValues) -> Contents:
    chain, knowledge = values.chain, values.knowledge
    pairs = list(zip(chain.stages, knowledge.outlooks, strict=True))
    lists = {
        "cuts": [
            chain.cost_unit * _in_positions(stage, own.cuts.levels, own.cuts.slopes) for stage, own in pairs
        ],
        "anchors": [own.cuts.notes for _, own in pairs],
        "walls": [_in_positions(stage, own.walls.levels, own.walls.slopes) for stage, own in pairs],
        "added": [
            np.column_stack([n.origins, n.added.reshape(-1, len(n.spaces))]) for n in knowledge.natures
        ],
    }
    probes = _choose_probes(values)
    arrays: dict[str, Array] = {name: np.concatenate(parts) for name, parts in lists.items()}
    arrays |= {"probes": probes, "probed_costs": _probed_costs(values, probes)}
    arrays |= {f"model_{name}": found for name, found in _behaviour(values, probes).items()}
    description = {
        "model": signature.problem_outline(look.problem),
        "laws": pack_laws(look.laws, arrays),
        "lengths": {name: list(map(len, parts)) for name, parts in lists.items()},
        "faced": knowledge.faced,
        "reasons": [own.reasons for own in knowledge.outlooks],
    }
    return Contents(description, {k: x for k, x in arrays.items() if x.size}) | parameter_file.pack(
        look.problem
    )


def _in_positions(stage: Stage, levels: Floats, slopes: Floats) -> Floats:
    return np.column_stack([levels, slopes @ stage.passing])


def _in_passed(stage: Stage, planes: Floats) -> Floats:
    return np.column_stack([planes[:, 0], stage.passed_slopes(planes[:, 1:])])


def unpack(
    path: Any, contents: Contents, model: FrozenModel, ambiguity: Ambiguity
) -> tuple[CutLookAhead, CutValues]:
    """Refuses a model other than the one that was solved."""
    (description, arrays), flat = contents, model.problem.flat

    def parts(name: str, width: int) -> Sequence[Floats]:
        return np.split(
            arrays.get(name, np.empty((0, width))), offsets(np.array(description["lengths"][name]))[1:-1]
        )

    try:
        laws = unpack_laws(description["laws"], arrays, flat.disturbances)
        values = CutValues.blank(model, laws, ambiguity)
        behaviour = _behaviour(values, arrays["probes"])
    except ModelError as error:
        raise signature.other_model(path, str(error).rstrip(".")) from error
    signature.require_behaviour(path, behaviour, arrays)
    chain, knowledge, width = values.chain, values.knowledge, values.chain.stages[0].passing.shape[1]
    added = parts("added", 1 + len(flat.disturbances))
    for t, (stage, outlook, cuts, anchors, walls) in enumerate(
        zip(
            chain.stages,
            knowledge.outlooks,
            parts("cuts", width + 1),
            parts("anchors", width),
            parts("walls", width + 1),
            strict=True,
        )
    ):
        outlook.cuts.extend(np.column_stack([_in_passed(stage, cuts / chain.cost_unit), anchors]))
        outlook.walls.extend(_in_passed(stage, walls))
        outlook.reasons, own = description["reasons"][t], added[description["faced"][t]]
        knowledge.natures[knowledge.faced[t]] = replace(
            knowledge.nature(t), added=own[:, 1:], origins=own[:, 0].astype(np.int64)
        )
    found, saved = _probed_costs(values, arrays["probes"]), arrays["probed_costs"]
    if not np.allclose(found, saved, rtol=1e-7, atol=1e-6 * chain.cost_unit):
        raise signature.other_model(path, "its conditions do not give the saved values")
    return CutLookAhead(values, laws), values


def _choose_probes(values: CutValues) -> Floats:
    """`(stages, probes, columns)`: positions of cuts or anywhere, a disturbance, and any recourse."""
    rng, flat, found = np.random.default_rng(0), values.chain.problem.flat, []
    count, units = len(flat.states), values.chain.units
    for t, outlook in enumerate(values.knowledge.outlooks):
        positions = rng.choice(outlook.cuts.notes, _PROBES)
        positions[::3, :count] = rng.choice(corners(flat.states), len(positions[::3]))
        points = rng.choice(values.knowledge.nature(t).points, _PROBES)
        points[::4] = rng.choice(corners(flat.disturbances), len(points[::4]))
        recourse = units[positions.shape[1] :] * rng.uniform(-1, 3, (_PROBES, len(flat.recourse)))
        found.append(np.column_stack([positions, points, recourse]))
    return np.array(found)


def _probed_costs(values: CutValues, probes: Floats) -> Floats:
    """The programs' least costs. Only they show a change to an equality, which random points never meet."""
    flat, found = values.chain.problem.flat, []
    for t, own in enumerate(probes):
        desk = values.desk(t)
        positions, points, _ = np.split(
            own, np.cumsum([desk.stage.passing.shape[1], len(flat.disturbances)]), axis=1
        )
        found += [desk.respond(positions, points).values, desk.act(positions[:, : len(flat.states)]).values]
    return values.chain.cost_unit * np.concatenate(found)


def _behaviour(values: CutValues, probes: Floats) -> dict[str, Floats]:
    problem, flat = values.chain.problem, values.chain.problem.flat
    names = [*flat.states, *(flat.actions if problem.actions else ()), *flat.disturbances, *flat.recourse]
    found: dict[str, list[Any]] = defaultdict(list)
    for t, own in enumerate(probes):
        for seen in (dict(zip(names, probe, strict=True)) for probe in own[:3]):
            early, late = (values.reader.plainly(part, t, seen) for part in ("acting", "responding"))
            found["payoff"].append([early.terms.sum() + late.terms.sum()])
            found["dynamics"].append(late.following)
            found["actions"] += [[0.0], early.ends, late.ends]
            found["terminal"].append([values.reader.plainly("ending", len(probes), seen).terms.sum()])
    found["initial"] = list(map(np.ravel, values.chain.initial))
    found["parameters"] = [np.zeros(1), *map(np.ravel, signature.numeric_parameters(problem).values())]
    return {name: np.concatenate(parts).astype(np.float64) for name, parts in found.items()}
