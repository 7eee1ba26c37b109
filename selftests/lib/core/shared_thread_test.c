// SPDX-License-Identifier: GPL-2.0
/*
 * Endpoints that several threads use. Peers are other processes, since ThreadSanitizer cannot see
 * that two mappings in one process are the same ring.
 */
#include <pthread.h>

#include "harness.h"

#define THREADS 4
#define ROOM (300 * KIB)

struct side {
	struct node *node, *other;
	void (*job)(struct side *side, unsigned int index);
	uint64_t rounds;
	unsigned int started;
	pthread_t threads[THREADS];
	struct target *target;
	struct memtug_peer *peers[THREADS];
	uint64_t count, sum;
};

FIXTURE(shared)
{
	struct side *local, *remote;
};

FIXTURE_VARIANT(shared)
{
	unsigned int flags;
	const char *settings;
};

FIXTURE_VARIANT_ADD(shared, plain){ MEMTUG_ENDPOINT_SHARED, "" };
FIXTURE_VARIANT_ADD(shared, sleepy){ MEMTUG_ENDPOINT_SHARED, "spin_us=0 paths=copy credits=2" };
FIXTURE_VARIANT_ADD(shared, with_a_thread){ MEMTUG_ENDPOINT_PROGRESS_THREAD, "" };

/* Only the workers make progress, so that no tick hides a thread that is left asleep. */
FIXTURE_SETUP(shared)
{
	struct node *child, *node;

	test_begin();
	child = node_with(node_fork(), variant->flags, variant->settings);
	node = node_with(node_local(), variant->flags, variant->settings);
	node->paused = true;
	self->local = shared(sizeof(*self->local));
	self->remote = shared(sizeof(*self->remote));
	*self->local = (struct side){ .node = node, .other = child };
	*self->remote = (struct side){ .node = child, .other = node };
}

CHECKED_TEARDOWN(shared)

static void *work(void *arg)
{
	struct side *side = arg;
	unsigned int index = INCREMENT(side->started) - 1;

	IDLE_UNTIL(LOAD(side->started) == THREADS);
	side->peers[index] = peer_of(side->node, side->other);
	side->job(side, index);
	return NULL;
}

static void run_side(struct node *node, void *arg)
{
	struct side *side = arg;

	for (int i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&side->threads[i], NULL, work, side));
	for (int i = 0; i < THREADS; i++)
		CHECK(!pthread_join(side->threads[i], NULL));
	for (int i = 1; i < THREADS; i++)
		CHECK(side->peers[i] == side->peers[0]);
	MUST(memtug_endpoint_flush(node->endpoint, PATIENCE_MS));
}

static void run_both(FIXTURE_DATA(shared) *self, void (*job)(struct side *, unsigned int),
		     uint64_t rounds)
{
	self->local->job = job;
	self->remote->job = job;
	self->local->rounds = rounds;
	self->remote->rounds = rounds;
	node_post(self->remote->node, run_side, self->remote);
	run_side(self->local->node, self->local);
	self->local->node->paused = false;
	node_wait(self->remote->node);
}

static uint64_t length_in(uint64_t round)
{
	static const uint64_t lengths[] = { 8, 0, 700, 8, 20 * KIB, 8, 70 * KIB, 8, ROOM };

	return lengths[round % ARRAY_SIZE(lengths)];
}

/* The first sends of the two sides are also their calls to each other. */
static void exchange(struct side *side, unsigned int index)
{
	struct memtug_peer *peer = side->peers[index];
	unsigned char *buffer = malloc(ROOM);
	struct memtug_request *request;

	for (uint64_t round = 0; round < side->rounds; round++) {
		uint64_t length = length_in(round + index);
		const void *payload = noise(round * THREADS + index);

		MUST(memtug_tag_send(peer, index, payload, length, NULL, &request));
		MUST(memtug_tag_receive_wait(side->node->endpoint, peer, index, 0, buffer, length,
					     NULL, PATIENCE_MS, NULL));
		CHECK(same(payload, buffer, length));
		MUST(memtug_request_wait(request, PATIENCE_MS));
		memtug_request_free(request);
	}
	free(buffer);
}

TEST_F(shared, four_threads_a_side_connect_at_once_and_exchange_in_order)
{
	long before = resources_count().descriptors;

	run_both(self, exchange, scaled(500, 30));
	EXPECT_EQ(0, self->local->node->logged[MEMTUG_LOG_ERROR]);
	EXPECT_LT(resources_count().descriptors - before, 2 * THREADS);
}

/* Half of the threads receive by claim. Each takes as many as it sends, whoever they were for. */
static void take_any(struct side *side, unsigned int index)
{
	struct memtug_endpoint *endpoint = side->node->endpoint;
	struct memtug_envelope found = { .size = sizeof(found) };
	struct memtug_op op = { .size = sizeof(op), .envelope = &found };
	unsigned char *buffer = malloc(ROOM);
	struct memtug_request *request;
	struct memtug_claim *claim;

	for (uint64_t tag = index; tag < side->rounds * THREADS; tag += THREADS) {
		MUST(memtug_tag_send(side->peers[index], tag, noise(tag), length_in(tag), NULL,
				     NULL));
		if (index % 2) {
			MUST(memtug_tag_probe(endpoint, NULL, 0, ANY_TAG, NULL, PATIENCE_MS,
					      &claim));
			MUST(memtug_claim_receive(claim, buffer, ROOM, &op, &request));
		} else {
			MUST(memtug_tag_receive(endpoint, NULL, 0, ANY_TAG, buffer, ROOM, &op,
						&request));
		}
		MUST(memtug_request_wait(request, PATIENCE_MS));
		memtug_request_free(request);
		CHECK(same(noise(found.tag), buffer, length_in(found.tag)));
		__atomic_fetch_add(&side->sum, random_next(&found.tag), __ATOMIC_RELAXED);
	}
	free(buffer);
}

TEST_F(shared, each_message_goes_to_one_of_the_threads_that_want_any)
{
	uint64_t sum = 0;

	run_both(self, take_any, scaled(300, 20));
	for (uint64_t tag = 0; tag < self->local->rounds * THREADS; tag++)
		sum += random_next(&(uint64_t){ tag });
	EXPECT_EQ(sum, self->local->sum);
	EXPECT_EQ(sum, self->remote->sum);
}

/* No lock and no atomic: handlers and callbacks run one at a time. */
static void count_message(struct memtug_peer *peer, const void *data, uint64_t length, void *side)
{
	CHECK(same(noise(length), data, length));
	((struct side *)side)->sum++;
	INCREMENT(((struct side *)side)->count);
}

static void count_end(int status, void *side)
{
	CHECK_EQ(0, status);
	((struct side *)side)->sum++;
}

static void use_own_memory(struct memtug_endpoint *endpoint)
{
	struct memtug_region *region;
	void *block;

	MUST(memtug_memory_alloc(endpoint, 100, NULL, &block));
	MUST(memtug_region_register(endpoint, block, 100, READ_WRITE, &region));
	key_of(region);
	memtug_region_deregister(region);
	MUST(memtug_memory_free(endpoint, block));
}

static void use_a_remote(struct side *side, unsigned int index, uint64_t round)
{
	struct memtug_remote *remote = target_open(side->node, side->target);
	struct memtug_update update = { target_word(side->target), 1, 0, 0, 8 };
	struct memtug_op op = { .size = sizeof(op), .done = count_end, .arg = side };
	unsigned char seen[KIB];

	MUST(memtug_counter_create(side->node->endpoint, &op.counter));
	MUST(memtug_atomic(remote, &update, NULL, &op, NULL));
	MUST(memtug_put(remote, KIB + index * KIB, noise(round), KIB, &op, NULL));
	MUST(memtug_peer_fence(side->peers[index]));
	MUST(memtug_get(remote, KIB + index * KIB, seen, KIB, &op, NULL));
	MUST(memtug_remote_path(remote, MEMTUG_ACCESS_READ));
	MUST(memtug_remote_atomic_path(remote));
	memtug_remote_close(remote);
	MUST(memtug_counter_wait(op.counter, 3, PATIENCE_MS));
	memtug_counter_destroy(op.counter);
	CHECK(same(noise(round), seen, KIB));
}

static void call_everything(struct side *side, unsigned int index)
{
	struct memtug_endpoint *endpoint = side->node->endpoint;
	struct memtug_peer *peer = side->peers[index];
	struct memtug_request *request;
	uint64_t count;

	for (uint64_t round = 0; round < side->rounds; round++) {
		uint64_t length = length_in(round + index);

		MUST(memtug_am_set_handler(endpoint, 0, count_message, side));
		MUST(memtug_tag_receive(endpoint, peer, 0, 0, NULL, 0, NULL, &request));
		MUST(memtug_am_send(peer, 0, noise(length), length, NULL, NULL));
		use_own_memory(endpoint);
		use_a_remote(side, index, round);
		CHECK_EQ(-EINPROGRESS, memtug_request_status(request));
		MUST(memtug_request_cancel(request));
		memtug_request_free(request);
		MUST(memtug_endpoint_progress(endpoint));
		MUST(memtug_peer_status(peer));
		peer_info(peer);
	}
	MUST(memtug_peer_flush(peer, PATIENCE_MS));
	for (count = 0; count < side->rounds * THREADS;)
		MUST(memtug_word_wait(endpoint, &side->count, 8, &count, PATIENCE_MS));
}

TEST_F(shared, four_threads_make_every_kind_of_call)
{
	self->local->target = target_create(self->remote->node, FROM_MALLOC, 8 * KIB, READ_WRITE);
	self->remote->target = target_create(self->local->node, FROM_ALLOCATOR, 8 * KIB,
					     READ_WRITE);
	run_both(self, call_everything, scaled(100, 10));
	EXPECT_EQ(4 * THREADS * self->local->rounds, self->local->sum);
	EXPECT_EQ(4 * THREADS * self->remote->rounds, self->remote->sum);
}

TEST_HARNESS_MAIN
