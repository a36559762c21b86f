"""Algorithm 1 in its plainest JAX form: `vmap` over runs, and `lax.scan` over a phase's rounds."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import lax


def play(key: jax.Array, utilities: jax.Array, groups: jax.Array, rounds: int) -> jax.Array:
    """Play each group of k for some rounds under Gumbel noise, and keep its most frequent
    winner."""

    def one_round(wins: jax.Array, key: jax.Array) -> tuple[jax.Array, None]:
        scores = utilities[groups] + jax.random.gumbel(key, groups.shape, utilities.dtype)
        return wins + (scores == scores.max(axis=1, keepdims=True)), None

    tie_key, round_key = jax.random.split(key)
    wins, _ = lax.scan(one_round, jnp.zeros(groups.shape, int), jax.random.split(round_key, rounds))
    most = jnp.argmax(2**10 * wins + jax.random.randint(tie_key, groups.shape, 0, 2**10), axis=1)
    return groups[jnp.arange(len(groups)), most]


def one_run(key: jax.Array, utilities: jax.Array, k: int, schedule: tuple[int, ...]) -> jax.Array:
    """`schedule` has the rounds that each group plays in each phase."""
    shuffle_key, pad_key, *phase_keys = jax.random.split(key, 2 + len(schedule))
    items = jax.random.permutation(shuffle_key, len(utilities))
    for phase_key, rounds in zip(phase_keys, schedule, strict=True):
        if len(items) < k:  # eliminated items fill the last group
            tickets = jax.random.uniform(pad_key, utilities.shape).at[items].set(math.inf)
            items = lax.top_k(tickets, k)[1]
        played = len(items) // k * k
        kept = play(phase_key, utilities, items[:played].reshape(-1, k), rounds)
        items = jnp.concatenate([kept, items[played:]])
    return items[0]


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def seq_pb(
    key: jax.Array, utilities: jax.Array, k: int, schedule: tuple[int, ...], runs: int
) -> jax.Array:
    """The item that each run returns."""
    return jax.vmap(lambda key: one_run(key, utilities, k, schedule))(jax.random.split(key, runs))
