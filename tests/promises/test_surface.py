import json

import pytest

from tests.promises.surface import RECORDS, breaks, surface


@pytest.mark.parametrize("record", RECORDS, ids=lambda path: path.name)
def test_every_promised_name_argument_and_flag_still_works(record):
    assert not list(breaks(json.loads(record.read_text()), surface()))


def test_nothing_is_public_without_being_recorded():
    assert surface() == json.loads(RECORDS[-1].read_text()), "run python -m tests.promises.surface"


@pytest.mark.parametrize(
    "now", [["b=1", "a", "*c=2"], ["a", "b=2", "*c=2"], ["a", "b=1"], ["a", "b=1", "*c=2", "*d"]]
)
def test_a_break_is_noticed(now):
    promised = {"f": ["a", "b=1", "*c=2"]}
    assert list(breaks(promised, {"f": now}))
    assert list(breaks(promised, {}))
    assert not list(breaks(promised, {"f": ["a", "b=1", "d=0", "*c=2"]}))
