# SPDX-License-Identifier: BSD-2-Clause
"""Runs one job, and gives its results as memtug bench --json would."""

import json
import re
import shlex
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Iterator, TextIO

from . import CPUS, LINE_NS_FACTOR, MEMTUG, Json, MiB, Options
from .contenders import COMMON_ENV, HAS_MODULE, Contender
from .suites import Job

ATTEMPTS = 10  # for a program that cannot watch the CPUs, if they move under it
PORT = 13337  # any will do, in a network namespace that holds nothing else


class JobFailed(Exception):
    pass


class CpusMoved(Exception):
    """They did not stay as far apart as was asked, in the 15 s that memtug bench waits."""


@dataclass
class Runner:
    options: Options
    contenders: dict[str, Contender]
    log: TextIO

    def run(self, job: Job, line_ns: int) -> list[Json]:
        """Measures while the CPUs are about line_ns apart, or with 0 wherever they are."""
        if job.contender == "scale":
            return self.scale(job)
        own_methods = {"limits": self.limits, "perftest": self.perftest, "pingpong": self.pingpong}
        if job.contender not in own_methods:
            return self.results_of(self.bench_command(job, line_ns))
        program = self.contenders[job.contender].program.command[0]
        for _ in range(ATTEMPTS):
            before = self.probe(line_ns)
            results = own_methods[job.contender](program, job.arguments)
            after = self.probe(0)
            if not line_ns or line_ns / LINE_NS_FACTOR <= after <= line_ns * LINE_NS_FACTOR:
                return [each | {"line_ns": [before, after]} for each in results]
        raise CpusMoved

    def probe(self, line_ns: int) -> int:
        """How far apart the two CPUs are, once that is about line_ns."""
        options = f"bench fifo-latency --size=8 --samples=1 --line-ns={line_ns} --json".split()
        return int(self.results_of([MEMTUG, *options])[0]["line_ns"][1])

    def bench_command(self, job: Job, line_ns: int) -> list[str]:
        name, program, _, env, _ = self.contenders[job.contender]
        # On malloc memory, the mapped path is the module's too.
        if HAS_MODULE and name in ("memtug", "provider") and job.memory == "malloc":
            env += " MEMTUG_PATHS=cma,copy"
        start = f"{env} {job.prefix} taskset -c {','.join(map(str, CPUS[: job.cpus]))}".split()
        if program.launcher:
            # The ranks bind themselves, as those of memtug bench do.
            start += program.launcher + f"-n {job.ranks} --bind-to none --oversubscribe".split()
            start += ["--mca", "mpi_yield_when_idle", "1"] if job.ranks > job.cpus else []
        options = f"""--samples={self.options.samples} --line-ns={line_ns} --memory={job.memory}
            --ranks={job.ranks} --json {job.arguments}"""
        return start + program.command + options.split()

    @contextmanager
    def started(self, command: list[str]) -> Iterator[Popen[str]]:
        """Ends with SIGTERM what still runs, since timeout passes that on to all of its group."""
        print("+ env", shlex.join(command), file=self.log, flush=True)
        command = f"timeout -k 5 300 env {COMMON_ENV}".split() + command
        with Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.terminate()

    def finish(self, process: Popen[str]) -> str:
        output, errors = process.communicate()
        print(errors, end="", file=self.log, flush=True)
        if process.returncode:
            raise CpusMoved() if "--line-ns: " in errors else JobFailed(errors)
        return output

    def results_of(self, command: list[str]) -> list[Json]:
        with self.started(command) as process:
            return [json.loads(line) for line in re.findall("(?m)^{.*", self.finish(process))]

    def client_and_server(self, command: list[str], listen: str, connect: str) -> list[str]:
        """The fields of the client's last line. The two options name the port."""
        first, second = (["taskset", "-c", str(cpu), *command] for cpu in CPUS[:2])
        sockets, listening = Path("/proc/net/tcp"), f":{PORT:04X} 00000000:0000 0A"
        with self.started([*first, listen, str(PORT)]) as server:
            while listening not in sockets.read_text():
                if server.poll() is not None:
                    raise JobFailed(self.finish(server))
                time.sleep(0.01)
            with self.started([*second, connect, str(PORT), "127.0.0.1"]) as client:
                lines = re.findall(r"(?m)^ *(\d.*)", self.finish(client))
            self.finish(server)
        if not lines:
            raise JobFailed
        return re.split("[ ,]+", lines[-1])

    def limits(self, program: str, size: str) -> list[Json]:
        return self.results_of([program, size])

    def scale(self, job: Job) -> list[Json]:
        """Its ranks are not pinned, so it does not matter how far apart two CPUs are."""
        launcher = [MEMTUG, "run", "-n", str(job.ranks)] if job.ranks > 2 else []
        program = self.contenders[job.contender].program.command
        return self.results_of(job.prefix.split() + launcher + program + job.arguments.split())

    def perftest(self, program: str, test: str) -> list[Json]:
        """Its latency is the median of half a round trip. Its rate is that of a stream with no
        acknowledgement, and the better of the two averages that it prints."""
        kind = "-t tag_lat -n 50000" if test == "latency" else "-t tag_bw -n 500000"
        fields = self.client_and_server([program, *f"-s 8 -v -f {kind}".split()], "-p", "-p")
        if test == "latency":
            return [dict(test=test, size=8, median=float(fields[1]) * 1000, unit="ns")]
        return [dict(test=test, size=8, median=max(map(float, fields[6:8])) / 1e6, unit="Mmsg/s")]

    def pingpong(self, program: str, test: str) -> list[Json]:
        """Its mean of half a round trip includes connecting, so a run of one trip is taken off."""

        def total_ns(count: int) -> float:
            command = [program, *f"-p tcp;ofi_rxm -d lo -e rdm -S {size} -I {count}".split()]
            return float(self.client_and_server(command, "-B", "-P")[6]) * 1000 * count

        size, trips = (8, 20000) if test == "latency" else (MiB, 1000)
        trips //= 10 if self.options.quick else 1
        connecting = total_ns(1)
        ns = (total_ns(trips + 1) - connecting) / trips
        mean, unit = (ns, "ns") if test == "latency" else (size / ns, "GB/s")
        return [dict(test=test, size=size, median=mean, mean=mean, unit=unit)]
