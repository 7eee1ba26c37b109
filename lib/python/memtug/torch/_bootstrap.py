# SPDX-License-Identifier: BSD-2-Clause
"""Joining a job through PyTorch's store, whatever has started the processes.

A store may outlive a process group, and under torchrun the processes too. So it may hold the keys
of earlier joins, which had other ranks or were left half done. Each join first agrees on a new
prefix: the others each post a random token, and rank 0 answers under it, so no answer is stale.
"""

import functools
import itertools
import time
import uuid
from datetime import timedelta

from torch.distributed import DistStoreError, Store

import memtug

POLL_SECONDS = 0.005


def ask_for_prefix(store: Store, rank: int, timeout: timedelta) -> str:
    token = f"memtug/answer/{uuid.uuid4().hex}"
    store.set(f"memtug/token/{rank}", token)
    store.wait([token], timeout)
    prefix: str = store.get(token).decode()
    store.set(f"{prefix}/present/{rank}", "1")
    return prefix


def hand_out_prefix(store: Store, size: int, timeout: timedelta) -> str:
    """A token may be an old one, so this goes on reading them until every rank has the prefix."""
    prefix = f"memtug/{uuid.uuid4().hex}"
    deadline = time.monotonic() + timeout.total_seconds()
    tokens = [f"memtug/token/{rank}" for rank in range(1, size)]
    present = [f"{prefix}/present/{rank}" for rank in range(1, size)]
    answered: set[bytes] = set()
    while present and not store.check(present):
        if timeout and time.monotonic() > deadline:
            raise DistStoreError(f"not all {size} ranks joined within {timeout}")
        store.wait(tokens, timeout)
        for token in set(store.multi_get(tokens)) - answered:
            store.set(token.decode(), prefix)
            answered.add(token)
        time.sleep(POLL_SECONDS)
    return prefix


def join(store: Store, rank: int, size: int, timeout: timedelta) -> memtug.Job:
    rounds = itertools.count()

    # Only the thread that calls allgather() waits for the store, so Ctrl-C ends the join.
    @functools.cache
    def prefix() -> str:
        if rank:
            return ask_for_prefix(store, rank, timeout)
        return hand_out_prefix(store, size, timeout)

    def allgather(mine: bytes) -> list[bytes]:
        folder = f"{prefix()}/{next(rounds)}"
        keys = [f"{folder}/{other}" for other in range(size)]
        store.set(keys[rank], mine)
        store.wait(keys, timeout)
        return list(store.multi_get(keys))

    return memtug.join(rank=rank, size=size, allgather=allgather)
