"""The standard models have the structure that theory says they have."""

import numpy as np
import pytest
from scipy import stats

import robust_control as rc
from tests.conftest import DEMAND


@pytest.mark.parametrize("ball", [None, rc.Wasserstein(2.0), rc.TotalVariation(0.1), rc.KL(0.2)])
def test_inventory_has_a_base_stock(ball):
    solution = rc.solve(rc.problems.inventory(integer=True), ball, data=DEMAND.round())
    stock = np.arange(-100, 101)
    for t in (0, 11):
        assert solution.policy(stock, t=t).tolist() == np.maximum(solution.policy(0, t=t) - stock, 0).tolist()


@pytest.mark.parametrize("ball", [None, rc.Wasserstein(0.5)])
def test_a_fixed_cost_gives_an_s_S_policy(ball):
    problem = rc.problems.inventory(max_demand=25, purchase_cost=0, fixed_cost=5, integer=True, average=True)
    solution = rc.solve(problem, ball, data=stats.poisson(6))
    stock = np.arange(-20, 21)
    order = solution.policy(stock)
    reorder, level = stock[order > 0].max(), order[0] + stock[0]
    assert order.tolist() == np.where(stock <= reorder, level - stock, 0).tolist()
    if ball is None:
        assert (reorder, level, solution.objective) == (4, 10, pytest.approx(8.034112, abs=1e-6))


@pytest.mark.parametrize(
    "options", [{}, {"fixed_cost": 300}, {"purchase_cost": 9}, {"fixed_cost": 50, "discount": 0.9}]
)
def test_wider_inventory_bounds_change_nothing(options):
    problem = rc.problems.inventory(max_demand=20, integer=True, **options)
    low, high = (2 * end for end in problem.states["stock"].ends)
    wider = problem.replace(
        states={"stock": rc.Integers(low, high)},
        actions={"order": rc.Integers(lambda stock: max(low + 20 - stock, 0), lambda stock: high - stock)},
        dynamics=lambda stock, order, demand: stock + order - demand,
    )
    first, second = (rc.solve(each, rc.TotalVariation(0.3), data=[3, 9, 14]) for each in (problem, wider))
    assert first.objective == pytest.approx(second.objective)


def test_lost_sales_and_capacity():
    problem = rc.problems.inventory(lost_sales=True, capacity=10, integer=True, horizon=1)
    assert rc.solve(problem, data=[30]).objective == pytest.approx(10 + 4 * 20)


@pytest.mark.parametrize("recall", [False, True])
def test_selling_thresholds(recall):
    offers, nodes = np.arange(5.0, 100, 10), np.linspace(0, 100, 401)
    solution = rc.solve(rc.problems.asset_selling(recall=recall, waiting_cost=2), data=offers)
    threshold = offers.mean() - 2
    for t in reversed(range(10)):
        accepted = solution.policy(offer=nodes, sold=False, t=t)
        assert (np.diff(accepted.astype(int)) >= 0).all()
        if recall:  # one more look pays until its expected gain is the waiting cost
            assert np.maximum(offers - nodes[accepted][0], 0).mean() == pytest.approx(2, abs=0.06)
        else:
            assert nodes[accepted][0] == pytest.approx(threshold, abs=0.26)
            threshold = np.maximum(offers, threshold).mean() - 2


def test_wind_without_a_battery_is_a_newsvendor():
    wind = np.linspace(0, 1, 21)
    problem = rc.problems.wind_energy(capacity=0, price=[1, 3], penalty=[3, 1], horizon=2)
    solution = rc.solve(problem, data=wind)
    assert [solution.policy(0, t=t) for t in (0, 1)] == pytest.approx([0.25, 0.75])


def test_the_last_wind_is_worth_knowing():
    wind = np.clip(0.5 + 0.5 * np.sin(np.arange(400) / 7), 0, 1)
    grid, options = {"charge": 11, "commitment": 21}, {"capacity": 0.2, "horizon": None, "discount": 0.9}
    blind = rc.solve(rc.problems.wind_energy(**options), data=wind, grid=grid)
    data = rc.Conditional(wind[1:], on={"last_wind": wind[:-1]})
    aware = rc.solve(rc.problems.wind_energy(last_wind=True, **options), data=data, grid=grid)
    assert aware.objective < blind.objective - 0.5


def test_a_battery_earns_the_spread_less_its_losses():
    problem = rc.problems.battery_arbitrage(
        capacity=1, efficiency=0.81, profile=[9, 50], persistence=0, average=True
    )
    solution = rc.solve(problem, data=[0], grid={"charge": 5, "deviation": 5, "flow": 9})
    assert solution.objective == pytest.approx((50 * 0.9 - 9 / 0.9) / 2)
    assert solution.policy(charge=0.3, deviation=0, t=0) == pytest.approx(0.7)


def test_sparse_random_models_have_their_successors():
    worst = rc.solve(rc.problems.random_mdp(states=9, actions=4, successors=7)).worst_transitions()
    assert set(np.diff(worst.indptr)) == {7}
