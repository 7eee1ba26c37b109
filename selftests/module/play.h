/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The director of the random test. Each move gives one puppet an order, works out from the model
 * what may come of it, and then brings the model up to date. Any other outcome is fatal.
 */
#ifndef SELFTESTS_MODULE_PLAY_H
#define SELFTESTS_MODULE_PLAY_H

#include "model.h"

#define HISTORY 40

struct play {
	struct model model;
	struct stage *stage;
	int device;
	bool rings;
	uint64_t random;
	/* The puppet of this step. */
	struct process *actor;
	int slot;
	const char *move;
	/* What the stage's buffer should hold. */
	char *expected;
	char history[HISTORY][200];
	unsigned long notes, steps, descriptors;
	/* For the report. */
	unsigned long results[128], touches, refused_touches;
	uint64_t compared;
};

struct play *play_new(int device, uint64_t seed, bool rings);

/* Choose the actor, and start it if it is not running. */
void play_begin_step(struct play *play, const char *move);

/* Compare all memory once more, and end the puppets. */
void play_finish(struct play *play);

/* A number below @limit. */
uint64_t pick(struct play *play, uint64_t limit);
bool one_in(struct play *play, uint64_t chances);

/* A range within @size bytes, often short, and often on page boundaries. */
struct memtug_ioc_iovec pick_range(struct play *play, uint64_t size);

/* Add a line to the history that a failure prints. */
void note(struct play *play, const char *format, ...) __attribute__((format(printf, 2, 3)));
void fail(const struct play *play, const char *why) __attribute__((noreturn));

/* A cleared order on the stage. */
struct order *new_order(struct play *play, enum action action, uint64_t address, uint64_t length,
			uint64_t argument);

/* Have the actor carry out an order that cannot fail. */
void must_do(struct play *play, enum action action, uint64_t address, uint64_t length,
	     uint64_t argument);

/* Put the same new bytes into the stage's buffer and into @expected, or compare the two. */
void fill_buffer(struct play *play, uint64_t length);
void compare_buffer(struct play *play, uint64_t length);

/* Compare each user's figures with the model's. After an exit, allow them time to get there. */
void compare_usage(struct play *play, bool patiently);

/* In play_memory.c: what processes do to themselves. */
void move_load(struct play *play);
void move_store(struct play *play);
void move_mmap(struct play *play);
void move_munmap(struct play *play);
void move_mprotect(struct play *play);
void move_discard(struct play *play);
void move_mremap(struct play *play);
void move_set_dumpable(struct play *play);
void move_reopen(struct play *play);
void move_fork(struct play *play);
void move_die(struct play *play);
void start_actor(struct play *play);

/* In play_device.c: calls of the module. */
void move_register(struct play *play);
void move_deregister(struct play *play);
void move_query(struct play *play);
void move_copy(struct play *play);
void move_map(struct play *play);
void move_touch_mapping(struct play *play);

#endif
