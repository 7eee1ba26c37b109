# SPDX-License-Identifier: BSD-2-Clause
"""Messages, get and put, and collectives between processes, with one copy or none."""

from memtug._core import Region, Remote, Request, version
from memtug._group import Group
from memtug._job import Job, empty, join
from memtug._types import Cancelled, Closed, Envelope, Error, PeerFailed, TimedOut, Truncated

__version__ = version
__all__ = [
    "Cancelled",
    "Closed",
    "Envelope",
    "Error",
    "Group",
    "Job",
    "PeerFailed",
    "Region",
    "Remote",
    "Request",
    "TimedOut",
    "Truncated",
    "empty",
    "join",
]
