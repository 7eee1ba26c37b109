# SPDX-License-Identifier: BSD-2-Clause
"""The program behind "make bench". Add a peer to contenders.py, a row to suites.py, and a target
to targets.py. This module has what all the others need."""

import argparse
import itertools
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable, Iterable, TypeVar

T = TypeVar("T")
# An object of results.json. A result is a line of "memtug bench --json", with its suite and label,
# and under "against" the name of its "peer". That of a failed job has "failed" and no figure.
Json = dict[str, Any]

KiB, MiB = 1 << 10, 1 << 20
TOP = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("MEMTUG_BUILD") or TOP / "build").resolve()
MEMTUG = f"{BUILD}/bin/memtug"
CPUS = sorted(os.sched_getaffinity(0))
# The CPUs have moved if a cache line's crossing time, line_ns, has changed by this factor.
LINE_NS_FACTOR = 1.6
HAS_MODULE = os.access("/dev/memtug", os.R_OK | os.W_OK)


class Options(argparse.Namespace):
    only: list[str]
    pattern: str
    tests: str
    peers: str
    out: Path
    no_guest: bool
    quick: bool
    rounds: int
    samples: int
    line_ns: int
    conda: str = ""  # the prefix of conda-forge's peers, if they are used
    isolated: bool = False  # whether the run has a network namespace of its own


def say(message: str, end: str = "\n") -> None:
    print(message, end=end, file=sys.stderr, flush=True)


def output_of(*command: str) -> str:
    """What the command prints, or nothing if it is missing or fails."""
    done = subprocess.run(["env", *command], capture_output=True, text=True)
    return "" if done.returncode else done.stdout.strip()


def grouped(items: Iterable[T], key: Callable[[T], Any]) -> list[list[T]]:
    return [list(group) for _, group in itertools.groupby(sorted(items, key=key), key)]
