"""What each `scan` kernel cannot resolve: its tied rounds, and its error in a small gap."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrum import RUM, Feedback
from jaxrum._random.bits import Stream, derive
from jaxrum._util.intervals import binomial_interval
from jaxrum._util.precision import float64, widen
from jaxrum.models.rum.rounds import RUMRounds
from jaxrum.models.rum.scores import LEAST_FLOAT32_GAP, ExponentialScores
from jaxrum.studies.benchmarks.harness import Job

# A noise for each kernel: four shortcuts, any quantile formula, and a tabulated quantile.
NOISES = ("gumbel", "exponential", "uniform", "normal", "logistic", "gamma(shape=2)")
# k, m and the rounds to draw.
SHAPES = (4, 1, 2**22), (48, 1, 2**21), (1000, 1, 2**17), (48, 24, 2**20), (1000, 500, 2**16)
_BLOCK_DRAWS = 2**21
_FLOAT64_GAP = 1e-13


def _sampler(utilities: Any, noise: str, m: int) -> RUMRounds:
    sampler = RUM(utilities, noise).round_sampler(Feedback.top(len(utilities), m))
    assert isinstance(sampler, RUMRounds)
    return widen(sampler)


@jax.jit
def _scores(sampler: RUMRounds, keys: Any) -> Any:
    """``[k, keys]``: a round for each key, with the scores that the engine compares."""
    shifts = jnp.broadcast_to(sampler.utilities[:, None], (sampler.feedback.k, len(keys)))
    offsets = sampler.scores.offset(shifts.astype(sampler.dtype))
    stream = Stream(keys, jnp.zeros((1, len(keys)), jnp.int32))
    if sampler.feedback.m > 1 or sampler.dtype == np.float64:
        return sampler._draw(stream, offsets)[:, 0]
    words = stream.words(jnp.arange(sampler.feedback.k // 4)[:, None])
    return jnp.concatenate(sampler.scores.four_scores([offsets[i::4] for i in range(4)], words))


def _keys(block: int, rounds: int) -> Any:
    return derive(np.array([0, block], np.uint32), jnp.arange(rounds))


def _tied_share(noise: str, k: int, m: int, rounds: int) -> str:
    sampler, size, tied = _sampler(np.zeros(k), noise, m), _BLOCK_DRAWS >> k.bit_length(), 0
    if sampler.slowness > 100:  # a float64 quantile that is found by search
        return "not drawn*"
    for block in range(rounds // size):
        scores = np.ascontiguousarray(np.asarray(_scores(sampler, _keys(block, size))).T)
        leaders = np.sort(scores)[:, -m - 1 :]
        if m == 1 and sampler.dtype == np.float32:
            leaders = leaders.view(np.int32) >> 2  # the last two bits carry the position
        tied += int((leaders[:, 1:] == leaders[:, :-1]).any(axis=1).sum())
    wide = "*" if sampler.dtype == np.float64 else ""
    return f"{tied / rounds * 1e6:.1f} ({binomial_interval(tied, rounds)[1] * 1e6:.0f}){wide}"


def _gap_error(noise: str, gap: float) -> str:
    """The mean fall in an item's score when its utility falls by `gap`, against that gap."""
    lowered = _sampler([0, -gap, -1, -1], noise, 1)
    level = dataclasses.replace(lowered, utilities=np.array([0.0, 0, -1, -1]))
    before, after = (np.asarray(_scores(s, _keys(0, 2**16))[1], float) for s in (level, lowered))
    multiplies = isinstance(lowered.scores, ExponentialScores)
    fall = np.log(after / before) if multiplies else before - after
    return f"{abs(fall.mean() / gap - 1):.2%}"


def jobs() -> Iterator[Job]:
    print("Tied rounds in a million, among equal items (95% upper limit; * is float64),")
    print("and the error in a gap of that many noise scales")
    gaps = LEAST_FLOAT32_GAP, _FLOAT64_GAP
    heads = [*(f"k = {k}, m = {m}" for k, m, _ in SHAPES), *(f"gap {gap:g}" for gap in gaps)]
    print("| noise |", " | ".join(heads), "|")
    with float64():
        for noise in NOISES:
            ties = [_tied_share(noise, *shape) for shape in SHAPES]
            errors = [_gap_error(noise, gap) for gap in gaps]
            print(f"| {noise} |", " | ".join(ties + errors), "|", flush=True)
    yield from ()
