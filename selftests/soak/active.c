// SPDX-License-Identifier: GPL-2.0
/*
 * Active messages, by each way of sending one. The handler's id is the low part of the sequence
 * number, so that even an empty message shows its place.
 */
#include <string.h>

#include "rank.h"

#define IDS 250
#define GREETING IDS
#define WINDOW (IDS / 2)

static void greeted(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	uint32_t id;

	CHECK_EQ(sizeof(id), length);
	memcpy(&id, data, sizeof(id));
	memtug_peer_set_context(peer, instance_of(id));
}

static void arrived(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	const struct instance *instance = memtug_peer_context(peer);
	uint64_t number, name, ahead, good;
	struct flow *flow;

	if (!instance)
		FAULT("lost, repeated or reordered: a message came before its sender's greeting");
	flow = flow_of(instance->id, self.id, STREAM_ACTIVE);
	number = LOAD(flow->next);
	ahead = ((uintptr_t)arg + IDS - number % IDS) % IDS;
	number += ahead < WINDOW ? ahead : ahead - IDS;
	take_in_order(instance->id, STREAM_ACTIVE, number);
	name = message_name(instance->id, self.id, STREAM_ACTIVE, number);
	CHECK_EQ(length_of(name, LENGTH_MAX), length);
	good = pattern_compare(data, name, 0, length);
	/* Read in place, it may have gone with its sender. */
	if (good < length && memtug_am_check(peer) >= 0)
		FAULT("wrong byte: at %ju of %ju in an active message from instance %u", good,
		      length, instance->id);
	if (good < length)
		succeeded(memtug_am_check(peer), instance->id, "reading in place");
	count_received(instance->id, STREAM_ACTIVE);
	stat_add(STAT_ACTIVE, 1);
	stat_add(STAT_BYTES, good);
}

void active_start(void)
{
	MUST(memtug_am_set_handler(self.endpoint, GREETING, greeted, NULL));
	for (uintptr_t id = 0; id < IDS; id++) {
		MUST(memtug_am_set_handler(self.endpoint, id, arrived, (void *)id));
		MUST(memtug_am_set_flags(self.endpoint, id, one_in(2) ? MEMTUG_AM_IN_PLACE : 0));
	}
}

static void greeting_ended(struct task *task, int status)
{
	succeeded(status, task->other, task->what);
}

void active_greet(struct peer_state *peer_state)
{
	struct task *task = task_new("greeting", peer_state->id, greeting_ended);

	task_started(task, memtug_am_send(peer_state->peer, GREETING, &self.id, sizeof(self.id),
					  &task->op, task->handle));
}

void active_greet_and_wait(struct peer_state *peer_state)
{
	struct memtug_request *request = NULL;
	int err = memtug_am_send(peer_state->peer, GREETING, &self.id, sizeof(self.id), NULL,
				 &request);

	succeeded(err ?: memtug_request_wait(request, MEMTUG_FOREVER), peer_state->id, "greeting");
	memtug_request_free(request);
}

static void ended(struct task *task, int status)
{
	send_ended(task->other, STREAM_ACTIVE, status);
}

static void send_queued(struct peer_state *peer_state, unsigned int id, uint64_t name,
			uint64_t length)
{
	struct task *task = task_new("send of an active message", peer_state->id, ended);

	buffer_make_filled(&task->out, length, name);
	task_started_and_awaited(task, memtug_am_send(peer_state->peer, id, task->out.data, length,
						      &task->op, task->handle));
}

static int send_at_once(struct memtug_peer *peer, unsigned int id, uint64_t name, uint64_t length)
{
	struct buffer buffer;
	int err;

	buffer_make_filled(&buffer, length, name);
	err = memtug_am_try_send(peer, id, buffer.data, length);
	buffer_free(&buffer);
	return err;
}

static int build_in_place(struct memtug_peer *peer, unsigned int id, uint64_t name, uint64_t length)
{
	uint64_t spare =
		one_in(4) ? random_below(memtug_endpoint_eager_limit(self.endpoint) - length + 1) :
			    0;
	void *room;
	int err = memtug_am_reserve(peer, length + spare, &room);

	if (err)
		return err;
	pattern_fill(room, name, 0, length);
	if (!one_in(16))
		return memtug_am_commit(peer, id, length);
	memtug_am_abort(peer);
	return -EAGAIN;
}

static void send_one(struct peer_state *peer_state)
{
	uint64_t number = peer_state->sent[STREAM_ACTIVE]++;
	uint64_t name = message_name(self.id, peer_state->id, STREAM_ACTIVE, number);
	uint64_t length = length_of(name, LENGTH_MAX);
	unsigned int id = number % IDS;
	int err = -EAGAIN;

	if (length <= memtug_endpoint_eager_limit(self.endpoint) && !one_in(4))
		err = (one_in(2) ? send_at_once : build_in_place)(peer_state->peer, id, name,
								  length);
	if (err == -EAGAIN)
		send_queued(peer_state, id, name, length);
	else
		send_ended(peer_state->id, STREAM_ACTIVE, err);
}

void active_send(struct peer_state *peer_state)
{
	for (int left = one_in(16) ? 64 : 1; left && may_send(peer_state, STREAM_ACTIVE, WINDOW);
	     left--)
		send_one(peer_state);
}
