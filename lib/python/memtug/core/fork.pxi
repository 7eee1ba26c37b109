# SPDX-License-Identifier: BSD-2-Clause
# What a forked child needs. It must not use its parent's endpoints. And since it inherits no mapping
# of a peer's memory, an array that showed one would fault there, so it gets zeroes in that place.

from posix.mman cimport MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, PROT_READ, PROT_WRITE, mmap

cdef extern from "<pthread.h>":
    int pthread_atfork(void *prepare, void *parent, void (*child)() noexcept nogil)

cdef extern from "<unistd.h>" nogil:
    int getpagesize()

# One of a ring.
cdef struct PeerMapping:
    PeerMapping *next
    PeerMapping *previous
    void *start
    size_t length

cdef unsigned long forks = 0  # that lie between the import and this process
cdef PeerMapping peer_mappings


cdef void track_mapping(PeerMapping *mapping, void *start, size_t length) noexcept:
    cdef size_t into_page = <uintptr_t>start % <size_t>getpagesize()

    mapping.start = <char *>start - into_page
    mapping.length = length + into_page
    mapping.previous = &peer_mappings
    mapping.next = peer_mappings.next
    mapping.next.previous = mapping
    peer_mappings.next = mapping


cdef void forget_mapping(PeerMapping *mapping) noexcept:
    if mapping.next:
        mapping.next.previous = mapping.previous
        mapping.previous.next = mapping.next


cdef void start_child() noexcept nogil:
    global forks
    cdef PeerMapping *mapping = peer_mappings.next

    forks += 1
    while mapping != &peer_mappings:
        mmap(mapping.start, mapping.length, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0)
        mapping = mapping.next


peer_mappings.next = &peer_mappings
peer_mappings.previous = &peer_mappings
if pthread_atfork(NULL, NULL, start_child):
    raise MemoryError()
