# SPDX-License-Identifier: BSD-2-Clause
"""Awaiting a request, a publisher or a subscriber."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from typing import TypeVar

from memtug._core import Publisher, Request, Subscriber
from memtug._types import TimedOut

T = TypeVar("T")

# For what wakes nobody: a close, or another task's call that has taken the wake-up.
RETRY_SECONDS = 0.1


async def wait(request: Request) -> Request:
    """Cancelling the task cancels the request."""
    if not request.done():
        loop = asyncio.get_running_loop()
        ended = asyncio.Event()

        def wake(_: Request) -> None:
            # The loop may have been closed.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(ended.set)

        request.add_done_callback(wake)
        try:
            await ended.wait()
        except asyncio.CancelledError:
            request.cancel()
            raise
    request.wait()
    return request


async def retry(port: Publisher | Subscriber, attempt: Callable[[], T]) -> T:
    """Repeats a call that does not wait, whenever the descriptor says that it is worth it."""
    loop = asyncio.get_running_loop()
    # Other tasks get a turn, even if this one is always behind.
    await asyncio.sleep(0)
    while True:
        descriptor = port.fileno()
        with contextlib.suppress(TimedOut):
            return attempt()
        # A loop has one reader for each descriptor, and the original may be closed meanwhile.
        own = os.dup(descriptor)
        woken = asyncio.Event()
        timer = loop.call_later(RETRY_SECONDS, woken.set)
        try:
            loop.add_reader(own, woken.set)
            await woken.wait()
        finally:
            timer.cancel()
            loop.remove_reader(own)
            os.close(own)
