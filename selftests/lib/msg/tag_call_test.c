// SPDX-License-Identifier: GPL-2.0
/* The tagged calls themselves: their arguments, and how they report. */
#include "harness.h"

#define TOP ((void *)(UINTPTR_MAX - 3))

PAIR_FIXTURE(call)

/* Every call that takes options, but for the one that needs a claim. Returns how many refused. */
static int refusals(FIXTURE_DATA(call) *self, const struct memtug_op *op)
{
	struct memtug_endpoint *endpoint = self->to->endpoint;
	struct memtug_request *request;
	char buffer[8] = {};
	struct iovec iov = { buffer, 8 };

	return (memtug_tag_send(self->peer, 0, buffer, 8, op, NULL) == -EINVAL) +
	       (memtug_tag_send_vector(self->peer, 0, &iov, 1, op, NULL) == -EINVAL) +
	       (memtug_tag_try_send(self->peer, 0, buffer, 8, op) == -EINVAL) +
	       (memtug_tag_send_wait(self->peer, 0, buffer, 8, op, 0, NULL) == -EINVAL) +
	       (memtug_tag_receive(endpoint, NULL, 0, 0, buffer, 8, op, &request) == -EINVAL) +
	       (memtug_tag_receive_vector(endpoint, NULL, 0, 0, &iov, 1, op, &request) == -EINVAL) +
	       (memtug_tag_receive_wait(endpoint, NULL, 0, 0, buffer, 8, op, 0, NULL) == -EINVAL) +
	       (memtug_tag_probe(endpoint, NULL, 0, 0, op, 0, NULL) == -EINVAL);
}

/* No refused call has left a message or a receive behind. */
static void check_untouched(FIXTURE_DATA(call) *self)
{
	settle(self->from, self->to);
	CHECK(!holds(self->to, 0, ANY_TAG));
	SEND(self->from, self->to, .length = 8);
	settle(self->from, self->to);
	CHECK(holds(self->to, 0, 0));
}

TEST_F(call, bad_options_are_refused_by_every_call)
{
	const struct memtug_op bad[] = {
		{ .size = 0 },
		{ .size = 4 },
		{ .size = sizeof(*bad), .flags = 1u << 31 },
		{ .size = sizeof(*bad), .space = MEMTUG_TAG_SPACES },
		{ .size = sizeof(*bad), .space = UINT32_MAX },
		{ .size = sizeof(*bad), .reserved = 1 },
	};
	struct memtug_op foreign = { .size = sizeof(foreign) };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		if (refusals(self, &bad[i]) != 8)
			FAIL("Some call took the options in row %zu", i);
	ASSERT_EQ(0, memtug_counter_create(node_open("")->endpoint, &foreign.counter));
	EXPECT_EQ(8, refusals(self, &foreign));
	memtug_counter_destroy(foreign.counter);
	check_untouched(self);
}

TEST_F(call, null_handles_are_refused)
{
	struct memtug_request *request;
	struct iovec iov = {};

	EXPECT_EQ(-EINVAL, memtug_tag_send(NULL, 0, NULL, 0, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_tag_send_vector(NULL, 0, &iov, 1, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_tag_try_send(NULL, 0, NULL, 0, NULL));
	EXPECT_EQ(-EINVAL, memtug_tag_send_wait(NULL, 0, NULL, 0, NULL, 0, NULL));
	EXPECT_EQ(-EINVAL, memtug_tag_receive(NULL, NULL, 0, 0, NULL, 0, NULL, &request));
	EXPECT_EQ(-EINVAL, memtug_tag_receive_vector(NULL, NULL, 0, 0, &iov, 1, NULL, &request));
	EXPECT_EQ(-EINVAL, memtug_tag_receive_wait(NULL, NULL, 0, 0, NULL, 0, NULL, 0, NULL));
	EXPECT_EQ(-EINVAL, memtug_tag_probe(NULL, NULL, 0, 0, NULL, 0, NULL));
	EXPECT_EQ(-EINVAL, memtug_claim_receive(NULL, NULL, 0, NULL, &request));
	EXPECT_EQ(-EINVAL, memtug_claim_receive_vector(NULL, &iov, 1, NULL, &request));
	EXPECT_EQ(-EINVAL, memtug_tag_send_strided(NULL, 0, NULL, 0, NULL, 0, NULL, NULL));
	EXPECT_EQ(-EINVAL,
		  memtug_tag_receive_strided(NULL, NULL, 0, 0, NULL, 0, NULL, 0, NULL, &request));
	EXPECT_EQ(-EINVAL, memtug_claim_receive_strided(NULL, NULL, 0, NULL, 0, NULL, &request));
	EXPECT_EQ(-EINVAL, memtug_request_cancel(NULL));
	EXPECT_EQ(-EINVAL, memtug_endpoint_wait(NULL, 0));
	EXPECT_EQ(-EINVAL, memtug_endpoint_fd(NULL));
	EXPECT_EQ(-EINVAL, memtug_endpoint_arm(NULL));
	EXPECT_EQ(-EINVAL, memtug_endpoint_set_failure_handler(NULL, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_am_set_flags(NULL, 0, MEMTUG_AM_IN_PLACE));
	EXPECT_EQ(-EINVAL, memtug_am_check(NULL));
}

TEST_F(call, null_buffers_and_those_that_wrap_are_refused)
{
	struct memtug_endpoint *to = self->to->endpoint;
	struct memtug_request *request;

	for (int wraps = 0; wraps < 2; wraps++) {
		int error = wraps ? -EOVERFLOW : -EFAULT;
		void *bad = wraps ? TOP : NULL;
		struct iovec iov[] = { { scratch(8), 8 }, { bad, 8 } };

		EXPECT_EQ(error, memtug_tag_send(self->peer, 0, bad, 8, NULL, NULL));
		EXPECT_EQ(error, memtug_tag_send_vector(self->peer, 0, iov, 2, NULL, NULL));
		EXPECT_EQ(error, memtug_tag_send_wait(self->peer, 0, bad, 8, NULL, 0, NULL));
		EXPECT_EQ(error, memtug_tag_receive(to, NULL, 0, 0, bad, 8, NULL, &request));
		EXPECT_EQ(error, memtug_tag_receive_vector(to, NULL, 0, 0, iov, 2, NULL, &request));
		EXPECT_EQ(error, memtug_tag_receive_wait(to, NULL, 0, 0, bad, 8, NULL, 0, NULL));
	}
	EXPECT_EQ(-EFAULT, memtug_tag_try_send(self->peer, 0, NULL, 8, NULL));
	EXPECT_EQ(-EFAULT, memtug_tag_send_vector(self->peer, 0, NULL, 1, NULL, NULL));
	EXPECT_EQ(-EFAULT, memtug_tag_receive_vector(to, NULL, 0, 0, NULL, 1, NULL, &request));
	check_untouched(self);
}

TEST_F(call, a_vector_whose_lengths_overflow_their_sum_is_refused)
{
	struct iovec iov[] = { { scratch(8), SIZE_MAX / 2 + 1 }, { scratch(8), SIZE_MAX / 2 + 1 } };
	struct memtug_request *request;

	EXPECT_EQ(-EOVERFLOW, memtug_tag_send_vector(self->peer, 0, iov, 2, NULL, NULL));
	EXPECT_EQ(-EOVERFLOW, memtug_tag_receive_vector(self->to->endpoint, NULL, 0, 0, iov, 2,
							NULL, &request));
	check_untouched(self);
}

TEST_F(call, strides_that_make_no_sense_are_refused)
{
	const struct memtug_stride few[MEMTUG_STRIDES_MAX + 1] = { { 2, 16, 0 } };
	const struct memtug_stride many[] = { { .count = 1ull << 31 }, { .count = 1ull << 31 } };
	const struct memtug_stride wide = { 3, UINT64_MAX / 2, 0 };
	char buffer[32];
	const struct {
		int error;
		void *data;
		const struct memtug_stride *strides;
		size_t count;
	} cases[] = {
		{ -EINVAL, buffer, few, ARRAY_SIZE(few) },
		{ -EFAULT, buffer, NULL, 1 },
		{ -EFAULT, NULL, few, 1 },
		{ -EOVERFLOW, TOP, few, 1 },
		{ -EOVERFLOW, buffer, many, 2 },
		{ -EOVERFLOW, buffer, &wide, 1 },
	};
	struct memtug_request *request;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		EXPECT_EQ(cases[i].error,
			  memtug_tag_send_strided(self->peer, 0, cases[i].data, 8, cases[i].strides,
						  cases[i].count, NULL, NULL));
		EXPECT_EQ(cases[i].error,
			  memtug_tag_receive_strided(self->to->endpoint, NULL, 0, 0, cases[i].data,
						     8, cases[i].strides, cases[i].count, NULL,
						     &request));
	}
	check_untouched(self);
}

TEST_F(call, strides_with_a_count_of_zero_make_an_empty_message)
{
	const struct memtug_stride strides[] = { { UINT64_MAX, 16, 0 }, { 0, 0, 0 } };
	struct tag_op *receive = RECEIVE(self->to, .length = 8);

	ASSERT_EQ(0, memtug_tag_send_strided(self->peer, 0, NULL, 8, strides, 2, NULL, NULL));
	ASSERT_EQ(0, outcome(receive));
	EXPECT_EQ(0, receive->envelope.length);
}

TEST_F(call, a_receive_needs_a_report_a_source_of_its_own_and_a_sized_envelope)
{
	struct memtug_endpoint *to = self->to->endpoint;
	struct memtug_envelope unsized = {};
	struct memtug_op op = { .size = sizeof(op) };
	struct memtug_request *request;
	char buffer[8];

	EXPECT_EQ(-EINVAL, memtug_tag_receive(to, NULL, 0, 0, buffer, 8, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_tag_receive(to, NULL, 0, 0, buffer, 8, &op, NULL));
	EXPECT_GT(0, memtug_tag_receive(to, self->peer, 0, 0, buffer, 8, NULL, &request));
	EXPECT_NE(-ETIMEDOUT, memtug_tag_probe(to, self->peer, 0, 0, NULL, 0, NULL));
	op.envelope = &unsized;
	EXPECT_EQ(-EINVAL, memtug_tag_receive(to, NULL, 0, 0, buffer, 8, &op, &request));
	EXPECT_EQ(-EINVAL, memtug_tag_probe(to, NULL, 0, 0, &op, 0, NULL));
	check_untouched(self);
}

static void count_end(int status, void *count)
{
	CHECK_EQ(0, status);
	++*(int *)count;
}

TEST_F(call, calls_that_report_by_their_result_take_no_other_report)
{
	struct memtug_endpoint *endpoint = self->from->endpoint;
	struct memtug_op ops[] = { { .size = sizeof(*ops), .done = count_end },
				   { .size = sizeof(*ops) } };
	struct memtug_op sync = { .size = sizeof(sync), .flags = MEMTUG_OP_SYNC };

	ASSERT_EQ(0, memtug_counter_create(endpoint, &ops[1].counter));
	for (struct memtug_op *op = ops; op < ops + 2; op++) {
		EXPECT_EQ(-EINVAL, memtug_tag_try_send(self->peer, 0, NULL, 0, op));
		EXPECT_EQ(-EINVAL, memtug_tag_send_wait(self->peer, 0, NULL, 0, op, 0, NULL));
		EXPECT_EQ(-EINVAL,
			  memtug_tag_receive_wait(endpoint, NULL, 0, 0, NULL, 0, op, 0, NULL));
		EXPECT_EQ(-EINVAL, memtug_tag_probe(endpoint, NULL, 0, 0, op, 0, NULL));
	}
	EXPECT_EQ(-EINVAL, memtug_tag_try_send(self->peer, 0, NULL, 0, &sync));
	memtug_counter_destroy(ops[1].counter);
	check_untouched(self);
}

TEST_F(call, an_empty_message_needs_no_buffer_and_no_vector)
{
	struct memtug_request *request;

	ASSERT_EQ(0, memtug_tag_send_vector(self->peer, 1, NULL, 0, NULL, NULL));
	ASSERT_EQ(0, memtug_tag_try_send(self->peer, 2, NULL, 0, NULL));
	ASSERT_EQ(0, memtug_tag_receive_vector(self->to->endpoint, NULL, 2, 0, NULL, 0, NULL,
					       &request));
	EXPECT_EQ(0, finish(request));
	EXPECT_EQ(0,
		  memtug_tag_receive_wait(self->to->endpoint, NULL, 1, 0, NULL, 0, NULL, 0, NULL));
}

TEST_F(call, options_that_are_not_asked_for_are_not_sent)
{
	struct memtug_op op = { .size = sizeof(op), .immediate = 5 };
	struct memtug_op old = { .size = offsetof(struct memtug_op, immediate), .space = 1 };

	ASSERT_EQ(0, memtug_tag_send(self->peer, 0, NULL, 0, &op, NULL));
	ASSERT_EQ(0, memtug_tag_send(self->peer, 0, NULL, 0, &old, NULL));
	EXPECT_EQ(0, immediate_of(RECEIVE(self->to, .tag = 0)));
	EXPECT_EQ(0, immediate_of(RECEIVE(self->to, .tag = 0)));
}

TEST_F(call, a_newer_envelope_gets_zeroes_where_the_library_knows_nothing)
{
	struct {
		struct memtug_envelope known;
		uint64_t added, beyond;
	} found = { { .size = sizeof(found.known) + 8 }, 1, 1 };
	struct memtug_op op = { .size = sizeof(op), .envelope = &found.known };

	SEND(self->from, self->to, .tag = 4);
	ASSERT_EQ(0, memtug_tag_receive_wait(self->to->endpoint, NULL, 4, 0, NULL, 0, &op,
					     PATIENCE_MS, NULL));
	EXPECT_TRUE(found.known.tag == 4 && found.added == 0 && found.beyond == 1);
}

TEST_F(call, an_immediate_send_takes_up_to_the_limit_and_keeps_its_place)
{
	uint64_t limit = memtug_endpoint_eager_limit(self->from->endpoint), count = 0;
	struct memtug_op op = { .size = sizeof(op), .flags = MEMTUG_OP_IMMEDIATE, .space = 2 };
	int result;

	EXPECT_EQ(-EMSGSIZE, memtug_tag_try_send(self->peer, 0, noise(0), limit + 1, NULL));
	do {
		op.immediate = ++count;
		result = memtug_tag_try_send(self->peer, 1, tag_op_payload(1, limit, count), limit,
					     &op);
	} while (!result);
	ASSERT_EQ(-EAGAIN, result);
	ASSERT_GT(count, 1);
	SEND(self->from, self->to, .tag = 1, .length = limit, .immediate = count, .space = 2);
	EXPECT_EQ(-EAGAIN, memtug_tag_try_send(self->peer, 1, NULL, 0, &op));
	for (uint64_t i = 1; i <= count; i++)
		EXPECT_EQ(i,
			  immediate_of(RECEIVE(self->to, .tag = 1, .length = limit, .space = 2)));
}

/* In a fast box a long one goes in parts, and must not start unless all of them fit. */
TEST_F(call, an_immediate_send_goes_whole_or_not_at_all_wherever_the_ring_stands)
{
	uint64_t limit = memtug_endpoint_eager_limit(self->from->endpoint);
	struct memtug_op op = { .size = sizeof(op), .flags = MEMTUG_OP_IMMEDIATE };

	while (!(peer_info(self->peer).flags & MEMTUG_PEER_FAST_SEND))
		node_tell(self->from, self->to, 8, FROM_MALLOC);
	for (uint64_t length = 8 * KIB - 1; length <= limit; length += 1537) {
		uint64_t count;

		for (op.immediate = 1; op.immediate < 100; op.immediate++)
			if (memtug_tag_try_send(self->peer, 1,
						tag_op_payload(1, length, op.immediate), length,
						&op))
				break;
		count = op.immediate - 1;
		ASSERT_TRUE(count > 1 && count < 99);
		for (uint64_t i = 1; i <= count; i++)
			EXPECT_EQ(i, immediate_of(RECEIVE(self->to, .tag = 1, .length = length)));
		check_untouched(self);
		EXPECT_EQ(0, outcome(RECEIVE(self->to, .length = 8)));
	}
}

TEST_F(call, nothing_overtakes_a_reservation)
{
	struct tag_op *receive = RECEIVE(self->to, .length = 8);
	void *room;

	ASSERT_EQ(0, memtug_am_reserve(self->peer, 8, &room));
	memcpy(room, stream_payload(self->peer, 8), 8);
	EXPECT_EQ(-EBUSY, memtug_tag_try_send(self->peer, 0, NULL, 0, NULL));
	SEND(self->from, self->to, .length = 8);
	tick_for(2);
	EXPECT_EQ(-EINPROGRESS, receive->status);
	ASSERT_EQ(0, memtug_am_commit(self->peer, STREAM_ID, 8));
	EXPECT_EQ(0, outcome(receive));
	EXPECT_EQ(1, self->to->received);
}

TEST_F(call, every_mix_of_reports_hears_of_a_receive_once)
{
	struct memtug_counter *counter;
	uint64_t counted = 0, ended;

	ASSERT_EQ(0, memtug_counter_create(self->to->endpoint, &counter));
	for (unsigned int mix = 0; mix < 32; mix++) {
		uint64_t length = mix & 8 ? MIB : 8;
		unsigned char *buffer = scratch(length);
		struct memtug_request *request;
		int calls = 0;
		struct memtug_op op = {
			.size = sizeof(op),
			.counter = mix & 1 ? counter : NULL,
			.done = mix & 2 ? count_end : NULL,
			.arg = &calls,
		};

		SEND(self->from, self->to, .length = length);
		if (mix & 16)
			settle(self->from, self->to);
		ASSERT_EQ(0, memtug_tag_receive(self->to->endpoint, NULL, 0, 0, buffer, length, &op,
						mix & 4 || !(mix & 3) ? &request : NULL));
		EXPECT_EQ(0, calls);
		if (mix & 4)
			CHECK_EQ(0, finish(request));
		else if (!(mix & 3))
			memtug_request_free(request);
		EXPECT_EQ(0, flush(self->peer));
		settle(self->from, self->to);
		EXPECT_TRUE(same(tag_op_payload(0, length, 0), buffer, length));
		EXPECT_EQ(!!(mix & 2), calls);
		counted += mix & 1;
		EXPECT_EQ(0, memtug_counter_read(counter, &ended, NULL));
		EXPECT_EQ(counted, ended);
	}
	memtug_counter_destroy(counter);
}

TEST_F(call, receives_have_max_requests_of_their_own)
{
	struct node *node = node_open("max_requests=2");
	struct tag_op *receives[2];

	for (int i = 0; i < 2; i++)
		ASSERT_EQ(-EINPROGRESS, SEND(node, self->to, .length = MIB)->status);
	EXPECT_EQ(-EAGAIN, SEND(node, self->to, .tag = 3, .length = MIB)->status);
	for (int i = 0; i < 2; i++)
		receives[i] = RECEIVE(node, .tag = 1, .length = MIB);
	SEND(self->from, node, .tag = 2, .length = MIB);
	WAIT_UNTIL(holds(node, 2, 0));
	EXPECT_EQ(-EAGAIN, RECEIVE(node, .tag = 2, .length = MIB)->status);
	for (int i = 0; i < 2; i++) {
		SEND(self->from, node, .tag = 1, .length = MIB);
		EXPECT_EQ(0, outcome(receives[i]));
	}
	EXPECT_EQ(0, outcome(RECEIVE(node, .tag = 2, .length = MIB)));
	for (int i = 0; i < 2; i++)
		EXPECT_EQ(0, outcome(RECEIVE(self->to, .length = MIB)));
	EXPECT_FALSE(holds(self->to, 0, ANY_TAG));
}

TEST_HARNESS_MAIN
