# SPDX-License-Identifier: BSD-2-Clause
"""Draws each suite's ratios against size with gnuplot. Unlike times, they are comparable from one
size to the next even if the CPUs moved in between."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import Iterator

from . import Json, grouped, say
from .rows import Row, against_fastest, rows_of, select
from .tables import size_text, work_text

SUITES = ["messages", "regions", "strided", "collectives"]
COLOURS = ["d55e00", "0072b2", "009e73", "cc79a7", "e69f00", "56b4e9", "000000"]

PREAMBLE = """\
set terminal svg name 'memtug_bench' size 860,400 font 'sans-serif,12' background 'white' noenhanced
set key outside right top Left reverse; set grid lc rgb '#dddddd' dt 1
set logscale xy 2; set xlabel 'bytes'; set ylabel 'speed over the fastest peer'; unset mxtics
set arrow from graph 0, first 1 to graph 1, first 1 nohead"""


def chart(rows: list[Row]) -> Iterator[str]:
    """A test has one colour, and its line for shared memory is dashed."""
    sizes, tests = sorted({row.size for row in rows}), sorted({row.test for row in rows})
    lines = grouped(rows, lambda row: (row.memory, row.test))
    tics = (f"'{re.sub(' |i?B', '', size_text(size))}' {size}" for size in sizes)
    ratios = [1, *(row.ratio for row in rows)]
    yield f"set output '{rows[0].suite}.svg'; set yrange [{min(ratios) / 1.2}:{max(ratios) * 1.2}]"
    yield f"set xrange [{sizes[0] / 1.5}:{sizes[-1] * 1.5}]; set xtics ({', '.join(tics)})"
    yield "plot " + ", ".join(
        f"'-' with linespoints pt 7 ps 0.3 lw 2 dt {1 + (row.memory == 'shared')} "
        f"lc rgb '#{COLOURS[tests.index(row.test) % len(COLOURS)]}' "
        f"title '{work_text(row._replace(size=0))}'"
        for row, *_ in lines
    )
    for line in lines:
        yield from (f"{row.size} {row.ratio}" for row in line)
        yield "e"


def draw(run: Json, folder: Path) -> None:
    """An earlier run's charts go first, so that none can pass for this one's."""
    for old in folder.glob("*.svg"):
        if b"<title>memtug_bench</title>" in old.read_bytes():
            old.unlink()
    if not shutil.which("gnuplot"):
        return say("gnuplot is not installed, so there are no charts")
    rows = against_fastest(select(rows_of(run), suite=SUITES, label=""))
    script = [PREAMBLE]
    for suite in grouped((row for row in rows if row.against and row.size), lambda row: row.suite):
        script += chart(suite)
    subprocess.run(["gnuplot"], input="\n".join(script) + "\n", text=True, cwd=folder, check=True)
