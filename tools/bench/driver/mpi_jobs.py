# SPDX-License-Identifier: BSD-2-Clause
"""Runs an MPI program under memtug exec and without, and pairs the figures. Our own programs run at
the same time, and take turns sample by sample. Others take turns as whole jobs."""

import json
import re
import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Callable

from . import CPUS, HAS_MODULE, MEMTUG, Json, applications
from .job import Job
from .jobs import JobFailed, Runner
from .nodes import ADDRESSES, DEVICE, second_node
from .rows import advantage

ADDED_NS_MAX = 50e6
# UCX looks for interfaces in /sys, which shows those of the namespace that mounted it.
OWN_SYSFS = ["unshare", "--mount", "sh", "-c", 'mount -t sysfs sysfs /sys && exec "$@"', "-"]
# On two nodes, these have ranks 0 and 1 on different ones, and the other ranks sleep.
PAIR_TESTS = ("latency", "bandwidth", "exchange", "rate", "strided")


def paired(mine: list[Json], stock: list[Json]) -> Json:
    """Takes as many measurements from each. The median of the pairs' ratios counts."""
    ratios = [advantage(a["unit"], a["median"], b["median"]) for a, b in zip(mine, stock)]
    ours, theirs = ({"median": median(r["median"] for r in each)} for each in (mine, stock))
    return mine[0] | ours | dict(peer=stock[0] | theirs, ratio=median(ratios))


def paired_samples(mine: Json, stock: Json) -> Json:
    times = [r.pop("sample_ns") for r in (mine, stock)]
    ours, theirs = ({"median": median(ns)} | r for r, ns in zip((mine, stock), times))
    return ours | dict(peer=theirs, ratio=median(b / a for a, b in zip(*times)))


class MpiRunner(Runner):
    folder: Path
    agent = ""  # what starts a command on the second node

    def run(self, job: Job) -> list[Json]:
        if not job.contender.startswith("exec-"):
            return super().run(job)
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(TemporaryDirectory()))
            if job.nodes > 1:
                self.agent = stack.enter_context(second_node(self.folder))
            if job.arguments == "job":
                results = self.time_whole_job(job)
            elif job.arguments in applications.PROGRAMS:
                results = self.run_application(job)
            else:
                results = self.take_turns(job)
        return [dict(ranks=job.ranks, against="stock") | r for r in results]

    def open_mpi_options(self, job: Job, crowded: bool, spread: bool) -> list[str]:
        options = f"--oversubscribe --mca mpi_yield_when_idle {int(crowded)} --bind-to none"
        if job.nodes == 1:
            return options.split()
        agent = "--mca plm_rsh_agent" if job.label == "ompi-sys" else "--prtemca plm_ssh_agent"
        hosts = ",".join(f"{address}:{job.ranks // 2}" for address in ADDRESSES)
        options += f" --host {hosts} --map-by {'node' if spread else 'slot'} {agent}"
        return [*options.split(), self.agent]

    def hydra_options(self, job: Job, spread: bool) -> list[str]:
        if job.nodes == 1:
            return ["-hosts", "127.0.0.1"]
        hosts = ",".join(f"{address}:{1 if spread else job.ranks // 2}" for address in ADDRESSES)
        return [*f"-hosts {hosts} -iface {DEVICE} -launcher rsh -launcher-exec".split(), self.agent]

    def mpi_command(self, job: Job, ours: bool, program: list[str]) -> list[str]:
        """The MPI has its defaults, except that UCX must not see that two nodes are one machine."""
        contender = self.contenders[job.contender]
        spread = job.nodes > 1 and job.arguments.startswith(PAIR_TESTS)
        start = ["env", "-C", str(self.folder), "-u", "UCX_TLS"]
        if job.nodes > 1:
            start += "-u OMPI_MCA_oob_tcp_if_include -u PRTE_MCA_oob_tcp_if_include".split()
            start += ["UCX_TLS=tcp,self"]
        if ours:
            start += ["MEMTUG_PATHS=cma,copy"] * HAS_MODULE + [MEMTUG, "exec", "--"]
        if job.label == "mpich":
            options = self.hydra_options(job, spread)
        else:
            options = self.open_mpi_options(job, job.ranks > len(CPUS) and not spread, spread)
        ranks = ["-n", str(job.ranks), "env", *contender.env.split()]
        ranks += OWN_SYSFS * (job.label == "mpich" and job.nodes > 1)
        return start + contender.launcher + options + ranks + self.binding(job, program) + program

    def binding(self, job: Job, program: list[str]) -> list[str]:
        """The ranks of bench-mpi bind themselves, and the others get the same CPUs."""
        if program[0] == self.contenders[job.contender].command[0] or job.ranks > len(CPUS):
            return []
        script = f"""cpus=({" ".join(map(str, CPUS))})
            exec taskset -c "${{cpus[${{OMPI_COMM_WORLD_RANK-$PMI_RANK}}]}}" "$@" """
        return ["bash", "-c", script, "-"]

    def halo_program(self, job: Job) -> str:
        return self.contenders[job.contender].command[0].replace("/bench-", "/halo-")

    def take_turns(self, job: Job) -> list[Json]:
        test, *more = job.arguments.split()
        if test == "halo":
            program, arguments = self.halo_program(job), [str(self.options.samples), *more]
        else:
            program = self.contenders[job.contender].command[0]
            common = f"--samples={self.options.samples} --ranks={job.ranks} --json"
            arguments = [test, *more, *common.split()]
        commands = [
            self.mpi_command(job, ours, [program, "--turns", str(self.folder), turn, *arguments])
            for ours, turn in ((True, "first"), (False, "second"))
        ]
        with self.started(commands[0]) as first, self.started(commands[1]) as second:
            outputs = self.finish_both(first, second)
        mine, stock = (list(map(json.loads, re.findall("(?m)^{.*", each))) for each in outputs)
        if not mine or len(mine) != len(stock):
            raise JobFailed
        return list(map(paired_samples, mine, stock))

    def alternate(self, rounds: int, measure: Callable[[bool], list[Json]]) -> list[Json]:
        """Each goes first in every other round."""
        runs: dict[bool, list[list[Json]]] = {True: [], False: []}
        for number in range(rounds):
            for ours in (number % 2 == 0, number % 2 == 1):
                runs[ours].append(measure(ours))
        if not all(runs[True] + runs[False]):
            raise JobFailed
        return [paired(list(a), list(b)) for a, b in zip(zip(*runs[True]), zip(*runs[False]))]

    def run_whole(self, job: Job, ours: bool, program: list[str], seconds: int = 300) -> str:
        with self.started(self.mpi_command(job, ours, program), seconds) as process:
            return self.finish(process)

    def time_whole_job(self, job: Job) -> list[Json]:
        """The result is the time that memtug adds, against what it may."""

        # On UCX's tcp, MPICH 4.0 now and then hangs in MPI_Finalize, with or without memtug.
        may_hang = job.label == "mpich" and job.nodes > 1

        def measure(ours: bool, tries: int = 4 if may_hang else 1) -> list[Json]:
            start = time.monotonic_ns()
            try:
                self.run_whole(job, ours, [self.halo_program(job), "1"], 3 if may_hang else 300)
            except JobFailed:
                if tries == 1:
                    raise
                return measure(ours, tries - 1)
            return [dict(test="job", size=0, unit="ns", median=time.monotonic_ns() - start)]

        [whole] = self.alternate(min(self.options.samples, 3 if self.options.quick else 9), measure)
        added = max(whole["median"] - whole["peer"]["median"], 1e6)
        limit = whole | dict(median=ADDED_NS_MAX)
        row = dict(test="time added to a job", median=added, peer=limit, ratio=ADDED_NS_MAX / added)
        return [whole | row | dict(against="the limit")]

    def run_application(self, job: Job) -> list[Json]:
        name, quick = job.arguments, self.options.quick
        steps = (30000 if quick else 90000) // (1 if job.nodes == 1 else 20)

        def measure(ours: bool) -> list[Json]:
            program = applications.prepare(name, self.folder, job.ranks, steps, quick)
            return applications.figures(name, self.folder, self.run_whole(job, ours, program))

        if not shutil.which(applications.PROGRAMS[name]):
            print(f"{name} is not installed, so it is left out", file=self.log, flush=True)
            return []
        rounds = 5 if not quick else 1 if job.nodes > 1 else 3
        return self.alternate(min(self.options.samples, rounds), measure)
