"""Matching a study's cells to the runs that a folder holds under other ids.

A stored cell keeps its id and the engine that drew it, also where an earlier release named it, or
`auto` would now choose another engine.
"""

import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping, Sequence

from jaxrum.engines import ENGINES
from jaxrum.study import first_release
from jaxrum.study.cells import Cell, describe, distinct
from jaxrum.study.settings import build_experiment


def adopt(
    cells: Sequence[Cell], stored: Mapping[str, str], former_ids: Mapping[str, str]
) -> tuple[list[Cell], dict[str, str]]:
    """The cells under their stored ids, and the 0.1.0 id of each that has one, by today's id.

    `stored` has the description of each id in the folder, or an empty text. An old id that is
    already in `former_ids` is not given out again, since it is blind to some changes of code.
    """
    former, taken = dict(former_ids), set(former_ids.values())
    models = {id(cell.experiment.model): cell.experiment.model for cell in cells}
    old_digest = functools.cache(lambda model: first_release.model_digest(models[model]))

    def under_stored_id(cell: Cell) -> Cell:
        for engine in _engines(cell):
            name = cell.id_under(engine)
            found = former.get(name, name)
            if found not in stored and cell.experiment.checkpoints is None:
                parts = cell.recipe["algorithm"], engine, cell.experiment.tolerance, cell.seed
                old = first_release.cell_id(old_digest(id(cell.experiment.model)), *parts)
                old = old if old in stored else _by_description(cell, stored) or ""
                if old and old not in taken:
                    former[name] = found = old
            was_chosen_by_name = re.search(r"\bengine=(?!auto)", stored.get(found, ""))
            if found in stored and engine == cell.experiment.engine:
                return dataclasses.replace(cell, id=found)
            if found in stored and not was_chosen_by_name:
                recipe = cell.recipe | {"engine": engine}
                return dataclasses.replace(
                    cell, id=found, recipe=recipe, experiment=build_experiment(recipe)
                )
        return cell

    return distinct(map(under_stored_id, cells) if stored else cells), former


def _engines(cell: Cell) -> Iterator[str]:
    yield cell.experiment.engine
    if cell.recipe.get("engine", "auto") == "auto":
        yield from (name for name in ENGINES[1:] if name != cell.experiment.engine)


def _by_description(cell: Cell, stored: Mapping[str, str]) -> str | None:
    """0.1.0 hashed the integrated matrix of a RUM's duels, whose last bits any release may move."""
    text = describe(cell.columns)
    is_spelt_out = "utilities" in cell.columns and not re.search("[:…]", text)
    if cell.columns.get("questions") != "duels" or not is_spelt_out:
        return None
    return next((name for name, held in stored.items() if held == text), None)
