// SPDX-License-Identifier: GPL-2.0
/*
 * Nothing that a sleeper waits for leaves it asleep.
 *
 * The library's timers would hide a lost wake-up, and no time limit can tell one on a busy machine.
 * But the kernel marks a task as running before the call that wakes it returns. So these tests wait
 * until the sleeper is asleep, cause an event, and look at the sleeper's state straight after.
 */

#include "harness.h"

/* A timer can hide a loss, and a look can come in the instant in which a task only seems asleep. */
#define ROUSED_ENOUGH 2
#define OVERSLEPT_MAX 1

struct setup {
	struct node *sleeper, *waker;
	struct memtug_peer *peer; /* of the sleeper, at the waker */
	struct node *third;
	struct target *target;
	struct memtug_remote *remote;
	uint64_t word; /* if not 0, the sleeper waits for the target's word at this offset */
	bool dozing;
};

typedef void act_fn(struct setup *setup);

FIXTURE(wake)
{
	struct setup *setup;
};

SLEEP_VARIANTS(wake);

static struct setup *start_sleeper(const struct sleep_mode *sleep_mode)
{
	struct setup *setup = shared(sizeof(*setup));

	setup->waker = node_open("");
	setup->sleeper = sleeper_spawn(sleep_mode, "spin_us=0", setup->waker);
	setup->peer = peer_of(setup->waker, setup->sleeper);
	return setup;
}

FIXTURE_SETUP(wake)
{
	test_begin();
	SKIP_IF(sleep_mode_skip_reason(&variant->sleep_mode));
	self->setup = start_sleeper(&variant->sleep_mode);
}

CHECKED_TEARDOWN(wake)

static void doze(struct node *node, void *arg)
{
	struct setup *setup = arg;
	uint64_t *word = setup->word ? (uint64_t *)(setup->target->bytes + setup->word) : NULL;
	uint64_t value = word ? *word : 0;

	while (MUST(memtug_endpoint_progress(node->endpoint)))
		continue;
	STORE(setup->dozing, true);
	if (word)
		MUST(memtug_word_wait(node->endpoint, word, 8, &value, PATIENCE_MS));
	else
		sleep_once(node, PATIENCE_MS);
	STORE(setup->dozing, false);
}

static bool put_to_sleep(struct setup *setup)
{
	struct node *sleeper = setup->sleeper;

	if (LOAD(sleeper->finished) == sleeper->posted)
		node_post(sleeper, doze, setup);
	return LOAD(setup->dozing) && is_asleep(sleeper->pid) && LOAD(setup->dozing);
}

/* Between its naps the sleeper makes progress, so that each round starts with nothing to do. */
static bool rouses(struct setup *setup, act_fn *prepare, act_fn *cause)
{
	unsigned int roused = 0;

	for (unsigned int round = 0; roused < ROUSED_ENOUGH; round++) {
		if (round - roused > OVERSLEPT_MAX)
			return false;
		settle(setup->waker, setup->sleeper);
		setup->waker->paused = true;
		if (prepare)
			prepare(setup);
		IDLE_UNTIL(put_to_sleep(setup));
		cause(setup);
		roused += !is_asleep(setup->sleeper->pid) || !LOAD(setup->dozing);
		setup->waker->paused = false;
		node_wait(setup->sleeper);
	}
	return true;
}

static void send_one(struct setup *setup)
{
	MUST(stream_try(setup->peer, 8));
}

static void send_a_fragment(struct setup *setup)
{
	MUST(memtug_tag_send(setup->peer, 1, noise(0), 20 * KIB, NULL, NULL));
}

static void promote(struct setup *setup)
{
	setup->waker->paused = false;
	stream_promote(setup->waker, setup->sleeper);
	setup->waker->paused = true;
}

static void overfill(struct node *node, void *waker)
{
	stream_fill(peer_of(node, waker), 8);
	node_send(node, waker, 3000, 8);
}

static void queue_sends(struct setup *setup)
{
	node_call(setup->sleeper, overfill, setup->waker);
}

static void make_progress(struct setup *setup)
{
	for (int i = 0; i < 100; i++)
		MUST(memtug_endpoint_progress(setup->waker->endpoint));
}

static void send_synchronously(struct setup *setup)
{
	SEND(setup->sleeper, setup->waker, .flags = MEMTUG_OP_SYNC);
}

static void receive_it(struct setup *setup)
{
	RECEIVE(setup->waker, .length = 8);
	make_progress(setup);
}

static void open_a_third(struct setup *setup)
{
	setup->third = node_open("");
	setup->third->paused = true;
}

static void call_as_a_stranger(struct setup *setup)
{
	stream_send(peer_of(setup->third, setup->sleeper), 8);
}

static void connect_a_child(struct setup *setup)
{
	setup->third = node_spawn("");
	settle(setup->third, setup->sleeper);
}

/* It has not read the sleeper's answer, so it cannot see that the sleeper sleeps. */
static void let_a_stranger_call(struct setup *setup)
{
	uint64_t before = setup->sleeper->received;

	open_a_third(setup);
	call_as_a_stranger(setup);
	WAIT_UNTIL(setup->sleeper->received > before);
}

static void call_a_deaf_child(struct setup *setup)
{
	setup->third = node_spawn("");
	node_pause(setup->third);
	SEND(setup->sleeper, setup->third, .flags = MEMTUG_OP_SYNC);
}

static void kill_it(struct setup *setup)
{
	node_kill(setup->third);
}

static void close_it(struct setup *setup)
{
	node_close(setup->third);
}

TEST_F(wake, by_a_message_credit_an_answer_or_a_call)
{
	struct setup *setup = self->setup;

	EXPECT_TRUE(rouses(setup, NULL, send_one));
	EXPECT_TRUE(rouses(setup, NULL, send_a_fragment));
	EXPECT_TRUE(rouses(setup, promote, send_one));
	EXPECT_TRUE(rouses(setup, queue_sends, make_progress));
	EXPECT_TRUE(rouses(setup, send_synchronously, receive_it));
	EXPECT_TRUE(rouses(setup, open_a_third, call_as_a_stranger));
	EXPECT_TRUE(rouses(setup, let_a_stranger_call, call_as_a_stranger));
	node_call(setup->sleeper, sleeper_rise, NULL);
}

TEST_F(wake, by_a_peers_end)
{
	struct setup *setup = self->setup;

	EXPECT_TRUE(rouses(setup, connect_a_child, kill_it));
	EXPECT_TRUE(rouses(setup, call_a_deaf_child, kill_it));
	EXPECT_TRUE(rouses(setup, connect_a_child, close_it));
	node_call(setup->sleeper, sleeper_rise, NULL);
}

struct sleeper_state {
	uint64_t before, count, seen;
};

static void sleep_between_messages(struct node *node, void *arg)
{
	struct sleeper_state *sleeper_state = arg;

	while (sleeper_state->seen < sleeper_state->count) {
		sleep_once(node, PATIENCE_MS);
		STORE(sleeper_state->seen, node->received - sleeper_state->before);
	}
	sleeper_rise(node, NULL);
}

/* Whether the sleeper is in one and the same sleep for long enough that it cannot be in passing. */
static bool overslept(const struct setup *setup, const struct sleeper_state *sleeper_state,
		      uint64_t sent)
{
	for (int look = 0; look < 5; look++) {
		if (!is_asleep(setup->sleeper->pid) || LOAD(sleeper_state->seen) == sent)
			return false;
		usleep(1000);
	}
	return true;
}

/* The gaps are about as long as falling asleep takes, so that messages meet every step of it. */
TEST_F(wake, by_messages_at_random_gaps)
{
	struct setup *setup = self->setup;
	struct sleeper_state *sleeper_state = shared(sizeof(*sleeper_state));
	uint64_t state = 1, lost = 0;
	int64_t enough = now_ms() + 500;

	node_deliver(setup->waker, setup->sleeper, 8);
	sleeper_state->before = setup->sleeper->received;
	sleeper_state->count = scaled(10000, 300);
	node_post(setup->sleeper, sleep_between_messages, sleeper_state);
	for (uint64_t sent = 1; sent <= sleeper_state->count; sent++) {
		int64_t soon;

		if (now_ms() > enough)
			sleeper_state->count = sent;
		for (volatile uint64_t gap = random_next(&state) % (64 << sent % 8); gap;)
			gap--;
		stream_send(setup->peer, 8);
		MUST(memtug_peer_flush(setup->peer, PATIENCE_MS));
		for (soon = now_us() + 200; LOAD(sleeper_state->seen) < sent && now_us() < soon;)
			continue;
		if (LOAD(sleeper_state->seen) < sent)
			lost += overslept(setup, sleeper_state, sent);
		WAIT_UNTIL(LOAD(sleeper_state->seen) == sent);
	}
	EXPECT_EQ(0, lost);
}

FIXTURE(word)
{
	struct setup *setup;
};

ROUTE_VARIANTS(word);

FIXTURE_SETUP(word)
{
	const struct sleep_mode sleep_mode = { .waiter_kind = SLEEP_IN_LIBRARY };
	struct setup *setup;

	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
	setup = start_sleeper(&sleep_mode);
	setup->waker = node_open(text("paths=%s", memtug_path_name(variant->route.path)));
	setup->target = target_create(setup->sleeper, variant->route.memory, KIB, READ_WRITE);
	setup->remote = target_open(setup->waker, setup->target);
	setup->word = target_word(setup->target) + 8;
	self->setup = setup;
}

CHECKED_TEARDOWN(word)

static void add_one(struct setup *setup)
{
	struct memtug_update update = { setup->word, 1, 0, MEMTUG_ATOMIC_ADD, 8 };

	MUST(memtug_atomic(setup->remote, &update, NULL, NULL, NULL));
}

static void put_and_notify(struct setup *setup)
{
	struct memtug_update update = { setup->word, 1, 0, MEMTUG_ATOMIC_ADD, 8 };

	MUST(memtug_put_notify(setup->remote, 100, noise(0), 100, setup->remote, &update, NULL,
			       NULL));
	MUST(memtug_endpoint_flush(setup->waker->endpoint, PATIENCE_MS));
}

TEST_F(word, an_atomic_or_a_notification_wakes_its_waiter)
{
	EXPECT_TRUE(rouses(self->setup, NULL, add_one));
	EXPECT_TRUE(rouses(self->setup, NULL, put_and_notify));
}

TEST_HARNESS_MAIN
