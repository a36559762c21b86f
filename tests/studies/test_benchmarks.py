import os

import pytest

SCRIPT = """
import os
from jaxrum.studies.benchmarks.__main__ import pin_to_one_core
pin_to_one_core()
print(len(os.sched_getaffinity(0)), len(os.listdir("/proc/self/task")))
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_a_rival_has_no_threads_to_share_its_one_core_with(python):
    assert python("-c", SCRIPT).stdout.split() == ["1", "1"]
