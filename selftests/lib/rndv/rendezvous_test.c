// SPDX-License-Identifier: GPL-2.0
/* Long tagged messages on each path, from a sender that waits, computes, stops or dies. */
#include "harness.h"

#define LENGTH (2 * MIB + 1)
#define CHUNK (512 * KIB)

/* The sender is a child, and the receiver is local. */
FIXTURE(rendezvous)
{
	struct ends ends;
	struct node *from, *to;
	enum memory memory;
	int path;
};

ROUTE_VARIANTS(rendezvous);

FIXTURE_SETUP(rendezvous)
{
	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
	self->ends.route = variant->route;
	self->memory = variant->route.memory;
	self->path = variant->route.path;
}

CHECKED_TEARDOWN(rendezvous)

typedef FIXTURE_DATA(rendezvous) rendezvous_t;

static void open_pair(rendezvous_t *self, const char *settings)
{
	ends_open_with(&self->ends, &self->ends.route, settings);
	self->from = self->ends.owner;
	self->to = self->ends.initiator;
}

static struct tag_op *send_rts(rendezvous_t *self, uint64_t length)
{
	struct tag_op *send = SEND(self->from, self->to, .length = length, .memory = self->memory);

	node_deliver(self->from, self->to, 8);
	return send;
}

static struct tag_op *take(rendezvous_t *self, uint64_t room)
{
	return RECEIVE(self->to, .length = room, .memory = self->memory);
}

static void tell_around(rendezvous_t *self, uint64_t middle, uint64_t threshold)
{
	for (uint64_t length = middle - 1; length <= middle + 1; length++)
		CHECK_EQ(length < threshold ? MEMTUG_PATH_COPY : self->path,
			 node_tell(self->from, self->to, length, self->memory));
}

TEST_F(rendezvous, the_path_is_taken_from_the_threshold_and_every_length_arrives)
{
	uint64_t threshold = self->memory == FROM_ALLOCATOR ? 32 * KIB : 256 * KIB;

	open_pair(self, "");
	tell_around(self, threshold, threshold);
	for (uint64_t length = 256 * KIB; length <= scaled(NOISE_MAX - 1, MIB); length *= 2)
		tell_around(self, length, threshold);
	tell_around(self, 3 * CHUNK, threshold);
}

TEST_F(rendezvous, it_works_from_the_lowest_threshold_with_streaming_stores)
{
	uint64_t state = 1;

	open_pair(self, "single_copy_threshold=1K mapped_threshold=1K eager_threshold=1K "
			"streaming_threshold=1K credits=3");
	for (uint64_t i = 0; i < scaled(100, 10); i++) {
		uint64_t length = KIB + 1 + random_next(&state) % (KIB << i % 10);

		ASSERT_EQ(self->path, node_tell(self->from, self->to, length, self->memory));
	}
}

TEST_F(rendezvous, it_works_without_a_cooperative_copy)
{
	open_pair(self, "sender_help=off");
	EXPECT_EQ(self->path, node_tell(self->from, self->to, LENGTH, self->memory));
}

/* The module maps only what is cached, since a mapping costs more than one copy saves. */
TEST_F(rendezvous, it_works_without_the_registration_cache)
{
	bool needs_cache = self->path == MEMTUG_PATH_MAPPED && self->memory == FROM_MALLOC;

	open_pair(self, "registration_cache=0");
	EXPECT_EQ(needs_cache ? MEMTUG_PATH_COPY : self->path,
		  node_tell(self->from, self->to, LENGTH, self->memory));
}

TEST_F(rendezvous, the_receive_may_be_short_a_vector_or_of_other_memory)
{
	static const uint64_t rooms[] = { 0, 1, CHUNK + 1, MIB - 1, MIB + 1 };

	open_pair(self, "");
	for (unsigned int i = 0; i < 2 * ARRAY_SIZE(rooms); i++) {
		struct tag_op *send = send_rts(self, MIB);

		EXPECT_EQ(rooms[i / 2] < MIB ? -EMSGSIZE : 0,
			  outcome(RECEIVE(self->to, .length = rooms[i / 2], .pieces = i % 2 * 7,
					  .memory = i % 4 ? FROM_MALLOC : FROM_ALLOCATOR)));
		EXPECT_EQ(0, outcome(send));
	}
}

TEST_F(rendezvous, a_vector_of_several_buffers_is_sent_by_copy)
{
	open_pair(self, "");
	for (unsigned int pieces = 1; pieces < 5; pieces += 3) {
		struct tag_op *receive = take(self, MIB);

		SEND(self->from, self->to, .length = MIB, .pieces = pieces, .memory = self->memory);
		ASSERT_EQ(0, outcome(receive));
		EXPECT_EQ(pieces == 1 ? self->path : MEMTUG_PATH_COPY, (int)receive->envelope.path);
	}
}

TEST_F(rendezvous, many_go_both_ways_at_once_and_are_received_backwards)
{
	unsigned int count = 2 * scaled(100, 10);
	struct tag_op **tag_ops = scratch(2 * count * sizeof(*tag_ops));

	open_pair(self, "");
	for (unsigned int i = 0; i < count; i++)
		tag_ops[i] = SEND(i % 2 ? self->from : self->to, i % 2 ? self->to : self->from,
				  .tag = i, .length = 260 * KIB + i * KIB, .memory = self->memory);
	for (unsigned int i = count; i--;)
		tag_ops[count + i] = RECEIVE(tag_ops[i]->peer, .tag = i,
					     .length = tag_ops[i]->length, .memory = self->memory);
	for (unsigned int i = 0; i < 2 * count; i++)
		ASSERT_EQ(0, outcome(tag_ops[i]));
}

TEST_F(rendezvous, a_busy_or_stopped_sender_is_not_needed_except_on_the_copy_path)
{
	open_pair(self, "");
	for (int stopped = 0; stopped < 2; stopped++) {
		struct tag_op *send = send_rts(self, LENGTH), *receive;

		(stopped ? node_stop : node_pause)(self->from);
		receive = take(self, LENGTH);
		if (self->path != MEMTUG_PATH_COPY)
			ASSERT_EQ(0, outcome(receive));
		tick_for(20);
		EXPECT_EQ(self->path == MEMTUG_PATH_COPY ? -EINPROGRESS : 0, receive->status);
		self->from->paused = false;
		node_continue(self->from);
		EXPECT_EQ(0, outcome(send));
		EXPECT_EQ(0, outcome(receive));
	}
}

/* A message that depended on a sender that has gone may be lost, but is never wrong. */
TEST_F(rendezvous, a_sender_that_goes_before_the_receive_leaves_an_error)
{
	open_pair(self, "");
	for (enum end_mode end_mode = END_BY_CLOSE; end_mode <= END_BY_EXEC; end_mode++) {
		int result;

		self->from = node_spawn(text("paths=%s", memtug_path_name(self->path)));
		node_tell(self->from, self->to, 300 * KIB, self->memory);
		send_rts(self, MIB);
		node_end_soon(self->from, end_mode);
		ASSERT_EQ(-ECONNRESET, failure_of(peer_of(self->to, self->from)));
		result = outcome(RECEIVE(self->to, .peer = self->from, .length = MIB));
		EXPECT_EQ(-ECONNRESET, result) TH_LOG("With end mode %d", end_mode);
		if (end_mode == END_BY_EXIT)
			node_reap(self->from);
		else if (end_mode != END_BY_CLOSE)
			node_kill(self->from);
	}
}

static void send_for_ever(struct node *node, void *arg)
{
	const struct tag_op *plan = arg;

	for (uint64_t serial = 1;; serial++)
		CHECK_EQ(0, outcome(SEND(node, plan->peer, .length = LENGTH, .immediate = serial,
					 .memory = plan->memory)));
}

TEST_F(rendezvous, a_sender_that_goes_in_mid_copy_gives_an_error_and_no_signal)
{
	struct tag_op *plan = shared(sizeof(*plan));
	uint64_t state = 3;

	open_pair(self, "");
	*plan = (struct tag_op){ .peer = self->to, .memory = self->memory };
	for (uint64_t round = scaled(8, 2); round; round--) {
		struct node *victim = node_spawn(text("paths=%s", memtug_path_name(self->path)));
		struct tag_op *receive;
		int result;

		node_post(victim, send_for_ever, plan);
		ASSERT_EQ(1, immediate_of(take(self, LENGTH)));
		WAIT_UNTIL(holds(self->to, 0, 0));
		receive = RECEIVE(self->to, .peer = victim, .length = LENGTH,
				  .memory = self->memory);
		for (uint64_t calls = random_next(&state) % 3; calls; calls--)
			MUST(memtug_endpoint_progress(self->to->endpoint));
		victim->may_die = true;
		SYS(kill(victim->pid, SIGKILL));
		result = outcome(receive);
		EXPECT_TRUE(!result || result == -ECONNRESET) TH_LOG("It gave %d", result);
		node_reap(victim);
		EXPECT_EQ(-ECONNRESET, failure_of(peer_of(self->to, victim)));
		EXPECT_EQ(0, memtug_peer_remove(peer_of(self->to, victim)));
	}
	node_tell(self->from, self->to, MIB, self->memory);
}

TEST_F(rendezvous, a_receiver_that_is_killed_ends_the_sends)
{
	struct tag_op *sends[2];

	open_pair(self, "");
	for (int i = 0; i < 2; i++)
		sends[i] = SEND(self->to, self->from, .length = LENGTH, .memory = self->memory);
	settle(self->to, self->from);
	self->to->paused = true;
	RECEIVE(self->from, .length = LENGTH, .memory = self->memory);
	node_kill(self->from);
	self->to->paused = false;
	EXPECT_TRUE(outcome(sends[0]) == 0 || outcome(sends[0]) == -ECONNRESET);
	EXPECT_EQ(-ECONNRESET, outcome(sends[1]));
}

FIXTURE(kernel)
{
	struct node *from, *to;
};

FIXTURE_VARIANT(kernel)
{
	struct route route;
};

ROUTE_VARIANT(kernel, device, MEMTUG_PATH_DEVICE, FROM_MALLOC, ROUTE_PLAIN);
ROUTE_VARIANT(kernel, cma, MEMTUG_PATH_CMA, FROM_MALLOC, ROUTE_PLAIN);

FIXTURE_SETUP(kernel)
{
	const char *settings;

	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
	settings = text("paths=%s,copy", memtug_path_name(variant->route.path));
	self->from = node_spawn(settings);
	self->to = node_open(settings);
}

CHECKED_TEARDOWN(kernel)

struct spoilt {
	struct node *peer;
	uint64_t at; /* of the bad page */
	int status;
};

static unsigned char *map_spoilt(uint64_t at, int protection)
{
	unsigned char *bytes = map_pages(2 * MIB, PROT_READ | PROT_WRITE);

	SYS(mprotect(bytes + at, page_size(), protection));
	return bytes;
}

static void send_spoilt(struct node *node, void *arg)
{
	struct spoilt *spoilt = arg;

	spoilt->status = memtug_tag_send_wait(peer_of(node, spoilt->peer), 0,
					      map_spoilt(spoilt->at, PROT_NONE), 2 * MIB, NULL,
					      PATIENCE_MS, NULL);
}

/* In the chunk that the receiver takes first, in the middle, and in the sender's first. */
#define for_each_bad_page(at) for (uint64_t at = 0; at < 2 * MIB; at += MIB - page_size())

TEST_F(kernel, a_bad_address_in_the_send_fails_that_message_alone)
{
	struct spoilt *spoilt = shared(sizeof(*spoilt));

	for_each_bad_page(at) {
		struct tag_op *receive = RECEIVE(self->to, .length = 2 * MIB);

		*spoilt = (struct spoilt){ .peer = self->to, .at = at };
		node_call(self->from, send_spoilt, spoilt);
		EXPECT_EQ(-EFAULT, spoilt->status) TH_LOG("At %ju", at);
		/* The module may refuse the buffer before any envelope has gone. */
		if (lingers(receive, self->from))
			CHECK_EQ(0, tag_op_cancel(receive));
		else
			CHECK_EQ(-EREMOTEIO, outcome(receive));
		EXPECT_EQ((int)variant->route.path,
			  node_tell(self->from, self->to, MIB, FROM_MALLOC));
	}
}

TEST_F(kernel, a_bad_address_in_the_receive_fails_that_receive_alone)
{
	for_each_bad_page(at) {
		struct tag_op *send = SEND(self->from, self->to, .length = 2 * MIB);

		EXPECT_EQ(-EFAULT, memtug_tag_receive_wait(self->to->endpoint, NULL, 0, 0,
							   map_spoilt(at, PROT_READ), 2 * MIB, NULL,
							   PATIENCE_MS, NULL))
		TH_LOG("At %ju", at);
		EXPECT_EQ(0, outcome(send)) TH_LOG("At %ju", at);
		EXPECT_EQ((int)variant->route.path,
			  node_tell(self->from, self->to, MIB, FROM_MALLOC));
	}
}

TEST_F(kernel, a_read_only_buffer_can_be_sent)
{
	struct tag_op *receive = RECEIVE(self->from, .length = MIB);

	EXPECT_EQ(0, memtug_tag_send_wait(peer_of(self->to, self->from), 0,
					  tag_op_payload(0, MIB, 0), MIB, NULL, PATIENCE_MS, NULL));
	EXPECT_EQ(0, outcome(receive));
	EXPECT_EQ(variant->route.path, receive->envelope.path);
}

PLAIN_FIXTURE(choice)

TEST_F(choice, messages_stay_right_while_the_library_tries_the_paths)
{
	struct node *from = node_spawn(""), *to = node_open("");

	for (uint64_t i = 0; i < scaled(200, 12); i++)
		node_tell(from, to, (256 * KIB << i % 4) + i, FROM_MALLOC);
	EXPECT_EQ(MEMTUG_PATH_MAPPED, node_tell(from, to, 100 * KIB, FROM_ALLOCATOR));
}

TEST_F(choice, a_pipeline_tries_both_kinds_of_store_for_its_buffer)
{
	struct node *from = node_spawn("paths=copy"), *to = node_open("paths=copy");

	for (uint64_t i = 0; i < 10; i++)
		EXPECT_EQ(MEMTUG_PATH_COPY, node_tell(from, to, MIB + i, FROM_MALLOC));
}

/* Whichever is faster here, the other gets its trials. */
static void expect_both_ways(uint64_t length, enum memory memory)
{
	struct node *from = node_spawn(""), *to = node_open("");

	for (int round = 0; round < 2; round++) {
		WAIT_WITH((void)0, node_tell(from, to, length, memory) != MEMTUG_PATH_COPY);
		WAIT_WITH((void)0, node_tell(from, to, length, memory) == MEMTUG_PATH_COPY);
	}
}

TEST_F(choice, private_memory_keeps_trying_both_ways)
{
	SKIP_IF(cma_skip_reason());
	expect_both_ways(256 * KIB, FROM_MALLOC);
}

TEST_F(choice, allocator_memory_keeps_trying_both_ways)
{
	expect_both_ways(40 * KIB, FROM_ALLOCATOR);
}

TEST_F(choice, an_endpoint_sends_to_itself)
{
	struct node *node = node_open("");

	for_each_size(size) {
		node_tell(node, node, size, FROM_MALLOC);
		node_tell(node, node, size, FROM_ALLOCATOR);
	}
}

TEST_F(choice, peers_with_no_path_or_threshold_in_common_still_talk)
{
	struct node *a = node_spawn("paths=cma single_copy_threshold=1K eager_threshold=1K");
	struct node *b = node_open("paths=copy single_copy_threshold=never eager_threshold=256K");

	for_each_size(size) {
		EXPECT_EQ(MEMTUG_PATH_COPY, node_tell(a, b, size, FROM_MALLOC));
		node_tell(b, a, size, FROM_MALLOC);
	}
}

TEST_F(choice, messages_arrive_when_cma_is_denied_before_or_after_start_up)
{
	SKIP_IF(cma_skip_reason());
	for (int late = 0; late < 2; late++) {
		struct node *from = node_spawn("paths=cma,copy"),
			    *other = node_spawn("paths=cma,copy");
		struct node *to = node_fork();

		if (!late)
			node_deny_cma(to);
		MUST(node_start(to, "paths=cma,copy"));
		EXPECT_EQ(late ? MEMTUG_PATH_CMA : MEMTUG_PATH_COPY,
			  node_tell(from, to, MIB, FROM_MALLOC));
		node_deny_cma(to);
		EXPECT_EQ(MEMTUG_PATH_COPY, node_tell(from, to, MIB, FROM_MALLOC));
		EXPECT_EQ(MEMTUG_PATH_CMA, node_tell(from, other, MIB, FROM_MALLOC));
		EXPECT_EQ(MEMTUG_PATH_CMA, node_tell(to, from, MIB, FROM_MALLOC));
	}
}

TEST_HARNESS_MAIN
