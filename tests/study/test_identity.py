"""Users' objects that simulate differently must never share stored runs."""

import functools
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest

import jaxrum
from jaxrum.study import identity


class Warped(jaxrum.noise.Logistic):
    warp: Callable = eqx.field(static=True, default=jnp.sinh)


class Opaque:
    def __init__(self, a):
        self.a = a


def scaled(a, x):
    return a * x


def by_closure(a):
    return Warped(warp=lambda x: a * x)


def by_default(a):
    return Warped(warp=lambda x, a=a: a * x)


def by_partial(a):
    return Warped(warp=functools.partial(scaled, a))


def by_jit(a):
    return Warped(warp=jax.jit(lambda x: a * x))


def by_line(a):
    return Warped(warp=[None, lambda x: x + 1, lambda x: x + 2][a])


def by_library(a):
    return Warped(warp=[None, jnp.exp, jnp.tanh][a])


def by_object(a):
    held = Opaque(a)
    return Warped(warp=lambda x: held.a * x)


def by_method(a):
    class Made(jaxrum.noise.Logistic):
        def standard_cdf(self, x):
            return super().standard_cdf(x) ** a

    return Made()


def by_attribute(a):
    class Made(jaxrum.noise.Logistic):
        power = a

    return Made()


def by_global(a):
    text = """def helper(x): return x ** POWER
class Typed(jaxrum.noise.Logistic):
    def standard_cdf(self, x): return helper(super().standard_cdf(x))"""
    exec(text, namespace := {"jaxrum": jaxrum, "__name__": "notebook", "POWER": a})
    return namespace["Typed"]()


MAKERS = [value for name, value in dict(globals()).items() if name.startswith("by_")]


@pytest.mark.parametrize("make", MAKERS)
def test_a_value_that_the_source_does_not_show_counts(make):
    first, again, other = make(1), make(1), make(2)
    assert identity.digest(first) == identity.digest(again) != identity.digest(other)


def test_editing_a_class_that_has_no_source_file_changes_its_identity():
    def typed(power, rate=1.0):
        text = f"""class Typed(jaxrum.noise.Logistic):
            tail_hazard = {rate}
            def standard_cdf(self, x):
                return super().standard_cdf(x) ** {power}"""
        exec(text, namespace := {"jaxrum": jaxrum, "__name__": "notebook"})
        return identity.digest(namespace["Typed"]())

    assert typed(2) == typed(2)
    assert len({typed(2), typed(3), typed(2, rate=0.5)}) == 3
