"""The replications that `jaxrum replicate NAME` runs, with example scripts and benchmarks.

They use only jaxrum's public names, so each is also an example of a user's own study.
"""

from jaxrum.report.replication import Options as Options
from jaxrum.report.replication import replicate, report_of
from jaxrum.report.replication import stored as stored

__all__ = ["replicate", "report_of"]
