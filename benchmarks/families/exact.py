"""Families whose answer is a closed form, a Riccati recursion or a mathematical program."""

import numpy as np
from scipy import optimize, stats

import robust_control as rc
from benchmarks.families.case import Case, draw_ball, draw_criterion
from benchmarks.hard_models import function_of
from benchmarks.references import least, on_samples


def growth(rng, criterion, ball=None, initial=True, samples=60):
    """Brock and Mirman's economy, where the value is linear in the logarithm of output."""
    power, criterion, ball = rng.uniform(0.25, 0.6), draw_criterion(rng, criterion), draw_ball(rng, ball)
    shocks = np.exp(rng.normal(0, rng.uniform(0.1, 0.3), samples).clip(-1, 1))
    low, high, start = 1e-4, rng.uniform(16, 30), rng.uniform(0.05, 2)
    problem = rc.Problem(
        states={"output": rc.Interval(low, high)},
        actions={"saved": rc.Interval(0.02, 0.98)},
        disturbances={"shock": rc.Interval(0.3, 3)},
        dynamics=lambda output, saved, shock: shock * (saved * output) ** power,
        reward=lambda output, saved: np.log((1 - saved) * output),
        initial=start if initial else None,
        **criterion,
    )

    def answer(fineness):
        discount, luck = criterion.get("discount", 1), -on_samples(ball, shocks).worst(-np.log(shocks))
        saved = power * discount
        slope = 1 / (1 - saved)
        each = np.log(1 - saved) + discount * slope * (power * np.log(saved) + luck)
        uniform = (high * np.log(high) - low * np.log(low)) / (high - low) - 1
        return (
            each if discount == 1 else each / (1 - discount) + slope * (np.log(start) if initial else uniform)
        )

    return Case(problem, shocks, ball, answer)


def portfolio(rng, ball=None):
    """Spend a share of wealth, and risk a share of the rest. The value is a multiple of a power of wealth."""
    power, horizon, start = rng.uniform(0.2, 0.6), int(rng.integers(3, 7)), rng.uniform(1, 5)
    returns, ball = np.exp(rng.normal(0.06, 0.3, 30).clip(-0.6, 0.6)), draw_ball(rng, ball)
    problem = rc.Problem(
        states={"wealth": rc.Interval(0, start * 1.9**horizon)},
        actions={"spent": rc.Interval(0, 1), "risked": rc.Interval(0, 1)},
        disturbances={"gross": rc.Interval(0.5, 1.9)},
        dynamics=lambda wealth, spent, risked, gross: wealth * (1 - spent) * (1 + risked * (gross - 1)),
        reward=lambda wealth, spent: (spent * wealth) ** power,
        terminal=lambda wealth: wealth**power,
        horizon=horizon,
        discount=0.95,
        initial=start,
        outside="clip",
    )

    def answer(fineness):
        worst = on_samples(ball, returns).worst
        gain, multiple = -least(lambda risked: worst(-((1 + risked * (returns - 1)) ** power)), 0.0, 1.0), 1
        for _ in range(horizon):
            multiple = (1 + (0.95 * gain * multiple) ** (1 / (1 - power))) ** (1 - power)
        return multiple * start**power

    return Case(problem, returns, ball, answer)


def regulator(rng, criterion, states, actions=1, noises=1, given_rule=False):
    """Linear dynamics with dense random matrices, and a quadratic cost. The box is never reached."""
    criterion = draw_criterion(rng, criterion)
    moves, entries = rng.normal(size=(states, states)), rng.normal(size=(states, actions))
    moves *= rng.uniform(0.5, 0.8) / np.linalg.norm(moves, 2)
    entries /= np.linalg.norm(entries, axis=0)
    mixing, weights = rng.uniform(-1, 1, (states, noises)), rng.uniform(0.3, 2, states)
    noise, effort = rng.uniform(-0.6, 0.6, (16, noises)), rng.uniform(0.2, 2)
    noise -= noise.mean(axis=0)
    start, wide, given = rng.uniform(-1, 1, states), rng.uniform(6, 15), 0.3 * entries.T @ moves
    xs, us, ws = (
        [f"{letter}{k}" for k in range(n)] for letter, n in zip("xuw", (states, actions, noises), strict=True)
    )
    rows = np.hstack([moves, entries, mixing]).tolist()
    prices = [*weights.tolist(), *[effort] * actions]

    def dot(row, values):
        return sum(a * b for a, b in zip(row, values, strict=True))

    problem = rc.Problem(
        states=dict.fromkeys(xs, rc.Interval(-wide, 1.3 * wide)),
        actions=dict.fromkeys(us, rc.Interval(-wide, wide)),
        disturbances=dict.fromkeys(ws, rc.Interval(-1.2, 1.2)),
        dynamics=function_of(xs + us + ws, lambda values, _: tuple(dot(row, values) for row in rows)),
        cost=function_of(xs + us, lambda values, _: dot(prices, [each**2 for each in values])),
        initial=dict(zip(xs, start, strict=True)),
        outside="clip",
        **criterion,
    )

    def answer(fineness):
        discount, shocks = criterion.get("discount", 1), noise @ mixing.T
        form, constant = np.zeros((states, states)), 0.0
        for _ in range(criterion.get("horizon", 1000)):
            each, future = np.mean((shocks @ form * shocks).sum(axis=1)), discount * form
            best = np.linalg.solve(
                effort * np.eye(actions) + entries.T @ future @ entries, entries.T @ future @ moves
            )
            gain = given if given_rule else best
            closed, constant = moves - entries @ gain, discount * (constant + each)
            form = np.diag(weights) + effort * gain.T @ gain + closed.T @ future @ closed
        return each if criterion.get("average") else start @ form @ start + constant

    feedback = (-given[0]).tolist()
    rule = function_of(xs, lambda values, _: dot(feedback, values)) if given_rule else None
    return Case(problem, noise, None, answer, rule)


def job_search(rng, ball=None):
    """Accept a wage for ever, or wait for another offer. The reservation wage solves one equation."""
    discount, benefit, top = rng.uniform(0.85, 0.97), rng.uniform(5, 25), rng.uniform(80, 200)
    law, ball = stats.beta(rng.uniform(1, 3), rng.uniform(4, 9), scale=top), draw_ball(rng, ball)
    problem = rc.Problem(
        states={"wage": rc.Interval(0, top), "employed": rc.Finite([0, 1])},
        actions={"accept": rc.Finite([0, 1])},
        disturbances={"offer": rc.Interval(0, top)},
        dynamics=lambda wage, employed, accept, offer: (wage, 1) if employed or accept else (offer, 0),
        reward=lambda wage, employed, accept: wage if employed or accept else benefit,
        discount=discount,
        initial={"wage": 0, "employed": 0},
    )

    def answer(fineness):
        offers = law.ppf((np.arange(8000 * fineness) + 0.5) / (8000 * fineness))
        worst = on_samples(ball, offers).worst
        return optimize.brentq(
            lambda value: benefit - discount * worst(-np.maximum(offers / (1 - discount), value)) - value,
            0,
            top / (1 - discount),
        )

    return Case(problem, law, ball, answer)


def harvest_contract(rng, ball=None):
    """Plant once, against a random yield and a correlated price, with many samples of both."""
    normal, ball = rng.normal(size=(2, 8000)), draw_ball(rng, ball)
    crop, spot = np.exp(0.25 * normal[0]).clip(0, 3), np.exp(0.5 * normal[1] - 0.4 * normal[0]).clip(0, 30)
    promised, seed, top = rng.uniform(20, 60), rng.uniform(0.15, 0.5), rng.uniform(200, 2000)

    def cost(area, crop, spot):
        return seed * area + 3 * spot * np.maximum(promised - area * crop, 0)

    problem = rc.Problem(
        states=rc.Finite([0]),
        actions={"area": rc.Interval(0, top)},
        disturbances={"crop": rc.Interval(0, 3), "spot": rc.Interval(0, 30)},
        dynamics=lambda: 0,
        cost=cost,
        horizon=1,
    )
    worst = on_samples(ball, crop).worst
    return Case(
        problem,
        {"crop": crop, "spot": spot},
        ball,
        lambda fineness: least(lambda area: worst(cost(area, crop, spot)), 0.0, top, 40),
    )


def workforce(rng):
    """Known demand, met by making and by hiring or firing: a linear program."""
    horizon = int(rng.integers(4, 9))
    demand, (wage, change, holding) = rng.uniform(10, 60, horizon), rng.uniform([1, 1, 0.3], [3, 4, 1.5])
    staff, stock = rng.uniform(20, 40), rng.uniform(0, 20)
    problem = rc.Problem(
        states={"stock": rc.Interval(0, 150), "staff": rc.Interval(0, 80)},
        actions={"made": rc.Interval(0, lambda staff: staff), "kept": rc.Interval(0, 80)},
        disturbances=rc.Finite([0]),
        dynamics=lambda stock, made, kept, t: (min(max(stock + made - demand[t], 0), 150), kept),
        cost=lambda stock, staff, made, kept, t: (
            wage * staff
            + change * abs(kept - staff)
            + holding * stock
            + 12 * max(demand[t] - stock - made, 0)
        ),
        horizon=horizon,
        initial={"stock": stock, "staff": staff},
    )

    def answer(fineness):
        # The columns: made, bought in, hired, fired. Stock and staff are their running sums.
        so_far, before, none = np.tri(horizon), np.tri(horizon, k=-1), np.zeros((horizon, horizon))
        held, paid = holding * before.sum(axis=0), wage * before.sum(axis=0)
        program = optimize.linprog(
            np.concatenate([held, held + 12, change + paid, change - paid]),
            np.block(
                [
                    [-so_far, -so_far, none, none],
                    [so_far, so_far, none, none],
                    [np.eye(horizon), none, -before, before],
                ]
            ),
            np.concatenate([stock - demand.cumsum(), 150 - stock + demand.cumsum(), np.full(horizon, staff)]),
        )
        return program.fun + horizon * (wage * staff + holding * stock) - held @ demand

    return Case(problem, [0], None, answer)


def boiler(rng):
    """A boiler with a least output and a cost of starting fills a tank: a mixed-integer program."""
    horizon = int(rng.integers(8, 15))
    demand, price = rng.uniform(1, 5, horizon), rng.uniform(1, 4, horizon)
    lowest, highest, tank, ignition = rng.uniform([2.5, 6, 9, 3], [4, 9, 16, 12])
    first = rng.uniform(0, 3)
    problem = rc.Problem(
        states={"heat": rc.Interval(0, tank), "was_on": rc.Finite([0, 1])},
        actions={"on": rc.Finite([0, 1]), "output": rc.Interval(lowest, highest)},
        disturbances=rc.Finite([0]),
        dynamics=lambda heat, on, output, t: (min(max(heat + on * output - demand[t], 0), tank), on),
        cost=lambda heat, was_on, on, output, t: (
            on * (price[t] * output + ignition * (1 - was_on)) + 15 * max(demand[t] - heat - on * output, 0)
        ),
        horizon=horizon,
        initial={"heat": first, "was_on": 0},
    )

    def answer(fineness):
        # The columns: on, started, output, bought in, spilled.
        one, none, so_far, zeros = (
            np.eye(horizon),
            np.zeros((horizon,) * 2),
            np.tri(horizon),
            np.zeros(horizon),
        )
        used = demand.cumsum() - first
        limits = [
            ([none, none, so_far, so_far, -so_far], used, used + tank),
            ([-lowest * one, none, one, none, none], 0, np.inf),
            ([highest * one, none, -one, none, none], 0, np.inf),
            ([np.eye(horizon, k=-1) - one, one, none, none, none], 0, np.inf),
        ]
        return optimize.milp(
            np.concatenate([zeros, zeros + ignition, price, zeros + 15, zeros]),
            constraints=[optimize.LinearConstraint(np.hstack(row), low, high) for row, low, high in limits],
            integrality=np.repeat([1, 0, 0, 0, 0], horizon),
            bounds=optimize.Bounds(0, np.repeat([1, 1, np.inf, np.inf, np.inf], horizon)),
            options={"mip_rel_gap": 0},
        ).fun

    return Case(problem, [0], None, answer)
