"""Noise distributions, and the specs that name them."""

from jaxrum.noise.distribution import Noise
from jaxrum.noise.extreme import GEV, Exponential, Frechet, Gumbel, Weibull
from jaxrum.noise.gamma import Gamma
from jaxrum.noise.given import as_noise
from jaxrum.noise.mixture import Mixture
from jaxrum.noise.symmetric import Laplace, Logistic, Normal, Uniform

__all__ = [
    "GEV",
    "Exponential",
    "Frechet",
    "Gamma",
    "Gumbel",
    "Laplace",
    "Logistic",
    "Mixture",
    "Noise",
    "Normal",
    "Uniform",
    "Weibull",
    "as_noise",
]
