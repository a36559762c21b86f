"""`jax.jit` for the programs that the host calls directly."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxrum._util import memo

_TO_RUN_QUICKLY = {
    # XLA otherwise keeps to 256-bit vectors on CPUs that have 512, at nearly half the speed.
    "xla_cpu_prefer_vector_width": 512,
    # Matrix products only: the library's sums along short axes took a third of Race's time.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT",
}
# A third of the time to compile, and several times as long to run.
_TO_COMPILE_QUICKLY = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}


@functools.cache
def compiler_options(*, brief: bool) -> dict[str, Any]:
    """Those that this XLA knows. A `brief` program takes far longer to compile than to run."""

    def known(name: str, value: Any) -> bool:
        try:
            jax.jit(lambda: (), compiler_options={name: value}).lower().compile()
        except jax.errors.JaxRuntimeError:
            return False
        return True

    wanted = _TO_COMPILE_QUICKLY if brief else _TO_RUN_QUICKLY
    on_cpu = jax.default_backend() == "cpu"
    return {name: value for name, value in wanted.items() if on_cpu and known(name, value)}


@functools.cache
def jit(function: Callable[..., Any], *static: str, brief: bool = False) -> Callable[..., Any]:
    """`jax.jit`, once a function. A `brief` one cannot be traced, and this starts JAX's backend."""
    options = compiler_options(brief=True) if brief else None
    return jax.jit(function, static_argnames=static, compiler_options=options)


@functools.cache
def compiled(function: Callable[..., Any], *, brief: bool = False) -> Callable[..., Any]:
    """Keyword-only arguments are static. The result must be arrays, alone or in a tuple."""

    @functools.cache  # and not before the first call, since the options start JAX's backend
    def tuned(function: Callable[..., Any], *static: str) -> Callable[..., Any]:
        options = compiler_options(brief=brief)
        return jax.jit(function, static_argnames=static, compiler_options=options)

    recalled: dict[str, Callable[..., Any]] = {}

    @functools.wraps(function)
    def call(*arguments: Any, **static: Any) -> Any:
        purpose = f"{function.__module__}.{function.__qualname__}"
        name = memo.name_for(purpose, (arguments, static), values=False)
        if name is None:
            return tuned(function, *static)(*arguments, **static)
        leaves, tree = jax.tree.flatten(arguments)

        def trace() -> bytes:
            flat = jax.jit(lambda *leaves: function(*jax.tree.unflatten(tree, leaves), **static))
            return bytes(jax.export.export(flat)(*leaves).serialize())

        if name not in recalled:
            recalled[name] = tuned(jax.export.deserialize(bytearray(memo.recall(name, trace))).call)
        return recalled[name](*leaves)

    return call


briefly = functools.partial(compiled, brief=True)
