# SPDX-License-Identifier: BSD-2-Clause
"""Messages, get and put, collectives, servers, and publish and subscribe, with one copy or none."""

from memtug._core import Peer, Region, Remote, Request, version
from memtug._group import Group
from memtug._job import Job, empty, join
from memtug._names import Endpoint
from memtug._pubsub import Loan, Publisher, Sample, Subscriber
from memtug._types import (
    Cancelled,
    ClientEvent,
    Closed,
    Envelope,
    Error,
    PeerFailed,
    TimedOut,
    Truncated,
)

__version__ = version
__all__ = [
    "Cancelled",
    "ClientEvent",
    "Closed",
    "Endpoint",
    "Envelope",
    "Error",
    "Group",
    "Job",
    "Loan",
    "Peer",
    "PeerFailed",
    "Publisher",
    "Region",
    "Remote",
    "Request",
    "Sample",
    "Subscriber",
    "TimedOut",
    "Truncated",
    "empty",
    "join",
]
