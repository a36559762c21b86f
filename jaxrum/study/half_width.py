"""Running a cell until its interval is narrow enough.

An ordinary interval loses its coverage when the data decide where to stop. Robbins's confidence
sequence ("Statistical Methods Related to the Law of the Iterated Logarithm", 1970) does not: with
probability 95% it holds the true rate after every run at once.
"""

import math
from collections.abc import Iterator

from scipy import optimize, special

from jaxrum._util.intervals import CONFIDENCE

_FIRST_LOOK = 128


def anytime_interval(successes: int, runs: int) -> tuple[float, float]:
    """The rates p for which (runs + 1) · Binomial(successes; runs, p) is at least 5%."""
    return _lower_end(successes, runs), 1 - _lower_end(runs - successes, runs)


def is_narrow(successes: int, runs: int, half_width: float) -> bool:
    low, high = anytime_interval(successes, runs)
    return high - low <= 2 * half_width


def looks(most: int, half_width: float | None) -> Iterator[int]:
    """The numbers of runs at which a cell may stop: the same on any hardware, and after any pause.

    They grow by about √2, and end where even a rate of ½ would be narrow enough.
    """
    look = _FIRST_LOOK
    while half_width is not None and look < most:
        yield look
        if is_narrow(look // 2, look, half_width):
            return
        look = look * 3 // 2 if look.bit_count() == 1 else look * 4 // 3
    yield most


def _lower_end(successes: int, runs: int) -> float:
    if not successes:
        return 0.0
    failures = runs - successes
    floor = special.betaln(successes + 1, failures + 1) + math.log(1 - CONFIDENCE)

    def excess(log_p: float) -> float:
        return successes * log_p + special.xlog1py(failures, -math.exp(log_p)) - floor

    # At the left end, the first term alone is already below the floor.
    bracket = floor / successes - 1, math.log(successes / runs)
    return math.exp(optimize.brentq(excess, *bracket, xtol=1e-15))
