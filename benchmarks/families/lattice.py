"""Families whose answer comes from a dynamic program on a fine lattice, which often holds the data."""

import numpy as np
from scipy import signal, stats

import robust_control as rc
from benchmarks.families.case import Case, draw_ball, draw_criterion, draw_whole
from benchmarks.references import iterate, least_from_here, on_lattice, on_samples, uniform_mean


def backorders(rng, criterion, ball=None, initial=True, width=200, given_rule=False):
    """A stock with a fixed cost of ordering. The rule, if given, orders up to one level below another."""
    unit, most, criterion = rng.uniform(0.3, 3), 40, draw_criterion(rng, criterion)
    whole, ball = draw_whole(rng, 25, most), draw_ball(rng, ball, unit)
    fixed, price, shortage = unit * rng.uniform(10, 120), rng.uniform(0.5, 2), rng.uniform(4, 15)
    low, high, start = -int(rng.integers(45, 70)), width + int(rng.integers(40)), int(rng.integers(20))
    trigger, target = int(rng.integers(5, 20)) + 0.3, int(rng.integers(30, 60))
    problem = rc.Problem(
        states={"stock": rc.Interval(unit * low, unit * high)},
        actions={"order": rc.Interval(0, lambda stock: unit * high - stock)},
        disturbances={"demand": rc.Interval(0, unit * most)},
        dynamics=lambda stock, order, demand: stock + order - demand,
        cost=lambda stock, order, demand: (
            fixed * (order > 0)
            + price * order
            + max(stock + order - demand, shortage * (demand - stock - order))
        ),
        initial=unit * start if initial else None,
        outside="clip",
        **criterion,
    )

    def answer(fineness):
        step, places = unit / fineness, np.arange((high - low) * fineness + 1)
        nature, stock = on_lattice(ball, whole * fineness, most * fineness, step), unit * low + step * places
        left = stock[:, None] - step * nature.points
        costs, following = np.maximum(left, -shortage * left), (places[:, None] - nature.points).clip(0)

        def backup(future, t):
            after = nature.worst(costs + future[following]) + price * stock
            if given_rule:
                return (
                    np.where(stock < unit * trigger, fixed + after[(target - low) * fineness], after)
                    - price * stock
                )
            return np.minimum(after, fixed + least_from_here(after)) - price * stock

        values = iterate(backup, 0 * stock, **criterion)
        return values[(start - low) * fineness] if initial else uniform_mean(values)

    rule = (lambda stock: unit * target - stock if stock < unit * trigger else 0) if given_rule else None
    return Case(problem, unit * whole, ball, answer, rule)


def joint_orders(rng, criterion, ball=None):
    """Two products with correlated demand share the fixed cost of a delivery. Unmet demand is lost."""
    unit, top, criterion = rng.uniform(0.5, 2), int(rng.integers(45, 60)), draw_criterion(rng, criterion)
    whole, ball = draw_whole(rng, (12, 2), 14) + draw_whole(rng, (12, 1), 8), draw_ball(rng, ball)
    fixed, shortage, high = unit * rng.uniform(10, 40), rng.uniform(5, 12), unit * top
    problem = rc.Problem(
        states=dict.fromkeys(("tea", "rice"), rc.Interval(0, high)),
        actions={
            "more_tea": rc.Interval(0, lambda tea: high - tea),
            "more_rice": rc.Interval(0, lambda rice: high - rice),
        },
        disturbances=dict.fromkeys(("tea_sold", "rice_sold"), rc.Interval(0, 22 * unit)),
        dynamics=lambda tea, rice, more_tea, more_rice, tea_sold, rice_sold: (
            max(tea + more_tea - tea_sold, 0),
            max(rice + more_rice - rice_sold, 0),
        ),
        cost=lambda tea, rice, more_tea, more_rice, tea_sold, rice_sold: (
            fixed * (more_tea + more_rice > 0)
            + max(tea + more_tea - tea_sold, shortage * (tea_sold - tea - more_tea))
            + max(rice + more_rice - rice_sold, shortage * (rice_sold - rice - more_rice))
        ),
        initial={"tea": 0, "rice": 3 * unit},
        **criterion,
    )

    def answer(fineness):
        places, worst = np.arange(top * fineness + 1), on_samples(ball, whole).worst
        tea, rice = places[:, None, None] - fineness * whole[:, 0], places[:, None] - fineness * whole[:, 1]
        costs = unit / fineness * (np.maximum(tea, -shortage * tea) + np.maximum(rice, -shortage * rice))

        def backup(future, t):
            after = worst(costs + future[tea.clip(0), rice.clip(0)])
            return np.minimum(after, fixed + least_from_here(least_from_here(after), 1))

        return iterate(backup, np.zeros((len(places),) * 2), **criterion)[0, 3 * fineness]

    return Case(problem, unit * whole, ball, answer)


def irrigation(rng, criterion, ball=None, samples=30, initial=True):
    """Water from a pond is worth its square root, times a price that follows the season."""
    unit, most, criterion = rng.uniform(0.2, 5), 50, draw_criterion(rng, criterion)
    top, prices = int(rng.integers(80, 200)), rng.uniform(0.3, 3, 12)
    whole, ball = draw_whole(rng, samples, most), draw_ball(rng, ball, unit)
    problem = rc.Problem(
        states={"water": rc.Interval(0, unit * top)},
        actions={"used": rc.Interval(0, lambda water: water)},
        disturbances={"rain": rc.Interval(0, unit * most)},
        dynamics=lambda water, used, rain: min(water - used + rain, unit * top),
        reward=lambda used, t: prices[t] * used**0.5,
        initial=unit * 10 if initial else None,
        **criterion,
    )

    def answer(fineness):
        parts = 2 * fineness
        places, nature = (
            np.arange(top * parts + 1),
            on_lattice(ball, whole * parts, most * parts, unit / parts),
        )
        used, following = places[:, None] - places, (places[:, None] + nature.points).clip(max=places[-1])
        costs = np.where(used >= 0, -np.sqrt(used.clip(0) * unit / parts), np.inf)
        values = iterate(
            lambda future, t: (prices[t] * costs + nature.worst(future[following])).min(axis=1),
            0.0 * places,
            **criterion,
        )
        return -(values[10 * parts] if initial else uniform_mean(values))

    return Case(problem, unit * whole, ball, answer)


def put_option(rng, ball=None):
    """The right to sell at the strike, once. The logarithms of the returns lie on a lattice."""
    tick, horizon, ball = rng.uniform(0.004, 0.012), int(rng.integers(5, 16)), draw_ball(rng, ball)
    ticks, strike = rng.normal(0, 6, 40).round().clip(-15, 15).astype(int), rng.uniform(85, 110)
    problem = rc.Problem(
        states={"price": rc.Interval(0, 110 * np.exp(15 * tick * horizon)), "held": rc.Finite([0, 1])},
        actions={"sell": rc.Finite([0, 1])},
        disturbances={"gross": rc.Interval(0.8, 1.25)},
        dynamics=lambda price, held, sell, gross: (price * gross, held * (1 - sell)),
        reward=lambda price, held, sell: held * sell * max(strike - price, 0),
        terminal=lambda price, held: held * max(strike - price, 0),
        horizon=horizon,
        discount=0.99,
        initial={"price": 100, "held": 1},
        outside="clip",
    )

    def answer(fineness):
        places, worst = np.arange(30 * horizon + 1), on_samples(ball, ticks).worst
        sold = (100 * np.exp(tick * (places - 15 * horizon)) - strike).clip(max=0)
        following = (places[:, None] + ticks).clip(0, places[-1])
        values = iterate(lambda future, t: np.minimum(sold, worst(future[following])), sold, horizon, 0.99)
        return -values[15 * horizon]

    return Case(problem, np.exp(tick * ticks), ball, answer)


def _masses(law, step, count):
    """Of the cells around `count` points of a lattice, which starts at the law's lower end."""
    return np.diff(law.cdf(law.support()[0] + step * (np.arange(count + 1) - 0.5)))


def cracks(rng, criterion, initial=True):
    """A crack grows by a known law. Past a limit, each stage costs a fine until the part is changed."""
    criterion, length = draw_criterion(rng, criterion), rng.uniform(5, 50)
    limit, top, fine, renewal = length * 1.5, length * 4, rng.uniform(30, 200), rng.uniform(5, 20)
    law = stats.beta(rng.uniform(2, 3), rng.uniform(4, 9), scale=length)
    problem = rc.Problem(
        states={"crack": rc.Interval(0, top)},
        actions={"work": rc.Finite(["wait", "change"])},
        disturbances={"growth": rc.Interval(0, length)},
        dynamics=lambda crack, work, growth: growth if work == "change" else min(crack + growth, top),
        cost=lambda crack, work: fine * (crack > limit) + renewal * (work == "change"),
        initial=0 if initial else None,
        **criterion,
    )

    def answer(fineness):
        parts = 400 * fineness
        places, masses = np.arange(4 * parts + 1), _masses(law, length / parts, parts + 1)
        fines = fine * np.heaviside(places - 1.5 * parts, 0.5)

        def backup(future, t):
            waiting = signal.correlate(np.pad(future, (0, parts), "edge"), masses, "valid")
            return fines + np.minimum(waiting, renewal + waiting[0])

        values = iterate(backup, 0 * fines, **criterion)
        return values[0] if initial else uniform_mean(values)

    return Case(problem, law, None, answer)


def docking(rng):
    """Steer against noise of a known law, for a prize if the last position is within a narrow window."""
    horizon, window, prize = int(rng.integers(3, 7)), rng.uniform(0.2, 0.6), rng.uniform(5, 20)
    law, wide, start = (
        stats.beta(3, 3, -2 * window, 4 * window),
        int(rng.integers(15, 60)),
        int(rng.integers(2, 6)),
    )
    problem = rc.Problem(
        states={"position": rc.Interval(-wide * window, wide * window)},
        actions={"thrust": rc.Interval(-3 * window, 3 * window)},
        disturbances={"drift": rc.Interval(-2 * window, 2 * window)},
        dynamics=lambda position, thrust, drift: position + thrust + drift,
        reward=lambda thrust: -(thrust**2),
        terminal=lambda position: prize * (abs(position) < window),
        horizon=horizon,
        initial=start * window,
        outside="clip",
    )

    def answer(fineness):
        parts = 40 * fineness
        places, masses = (
            np.arange(-wide * parts, wide * parts + 1),
            _masses(law, window / parts, 4 * parts + 1),
        )
        efforts = (np.arange(-3 * parts, 3 * parts + 1) * window / parts) ** 2

        def backup(future, t):
            after = signal.correlate(np.pad(future, 5 * parts, "edge"), masses, "valid")
            return (np.lib.stride_tricks.sliding_window_view(after, len(efforts)) + efforts).min(axis=1)

        return -iterate(backup, -prize * np.heaviside(parts - np.abs(places), 0.5), horizon)[
            (wide + start) * parts
        ]

    return Case(problem, law, None, answer)


def fishery(rng, criterion, ball=None, initial=True):
    """A stock grows logistically, with random luck. Sending the fleet out has a fixed cost."""
    criterion, ball, luck = draw_criterion(rng, criterion), draw_ball(rng, ball), rng.uniform(0.6, 1.4, 20)
    capacity, rate = rng.uniform(50, 5000), rng.uniform(0.5, 1.5)
    top, fleet, strays = 3 * capacity, capacity * rng.uniform(0.02, 0.1), 0.01 * capacity

    def grown(left, luck):
        return strays + luck * left * (1 + rate) / (1 + rate * left / capacity)

    problem = rc.Problem(
        states={"fish": rc.Interval(0, top)},
        actions={"catch": rc.Interval(0, lambda fish: fish)},
        disturbances={"luck": rc.Interval(0.6, 1.4)},
        dynamics=lambda fish, catch, luck: grown(fish - catch, luck),
        reward=lambda catch: catch - fleet * (catch > 0),
        initial=top / 50 if initial else None,
        outside="clip",
        **criterion,
    )

    def answer(fineness):
        fish, worst = np.linspace(0, top, 1000 * fineness + 1), on_samples(ball, luck).worst

        def backup(future, t):
            after = worst(np.interp(grown(fish[:, None], luck), fish, future))
            return np.minimum(after, fleet - fish + np.minimum.accumulate(after + fish))

        values = iterate(backup, 0 * fish, **criterion)
        return -(values[20 * fineness] if initial else uniform_mean(values))

    return Case(problem, luck, ball, answer)


def servers(rng, criterion, ball=None):
    """Work queues for a whole number of servers, which cost more to run in every other stage."""
    unit, most, criterion = rng.uniform(0.3, 3), 30, draw_criterion(rng, criterion)
    top, speed = int(rng.integers(80, 200)), int(rng.integers(5, 9))
    whole, ball = draw_whole(rng, 25, most), draw_ball(rng, ball, unit)
    running, switching = unit * rng.uniform(2, 6, 2)
    problem = rc.Problem(
        states={"work": rc.Interval(0, unit * top), "busy": rc.Integers(0, 4), "peak": rc.Finite([0, 1])},
        actions={"used": rc.Integers(0, 4)},
        disturbances={"arriving": rc.Interval(0, unit * most)},
        dynamics=lambda work, peak, used, arriving: (work + arriving - unit * speed * used, used, 1 - peak),
        cost=lambda work, busy, peak, used: (
            0.1 * work**2 / unit + running * (1 + peak) * used + switching * abs(used - busy)
        ),
        initial={"work": 0, "busy": 1, "peak": 0},
        outside="clip",
        **criterion,
    )

    def answer(fineness):
        places, counts, step = np.arange(top * fineness + 1), np.arange(5), unit / fineness
        nature = on_lattice(ball, whole * fineness, most * fineness, step)
        following = (places[:, None, None] + nature.points - speed * fineness * counts[:, None]).clip(
            0, places[-1]
        )
        changes, waiting = switching * np.abs(counts[:, None] - counts), 0.1 * (step * places) ** 2 / unit

        def backup(future, t):
            after = nature.worst(future[following, counts[:, None]]) + running * (1 + t % 2) * counts
            return waiting[:, None] + (after[:, None] + changes).min(axis=2)

        return iterate(backup, np.zeros((len(places), 5)), **criterion | {"period": 2})[0, 1]

    return Case(problem, unit * whole, ball, answer)


def lakes(rng, criterion, ball=None):
    """Three stocks of a pollutant decay alike. Only their total matters, so a kink runs across the axes."""
    criterion, ball, spills = draw_criterion(rng, criterion), draw_ball(rng, ball), rng.uniform(0, 2, 12)
    kept, limit, fine = rng.uniform(0.5, 0.75), rng.uniform(2, 3.5), rng.uniform(2, 6)
    share, start = rng.uniform(0.2, 0.8), rng.uniform(0, 1.5, 3)
    problem = rc.Problem(
        states=dict.fromkeys(("north", "middle", "south"), rc.Interval(0, 8)),
        actions={"emitted": rc.Interval(0, 2)},
        disturbances={"spill": rc.Interval(0, 2)},
        dynamics=lambda north, middle, south, emitted, spill: (
            kept * north + share * emitted,
            kept * middle + (1 - share) * emitted + 0.5 * spill,
            kept * south + 0.5 * spill,
        ),
        cost=lambda north, middle, south, emitted: (
            (2 - emitted) ** 2 + fine * max(north + middle + south - limit, 0)
        ),
        initial=dict(zip(("north", "middle", "south"), start, strict=True)),
        outside="clip",
        **criterion,
    )

    def answer(fineness):
        total, emitted = np.linspace(0, 16, 800 * fineness + 1), np.linspace(0, 2, 100 * fineness + 1)
        worst = on_samples(ball, spills).worst

        def backup(future, t):
            after = worst(np.interp(total[:, None] + spills, total, future))
            choices = (2 - emitted) ** 2 + np.interp(kept * total[:, None] + emitted, total, after)
            return fine * (total - limit).clip(0) + choices.min(axis=1)

        return np.interp(start.sum(), total, iterate(backup, 0 * total, **criterion))

    return Case(problem, spills, ball, answer)
