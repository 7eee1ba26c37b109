# SPDX-License-Identifier: BSD-2-Clause
"""What is measured. A suite is a list of jobs."""

from typing import Any, Collection

from . import CPUS, HAS_MODULE, KiB, MiB
from .job import Job
from .mpi_suites import mpi_suites

MPI = "ompi-sys ompi ompi-ucx"
COLLECTIVES = "bcast,allreduce,reduce-scatter,allgather,alltoall"
SHARED = "--memory=shared"
LOOPBACK = "provider=tcp,interface=lo"
PING = "latency --size=8 --samples=101"


def scale_jobs(quick: bool) -> list[Job]:
    few, many, senders = (4, 16, 4) if quick else (128, 1024, 256)
    clients, limit, messages = (200, 2 * MiB, 8000) if quick else (100_000, 16 * MiB, 32_000)
    all_to_all = Job("scale", "all-to-all 3", prefix=f"prlimit --nofile=256 --as={2048 * MiB}")
    fewer = all_to_all._replace(ranks=few, label=f"{few} ranks")
    two = Job("memtug", PING, "2 ranks", "prlimit --nofile=1024")
    return [
        all_to_all._replace(ranks=many, against=fewer),
        Job("scale", f"clients {clients}"),
        Job("scale", f"unexpected {limit}", ranks=senders + 1),
        Job("scale", f"masks {messages}"),
        two._replace(label="", ranks=senders, against=two),
        two._replace(label="", ranks=senders, arguments="startup"),
    ]


def apart(arguments: str, rival: str, its_arguments: str = "", **fields: Any) -> Job:
    other = Job(rival, its_arguments or arguments, ranks=fields.get("ranks", 2))
    return Job("memtug", arguments, against=other, **fields)


def with_module(jobs: list[Job]) -> list[Job]:
    ways = [("module", "MEMTUG_PATHS=auto"), ("device", "MEMTUG_PATHS=device")] * HAS_MODULE
    return jobs + [job._replace(label=label, prefix=env) for label, env in ways for job in jobs]


def all_suites(quick: bool, installed: Collection[str]) -> dict[str, list[Job]]:
    def beside(peers: str, tests: str, sizes: str, few: str = "", **fields: Any) -> list[Job]:
        """A job for each peer, or for memtug alone. A quick run has just the few sizes, if any."""
        tests += "".join(f" --size={size}" for size in (few if quick and few else sizes).split())
        names = [name for name in peers.split() if name in installed] or ["memtug"]
        return [Job(name, tests, **fields) for name in names]

    everyone, allocators = f"ucx ucx-eager shm {MPI}", "ucx ompi-sys ompi"
    short, long = "8 64 256 1K 4K 16K 64K", "256K 1M 4M 16M"
    groups = f"{MPI} ompi-ucx-nocma ompi-ucc"
    # Some peers need the owner to poll, and Open MPI on UCX only adds to UCX's time.
    unaided, polled = "ucx ompi-sys", "ucx ucx-eager shm ompi-sys ompi"
    regions, bursts = ("8 256 4K 64K 1M 16M", "8 4K 1M"), "get-rate,put-rate"
    blocks = "8 256 4K 16K 64K 256K 1M 4M", "8 4K 1M"
    strided, conduit = "strided-send,strided-put", f"--conduit={LOOPBACK}"
    offsets = "--offsets --samples=" + ("3" if quick else "9")
    turns = "3" if quick else "31"
    spinning = dict(label="spinning conduit", prefix="MEMTUG_SPIN_US=forever")
    # fmt: off
    suites = {
        "messages": beside(everyone, "latency,rate,bandwidth", short, "8 4K")
        + with_module(beside(everyone, "latency,bandwidth", f"{long} 64M", "1M"))
        + beside(everyone, "exchange", "8 1K 16K 256K 1M 16M", "1M")
        + beside("ucx ucx-eager ompi-sys", f"latency,bandwidth,exchange {SHARED}",
                 "4K 64K 256K 1M 16M", "1M")
        + [apart(f"{test} --size=8 --bare", "perftest", test, label="bare")
           for test in ("latency", "rate")],
        "regions": with_module(beside(unaided, "get,put", *regions))
        + beside(polled, "get-polled,put-polled,atomic", *regions)
        + beside(polled, bursts, "8 256 4K 64K", "8")
        + beside("ucx-eager ompi", f"get-polled,put-polled,{bursts},atomic --stable",
                 "8 256 4K 64K", "8", label="stable")
        + beside(allocators, f"get,put,atomic {SHARED}", *regions)
        + beside(allocators, f"{bursts} {SHARED}", "8 256 4K 64K", "8")
        # Data that stays in the origin's cache leaves only the library's own cost.
        + beside(allocators, f"get,put {SHARED} --bare", "8 256 4K", "8", label="bare"),
        "strided": beside(MPI, strided, "8 64 256 1K 4K", "8 4K")
        + beside("ompi-sys ompi", f"strided-put {SHARED}", "8 64 256 1K 4K", "8"),
        "collectives": beside(groups, f"barrier,{COLLECTIVES}", *blocks)
        + beside(MPI, "bcast --eager", "8 256 4K", "8", label="eager")
        + beside("ompi-sys-coll", "barrier,bcast,allreduce", *blocks)
        + beside("ompi-sys ompi-ucx ompi-ucc", f"{COLLECTIVES} {SHARED}", "64K 1M 8M", "1M"),
        "offsets": beside("ompi-sys ucx ucx-eager", f"latency,bandwidth {offsets}",
                          "256 4K 64K 1M", "64K")
        + beside(unaided, f"get,put {offsets}", "4K 64K 1M", "64K")
        + beside("ompi-sys ompi-ucx", f"bcast,allreduce,alltoall {offsets}",
                 "4K 64K 1M", "64K")
        + beside("ompi-sys", f"bandwidth,get,put {SHARED} {offsets}", "4K 64K 1M", "64K"),
        "wake": beside("ucx", "wake --samples=101", "8"),
        "crowd": beside("ucx ucx-eager ompi-sys", "fan-in", "8 4K", "8",
                        ranks=min(max(len(CPUS), 4), 16))
        + beside("ucx shm", "ring", "8", ranks=8, cpus=2)
        + beside("ompi-sys ompi", "ring,barrier,allreduce", "8", ranks=8, cpus=2),
        "startup": [apart("startup", peer, ranks=ranks) for ranks in ([4] if quick else [2, 8, 32])
                    for peer in ("ucx", "shm", "ompi")],
        "conduit": beside("tcp", f"latency,bandwidth {conduit}", "8 4K 64K 1M", "8 1M",
                          label="conduit")
        # Like libfabric's own programs, this cannot sleep, and so has no descriptor to pay for.
        + beside("tcp", f"latency {conduit}", "8", "", **spinning)
        + beside("", f"{strided} {conduit}", "8 4K", "4K", label="conduit")
        + [apart(f"latency --size={size} --bare --samples=101 {conduit}", "pingpong", f"{size}",
                 label="bare conduit") for size in (8, MiB)]
        + [apart(PING, "memtug", label="idle conduit", prefix=f"MEMTUG_CONDUITS={LOOPBACK}")],
        **mpi_suites(quick),
        "limits": [apart("fifo-latency,fifo-rate,latency,rate,wake --size=8", "limits", "4096")]
        + [apart(f"bandwidth --size={size} --memory={memory}", "limits", f"{size}")
           for size in ([MiB] if quick else [64 * KiB, MiB, 16 * MiB])
           for memory in ("malloc", "shared")],
        "scale": scale_jobs(quick),
        "pubsub": [Job("publish", turns, "against 64 B"), Job("iceoryx", turns),
                   Job("kills", "10" if quick else "1000")],
    }
    # fmt: on

    def can_run(job: Job) -> bool:
        return all(each.contender in installed for each in (job, job.against) if each)

    return {name: list(filter(can_run, jobs)) for name, jobs in suites.items()}
