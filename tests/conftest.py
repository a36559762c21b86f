import os
import subprocess
import sys
from pathlib import Path

import hypothesis
import jax
import pytest

ROOT = Path(__file__).parent.parent

# Compilation is most of the suite's time, and the workers and subprocesses can share it.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(ROOT / ".jax_cache"))
jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
# XLA's older code generator compiles in half the time, and only JAX 0.10 has it. Set XLA_FLAGS to
# anything, even an empty text, to test with the one that users get.
if jax.__version_info__ < (0, 11):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The reference values and public data that lie beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("no shared folder beside the checkout")
    return folder


@pytest.fixture
def cli(capsys):
    """Run the command in this process; returns its status, standard output and standard error."""
    from jaxrum._util import memo
    from jaxrum.cli import main

    def run(*arguments):
        jax.devices()  # once JAX has started, the command leaves its devices alone
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        memo.keep_in(None)
        printed = capsys.readouterr()
        return subprocess.CompletedProcess(arguments, stop.value.code, printed.out, printed.err)

    return run


@pytest.fixture
def python():
    """Run a fresh interpreter, for tests of start-up, devices and signals."""

    def run(*arguments, env=None, cwd=None):
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            env=os.environ | (env or {}),
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run
