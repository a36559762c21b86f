"""Statistical tests here raise a false alarm with probability 1e-5 each."""

import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import integrate, stats

import jaxrum
from jaxrum import RUM, Duels, Feedback, JaxrumError, Query, Ratings, engines, instances
from jaxrum._util.precision import float64, widen
from jaxrum.protocol.algorithm import Workload

ALARM, ROWS = 1e-5, 8192
RATING = Feedback("rating")
both_engines = pytest.mark.parametrize("engine", ["scan", "counts"])


def tallies(model, feedback, engine, subset, rounds, mask=None):
    keys = np.random.default_rng(0).integers(2**32, size=(ROWS, 2), dtype=np.uint32)
    mask = None if mask is None else np.tile(mask, (ROWS, 1))
    query = Query(np.tile(subset, (ROWS, 1)), np.full(ROWS, rounds), mask)
    keys, query = jax.tree.map(lambda x: x[None], (keys, query))
    with float64():
        chosen = engines.choose(engine, model, feedback, Workload())
        return np.asarray(widen(chosen).answer(None, keys, query)[0])[0, :, 0]


def assert_law(values, masses):
    """`values` are whole numbers from 0. Rare ones are pooled."""
    counts, expected = np.bincount(values.astype(int), minlength=len(masses)), ROWS * masses
    common = expected > 20
    pooled = [np.append(x[common], x[~common].sum()) for x in (counts, expected)]
    filled = (pooled[0] + pooled[1]) > 0
    assert stats.chisquare(*(x[filled] for x in pooled)).pvalue > ALARM


@both_engines
def test_bernoulli_sums_and_borda_wins_are_binomial(engine):
    law = stats.binom.pmf(np.arange(301), 300, 0.3)
    assert_law(tallies(Ratings([1, 0.3, 0], "bernoulli"), RATING, engine, [1], 300), law)
    assert set(tallies(Ratings([1, 0.3, 0], "bernoulli"), RATING, engine, [0], 300)) == {300}
    duels = Duels([[0.5, 0.9, 0.5], [0.1, 0.5, 0.5], [0.5, 0.5, 0.5]])
    assert_law(tallies(duels, Feedback("borda"), engine, [1], 300), law)


@both_engines
def test_gaussian_sums_are_gaussian(engine):
    sums = tallies(Ratings([0, 1e6 + 0.25], scale=3), RATING, engine, [1], 400)
    assert stats.kstest(sums, stats.norm(400 * (1e6 + 0.25), 60).cdf).pvalue > ALARM


@both_engines
def test_sums_of_stars_follow_the_convolution(engine):
    model = Ratings.from_counts([[1, 1, 1, 1, 1], [10, 0, 20, 30, 40]])
    law = np.polynomial.polynomial.polypow([0, 0.1, 0, 0.2, 0.3, 0.4], 7)
    assert_law(tallies(model, RATING, engine, [1], 7), law)
    assert (model.means.tolist(), model.rating_sigma) == (pytest.approx([3, 3.9]), 2)


def test_a_long_scale_in_any_order():
    levels, weights = np.arange(30)[::-1], np.arange(1.0, 31)
    model = Ratings.from_counts([weights, weights[::-1]], levels)
    assert_law(tallies(model, RATING, "scan", [0], 1), weights[::-1] / weights.sum())


def test_a_rums_ratings_are_its_scores():
    model = Ratings.from_rum(RUM([0, 2], "gumbel(loc=1, scale=3)", items=["a", "b"]))
    ratings = tallies(model, RATING, "scan", [1], 1)
    assert stats.kstest(ratings, stats.gumbel_r(3, 3).cdf).pvalue > ALARM
    assert (model.rating_sigma, model.items) == (None, ("a", "b"))
    for noise, sigma in (("normal(scale=2)", 2), ("uniform(scale=3)", 1.5)):
        assert Ratings.from_rum(RUM([0, 2], noise)).rating_sigma == sigma


@both_engines
def test_a_pairs_wins_are_binomial(engine):
    model, duel = Duels("p1(n=4)"), Feedback.top(2)
    law = stats.binom.pmf(np.arange(51), 50, 0.05)
    assert_law(tallies(model, duel, engine, [2, 0], 50, [True, True]), law)
    assert set(tallies(model, duel, engine, [2, 0], 50, [True, False])) == {50}


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ("gumbel(scale=2)", stats.gumbel_r(scale=2)),
        ("normal(scale=2)", stats.norm(scale=2)),
        ("exponential(scale=2)", stats.expon(scale=2)),
    ],
)
def test_a_rums_matrix_matches_scipy(noise, law):
    model = Duels.from_rum(RUM([0.2, 1, 0.2, -3], noise))
    for j, gap in ((0, 0.8), (3, 4)):
        chance, _ = integrate.quad(lambda u, gap=gap: law.cdf(law.ppf(u) + gap), 0, 1)
        assert model.matrix[1, j] == pytest.approx(chance, abs=1e-7)
    assert model.borda_winner == model.condorcet_winner == 1
    assert model.borda_scores[0] == model.borda_scores[2]


@hypothesis.given(st.integers(3, 60), st.floats(0.001, 0.25))
def test_the_slides_instances_have_their_gaps(n, epsilon):
    for build, gap in ((instances.p1, 1), (instances.p2, (n - 2) / n)):
        model = Duels(build(n, epsilon))
        assert -np.diff(model.borda_scores[:2]) == pytest.approx(gap * epsilon / (n - 1))
        assert (model.borda_winner, model.condorcet_winner) == (0, None)
    gaps = 0.8 - instances.close_pair(n)
    assert gaps == pytest.approx([0, n**-0.5] + [0.6] * (n - 2))


@hypothesis.given(st.integers(0, 2**32), st.integers(2, 40), st.integers(2, 8))
def test_a_printed_table_is_accepted_and_made_consistent(seed, n, decimals):
    advantage = np.triu(np.random.default_rng(seed).uniform(-0.5, 0.5, (n, n)), 1)
    exact = 0.5 + advantage - advantage.T
    truncated = np.floor(exact * 10**decimals) / 10**decimals
    for printed in (truncated, exact.round(decimals).astype(np.float32)):
        model = Duels(printed)
        np.testing.assert_allclose(model.matrix + model.matrix.T, 1, atol=1e-15)
        assert model.borda_scores.mean() == pytest.approx(0.5)
    assert any("rounding" in note for note in Duels(truncated).notes()) == (decimals < 6)


@hypothesis.given(st.integers(0, 2**32), st.integers(1, 30))
def test_a_cyclic_tournament_is_tied_whatever_the_order_of_summing(seed, half):
    advantage = np.random.default_rng(seed).uniform(-0.5, 0.5, half)
    row = 0.5 + np.r_[0, advantage, -advantage[::-1]]
    assert Duels([np.roll(row, i) for i in range(len(row))]).borda_winner is None


def test_the_diagonal_may_be_blank_and_the_input_is_left_alone():
    given = np.array([[np.nan, 0.7], [0.3, 0]])
    assert Duels(given).borda_scores == pytest.approx([0.7, 0.3])
    assert np.isnan(given[0, 0])


def test_mslrs_borda_winner_is_not_its_condorcet_winner(shared):
    matrix = np.loadtxt(shared / "data/matrices/MSLR-Informational-CDC.txt")
    model = Duels(matrix)
    assert model.borda_winner == matrix.sum(axis=1).argmax() != model.condorcet_winner
    assert matrix[model.condorcet_winner].min() == 0.5


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Duels(np.full((2, 3), 0.5)), r"square.*\(2, 3\)"),
        (lambda: Duels([[0.5, 0.5], [0.5]]), "row 1 has 1 entries"),
        (lambda: Duels([[0.5]]), "at least 2 by 2"),
        (lambda: Duels([[0.5, "x"], [0.5, 0.5]]), "table of numbers"),
        (lambda: Duels([[0.5, 0.5], [1.2, 0.5]]), r"matrix\[1\]\[0\] is 1.2"),
        (lambda: Duels([[0.5, np.nan], [0.5, 0.5]]), r"matrix\[0\]\[1\] is nan"),
        (lambda: Duels([[0.5, 0.7], [0.4, 0.5]]), r"matrix\[0\]\[1\] = 0.7 .* sum to 1.1"),
        (lambda: Duels([[0.5, 0.701], [0.302, 0.5]]), "sum to 1.003"),
        (lambda: Duels([[0.5, 0.5], [0.5, 0.9]]), r"matrix\[1\]\[1\].*diagonal"),
        (lambda: Duels("p3"), "unknown matrix"),
        (lambda: Duels("p1(epsilon=0.3)"), r"\[0, 0.25\]"),
        (lambda: Duels("p2(n=100000)"), "at most 5,000"),
        (lambda: Duels("p1", items=["a"]), "10 items but 1 names"),
        (lambda: Duels.from_rum(RUM("geo(n=6000)")), "at most 5,000"),
        (lambda: Duels.from_rum(RUM("arith(n=600)", "laplace")), "at most 500 distinct"),
        (lambda: Duels.from_rum([1, 0]), "needs a jaxrum.RUM"),
        (lambda: Ratings([0.5, 1.01], "bernoulli"), "item 1 has 1.01"),
        (lambda: Ratings([0.5, 0.2], "bernoulli", scale=1), "only to Gaussian"),
        (lambda: Ratings([0.5, 0.2], "bernouli"), "did you mean 'bernoulli'"),
        (lambda: Ratings([0.5, np.inf]), "means must be finite"),
        (lambda: Ratings.from_counts([[1, 2], [0, 0]]), "item 1 has no ratings"),
        (lambda: Ratings.from_counts([[1, 2], [3, -1]]), r"counts\[1\]\[1\] is -1"),
        (lambda: Ratings.from_counts([[1, 2], [3, 1]], [1, 1]), "2 distinct finite"),
        (lambda: Ratings.from_counts([1, 2]), "a row for each"),
        (lambda: jaxrum.Experiment(jaxrum.SeqPB(2, 0.1, 0.1), Ratings("b1")), "answers ratings"),
    ],
)
def test_bad_input_is_refused(build, message):
    with pytest.raises(JaxrumError, match=message):
        build()
