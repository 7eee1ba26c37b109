# SPDX-License-Identifier: BSD-2-Clause
# What every endpoint has: messages, and closing while other threads use it. A subclass opens it, and
# says what stands for a peer.

cdef enum:
    FEW_REQUESTS = 16

cdef list unclosed = []


def open_endpoints():
    """Those of this process, oldest first."""
    return [endpoint for endpoint in unclosed if not endpoint.closed]


@cython.no_gc_clear
cdef class BaseEndpoint:
    cdef memtug_endpoint *endpoint  # held until this object goes
    cdef memtug_counter *counter  # of every operation that has ended
    cdef unsigned long forks
    cdef bint opened
    cdef bint usable  # from the end of the opening to the start of the close
    cdef int calls  # that are in the library without the GIL
    cdef unsigned long removals  # of peers' handles
    cdef Py_ssize_t eager_limit
    cdef dict pending  # as keys, oldest first: the requests that may be using their buffers
    cdef Py_ssize_t reap_at
    cdef set handles  # the regions and groups that are open

    def __cinit__(self):
        self.pending = {}
        self.handles = set()
        self.forks = forks

    def __dealloc__(self):
        memtug_counter_destroy(self.counter)
        memtug_memory_release(self.endpoint)

    @classmethod
    def __class_getitem__(cls, peer_type):
        return cls

    cdef int begin_opening(self, Settings given, bint progress_thread) except -1:
        if self.opened:
            raise ValueError("it is opened only once")
        self.opened = True
        given.options.flags = MEMTUG_ENDPOINT_PROGRESS_THREAD if progress_thread else MEMTUG_ENDPOINT_SHARED
        return 0

    cdef int adopt(self, memtug_endpoint *endpoint) except -1:
        memtug_memory_hold(endpoint)
        self.endpoint = endpoint
        if memtug_counter_create(endpoint, &self.counter):
            self.shut()
            raise MemoryError()
        self.eager_limit = memtug_endpoint_eager_limit(endpoint)
        self.usable = True
        unclosed.append(self)
        return 0

    cdef str kind(self):
        return "endpoint"

    cdef int shut(self) noexcept:
        """Closes the library's endpoint, and returns the result."""
        return 0

    cdef memtug_peer *handle_of(self, peer) except NULL:
        """The handle lasts while the endpoint is open and the caller holds the peer."""
        self.check()

    cdef object peer_of(self, memtug_peer *handle):
        """The endpoint is open. This runs no Python code."""

    cdef bint is_self(self, memtug_peer *handle) noexcept:
        return False

    cdef str why_alone(self):
        """None for as long as a message may yet come from some peer."""

    cdef int tidy(self) except -1:
        """Lets go of the handles of peers that are of no more use."""
        return 0

    cdef Request send_and_wait(self, to, memtug_peer *handle, uint64_t tag, Buffer buffer, double seconds):
        return self.start_send(handle, tag, buffer, True, seconds)

    @property
    def closed(self):
        """Whether it has been closed, or is that of a parent process."""
        return not self.is_open()

    cdef inline bint is_open(self) noexcept:
        return self.usable and self.forks == forks

    cdef int check(self) except -1:
        if self.forks != forks:
            raise error_for(EBADF, f"the {self.kind()} belongs to the process that this one was forked from")
        if not self.usable:
            raise error_for(EBADF, f"the {self.kind()} has been closed")
        return 0

    cdef int enter(self) except -1:
        self.check()
        self.calls += 1
        return 0

    cdef inline void leave(self) noexcept:
        self.calls -= 1

    cdef int pause(self) except -1:
        """Makes progress for a moment, for a call that the library wants repeated."""
        self.enter()
        with nogil:
            memtug_endpoint_wait(self.endpoint, 1)
        self.leave()
        return PyErr_CheckSignals()

    cdef int reap(self) except -1:
        """Lets go of the buffers of ended operations that nobody has waited for."""
        for request in list(self.pending):
            (<Request>request).poll()
        self.reap_at = 2 * len(self.pending) if len(self.pending) > FEW_REQUESTS else 0
        return 0

    cdef Request new_request(self, Buffer source, Buffer destination):
        cdef Request request

        if len(self.pending) > self.reap_at:
            self.reap()
        self.tidy()
        request = Request.__new__(Request)
        request.owner = self
        request.source = source
        request.destination = destination
        request.op.size = sizeof(memtug_op)
        request.op.counter = self.counter
        self.pending[request] = None
        return request

    cdef Request start_send(self, memtug_peer *handle, uint64_t tag, Buffer buffer, bint block,
                            double seconds):
        cdef Request request = self.new_request(buffer, None)
        cdef int status

        request.enter()
        request.owed = not self.is_self(handle)
        with nogil:
            status = memtug_tag_send(handle, tag, buffer.data, buffer.length, &request.op,
                                     &request.handle)
        return request.started(status, block, seconds)

    def send(self, data, to, uint64_t tag=0, *, timeout=None, bint block=True):
        """Sends a message to a rank or a peer. A long one ends only once the receiver has taken it."""
        cdef double seconds = seconds_of(timeout)
        cdef Buffer buffer = borrow(data, False)
        cdef memtug_peer *peer = self.handle_of(to)

        if buffer.length <= self.eager_limit:
            if not memtug_tag_try_send(peer, tag, buffer.data, buffer.length, NULL):
                return SUCCEEDED
        if not block:
            return self.start_send(peer, tag, buffer, False, seconds)
        # The receive may be this thread's next call, so the send cannot wait for it.
        if self.is_self(peer):
            self.start_send(peer, tag, borrow(buffer.data[:buffer.length], False), False, seconds)
            return SUCCEEDED
        return self.send_and_wait(to, peer, tag, buffer, seconds)

    def receive(self, buffer, source=None, tag=0, *, timeout=None, bint block=True):
        """Receives a message into a buffer. None stands for any source, or for any tag."""
        cdef double seconds = seconds_of(timeout)
        cdef uint64_t wanted = 0 if tag is None else tag
        cdef uint64_t ignore = ~<uint64_t>0 if tag is None else 0
        cdef Buffer room = borrow(buffer, True)
        cdef memtug_peer *peer = NULL if source is None else self.handle_of(source)
        cdef object sender = self.peer_of(peer) if peer else None
        cdef Request request = self.new_request(None, room)
        cdef int status

        request.sender = sender
        request.found.size = sizeof(memtug_envelope)
        request.op.envelope = &request.found
        request.enter()
        with nogil:
            status = memtug_tag_receive(self.endpoint, peer, wanted, ignore, room.data, room.length,
                                        &request.op, &request.handle)
        return request.started(status, block, seconds)

    def probe(self, source=None, tag=0, *, timeout=None):
        """Waits for the message that a receive would take, and returns its envelope."""
        cdef double deadline = deadline_after(seconds_of(timeout))
        cdef uint64_t wanted = 0 if tag is None else tag
        cdef uint64_t ignore = ~<uint64_t>0 if tag is None else 0
        cdef memtug_peer *peer = NULL if source is None else self.handle_of(source)
        cdef str alone = None
        cdef unsigned long removals
        cdef memtug_envelope found
        cdef memtug_op op
        cdef int status, ms

        memset(&found, 0, sizeof(found))
        memset(&op, 0, sizeof(op))
        found.size = sizeof(found)
        op.size = sizeof(op)
        op.envelope = &found
        while True:
            self.tidy()
            ms = 0 if alone else slice_before(deadline)
            removals = self.removals
            self.enter()
            with nogil:
                status = memtug_tag_probe(self.endpoint, peer, wanted, ignore, &op, ms, NULL)
            self.leave()
            # Another thread may have received that message since, and removed its sender.
            if not status and removals != self.removals:
                continue
            if status != -ETIMEDOUT and status != -EINTR:
                break
            PyErr_CheckSignals()
            if alone:
                raise error_for(ECONNRESET, alone)
            if now() >= deadline:
                raise error_for(ETIMEDOUT, f"no message came within {timeout} s")
            alone = None if peer else self.why_alone()
        check(status)
        self.check()
        return Envelope(self.peer_of(found.peer), found.tag, found.length)

    def _ended(self):
        """Counts the operations that have ended."""
        cdef uint64_t ended = 0

        memtug_counter_read(self.counter, &ended, NULL)
        return ended

    def _wait_for_end(self, uint64_t ended):
        """Waits for a while, or until more operations have ended than these."""
        if not self.is_open():
            with nogil:
                usleep(1000)
            return
        self.enter()
        with nogil:
            memtug_counter_wait(self.counter, ended + 1, SLICE_MS)
        self.leave()

    def _owed(self):
        """The requests that peers may be waiting for."""
        return [request for request in list(self.pending) if (<Request>request).owed]

    def _interrupt(self):
        """Ends the calls that wait in the library, and leaves no interrupt for a later one."""
        if self.is_open():
            memtug_endpoint_interrupt(self.endpoint)
            self.pause()

    def _close(self):
        cdef int status

        self.reap()
        if not self.is_open():
            return
        self.usable = False
        while self.calls:
            with nogil:
                memtug_endpoint_interrupt(self.endpoint)
                usleep(200)
        status = self.shut()
        try:
            check(status)
        finally:
            unclosed.remove(self)
            self.reap()
            for handle in list(self.handles):
                (<Handle>handle).forget()
