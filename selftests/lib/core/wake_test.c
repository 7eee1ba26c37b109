// SPDX-License-Identifier: GPL-2.0
/*
 * Nothing that a sleeper waits for leaves it asleep.
 *
 * The library's timers would hide a lost wake-up, and no time limit can tell one on a busy machine.
 * But the kernel marks a task as running before the call that wakes it returns. So these tests wait
 * until the sleeper is asleep, cause an event, and look at the sleeper's state straight after.
 */
#include <sys/syscall.h>

#include "harness.h"

/* A timer can hide a loss, and a look can come in the instant in which a task only seems asleep. */
#define ROUSED_ENOUGH 2
#define OVERSLEPT_MAX 1

struct night {
	struct node *sleeper, *waker;
	struct memtug_peer *peer; /* of the sleeper, at the waker */
	struct node *third;
	struct target *target;
	struct memtug_remote *remote;
	uint64_t word; /* if not 0, the sleeper waits for the target's word at this offset */
	bool dozing;
};

typedef void act_fn(struct night *night);

FIXTURE(wake)
{
	struct night *night;
};

HABIT_VARIANTS(wake);

static struct night *begin_night(const struct habit *habit)
{
	struct night *night = shared(sizeof(*night));

	night->waker = node_open("");
	night->sleeper = sleeper_spawn(habit, "spin_us=0", night->waker);
	night->peer = peer_of(night->waker, night->sleeper);
	return night;
}

FIXTURE_SETUP(wake)
{
	test_begin();
	SKIP_IF(habit_obstacle(&variant->habit));
	self->night = begin_night(&variant->habit);
}

CHECKED_TEARDOWN(wake)

static void doze(struct node *node, void *arg)
{
	struct night *night = arg;
	uint64_t *word = night->word ? (uint64_t *)(night->target->bytes + night->word) : NULL;
	uint64_t value = word ? *word : 0;

	while (MUST(memtug_endpoint_progress(node->endpoint)))
		continue;
	STORE(night->dozing, true);
	if (word)
		MUST(memtug_word_wait(node->endpoint, word, 8, &value, PATIENCE_MS));
	else
		sleep_once(node, PATIENCE_MS);
	STORE(night->dozing, false);
}

static bool put_to_sleep(struct night *night)
{
	struct node *sleeper = night->sleeper;

	if (LOAD(sleeper->finished) == sleeper->posted)
		node_post(sleeper, doze, night);
	return LOAD(night->dozing) && is_asleep(sleeper->pid) && LOAD(night->dozing);
}

/* Between its naps the sleeper makes progress, so that each round starts with nothing to do. */
static bool rouses(struct night *night, act_fn *prepare, act_fn *cause)
{
	unsigned int roused = 0;

	for (unsigned int round = 0; roused < ROUSED_ENOUGH; round++) {
		if (round - roused > OVERSLEPT_MAX)
			return false;
		settle(night->waker, night->sleeper);
		night->waker->paused = true;
		if (prepare)
			prepare(night);
		IDLE_UNTIL(put_to_sleep(night));
		cause(night);
		roused += !is_asleep(night->sleeper->pid) || !LOAD(night->dozing);
		night->waker->paused = false;
		node_wait(night->sleeper);
	}
	return true;
}

static void send_one(struct night *night)
{
	MUST(stream_try(night->peer, 8));
}

static void send_a_fragment(struct night *night)
{
	MUST(memtug_tag_send(night->peer, 1, noise(0), 20 * KIB, NULL, NULL));
}

static void promote(struct night *night)
{
	night->waker->paused = false;
	stream_promote(night->waker, night->sleeper);
	night->waker->paused = true;
}

static void overfill(struct node *node, void *waker)
{
	stream_fill(peer_of(node, waker), 8);
	node_send(node, waker, 3000, 8);
}

static void queue_sends(struct night *night)
{
	node_call(night->sleeper, overfill, night->waker);
}

static void make_progress(struct night *night)
{
	for (int i = 0; i < 100; i++)
		MUST(memtug_endpoint_progress(night->waker->endpoint));
}

static void send_synchronously(struct night *night)
{
	SEND(night->sleeper, night->waker, .flags = MEMTUG_OP_SYNC);
}

static void receive_it(struct night *night)
{
	RECEIVE(night->waker, .length = 8);
	make_progress(night);
}

static void open_a_third(struct night *night)
{
	night->third = node_open("");
	night->third->paused = true;
}

static void call_as_a_stranger(struct night *night)
{
	stream_send(peer_of(night->third, night->sleeper), 8);
}

static void connect_a_child(struct night *night)
{
	night->third = node_spawn("");
	settle(night->third, night->sleeper);
}

/* It has not read the sleeper's answer, so it cannot see that the sleeper sleeps. */
static void let_a_stranger_call(struct night *night)
{
	uint64_t before = night->sleeper->received;

	open_a_third(night);
	call_as_a_stranger(night);
	WAIT_UNTIL(night->sleeper->received > before);
}

static void call_a_deaf_child(struct night *night)
{
	night->third = node_spawn("");
	node_pause(night->third);
	SEND(night->sleeper, night->third, .flags = MEMTUG_OP_SYNC);
}

/* Behind the C library's back, so that the heir keeps the sockets open. */
static void leave_an_heir(struct node *node, void *arg)
{
	if (SYS(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)))
		return;
	IDLE_UNTIL(LOAD(node->pid) < 0 && !LOAD(((struct night *)arg)->dozing));
	_exit(EXIT_SUCCESS);
}

static void connect_a_parent(struct night *night)
{
	connect_a_child(night);
	node_call(night->third, leave_an_heir, night);
}

static void kill_it(struct night *night)
{
	node_kill(night->third);
}

static void close_it(struct night *night)
{
	node_close(night->third);
}

TEST_F(wake, by_a_message_credit_an_answer_or_a_call)
{
	struct night *night = self->night;

	EXPECT_TRUE(rouses(night, NULL, send_one));
	EXPECT_TRUE(rouses(night, NULL, send_a_fragment));
	EXPECT_TRUE(rouses(night, promote, send_one));
	EXPECT_TRUE(rouses(night, queue_sends, make_progress));
	EXPECT_TRUE(rouses(night, send_synchronously, receive_it));
	EXPECT_TRUE(rouses(night, open_a_third, call_as_a_stranger));
	EXPECT_TRUE(rouses(night, let_a_stranger_call, call_as_a_stranger));
	node_call(night->sleeper, sleeper_rise, NULL);
}

TEST_F(wake, by_a_peers_end)
{
	struct night *night = self->night;

	EXPECT_TRUE(rouses(night, connect_a_child, kill_it));
	EXPECT_TRUE(rouses(night, call_a_deaf_child, kill_it));
	EXPECT_TRUE(rouses(night, connect_a_parent, kill_it));
	EXPECT_TRUE(rouses(night, connect_a_child, close_it));
	node_call(night->sleeper, sleeper_rise, NULL);
}

struct vigil {
	uint64_t before, count, seen;
};

static void sleep_between_messages(struct node *node, void *arg)
{
	struct vigil *vigil = arg;

	while (vigil->seen < vigil->count) {
		sleep_once(node, PATIENCE_MS);
		STORE(vigil->seen, node->received - vigil->before);
	}
	sleeper_rise(node, NULL);
}

/* Whether the sleeper is in one and the same sleep for long enough that it cannot be in passing. */
static bool overslept(const struct night *night, const struct vigil *vigil, uint64_t sent)
{
	for (int look = 0; look < 5; look++) {
		if (!is_asleep(night->sleeper->pid) || LOAD(vigil->seen) == sent)
			return false;
		usleep(1000);
	}
	return true;
}

/* The gaps are about as long as falling asleep takes, so that messages meet every step of it. */
TEST_F(wake, by_messages_at_random_gaps)
{
	struct night *night = self->night;
	struct vigil *vigil = shared(sizeof(*vigil));
	uint64_t state = 1, lost = 0;
	int64_t enough = now_ms() + 500;

	node_deliver(night->waker, night->sleeper, 8);
	vigil->before = night->sleeper->received;
	vigil->count = scaled(10000, 300);
	node_post(night->sleeper, sleep_between_messages, vigil);
	for (uint64_t sent = 1; sent <= vigil->count; sent++) {
		int64_t soon;

		if (now_ms() > enough)
			vigil->count = sent;
		for (volatile uint64_t gap = random_next(&state) % (64 << sent % 8); gap;)
			gap--;
		stream_send(night->peer, 8);
		MUST(memtug_peer_flush(night->peer, PATIENCE_MS));
		for (soon = now_us() + 200; LOAD(vigil->seen) < sent && now_us() < soon;)
			continue;
		if (LOAD(vigil->seen) < sent)
			lost += overslept(night, vigil, sent);
		WAIT_UNTIL(LOAD(vigil->seen) == sent);
	}
	EXPECT_EQ(0, lost);
}

FIXTURE(word)
{
	struct night *night;
};

ROUTE_VARIANTS(word);

FIXTURE_SETUP(word)
{
	const struct habit habit = { .bed = BED_LIBRARY };
	struct night *night;

	test_begin();
	SKIP_IF(route_obstacle(&variant->route));
	night = begin_night(&habit);
	night->waker = node_open(text("paths=%s", memtug_path_name(variant->route.path)));
	night->target = target_create(night->sleeper, variant->route.memory, KIB, READ_WRITE);
	night->remote = target_open(night->waker, night->target);
	night->word = target_word(night->target) + 8;
	self->night = night;
}

CHECKED_TEARDOWN(word)

static void add_one(struct night *night)
{
	struct memtug_update update = { night->word, 1, 0, MEMTUG_ATOMIC_ADD, 8 };

	MUST(memtug_atomic(night->remote, &update, NULL, NULL, NULL));
}

static void put_and_notify(struct night *night)
{
	struct memtug_update update = { night->word, 1, 0, MEMTUG_ATOMIC_ADD, 8 };

	MUST(memtug_put_notify(night->remote, 100, noise(0), 100, night->remote, &update, NULL,
			       NULL));
	MUST(memtug_endpoint_flush(night->waker->endpoint, PATIENCE_MS));
}

TEST_F(word, an_atomic_or_a_notification_wakes_its_waiter)
{
	EXPECT_TRUE(rouses(self->night, NULL, add_one));
	EXPECT_TRUE(rouses(self->night, NULL, put_and_notify));
}

TEST_HARNESS_MAIN
