# SPDX-License-Identifier: BSD-2-Clause
"""What a job shares with an endpoint that goes by names: memory, regions and closing."""

from __future__ import annotations

import atexit
import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Self

from memtug import _core
from memtug._threads import Watcher
from memtug._types import Buffer, Cancelled, Closed, Error, PeerT

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

CLOSE_SECONDS = 10


class BaseEndpoint(_core.BaseEndpoint[PeerT], Generic[PeerT]):
    def __init__(self) -> None:
        self._watcher = Watcher()

    def register(self, buffer: Buffer, *, writable: bool = False) -> _core.Region:
        """Lets the peers that have the region's key get from a buffer, and perhaps put to it."""
        return _core.Region(self, buffer, writable)

    def open(self, peer: PeerT, key: Buffer) -> _core.Remote:
        """Opens the region of a rank or a peer."""
        return _core.Remote(self, peer, key)

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = float) -> NDArray[Any]:
        """Returns an array in allocator memory, which a job's other ranks on this node can map."""
        from memtug._arrays import allocate

        return allocate(self, shape, dtype)

    def close(self, timeout: float | None = CLOSE_SECONDS) -> None:
        """Leaves the job, or closes the endpoint. Arrays stay usable.

        Sends, puts and collectives are finished first, while each ends within the timeout. If one
        fails, this closes all the same and its error is raised. The rest are cancelled.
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
        """Closes at once, and cancels every operation."""
        if self.closed:
            return
        try:
            self._close()
        finally:
            self._watcher.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            self.close()
        else:
            with contextlib.suppress(Error):
                self.abort()


@atexit.register
def close_all() -> None:
    """No operation may be using a buffer when the interpreter starts to free them."""
    with contextlib.ExitStack() as stack:
        for endpoint in _core.open_endpoints():
            stack.callback(endpoint.close)
