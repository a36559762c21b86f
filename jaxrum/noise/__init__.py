"""Noise distributions, and the specs that name them."""

import jax

from jaxrum._util import specs
from jaxrum._util.errors import JaxrumError
from jaxrum.noise.distribution import Noise
from jaxrum.noise.extreme import GEV, Exponential, Frechet, Gumbel, Weibull
from jaxrum.noise.gamma import Gamma
from jaxrum.noise.symmetric import Laplace, Logistic, Normal, Uniform

__all__ = [
    "GEV",
    "Exponential",
    "Frechet",
    "Gamma",
    "Gumbel",
    "Laplace",
    "Logistic",
    "Noise",
    "Normal",
    "Uniform",
    "Weibull",
    "as_noise",
]

_BUILT_IN = (Gumbel, Normal, Uniform, Exponential, Gamma, Weibull, Frechet, GEV, Logistic, Laplace)
NOISES: dict[str, type[Noise]] = {family.name: family for family in _BUILT_IN}


def as_noise(noise: Noise | str) -> Noise:
    """A noise object, from itself or from a spec such as ``gamma(shape=2)`` or ``module:Class``."""
    if isinstance(noise, Noise):
        return _traceable(noise)
    if isinstance(noise, type) and issubclass(noise, Noise):
        raise JaxrumError(f"{noise.__name__} is the noise's class: write {noise.__name__}(...)")
    if not isinstance(noise, str):
        raise JaxrumError(f"noise must be a Noise object or a spec such as 'gumbel', got {noise!r}")
    name, parameters = specs.parse("noise", noise)
    for key, value in parameters.items():
        if ":" not in name and isinstance(value, list | tuple):
            raise JaxrumError(f"{key} must be a single number, got {value!r}")
    return _traceable(specs.construct(name, specs.find("noise", name, NOISES, Noise), parameters))


def _traceable(noise: Noise) -> Noise:
    """Refuse a user's formulas here if JAX cannot trace them, and not deep in a later call."""
    if type(noise) not in NOISES.values():
        try:
            jax.eval_shape(lambda x: (noise.standard_logpdf(x), noise.standard_cdf(x)), 0.5)
        except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError):
            raise JaxrumError(
                f"JAX cannot trace the formulas of {type(noise).__name__}: write them with "
                "jax.numpy in place of numpy or math, and with jnp.where in place of if"
            ) from None
    return noise
