// SPDX-License-Identifier: GPL-2.0
/*
 * All that a subscriber can write to a publisher, which is its cursor and its socket; and then all that
 * a publisher can write to a subscriber, which is its pool.
 *
 * While the pool is untouched, an honest subscriber's samples must stay whole and be accounted for,
 * and a publisher that drops must always have a buffer to lend.
 */
#include <stdio.h>

#include "input.h"
#include "pubsub/feed.h"
#include "pubsub/publisher.h"
#include "sandbox.h"
#include "util/system.h"

#define LENGTH 200
#define HELD 2
#define ROGUES 2

static struct memtug_publisher *publisher;
static struct memtug_subscriber *honest;
static const struct memtug_sample *held[HELD];
static uint64_t expected;
static bool pool_damaged;

static struct rogue {
	int socket;
	struct view cursor;
} rogues[ROGUES];

static void publish(void)
{
	uint64_t length = choose(LENGTH + 1), sequence = publisher->pool.published;
	void *buffer;
	int err = memtug_publisher_borrow(publisher, length, 0, &buffer);

	REQUIRE(!err || (err == -ETIMEDOUT && publisher->pool.layout.waits));
	if (err)
		return;
	memset(buffer, (int)(sequence % 251), length);
	REQUIRE(one_in(8) ? !memtug_publisher_discard(publisher, buffer) :
			    !memtug_publisher_publish(publisher, buffer, length));
}

static void release(const struct memtug_sample **sample)
{
	for (uint64_t i = 0; *sample && i < (*sample)->length; i++)
		REQUIRE(((const uint8_t *)(*sample)->data)[i] == (*sample)->sequence % 251 ||
			pool_damaged);
	memtug_sample_release(*sample);
	*sample = NULL;
}

static void receive(void)
{
	const struct memtug_sample **sample = &held[choose(HELD)];
	int err;

	release(sample);
	err = memtug_subscriber_receive(honest, 0, sample);
	if (pool_damaged)
		return;
	REQUIRE(err ? err == -ETIMEDOUT && expected == publisher->pool.published :
		      (*sample)->sequence == expected + (*sample)->missed);
	REQUIRE(err || !(*sample)->missed || !publisher->pool.layout.waits);
	expected = err ? expected : (*sample)->sequence + 1;
}

static void rogue_leave(struct rogue *rogue)
{
	socket_close(&rogue->socket);
	view_unmap(&rogue->cursor);
}

static void rogue_join(struct rogue *rogue)
{
	struct name_packet answer;
	struct socket_fds fds;

	rogue->socket = name_call(&publisher->listener.name, choose(3), choose_word());
	REQUIRE(rogue->socket >= 0 && memtug_publisher_wait(publisher, 0, 0) >= 0);
	if (!name_read_answer(&publisher->listener.name, rogue->socket, &answer, &fds))
		REQUIRE(!view_map(&rogue->cursor, fds.fd[ANSWER_CURSOR], 0, 1, 1, true));
	socket_fds_close(&fds);
}

static void scribble_on(struct cursor *cursor)
{
	unsigned int what = choose(4);

	if (what == 0)
		cursor->next = choose(2) ? publisher->pool.published - choose(6) : choose_word();
	else if (what == 1)
		cursor->held[choose(HELD + 1)] = choose(2) ? choose(12) : (uint32_t)choose_word();
	else if (what == 2)
		cursor->sleep = choose(4);
	else
		damage(cursor, sizeof(*cursor));
}

static void misbehave(struct rogue *rogue)
{
	char packet[8] = "";

	if (rogue->socket < 0)
		rogue_join(rogue);
	else if (one_in(16))
		rogue_leave(rogue);
	else if (one_in(8) || !rogue->cursor.base)
		socket_send(rogue->socket, packet, choose(sizeof(packet)),
			    &(struct socket_fds){ one_in(4), { publisher->port.poller } });
	else
		scribble_on((struct cursor *)rogue->cursor.base);
}

static void damage_pool(void)
{
	struct pool *pool = &publisher->pool;

	pool_damaged = true;
	if (choose(2))
		damage(&pool->head->layout, sizeof(pool->head->layout));
	else
		damage(&pool->head->ring[choose(pool->layout.queue_length)],
		       offsetof(struct descriptor, buffer) + sizeof(uint32_t));
}

static void step(bool may_damage_pool)
{
	unsigned int what = choose(16);

	if (what < 5)
		publish();
	else if (what < 8)
		receive();
	else if (what < 9)
		sandbox_pass_time(choose(2) ? 4 : 110);
	else if (what < 15 || !may_damage_pool)
		misbehave(&rogues[choose(ROGUES)]);
	else
		damage_pool();
}

void play(void)
{
	struct memtug_publisher_options options =
		MEMTUG_INIT(options, .flags = one_in(3) ? MEMTUG_PUBLISHER_WAIT : 0,
			    .queue_length = 1 + choose(3), .max_held = HELD,
			    .max_subscribers = 1 + ROGUES);
	bool may_damage_pool = one_in(3);
	char name[32];

	REQUIRE(!random_fill(&expected, sizeof(expected)));
	snprintf(name, sizeof(name), "fuzz %jx", (uintmax_t)expected);
	expected = pool_damaged = 0;
	REQUIRE(!memtug_subscriber_open(name, NULL, &honest));
	REQUIRE(!memtug_publisher_open(name, LENGTH, &options, &publisher));
	for (int i = 0; i < ROGUES; i++)
		rogues[i].socket = -1;
	while (input_left())
		step(may_damage_pool);
	for (int i = 0; i < ROGUES; i++)
		rogue_leave(&rogues[i]);
	memtug_subscriber_close(honest);
	memtug_publisher_close(publisher);
	for (int i = 0; i < HELD; i++)
		release(&held[i]);
}
