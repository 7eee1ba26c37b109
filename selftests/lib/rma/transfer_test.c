// SPDX-License-Identifier: GPL-2.0
/* Get and put on each path: contiguous, vectored and strided, with good input and bad. */
#include "harness.h"

#define LENGTH (300 * KIB + 11)

FIXTURE(transfer)
{
	struct ends ends;
	struct target *target;
	struct memtug_remote *remote;
	unsigned char *buffer; /* LENGTH zero bytes */
};

ROUTE_VARIANTS(transfer);
ROUTE_VARIANT(transfer, copy_untrusted, MEMTUG_PATH_COPY, FROM_MALLOC, ROUTE_UNTRUSTED);
ROUTE_VARIANT(transfer, cooperative, MEMTUG_PATH_CMA, FROM_MALLOC, ROUTE_AUTOMATIC);
MODULE_ROUTE_VARIANTS(transfer);
OWN_ROUTE_VARIANTS(transfer);

FIXTURE_SETUP(transfer)
{
	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
	ends_open(&self->ends, &variant->route);
	self->target = target_create(self->ends.owner, variant->route.memory, LENGTH, READ_WRITE);
	self->remote = ends_reach(&self->ends, self->target);
	self->buffer = scratch(LENGTH);
}

/* Whatever a test did, the region is as the model says, and the path was not given up. */
FIXTURE_TEARDOWN(transfer)
{
	if (_metadata->exit_code != KSFT_PASS)
		return;
	MUST(flush(self->ends.peer));
	CHECK(target_intact(self->target));
	CHECK_EQ(variant->route.path, memtug_remote_path(self->remote, MEMTUG_ACCESS_READ));
	CHECK_EQ(variant->route.path, memtug_remote_path(self->remote, MEMTUG_ACCESS_WRITE));
	test_end();
}

TEST_F(transfer, any_length_moves_at_any_offset)
{
	EXPECT_EQ(LENGTH, memtug_remote_length(self->remote));
	for (uint64_t edge = 2; edge < LENGTH; edge *= 2) {
		for (uint64_t length = edge - 1; length <= edge + 1; length++) {
			MUST(target_put(self->remote, self->target, length % 4099, length));
			MUST(flush(self->ends.peer));
			MUST(target_get(self->remote, self->target, LENGTH - length, length));
			MUST(target_get(self->remote, self->target, length % 61, length));
		}
	}
	MUST(target_put(self->remote, self->target, LENGTH - 1, 1));
	MUST(flush(self->ends.peer));
	ASSERT_TRUE(target_intact(self->target));
	target_exercise(self->ends.initiator, self->remote, self->target);
}

TEST_F(transfer, a_get_sees_what_the_owner_wrote_last)
{
	for (uint64_t seed = 0; seed < 3; seed++) {
		memcpy(self->target->model, noise(seed), LENGTH);
		target_rewrite(self->target);
		EXPECT_EQ(0, target_get(self->remote, self->target, 0, LENGTH));
	}
}

static void count_end(int status, void *calls)
{
	MUST(status);
	++*(uint64_t *)calls;
}

TEST_F(transfer, many_at_once_end_by_counter_callback_or_flush_alone)
{
	uint64_t calls = 0, half = LENGTH / 2, ended;
	struct memtug_op op = { .size = sizeof(op), .done = count_end, .arg = &calls };

	ASSERT_EQ(0, memtug_counter_create(self->ends.initiator->endpoint, &op.counter));
	for (uint64_t at = 0; at < 500 * 300; at += 300) {
		MUST(memtug_get(self->remote, at, self->buffer + at, 300, at % 600 ? &op : NULL,
				NULL));
		MUST(memtug_put(self->remote, half + at, noise(1) + at, 300, at % 600 ? NULL : &op,
				NULL));
	}
	EXPECT_EQ(0, calls);
	EXPECT_EQ(0, memtug_peer_flush(self->ends.peer, MEMTUG_FOREVER));
	EXPECT_EQ(0, memtug_counter_read(op.counter, &ended, NULL));
	EXPECT_TRUE(ended == 500 && calls == 500);
	EXPECT_TRUE(same(self->target->model, self->buffer, 500 * 300));
	memcpy(self->target->model + half, noise(1), 500 * 300);
	memtug_counter_destroy(op.counter);
}

/* A put that the owner made after the initiator had made it instead would undo a later one. */
TEST_F(transfer, a_put_never_lands_late_while_its_owner_comes_and_goes)
{
	uint64_t state = 1;

	for (uint64_t round = 0; round < scaled(3000, 600); round++) {
		uint64_t length = 8 << random_next(&state) % (round % 8 ? 4 : 14);

		if (variant->route.option == ROUTE_AUTOMATIC)
			STORE(self->ends.owner->paused, round % 100 >= 90);
		MUST(memtug_put(self->remote, 0, noise(round), length, NULL, NULL));
		MUST(flush(self->ends.peer));
		memcpy(self->target->model, noise(round), length);
		MUST(target_get(self->remote, self->target, 0, 64));
	}
}

TEST_F(transfer, a_puts_buffer_is_free_at_its_end_and_it_outlives_its_remote)
{
	struct memtug_remote *remote = ends_reach(&self->ends, self->target);
	struct memtug_request *request;

	memcpy(self->buffer, noise(1), LENGTH);
	ASSERT_EQ(0, memtug_put(remote, 0, self->buffer, LENGTH, NULL, &request));
	memtug_remote_close(remote);
	EXPECT_EQ(0, finish(request));
	memset(self->buffer, 0, LENGTH);
	memcpy(self->target->model, noise(1), LENGTH);
}

TEST_F(transfer, nothing_to_move_is_a_success_that_is_reported)
{
	struct memtug_piece empty = { .offset = LENGTH }, block = { self->buffer, 0, 8 };
	struct memtug_stride none[] = { { 4, 8, 8 }, { 0, 64, 64 } };
	struct memtug_op op = { .size = sizeof(op) };

	ASSERT_EQ(0, memtug_counter_create(self->ends.initiator->endpoint, &op.counter));
	EXPECT_EQ(0, memtug_get(self->remote, 0, NULL, 0, &op, NULL));
	EXPECT_EQ(0, memtug_put(self->remote, LENGTH, NULL, 0, &op, NULL));
	EXPECT_EQ(0, memtug_get_vector(self->remote, NULL, 0, &op, NULL));
	EXPECT_EQ(0, memtug_put_vector(self->remote, &empty, 1, &op, NULL));
	EXPECT_EQ(0, memtug_get_strided(self->remote, &block, none, 2, &op, NULL));
	EXPECT_EQ(0, memtug_put_strided(self->remote, &block, none, 2, &op, NULL));
	block.length = 0;
	none[0] = (struct memtug_stride){ .count = UINT64_MAX };
	EXPECT_EQ(0, memtug_put_strided(self->remote, &block, none, 1, &op, NULL));
	EXPECT_EQ(0, memtug_counter_wait(op.counter, 7, PATIENCE_MS));
	EXPECT_TRUE(all_zero(self->buffer, LENGTH));
	memtug_counter_destroy(op.counter);
}

/* More pieces than one system call takes, mostly tiny, some empty, and backwards locally. */
static size_t scatter(struct memtug_piece *pieces, unsigned char *buffer)
{
	uint64_t state = 4, at = 0;
	size_t count = 0;

	for (; count < 2500; count++) {
		uint64_t length = count % 1000 == 7 ? 40 * KIB : random_next(&state) % 90;

		pieces[count] = (struct memtug_piece){ buffer + LENGTH - at - length, at, length };
		at += length + count % 3;
	}
	CHECK(at <= LENGTH);
	return count;
}

TEST_F(transfer, a_vector_moves_its_pieces_and_nothing_between)
{
	struct memtug_piece *pieces = scratch(2500 * sizeof(*pieces));
	unsigned char *expected = scratch(LENGTH);
	size_t count = scatter(pieces, self->buffer);

	ASSERT_EQ(0, memtug_get_vector(self->remote, pieces, count, NULL, NULL));
	scatter(pieces, expected);
	for (size_t i = 0; i < count; i++)
		memcpy(pieces[i].buffer, self->target->model + pieces[i].offset, pieces[i].length);
	ASSERT_EQ(0, flush(self->ends.peer));
	EXPECT_TRUE(same(expected, self->buffer, LENGTH));

	scatter(pieces, noise_copy(1, LENGTH));
	for (size_t i = 0; i < count; i++)
		memcpy(self->target->model + pieces[i].offset, pieces[i].buffer, pieces[i].length);
	ASSERT_EQ(0, memtug_put_vector(self->remote, pieces, count, NULL, NULL));
	memset(pieces, 0xff, count * sizeof(*pieces));
}

struct shape {
	uint64_t length;
	size_t count;
	struct memtug_stride strides[MEMTUG_STRIDES_MAX];
};

static const struct shape shapes[] = {
	{ 5000, 0, {} },
	{ 8, 1, { { 3000, 8, 96 } } },
	{ 8, 1, { { 9000, 24, 8 } } },
	{ 5, 1, { { 70, 5, 4099 } } },
	{ 2049, 1, { { 70, 2049, 2050 } } },
	{ 1, 2, { { 2, 1, 2 }, { 600, 2, 5 } } },
	{ 100, 2, { { 10, 100, 100 }, { 20, 1000, 1000 } } },
	{ 8, 2, { { 30, 8, 320 }, { 40, 240, 8 } } },
	{ 33 * KIB, 2, { { 1, UINT64_MAX, UINT64_MAX }, { 3, 40 * KIB, 90 * KIB } } },
	{ 3,
	  8,
	  { { 2, 3, 4 },
	    { 3, 7, 9 },
	    { 2, 25, 30 },
	    { 1, 0, 0 },
	    { 2, 60, 70 },
	    { 3, 130, 150 },
	    { 2, 400, 500 },
	    { 4, 1000, 1111 } } },
};

/* The reference: copy a shape between two local buffers. */
static void copy_shape(const struct shape *shape, size_t depth, unsigned char *local,
		       unsigned char *remote, bool put)
{
	const struct memtug_stride *stride;

	if (!depth) {
		memcpy(put ? remote : local, put ? local : remote, shape->length);
		return;
	}
	stride = &shape->strides[depth - 1];
	for (uint64_t i = 0; i < stride->count; i++)
		copy_shape(shape, depth - 1, local + i * stride->local, remote + i * stride->remote,
			   put);
}

TEST_F(transfer, strides_move_their_blocks_and_nothing_between)
{
	unsigned char *expected = scratch(LENGTH), *model = self->target->model + 7;

	for (const struct shape *shape = shapes; shape < shapes + ARRAY_SIZE(shapes); shape++) {
		struct memtug_piece block = { self->buffer, 7, shape->length };
		struct shape copy = *shape;

		MUST(memtug_get_strided(self->remote, &block, copy.strides, copy.count, NULL,
					NULL));
		memset(&copy, 0xff, sizeof(copy));
		copy_shape(shape, shape->count, expected, model, false);
		ASSERT_EQ(0, flush(self->ends.peer));
		ASSERT_TRUE(same(expected, self->buffer, LENGTH));

		block.buffer = (void *)noise(shape->length + shape->count);
		MUST(memtug_put_strided(self->remote, &block, shape->strides, shape->count, NULL,
					NULL));
		copy_shape(shape, shape->count, block.buffer, model, true);
		ASSERT_EQ(0, flush(self->ends.peer));
		ASSERT_TRUE(target_intact(self->target));
	}
}

/* Each of these fails a get and a put of the same bytes alike. */
static void refuse_vector(FIXTURE_DATA(transfer) *self, int error, struct memtug_piece bad)
{
	struct memtug_piece pieces[] = { { self->buffer + 100, 100, 8 }, bad };

	CHECK_EQ(error, memtug_get(self->remote, bad.offset, bad.buffer, bad.length, NULL, NULL));
	CHECK_EQ(error, memtug_put(self->remote, bad.offset, bad.buffer, bad.length, NULL, NULL));
	CHECK_EQ(error, memtug_get_vector(self->remote, pieces, 2, NULL, NULL));
	CHECK_EQ(error, memtug_put_vector(self->remote, pieces, 2, NULL, NULL));
	CHECK_EQ(error, memtug_get_strided(self->remote, &bad, NULL, 0, NULL, NULL));
	CHECK_EQ(error, memtug_put_strided(self->remote, &bad, NULL, 0, NULL, NULL));
}

static void refuse_stride(FIXTURE_DATA(transfer) *self, int error, struct memtug_stride bad)
{
	struct memtug_stride strides[] = { { 2, 8, 8 }, bad };
	struct memtug_piece block = { self->buffer, 0, 8 };

	CHECK_EQ(error, memtug_get_strided(self->remote, &block, strides, 2, NULL, NULL));
	CHECK_EQ(error, memtug_put_strided(self->remote, &block, strides, 2, NULL, NULL));
}

TEST_F(transfer, bad_input_is_refused_before_any_byte_moves)
{
	struct memtug_stride strides[MEMTUG_STRIDES_MAX + 1] = {};
	struct memtug_piece block = { self->buffer, 0, 8 };
	unsigned char *buffer = self->buffer;

	/* After these the fast path is open, where there is one. */
	target_exercise(self->ends.initiator, self->remote, self->target);
	refuse_vector(self, -ERANGE, (struct memtug_piece){ buffer, LENGTH, 1 });
	refuse_vector(self, -ERANGE, (struct memtug_piece){ buffer, 1, LENGTH });
	refuse_vector(self, -ERANGE, (struct memtug_piece){ buffer, LENGTH + 1, 0 });
	refuse_vector(self, -ERANGE, (struct memtug_piece){ buffer, 4 * GIB, 8 });
	refuse_vector(self, -ERANGE, (struct memtug_piece){ buffer, 0, 4 * GIB + 8 });
	refuse_vector(self, -ERANGE, (struct memtug_piece){ buffer, UINT64_MAX - 3, 8 });
	refuse_vector(self, -EOVERFLOW, (struct memtug_piece){ (void *)-4L, 0, 8 });
	refuse_vector(self, -EFAULT, (struct memtug_piece){ NULL, 0, 8 });

	refuse_stride(self, -ERANGE, (struct memtug_stride){ 2, 16, LENGTH - 15 });
	refuse_stride(self, -ERANGE, (struct memtug_stride){ 2, 16, UINT64_MAX - 7 });
	refuse_stride(self, -ERANGE, (struct memtug_stride){ 3, 16, UINT64_C(1) << 63 });
	refuse_stride(self, -ERANGE, (struct memtug_stride){ 4 * GIB + 1, 0, 4 * GIB });
	refuse_stride(self, -EOVERFLOW, (struct memtug_stride){ 2, UINT64_MAX - 64, 16 });
	refuse_stride(self, -EOVERFLOW, (struct memtug_stride){ 3, UINT64_C(1) << 63, 16 });

	EXPECT_EQ(-EINVAL, memtug_put_strided(self->remote, &block, strides, 9, NULL, NULL));
	EXPECT_EQ(-EFAULT, memtug_put_strided(self->remote, NULL, strides, 1, NULL, NULL));
	EXPECT_EQ(-EFAULT, memtug_put_strided(self->remote, &block, NULL, 1, NULL, NULL));
	EXPECT_EQ(-EFAULT, memtug_put_vector(self->remote, NULL, 1, NULL, NULL));
	ASSERT_EQ(0, flush(self->ends.peer));
	EXPECT_TRUE(all_zero(buffer, LENGTH));
}

TEST_F(transfer, a_read_only_region_refuses_puts)
{
	struct target *target = target_create(self->ends.owner, variant->route.memory, 999,
					      MEMTUG_ACCESS_READ);
	struct memtug_remote *remote = ends_reach(&self->ends, target);
	struct memtug_piece piece = { self->buffer, 0, 8 };

	EXPECT_EQ(-EACCES, target_put(remote, target, 0, 8));
	EXPECT_EQ(-EACCES, memtug_put_vector(remote, &piece, 1, NULL, NULL));
	EXPECT_EQ(-EACCES, memtug_put_strided(remote, &piece, NULL, 0, NULL, NULL));
	EXPECT_EQ(-EACCES, memtug_remote_path(remote, MEMTUG_ACCESS_WRITE));
	EXPECT_EQ(0, target_get(remote, target, 0, 999));
	EXPECT_TRUE(target_intact(target));
}

TEST_F(transfer, a_write_only_region_refuses_gets)
{
	const struct route *route = &variant->route;
	struct target *target = target_create(self->ends.owner, route->memory, 999,
					      MEMTUG_ACCESS_WRITE);
	struct memtug_piece piece = { self->buffer, 0, 8 };
	struct memtug_remote *remote;
	void *pointer;

	/* The module maps nothing that may not be read. */
	if (route->path == MEMTUG_PATH_MAPPED && route->memory == FROM_MALLOC &&
	    route->option != ROUTE_SELF) {
		EXPECT_EQ(-EOPNOTSUPP, memtug_remote_open(self->ends.peer, target->key.bytes,
							  target->key.size, &remote));
		return;
	}
	remote = ends_reach(&self->ends, target);
	EXPECT_EQ(-EACCES, target_get(remote, target, 0, 8));
	EXPECT_EQ(-EACCES, memtug_get_vector(remote, &piece, 1, NULL, NULL));
	EXPECT_EQ(-EACCES, memtug_get_strided(remote, &piece, NULL, 0, NULL, NULL));
	EXPECT_EQ(-EACCES, memtug_remote_path(remote, MEMTUG_ACCESS_READ));
	EXPECT_EQ(-EACCES, memtug_remote_pointer(remote, &pointer));
	EXPECT_EQ(0, target_put(remote, target, 0, 999));
	ASSERT_EQ(0, flush(self->ends.peer));
	EXPECT_TRUE(target_intact(target));
}

static int open_and_get(FIXTURE_DATA(transfer) *self, const struct target *target)
{
	struct memtug_remote *remote;
	int result = memtug_remote_open(self->ends.peer, target->key.bytes, MEMTUG_KEY_MAX,
					&remote);

	return result ?: target_get(remote, target, 0, 8);
}

TEST_F(transfer, a_withdrawn_region_is_stale_even_once_another_has_its_place)
{
	struct node *owner = self->ends.owner;
	struct target *old = target_create(owner, variant->route.memory, 99 * KIB, READ_WRITE);
	struct memtug_remote *used = ends_reach(&self->ends, old);
	struct memtug_remote *unused = ends_reach(&self->ends, old);
	struct target *successor;

	target_exercise(self->ends.initiator, used, old);
	target_deregister(old);
	EXPECT_EQ(-ESTALE, target_get(used, old, 0, 8));
	successor = target_create(owner, variant->route.memory, 99 * KIB, READ_WRITE);
	for (uint64_t length = 8; length < 99 * KIB; length *= 100) {
		EXPECT_EQ(-ESTALE, memtug_put(used, 0, noise(1), length, NULL, NULL) ?:
					   flush(self->ends.peer));
		EXPECT_EQ(-ESTALE, target_get(unused, old, 0, length));
	}
	EXPECT_EQ(-ESTALE, open_and_get(self, old));
	EXPECT_TRUE(target_intact(old) && target_intact(successor));
	EXPECT_EQ(0, open_and_get(self, successor));
	EXPECT_EQ(0, memtug_peer_status(self->ends.peer));
}

TEST_F(transfer, the_owner_may_be_busy_elsewhere_except_on_the_copy_path)
{
	struct memtug_remote *remote;
	int expected = variant->route.path == MEMTUG_PATH_COPY ? -ETIMEDOUT : 0;

	if (variant->route.option != ROUTE_SELF)
		node_stop(self->ends.owner);
	remote = target_open(self->ends.initiator, self->target);
	ASSERT_EQ(0, memtug_get(remote, 0, self->buffer, LENGTH, NULL, NULL));
	ASSERT_EQ(0, memtug_peer_fence(self->ends.peer));
	ASSERT_EQ(0, memtug_put(remote, 0, noise(1), LENGTH, NULL, NULL));
	if (variant->route.option != ROUTE_SELF) {
		EXPECT_EQ(expected,
			  memtug_peer_flush(self->ends.peer, expected ? 20 : PATIENCE_MS));
		node_continue(self->ends.owner);
	}
	ASSERT_EQ(0, flush(self->ends.peer));
	EXPECT_TRUE(same(self->target->model, self->buffer, LENGTH));
	memcpy(self->target->model, noise(1), LENGTH);
}

TEST_HARNESS_MAIN
