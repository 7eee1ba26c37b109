# SPDX-License-Identifier: BSD-2-Clause
"""How jobs take turns, and what happens when the CPUs move. No job is really run."""

import io
import unittest
from contextlib import redirect_stderr
from unittest import mock

from driver import LINE_NS_FACTOR, Options
from driver.contenders import Contender, Program
from driver.jobs import CpusMoved, JobFailed, Runner
from driver.rounds import nearest_line_ns, run_suite
from driver.suites import Job

A, B = Job("a", "latency"), Job("b", "latency")
MINUTE = "~~~~"


class ScriptedRunner:
    """Each call of run() takes a letter: "." works, "!" fails, and "~" waits 15 s in vain."""

    def __init__(self, script, rounds, probes=(380,) * 5):
        self.options = Options(rounds=rounds, line_ns=100, quick=True)
        self.script, self.probes = list(script), list(probes)

    def probe(self, line_ns):
        return self.probes.pop(0)

    def run(self, job, line_ns):
        outcome = self.script.pop(0)
        if outcome != ".":
            raise {"!": JobFailed, "~": CpusMoved}[outcome]
        return [{"asked": line_ns}]


class RoundsTest(unittest.TestCase):
    def setUp(self):
        self.enterContext(redirect_stderr(io.StringIO()))
        self.enterContext(mock.patch("time.sleep"))

    def taken(self, jobs, script, rounds):
        """The contender, round and line_ns of each result. The whole script must be used."""
        self.runner = ScriptedRunner(script, rounds)
        results = run_suite(self.runner, jobs)
        self.assertEqual(self.runner.script, [])
        return " ".join(f"{r['as']}{r['round']}@{r.get('asked', 'failed')}" for r in results)

    def test_each_round_starts_with_another_job(self):
        self.assertEqual(self.taken([A, B], "....", 2), "a0@100 b0@100 b1@100 a1@100")

    def test_a_job_can_be_for_the_first_round_only(self):
        self.assertEqual(self.taken([A, B._replace(once=True)], "...", 2), "a0@100 b0@100 a1@100")

    def test_a_job_that_fails_is_noted_and_not_repeated(self):
        self.assertEqual(self.taken([A, B], "!.", 1), "a0@failed b0@100")

    def test_each_job_waits_a_minute_for_the_cpus_to_return(self):
        self.assertEqual(self.taken([A, B], "~~~.~~~.", 1), "a0@100 b0@100")

    def test_most_of_the_rounds_will_do_without_the_unfinished_one(self):
        taken = self.taken([A, B], "....." + MINUTE, 3)
        self.assertEqual(taken, "a0@100 b0@100 a1@100 b1@100")

    def test_half_of_the_rounds_are_taken_again_where_the_cpus_now_are(self):
        self.assertEqual(self.taken([A], "." + MINUTE + "..", 2), "a0@380 a1@380")
        self.assertEqual(self.runner.options.line_ns, 380)

    def test_cpus_that_move_again_are_taken_as_they_come(self):
        self.assertEqual(self.taken([A], MINUTE + MINUTE + ".", 1), "a0@0")

    def test_the_nearest_place_is_not_one_core(self):
        self.assertEqual(nearest_line_ns(ScriptedRunner("", 1, [20, 380, 100, 110, 120])), 110)
        self.assertEqual(nearest_line_ns(ScriptedRunner("", 1, [20] * 5)), 20)


class RunnerTest(unittest.TestCase):
    def runner(self, name, script):
        contender = Contender(name, Program("", ["sh", "-c", script, "sh"]), "")
        return Runner(Options(samples=1), {name: contender}, io.StringIO())

    def test_a_wait_in_vain_is_told_from_a_failure(self):
        with self.assertRaises(JobFailed):
            self.runner("a", "exit 3").run(A, 100)
        with self.assertRaises(CpusMoved):
            self.runner("a", "echo 'a: --line-ns: moved' >&2; exit 3").run(A, 100)

    def test_a_program_that_cannot_watch_the_cpus_is_run_until_they_stay(self):
        runner = self.runner("limits", "")
        runner.limits = lambda program, size: [{}]
        far, near = 100 * LINE_NS_FACTOR, 100 / LINE_NS_FACTOR
        runner.probe = mock.Mock(side_effect=[100, far + 1, 100, near - 1, 100, far - 1])
        self.assertEqual(runner.run(Job("limits", "4096"), 100), [{"line_ns": [100, far - 1]}])
        runner.probe = mock.Mock(return_value=380)
        with self.assertRaises(CpusMoved):
            runner.run(Job("limits", "4096"), 100)
