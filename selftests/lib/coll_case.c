// SPDX-License-Identifier: GPL-2.0
/* Checked collectives. What they should give is worked out here, with no help from the library. */
#include <stdlib.h>
#include <string.h>

#include "coll_case.h"
#include "noise.h"

#define MARGIN 68 /* bytes around each buffer, which also keep it from being aligned */
#define FILLER 0x5a

static bool case_is(const struct coll_case *cc, enum memtug_collective_kind kind)
{
	return cc->kind == kind;
}

static bool case_reduces(const struct coll_case *cc)
{
	return case_is(cc, MEMTUG_REDUCE) || case_is(cc, MEMTUG_ALLREDUCE) ||
	       case_is(cc, MEMTUG_REDUCE_SCATTER);
}

static int blocks_sent(const struct coll_case *cc, int rank, int size)
{
	if (case_is(cc, MEMTUG_BARRIER) ||
	    ((case_is(cc, MEMTUG_BROADCAST) || case_is(cc, MEMTUG_SCATTER)) && rank != cc->root))
		return 0;
	return case_is(cc, MEMTUG_SCATTER) || case_is(cc, MEMTUG_ALLTOALL) ||
			       case_is(cc, MEMTUG_REDUCE_SCATTER) ?
		       size :
		       1;
}

static int blocks_received(const struct coll_case *cc, int rank, int size)
{
	if (case_is(cc, MEMTUG_BARRIER) || (case_is(cc, MEMTUG_BROADCAST) && rank == cc->root) ||
	    ((case_is(cc, MEMTUG_REDUCE) || case_is(cc, MEMTUG_GATHER)) && rank != cc->root))
		return 0;
	return case_is(cc, MEMTUG_GATHER) || case_is(cc, MEMTUG_ALLGATHER) ||
			       case_is(cc, MEMTUG_ALLTOALL) ?
		       size :
		       1;
}

static uint32_t element_hash(const struct coll_case *cc, uint64_t index)
{
	return (uint32_t)((index + 1) * 0x9e3779b97f4a7c15 >> 29) + cc->salt * 0x85ebca6b;
}

/* Element @index of a rank's whole send buffer. It is odd, and linear in the rank. */
static uint32_t input_word(const struct coll_case *cc, int rank, uint64_t index)
{
	return (element_hash(cc, index) | 1) * (2 * rank + 1);
}

/* The halves of a word are a and b of the map x -> ax + b. This applies @left, and then @right. */
static uint32_t compose_affine(uint32_t left, uint32_t right)
{
	uint32_t a = (left & 0xffff) * (right & 0xffff), b = (left >> 16) * (right & 0xffff);

	return (a & 0xffff) | (b + (right >> 16)) << 16;
}

static void compose_all(void *left, const void *right, uint64_t count, void *arg)
{
	CHECK(arg == compose_all);
	for (uint64_t i = 0; i < count; i++)
		((uint32_t *)left)[i] = compose_affine(((uint32_t *)left)[i],
						       ((const uint32_t *)right)[i]);
}

static uint32_t expected_word(const struct coll_case *cc, int rank, int size, int block, uint64_t i)
{
	bool dealt = blocks_sent(cc, cc->root, size) > 1;
	uint64_t index = dealt ? rank * cc->count + i : i;
	uint32_t result = input_word(cc, 0, index);

	if (!case_reduces(cc))
		return input_word(cc,
				  case_is(cc, MEMTUG_BROADCAST) || case_is(cc, MEMTUG_SCATTER) ?
					  cc->root :
					  block,
				  index);
	if (!cc->ordered)
		return result * size * size;
	for (int other = 1; other < size; other++)
		result = compose_affine(result, input_word(cc, other, index));
	return result;
}

void coll_case_prepare(struct coll_case *cc)
{
	int rank = memtug_group_rank(cc->group), size = memtug_group_size(cc->group);
	uint64_t block = cc->count * sizeof(uint32_t);
	uint64_t sent = blocks_sent(cc, rank, size) * block;
	uint64_t received = blocks_received(cc, rank, size) * block;
	char *send, *receive;

	cc->length = sent + received + 3 * MARGIN;
	if (cc->allocator)
		MUST(memtug_memory_alloc(cc->allocator, cc->length, NULL, (void **)&cc->memory));
	else
		cc->memory = malloc(cc->length);
	CHECK(cc->memory);
	memset(cc->memory, FILLER, cc->length);
	send = cc->memory + MARGIN;
	receive = send + sent + MARGIN;
	if (cc->in_place && sent && received) {
		receive = sent > received ? send + rank * block : send;
		send += received > sent ? rank * block : 0;
	}
	for (uint64_t i = 0; i < sent / sizeof(uint32_t); i++)
		((uint32_t *)send)[i] = input_word(cc, rank, i);
	cc->args = (struct memtug_collective){
		.size = sizeof(cc->args),
		.kind = cc->kind,
		.send = sent ? send : NULL,
		.receive = received ? receive : NULL,
		.count = cc->count,
		.type = MEMTUG_UINT32,
		.reduction = cc->ordered ? MEMTUG_USER : MEMTUG_SUM,
		.root = cc->root,
		.combine = compose_all,
		.combine_arg = compose_all,
	};
}

static void check_word(const struct coll_case *cc, const char *what, uint32_t *word,
		       uint32_t wanted)
{
	if (*word != wanted)
		FAIL("Rank %d, kind %d, count %ju, root %d, in place %d: the %s at byte %td is %#x, not %#x",
		     memtug_group_rank(cc->group), cc->kind, (uintmax_t)cc->count, cc->root,
		     cc->in_place, what, (char *)word - cc->memory, *word, wanted);
	memset(word, FILLER, sizeof(*word));
}

/* Each word that has been checked becomes filler, so that in the end there must be nothing else. */
static void check_result(const struct coll_case *cc)
{
	int rank = memtug_group_rank(cc->group), size = memtug_group_size(cc->group);
	uint32_t *send = (uint32_t *)cc->args.send, *receive = cc->args.receive;
	uint64_t received = blocks_received(cc, rank, size) * cc->count;

	for (int block = 0; block < blocks_received(cc, rank, size); block++)
		for (uint64_t i = 0; i < cc->count; i++)
			check_word(cc, "result", &receive[block * cc->count + i],
				   expected_word(cc, rank, size, block, i));
	for (uint64_t i = 0; i < blocks_sent(cc, rank, size) * cc->count; i++)
		if (!received || &send[i] < receive || &send[i] >= receive + received)
			check_word(cc, "input", &send[i], input_word(cc, rank, i));
	CHECK(*cc->memory == FILLER);
	CHECK(same(cc->memory, cc->memory + 1, cc->length - 1));
}

int coll_case_finish(struct coll_case *cc, int status)
{
	if (!status)
		check_result(cc);
	if (cc->allocator)
		MUST(memtug_memory_free(cc->allocator, cc->memory));
	else
		free(cc->memory);
	return status;
}

static int call_blocking(struct memtug_group *group, const struct memtug_collective *c)
{
	uint64_t length = c->count * sizeof(uint32_t);

	switch (c->reduction == MEMTUG_USER ? COLL_KINDS : c->kind) {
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

int coll_case_run(struct coll_case *cc)
{
	coll_case_prepare(cc);
	return coll_case_finish(cc, call_blocking(cc->group, &cc->args));
}

void coll_case_run_all(struct memtug_group *group, uint64_t count,
		       struct memtug_endpoint *allocator)
{
	unsigned int salt = group_info(group).collectives + count;
	struct memtug_request *requests[COLL_KINDS];
	struct coll_case cases[COLL_KINDS];

	/* Which of the two ways is in place changes from call to call. */
	for (int i = 0; i < 2 * COLL_KINDS; i++) {
		struct coll_case *cc = &cases[i % COLL_KINDS];

		*cc = (struct coll_case){
			.group = group,
			.kind = i % COLL_KINDS,
			.count = count,
			.root = (int)((salt + i) % memtug_group_size(group)),
			.salt = salt + i,
			.in_place = (i / COLL_KINDS + count) % 2,
			.allocator = allocator,
		};
		if (i < COLL_KINDS) {
			MUST(coll_case_run(cc));
			continue;
		}
		coll_case_prepare(cc);
		MUST(memtug_collective_start(group, &cc->args, NULL, &requests[cc->kind]));
	}
	MUST(memtug_request_wait(requests[COLL_KINDS - 1], MEMTUG_FOREVER));
	for (int i = 0; i < COLL_KINDS; i++) {
		MUST(coll_case_finish(&cases[i], memtug_request_status(requests[i])));
		memtug_request_free(requests[i]);
	}
}
