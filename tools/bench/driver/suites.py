# SPDX-License-Identifier: BSD-2-Clause
"""What is measured. A suite is a list of jobs, which take turns round by round."""

from typing import Any, NamedTuple

from . import CPUS, KiB, MiB

OURS = "memtug memtug:shared module device"
ONE_OF_EACH = "memtug ucx shm ompi ompi-ucx"
IN_BULK = f"{OURS} ucx ucx-nocma ucx-eager shm shm-nocma ompi ompi-nocma"
PING = "latency --size=8 --samples=101"
LOOPBACK = "provider=tcp,interface=lo"
SCALE_DESCRIPTORS, SCALE_ADDRESSES = 256, 2048 * MiB  # the limits of a rank in an all-to-all


class Job(NamedTuple):
    contender: str
    arguments: str
    memory: str = "malloc"
    label: str = ""  # its name in the report, if that is not the contender's
    prefix: str = ""  # what follows "env": variables, or a command such as prlimit
    ranks: int = 2
    cpus: int = len(CPUS)
    once: bool = False  # in the first round only


def scale_jobs(quick: bool) -> list[Job]:
    few, many, senders = (4, 16, 4) if quick else (128, 1024, 256)
    clients, limit, messages = (200, 2 * MiB, 8000) if quick else (100_000, 16 * MiB, 32_000)
    limited = f"prlimit --nofile={SCALE_DESCRIPTORS} --as={SCALE_ADDRESSES}"
    return [
        Job("scale", "all-to-all 3", label=f"{few} ranks", prefix=limited, ranks=few),
        Job("scale", "all-to-all 3", label="memtug", prefix=limited, ranks=many, once=True),
        Job("scale", f"clients {clients}", label="memtug", once=True),
        Job("scale", f"unexpected {limit}", label="memtug", ranks=senders + 1, once=True),
        Job("scale", f"masks {messages}", label="memtug"),
    ]


def all_suites(quick: bool) -> dict[str, list[Job]]:
    def jobs(who: str, tests: str, sizes: str = "", few: str = "", **fields: Any) -> list[Job]:
        """A job for each CONTENDER[:MEMORY]. A quick run has only the few sizes, if given."""
        tests += "".join(f" --size={size}" for size in (few if quick and few else sizes).split())
        pairs = (word.partition(":") for word in who.split())
        return [Job(name, tests, memory or "malloc", **fields) for name, _, memory in pairs]

    to_64m, regions = "8 64 256 1K 4K 16K 64K 256K 1M 4M 16M 64M", ("8 4K 64K 1M 16M", "8 1M")
    limits = [4 * KiB, 64 * KiB, MiB, 16 * MiB] if quick else [4**n * KiB for n in range(1, 9)]
    few_files, conduit = "prlimit --nofile=1024", f"--conduit={LOOPBACK}"
    idle_ranks = [
        Job("memtug", PING, prefix=few_files),
        Job("memtug", PING, prefix=few_files, ranks=256),
        Job("memtug", "startup", prefix=few_files, ranks=256, once=True),
    ]
    # fmt: off
    return {
        "fifo": jobs("limits", f"{MiB}") + jobs("memtug", "fifo-latency,fifo-rate", "8")
        + jobs("memtug:shared", "get --path=mapped", "1M"),
        "small": jobs("limits", "4096") + jobs(f"{ONE_OF_EACH} vader provider", "latency,rate", "8")
        + jobs("perftest", "latency") + jobs("perftest", "rate"),
        "latency": jobs(f"{IN_BULK} ompi-ucx-nocma vader provider", "latency",
                        to_64m, "256 4K 64K"),
        "rate": jobs(f"{IN_BULK} ompi-ucx-nocma", "rate", "8 64 256 1K 4K 16K 64K", "256 4K"),
        "bandwidth": [Job("limits", f"{size}") for size in limits]
        + jobs(f"{IN_BULK} ucx:shared ompi-ucx ompi-ucx-nocma vader provider", "bandwidth",
               to_64m, "4K 64K 1M 16M"),
        "exchange": jobs(f"{IN_BULK} ompi-ucx", "exchange", "8 1K 16K 256K 1M 16M", "1M"),
        "region": jobs(f"{OURS} ucx ucx-nocma ucx:shared shm shm-nocma ompi ompi:shared",
                       "get,put,atomic", *regions)
        # Like the peers with CMA off, this needs the owner's progress.
        + jobs("memtug", "get,put --path=copy", *regions, label="copy"),
        "collectives": jobs("memtug memtug:shared module ompi ompi-nocma ompi-ucx-nocma ompi-ucc "
                            "vader vader-coll", "barrier,bcast,allreduce",
                            "8 256 4K 64K 1M 4M", "8 4M"),
        "wake": jobs("limits", "4096") + jobs("memtug ucx", "wake --samples=101"),
        "fan-in": jobs(f"{ONE_OF_EACH} ucx-nocma ompi-nocma", "fan-in", "8 4K", "8",
                       ranks=min(max(len(CPUS), 4), 16)),
        "crowd": jobs("ucx shm", "ring", "8", ranks=8, cpus=2)
        + jobs("memtug ompi ompi-ucx vader-coll", "ring,barrier,allreduce", "8", ranks=8, cpus=2),
        "startup": [job for ranks in ([4] if quick else [2, 8, 32])
                    for job in jobs("memtug ucx shm ompi", "startup", ranks=ranks)],
        "scale": scale_jobs(quick) + ([] if quick else idle_ranks),
        "conduit": jobs("memtug", PING)
        + jobs("memtug", PING, label="idle-conduit", prefix=f"MEMTUG_CONDUITS={LOOPBACK}")
        + jobs("memtug", f"{PING} {conduit}", label="conduit")
        # Like fi_pingpong, this cannot sleep, and so has no descriptor to pay for.
        + jobs("memtug", f"{PING} {conduit}", label="spinning-conduit",
               prefix="MEMTUG_SPIN_US=forever")
        + jobs("memtug", f"bandwidth --samples=101 {conduit}", "1M", label="conduit")
        + jobs("pingpong", "latency") + jobs("pingpong", "bandwidth"),
    }
    # fmt: on
