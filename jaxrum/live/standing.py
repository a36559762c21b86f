"""Where a live run stands, and the log of the answers that took it there."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from jaxrum.live.progress import Progress
from jaxrum.live.questions import Answered
from jaxrum.protocol.feedback import Feedback

if TYPE_CHECKING:
    import pandas as pd

_NO_NAME = "anonymous"


class Standing(NamedTuple):
    progress: Progress
    tally: NDArray[Any]
    """Of the answers so far to the present query."""
    answered: Answered


class Entry(NamedTuple):
    """One answer."""

    number: int
    judge: str | None
    shown: Sequence[str]
    answer: Any
    """The names of the top m, or a rating."""


def log_frame(log: Sequence[Entry], feedback: Feedback) -> "pd.DataFrame":
    """A row for each item of each question, in the order shown: the long form that `fit` reads."""
    import pandas as pd

    outcome = {"rating": "rating", "ranking": "rank"}.get(feedback.kind, "chosen")

    def value(item: str, answer: Any) -> Any:
        if outcome == "rank":
            return answer.index(item) + 1 if item in answer else None
        return answer if outcome == "rating" else int(item in answer)

    rows = [
        (number, judge or _NO_NAME, item, value(item, answer))
        for number, judge, shown, answer in log
        for item in shown
    ]
    frame = pd.DataFrame(rows, columns=["question", "judge", "item", outcome])
    frame = frame.astype({outcome: float if outcome == "rating" else "Int64"})
    return frame if any(entry.judge for entry in log) else frame.drop(columns="judge")
