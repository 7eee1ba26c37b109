// SPDX-License-Identifier: GPL-2.0
/* Start-up and the handshake, on abstract sockets and in a directory. */
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "harness.h"
#include "trace.h"

FIXTURE(connect)
{
	const char *settings;
};

FIXTURE_VARIANT(connect)
{
	bool in_directory;
};

FIXTURE_VARIANT_ADD(connect, abstract){ false };
FIXTURE_VARIANT_ADD(connect, directory){ true };

FIXTURE_SETUP(connect)
{
	test_begin();
	self->settings = variant->in_directory ? text("socket_dir=%s", temporary_directory()) : "";
}

CHECKED_TEARDOWN(connect)

TEST_F(connect, what_was_sent_before_a_close_or_an_exit_arrives_though_nobody_had_looked)
{
	struct node *node = node_open(self->settings);

	for (int killed = 0; killed < 2; killed++) {
		struct node *sender = node_spawn(self->settings);

		node_pause(node);
		node_send(sender, node, 1, 8);
		node_send(sender, node, 2, 40 * KIB);
		node_flush(sender);
		if (killed)
			node_kill(sender);
		else
			node_close(sender);
		node->paused = false;
		EXPECT_EQ(-ECONNRESET, failure_of(peer_of(node, sender)));
		EXPECT_EQ(3, stream_received(peer_of(node, sender)));
	}
}

TEST_F(connect, it_arrives_even_if_the_receiver_first_connects_to_the_closed_sender)
{
	for (int early = 0; early < 8; early++) {
		struct node *node = node_open(self->settings), *sender = node_open(self->settings);
		struct memtug_peer *peer = peer_of(node, sender);

		if (early % 2)
			stream_send(peer, 8);
		ASSERT_EQ(0, stream_try(peer_of(sender, node), 8));
		node_close(sender);
		stream_post(peer, 8, NULL, NULL);
		EXPECT_EQ(-ECONNRESET, failure_of(peer));
		EXPECT_EQ(1, node->received);
	}
}

/* Let one node deal with everything on its sockets while the other stands still. */
static void run_alone(struct node *node, struct node *other)
{
	other->paused = true;
	tick_for(12);
	other->paused = false;
}

/* Which connection is kept depends on the random addresses, hence the rounds. */
TEST_F(connect, both_sides_connecting_at_once_make_one_connection)
{
	long one_way = 0;

	for (int round = 0; round <= 12; round++) {
		long before = resources_count().descriptors;
		struct node *a = node_open(self->settings), *b = node_open(self->settings);

		node_send(a, b, 20, 100);
		if (round)
			node_send(b, a, 20, 100);
		if (round % 2)
			run_alone(b, a);
		node_deliver(a, b, 100 * KIB);
		node_deliver(b, a, 100 * KIB);
		one_way = one_way ?: resources_count().descriptors - before;
		WAIT_UNTIL(resources_count().descriptors - before == one_way);
		node_close(a);
		node_close(b);
	}
}

static void hide(struct node *node, void *arg)
{
	node_deny(node, SYS_ioctl, EPERM);
	SYS(prctl(PR_SET_DUMPABLE, 0));
}

TEST_F(connect, both_sides_connecting_at_once_may_ask_for_memory_at_once)
{
	drop_capabilities();
	for (int round = 0; round < 10; round++) {
		struct node *owner = node_fork(), *node = node_open(self->settings);
		struct memtug_remote *remote;
		struct target *target;
		void *pointer;
		int result;

		node_call(owner, hide, NULL);
		node_pause(owner);
		ASSERT_EQ(0, node_start(owner, self->settings));
		target = target_create(owner, FROM_ALLOCATOR, 100, READ_WRITE);
		remote = target_open(node, target);
		node_send(owner, node, 1, 8);
		WAIT_UNTIL(node->received);
		owner->paused = false;
		WAIT_UNTIL((result = memtug_remote_pointer(remote, &pointer)) != -EAGAIN);
		EXPECT_EQ(0, result);
		node_close(node);
		node_exit(owner);
	}
}

TEST_F(connect, two_jobs_and_a_successor_never_get_each_others_messages)
{
	struct node *a = node_spawn(self->settings), *b = node_open(self->settings);
	struct node *c = node_spawn(self->settings), *d = node_open(self->settings);
	struct blob old_address = a->address;
	struct memtug_peer *old;

	node_send(a, b, 100, 50);
	node_send(c, d, 200, 60);
	node_deliver(a, b, 8);
	node_deliver(c, d, 8);
	EXPECT_TRUE(b->received == 101 && d->received == 201);

	/* The successor has the same pid, descriptors and memory. */
	node_close(a);
	ASSERT_EQ(0, node_start(a, self->settings));
	ASSERT_EQ(0, memtug_peer_add(d->endpoint, old_address.bytes, old_address.size, &old));
	EXPECT_EQ(-ECONNREFUSED, stream_post(old, 8, NULL, NULL));
	node_deliver(d, a, 8);
	EXPECT_EQ(1, a->received);
}

struct scene {
	const char *settings;
	struct node *survivor;
	bool answers; /* the survivor connects, and the victim accepts */
	bool done;
};

/* A short life with no sleep in it, so that it takes about the same system calls each time. */
static void live(struct node *node, void *arg)
{
	struct scene *scene = arg;
	void *block;

	trace_me();
	MUST(node_start(node, scene->settings));
	if (!scene->answers)
		stream_send(peer_of(node, scene->survivor), 8);
	MUST(memtug_memory_alloc(node->endpoint, 1, NULL, &block));
	for (int i = 0; i < 100000 && !node->received && scene->answers; i++)
		MUST(memtug_endpoint_progress(node->endpoint));
	node_close(node);
	scene->done = true;
	pause();
}

/* Let the victim make @calls system calls while the survivor runs, and kill it. */
static void kill_after(struct scene *scene, unsigned int calls)
{
	struct node *victim = node_fork(), *survivor = scene->survivor;
	struct memtug_peer *peer = NULL;
	int result;

	node_post(victim, live, scene);
	trace_attach(victim);
	for (unsigned int stop = 0; stop < 2 * calls && !scene->done; stop++) {
		trace_step(victim);
		if (scene->answers && victim->address.size && !peer)
			stream_send(peer = peer_of(survivor, victim), 8);
		MUST(memtug_endpoint_progress(survivor->endpoint));
	}
	node_kill(victim);
	if (!victim->address.size)
		return;
	peer = peer_of(survivor, victim);
	memtug_peer_connect(peer, 0);
	result = failure_of(peer);
	CHECK(result == -ECONNRESET || result == -ECONNREFUSED);
	MUST(memtug_peer_remove(peer));
}

TEST_F(connect, a_process_killed_at_any_step_leaves_nothing_and_stops_no_later_start)
{
	struct node *survivor = node_open(self->settings);
	unsigned int stride = 100 / scaled(100, 20);
	struct resources before = resources_count();

	SKIP_IF(trace_prepare());
	for (int answers = 0; answers < 2; answers++) {
		struct scene *scene = shared(sizeof(*scene));

		*scene = (struct scene){ self->settings, survivor, answers, false };
		for (unsigned int calls = 1; !scene->done; calls += stride)
			kill_after(scene, calls);
	}
	tick_for(30);
	EXPECT_TRUE(resources_unchanged(&before));
	node_deliver(node_spawn(self->settings), survivor, 8);
	EXPECT_EQ(variant->in_directory ? 2 : 0, directory_entries(temporary_directory()));
}

PLAIN_FIXTURE(crowd)

struct ring {
	struct node *hub;
	struct node *next;
};

static void send_to_neighbour_and_hub(struct node *node, void *arg)
{
	struct ring *ring = arg;

	node_send(node, ring->next, 2, 2 * KIB);
	SEND(node, ring->hub, .length = 100, .flags = MEMTUG_OP_SYNC);
	node_send(node, ring->hub, 2, 100);
}

TEST_F(crowd, three_hundred_ranks_talk_in_a_ring_and_to_one_hub)
{
	uint64_t count = scaled(300, 70);
	struct node **ranks = scratch(count * sizeof(*ranks)), *hub;
	struct ring *rings = shared(count * sizeof(*rings));

	set_limit(RLIMIT_NOFILE, 1024);
	for (uint64_t i = 0; i < count; i++)
		ranks[i] = node_spawn("");
	hub = node_open("");
	for (uint64_t i = 0; i < count; i++) {
		rings[i] = (struct ring){ hub, ranks[(i + 1) % count] };
		node_post(ranks[i], send_to_neighbour_and_hub, &rings[i]);
		node_send(hub, ranks[i], 20, 100);
	}
	WAIT_UNTIL(hub->received == 2 * count);
	for (uint64_t i = count; i--;)
		ASSERT_EQ(0, outcome(RECEIVE(hub, .peer = ranks[i], .length = 100)));
	for (uint64_t i = 0; i < count; i++)
		WAIT_UNTIL(ranks[i]->received == 22);
	EXPECT_EQ(0, hub->logged[MEMTUG_LOG_ERROR] + hub->logged[MEMTUG_LOG_WARNING]);
	for (uint64_t i = 0; i < count; i++) {
		node_wait(ranks[i]);
		node_kill(ranks[i]);
	}
	for (uint64_t i = 0; i < count; i++)
		CHECK_EQ(-ECONNRESET, failure_of(peer_of(hub, ranks[i])));
}

TEST_HARNESS_MAIN
