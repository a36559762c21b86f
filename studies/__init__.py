"""The replications that `jaxrum replicate NAME` runs, with example scripts and benchmarks.

They use only jaxrum's public names, so each is also an example of a user's own study.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxrum.report.replication import Options as Options
    from jaxrum.report.replication import replicate, report_of
    from jaxrum.report.replication import stored as stored

__all__ = ["replicate", "report_of"]


def __getattr__(name: str) -> Any:
    """On first use, so that a benchmark's process need not load pandas."""
    if name not in (*__all__, "Options", "stored"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("jaxrum.report.replication"), name)
