# SPDX-License-Identifier: BSD-2-Clause
"""tools/bench/report, on made-up results."""

import json
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from driver import TOP, MiB

MACHINE = dict(cpu="Some CPU", cpus="2", hypervisor="", kernel="6.1", compiler="gcc", page="4096")
MACHINE |= dict(thp="never", huge_pages="0", samples="1")
PEERS = [
    dict(name="ucx", family="UCX", description="a peer"),
    dict(name="shm", family="libfabric", description="a peer"),
]


def rounds(suite, test, size, unit, who, *values, **more):
    name, _, memory = who.partition(":")
    same = dict(suite=suite, test=test, size=size, unit=unit, memory=memory or "malloc", **more)
    same |= {"contender": name, "as": name}
    return [dict(same, round=number, median=value) for number, value in enumerate(values)]


def latency(*arguments, **more):
    return rounds("small", "latency", 8, "ns", *arguments, **more)


def bandwidth(size, *arguments):
    return rounds("bandwidth", "bandwidth", size, "GB/s", *arguments)


class ReportTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.page = self.folder / "page.md"
        self.results = [
            *latency("memtug", 150, 900, 140),
            *latency("line_ns", 100),
            *latency("line_ns", 900, line_ns=[100, 100]),
            *latency("ucx", 180),
            *latency("shm", 400),
            *bandwidth(MiB, "memtug", 12),
            *bandwidth(MiB, "memtug:shared", 30),
            *bandwidth(MiB, "ucx", 10),
            *bandwidth(MiB, "ucx:shared", 20),
            *bandwidth(MiB, "cma both", 16),
            *bandwidth(MiB, "two-copy", 11),
            *bandwidth(64, "memtug", 1, 2, 3),
            *bandwidth(64, "shm", 0.8, 4, 5),
            *bandwidth(256, "memtug", 1, 2, 3),
            *bandwidth(256, "shm", 3.5, 4, 5),
        ]

    def report(self, *options, status=0):
        run = dict(machine=MACHINE, versions=[], contenders=PEERS, results=self.results)
        (self.folder / "results.json").write_text(json.dumps(run))
        command = [TOP / "tools/bench/report", *options, self.folder / "results.json"]
        done = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertNotIn("Traceback", done.stderr)
        return done.stdout

    def assert_row(self, text, cells):
        self.assertIn(f"| {cells} |", re.sub(" +", " ", text))

    def test_rows_are_judged_against_the_right_figure(self):
        text = self.report()
        for cells in [
            "latency, 8 B | 150 ns (145–525) | line_ns | 100 ns | 1.50 | ≤ 1.4 | MISSED",
            "ucx | 180 ns | 1.20 | ≥ 1.1, aim 1.3 | met",
            "12.0 GB/s | cma both | 16.0 GB/s | 0.75 | ≥ 0.85 | MISSED",
            "12.0 GB/s | ucx | 10.0 GB/s | 1.20 | ≥ 1.1, aim 1.4 | met",
            "30.0 GB/s | ucx, shared | 20.0 GB/s | 1.50 | ≥ 1.6, aim 2.5 | MISSED",
            "4.00 GB/s (2.40–4.50) | 0.50 | no slower, aim 1.5 | level",
            "4.00 GB/s (3.75–4.50) | 0.50 | no slower, aim 1.5 | MISSED",
        ]:
            self.assert_row(text, cells)
        self.assertIn("libfabric shm", (self.folder / "bandwidth.svg").read_text())

    def test_a_time_is_judged_against_a_bandwidth_as_a_time(self):
        self.results += rounds("fifo", "get", MiB, "ns", "memtug:shared", MiB / 8)
        self.results += rounds("fifo", "bandwidth", MiB, "GB/s", "mapped", 16)
        self.assert_row(self.report(), "131 µs | mapped | 65.5 µs | 2.00 | ≤ 1.1 | MISSED")

    def test_scale_is_judged_against_the_smaller_run(self):
        test = "time a message, first all-to-all"
        self.results += rounds("scale", test, 0, "ns", "memtug", 500, ranks=1024)
        self.results += rounds("scale", test, 0, "ns", "128 ranks", 200, ranks=128)
        self.results += rounds("scale", "addresses a rank", 0, "MiB", "memtug", 512, ranks=1024)
        text = self.report()
        self.assert_row(text, "500 ns | 128 ranks | 200 ns | 2.50 | ≤ 2 | MISSED")
        self.assert_row(text, "512 MiB | the bound | 2048 MiB | 0.25 | ≤ 1 | met")

    def test_a_suite_during_which_the_cpus_moved_is_named(self):
        self.assertNotIn("CPUs moved", self.report())
        for result in self.results:
            result["line_ns"] = [100, 150]
        self.results[-1]["line_ns"] = [100, 380]
        self.assertIn("The CPUs moved during: bandwidth.", self.report())

    def test_an_earlier_run_s_chart_goes_and_other_pictures_stay(self):
        (self.folder / "mine.svg").write_text("<svg/>")
        self.report()
        self.results = latency("memtug", 150)
        self.report()
        self.assertEqual([each.name for each in self.folder.glob("*.svg")], ["mine.svg"])

    def test_a_page_gets_its_tables_and_charts_and_keeps_its_text(self):
        kept = ["before", "<!-- peers -->", "<!-- end -->", "![A chart](art/bandwidth.svg)"]
        self.page.write_text("\n".join([*kept[:2], "stale", *kept[2:], ""]))
        self.report("--page", self.page)
        text = self.page.read_text()
        self.assert_row(text, "ucx | 180 ns | 1.20")
        self.assertEqual([line for line in text.splitlines() if line[0] != "|"], kept)
        self.assertIn("</svg>", (self.folder / "art/bandwidth.svg").read_text())

    def test_a_page_that_cannot_be_filled_is_left_alone(self):
        for end in "<!-- nothing -->\n<!-- end -->\n", "![A chart](rate.svg)\n":
            text = "<!-- peers -->\nstale\n<!-- end -->\n" + end
            self.page.write_text(text)
            self.report("--page", self.page, status=1)
            self.assertEqual(self.page.read_text(), text)

    def test_the_manual_names_sections_that_exist_and_have_no_targets(self):
        manual = (TOP / "Documentation/performance.md").read_text()
        self.page.write_text("".join(re.findall("(?m)^<!--.*\n", manual)))
        self.report("--page", self.page)
        self.assert_row(self.page.read_text(), "ucx | 180 ns | 1.20")
        self.assert_row(self.page.read_text(), "bandwidth, 256 B | 0.50")
        self.assertNotRegex(self.page.read_text(), "(?i)target|missed")
