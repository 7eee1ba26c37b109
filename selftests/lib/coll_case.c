// SPDX-License-Identifier: GPL-2.0
/* Checked collectives. What they should give is worked out here, with no help from the library. */
#include <stdlib.h>
#include <string.h>

#include "coll_case.h"
#include "noise.h"

#define MARGIN 68 /* bytes around each buffer, which also keep it from being aligned */
#define FILLER 0x5a

static bool is(const struct drill *drill, enum memtug_collective_kind kind)
{
	return drill->kind == kind;
}

static bool reduces(const struct drill *drill)
{
	return is(drill, MEMTUG_REDUCE) || is(drill, MEMTUG_ALLREDUCE) ||
	       is(drill, MEMTUG_REDUCE_SCATTER);
}

static int blocks_sent(const struct drill *drill, int rank, int size)
{
	if (is(drill, MEMTUG_BARRIER) ||
	    ((is(drill, MEMTUG_BROADCAST) || is(drill, MEMTUG_SCATTER)) && rank != drill->root))
		return 0;
	return is(drill, MEMTUG_SCATTER) || is(drill, MEMTUG_ALLTOALL) ||
			       is(drill, MEMTUG_REDUCE_SCATTER) ?
		       size :
		       1;
}

static int blocks_received(const struct drill *drill, int rank, int size)
{
	if (is(drill, MEMTUG_BARRIER) || (is(drill, MEMTUG_BROADCAST) && rank == drill->root) ||
	    ((is(drill, MEMTUG_REDUCE) || is(drill, MEMTUG_GATHER)) && rank != drill->root))
		return 0;
	return is(drill, MEMTUG_GATHER) || is(drill, MEMTUG_ALLGATHER) ||
			       is(drill, MEMTUG_ALLTOALL) ?
		       size :
		       1;
}

static uint32_t seed_of(const struct drill *drill, uint64_t index)
{
	return (uint32_t)((index + 1) * 0x9e3779b97f4a7c15 >> 29) + drill->salt * 0x85ebca6b;
}

/* Element @index of a rank's whole send buffer. It is odd, and linear in the rank. */
static uint32_t input(const struct drill *drill, int rank, uint64_t index)
{
	return (seed_of(drill, index) | 1) * (2 * rank + 1);
}

/* The halves of a word are a and b of the map x -> ax + b. This applies @left, and then @right. */
static uint32_t compose(uint32_t left, uint32_t right)
{
	uint32_t a = (left & 0xffff) * (right & 0xffff), b = (left >> 16) * (right & 0xffff);

	return (a & 0xffff) | (b + (right >> 16)) << 16;
}

static void compose_all(void *left, const void *right, uint64_t count, void *arg)
{
	CHECK(arg == compose_all);
	for (uint64_t i = 0; i < count; i++)
		((uint32_t *)left)[i] = compose(((uint32_t *)left)[i],
						((const uint32_t *)right)[i]);
}

static uint32_t expected(const struct drill *drill, int rank, int size, int block, uint64_t i)
{
	bool dealt = blocks_sent(drill, drill->root, size) > 1;
	uint64_t index = dealt ? rank * drill->count + i : i;
	uint32_t result = input(drill, 0, index);

	if (!reduces(drill))
		return input(drill,
			     is(drill, MEMTUG_BROADCAST) || is(drill, MEMTUG_SCATTER) ?
				     drill->root :
				     block,
			     index);
	if (!drill->ordered)
		return result * size * size;
	for (int other = 1; other < size; other++)
		result = compose(result, input(drill, other, index));
	return result;
}

void drill_prepare(struct drill *drill)
{
	int rank = memtug_group_rank(drill->group), size = memtug_group_size(drill->group);
	uint64_t block = drill->count * sizeof(uint32_t);
	uint64_t sent = blocks_sent(drill, rank, size) * block;
	uint64_t received = blocks_received(drill, rank, size) * block;
	char *send, *receive;

	drill->length = sent + received + 3 * MARGIN;
	if (drill->allocator)
		MUST(memtug_memory_alloc(drill->allocator, drill->length, NULL,
					 (void **)&drill->memory));
	else
		drill->memory = malloc(drill->length);
	CHECK(drill->memory);
	memset(drill->memory, FILLER, drill->length);
	send = drill->memory + MARGIN;
	receive = send + sent + MARGIN;
	if (drill->in_place && sent && received) {
		receive = sent > received ? send + rank * block : send;
		send += received > sent ? rank * block : 0;
	}
	for (uint64_t i = 0; i < sent / sizeof(uint32_t); i++)
		((uint32_t *)send)[i] = input(drill, rank, i);
	drill->args = (struct memtug_collective){
		.size = sizeof(drill->args),
		.kind = drill->kind,
		.send = sent ? send : NULL,
		.receive = received ? receive : NULL,
		.count = drill->count,
		.type = MEMTUG_UINT32,
		.reduction = drill->ordered ? MEMTUG_USER : MEMTUG_SUM,
		.root = drill->root,
		.combine = compose_all,
		.combine_arg = compose_all,
	};
}

static void check_word(const struct drill *drill, const char *what, uint32_t *word, uint32_t wanted)
{
	if (*word != wanted)
		FAIL("Rank %d, kind %d, count %ju, root %d, in place %d: the %s at byte %td is %#x, not %#x",
		     memtug_group_rank(drill->group), drill->kind, (uintmax_t)drill->count,
		     drill->root, drill->in_place, what, (char *)word - drill->memory, *word,
		     wanted);
	memset(word, FILLER, sizeof(*word));
}

/* Each word that has been checked becomes filler, so that in the end there must be nothing else. */
static void check(const struct drill *drill)
{
	int rank = memtug_group_rank(drill->group), size = memtug_group_size(drill->group);
	uint32_t *send = (uint32_t *)drill->args.send, *receive = drill->args.receive;
	uint64_t received = blocks_received(drill, rank, size) * drill->count;

	for (int block = 0; block < blocks_received(drill, rank, size); block++)
		for (uint64_t i = 0; i < drill->count; i++)
			check_word(drill, "result", &receive[block * drill->count + i],
				   expected(drill, rank, size, block, i));
	for (uint64_t i = 0; i < blocks_sent(drill, rank, size) * drill->count; i++)
		if (!received || &send[i] < receive || &send[i] >= receive + received)
			check_word(drill, "input", &send[i], input(drill, rank, i));
	CHECK(*drill->memory == FILLER);
	CHECK(same(drill->memory, drill->memory + 1, drill->length - 1));
}

int drill_finish(struct drill *drill, int status)
{
	if (!status)
		check(drill);
	if (drill->allocator)
		MUST(memtug_memory_free(drill->allocator, drill->memory));
	else
		free(drill->memory);
	return status;
}

static int call(struct memtug_group *group, const struct memtug_collective *c)
{
	uint64_t length = c->count * sizeof(uint32_t);

	switch (c->reduction == MEMTUG_USER ? DRILL_KINDS : c->kind) {
	case MEMTUG_BARRIER:
		return memtug_barrier(group);
	case MEMTUG_BROADCAST:
		return memtug_broadcast(group, c->receive ?: (void *)c->send, length, c->root);
	case MEMTUG_REDUCE:
		return memtug_reduce(group, c->send, c->receive, c->count, MEMTUG_UINT32,
				     MEMTUG_SUM, c->root);
	case MEMTUG_ALLREDUCE:
		return memtug_allreduce(group, c->send, c->receive, c->count, MEMTUG_UINT32,
					MEMTUG_SUM);
	case MEMTUG_REDUCE_SCATTER:
		return memtug_reduce_scatter(group, c->send, c->receive, c->count, MEMTUG_UINT32,
					     MEMTUG_SUM);
	case MEMTUG_GATHER:
		return memtug_gather(group, c->send, c->receive, length, c->root);
	case MEMTUG_ALLGATHER:
		return memtug_allgather(group, c->send, c->receive, length);
	case MEMTUG_SCATTER:
		return memtug_scatter(group, c->send, c->receive, length, c->root);
	case MEMTUG_ALLTOALL:
		return memtug_alltoall(group, c->send, c->receive, length);
	default:
		return memtug_collective_run(group, c);
	}
}

int drill_run(struct drill *drill)
{
	drill_prepare(drill);
	return drill_finish(drill, call(drill->group, &drill->args));
}

void drill_all(struct memtug_group *group, uint64_t count, struct memtug_endpoint *allocator)
{
	unsigned int salt = group_info(group).collectives + count;
	struct memtug_request *requests[DRILL_KINDS];
	struct drill drills[DRILL_KINDS];

	/* Which of the two ways is in place changes from call to call. */
	for (int i = 0; i < 2 * DRILL_KINDS; i++) {
		struct drill *drill = &drills[i % DRILL_KINDS];

		*drill = (struct drill){
			.group = group,
			.kind = i % DRILL_KINDS,
			.count = count,
			.root = (int)((salt + i) % memtug_group_size(group)),
			.salt = salt + i,
			.in_place = (i / DRILL_KINDS + count) % 2,
			.allocator = allocator,
		};
		if (i < DRILL_KINDS) {
			MUST(drill_run(drill));
			continue;
		}
		drill_prepare(drill);
		MUST(memtug_collective_start(group, &drill->args, NULL, &requests[drill->kind]));
	}
	MUST(memtug_request_wait(requests[DRILL_KINDS - 1], MEMTUG_FOREVER));
	for (int i = 0; i < DRILL_KINDS; i++) {
		MUST(drill_finish(&drills[i], memtug_request_status(requests[i])));
		memtug_request_free(requests[i]);
	}
}
