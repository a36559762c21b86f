import jax.numpy as jnp
import numpy as np
import pytest

from jaxrum._util import memo
from jaxrum._util.compiling import compiled
from jaxrum._util.precision import widen
from jaxrum.noise import Gumbel, Normal
from jaxrum.simulation.noise_constants import problem_for


@pytest.fixture
def folder(tmp_path):
    memo.keep_in(tmp_path)
    yield tmp_path
    memo.keep_in(None)


def counted(traces):
    def spread(noise, x, *, power):
        traces.append(power)
        return noise.scale * jnp.asarray(x) ** power

    return compiled(spread)


def test_a_later_process_does_not_trace_again_unless_the_program_differs(folder):
    traces, x = [], np.float32([1, 2])
    noise = widen(Gumbel(scale=3))
    for _ in range(2):
        np.testing.assert_array_equal(counted(traces)(noise, x, power=2), [3, 12])
    np.testing.assert_array_equal(counted(traces)(noise, x, power=3), [3, 24])
    counted(traces)(widen(Normal()), x, power=2)
    assert traces == [2, 3, 2]


def test_a_damaged_file_is_made_again(folder):
    assert (
        memo.recall("name", lambda: b"first") == memo.recall("name", lambda: b"other") == b"first"
    )
    (folder / "name").write_bytes((folder / "name").read_bytes()[:-1])
    assert memo.recall("name", lambda: b"again") == b"again"


def test_nothing_is_kept_about_a_users_class(folder):
    class Mine(Gumbel):
        pass

    assert memo.name_for("c", (Mine(),), values=True) is None
    assert memo.name_for("c", (Gumbel(),), values=True) is not None


def test_a_constant_is_kept_for_its_own_noise_alone(folder):
    for _ in range(2):
        assert problem_for(8, Gumbel()).c() == (pytest.approx(1 / 6), True)
        assert problem_for(8, Gumbel(scale=2)).c() == (pytest.approx(1 / 10), True)
    assert len(list(folder.iterdir())) == 2
