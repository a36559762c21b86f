"""What an algorithm may be told about a model."""

import functools
import json
from collections.abc import Callable
from typing import Any

from jaxrum import theory
from jaxrum._util import memo
from jaxrum.noise import Noise
from jaxrum.protocol.problem import Constant, Problem


def problem_for(n: int, noise: Noise | None, sigma: float | None = None) -> Problem:
    """The constants are searched for only if the algorithm asks, and then once."""
    if noise is None:
        return Problem(n, sigma)

    c = functools.cache(functools.partial(_recalled, _c, noise))
    return Problem(n, sigma, c, functools.cache(functools.partial(_recalled, _min_ar, noise)))


def _c(noise: Noise) -> Constant:
    found = theory.fit_c(noise)
    return Constant(float(found.c_theorem), bool(found.verified))


def _min_ar(noise: Noise, gap: float) -> Constant:
    found = theory.min_ar(noise, gap)
    return Constant(float(found.value), bool(found.verified))


def _recalled(search: Callable[..., Constant], *arguments: Any) -> Constant:
    name = memo.name_for(search.__name__, arguments, values=True)
    if name is None:
        return search(*arguments)
    return Constant(*json.loads(memo.recall(name, lambda: json.dumps(search(*arguments)).encode())))
