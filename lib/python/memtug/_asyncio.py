# SPDX-License-Identifier: BSD-2-Clause
"""Awaiting a request."""

import asyncio
import contextlib

from memtug._core import Request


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
