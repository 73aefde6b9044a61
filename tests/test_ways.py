"""Every way of calling a function gives what Python gives, on generated functions."""

import functools
import math
import random

import numpy as np
import pytest

import robust_control as rc
from robust_control.arrays import product
from robust_control.functions.calls import Calls
from robust_control.functions.model import FrozenModel
from robust_control.functions.program import write_program

NUMBERS = np.array([0.5, -2.0, 7.25, 3.0])
SPACES = {
    "n": rc.Integers(-3, 70),
    "k": rc.Integers(0, 3),
    "x": rc.Interval(-2, 5),
    "flag": rc.Finite([False, True]),
}
STATES = product(
    [np.array(each, float) for each in ([-3, 0, 1, 33, 70], range(4), [-2, 0, 0.25, 0.35, 2.5], [0, 1])]
)

# Forms, some with their meaning in plain Python. {n} is a number, {w} a whole one and {b} a boolean.
ARRAY_STYLE = {
    "n": [
        "x", "0.5", "{w}", "({n} + {n})", "({n} * {n})", "({n} - {b})", "abs({n})", "({n} % 1.5)",
        "({n} ** 2)", "(2 ** -k)", "(2.0 ** (n % 7))", "({n} / (k + 1))", "NUMBERS[k]",
        ("np.where({b}, {n}, {n})", "({n} if {b} else {n})", (1, 0, 2)),
        ("np.maximum({n}, {n})", "max({n}, {n})"),
        ("np.clip({n}, -1, 9)", "min(max({n}, -1), 9)"),
        ("np.floor({n})", "math.floor({n})"),
    ],
    "w": ["n", "k", "3", "({b} + {b})", "({w} * {w})", "({w} - {w})", "({w} // 3)", "(3 ** abs(n) % 5)",
          "-{b}", "(n ** 11 % 1000)", "({w} & 6)", "(n >> k)"],
    "b": ["flag", "({n} > {n})", "({w} == {w})", "({b} & {b})", "({b} | {b})", "(0.5 * n <= 1)",
          ("(~{b})", "(not {b})")],
}  # fmt: skip
SCALAR_STYLE = {
    "n": ["max({n}, {n})", "min({n}, 4, {n})", "({n} if {b} else {n})", "round({n}, 1)", "math.sqrt({n})",
          "max(0.0, math.log({n}))", "({n} / {n})", "float({w})",
          "[1.5, 2, 8, 9][k]", "min(2 ** max(n, 0), 1000)"],
    "w": ["round({n})", "int({n})", "math.ceil({n})", "({w} % {w})", "sum(range(k))",
          "{{0: 4, 1: 5}}.get(k, 6)"],
    "b": ["({b} and {b})", "(0 < x <= 2.5)", "(max(x, 0) > 1)", "(math.exp(x) > 2)"],
}  # fmt: skip


def generate(rng, forms, kind, depth):
    """The text of an expression, and of its meaning."""
    form = rng.choice(forms[kind] if depth else [each for each in forms[kind] if "{" not in str(each)])
    text, meaning, *order = (form, form) if isinstance(form, str) else form
    holes = [part[0] for part in text.replace("{{", "").split("{")[1:]]
    parts = [generate(rng, forms, hole, depth - 1) for hole in holes]

    def filled(form, values):
        for hole in "nwb":
            form = form.replace(f"{{{hole}}}", "{}")
        return form.format(*values)

    meanings = [parts[k][1] for k in (order[0] if order else range(len(parts)))]
    return filled(text, [part[0] for part in parts]), filled(meaning, meanings)


def define(text):
    return eval(f"lambda n, k, x, flag: {text}", {"np": np, "math": math, "NUMBERS": NUMBERS})


def as_method(function):
    class Base:
        def cost(self, *values):
            return function(*values)

    class Model(Base):
        def cost(self, n, k, x, flag):
            return super().cost(n, k, x, flag)

    return Model().cost


def decorated(function):
    return functools.wraps(function)(lambda *values, **named: function(*values, **named))


WRAPPERS = [
    lambda function: function,
    lambda function: functools.partial(lambda scale, n, k, x, flag: scale * function(n, k, x, flag), 1),
    lambda function: lambda n, k, x, flag: function(n, k, x, flag),
    as_method,
    decorated,
]


def python_says(function):
    found = []
    for n, k, x, flag in STATES.tolist():
        try:
            found.append(float(function(int(n), int(k), x, bool(flag))))
        except (ValueError, ZeroDivisionError):
            found.append(np.nan)
    return np.array(found)


def prepared(cost):
    nothing = rc.Finite([0])
    problem = rc.Problem(
        states=SPACES, actions=nothing, disturbances=nothing, dynamics=lambda: 0, cost=cost, horizon=1
    )
    return FrozenModel(problem).payoff.function


def check(text, meaning, wrapper, *, on_arrays, compiled):
    expected, function = python_says(define(meaning)), prepared(wrapper(define(text)))
    valid, nothing = np.isfinite(expected), np.zeros((len(STATES), 1))
    calls, out = Calls.of_points(STATES, nothing, nothing), np.empty((1, len(STATES)))
    wanted = pytest.approx(expected[valid], rel=1e-12, abs=1e-12)
    assert function.answers(0, calls.entries(np.flatnonzero(valid)))[0] == wanted, text
    if on_arrays:
        function.on_arrays(0, calls, out)
        assert out[0] == wanted, text
    if (trace := function.trace(0)) is None:
        return 0
    program = write_program(trace)
    for way in [program.on_arrays, *([program.compiled()] if compiled else [])]:
        complete, answered = way(calls, out), ~np.isnan(out[0])
        assert answered.all() or not complete, text
        assert out[0, answered] == pytest.approx(expected[answered], rel=1e-12, abs=1e-12), text
    return answered.mean()


@pytest.mark.parametrize("style", ["array", "scalar"])
def test_generated_functions(style):
    forms = {
        kind: each + (SCALAR_STYLE[kind] if style == "scalar" else []) for kind, each in ARRAY_STYLE.items()
    }
    if style == "scalar":  # np.where works out both sides, and so can raise where `if` does not
        forms["n"] = [form for form in forms["n"] if "np.where" not in str(form)]
    answered = []
    for seed in range(300):
        text, meaning = generate(random.Random(seed), forms, "n", 3)
        wrapper = WRAPPERS[seed % len(WRAPPERS)]
        answered.append(check(text, meaning, wrapper, on_arrays=style == "array", compiled=seed % 23 == 0))
    assert np.mean(answered) > 0.8  # or the comparison would be empty


def test_many_branches_make_a_short_program():
    def tariff(x):
        total = 0.0
        for threshold in range(9):
            if x > threshold / 2:
                total += (x - threshold / 2) * (1 + threshold)
        return total

    assert len(write_program(prepared(tariff).trace(0)).source.lines) < 60
