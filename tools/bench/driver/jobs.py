# SPDX-License-Identifier: BSD-2-Clause
"""Runs one job, and gives its results as memtug bench --json would."""

import json
import re
import shlex
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Iterator, TextIO

from . import CPUS, HAS_MODULE, LINE_NS_FACTOR, MEMTUG, Json, Options
from .contenders import COMMON_ENV, Contender
from .job import Job

ATTEMPTS = 3  # of a job whose rival runs apart, if the CPUs move between the two
SELF_COMPARING = "scale", "publish", "kills", "iceoryx"  # each prints its rival's results too
PORT = 13337  # any will do, in a network namespace that holds nothing else


class JobFailed(Exception):
    pass


def paired_up(mine: list[Json], others: list[Json], name: str) -> Iterator[Json]:
    """Gives each result as its "peer" every other one of the same work. Two means are compared if
    the other has no median."""

    def work(r: Json) -> tuple[object, ...]:
        return r["test"].removeprefix("fifo-"), r["size"], r.get("memory", "malloc")

    for r in mine:
        rivals = [other for other in others if work(other) == work(r)]
        if not rivals:
            yield r
        for other in rivals:
            line_ns = r.get("line_ns", []) + other.get("line_ns", [])
            both = r | dict(peer=other, against=other.get("as", name), line_ns=line_ns)
            if "median" not in other:
                both |= dict(median=r["mean"], peer=other | dict(median=other["mean"]))
            yield both


def cpus_stayed(r: Json) -> bool:
    times = r.get("line_ns") or [0]
    return bool(max(times) <= min(times) * LINE_NS_FACTOR)


@dataclass
class Runner:
    options: Options
    contenders: dict[str, Contender]
    log: TextIO

    def run(self, job: Job) -> list[Json]:
        if job.against:
            return self.run_apart(job, job.against)
        results = self.run_program(job)
        if job.contender in SELF_COMPARING:
            mine = [r for r in results if "as" not in r]
            return list(paired_up(mine, [r for r in results if "as" in r], ""))
        return [r | {"against": job.contender} for r in results]

    def run_apart(self, job: Job, rival: Job) -> list[Json]:
        for _ in range(1 if self.options.quick else ATTEMPTS):
            mine, others = self.own_figures(job), self.own_figures(rival)
            if "line_ns" in mine[0] and "line_ns" not in others[0]:
                probe = self.run_program(Job("memtug", "fifo-latency --size=8 --samples=1"))
                others = [r | {"line_ns": probe[0]["line_ns"]} for r in others]
            results = list(paired_up(mine, others, rival.label or rival.contender))
            if all(map(cpus_stayed, results)):
                break
        return results

    def own_figures(self, job: Job) -> list[Json]:
        """Those of the contender, without those of the memtug that its program has in it."""
        results = [r | r.get("peer", {}) for r in self.run_program(job)]
        return [{k: v for k, v in r.items() if k not in ("peer", "ratio")} for r in results]

    def run_program(self, job: Job) -> list[Json]:
        command = self.contenders[job.contender].command
        if job.contender == "perftest":
            return self.perftest(command, job.arguments)
        if job.contender == "pingpong":
            return self.pingpong(command, int(job.arguments))
        if job.contender not in ("limits", *SELF_COMPARING):
            return self.results_of(self.bench_command(job))
        launcher = [MEMTUG, "run", "-n", str(job.ranks)] if job.ranks > 2 else []
        return self.results_of(job.prefix.split() + launcher + command + job.arguments.split())

    def bench_command(self, job: Job) -> list[str]:
        command, _, env, launcher, _ = self.contenders[job.contender]
        # On malloc memory, the mapped path is the module's too.
        if HAS_MODULE and "--memory=shared" not in job.arguments:
            env += " MEMTUG_PATHS=cma,copy"
        start = f"{env} {job.prefix} taskset -c {','.join(map(str, CPUS[: job.cpus]))}".split()
        if launcher:
            # The ranks bind themselves, as those of memtug bench do.
            start += launcher + f"-n {job.ranks} --bind-to none --oversubscribe".split()
            start += ["--mca", "mpi_yield_when_idle", "1"] if job.ranks > job.cpus else []
        options = f"""--samples={self.options.samples} --line-ns={self.options.line_ns}
            --ranks={job.ranks} --json {job.arguments}"""
        return start + command + options.split()

    @contextmanager
    def started(self, command: list[str], seconds: int = 300) -> Iterator[Popen[str]]:
        """Ends with SIGTERM what still runs, since timeout passes that on to all of its group."""
        print("+ env", shlex.join(command), file=self.log, flush=True)
        command = f"timeout -k 5 {seconds} env {COMMON_ENV}".split() + command
        with Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.terminate()

    def finish(self, process: Popen[str]) -> str:
        output, errors = process.communicate()
        print(errors, end="", file=self.log, flush=True)
        if process.returncode or "no rank on this node used memtug" in errors:
            print(f"status {process.returncode} from {process.args!r}", file=self.log, flush=True)
            raise JobFailed(errors)
        return output

    def finish_both(self, *processes: Popen[str]) -> list[str]:
        """If one fails the other is ended, since it may be waiting for the first."""
        with ThreadPoolExecutor() as pool:
            outputs = [pool.submit(self.finish, each) for each in processes]
            try:
                for output in as_completed(outputs):
                    output.result()
            finally:
                for each in processes:
                    each.terminate()
        return [output.result() for output in outputs]

    def results_of(self, command: list[str]) -> list[Json]:
        with self.started(command) as process:
            lines = re.findall("(?m)^{.*", self.finish(process))
        if not lines:
            raise JobFailed
        return list(map(json.loads, lines))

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

    def perftest(self, command: list[str], test: str) -> list[Json]:
        """Its latency is the median of half a round trip. Its rate is that of a stream with no
        acknowledgement, and the better of the two averages that it prints."""
        kind = "-t tag_lat -n 50000" if test == "latency" else "-t tag_bw -n 500000"
        fields = self.client_and_server(command + f"-s 8 -v -f {kind}".split(), "-p", "-p")
        if test == "latency":
            return [dict(test=test, size=8, median=float(fields[1]) * 1000, unit="ns")]
        return [dict(test=test, size=8, median=max(map(float, fields[6:8])) / 1e6, unit="Mmsg/s")]

    def pingpong(self, command: list[str], size: int) -> list[Json]:
        """Its mean of half a round trip includes connecting, so a run of one trip is taken off."""

        def total_ns(count: int) -> float:
            options = f"-p tcp;ofi_rxm -d lo -e rdm -S {size} -I {count}".split()
            return float(self.client_and_server(command + options, "-B", "-P")[6]) * 1000 * count

        trips = 20000 if size < 4096 else 500
        trips //= 10 if self.options.quick else 1
        connecting = total_ns(1)
        ns = (total_ns(trips + 1) - connecting) / trips
        return [dict(test="latency", size=size, mean=ns, unit="ns")]
