"""The sets that are not plain balls, on tabular models."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse, stats

import robust_control as rc
from tests.conftest import one_stage, random_arrays

STATES, ACTIONS = 7, 3


def iterate(mdp_costs, worst, side=1, discount=0.6, steps=60):
    """Value iteration over dense rows, where `worst(z, s, a)` is the most that a row's set makes of z."""
    v = np.zeros(len(mdp_costs))
    for _ in range(steps):
        rows = [
            [side * worst(side * (cost + discount * v), s, a) for a, cost in enumerate(own)]
            for s, own in enumerate(mdp_costs)
        ]
        v = np.min(rows, axis=1)
    return v


def fill(z, lower, upper):
    order = np.argsort(-z)
    filled = np.minimum(np.cumsum((upper - lower)[order]), 1 - lower.sum())
    return lower @ z + np.diff(filled, prepend=0) @ z[order]


def flat(array):
    return sparse.csr_array(array.reshape(-1, array.shape[-1]))


def bounds_around(rng, law):
    return law * rng.choice([0, 0.5, 1], law.shape), np.minimum(
        law * 1.5 + 0.1 * (rng.random(law.shape) < 0.2), 1
    )


def require_values(mdp, own, expected, **options):
    for prune in (True, False):
        solution = rc.solve(mdp, own, prune=prune, **options)
        assert solution.value(np.arange(len(expected))) == pytest.approx(expected, abs=1e-8)
    assert rc.evaluate(mdp, solution, own, **options).objective == pytest.approx(expected.mean(), abs=1e-8)
    return solution


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("form", [np.array, flat])
def test_bounds_that_miss_the_nominal_law(side, form):
    rng = np.random.default_rng(0)
    for _ in range(6):
        (nominal, cost), other = (
            random_arrays(rng, STATES, ACTIONS, 0.3),
            random_arrays(rng, STATES, ACTIONS, 0.3)[0],
        )
        lower, upper = bounds_around(rng, other)
        mdp = rc.TabularMDP(transitions=form(nominal), cost=cost, discount=0.6)
        expected = iterate(
            cost, lambda z, s, a, lower=lower, upper=upper: fill(z, lower[s, a], upper[s, a]), side
        )
        solution = require_values(
            mdp, rc.ProbabilityBounds(form(lower), form(upper)), expected, optimistic=side < 0
        )
        worst = solution.worst_transitions().toarray().reshape(lower.shape)
        assert (lower - 1e-12 <= worst).all() and (worst <= upper + 1e-12).all()


def test_bounds_with_costs_by_transition_and_a_support():
    rng = np.random.default_rng(1)
    nominal, cost = random_arrays(rng, STATES, ACTIONS)[0], rng.random((STATES, ACTIONS, STATES))
    lower, upper = nominal / 2, np.minimum(nominal + 0.1, 1)
    bounds = rc.ProbabilityBounds(lower, upper)
    for support, most in (("all", upper), ("nominal", upper * (nominal > 0))):
        mdp = rc.TabularMDP(transitions=nominal, cost=cost, discount=0.6, support=support)
        require_values(
            mdp, bounds, iterate(cost, lambda z, s, a, most=most: fill(z, lower[s, a], most[s, a]))
        )
    with pytest.raises(rc.ModelError, match="lower is positive for state .* which support= rules out"):
        rc.solve(mdp, rc.ProbabilityBounds(0.01, upper))
    with pytest.raises(rc.ModelError, match="placeholder"):
        rc.solve(rc.TabularMDP(transitions=nominal, cost=cost, discount=0.6), bounds)
    centred = rc.TabularMDP(transitions=bounds.centre, cost=cost, discount=0.6)
    require_values(centred, bounds, iterate(cost, lambda z, s, a: fill(z, lower[s, a], upper[s, a])))


def test_bounds_for_each_stage():
    rng = np.random.default_rng(2)
    nominal, cost = random_arrays(rng, STATES, ACTIONS)
    stages, v = (
        [bounds_around(rng, random_arrays(rng, STATES, ACTIONS)[0]) for _ in range(3)],
        np.zeros(STATES),
    )
    for lower, upper in reversed(stages):
        v = np.min(
            [[cost[s, a] + fill(v, lower[s, a], upper[s, a]) for s in range(STATES)] for a in range(ACTIONS)],
            0,
        )
    bounds = rc.ProbabilityBounds(*map(rc.PerStage, zip(*stages, strict=True)))
    require_values(rc.TabularMDP(transitions=nominal, cost=cost, horizon=3), bounds, v)
    with pytest.raises(rc.ModelError, match="3 items for lower, but horizon=4"):
        rc.solve(rc.TabularMDP(transitions=nominal, cost=cost, horizon=4), bounds)


ROW_SETS = {
    "cvar": lambda weights, s, a: rc.CVaR(0.6, 0.7),
    "by state": lambda weights, s, a: rc.TotalVariation(0.3, weights=weights[0, 0]),
    "by transition": lambda weights, s, a: rc.TotalVariation(0.3, weights=weights[s, a]),
    "moments": lambda weights, s, a: rc.Moments(),
    "given moments": lambda weights, s, a: rc.Moments(mean=2.5),
}


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("name", ROW_SETS)
def test_sparse_rows_agree_with_dense_ones(name, side):
    rng = np.random.default_rng(3)
    nominal, cost = random_arrays(rng, STATES, ACTIONS, 0.3)
    nominal[..., [0, -1]] += 0.1
    nominal /= nominal.sum(axis=2, keepdims=True)
    weights, positions = rng.integers(1, 6, nominal.shape), rng.permutation(STATES)
    sets = [[ROW_SETS[name](weights, s, a) for a in range(ACTIONS)] for s in range(STATES)]
    expected = iterate(
        cost, lambda z, s, a: sets[s][a].worst_case(z, nominal[s, a], positions).value, side, 0.3, 17
    )
    mdp = rc.TabularMDP(transitions=flat(nominal), cost=cost, discount=0.3, positions=positions)
    require_values(mdp, ROW_SETS[name](weights, slice(None), slice(None)), expected, optimistic=side < 0)


def test_weights_by_state_reach_every_state_worth_reaching():
    """The value is strictly concave in the weight, so each state is the best receiver at some price."""
    count, rng = 60, np.random.default_rng(4)
    weights, rows = np.arange(1.0, count + 1), np.eye(count)[rng.integers(5, size=count)]
    mdp = rc.TabularMDP(
        transitions=flat(rows), cost=np.zeros((count, 1)), horizon=1, terminal=np.sqrt(weights)
    )
    radii = np.linspace(0.5, 32, count)
    solution = rc.solve(mdp, rc.TotalVariation(radii[:, None], weights=weights))
    for s, radius in enumerate(radii):
        worst = rc.TotalVariation(radius, weights=weights).worst_case(np.sqrt(weights), rows[s])
        assert solution.value(s) == pytest.approx(worst.value, abs=1e-12)


@pytest.mark.parametrize("norm", [1, 2])
def test_weighted_variation_shares_a_budget(norm):
    import cvxpy as cp

    rng = np.random.default_rng(5)
    (nominal, cost), terminal = random_arrays(rng, 4, ACTIONS), 3 * rng.random(4)
    mdp = rc.TabularMDP(transitions=nominal, cost=cost, horizon=1, terminal=terminal, support="nominal")
    weights = rng.uniform(0.5, 3, nominal.shape) * (nominal > 0)
    solution = rc.solve(mdp, rc.SRectangular(rc.TotalVariation(0.4, weights=flat(weights)), norm))
    for s in range(4):
        q = cp.Variable(nominal[s].shape, nonneg=True)
        spent = cp.sum(cp.multiply(weights[s], cp.abs(q - nominal[s])), axis=1) / 2
        rules = [cp.sum(q, axis=1) == 1, q <= (nominal[s] > 0), cp.norm(spent, norm) <= 0.4]
        expected = cp.Problem(cp.Maximize(cp.min(cost[s] + q @ terminal)), rules).solve(solver=cp.CLARABEL)
        assert solution.value(s) == pytest.approx(expected, abs=1e-6)


def test_certified_bounds_are_clopper_and_pearsons():
    count, rng = 25, np.random.default_rng(6)
    nominal, cost = random_arrays(rng, count, 2, 0.1)
    counts = rng.multinomial(rng.integers(1, 200, cost.shape), nominal)
    counts[3, 1] = 0
    tail, totals = 0.1 / counts.size / 2, counts.sum(axis=2, keepdims=True)
    lower = np.nan_to_num(stats.beta.ppf(tail, counts, totals - counts + 1))
    upper = np.nan_to_num(stats.beta.isf(tail, counts + 1, totals - counts), nan=1)
    mdp = rc.TabularMDP(counts=flat(counts), cost=cost, discount=0.3)
    for side in (-1, 1):
        expected = iterate(cost, lambda z, s, a: fill(z, lower[s, a], upper[s, a]), side, 0.3, 20)
        solution = require_values(mdp, rc.ProbabilityBounds(confidence=0.9), expected, optimistic=side < 0)
    assert solution.guarantee.kind == "finite-sample" and rc.regret_bound(solution) > 0


@pytest.mark.parametrize("size", [5, 40, 400])
def test_certified_bounds_cover(size):
    """Exactly: the chance of the counts at which the promise holds, for one coin."""
    chances, bounds = np.linspace(0.01, 0.99, 99), rc.ProbabilityBounds(confidence=0.8)
    seen = np.arange(size + 1)
    problem = one_stage(lambda coin: coin, coin=rc.Integers(0, 1))
    data = rc.Empirical(np.arange(size) < 2, independent=True)
    assert rc.solve(problem, bounds, data=data).objective == pytest.approx(stats.beta.isf(0.1, 3, size - 2))
    for logged in (False, True):
        fitted = rc.solve(problem, bounds, data=data).radii.ambiguity.ball
        lower, upper = fitted.marks_from_counts(seen * 1.0, np.full(size + 1, size * 1.0), logged)
        holds = (lower <= chances[:, None]) & (chances[:, None] <= upper)
        coverage = (stats.binom.pmf(seen, size, chances[:, None]) * holds).sum(axis=1)
        assert 0.8 <= coverage.min() < (0.999 if logged else 0.9)


def test_bounds_from_a_log_hold_whenever_it_stops():
    rng, steps = np.random.default_rng(7), 300
    log = pd.DataFrame({"state": [0, 1], "action": 0, "next_state": [1, 0]})
    mdp = rc.TabularMDP.from_observations(log, cost=lambda state: state, states=[0, 1], discount=0.5)
    fitted = rc.solve(mdp, rc.ProbabilityBounds(confidence=0.6)).radii.ambiguity.ball
    seen, sizes = (rng.random((500, steps)) < 0.3).cumsum(axis=1), np.tile(np.arange(1.0, steps + 1), 500)

    def ever_missed(logged):
        lower, upper = fitted.marks_from_counts(seen.ravel() * 1.0, sizes, logged)
        return ((lower > 0.3) | (upper < 0.3)).reshape(seen.shape).any(axis=1).mean()

    assert ever_missed(True) <= fitted.limit_risk == pytest.approx(0.2)
    assert ever_missed(False) > fitted.limit_risk


INTERVALS = pd.DataFrame(
    [
        ("worn", "fix", "good", 1.0, 1.0, -6),
        ("good", "run", "worn", 0.05, 0.3, 10),
        ("good", "run", "good", 0.6, 0.9, 10),
        ("worn", "run", "worn", 1.0, 1.0, 4),
    ],
    columns=["State", "action", "next_state", "Lower", "upper", "reward"],
)


def test_an_interval_mdp_loads_from_a_table():
    mdp = rc.TabularMDP.from_table(INTERVALS, discount=0.9)
    for optimistic, wear in ((False, 0.3), (True, 0.1)):
        expected = (10 - 0.9 * wear * 6) / (1 - 0.9 * (1 - wear) - 0.81 * wear)
        assert rc.solve(mdp, mdp.bounds, optimistic=optimistic).value("good") == pytest.approx(expected)
    assert rc.solve(mdp).nominal_case("good").weights == pytest.approx(mdp.bounds.centre.toarray()[1])
    given = rc.TabularMDP.from_table(INTERVALS.assign(probability=[1, 0.2, 0.8, 1]), discount=0.9)
    assert rc.solve(given).nominal_case("good").weights == pytest.approx([0.8, 0.2])
    assert rc.solve(given, given.bounds).objective == pytest.approx(rc.solve(mdp, mdp.bounds).objective)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (INTERVALS.assign(upper=[1, 0.05, 0.9, 1]), "upper bounds of state 'good', action 'run' sum to 0.95"),
        (INTERVALS.assign(Lower=[1, 0.3, 0.8, 1]), "lower bounds of state 'good', action 'run' sum to 1.1"),
        (INTERVALS.assign(Lower=[1, None, 0.8, 1]), "next state 'worn' are nan and 0.3"),
        (INTERVALS.iloc[[0, 0, 1, 2]], "twice"),
        (INTERVALS.drop(columns="upper"), "both 'lower' and 'upper'"),
    ],
)
def test_a_faulty_table_of_intervals_is_explained(table, message):
    with pytest.raises(rc.ModelError, match=message):
        rc.TabularMDP.from_table(table, discount=0.9)


def test_arrays_are_matched_by_label():
    rng, names = np.random.default_rng(8), list("cab")
    nominal, cost = random_arrays(rng, 3, 2)
    mdp = rc.TabularMDP(transitions=nominal, cost=cost, discount=0.9, states=names)
    plain = rc.solve(mdp, rc.TotalVariation(0.2, weights=[3, 1, 2])).objective
    for weights in ({"a": 1, "b": 2, "c": 3}, pd.Series({"a": 1, "b": 2, "c": 3})):
        assert rc.solve(mdp, rc.TotalVariation(0.2, weights=weights)).objective == plain
    arrays = bounds_around(rng, nominal)
    coords = {"state": names, "action": [0, 1], "next_state": names}
    labelled = [xr.DataArray(each, coords).sortby("state").transpose("action", ...) for each in arrays]
    assert (
        rc.solve(mdp, rc.ProbabilityBounds(*labelled)).objective
        == rc.solve(mdp, rc.ProbabilityBounds(*arrays)).objective
    )


class Known(rc.AmbiguitySet):
    """One law for each row, whatever the nominal one is."""

    def __init__(self, laws):
        self.laws = laws

    def worst_law(self, costs, weights, points, row):
        return self.laws[row][points.astype(int)]


def test_a_users_set_is_told_its_row_and_need_not_hold_the_nominal_law(tmp_path):
    rng = np.random.default_rng(9)
    (nominal, cost), other = random_arrays(rng, STATES, ACTIONS), random_arrays(rng, STATES, ACTIONS)[0]
    mdp = rc.TabularMDP(transitions=nominal, cost=cost, discount=0.6)
    solution = require_values(mdp, Known(other), iterate(cost, lambda z, s, a: other[s, a] @ z))
    solution.save(path := tmp_path / "own.nc")
    assert rc.load(path, mdp, ball=Known(other)).worst_case(0).mean() == solution.worst_case(0).mean()
    with pytest.raises(rc.ModelError, match="your own ball, Known"):
        rc.load(path, mdp, ball=Known(nominal))
    with pytest.raises(rc.ModelError, match="Known.worst_law for state 0, action . sums to 2"):
        rc.solve(mdp, Known(2 * other))


@pytest.mark.parametrize("optimistic", [False, True])
def test_a_users_costliest_ball_gets_short_rows(optimistic):
    offers = []

    class Contaminated(rc.Ball):
        reach = "costliest"

        def worst_law(self, costs, weights, points, radius, row):
            offers.append((row, points, weights))
            return (1 - radius) * weights + radius * (np.arange(len(costs)) == costs.argmax())

    rng, names = np.random.default_rng(10), list("abcdefghijkl")
    nominal, cost = random_arrays(rng, 12, 2, 0.2)
    nominal[0, 0] = 1 / 12
    mdp = rc.TabularMDP(transitions=nominal, cost=cost, discount=0.6, states=names, actions=["u", "v"])
    expected = iterate(cost, lambda z, s, a: 0.9 * nominal[s, a] @ z + 0.1 * z.max(), -1 if optimistic else 1)
    assert rc.solve(mdp, Contaminated(0.1), optimistic=optimistic).value(names) == pytest.approx(expected)
    for (state, action), points, weights in offers:
        law = nominal[names.index(state), "uv".index(action)]
        assert len(set(points)) == len(points) == min(np.count_nonzero(law) + 1, 12)
        assert weights == pytest.approx(law[points.astype(int)])


def test_large_sparse_models_stay_sparse():
    count = 60_000  # a dense row for each would take 29 GB
    counts = sparse.diags_array([6.0, 4.0], offsets=[0, 1], shape=(count, count)).tocsr()
    cost = np.linspace(0, 1, count)
    mdp = rc.TabularMDP(counts=counts, cost=np.zeros((count, 1)), horizon=1, terminal=cost, initial=0)
    weighted = rc.TotalVariation(0.3, weights=1 + cost)
    assert rc.solve(mdp, weighted).objective == pytest.approx(0.2, abs=1e-4)
    bounds = rc.ProbabilityBounds(0, (counts > 0) * 1.0)
    assert rc.solve(mdp, bounds).objective == pytest.approx(cost[1])
    assert 0.9 < rc.solve(mdp, rc.ProbabilityBounds(confidence=0.9)).objective < 1


def test_sets_are_saved_with_their_arrays(tmp_path):
    rng = np.random.default_rng(11)
    nominal, cost = random_arrays(rng, 4, 2)
    lower, upper = bounds_around(rng, nominal)
    mdp = rc.TabularMDP(counts=rng.multinomial(30, nominal), cost=cost, horizon=2)
    sets = [
        rc.CVaR(0.5, 0.3),
        rc.Moments(std=2),
        rc.ProbabilityBounds(flat(lower), flat(upper)),
        rc.ProbabilityBounds(rc.PerStage([lower, 0]), upper),
        rc.ProbabilityBounds(confidence=0.9),
        rc.TotalVariation(0, weights={3: 1, 2: 2, 1: 3, 0: 4}),
        rc.SRectangular(rc.TotalVariation(confidence=0.9, weights=1 + upper)),
    ]
    for own in sets:
        (solution := rc.solve(mdp, own)).save(path := tmp_path / "set.nc")
        loaded = rc.load(path, mdp)
        assert (loaded.worst_transitions() != solution.worst_transitions()).nnz == 0
        assert rc.solve(mdp, loaded.ball).objective == solution.objective == loaded.objective
        assert loaded.guarantee == solution.guarantee


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (rc.TotalVariation(0.1, weights=[1, 2, 3]), "one entry for each of 2 states"),
        (rc.TotalVariation(0.1, weights={"a": 1}), "no entry for state 'b'"),
        (rc.TotalVariation(0.1, weights=[1, 0]), "0 for state 'b'"),
        (rc.TotalVariation(0.1, weights=sparse.eye_array(2)), "support='nominal'"),
        (rc.ProbabilityBounds(0, [1, 1]), r"\(S, A, S\)"),
        (rc.ProbabilityBounds(0, np.ones((3, 1, 3))), "Make them agree"),
        (rc.ProbabilityBounds(0, [[[1, 1]], [[0, 0]]]), "state 'b', action 0 sum to 0"),
        (rc.ProbabilityBounds(confidence=0.9), "counts="),
        (rc.Moments(0.5), "for state 'a', action 0 has mean 0.5 and a standard deviation of at most 0"),
    ],
)
def test_a_set_that_does_not_fit_is_explained(own, message):
    mdp = rc.TabularMDP(
        transitions=np.eye(2)[:, None], cost=[[0], [1]], discount=0.5, states=["a", "b"], positions=[0, 1]
    )
    with pytest.raises(rc.ModelError, match=message):
        rc.solve(mdp, own)


def test_a_pair_without_counts_has_no_moments_of_its_own():
    mdp = rc.TabularMDP(counts=[[[0, 0]], [[3, 1]]], cost=[[0], [0]], horizon=1, terminal=[0, 1])
    assert rc.solve(mdp, rc.Moments()).value([0, 1]) == pytest.approx([1, 0.25])
    assert rc.solve(mdp, rc.CVaR(0.5)).value([0, 1]) == pytest.approx([1, 0.5])
    with pytest.raises(rc.ModelError, match="no counts for state 0"):
        rc.solve(mdp, rc.Moments(mean=1))


def test_a_tail_within_one_outcome_has_no_sampling_error():
    """The first row's costlier outcome fills the tail whatever its count, and the second's does not."""
    counts = [[[600, 400]], [[950, 50]]]
    mdp = rc.TabularMDP(counts=counts, cost=[[0], [0]], horizon=1, terminal=[0, 1])
    errors = rc.confidence_interval(rc.solve(mdp, rc.CVaR(0.9)), by_state=True).state_errors
    assert errors == pytest.approx([0, 10 * np.sqrt(0.05 * 0.95 / 1000)])
    just = rc.TabularMDP(
        counts=[[[890, 110]], [[1000, 0]]], cost=[[0], [0]], horizon=1, terminal=[0, 1], initial=0
    )
    assert rc.confidence_interval(rc.solve(just, rc.CVaR(0.9))).low < 0.95  # the true chance may be 0.095


def test_statistics_that_need_a_radius_or_data_say_so():
    mdp = rc.TabularMDP(counts=np.full((2, 1, 2), 50), cost=[[0], [1]], discount=0.5)
    with pytest.raises(rc.ModelError, match="no radius"):
        rc.prior_regret_bound(mdp, rc.CVaR())
    for radii in (None, [0.1]):
        with pytest.raises(rc.ModelError, match="no radius"):
            rc.select_radius(mdp, rc.CVaR(), radii=radii)
    with pytest.raises(rc.ModelError, match="no sampling error"):
        rc.confidence_interval(rc.solve(mdp, rc.ProbabilityBounds(0, np.ones((2, 1, 2)))))
    with pytest.raises(rc.ModelError, match="guarantee"):
        rc.confidence_interval(rc.solve(mdp, rc.ProbabilityBounds(confidence=0.9)))
