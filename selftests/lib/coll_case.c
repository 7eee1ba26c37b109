// SPDX-License-Identifier: GPL-2.0
/* Checked collectives. What they should give is worked out here, with no help from the library. */
#include <stdlib.h>
#include <string.h>

#include "coll_case.h"
#include "noise.h"

#define MARGIN 68 /* bytes around each buffer, which also keep it from being aligned */
#define FILLER 0x5a

#define KIND(name) (1u << MEMTUG_##name)
#define FROM_ROOT (KIND(BROADCAST) | KIND(SCATTER) | KIND(SCATTERV))
#define TO_ROOT (KIND(REDUCE) | KIND(GATHER) | KIND(GATHERV))
#define SCATTERS_SUM (KIND(REDUCE_SCATTER) | KIND(REDUCE_SCATTERV))
#define REDUCES (KIND(REDUCE) | KIND(ALLREDUCE) | KIND(SCAN) | KIND(EXSCAN) | SCATTERS_SUM)
#define TRANSPOSES (KIND(ALLTOALL) | KIND(ALLTOALLV))
#define DEALS (KIND(SCATTER) | KIND(SCATTERV) | SCATTERS_SUM | TRANSPOSES)
#define COLLECTS (KIND(GATHER) | KIND(GATHERV) | KIND(ALLGATHER) | KIND(ALLGATHERV) | TRANSPOSES)

/* The blocks of one buffer, in elements. */
struct layout {
	int blocks;
	uint64_t *counts;
	uint64_t *offsets;
};

static bool case_in(const struct coll_case *cc, unsigned int kinds)
{
	return kinds >> cc->kind & 1;
}

static bool is_uneven(const struct coll_case *cc)
{
	return cc->kind >= MEMTUG_REDUCE_SCATTERV;
}

/* Every other uneven case has its blocks in reverse order, with gaps. */
static bool is_scattered(const struct coll_case *cc)
{
	return is_uneven(cc) && !case_in(cc, REDUCES) && (cc->salt ^ cc->salt >> 2) % 2;
}

static uint64_t block_count(const struct coll_case *cc, int from, int to)
{
	const uint64_t shorter[] = { cc->count / 3, 0, cc->count - !!cc->count, !!cc->count };
	unsigned int pick = cc->salt;

	pick += case_in(cc, DEALS) ? to : 0;
	pick += case_in(cc, COLLECTS) ? from * (cc->in_place || !case_in(cc, DEALS) ? 1 : 3) : 0;
	return is_uneven(cc) && pick % memtug_group_size(cc->group) ? shorter[pick / 2 % 4] :
								      cc->count;
}

static struct layout layout_of(const struct coll_case *cc, bool sent)
{
	int rank = memtug_group_rank(cc->group), size = memtug_group_size(cc->group);
	struct layout layout = { case_in(cc, sent ? DEALS : COLLECTS) ? size : 1,
				 cc->tables + (sent ? 0 : 2 * size), NULL };

	layout.offsets = layout.counts + size;
	if (cc->kind == MEMTUG_BARRIER ||
	    (case_in(cc, sent ? FROM_ROOT : TO_ROOT) && rank != cc->root) ||
	    (!sent && cc->kind == MEMTUG_BROADCAST && rank == cc->root) ||
	    (!sent && cc->kind == MEMTUG_EXSCAN && !rank))
		layout.blocks = 0;
	return layout;
}

/* Fills in the tables, and returns the buffer's length in bytes. */
static uint64_t lay_out(const struct coll_case *cc, bool sent)
{
	struct layout layout = layout_of(cc, sent);
	int rank = memtug_group_rank(cc->group);
	uint64_t end = 0;

	for (int i = 0; i < layout.blocks; i++) {
		int block = is_scattered(cc) ? layout.blocks - 1 - i : i;

		layout.counts[block] = sent ? block_count(cc, rank, block) :
					      block_count(cc, block, rank);
		layout.offsets[block] = end + (is_scattered(cc) && i);
		end = layout.offsets[block] + layout.counts[block];
	}
	return end * sizeof(uint32_t);
}

static uint32_t element_hash(const struct coll_case *cc, uint64_t index)
{
	return (uint32_t)((index + 1) * 0x9e3779b97f4a7c15 >> 29) + cc->salt * 0x85ebca6b;
}

/* Element @i of what a rank has for another. It is odd, and linear in the rank. */
static uint32_t input_word(const struct coll_case *cc, int from, int to, uint64_t i)
{
	return (element_hash(cc, (case_in(cc, DEALS) ? to * cc->count : 0) + i) | 1) *
	       (2 * from + 1);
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
	int inputs = cc->kind == MEMTUG_SCAN ? rank + 1 : cc->kind == MEMTUG_EXSCAN ? rank : size;
	uint32_t result = input_word(cc, 0, rank, i);

	if (!case_in(cc, REDUCES))
		return input_word(cc, case_in(cc, FROM_ROOT) ? cc->root : block, rank, i);
	if (!cc->ordered)
		return result * inputs * inputs;
	for (int other = 1; other < inputs; other++)
		result = compose_affine(result, input_word(cc, other, rank, i));
	return result;
}

static void fill_args(struct coll_case *cc, uint32_t *send, uint32_t *receive)
{
	struct layout out = layout_of(cc, true), in = layout_of(cc, false);

	cc->args = (struct memtug_collective){
		.size = sizeof(cc->args),
		.kind = cc->kind,
		.send = out.blocks ? send : NULL,
		.receive = in.blocks ? receive : NULL,
		.count = !is_uneven(cc)	    ? cc->count :
			 case_in(cc, DEALS) ? *in.counts :
					      *out.counts,
		.type = MEMTUG_UINT32,
		.reduction = cc->ordered ? MEMTUG_USER : MEMTUG_SUM,
		.root = cc->root,
		.combine = compose_all,
		.combine_arg = compose_all,
		.send_counts = out.blocks ? out.counts : NULL,
		.send_offsets = out.blocks && is_scattered(cc) ? out.offsets : NULL,
		.receive_counts = in.blocks ? in.counts : NULL,
		.receive_offsets = in.blocks && is_scattered(cc) ? in.offsets : NULL,
	};
}

void coll_case_prepare(struct coll_case *cc)
{
	int rank = memtug_group_rank(cc->group), size = memtug_group_size(cc->group);
	uint32_t *send, *receive;
	uint64_t sent, received;
	struct layout out, in;

	cc->tables = calloc(4 * (size_t)size, sizeof(*cc->tables));
	CHECK(cc->tables);
	sent = lay_out(cc, true);
	received = lay_out(cc, false);
	out = layout_of(cc, true);
	in = layout_of(cc, false);
	cc->length = sent + received + 3 * MARGIN;
	if (cc->allocator)
		MUST(memtug_memory_alloc(cc->allocator, cc->length, NULL, (void **)&cc->memory));
	else
		cc->memory = malloc(cc->length);
	CHECK(cc->memory);
	memset(cc->memory, FILLER, cc->length);
	send = (uint32_t *)(cc->memory + MARGIN);
	receive = (uint32_t *)(cc->memory + sent + 2 * MARGIN);
	if (cc->in_place && out.blocks && in.blocks) {
		receive = send + (out.blocks > in.blocks ? out.offsets[rank] : 0);
		send += in.blocks > out.blocks ? in.offsets[rank] : 0;
	}
	for (int block = 0; block < out.blocks; block++)
		for (uint64_t i = 0; i < out.counts[block]; i++)
			send[out.offsets[block] + i] = input_word(cc, rank, block, i);
	fill_args(cc, send, receive);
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
	struct layout out = layout_of(cc, true), in = layout_of(cc, false);

	for (int block = 0; block < in.blocks; block++)
		for (uint64_t i = 0; i < in.counts[block]; i++)
			check_word(cc, "result", &receive[in.offsets[block] + i],
				   expected_word(cc, rank, size, block, i));
	for (int block = 0; block < out.blocks; block++) {
		bool replaced = cc->in_place && in.blocks &&
				(out.blocks <= in.blocks || block == rank);

		for (uint64_t i = 0; !replaced && i < out.counts[block]; i++)
			check_word(cc, "input", &send[out.offsets[block] + i],
				   input_word(cc, rank, block, i));
	}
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
	free(cc->tables);
	return status;
}

static const uint64_t *in_bytes(uint64_t *bytes, const uint64_t *elements, int size)
{
	for (int rank = 0; elements && rank < size; rank++)
		bytes[rank] = elements[rank] * sizeof(uint32_t);
	return elements ? bytes : NULL;
}

static int call_uneven(struct memtug_group *group, const struct memtug_collective *c)
{
	int size = memtug_group_size(group);
	uint64_t bytes[4][TEAM_MAX], length = c->count * sizeof(uint32_t);
	const uint64_t *out = in_bytes(bytes[0], c->send_counts, size);
	const uint64_t *out_at = in_bytes(bytes[1], c->send_offsets, size);
	const uint64_t *in = in_bytes(bytes[2], c->receive_counts, size);
	const uint64_t *in_at = in_bytes(bytes[3], c->receive_offsets, size);

	switch (c->kind) {
	case MEMTUG_REDUCE_SCATTERV:
		return memtug_reduce_scatterv(group, c->send, c->receive, c->send_counts,
					      MEMTUG_UINT32, MEMTUG_SUM);
	case MEMTUG_GATHERV:
		return memtug_gatherv(group, c->send, length, c->receive, in, in_at, c->root);
	case MEMTUG_ALLGATHERV:
		return memtug_allgatherv(group, c->send, length, c->receive, in, in_at);
	case MEMTUG_SCATTERV:
		return memtug_scatterv(group, c->send, out, out_at, c->receive, length, c->root);
	default:
		return memtug_alltoallv(group, c->send, out, out_at, c->receive, in, in_at);
	}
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
	case MEMTUG_SCAN:
		return memtug_scan(group, c->send, c->receive, c->count, MEMTUG_UINT32, MEMTUG_SUM);
	case MEMTUG_EXSCAN:
		return memtug_exscan(group, c->send, c->receive, c->count, MEMTUG_UINT32,
				     MEMTUG_SUM);
	case COLL_KINDS:
		return memtug_collective_run(group, c);
	default:
		return call_uneven(group, c);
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
	int kinds = memtug_group_size(group) > COLL_ALL_KINDS_MAX ? MEMTUG_ALLTOALL + 1 :
								    COLL_KINDS;

	/* Which of the two ways is in place changes from call to call. */
	for (int i = 0; i < 2 * kinds; i++) {
		struct coll_case *cc = &cases[i % kinds];

		*cc = (struct coll_case){
			.group = group,
			.kind = i % kinds,
			.count = count,
			.root = (int)((salt + i) % memtug_group_size(group)),
			.salt = salt + i + i / kinds,
			.in_place = (i / kinds + count) % 2,
			.allocator = allocator,
		};
		if (i < kinds) {
			MUST(coll_case_run(cc));
			continue;
		}
		coll_case_prepare(cc);
		MUST(memtug_collective_start(group, &cc->args, NULL, &requests[cc->kind]));
	}
	MUST(memtug_request_wait(requests[kinds - 1], MEMTUG_FOREVER));
	for (int i = 0; i < kinds; i++) {
		MUST(coll_case_finish(&cases[i], memtug_request_status(requests[i])));
		memtug_request_free(requests[i]);
	}
}

struct memtug_group *shrink_until_usable(struct memtug_group *group, int size)
{
	for (;;) {
		struct memtug_group *survivors;

		MUST(memtug_group_shrink(group, &survivors));
		memtug_group_destroy(group);
		group = survivors;
		while (memtug_group_size(group) > size && !memtug_barrier(group))
			;
		if (memtug_group_size(group) <= size)
			break;
	}
	CHECK_EQ(size, memtug_group_size(group));
	MUST(coll_case_run(
		&(struct coll_case){ .group = group, .kind = MEMTUG_ALLREDUCE, .count = 1000 }));
	return group;
}
