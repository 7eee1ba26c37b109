# SPDX-License-Identifier: BSD-2-Clause
"""The report's sections, as lines of Markdown that also read well on a terminal."""

import math
from statistics import median
from typing import Callable, Iterable, Iterator

from . import LINE_NS_FACTOR, Json, KiB, MiB, grouped, targets
from .figures import Figure, figures_of, select
from .targets import Row, Target


def fixed(value: float, places: int = 0) -> str:
    """Rounds halves up, where format() would round them to even."""
    return f"{math.floor(value * 10**places + 0.5) / 10**places:.{places}f}"


def size_text(size: int) -> str:
    scale, unit = (MiB, "MiB") if size >= MiB else (KiB, "KiB") if size >= KiB else (1, "B")
    return f"{size / scale:g} {unit}"


def span(values: list[int], text: Callable[[int], str] = str) -> str:
    return " to ".join(map(text, sorted({min(values), max(values)})))


def figure_text(figure: Figure) -> str:
    """To three significant digits."""
    scale, unit = 1.0, figure.unit
    if unit == "ns" and figure.median >= 1e3:
        scale, unit = (1e3, "µs") if figure.median < 1e6 else (1e6, "ms")
    rounded = float(f"{figure.median / scale:.3g}")
    places = max(2 - math.floor(math.log10(rounded)), 0) if rounded > 0 else 0
    low, middle, high = (fixed(v / scale, places) for v in (figure.low, figure.median, figure.high))
    return f"{middle} {unit}" if figure.low == figure.high else f"{middle} {unit} ({low}–{high})"


def has_size(figure: Figure) -> bool:
    return figure.size > 0 and figure.suite not in ("startup", "wake") and figure.unit != "MiB"


def work_text(*figures: Figure) -> str:
    """Names the work of figures that differ only in size, or in ranks."""
    first = figures[0]
    words = [first.test]
    if has_size(first):
        words.append(span([each.size for each in figures], size_text))
    if first.ranks != 2 and first.ranks == figures[-1].ranks:
        words.append(f"{first.ranks} ranks")
    if first.memory == "shared":
        words.append("shared")
    if first.label in ("module", "device", "copy") or first.label.endswith("conduit"):
        words.append(first.label)
    return ", ".join(words)


def target_text(t: Target) -> str:
    text = f"≤ {t.at_most}" if t.at_most else f"≥ {t.at_least}" if t.at_least else "no slower"
    return f"{text}, aim {t.aim}" if t.aim else text


def table(heading: list[str], rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(heading, *rows)]
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in [heading, *rows]]
    return [lines[0], f"|{'|'.join('-' * (w + 2) for w in widths)}|", *lines[1:]] if rows else []


def ratios(rows: Iterable[Row], judged: bool = True) -> list[str]:
    """Without targets, every ratio is one of speeds."""
    lines = []
    for row in rows:
        name = row.other.label + (", shared" if row.other.memory == "shared" else "")
        cells = [work_text(row.mine), figure_text(row.mine), name, figure_text(row.other)]
        verdict = [fixed(row.ratio(), 2), target_text(row.target), row.verdict()]
        lines.append(cells + (verdict if judged else [fixed(row.speedup(), 2)]))
    return table(["Test", "memtug", "Against", "", "Ratio"] + ["Target", ""] * judged, lines)


def ranges(rows: list[Row], judged: bool = True) -> list[str]:
    """One line for all sizes of a test."""

    def key(f: Figure) -> tuple[object, ...]:
        return f.test, f.label, f.memory, f.suite, f.ranks if has_size(f) else 0

    lines = []
    for test in grouped(rows, lambda row: key(row.mine)):
        values, verdicts = [row.ratio() for row in test], [row.verdict() for row in test]
        cells = [fixed(value, 2) for value in (min(values), median(values), max(values))]
        counts = [str(len(test)), str(verdicts.count("level")), str(verdicts.count("MISSED"))]
        cells = cells + counts if judged else [" to ".join(dict.fromkeys([cells[0], cells[2]]))]
        lines.append([work_text(*(row.mine for row in test)), *cells])
    heading = ["Lowest ratio", "Median", "Highest", "Rows", "Level", "Missed"]
    return table(["Test", *(heading if judged else ["Ratio"])], lines)


def instruction_counts(guest: list[Figure]) -> list[str]:
    paths, lines = ["mapped", "device", "cma"], []
    for work in grouped(guest, lambda each: (each.test, each.size)):
        counts = [fixed(each.median) for path in paths for each in select(work, label=path)]
        lines.append([f"{work[0].test}, {size_text(work[0].size)}", *counts])
    return table(["Instructions", *paths], lines)


def placements(results: list[Json]) -> Iterator[str]:
    """Suites that ran with the CPUs about equally far apart share a line."""
    suites = grouped((r for r in results if "line_ns" in r), lambda r: r["suite"])
    times = {s[0]["suite"]: [int(ns + 0.5) for r in s for ns in r["line_ns"]] for s in suites}
    nearest = min((median(ns) for ns in times.values()), default=0.0)
    groups = grouped(times, lambda name: round(math.log2(median(times[name]) / nearest) / 1.5))
    for names in groups:
        every = [ns for name in names for ns in times[name]]
        text = f"{fixed(median(every))} ns ({span(every)})"
        text += f" for: {', '.join(names)}" if len(groups) > 1 else ""
        yield f"- A cache line crossed between the CPUs in {text}."
    # Wider than --line-ns lets through, so the suite took the CPUs as they came.
    widest = LINE_NS_FACTOR**2
    if moved := ", ".join(name for name, ns in times.items() if max(ns) > min(ns) * widest + 1):
        yield f"- **The CPUs moved during: {moved}.** Those ratios may compare unlike conditions."


def setup(run: Json) -> Iterator[str]:
    m, timed = run["machine"], [r for r in run["results"] if r["suite"] != "guest"]
    under = f" under {m['hypervisor']}" if m["hypervisor"] else ""
    yield f"- {m['cpu']}, {m['cpus']} CPUs{under}; Linux {m['kernel']}; {m['compiler']}."
    huge = f"transparent huge pages: {m['thp']}; reserved ones: {m['huge_pages']}"
    yield f"- Pages of {size_text(int(m['page']))}; {huge}."
    yield from placements(timed)
    if rounds := [len({r["round"] for r in s}) for s in grouped(timed, lambda r: r["suite"])]:
        text = f"{span(rounds)}, of {m['samples']} samples"
        yield f"- Rounds: {text}. A figure is their median, with their quartiles in brackets."
    for source in grouped((each.split(": ") for each in run["versions"]), lambda pair: pair[0]):
        yield f"- Libraries, {source[0][0]}: {', '.join(library for _, library in source)}."


def sections(run: Json) -> Iterator[tuple[str, str, list[str]]]:
    """Each one's name, title and lines. Those with no title are only for a page of the manual."""
    figures = list(figures_of(run))
    guest, peers = select(figures, suite="guest"), list(targets.of_peers(figures))
    main = [row for row in peers if row.target.at_least]
    rest = [row for row in peers if not row.target.at_least]
    losses = [row for row in rest if row.verdict() == "MISSED"]
    groups, conduits = [*targets.of_collectives(figures)], [*targets.of_conduits(figures)]
    provider = list(targets.of_provider(figures))
    counts, judged = instruction_counts(guest), ratios(targets.of_instructions(guest))
    failed = [r for r in run["results"] if "failed" in r]
    yield "setup", "The run", list(setup(run))
    yield "rest", "Every other row, against the fastest peer", ratios(rest)
    yield "limits", "Against the machine's limits", ratios(targets.of_limits(figures))
    yield "collectives", "Collectives, against Open MPI", ratios(groups)
    yield "scale", "At scale", ratios(targets.of_scale(figures))
    yield "conduits", "Conduits", ratios(conduits)
    yield "provider", "Open MPI on memtug, against its own transport", ratios(provider)
    title = "The module, in instructions of an emulated guest: not times"
    yield "instructions", title, [*counts, "", *judged] if judged else counts
    yield "peers", "Against the fastest peer", ratios(main)
    yield "ranges", "The other rows in short", ranges(rest)
    yield "losses", "The rows that memtug loses", ratios(losses)
    title = "Jobs that failed, so that their rows are missing or flatter memtug"
    lines = {f"- {r['contender']}, in {r['suite']}: {r['failed']}" for r in failed}
    yield "failures", title, sorted(lines)
    names = [[each["name"], each["description"]] for each in run["contenders"]]
    yield "contenders", "", table(["Name", "Is"], names)
    few = [row for row in main if row.mine.size in (8, 256 * KiB, MiB, 64 * MiB)]
    yield "figures", "", ratios(few + groups, judged=False)
    yield "slower", "", ranges(losses, judged=False)
    mpi = [row for row in provider if row.mine.suite == "small" or row.mine.size == MiB]
    yield "layers", "", ratios(mpi + conduits, judged=False)
    yield "counts", "", counts
