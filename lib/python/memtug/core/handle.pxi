# SPDX-License-Identifier: BSD-2-Clause
# What regions, remotes and groups share: they are released once they are closed and nothing uses them.

@cython.no_gc_clear
cdef class Handle:
    cdef BaseEndpoint owner
    cdef void *handle  # null once it has been released
    cdef bint closing
    cdef int users  # calls that are in the library, and views

    cdef inline bint is_open(self) noexcept:
        return self.handle != NULL and not self.closing and self.owner.is_open()

    cdef int check(self) except -1:
        if self.owner is not None:
            self.owner.check()
        if not self.is_open():
            raise error_for(EBADF, f"the {type(self).__name__.lower()} has been closed")
        return 0

    cdef int enter(self) except -1:
        self.check()
        self.owner.enter()
        self.users += 1
        return 0

    cdef void leave(self) noexcept:
        self.drop_user()
        self.owner.leave()

    cdef void drop_user(self) noexcept:
        self.users -= 1
        if self.closing and not self.users:
            self.release_now()

    cdef void release_now(self) noexcept:
        """An endpoint that is closing releases its handles itself."""
        cdef void *handle = self.handle

        if handle and self.owner.is_open():
            self.handle = NULL
            self.owner.calls += 1
            self.release(handle)
            self.owner.leave()

    cdef void release(self, void *handle) noexcept:
        pass

    cdef int forget(self) except -1:
        """The library has no more use for it."""
        self.owner.handles.discard(self)
        return 0

    @property
    def closed(self):
        return not self.is_open()

    def close(self):
        """Releases it. Closing its job or endpoint does that too."""
        if not self.is_open():
            return
        self.closing = True
        if not self.users:
            self.release_now()
        self.forget()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


cdef int enter_for(Request request, Handle handle) except -1:
    """Comes before the call that starts an operation. drop_user() and started() come after it."""
    if not handle.is_open():
        request.owner.pending.pop(request, None)
    return handle.enter()
