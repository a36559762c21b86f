"""Engines answer queries, and `choose` picks one."""

from jaxrum._util import checks
from jaxrum._util.errors import JaxrumError
from jaxrum.engines.clt import CLT
from jaxrum.engines.counts import Counts
from jaxrum.engines.engine import Engine
from jaxrum.engines.scan import Scan
from jaxrum.protocol.algorithm import Workload
from jaxrum.protocol.by_run import ByRun
from jaxrum.protocol.feedback import Feedback
from jaxrum.protocol.model import Model

ENGINES = ("auto", "scan", "counts", "clt")
# `auto` gives up exactness when every exact engine would cost more than this for one run,
# and the approximation is this many times as quick.
PRACTICAL_SECONDS_A_RUN, _WORTHWHILE_GAIN = 0.02, 2
# Up to this many rankings, `auto` never takes the approximation while `counts` can serve.
ALWAYS_EXACT_RANKINGS = 720
# The rounds and rows that stand for a run that stops on its data.
_TYPICAL_WORK = 20_000, 400


def choose(name: str, model: Model, feedback: Feedback, workload: Workload) -> Engine:
    """The named engine, or for ``auto`` an exact one wherever that is practical.

    The choice looks at one run's cost and never at the number of runs, so run r stays the same.
    """
    name = checks.one_of("engine", name, ENGINES)
    work = (workload.rounds, workload.rows or 1) if workload.rounds else _TYPICAL_WORK
    counts = None
    if name == "counts" or (name == "auto" and not workload.single_rounds):
        laws = ByRun.of(model, "tally_law", feedback)
        counts = None if laws.shared is None else Counts(feedback, laws)
    if counts and (name == "counts" or feedback.m == 1 or _is_practical(counts, work)):
        return counts
    if name == "counts":
        way_out = "'scan', or the approximate 'clt'" if feedback.m > 1 else "'scan'"
        raise JaxrumError(
            f"the counts engine cannot give {feedback} exactly for this model: use {way_out}"
        )
    scan = Scan(feedback, ByRun.of(model, "round_sampler", feedback), workload.single_rounds)
    exact = min(filter(None, (scan, counts)), key=lambda engine: engine.seconds(*work))
    if name == "scan":
        return scan
    if name == "auto" and (not workload.rounds or _is_practical(exact, work) or _is_few(counts)):
        return exact
    means = ByRun.of(model, "tally_mean", feedback)
    if means.shared is None:
        if name == "clt":
            raise JaxrumError(
                f"the clt engine cannot give {feedback} for this model: use 'auto', which is exact"
            )
        return exact
    clt = CLT(feedback, scan, means)
    is_worthwhile = _WORTHWHILE_GAIN * clt.seconds(*work) < exact.seconds(*work)
    return clt if name == "clt" or is_worthwhile else exact


def _is_few(counts: Counts | None) -> bool:
    return counts is not None and counts.law.cells(counts.feedback.k) <= ALWAYS_EXACT_RANKINGS


def _is_practical(engine: Engine, work: tuple[int, int]) -> bool:
    is_wide = isinstance(engine, Counts) and not _is_few(engine)
    return engine.seconds(*work) <= PRACTICAL_SECONDS_A_RUN / (20 if is_wide else 1)
