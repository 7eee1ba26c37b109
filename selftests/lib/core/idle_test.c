// SPDX-License-Identifier: GPL-2.0
/* A process that waits takes no CPU. These tests count its own CPU time and wake-ups. */
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>

#include "harness.h"

#define WARM_UP_MS 20
#define IDLE_MS 300
#define RANKS 8

struct rest {
	struct node *node, *other;
	struct memtug_peer *peer;
	struct memtug_request *request;
	struct memtug_counter *counter;
	int timeout_ms;
	long wakes_max;
};

typedef void wait_fn(struct rest *rest);

static long wakes(void)
{
	struct rusage usage;

	SYS(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_nvcsw;
}

/*
 * Whether waiting takes under 5% of a core, and is not a series of naps. A short wait comes first,
 * which finishes earlier traffic and pays for page faults and an emulator's translation.
 */
static bool rests(struct rest *rest, wait_fn *wait)
{
	int64_t cpu;
	long woken;

	rest->timeout_ms = WARM_UP_MS;
	wait(rest);
	rest->timeout_ms = IDLE_MS;
	cpu = cpu_us();
	woken = wakes();
	wait(rest);
	cpu = cpu_us() - cpu;
	woken = wakes() - woken;
	if (cpu < 1000 * IDLE_MS / 20 && woken <= (rest->wakes_max ?: 4))
		return true;
	fprintf(stderr, "# %jd us of CPU and %ld wake-ups\n", cpu, woken);
	return false;
}

FIXTURE(loop)
{
	struct rest *rest;
};

SLEEP_VARIANTS(loop);

FIXTURE_SETUP(loop)
{
	test_begin();
	SKIP_IF(sleep_mode_skip_reason(&variant->sleep_mode));
	self->rest = shared(sizeof(*self->rest));
	self->rest->other = node_open("");
	self->rest->node = sleeper_spawn(&variant->sleep_mode, "", self->rest->other);
}

CHECKED_TEARDOWN(loop)

static void run_loop(struct rest *rest)
{
	for (int64_t end = now_ms() + rest->timeout_ms, left; (left = end - now_ms()) > 0;)
		sleep_once(rest->node, (int)left);
}

static void check_loop(struct node *node, void *rest)
{
	CHECK(rests(rest, run_loop));
}

TEST_F(loop, takes_no_cpu_after_traffic_a_death_or_a_message_with_no_handler)
{
	struct rest *rest = self->rest;
	struct node *victim = node_spawn("");

	stream_promote(rest->other, rest->node);
	settle(victim, rest->node);
	node_kill(victim);
	MUST(memtug_am_send(peer_of(rest->other, rest->node), 0, NULL, 0, NULL, NULL));
	node_send(rest->other, rest->node, 5, 8);
	node_call(rest->node, check_loop, rest);
	node_call(rest->node, sleeper_rise, NULL);
}

FIXTURE(idle)
{
	struct rest rest;
};

FIXTURE_SETUP(idle)
{
	test_begin();
	self->rest.other = node_spawn("paths=copy");
	self->rest.node = node_open("");
	self->rest.peer = connected(self->rest.node, self->rest.other);
}

CHECKED_TEARDOWN(idle)

static void wait_for_request(struct rest *rest)
{
	CHECK_EQ(-ETIMEDOUT, memtug_request_wait(rest->request, rest->timeout_ms));
}

static void wait_for_counter(struct rest *rest)
{
	CHECK_EQ(-ETIMEDOUT, memtug_counter_wait(rest->counter, 1, rest->timeout_ms));
}

static void wait_for_flush(struct rest *rest)
{
	CHECK_EQ(-ETIMEDOUT, memtug_endpoint_flush(rest->node->endpoint, rest->timeout_ms));
}

static void wait_for_message(struct rest *rest)
{
	CHECK_EQ(-ETIMEDOUT,
		 memtug_tag_probe(rest->node->endpoint, NULL, 9, 0, NULL, rest->timeout_ms, NULL));
}

static void wait_for_answer(struct rest *rest)
{
	CHECK_EQ(-ETIMEDOUT, memtug_peer_connect(rest->peer, rest->timeout_ms));
}

static void wait_for_word(struct rest *rest)
{
	uint64_t word = 0, value = 0;

	CHECK_EQ(-ETIMEDOUT,
		 memtug_word_wait(rest->node->endpoint, &word, 8, &value, rest->timeout_ms));
}

static void compute(struct rest *rest)
{
	usleep(1000 * rest->timeout_ms);
}

TEST_F(idle, every_wait_sleeps)
{
	struct rest *rest = &self->rest;

	ASSERT_EQ(0, memtug_counter_create(rest->node->endpoint, &rest->counter));
	EXPECT_TRUE(rests(rest, wait_for_counter));
	memtug_counter_destroy(rest->counter);
	EXPECT_TRUE(rests(rest, wait_for_message));
	rest->request = SEND(rest->node, rest->other, .length = MIB)->request;
	EXPECT_TRUE(rests(rest, wait_for_request));
	rest->wakes_max = IDLE_MS / 2;
	EXPECT_TRUE(rests(rest, wait_for_word));
}

TEST_F(idle, a_stopped_peer_keeps_nobody_awake)
{
	struct rest *rest = &self->rest;
	struct node *deaf = node_open("");

	SEND(rest->other, rest->node, .length = MIB);
	settle(rest->other, rest->node);
	node_stop(rest->other);
	rest->request = RECEIVE(rest->node, .length = MIB)->request;
	node_send(rest->node, rest->other, 100, 20 * KIB);
	EXPECT_TRUE(rests(rest, wait_for_flush));
	rest->peer = peer_of(rest->node, deaf);
	EXPECT_TRUE(rests(rest, wait_for_answer));
	node_kill(rest->other);
}

TEST_F(idle, the_progress_thread_sleeps)
{
	struct node *node = node_with(node_local(), MEMTUG_ENDPOINT_PROGRESS_THREAD, "");

	node_tell(node, self->rest.other, MIB, FROM_MALLOC);
	EXPECT_TRUE(rests(&self->rest, compute));
	self->rest.node = node;
	self->rest.wakes_max = 8;
	EXPECT_TRUE(rests(&self->rest, wait_for_message));
}

TEST_F(idle, a_hundred_stalled_peers_keep_nobody_awake)
{
	struct node *node = self->rest.node;

	for (int i = 0; i < 100; i++) {
		struct node *peer = node_open("max_peers=2 max_fragments=2 fast_box_count=0");

		MUST(memtug_am_send(connected(peer, node), 0, NULL, 0, NULL, NULL));
		node_send(node, peer, 100, 8);
		peer->paused = true;
	}
	EXPECT_TRUE(rests(&self->rest, wait_for_flush));
}

TEST_F(idle, a_setting_keeps_a_wait_awake)
{
	struct node *node = node_open("spin_us=forever");
	long before;

	EXPECT_EQ(-ETIMEDOUT, memtug_endpoint_wait(node->endpoint, WARM_UP_MS));
	before = wakes();
	EXPECT_EQ(-ETIMEDOUT, memtug_endpoint_wait(node->endpoint, 20));
	EXPECT_EQ(before, wakes());
}

TEST_F(idle, the_descriptor_may_be_asked_for_again_after_a_shortage)
{
	struct memtug_endpoint *endpoint = self->rest.node->endpoint;
	uint64_t plenty = set_limit(RLIMIT_NOFILE, 0);

	EXPECT_EQ(-EMFILE, memtug_endpoint_fd(endpoint));
	WAIT_UNTIL(memtug_endpoint_wait(endpoint, 2) == -ETIMEDOUT);
	set_limit(RLIMIT_NOFILE, plenty);
	EXPECT_LE(0, memtug_endpoint_fd(endpoint));
}

static bool is_readable(int fd)
{
	return SYS(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0));
}

TEST_F(idle, arming_refuses_while_there_is_work)
{
	struct node *node = self->rest.node;
	int fd = MUST(memtug_endpoint_fd(node->endpoint));
	struct tag_op *receive = RECEIVE(node, .tag = 1);

	EXPECT_EQ(fd, memtug_endpoint_fd(node->endpoint));
	EXPECT_EQ(FD_CLOEXEC, fcntl(fd, F_GETFD));
	WAIT_UNTIL(!memtug_endpoint_arm(node->endpoint) && !is_readable(fd));

	node->paused = true;
	MUST(memtug_endpoint_progress(node->endpoint));
	node_send(self->rest.other, node, 1, 8);
	EXPECT_TRUE(memtug_endpoint_arm(node->endpoint) == -EAGAIN || is_readable(fd));
	node->paused = false;
	WAIT_UNTIL(node->received);

	ASSERT_EQ(0, tag_op_cancel(receive));
	EXPECT_TRUE(memtug_endpoint_arm(node->endpoint) == -EAGAIN || is_readable(fd));
}

PLAIN_FIXTURE(crowd)

struct token_ring {
	struct node *ranks[RANKS];
	uint64_t laps;
	int64_t cpu;
};

static void pass_the_token(struct node *node, void *arg)
{
	struct token_ring *token_ring = arg;
	unsigned int rank = 0;
	int64_t start = cpu_us();

	while (token_ring->ranks[rank] != node)
		rank++;
	for (uint64_t lap = 0; lap < token_ring->laps + !rank; lap++) {
		if (lap || rank)
			MUST(memtug_tag_receive_wait(node->endpoint, NULL, 0, 0, NULL, 0, NULL,
						     PATIENCE_MS, NULL));
		for (int other = 1; other < RANKS && !rank && lap == token_ring->laps / 2; other++)
			IDLE_UNTIL(is_asleep(token_ring->ranks[other]->pid));
		if (lap < token_ring->laps)
			MUST(memtug_tag_send_wait(peer_of(node,
							  token_ring->ranks[(rank + 1) % RANKS]),
						  0, NULL, 0, NULL, PATIENCE_MS, NULL));
	}
	__atomic_fetch_add(&token_ring->cpu, cpu_us() - start, __ATOMIC_RELAXED);
}

/*
 * Half-way, the first rank holds the token until the others sleep. A rank that spun through its time
 * slice would take a millisecond or more a hop.
 */
TEST_F(crowd, eight_ranks_on_one_core_sleep_instead_of_spinning)
{
	struct token_ring *token_ring = shared(sizeof(*token_ring));

	use_one_cpu();
	token_ring->laps = 400;
	for (int rank = 0; rank < RANKS; rank++)
		token_ring->ranks[rank] = node_spawn("");
	for (int rank = 0; rank < RANKS; rank++)
		node_post(token_ring->ranks[rank], pass_the_token, token_ring);
	for (int rank = 0; rank < RANKS; rank++)
		node_wait(token_ring->ranks[rank]);
	EXPECT_LT(token_ring->cpu / (int64_t)(token_ring->laps * RANKS), 400);
}

TEST_HARNESS_MAIN
