"""A RUM's tallies without drawing its rounds: for the `counts` and `clt` engines."""

import abc
import itertools
import math
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt32
from numpy.typing import NDArray

from jaxrum._numerics import quadrature, top_m
from jaxrum._random.multinomial import multinomial
from jaxrum._util.compiling import briefly
from jaxrum._util.errors import JaxrumError
from jaxrum._util.precision import widen
from jaxrum.noise import Gumbel, Noise, Uniform
from jaxrum.protocol.feedback import Query
from jaxrum.protocol.model import TallyMean, TallySampler

# How far from 1 the win probabilities of a probe subset may sum, under each rule.
QUICK_TOLERANCE, THOROUGH_TOLERANCE = 1e-10, 1e-8
SUCCESSIVE_SET_LIMIT = 4096

_CACHE_SIZED_GRID = 2**16
_LARGEST_GRID = 2**26
_LARGEST_TABLE = 2**21
_SHEET = 128
# Up to this many items, a table has room for the nodes of a noise with two edges.
_PADDED_ITEMS = 256
# A table's matrix products cost about this much less, for each entry, than evaluating the noise.
_TABLE_ADVANTAGE = 50


class WinnerTallies(TallySampler):
    """Rounds are independent, so a group's wins are multinomial."""

    @abc.abstractmethod
    def probabilities(
        self, subsets: Int[Array, "rows k"], mask: Bool[Array, "rows k"] | None
    ) -> Float[Array, "rows k"]: ...

    def __call__(self, keys: UInt32[Array, "rows 2"], query: Query) -> Array:
        return multinomial(keys, query.rounds, self.probabilities(query.subsets, query.mask))


class GroupQuadrature(WinnerTallies):
    """Integrates for each group as it is played, so n may be of any size."""

    utilities: Float[ArrayLike, " n"]
    noise: Noise
    thorough: bool = eqx.field(static=True)

    def probabilities(self, subsets: Array, mask: Array | None) -> Array:
        def wins(group: tuple[Array, Array | None]) -> Array:
            return quadrature.win_probabilities(self.noise, *group, thorough=self.thorough)

        rows, k = subsets.shape
        size = k * quadrature.node_count(self.noise, k, thorough=self.thorough)
        fitting = rows if type(self.noise) is Gumbel else max(1, _CACHE_SIZED_GRID // size)
        batch = math.gcd(rows, 1 << fitting.bit_length())
        return lax.map(wins, (jnp.asarray(self.utilities)[subsets], mask), batch_size=batch)


class SharedQuadrature(WinnerTallies):
    """One grid for all n items, evaluated once. A group then costs two matrix products.

    The nodes come in sheets, of which a traced number are used, so that noises share a program.
    """

    log_cdf: Float[np.ndarray, "sheets n nodes"]
    weighted_hazard: Float[np.ndarray, "sheets nodes n"]
    sheets: int

    @classmethod
    def of(cls, utilities: NDArray[np.float64], noise: Noise, *, thorough: bool) -> Self:
        tables = np.array(_tables(utilities, noise, thorough=thorough))
        _, n, nodes = tables.shape
        room = quadrature.node_count(Uniform(), n, thorough=thorough) if n <= _PADDED_ITEMS else 0
        sheets = -(-max(nodes, room) // _SHEET)
        tables = np.pad(tables, ((0, 0), (0, 0), (0, sheets * _SHEET - nodes)))
        log_cdf, weighted_hazard = tables.reshape(2, n, sheets, _SHEET)
        return cls(log_cdf.swapaxes(0, 1), weighted_hazard.transpose(1, 2, 0), -(-nodes // _SHEET))

    def probabilities(self, subsets: Array, mask: Array | None) -> Array:
        log_cdf, weighted_hazard = jnp.asarray(self.log_cdf), jnp.asarray(self.weighted_hazard)
        row = jnp.arange(len(subsets))[:, None]
        played = jnp.ones(subsets.shape) if mask is None else mask.astype(float)
        members = jnp.zeros((len(subsets), log_cdf.shape[1])).at[row, subsets].add(played)

        def add_sheet(sheet: Array, wins: Array) -> Array:
            return wins + jnp.exp(members @ log_cdf[sheet]) @ weighted_hazard[sheet]

        return played * lax.fori_loop(0, self.sheets, add_sheet, 0 * members)[row, subsets]


@briefly
def _tables(utilities: Array, noise: Noise, *, thorough: bool) -> tuple[Array, Array]:
    nodes = quadrature.grid(noise, utilities, thorough=thorough)
    log_cdf = jnp.log(jnp.maximum(nodes.cdf, jnp.finfo(float).tiny))
    return log_cdf, nodes.reversed_hazard * nodes.weights


@briefly
def _lost_mass(tallies: WinnerTallies, subsets: Array) -> Array:
    return jnp.max(jnp.abs(tallies.probabilities(subsets, None).sum(axis=1) - 1))


def _probes(utilities: NDArray[np.float64], k: int) -> NDArray[np.int32]:
    """Subsets that strain a rule: neighbours at each level, an even spread, and the extremes."""
    order = np.argsort(utilities).astype(np.int32)
    n = len(order)
    neighbours = [np.arange(k) + start for start in np.linspace(0, n - k, 5).astype(int)]
    spread = np.linspace(0, n - 1, k).astype(int)
    extremes = [np.r_[: k - 1, n - 1], np.r_[0, n - k + 1 : n]]
    return order[np.array([*neighbours, spread, *extremes])]


def winner_tallies(utilities: NDArray[np.float64], noise: Noise, k: int) -> WinnerTallies | None:
    """The quickest quadrature that is accurate on this model; None if none is."""
    n = len(utilities)
    if type(noise) is Gumbel:
        return GroupQuadrature(utilities, noise, thorough=False)
    for thorough, tolerance in ((False, QUICK_TOLERANCE), (True, THOROUGH_TOLERANCE)):
        shared = n * quadrature.node_count(noise, n, thorough=thorough)
        each = k * quadrature.node_count(noise, k, thorough=thorough)
        tallies: WinnerTallies
        if shared <= min(_LARGEST_TABLE, _TABLE_ADVANTAGE * each):
            tallies = widen(SharedQuadrature.of(utilities, noise, thorough=thorough))
        elif each <= _LARGEST_GRID:
            tallies = GroupQuadrature(utilities, noise, thorough)
        else:
            break
        if float(_lost_mass(tallies, _probes(utilities, k))) < tolerance:
            return tallies
    return None


class PairwiseMean(TallyMean):
    """P(i is in the top m and above j) for a subset."""

    utilities: Float[ArrayLike, " n"]
    noise: Noise
    m: int = eqx.field(static=True)
    successive: bool = eqx.field(static=True)
    thorough: bool = eqx.field(static=True, default=True)

    def __call__(self, subset: Array, mask: Array | None) -> Float[Array, "k k"]:
        utilities = jnp.asarray(self.utilities)[subset]
        if self.successive:
            return self._successive(utilities, mask)
        return top_m.pairwise_probabilities(
            self.noise, utilities, self.m, mask, thorough=self.thorough
        )

    def seconds(self, k: int) -> float:
        if not self.successive:
            return top_m.seconds(self.noise, k, self.m, thorough=self.thorough)
        return _set_count(k, self.m) * quadrature.seconds(self.noise, k, thorough=self.thorough)

    def _successive(self, utilities: Array, mask: Array | None) -> Array:
        """Walk through every set of items that can be left, with the chance of reaching it."""
        k = len(utilities)
        total = jnp.zeros((k, k))
        reach = jnp.ones(1)
        for left, following in _sets_left(k, self.m):
            present = left if mask is None else left & mask
            wins = lax.map(
                lambda present: quadrature.win_probabilities(
                    self.noise, utilities, present, thorough=self.thorough
                ),
                present,
            )
            chosen = jnp.where(present, reach[:, None] * wins, 0.0)
            total += chosen.T @ present
            reach = jnp.zeros(following.max() + 1).at[following].add(chosen)
        return jnp.where(jnp.eye(k, dtype=bool), 0.0, total)


def _set_count(k: int, m: int) -> int:
    return sum(math.comb(k, taken) for taken in range(m))


def _sets_left(k: int, m: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each place: the sets still unranked, and which set follows when each item wins."""
    if _set_count(k, m) > SUCCESSIVE_SET_LIMIT:
        raise JaxrumError(
            f"the top {m} of {k} successive winners passes through more than "
            f"{SUCCESSIVE_SET_LIMIT:,} sets: use a smaller k or m, or ranking='joint'"
        )
    levels = [list(map(frozenset, itertools.combinations(range(k), taken))) for taken in range(m)]
    stages = []
    for level, after in zip(levels, [*levels[1:], []], strict=True):
        index = {taken: number for number, taken in enumerate(after)}
        left = [[item not in taken for item in range(k)] for taken in level]
        following = [[index.get(taken | {item}, 0) for item in range(k)] for taken in level]
        stages.append((np.array(left), np.array(following)))
    return stages


def pairwise_mean(
    utilities: NDArray[np.float64], noise: Noise, k: int, m: int, successive: bool
) -> PairwiseMean | None:
    """The quickest quadrature that is accurate on this model; None if none is."""
    if successive and _set_count(k, m) > SUCCESSIVE_SET_LIMIT:
        return None
    for thorough, tolerance in ((False, QUICK_TOLERANCE), (True, THOROUGH_TOLERANCE)):
        if k * quadrature.node_count(noise, k, thorough=thorough) > _LARGEST_GRID:
            break
        mean = PairwiseMean(utilities, noise, m, successive, thorough)
        if float(_lost_pairs(mean, _probes(utilities, k))) < tolerance:
            return mean
    return None


def ordered_pairs(k: int, m: int) -> int:
    """How many pairs each round of top-m feedback puts in order."""
    return m * k - m * (m + 1) // 2


@briefly
def _lost_pairs(mean: PairwiseMean, subsets: Array) -> Array:
    pairs = lax.map(lambda subset: mean(subset, None).sum(), subsets)
    return jnp.max(jnp.abs(pairs / ordered_pairs(subsets.shape[1], mean.m) - 1))
