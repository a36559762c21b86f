"""Noises that jaxrum was not written for. See `tests.agreement` for false alarms."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import integrate, stats

import jaxrum
from jaxrum import RUM, JaxrumError
from jaxrum.noise import Mixture, Normal, as_noise
from jaxrum.theory import SampledNoise
from tests.agreement import assert_fits
from tests.engines.test_engines import tallies


class TwoModes(jaxrum.Noise):
    distance: float
    weight: float = 0.5

    def standard_logpdf(self, x):
        far = jnp.log(self.weight) + norm.logpdf(x - self.distance)
        return jnp.logaddexp(jnp.log1p(-self.weight) + norm.logpdf(x), far)

    def standard_cdf(self, x):
        return (1 - self.weight) * norm.cdf(x) + self.weight * norm.cdf(x - self.distance)


def first_wins(pdf, cdf, lead, points):
    """Among four items, of which the others are `lead` behind."""
    pieces = itertools.pairwise(points)
    return sum(integrate.quad(lambda x: pdf(x) * cdf(x + lead) ** 3, a, b)[0] for a, b in pieces)


def two_modes(distance):
    def mixed(function):
        return lambda x: (function(x) + function(x - distance)) / 2

    return first_wins(
        mixed(stats.norm.pdf), mixed(stats.norm.cdf), 4, np.linspace(-9, distance + 9, 40)
    )


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["scan", "auto"])
@pytest.mark.parametrize("distance", [10, 30, 100])
def test_modes_far_apart_are_drawn_right(distance, engine):
    assert two_modes(30) == pytest.approx(0.56040, abs=5e-6)
    wins = tallies(engine, RUM([4, 0, 0, 0], TwoModes(distance)), subset=range(4), rows=100)
    assert_fits(wins.sum(axis=0), np.r_[two_modes(distance), [(1 - two_modes(distance)) / 3] * 3])


@pytest.mark.slow
def test_modes_a_hundred_apart_do_not_blame_the_density():
    try:
        found = jaxrum.min_ar(TwoModes(100), 0.2)
    except JaxrumError as error:
        assert "integration failed" in str(error)
    else:
        # Between the modes, the better item wins alone in the top mode, or beats the other there.
        ahead = stats.norm.cdf(0.2 / 2**0.5)
        assert found.value == pytest.approx((1 + ahead) / (2 - ahead), rel=1e-6)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxrum.JaxrumWarning")
@pytest.mark.parametrize("kind", ["own", "mixture"])
def test_a_faint_far_mode_is_found_or_the_result_is_not_verified(kind):
    class Declared(TwoModes):
        tail_hazard = np.inf

    mixture = Mixture([Normal(), Normal(loc=16)], [1 - 1e-16, 1e-16])
    found = jaxrum.min_ar(Declared(16, 1e-16) if kind == "own" else mixture, 0.2)
    assert found.value < 1.0001 or not found.verified


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["scan", "counts"])
@pytest.mark.parametrize(
    "law", [stats.t(4), stats.skewnorm(3, scale=2), stats.beta(2, 5)], ids=lambda law: law.dist.name
)
def test_a_frozen_scipy_distribution_is_a_noise(law, engine):
    model = RUM([0.2, 0, 0, 0], law)
    first = first_wins(
        law.pdf, law.cdf, 0.2, law.ppf([1e-12, 1e-4, 0.01, 0.5, 0.99, 1 - 1e-4, 1 - 1e-12])
    )
    assert model.win_probabilities()[0] == pytest.approx(first, abs=1e-6)
    assert_fits(
        tallies(engine, model, subset=range(4), rows=100).sum(axis=0),
        np.r_[first, [(1 - first) / 3] * 3],
    )
    assert as_noise(law).moments() == pytest.approx(law.stats("mv"))
    assert "table" in " ".join(model.notes())


def test_a_mixture_has_its_parts_law_and_moments():
    mixture = Mixture(["normal", stats.norm(30)], [0.5, 0.5])
    assert mixture.moments() == pytest.approx((15, 226))
    assert RUM([4, 0, 0, 0], mixture).win_probabilities()[0] == pytest.approx(
        two_modes(30), abs=1e-6
    )


@pytest.mark.parametrize(
    ("spec", "law"),
    [
        ("gumbel(loc=1, scale=2)", stats.gumbel_r(1, 2)),
        ("gamma(shape=3)", stats.gamma(3)),
        ("weibull(shape=2)", stats.weibull_min(2)),
        ("gev(shape=-0.2)", stats.genextreme(0.2)),
        ("frechet(shape=3)", stats.invweibull(3)),
        *((name, getattr(stats, name)()) for name in ("logistic", "laplace", "uniform")),
    ],
)
def test_the_built_in_noises_know_their_moments(spec, law):
    assert as_noise(spec).moments() == pytest.approx(law.stats("mv"))


def test_a_users_noise_has_moments_by_quadrature():
    assert TwoModes(4).moments() == pytest.approx((2, 5), rel=1e-6)


@pytest.mark.slow
def test_samples_serve_as_a_noise_and_are_labelled():
    noise = SampledNoise(np.random.default_rng(0).gumbel(size=50_000))
    model = RUM([1, 0], noise)
    assert model.win_probabilities()[0] == pytest.approx(1 / (1 + np.exp(-1)), abs=0.01)
    result = jaxrum.simulate(0, jaxrum.SeqPB(2, 0.2, 0.1, budget=5), model, 100)
    assert "sample" in str(result) and not result.guaranteed


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: RUM([0, 0, 0], Normal(scale=np.array([1, 1, 10]))), "scales="),
        (lambda: RUM([0, 0], jaxrum.noise.Gamma(np.array([1, 2]))), "single|scales="),
        (lambda: jaxrum.Ratings([0, 1], scale=np.array([1, 2])), "single|scales="),
        (lambda: jaxrum.SeqPB(4, np.array([0.1, 0.2]), 0.1), "single number"),
        (lambda: jaxrum.Race(4, 0.1, [0.1]), "single number"),
        (lambda: RUM(np.zeros((3, 4))), "one-dimensional"),
        (lambda: RUM([0, 1], stats.poisson(3)), "discrete"),
        (lambda: RUM([0, 1], stats.gamma), "frozen|freeze"),
        (lambda: Mixture(["normal"], [0.5, 0.5]), "weight"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(JaxrumError, match=message):
        build()


@pytest.mark.slow
def test_a_mixture_can_be_optimised_through():
    def bound(weight):
        return jaxrum.min_ar(
            Mixture(["normal", "normal(scale=2)"], jnp.stack([1 - weight, weight])), 0.5
        ).value

    with jax.enable_x64(True):
        slope = jax.jit(jax.grad(bound))(0.3)
        assert slope == pytest.approx((bound(0.301) - bound(0.299)) / 0.002, rel=1e-3)
