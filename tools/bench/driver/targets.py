# SPDX-License-Identifier: BSD-2-Clause
"""The targets. Each is a ratio of memtug's speed to that of the fastest rival, for some rows."""

import re
from statistics import geometric_mean
from typing import NamedTuple

from . import Json, KiB
from .mpi_suites import MPIS, SUITES
from .rows import Row, against_fastest, select
from .suites import MPI

# The suites whose rivals are other libraries on the same node.
OF_PEERS = "messages regions strided collectives offsets wake crowd startup".split()
OFFSET_COST_MAX = 1.15
END = 1 << 62


class Target(NamedTuple):
    name: str
    reach: float
    aim: float  # 0 for none
    wanted: Json  # the arguments of select()
    by_mean: bool = False  # the geometric mean of the rows counts, and not the lowest

    def rows(self, rows: list[Row]) -> list[Row]:
        return [row for row in against_fastest(select(rows, **self.wanted)) if row.against]

    def ratio(self, rows: list[Row]) -> float:
        ratios = [row.ratio for row in self.rows(rows)]
        return geometric_mean(ratios) if self.by_mean else min(ratios)

    def verdict(self, ratio: float) -> str:
        return "MISSED" if ratio < self.reach else "aim met" if ratio >= self.aim > 0 else "met"


def plain(suite: str, test: str | list[str], **more: object) -> Json:
    """memtug at its defaults, with no module, on malloc memory."""
    return dict(suite=suite, test=test, label="", memory="malloc") | more


def collective(name: str, test: str, reach: float) -> Target:
    wanted = plain("collectives", test, size=range(4 * KiB, END))
    return Target(f"{name} from 4 KiB, geometric mean", reach, 2.5, wanted, by_mean=True)


def scale(words: str, at_most: float, test: str) -> Target:
    return Target(words, 1 / at_most, 0, dict(suite="scale", test=re.compile(test)))


def under_exec(name: str) -> list[Target]:
    """Those for every MPI, against its own defaults."""

    def one_node(words: str, test: str, reach: float) -> Target:
        wanted = dict(suite="mpi", label=name, test=test)
        return Target(f"{name}: {words}", reach, 2.5, wanted, by_mean=True)

    rows, added = dict(label=name, test=re.compile("(?!time added)")), re.compile("time added")
    return [
        Target(f"{name}: every row, on one node", 0.95, 1.2, rows | dict(suite=SUITES[::2])),
        Target(f"{name}: every row, on two nodes", 0.95, 1.2, rows | dict(suite=SUITES[1::2])),
        one_node("barrier", "barrier", 1.8),
        one_node("broadcast, geometric mean", "bcast", 1.3),
        one_node("allreduce, geometric mean", "allreduce", 1.6),
        one_node("alltoall, geometric mean", "alltoall", 1.15),
        Target(f"{name}: 50 ms over the time added to a job", 1, 0, dict(label=name, test=added)),
    ]


LONG = range(256 * KiB, END)
EVERY_ROW = Target("Every row, size and offset", 0.95, 1.5, dict(suite=OF_PEERS))
WINDOWS = dict(suite="regions", memory="shared", size=range(4 * KiB + 1), against=MPI.split())
WINDOWS["test"] = ["get", "put", "get-rate", "put-rate"]

# fmt: off
MAIN = [
    EVERY_ROW,
    Target("8-byte latency", 1.15, 1.3, plain("messages", "latency", size=8)),
    Target("8-byte rate", 2, 5, plain("messages", "rate", size=8)),
    Target("Messages from 256 KiB, as a stream", 1.25, 1.5,
           plain("messages", "bandwidth", size=LONG)),
    Target("Messages from 256 KiB, as a ping-pong", 1.25, 1.5,
           plain("messages", "latency", size=LONG)),
    collective("Broadcast", "bcast", 1.5),
    collective("Allreduce", "allreduce", 1.7),
    collective("Alltoall", "alltoall", 1.15),
    Target("Get and put to 4 KiB, against MPI_Win_allocate", 1.3, 2, WINDOWS),
    Target("Strided put", 1, 2, dict(suite="strided", test="strided-put")),
    Target("Strided send", 1, 2, dict(suite="strided", test="strided-send")),
    Target("Conduit latency, against fi_pingpong", 0.9, 1, dict(against="pingpong", size=8)),
    Target("Conduit bandwidth, against fi_pingpong", 0.9, 1, dict(against="pingpong", size=LONG)),
]

COMPONENTS: Json = dict(suite="mpi", label="ompi-sys")
EXEC = [
    Target("ompi-sys: 8-byte latency", 1.3, 1.6, COMPONENTS | dict(test="latency", size=8)),
    Target("ompi-sys: 8-byte rate", 1.5, 3, COMPONENTS | dict(test="rate", size=8)),
    Target("ompi-sys: messages from 256 KiB, one way", 1.3, 1.6,
           COMPONENTS | dict(test=["latency", "bandwidth"], size=LONG)),
    Target("ompi-sys: LAMMPS", 1.15, 1.3,
           COMPONENTS | dict(suite="mpi-apps", test=re.compile("LAMMPS"))),
    *(target for name in MPIS for target in under_exec(name)),
]

OTHERS = [
    Target("Conduits, against libfabric alone", 0.9, 1, dict(against="tcp")),
    Target("Latency with an idle conduit", 1 / 1.1, 0, dict(label="idle conduit")),
    Target("Barrier, and allreduce of 8 B", 1.8, 0,
           plain("collectives", ["barrier", "allreduce"], size=[0, 8])),
    Target("Messages from 256 KiB, shared", 1.6, 2.5,
           plain("messages", "bandwidth", size=LONG, memory="shared")),
    Target("Active messages, against a cache line", 1 / 1.25, 0, plain("limits", "fifo-latency")),
    Target("Tagged messages, against a cache line", 1 / 1.4, 0, plain("limits", "latency")),
    Target("Active messages, against a bare ring", 0.4, 0, plain("limits", "fifo-rate")),
    Target("Tagged messages, against a bare ring", 0.25, 0, plain("limits", "rate")),
    Target("Bandwidth, against bare copies", 0.85, 0, dict(suite="limits", test="bandwidth")),
    Target("Waking, against a futex", 1 / 1.5, 0, plain("limits", "wake")),
    scale("Latency among idle ranks", 1.1, "latency"),
    scale("A message among eight times the ranks", 2, "CPU time a message"),
    scale("A server after many clients", 1, "server's"),
    scale("Unexpected messages, against their limit", 1.25, "memory for unexpected messages"),
    scale("Matching among eight times the messages", 1.5, "matching"),
    Target("Publishing 8 MiB, against 64 B", 1 / 1.2, 0, dict(against="64 bytes")),
    Target("Publishing, against iceoryx", 1.2, 0, dict(against="iceoryx")),
    Target("Killing publishers and subscribers", 1, 0, dict(suite="pubsub", unit="faults")),
    Target("A get of 4 KiB by the module, against cma", 2.5, 0,
           dict(suite="guest", label="device", test="get", size=4 * KiB)),
]
# fmt: on
