# SPDX-License-Identifier: BSD-2-Clause
# An endpoint that listens on names and looks them up, and its peers.
#
# A server outlives any number of clients, so their handles are removed. The library gives out a handle
# from any thread, and one that is removed must be neither in use nor on its way to Python code.

from cpython.dict cimport PyDict_Next
from cpython.ref cimport PyObject
from posix.unistd cimport geteuid, getpid

cdef enum:
    FEW_PEERS = 16


@cython.final
@cython.no_gc  # so that making one cannot start a collection
cdef class Peer:
    """One connection, to a server or from a client. `pid` is 0 if that is in another pid namespace."""

    cdef Endpoint owner  # None once that has been closed
    cdef memtug_peer *handle
    cdef bint is_client
    cdef bint reported_gone
    cdef readonly int pid
    cdef readonly uint32_t uid

    def __init__(self):
        raise TypeError("peers come from lookups, client events and messages")

    def __repr__(self):
        return f"<memtug.Peer pid={self.pid} uid={self.uid}>"

    cdef bint is_open(self) noexcept:
        return self.owner is not None and self.owner.is_open()

    @property
    def connected(self):
        """False once it is known to have gone, or has been disconnected. Its messages may remain."""
        return self.is_open() and not memtug_peer_status(self.handle)

    def disconnect(self):
        """Drops it, whatever it is doing. Its operations on both sides raise PeerFailed."""
        if self.is_open():
            check(memtug_peer_disconnect(self.handle))


@cython.no_gc_clear
cdef class Endpoint(BaseEndpoint):
    cdef dict peers  # by the address of the handle
    cdef Py_ssize_t tidy_at
    cdef Peer itself  # what a lookup of its own name gives; None unless it listens
    cdef bint distrusts
    cdef bint has_looked_up
    cdef bint reports_clients
    cdef bint taking_event
    cdef readonly object _events  # a deque of those that have been taken from the library

    def __cinit__(self):
        self.peers = {}
        self._events = deque()

    def _open(self, settings, bint progress_thread):
        cdef Settings given = Settings(settings)
        cdef memtug_endpoint *endpoint
        cdef int status

        self.begin_opening(given, progress_thread)
        with nogil:
            status = memtug_endpoint_open(&given.options, &endpoint)
        check(status)
        self.adopt(endpoint)

    cdef int shut(self) noexcept:
        cdef Peer peer

        for peer in self.peers.values():
            peer.owner = None
        self.peers.clear()
        with nogil:
            return memtug_endpoint_close(self.endpoint)

    cdef memtug_peer *handle_of(self, peer) except NULL:
        self.check()
        if type(peer) is not Peer:
            raise TypeError(f"a peer is a memtug.Peer, not a {type(peer).__name__}")
        if (<Peer>peer).owner is not self:
            raise ValueError("the peer is not this endpoint's")
        return (<Peer>peer).handle

    cdef object peer_of(self, memtug_peer *handle):
        cdef Peer peer = self.peers.get(<uintptr_t>handle)
        cdef memtug_peer_info info

        if peer is not None or not handle:
            return peer
        memset(&info, 0, sizeof(info))
        info.size = sizeof(info)
        memtug_peer_query(handle, &info)
        peer = Peer.__new__(Peer)
        peer.owner = self
        peer.handle = handle
        peer.is_client = True
        peer.pid = info.pid
        peer.uid = info.uid
        self.peers[<uintptr_t>handle] = peer
        # Without one, the library would in the end give the handle to another client.
        memtug_peer_set_context(handle, <void *>peer)
        return peer

    cdef bint is_self(self, memtug_peer *handle) noexcept:
        return self.itself is not None and handle == self.itself.handle

    cdef str why_alone(self):
        cdef Peer peer

        if not self.is_open() or self.itself is not None or not self.has_looked_up:
            return None
        for peer in self.peers.values():
            if not memtug_peer_status(peer.handle):
                return None
        return "every server has gone, so no message can come"

    cdef bint is_spent(self, Peer peer) noexcept:
        """Whether the library will never name it again: in an event, or as a message's sender."""
        cdef int status = memtug_peer_status(peer.handle)
        cdef Request request

        if not status or self.reports_clients and peer.is_client and not peer.reported_gone:
            return False
        if memtug_tag_probe(self.endpoint, peer.handle, 0, ~<uint64_t>0, NULL, 0, NULL) != status:
            return False
        for request in self.pending:
            if request.found.peer == peer.handle:
                return False
        return True

    cdef int tidy(self) except -1:
        cdef Py_ssize_t position = 0
        cdef PyObject *value
        cdef Peer peer

        if len(self.peers) <= FEW_PEERS + self.tidy_at:
            return 0
        unused = []
        # Whatever uses a peer holds a reference to it.
        while self.is_open() and PyDict_Next(self.peers, &position, NULL, &value):
            if value.ob_refcnt == 1:
                unused.append(<object>value)
        for peer in unused:
            if self.is_spent(peer) and not memtug_peer_remove(peer.handle):
                del self.peers[<uintptr_t>peer.handle]
                self.removals += 1
        self.tidy_at = 2 * len(self.peers)
        return 0

    cdef Request send_and_wait(self, to, memtug_peer *handle, uint64_t tag, Buffer buffer, double seconds):
        """Only the library's own blocking send keeps a foreign client from holding the others up.

        That cannot be cut into slices, but it ends on a signal and at the client's time-out.
        """
        cdef double deadline = deadline_after(seconds)
        cdef Peer peer = to
        cdef Request request
        cdef int status, ms

        if not peer.is_client or peer.uid == geteuid() and not self.distrusts:
            return self.start_send(handle, tag, buffer, True, seconds)
        while True:
            ms = milliseconds_of(max(0.0, deadline - now()))
            request = self.new_request(buffer, None)
            request.enter()
            with nogil:
                status = memtug_tag_send_wait(handle, tag, buffer.data, buffer.length, NULL, ms,
                                              &request.handle)
            if status == -EINPROGRESS:
                return request.started(0, True, max(0.0, deadline - now()))
            request.started(0, False, 0).end(status)
            if status == -ETIMEDOUT:
                raise error_for(ETIMEDOUT, f"the operation did not end within {seconds} s")
            if status != -EINTR:
                request.raise_error()
                return request
            PyErr_CheckSignals()

    def _listen(self, bytes name not None, user, group, bint anyone, bint distrust,
                uint32_t max_clients, client_timeout):
        cdef char address[MEMTUG_ADDRESS_MAX]
        cdef memtug_listen_options options
        cdef memtug_peer *handle
        cdef int length

        memset(&options, 0, sizeof(options))
        options.size = sizeof(options)
        options.flags = MEMTUG_LISTEN_DISTRUST if distrust else 0
        allow(&options.flags, &options.uid, &options.gid, user, group, anyone)
        options.max_clients = max_clients
        options.timeout_ms = milliseconds_of(client_timeout)
        self.check()
        check_name(memtug_endpoint_listen(self.endpoint, name, &options))
        self.distrusts |= distrust
        length = check(memtug_endpoint_address(self.endpoint, address, sizeof(address)))
        check(memtug_peer_add(self.endpoint, address, length, &handle))
        self.itself = self.peer_of(handle)
        self.itself.pid = getpid()

    def _lookup(self, bytes name not None, uint32_t uid, timeout):
        cdef double deadline = deadline_after(seconds_of(timeout))
        cdef const char *text = name
        cdef unsigned long removals
        cdef memtug_peer *handle
        cdef Peer peer
        cdef int status, ms

        while True:
            self.tidy()
            ms = slice_before(deadline)
            removals = self.removals
            self.enter()
            with nogil:
                status = memtug_peer_lookup_user(self.endpoint, text, uid, ms, &handle)
            self.leave()
            if not status and removals != self.removals:
                continue
            if status != -ETIMEDOUT and status != -EINTR:
                break
            PyErr_CheckSignals()
            if now() >= deadline:
                raise error_for(ETIMEDOUT, f"no server answered to {name.decode()!r} within {timeout} s")
        check_name(status)
        self.check()
        peer = self.peer_of(handle)
        peer.is_client = False
        self.has_looked_up = True
        return peer

    def _await_event(self, timeout):
        """Returns once `_events` has one, so that a caller that is cancelled loses none."""
        cdef double deadline = deadline_after(seconds_of(timeout))

        self.check()
        if self.itself is None:
            raise ValueError("the endpoint listens on no name")
        self.reports_clients = True
        while not self._events:
            self.tidy()
            if self.taking_event:
                self.pause()
            else:
                self.take_event(slice_before(deadline))
            PyErr_CheckSignals()
            if not self._events and now() >= deadline:
                raise error_for(ETIMEDOUT, f"no client came or went within {timeout} s")

    cdef int take_event(self, int ms) except -1:
        """One thread at a time, so that no client is removed before its arrival has been kept."""
        cdef memtug_client_event event
        cdef Peer peer
        cdef int status

        event.size = sizeof(event)
        self.enter()
        self.taking_event = True
        try:
            with nogil:
                status = memtug_endpoint_client_event(self.endpoint, ms, &event)
            self.leave()
            if status == -ETIMEDOUT or status == -EINTR:
                return 0
            check(status)
            self.check()
            peer = self.peer_of(event.peer)
            peer.reported_gone = event.status != 0
            name = event.name.decode()
            gone = error_for(-event.status, error_text(event.status)) if event.status else None
            self._events.append(ClientEvent(peer, name, gone))
        finally:
            self.taking_event = False
        return 0
