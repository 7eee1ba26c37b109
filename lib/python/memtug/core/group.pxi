# SPDX-License-Identifier: BSD-2-Clause
# Groups, and the checks that keep a collective inside its buffers.

from array import array

cdef enum:
    REDUCES = 1
    SENDS_BLOCKS = 2  # one for each member
    RECEIVES_BLOCKS = 4
    ROOT_SENDS = 8  # and only the root
    ROOT_RECEIVES = 16

# For each collective: its kind with even blocks, its kind with uneven ones, and the flags above.
cdef dict COLLECTIVES = {
    "broadcast": (MEMTUG_BROADCAST, 0, ROOT_SENDS),
    "reduce": (MEMTUG_REDUCE, 0, REDUCES | ROOT_RECEIVES),
    "allreduce": (MEMTUG_ALLREDUCE, 0, REDUCES),
    "scan": (MEMTUG_SCAN, 0, REDUCES),
    "exscan": (MEMTUG_EXSCAN, 0, REDUCES),
    "reduce_scatter": (MEMTUG_REDUCE_SCATTER, MEMTUG_REDUCE_SCATTERV, REDUCES | SENDS_BLOCKS),
    "gather": (MEMTUG_GATHER, MEMTUG_GATHERV, RECEIVES_BLOCKS | ROOT_RECEIVES),
    "allgather": (MEMTUG_ALLGATHER, MEMTUG_ALLGATHERV, RECEIVES_BLOCKS),
    "scatter": (MEMTUG_SCATTER, MEMTUG_SCATTERV, SENDS_BLOCKS | ROOT_SENDS),
    "alltoall": (MEMTUG_ALLTOALL, MEMTUG_ALLTOALLV, SENDS_BLOCKS | RECEIVES_BLOCKS),
}

cdef dict REDUCTIONS = {
    "sum": MEMTUG_SUM, "product": MEMTUG_PRODUCT, "min": MEMTUG_MIN, "max": MEMTUG_MAX,
    "and": MEMTUG_AND, "or": MEMTUG_OR, "xor": MEMTUG_XOR, "average": MEMTUG_AVERAGE,
}

# By DLPack's code and the size of an item.
cdef dict TYPES = {
    (DL_UINT, 1): MEMTUG_UINT8, (DL_UINT, 2): MEMTUG_UINT16,
    (DL_UINT, 4): MEMTUG_UINT32, (DL_UINT, 8): MEMTUG_UINT64,
    (DL_INT, 1): MEMTUG_INT8, (DL_INT, 2): MEMTUG_INT16,
    (DL_INT, 4): MEMTUG_INT32, (DL_INT, 8): MEMTUG_INT64,
    (DL_FLOAT, 2): MEMTUG_HALF, (DL_FLOAT, 4): MEMTUG_FLOAT, (DL_FLOAT, 8): MEMTUG_DOUBLE,
    (DL_COMPLEX, 4): MEMTUG_HALF, (DL_COMPLEX, 8): MEMTUG_FLOAT, (DL_COMPLEX, 16): MEMTUG_DOUBLE,
    (DL_BFLOAT, 2): MEMTUG_BFLOAT16, (DL_BOOL, 1): MEMTUG_UINT8,
    (DL_FLOAT8_E4M3FN, 1): MEMTUG_FLOAT8_E4M3, (DL_FLOAT8_E5M2, 1): MEMTUG_FLOAT8_E5M2,
}


cdef bint reduction_applies(int reduction, int code) noexcept:
    if code == DL_INT or code == DL_UINT or code == DL_BOOL:
        return reduction != MEMTUG_AVERAGE
    if code == DL_COMPLEX:
        return reduction == MEMTUG_SUM or reduction == MEMTUG_AVERAGE
    return reduction != MEMTUG_AND and reduction != MEMTUG_OR and reduction != MEMTUG_XOR


cdef Py_ssize_t set_reduction(memtug_collective *args, op, Buffer data, Buffer out) except -1:
    """Returns the size of the library's element, of which a complex number has two."""
    reduction = REDUCTIONS.get(op)
    element = TYPES.get((data.code, data.itemsize))
    if reduction is None:
        raise ValueError(f"the reductions are {', '.join(REDUCTIONS)}; not {op!r}")
    if out is not None and (out.code != data.code or out.itemsize != data.itemsize):
        raise TypeError("the buffers of a reduction must have the same type")
    if element is None or not reduction_applies(reduction, data.code):
        raise TypeError(f"the reduction {op!r} does not apply to items of this type")
    args.type = element
    args.reduction = reduction
    if data.code == DL_BOOL and args.reduction == MEMTUG_SUM:
        args.reduction = MEMTUG_OR
    return data.itemsize // 2 if data.code == DL_COMPLEX else data.itemsize


cdef bint overlap(Buffer one, Buffer other) noexcept:
    if one is None or other is None:
        return False
    return one.data < other.data + other.length and other.data < one.data + one.length


@cython.no_gc_clear
cdef class Group(Handle):
    cdef readonly int rank
    cdef readonly int size
    cdef object running  # a deque of its collectives, which end in that order
    cdef bint reaping

    def __cinit__(self):
        self.running = deque()

    cdef int reap(self) except -1:
        """Whoever has seen a collective end may count on the earlier ones' buffers being free."""
        if self.reaping:
            return 0
        self.reaping = True
        try:
            while self.running and (<Request>self.running[0]).poll():
                self.running.popleft()
        finally:
            self.reaping = False
        return 0

    cdef void release(self, void *handle) noexcept:
        memtug_group_destroy(<memtug_group *>handle)

    cdef int adopt(self, BaseEndpoint owner, memtug_group *group, int status) except -1:
        """Follows the library's call, and leaves the endpoint."""
        if not status and group and not self.handle and self.owner is None:
            self.owner = owner
            self.handle = group
            self.rank = memtug_group_rank(group)
            self.size = memtug_group_size(group)
            owner.handles.add(self)
        owner.leave()
        return check(status)

    def _create(self, Job owner not None, ranks, uint64_t tag, timeout):
        cdef Buffer members = None if ranks is None else borrow(array("i", ranks), False)
        cdef int *listed = NULL if members is None else <int *>members.data
        cdef int count = 0 if members is None else members.length // sizeof(int)
        cdef memtug_group_options options
        cdef memtug_group *group = NULL
        cdef memtug_job *job = owner.job
        cdef int status

        if members is not None and not count:
            raise ValueError("a group cannot be empty")
        memset(&options, 0, sizeof(options))
        options.size = sizeof(options)
        options.tag = tag
        options.timeout_ms = 0 if timeout is None else milliseconds_of(timeout)
        owner.enter()
        with nogil:
            status = memtug_group_create(job, listed, count, &options, &group)
        self.adopt(owner, group, status)

    def _derive(self, Group parent not None, bint shrink, int color, int key):
        cdef memtug_group *group = NULL
        cdef int status

        parent.enter()
        with nogil:
            if shrink:
                status = memtug_group_shrink(<memtug_group *>parent.handle, &group)
            else:
                status = memtug_group_split(<memtug_group *>parent.handle, color, key, &group)
        parent.drop_user()
        self.adopt(parent.owner, group, status)

    def set_timeout(self, timeout):
        """Limits each wait for the other members, in seconds. Running out breaks the group."""
        cdef int ms = milliseconds_of(timeout)

        self.check()
        check(memtug_group_set_timeout(<memtug_group *>self.handle, ms))

    cdef Buffer counts_for(self, Buffer blocks, counts, Py_ssize_t width):
        """Turns counts of a buffer's items into counts of the library's elements."""
        cdef list elements = [index(count) * (blocks.itemsize // width) for count in counts]

        if len(elements) != self.size or min(elements) < 0 or sum(elements) * width != blocks.length:
            raise ValueError(f"{self.size} counts must add up to the number of items in the buffer")
        return borrow(array("Q", elements), False)

    cdef int check_length(self, Buffer buffer, Py_ssize_t block, bint has_blocks) except -1:
        cdef Py_ssize_t blocks = self.size if has_blocks else 1

        if buffer is not None and (buffer.length % blocks or buffer.length // blocks != block):
            raise ValueError(f"a buffer has {buffer.length} bytes, not {blocks} times {block}")
        return 0

    def _start(self, str name, data, out, op, int root, counts, out_counts, bint block):
        """Ignores the buffer and the counts that this member has no use for."""
        cdef Buffer send = None, receive = None, send_counts = None, receive_counts = None
        cdef Py_ssize_t width = 1, length
        cdef memtug_collective args
        cdef int even, uneven, flags

        even, uneven, flags = COLLECTIVES[name]
        self.check()
        if not 0 <= root < self.size:
            raise ValueError(f"a group of {self.size} has no rank {root}")
        if root == self.rank:
            if even != MEMTUG_BROADCAST:
                receive = borrow(out, True)
        elif not flags & ROOT_RECEIVES:
            receive = borrow(out, True)
        if root == self.rank or not flags & ROOT_SENDS:
            send = receive if data is out and receive is not None else borrow(data, False)

        memset(&args, 0, sizeof(args))
        if flags & REDUCES:
            width = set_reduction(&args, op, send, receive)
        length = self.block_length(send, receive, flags)
        if counts is None and out_counts is None:
            args.kind = even
            self.check_length(send, length, flags & SENDS_BLOCKS)
            self.check_length(receive, length, flags & RECEIVES_BLOCKS)
        elif not uneven:
            raise ValueError(f"{name} takes no counts")
        else:
            args.kind = uneven
            if send is not None and flags & SENDS_BLOCKS:
                send_counts = self.counts_for(send, counts, width)
                args.send_counts = <uint64_t *>send_counts.data
            if receive is not None and flags & RECEIVES_BLOCKS:
                receive_counts = self.counts_for(receive, out_counts, width)
                args.receive_counts = <uint64_t *>receive_counts.data
            if flags & REDUCES:
                self.check_length(receive, args.send_counts[self.rank] * width, False)
        args.count = length // width
        args.root = root
        if overlap(send, receive) and not self.in_place(&args, send, receive, flags, width):
            send = borrow(send.data[:send.length], False)
        return self.start(&args, send, receive, block)

    cdef bint in_place(self, const memtug_collective *args, Buffer send, Buffer receive, int flags,
                       Py_ssize_t width) noexcept:
        """Whether the buffers overlap in the one way that the library allows for this collective."""
        cdef const uint64_t *counts = args.send_counts if args.send_counts else args.receive_counts
        cdef int sides = flags & (SENDS_BLOCKS | RECEIVES_BLOCKS), rank
        cdef uint64_t before = 0

        if args.send_counts and args.receive_counts:
            if memcmp(args.send_counts, args.receive_counts, self.size * sizeof(uint64_t)):
                return False
        for rank in range(self.rank):
            before += counts[rank] if counts else args.count
        if sides == SENDS_BLOCKS:
            return receive.data == send.data + before * width
        if sides == RECEIVES_BLOCKS:
            return send.data == receive.data + before * width
        return send.data == receive.data

    cdef Py_ssize_t block_length(self, Buffer send, Buffer receive, int flags) except -1:
        if send is not None and not flags & SENDS_BLOCKS:
            return send.length
        if not flags & RECEIVES_BLOCKS:
            return receive.length
        return send.length // send.itemsize // self.size * send.itemsize

    cdef Request start(self, memtug_collective *args, Buffer send, Buffer receive, bint block):
        cdef Request request = self.owner.new_request(send, receive)
        cdef int status

        args.size = sizeof(memtug_collective)
        args.send = NULL if send is None else send.data
        args.receive = NULL if receive is None else receive.data
        request.group = self
        request.owed = True
        enter_for(request, self)
        with nogil:
            status = memtug_collective_start(<memtug_group *>self.handle, args, &request.op,
                                             &request.handle)
        self.drop_user()
        if not status:
            self.running.append(request)
        return request.started(status, block, INFINITY)

    def barrier(self, *, bint block=True):
        """Ends once every member has called it."""
        cdef memtug_collective args

        self.check()
        memset(&args, 0, sizeof(args))
        args.kind = MEMTUG_BARRIER
        return self.start(&args, None, None, block)
