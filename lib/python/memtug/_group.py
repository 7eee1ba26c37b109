# SPDX-License-Identifier: BSD-2-Clause
"""Groups and their collectives."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from memtug import _core
from memtug._core import Request
from memtug._threads import call_without_signals
from memtug._types import Buffer, Reduction

NO_COLOR = -1


class Group(_core.Group):
    """An ordered set of a job's ranks, from Job.group(). All call its collectives in one order.

    A collective reads `data` and writes `out`. A reduction with no `out` works in place. A buffer
    with a block for each member is divided equally, unless `counts` gives each block's items.
    The two buffers may overlap.
    """

    def __init__(self, job: _core.Job) -> None:
        self._job = job

    def _make(self, call: Callable[[], None]) -> None:
        call_without_signals(call, self.close, self._job._interrupt)

    def split(self, color: int | None, key: int = 0) -> Group | None:
        """Returns the group of those that give this color, in order of key; or None for None."""
        if color is not None and color < 0:
            raise ValueError(f"a color is None or at least 0, not {color}")
        part = Group(self._job)
        part._make(lambda: part._derive(self, False, NO_COLOR if color is None else color, key))
        return None if color is None else part

    def shrink(self) -> Group:
        """Returns a group of the living members, who all call this. It breaks this group."""
        survivors = Group(self._job)
        survivors._make(lambda: survivors._derive(self, True, 0, 0))
        return survivors

    def broadcast(self, buffer: Buffer, root: int = 0, *, block: bool = True) -> Request:
        """Copies the root's buffer to the others'."""
        return self._start("broadcast", buffer, buffer, None, root, None, None, block)

    def reduce(
        self,
        data: Buffer,
        out: Buffer | None = None,
        op: Reduction = "sum",
        root: int = 0,
        *,
        block: bool = True,
    ) -> Request:
        """Combines the members' data, item by item, for the root."""
        return self._start(
            "reduce", data, data if out is None else out, op, root, None, None, block
        )

    def allreduce(
        self, data: Buffer, out: Buffer | None = None, op: Reduction = "sum", *, block: bool = True
    ) -> Request:
        """Combines the members' data, item by item, for all."""
        return self._start(
            "allreduce", data, data if out is None else out, op, 0, None, None, block
        )

    def scan(
        self, data: Buffer, out: Buffer | None = None, op: Reduction = "sum", *, block: bool = True
    ) -> Request:
        """Combines this member's data with that of the lower ranks."""
        return self._start("scan", data, data if out is None else out, op, 0, None, None, block)

    def exscan(
        self, data: Buffer, out: Buffer | None = None, op: Reduction = "sum", *, block: bool = True
    ) -> Request:
        """Combines the data of the lower ranks. Rank 0's `out` stays as it is."""
        return self._start("exscan", data, data if out is None else out, op, 0, None, None, block)

    def reduce_scatter(
        self,
        data: Buffer,
        out: Buffer,
        op: Reduction = "sum",
        *,
        counts: Sequence[int] | None = None,
        block: bool = True,
    ) -> Request:
        """Combines the members' data, and gives each member one block of the result."""
        return self._start("reduce_scatter", data, out, op, 0, counts, None, block)

    def gather(
        self,
        data: Buffer,
        out: Buffer | None,
        root: int = 0,
        *,
        counts: Sequence[int] | None = None,
        block: bool = True,
    ) -> Request:
        """Collects each member's data in the root's `out`. All give `counts`, or none does."""
        return self._start("gather", data, out, None, root, None, counts, block)

    def allgather(
        self, data: Buffer, out: Buffer, *, counts: Sequence[int] | None = None, block: bool = True
    ) -> Request:
        """Collects each member's data in every member's `out`."""
        return self._start("allgather", data, out, None, 0, None, counts, block)

    def scatter(
        self,
        data: Buffer | None,
        out: Buffer,
        root: int = 0,
        *,
        counts: Sequence[int] | None = None,
        block: bool = True,
    ) -> Request:
        """Gives each member one block of the root's data. All give `counts`, or none does."""
        return self._start("scatter", data, out, None, root, counts, None, block)

    def alltoall(
        self,
        data: Buffer,
        out: Buffer,
        *,
        counts: Sequence[int] | None = None,
        out_counts: Sequence[int] | None = None,
        block: bool = True,
    ) -> Request:
        """Gives each member one block of every member's data."""
        if (counts is None) != (out_counts is None):
            raise TypeError("give both counts and out_counts, or neither")
        return self._start("alltoall", data, out, None, 0, counts, out_counts, block)
