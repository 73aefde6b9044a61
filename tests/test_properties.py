"""Laws that hold for every model, on seeded random ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robust_control as rc
from tests.conftest import COARSE, DEMAND, random_arrays, shop
from tests.oracle import FAMILIES

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)
arrays = st.builds(lambda seed: random_arrays(np.random.default_rng(seed), 5, 3), st.integers(0, 10**6))
radii = st.floats(1e-4, 2)
families = st.sampled_from(
    [*FAMILIES.values(), rc.SRectangular(rc.Burg()), rc.SRectangular(rc.Wasserstein(), 2)]
)
criteria = st.sampled_from([{"discount": 0.9}, {"horizon": 4}])
STATES = np.arange(5)


def solve(transitions, ball, optimistic=False, **options):
    return rc.solve(rc.TabularMDP(transitions=transitions, **options), ball, optimistic=optimistic)


@quick
@given(arrays, families, radii, radii, criteria)
def test_cost_grows_with_the_radius(model, family, first, second, criterion):
    small, large = (family.with_radius(radius) for radius in sorted((first, second)))
    order = [(large, True), (small, True), (None, False), (small, False), (large, False)]
    costs = [solve(model[0], *case, cost=model[1], **criterion).value(STATES) for case in order]
    assert np.diff(costs, axis=0).min() >= -1e-8


@quick
@given(arrays, families, radii, st.sampled_from([(1e-9, 0), (1e12, 0), (1, 1e9), (3, -7)]))
def test_units_and_constants_change_no_decision(model, family, radius, change):
    (scale, shift), ball = change, family.with_radius(radius)
    plain, moved = (
        solve(model[0], ball, cost=cost, discount=0.9) for cost in (model[1], scale * model[1] + shift)
    )
    error = np.abs(moved.value(STATES) - shift / (1 - 0.9) - scale * plain.value(STATES)).max()
    assert error <= moved.error_bound + scale * plain.error_bound + 1e-14 * (abs(shift) + scale)
    assert moved.action_probabilities(STATES) == pytest.approx(plain.action_probabilities(STATES), abs=0.05)


@quick
@given(arrays, families, radii, st.integers(0, 100))
def test_the_operator_is_a_monotone_contraction(model, family, radius, seed):
    first, second = np.random.default_rng(seed).normal(size=(2, 5))
    images = [
        solve(model[0], family.with_radius(radius), cost=model[1], horizon=1, discount=0.8, terminal=v).value(
            STATES
        )
        for v in (first, second)
    ]
    assert 0.8 * (first - second).min() - 1e-10 <= (images[0] - images[1]).min()
    assert (images[0] - images[1]).max() <= 0.8 * (first - second).max() + 1e-10


@quick
@given(arrays, families, radii, criteria)
def test_reward_is_negated_cost(model, family, radius, criterion):
    gain = solve(model[0], family.with_radius(radius), reward=model[1], **criterion)
    loss = solve(model[0], family.with_radius(radius), cost=-model[1], **criterion)
    assert gain.value(STATES).tolist() == (-loss.value(STATES)).tolist()


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("horizon", [None, 30])
def test_units_and_constants_change_no_decision_on_a_grid(name, horizon):
    def reward(stock, order, demand, scale, shift):
        return shift - scale * (2 * order + 0.5 * stock + 8 * max(demand - stock - order, 0))

    ball, stock = FAMILIES[name].with_radius(0.2), np.linspace(0, 200, 77)
    plain = rc.solve(shop(horizon=horizon), ball, data=DEMAND, grid=COARSE)
    for scale, shift in ((1e-9, 0.0), (1e12, 0.0), (1.0, 1e9)):
        problem = shop(cost=None, reward=reward, parameters={"scale": scale, "shift": shift}, horizon=horizon)
        moved = rc.solve(problem, ball, data=DEMAND, grid=COARSE)
        assert moved.policy(stock).tolist() == plain.policy(stock).tolist()
        constant = shift * (1 - 0.95 ** (horizon or np.inf)) / (1 - 0.95)
        assert (constant - moved.objective) / scale == pytest.approx(
            plain.objective, abs=moved.error_bound / scale + 1e-7
        )


def test_one_huge_penalty_does_not_blur_the_rest():
    transitions, cost = random_arrays(np.random.default_rng(0), 80, 3)
    wider = np.pad(transitions, ((0, 1), (0, 0), (0, 1)))
    wider[-1, :, -1] = 1
    plain = solve(transitions, rc.KL(0.1), cost=cost, discount=0.9)
    trapped = solve(wider, rc.KL(0.1), cost=np.vstack([cost, [1e8] * 3]), discount=0.9)
    assert trapped.value(np.arange(80)) == pytest.approx(plain.value(np.arange(80)), abs=1e-4)
    assert trapped.policy(np.arange(80)).tolist() == plain.policy(np.arange(80)).tolist()
