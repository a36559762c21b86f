"""Gauss-Legendre panels, with the integral from any point of a panel to its end."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import chebyshev, legendre

_ORDER = 8
_STRIDE = 4
# JAX gets only copies of these, because it remembers an array's first conversion (in 0.10) and
# would hand a float32 one to a float64 program, or the reverse.
_NODES, _WEIGHTS = legendre.leggauss(_ORDER)
_TO_INTEGRAL = -chebyshev.chebint(np.linalg.inv(chebyshev.chebvander(_NODES, _ORDER - 1)), lbnd=1).T


def nodes(edges: Array) -> tuple[Float[Array, "panels order"], Float[Array, "panels 1"]]:
    """The nodes between neighbouring edges, and half of each panel's width."""
    half_widths = jnp.diff(edges)[:, None] / 2
    return edges[:-1, None] + half_widths * (1 + _NODES), half_widths


def total(values: Float[Array, "panels order"]) -> Array:
    """The whole integral, from values that are already multiplied by the half widths."""
    return jnp.sum(values * _WEIGHTS.copy())


def panel_of(edges: Array, x: Array) -> Array:
    """The panel that holds x, or the nearest. Two short counts are quicker than one long one."""
    coarse = _STRIDE * jnp.sum(edges[_STRIDE:-1:_STRIDE] <= x, dtype=jnp.int32)
    nearby = edges.at[coarse + np.arange(1, _STRIDE)].get(mode="clip")
    return jnp.minimum(coarse + jnp.sum(nearby <= x, dtype=jnp.int32), len(edges) - 2)


def integral_series(values: Float[Array, "... order"]) -> Float[Array, "... terms"]:
    """The Chebyshev series of the interpolant's integral on [s, 1], then the whole integral."""
    return jnp.matmul(values, np.column_stack([_TO_INTEGRAL, _WEIGHTS]), precision="highest")


def evaluate(series: Float[Array, "... terms"], s: Array) -> Array:
    """Clenshaw's recurrence."""
    current = previous = jnp.zeros(series.shape[:-1])
    for term in range(_ORDER, 0, -1):
        current, previous = series[..., term] + 2 * s * current - previous, current
    return series[..., 0] + s * current - previous


def errors(series: Float[Array, "... terms"]) -> tuple[Array, Array]:
    """Estimated errors of an integral over part of a panel, and over all of it.

    The first is the series' last terms. Gauss's rule is exact to twice the degree, so its
    relative error is about the square of the interpolant's.
    """
    last, totals = jnp.abs(series[..., -3:-1]).sum(-1), series[..., -1]
    return last, last * jnp.minimum((2 * _ORDER) ** 2 * last / jnp.where(totals > 0, totals, 1), 10)


def sum_beyond(totals: Float[Array, "... panels"]) -> Float[Array, "... panels"]:
    """For each panel, the sum over the later ones. On a CPU this is quicker than `cumsum`."""
    return jnp.matmul(totals, np.tri(totals.shape[-1], k=-1), precision="highest")
