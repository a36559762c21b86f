"""Control over where XLA's CPU compiler cuts a computation into loops."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax

T = TypeVar("T")


def unfused(compute: Callable[[], T]) -> T:
    """Run `compute` as a step of its own, with what it reads and what it returns held in memory.

    XLA otherwise merges neighbouring steps, repeats their work, and gives up on vectorising the
    result, at up to ten times the cost. It merges through `optimization_barrier`, but not through
    a branch whose condition it cannot see.
    """
    if jax.default_backend() != "cpu":
        return compute()
    shapes = jax.eval_shape(compute)
    return lax.cond(
        lax.optimization_barrier(True), compute, lambda: jax.tree.map(jnp.zeros_like, shapes)
    )
