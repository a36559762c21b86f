"""Values as people read them, in tables and legends."""

import numbers
from typing import Any

import numpy as np
import pandas as pd


def as_text(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        is_interval = len(value) == 2 and all(isinstance(end, numbers.Real) for end in value)
        return (" to " if is_interval else " ").join(map(as_text, value))
    if pd.isna(value):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float | np.floating):
        return str(value)
    if 1000 <= abs(float(value)) <= 1e15:
        return f"{value:,.0f}"
    # A rate just short of 1 must not read as 1.
    digits = 4 if not 0.999 < value < 1 else 2 - int(np.floor(np.log10(1 - value)))
    return f"{value:.{min(digits, 16)}g}".replace("inf", "∞")
