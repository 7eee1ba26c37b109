# SPDX-License-Identifier: BSD-2-Clause
"""The targets: which figure is set against which, and what their ratio should be."""

from typing import Iterator, NamedTuple

from . import Json, KiB, MiB
from .figures import Figure, fastest, select
from .suites import SCALE_ADDRESSES, SCALE_DESCRIPTORS

SHORT, LONG = range(256 * KiB), range(256 * KiB, 1 << 62)


class Target(NamedTuple):
    at_most: float = 0  # times the other's value
    at_least: float = 0  # times the other's speed; with neither, no slower within the spread
    aim: float = 0


class Row(NamedTuple):
    mine: Figure
    other: Figure
    target: Target

    def speedup(self) -> float:
        return self.mine.speed() / self.other.speed()

    def ratio(self) -> float:
        return self.mine.median / self.other.median if self.target.at_most else self.speedup()

    def verdict(self) -> str:
        if self.target.at_most:
            return "met" if self.ratio() <= self.target.at_most else "MISSED"
        if self.ratio() >= (self.target.at_least or 1):
            return "met"
        overlap = self.mine.low <= self.other.high and self.other.low <= self.mine.high
        return "level" if overlap and not self.target.at_least else "MISSED"


def versus(
    figures: list[Figure], against: str | Json | int, target: Target, **wanted: object
) -> Iterator[Row]:
    """Sets each wanted figure against a bound, or the fastest at the same work that has the label
    or the fields. By default the first is memtug's, and both are of two ranks on malloc memory."""
    usual: Json = dict(ranks=2, memory="malloc")
    for mine in select(figures, **usual | dict(label="memtug") | wanted):
        if isinstance(against, int):
            bound = mine._replace(label="the bound", low=against, median=against, high=against)
            yield Row(mine, bound, target)
            continue
        fields = dict(label=against) if isinstance(against, str) else against
        same_work = usual | dict(suite=mine.suite, test=mine.test, size=mine.size)
        if others := select(figures, **same_work | fields):
            other = fastest(others)
            if (mine.unit, other.unit) == ("ns", "GB/s"):
                high, median, low = (other.size / v for v in (other.low, other.median, other.high))
                other = other._replace(unit="ns", low=low, median=median, high=high)
            yield Row(mine, other, target)


def of_limits(f: list[Figure]) -> Iterator[Row]:
    memcpy, copies = dict(test="bandwidth", label="mapped"), dict(label=("two-copy", "cma both"))
    yield from versus(f, dict(test="latency"), Target(at_most=1.25), test="fifo-latency")
    yield from versus(f, dict(test="rate"), Target(at_least=0.4), test="fifo-rate")
    yield from versus(f, memcpy, Target(at_most=1.1), suite="fifo", memory="shared")
    yield from versus(f, "line_ns", Target(at_most=1.4), suite="small", test="latency")
    yield from versus(f, "ring_M", Target(at_least=0.25), suite="small", test="rate")
    yield from versus(f, "two-copy", Target(at_least=0.8), test="bandwidth", size=SHORT)
    long = dict(test="bandwidth", size=LONG)
    yield from versus(f, copies, Target(at_least=0.85), **long)
    yield from versus(f, "mapped both", Target(at_least=0.85), **long, memory="shared")
    yield from versus(f, "wake_ns", Target(at_most=1.5), test="wake")
    yield from versus(f, 1, Target(at_most=1), test="CPU while idle")
    yield from versus(f, "memtug", Target(at_most=1.1), suite="scale", test="latency", ranks=256)
    yield from versus(f, 128, Target(at_most=1), test="shared memory", ranks=256)


def of_scale(f: list[Figure]) -> Iterator[Row]:
    """Each figure is set against the same test with fewer ranks, clients or messages."""
    f, any_job = select(f, suite="scale"), range(1 << 20)
    bounds = {"descriptors a rank": SCALE_DESCRIPTORS, "addresses a rank": SCALE_ADDRESSES // MiB}
    for test, bound in bounds.items():
        yield from versus(f, bound, Target(at_most=1), test=test, ranks=any_job)
    # Matching is linear if a message costs about the same among eight times as many.
    most = {"all-to-all": 2, "server's": 1, "memory for unexpected": 1.25, "matching": 1.5}
    for words, ratio in most.items():
        for mine in (each for each in select(f, label="memtug") if words in each.test):
            others = (each for each in select(f, test=mine.test) if each.label != "memtug")
            yield from (Row(mine, other, Target(at_most=ratio)) for other in others)


def of_collectives(f: list[Figure]) -> Iterator[Row]:
    mpi, long = dict(family="Open MPI"), dict(test="allreduce", size=4 * MiB)
    yield from versus(f, mpi, Target(at_least=1.8), test="barrier")
    yield from versus(f, mpi, Target(at_least=1.8), test="allreduce", size=8)
    yield from versus(f, mpi, Target(at_least=1.5), **long)
    yield from versus(f, mpi, Target(at_least=2.5), **long, memory="shared")


def of_conduits(f: list[Figure]) -> Iterator[Row]:
    """fi_pingpong gives means, so they are compared with means."""
    both = ("conduit", "spinning-conduit")
    yield from versus(f, "pingpong", Target(at_most=1.15), label=both, test="latency, mean")
    yield from versus(f, "pingpong", Target(at_least=0.9), label="conduit", test="bandwidth, mean")
    yield from versus(f, "memtug", Target(at_most=1.1), label="idle-conduit", test="latency")


def of_provider(f: list[Figure]) -> Iterator[Row]:
    small, bulk = dict(label="provider", suite="small"), dict(label="provider", test="bandwidth")
    yield from versus(f, "vader", Target(at_most=0.8), **small, test="latency")
    yield from versus(f, "vader", Target(at_least=1.3), **small, test="rate")
    yield from versus(f, "vader", Target(at_least=1.4), **bulk, size=LONG)
    yield from versus(f, "vader", Target(), **bulk, size=SHORT)
    yield from versus(f, "vader", Target(), label="provider", suite="latency")


def of_instructions(f: list[Figure]) -> Iterator[Row]:
    yield from versus(f, "cma", Target(at_most=0.4), label="device", test="get", size=4 * KiB)


def peer_target(mine: Figure) -> Target:
    if mine.label != "memtug":
        return Target()
    if mine.suite == "small":
        return Target(at_least=2, aim=5) if mine.test == "rate" else Target(at_least=1.1, aim=1.3)
    if mine.test != "bandwidth" or mine.size in SHORT:
        return Target(aim=1.5)
    shared = mine.memory == "shared"
    return Target(at_least=1.6, aim=2.5) if shared else Target(at_least=1.1, aim=1.4)


def of_peers(figures: list[Figure]) -> Iterator[Row]:
    """A peer may use its own allocator only where memtug does: some programs have only malloc."""
    peers = [each for each in figures if each.family]
    ours = select(figures, label=("memtug", "module", "device", "copy"))
    ours.sort(key=lambda f: (f.label != "memtug", f.label, f.memory))
    for mine in sorted(ours, key=lambda f: (f.suite != "small", f.suite, f.test)):
        same_work: Json = dict(suite=mine.suite, test=mine.test, ranks=mine.ranks, size=mine.size)
        if others := select(peers, **same_work, memory=("malloc", mine.memory)):
            yield Row(mine, fastest(others), peer_target(mine))
