/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The processes of the random test.
 *
 * A puppet carries out one order at a time, and knows nothing of what should happen. Each has an
 * arena at the same address, and a second thread that keeps paging that arena out and migrating it.
 * A heckler reads and maps whichever regions are on show, and ignores what it finds. Neither changes
 * any result, so the orders stay predictable while they race with faults and copies.
 */
#ifndef SELFTESTS_MODULE_PUPPET_H
#define SELFTESTS_MODULE_PUPPET_H

#include <semaphore.h>

#include "device.h"
#include "memory.h"
#include "user.h"

#define NR_PUPPETS 4
#define NR_SHOWN 4
#define MAX_RANGES 3

/* Far from where mmap() would fill its holes, and across the boundary of two page tables. */
#define ARENA_PAGES 48
#define ARENA_SIZE (ARENA_PAGES * PAGE)
#define ARENA ((sizeof(void *) == 4 ? 1ULL << 30 : 1ULL << 36) - ARENA_SIZE / 2)

enum action {
	/* @command with @request, directly or as the entry of a batch or a ring. */
	DO_IOCTL,
	DO_BATCH,
	DO_RING,
	/* System calls on @address and @length. */
	DO_MMAP,
	DO_MUNMAP,
	DO_MPROTECT,
	DO_MADVISE,
	DO_MREMAP,
	/* From @address to the stage's buffer, or back. The result is 0 or a signal. */
	DO_LOAD,
	DO_STORE,
	DO_SET_DUMPABLE,
	DO_REOPEN,
	DO_FORK,
	DO_EXIT,
};

struct order {
	enum action action;
	uint64_t address;
	uint64_t length;
	/* The protection, advice, new address, flags or slot that the action needs. */
	uint64_t argument;
	unsigned long command;
	union {
		struct memtug_ioc_register region;
		struct memtug_ioc_deregister deregister;
		struct memtug_ioc_query query;
		struct memtug_ioc_copy copy;
		struct memtug_ioc_map map;
	} request;
	struct memtug_ioc_iovec iov[MAX_RANGES];
	/* With a load or a store: the mapping, if it has scratch pages, which count as SIGBUS. */
	struct mapping mapping;
	int result;
};

/* Shared by all the processes, at the same address. */
struct stage {
	struct order order;
	char *buffer;
	pid_t director;
	pid_t pids[NR_PUPPETS];
	sem_t turn[NR_PUPPETS];
	sem_t done;
	struct {
		uint64_t cookie;
		uint64_t offset;
		uint64_t length;
	} shown[NR_SHOWN];
};

/* The caller becomes the director, and the parent of every puppet however it was forked. */
struct stage *stage_new(void);

/* Start a puppet with an empty arena and a descriptor of its own. */
void puppet_start(struct stage *stage, int slot, enum user user);

/* Have the stage's order carried out, and return its result. A hang is fatal. */
int puppet_obey(struct stage *stage, int slot);

/* End a puppet by exit or by SIGKILL, and reap it. */
void puppet_end(struct stage *stage, int slot, bool by_signal);

void heckle(struct stage *stage) __attribute__((noreturn));

#endif
