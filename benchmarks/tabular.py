"""Robust tabular solves against QuantEcon's best non-robust method."""

from functools import partial

import numpy as np
from scipy import sparse

import robust_control as rc
from benchmarks.timing import Row, balls, best_time, peak_megabytes, require_agreement

ACTIONS = 10


def instance(states, discount, successors=None, ring=False):
    """Our model, and QuantEcon's."""
    from quantecon.markov import DiscreteDP

    rng, width = np.random.default_rng(0), successors or states
    reward, weights = rng.random((states, ACTIONS)), rng.random((states, ACTIONS, width))
    transitions = weights / weights.sum(axis=2, keepdims=True)
    if successors is None:
        peer = DiscreteDP(reward, transitions, discount)
    else:
        state, action = np.divmod(np.arange(states * ACTIONS), ACTIONS)
        if ring:
            columns = (state[:, None] + np.arange(width) - width // 2) % states
        else:
            columns = np.array([rng.choice(states, width, replace=False) for _ in state])
        transitions = sparse.csr_matrix(
            (transitions.ravel(), (np.repeat(np.arange(len(state)), width), columns.ravel()))
        )
        peer = DiscreteDP(reward.ravel(), transitions, discount, state, action)
    return rc.TabularMDP(transitions=transitions, reward=reward, discount=discount, support="nominal"), peer


def fastest(peer, factorise):
    """Modified policy iteration at several depths, and policy iteration where it can factorise."""
    methods = {
        f"MPI, k={k}": {"method": "mpi", "epsilon": 2e-6, "k": k, "max_iter": 10**6} for k in (5, 20, 100)
    }
    methods |= {"PI": {"method": "pi"}} if factorise else {}
    timed = {label: best_time(partial(peer.solve, **options), 0.5) for label, options in methods.items()}
    label = min(timed, key=lambda each: timed[each][0])
    return timed[label][0], timed[label][1].v, label


def compare(workload, mdp, peer, cases, factorise=True):
    plain, expected, method = fastest(peer, factorise)
    require_agreement(rc.solve(mdp, tol=1e-6).node_values(0), expected, 3e-6, workload)
    for label, ball in cases.items():
        solve = partial(rc.solve, mdp, ball, tol=1e-6)
        seconds, _ = best_time(solve)
        yield Row(workload, label, seconds / plain, "×", seconds, plain, peak_megabytes(solve), method)


def limits(peer):
    """The sets that bound each probability, about as wide as a total variation of 0.1."""
    upper = sparse.csr_array(peer.Q * 1.25).minimum(1)
    return {"CVaR": rc.CVaR(0.2), "probability bounds": rc.ProbabilityBounds(0.8 * peer.Q, upper)}


def sparse_cases(distance, peer):
    weights = np.random.default_rng(1).uniform(0.5, 1.5, peer.num_states)
    every = balls(distance) | {"weighted TV": rc.TotalVariation(0.1, weights=weights)}
    shared = {
        f"{label}, norm {ball.order:g}": rc.SRectangular(ball, ball.order)
        for label, ball in every.items()
        if ball.order < np.inf
    }
    others = limits(peer) | {"Moments": rc.Moments()}
    return {"no ball": None} | every | others | shared | {"TV, norm 2": rc.SRectangular(every["TV"], 2)}


def dense_rows():
    ball = rc.TotalVariation(0.1)
    yield from compare("dense, 30 states", *instance(30, 0.9), {"TV": ball})
    yield from compare(
        "dense, 200 states", *instance(200, 0.95), {"TV": ball, "TV, norm 1": rc.SRectangular(ball)}
    )


def sparse_rows():
    mdp, peer = instance(10_000, 0.99, 20)
    yield from compare("sparse, random", mdp, peer, sparse_cases(100.0, peer), factorise=False)


def ring_rows():
    mdp, peer = instance(10_000, 0.99, 20, ring=True)
    yield from compare("sparse, ring", mdp, peer, sparse_cases(0.5, peer))


def untuned_rows():
    case = {"TV": rc.TotalVariation(0.2)}
    mdp, peer = instance(60_000, 0.95, 7)
    yield from compare("sparse, 60,000 × 7 successors", mdp, peer, case | limits(peer), factorise=False)
    mdp, peer = instance(25_000, 0.98, 9, ring=True)
    yield from compare("ring, 25,000 × 9 successors", mdp, peer, case | limits(peer))
