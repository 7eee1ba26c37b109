# SPDX-License-Identifier: BSD-2-Clause
"""Joining a job through PyTorch's store, whatever has started the processes."""

import itertools
from datetime import timedelta

from torch.distributed import Store

import memtug


def join(store: Store, rank: int, size: int, timeout: timedelta) -> memtug.Job:
    # A store may outlive a process group, and its keys are then used again.
    attempt = store.add(f"memtug/joins/{rank}", 1)
    rounds = itertools.count()

    def allgather(mine: bytes) -> list[bytes]:
        prefix = f"memtug/{attempt}/{next(rounds)}"
        keys = [f"{prefix}/{other}" for other in range(size)]
        store.set(keys[rank], mine)
        store.wait(keys, timeout)
        return list(store.multi_get(keys))

    return memtug.join(rank=rank, size=size, allgather=allgather)
