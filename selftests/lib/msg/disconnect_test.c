// SPDX-License-Identifier: GPL-2.0
/* What is left of tagged messages when a peer or the endpoint itself ends, and who is told. */
#include "harness.h"

struct report {
	unsigned int calls;
	struct memtug_peer *peer;
	int status;
	uint64_t received; /* from the peer, by then */
};

static void note_failure(struct memtug_peer *peer, int status, void *arg)
{
	struct report *report = arg;

	CHECK(*memtug_last_error());
	CHECK_EQ(status, memtug_peer_status(peer));
	CHECK_EQ(-EDEADLK, memtug_peer_remove(peer));
	*report = (struct report){ report->calls + 1, peer, status, stream_received(peer) };
}

FIXTURE(gone)
{
	struct node *victim, *other, *node;
	struct memtug_peer *peer;
	struct report report;
};

FIXTURE_VARIANT(gone)
{
	enum end_mode end_mode;
};

FIXTURE_VARIANT_ADD(gone, closed){ END_BY_CLOSE };
FIXTURE_VARIANT_ADD(gone, exited){ END_BY_EXIT };
FIXTURE_VARIANT_ADD(gone, killed){ END_BY_SIGKILL };
FIXTURE_VARIANT_ADD(gone, by_exec){ END_BY_EXEC };

FIXTURE_SETUP(gone)
{
	test_begin();
	self->victim = node_spawn("");
	self->other = node_open("");
	self->node = node_open("");
	self->peer = peer_of(self->node, self->victim);
	MUST(memtug_endpoint_set_failure_handler(self->node->endpoint, note_failure,
						 &self->report));
}

CHECKED_TEARDOWN(gone)

static bool has_ended(const struct node *victim, enum end_mode end_mode)
{
	if (end_mode == END_BY_CLOSE)
		return LOAD(victim->finished) == victim->posted;
	if (end_mode == END_BY_EXEC)
		return file_mentions(text("/proc/%d/cmdline", victim->pid), "linger");
	return file_mentions(text("/proc/%d/stat", victim->pid), ") Z ");
}

/* The local nodes do not look until it is over. */
static void end_victim(FIXTURE_DATA(gone) *self, enum end_mode end_mode)
{
	node_end_soon(self->victim, end_mode);
	IDLE_UNTIL(has_ended(self->victim, end_mode));
	CHECK_EQ(-ECONNRESET, failure_of(self->peer));
	if (end_mode == END_BY_EXEC)
		node_kill(self->victim);
	else if (end_mode != END_BY_CLOSE)
		node_reap(self->victim);
}

TEST_F(gone, the_handler_is_called_once_after_all_that_the_peer_sent)
{
	connected(self->node, self->victim);
	connected(self->node, self->other);
	self->node->paused = true;
	node_send(self->victim, self->node, 5, 8);
	self->node->paused = false;
	end_victim(self, variant->end_mode);
	WAIT_UNTIL(self->report.calls);
	EXPECT_EQ(-ECONNRESET, memtug_tag_send(self->peer, 0, NULL, 0, NULL, NULL));
	settle(self->node, self->other);
	node_close(self->node);
	EXPECT_EQ(1, self->report.calls);
	EXPECT_TRUE(self->report.peer == self->peer && self->report.status == -ECONNRESET);
	EXPECT_EQ(5, self->report.received);
}

TEST_F(gone, only_what_names_the_peer_ends)
{
	struct tag_op *ended[] = {
		RECEIVE(self->node, .peer = self->victim, .tag = 1),
		RECEIVE(self->node, .peer = self->victim, .ignore = ANY_TAG, .space = 5),
		SEND(self->node, self->victim, .flags = MEMTUG_OP_SYNC),
		SEND(self->node, self->victim, .length = MIB),
		SEND(self->node, self->victim, .length = MIB),
	};
	struct tag_op *any = RECEIVE(self->node, .tag = 1);
	struct tag_op *named = RECEIVE(self->node, .peer = self->other, .tag = 1);

	settle(self->node, self->victim);
	node_pause(self->victim);
	ASSERT_EQ(0, tag_op_cancel(ended[4]));
	end_victim(self, variant->end_mode);
	for (size_t i = 0; i < 4; i++)
		EXPECT_EQ(-ECONNRESET, outcome(ended[i]));
	EXPECT_TRUE(outcome(ended[4]) == -ECONNRESET || outcome(ended[4]) == -ECANCELED);
	SEND(self->other, self->node, .tag = 1, .immediate = 1);
	SEND(self->other, self->node, .tag = 1, .immediate = 2);
	EXPECT_EQ(1, immediate_of(any));
	EXPECT_EQ(2, immediate_of(named));
	EXPECT_EQ(1, self->report.calls);
}

TEST_F(gone, a_first_message_arrives_though_the_receiver_had_not_looked)
{
	self->node->paused = true;
	ASSERT_EQ(0, outcome(SEND(self->victim, self->node, .length = 8, .immediate = 1)));
	ASSERT_EQ(0, outcome(SEND(self->victim, self->node, .length = 100 * KIB, .immediate = 2)));
	node_pause(self->victim);
	self->node->paused = false;
	end_victim(self, variant->end_mode);
	EXPECT_EQ(0, memtug_tag_probe(self->node->endpoint, self->peer, 0, 0, NULL, 0, NULL));
	EXPECT_EQ(-ECONNRESET, RECEIVE(self->node, .peer = self->victim, .tag = 1)->status);
	EXPECT_EQ(1, immediate_of(RECEIVE(self->node, .peer = self->victim, .length = 8)));
	EXPECT_EQ(2, immediate_of(RECEIVE(self->node, .length = 100 * KIB)));
	EXPECT_EQ(-ECONNRESET, RECEIVE(self->node, .peer = self->victim)->status);
	EXPECT_EQ(-ECONNRESET, memtug_tag_probe(self->node->endpoint, self->peer, 0, 0, NULL,
						MEMTUG_FOREVER, NULL));
}

TEST_F(gone, removing_the_peer_keeps_the_messages_whose_sends_had_completed)
{
	struct memtug_claim *claims[2];
	struct tag_op *receive;

	for (int i = 0; i < 4; i++)
		SEND(self->victim, self->node, .length = i % 2 ? MIB : KIB, .immediate = i + 1);
	settle(self->victim, self->node);
	for (int i = 0; i < 2; i++)
		claims[i] = claim_next(self->node, 0, 0);
	end_victim(self, variant->end_mode);
	ASSERT_EQ(0, memtug_peer_remove(self->peer));
	EXPECT_EQ(3, immediate_of(RECEIVE(self->node, .length = KIB)));
	EXPECT_FALSE(holds(self->node, 0, ANY_TAG));
	receive = RECEIVE(self->node, .claim = claims[0], .length = KIB);
	EXPECT_EQ(1, immediate_of(receive));
	EXPECT_EQ(NULL, receive->envelope.peer);
	EXPECT_EQ(-ECONNRESET, outcome(RECEIVE(self->node, .claim = claims[1], .length = MIB)));
}

PAIR_FIXTURE(failure)

TEST_F(failure, a_message_cut_off_half_way_fails_its_receive_or_is_dropped)
{
	for (int posted = 0; posted < 2; posted++) {
		struct node *from = node_open("eager_threshold=4K credits=1");
		struct tag_op *receive = posted ? RECEIVE(self->to, .length = 100 * KIB) : NULL;

		connected(from, self->to);
		SEND(from, self->to, .length = 100 * KIB);
		node_close(from);
		ASSERT_EQ(-ECONNRESET, failure_of(peer_of(self->to, from)));
		receive = receive ?: RECEIVE(self->to, .peer = from, .length = 100 * KIB);
		EXPECT_EQ(-ECONNRESET, outcome(receive));
	}
}

TEST_F(failure, a_receive_or_a_probe_finds_the_death_of_a_source_that_never_spoke)
{
	for (int probe = 0; probe < 2; probe++) {
		struct node *silent = node_spawn("");
		struct memtug_peer *peer = peer_of(self->to, silent);
		int result;

		node_end_soon(silent, END_BY_SIGKILL);
		if (probe)
			result = memtug_tag_probe(self->to->endpoint, peer, 0, 0, NULL, PATIENCE_MS,
						  NULL);
		else
			result = outcome(RECEIVE(self->to, .peer = silent));
		EXPECT_TRUE(result == -ECONNRESET || result == -ECONNREFUSED);
		node_reap(silent);
	}
}

TEST_F(failure, a_peer_is_reported_only_if_the_program_knows_it_and_has_called_it)
{
	struct node *stranger = node_open(""), *unused = node_open(""), *absent = node_open("");
	struct report report = {};

	MUST(memtug_endpoint_set_failure_handler(self->to->endpoint, note_failure, &report));
	connected(stranger, self->to);
	peer_of(self->to, unused);
	node_close(stranger);
	node_close(unused);
	node_close(absent);
	tick_for(120);
	EXPECT_EQ(0, report.calls);

	EXPECT_EQ(-ECONNREFUSED, SEND(self->to, absent, .length = 8)->status);
	EXPECT_EQ(0, report.calls);
	WAIT_UNTIL(report.calls);
	EXPECT_TRUE(report.peer == peer_of(self->to, absent) && report.status == -ECONNREFUSED);

	node_tell(self->from, self->to, 8, FROM_MALLOC);
	node_close(self->from);
	WAIT_UNTIL(report.calls == 2);
}

TEST_F(failure, a_peer_whose_handle_is_given_out_after_its_end_is_reported_then)
{
	struct node *stranger = node_open("");
	struct report report = {};
	struct tag_op *receive;

	MUST(memtug_endpoint_set_failure_handler(self->to->endpoint, note_failure, &report));
	ASSERT_EQ(0, outcome(SEND(stranger, self->to, .length = 8)));
	node_close(stranger);
	tick_for(120);
	EXPECT_EQ(0, report.calls);
	receive = RECEIVE(self->to, .length = 8);
	ASSERT_EQ(0, outcome(receive));
	WAIT_UNTIL(report.calls);
	EXPECT_EQ(receive->envelope.peer, report.peer);
	EXPECT_EQ(0, memtug_peer_remove(report.peer));
	tick_for(1);
	EXPECT_EQ(1, report.calls);
}

TEST_F(failure, messages_with_no_handler_hide_nothing_that_a_departed_peer_sent)
{
	struct node *node = node_open("unexpected_limit=0");
	struct tag_op *receive = RECEIVE(node, .peer = self->from, .length = 8);
	struct memtug_peer *peer = connected(self->from, node);

	for (int i = 0; i < 3; i++)
		MUST(memtug_am_try_send(peer, 0, NULL, 0));
	ASSERT_EQ(0, outcome(SEND(self->from, node, .length = 8)));
	node_close(self->from);
	EXPECT_EQ(0, outcome(receive));
}

TEST_F(failure, the_handler_can_be_unset_and_a_removed_peer_is_not_reported)
{
	struct node *absent = node_open("");
	struct report report = {};

	MUST(memtug_endpoint_set_failure_handler(self->from->endpoint, note_failure, &report));
	node_close(absent);
	ASSERT_EQ(-ECONNREFUSED, SEND(self->from, absent, .length = 8)->status);
	ASSERT_EQ(0, memtug_peer_remove(peer_of(self->from, absent)));
	settle(self->from, self->to);
	MUST(memtug_endpoint_set_failure_handler(self->from->endpoint, NULL, NULL));
	node_close(self->to);
	EXPECT_EQ(-ECONNRESET, failure_of(self->peer));
	tick_for(1);
	EXPECT_EQ(0, report.calls);
}

struct mess {
	struct node *nodes[2];
	struct tag_op *tag_ops[32];
	unsigned int count;
	struct memtug_request *requests[2][2];
	struct memtug_counter *counters[2];
};

static void add(struct mess *mess, struct tag_op *tag_op)
{
	CHECK(tag_op->started && mess->count < ARRAY_SIZE(mess->tag_ops));
	mess->tag_ops[mess->count++] = tag_op;
}

static void leave_messages(struct mess *mess, struct node *from, struct node *to)
{
	for_each_size(size) {
		add(mess, SEND(from, to, .tag = 1, .length = size));
		add(mess, SEND(from, to, .tag = 2, .length = size, .flags = MEMTUG_OP_SYNC));
	}
	add(mess, SEND(from, to, .tag = 3, .length = MIB, .memory = FROM_ALLOCATOR));
	add(mess, SEND(from, to, .tag = 4, .length = MIB, .pieces = 3));
	add(mess, RECEIVE(to, .tag = 0x50, .ignore = 1, .pieces = 3, .length = 8));
	add(mess, RECEIVE(to, .tag = 0x50, .peer = from));
}

/* Leave claims, copies half done, a withdrawal, and atomics that have yet to be served. */
static void leave_work(struct mess *mess, int side, struct target *target)
{
	struct node *node = mess->nodes[side];
	struct memtug_update update = { target_word(target), 1, 0, MEMTUG_ATOMIC_ADD, 8 };
	struct memtug_remote *remote = target_open(node, target);
	struct memtug_op op = { .size = sizeof(op) };

	add(mess, RECEIVE(node, .tag = 3, .length = MIB, .memory = FROM_ALLOCATOR));
	add(mess, RECEIVE(node, .tag = 4, .length = MIB));
	tag_op_cancel(mess->tag_ops[side * 12 + 5]);
	MUST(memtug_counter_create(node->endpoint, &mess->counters[side]));
	op.counter = mess->counters[side];
	MUST(memtug_atomic(remote, &update, scratch(8), &op, &mess->requests[side][0]));
	MUST(memtug_put_notify(remote, 8, noise(0), MIB - 8, remote, &update, &op,
			       &mess->requests[side][1]));
}

static void make_a_mess(struct mess *mess, const char *settings)
{
	struct target *targets[2];

	for (int side = 0; side < 2; side++) {
		mess->nodes[side] = node_open(settings);
		targets[side] = target_create(mess->nodes[side], FROM_MALLOC, MIB, READ_WRITE);
	}
	for (int side = 0; side < 2; side++)
		leave_messages(mess, mess->nodes[side], mess->nodes[!side]);
	settle(mess->nodes[0], mess->nodes[1]);
	for (int side = 0; side < 2; side++) {
		claim_next(mess->nodes[side], 1, 0);
		claim_next(mess->nodes[side], 2, 0);
	}
	for (int side = 0; side < 2; side++)
		leave_work(mess, side, targets[!side]);
}

static void release_handles(struct mess *mess, int side, bool closed)
{
	for (int i = 0; i < 2; i++) {
		CHECK(!closed || memtug_request_status(mess->requests[side][i]) != -EINPROGRESS);
		memtug_request_free(mess->requests[side][i]);
	}
	memtug_counter_destroy(mess->counters[side]);
}

TEST_F(failure, a_close_with_everything_open_ends_each_operation_in_any_order)
{
	for (unsigned int order = 0; order < 16; order++) {
		struct mess mess = {};

		make_a_mess(&mess, order & 1 ? "paths=copy credits=2" : "");
		for (int side = 0; side < 2 && order & 2; side++)
			MUST(memtug_endpoint_progress(mess.nodes[side]->endpoint));
		for (int side = 0; side < 2; side++) {
			if (order & 4)
				release_handles(&mess, side, false);
			node_close(mess.nodes[side]);
			if (!(order & 4))
				release_handles(&mess, side, true);
			if (order & 8 && !side)
				failure_of(peer_of(mess.nodes[1], mess.nodes[0]));
		}
		for (unsigned int i = 0; i < mess.count; i++) {
			int status = mess.tag_ops[i]->status;

			EXPECT_TRUE(!status || status == -ECANCELED || status == -ECONNRESET)
			TH_LOG("In order %u, tag_op %u gave %d", order, i, status);
		}
	}
}

static void receive_again(int status, void *node)
{
	struct memtug_op op = { .size = sizeof(op), .done = receive_again, .arg = node };

	CHECK_EQ(-ECANCELED, status);
	CHECK(memtug_tag_receive(((struct node *)node)->endpoint, NULL, 0, 0, NULL, 0, &op, NULL));
	((struct node *)node)->received++;
}

TEST_F(failure, a_callback_cannot_post_a_receive_during_close)
{
	struct memtug_op op = { .size = sizeof(op), .done = receive_again, .arg = self->to };

	ASSERT_EQ(0, memtug_tag_receive(self->to->endpoint, NULL, 0, 0, NULL, 0, &op, NULL));
	node_close(self->to);
	EXPECT_EQ(1, self->to->received);
}

TEST_HARNESS_MAIN
