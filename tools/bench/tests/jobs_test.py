# SPDX-License-Identifier: BSD-2-Clause
"""How a job is set against a rival that runs apart, with made-up programs."""

import unittest

from driver import Options
from driver.job import Job
from driver.jobs import ATTEMPTS, Runner
from driver.mpi_jobs import MpiRunner, paired_samples
from driver.suites import all_suites


class MadeUp(Runner):
    """Each contender gives its next list of results."""

    def __init__(self, **outputs):
        self.options, self.outputs = Options(quick=False), outputs

    def run_program(self, job):
        return self.outputs[job.contender].pop(0)


def result(median, line_ns, **more):
    return dict(test="latency", size=8, median=median, line_ns=[line_ns, line_ns]) | more


def against(name, contender="memtug"):
    return Job(contender, "", against=Job(name, ""))


class JobsTest(unittest.TestCase):
    def test_both_run_again_if_the_cpus_moved_in_between(self):
        memtug, ucx = [[result(1, 100)], [result(2, 380)]], [[result(3, 380)], [result(4, 390)]]
        [r] = MadeUp(memtug=memtug, ucx=ucx).run(against("ucx"))
        self.assertEqual((r["median"], r["peer"]["median"], r["against"]), (2, 4, "ucx"))

    def test_cpus_that_keep_moving_show_in_the_result(self):
        runner = MadeUp(memtug=[[result(1, 100)]] * ATTEMPTS, ucx=[[result(3, 380)]] * ATTEMPTS)
        self.assertEqual(runner.run(against("ucx"))[0]["line_ns"], [100, 100, 380, 380])

    def test_a_mean_is_set_against_a_mean(self):
        memtug = [[result(5, 100, mean=7)], [result(0, 110)]]
        pingpong = [[dict(test="latency", size=8, mean=6)]]
        [r] = MadeUp(memtug=memtug, pingpong=pingpong).run(against("pingpong"))
        self.assertEqual((r["median"], r["peer"]["median"], r["line_ns"][-1]), (7, 6, 110))

    def test_the_memtug_in_a_peer_s_program_is_not_taken_for_the_peer(self):
        ucx = [[result(1, 100, peer=dict(median=20), ratio=20)]]
        ompi = [[result(1, 100, peer=dict(median=30), ratio=30)]]
        [r] = MadeUp(ucx=ucx, ompi=ompi).run(against("ompi", "ucx"))
        self.assertEqual((r["median"], r["peer"]["median"], "ratio" in r), (20, 30, False))

    def test_jobs_that_took_turns_are_paired_sample_by_sample(self):
        r = paired_samples(dict(sample_ns=[1, 10, 100]), dict(sample_ns=[2, 5, 200]))
        self.assertEqual((r["median"], r["peer"]["median"], r["ratio"]), (10, 5, 2))

    def test_whole_jobs_go_first_in_turn_and_a_rate_is_better_when_higher(self):
        order = []

        def measure(ours):
            order.append(ours)
            return [dict(unit=unit, median=4 if ours else 2) for unit in ("ns", "Gflop/s")]

        results = MpiRunner(None, {}, None).alternate(2, measure)
        self.assertEqual([r["ratio"] for r in results], [0.5, 2])
        self.assertEqual(order, [True, False, False, True])

    def test_memtug_runs_alone_only_where_no_peer_is_installed(self):
        for installed, runs in (["memtug"], "memtug"), (["memtug", "ompi"], "ompi"):
            jobs = all_suites(False, installed)["strided"]
            self.assertEqual({job.contender for job in jobs}, {runs})
