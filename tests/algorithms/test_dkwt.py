import itertools
import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxrum
from jaxrum.protocol.problem import Problem
from tests.algorithms.plain_rivals import UTILITIES, K, assert_same_law, wins


def plain(generator, utilities, k, delta):
    n, total = len(utilities), 0
    tests = math.ceil(n / (k - 1))
    order = list(generator.permutation(n))
    subset, unseen = order[:k], order[k:]
    for _ in range(tests):
        for stage in itertools.count(1):
            h, risk = 2 ** -(stage + 1), 6 * delta / tests / (math.pi * stage) ** 2
            rounds = math.ceil(8 * math.log(4 / risk) / h**2)
            counts, total = wins(generator, utilities, subset, rounds), total + rounds
            if np.diff(np.sort(counts))[-1] > h * rounds:
                break
        champion = subset[counts.argmax()]
        if unseen:
            subset, unseen = [champion, *unseen[: k - 1]], unseen[k - 1 :]
            subset += list(generator.permutation(np.setdiff1d(order, subset))[: k - len(subset)])
    return champion, total


def test_it_has_the_law_of_a_plain_version():
    # With six items, the last set is padded.
    result, rounds = assert_same_law(
        jaxrum.DKWT(K, 0.1), lambda *given: plain(*given, K, 0.1), UTILITIES[:6]
    )
    assert stats.mode(result.rounds).mode in rounds
    assert result.guaranteed
    assert result.success_interval[0] > 0.9


def test_with_no_item_left_the_last_set_is_tested_twice():
    run = jaxrum.LiveRun(0, jaxrum.DKWT(2, 0.1), ["a", "b"])
    while not run.done:
        run.tell(run.ask(), "b")
    assert (run.best, run.rounds) == ("b", plain(np.random.default_rng(0), np.r_[0, 50], 2, 0.1)[1])


def test_a_set_of_tied_items_is_counted_as_capped():
    result = jaxrum.simulate(0, jaxrum.DKWT(K, 0.1), jaxrum.RUM("b1(n=6)"), 2000)
    # It gets through only if the best item is in its first set. False alarms: 1e-4.
    assert stats.binomtest(int(result.finished.sum()), 2000, K / 6).pvalue > 1e-4
    assert not result.guaranteed
    assert "ties" in result.notes[0]
    assert "reached the cap" in result.notes[1]


@given(st.lists(st.integers(0, 5), min_size=4, max_size=7), st.integers(2, 4))
def test_the_caveat_appears_exactly_when_some_set_has_a_tied_top(levels, k):
    tied = any(subset.count(max(subset)) > 1 for subset in itertools.combinations(levels, k))
    assert bool(jaxrum.DKWT(k, 0.1).caveats(Problem(len(levels)), jaxrum.RUM(levels))) == tied
