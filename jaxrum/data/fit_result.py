"""What a fit found."""

import dataclasses
import functools
import math
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrum._util.intervals import Z95
from jaxrum.data import chances, saved_model
from jaxrum.data.chances import format_chance
from jaxrum.data.records import Data, Floats, shorten
from jaxrum.protocol.model import Model

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Estimated utilities, with their uncertainty.

    Attributes:
        data: What was read.
        model: The fitted model, for `simulate`: a `RUM`, or `Ratings` for ratings.
        utilities: One for each of `items`, with mean 0. For ratings, the mean ratings, centred.
        covariance: Of the estimates, from the observed information. Ratings of different items
            are independent, and it is then the vector of variances. NaN where it is unknown.
        log_likelihood: The natural logarithm, in total, without the prior.
        exact: False if the likelihood is approximate; `notes` says how.
        notes: How the data were read, and what is approximate.
        warnings: What needs attention, such as another reading that changes the best item.
        settings: The noise, the prior and the conventions.
    """

    data: Data
    model: Model
    utilities: Floats
    covariance: Floats
    log_likelihood: float
    exact: bool
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    settings: dict[str, Any]

    @property
    def items(self) -> list[str]:
        """The items' names."""
        return list(self.data.items)

    @property
    def observations(self) -> int | None:
        """The number of ballots, choices, battles or ratings; None for probabilities."""
        return self.data.observations

    @property
    def best(self) -> str:
        """The name of the item with the highest estimate."""
        return self.data.items[int(self.utilities.argmax())]

    @property
    def standard_errors(self) -> Floats:
        """Of each utility, or of each mean rating."""
        variances = self.covariance if self.covariance.ndim == 1 else np.diag(self.covariance)
        return np.sqrt(np.maximum(variances, 0.0))

    @property
    def intervals(self) -> Floats:
        """``[n, 2]``: 95% intervals of the utilities or mean ratings, by normal approximation."""
        return self.model.merits[:, None] + Z95 * np.outer(self.standard_errors, [-1, 1])

    @functools.cached_property
    def chance_best(self) -> Floats:
        """Each item's chance of being best, by the normal approximation."""
        return chances.chance_best(self.utilities, self.covariance)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each item, best first."""
        import pandas as pd

        frame = pd.DataFrame({"item": self.items} | self._columns())
        return frame.sort_values("utility", ascending=False, kind="stable")

    def to_dict(self) -> dict[str, Any]:
        """Everything but the covariance, as plain values: what ``jaxrum fit --json`` prints."""
        means = {"mean_ratings": self.model.merits.tolist()} if self._rated else {}
        return {
            "items": self.items,
            "utilities": self.utilities.tolist(),
            **means,
            "standard_errors": self.standard_errors.tolist(),
            "intervals": self.intervals.tolist(),
            "chance_best": self.chance_best.tolist(),
            "best": self.best,
            "best_index": int(self.utilities.argmax()),
            "log_likelihood": self.log_likelihood,
            "observations": self.observations,
            "exact": self.exact,
            **self.settings,
            "notes": list(self.notes),
            "warnings": list(self.warnings),
        }

    def save(self, path: str | Path) -> None:
        """Write the model as JSON, for `load_model` and ``--model``."""
        saved_model.save_model(self, Path(path))

    def plot(self, path: str | Path | None = None, *, top: int = 30) -> "Figure":
        """Draw the `top` items' intervals and chances, and write the figure to `path` if given."""
        from jaxrum.data import fit_figure

        return fit_figure.draw(self, path, top)

    def _text(self, top: int = 20) -> str:
        """The result for people, with the `top` items."""
        order = np.argsort(-self.utilities, kind="stable")
        chance = self.chance_best[order[0]]
        sure = f", with chance {format_chance(chance)}" if math.isfinite(chance) else ""
        noise = "" if self._rated else f", {self.settings['noise']} noise"
        lines = [
            f"{self.data}{noise}",
            f"Best: {self.best}{sure}",
            f"Log-likelihood: {self.log_likelihood:,.2f}" + " (approximate)" * (not self.exact),
            "",
            *self._table(order[:top]),
            *[f"… and {len(order) - top:,} more"] * (len(order) > top),
            "",
        ]
        notes = [*self.notes, *(f"Warning: {warning}" for warning in self.warnings)]
        lines += [textwrap.fill(note, 100, subsequent_indent="  ") for note in notes]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self._text()

    @property
    def _rated(self) -> bool:
        return self.settings["kind"] == "ratings"

    def _columns(self) -> dict[str, Floats]:
        return {
            **({"mean_rating": self.model.merits} if self._rated else {}),
            "utility": self.utilities,
            "standard_error": self.standard_errors,
            "chance_best": self.chance_best,
        }

    def _table(self, order: Any) -> list[str]:
        values, errors, intervals = self.model.merits, self.standard_errors, self.intervals
        rows = [("mean" if self._rated else "utility", "s.e.", "95% interval", "P(best)", "item")]
        for i in order:
            low, high = intervals[i]
            spread = (f"{errors[i]:.4f}", f"{low:.3f} to {high:.3f}")
            known = (*spread, format_chance(self.chance_best[i]))
            unsure = known if math.isfinite(errors[i]) else ("-", "-", "-")
            rows.append((f"{values[i]:.4f}", *unsure, shorten(self.data.items[i])))
        widths = [max(len(row[j]) for row in rows) for j in range(4)]
        return ["  ".join([*map(str.rjust, row[:4], widths), row[4]]) for row in rows]
