# SPDX-License-Identifier: BSD-2-Clause
# cython: language_level=3, nonecheck=True, auto_pickle=False, binding=False
"""The part of the package that touches the library, and that keeps Python programs from misusing it.

The GIL guards every field. Three rules make any order of calls, threads and collection safe:

- A library call that is made without the GIL lies between enter() and leave() of its endpoint or
  handle, and closing waits for it. No Python code runs between those two, nor between a check() and
  the call that it is for. Converting an argument and making an object can both run Python code.
- An open endpoint is never collected. It holds the buffers of operations that have not ended, and
  those of its regions.
- Arrays hold the endpoint object, which keeps their memory mapped after the endpoint has closed.

The library never calls Python with its lock held, so a call may take that lock with the GIL.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.errno cimport EAGAIN, EBADF, ECONNRESET, EINPROGRESS, EINTR, EINVAL, EIO, ENAMETOOLONG
from libc.errno cimport ESTALE, ETIMEDOUT
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY, ceil
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy, memset, strchr
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.unistd cimport usleep

from memtug.libmemtug cimport *

from collections import deque
from operator import index

from memtug._types import ClientEvent, Envelope, error_for

cdef extern from "<errno.h>":
    enum: ECANCELED, ETIME

cdef enum:
    # A signal that comes while a wait spins, or that goes to another thread, is seen this much later.
    SLICE_MS = 100

version = memtug_version().decode()


cdef str error_text(int status):
    if status == -EAGAIN:
        return "max_requests are in use: wait for some requests, and drop them"
    return memtug_last_error().decode("utf-8", "replace")


cdef int check(int status) except -1:
    """Raises the error of this thread's last call of the library, if that failed."""
    if status < 0:
        raise error_for(-status, error_text(status))
    return status


cdef int check_name(int status) except -1:
    """The same, for a call that takes a name."""
    if status == -EINVAL or status == -ENAMETOOLONG:
        raise ValueError(error_text(status))
    return check(status)


cdef int allow(uint32_t *flags, uint32_t *uid, uint32_t *gid, user, group, bint anyone) except -1:
    """Fills in who may connect to a name."""
    if user is not None:
        flags[0] |= MEMTUG_ALLOW_USER
        uid[0] = user
    if group is not None:
        flags[0] |= MEMTUG_ALLOW_GROUP
        gid[0] = group
    if anyone:
        flags[0] |= MEMTUG_ALLOW_ANYONE
    return 0


cdef double now() noexcept:
    cdef timespec time

    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + time.tv_nsec * 1e-9


cdef double seconds_of(timeout) except -1:
    cdef double seconds = INFINITY if timeout is None else timeout

    if not seconds >= 0:
        raise ValueError(f"a timeout is None or at least 0, not {timeout}")
    return seconds


cdef int milliseconds_of(timeout) except -2:
    cdef double ms = ceil(seconds_of(timeout) * 1000)

    return MEMTUG_FOREVER if ms > INT_MAX else max(1, <int>ms)


cdef double deadline_after(double seconds) noexcept:
    return seconds if seconds == INFINITY else now() + seconds


cdef int slice_before(double deadline) noexcept:
    """How many milliseconds the next wait in the library may take."""
    if deadline == INFINITY:
        return SLICE_MS
    return <int>max(0.0, min(<double>SLICE_MS, ceil((deadline - now()) * 1000)))


@cython.final
@cython.internal
cdef class Settings:
    """The library's options for some settings. They last as long as this does."""

    cdef memtug_options options
    cdef list texts
    cdef const char **strings

    def __cinit__(self, texts):
        cdef Py_ssize_t i
        self.texts = [bytes(text) for text in texts]
        self.options.size = sizeof(memtug_options)
        self.strings = <const char **>calloc(len(self.texts) + 1, sizeof(char *))
        if not self.strings:
            raise MemoryError()
        for i in range(len(self.texts)):
            self.strings[i] = <bytes>self.texts[i]
        self.options.settings = self.strings

    def __dealloc__(self):
        free(self.strings)


include "core/storage.pxi"
include "core/buffer.pxi"
include "core/fork.pxi"
include "core/endpoint.pxi"
include "core/job.pxi"
include "core/names.pxi"
include "core/request.pxi"
include "core/handle.pxi"
include "core/memory.pxi"
include "core/group.pxi"
include "core/pubsub.pxi"
