// SPDX-License-Identifier: GPL-2.0
/* The collectives that move data, among ranks that each lay out the same ints in another way. */
#include "checks.h"

#define RANKS_MAX 16
#define UNTOUCHED (-7)

/* Odd ranks make the calls with large counts, where the MPI has them. */
#if MPI_VERSION >= 4
#define CALL(name, ...) (rank % 2 ? name##_c(__VA_ARGS__) : name(__VA_ARGS__))
#else
#define CALL(name, ...) name(__VA_ARGS__)
#endif

enum layout {
	PLAIN,
	PAIRS, /* a contiguous derived type */
	SWAPPED, /* no gaps, but each pair in reverse */
	SPACED,
	ABSOLUTE, /* from MPI_BOTTOM */
	LAYOUTS,
};

/* A buffer of ints. Lengths and offsets count those, and are even. */
struct buffer {
	enum layout layout;
	int *memory;
	int length;
	void *base;
	MPI_Datatype type;
	int width; /* ints in an element of the type */
};

struct trial {
	MPI_Comm comm;
	int self, size, root;
	int length; /* of a block, or of the longest */
	bool in_place;
	enum layout sent, received;
	int salt;
};

struct blocks {
	int counts[RANKS_MAX], offsets[RANKS_MAX];
};

static struct buffer buffer_new(enum layout layout, int length)
{
	struct buffer buffer = { .layout = layout, .length = length };
	MPI_Aint address;

	buffer.memory = allocate((2 * length + 1) * sizeof(int));
	for (int i = 0; i <= 2 * length; i++)
		buffer.memory[i] = UNTOUCHED;
	buffer.base = layout == ABSOLUTE ? MPI_BOTTOM : buffer.memory;
	buffer.width = 1 + (layout == PAIRS || layout == SWAPPED);
	buffer.type = MPI_INT;
	MPI_Get_address(buffer.memory, &address);
	if (layout == PAIRS)
		MPI_Type_contiguous(2, MPI_INT, &buffer.type);
	else if (layout == SWAPPED)
		MPI_Type_create_indexed_block(2, 1, (int[]){ 1, 0 }, MPI_INT, &buffer.type);
	else if (layout == SPACED)
		MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &buffer.type);
	else if (layout == ABSOLUTE)
		MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &buffer.type);
	if (layout != PLAIN)
		MPI_Type_commit(&buffer.type);
	return buffer;
}

static int *buffer_at(const struct buffer *buffer, int index)
{
	return &buffer->memory[buffer->layout == SPACED	 ? 2 * index :
			       buffer->layout == SWAPPED ? index ^ 1 :
							   index];
}

static int value_of(const struct trial *trial, int from, int to, int index)
{
	return ((trial->salt % 8 * RANKS_MAX + from) * RANKS_MAX + to) << 20 | index;
}

static void put_block(const struct trial *trial, const struct buffer *buffer, int offset,
		      int length, int from, int to)
{
	for (int i = 0; i < length; i++)
		*buffer_at(buffer, offset + i) = value_of(trial, from, to, i);
}

/* Checks a block, and wipes it. */
static void take_block(const struct trial *trial, const struct buffer *buffer, int offset,
		       int length, int from, int to)
{
	for (int i = 0; i < length; i++) {
		CHECK(*buffer_at(buffer, offset + i) == value_of(trial, from, to, i));
		*buffer_at(buffer, offset + i) = UNTOUCHED;
	}
}

static void buffer_free(struct buffer *buffer)
{
	if (buffer->layout != PLAIN)
		MPI_Type_free(&buffer->type);
	free(buffer->memory);
}

/* Once every block has been taken, nothing else may have been written. */
static void buffer_finish(struct buffer *buffer)
{
	for (int i = 0; i <= 2 * buffer->length; i++)
		CHECK(buffer->memory[i] == UNTOUCHED);
	buffer_free(buffer);
}

#define ARGUMENTS(buffer, length) (buffer).base, (length) / (buffer).width, (buffer).type
#define IN_PLACE MPI_IN_PLACE, 0, MPI_DATATYPE_NULL
#define UNUSED NULL, -1, MPI_DATATYPE_NULL

static void try_broadcast(const struct trial *t)
{
	struct buffer buffer = buffer_new(t->received, t->length);

	if (t->self == t->root)
		put_block(t, &buffer, 0, t->length, t->root, 0);
	CALL(MPI_Bcast, ARGUMENTS(buffer, t->length), t->root, t->comm);
	take_block(t, &buffer, 0, t->length, t->root, 0);
	buffer_finish(&buffer);
}

static void try_gather(const struct trial *t)
{
	struct buffer out = buffer_new(t->sent, t->length);
	struct buffer in = buffer_new(t->received, t->size * t->length);

	put_block(t, &out, 0, t->length, t->self, 0);
	if (t->self != t->root) {
		CALL(MPI_Gather, ARGUMENTS(out, t->length), UNUSED, t->root, t->comm);
	} else if (t->in_place) {
		put_block(t, &in, t->self * t->length, t->length, t->self, 0);
		CALL(MPI_Gather, IN_PLACE, ARGUMENTS(in, t->length), t->root, t->comm);
	} else {
		CALL(MPI_Gather, ARGUMENTS(out, t->length), ARGUMENTS(in, t->length), t->root,
		     t->comm);
	}
	for (int from = 0; t->self == t->root && from < t->size; from++)
		take_block(t, &in, from * t->length, t->length, from, 0);
	buffer_free(&out);
	buffer_finish(&in);
}

static void try_scatter(const struct trial *t)
{
	struct buffer out = buffer_new(t->sent, t->size * t->length);
	struct buffer in = buffer_new(t->received, t->length);

	for (int to = 0; to < t->size; to++)
		put_block(t, &out, to * t->length, t->length, t->root, to);
	if (t->self != t->root)
		CALL(MPI_Scatter, UNUSED, ARGUMENTS(in, t->length), t->root, t->comm);
	else if (t->in_place)
		CALL(MPI_Scatter, ARGUMENTS(out, t->length), IN_PLACE, t->root, t->comm);
	else
		CALL(MPI_Scatter, ARGUMENTS(out, t->length), ARGUMENTS(in, t->length), t->root,
		     t->comm);
	if (t->self != t->root || !t->in_place)
		take_block(t, &in, 0, t->length, t->root, t->self);
	buffer_free(&out);
	buffer_finish(&in);
}

static void try_allgather(const struct trial *t)
{
	struct buffer out = buffer_new(t->sent, t->length);
	struct buffer in = buffer_new(t->received, t->size * t->length);

	put_block(t, t->in_place ? &in : &out, t->in_place * t->self * t->length, t->length,
		  t->self, 0);
	if (t->in_place)
		CALL(MPI_Allgather, IN_PLACE, ARGUMENTS(in, t->length), t->comm);
	else
		CALL(MPI_Allgather, ARGUMENTS(out, t->length), ARGUMENTS(in, t->length), t->comm);
	for (int from = 0; from < t->size; from++)
		take_block(t, &in, from * t->length, t->length, from, 0);
	buffer_free(&out);
	buffer_finish(&in);
}

static void try_alltoall(const struct trial *t)
{
	struct buffer out = buffer_new(t->sent, t->size * t->length);
	struct buffer in = buffer_new(t->received, t->size * t->length);

	for (int to = 0; to < t->size; to++)
		put_block(t, t->in_place ? &in : &out, to * t->length, t->length, t->self, to);
	if (t->in_place)
		CALL(MPI_Alltoall, IN_PLACE, ARGUMENTS(in, t->length), t->comm);
	else
		CALL(MPI_Alltoall, ARGUMENTS(out, t->length), ARGUMENTS(in, t->length), t->comm);
	for (int from = 0; from < t->size; from++)
		take_block(t, &in, from * t->length, t->length, from, t->self);
	buffer_free(&out);
	buffer_finish(&in);
}

/* Of the block between two ranks, either way: none, a half, or the whole length. */
static int uneven_length(const struct trial *t, int a, int b)
{
	return t->length / 2 * ((a + b + t->salt) % 3) / 2 * 2;
}

/* Blocks lie in reverse order of rank. */
static int uneven_offset(const struct trial *t, int other)
{
	return (t->size - 1 - other) * t->length;
}

static struct blocks uneven_blocks(const struct trial *t, const struct buffer *buffer, int self)
{
	struct blocks blocks;

	for (int other = 0; other < t->size; other++) {
		blocks.counts[other] = uneven_length(t, self, other) / buffer->width;
		blocks.offsets[other] = uneven_offset(t, other) / buffer->width;
	}
	return blocks;
}

#define BLOCKS(buffer, blocks) (buffer).base, (blocks).counts, (blocks).offsets, (buffer).type

static void try_scatterv(const struct trial *t)
{
	struct buffer out = buffer_new(t->sent, t->size * t->length);
	struct buffer in = buffer_new(t->received, t->length);
	struct blocks blocks = uneven_blocks(t, &out, 0);
	int length = uneven_length(t, 0, t->self);

	for (int to = 0; to < t->size; to++)
		put_block(t, &out, uneven_offset(t, to), t->length, t->root, to);
	if (t->self != t->root)
		MPI_Scatterv(NULL, NULL, NULL, MPI_DATATYPE_NULL, ARGUMENTS(in, length), t->root,
			     t->comm);
	else if (t->in_place)
		MPI_Scatterv(BLOCKS(out, blocks), IN_PLACE, t->root, t->comm);
	else
		MPI_Scatterv(BLOCKS(out, blocks), ARGUMENTS(in, length), t->root, t->comm);
	if (t->self != t->root || !t->in_place)
		take_block(t, &in, 0, length, t->root, t->self);
	buffer_free(&out);
	buffer_finish(&in);
}

static void allgatherv(const struct trial *t, const void *send, int count, MPI_Datatype type,
		       const struct buffer *in, struct blocks blocks)
{
#if MPI_VERSION >= 4
	MPI_Count counts[RANKS_MAX];
	MPI_Aint offsets[RANKS_MAX];

	for (int i = 0; i < t->size; i++) {
		counts[i] = blocks.counts[i];
		offsets[i] = blocks.offsets[i];
	}
	if (rank % 2) {
		MPI_Allgatherv_c(send, count, type, in->base, counts, offsets, in->type, t->comm);
		return;
	}
#endif
	MPI_Allgatherv(send, count, type, BLOCKS(*in, blocks), t->comm);
}

static void try_allgatherv(const struct trial *t)
{
	struct buffer out = buffer_new(t->sent, t->length);
	struct buffer in = buffer_new(t->received, t->size * t->length);
	int length = uneven_length(t, 0, t->self);

	put_block(t, t->in_place ? &in : &out, t->in_place * uneven_offset(t, t->self), length,
		  t->self, 0);
	if (t->in_place)
		allgatherv(t, IN_PLACE, &in, uneven_blocks(t, &in, 0));
	else
		allgatherv(t, ARGUMENTS(out, length), &in, uneven_blocks(t, &in, 0));
	for (int from = 0; from < t->size; from++)
		take_block(t, &in, uneven_offset(t, from), uneven_length(t, 0, from), from, 0);
	buffer_free(&out);
	buffer_finish(&in);
}

static void try_alltoallv(const struct trial *t)
{
	struct buffer out = buffer_new(t->sent, t->size * t->length);
	struct buffer in = buffer_new(t->received, t->size * t->length);
	struct blocks sent = uneven_blocks(t, &out, t->self),
		      received = uneven_blocks(t, &in, t->self);

	for (int to = 0; to < t->size; to++)
		put_block(t, t->in_place ? &in : &out, uneven_offset(t, to),
			  uneven_length(t, t->self, to), t->self, to);
	if (t->in_place)
		MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, BLOCKS(in, received),
			      t->comm);
	else
		MPI_Alltoallv(BLOCKS(out, sent), BLOCKS(in, received), t->comm);
	for (int from = 0; from < t->size; from++)
		take_block(t, &in, uneven_offset(t, from), uneven_length(t, t->self, from), from,
			   t->self);
	buffer_free(&out);
	buffer_finish(&in);
}

static void try_all(struct trial *t)
{
	static void (*const tries[])(const struct trial *t) = {
		try_broadcast, try_gather,   try_scatter,    try_allgather,
		try_alltoall,  try_scatterv, try_allgatherv, try_alltoallv,
	};

	t->salt++;
	t->root = t->salt % t->size;
	for (int in_place = 0; in_place < 2; in_place++) {
		t->in_place = in_place;
		for (size_t i = 0; i < sizeof(tries) / sizeof(*tries); i++)
			tries[i](t);
	}
}

/* Open MPI 4's own collectives may hang if the ranks' types differ in size. */
static enum layout pick_layout(const struct trial *t, bool mixed, int pick)
{
#ifdef OPEN_MPI
	static const enum layout ints[] = { PLAIN, SPACED, ABSOLUTE };

	pick *= mixed;
	return t->salt % 2 ? ints[pick % 3] : pick % 2 ? SWAPPED : PAIRS;
#else
	return pick % (mixed ? LAYOUTS : SWAPPED);
#endif
}

static void run_on(MPI_Comm comm, bool mixed)
{
	static const int lengths[] = { 0, 2, 6, 8, 60, 1000, 1030, 2, 3000, 9000, 70000 };
	struct trial t = { .comm = comm };

	MPI_Comm_rank(comm, &t.self);
	MPI_Comm_size(comm, &t.size);
	CHECK(t.size <= RANKS_MAX);
	warm_up(comm);
	for (size_t i = 0; i < sizeof(lengths) / sizeof(*lengths); i++) {
		t.length = lengths[i];
		for (int turn = 0; turn < (mixed && t.length < 3000 ? LAYOUTS : 1); turn++) {
			t.sent = pick_layout(&t, mixed, t.self + t.salt);
			t.received = pick_layout(&t, mixed, t.self + t.salt / 2);
			if (t.length <= scaled(70000, 9000))
				try_all(&t);
		}
	}
}

/* memtug and the MPI take turns at these, so that each is timed. */
static void repeat_a_very_long_call(void)
{
	struct trial t = { .comm = WORLD, .self = rank, .size = ranks, .length = 70000 };

	for (; ranks < 5 && t.salt < 5; t.salt++)
		try_alltoall(&t);
}

void warm_up(MPI_Comm comm)
{
	int size;
	char *data;

	MPI_Comm_size(comm, &size);
	data = allocate((size_t)size * MIB);
	MPI_Allreduce(MPI_IN_PLACE, data, size * MIB, MPI_BYTE, MPI_BOR, comm);
	MPI_Barrier(comm);
	free(data);
}

void check_collectives(void)
{
	MPI_Comm reversed_half;

	run_on(WORLD, false);
	repeat_a_very_long_call();
	MPI_Comm_split(WORLD, rank % 2, -rank, &reversed_half);
	run_on(reversed_half, false);
	MPI_Comm_free(&reversed_half);
}

/* Run this after check_collectives(), since it leaves the next few uneven calls with the MPI. */
void check_collective_layouts(void)
{
	run_on(WORLD, true);
}
