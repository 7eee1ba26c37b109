# SPDX-License-Identifier: BSD-2-Clause
"""Measures memtug beside its peers and the machine's limits, on the first two CPUs that it may use,
which taskset picks. Prints the ratios and their targets. A missed target is not a failure; a job
that fails is listed, and makes the status 1."""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable, Iterator

from . import BUILD, CPUS, MEMTUG, TOP, Json, Options, T, machine, report, say
from .contenders import installed_contenders
from .job import Job
from .jobs import JobFailed, Runner, paired_up
from .mpi_jobs import MpiRunner
from .mpi_suites import SUITES as MPI_SUITES
from .suites import all_suites


def checked(pattern: str, what: str, convert: Callable[[str], T]) -> Callable[[str], T]:
    def check(text: str) -> T:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f"needs {what}")
        return convert(text)

    return check


def parse_options() -> Options:
    suites = [*all_suites(False, ()), "guest"]
    suite, some = f"({'|'.join(suites)})", f"some of: {' '.join(suites)}"
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    # fmt: off
    add("--only", metavar="SUITE,...", default=suites, help=some,
        type=checked(f"{suite}(,{suite})*", some, lambda text: text.split(",")))
    add("--with", metavar="PATTERN", dest="pattern", default=".*",
        help="only the peers whose whole name matches, such as 'ucx.*|ompi'")
    add("--tests", metavar="PATTERN", default=".*",
        help="only the tests whose whole name matches, such as 'latency|halo|lammps'")
    add("--peers", choices=["conda", "system", "none"],
        default="conda" if shutil.which("micromamba") else "system",
        help="conda is conda-forge's builds, which micromamba puts in the cache (%(default)s)")
    add("--quick", action="store_true", help="fewer sizes, and no guest")
    add("--rounds", metavar="N", type=checked("[1-9][0-9]*", "a positive number", int),
        default=1, help="how often each job runs; the median ratio counts (1)")
    add("--samples", metavar="N", type=checked("[1-9][0-9]?|10[01]", "a number from 1 to 101", int),
        default=15, help="how many samples make a figure (15)")
    add("--line-ns", metavar="N", type=checked("[0-9]+", "a number", int),
        default=0, help="measure only while a cache line crosses between the CPUs in about N ns")
    add("--no-guest", action="store_true", help="leave out the module's instruction counts")
    add("--out", metavar="FOLDER", type=Path, default=BUILD / "bench",
        help="for results.json, report.md, the charts and the log (build/bench)")
    # fmt: on
    options = parser.parse_args(namespace=Options())
    for option, pattern in ("--with", options.pattern), ("--tests", options.tests):
        try:
            re.compile(pattern)
        except re.error as error:
            parser.error(f"argument {option}: needs a pattern: {error}")
    return options


def count_instructions() -> list[Json]:
    """Under --icount a guest's nanoseconds count instructions."""
    say("counting the module's instructions in a guest")
    script = """for path in mapped device cma; do
        "$0" bench get,put --size=8 --size=4K --size=64K --path=$path --memory=malloc --bare \
            --samples=5 --json
        done"""
    command = [f"{TOP}/tools/vm/run", "--icount", "--", "sh", "-ec", script, MEMTUG]
    guest = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if guest.returncode:
        return [dict(suite="guest", contender="the guest", failed="counting instructions")]
    results = [json.loads(line) for line in guest.stdout.splitlines()]
    results = [r | dict(suite="guest", label=r["path"], unit="instructions") for r in results]
    return list(paired_up(results, [r for r in results if r["path"] == "cma"], "cma"))


def run_job(runner: Runner, job: Job) -> list[Json]:
    """Shows "." for a job, and "!" for one that failed, which is noted."""
    try:
        results = [r | {"label": job.label} for r in runner.run(job)]
    except JobFailed:
        say("!", end="")
        names = [each.contender for each in (job, job.against) if each]
        return [dict(contender=" or ".join(names), failed=f"{job.arguments} --ranks={job.ranks}")]
    say(".", end="")
    return results


def with_tests(jobs: list[Job], pattern: str) -> Iterator[Job]:
    """A job's arguments start with the list of its tests."""
    for job in jobs:
        tests, *rest = job.arguments.split() or [""]
        if kept := [name for name in tests.split(",") if re.fullmatch(pattern, name)]:
            # Alone, a test of one size refuses any other.
            one_size = kept in (["barrier"], ["atomic"])
            rest = [word for word in rest if not (one_size and word.startswith("--size"))]
            yield job._replace(arguments=" ".join([",".join(kept), *rest]))


def measure(options: Options, suites: list[str], run: Json) -> None:
    """Adds to the run's contenders and results."""
    if len(CPUS) < 2:
        sys.exit("two CPUs are needed")
    options.isolated = machine.isolate_network()
    peers = "" if options.peers == "none" else options.pattern
    wanted = f"memtug|limits|scale|publish|kills|{peers}"
    installed = installed_contenders(options).items()
    contenders = {name: each for name, each in installed if re.fullmatch(wanted, name)}
    run["contenders"] = {name: each.description for name, each in contenders.items()}
    runner = MpiRunner(options, contenders, open(options.out / "log", "a"))
    table = all_suites(options.quick, contenders)
    for number, suite in enumerate(suites, 1):
        say(f"{number:2}/{len(suites)} {suite:15}", end="")
        start = time.monotonic()
        for job in list(with_tests(table[suite], options.tests)) * options.rounds:
            run["results"] += [each | {"suite": suite} for each in run_job(runner, job)]
        say(f"{time.monotonic() - start:.0f} s")


def benchmark(options: Options) -> None:
    if not (shutil.which(MEMTUG) and shutil.which(f"{BUILD}/libexec/limits")):
        sys.exit("nothing is built; run make bench")
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "log").write_text("")
    options.conda = machine.install_conda_peers() if options.peers == "conda" else ""
    only_mpi = set(options.only) <= set(MPI_SUITES)
    versions = [] if options.peers == "none" else machine.build_peers(options.conda, only_mpi)
    about = machine.describe() | dict(rounds=str(options.rounds), samples=str(options.samples))
    run: Json = dict(
        machine=about, versions=versions, contenders={}, quick=options.quick, results=[]
    )
    # The guest comes first, since it may download a kernel, and measuring leaves no network.
    if "guest" in options.only and not (options.quick or options.no_guest):
        run["results"] += count_instructions()
    if suites := [name for name in options.only if name != "guest"]:
        measure(options, suites, run)
    (options.out / "results.json").write_text(json.dumps(run, indent=2) + "\n")
    report.publish(run, options.out)
    if any("failed" in each for each in run["results"]):
        sys.exit(f"some jobs failed; see {options.out / 'log'}")


def main() -> None:
    os.environ["LC_ALL"] = "C"
    # Jobs are in process groups of their own, and only unwinding ends them.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        benchmark(parse_options())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{sys.argv[0]}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
