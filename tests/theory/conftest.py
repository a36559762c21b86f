import csv

import jax
import pytest


@pytest.fixture(scope="session")
def reference(shared):
    def rows(name):
        with (shared / "reference" / name).open(newline="") as file:
            return list(csv.DictReader(file))

    return rows


@pytest.fixture(scope="session")
def jit():
    """`jax.jit` without the optimisations that take most of a compilation's time."""
    return lambda function: jax.jit(
        function, compiler_options={"xla_backend_optimization_level": 0}
    )
