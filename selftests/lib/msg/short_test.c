// SPDX-License-Identifier: GPL-2.0
/* The fast paths of short tagged messages, which only a peer that has a fast box takes. */
#include "harness.h"

#define LONGEST 130 /* into a third cell */
#define WINDOW 40
#define HANDLER 200
#define TICK_US 25000 /* longer than any scheduler tick */

FIXTURE(short_message)
{
	struct node *from, *to;
	struct memtug_peer *peer, *source;
	struct memtug_endpoint *receiver;
	int handled;
};

static void count_message(struct memtug_peer *peer, const void *data, uint64_t length, void *count)
{
	++*(int *)count;
}

/* Only the sender's progress could take the box away again, and one message keeps it. */
static void promote(FIXTURE_DATA(short_message) *self)
{
	stream_promote(self->from, self->to);
	node_deliver(self->from, self->to, 8);
}

/* The box is small, so that every test goes round it. */
FIXTURE_SETUP(short_message)
{
	test_begin();
	self->from = node_open("fast_box_size=32K fast_box_threshold=1");
	self->to = node_open("");
	self->peer = connected(self->from, self->to);
	self->source = peer_of(self->to, self->from);
	self->receiver = self->to->endpoint;
	promote(self);
	MUST(memtug_am_set_handler(self->receiver, HANDLER, count_message, &self->handled));
}

CHECKED_TEARDOWN(short_message)

enum call {
	CALL_WAIT,
	CALL_REQUEST,
	CALL_PLAIN, /* a try for a send; a receive that starts before its message is read */
	CALLS,
};

static void send_by(enum call call, struct memtug_peer *peer, uint64_t tag, const void *data,
		    uint64_t length, const struct memtug_op *op)
{
	struct memtug_request *request;

	if (call == CALL_WAIT) {
		MUST(memtug_tag_send_wait(peer, tag, data, length, op, PATIENCE_MS, NULL));
	} else if (call == CALL_PLAIN) {
		MUST(memtug_tag_try_send(peer, tag, data, length, op));
	} else {
		MUST(memtug_tag_send(peer, tag, data, length, op, &request));
		MUST(memtug_request_status(request));
		memtug_request_free(request);
	}
}

static int receive_by(enum call call, struct memtug_endpoint *endpoint, struct memtug_peer *source,
		      uint64_t tag, void *data, uint64_t room, const struct memtug_op *op)
{
	struct memtug_request *request;
	int status;

	if (call == CALL_WAIT)
		return memtug_tag_receive_wait(endpoint, source, tag, 0, data, room, op,
					       PATIENCE_MS, NULL);
	if (call == CALL_REQUEST)
		memtug_endpoint_progress(endpoint);
	MUST(memtug_tag_receive(endpoint, source, tag, 0, data, room, op, &request));
	status = memtug_request_wait(request, PATIENCE_MS);
	memtug_request_free(request);
	return status;
}

TEST_F(short_message, every_length_arrives_by_every_pair_of_calls)
{
	unsigned char *out = noise_copy(1, LONGEST), *in = scratch(LONGEST + 1);

	for (uint64_t n = 0; n < (LONGEST + 1) * CALLS * CALLS * 8; n++) {
		uint64_t length = n % (LONGEST + 1), way = n / (LONGEST + 1);
		bool immediate = way & 1, any_source = way & 2, cut = (way & 4) && length;
		struct memtug_envelope found = { .size = sizeof(found) };
		struct memtug_op op = { .size = sizeof(op),
					.flags = immediate ? MEMTUG_OP_IMMEDIATE : 0,
					.immediate = ~n,
					.envelope = &found };

		memset(in, 0, LONGEST + 1);
		send_by(way / 8 % CALLS, self->peer, n, out, length, immediate ? &op : NULL);
		ASSERT_EQ(cut ? -EMSGSIZE : 0,
			  receive_by(way / 8 / CALLS, self->receiver,
				     any_source ? NULL : self->source, n, in, length - cut, &op));
		ASSERT_TRUE(same(out, in, length - cut) && !in[length - cut]);
		ASSERT_EQ(self->source, found.peer);
		ASSERT_EQ(n, found.tag);
		ASSERT_EQ(immediate ? ~n : 0, found.immediate);
		ASSERT_EQ(length, found.length);
		ASSERT_EQ(length - cut, found.received);
	}
}

/* Nothing makes progress unless the peer has lost its box, as on a machine that is very slow. */
static void send_numbers(struct memtug_peer *peer, uint64_t count)
{
	for (uint64_t n = 0; n < count; n++)
		WAIT_UNTIL(!memtug_tag_try_send(peer, 0, &n, sizeof(n), NULL));
}

static uint64_t receive_number(FIXTURE_DATA(short_message) *self)
{
	uint64_t number;

	MUST(receive_by(CALL_WAIT, self->receiver, self->source, 0, &number, sizeof(number), NULL));
	return number;
}

TEST_F(short_message, a_window_of_receives_may_outlive_its_counter)
{
	for (int round = 0; round < 20; round++) {
		struct memtug_op op = { .size = sizeof(op) };
		struct memtug_request *requests[WINDOW];
		uint64_t in[WINDOW];

		MUST(memtug_counter_create(self->receiver, &op.counter));
		for (int i = 0; i < WINDOW; i++)
			MUST(memtug_tag_receive(self->receiver, self->source, 0, 0, &in[i],
						sizeof(*in), &op, &requests[i]));
		memtug_counter_destroy(op.counter);
		send_numbers(self->peer, WINDOW);
		for (int i = 0; i < WINDOW; i++) {
			ASSERT_EQ(0, memtug_request_wait(requests[i], PATIENCE_MS));
			EXPECT_EQ((uint64_t)i, in[i]);
			memtug_request_free(requests[i]);
		}
	}
}

/* The receives are WINDOW for the first source, then WINDOW for the second. One is a wildcard. */
TEST_F(short_message, a_later_window_may_fill_first_but_passes_no_wildcard)
{
	struct node *other = node_open("fast_box_threshold=1");
	struct memtug_peer *second = connected(other, self->to);
	struct memtug_peer *sources[] = { self->source, peer_of(self->to, other) };

	promote(self);
	stream_promote(other, self->to);
	node_deliver(other, self->to, 8);
	for (int wildcard = 2 * WINDOW - 1; wildcard >= 0; wildcard--) {
		struct memtug_request *requests[2 * WINDOW];
		uint64_t in[2 * WINDOW], next[2] = { 0 };
		int counts[] = { WINDOW - (wildcard < WINDOW), WINDOW + (wildcard < WINDOW) };

		for (int i = 0; i < 2 * WINDOW; i++)
			MUST(memtug_tag_receive(self->receiver,
						i == wildcard ? NULL : sources[i / WINDOW], 0, 0,
						&in[i], sizeof(*in), NULL, &requests[i]));
		send_numbers(second, counts[1]);
		ASSERT_EQ(0, memtug_request_wait(requests[2 * WINDOW - 1], PATIENCE_MS));
		send_numbers(self->peer, counts[0]);
		for (int i = 0; i < 2 * WINDOW; i++) {
			ASSERT_EQ(0, memtug_request_wait(requests[i], PATIENCE_MS));
			ASSERT_EQ(next[i >= WINDOW || i == wildcard]++, in[i]);
			memtug_request_free(requests[i]);
		}
	}
}

TEST_F(short_message, a_blocking_receive_overtakes_no_older_one)
{
	struct memtug_request *request;
	uint64_t first = 1;

	MUST(memtug_tag_receive(self->receiver, NULL, 0, 0, &first, sizeof(first), NULL, &request));
	send_numbers(self->peer, 2);
	EXPECT_EQ(1, receive_number(self));
	EXPECT_EQ(0, memtug_request_status(request));
	EXPECT_EQ(0, first);
	memtug_request_free(request);
}

TEST_F(short_message, a_source_that_is_always_ready_starves_no_other_peer)
{
	struct memtug_peer *other = connected(node_open(""), self->to);

	/* The first receive in a tag space makes progress in any case. */
	send_numbers(self->peer, 1);
	receive_number(self);
	promote(self);
	send_numbers(self->peer, 200);
	MUST(memtug_am_try_send(other, HANDLER, "", 0));
	for (uint64_t n = 0; n < 200; n++)
		ASSERT_EQ(n, receive_number(self));
	EXPECT_EQ(1, self->handled);
}

TEST_F(short_message, a_program_that_seldom_makes_progress_gets_what_lies_behind_a_match)
{
	struct memtug_request *request;
	uint64_t first;

	MUST(memtug_tag_receive(self->receiver, NULL, 0, 0, &first, sizeof(first), NULL, &request));
	send_numbers(self->peer, WINDOW);
	MUST(memtug_am_try_send(self->peer, HANDLER, "", 0));
	usleep(TICK_US);
	memtug_endpoint_progress(self->receiver);
	EXPECT_EQ(1, self->handled);
	memtug_request_free(request);
	for (uint64_t n = 1; n < WINDOW; n++)
		ASSERT_EQ(n, receive_number(self));
}

TEST_F(short_message, a_bad_receive_keeps_its_send_from_going)
{
	struct memtug_peer *wrong = self->source;
	uint64_t number = 7;

	EXPECT_EQ(-ETIMEDOUT, memtug_tag_send_receive(self->peer, 0, &number, sizeof(number), NULL,
						      0, 0, NULL, 0, NULL, 1));
	number++;
	EXPECT_EQ(-EINVAL, memtug_tag_send_receive(self->peer, 0, &number, sizeof(number), wrong, 0,
						   0, NULL, 0, NULL, 1));
	send_numbers(self->peer, 1);
	EXPECT_EQ(7, receive_number(self));
	EXPECT_EQ(0, receive_number(self));
}

TEST_F(short_message, a_try_may_be_longer_than_any_message_in_fragments)
{
	struct node *from = node_open("eager_threshold=2M fast_box_size=2M fast_box_threshold=1");
	struct memtug_peer *peer = connected(from, self->to);
	struct tag_op *receive = RECEIVE(self->to, .peer = from, .length = MIB + 1);

	stream_promote(from, self->to);
	MUST(memtug_tag_try_send(peer, 0, tag_op_payload(0, MIB + 1, 0), MIB + 1, NULL));
	EXPECT_EQ(0, outcome(receive));
}

TEST_HARNESS_MAIN
