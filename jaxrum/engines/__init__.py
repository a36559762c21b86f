"""Engines answer queries, and `choose` picks one."""

from jaxrum._util import checks
from jaxrum._util.errors import JaxrumError
from jaxrum.engines.clt import CLT
from jaxrum.engines.counts import Counts
from jaxrum.engines.engine import Engine
from jaxrum.engines.scan import Scan
from jaxrum.protocol.algorithm import Workload
from jaxrum.protocol.feedback import Feedback
from jaxrum.protocol.model import Model

ENGINES = ("auto", "scan", "counts", "clt")
# `auto` gives up exactness when drawing every round would cost more than this for one run,
# and the approximation is this many times as quick.
PRACTICAL_SECONDS_A_RUN, _WORTHWHILE_GAIN = 0.02, 2


def choose(name: str, model: Model, feedback: Feedback, workload: Workload) -> Engine:
    """The named engine, or for ``auto`` the quickest exact one that is practical.

    The choice looks at one run's cost and never at the number of runs, so run r stays the same.
    """
    name = checks.one_of("engine", name, ENGINES)
    if name == "counts" or (name == "auto" and not workload.single_rounds):
        sampler = model.tally_sampler(feedback)
        if sampler is not None:
            return Counts(feedback, sampler)
        if name == "counts":
            way_out = "'scan', or the approximate 'clt'" if feedback.m > 1 else "'scan'"
            raise JaxrumError(
                f"the counts engine cannot give {feedback} exactly for this model: use {way_out}"
            )
    scan = Scan(feedback, model.round_sampler(feedback), workload.single_rounds)
    work = workload.rounds or 0, workload.rows or 0
    if name == "scan" or (name == "auto" and scan.seconds(*work) <= PRACTICAL_SECONDS_A_RUN):
        return scan
    mean = model.tally_mean(feedback)
    if mean is None:
        if name == "clt":
            raise JaxrumError(
                f"the clt engine cannot give {feedback} for this model: use 'auto', which is exact"
            )
        return scan
    clt = CLT(feedback, scan, mean)
    worthwhile = _WORTHWHILE_GAIN * clt.seconds(*work) < scan.seconds(*work)
    return clt if name == "clt" or worthwhile else scan
