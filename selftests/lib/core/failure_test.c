// SPDX-License-Identifier: GPL-2.0
/* Peers that die, exec or stop, and what the others see. */
#include <pthread.h>
#include <sys/syscall.h>

#include "harness.h"

#define LENGTH (2 * MIB)

FIXTURE(death)
{
	struct ends ends;
	struct target *target;
	struct memtug_remote *remote;
};

ROUTE_VARIANTS(death);
MODULE_ROUTE_VARIANTS(death);

FIXTURE_SETUP(death)
{
	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
	ends_open(&self->ends, &variant->route);
	self->target = target_create(self->ends.owner, variant->route.memory, LENGTH, READ_WRITE);
	self->remote = ends_reach(&self->ends, self->target);
}

CHECKED_TEARDOWN(death)

/* Get until that fails. No get may claim success for data that is not the owner's. */
static int get_until_failure(FIXTURE_DATA(death) *self)
{
	int result;

	WAIT_UNTIL((result = target_get(self->remote, self->target, 0, LENGTH)));
	return result;
}

TEST_F(death, while_its_memory_is_copied_is_an_error_and_no_signal)
{
	struct node *third = node_open("");
	int result;

	connected(self->ends.initiator, third);
	node_end_soon(self->ends.owner, END_BY_SIGKILL);
	result = get_until_failure(self);
	EXPECT_TRUE(result == -ESTALE || result == -ECONNRESET);
	EXPECT_EQ(SIGKILL, node_reap(self->ends.owner));
	EXPECT_EQ(-ECONNRESET, failure_of(self->ends.peer));
	EXPECT_EQ(-ECONNRESET, target_put(self->remote, self->target, 0, LENGTH));
	node_deliver(self->ends.initiator, third, 100 * KIB);
}

/* The promise is 100 ms from the kernel's report, so no scheduling delay can fail this. */
TEST_F(death, is_an_error_on_the_first_operation_100_ms_later)
{
	int result;

	ASSERT_EQ(0, target_get(self->remote, self->target, 0, 8));
	node_kill(self->ends.owner);
	usleep(100000);
	result = memtug_put(self->remote, 0, noise(1), 8, NULL, NULL) ?:
			 memtug_peer_flush(self->ends.peer, 0);
	EXPECT_TRUE(result == -ESTALE || result == -ECONNRESET) TH_LOG("It gave %d", result);
}

TEST_F(death, by_exec_stops_transfers_into_the_new_program)
{
	int result;

	node_end_soon(self->ends.owner, END_BY_EXEC);
	result = get_until_failure(self);
	EXPECT_TRUE(result == -ESTALE || result == -ECONNRESET) TH_LOG("It gave %d", result);
	EXPECT_EQ(-ECONNRESET, failure_of(self->ends.peer));
	node_kill(self->ends.owner);
}

static void get_for_ever(struct node *node, void *target)
{
	struct memtug_remote *remote = target_open(node, target);

	for (;;) {
		MUST(target_get(remote, target, 0, LENGTH));
		tick();
	}
}

TEST_F(death, of_the_initiator_leaves_the_owner_free_to_withdraw)
{
	struct node *victim = node_spawn(text("paths=%s", memtug_path_name(variant->route.path)));
	struct node *owner = node_open("");
	struct target *target = target_create(owner, variant->route.memory, LENGTH, READ_WRITE);

	node_post(victim, get_for_ever, target);
	WAIT_UNTIL(peer_info(peer_of(owner, victim)).flags & MEMTUG_PEER_CONNECTED);
	tick_for(10);
	node_kill(victim);
	target_deregister(target);
	EXPECT_EQ(-ECONNRESET, failure_of(peer_of(owner, victim)));
	EXPECT_TRUE(target_intact(target));
}

PLAIN_FIXTURE(failure)

struct flood {
	struct node *to;
	uint64_t length;
	uint64_t completed;
};

static void flood_for_ever(struct node *node, void *arg)
{
	struct flood *flood = arg;
	struct memtug_peer *peer = peer_of(node, flood->to);
	struct memtug_request *request;

	for (;;) {
		MUST(stream_post(peer, flood->length, NULL, &request));
		MUST(finish(request));
		flood->completed++;
	}
}

static struct flood *start_flood(struct node *from, struct node *to, uint64_t length)
{
	struct flood *flood = shared(sizeof(*flood));

	*flood = (struct flood){ .to = to, .length = length };
	node_post(from, flood_for_ever, flood);
	return flood;
}

TEST_F(failure, a_peer_killed_while_sending_loses_no_completed_send_and_harms_no_other)
{
	static const uint64_t lengths[] = { 8, 700, 20 * KIB, 300 * KIB, 2 * MIB };
	struct node *node = node_open(""), *other = node_spawn("");
	uint64_t state = 5;

	for (uint64_t round = 0; round < scaled(30, 5); round++) {
		struct node *victim = node_spawn("single_copy_threshold=1M");
		struct flood *flood = start_flood(victim, node, lengths[round % 5]);
		struct memtug_peer *peer = peer_of(node, victim);
		uint64_t enough = 1 + random_next(&state) % (flood->length < KIB ? 500 : 4);

		WAIT_UNTIL(stream_received(peer) >= enough);
		node_kill(victim);
		EXPECT_EQ(-ECONNRESET, failure_of(peer));
		EXPECT_GE(stream_received(peer), flood->completed);
		EXPECT_LE(stream_received(peer), flood->completed + 1);
		EXPECT_EQ(0, memtug_peer_remove(peer));
		node_deliver(other, node, 8);
	}
}

TEST_F(failure, every_queued_send_ends_when_the_receiver_dies)
{
	struct node *victim = node_spawn(""), *node = node_open("max_fragments=4");
	struct memtug_peer *peer = connected(node, victim);
	struct memtug_op op = { .size = sizeof(op) };
	uint64_t failed;

	ASSERT_EQ(0, memtug_counter_create(node->endpoint, &op.counter));
	node_pause(victim);
	for (uint64_t i = 0; i < 100; i++)
		MUST(stream_post(peer, i % 2 ? NOISE_MAX : MIB, &op, NULL));
	stream_send(peer, 8);
	node_kill(victim);
	EXPECT_EQ(-ECONNRESET, memtug_counter_wait(op.counter, 100, MEMTUG_FOREVER));
	memtug_counter_read(op.counter, NULL, &failed);
	EXPECT_EQ(100, failed);
	EXPECT_EQ(-ECONNRESET, memtug_endpoint_flush(node->endpoint, MEMTUG_FOREVER));
	EXPECT_EQ(4, stream_fill(connected(node, node_open("")), 32 * KIB));
	memtug_counter_destroy(op.counter);
}

TEST_F(failure, one_progress_call_100_ms_after_a_death_sees_it)
{
	struct node *victim = node_spawn(""), *node = node_open("");
	struct memtug_peer *peer = connected(node, victim);

	for (int i = 0; i < 10000; i++)
		MUST(memtug_endpoint_progress(node->endpoint));
	node_kill(victim);
	usleep(100000);
	MUST(memtug_endpoint_progress(node->endpoint));
	EXPECT_EQ(-ECONNRESET, memtug_peer_status(peer));
}

TEST_F(failure, sending_and_flushing_alone_find_a_death_100_ms_later)
{
	for (int fast = 0; fast < 2; fast++) {
		struct node *victim = node_spawn(""), *node = node_open("");
		struct memtug_peer *peer = connected(node, victim);

		if (fast)
			stream_promote(node, victim);
		node_kill(victim);
		usleep(100000);
		/* A fast box is written without a look at the clock. */
		if (fast && !stream_post(peer, 8, NULL, NULL))
			memtug_peer_flush(peer, 0);
		EXPECT_EQ(-ECONNRESET, stream_post(peer, 8, NULL, NULL));
	}
}

static void *make_progress_for_ever(void *unused)
{
	for (;;)
		tick();
	return NULL;
}

static void leave_it_to_a_thread(struct node *node, void *arg)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, make_progress_for_ever, NULL));
	syscall(SYS_exit, 0);
}

TEST_F(failure, a_peer_whose_first_thread_has_exited_is_not_dead)
{
	struct node *owner = node_spawn(""), *node = node_open("");
	struct target *private = target_create(owner, FROM_MALLOC, LENGTH, READ_WRITE);
	struct target *shareable = target_create(owner, FROM_ALLOCATOR, LENGTH, READ_WRITE);

	node_post(owner, leave_it_to_a_thread, NULL);
	WAIT_UNTIL(access(text("/proc/%d/exe", owner->pid), F_OK));
	EXPECT_EQ(0, target_get(target_open(node, private), private, 0, LENGTH));
	EXPECT_EQ(0, target_get(target_open(node, shareable), shareable, 0, LENGTH));
	node_kill(owner);
	EXPECT_EQ(-ECONNRESET, failure_of(peer_of(node, owner)));
}

TEST_F(failure, a_peer_that_dies_before_it_has_answered_is_noticed)
{
	struct node *victim = node_spawn(""), *node = node_open("");
	struct memtug_request *request;

	node_pause(victim);
	ASSERT_EQ(0, stream_post(peer_of(node, victim), MIB, NULL, &request));
	node_kill(victim);
	EXPECT_EQ(-ECONNRESET, finish(request));
}

TEST_F(failure, a_peer_stopped_in_mid_send_for_ten_seconds_is_not_dead)
{
	struct node *sleeper = node_spawn(""), *other = node_spawn(""), *node = node_open("");
	struct flood *flood = start_flood(sleeper, node, MIB);
	struct memtug_peer *peer = peer_of(node, sleeper);
	struct tag_op *send, *receive;
	uint64_t before;

	WAIT_UNTIL(node->received >= 3);
	send = SEND(node, sleeper, .flags = MEMTUG_OP_SYNC);
	receive = RECEIVE(node, .peer = sleeper);
	node_stop(sleeper);
	before = flood->completed;
	node_send(node, sleeper, 100, 20 * KIB);
	for (int64_t end = now_ms() + (int64_t)scaled(10000, 1000); now_ms() < end; tick_for(200)) {
		node_deliver(node, other, 100 * KIB);
		node_tell(other, node, MIB, FROM_MALLOC);
	}
	EXPECT_EQ(0, memtug_peer_status(peer));
	EXPECT_TRUE(send->status == -EINPROGRESS && receive->status == -EINPROGRESS);
	node_continue(sleeper);
	WAIT_UNTIL(stream_received(peer) > before + 3 && sleeper->received == 100);
	EXPECT_EQ(0, node->logged[MEMTUG_LOG_ERROR] + sleeper->logged[MEMTUG_LOG_ERROR]);
	node_kill(sleeper);
}

TEST_HARNESS_MAIN
