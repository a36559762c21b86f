"""Every public function and class says what it does, and its example runs."""

import doctest
import importlib
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrum
from tests.promises.surface import MODULES, RESULTS

MEMBERS = (
    (name, getattr(module, name))
    for module in (importlib.import_module(f"jaxrum{suffix}") for suffix in MODULES)
    for name in module.__all__
)
PUBLIC = {name: value for name, value in MEMBERS if callable(value)}


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value, names = PUBLIC[name], {"jaxrum": jaxrum, "jax": jax, "jnp": jnp, "np": np}
    assert inspect.getdoc(value)
    tests = [doctest.DocTestParser().get_doctest(value.__doc__, names, name, None, 0)]
    assert tests[0].examples or name in RESULTS
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert not sum(runner.run(test).failed for test in tests)
