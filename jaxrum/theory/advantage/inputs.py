"""From a user's arguments to an objective, and from a compiled call back to the user."""

import inspect
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike

from jaxrum._random.keys import key_words
from jaxrum._util import checks
from jaxrum._util.compiling import jit
from jaxrum._util.errors import JaxrumError
from jaxrum._util.precision import float64, is_traced, to_numpy, widen
from jaxrum.noise import Noise, as_noise
from jaxrum.theory.advantage import tails
from jaxrum.theory.advantage.monte_carlo import REPLICATES, MonteCarlo
from jaxrum.theory.advantage.objective import Objective
from jaxrum.theory.advantage.panels import Quadrature
from jaxrum.theory.advantage.sampled import SampledNoise, Smoothed

T = TypeVar("T")
AnyNoise = Noise | SampledNoise | str

# Knots this much closer resolve poles, heavy tails and gaps of many scales.
FINE = 4
DEFAULT_DRAWS = 1024
MOST_DRAWS = 2**18
FEW_GAPS = 256
# A density further than this from its distribution function is refused.
DENSITY_TOLERANCE = 2e-3


def noise_and_key(noise: AnyNoise, key: Any) -> tuple[Noise | SampledNoise, Any]:
    """The noise as an object, and the key as two words or None."""
    if isinstance(noise, SampledNoise):
        if key is None:
            raise JaxrumError("a SampledNoise has only the Monte Carlo estimate: pass a key")
    elif inspect.isroutine(noise) or isinstance(noise, list | np.ndarray | jax.Array):
        raise JaxrumError(
            "noise must be a Noise object or a spec such as 'gumbel'; "
            "wrap samples or a sampler in jaxrum.theory.SampledNoise"
        )
    else:
        noise = as_noise(noise)
        if tails.is_built_in(noise) and any(np.ndim(leaf) for leaf in jax.tree.leaves(noise)):
            raise JaxrumError("the noise's parameters must be single numbers: use jax.vmap")
    if is_traced(key) and jnp.issubdtype(key.dtype, jnp.signedinteger):
        key = jax.random.key(key)
    return noise, None if key is None else key_words(key)


def gaps(name: str, value: ArrayLike) -> Any:
    """A positive number or an array of them, checked unless it is traced."""
    if is_traced(value):
        return value
    entries = np.asarray(value, dtype=object)
    checked = [checks.positive(name, entry) for entry in entries.flat]
    return np.reshape(checked, entries.shape)[()]


def draws(value: int) -> int:
    return checks.whole("draws", value, 2 * REPLICATES, MOST_DRAWS)


def optimizer(value: Any) -> optax.GradientTransformation:
    if not isinstance(value, optax.GradientTransformation):
        raise JaxrumError(
            f"optimizer must be built by optax, as optax.adam(0.05) is; got {value!r}"
        )
    return value


def objective(
    noise: Noise | SampledNoise, key: Array | None, draws: int, fineness: int
) -> Objective:
    if key is None:
        assert isinstance(noise, Noise)
        return Quadrature(noise, fineness)
    key = jax.random.wrap_key_data(key, impl="threefry2x32")
    if isinstance(noise, SampledNoise):
        return Smoothed(noise, key)
    return MonteCarlo(noise, key, draws)


def run(
    function: Callable[..., tuple[T, Array]],
    noise: Any,
    gap: Any,
    key: Any,
    *arguments: Any,
    settings: Hashable,
) -> T:
    """Compile and call a function that returns its result and the density's error.

    Plain arguments give float64 and NumPy; traced ones follow the caller's precision.
    """
    given = (noise, gap, key, *arguments)
    if is_traced(given):
        return jit(function, "settings")(*given, settings=settings)[0]
    # A few searches of the quadrature take milliseconds, so their cost is all in compiling.
    quick = key is None and np.size(gap) <= FEW_GAPS
    with float64():
        program = jit(function, "settings", brief=quick)
        result, error = to_numpy(program(*widen(given), settings=settings))
    check_density(noise, error)
    return result


def check_density(noise: Any, error: ArrayLike) -> None:
    """Refuse a noise whose density misses its distribution function by this relative error."""
    if not np.all(np.less_equal(error, DENSITY_TOLERANCE)):
        raise JaxrumError(
            f"the density of {type(noise).__name__} does not integrate to 1, or not to its "
            f"standard_cdf (relative error {np.max(error):.2g}): check both formulas, and declare "
            "the noise's support and kinks"
        )


def over(function: Callable[..., T], *arrays: Array) -> T:
    """Apply a function of scalars to arrays of one shape."""
    for _ in range(arrays[0].ndim):
        function = jax.vmap(function)
    return function(*arrays)
