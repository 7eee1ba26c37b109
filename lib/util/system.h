/* SPDX-License-Identifier: BSD-2-Clause */
/* Small services of the kernel that libc wraps badly or not at all. */
#ifndef UTIL_SYSTEM_H
#define UTIL_SYSTEM_H

#include <sys/mman.h>
#include <sys/types.h>
#include <unistd.h>

#include "util/fd.h"
#include "util/util.h"

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

static inline uint64_t page_size(void)
{
	return (uint64_t)getpagesize();
}

/* Fills at most 256 bytes with values fit for secrets. */
int random_fill(void *buffer, size_t size);

/* Whether the process of @pidfd has exited. If that is -1 it goes by @pid, unless that is 0. */
bool process_has_exited(int pidfd, pid_t pid);

/* Whether @uid, as a socket reported it, is certainly the user @wanted. */
bool user_is(uid_t uid, uid_t wanted);

/* Whether @gid, as a socket reported it, stands for one group. */
bool group_is_certain(gid_t gid);

/* Then dlopen() would bring in a second libc, on which threads crash. */
bool program_is_static(void);

/* The size of the default huge page, or 0 if there is none. */
uint64_t memory_huge_size(void);

/* How much more memory and swap the node can give; UINT64_MAX if unknown. */
uint64_t memory_available(void);

/* Device or PFN memory, such as a mapping through the module: only this process can copy it. */
#define MEMORY_UNPINNABLE 1

/* Faults a range in, to see that it is all there and allows the access. Returns 0 or the above. */
int memory_probe(void *address, uint64_t length, bool write);

/* The same for a range of which little may ever be used: of a long one it faults in next to nothing. */
int memory_probe_sparse(void *address, uint64_t length, bool write);

/* Whether every page of a range is in memory. */
bool memory_is_resident(void *address, uint64_t length);

#endif
