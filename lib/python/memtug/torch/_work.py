# SPDX-License-Identifier: BSD-2-Clause
"""The handle of an asynchronous operation, and its future."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import memtug

Finish = Callable[[], object]


class Question(threading.local):
    """While `asking` is set, Work.get_future() only notes which work it was called on."""

    asking = False
    answer: Work | None = None


question = Question()


class Work(dist.Work):  # type: ignore[misc]
    """A request, and what remains to be done with the tensors once that has succeeded."""

    def __init__(
        self, request: memtug.Request, outputs: list[Tensor], finish: Finish | None
    ) -> None:
        super().__init__()
        self._request = request
        self._outputs = outputs
        self._finish = finish
        self._lock = threading.Lock()  # for the rest
        self._concluded = False
        self._error: Exception | None = None
        self._trigger: torch.futures.Future[None] | None = None
        self._future: torch.futures.Future[list[Tensor]] | None = None

    def conclude(self, _: object = None) -> None:
        """The request has ended. Any number of threads may call this."""
        with self._lock:
            if self._concluded:
                return
            try:
                self._request.wait()
                if self._finish:
                    self._finish()
            except Exception as error:
                self._error = error
            self._finish = None
            self._concluded = True
            trigger = self._trigger
        if trigger:
            trigger.set_result(None)

    def _wait_for_request(self, seconds: float | None) -> None:
        try:
            self._request.wait(seconds)
        except memtug.Error:
            if not self._request.done():
                raise

    def wait(self, timeout: timedelta | None = None) -> bool:
        self._wait_for_request(timeout.total_seconds() if timeout else None)
        self.result()
        # Another thread may have concluded, and be about to complete it.
        if self._future:
            self._future.wait()
        return True

    def result(self) -> list[Tensor]:
        if not self.is_completed():
            raise RuntimeError("the work has no result until it has completed")
        if self._error:
            raise self._error
        return self._outputs

    def is_completed(self) -> bool:
        if not self._request.done():
            return False
        self.conclude()
        return True

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        return self._error if self.is_completed() else None

    def _source_rank(self) -> int:
        return int(self._request.envelope.source)

    source_rank = _source_rank

    def get_future(self) -> torch.futures.Future[list[Tensor]]:
        if question.asking:
            question.answer = self
            return torch.futures.Future()
        with self._lock:
            if self._future:
                return self._future
            # Only an error that a callback raises is one that C++ code, such as DDP's, can see.
            trigger = self._trigger = torch.futures.Future()
            self._future = trigger.then(lambda _: self.result())
            concluded = self._concluded
        if concluded:
            trigger.set_result(None)
        else:
            self._watch()
        return self._future

    def _watch(self) -> None:
        self._request.add_done_callback(self.conclude)


class CollectiveWork(Work):
    def __init__(
        self, job: memtug.Job, request: memtug.Request, outputs: list[Tensor], finish: Finish | None
    ) -> None:
        super().__init__(request, outputs, finish)
        self._job = job

    def _watch(self) -> None:
        # A callback may wait for this future, as PowerSGD's does, and callbacks have one thread.
        if self._job._watcher.thread is threading.current_thread():
            self._wait_for_request(None)
        super()._watch()


class MessageWork(Work):
    """A wait with no timeout of its own takes the group's, and then withdraws the operation."""

    def __init__(
        self, timeout: timedelta, request: memtug.Request, tensor: Tensor, finish: Finish | None
    ) -> None:
        super().__init__(request, [tensor], finish)
        self._timeout = timeout

    def wait(self, timeout: timedelta | None = None) -> bool:
        try:
            return super().wait(timeout or self._timeout)
        except memtug.TimedOut:
            if not timeout:
                self._request.cancel()
            raise


def unwrap(wrapper: dist.Work) -> Work | None:
    """Finds our work inside the C++ object that PyTorch hands to the program in its place."""
    if type(wrapper) is not dist.Work:
        return None
    question.asking = True
    try:
        with contextlib.suppress(RuntimeError):
            wrapper.get_future()
        return question.answer
    finally:
        question.asking = False
        question.answer = None


def forward(name: str) -> None:
    original = getattr(dist.Work, name)

    @functools.wraps(original)
    def method(wrapper: dist.Work) -> Any:
        work = unwrap(wrapper)
        return getattr(work, name)() if work else original(wrapper)

    setattr(dist.Work, name, method)


@functools.cache
def forward_queries() -> None:
    """PyTorch's wrapper passes on only wait() and get_future() to a work that is written in Python.

    So is_completed() would never be true, and a recv() from any source could not tell its sender.
    """
    for name in "is_completed", "is_success", "exception", "result", "source_rank", "_source_rank":
        forward(name)
