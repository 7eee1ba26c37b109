# SPDX-License-Identifier: BSD-2-Clause
"""The suites in which an unmodified MPI program runs under memtug exec, and without it."""

from . import CPUS
from .job import Job

# Each is the contender "exec-" plus its name, which is also the label of its rows.
MPIS = ["ompi-sys", "ompi", "mpich"]
SUITES = ["mpi", "mpi-nodes", "mpi-apps", "mpi-apps-nodes"]
COLLECTIVES = "barrier,bcast,allreduce,reduce-scatter,allgather,alltoall"
WINDOWS = "get-polled,put-polled,get-rate,put-rate,atomic"


def sized(tests: str, sizes: str) -> str:
    return tests + "".join(f" --size={size}" for size in sizes.split())


def on_one_node(name: str, quick: bool) -> list[str]:
    """MPICH's get and put wait for an owner that computes."""
    short, long = ("8 4K", "256K 4M") if quick else ("8 64 256 1K 4K 16K 64K", "256K 1M 4M 16M")
    blocks = "8 256 4K 64K 1M" if quick else "8 256 4K 16K 64K 256K 1M 4M"
    regions = "8 64K" if quick else "8 256 4K 64K"
    return [
        sized("latency,rate,bandwidth,exchange", short),
        sized("latency,bandwidth,exchange", long),
        sized("strided-send,strided-put", "8 1K" if quick else "8 64 256 1K 4K"),
        sized(WINDOWS + ",get,put" * (name != "mpich"), regions),
        sized(f"{WINDOWS} --memory=shared", regions),
        sized(COLLECTIVES, blocks),
        "halo 8 32 96",
        "job",
    ]


def jobs_of(name: str, quick: bool) -> dict[str, list[Job]]:
    """Two nodes have two ranks each. In a test of two, those are on different nodes."""
    one = Job(f"exec-{name}", "", name)
    two = one._replace(ranks=4, nodes=2)
    sizes = "8 64K" if quick else "8 4K 64K 1M"
    pairs = [sized("latency,bandwidth,exchange", sizes), sized("rate,strided-send", "8"), "job"]
    # MPICH never yields a core, so with more ranks than cores it would time the scheduler.
    groups = [sized(f"ring,{COLLECTIVES}", sizes), "halo 8 32"] * (name != "mpich" or len(CPUS) > 3)
    # Debian builds these for Open MPI alone.
    applications = ["lammps", "hpcc"] * (name != "mpich")
    lists = on_one_node(name, quick), pairs + groups, applications, applications
    return {
        suite: [base._replace(arguments=each) for each in arguments]
        for suite, base, arguments in zip(SUITES, (one, two, one, two), lists)
    }


def mpi_suites(quick: bool) -> dict[str, list[Job]]:
    tables = [jobs_of(name, quick) for name in MPIS]
    return {suite: [job for table in tables for job in table[suite]] for suite in SUITES}
