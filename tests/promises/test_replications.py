"""What `jaxrum replicate --runs 100` stored, but for its pages. Never change `replications/`."""

import json
import shutil
from pathlib import Path

import pytest

import jaxrum
from jaxrum.study import read_summary

FOLDERS = sorted(Path(__file__).with_name("replications").glob("*/paper"))


@pytest.mark.slow
@pytest.mark.parametrize("stored", FOLDERS, ids=lambda path: path.parent.name)
def test_a_replication_is_reported_and_resumed_without_simulating(
    stored, cli, tmp_path, monkeypatch
):
    folder = shutil.copytree(stored, tmp_path / "paper")
    monkeypatch.delattr(jaxrum.Experiment, "run")
    reported = cli("report", folder, "--json")
    resumed = cli("replicate", "--runs", 100, "--out", folder, "--json")
    assert (reported.returncode, resumed.returncode) == (0, 0), reported.stderr + resumed.stderr
    assert json.loads(resumed.stdout)["tables"] == json.loads(reported.stdout)["tables"]
    for study in ("schedule", "figure2"):
        before, after = (read_summary(home / study)["successes"] for home in (stored, folder))
        assert after.tolist() == before.tolist()
