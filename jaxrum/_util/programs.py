"""Compiled programs: how hard XLA tries, and how many are kept.

Every function that the host compiles is a `program`. Inside a caller's trace it is inlined, so the
same code runs as separate stages or as one fused loop.
"""

import collections
import contextlib
import enum
import functools
import re
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

import jax
from jax.extend import core

from jaxrum._util import devices, program_store, threads

T = TypeVar("T")

# A program holds up to about 500 memory mappings, and Linux allows a process 65,530.
PROGRAM_LIMIT = 96
# An unoptimised program is compiled again once it has run for about as long as that takes.
_SECONDS_TO_EARN_TUNING = 0.25


class Effort(enum.Enum):
    """How long to spend on compiling."""

    QUICK = enum.auto()
    """Unoptimised, for work that takes far longer to compile than to run."""
    PLAIN = enum.auto()
    """Partly vectorised, in half the time that `TUNED` takes."""
    TUNED = enum.auto()
    """For the samplers, which few shapes share."""
    PRODUCTS = enum.auto()
    """`TUNED`, with matrix products on their own in XLA's quicker library."""
    RISING = enum.auto()
    """`QUICK` and later `TUNED`, if both give the same bits. Otherwise `PLAIN` from the start."""


_ON_EVERY_CPU = {
    # jaxlib 0.10.2 fuses a matrix product with a sum, and gets it wrong past 16,384 rows.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # The cores are shared out by `threads`, and a program keeps to the one that it is given.
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}
_WIDE = {"xla_cpu_prefer_vector_width": 512}  # XLA otherwise keeps to 256 bits
_SIMPLE = {"xla_cpu_use_fusion_emitters": False, "xla_cpu_parallel_codegen_split_count": 1}
_OPTIONS: dict[Effort, dict[str, Any]] = {
    Effort.QUICK: _SIMPLE | {"xla_backend_optimization_level": 0},
    Effort.PLAIN: _SIMPLE | _WIDE | {"xla_backend_optimization_level": 1},
    Effort.TUNED: _WIDE | {"xla_cpu_parallel_codegen_split_count": 2},
}
_OPTIONS[Effort.PRODUCTS] = _OPTIONS[Effort.TUNED] | {
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
}
# These move, compare or singly round a float. Optimisation may fuse or reorder any other step.
_EXACT_ON_FLOATS = re.compile(
    "abs|broadcast_in_dim|concatenate|cond|convert_element_type|copy|custom_vmap_call|div|"
    "dynamic(_update)?_slice|gather|iota|jit|(reduce_)?(max|min)|mul|neg|optimization_barrier|pad|"
    "reshape|rev|scan|scatter|select_n|slice|sort|squeeze|transpose|while"
)

_kept: collections.OrderedDict[Hashable, "_Program"] = collections.OrderedDict()
_rehearsed: collections.deque[Hashable] = collections.deque(maxlen=PROGRAM_LIMIT // 4)
_compilers: ContextVar[ThreadPoolExecutor | None] = ContextVar("compilers", default=None)
_lock = threading.Lock()


def program(effort: Effort) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Compile a function of NumPy or JAX pytrees for each shape. Its keyword arguments are
    static."""

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        return functools.wraps(function)(functools.partial(call, effort, function))

    return decorate


def call(effort: Effort, function: Callable[..., Any], *arguments: Any, **static: Any) -> Any:
    """`function(*arguments, **static)`, compiled unless an argument is being traced."""
    leaves, structure = jax.tree.flatten(arguments)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        return function(*jax.tree.map(jax.numpy.asarray, arguments), **static)
    threads.stop_if_asked()
    key: Any = function, effort, _signature(leaves, structure), tuple(static.items())
    with _lock:
        found = _kept.get(key) or _kept.setdefault(key, _Program(function, effort))
        _kept.move_to_end(key)
        while len(_kept) > PROGRAM_LIMIT:
            _kept.popitem(last=False)
    if compilers := _compilers.get():
        return found.prepare(arguments, static, compilers)
    return found(leaves, arguments, static)


def rehearse(function: Callable[..., object], *arguments: Any, cores: int) -> None:
    """Build the programs that `function` calls, compiling each while the next is traced.

    Tracing holds the interpreter and compiling does not, so on two cores this halves the wait.
    Nothing is run: each program returns only the shapes of its results.
    """
    key = function, _signature(*jax.tree.flatten(arguments))
    with _lock:
        if key in _rehearsed:
            return
        _rehearsed.append(key)
    with ThreadPoolExecutor(cores) as compilers, _rehearsing(compilers):
        function(*arguments)


@contextlib.contextmanager
def _rehearsing(compilers: ThreadPoolExecutor | None) -> Iterator[None]:
    token = _compilers.set(compilers)
    try:
        yield
    finally:
        _compilers.reset(token)


def is_rehearsing() -> bool:
    return _compilers.get() is not None


def _signature(leaves: list[Any], structure: Any) -> Any:
    shapes = tuple((x.shape, x.dtype) if hasattr(x, "dtype") else type(x) for x in leaves)
    mode = jax.enable_x64.value, jax.default_device.value, jax.threefry_partitionable.value
    return structure, shapes, mode


def kept() -> int:
    """How many programs are in memory."""
    return len(_kept)


def forget() -> None:
    """Drop every program in memory, and every trace that JAX keeps."""
    with _lock:
        _kept.clear()
        _rehearsed.clear()
    jax.clear_caches()


class _Program:
    """One function at one shape."""

    def __init__(self, function: Callable[..., Any], effort: Effort) -> None:
        self._function, self._effort = function, effort
        self._built: program_store.Executable | None = None
        self._seconds_untuned = 0.0
        self._building = threading.Lock()

    def __call__(self, leaves: list[Any], arguments: tuple[Any, ...], static: Any) -> Any:
        if self._is_due:
            with self._building:
                if self._is_due:
                    self._built = self._traced(arguments, static)[1]()
        built, began = self._built, time.perf_counter()
        assert built is not None
        results = built.run(*leaves)
        if built.provisional:
            jax.block_until_ready(results)
            self._seconds_untuned += time.perf_counter() - began
        return jax.tree.unflatten(built.results, results)

    def prepare(
        self, arguments: tuple[Any, ...], static: Any, compilers: ThreadPoolExecutor
    ) -> Any:
        """The shapes of the results. If compiling fails, the real call tries again and says why."""

        def finish(compile_it: Callable[[], program_store.Executable]) -> None:
            try:
                self._built = compile_it()
            finally:
                self._building.release()

        with contextlib.ExitStack() as held:
            held.enter_context(self._building)
            if self._built:
                return _shapes(self._built.results, self._built.run)
            with _rehearsing(None):  # what a trace computes from constants is really run
                shapes, compile_it = self._traced(arguments, static)
            compilers.submit(finish, compile_it)
            held.pop_all()
        return shapes

    @property
    def _is_due(self) -> bool:
        earned = self._seconds_untuned > _SECONDS_TO_EARN_TUNING
        return self._built is None or (self._built.provisional and earned)

    def _traced(
        self, arguments: tuple[Any, ...], static: Any
    ) -> tuple[Any, Callable[[], program_store.Executable]]:
        """The shapes of the results, and the rest of the work, which any thread may do."""
        leaves, structure = jax.tree.flatten(arguments)
        results = []

        def flat(*leaves: Any) -> list[Any]:
            value = self._function(*jax.tree.unflatten(structure, leaves), **static)
            results.append(jax.tree.structure(value))
            return jax.tree.leaves(value)

        flat.__name__ = self._function.__name__
        # Unused arguments are kept, so that the lowered text tells which argument goes where.
        trace = functools.cache(lambda: jax.jit(flat, keep_unused=True).trace(*leaves))
        lower = functools.cache(lambda: trace().lower())
        name = program_store.name_by_description(
            leaves, self._function, self._effort, arguments, static
        )
        described = name is not None
        name = name or program_store.name_by_text(self._effort, lower)
        stored = program_store.load(name, None if described or not name else results[0])
        if stored and not (stored.provisional and self._built):
            return _shapes(stored.results, stored.run), lambda: stored

        effort, on_cpu = self._effort, devices.on_cpu()
        if effort is Effort.RISING:
            can_wait = on_cpu and _rounds_alike(trace().jaxpr.jaxpr)
            effort = Effort.PLAIN if not can_wait else Effort.TUNED if self._built else Effort.QUICK
        provisional = self._effort is Effort.RISING and effort is Effort.QUICK
        options = _known(effort) if on_cpu else {}
        lowered = lower()
        return _shapes(results[0], lowered), functools.partial(
            program_store.compile_and_store, name, lowered, options, results[0], provisional
        )


def _shapes(structure: Any, stage: Any) -> Any:
    shapes = (jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in stage.out_info)
    return jax.tree.unflatten(structure, shapes)


def _rounds_alike(jaxpr: core.Jaxpr) -> bool:
    """Whether no level of optimisation can change a result's last bit."""
    for step in jaxpr.eqns:
        floats = any(getattr(out.aval, "dtype", None) in ("f4", "f8") for out in step.outvars)
        if floats and not _EXACT_ON_FLOATS.fullmatch(step.primitive.name):
            return False
    return all(map(_rounds_alike, core.subjaxprs(jaxpr)))


@functools.cache
def _known(effort: Effort) -> dict[str, Any]:
    """The options that this XLA has. They come and go between its releases."""

    def are_known(options: dict[str, Any]) -> bool:
        try:
            jax.jit(lambda: (), compiler_options=options).lower().compile()
        except jax.errors.JaxRuntimeError:
            return False
        return True

    wanted = _ON_EVERY_CPU | _OPTIONS[effort]
    return wanted if are_known(wanted) else {k: v for k, v in wanted.items() if are_known({k: v})}
