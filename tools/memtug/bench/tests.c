// SPDX-License-Identifier: BSD-2-Clause
/* The table of tests, and the buffers that each needs. */
#include <strings.h>
#include <sys/param.h>

#include "bench.h"

/* A strided transfer moves this much, in blocks that are as far apart as they are long. */
#define STRIDED_BYTES (64 * KIB)

/* A region has blocks for this much, so that the ranks seldom wait for each other. */
#define REGION_BYTES (256 * KIB)
#define REGION_BLOCKS_MAX 512

#define COLLECTIVE (TEST_ALL_RANKS | TEST_GROUP)
#define REGION_HOOKS before_region, after_region

/* clang-format off */
static const struct test tests[] = {
	{ "fifo-latency", step_active_latency, UNIT_NS, TEST_ACTIVE, MIB,
	  "half a round trip of an active message", .before = before_active },
	{ "fifo-rate", step_active_rate, UNIT_RATE, TEST_ACTIVE, MIB,
	  "a one-way stream of active messages", .before = before_active },
	{ "latency", step_ring, UNIT_NS, 0, 64 * MIB,
	  .summary = "half a round trip of a tagged message" },
	{ "rate", step_rate, UNIT_RATE, TEST_BURSTS, 64 * KIB,
	  .summary = "windows of 64 messages and one acknowledgement" },
	{ "bandwidth", step_bandwidth, UNIT_BANDWIDTH, 0, 64 * MIB,
	  .summary = "a one-way stream of blocking sends" },
	{ "exchange", step_exchange, UNIT_BANDWIDTH, 0, 64 * MIB,
	  .summary = "a message each way at once, both counted" },
	{ "strided-send", step_strided_send, UNIT_NS, TEST_STRIDED, 4 * KIB,
	  .summary = "half a round trip of 64 KiB in blocks of the size" },
	{ "wake", step_wake, UNIT_NS, TEST_SLEEPS, 8,
	  "from a send until a sleeping receiver has it", .after = after_wake },
	{ "get", step_get, UNIT_NS, TEST_GETS, 64 * MIB,
	  "a get and its flush, while the owner computes", REGION_HOOKS },
	{ "put", step_put, UNIT_NS, TEST_PUTS, 64 * MIB,
	  "a put and its flush, while the owner computes", REGION_HOOKS },
	{ "get-polled", step_get, UNIT_NS, TEST_GETS | TEST_POLLED, 64 * MIB,
	  "a get and its flush, while the owner polls", REGION_HOOKS },
	{ "put-polled", step_put, UNIT_NS, TEST_PUTS | TEST_POLLED, 64 * MIB,
	  "a put and its flush, while the owner polls", REGION_HOOKS },
	{ "get-rate", step_get_rate, UNIT_RATE, TEST_GETS | TEST_POLLED | TEST_BURSTS, 64 * KIB,
	  "64 gets to a flush, while the owner polls", REGION_HOOKS },
	{ "put-rate", step_put_rate, UNIT_RATE, TEST_PUTS | TEST_POLLED | TEST_BURSTS, 64 * KIB,
	  "64 puts to a flush, while the owner polls", REGION_HOOKS },
	{ "strided-put", step_strided_put, UNIT_NS, TEST_PUTS | TEST_POLLED | TEST_STRIDED, 4 * KIB,
	  "a put of 64 KiB in blocks of the size, as put-polled", REGION_HOOKS },
	{ "atomic", step_atomic, UNIT_NS, TEST_REGION | TEST_WORDS | TEST_ONE_SIZE, 8,
	  "a fetch-and-add of 64 bits and its flush", REGION_HOOKS },
	{ "ring", step_ring, UNIT_NS, TEST_ALL_RANKS, MIB,
	  .summary = "one hop of a message that goes round all ranks" },
	{ "fan-in", step_rate, UNIT_RATE, TEST_ALL_RANKS | TEST_BURSTS, 64 * KIB,
	  .summary = "as rate, from all other ranks to one" },
	{ "barrier", step_barrier, UNIT_NS, COLLECTIVE | TEST_ONE_SIZE, 0,
	  .summary = "one barrier" },
	{ "bcast", step_bcast, UNIT_NS, COLLECTIVE, 64 * MIB,
	  .summary = "one broadcast, always from the same root" },
	{ "allreduce", step_allreduce, UNIT_NS, COLLECTIVE | TEST_WORDS, 64 * MIB,
	  .summary = "one sum of doubles" },
	{ "reduce-scatter", step_reduce_scatter, UNIT_NS, COLLECTIVE | TEST_BLOCK_A_RANK | TEST_WORDS,
	  16 * MIB, .summary = "one sum of doubles, of which each rank gets the size" },
	{ "allgather", step_allgather, UNIT_NS, COLLECTIVE | TEST_BLOCK_A_RANK, 16 * MIB,
	  .summary = "a block of the size from each rank to all" },
	{ "alltoall", step_alltoall, UNIT_NS, COLLECTIVE | TEST_BLOCK_A_RANK, 16 * MIB,
	  .summary = "a block of the size from each rank for each" },
	{ "startup", NULL, UNIT_NS, TEST_ALL_RANKS | TEST_ONE_SIZE | TEST_ALONE, 8,
	  "opening, and a message between every two ranks", .before = measure_startup },
};

/* clang-format on */

static bool can_run(const struct transport *peer, const struct test *test)
{
	return !(test->flags & TEST_ACTIVE) && (peer->barrier || !(test->flags & TEST_GROUP)) &&
	       (peer->send_strided || !(test->flags & TEST_STRIDED)) &&
	       (peer->receive_asleep || !(test->flags & TEST_SLEEPS));
}

const struct test *test_at(const struct transport *peer, size_t index)
{
	for (size_t i = 0; i < ARRAY_SIZE(tests); i++)
		if ((!peer || can_run(peer, &tests[i])) && !index--)
			return &tests[i];
	return NULL;
}

const struct test *test_named(const struct transport *peer, const char *name)
{
	for (size_t i = 0; test_at(peer, i); i++)
		if (!strcasecmp(name, test_at(peer, i)->name))
			return test_at(peer, i);
	return NULL;
}

struct blocks test_blocks(const struct test *test, uint64_t size, unsigned int ranks, bool origin)
{
	/* Short blocks lie as in an array, and the others all start at the same place in a line. */
	uint64_t unit = size < 64 ? 8 : 64, stride = roundup(MAX(size, 1), unit), count = 1;

	if (test->flags & TEST_STRIDED)
		return (struct blocks){ size, MAX(STRIDED_BYTES / MAX(size, 1), 1), 2 * size };
	if (test->flags & TEST_BLOCK_A_RANK)
		return (struct blocks){ size, ranks, size };
	if (test->flags & TEST_BURSTS)
		count = BURST * (origin ? ranks - 1 : 1);
	if (test->flags & TEST_REGION)
		count = MAX(count, MIN(REGION_BYTES / stride, REGION_BLOCKS_MAX));
	return (struct blocks){ size, count, count > 1 ? stride : size };
}
