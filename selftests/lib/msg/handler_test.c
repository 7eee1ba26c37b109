// SPDX-License-Identifier: GPL-2.0
/* Handlers: which one runs, what it may call, and what happens to a message that has none. */
#include "harness.h"

#define OTHER_ID 200

FIXTURE(handler)
{
	struct node *sender;
	struct node *receiver;
	struct memtug_peer *peer;
	struct target *target;
	struct memtug_counter *counter;
	unsigned int calls;
};

FIXTURE_SETUP(handler)
{
	test_begin();
	self->sender = node_open("single_copy_threshold=256K");
	self->receiver = node_open("");
	self->peer = peer_of(self->sender, self->receiver);
}

CHECKED_TEARDOWN(handler)

static void set_handler(FIXTURE_DATA(handler) *self, memtug_handler_fn handler)
{
	MUST(memtug_am_set_handler(self->receiver->endpoint, OTHER_ID, handler, self));
}

static void send_other(FIXTURE_DATA(handler) *self, uint64_t length)
{
	MUST(memtug_am_send(self->peer, OTHER_ID, noise(length), length, NULL, NULL));
}

static void count_call(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	FIXTURE_DATA(handler) *self = arg;

	CHECK(same(noise(length), data, length));
	self->calls++;
}

static void store_word(struct memtug_peer *peer, const void *data, uint64_t length, void *slot)
{
	CHECK_EQ(sizeof(uint64_t), length);
	*(uint64_t *)slot += *(const uint64_t *)data;
}

TEST_F(handler, each_id_has_its_own_handler_and_argument)
{
	struct memtug_endpoint *endpoint = self->receiver->endpoint;
	uint64_t slots[MEMTUG_AM_IDS] = {};

	EXPECT_EQ(-EINVAL, memtug_am_set_handler(endpoint, MEMTUG_AM_IDS, store_word, slots));
	for (unsigned int id = 0; id < MEMTUG_AM_IDS; id++) {
		uint64_t word = 1000 + id;

		ASSERT_EQ(0, memtug_am_set_handler(endpoint, id, store_word, &slots[id]));
		WAIT_UNTIL(!memtug_am_try_send(self->peer, id, &word, sizeof(word)));
	}
	WAIT_UNTIL(slots[MEMTUG_AM_IDS - 1]);
	for (unsigned int id = 0; id < MEMTUG_AM_IDS; id++)
		CHECK_EQ(1000 + id, slots[id]);
}

TEST_F(handler, a_message_of_any_size_waits_for_its_handler_and_holds_no_other_back)
{
	static const uint64_t lengths[] = { 0, 8, 2 * KIB, 100 * KIB, MIB };
	struct node *third = node_open("");

	for (unsigned int i = 0; i < ARRAY_SIZE(lengths); i++) {
		unsigned int warnings = self->receiver->logged[MEMTUG_LOG_WARNING];

		set_handler(self, NULL);
		send_other(self, lengths[i]);
		stream_send(self->peer, 8);
		WAIT_UNTIL(self->receiver->logged[MEMTUG_LOG_WARNING] > warnings);
		EXPECT_NE(NULL, strstr(self->receiver->last_log, "200"));
		node_deliver(third, self->receiver, 8);
		WAIT_UNTIL(self->receiver->received == 2 * i + 2);
		EXPECT_EQ(0, flush(self->peer));
		node_tell(self->sender, self->receiver, MIB, FROM_MALLOC);
		tick_for(5);
		EXPECT_EQ(i, self->calls);
		EXPECT_EQ(warnings + 1, self->receiver->logged[MEMTUG_LOG_WARNING]);
		EXPECT_EQ(0, memtug_endpoint_progress(self->receiver->endpoint));

		set_handler(self, count_call);
		WAIT_UNTIL(self->calls == i + 1);
	}
}

static void check_next(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	FIXTURE_DATA(handler) *self = arg;

	CHECK_EQ(self->calls * KIB, length);
	count_call(peer, data, length, arg);
}

TEST_F(handler, messages_that_waited_for_a_handler_come_in_order_and_before_newer_ones)
{
	for (uint64_t i = 0; i < 100; i++) {
		send_other(self, i * KIB);
		if (i != 49)
			continue;
		node_deliver(self->sender, self->receiver, 8);
		set_handler(self, check_next);
	}
	WAIT_UNTIL(self->calls == 100);
}

TEST_F(handler, a_waiting_message_outlives_its_sender)
{
	struct memtug_peer *back = connected(self->receiver, self->sender);

	send_other(self, 100 * KIB);
	stream_send(self->peer, 8);
	ASSERT_EQ(0, flush(self->peer));
	node_close(self->sender);
	EXPECT_EQ(-ECONNRESET, failure_of(back));
	set_handler(self, count_call);
	WAIT_UNTIL(self->calls);
	EXPECT_EQ(1, self->receiver->received);
}

static void run_once(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	count_call(peer, data, length, arg);
	set_handler(arg, NULL);
}

TEST_F(handler, a_handler_that_is_unset_is_not_called_again)
{
	stream_promote(self->sender, self->receiver);
	for (int i = 0; i < 3; i++)
		send_other(self, 8);
	for (unsigned int calls = 1; calls <= 3; calls++) {
		set_handler(self, run_once);
		WAIT_UNTIL(self->calls >= calls);
		tick_for(2);
		EXPECT_EQ(calls, self->calls);
	}
}

static void reply_in_kind(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	MUST(stream_post(peer, length, NULL, NULL));
}

TEST_F(handler, replies_to_a_stranger_queue_while_it_does_not_receive)
{
	set_handler(self, reply_in_kind);
	MUST(memtug_am_set_handler(self->sender->endpoint, STREAM_ID, NULL, NULL));
	for (uint64_t i = 0; i < 500; i++)
		send_other(self, i * 7);
	ASSERT_EQ(0, flush(self->peer));
	MUST(memtug_am_set_handler(self->sender->endpoint, STREAM_ID, stream_receive,
				   self->sender));
	WAIT_UNTIL(self->sender->received == 500);
}

/* The sender, free to run since it is another endpoint, does all it can to reuse the memory. */
static void dawdle(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	FIXTURE_DATA(handler) *self = arg;

	for (int i = 0; i < 3; i++) {
		stream_fill(self->peer, length < 32 * KIB ? length : 32 * KIB);
		MUST(memtug_endpoint_progress(self->sender->endpoint));
	}
	count_call(peer, data, length, arg);
}

TEST_F(handler, the_payload_lasts_until_the_handler_returns)
{
	unsigned int sent = 0;

	set_handler(self, dawdle);
	for (uint64_t length = 8; length <= 2 * MIB; length *= 4) {
		send_other(self, length);
		sent++;
		WAIT_UNTIL(self->calls == sent);
		node_deliver(self->sender, self->receiver, 8);
	}
}

static void close_sender(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	FIXTURE_DATA(handler) *self = arg;
	struct memtug_remote *remote = target_open(self->receiver, self->target);

	node_close(self->sender);
	memtug_put(remote, 0, noise(0), 8, NULL, NULL);
	for (int i = 0; i < 100; i++)
		stream_post(peer, 20 * KIB, NULL, NULL);
	count_call(peer, data, length, arg);
}

TEST_F(handler, the_payload_lasts_even_if_the_sender_goes_meanwhile)
{
	self->target = target_create(self->sender, FROM_ALLOCATOR, 100, READ_WRITE);
	connected(self->sender, self->receiver);
	set_handler(self, close_sender);
	send_other(self, 20 * KIB);
	EXPECT_EQ(-ECONNRESET, failure_of(peer_of(self->receiver, self->sender)));
	EXPECT_EQ(1, self->calls);
}

static void try_to_wait(FIXTURE_DATA(handler) *self)
{
	struct memtug_endpoint *endpoint = self->receiver->endpoint;
	struct memtug_peer *peer = peer_of(self->receiver, self->sender);
	struct memtug_request *request;

	CHECK_EQ(-EDEADLK, memtug_endpoint_progress(endpoint));
	CHECK_EQ(-EDEADLK, memtug_endpoint_flush(endpoint, 0));
	CHECK_EQ(-EDEADLK, memtug_endpoint_close(endpoint));
	CHECK_EQ(-EDEADLK, memtug_peer_flush(peer, MEMTUG_FOREVER));
	CHECK_EQ(-EDEADLK, memtug_peer_connect(peer, MEMTUG_FOREVER));
	CHECK_EQ(-EDEADLK, memtug_peer_remove(peer));
	CHECK_EQ(-EDEADLK, memtug_counter_wait(self->counter, 1, MEMTUG_FOREVER));
	CHECK_EQ(0, memtug_counter_wait(self->counter, 0, MEMTUG_FOREVER));

	MUST(stream_post(peer, 8, NULL, &request));
	CHECK_EQ(0, memtug_request_wait(request, MEMTUG_FOREVER));
	memtug_request_free(request);
	MUST(stream_post(peer, 4 * MIB, NULL, &request));
	CHECK_EQ(-EDEADLK, memtug_request_wait(request, MEMTUG_FOREVER));
	memtug_request_free(request);
	self->calls++;
}

static void wait_in_handler(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	try_to_wait(arg);
}

static void wait_in_callback(int status, void *arg)
{
	try_to_wait(arg);
}

TEST_F(handler, neither_a_handler_nor_a_callback_may_wait)
{
	struct memtug_op op = { .size = sizeof(op), .done = wait_in_callback, .arg = self };

	ASSERT_EQ(0, memtug_counter_create(self->receiver->endpoint, &self->counter));
	connected(self->sender, self->receiver);
	set_handler(self, wait_in_handler);
	send_other(self, 8);
	WAIT_UNTIL(self->sender->received == 2);
	node_flush(self->receiver);
	ASSERT_EQ(0, stream_post(peer_of(self->receiver, self->sender), 8, &op, NULL));
	WAIT_UNTIL(self->sender->received == 5);
	EXPECT_EQ(2, self->calls);
	memtug_counter_destroy(self->counter);
}

/* The message is a key. Write to that region, and say so. */
static void answer_by_put(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	FIXTURE_DATA(handler) *self = arg;
	struct memtug_remote *remote;

	target_deregister(target_create(self->receiver, FROM_ALLOCATOR, 100, READ_WRITE));
	MUST(memtug_remote_open(peer, data, length, &remote));
	MUST(memtug_get(remote, 0, scratch(100), 100, NULL, NULL));
	MUST(memtug_peer_fence(peer));
	MUST(memtug_put(remote, 0, noise(1), 100 * KIB, NULL, NULL));
	memtug_remote_close(remote);
	MUST(memtug_peer_fence(peer));
	MUST(stream_post(peer, 8, NULL, NULL));
}

TEST_F(handler, a_handler_may_register_open_get_put_and_fence)
{
	static const char *const paths[] = { "paths=copy", "" };

	for (unsigned int i = 0; i < ARRAY_SIZE(paths); i++) {
		struct target *target = target_create(self->sender, FROM_MALLOC, 100 * KIB,
						      READ_WRITE);

		self->receiver = node_open(paths[i]);
		set_handler(self, answer_by_put);
		ASSERT_EQ(0, memtug_am_send(peer_of(self->sender, self->receiver), OTHER_ID,
					    target->key.bytes, target->key.size, NULL, NULL));
		WAIT_UNTIL(self->sender->received == i + 1);
		EXPECT_TRUE(same(noise(1), target->bytes, 100 * KIB));
	}
}

/* New peers make the endpoint's tables grow while progress walks them. */
static void meet_a_crowd(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	FIXTURE_DATA(handler) *self = arg;

	for (int i = 0; i < 40; i++)
		MUST(stream_post(peer_of(self->receiver, node_open("")), 8, NULL, NULL));
	count_call(peer, data, length, arg);
}

TEST_F(handler, a_handler_may_connect_to_new_peers)
{
	stream_promote(self->sender, self->receiver);
	set_handler(self, meet_a_crowd);
	send_other(self, 8);
	node_deliver(self->sender, self->receiver, 8);
	node_flush(self->receiver);
	EXPECT_EQ(1, self->calls);
}

static void send_to_self(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	count_call(peer, data, length, arg);
	send_other(arg, length);
}

TEST_F(handler, progress_returns_although_a_handler_keeps_sending_to_itself)
{
	self->peer = peer_of(self->receiver, self->receiver);
	set_handler(self, send_to_self);
	send_other(self, 8);
	WAIT_UNTIL(self->calls > 2000);
	EXPECT_GT(memtug_endpoint_progress(self->receiver->endpoint), 0);
}

TEST_HARNESS_MAIN
