"""Compiled programs: bounded in memory, and kept on disk without ever giving a wrong number."""

import os
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrum
from jaxrum._util import program_store, programs, threads
from jaxrum._util.programs import Effort, call
from jaxrum.simulation import dispatch, driver

SIMULATE = """
import jax, logging, sys
before = dict(jax.config.values)
import jaxrum
compiled = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, *_, **__: compiled.append(event) if "backend_compile" in event else None
)
result = jaxrum.simulate(0, jaxrum.SeqPB(4, 0.2, 0.1, budget=300), jaxrum.RUM("b1"), 100)
assert dict(jax.config.values) == before
print(result.success.sum(), len(compiled))
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXRUM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(programs, "_kept", type(programs._kept)())
    monkeypatch.setattr(programs, "_rehearsed", [])
    return tmp_path


def double(x):
    return 2 * x


def test_what_a_stored_program_returns_can_be_carried_through_a_new_loop(cache):
    def count_up(x):
        return jax.lax.while_loop(lambda x: x[0] < 5, lambda x: x.at[0].add(1), x)

    call(Effort.QUICK, double, np.ones(2, np.int32))
    programs._kept.clear()
    loaded = call(Effort.QUICK, double, np.ones(2, np.int32))
    assert call(Effort.QUICK, count_up, loaded).tolist() == [5, 2]


def test_the_programs_in_memory_and_on_disk_are_bounded(cache, monkeypatch):
    monkeypatch.setattr(programs, "PROGRAM_LIMIT", 4)
    call(Effort.QUICK, double, np.ones(1, np.float32))
    (size,) = (path.stat().st_size for path in cache.iterdir())
    monkeypatch.setattr(program_store, "BYTE_LIMIT", 5.5 * size)
    for length in range(2, 12):
        assert call(Effort.QUICK, double, np.ones(length, np.float32)).sum() == 2 * length
    assert programs.kept() == 4
    assert 0 < sum(path.stat().st_size for path in cache.iterdir()) <= 5.5 * size


def test_programs_that_read_different_arguments_are_not_taken_for_each_other(cache):
    a, b = np.float32(1), np.float32(10)
    assert call(Effort.QUICK, lambda a, b: 2 * a, a, b) == 2
    assert call(Effort.QUICK, lambda a, b: 2 * b, a, b) == 20


@pytest.mark.slow
def test_a_second_process_compiles_nothing_and_a_damaged_program_is_replaced(python, tmp_path):
    def run(folder):
        done = python("-c", SIMULATE, env={"JAXRUM_CACHE_DIR": str(folder)})
        assert done.returncode == 0, done.stderr
        return tuple(map(int, done.stdout.split()))

    successes, compiled = run(tmp_path)
    assert compiled and run(tmp_path) == (successes, 0)
    path = max(tmp_path.iterdir(), key=os.path.getsize)
    raw = bytearray(path.read_bytes())
    raw[len(raw) // 2] ^= 1
    path.write_bytes(raw)
    assert run(tmp_path)[0] == successes
    assert run(tmp_path) == (successes, 0)


@pytest.mark.parametrize("folder", ["", "a file/inside"])
def test_a_cache_that_is_off_or_cannot_be_written_costs_only_time(folder, cache, monkeypatch):
    monkeypatch.chdir(cache)
    (cache / "a file").touch()
    monkeypatch.setenv("JAXRUM_CACHE_DIR", folder)
    assert call(Effort.QUICK, double, np.float32(2)) == 4
    assert [path.name for path in cache.iterdir()] == ["a file"]


@pytest.mark.parametrize("effort", Effort)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_matrix_product_and_a_sum_are_right_past_16384_rows(effort, dtype):
    """With jaxlib 0.10.2, `jax.jit` gets this wrong: https://github.com/jax-ml/jax/issues/39103"""
    generator = np.random.default_rng(0)
    x, w = (generator.normal(size=shape).astype(dtype) for shape in ((32_769, 3), (3, 3)))
    with jax.enable_x64(True):
        found = call(effort, lambda x, w: jax.vmap(lambda row: ((w @ row) ** 2).sum())(x), x, w)
    np.testing.assert_allclose(found, ((x @ w.T) ** 2).sum(axis=1), rtol=1e-3, atol=1e-4)


def test_a_thread_has_about_two_seconds_in_hand():
    race = jaxrum.Experiment(jaxrum.Race(4, 0.2, 0.1), jaxrum.RUM("b1(n=2000)"))
    assert race._driver.width == 1
    assert dispatch.chunk_size(10_000, 1024, 2, 0.5) == 4
    assert dispatch.chunk_size(10_000, 1024, 2, 60.0) == 1
    assert driver.steps_for_next_call(100, 10 * driver.SECONDS_A_CALL) == 10


def test_a_very_slow_race_warns_of_its_cost_and_names_relay(monkeypatch):
    monkeypatch.setattr(dispatch, "run", lambda *_, **__: 1 / 0)
    with (
        pytest.warns(jaxrum.JaxrumWarning, match="will take.*Relay"),
        pytest.raises(ZeroDivisionError),
    ):
        jaxrum.simulate(0, jaxrum.Race(4, 0.2, 0.1), jaxrum.RUM("b1(n=2000)"))


def test_an_error_in_one_thread_stops_the_others_at_their_next_program():
    def endless():
        while True:
            call(Effort.QUICK, double, np.float32(1))

    with pytest.raises(ZeroDivisionError):
        threads.run_together([endless, lambda: 1 / 0])


def test_the_cores_respect_a_containers_quota(monkeypatch, tmp_path):
    context = pytest.importorskip("loky.backend.context")
    monkeypatch.setattr(context, "_cpu_count_cgroup", lambda cores: 1)
    assert threads.usable_cores() == 1


def test_the_limit_on_threads_is_kept_and_changes_no_run(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 3)
    seen, begin = set(), driver.Driver.begin
    monkeypatch.setattr(
        driver.Driver, "begin", lambda *given: seen.add(threading.get_ident()) or begin(*given)
    )
    race, model = jaxrum.Race(4, 0.2, 0.1), jaxrum.RUM("b1")
    alone = jaxrum.simulate(0, race, model, 3000, threads=1)
    assert seen == {threading.get_ident()}
    np.testing.assert_array_equal(jaxrum.simulate(0, race, model, 3000).rounds, alone.rounds)
    assert len(seen) > 2


def test_the_limit_on_threads_holds_while_compiling(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 64)
    monkeypatch.setattr(programs, "_rehearsed", [])
    sizes, pool = [], programs.ThreadPoolExecutor
    monkeypatch.setattr(programs, "ThreadPoolExecutor", lambda n: sizes.append(n) or pool(n))
    jaxrum.simulate(0, jaxrum.Race(4, 0.2, 0.1), jaxrum.RUM("b1"), 10, threads=2)
    assert sizes == [2]


def test_a_program_is_inlined_in_a_callers_trace():
    assert jax.grad(lambda x: call(Effort.QUICK, jnp.sin, x))(0.0) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "model", "options"),
    [
        (jaxrum.SeqPB(4, 0.2, 0.1, budget=300), jaxrum.RUM("b1"), {"checkpoints": [300]}),
        (jaxrum.SeqPB(4, 0.2, 0.1, m=2, budget=300), jaxrum.RUM("b1"), {"engine": "scan"}),
        (jaxrum.SuccessiveElimination(0.1), jaxrum.Ratings([1, 0]), {}),
    ],
    ids=["counts", "scan", "fused"],
)
def test_a_rehearsal_builds_the_programs_that_a_plain_run_would(
    rule, model, options, cache, monkeypatch
):
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    monkeypatch.setattr(programs, "_SECONDS_TO_EARN_TUNING", np.inf)
    monkeypatch.setenv("JAXRUM_CACHE_DIR", "")
    outcomes, texts = [], []
    store = program_store.compile_and_store

    def noting(name, lowered, *rest):
        texts[-1].add((lowered.as_text(), threading.current_thread() is threading.main_thread()))
        return store(name, lowered, *rest)

    experiment = jaxrum.Experiment(rule, model, **options)
    experiment.run(0, 1, threads=1)  # it keeps its sizes from here on
    monkeypatch.setattr(program_store, "compile_and_store", noting)
    for limit in (1, 2):
        texts.append(set())
        programs._kept.clear()
        outcomes.append(experiment.run(0, 1, threads=limit).to_frame())
    assert outcomes[0].equals(outcomes[1])
    assert {text for text, _ in texts[0]} == {text for text, _ in texts[1]}
    assert all(on_main for _, on_main in texts[0])  # one thread means one thread
    assert texts[1] and not any(on_main for _, on_main in texts[1])


def test_a_rehearsal_runs_nothing_but_what_a_trace_computes_from_constants(cache):
    def scaled(x):
        return x * float(call(Effort.QUICK, double, np.float32(3)))

    seen, ones = [], np.ones(2, np.float32)
    programs.rehearse(lambda x: seen.append(call(Effort.QUICK, scaled, x)), ones, cores=2)
    assert seen == [jax.ShapeDtypeStruct((2,), np.float32)]
    assert call(Effort.QUICK, scaled, ones).tolist() == [6, 6]
