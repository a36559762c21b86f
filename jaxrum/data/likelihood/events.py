"""Every observation, as events of one form: these m items came first, in order, out of these k."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrum._util.errors import JaxrumError
from jaxrum.data.conventions import ENTRY_LIMIT, Conventions, with_unlisted
from jaxrum.data.records import Comparisons, Floats, Ints


@dataclasses.dataclass(frozen=True)
class Block:
    """The distinct events of one shape.

    Attributes:
        m: How many places are ordered. It is less than k, as the last place follows.
        items: ``[k, events]``: the ordered items, then the others.
        order, event, share: Order ``order[u]`` holds ``share[u]`` of event ``event[u]``.
    """

    m: int
    items: Ints
    order: Ints
    event: Ints
    share: Floats

    def weights(self, counts: Floats) -> Floats:
        """How often each event happened, if the orders were seen `counts` times."""
        happened = np.bincount(self.event, counts[self.order] * self.share, self.items.shape[1])
        return happened.astype(float, copy=False)


class _Spans(NamedTuple):
    """Events as stretches of the entries, with entry `lead` swapped to the front."""

    start: Ints
    lead: Ints
    m: Ints
    order: Ints
    share: Floats

    def take(self, chosen: Ints | NDArray[np.bool_] | slice) -> "_Spans":
        return _Spans._make(field[chosen] for field in self)


def split_into_events(data: Comparisons, conventions: Conventions) -> list[Block]:
    """The events of these data, grouped by their shape."""
    data = with_unlisted(data, conventions.unlisted)
    spans = _spans(data, conventions.ties)
    k = data.starts[1:][spans.order] - spans.start
    if k.sum() > 2 * ENTRY_LIMIT:
        raise JaxrumError("these ties make too many choices for Breslow's rule: use ties='stop'")
    return [
        _block(data, spans.take(chosen), size, m)
        for size, m, chosen in _shapes(k, np.minimum(spans.m, k - 1))
        if m > 0
    ]


def _shapes(k: Ints, m: Ints) -> Iterator[tuple[int, int, Ints | slice]]:
    if not len(k):
        return
    shape = k * (k.max() + 1) + m
    if shape.min() == shape.max():
        yield int(k[0]), int(m[0]), slice(None)
        return
    by_shape = np.argsort(shape, kind="stable")
    for chosen in np.split(by_shape, np.flatnonzero(np.diff(shape[by_shape])) + 1):
        yield int(k[chosen[0]]), int(m[chosen[0]]), chosen


def _spans(data: Comparisons, ties: str) -> _Spans:
    """A run of untied places is one event. A tied item is one event, if ties count."""
    first, orders = data.starts[:-1], np.arange(len(data.sizes))
    if not data.tied.any():
        return _Spans(first, first, data.sizes, orders, np.ones(len(orders)))
    order = data.order_of_entry
    is_first: NDArray[np.bool_] = np.zeros(len(order), dtype=bool)
    is_first[first] = True
    alone = ~data.tied & ~np.append(data.tied[1:], False)
    opens = alone & (is_first | ~np.roll(alone, 1))
    closes = alone & (np.roll(is_first, -1) | ~np.roll(alone, -1))
    start = np.flatnonzero(opens)
    runs = _Spans(
        start, start, np.flatnonzero(closes) + 1 - start, order[start], np.ones(len(start))
    )
    if ties in ("stop", "drop"):
        return runs.take(is_first[start])
    group_start = np.flatnonzero(~data.tied)
    sizes = np.diff(group_start, append=len(order))
    counted = (sizes > 1) & (
        (ties == "half") | (group_start + sizes < data.starts[1:][order[group_start]])
    )
    lead = np.flatnonzero(np.repeat(counted, sizes))
    share = np.full(len(lead), 0.5 if ties == "half" else 1.0)
    begin = np.repeat(group_start[counted], sizes[counted])
    members = _Spans(begin, lead, np.ones_like(lead), order[lead], share)
    return _Spans._make(map(np.concatenate, zip(runs, members, strict=True)))


def _block(data: Comparisons, spans: _Spans, k: int, m: int) -> Block:
    items = np.stack([data.entries[spans.start + place] for place in range(k)])
    if (swapped := np.flatnonzero(spans.lead != spans.start)).size:
        items[(spans.lead - spans.start)[swapped], swapped] = items[0, swapped]
        items[0, swapped] = data.entries[spans.lead[swapped]]
    items, event = _distinct(items, m, max(len(data.items), int(items.max()) + 1))
    return Block(m, items, spans.order, event, spans.share)


def _distinct(items: Ints, m: int, n: int) -> tuple[Ints, Ints]:
    """Merge repeated events, where there are few enough possible ones for that to pay."""
    k, events = items.shape
    if n**k > 2**62 or (n**k > 1000 * events and n > 12):
        return items, np.arange(events)
    if k - m > 1:
        items[m:].sort(axis=0)
    code = np.ravel_multi_index(tuple(items), (n,) * k)
    if n**k <= 4 * events:  # a table of them all is quicker than a sort
        seen = np.bincount(code) > 0
        codes, event = np.flatnonzero(seen), (np.cumsum(seen) - 1)[code]
    else:
        codes, event = np.unique(code, return_inverse=True)
    return np.stack(np.unravel_index(codes, (n,) * k)), event
