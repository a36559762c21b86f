"""Track-and-Stop, KL-LUCB and T3C, against independent figures. The three standard errors that
those allow raise a false alarm with probability 0.003 each."""

import jax
import numpy as np
import pytest
from scipy import optimize, special

import jaxrum
from jaxrum import KLLUCB, JaxrumError, Ratings, TopTwo, TrackAndStop, simulate
from jaxrum._util.precision import float64, widen
from jaxrum.algorithms.chernoff import RatingsSoFar
from tests.algorithms.test_race import errs_more_than

MODEL = Ratings([0.5, 0.45, 0.43, 0.4], "bernoulli")
RULES = TrackAndStop, KLLUCB, TopTwo


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("rule", "heuristic", "mean", "error", "published"),
    [
        (TrackAndStop, True, 4064, 49, 4052),
        (KLLUCB, True, 8256, 74, 8437),
        (TopTwo, True, 3957, 41, None),
        (TrackAndStop, False, 12_831, 217, None),
        (KLLUCB, False, 47_547, 471, None),
        (TopTwo, False, 13_071, 105, None),
    ],
)
def test_one_sample_at_a_time_they_take_the_known_rounds(rule, heuristic, mean, error, published):
    """The published counts are Garivier and Kaufmann's."""
    result = simulate(
        0, rule(0.1, heuristic=heuristic, growth=0), MODEL, 1000 if heuristic else 250
    )
    assert result.finished.all() and result.guaranteed != heuristic
    assert abs(result.mean_rounds - mean) < 3 * np.hypot(error, result.mean_rounds_se)
    assert result.mean_rounds == pytest.approx(published or result.mean_rounds, rel=0.07)


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
def test_the_defaults_keep_delta_and_stay_above_the_lower_bound(rule, family):
    result = simulate(0, rule(0.05), Ratings([0.4, 0.6, 0.4], family), 1000)
    assert result.guaranteed and result.finished.all() and not errs_more_than(result, 0.05)
    assert result.mean_rounds > result.figures["rounds_lower_bound"] > 0


def test_the_characteristic_time_solves_its_max_min():
    assert simulate(0, TopTwo(0.5), MODEL, 1).figures["characteristic_time"] == pytest.approx(
        989.8, abs=0.05
    )
    means = np.array([1, 0.5, 0.2])

    def evidence(logits):
        w = special.softmax(np.r_[0, logits])
        return -np.min(w[0] * w[1:] / (w[0] + w[1:]) * (1 - means[1:]) ** 2 / 8)

    best = optimize.minimize(evidence, [0, -1], method="Nelder-Mead", tol=1e-12)
    figures = simulate(0, TopTwo(0.5), Ratings(means, scale=2), 1).figures
    assert figures["characteristic_time"] == pytest.approx(-1 / best.fun, rel=1e-6)


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        ("bernoulli", np.log(2 * 300 * 2 / 0.0667)),
        ("gaussian", 2 * 3.26 + 4 * np.log(4 + np.log(150))),  # Kaufmann and Koolen's C(1.7)
    ],
)
def test_the_proved_thresholds_are_the_papers(family, expected):
    rule = jaxrum.Experiment(TopTwo(0.0667), Ratings([0.5, 0.4, 0.3], family)).algorithm
    with float64():
        state = RatingsSoFar(np.full(3, 100.0), np.zeros(3), False, None)
        assert jax.device_put(widen(rule)).threshold(state) == pytest.approx(expected, abs=0.02)


def test_a_tie_for_the_best_reaches_the_cap_and_says_so():
    result = simulate(0, TopTwo(0.01, max_rounds=5000), Ratings([0.5, 0.5], "bernoulli"), 20)
    assert result.figures["characteristic_time"] == np.inf and "tied" in str(result)


def test_ratings_outside_the_familys_range_are_refused():
    with pytest.raises(JaxrumError, match="ratings from 0 to 1"):
        simulate(0, KLLUCB(0.1, family="bernoulli"), Ratings([0, 3]))
    run = jaxrum.LiveRun(0, KLLUCB(0.1, family="bernoulli"), ["a", "b"])
    with pytest.raises(JaxrumError, match="ratings from 0 to 1"):
        run.tell(run.ask(), 4)
