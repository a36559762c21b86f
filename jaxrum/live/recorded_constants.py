"""The noise's constants that a run used, kept so that loading it needs no noise and no search."""

import dataclasses
from typing import Any

from jaxrum.protocol.problem import Constant, Problem


def recording(problem: Problem, found: dict[str, Any]) -> Problem:
    """The same problem, which looks constants up in `found`, and adds those that it computes."""

    def remembered(name: str) -> Any:
        compute = getattr(problem, name)
        if compute is None and not any(key.startswith(f"{name}(") for key in found):
            return None

        def constant(*gap: float) -> Constant:
            key = f"{name}({''.join(repr(float(value)) for value in gap)})"
            if key not in found:
                found[key] = compute(*gap)
            return Constant(*found[key])

        return constant

    return dataclasses.replace(problem, c=remembered("c"), min_ar=remembered("min_ar"))
