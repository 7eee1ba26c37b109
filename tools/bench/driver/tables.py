# SPDX-License-Identifier: BSD-2-Clause
"""The report's sections, as lines of Markdown that also read well on a terminal."""

import math
import re
from statistics import geometric_mean
from typing import Callable, Iterator

from . import LINE_NS_FACTOR, Json, KiB, MiB, grouped, targets
from .mpi_suites import MPIS, SUITES
from .rows import Row, against_fastest, rows_of, select

# The test, size and memory of the rows that performance.md shows. The README has the named ones.
CHOSEN = {
    ("latency", 8, "malloc"): "8-byte tagged message, one way",
    ("latency", MiB, "malloc"): "",
    ("rate", 8, "malloc"): "8-byte tagged messages a second",
    ("bandwidth", MiB, "malloc"): "Stream of 1 MiB messages",
    ("bandwidth", MiB, "shared"): "The same from memtug's allocator",
    ("get", 8, "malloc"): "",
    ("get-polled", 8, "malloc"): "",
    ("get", 8, "shared"): "8-byte get from memtug's allocator",
    ("put-rate", 8, "malloc"): "",
    ("strided-send", 8, "malloc"): "",
    ("barrier", 0, "malloc"): "",
    ("bcast", MiB, "malloc"): "Broadcast of 1 MiB",
    ("allreduce", MiB, "malloc"): "Allreduce of 1 MiB",
    ("alltoall", MiB, "malloc"): "",
}


def fixed(value: float, places: int = 0) -> str:
    """Rounds halves up, where format() would round them to even."""
    return f"{math.floor(value * 10**places + 0.5) / 10**places:.{places}f}"


def size_text(size: int) -> str:
    scale, unit = (MiB, "MiB") if size >= MiB else (KiB, "KiB") if size >= KiB else (1, "B")
    return f"{size / scale:g} {unit}"


def span(values: list[int], text: Callable[[int], str] = str) -> str:
    return " to ".join(map(text, sorted({min(values), max(values)})))


def figure_text(value: float, unit: str) -> str:
    """To three significant digits."""
    if unit == "ns" and value >= 999.5:
        value, unit = (value / 1e3, "µs") if value < 999_500 else (value / 1e6, "ms")
    rounded = float(f"{value:.3g}")
    places = max(2 - math.floor(math.log10(rounded)), 0) if rounded > 0 else 0
    return f"{fixed(value, 0 if unit in ('open', 'faults') else places)} {unit}"


def line_text(*rows: Row) -> str:
    """The time of a cache line's crossing, or its range if the CPUs moved."""
    times = sorted(round(ns) for row in rows for ns in row.line_ns)
    if not times:
        return ""
    moved = times[-1] > times[0] * LINE_NS_FACTOR
    return f"{span(times) if moved else times[len(times) // 2]} ns"


def work_text(*rows: Row) -> str:
    """Names the work of rows that differ only in size."""
    first = rows[0]
    words = [first.test]
    if first.size and first.unit not in ("KiB", "%") and first.test != "startup":
        words.append(span([each.size for each in rows], size_text))
    if first.ranks > 2:
        words.append(f"{first.ranks} ranks")
    if first.memory == "shared":
        words.append("shared")
    if first.offsets:
        words.append("at offsets" if rows[1:] else "at +{} and +{}".format(*first.offsets))
    return ", ".join(filter(None, [*words, first.label]))


def table(heading: list[str], rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(heading, *rows)]
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in [heading, *rows]]
    return [lines[0], f"|{'|'.join('-' * (w + 2) for w in widths)}|", *lines[1:]] if rows else []


def ratios(rows: list[Row]) -> list[str]:
    def cells(row: Row) -> list[str]:
        rival = [row.against, figure_text(row.other, row.unit), fixed(row.ratio, 2)]
        mine = [work_text(row), figure_text(row.mine, row.unit)]
        return [*mine, *(rival if row.against else ["", "", ""]), line_text(row)]

    return table(["Test", "memtug", "Against", "", "Ratio", "Line"], list(map(cells, rows)))


def ranges(rows: list[Row]) -> list[str]:
    """One line for all sizes and offsets of a test."""
    lines = []
    for test in grouped(rows, lambda r: (r.test, r.label, r.memory, r.ranks, bool(r.offsets))):
        ends = (fixed(pick(row.ratio for row in test), 2) for pick in (min, max))
        lines.append([work_text(*test), " to ".join(dict.fromkeys(ends))])
    return table(["Test", "Ratio"], lines)


def offset_costs(rows: list[Row]) -> list[Row]:
    """The dearest offsets of each piece of work, by the median of the runs beside each peer."""
    runs = grouped((row for row in rows if row.offsets), Row.work)
    middle = [sorted(each, key=lambda r: r.offset_cost)[(len(each) - 1) // 2] for each in runs]
    works = grouped(middle, lambda row: (row.memory, row.test, row.size))
    return [max(each, key=lambda row: row.offset_cost) for each in works]


def cost_text(cost: float) -> str:
    return f"{fixed((cost - 1) * 100)}%"


def offset_table(costs: list[Row]) -> list[str]:
    lines = [[work_text(row), cost_text(row.offset_cost), line_text(row)] for row in costs]
    return table(["Test, with the offsets of source and destination", "Cost", "Line"], lines)


def verdicts(wanted: list[targets.Target], rows: list[Row], costs: list[Row]) -> list[str]:
    lines = []
    for target in wanted:
        bounds = [f"{target.reach:.3g}", f"{target.aim:g}" if target.aim else ""]
        if not (judged := target.rows(rows)):
            lines.append([target.name, *bounds, "", "not measured", "", ""])
            continue
        ratio, worst = target.ratio(rows), min(judged, key=lambda row: row.ratio)
        below = f"{sum(row.ratio < target.reach for row in judged)} of {len(judged)}"
        verdict = [fixed(ratio, 2), target.verdict(ratio)]
        lines.append([target.name, *bounds, *verdict, below, work_text(worst)])
    if costs:
        worst, most = max(costs, key=lambda row: row.offset_cost), targets.OFFSET_COST_MAX
        above = sum(row.offset_cost > most for row in costs)
        verdict = [cost_text(worst.offset_cost), "MISSED" if above else "met"]
        counts = [f"{above} of {len(costs)}", work_text(worst)]
        lines.append(["The cost of the worst offset", cost_text(most), "", *verdict, *counts])
    return table(["Target", "Reach", "Aim", "Ratio", "", "Rows short", "Worst row"], lines)


def mpi_figures(best: list[Row]) -> list[str]:
    """A column for each MPI. A cell that covers several rows has their geometric mean."""

    def mean(rows: list[Row]) -> str:
        return fixed(geometric_mean(row.ratio for row in rows), 2)

    def short(rows: list[Row]) -> str:
        ratios = [row.ratio for row in rows]
        count = sum(ratio < targets.EVERY_ROW.reach for ratio in ratios)
        return f"{count} of {len(ratios)}, down to {fixed(min(ratios), 2)}" if count else "none"

    def longest(rows: list[Row]) -> str:
        return figure_text(max(row.mine for row in rows), "ns")

    work, one_way = re.compile("(?!time added)"), ["latency", "bandwidth"]
    collectives = "barrier", "bcast", "allreduce", "alltoall"
    figures: list[tuple[str, Callable[[list[Row]], str], Json]] = [
        ("latency, 8 B", mean, dict(suite="mpi", test="latency", size=8)),
        ("rate, 8 B", mean, dict(suite="mpi", test="rate", size=8)),
        ("messages from 256 KiB", mean, dict(suite="mpi", test=one_way, size=targets.LONG)),
        *((test, mean, dict(suite="mpi", test=test)) for test in collectives),
        ("LAMMPS", mean, dict(suite="mpi-apps", test=re.compile("LAMMPS"))),
        ("HPC Challenge", mean, dict(suite="mpi-apps", test=re.compile("HPCC"))),
        ("all rows on two nodes", mean, dict(suite=SUITES[1::2], test=work)),
        ("rows below 0.95, one node", short, dict(suite=SUITES[::2], test=work)),
        ("rows below 0.95, two nodes", short, dict(suite=SUITES[1::2], test=work)),
        ("time added to a job", longest, dict(suite=SUITES, test=re.compile("time added"))),
    ]
    lines = []
    for name, cell, wanted in figures:
        columns = [select(best, label=mpi, **wanted) for mpi in MPIS]
        if any(columns):
            lines.append([name, *(cell(rows) if rows else "" for rows in columns)])
    return table(["Test", *MPIS], lines)


def instruction_counts(guest: list[Row]) -> list[str]:
    paths, lines = ["mapped", "device", "cma"], []
    for work in grouped(guest, lambda each: (each.test, each.size)):
        counts = [fixed(each.mine) for path in paths for each in select(work, label=path)]
        lines.append([f"{work[0].test}, {size_text(work[0].size)}", *counts])
    return table(["Instructions", *paths], lines)


def machine_text(m: Json) -> str:
    return f"{m['cpu']}, {m['cpus']} CPUs" + (
        f" under {m['hypervisor']}" if m["hypervisor"] else ""
    )


def setup(run: Json) -> Iterator[str]:
    m = run["machine"]
    yield f"- {machine_text(m)}; Linux {m['kernel']}; {m['compiler']}."
    huge = f"transparent huge pages: {m['thp']}; reserved ones: {m['huge_pages']}"
    yield f"- Pages of {size_text(int(m['page']))}; {huge}."
    few = "; only the few sizes of `--quick`" if run["quick"] else ""
    yield f"- Rounds: {m['rounds']}; samples: {m['samples']}{few}."
    for source in grouped((each.split(": ") for each in run["versions"]), lambda pair: pair[0]):
        yield f"- Libraries, {source[0][0]}: {', '.join(library for _, library in source)}."


def headline(run: Json, chosen: list[Row]) -> list[str]:
    named = {CHOSEN[row.test, row.size, row.memory]: row for row in chosen if row.against}
    named.pop("", None)
    lines = [
        [name, figure_text(row.mine, row.unit), figure_text(row.other, row.unit)]
        for name, row in named.items()
    ]
    where = f"{machine_text(run['machine'])}, {line_text(*named.values())} apart"
    return table([where, "memtug", "Fastest peer"], lines)


def sections(run: Json) -> Iterator[tuple[str, str, list[str]]]:
    """Each one's name, title and lines. Those with no title are only for a page of the manual."""
    rows = rows_of(run)
    best, costs = against_fastest(rows), offset_costs(rows)
    peers = targets.EVERY_ROW.rows(rows)
    losses = [row for row in peers if row.ratio < targets.EVERY_ROW.reach]
    plain = select(best, suite=targets.OF_PEERS, label="", ranks=2, offsets=())
    chosen = [row for key in CHOSEN for row in plain if (row.test, row.size, row.memory) == key]
    layers = select(best, suite="conduit", size=[8, MiB], test=["latency", "rate"])
    failed = {f"- {r['contender']}: {r['failed']}" for r in run["results"] if "failed" in r}
    yield "setup", "The run", list(setup(run))
    yield (
        "contenders",
        "The rivals",
        table(["Name", "Is"], [[*c] for c in run["contenders"].items()]),
    )
    for suite in grouped(best, lambda row: row.suite):
        if suite[0].suite not in ("guest", "offsets"):
            yield suite[0].suite, f"Suite {suite[0].suite}", ratios(suite)
    for name in "scale", "pubsub":
        if not select(best, suite=name):
            yield name, "", []
    title = "The module, in instructions of an emulated guest: not times"
    yield "counts", title, instruction_counts(select(best, suite="guest"))
    yield "offsets", "The worst offset, against buffers on page boundaries", offset_table(costs)
    yield "losses", "The rows that memtug loses", ratios(losses)
    yield "mpi-targets", "Targets of memtug exec", verdicts(targets.EXEC, rows, [])
    yield "others", "Other targets", verdicts(targets.OTHERS, rows, [])
    yield "targets", "Targets", verdicts(targets.MAIN, rows, costs)
    yield "failures", "Jobs that failed, so that rows are missing or flatter memtug", sorted(failed)
    yield "figures", "", ratios(chosen)
    yield "headline", "", headline(run, chosen)
    yield "offset", "", offset_table(sorted(costs, key=lambda row: -row.offset_cost)[:1])
    yield "slower", "", ranges(losses) or ["There are none."] * bool(peers)
    yield "layers", "", ratios(layers)
    yield "mpi-figures", "", mpi_figures([row for row in best if row.against])
