"""Models on which an even grid is far off. Each gives a problem, its data and its true objective."""

import numpy as np
from scipy import linalg, stats

import robust_control as rc

PAST_DEMAND = np.random.default_rng(0).gamma(6, 4, size=100)


def function_of(names, body):
    """`body` takes the variables as one tuple, however many there are."""
    return lambda **values: body(tuple(values[name] for name in names), values)


def wide_shop(top, initial=0):
    """With lost sales and no lead time, a base stock is best, and is a quantile of the demand."""
    problem = rc.Problem(
        states={"stock": rc.Interval(0, top)},
        actions={"order": rc.Interval(0, lambda stock: top - stock)},
        disturbances={"demand": rc.Interval(0, 100)},
        dynamics=lambda stock, order, demand: max(stock + order - demand, 0),
        cost=lambda stock, order, demand: 2 * order + 0.5 * stock + 8 * max(demand - stock - order, 0),
        discount=0.95,
        initial=initial,
    )
    gaps = PAST_DEMAND[:, None] - PAST_DEMAND
    daily = 2 * PAST_DEMAND + (0.95 * (0.5 - 2) * gaps.clip(0) + 8 * (-gaps).clip(0)).mean(axis=1)
    return problem, PAST_DEMAND, daily.min() / 0.05


def linear_quadratic(size, spread=0.5, discount=0.95, samples=20):
    """A chain of leaky integrators. The action and the noise enter the first."""
    names = [f"x{k}" for k in range(size)]
    noise = spread * stats.norm.ppf((np.arange(samples) + 0.5) / samples)
    problem = rc.Problem(
        states=dict.fromkeys(names, rc.Interval(-5, 5)),
        actions={"push": rc.Interval(-5, 5)},
        disturbances={"noise": rc.Interval(-3, 3)},
        dynamics=function_of(
            names,
            lambda x, v: (
                0.9 * x[0] + v["push"] + v["noise"],
                *(0.7 * x[k] + 0.3 * x[k - 1] for k in range(1, size)),
            ),
        ),
        cost=function_of(names, lambda x, v: sum(each**2 for each in x) + v["push"] ** 2),
        discount=discount,
        initial=dict.fromkeys(names, 0),
        outside="clip",
    )
    moves, entry = np.diag([0.9] + [0.7] * (size - 1)) + 0.3 * np.eye(size, k=-1), np.eye(size, 1)
    root = np.sqrt(discount)
    riccati = linalg.solve_discrete_are(root * moves, root * entry, np.eye(size), np.eye(1))
    return problem, noise, discount / (1 - discount) * riccati[0, 0] * np.mean(noise**2)


def backlog(size, horizon=16, demand=None, shortage=4):
    """An order arrives after `size - 1` stages. A base stock on the total demand until then is best."""
    demand = np.random.default_rng(1).gamma(6, 4, 30).round() if demand is None else demand
    names = ["stock", *(f"due{k}" for k in range(1, size))]

    def cost(stock, demand):
        return max(stock - demand, 0) + shortage * max(demand - stock, 0)

    problem = rc.Problem(
        states={"stock": rc.Interval(-300, 400)} | dict.fromkeys(names[1:], rc.Interval(0, 150)),
        actions={"order": rc.Interval(0, 150)},
        disturbances={"demand": rc.Interval(0, 100)},
        dynamics=function_of(names, lambda x, v: (x[0] + x[1] - v["demand"], *x[2:], v["order"])),
        cost=cost,
        horizon=horizon,
        initial=dict.fromkeys(names, 25),
        outside="clip",
    )
    single, total, expected = np.bincount(demand.astype(int)) / len(demand), np.ones(1), 0.0
    for t in range(horizon):
        total = np.convolve(total, single) if t <= size else total
        gaps = np.arange(1000)[:, None] - np.arange(len(total))
        costs = (gaps.clip(0) + shortage * (-gaps).clip(0)) @ total
        expected += costs[25 * (t + 1)] if t < size else costs.min()
    return problem, demand, expected


def cash(low, high):
    """A fee on every move. The answer is from value iteration on whole numbers, where the data lie."""
    flows = np.random.default_rng(2).normal(0, 4, 40).round()
    problem = rc.Problem(
        states={"cash": rc.Interval(0, 100)},
        actions={"move": rc.Interval(low, high)},
        disturbances={"flow": rc.Interval(-20, 20)},
        dynamics=lambda cash, move, flow: cash + move + flow,
        cost=lambda cash, move, flow: 5 * (move != 0) + 0.01 * cash + max(-cash - move - flow, 0),
        discount=0.95,
        initial=20,
        outside="clip",
    )
    levels, moves, values = np.arange(101), np.arange(low, high + 1), np.zeros(101)
    after = levels[:, None, None] + moves[:, None] + flows.astype(int)
    costs = 5 * (moves != 0) + 0.01 * levels[:, None] + (-after).clip(0).mean(axis=2)
    for _ in range(250):
        values = (costs + 0.95 * values[after.clip(0, 100)].mean(axis=2)).min(axis=1)
    return problem, flows, values[20]


def cake(initial=1.0, discount=0.96):
    problem = rc.Problem(
        states={"cake": rc.Interval(1e-6, 2.5)},
        actions={"eaten": rc.Interval(1e-6, lambda cake: cake)},
        disturbances=rc.Finite([0]),
        dynamics=lambda cake, eaten: cake - eaten,
        reward=lambda eaten: -2 / eaten**0.5,
        discount=discount,
        initial=initial,
        outside="clip",
    )
    return problem, [0], -2 * (1 - discount ** (2 / 3)) ** -1.5 / np.sqrt(initial)


def reservoir():
    """Three stages of 150 units of demand. The inflow is a state, so the release follows it."""
    problem = rc.Problem(
        states={"level": rc.Interval(0, 200), "inflow": rc.Interval(0, 100)},
        actions={"release": rc.Interval(0, lambda level, inflow: min(level + inflow, 150))},
        disturbances={"coming": rc.Interval(0, 100)},
        dynamics=lambda level, inflow, release, coming: (min(level + inflow - release, 200), coming),
        cost=lambda release, t: 50 * (t + 1) * (150 - release),
        horizon=3,
        initial=rc.Empirical({"level": [200] * 3, "inflow": [0, 50, 100]}),
    )
    return problem, [0, 50, 100], 25_000 / 3


def lot_sizing(demands=(90, 120, 80, 70), holding=2, setup=500, top=None):
    """Wagner and Whitin's problem: each order covers some whole stages."""
    top = top or float(np.sum(demands))
    problem = rc.Problem(
        states={"stock": rc.Interval(0, top)},
        actions={
            "order": rc.Interval(
                lambda stock, t: max(demands[t] - stock, 0), lambda stock, t: top - stock + demands[t]
            )
        },
        disturbances=rc.Finite([0]),
        dynamics=lambda stock, order, t: stock + order - demands[t],
        cost=lambda stock, order, t: setup * (order > 1e-9) + holding * (stock + order - demands[t]),
        horizon=len(demands),
        initial=0,
    )
    best = [0.0]
    for last in range(len(demands)):
        carried = [
            sum(holding * (k - first) * demands[k] for k in range(first, last + 1))
            for first in range(last + 1)
        ]
        best.append(min(best[first] + setup + carried[first] for first in range(last + 1)))
    return problem, [0], best[-1]


def battery_with_a_final_charge(penalty="distance", target=5.3, hours=24):
    """Prices are positive, so the answer is that of a linear program."""
    from scipy.optimize import linprog

    prices, efficiency, capacity, power = (
        50 + 30 * np.sin(np.arange(hours) / 2.3) + np.arange(hours) % 5,
        0.92,
        10,
        2.7,
    )
    missed = {
        "distance": lambda charge: abs(charge - target),
        "short": lambda charge: charge < target,
        "off": lambda charge: abs(charge - target) > 1e-6,
    }[penalty]
    problem = rc.Problem(
        states={"charge": rc.Interval(0, capacity)},
        actions={
            "flow": rc.Interval(
                lambda charge: -min(power, charge), lambda charge: min(power, capacity - charge)
            )
        },
        disturbances=rc.Finite([0]),
        dynamics=lambda charge, flow: charge + flow,
        reward=lambda flow, t: -prices[t] * (flow / efficiency if flow > 0 else flow * efficiency),
        terminal=lambda charge: -1e9 * missed(charge),
        horizon=hours,
        initial=2,
    )
    stored = np.hstack([np.tri(hours), -np.tri(hours)])
    program = linprog(
        np.concatenate([prices / efficiency, -prices * efficiency]),
        np.vstack([stored, -stored]),
        np.repeat([capacity - 2, 2], hours),
        stored[-1:],
        [target - 2],
        (0, power),
    )
    return problem, [0], -program.fun


def wear(parts=3, horizon=20):
    """Parts cost 5 a stage once worn past 10, and renewing all of them costs 200. No answer is known."""
    names = [f"part{k}" for k in range(parts)]
    problem = rc.Problem(
        states=dict.fromkeys(names, rc.Interval(0, 100)),
        actions={"renew": rc.Finite([False, True])},
        disturbances={"wear": rc.Interval(0.5, 1.5)},
        dynamics=function_of(names, lambda x, v: tuple(0 if v["renew"] else each + v["wear"] for each in x)),
        cost=function_of(names, lambda x, v: 200 * v["renew"] + sum(5 * (each > 10) for each in x)),
        horizon=horizon,
        initial=dict.fromkeys(names, 0),
        outside="clip",
    )
    return problem, np.random.default_rng(3).uniform(0.5, 1.5, 200), None


def hourly_prices(hours, rng):
    profile = 40 - 10 * np.cos(2 * np.pi * np.arange(168) / 24) - 6 * np.cos(4 * np.pi * np.arange(168) / 24)
    return profile * np.where(np.arange(168) < 120, 1, 0.85), 3 * rng.standard_t(5, hours).clip(-10, 10)


def cycling_battery(profile=None, shocks=None, persistence=0.9, period=168):
    """Charge, the cycles used today, and the price's deviation. No answer is known."""
    if profile is None:
        profile, shocks = hourly_prices(4000, np.random.default_rng(4))
    problem = rc.Problem(
        states={"charge": rc.Interval(0, 4), "used": rc.Interval(0, 6), "deviation": rc.Interval(-80, 80)},
        actions={
            "flow": rc.Interval(
                lambda charge, used: -min(1, charge, 6 - used), lambda charge: min(1, 4 - charge)
            )
        },
        disturbances={"shock": rc.Interval(shocks.min(), shocks.max())},
        dynamics=lambda charge, used, deviation, flow, shock, t: (
            charge + flow,
            0 if t % 24 == 23 else used + max(-flow, 0),
            persistence * deviation + shock,
        ),
        reward=lambda deviation, flow, t: (
            -(profile[t] + deviation) * (flow / 0.95 if flow > 0 else 0.95 * flow)
        ),
        period=period,
        average=True,
        outside="clip",
    )
    return problem, shocks, None


def perishable(days=230):
    """Three days of shelf life, oldest first. The data are a forecast's errors. No answer is known."""
    rng = np.random.default_rng(5)
    forecast = np.resize([18, 19, 20, 22, 28, 36, 17], days) * (1 + 0.15 * np.sin(np.arange(days) / 20))

    def dynamics(old, middle, new, order, error, t):
        short = max(max(forecast[t] + error, 0) - old, 0)
        return max(middle - short, 0), max(new - max(short - middle, 0), 0), order

    def cost(old, middle, new, error, t):
        demand = max(forecast[t] + error, 0)
        return 3 * max(old - demand, 0) + 9 * max(demand - old - middle - new, 0) + 0.3 * (old + middle + new)

    problem = rc.Problem(
        states=dict.fromkeys(("old", "middle", "new"), rc.Interval(0, 80)),
        actions={"order": rc.Interval(0, 80)},
        disturbances={"error": rc.Interval(-40, 50)},
        dynamics=dynamics,
        cost=cost,
        horizon=days,
        initial={"old": 0, "middle": 5, "new": 25},
    )
    return problem, 7 * rng.standard_t(6, 500).clip(-5, 6), None


def lost_sales(demand, lead_time=6, horizon=30):
    """Stock, and each order on its way. No answer is known."""
    names, most = ["stock", *(f"due{k}" for k in range(1, lead_time))], float(np.max(demand))
    problem = rc.Problem(
        states={"stock": rc.Interval(0, 3 * most)} | dict.fromkeys(names[1:], rc.Interval(0, most)),
        actions={"order": rc.Interval(0, most)},
        disturbances={"demand": rc.Interval(0, most)},
        dynamics=function_of(names, lambda x, v: (max(x[0] - v["demand"], 0) + x[1], *x[2:], v["order"])),
        cost=lambda stock, demand: max(stock - demand, 0) + 9 * max(demand - stock, 0),
        **({"horizon": horizon} if horizon else {"average": True}),
        initial=dict.fromkeys(names, float(np.mean(demand))),
        outside="clip",
    )
    return problem, demand, None
