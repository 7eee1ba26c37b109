# SPDX-License-Identifier: BSD-2-Clause
"""The ranks of tools/bench/python: the Python package beside mpi4py, and its backend beside gloo.

The contenders take turns in the same two processes. A sample is a run of calls, back to back, timed
on the slower rank. Each row gives the medians of its samples.
"""

import argparse
import bisect
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy
import torch
import torch.distributed as dist
from mpi4py import MPI
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.nn.parallel import DistributedDataParallel

import memtug
import memtug.torch

KIB, MIB = 1 << 10, 1 << 20
WIDTHS = 256, 512, 1024  # of a model's layers
BATCHES = range(1, 256)
WORLD = MPI.COMM_WORLD
RANK = WORLD.rank

Run = Callable[[int], object]  # makes that many calls
Row = tuple[str, list[Run]]  # a title; memtug, its rival, and perhaps the same with nothing sent


def seconds_per_call(run: Run, calls: int) -> float:
    WORLD.Barrier()
    start = time.perf_counter()
    run(calls)
    return float(WORLD.allreduce(time.perf_counter() - start, MPI.MAX)) / calls


def compare(runs: list[Run], samples: int, sample_seconds: float) -> list[float]:
    for run in runs:
        run(2)
    calls = [max(1, int(sample_seconds / seconds_per_call(run, 2))) for run in runs]
    turns = [list(map(seconds_per_call, runs, calls)) for _ in range(samples)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def repeated(call: Callable[..., object], *arguments: Any, **options: Any) -> Run:
    def run(calls: int) -> None:
        for _ in range(calls):
            call(*arguments, **options)

    return run


def ping_pong(send: Callable[..., object], receive: Callable[..., object]) -> Run:
    message, other = numpy.zeros(1), 1 - RANK
    first, second = (receive, send) if RANK else (send, receive)

    def run(calls: int) -> None:
        for _ in range(calls):
            first(message, other)
            second(message, other)

    return run


def messages() -> Iterator[Row]:
    with memtug.join(rank=RANK, size=2, allgather=WORLD.allgather) as job:
        ours, theirs = ping_pong(job.send, job.receive), ping_pong(WORLD.Send, WORLD.Recv)
        yield "8-byte round trip, against mpi4py", [ours, theirs]


def collectives(groups: list[Any]) -> Iterator[Row]:
    def row(title: str, call: Callable[..., object], *arguments: Any) -> Row:
        return title, [repeated(call, *arguments, group=group) for group in groups]

    yield row("All-reduce, 4 KiB", dist.all_reduce, torch.zeros(4 * KIB // 4))
    for size in 1, 8, 64:
        whole = torch.zeros(size * MIB // 4)
        half = torch.zeros(len(whole) // 2)
        yield row(f"All-reduce, {size} MiB", dist.all_reduce, whole)
        yield row(f"All-gather, {size} MiB in all", dist.all_gather_single, whole, half)
        yield row(f"Broadcast, {size} MiB", dist.broadcast, whole, 0)


def train(model: Any, inputs: Any) -> None:
    model.zero_grad()
    model(inputs).square().mean().backward()


def training(groups: list[Any], width: int) -> Row:
    """Takes the batch at which gloo doubles the step of a model that sends no gradients."""

    def network(group: Any) -> Any:
        layers = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(4)))
        return DistributedDataParallel(layers, process_group=group, gradient_as_bucket_view=True)

    def steps(models: list[Any], batch: int) -> list[Run]:
        return [repeated(train, model, torch.randn(batch, width)) for model in models]

    ours, theirs, silent = map(network, [*groups, groups[0]])
    silent.register_comm_hook(None, noop_hook)

    def share_of_gloo(batch: int) -> float:
        without, with_gloo = compare(steps([silent, theirs], batch), 5, 0.02)
        return 1 - without / with_gloo

    batch = 1 + bisect.bisect(BATCHES, -0.5, key=lambda batch: -share_of_gloo(batch))
    title = f"DDP step, {16 * width**2 // MIB} MiB of gradients"
    return title, steps([ours, theirs, silent], batch)


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench/python", description=__doc__)
    parser.add_argument(
        "--only", default="", help="a pattern for messages, collectives or training"
    )
    parser.add_argument("--samples", type=int, default=7, help="for each row (%(default)s)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = dist.FileStore(WORLD.bcast(f"{folder}/store"), 2)
        dist.init_process_group("memtug", store=store, rank=RANK, world_size=2)
        groups = [dist.group.WORLD, dist.new_group(backend="gloo")]
        suites = {
            "messages": messages(),
            "collectives": collectives(groups),
            "training": (training(groups, width) for width in WIDTHS),
        }
        if RANK == 0:
            print("| Test | memtug | Rival | Ratio |\n|---|---|---|---|")
        for name, rows in suites.items():
            for title, runs in rows if re.search(options.only, name) else ():
                ours, theirs, *silent = compare(runs, options.samples, 0.03)
                if silent:
                    title += f", {1 - silent[0] / theirs:.0%} in gloo"
                ratio = theirs / ours
                if RANK == 0:
                    print(f"| {title} | {duration(ours)} | {duration(theirs)} | {ratio:.2f} × |")
        dist.destroy_process_group()
        WORLD.Barrier()


main()
