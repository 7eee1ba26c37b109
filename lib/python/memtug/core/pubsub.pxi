# SPDX-License-Identifier: BSD-2-Clause
# Publishers and subscribers, and the memory that they lend.

cdef enum:
    # Another thread may be waiting to publish what it has borrowed.
    PUBLISHER_SLICE_MS = 20


@cython.no_gc_clear
cdef class Port:
    """The library's object belongs to one thread at a time: the one between enter() and leave()."""

    cdef void *handle
    cdef unsigned long forks
    cdef bint closing
    cdef bint busy
    cdef int contenders

    def __cinit__(self):
        self.forks = forks

    cdef inline bint is_open(self) noexcept:
        return self.handle != NULL and not self.closing and self.forks == forks

    cdef void take_turn(self) noexcept:
        """Those that have been waiting go first."""
        if not self.busy and not self.contenders:
            self.busy = True
            return
        self.contenders += 1
        while True:
            with nogil:
                usleep(200)
            if not self.busy:
                break
        self.contenders -= 1
        self.busy = True

    cdef bint try_enter(self) noexcept:
        if not self.is_open():
            return False
        self.take_turn()
        self.busy = self.is_open()
        return self.busy

    cdef int enter(self) except -1:
        if self.try_enter():
            return 0
        kind = type(self).__name__.lower()
        if self.forks != forks:
            raise error_for(EBADF, f"the {kind} belongs to the process that this one was forked from")
        raise error_for(EBADF, f"the {kind} has been closed")

    cdef inline void leave(self) noexcept:
        self.busy = False

    cdef int is_over(self, int status, double deadline, str what) except -1:
        """Follows one slice of a wait."""
        if status != -ETIMEDOUT and status != -EINTR:
            check(status)
            return True
        PyErr_CheckSignals()
        if now() >= deadline:
            raise error_for(ETIMEDOUT, f"{what} came in time")
        return False

    cdef void shut(self) noexcept:
        pass

    @property
    def closed(self):
        return not self.is_open()

    def close(self):
        """Ends other threads' waits. Samples and arrays stay usable."""
        if not self.is_open():
            return
        self.closing = True
        self.take_turn()
        self.shut()
        self.leave()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


@cython.no_gc_clear
cdef class Publisher(Port):
    cdef readonly Py_ssize_t max_length

    def __dealloc__(self):
        memtug_publisher_close(<memtug_publisher *>self.handle)

    def _open(self, bytes name not None, Py_ssize_t max_length, bint wait, user, group, bint anyone,
              uint32_t queue_length, uint32_t max_held, uint32_t max_subscribers, settings):
        cdef Settings given = Settings(settings)
        cdef memtug_publisher_options options
        cdef memtug_publisher *publisher
        cdef const char *text = name
        cdef int status
        if max_length <= 0:
            raise ValueError(f"max_length must be positive, not {max_length}")
        memset(&options, 0, sizeof(options))
        options.size = sizeof(options)
        options.flags = MEMTUG_PUBLISHER_WAIT if wait else 0
        allow(&options.flags, &options.uid, &options.gid, user, group, anyone)
        options.queue_length = queue_length
        options.max_held = max_held
        options.max_subscribers = max_subscribers
        options.settings = &given.options
        check_unopened(self)
        with nogil:
            status = memtug_publisher_open(text, max_length, &options, &publisher)
        check_name(status)
        self.handle = publisher
        self.max_length = max_length

    cdef void shut(self) noexcept:
        memtug_publisher_shutdown(<memtug_publisher *>self.handle)

    def wait_for_subscribers(self, unsigned int count=1, *, timeout=None):
        """Waits until there are at least so many, and returns how many there are."""
        cdef double deadline = deadline_after(seconds_of(timeout))
        cdef int status, ms
        while True:
            ms = min(slice_before(deadline), <int>PUBLISHER_SLICE_MS)
            self.enter()
            with nogil:
                status = memtug_publisher_wait(<memtug_publisher *>self.handle, count, ms)
            self.leave()
            if self.is_over(status, deadline, "too few subscribers"):
                return status

    def fileno(self):
        """After TimedOut from a call, this polls readable when that is worth repeating."""
        self.enter()
        cdef int fd = memtug_publisher_fd(<memtug_publisher *>self.handle)
        self.leave()
        return check(fd)


@cython.no_gc_clear
cdef class Subscriber(Port):
    def __dealloc__(self):
        memtug_subscriber_close(<memtug_subscriber *>self.handle)

    def _open(self, bytes name not None, user, settings):
        cdef Settings given = Settings(settings)
        cdef memtug_subscriber_options options
        cdef memtug_subscriber *subscriber
        cdef const char *text = name
        cdef int status
        memset(&options, 0, sizeof(options))
        options.size = sizeof(options)
        if user is not None:
            options.flags = MEMTUG_SUBSCRIBER_USER
            options.uid = user
        options.settings = &given.options
        check_unopened(self)
        with nogil:
            status = memtug_subscriber_open(text, &options, &subscriber)
        check_name(status)
        self.handle = subscriber

    cdef void shut(self) noexcept:
        memtug_subscriber_close(<memtug_subscriber *>self.handle)
        self.handle = NULL

    def fileno(self):
        """This polls readable when there may be a sample. Receive it with a timeout of 0."""
        self.enter()
        cdef int fd = memtug_subscriber_fd(<memtug_subscriber *>self.handle)
        self.leave()
        return check(fd)


cdef int check_unopened(Port port) except -1:
    if port.handle or port.closing:
        raise ValueError("it is opened only once")
    return 0


@cython.final
@cython.no_gc_clear
cdef class Borrowed(Memory):
    """A publisher's buffer. It holds the publisher, which keeps it mapped."""

    cdef Publisher owner
    cdef bint lent
    cdef PeerMapping mapping

    def __cinit__(self, Publisher owner not None, Py_ssize_t length, timeout):
        cdef double deadline = deadline_after(seconds_of(timeout))
        cdef int status, ms
        if not 0 <= length <= owner.max_length:
            raise ValueError(f"{length} is not from 0 to max_length, {owner.max_length}")
        self.owner = owner
        while True:
            ms = min(slice_before(deadline), <int>PUBLISHER_SLICE_MS)
            owner.enter()
            with nogil:
                status = memtug_publisher_borrow(<memtug_publisher *>owner.handle, length, ms,
                                                 &self.start)
            owner.leave()
            if owner.is_over(status, deadline, "no room for a sample"):
                break
        self.lent = True
        self.length = length
        track_mapping(&self.mapping, self.start, length)

    def __dealloc__(self):
        forget_mapping(&self.mapping)
        self.give_back()

    cdef void give_back(self) noexcept:
        self.readonly = True
        if self.lent and self.owner.try_enter():
            if self.lent:
                memtug_publisher_discard(<memtug_publisher *>self.owner.handle, self.start)
            self.lent = False
            self.owner.leave()

    def discard(self):
        self.give_back()

    def publish(self, Py_ssize_t length):
        cdef int status
        if not 0 <= length <= self.length:
            raise ValueError(f"{length} is not from 0 to the {self.length} bytes that were borrowed")
        self.owner.enter()
        if not self.lent:
            self.owner.leave()
            raise error_for(EBADF, "the loan has been published or discarded")
        self.lent = False
        self.readonly = True
        with nogil:
            status = memtug_publisher_publish(<memtug_publisher *>self.owner.handle, self.start, length)
        self.owner.leave()
        check(status)


def publish_copy(Publisher publisher not None, data, timeout):
    cdef Buffer buffer = borrow(data, False)
    cdef Borrowed room = Borrowed(publisher, buffer.length, timeout)
    with nogil:
        memcpy(room.start, buffer.data, buffer.length)
    room.publish(buffer.length)


@cython.final
@cython.no_gc_clear
cdef class Received(Memory):
    """A sample's bytes. The sample is released when this goes."""

    cdef const memtug_sample *sample
    cdef PeerMapping mapping
    cdef readonly uint64_t sequence
    cdef readonly uint64_t missed

    def __cinit__(self, Subscriber owner not None, timeout):
        cdef double deadline = deadline_after(seconds_of(timeout))
        cdef int status, ms
        while True:
            ms = slice_before(deadline)
            owner.enter()
            with nogil:
                status = memtug_subscriber_receive(<memtug_subscriber *>owner.handle, ms, &self.sample)
            owner.leave()
            if owner.is_over(status, deadline, "no sample"):
                break
        self.start = <void *>self.sample.data
        self.length = self.sample.length
        self.readonly = True
        self.sequence = self.sample.sequence
        self.missed = self.sample.missed
        track_mapping(&self.mapping, self.start, self.length)

    def __dealloc__(self):
        forget_mapping(&self.mapping)
        memtug_sample_release(self.sample)
