# SPDX-License-Identifier: BSD-2-Clause
"""Runs the suites round by round, while the two CPUs stay about equally far apart: a hypervisor
moves them between cores that share a cache and cores that do not."""

import statistics
import time

from . import LINE_NS_FACTOR, Json, say
from .jobs import CpusMoved, JobFailed, Runner
from .suites import Job

SAME_CORE_NS = 45  # a cache line that crosses faster may not have left the core
WAITS = 4  # of 15 s: CPUs tend to return within a minute, which costs less than starting again


def nearest_line_ns(runner: Runner) -> int:
    """The nearest that the CPUs come in a few seconds, short of being one core."""
    times = []
    for _ in range(5 if runner.options.quick else 50):
        times.append(runner.probe(0))
        time.sleep(0.05)
    times = [ns for ns in times if ns >= SAME_CORE_NS] or times
    nearest = statistics.median_high(ns for ns in times if ns <= min(times) * LINE_NS_FACTOR)
    say(f"(measuring while a cache line crosses in about {nearest} ns) ", end="")
    return nearest


def run_job(runner: Runner, job: Job, line_ns: int) -> list[Json]:
    """Shows "." for a job, "~" for a wait, and "!" for a job that failed, which is noted."""
    for _ in range(WAITS):
        try:
            results = runner.run(job, line_ns)
        except CpusMoved:
            say("~", end="")
            continue
        except JobFailed:
            results = []
        say("." if results else "!", end="")
        failure = {"failed": job.arguments + (f" --ranks={job.ranks}" if job.ranks > 2 else "")}
        names = {"contender": job.contender, "as": job.label or job.contender}
        return [names | each for each in results or [failure]]
    raise CpusMoved


def run_rounds(runner: Runner, jobs: list[Job], line_ns: int) -> list[Json]:
    """Each round starts with another job. If the CPUs move for good, most of the rounds will do."""
    rounds = runner.options.rounds
    results = []
    for n in range(rounds):
        first = n * len(jobs) // rounds
        due = [job for job in jobs[first:] + jobs[:first] if n == 0 or not job.once]
        try:
            results += [r | {"round": n} for job in due for r in run_job(runner, job, line_ns)]
        except CpusMoved:
            if 2 * n > rounds:
                break
            raise
        say(" ", end="")
    return results


def run_suite(runner: Runner, jobs: list[Job]) -> list[Json]:
    """If the CPUs will not return, starts again where they are, and at last anywhere."""
    options = runner.options
    for _ in range(2):
        if options.line_ns is None:
            options.line_ns = nearest_line_ns(runner)
        try:
            return run_rounds(runner, jobs, options.line_ns)
        except CpusMoved:
            say("(the CPUs moved) ", end="")
            options.line_ns = None
    say("(again, anywhere) ", end="")
    return run_rounds(runner, jobs, 0)
