# SPDX-License-Identifier: BSD-2-Clause
"""Awaiting a request, and the calls that wait without one."""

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
POLL_SECONDS = 0.03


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


async def poll(attempt: Callable[[], T]) -> T:
    """Repeats a call that does not wait, soon at first and then less often."""
    seconds = 0.001
    while True:
        with contextlib.suppress(TimedOut):
            return attempt()
        await asyncio.sleep(seconds)
        seconds = min(2 * seconds, POLL_SECONDS)


async def in_thread(call: Callable[[float], T]) -> T:
    """Repeats a call that takes a timeout, so that its thread ends soon after a cancellation."""
    while True:
        with contextlib.suppress(TimedOut):
            return await asyncio.to_thread(call, RETRY_SECONDS)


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
