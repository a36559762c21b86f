"""Reading study files. Nothing here simulates."""

import hypothesis.strategies as st
import pandas as pd
import pytest
from hypothesis import given

from jaxrum import JaxrumError
from jaxrum.study import Study

GOOD = """\
title = "Succès"
seed = 0
runs = 10000

[grid]
utilities = ["b1", "g1"]
noise = ["gumbel", "normal"]
algorithm = "seq-pb"
k = 4
epsilon = 0.2
delta = 0.1
c = 0.25
budget = [100, 1000, 10000]
"""
BASE = {"utilities": "b1", "k": 4, "epsilon": 0.2, "delta": 0.1, "c": 0.25}


def test_cells_are_all_the_combinations_in_the_order_written(write):
    cells = Study.load(write(GOOD)).dry_run()
    assert list(cells[["utilities", "noise", "budget"]].itertuples(index=False, name=None)) == [
        (utilities, noise, budget)
        for utilities in ("b1", "g1")
        for noise in ("gumbel", "normal")
        for budget in (100, 1000, 10_000)
    ]


@pytest.mark.parametrize(
    "raw",
    [
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        GOOD.encode("cp1252"),
        GOOD.replace("\n", "\r\n").encode(),
        GOOD.replace("10000", "1e4").encode(),
        GOOD.replace("[100, 1000, 10000]", "{ from = 100, to = 1e4, points = 3 }").encode(),
        GOOD.replace("[100, 1000, 10000]", "[100, { from = 1e3, to = 1e4, points = 2 }]").encode(),
        GOOD.replace("[grid]", "[[grid]]").encode(),
    ],
)
def test_other_spellings_give_the_same_study(raw, write, tmp_path):
    (tmp_path / "other.toml").write_bytes(raw)
    clean, other = Study.load(write(GOOD)), Study.load(tmp_path / "other.toml")
    pd.testing.assert_frame_equal(clean.dry_run(), other.dry_run(), check_dtype=False)
    assert repr(other) == "<Study 'Succès' of 12 cells>"


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("k = 4", "k = = 4", 9, "not valid TOML"),
        ("seed = 0", "sede = 0", 2, "did you mean 'seed'"),
        ("seed = 0", "k = 4", 2, "under [grid]"),
        ("seed = 0", "seed = [0, 1]", 2, "under [grid]"),
        ("seed = 0", "seed = -1", 2, "at least 0"),
        ("seed = 0", "per_run = 1", 2, "true or false"),
        ("seed = 0", "half_width = 2", 2, "below 0.5"),
        ('"Succès"', "3", 1, "must be text"),
        ("runs = 10000", "runs = 1.5", 3, "whole number"),
        ("runs = 10000", "runs = 1e11", 3, "at most"),
        ("[grid]", "[gird]", 5, "did you mean 'grid'"),
        ("epsilon = 0.2", "epsilom = 0.2", 10, "did you mean 'epsilon'"),
        ("epsilon = 0.2", 'epsilon = "small"', 10, "must be a number"),
        ("epsilon = 0.2", "epsilon = nan", 10, "finite"),
        ("epsilon = 0.2", "epsilon = 2020-01-01", 10, "must be a number"),
        ("epsilon = 0.2\n", "", 5, "needs a value for epsilon"),
        ("k = 4", "k = []", 9, "empty list"),
        ("k = 4", "k = [[4]]", 9, "must be a single number"),
        ("k = 4", "k = [4, 12]", 9, "in the cell utilities=b1, noise=gumbel"),
        ('"normal"', '"nromal"', 7, "did you mean 'normal'"),
        ('"g1"', '"g2"', 6, "unknown instance 'g2'"),
        ('"seq-pb"', '"seqpb"', 8, "did you mean 'seq-pb'"),
        ('"seq-pb"', '[["seq-pb"]]', 8, "must be a name"),
        ('"seq-pb"', '"nowhere:Rule"', 8, "cannot import"),
        ('utilities = ["b1", "g1"]\nnoise = ["gumbel", "normal"]', "model = 3", 6, "file's name"),
        ("[100, 1000, 10000]", "[100, 2]", 13, "budget of at least"),
        ("[100, 1000, 10000]", "{ from = 0, to = 9, points = 3 }", 13, "greater than 0"),
        ("[100, 1000, 10000]", "{ from = 5, to = 9 }", 13, "write a log range"),
        ("[100, 1000, 10000]", "{ form = 5, to = 9, points = 3 }", 13, "did you mean 'from'"),
        ("[100, 1000, 10000]", "{ from = 9, to = 1e9, points = 1e5 }", 5, "limit of 100,000"),
        ("[100, 1000, 10000]", "{ from = 9, to = 1e9, points = 1e12 }", 13, "at most 100,000"),
        ("c = 0.25", "cases = [{ k = 2 }]", 9, "set twice"),
        pytest.param("k = 4", "k = " + "9" * 5000, None, "not valid TOML", id="5000 digits"),
        ('utilities = ["b1", "g1"]\nnoise = ["gumbel", "normal"]', "model = '~d/m'", 5, "~d"),
        ("c = 0.25", "cases = [2]", 12, "lists of tables"),
        ("c = 0.25", "cases = [\n{ c = 1 },\n{ c = 1, n = 0 },\n]", 14, "n must be at least 2"),
    ],
)
def test_a_mistake_is_reported_at_its_line(old, new, line, words, write, cli, tmp_path):
    assert old in GOOD
    done = cli("study", write(GOOD.replace(old, new)), "--out", tmp_path / "out")
    assert done.returncode == 2
    assert words in done.stderr
    assert line is None or f"line {line}:" in done.stderr or f"line {line}," in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "no [grid]"), ("[grid]", "line 1: the grid is empty"), ("grid = 3", "must be a table")],
)
def test_a_study_needs_a_grid(text, words, write):
    with pytest.raises(JaxrumError) as error:
        Study.load(write(text))
    assert words in str(error.value)


def test_a_mistake_in_a_later_grid_points_at_that_grid(write):
    first = GOOD.replace("[grid]", "[[grid]]")
    second = first[first.index("[[grid]]") :].replace("k = 4", "k = 40")
    with pytest.raises(JaxrumError, match="line 18:"):
        Study.load(write(first + second))


def test_a_missing_file_is_named(cli, tmp_path):
    done = cli("study", tmp_path / "absent.toml", "--dry-run")
    assert done.returncode == 2
    assert "absent.toml: cannot read it" in done.stderr


def test_a_cell_that_would_take_days_is_refused_before_any_other_runs(simulated, tmp_path):
    study = Study(BASE | {"engine": "scan", "budget": [100, 10**11]})
    with pytest.raises(JaxrumError, match=r"would take.*budget=100000000000"):
        study.run(tmp_path / "out")
    assert not simulated
    assert not (tmp_path / "out").exists()


def test_cases_keep_their_settings_together():
    cases = {
        "instance": [{"utilities": "b1", "k": 4}, {"utilities": "g1", "k": [2, 8]}],
        "noise": [{"noise": "gumbel", "c": 0.25}, {"noise": "uniform", "c": 0.5}],
    }
    cells = Study({"epsilon": 0.2, "delta": 0.1, "cases": cases}).dry_run()
    assert set(cells[["utilities", "k", "noise", "c"]].itertuples(index=False, name=None)) == {
        (*instance, *noise)
        for instance in (("b1", 4), ("g1", 2), ("g1", 8))
        for noise in (("gumbel", 0.25), ("uniform", 0.5))
    }


def test_a_case_cannot_give_its_algorithm_anothers_setting():
    shared = {"utilities": "b1", "k": 4, "epsilon": 0.2, "delta": 0.1}
    race, seq_pb = {"algorithm": "race"}, {"algorithm": "seq-pb"}
    assert len(Study(shared | {"budget": 100, "cases": [race, seq_pb]})) == 2
    with pytest.raises(JaxrumError, match="budget is set in a case whose algorithm does not"):
        Study(shared | {"cases": [race | {"budget": 100}, seq_pb | {"budget": 100}]})


def test_a_users_module_that_fails_is_reported_at_its_line(write):
    write("def broken(:", "broken_rule.py")
    with pytest.raises(JaxrumError, match=r"line 8: cannot import .*broken_rule.py, line 1"):
        Study.load(write(GOOD.replace('"seq-pb"', '"broken_rule:Rule"')))


def test_each_algorithm_takes_only_its_own_settings():
    grid = BASE | {"algorithm": ["seq-pb", "race"], "budget": [10, 20], "min_ar": 1.2}
    cells = Study(grid).dry_run()
    assert cells["algorithm"].tolist() == ["seq-pb", "seq-pb", "race"]
    assert cells["budget"].isna().tolist() == [False, False, True]
    assert cells["seconds"].isna().tolist() == [False, False, True]


def test_a_list_of_numbers_is_one_instance_and_repeats_are_one_cell():
    b1 = [0.8] + [0.6] * 7
    assert len(Study(BASE | {"utilities": b1})) == 1
    assert len(Study(BASE | {"utilities": [b1, b1[::-1]]})) == 2
    assert len(Study(BASE | {"utilities": [b1, "b1"], "budget": [100, 1e2]})) == 1


@given(st.integers(3, 10**6), st.integers(2, 1000), st.integers(2, 6))
def test_a_finer_log_range_keeps_the_coarser_one(start, factor, points):
    def budgets(points):
        span = {"from": start, "to": start * factor, "points": points}
        return Study(BASE | {"budget": span}).dry_run()["budget"].tolist()

    coarse = budgets(points)
    assert (coarse[0], coarse[-1]) == (start, start * factor)
    assert coarse == sorted(set(coarse))
    assert set(coarse) <= set(budgets(2 * points - 1))
