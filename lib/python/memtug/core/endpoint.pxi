# SPDX-License-Identifier: BSD-2-Clause
# A job's endpoint: joining, messages, and closing while other threads use it.

cdef enum:
    FEW_REQUESTS = 16

cdef list open_endpoints = []


def open_jobs():
    """Those of this process, oldest first."""
    return [job for job in open_endpoints if not job.closed]


cdef int call_allgather(const void *mine, void *blocks, size_t size, void *arg) noexcept with gil:
    cdef Py_ssize_t rank

    allgather, ranks, errors = <tuple>arg
    try:
        given = [memoryview(block).tobytes() for block in allgather((<const char *>mine)[:size])]
        if [len(block) for block in given] != [size] * ranks:
            raise ValueError(f"allgather must return {ranks} blocks of {size} bytes")
        for rank in range(len(given)):
            memcpy(<char *>blocks + rank * size, <char *><bytes>given[rank], size)
    except BaseException as error:
        errors.append(error)
        return -EIO
    return 0


@cython.no_gc_clear
cdef class Endpoint:
    cdef memtug_job *job  # null unless it is open
    cdef memtug_endpoint *endpoint  # held until this object goes
    cdef memtug_counter *counter  # of every operation that has ended
    cdef memtug_peer **peers  # by rank; null until used
    cdef unsigned long forks
    cdef bint joined
    cdef int calls  # that are in the library without the GIL
    cdef int ranks_gone  # those below this rank, but for this process
    cdef Py_ssize_t eager_limit
    cdef dict pending  # as keys, oldest first: the requests that may be using their buffers
    cdef Py_ssize_t reap_at
    cdef set handles  # the regions and groups that are open
    cdef readonly int rank
    cdef readonly int size
    cdef readonly int nodes

    def __cinit__(self):
        self.pending = {}
        self.handles = set()
        self.forks = forks

    def __dealloc__(self):
        memtug_job_leave(self.job)
        memtug_counter_destroy(self.counter)
        memtug_memory_release(self.endpoint)
        free(self.peers)

    def _join(self, settings, bint progress_thread, allgather, int rank, int size):
        cdef Settings given = Settings(settings)
        cdef tuple callback = (allgather, size, [])
        cdef memtug_job_options options
        cdef memtug_job *job
        cdef int status

        if self.joined:
            raise ValueError("a job is joined only once")
        self.joined = True
        memset(&options, 0, sizeof(options))
        options.size = sizeof(options)
        options.endpoint = &given.options
        if allgather is not None:
            options.allgather = call_allgather
            options.allgather_arg = <void *>callback
            options.rank = rank
            options.ranks = size
        given.options.flags = MEMTUG_ENDPOINT_PROGRESS_THREAD if progress_thread else MEMTUG_ENDPOINT_SHARED
        with nogil:
            status = memtug_job_join(&options, &job)
        if callback[2]:
            raise callback[2][0]
        if status == -ETIMEDOUT:
            raise error_for(ETIMEDOUT, memtug_last_error().decode("utf-8", "replace"))
        check(status)
        self.adopt(job)

    cdef int adopt(self, memtug_job *job) except -1:
        cdef memtug_endpoint *endpoint = memtug_job_endpoint(job)

        self.rank = memtug_job_rank(job)
        self.size = memtug_job_size(job)
        self.nodes = memtug_job_nodes(job)
        self.eager_limit = memtug_endpoint_eager_limit(endpoint)
        self.peers = <memtug_peer **>calloc(self.size, sizeof(memtug_peer *))
        if not self.peers or memtug_counter_create(endpoint, &self.counter):
            memtug_job_leave(job)
            raise MemoryError()
        memtug_memory_hold(endpoint)
        self.endpoint = endpoint
        self.job = job
        open_endpoints.append(self)
        return 0

    @property
    def closed(self):
        """Whether the job has been closed, or is that of a parent process."""
        return not self.is_open()

    cdef inline bint is_open(self) noexcept:
        return self.job != NULL and self.forks == forks

    cdef int check(self) except -1:
        if self.forks != forks:
            raise error_for(EBADF, "the job belongs to the process that this one was forked from")
        if not self.job:
            raise error_for(EBADF, "the job has been closed")
        return 0

    cdef int enter(self) except -1:
        self.check()
        self.calls += 1
        return 0

    cdef inline void leave(self) noexcept:
        self.calls -= 1

    cdef memtug_peer *peer(self, int rank) except NULL:
        self.check()
        if not 0 <= rank < self.size:
            raise ValueError(f"a job of {self.size} has no rank {rank}")
        if not self.peers[rank]:
            check(memtug_job_peer(self.job, rank, &self.peers[rank]))
        return self.peers[rank]

    cdef bint others_have_gone(self) noexcept:
        """Watches one rank at a time, so that a large job need not connect them all."""
        cdef memtug_peer *peer

        while self.is_open() and self.ranks_gone < self.size:
            if self.ranks_gone != self.rank:
                if memtug_job_peer(self.job, self.ranks_gone, &peer):
                    return False
                memtug_peer_connect(peer, 0)
                if not memtug_peer_status(peer):
                    return False
            self.ranks_gone += 1
        return self.is_open() and self.size > 1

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
        request = Request.__new__(Request)
        request.owner = self
        request.source = source
        request.destination = destination
        request.op.size = sizeof(memtug_op)
        request.op.counter = self.counter
        self.pending[request] = None
        return request

    def send(self, data, int to, uint64_t tag=0, *, timeout=None, bint block=True):
        """Sends a message to a rank. A long one ends only once the receiver has taken it."""
        cdef double seconds = seconds_of(timeout)
        cdef Buffer buffer = borrow(data, False)
        cdef memtug_peer *peer = self.peer(to)
        cdef Request request
        cdef int status

        if buffer.length <= self.eager_limit:
            if not memtug_tag_try_send(peer, tag, buffer.data, buffer.length, NULL):
                return SUCCEEDED
        # The receive may be this thread's next call, so the send cannot wait for it.
        if to == self.rank and block:
            self.send(buffer.data[:buffer.length], to, tag, block=False)
            return SUCCEEDED
        request = self.new_request(buffer, None)
        request.owed = to != self.rank
        request.enter()
        with nogil:
            status = memtug_tag_send(peer, tag, buffer.data, buffer.length, &request.op,
                                     &request.handle)
        return request.started(status, block, seconds)

    def receive(self, buffer, source=None, tag=0, *, timeout=None, bint block=True):
        """Receives a message into a buffer. None stands for any source, or for any tag."""
        cdef double seconds = seconds_of(timeout)
        cdef uint64_t wanted = 0 if tag is None else tag
        cdef uint64_t ignore = ~<uint64_t>0 if tag is None else 0
        cdef int rank = -1 if source is None else source
        cdef Buffer room = borrow(buffer, True)
        cdef memtug_peer *peer = NULL if source is None else self.peer(rank)
        cdef Request request = self.new_request(None, room)
        cdef int status

        request.sender = rank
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
        cdef memtug_peer *peer = NULL if source is None else self.peer(source)
        cdef bint alone = False
        cdef memtug_envelope found
        cdef memtug_op op
        cdef int status, ms

        memset(&found, 0, sizeof(found))
        memset(&op, 0, sizeof(op))
        found.size = sizeof(found)
        op.size = sizeof(op)
        op.envelope = &found
        while True:
            ms = 0 if alone else slice_before(deadline)
            self.enter()
            with nogil:
                status = memtug_tag_probe(self.endpoint, peer, wanted, ignore, &op, ms, NULL)
            self.leave()
            if status != -ETIMEDOUT and status != -EINTR:
                break
            PyErr_CheckSignals()
            if alone:
                raise error_for(ECONNRESET, NOBODY_LEFT)
            if now() >= deadline:
                raise error_for(ETIMEDOUT, f"no message came within {timeout} s")
            alone = not peer and self.others_have_gone()
        check(status)
        self.check()
        return Envelope(check(memtug_job_rank_of(self.job, found.peer)), found.tag, found.length)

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
        """The requests that other ranks may be waiting for."""
        return [request for request in list(self.pending) if (<Request>request).owed]

    def _interrupt(self):
        """Ends the calls that wait in the library, and leaves no interrupt for a later one."""
        if self.is_open():
            memtug_endpoint_interrupt(self.endpoint)
            self.pause()

    def _leave(self):
        cdef memtug_job *job
        cdef int status

        self.reap()
        if not self.is_open():
            return
        job = self.job
        self.job = NULL
        while self.calls:
            with nogil:
                memtug_endpoint_interrupt(self.endpoint)
                usleep(200)
        with nogil:
            status = memtug_job_leave(job)
        try:
            check(status)
        finally:
            open_endpoints.remove(self)
            self.reap()
            for handle in list(self.handles):
                (<Handle>handle).forget()
