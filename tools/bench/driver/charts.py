# SPDX-License-Identifier: BSD-2-Clause
"""Draws each sweep of sizes with gnuplot. A peer's line is its best setting at each size."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import Iterator

from . import Json, grouped, say
from .figures import Figure, fastest, figures_of, select
from .tables import size_text

# A line's title, the arguments of select() that give its figures, and its style.
LINES: list[tuple[str, Json, str]] = [
    ("memtug", dict(label="memtug", memory="malloc"), "'#d55e00' lw 2.5"),
    ("memtug, shared", dict(label="memtug", memory="shared"), "'#e69f00' lw 2.5"),
    ("memtug, module", dict(label="module"), "'#000000' lw 2.5"),
    ("memtug, device", dict(label="device"), "'#000000' dt 3"),
    ("Open MPI on memtug", dict(label="provider"), "'#cc79a7' lw 1.5"),
    ("UCX", dict(family="UCX"), "'#0072b2' lw 1.5"),
    ("Open MPI", dict(family="Open MPI"), "'#009e73' lw 1.5"),
    ("libfabric shm", dict(family="libfabric"), "'#56b4e9' lw 1.5"),
    ("no library, malloc", dict(label=("cma both", "two-copy")), "'#777777' dt 2"),
    ("no library, shared", dict(label="mapped both"), "'#777777' dt 4"),
]

PREAMBLE = """\
set terminal svg name 'memtug_bench' size 860,400 font 'sans-serif,12' background 'white' noenhanced
set key outside right top Left reverse; set grid lc rgb '#dddddd' dt 1
set logscale x 2; set xlabel 'bytes'; unset mxtics"""


def chart(figures: list[Figure], sizes: list[int]) -> Iterator[str]:
    test, unit = figures[0].test, figures[0].unit
    lines = {
        f"'-' with yerrorlines pt 7 ps 0.3 lc rgb {style} title '{title}'": points
        for title, wanted, style in LINES
        if (points := select(figures, **wanted))
    }
    tics = (f"'{re.sub(' |i?B', '', size_text(size))}' {size}" for size in sizes)
    linear, logarithmic = "unset logscale y; set yrange [0:*]", "set yrange [*:*]; set logscale y"
    yield f"set output '{re.sub('[^a-z]+', '-', test)}.svg'"
    yield f"set title '{test}'; set ylabel '{unit}'; {linear if unit == 'GB/s' else logarithmic}"
    yield f"set xrange [{sizes[0] / 1.5}:{sizes[-1] * 1.5}]; set xtics ({', '.join(tics)})"
    yield f"plot {', '.join(lines)}"
    for points in lines.values():
        for best in map(fastest, grouped(points, lambda each: each.size)):
            yield f"{best.size} {best.median} {best.low} {best.high}"
        yield "e"


def draw(run: Json, folder: Path) -> None:
    """An earlier run's charts go first, so that none can pass for this one's."""
    for old in folder.glob("*.svg"):
        if b"<title>memtug_bench</title>" in old.read_bytes():
            old.unlink()
    if not shutil.which("gnuplot"):
        return say("gnuplot is not installed, so there are no charts")
    script = [PREAMBLE]
    for sweep in grouped(figures_of(run), lambda each: (each.suite, each.test)):
        sizes = sorted({each.size for each in sweep})
        if sweep[0].suite != "guest" and len(sizes) > 2:
            script += chart(sweep, sizes)
    subprocess.run(["gnuplot"], input="\n".join(script) + "\n", text=True, cwd=folder, check=True)
