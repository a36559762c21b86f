"""From gzipped JSON Lines to a clustered leaderboard, against what pandas takes just to read
them."""

import gzip
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import special

from jaxrum.studies.benchmarks import processes
from jaxrum.studies.benchmarks.harness import Job, Output, require

MODELS, LENGTH_EFFECT = 200, 0.002
_CHILD = """
import json, time, pandas
from jaxrum import fit
from jaxrum.studies.benchmarks.harness import peak_megabytes
before, began = peak_megabytes(), time.perf_counter()
{work}
print(json.dumps([rows, time.perf_counter() - began, peak_megabytes() - before]))
"""
_OURS = """
found = fit({path!r}, features=["length"], cluster="prompt", leaderboard="board.csv")
assert abs(found.coefficients["length"] - {effect}) < 5 * found.coefficient_errors["length"]
rows = found.observations
"""
_PANDAS = "rows = len(pandas.read_json({path!r}, lines=True))"


def write_battles(path: Path, battles: int) -> None:
    generator = np.random.default_rng(0)
    utilities, first = generator.normal(size=MODELS) / 2, generator.integers(MODELS, size=battles)
    second = (first + generator.integers(1, MODELS, battles)) % MODELS
    lengths = generator.integers(50, 800, (2, battles))
    lead = utilities[first] - utilities[second] + LENGTH_EFFECT * (lengths[0] - lengths[1])
    # As many of each side's wins become ties as leave its expected share as it was.
    chance, luck = special.expit(lead), generator.random(battles)
    is_tie = np.abs(luck - chance) < 0.2 * chance * (1 - chance)
    winners = np.where(is_tie, "tie", np.where(luck < chance, "model_a", "model_b"))
    columns = {
        "prompt": np.char.add("q", generator.integers(battles // 20, size=battles).astype(str)),
        "model_a": np.char.add("model-", first.astype(str)),
        "model_b": np.char.add("model-", second.astype(str)),
        "winner": winners,
        "length_a": lengths[0],
        "length_b": lengths[1],
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    with gzip.open(path, "wt", compresslevel=3) as file:
        file.writelines(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)


def _job(path: Path, battles: int) -> Job:
    write_battles(path, battles)

    def contender(name: str, work: str) -> Output:
        script = _CHILD.format(work=work.format(path=str(path), effect=LENGTH_EFFECT))
        printed, _ = processes.timed("-c", script, on=processes.cores()[:1])
        rows, seconds, peaks[name] = json.loads(printed)
        return Output(battles, rows, seconds)

    def check(ours: int, theirs: int) -> None:
        require(ours == theirs == battles, "some battles were lost")
        print(*(f"{name} adds {peak:,.0f} MB" for name, peak in peaks.items()), sep="; ")

    peaks: dict[str, float] = {}
    contenders = {
        "pandas, reading only": lambda: contender("pandas", _PANDAS),
        "jaxrum, to a leaderboard": lambda: contender("jaxrum", _OURS),
    }
    return Job(f"{battles:,} battles of {MODELS} models", "battle", contenders, check, repeats=2)


def jobs() -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder:
        yield from (_job(Path(folder, "battles.jsonl.gz"), size) for size in (250_000, 10**6))
