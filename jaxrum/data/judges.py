"""Ratings from harsh and generous judges: least squares on an item's effect plus a judge's."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from jaxrum._util.errors import JaxrumError
from jaxrum.data import origin, uncertainty
from jaxrum.data.fit_result import Fit
from jaxrum.data.likelihood.estimator import check_size
from jaxrum.data.likelihood.metric import Factored
from jaxrum.data.records import RatingCounts, listing
from jaxrum.models.ratings import Ratings


def fit_with_judges(data: RatingCounts) -> Fit:
    """The judges' effects are eliminated, which leaves a system of one equation for each item."""
    check_size(data)
    judge, n, weights = data.design.judges, len(data.items), data.counts
    assert judge is not None
    meetings = sparse.csr_array((weights, (judge, data.rated)), (judge.max() + 1, n))
    load = meetings.sum(axis=1)
    shares = sparse.diags_array(1 / load) @ meetings
    links = meetings.T @ shares
    _check_linked(data, links)

    def less_judges_mean(values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(judge, weights * values) / load)[judge]

    metric = Factored(np.diag(data.sum_by_item(1.0)) - links.toarray(), n, 0.0)
    utilities = metric.newton_step(data.sum_by_item(less_judges_mean(data.values)))
    residuals = less_judges_mean(data.values - utilities[data.rated])
    seen, spare = data.observations, data.observations - n - len(load) + 1
    squares = np.average(residuals**2, weights=weights) * seen
    if spare < 1 or squares < 1e-20 * (weights @ data.values**2):
        raise JaxrumError(
            "the items' and judges' effects fit every rating exactly, so their noise cannot be "
            "told: more ratings are needed, or leave out judge"
        )
    sigma = math.sqrt(squares / spare)
    spread = uncertainty.FromInformation(metric, np.full(n, sigma))
    if groups := uncertainty.sandwich_groups(data.design, weights):
        moves, count = groups[1] * residuals, groups[0].max() + 1
        by_item = sparse.csr_array((moves, (groups[0], data.rated)), (count, n))
        by_judge = sparse.csr_array((moves, (groups[0], judge)), (count, len(load)))
        spread = uncertainty.FromInformation(metric, np.ones(n), by_item - by_judge @ shares)
    level = np.average(data.values - utilities[data.rated], weights=weights)
    method = (
        f"Each of the {len(load):,} judges has an additive effect. The means are those of an "
        "average judge, their intervals are for the gap to the items' average, and the model makes "
        "ratings Gaussian."
    )
    return Fit(
        data=data,
        model=origin.fitted(Ratings(level + utilities, scale=sigma, items=data.items), ()),
        utilities=utilities,
        log_likelihood=-seen * (math.log(2 * math.pi * squares / seen) + 1) / 2,
        exact=True,
        notes=(*data.notes, method, *uncertainty.notes(data.design, n)),
        warnings=(),
        settings={"kind": "ratings"},
        _uncertainty=spread,
    )


def _check_linked(data: RatingCounts, links: Any) -> None:
    groups, group = csgraph.connected_components(links > 0, directed=False)
    if groups > 1:
        first, second = (listing(np.array(data.items, object)[group == g]) for g in (0, 1))
        raise JaxrumError(
            f"the items fall into {groups} groups that share no judge, such as ({first}) and "
            f"({second}), so a harsh judge cannot be told from a poor item: leave out judge"
        )
