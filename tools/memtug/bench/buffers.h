/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A test's buffers in one rank, as one contender uses them. Rank 0, the origin, keeps the time. For
 * gets, puts and atomics it operates on the memory of rank 1, the owner.
 */
#ifndef BUFFERS_H
#define BUFFERS_H

#include "pattern.h"
#include "rank.h"

enum {
	ORIGIN,
	OWNER
};

enum memory {
	MEMORY_MALLOC,
	MEMORY_SHARED, /* from the library's allocator */
	MEMORY_KINDS,
};

extern const char *const memory_names[MEMORY_KINDS];

/* Evenly spaced blocks: the messages of a burst, those of a collective, or one strided transfer. */
struct blocks {
	uint64_t size;
	uint64_t count;
	uint64_t stride;
};

/* How far the source and the destination start past a page boundary. */
struct offsets {
	unsigned int out, in;
};

#define OFFSET_MAX 63

struct buffers {
	struct rank *rank;
	struct blocks blocks;
	unsigned char *out, *in; /* where transfers start and end */
	uint64_t remote_out, remote_in; /* where the owner's are in its region */
	bool bare; /* the data is neither written nor read */
	enum waiting waiting; /* how a rank that has done its part waits for the others */
	uint64_t timed_ns; /* a step that should not count in full adds its time here */

	enum memory memory;
	bool is_region; /* so one allocation holds both @out and @in */
	bool has_offsets; /* so there is room for any */
	unsigned char *start[2]; /* of the memory for @out and for @in */
	uint64_t length; /* of each */
};

/* The measuring ranks make each of these calls together, with the same contender in use. */
void buffers_alloc(struct buffers *buffers);
void buffers_free(struct buffers *buffers);
void buffers_move_to(struct buffers *buffers, struct offsets offsets);

/* Every rank counts transfers alike. Returns the first of @count numbers that are new. */
static inline uint64_t take_numbers(const struct buffers *buffers, uint64_t count)
{
	uint64_t first = buffers->rank->transfers + 1;

	buffers->rank->transfers += count | 1; /* odd, so that no byte of a block soon repeats */
	return first;
}

/* Makes the data of each rank differ. */
static inline uint64_t number_from(uint64_t number, unsigned int sender)
{
	return number + ((uint64_t)sender << 20);
}

static inline unsigned char *out_block(const struct buffers *buffers, uint64_t index)
{
	return buffers->out + index * buffers->blocks.stride;
}

static inline unsigned char *in_block(const struct buffers *buffers, uint64_t index)
{
	return buffers->in + index * buffers->blocks.stride;
}

_Noreturn void buffers_fail(const struct buffers *buffers);

static inline void *write_block(const struct buffers *buffers, uint64_t index, uint64_t number)
{
	unsigned char *data = out_block(buffers, index);

	if (!buffers->bare)
		pattern_write(data, buffers->blocks.size, number);
	return data;
}

static inline void check_block(const struct buffers *buffers, uint64_t index, uint64_t number)
{
	if (!buffers->bare &&
	    !pattern_holds(in_block(buffers, index), buffers->blocks.size, number))
		buffers_fail(buffers);
}

/* The same for all blocks, with the numbers from @first. */
void write_blocks(const struct buffers *buffers, uint64_t first);
void check_blocks(const struct buffers *buffers, uint64_t first);

#endif
