# SPDX-License-Identifier: BSD-2-Clause
"""Reduces the results of a run to figures: the median of each thing's rounds, and the quartiles."""

import statistics
from operator import itemgetter
from typing import Iterator, NamedTuple

from . import LINE_NS_FACTOR, Json, grouped


class Figure(NamedTuple):
    suite: str
    test: str
    ranks: int
    size: int
    label: str
    memory: str
    unit: str
    family: str
    low: float
    median: float
    high: float

    def speed(self) -> float:
        return self.median if self.unit in ("GB/s", "Mmsg/s") else 1 / max(self.median, 1e-9)


def with_extras(r: Json) -> Iterator[Json]:
    """What a result holds besides its median counts as a test of its own."""
    yield r
    if "read" in r:
        yield dict(r, test=r["test"] + ", then read", median=r["read"])
    if "mean" in r and r["suite"] == "conduit":
        yield dict(r, test=r["test"] + ", mean", median=r["mean"])
    if "idle_percent" in r:
        yield dict(r, test="CPU while idle", median=r["idle_percent"], unit="%")
    if "shared_kib" in r:
        yield dict(r, test="memory a rank", median=r["shared_kib"] + r["private_kib"], unit="KiB")
    if "shared_kib" in r and r["suite"] == "scale":
        yield dict(r, test="shared memory", median=r["shared_kib"] * r["ranks"] / 1024, unit="MiB")


def is_sound(r: Json) -> bool:
    """A limit that other work has slowed would flatter memtug. line_ns is also timed around it."""
    if r.get("as") == "line_ns" and "line_ns" in r:
        return bool(r["median"] <= max(r["line_ns"]) * LINE_NS_FACTOR)
    return "failed" not in r


def figures_of(run: Json) -> Iterator[Figure]:
    families = {each["name"]: each["family"] for each in run["contenders"]}
    sound = [{"memory": "malloc", "ranks": 2} | r for r in run["results"] if is_sound(r)]
    identity = itemgetter("suite", "test", "ranks", "size", "as", "memory", "unit")
    for rounds in grouped((each for r in sound for each in with_extras(r)), identity):
        values = [r["median"] for r in rounds]
        quartiles = statistics.quantiles(values, method="inclusive") if values[1:] else values * 3
        family = families.get(rounds[0]["contender"], "")
        yield Figure._make([*identity(rounds[0]), family, *quartiles])


def select(figures: list[Figure], **wanted: object) -> list[Figure]:
    """Those whose fields have these values. A tuple or a range stands for any of its members."""
    for field, value in wanted.items():
        allowed = value if isinstance(value, (tuple, range)) else (value,)
        figures = [each for each in figures if getattr(each, field) in allowed]
    return figures


def fastest(figures: list[Figure]) -> Figure:
    return sorted(figures, key=Figure.speed)[-1]
