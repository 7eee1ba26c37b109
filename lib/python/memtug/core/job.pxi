# SPDX-License-Identifier: BSD-2-Clause
# A job's endpoint, whose peers are ranks.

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
cdef class Job(BaseEndpoint):
    cdef memtug_job *job
    cdef memtug_peer **peers  # by rank; null until used
    cdef int ranks_gone  # those below this rank, but for this process
    cdef readonly int rank
    cdef readonly int size
    cdef readonly int nodes

    def __dealloc__(self):
        memtug_job_leave(self.job)
        free(self.peers)

    def _join(self, settings, bint progress_thread, bytes name, allgather, int rank, int size):
        cdef Settings given = Settings(settings)
        cdef tuple callback = (allgather, size, [])
        cdef memtug_job_options options
        cdef int status

        self.begin_opening(given, progress_thread)
        memset(&options, 0, sizeof(options))
        options.size = sizeof(options)
        options.endpoint = &given.options
        options.rank = rank
        options.ranks = size
        if name is not None:
            options.name = name
        if allgather is not None:
            options.allgather = call_allgather
            options.allgather_arg = <void *>callback
        with nogil:
            status = memtug_job_join(&options, &self.job)
        if callback[2]:
            raise callback[2][0]
        check(status)
        self.rank = memtug_job_rank(self.job)
        self.size = memtug_job_size(self.job)
        self.nodes = memtug_job_nodes(self.job)
        self.peers = <memtug_peer **>calloc(self.size, sizeof(memtug_peer *))
        if not self.peers:
            self.shut()
            raise MemoryError()
        self.adopt(memtug_job_endpoint(self.job))

    cdef str kind(self):
        return "job"

    cdef int shut(self) noexcept:
        cdef memtug_job *job = self.job

        self.job = NULL
        with nogil:
            return memtug_job_leave(job)

    cdef memtug_peer *handle_of(self, peer) except NULL:
        cdef int rank = index(peer)

        self.check()
        if not 0 <= rank < self.size:
            raise ValueError(f"a job of {self.size} has no rank {rank}")
        if not self.peers[rank]:
            check(memtug_job_peer(self.job, rank, &self.peers[rank]))
        return self.peers[rank]

    cdef object peer_of(self, memtug_peer *handle):
        return memtug_job_rank_of(self.job, handle)

    cdef bint is_self(self, memtug_peer *handle) noexcept:
        return handle == self.peers[self.rank]

    cdef str why_alone(self):
        """Watches one rank at a time, so that a large job need not connect them all."""
        cdef memtug_peer *peer

        if not self.is_open() or self.size == 1:
            return None
        while self.ranks_gone < self.size:
            if self.ranks_gone != self.rank:
                if memtug_job_peer(self.job, self.ranks_gone, &peer):
                    return None
                memtug_peer_connect(peer, 0)
                if not memtug_peer_status(peer):
                    return None
            self.ranks_gone += 1
        return "every other rank has gone, so no message can come"
