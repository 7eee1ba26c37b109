# SPDX-License-Identifier: BSD-2-Clause
"""The exceptions, and the types that the package's signatures use."""

from __future__ import annotations

import errno
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

if TYPE_CHECKING:
    from memtug._core import Peer, Request

# Any object with the buffer protocol or DLPack. Python 3.11 has no type that says so.
Buffer: TypeAlias = Any
Settings: TypeAlias = Mapping[str, str | int]
Reduction: TypeAlias = Literal["sum", "product", "min", "max", "and", "or", "xor", "average"]
PeerT = TypeVar("PeerT")  # int for a job's ranks, and otherwise Peer


class Envelope(NamedTuple, Generic[PeerT]):
    """A message's sender, its tag, and its length in bytes as it was sent."""

    source: PeerT
    tag: int
    length: int


class ClientEvent(NamedTuple):
    """A client of a name has come; or it has gone, and `gone` is the error that tells how."""

    peer: Peer
    name: str
    gone: Error | None


class Error(RuntimeError):
    """The library has refused a call, or an operation has failed. `errno` is its code."""

    errno: int = 0


class PeerFailed(Error):
    """A rank, a peer or a publisher has died, closed, been disconnected, or cannot be reached."""


class TimedOut(Error):
    """A wait has run out of time. If the operation goes on, `request` is its request."""

    request: Request | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A request means nothing in the process that multiprocessing reports to.
        return type(self), self.args, {"errno": self.errno}


class Truncated(Error):
    """A message was longer than the buffer, which holds its start."""


class Cancelled(Error):
    """The operation was withdrawn, or its group, job or endpoint was closed before it ended."""


class Closed(Error):
    """The object has been closed, or belongs to the process that this one was forked from."""


CLASSES: dict[int, type[Error]] = {
    errno.ECONNRESET: PeerFailed,
    errno.ECONNREFUSED: PeerFailed,
    errno.ECONNABORTED: PeerFailed,
    errno.EHOSTUNREACH: PeerFailed,
    errno.ETIMEDOUT: TimedOut,
    errno.ETIME: TimedOut,
    errno.EMSGSIZE: Truncated,
    errno.ECANCELED: Cancelled,
    errno.EBADF: Closed,
}


def error_for(code: int, message: str) -> Error:
    error = CLASSES.get(code, Error)(message)
    error.errno = code
    return error
