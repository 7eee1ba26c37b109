# SPDX-License-Identifier: BSD-2-Clause
"""Joining a job, and making groups of its ranks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from memtug import _core
from memtug._arguments import name_bytes, setting_texts
from memtug._endpoint import BaseEndpoint
from memtug._group import Group
from memtug._threads import call_without_signals
from memtug._types import Closed, Settings

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


class Job(BaseEndpoint[int], _core.Job):
    """This process's part in a job. It comes from join(), and lasts until close() or exit."""

    def group(
        self, ranks: Iterable[int] | None = None, *, tag: int = 0, timeout: float | None = None
    ) -> Group:
        """Makes a group of these ranks, or of all. They all call this, with one list and tag."""
        group = Group(self)
        group._make(lambda: group._create(self, ranks, tag, timeout))
        return group


def join(
    *,
    rank: int | None = None,
    size: int | None = None,
    name: str | None = None,
    allgather: Callable[[bytes], Iterable[bytes]] | None = None,
    settings: Settings | None = None,
    progress_thread: bool = True,
) -> Job:
    """Joins the job that started this process, and returns once all of its ranks have.

    Processes with no launcher give their `rank`, the job's `size`, and one of these:
    `name`, which is unique to the job on this machine; or `allgather`, which takes this rank's
    bytes and returns every rank's. It is called a few times, from another thread.

    The progress thread serves other ranks, and moves operations on, while this one computes.
    """
    ways = (name is not None) + (allgather is not None)
    if (rank is not None, size is not None) != (ways, ways):
        raise TypeError("give rank and size with either name or allgather, or none of those")
    texts = setting_texts(settings)
    given = None if name is None else name_bytes(name), allgather, rank or 0, size or 0
    job = Job()
    call_without_signals(lambda: job._join(texts, progress_thread, *given), job.abort)
    return job


def open_jobs() -> list[Job]:
    return [job for job in _core.open_endpoints() if isinstance(job, Job)]


def empty(shape: int | Sequence[int], dtype: DTypeLike = float) -> NDArray[Any]:
    """Calls Job.empty() of the open job that was joined last."""
    jobs = open_jobs()
    if not jobs:
        raise Closed("shared memory belongs to a job, and this process has none open")
    return jobs[-1].empty(shape, dtype)
