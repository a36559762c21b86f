import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import stats

import jaxrum
from jaxrum._util.intervals import binomial_interval
from jaxrum.study import Study
from jaxrum.study.half_width import anytime_interval, looks


@given(st.integers(1, 10**10), st.floats(0, 1))
def test_the_ends_are_where_the_mixture_crosses_its_threshold(runs, rate):
    successes = round(rate * runs)
    low, high = anytime_interval(successes, runs)
    assert 0 <= low <= successes / runs <= high <= 1
    for end in {low, high} - {0, 1}:
        assert (runs + 1) * stats.binom.pmf(successes, runs, end) == pytest.approx(0.05, rel=2e-3)


@pytest.mark.parametrize("rate", [0.5, 0.9, 0.995])
def test_the_interval_holds_at_every_look_at_once(rate):
    """The exact chance of a miss at any look. An ordinary interval fails the same check."""

    def chance_of_any_miss(interval):
        alive, reached = np.ones(1), 0
        for runs in looks(2048, 0.001):
            alive = np.convolve(
                alive, stats.binom(runs - reached, rate).pmf(range(runs - reached + 1))
            )
            reached = runs
            for successes in np.flatnonzero(alive > 1e-12):
                low, high = interval(int(successes), runs)
                alive[successes] *= low <= rate <= high
        return 1 - alive.sum()

    assert chance_of_any_miss(anytime_interval) < 0.05 < chance_of_any_miss(binomial_interval)


def test_a_cell_stops_at_the_first_look_that_is_narrow_enough(grid, small_pieces):
    summary = Study(grid | {"budget": [3000, 10**6]}, runs=10**7, half_width=0.04).run()
    assert summary["runs"][1] < summary["runs"][0]
    for row in summary.itertuples():
        algorithm = jaxrum.SeqPB(4, 0.2, 0.1, budget=row.budget)
        success = jaxrum.simulate(0, algorithm, jaxrum.RUM("b1"), row.runs).success
        intervals = [anytime_interval(success[:n].sum(), n) for n in looks(row.runs, 1e-9)]
        narrow = [high - low <= 0.08 for low, high in intervals]
        assert narrow == [False] * (len(narrow) - 1) + [True]
        assert (row.interval_method, tuple(row.success_interval)) == ("anytime", intervals[-1])


def test_narrowing_continues_from_the_runs_that_are_stored(grid, simulated, tmp_path):
    first = Study(grid, half_width=0.1).run(tmp_path)
    simulated.clear()
    second = Study(grid, half_width=0.05).run(tmp_path)
    assert sum(map(len, simulated)) == second["runs"].sum() - first["runs"].sum() > 0
    pd.testing.assert_frame_equal(second, Study(grid, half_width=0.05).run())


def test_a_cell_that_runs_out_first_says_so(grid):
    row = Study(grid, runs=200, half_width=0.001).run().iloc[0]
    assert row["runs"] == 200
    assert "before the interval was as narrow" in row["notes"][-1]
