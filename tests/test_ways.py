"""Every way of calling a function gives what Python gives, on generated functions."""

import enum
import functools
import math
import random

import numpy as np
import pytest
import xarray as xr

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
          "({n} if x > 0.25 else {n} if 0 >= x else {n})", "({n} if x > 0 else {n} if 0.3 >= x else {n})",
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
    return FrozenModel(problem).steps.whole.payoff.function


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
    low, high, whole = trace.bounds[0]
    assert all(low <= each <= high and (each.is_integer() or not whole) for each in out[0, answered]), text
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
        for threshold in range(40):
            if x > threshold / 2:
                total += (x - threshold / 2) * (1 + threshold)
        return total

    assert len(write_program(prepared(tariff).trace(0)).source.lines) < 250


def share_traced(function):
    """Checks every way against Python, and gives the share of the calls that the program answers."""
    ready, nothing = prepared(function), np.zeros((len(STATES), 1))  # before Python fills any cache
    calls, out = Calls.of_points(STATES, nothing, nothing), np.empty((1, len(STATES)))
    traces, expected = [ready.trace(t) for t in (0, 1)], python_says(function)
    assert ready.answers(0, calls)[0] == pytest.approx(expected, rel=1e-12, nan_ok=True)
    write_program(traces[-1]).on_arrays(calls, out)
    answered = ~np.isnan(out[0])
    assert out[0, answered] == pytest.approx(expected[answered], rel=1e-12)
    return answered.mean()


def oldest_first(v, demand):
    v = v.copy()
    for age in range(len(v)):
        used = min(v[age], demand)
        v[age] -= used
        demand -= used
    return v


def shifted(v, order):
    moved = np.zeros_like(v)
    moved[:-1], moved[-1] = v[1:], order  # whole numbers truncate the order
    moved[moved > 30] = 30
    moved += 1
    return moved


VECTOR_CODE = [
    "np.append(v[1:], x)", "np.concatenate(([x], v[::-1]))", "np.roll(v, 1)", "np.r_[0, v, x]",
    "np.diff(np.maximum(np.cumsum(v) - x, 0), prepend=0)", "np.insert(v, 0, x)", "np.pad(v, (1, 0))",
    "[sum(v), v.sum(), v[:0].sum(), v.mean(), max(v), min(v), v @ NUMBERS[1:], np.linalg.norm(v)]",
    "np.where(v > 1, v, x)", "[(v > 1).any(), (v > 1).all(), np.count_nonzero(v), np.allclose(v, 3)]",
    "oldest_first(v, x)", "shifted(v, x)", "[*v[1:], x]", "[v[k % 3], v[:k].sum(), v[v > 1].sum()]",
    "np.asarray(v, dtype=float).clip(0, 9).round()", "NUMBERS[np.abs(v).astype(int) % 4]",
]  # fmt: skip


@pytest.mark.parametrize("entries", ["[x, n, k]", "[n, k, 3]"])
@pytest.mark.parametrize("code", VECTOR_CODE)
def test_vectors_are_traced(code, entries):
    text = f"sum((place + 1.5) * each for place, each in enumerate((lambda v: {code})(np.array({entries}))))"
    assert share_traced(eval(f"lambda n, k, x, flag: {text}")) == 1


class Mode(enum.IntEnum):
    OFF = 0
    ON = 1


ROWS, LONG, MODES = [[0.5, 1], [2, 3], [4, 5], [6, 7]], tuple(range(0, 3000, 3)), [Mode.OFF, Mode.ON] * 2
RAGGED, REMEMBERED = [1, [2, 3]], {}
CUBE = xr.DataArray(NUMBERS, dims="place")


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def remembered(k):
    if k not in REMEMBERED:
        REMEMBERED[k] = 2.5 * k
    return REMEMBERED[k]


def validated(x):
    if not isinstance(x, float):
        raise TypeError(f"not {type(x)}")
    if x < -5:
        raise ValueError(f"{x:.1f} is too low")
    return float(x)


def halvings(x):
    count = 0
    while x > 0.1:
        x, count = x / 2, count + 1
    return count


def written(x, k):
    first, second = np.array([0.0, 1.0]), NUMBERS.copy()
    first[0], second[k] = x, 0
    second *= x
    return first @ second[2:]


@pytest.mark.parametrize(
    "code",
    [
        "sum(ROWS[k] + [1]) + len(ROWS[k] * 2) + ROWS[k][flag]",
        "LONG[10 * n + k] + LONG[flag] + RAGGED[0]",
        "5 * (MODES[k] is Mode.ON)",
        "sum(LONG[n + 3 : n + 5])",
        "(1 if x > 0 else 2) * (3 if remembered(k) * 1 > 6 else 1)",
        "fibonacci(k + 20) * x",
        "validated(x)",
        "halvings(x)",
        "written(x, k)",
        "float(CUBE[int(1.0)] * 2.0) * x",
        "np.digitize(x, [0, 2.5]) + np.interp(x, [0, 1], [1, 2], left=7, right=9) + np.heaviside(x, 0.5)",
        "np.int64(x) + int(x) + np.floor(x).astype(int) + math.isclose(x, 0.25) + math.hypot(x, n, k)",
        "np.maximum(x, 0).ndim + x",
    ],
)
def test_usual_code_is_traced(code):
    assert share_traced(eval(f"lambda n, k, x, flag: {code}")) == 1


def aliased(n):
    more = n
    more += 5 * (n == 33)
    return more - n


@pytest.mark.parametrize("code", ["aliased(n)", "np.any([n == 33, x > 9])", "np.allclose(n, 33)"])
def test_arrays_answer_rightly_or_not_at_all(code):
    function, nothing = eval(f"lambda n, k, x, flag: {code}"), np.zeros((len(STATES), 1))
    out = np.empty((1, len(STATES)))
    try:
        prepared(function).on_arrays(0, Calls.of_points(STATES, nothing, nothing), out)
    except Exception as error:
        assert isinstance(error.__cause__, TypeError) and "np." in code
    else:
        assert out[0] == pytest.approx(python_says(function))


def test_stages_share_a_large_table():
    table = np.arange(71 * 100).reshape(71, 100)
    ready = prepared(lambda n, k, t: table[n, k] * t)
    assert ready.trace(0).graph.tables[0] is ready.trace(1).graph.tables[0]
