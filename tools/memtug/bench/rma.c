// SPDX-License-Identifier: BSD-2-Clause
/*
 * The tests of gets, puts and atomics. In a step the origin goes through all blocks of the region,
 * back to back. The ranks meet only between steps, for the owner to write the blocks or to read them.
 * Its reading is timed. Its writing is not, since the origin could be doing other work meanwhile.
 */
#include <sys/param.h>

#include "bench.h"

/* An owner that computes for this long shows whether the origin needs it. */
#define HOLD_UP_NS 24000000
#define HOLD_UP_TRIES 3

static void hand_over(const struct buffers *buffers)
{
	if (!buffers->bare)
		rank_barrier(buffers->rank, buffers->waiting);
}

static inline void get_blocks(const struct buffers *buffers, uint64_t first, uint64_t per_flush)
{
	const struct blocks *blocks = &buffers->blocks;
	struct rank *rank = buffers->rank;

	for (uint64_t i = 0; i < blocks->count;) {
		uint64_t end = MIN(i + per_flush, blocks->count);

		for (uint64_t k = i; k < end; k++)
			rank->transport->get(rank, in_block(buffers, k),
					     buffers->remote_out + k * blocks->stride,
					     blocks->size);
		rank->transport->flush(rank);
		for (; i < end; i++)
			check_block(buffers, i, first + i);
	}
}

static inline uint64_t run_gets(struct buffers *buffers, uint64_t per_flush)
{
	uint64_t first = take_numbers(buffers, buffers->blocks.count);

	if (buffers->rank->id == OWNER)
		write_blocks(buffers, first);
	hand_over(buffers);
	if (buffers->rank->id == ORIGIN) {
		uint64_t start = now_ns();

		get_blocks(buffers, first, per_flush);
		buffers->timed_ns += now_ns() - start;
	}
	hand_over(buffers);
	return buffers->blocks.count;
}

uint64_t step_get(struct buffers *buffers)
{
	return run_gets(buffers, 1);
}

uint64_t step_get_rate(struct buffers *buffers)
{
	return run_gets(buffers, BURST);
}

static void owner_reads(const struct buffers *buffers, uint64_t first)
{
	hand_over(buffers);
	if (buffers->rank->id == OWNER)
		check_blocks(buffers, first);
	hand_over(buffers);
}

static inline uint64_t run_puts(struct buffers *buffers, uint64_t per_flush)
{
	const struct blocks *blocks = &buffers->blocks;
	uint64_t first = take_numbers(buffers, blocks->count);
	struct rank *rank = buffers->rank;

	for (uint64_t i = 0; rank->id == ORIGIN && i < blocks->count;) {
		for (uint64_t end = MIN(i + per_flush, blocks->count); i < end; i++)
			rank->transport->put(rank, write_block(buffers, i, first + i),
					     buffers->remote_in + i * blocks->stride, blocks->size);
		rank->transport->flush(rank);
	}
	owner_reads(buffers, first);
	return blocks->count;
}

uint64_t step_put(struct buffers *buffers)
{
	return run_puts(buffers, 1);
}

uint64_t step_put_rate(struct buffers *buffers)
{
	return run_puts(buffers, BURST);
}

uint64_t step_strided_put(struct buffers *buffers)
{
	uint64_t first = take_numbers(buffers, buffers->blocks.count);
	struct rank *rank = buffers->rank;

	if (rank->id == ORIGIN) {
		write_blocks(buffers, first);
		rank->transport->put_strided(rank, buffers->out, buffers->remote_in,
					     &buffers->blocks);
		rank->transport->flush(rank);
	}
	owner_reads(buffers, first);
	return 1;
}

/* The owner sets one counter, and the origin adds to it as often as the region has blocks. */
uint64_t step_atomic(struct buffers *buffers)
{
	uint64_t count = buffers->blocks.count, first = take_numbers(buffers, count), start;
	uint64_t *counter = (uint64_t *)buffers->out, *old = (uint64_t *)buffers->in;
	struct rank *rank = buffers->rank;

	if (rank->id == OWNER && !buffers->bare)
		*counter = first;
	hand_over(buffers);
	start = now_ns();
	for (uint64_t i = 0; rank->id == ORIGIN && i < count; i++) {
		rank->transport->fetch_increment(rank, old, buffers->remote_out);
		rank->transport->flush(rank);
		if (*old != first + i && !buffers->bare)
			buffers_fail(buffers);
	}
	buffers->timed_ns += now_ns() - start;
	hand_over(buffers);
	return count;
}

static const char *path_now(const struct test *test, struct rank *rank)
{
	if (rank->id != ORIGIN || !rank->transport->region_path)
		return NULL;
	return rank->transport->region_path(
		rank, (test->flags & TEST_GETS ? MEMTUG_ACCESS_READ : 0) |
			      (test->flags & TEST_PUTS ? MEMTUG_ACCESS_WRITE : 0));
}

/*
 * For a library that does not name its paths. The origin goes on for half of the owner's time, since
 * the operations may need the owner only once they have filled a queue.
 */
static bool owner_can_hold_up(const struct test *test, const struct buffers *buffers)
{
	struct rank *rank = buffers->rank;
	uint64_t transfers = rank->transfers;
	struct buffers one = *buffers;
	bool late = true;

	one.blocks = (struct blocks){ MIN(one.blocks.size, MIB), 1, 0 };
	one.bare = true;
	for (int try = 0; late && try < HOLD_UP_TRIES; try++) {
		uint64_t start;

		rank_barrier(rank, WAIT_IDLE);
		start = now_ns();
		if (rank->id == OWNER)
			compute_for(HOLD_UP_NS);
		while (rank->id == ORIGIN && now_ns() - start < HOLD_UP_NS / 2)
			test->step(&one);
		late = now_ns() - start > HOLD_UP_NS * 3 / 4;
		rank_broadcast(rank, ORIGIN, &late, sizeof(late));
	}
	rank->transfers = transfers; /* the owner has not counted these */
	return late;
}

/* An owner that should compute polls after all if the transfer could not end otherwise. */
void before_region(const struct test *test, struct series *series)
{
	struct buffers *buffers = &series->buffers;
	struct rank *rank = buffers->rank;
	bool polls = test->flags & TEST_POLLED;

	buffers->waiting = WAIT_PROGRESS;
	test->step(buffers);
	rank_barrier(rank, WAIT_PROGRESS);
	series->path = path_now(test, rank);
	if (series->path)
		polls |= !strcmp(series->path, "copy") || !strcmp(series->path, "conduit");
	else if (!polls && !rank->transport->region_path)
		polls = owner_can_hold_up(test, buffers);
	rank_broadcast(rank, ORIGIN, &polls, sizeof(polls));
	buffers->waiting = polls ? WAIT_PROGRESS : WAIT_IDLE;
}

void after_region(const struct test *test, struct series *series)
{
	struct rank *rank = series->buffers.rank;
	const char *path = path_now(test, rank);

	if (path && strcmp(path, series->path))
		rank_fail(rank, STATUS_FAILED, "the %s path was given up during the test",
			  series->path);
}
