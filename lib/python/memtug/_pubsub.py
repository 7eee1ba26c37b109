# SPDX-License-Identifier: BSD-2-Clause
"""Publish and subscribe between processes of one node, by name and with no copy."""

from __future__ import annotations

import contextlib
import errno
import weakref
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

from memtug import _core
from memtug._arguments import group_id, name_bytes, setting_texts, user_id
from memtug._types import Buffer, PeerFailed, Settings, error_for

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

Shape = int | Sequence[int] | None


class Lent:
    """What a loan and a sample share: memory, until they end."""

    _memory: Any

    def _current(self) -> Any:
        if (memory := self._memory) is None:
            raise error_for(errno.EBADF, f"the {type(self).__name__.lower()} has ended")
        return memory

    @property
    def data(self) -> memoryview:
        """Its bytes, in place."""
        return memoryview(self._current())

    def array(self, dtype: DTypeLike = "uint8", shape: Shape = None) -> NDArray[Any]:
        """Shows its bytes as a NumPy array, in place."""
        from memtug._arrays import array_in

        return array_in(self._current(), shape, dtype)

    def __enter__(self) -> Self:
        return self


class Loan(Lent):
    """A buffer to fill. A with block publishes it, or discards it after an exception."""

    def __init__(self, memory: _core.Borrowed) -> None:
        self._memory = memory
        self._arrays: list[weakref.ref[NDArray[Any]]] = []

    def array(self, dtype: DTypeLike = "uint8", shape: Shape = None) -> NDArray[Any]:
        """Shows the buffer as a NumPy array, which becomes read-only when the loan ends."""
        array = super().array(dtype, shape)
        self._arrays.append(weakref.ref(array))
        return array

    def _end(self) -> None:
        self._memory = None
        for reference in self._arrays:
            if (array := reference()) is not None:
                array.flags.writeable = False

    def publish(self, length: int | None = None) -> None:
        """Publishes all of it, or its first bytes. It must not be written after this."""
        self._current().publish(len(self.data) if length is None else length)
        self._end()

    def discard(self) -> None:
        """Gives it back unpublished, unless it has ended."""
        if (memory := self._memory) is not None:
            memory.discard()
        self._end()

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None and self._memory is not None:
            self.publish()
        self.discard()


class Sample(Lent):
    """A published buffer, read-only. It is held for as long as this, or any view of it, is.

    `sequence` counts its publisher's samples from 0, and `missed` those dropped just before it.
    """

    def __init__(self, memory: _core.Received) -> None:
        self._memory = memory
        self.sequence = memory.sequence
        self.missed = memory.missed

    def release(self) -> None:
        """Lets the publisher use the buffer again, once no view of it is left."""
        self._memory = None

    def __exit__(self, *exception: object) -> None:
        self.release()


class Publisher(_core.Publisher):
    """The one publisher of a name, among this user's. Samples have up to `max_length` bytes.

    A subscriber that is `queue_length` samples behind loses its oldest, or with `wait` holds the
    publisher up. It may hold `max_held` samples. Other users subscribe only if allowed.
    """

    def __init__(
        self,
        name: str,
        max_length: int,
        *,
        wait: bool = False,
        allow_user: int | str | None = None,
        allow_group: int | str | None = None,
        allow_anyone: bool = False,
        queue_length: int = 8,
        max_held: int = 4,
        max_subscribers: int = 32,
        settings: Settings | None = None,
    ) -> None:
        limits = queue_length, max_held, max_subscribers
        if min(limits) < 1:
            raise ValueError("queue_length, max_held and max_subscribers must be positive")
        allowed = user_id(allow_user), group_id(allow_group), allow_anyone
        self._open(name_bytes(name), max_length, wait, *allowed, *limits, setting_texts(settings))

    def borrow(self, length: int | None = None, *, timeout: float | None = None) -> Loan:
        """Lends a buffer of `length` bytes, or of max_length. It may hold an earlier sample."""
        return Loan(_core.Borrowed(self, self.max_length if length is None else length, timeout))

    def publish(self, data: Buffer, *, timeout: float | None = None) -> None:
        """Publishes a copy of any buffer."""
        _core.publish_copy(self, data, timeout)

    async def borrow_async(self, length: int | None = None) -> Loan:
        """Like borrow(), for asyncio."""
        from memtug._asyncio import retry

        return await retry(self, lambda: self.borrow(length, timeout=0))

    async def wait_for_subscribers_async(self, count: int = 1) -> int:
        """Like wait_for_subscribers(), for asyncio."""
        from memtug._asyncio import retry

        return await retry(self, lambda: self.wait_for_subscribers(count, timeout=0))


class Subscriber(_core.Subscriber):
    """Receives what the publisher of a name publishes from now on, whenever that starts.

    The publisher is this user's, unless `user` names another. Iterating gives samples until the
    publisher has gone, and can be repeated for its successor.
    """

    def __init__(
        self, name: str, *, user: int | str | None = None, settings: Settings | None = None
    ) -> None:
        self._open(name_bytes(name), user_id(user), setting_texts(settings))

    def receive(self, *, timeout: float | None = None) -> Sample:
        """Takes the oldest sample. PeerFailed comes once, after the last of each publisher."""
        return Sample(_core.Received(self, timeout))

    async def receive_async(self) -> Sample:
        """Like receive(), for asyncio. Cancelling it loses no sample."""
        from memtug._asyncio import retry

        return await retry(self, lambda: self.receive(timeout=0))

    def __iter__(self) -> Iterator[Sample]:
        with until_publisher_goes():
            while True:
                yield self.receive()

    async def __aiter__(self) -> AsyncIterator[Sample]:
        with until_publisher_goes():
            while True:
                yield await self.receive_async()


@contextlib.contextmanager
def until_publisher_goes() -> Iterator[None]:
    try:
        yield
    except PeerFailed as error:
        if error.errno != errno.ECONNRESET:
            raise
