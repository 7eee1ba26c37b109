# SPDX-License-Identifier: BSD-2-Clause
# Allocator memory, regions, and get and put on the regions of peers.

from cpython.buffer cimport PyBuffer_FillInfo


@cython.no_gc_clear
cdef class Memory:
    """Bytes for arrays to lie in. They stay mapped for as long as this lives."""

    cdef void *start
    cdef Py_ssize_t length
    cdef bint readonly

    def __getbuffer__(self, Py_buffer *view, int flags):
        PyBuffer_FillInfo(view, self, self.start, self.length, self.readonly, flags)


@cython.final
@cython.no_gc_clear
cdef class Allocation(Memory):
    cdef BaseEndpoint owner

    def __cinit__(self, BaseEndpoint owner not None, Py_ssize_t length):
        cdef int status

        self.owner = owner
        owner.enter()
        with nogil:
            status = memtug_memory_alloc(owner.endpoint, length, NULL, &self.start)
        owner.leave()
        check(status)
        self.length = length

    def __dealloc__(self):
        if self.length:
            memtug_memory_free(self.owner.endpoint, self.start)


@cython.final
@cython.no_gc_clear
cdef class View(Memory):
    cdef Remote remote
    cdef Buffer own  # what is shown, if the region is this process's
    cdef PeerMapping mapping

    def __cinit__(self, Remote remote not None):
        cdef int status = -EAGAIN

        while True:
            remote.check()
            status = memtug_remote_pointer(<memtug_remote *>remote.handle, &self.start)
            if status != -EAGAIN:
                break
            remote.owner.pause()
        check(status)
        remote.users += 1
        self.remote = remote
        self.length = remote.length
        self.readonly = memtug_remote_path(<memtug_remote *>remote.handle, MEMTUG_ACCESS_WRITE) < 0
        if remote.in_this_endpoint:
            self.own = buffer_of_region(remote.owner, self.start, self.length)
        else:
            track_mapping(&self.mapping, self.start, self.length)

    def __dealloc__(self):
        forget_mapping(&self.mapping)
        if self.remote is not None:
            self.remote.drop_user()


cdef Buffer buffer_of_region(BaseEndpoint owner, void *start, Py_ssize_t length):
    cdef Buffer buffer

    for handle in list(owner.handles):
        buffer = (<Region>handle).buffer if isinstance(handle, Region) else None
        if buffer is not None and buffer.data == start and buffer.length >= length:
            return buffer
    raise error_for(ESTALE, "the region has been closed")


@cython.final
@cython.no_gc_clear
cdef class Region(Handle):
    """Memory that peers with the key can reach. It keeps its buffer until it is closed."""

    cdef Buffer buffer
    cdef readonly bytes key

    def __cinit__(self, BaseEndpoint owner not None, memory, bint writable):
        cdef unsigned int access = MEMTUG_ACCESS_READ | (MEMTUG_ACCESS_WRITE if writable else 0)
        cdef char key[MEMTUG_KEY_MAX]
        cdef Buffer buffer = borrow(memory, writable)
        cdef memtug_region *region
        cdef int status

        if buffer.layout:
            raise BufferError("a region must be contiguous, in C order")
        self.owner = owner
        self.buffer = buffer
        owner.enter()
        with nogil:
            status = memtug_region_register(owner.endpoint, buffer.data, buffer.length, access, &region)
            if not status:
                status = memtug_region_key(region, key, sizeof(key))
        owner.leave()
        check(status)
        self.handle = region
        owner.handles.add(self)
        self.key = key[:status]

    cdef void release(self, void *handle) noexcept:
        with nogil:
            memtug_region_deregister(<memtug_region *>handle)

    cdef int forget(self) except -1:
        self.buffer = None
        return Handle.forget(self)


@cython.final
@cython.no_gc_clear
cdef class Remote(Handle):
    """A peer's region, opened with its key. Offsets and its length are in bytes."""

    cdef bint in_this_endpoint
    cdef readonly object peer
    cdef readonly Py_ssize_t length

    def __cinit__(self, BaseEndpoint owner not None, peer, key):
        cdef Buffer given = borrow(key, False)
        cdef memtug_peer *handle = owner.handle_of(peer)
        cdef memtug_remote *remote
        cdef int status

        self.owner = owner
        self.peer = owner.peer_of(handle)
        self.in_this_endpoint = owner.is_self(handle)
        while True:
            owner.check()
            status = memtug_remote_open(handle, given.data, given.length, &remote)
            if status != -EAGAIN:
                break
            owner.pause()
        check(status)
        self.handle = remote
        self.length = memtug_remote_length(remote)

    def __dealloc__(self):
        if self.handle and self.owner.is_open():
            memtug_remote_close(<memtug_remote *>self.handle)

    cdef void release(self, void *handle) noexcept:
        memtug_remote_close(<memtug_remote *>handle)

    cdef Request transfer(self, memory, uint64_t offset, bint put, bint block, double seconds):
        cdef Buffer buffer = borrow(memory, not put)
        cdef memtug_remote *remote = <memtug_remote *>self.handle
        cdef Request request = self.owner.new_request(buffer, None if put else buffer)
        cdef int status

        request.owed = put
        enter_for(request, self)
        with nogil:
            if put:
                status = memtug_put(remote, offset, buffer.data, buffer.length, &request.op,
                                    &request.handle)
            else:
                status = memtug_get(remote, offset, buffer.data, buffer.length, &request.op,
                                    &request.handle)
        self.drop_user()
        return request.started(status, block, seconds)

    def get(self, buffer, uint64_t offset=0, *, timeout=None, bint block=True):
        """Fills a buffer from the region."""
        return self.transfer(buffer, offset, False, block, seconds_of(timeout))

    def put(self, data, uint64_t offset=0, *, timeout=None, bint block=True):
        """Copies data to the region. It is there once the operation has ended."""
        return self.transfer(data, offset, True, block, seconds_of(timeout))

    def array(self, dtype="uint8", shape=None):
        """Shows the region as a NumPy array, which is read-only unless the region is writable."""
        from memtug._arrays import array_in

        return array_in(View(self), shape, dtype)

    def verify(self):
        """Raises an error if the region may have gone before the accesses so far through arrays."""
        self.check()
        check(memtug_remote_check(<memtug_remote *>self.handle))
