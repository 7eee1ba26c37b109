/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Memory for tests: patterns in which a misplaced byte shows, accesses that survive a signal,
 * and pages whose faults stall until the test lets them go.
 */
#ifndef SELFTESTS_MODULE_MEMORY_H
#define SELFTESTS_MODULE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "child.h"
#include "env.h"

/* The size of the hugetlb pages that tests use. thp.h has that of transparent ones. */
#define HUGE_SIZE (2 * MIB)

/* A pattern is an endless sequence of bytes, named by a seed. */
enum {
	SEED_ZEROES,
	SEED_OWNER,
	SEED_PEER,
	SEED_LATER,
	SEED_OTHER,
};

/* Write, or look for, the bytes of a pattern from its position @from on. */
void pattern_fill(void *mem, size_t len, uint64_t seed, uint64_t from);
bool pattern_holds(const void *mem, size_t len, uint64_t seed, uint64_t from);

/* Whether @mem holds a pattern from its start, leaving aside the @gap bytes at @at. */
bool pattern_holds_around(const void *mem, size_t len, uint64_t seed, size_t at, size_t gap);

/* Untouched private memory in small pages, with an inaccessible page on either side. */
char *memory_fresh(size_t len);

/* The same, filled with a pattern. */
char *memory_filled(size_t len, uint64_t seed);

/* Untouched private memory that starts at a huge page boundary, with no advice given. */
char *memory_aligned(size_t len);

/* Zeroed memory that forked children share. */
void *memory_shared(size_t len);

/* A memfd of @len bytes that holds a pattern. */
int memory_file(size_t len, uint64_t seed);

/* Map a file from its start. */
char *memory_of_file(int file, size_t len, int prot, int flags);

/* Put a new private mapping, filled with a pattern, at @mem. */
void memory_replace(void *mem, size_t len, uint64_t seed);

/* Move the pages at @mem to another address, which this returns, and leave a hole. */
char *memory_move_away(void *mem, size_t len);

/* The start of a mapping in /proc/self/maps, such as "[vvar]"; NULL if there is none. */
char *memory_named(const char *name);

/* A figure, in bytes, from the /proc/self/smaps entry of the mapping that holds @mem. */
long long memory_smaps(const void *mem, const char *key);

/* Whether that entry has one of the two-letter VmFlags. */
bool memory_has_flag(const void *mem, const char *flag);

/* A readable page that is mapped as a device's memory is; NULL if none can be had. */
char *memory_of_device(void);

/* Move the pages to a NUMA node. Returns whether all of them are now there. */
bool memory_migrate(void *mem, size_t len, int node);

/* Return 0, or the signal that the access raised. */
int try_copy(void *to, const void *from, size_t len);
int try_read(const void *mem);
int try_write(void *mem, char value);

/* Page faults that the calling thread has taken. */
long faults_taken(void);

/* A range of missing pages under userfaultfd. A fault there, even the kernel's, sleeps. */
struct stall {
	char *mem;
	size_t len;
	int fd;
};

/* Whether this user may stall the kernel's faults. */
bool stalls_work(void);

/* Start to stall faults on the untouched pages at @mem. */
void stall_start(struct stall *stall, char *mem, size_t len);

/* Hand a stall to the other process, which can then await and end it. */
void stall_send(const struct stall *stall, const struct child *child);
void stall_receive(struct stall *stall, const struct child *child);

/* Wait until some thread sleeps in a fault on the range. */
void stall_await(const struct stall *stall);

/* Let faults go on, as on ordinary memory. */
void stall_end(const struct stall *stall);

#endif
