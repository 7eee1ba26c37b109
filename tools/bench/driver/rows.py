# SPDX-License-Identifier: BSD-2-Clause
"""Reduces the results of a run to rows, each of which sets memtug against one rival."""

import re
from typing import Iterator, NamedTuple

from . import Json, grouped


class Row(NamedTuple):
    suite: str
    label: str
    memory: str
    test: str
    ranks: int
    size: int
    offsets: tuple[int, ...]  # of the source and the destination; none for plain malloc
    against: str  # empty if there was no rival
    unit: str
    mine: float
    other: float
    ratio: float  # above 1 if memtug did better
    line_ns: list[float]
    offset_cost: float

    def work(self) -> tuple[object, ...]:
        return self[: self._fields.index("against")]


def advantage(unit: str, mine: float, other: float) -> float:
    more, less = (mine, other) if unit in ("GB/s", "Mmsg/s", "Gflop/s") else (other, mine)
    return max(more, 1e-9) / max(less, 1e-9)


def figures_in(r: Json) -> Iterator[tuple[str, str, float]]:
    """The test, unit and value of each. What a result holds besides its median counts as a test."""
    yield r["test"], r["unit"], r["median"]
    if "idle_percent" in r:
        yield "CPU while idle", "%", r["idle_percent"]
    if "shared_kib" in r:
        yield "memory a rank", "KiB", r["shared_kib"] + r["private_kib"]


def rows_in(r: Json) -> Iterator[Row]:
    """A peer that needs the owner to poll has not done the work of one whose owner computes."""
    peer = r.get("peer", {})
    if (r.get("owner"), peer.get("owner")) == ("computes", "polls"):
        peer = {}
    rival = figures_in(dict(peer, test=r["test"])) if peer else ()
    others = {test: value for test, _, value in rival}
    for test, unit, mine in figures_in(r):
        other, paired = others.get(test, 0), test == r["test"] and "ratio" in r
        yield Row(
            *(r["suite"], r["label"], r.get("memory", "malloc"), test, r["ranks"], r["size"]),
            offsets=tuple(r.get("offsets", ())),
            against=r["against"] if test in others else "",
            unit=unit,
            mine=mine,
            other=other,
            ratio=r["ratio"] if paired else advantage(unit, mine, other),
            line_ns=r.get("line_ns", []),
            offset_cost=r.get("offset_cost", 1),
        )


def rows_of(run: Json) -> list[Row]:
    """Of several rounds, the one with the median ratio, so that a row's figures belong together."""
    rows = (row for r in run["results"] if "failed" not in r for row in rows_in(r))
    rounds = grouped(rows, lambda row: (row.work(), row.against))
    return [sorted(each, key=lambda row: row.ratio)[(len(each) - 1) // 2] for each in rounds]


def against_fastest(rows: list[Row]) -> list[Row]:
    """One row for each piece of work, with the rival that memtug does worst against."""
    return [min(each, key=lambda r: (not r.against, r.ratio)) for each in grouped(rows, Row.work)]


def matches(value: object, wanted: object) -> bool:
    if isinstance(wanted, re.Pattern):
        return bool(wanted.match(str(value)))
    return value in wanted if isinstance(wanted, (list, range)) else value == wanted


def select(rows: list[Row], **wanted: object) -> list[Row]:
    """Those whose fields have these values. A list, range or pattern stands for what it fits."""
    return [row for row in rows if all(matches(getattr(row, k), v) for k, v in wanted.items())]
