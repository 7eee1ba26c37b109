# SPDX-License-Identifier: BSD-2-Clause
"""Servers and clients on one node, which find each other by name."""

from __future__ import annotations

import contextlib
import os

from memtug import _core
from memtug._arguments import group_id, name_bytes, setting_texts, user_id
from memtug._core import Peer
from memtug._endpoint import BaseEndpoint
from memtug._types import ClientEvent, Settings


class Endpoint(BaseEndpoint[Peer], _core.Endpoint):
    """A server, a client or both, outside any job. It lasts until close() or exit.

    It sends, receives and opens regions as a job does, with a Peer where that takes a rank.
    The progress thread answers clients, and moves operations on, while the program computes.
    """

    def __init__(self, *, settings: Settings | None = None, progress_thread: bool = True) -> None:
        super().__init__()
        self._open(setting_texts(settings), progress_thread)

    def listen(
        self,
        name: str,
        *,
        allow_user: int | str | None = None,
        allow_group: int | str | None = None,
        allow_anyone: bool = False,
        distrust: bool = False,
        max_clients: int | None = None,
        client_timeout: float | None = 5,
    ) -> None:
        """Takes a name, among this user's. Other users connect only if allowed.

        Their clients are foreign, and with `distrust` this user's are too. A user may have
        `max_clients` of those, and one that keeps an operation waiting for `client_timeout`
        seconds is disconnected.
        """
        if max_clients is not None and max_clients < 1:
            raise ValueError(f"max_clients is None or positive, not {max_clients}")
        allowed = user_id(allow_user), group_id(allow_group), allow_anyone
        self._listen(name_bytes(name), *allowed, distrust, max_clients or 0, client_timeout)

    def lookup(
        self, name: str, *, user: int | str | None = None, timeout: float | None = None
    ) -> Peer:
        """Connects to the server of a name, whenever that starts. It is this user's, or `user`'s.

        The peer is the same each time until it has gone. After that this finds its successor.
        """
        uid = user_id(user)
        return self._lookup(name_bytes(name), os.geteuid() if uid is None else uid, timeout)

    def client_event(self, *, timeout: float | None = None) -> ClientEvent:
        """Waits until a client has come or gone. After the first call, all events are kept."""
        while True:
            self._await_event(timeout)
            # Another thread may take it first.
            with contextlib.suppress(IndexError):
                return self._events.popleft()

    async def lookup_async(self, name: str, *, user: int | str | None = None) -> Peer:
        """Like lookup(), for asyncio."""
        from memtug._asyncio import poll

        return await poll(lambda: self.lookup(name, user=user, timeout=0))

    async def client_event_async(self) -> ClientEvent:
        """Like client_event(), for asyncio. Cancelling it loses no event."""
        from memtug._asyncio import in_thread

        while True:
            await in_thread(self._await_event)
            with contextlib.suppress(IndexError):
                return self._events.popleft()
