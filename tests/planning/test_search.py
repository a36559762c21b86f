"""The search, on success curves whose crossings are known exactly."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxrum.planning.crossing import CrossingSearch


def search(curve, seed, *, runs=4000, target=0.95, step=1, largest=10**9):
    generator = np.random.default_rng(seed)
    return CrossingSearch(
        successes=lambda budget, runs: int(generator.binomial(runs, curve(budget))),
        runs_at=lambda budget: runs if budget <= largest else 0,
        trim=lambda budget: budget - budget % step,
        smallest=step,
        target=target,
    )


def reaching_95_at(least):
    return lambda budget: 1 - 0.5 * 0.1 ** (budget / least)


@pytest.mark.parametrize(("least", "step"), [(5000, 1), (12, 1), (210, 7)])
def test_the_interval_covers_the_least_budget(least, step):
    crossings = [search(reaching_95_at(least - 0.01), s, step=step).run() for s in range(400)]
    misses = sum(not found.low <= least <= found.high for found in crossings)
    assert misses <= stats.binom.isf(1e-4, 400, 0.05)  # false alarms: 1e-4 at most
    assert np.median([found.check.budget for found in crossings]) == pytest.approx(least, rel=0.09)
    assert np.median([found.high / found.low for found in crossings]) < 1.4


def test_a_jump_is_found_exactly():
    found = search(lambda budget: 0.999 if budget >= 37 else 0.5, 0).run()
    assert found.check.budget == 37


def test_the_smallest_budget_may_be_enough():
    found = search(lambda _: 1.0, 0, step=3).run()
    assert (found.check.budget, found.low) == (3, 3)


def test_a_plateau_under_the_target_is_out_of_reach():
    assert search(lambda budget: 0.9 * budget / (budget + 5), 0).run() is None


def test_a_plateau_on_the_target_is_rarely_claimed():
    claims = sum(search(lambda _: 0.95, seed).run() is not None for seed in range(400))
    assert claims <= stats.binom.isf(1e-4, 400, 0.025)  # false alarms: 1e-4 at most


def test_a_fall_after_the_crossing_is_reported_and_a_steady_rise_is_not():
    hump = search(lambda budget: reaching_95_at(100)(budget) if budget < 300 else 0.5, 0)
    assert hump.run().check.budget == pytest.approx(100, rel=0.2)
    earlier, later = hump.fall()
    assert earlier.budget < 300 <= later.budget
    steady = search(reaching_95_at(100), 0)
    steady.run()
    assert steady.fall() is None  # false alarms: 1% at most


@given(
    st.lists(st.floats(0, 1), min_size=1, max_size=12),
    st.floats(0.05, 0.99),
    st.integers(1, 9),
    st.integers(0, 99),
)
def test_any_curve_ends_in_an_ordered_answer_or_none(levels, target, step, seed):
    def curve(budget):
        assert step <= budget <= 10**6
        return levels[min(budget.bit_length(), len(levels)) - 1]

    found = search(curve, seed, target=target, step=step, largest=10**6).run()
    if found is None:  # only where the largest budgets do not clearly reach the target
        assert curve(10**6) < target + 0.1
    else:
        assert step <= found.low <= found.check.budget <= found.high
