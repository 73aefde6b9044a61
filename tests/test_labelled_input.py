"""Labels decide where an entry belongs, in every container, and nothing is promised from unseen states."""

import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray

import robust_control as rc
from robust_control.tabular.version_1 import as_saved
from tests.conftest import draw_counts, one_stage, random_arrays

KEYS = ["state", "action", "next_state"]
STATES, ACTIONS = ["new", "worn", "broken"], ["run", "fix"]
COORDS = {"state": STATES, "action": ACTIONS, "next_state": STATES}
LABELS = {"states": STATES, "actions": ACTIONS}
TV = rc.TotalVariation(0.2)
FRAMES = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]


def table(*rows, amount="probability"):
    return pd.DataFrame(rows, columns=[*KEYS, amount, "reward"])


def contents(mdp):
    """Everything that a model holds, in its own order."""
    parts = [mdp.terminal_costs, mdp.initial_weights, [] if mdp.positions is None else mdp.positions]
    for layer in mdp.layers:
        parts += [layer.keys, layer.probabilities, layer.pair_costs, layer.entry_costs, layer.available]
        parts += [[] if layer.totals is None else layer.totals]
    return [np.ravel(part).tolist() for part in parts]


def labelled(array, rng=None):
    """As a DataArray, with `rng` in a random order of labels and of axes."""
    dims = KEYS[: np.ndim(array)]
    result = xarray.DataArray(array, {dim: COORDS[dim] for dim in dims}, dims)
    if rng is None:
        return result
    shuffled = result.isel({dim: rng.permutation(result.sizes[dim]) for dim in dims})
    return shuffled.transpose(*rng.permutation(dims).tolist())


def arrays(rng):
    transitions, reward = random_arrays(rng, 3, 2)
    return {
        "counts": draw_counts(rng, transitions, 9),
        "reward": rng.random((3, 2, 3)) if rng.random() < 0.5 else reward,
        "available": np.array([[True, False], [True, True], [False, True]]),
        "support": (transitions > 0) | (rng.random((3, 2, 3)) < 0.5),
        "terminal": rng.random(3),
        "initial": np.array([0.5, 0.125, 0.375]),
        "positions": rng.random(3),
    }


# States that were read off the data

QUIET_LOG = pd.DataFrame({"state": ["ok"] * 300, "action": "run", "next_state": "ok", "reward": 10.0})
QUIET_COUNTS = table(("ok", "run", "ok", 300, 10), amount="count")


@pytest.mark.parametrize(
    "mdp",
    [
        rc.TabularMDP.from_observations(QUIET_LOG, reward="reward", discount=0.99),
        rc.TabularMDP.from_table(QUIET_COUNTS, support="all", discount=0.99),
    ],
)
def test_states_read_off_the_data_promise_nothing(mdp):
    ball = rc.Burg(confidence=0.9)
    assert rc.solve(mdp).objective == pytest.approx(1000)
    for statement in (
        lambda: rc.solve(mdp, ball),
        lambda: rc.prior_regret_bound(mdp, ball),
        lambda: rc.confidence_interval(rc.solve(mdp)),
    ):
        with pytest.raises(rc.ModelError, match="read off the (log|counts).*states="):
            statement()


def test_a_declared_failure_is_covered_though_never_seen():
    truth = 10 / (1 - 0.99 * 0.998)
    common = {"reward": lambda state, action: 10 * (state == "ok"), "discount": 0.99, "initial": "ok"}
    allowed = pd.DataFrame(
        [("ok", "run", "ok"), ("ok", "run", "failed"), ("failed", "run", "failed")], columns=KEYS
    )
    for declared in ({"states": ["ok", "failed"], "available": [[True], [True]]}, {"support": allowed}):
        mdp = rc.TabularMDP.from_observations(QUIET_LOG, **common, **declared)
        solution = rc.solve(mdp, rc.Burg(confidence=0.9))
        stays = np.exp(-np.max(solution.radius))
        assert solution.objective == pytest.approx(10 / (1 - 0.99 * stays))
        assert solution.objective < truth
    with pytest.raises(rc.ModelError, match="never leaves it.*available="):
        rc.TabularMDP.from_observations(QUIET_LOG, states=["ok", "failed"], **common)
    with pytest.raises(rc.ModelError, match="no reward for state 'failed'.*function"):
        rc.TabularMDP.from_observations(QUIET_LOG, reward="reward", support=allowed, discount=0.99)


def test_no_regret_bound_ignores_an_action_that_the_log_never_tried():
    def solved(**options):
        mdp = rc.TabularMDP.from_observations(
            QUIET_LOG,
            reward=lambda state, action: {"run": 1, "race": 3}[action],
            states=["ok"],
            actions=["run", "race"],
            discount=0.5,
            **options,
        )
        return rc.solve(mdp, rc.Burg(confidence=0.9))

    assert solved().objective == pytest.approx(2)
    with pytest.raises(rc.ModelError, match="never shows state 'ok', action 'race'.*available="):
        rc.regret_bound(solved())
    assert rc.regret_bound(solved(available=[[True, False]])) == pytest.approx(0, abs=1e-6)


# Default positions

LEVELS = [0, 10, 20, 50, 100]
STAY = {"transitions": np.eye(5)[:, None], "cost": np.zeros((5, 1)), "terminal": LEVELS, "horizon": 1}


def test_numeric_labels_are_the_default_positions():
    coords = {"state": LEVELS, "action": [0], "next_state": LEVELS}
    frame = table(*[(level, 0, level, 1, 0) for level in LEVELS]).rename(columns={"reward": "cost"})
    for mdp in (
        rc.TabularMDP(**STAY, states=LEVELS),
        rc.TabularMDP(**STAY | {"transitions": xarray.DataArray(STAY["transitions"], coords)}),
        rc.TabularMDP.from_table(frame, support="all", terminal=LEVELS, horizon=1),
    ):
        # The cost is the position, so it rises by exactly the distance moved.
        assert rc.solve(mdp, rc.Wasserstein(2)).value(mdp.states) == pytest.approx([2, 12, 22, 52, 100])
    with pytest.raises(rc.ModelError, match="positions="):
        rc.solve(rc.TabularMDP(**STAY, states=[0, 1, 2, 3, np.inf]), rc.Wasserstein(2))


# Rewards of unlisted transitions

PENALTY_ON_ENTRY = table(
    ("new", "run", "new", 0.5, 10),
    ("new", "run", "worn", 0.5, 10),
    ("worn", "run", "broken", 1, -100),
    ("broken", "run", "new", 1, 10),
)


def unlisted_models(frame):
    everything = pd.DataFrame(itertools.product(STATES, ["run"], STATES), columns=KEYS)
    for support in ("all", everything):
        yield lambda s=support, **k: rc.TabularMDP.from_table(frame, support=s, horizon=1, **k)
        yield lambda s=support, **k: rc.TabularMDP.from_observations(
            frame, support=s, horizon=1, **{"reward": "reward"} | k
        )


@pytest.mark.parametrize("rewards", [[10, 10, -100, 10], [10, 9, -100, 10]])
def test_a_reward_does_not_extend_to_a_state_that_may_pay_otherwise(rewards):
    for build in unlisted_models(PENALTY_ON_ENTRY.assign(reward=rewards)):
        with pytest.raises(rc.ModelError, match="on the next state"):
            rc.solve(build(), TV)
        asked = build(reward=lambda next_state: -100 if next_state == "broken" else 10)
        assert rc.solve(asked, TV).value("new") == pytest.approx(0.8 * 10 - 0.2 * 100)


def test_a_reward_extends_where_the_next_state_is_shown_not_to_matter():
    shown = pd.concat([PENALTY_ON_ENTRY, table(("worn", "run", "worn", 0, -100))])
    for build in unlisted_models(shown):
        assert rc.solve(build(), TV).value(STATES) == pytest.approx([10, -100, 10])
    for build in unlisted_models(PENALTY_ON_ENTRY):
        assert rc.solve(build(), rc.KL(0.2)).value(STATES) == pytest.approx([10, -100, 10])


def test_a_second_action_can_show_that_next_states_pay_alike():
    ring = [(s, step, (s + step) % 4, 1, s) for s in range(4) for step in (0, 1)]
    mdp = rc.TabularMDP.from_table(table(*ring), support="all", horizon=1)
    assert rc.solve(mdp, TV).value([0, 1, 2, 3]) == pytest.approx([0, 1, 2, 3])
    pit = [(s, step, after, 1, -9 * (after == 3)) for s, step, after, _, _ in ring]
    with pytest.raises(rc.ModelError, match="on the next state.*next state 3"):
        rc.solve(rc.TabularMDP.from_table(table(*pit), support="all", horizon=1), TV)


# Matching by label


@pytest.mark.parametrize("seed", range(20))
def test_data_arrays_are_matched_in_any_order(seed):
    given = arrays(rng := np.random.default_rng(seed))
    expected = contents(rc.TabularMDP(**given, horizon=2))
    shuffled = {name: labelled(array, rng) for name, array in given.items()}
    assert contents(rc.TabularMDP(**shuffled, **LABELS, horizon=2)) == expected
    # Without states= and actions=, the first labelled argument sets the order.
    first = labelled(given["counts"]).transpose(*rng.permutation(KEYS).tolist())
    assert contents(rc.TabularMDP(**shuffled | {"counts": first}, horizon=2)) == expected
    staged = rc.PerStage([labelled(given["reward"], rng) for _ in range(2)])
    assert contents(rc.TabularMDP(**shuffled | {"reward": staged}, **LABELS, horizon=2)) == contents(
        rc.TabularMDP(**given | {"reward": rc.PerStage([given["reward"]] * 2)}, horizon=2)
    )


WIDE = pd.DataFrame({"fix": [6.0, 2, 4], "run": [5.0, 1, 3]}, index=["broken", "new", "worn"])
REWARD, EVEN = np.array([[1.0, 2], [3, 4], [5, 6]]), np.full((3, 2, 3), 1 / 3)


@pytest.mark.parametrize(
    "reward",
    [
        WIDE,
        WIDE.T,
        WIDE.reset_index(names="State"),
        xarray.DataArray(WIDE.T),
        xarray.DataArray(REWARD.T, dims=("action", "state")),
        pl.from_pandas(WIDE.reset_index(names="state")),
        pl.from_pandas(WIDE.loc[STATES]),
        pl.DataFrame(REWARD),
        pa.Table.from_pandas(WIDE),
        pa.table({"fix": REWARD[:, 1], "run": REWARD[:, 0]}),
    ],
)
def test_forms_of_a_reward(reward):
    mdp = rc.TabularMDP(transitions=EVEN, reward=reward, horizon=1, **LABELS)
    assert [rc.evaluate(mdp, [action] * 3).value(STATES).tolist() for action in ACTIONS] == REWARD.T.tolist()


def test_numbered_labels_are_matched_too():
    reward = pl.DataFrame({"1": REWARD[:, 1], "0": REWARD[:, 0]})
    mdp = rc.TabularMDP(transitions=EVEN, reward=reward, horizon=1, states=[2, 0, 1])
    assert rc.evaluate(mdp, [0] * 3).value([2, 0, 1]).tolist() == [1, 3, 5]
    some = xarray.DataArray([7], {"state": [1]})
    mdp = rc.TabularMDP(transitions=np.eye(3)[:, None], reward=np.zeros((3, 1)), terminal=some, horizon=1)
    assert rc.solve(mdp).value([0, 1, 2]).tolist() == [0, 7, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": labelled(REWARD).assign_coords(state=["new", "worn", "gone"])}, "labelled.*'gone'"),
        ({"reward": labelled(REWARD).assign_coords(state=["new", "worn", "new"])}, "labelled"),
        ({"reward": labelled(REWARD).rename(action="next_state")}, "axis of actions"),
        ({"reward": pl.LazyFrame(REWARD)}, "Collect it"),
        ({"terminal": pd.Series(1, ["new", "worn", "gone"]), "states": None}, "labelled.*'gone'"),
    ],
)
def test_labels_that_do_not_fit_are_named(changes, message):
    with pytest.raises(rc.ModelError, match=message):
        rc.TabularMDP(**{"transitions": labelled(EVEN), "reward": REWARD, "horizon": 1} | LABELS | changes)


def test_policies_and_radii_are_matched_by_label():
    rng = np.random.default_rng(0)
    mdp = rc.TabularMDP(transitions=EVEN, reward=REWARD, horizon=2, **LABELS)
    odds = rng.dirichlet([1, 1], (2, 3))
    staged = xarray.concat([labelled(each) for each in odds], pd.Index([0, 1], name="t"))
    for dims in itertools.permutations(staged.dims):
        backwards = staged[::-1, ::-1, ::-1].transpose(*dims)
        assert np.array_equal(mdp.labels.aligned_by_stage(backwards, "The policy", 2), odds)
        assert np.array_equal(mdp.labels.aligned_by_stage(backwards.sel(t=1), "The radius", 2), odds[1])
        actions = backwards.idxmax("action")
        assert np.array_equal(
            mdp.labels.aligned_by_stage(actions, "The policy", 2), np.take(ACTIONS, odds.argmax(axis=2))
        )
    plain = rc.evaluate(mdp, odds, rc.KL(odds[0])).objective
    radii = labelled(odds[0])[::-1].T
    for radius in (radii, radii.to_pandas()):
        assert rc.evaluate(mdp, staged[:, ::-1].T, rc.KL(radius)).objective == pytest.approx(plain)


def test_weights_are_matched_by_label():
    points, weights = pd.Series([10, 20, 30], list("abc")), pd.Series([5, 2, 3], list("cab"))
    seen = pd.Series([30] * 5 + [10] * 2 + [20] * 3).value_counts()
    for law in (
        rc.Empirical(points, weights),
        rc.Empirical({"u": points}, weights),
        rc.Empirical(points.to_frame("u"), weights.to_xarray()),
        rc.Empirical(points.to_xarray(), weights.to_xarray()),
        rc.Empirical([10, 20, 30], seen),
        rc.Empirical(seen.index, seen),
    ):
        assert law.mean() == pytest.approx(23)
    assert rc.Empirical([2, 0, 1], pd.Series([1, 0, 0])).mean() == 2
    with pytest.raises(rc.ModelError, match="different orders"):
        rc.Empirical(pd.Series([2, 0, 1]), pd.Series([1, 2, 3], [1, 0, 2]))


# Ordered categories

MACHINE = table(
    ("new", "run", "new", 0.5, 10),
    ("new", "run", "worn", 0.5, 8),
    ("worn", "run", "broken", 1, 4),
    ("worn", "fix", "new", 1, -1),
    ("broken", "fix", "new", 1, -5),
)
WEAR = pd.CategoricalDtype(["new", "unused", "worn", "broken"], ordered=True)
RANKED = MACHINE.astype({"state": WEAR, "next_state": WEAR, "action": pd.CategoricalDtype(ACTIONS, True)})
ENUMS = {"state": pl.Enum(WEAR.categories.tolist()), "action": pl.Enum(ACTIONS)}


@pytest.mark.parametrize("frame", [RANKED, pa.Table.from_pandas(RANKED), pl.from_pandas(MACHINE).cast(ENUMS)])
def test_ordered_categories_keep_their_order(frame):
    options = {"terminal": [3, 2, 1], "horizon": 2}
    mdp = rc.TabularMDP.from_table(frame, **options)
    logged = rc.TabularMDP.from_observations(frame, reward="reward", **options)
    assert (mdp.states, mdp.actions) == (logged.states, logged.actions) == (STATES, ACTIONS)
    assert contents(mdp) == contents(rc.TabularMDP.from_table(MACHINE, **LABELS, **options))


def test_unordered_categories_are_sorted():
    frame = MACHINE.astype({"state": pd.CategoricalDtype(STATES)})
    assert rc.TabularMDP.from_table(frame, horizon=1).states == sorted(STATES)


# polars and Arrow


@pytest.mark.parametrize("kind", FRAMES[1:])
def test_tables_and_logs_from_other_libraries(kind):
    frame = MACHINE.assign(notes=[[1], [], [2, 3], [], []]).iloc[[3, 1, 0, 4, 2]]
    for build in (
        lambda each: rc.TabularMDP.from_table(each, support=each, discount=0.9),
        lambda each: rc.TabularMDP.from_observations(each, reward="reward", discount=0.9),
    ):
        assert contents(build(kind(frame))) == contents(build(frame))
    with pytest.raises(rc.ModelError, match="no state in 1 rows"):
        rc.TabularMDP.from_table(kind(RANKED.assign(state=RANKED.state.shift())), discount=0.9)


@pytest.mark.parametrize("kind", FRAMES)
def test_samples_paths_and_queries_from_any_frame(kind):
    space = rc.Interval(0, 9)
    problem = rc.Problem(
        states={"x": space, "y": space},
        actions={"a": rc.Finite([0])},
        disturbances={"u": space, "v": space},
        dynamics=lambda u, v: (u, v),
        cost=lambda x, y, u, v: x + 2 * y + u + 10 * v,
        horizon=1,
        initial=kind(pd.DataFrame({"y": [1], "x": [0]})),
    )
    samples = kind(pd.DataFrame({"v": [2, 6], "u": [1, 3]}))
    for data in (samples, rc.Empirical(samples), {"u": samples["u"], "v": samples["v"]}):
        solution = rc.solve(problem, data=data, grid={"x": 2, "y": 2})
        assert solution.objective == pytest.approx(44)
    assert solution.value(kind(pd.DataFrame({"y": [1, 2], "x": [3, 0]}))) == pytest.approx([47, 46])
    assert solution.value(x=samples["u"], y=0) == pytest.approx([43, 45])
    assert rc.simulate(problem, solution, paths=samples, steps=1).total.item() == 23
    mdp = rc.TabularMDP.from_table(MACHINE, horizon=1)
    assert rc.solve(mdp).value(kind(MACHINE)["state"]).tolist() == [9, 9, 4, 4, -5]


def test_a_gap_in_an_arrow_dictionary_is_not_a_label():
    problem = one_stage(lambda u: u == "hi", u=rc.Finite(["lo", "hi"]))
    column = pa.chunked_array([pa.array(["lo", "hi", None]).dictionary_encode()])
    with pytest.raises(rc.ModelError, match="unknown labels.*position 2"):
        rc.solve(problem, data=column)


def test_columns_in_different_orders_are_not_paired():
    problem = one_stage(lambda u, v: u * v, u=rc.Interval(0, 9), v=rc.Interval(0, 9))
    column = xarray.DataArray([1, 2, 3], {"day": [5, 6, 7]})
    with pytest.raises(rc.ModelError, match="different orders"):
        rc.solve(problem, data={"u": column, "v": column[::-1]})


def test_polars_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import robust_control as rc
assert "polars" not in sys.modules
import polars as pl
log = pl.DataFrame({"state": ["b", "a"], "action": "x", "next_state": ["a", "b"], "gain": [1, 2]})
log = log.cast({"state": pl.Enum(["b", "a"])})
assert rc.TabularMDP.from_observations(log, reward="gain", horizon=1).states == ["b", "a"]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


# A transition that is listed twice


@pytest.mark.parametrize("seed", range(5))
def test_repeated_transitions_are_merged(seed):
    rng = np.random.default_rng(seed)
    transitions, _ = random_arrays(rng)
    keys = np.repeat(np.argwhere(transitions), 3, axis=0)
    shares = rng.dirichlet(np.ones(3), len(keys) // 3).ravel() * transitions[*keys.T]
    rewards, paid = rng.random(len(keys)), np.zeros(transitions.shape)
    np.add.at(paid, tuple(keys.T), shares * rewards / transitions[*keys.T])
    frame = pd.DataFrame(keys, columns=["idstatefrom", "idaction", "idstateto"])
    frame = frame.assign(probability=shares, reward=rewards).sample(frac=1, random_state=seed)
    dense = rc.TabularMDP(transitions=transitions, reward=paid, support="nominal", discount=0.9)
    assert rc.solve(rc.TabularMDP.from_table(frame, discount=0.9), TV).objective == pytest.approx(
        rc.solve(dense, TV).objective
    )


def test_a_repeated_row_of_probability_zero_adds_nothing():
    frame = table((0, 0, 0, 1, 3), (0, 0, 0, 0, -np.inf))
    assert rc.solve(rc.TabularMDP.from_table(frame, horizon=1)).objective == 3


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (MACHINE.iloc[[0, 1, 1, 2, 3, 4]], "next state 'worn' more than once.*sum to 1.5.*Drop"),
        (QUIET_LOG.assign(probability=1), "more than once.*sum to 300.*from_observations"),
        (QUIET_LOG.assign(count=1), "more than once.*from_observations"),
        (QUIET_LOG, "'probability' and 'count'.*from_observations"),
        (table((0, 0, 0, 1.5, 1), (0, 0, 0, -0.5, 1)), "is -0.5"),
    ],
)
def test_rows_repeated_by_mistake_are_refused(frame, message):
    with pytest.raises(rc.ModelError, match=message):
        rc.TabularMDP.from_table(frame, discount=0.9)


# The model behind a version-1 file


def test_saved_positions_are_restored_unless_others_are_given():
    numbering, outline = np.arange(5.0), (list(map(str, LEVELS)), 1)
    mdp = rc.TabularMDP(**STAY, states=LEVELS)
    old = as_saved(mdp, *outline, numbering)
    assert rc.solve(old, rc.Wasserstein(0.5)).value(50) == pytest.approx(75)
    assert mdp.positions.ravel().tolist() == LEVELS
    placed = rc.TabularMDP(**STAY, states=LEVELS, positions=LEVELS)
    assert as_saved(placed, *outline, numbering).positions.ravel().tolist() == LEVELS


@pytest.mark.parametrize("method", ["from_table", "from_observations"])
@pytest.mark.parametrize(
    "options",
    [
        {"discount": 0.9},
        {"average": True},
        {"horizon": 2, "terminal": [1, 2, 3], "initial": [0.5, 0.5, 0], "positions": [0, 1, 5]},
        {"horizon": 2, "terminal": {"new": 1}, "initial": "worn", "positions": pd.Series([0, 1, 5], STATES)},
        {"horizon": 2, "available": pd.DataFrame([[1, 0], [0, 1], [0, 1]], STATES, ACTIONS)},
    ],
)
def test_saved_categories_are_sorted_as_text(method, options):
    build = getattr(rc.TabularMDP, method)
    options = options | ({"reward": "reward"} if method == "from_observations" else {})
    old = as_saved(build(RANKED, **options), sorted(STATES), sorted(ACTIONS), np.zeros(1))
    expected = build(MACHINE, **options)
    assert (old.states, old.actions, old.logged) == (expected.states, expected.actions, expected.logged)
    assert contents(old) == contents(expected)


def test_saved_data_arrays_are_read_by_position():
    given = arrays(np.random.default_rng(0))
    reward = labelled(REWARD)[::-1]
    mdp = rc.TabularMDP(**given | {"reward": reward}, **LABELS, horizon=2)
    old = as_saved(mdp, STATES, ACTIONS, given["positions"])
    assert contents(old) == contents(rc.TabularMDP(**given | {"reward": REWARD[::-1]}, horizon=2))


def test_saved_rewards_still_extend():
    mdp = rc.TabularMDP.from_table(PENALTY_ON_ENTRY, support="all", horizon=1)
    assert rc.solve(as_saved(mdp, sorted(STATES), ["run"], np.zeros(1)), TV).value("new") == 10


def test_another_model_is_left_as_it_is():
    mdp = rc.TabularMDP.from_table(RANKED, discount=0.9)
    for states in (["broken", "new", "tired"], ["new", "worn"], 3):
        assert as_saved(mdp, states, sorted(ACTIONS), np.zeros(1)).states == STATES
