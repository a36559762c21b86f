"""The probability of every top-m ranking of a small subset.

A masked item is never ranked. Once the items present run out, the rest come in any order.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxrum._numerics import quadrature

MOST_ITEMS = 8


class Level(NamedTuple):
    """The rankings of one length, each as a shorter one and the item that comes next."""

    parent: np.ndarray
    item: np.ndarray
    left: np.ndarray
    """``[sets, k]``: the distinct sets of items from which the next one is chosen."""
    set: np.ndarray
    rest: np.ndarray
    """``[sets, k]``: the distinct sets that are still unranked afterwards."""
    rest_set: np.ndarray


def count(k: int, m: int) -> int:
    """The last place of a full ranking follows from the others."""
    return math.perm(k, min(m, k - 1))


@functools.cache
def orders(k: int, m: int) -> np.ndarray:
    return np.array(list(itertools.permutations(range(k), min(m, k - 1))))


@functools.cache
def ahead(k: int, m: int) -> np.ndarray:
    """``[rankings, k, k]``: whether i is ranked, and above j."""
    listed = orders(k, m)
    place = np.full((len(listed), k), k)
    np.put_along_axis(place, listed, np.arange(listed.shape[1]), axis=1)
    return place[:, :, None] < place[:, None, :]


@functools.cache
def _levels(k: int, m: int) -> list[Level]:
    def unranked(prefixes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.unique((prefixes[:, :, None] != np.arange(k)).all(1), return_inverse=True, axis=0)

    levels = []
    for length in range(1, min(m, k - 1) + 1):
        listed = orders(k, length)
        parent = np.arange(len(listed)) // (k - length + 1)
        levels.append(Level(parent, listed[:, -1], *unranked(listed[:, :-1]), *unranked(listed)))
    return levels


def successive(
    wins: Callable[[Bool[Array, "sets k"]], Float[Array, "sets k"]], mask: Array, m: int
) -> Float[Array, " rankings"]:
    """Each place is a fresh choice among the items left, with the chances that `wins` gives."""
    k, chances = len(mask), jnp.ones(1)
    for done, level in enumerate(_levels(k, m)):
        present = level.left & mask
        among = jnp.where(present, wins(present | ~present.any(axis=1, keepdims=True)), 0.0)
        step = jnp.where(mask.sum() > done, among[level.set, level.item], 1 / (k - done))
        chances = chances[level.parent] * step
    return chances


def joint(
    nodes: quadrature.Grid, mask: Array, m: int, *, thorough: bool
) -> Float[Array, " rankings"]:
    """One draw of the scores is sorted: a chain of integrals, from the first place down."""
    k, within = len(mask), quadrature.share_above(thorough=thorough)
    mass, chances = nodes.pdf * nodes.weights, jnp.ones(1)
    above = jnp.ones((1, len(nodes.weights)))  # P(the places so far are in order, and above here)
    for done, level in enumerate(_levels(k, m)):
        here = mass[level.item] * above[level.parent]
        below = jnp.prod(jnp.where(level.rest[:, :, None], nodes.cdf, 1.0), axis=1)
        reached = jnp.sum(here * below[level.rest_set], axis=1)
        chances = jnp.where(mask.sum() > done, reached, chances[level.parent] / (k - done))
        panels = here.reshape(len(here), -1, len(within))
        totals = panels.sum(axis=2)
        later = jnp.cumsum(totals[:, ::-1], axis=1)[:, ::-1] - totals
        above = (panels @ within + later[:, :, None]).reshape(here.shape)
    return jnp.maximum(chances, 0.0)
