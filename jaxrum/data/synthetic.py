"""Made-up data whose truth is known, for trying out a design or a fit."""

from typing import Any

import numpy as np

from jaxrum._random.keys import numpy_generator
from jaxrum._util import checks
from jaxrum._util.errors import JaxrumError
from jaxrum.data.records import Comparisons
from jaxrum.models.rum import RUM, check_one_noise
from jaxrum.noise.distribution import quantiles_on_host

_ENTRY_LIMIT = 10**8
_DRAWS_A_CALL = 2**12


def draw_rankings(
    model: RUM, observations: int, *, k: int | None = None, m: int | None = None, key: Any = 0
) -> Comparisons:
    """Observations from a RUM, each of its own random subset.

    Args:
        model: The truth.
        observations: How many to draw.
        k: How many items each one shows. By default, all.
        m: How many places each one reveals: 1 for winners. By default, all.
        key: A JAX key or a seed, for the subsets and the noise.

    Example:
        >>> jaxrum.data.draw_rankings(jaxrum.RUM("b1"), 500, k=4)
        500 rankings over 8 items
    """
    if not isinstance(model, RUM) or model.ranking != "joint":
        raise JaxrumError("rankings are drawn from a RUM with ranking='joint'")
    check_one_noise(model, "draw_rankings")
    k = model.n if k is None else checks.whole("k", k, 2, model.n)
    rows = checks.whole("observations", observations, most=_ENTRY_LIMIT // k)
    generator = numpy_generator(key)
    # Floyd's algorithm, a column at a time, needs no table of all n items for each row.
    subsets = np.empty((k, rows), dtype=np.int64)
    for place, last in enumerate(range(model.n - k, model.n)):
        drawn = generator.integers(last + 1, size=rows)
        subsets[place] = np.where((subsets[:place] == drawn).any(axis=0), last, drawn)
    log_odds = generator.logistic(size=(-(-k * rows // _DRAWS_A_CALL), _DRAWS_A_CALL))
    noise = np.concatenate([quantiles_on_host(model.noise, part) for part in log_odds])
    scores = model.merits[subsets] + noise[: k * rows].reshape(k, rows)
    orders = np.take_along_axis(subsets, np.argsort(-scores, axis=0), axis=0).T
    if m is not None and checks.whole("m", m, 1, k) < k:
        orders[:, m:].sort(axis=1)  # so that the unrevealed order leaves no trace
    return Comparisons.from_orders(orders, m=m, items=model.items or list(map(str, range(model.n))))
