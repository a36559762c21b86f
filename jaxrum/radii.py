"""Confidence radii for the mean of `t` independent σ-sub-Gaussian ratings.

Each is a pure function that broadcasts. Plain arguments give NumPy float64, and traced ones follow
the caller's precision. Ratings in [0, 1] have σ = 1/2.
"""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxrum._util import checks
from jaxrum._util.errors import JaxrumError
from jaxrum._util.precision import follows_caller, is_traced

__all__ = ["finite_lil", "hoeffding", "lil", "union"]

# The ε of Jamieson, Malloy, Nowak and Bubeck, "lil' UCB: An Optimal Exploration Algorithm for
# Multi-Armed Bandits" (2014), and their c_ε: `finite_lil` fails with at most c_ε · ω^(1+ε).
LIL_SLACK = 0.01
LIL_CONSTANT = (2 + LIL_SLACK) / LIL_SLACK / math.log1p(LIL_SLACK) ** (1 + LIL_SLACK)


@follows_caller
def hoeffding(t: ArrayLike, delta: ArrayLike, sigma: ArrayLike = 0.5) -> Array:
    """√(2σ² ln(2/δ)/t). At one `t` fixed in advance, the mean is further off with chance ≤ δ.

    Example:
        >>> round(float(jaxrum.radii.hoeffding(100, 0.1)), 3)
        0.122
    """
    t, delta, sigma = _checked(t, delta, sigma)
    return sigma * jnp.sqrt(2 * (math.log(2) - jnp.log(delta)) / t)


@follows_caller
def union(t: ArrayLike, delta: ArrayLike, n: ArrayLike, sigma: ArrayLike = 0.5) -> Array:
    """√(2σ² ln(4nt²/δ)/t). Any of `n` means is ever further off with chance ≤ δ.

    Example:
        >>> round(float(jaxrum.radii.union(100, 0.1, n=5)), 3)
        0.269
    """
    t, delta, sigma = _checked(t, delta, sigma)
    logs = 2 * jnp.log(t) + (jnp.log(4 * _real("n", n, least=1)) - jnp.log(delta))
    return sigma * jnp.sqrt(2 * logs / t)


@follows_caller
def lil(t: ArrayLike, delta: ArrayLike, sigma: ArrayLike = 0.5) -> Array:
    """The `finite_lil` radius that one mean ever exceeds, on one side, with chance ≤ δ.

    Example:
        >>> bool(jaxrum.radii.lil(1e9, 0.1) < jaxrum.radii.union(1e9, 0.1, n=1))
        True
    """
    t, delta, sigma = _checked(t, delta, sigma)
    return finite_lil(t, (delta / LIL_CONSTANT) ** (1 / (1 + LIL_SLACK)), sigma)


@follows_caller
def finite_lil(
    t: ArrayLike, omega: ArrayLike, sigma: ArrayLike = 0.5, *, slack: float = LIL_SLACK
) -> Array:
    """(1 + √ε) · √(2σ²(1 + ε) ln(ln((1 + ε)t + 2)/ω)/t), where ε is the `slack`.

    This is the law of the iterated logarithm at a finite `t`. ω is not itself a chance of failure:
    `lil` chooses it from one.

    Example:
        >>> round(float(jaxrum.radii.finite_lil(100, 0.01, slack=0)), 3)
        0.175
    """
    t, omega, sigma = _checked(t, omega, sigma, level="omega")
    if not 0 <= checks.real("slack", slack) < 1:
        raise JaxrumError(f"slack must be in [0, 1), got {slack:g}")
    logs = jnp.log(jnp.log((1 + slack) * t + 2)) - jnp.log(omega)
    return (1 + math.sqrt(slack)) * sigma * jnp.sqrt(2 * (1 + slack) * logs / t)


def _checked(t: Any, chance: Any, sigma: Any, level: str = "delta") -> tuple[Array, Array, Array]:
    return _real("t", t, least=1), _real(level, chance, most=1), _real("sigma", sigma)


def _real(name: str, value: Any, least: float = 0, most: float = math.inf) -> Array:
    """Positive numbers within bounds. Traced ones are not checked, and keep their float type."""
    if is_traced(value):
        return value * 1.0
    try:
        numbers = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise JaxrumError(f"{name} must be a number or an array of them, got {value!r}") from None
    allowed = np.isfinite(numbers) & (numbers > 0) & (numbers >= least) & (numbers <= most)
    if not allowed.all():
        bounds = f"at least {least}" if least else "above 0"
        bounds += f" and at most {most}" if most < math.inf else ""
        raise JaxrumError(f"{name} must be {bounds}, got {numbers[~allowed][0]:g}")
    return jnp.asarray(numbers)
