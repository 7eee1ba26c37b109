# SPDX-License-Identifier: BSD-2-Clause
# Operations that may not have ended, and waiting for them.

cdef double GRACE = 0.25  # seconds for a peer to answer a cancellation, or to finish


@cython.final
@cython.no_gc_clear
@cython.freelist(8)
cdef class Request:
    """An operation, which may have ended. It keeps its buffers until it has. It can be awaited."""

    cdef BaseEndpoint owner
    cdef Group group  # of a collective; or for a receive, one whose members must stay alive
    cdef memtug_request *handle  # freed only with this object, since any thread may wait for it
    cdef memtug_op op
    cdef memtug_envelope found
    cdef Buffer source
    cdef Buffer destination
    cdef bint running
    cdef bint owed  # closing the endpoint waits for it
    cdef object sender  # of a receive; None while any will do
    cdef int status
    cdef str reason

    def __init__(self):
        raise TypeError("requests come from the calls that start operations")

    def __dealloc__(self):
        memtug_request_free(self.handle)

    cdef int enter(self) except -1:
        if not self.owner.is_open():
            self.owner.pending.pop(self, None)
        return self.owner.enter()

    cdef Request started(self, int status, bint block, double seconds):
        """Follows the library's call that enter() came before."""
        self.owner.leave()
        self.running = True
        if status:
            self.end(status)
            self.raise_error()
        elif block:
            self.wait_or_withdraw(seconds)
        return self

    cdef str explain(self, int status):
        cdef str text = error_text(status)

        if self.group is not None and self.group.is_open():
            if memtug_group_status(<memtug_group *>self.group.handle) == status:
                text = error_text(status)
                return f"the group's timeout has run out: {text}" if status == -ETIME else text
        if self.found.peer and self.found.length > <uint64_t>self.destination.length:
            return f"{text}: {self.found.length} bytes came for {self.destination.length}"
        return text

    cdef int end(self, int status) except -1:
        """Takes the result of the library's last call. Python code can run only once it is recorded."""
        cdef Group group

        if not self.running:
            return 0
        if status:
            self.reason = self.explain(status)
        if self.found.peer and self.sender is None:
            if self.owner.is_open():
                self.sender = self.owner.peer_of(self.found.peer)
            else:
                status = -EBADF
                self.reason = f"the {self.owner.kind()} was closed as the message came"
        if self.destination is not None and (not status or self.found.peer):
            self.destination.unpack()
        self.status = status
        self.running = False
        self.owner.pending.pop(self, None)
        self.source = None
        self.destination = None
        group, self.group = self.group, None
        return 0 if group is None else group.reap()

    cdef int poll(self) except -1:
        """Returns whether it has ended. This makes no progress."""
        cdef int status

        if self.running:
            status = memtug_request_status(self.handle)
            if status != -EINPROGRESS:
                self.end(status)
        return not self.running

    cdef str why_hopeless(self):
        if self.group is not None and self.group.is_open():
            if memtug_group_status(<memtug_group *>self.group.handle) == -ECONNRESET:
                return error_text(-ECONNRESET)
        return self.owner.why_alone()

    cdef int end_if_hopeless(self) except -1:
        """The library leaves a receive from any source to the user of a shared endpoint."""
        cdef bint from_any = self.op.envelope and self.sender is None
        cdef str reason = self.why_hopeless() if not self.poll() and from_any else None

        if reason is None:
            return 0
        if not memtug_request_cancel(self.handle) and memtug_request_status(self.handle) == -ECANCELED:
            self.end(-ECONNRESET)
            self.reason = reason
        return 0

    cdef int wait_for(self, double seconds) except -1:
        """Returns whether it has ended."""
        cdef double deadline = deadline_after(seconds)
        cdef int status, ms

        while self.running:
            ms = slice_before(deadline)
            if not self.owner.is_open() and self.poll():
                break
            self.owner.enter()
            with nogil:
                status = memtug_request_wait(self.handle, ms)
            self.owner.leave()
            if not status:
                self.end(0)
                break
            self.end_if_hopeless()
            PyErr_CheckSignals()
            if now() >= deadline:
                break
        return self.poll()

    cdef int wait_or_withdraw(self, double seconds) except -1:
        """The caller never gets the request if this raises, so it takes the operation back."""
        try:
            if self.wait_for(seconds):
                return self.raise_error()
        except BaseException:
            self.cancel()
            self.owed = False
            raise
        self.cancel()
        self.owed = False
        if self.wait_for(GRACE) and self.status != -ECANCELED:
            return self.raise_error()
        error = error_for(ETIMEDOUT, f"the operation did not end within {seconds} s")
        error.request = self if self.running else None
        raise error

    cdef int raise_error(self) except -1:
        if self.status:
            raise error_for(-self.status, self.reason)
        return 0

    def wait(self, timeout=None):
        """Waits for the end, and raises the operation's error. After a timeout it goes on."""
        try:
            ended = self.wait_for(seconds_of(timeout))
        except (KeyboardInterrupt, SystemExit):
            # The program is to stop, so closing the endpoint must not take up the same wait.
            self.owed = False
            raise
        if not ended:
            error = error_for(ETIMEDOUT, f"the operation did not end within {timeout} s")
            error.request = self
            raise error
        self.raise_error()

    def done(self):
        """Makes some progress, and returns whether the operation has ended, well or not."""
        return bool(self.wait_for(0) if self.running and self.owner.is_open() else self.poll())

    def cancel(self):
        """Asks that a send or a receive be withdrawn. If it is, wait() raises Cancelled."""
        if self.running and self.owner.is_open():
            memtug_request_cancel(self.handle)
        self.poll()

    def add_done_callback(self, callback):
        """Calls callback(request) now if it has ended, or else from a thread of the package's.

        So a callback may run before one that was added earlier.
        """
        if self.poll():
            callback(self)
        else:
            self.owner._watcher.add(self.owner, self, callback)

    def _fail_with(self, Group group not None):
        """Has a receive from any source fail once a member of the group has died."""
        if self.running:
            self.group = group

    def _poll(self):
        self.end_if_hopeless()
        return bool(self.poll())

    def __await__(self):
        from memtug._asyncio import wait

        return wait(self).__await__()

    @property
    def envelope(self):
        """The source, tag and length of the message that a receive has taken."""
        if not self.poll() or not self.found.peer or self.sender is None:
            raise ValueError("the request has received no message")
        return Envelope(self.sender, self.found.tag, self.found.length)


cdef Request SUCCEEDED = Request.__new__(Request)
