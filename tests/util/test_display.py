"""What a person sees in a notebook."""

import sys
import types

import numpy as np
import pytest

import jaxrum
from jaxrum._util import display, plotting


def test_a_notebooks_bar_has_one_output_which_ends_empty(monkeypatch, capsys):
    outputs = []

    def show(content, **_):
        outputs.append([content])
        return types.SimpleNamespace(update=lambda content, raw: outputs[-1].append(content))

    monkeypatch.setitem(sys.modules, "ipykernel", types.SimpleNamespace())
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=show))
    monkeypatch.setattr(display, "_QUIET_SECONDS", 0)
    with display.progress_bar(2, None) as bar:
        bar.update(2)
    (states,) = outputs
    assert "0/2" in states[0]["text/plain"]
    assert (states[-1], capsys.readouterr().err) == ({}, "")


def test_figures_models_and_experiments_show_themselves():
    assert plotting.Drawing()._repr_png_().startswith(b"\x89PNG")
    model = jaxrum.RUM([0.8, 0.6], items=["<b>", "c"])
    assert repr(model) == "RUM([0.8, 0.6], 'gumbel', items=('<b>', 'c'))"
    experiment = jaxrum.Experiment(jaxrum.SeqPB(2, 0.2, 0.1, c=0.1, budget=50), model)
    assert "50 a run" in experiment._repr_html_()


def test_a_noise_that_jax_cannot_trace_is_named():
    class WithNumPy(jaxrum.noise.Logistic):
        def standard_cdf(self, x):
            return 1 / (1 + np.exp(-x))

    with pytest.raises(jaxrum.JaxrumError, match=r"WithNumPy: write them with jax\.numpy"):
        jaxrum.RUM("b1", WithNumPy())
    with pytest.raises(jaxrum.JaxrumError, match="is the noise's class"):
        jaxrum.fit_c(WithNumPy)
