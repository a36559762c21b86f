"""P(i is in the top m and above j) in subsets large enough for most nodes to be skipped."""

import jax
import numpy as np
import pytest
from scipy import integrate, stats

from jaxrum import RUM, Feedback
from jaxrum._numerics import top_m
from jaxrum._util.precision import float64
from jaxrum.noise import Normal


def by_scipy(law, utilities, m, i, j):
    def integrand(x):
        higher = np.ones(1)
        for chance in law.sf(x - np.delete(utilities, [i, j])):
            higher = np.convolve(higher, [1 - chance, chance])
        return law.pdf(x - utilities[i]) * law.cdf(x - utilities[j]) * higher[:m].sum()

    ends = utilities[i] + np.clip(law.support(), -12, 12)
    edges = np.add.outer(utilities, law.support()).ravel()
    inside = edges[(ends[0] < edges) & (edges < ends[1])]
    return integrate.quad(integrand, *ends, points=inside, epsabs=1e-13, limit=400)[0]


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "law"), [("normal", stats.norm()), ("uniform", stats.uniform())])
def test_the_clt_engines_mean_matches_scipy_on_the_quick_rule(noise, law):
    model, (k, m) = RUM("arith", noise), (50, 25)
    subset = np.random.default_rng(0).permutation(model.n)[:k]
    mask = np.arange(k) % 7 != 6
    with float64():
        mean = model.tally_mean(Feedback.top(k, m))
        ours = np.asarray(mean(subset, mask))
    # The thorough rule would be as right, and fifty times as slow.
    assert not mean.thorough
    assert not ours[~mask].any()
    assert not ours[:, ~mask].any()
    played, ours = model.merits[subset[mask]], ours[np.ix_(mask, mask)]
    worst, *_, best = order = np.argsort(played)
    for i, j in [(best, worst), (worst, best), (order[20], order[21])]:
        assert ours[i, j] == pytest.approx(by_scipy(law, played, m, i, j), abs=1e-11)


@pytest.mark.parametrize("m", [2, 100])
def test_equal_items_share_the_ordered_pairs_equally(m):
    k = 200
    ahead = (1 - (k - m) * (k - m - 1) / (k * (k - 1))) / 2
    ours = RUM(np.zeros(k), "logistic").pairwise_probabilities(None, m)
    np.testing.assert_allclose(ours, ahead * (1 - np.eye(k)), atol=1e-11)


def test_reverse_gradients_pass_through_the_skipping():
    utilities, steps = np.linspace(1, 0, 10), 1e-5 * np.eye(10)

    def entry(utilities):
        return top_m.pairwise_probabilities(Normal(), utilities, 4, thorough=False)[3, 6]

    with float64():
        both = jax.jit(jax.value_and_grad(entry))
        differences = [(both(utilities + s)[0] - both(utilities - s)[0]) / 2e-5 for s in steps]
        np.testing.assert_allclose(both(utilities)[1], differences, atol=1e-8)
