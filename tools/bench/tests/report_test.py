# SPDX-License-Identifier: BSD-2-Clause
"""tools/bench/report, on made-up results."""

import json
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from driver import TOP, KiB, MiB
from driver.report import PAGES

MACHINE = dict(cpu="Some CPU", cpus="2", hypervisor="", kernel="6.1", compiler="gcc", page="4096")
MACHINE |= dict(thp="never", huge_pages="0", samples="1", rounds="1")


def result(suite, test, size, against, ratio, **more):
    """memtug takes 100 ns, and the peer 200 whatever the ratio of the paired samples."""
    work = dict(suite=suite, test=test, size=size, ranks=2, label="", line_ns=[110, 112])
    peer = dict(median=200, unit="ns") | more.pop("peer", {})
    return work | dict(median=100, unit="ns", against=against, ratio=ratio, peer=peer) | more


class ReportTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.page = self.folder / "page.md"
        self.results = [
            result("messages", "latency", 8, "ucx", 1.2),
            result("messages", "latency", 8, "shm", 3),
            result("messages", "latency", 64, "shm", 0.5),
            result("messages", "latency", 256, "shm", 0.9),
        ]

    def report(self, *options, status=0):
        run = dict(machine=MACHINE, versions=[], contenders={}, quick=False, results=self.results)
        (self.folder / "results.json").write_text(json.dumps(run))
        command = [TOP / "tools/bench/report", *options, self.folder / "results.json"]
        done = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertNotIn("Traceback", done.stderr)
        return done.stdout

    def assert_row(self, text, cells):
        self.assertIn(f"| {cells} |", re.sub(" +", " ", text))

    def test_a_row_has_the_paired_ratio_against_its_fastest_peer(self):
        text = self.report()
        self.assert_row(text, "latency, 8 B | 100 ns | ucx | 200 ns | 1.20 | 112 ns")
        self.assert_row(text, "8-byte latency | 1.15 | 1.3 | 1.20 | met | 0 of 1")
        self.assert_row(text, "0.95 | 1.5 | 0.50 | MISSED | 2 of 3 | latency, 64 B")
        self.assert_row(text, "8-byte rate | 2 | 5 | | not measured")

    def test_of_several_rounds_the_median_counts(self):
        self.results += [result("messages", "latency", 8, "ucx", ratio) for ratio in (1.4, 9)]
        self.assert_row(self.report(), "8-byte latency | 1.15 | 1.3 | 1.40 | aim met")

    def test_a_collective_is_judged_by_its_geometric_mean_from_4_kib(self):
        for size, ratio in (8, 0.1), (4 * KiB, 1), (MiB, 4):
            self.results.append(result("collectives", "bcast", size, "ompi", ratio))
        self.assert_row(
            self.report(), "Broadcast from 4 KiB, geometric mean | 1.5 | 2.5 | 2.00 | met"
        )

    def test_allocator_memory_is_judged_against_mpi_and_against_all(self):
        for peer, ratio in ("ompi", 1.5), ("ucx", 0.4):
            self.results.append(result("regions", "put", 8, peer, ratio, memory="shared"))
        text = self.report()
        self.assert_row(text, "1.3 | 2 | 1.50 | met")
        self.assert_row(text, "0.40 | MISSED | 3 of 4 | put, 8 B, shared")

    def test_a_peer_whose_owner_polls_is_no_rival_where_the_owner_computes(self):
        for peer, owner, ratio in ("shm", "polls", 0.2), ("ompi", "computes", 1.1):
            get = result("regions", "get", 8, peer, ratio, owner="computes", peer=dict(owner=owner))
            self.results.append(get)
        self.assert_row(self.report(), "get, 8 B | 100 ns | ompi | 200 ns | 1.10")

    def test_the_worst_offset_is_named(self):
        for offsets, cost in ([0, 0], 1), ([8, 0], 1.1), ([0, 16], 1.2):
            more = dict(offsets=offsets, offset_cost=cost)
            self.results.append(result("offsets", "bcast", MiB, "ompi", 2, **more))
        self.assert_row(
            self.report(), "15% | | 20% | MISSED | 1 of 1 | bcast, 1 MiB, at +0 and +16"
        )

    def test_a_rival_that_ran_apart_is_judged_by_its_figure(self):
        for test, unit in ("matching", "ns"), ("rate", "Mmsg/s"):
            self.results.append(result("scale", test, 0, "fewer", 0, unit=unit, line_ns=[100, 380]))
            del self.results[-1]["ratio"]
        text = self.report()
        self.assert_row(text, "matching | 100 ns | fewer | 200 ns | 2.00 | 100 to 380 ns")
        self.assert_row(text, "100 Mmsg/s | fewer | 200 Mmsg/s | 0.50")

    def test_an_earlier_run_s_chart_goes_and_other_pictures_stay(self):
        (self.folder / "mine.svg").write_text("<svg/>")
        self.report()
        self.results = []
        self.report()
        self.assertEqual([each.name for each in self.folder.glob("*.svg")], ["mine.svg"])

    def test_a_page_gets_its_tables_and_charts_and_keeps_its_text(self):
        kept = ["before", "<!-- figures -->", "<!-- end -->", "![A chart](art/messages.svg)"]
        self.page.write_text("\n".join([*kept[:2], "stale", *kept[2:], ""]))
        self.report("--page", self.page)
        text = self.page.read_text()
        self.assert_row(text, "ucx | 200 ns | 1.20")
        self.assertEqual([line for line in text.splitlines() if line[0] != "|"], kept)
        self.assertIn("</svg>", (self.folder / "art/messages.svg").read_text())

    def test_a_page_that_cannot_be_filled_is_left_alone(self):
        for end in "<!-- nothing -->\n<!-- end -->\n", "![A chart](regions.svg)\n":
            text = "<!-- figures -->\nstale\n<!-- end -->\n" + end
            self.page.write_text(text)
            self.report("--page", self.page, status=1)
            self.assertEqual(self.page.read_text(), text)

    def test_a_run_with_a_failed_job_fills_no_page(self):
        self.results.append(dict(suite="messages", contender="ucx", failed="latency"))
        self.page.write_text("<!-- figures -->\nstale\n<!-- end -->\n")
        self.report("--page", self.page, status=1)
        self.assertIn("stale", self.page.read_text())

    def test_a_section_whose_suite_did_not_run_is_kept(self):
        self.page.write_text("<!-- scale -->\nearlier\n<!-- end -->\n")
        self.report("--page", self.page)
        self.assertIn("earlier", self.page.read_text())

    def test_the_manual_names_sections_that_exist(self):
        manual = "".join(page.read_text() for page in PAGES)
        self.page.write_text("".join(re.findall("(?m)^<!--.*\n", manual)))
        self.report("--page", self.page)
        text = self.page.read_text()
        self.assert_row(text, "8-byte tagged message, one way | 100 ns | 200 ns")
        self.assert_row(text, "latency, 64 B to 256 B | 0.50 to 0.90")
