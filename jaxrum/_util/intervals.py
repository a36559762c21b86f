"""Confidence intervals for what simulations measure."""

from scipy import special

CONFIDENCE = 0.95
Z95 = float(special.ndtri((1 + CONFIDENCE) / 2))


def binomial_interval(
    successes: int, runs: int, confidence: float = CONFIDENCE
) -> tuple[float, float]:
    """Clopper and Pearson's exact two-sided interval for a probability."""
    tail = (1 - confidence) / 2
    failures = runs - successes
    low = special.betaincinv(successes, failures + 1, tail) if successes else 0.0
    high = special.betaincinv(successes + 1, failures, 1 - tail) if failures else 1.0
    return float(low), float(high)
