// SPDX-License-Identifier: GPL-2.0
/*
 * Active messages that may find no handler, and reservations that are left open.
 *
 * The handler is unset throughout each odd checkpoint, which all other traffic must pass without
 * it. The next checkpoint then waits for these messages too. A pair has one under way at a time, so
 * they stay within the default unexpected_limit, and bring a removed peer back at most once.
 */
#include <string.h>

#include "rank.h"

#define STRAY_ID (MEMTUG_AM_IDS - 1)

struct stray {
	uint64_t from, number;
	char data[200];
};

static struct {
	bool has_handler;
	bool has_forgotten; /* a reservation */
	uint64_t forgotten_at; /* the checkpoint */
	struct memtug_peer *returned[INSTANCES]; /* the handler writes these */
} own;

static void arrived(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	const struct stray *stray = data;

	CHECK_EQ(sizeof(*stray), length);
	expect_pattern("stray message", stray->from, stray->data,
		       message_name(stray->from, self.id, STREAM_STRAY, stray->number), 0,
		       sizeof(stray->data));
	take_in_order(stray->from, STREAM_STRAY, stray->number);
	count_received(stray->from, STREAM_STRAY);
	/* Its greeting came first, so only a removal can have cleared this. */
	if (!memtug_peer_context(peer))
		STORE(own.returned[stray->from % INSTANCES], peer);
}

void stray_start(void)
{
	memset(&own, 0, sizeof(own));
	strays_tend();
}

bool strays_are_held(void)
{
	return self.checkpoint % 2 && !LOAD(self.instance->order);
}

void strays_tend(void)
{
	/* Past a low limit a message would rightly hold its sender up. */
	bool wanted = !strays_are_held() || profile_has("unexpected_limit");

	if (wanted != own.has_handler)
		MUST(memtug_am_set_handler(self.endpoint, STRAY_ID, wanted ? arrived : NULL, NULL));
	own.has_handler = wanted;
	for (int i = 0; i < INSTANCES; i++)
		if (LOAD(own.returned[i]))
			MUST(memtug_peer_remove(
				__atomic_exchange_n(&own.returned[i], NULL, __ATOMIC_SEQ_CST)));
}

static void fill(struct stray *stray, const struct peer_state *to)
{
	stray->from = self.id;
	stray->number = to->sent[STREAM_STRAY];
	pattern_fill(stray->data, message_name(self.id, to->id, STREAM_STRAY, stray->number), 0,
		     sizeof(stray->data));
}

void stray_send(struct peer_state *peer_state)
{
	struct stray stray;
	int err;

	if (!may_send(peer_state, STREAM_STRAY, 1))
		return;
	fill(&stray, peer_state);
	err = memtug_am_try_send(peer_state->peer, STRAY_ID, &stray, sizeof(stray));
	if (err == -EAGAIN)
		return;
	peer_state->sent[STREAM_STRAY]++;
	send_ended(peer_state->id, STREAM_STRAY, err);
	stat_add(STAT_STRAYS, strays_are_held());
}

/* It holds the rank up for most of a second, so it is rare, though every run has one. */
static bool is_time_to_forget(void)
{
	if (!own.has_forgotten && self.id % SLOTS_MAX == SURVIVOR)
		return true;
	return own.forgotten_at != self.checkpoint && mix(self.checkpoint, self.id) % 64 == 0;
}

/* A later send must get past the reservation, whose message must then still be good to commit. */
void stray_forget_reservation(struct peer_state *peer_state)
{
	void *room;
	int err;

	if (!is_time_to_forget() || !may_send(peer_state, STREAM_STRAY, 1))
		return;
	err = memtug_am_reserve(peer_state->peer, sizeof(struct stray), &room);
	if (err == -EAGAIN || !succeeded(err, peer_state->id, "reservation"))
		return;
	own.has_forgotten = true;
	own.forgotten_at = self.checkpoint;
	fill(room, peer_state);
	active_greet_and_wait(peer_state);
	/* It may be queued, so it does not count as ended. */
	peer_state->sent[STREAM_STRAY]++;
	succeeded(memtug_am_commit(peer_state->peer, STRAY_ID, sizeof(struct stray)),
		  peer_state->id, "commit");
	stat_add(STAT_RESERVATIONS, 1);
}
