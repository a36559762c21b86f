"""Nowak's "Picking Brains with Bandits" (2015): every scheme in the slides, measured."""

from pathlib import Path

from jaxrum.report import Report
from jaxrum.studies import Options
from jaxrum.studies.nowak import duel_costs, question_kinds, rating_costs, walk

TAKES_DATA = True


def run(out: Path, options: Options) -> None:
    # Duels come first, so that a bad data file is refused before any long work.
    for part in (duel_costs, rating_costs, walk, question_kinds):
        part.run(out, options)


def report(out: Path, options: Options) -> Report:
    parts = (rating_costs, walk, duel_costs, question_kinds)
    sections = [section for part in parts for section in part.sections(out, options)]
    return Report("Picking Brains with Bandits, replicated", sections)
