# SPDX-License-Identifier: BSD-2-Clause
"""Joining a job, what is made from one, and closing it."""

from __future__ import annotations

import atexit
import contextlib
import errno
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from memtug import _core
from memtug._group import Group
from memtug._threads import Watcher, call_without_signals
from memtug._types import Buffer, Cancelled, Closed, Error, error_for, setting_texts

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

CLOSE_SECONDS = 10

# The variables that a join has put in the environment, by process id, since a child inherits this.
lent_variables: dict[int, Mapping[str, str]] = {}


class Job(_core.Endpoint):
    """This process's part in a job. It comes from join(), and lasts until close() or exit."""

    def __init__(self) -> None:
        self._watcher = Watcher()

    def group(
        self, ranks: Iterable[int] | None = None, *, tag: int = 0, timeout: float | None = None
    ) -> Group:
        """Makes a group of these ranks, or of all. They all call this, with one list and tag."""
        group = Group(self)
        group._make(lambda: group._create(self, ranks, tag, timeout))
        return group

    def register(self, buffer: Buffer, *, writable: bool = False) -> _core.Region:
        """Lets the ranks that have the region's key get from a buffer, and perhaps put to it."""
        return _core.Region(self, buffer, writable)

    def open(self, rank: int, key: Buffer) -> _core.Remote:
        """Opens a rank's region."""
        return _core.Remote(self, rank, key)

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = float) -> NDArray[Any]:
        """Returns an array in memory that the job's other ranks on this node can map."""
        from memtug._arrays import allocate

        return allocate(self, shape, dtype)

    def close(self, timeout: float | None = CLOSE_SECONDS) -> None:
        """Leaves the job. Arrays stay usable.

        Sends, puts and collectives are finished first, while each ends within the timeout. If one
        fails, the job is closed all the same and its error is raised. The rest are cancelled.
        """
        if self.closed:
            return
        try:
            self._finish(timeout)
        finally:
            self.abort()

    def _finish(self, timeout: float | None = CLOSE_SECONDS) -> None:
        for request in self._owed():
            with contextlib.suppress(Cancelled, Closed):
                request.wait(timeout)

    def abort(self) -> None:
        """Leaves the job at once, and cancels every operation."""
        if self.closed:
            return
        try:
            self._leave()
        finally:
            self._watcher.stop()

    def __enter__(self) -> Job:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            self.close()
        else:
            with contextlib.suppress(Error):
                self.abort()


@contextlib.contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets them for one join. Another thread's would take them for its own, so that is refused."""
    claim = lent_variables.setdefault if variables else lent_variables.get
    if claim(os.getpid(), variables) is not variables:
        raise error_for(errno.EBUSY, "another thread is joining a job by name")
    before = {name: os.environ[name] for name in variables if name in os.environ}
    try:
        os.environ.update(variables)
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
        if variables:
            lent_variables.pop(os.getpid(), None)


def join(
    *,
    rank: int | None = None,
    size: int | None = None,
    name: str | None = None,
    allgather: Callable[[bytes], Iterable[bytes]] | None = None,
    settings: Mapping[str, str | int] | None = None,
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
    variables = {}
    if name is not None:
        variables = {"MEMTUG_JOB": name, "MEMTUG_RANK": str(rank), "MEMTUG_SIZE": str(size)}
        texts.append(b"launcher=memtug")
    job = Job()
    with contextlib.nullcontext() if allgather else environment(variables):
        call_without_signals(
            lambda: job._join(texts, progress_thread, allgather, rank or 0, size or 0), job.abort
        )
    return job


def empty(shape: int | Sequence[int], dtype: DTypeLike = float) -> NDArray[Any]:
    """Calls Job.empty() of the open job that was joined last."""
    jobs = _core.open_jobs()
    if not jobs:
        raise Closed("shared memory belongs to a job, and this process has none open")
    return jobs[-1].empty(shape, dtype)


@atexit.register
def close_all() -> None:
    """No operation may be using a buffer when the interpreter starts to free them."""
    with contextlib.ExitStack() as stack:
        for job in _core.open_jobs():
            stack.callback(job.close)
