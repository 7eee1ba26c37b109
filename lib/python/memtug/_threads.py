# SPDX-License-Identifier: BSD-2-Clause
"""The package's own threads: for calls that a signal would ruin, and for requests' callbacks."""

import contextlib
import logging
import os
import queue
import signal
import threading
from collections.abc import Callable
from typing import Any

from memtug._core import BaseEndpoint, Request

Callback = Callable[[Request], object]


def block_signals() -> None:
    faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
    signal.pthread_sigmask(signal.SIG_BLOCK, set(signal.valid_signals()) - faults)


def call_without_signals(
    call: Callable[[], object],
    undo: Callable[[], object],
    interrupt: Callable[[], object] | None = None,
) -> None:
    """Makes a call that fails for every rank if any signal handler runs while it waits.

    It runs in a thread that takes no signals, so only a handler that raises ends it. Then
    `interrupt` is repeated until the call returns, and `undo` is called in case it has succeeded.
    """
    errors: list[BaseException] = []
    ended = threading.Event()
    abandoned = threading.Event()

    def run() -> None:
        block_signals()
        try:
            call()
        except BaseException as error:
            errors.append(error)
        ended.set()
        if abandoned.is_set():
            undo()

    thread = threading.Thread(target=run, name="memtug setup", daemon=True)
    try:
        thread.start()
        # A signal that goes to another thread does not end this wait.
        while not ended.wait(0.1):
            pass
    except BaseException:
        abandoned.set()
        while interrupt and thread.is_alive() and not ended.wait(0.01):
            interrupt()
        if ended.is_set():
            undo()
        raise
    # A program may fork next.
    thread.join()
    if errors:
        raise errors.pop()


class Watcher:
    """Makes progress while any request has a callback, and runs those one at a time."""

    def __init__(self) -> None:
        # Whoever pops an entry runs its callback.
        self._watched: dict[object, tuple[Request, Callback]] = {}
        self._doorbell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._lock = threading.RLock()
        self._stopping = False
        self.thread: threading.Thread | None = None

    def add(self, endpoint: BaseEndpoint[Any], request: Request, callback: Callback) -> None:
        key = object()
        with self._lock:
            if not self.thread:
                thread = threading.Thread(
                    target=self._run, args=[endpoint], name="memtug callbacks", daemon=True
                )
                thread.start()
                self.thread = thread
        self._watched[key] = request, callback
        # If it has just ended, the thread may have looked already.
        if request._poll():
            self._call(key)
        else:
            self._doorbell.put(None)

    def stop(self) -> None:
        """Every request has ended. Returns once their callbacks have run."""
        self._stopping = True
        self._doorbell.put(None)
        if self.thread and self.thread is not threading.current_thread():
            self.thread.join()

    def _call(self, key: object) -> None:
        if entry := self._watched.pop(key, None):
            request, callback = entry
            try:
                callback(request)
            except BaseException:
                if threading.current_thread() is not self.thread:
                    raise
                logging.getLogger("memtug").exception("a request's callback has failed")

    def _call_ended(self) -> None:
        for key, (request, _) in self._watched.copy().items():
            if request._poll():
                self._call(key)

    def _run(self, endpoint: BaseEndpoint[Any]) -> None:
        # On waking, this thread should take a free CPU if there is one, but not the program's.
        with contextlib.suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        while self._watched or not self._stopping:
            if not self._watched:
                self._doorbell.get()
            ended = endpoint._ended()
            self._call_ended()
            if self._watched:
                endpoint._wait_for_end(ended)
            while not self._doorbell.empty():
                self._doorbell.get()
