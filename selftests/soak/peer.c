// SPDX-License-Identifier: GPL-2.0
/* Adding and removing each instance as a peer, and the accounts of the messages in between. */
#include "rank.h"

static const char *const stream_names[STREAMS] = { "active", "named",	 "wildcard",
						   "probed", "blocking", "stray" };

#define BIT(stream) (1u << (stream))

static void peer_failed(struct memtug_peer *peer, int status, void *arg)
{
	const struct instance *instance = memtug_peer_context(peer);

	CHECK(status);
	if (instance)
		succeeded(status, LOAD(instance->id), "connection");
}

void peers_start(void)
{
	MUST(memtug_endpoint_set_failure_handler(self.endpoint, peer_failed, NULL));
	MUST(memtug_endpoint_address(self.endpoint, self.instance->address, MEMTUG_ADDRESS_MAX));
	STORE(self.instance->listed, true);
}

/* The kernel is asked directly, so that a library which never tried cma would not get away. */
static void try_cma(const struct instance *instance)
{
	uint64_t seed;
	struct iovec here = { &seed, sizeof(seed) }, there = { &state->seed, sizeof(seed) };

	if (instance != self.instance && !LOAD(state->cma_works) &&
	    process_vm_readv(instance->pid, &here, 1, &there, 1, 0) > 0)
		STORE(state->cma_works, true);
}

static void meet(struct peer_state *peer_state, struct instance *instance)
{
	CHECK(!peer_state->peer);
	*peer_state = (struct peer_state){ .id = instance->id };
	MUST(memtug_peer_add(self.endpoint, instance->address, MEMTUG_ADDRESS_MAX,
			     &peer_state->peer));
	memtug_peer_set_context(peer_state->peer, instance);
	try_cma(instance);
	active_greet(peer_state);
}

/* A send that has ended no longer depends on its sender, dead or alive. */
static int stream_in_arrears(const struct peer_state *peer_state, unsigned int ignored)
{
	for (int stream = 0; stream < STREAMS; stream++) {
		const struct flow *flow = flow_of(peer_state->id, self.id, stream);

		if (!(ignored & BIT(stream)) && LOAD(flow->received) < LOAD(flow->ended))
			return stream;
	}
	return -1;
}

/* Messages that need no handle may be left until after the removal. */
static void part_if_failed(struct peer_state *peer_state)
{
	unsigned int left = BIT(STREAM_STRAY) |
			    (mix(self.id, peer_state->id) % 4 ?
				     BIT(STREAM_ANY) | BIT(STREAM_PROBED) | BIT(STREAM_BLOCKING) :
				     0);
	int err = memtug_peer_status(peer_state->peer);

	if (!err || tasks_involve(peer_state->id) || stream_in_arrears(peer_state, left) >= 0)
		return;
	succeeded(err, peer_state->id, "connection");
	rw_region_leave(peer_state);
	err = memtug_peer_remove(peer_state->peer);
	if (err == -EBUSY)
		return;
	MUST(err);
	peer_state->peer = NULL;
	tagged_receive_leftovers(peer_state->id);
	stat_add(STAT_EARLY_REMOVALS, stream_in_arrears(peer_state, 0) >= 0);
}

void peers_tend(void)
{
	for (int i = 0; i < INSTANCES; i++) {
		struct peer_state *peer_state = &self.peers[i];
		struct instance *instance = &state->instances[i];

		if (LOAD(instance->listed) && instance->id != peer_state->id)
			meet(peer_state, instance);
		if (peer_state->peer)
			part_if_failed(peer_state);
	}
}

struct peer_state *peer_state_of(uint32_t id)
{
	struct peer_state *peer_state = &self.peers[id % INSTANCES];

	return peer_state->id == id && peer_state->peer ? peer_state : NULL;
}

struct peer_state *peer_state_pick(void)
{
	struct peer_state *known[INSTANCES];
	int count = 0;

	for (int i = 0; i < INSTANCES; i++)
		if (self.peers[i].peer)
			known[count++] = &self.peers[i];
	return known[random_below(count)];
}

struct peer_state *peer_state_stopped(void)
{
	struct peer_state *peer_state =
		peer_state_of(LOAD(state->current[random_below(state->slots)]));

	return peer_state && LOAD(instance_of(peer_state->id)->stopped) ? peer_state : NULL;
}

void peers_hear_checkpoint(void)
{
	peers_tend();
	for (int i = 0; i < INSTANCES; i++)
		for (int stream = 0; stream < STREAMS; stream++)
			self.peers[i].due[stream] = self.peers[i].sent[stream];
}

static bool is_settled(const struct peer_state *peer_state)
{
	unsigned int ignored = strays_are_held() ? BIT(STREAM_STRAY) : 0;
	int stream;

	if (is_victim(peer_state->id) && peer_state->id != self.id) {
		stream = stream_in_arrears(peer_state, ignored);
		if (stream >= 0 && !is_replaced(peer_state->id))
			return awaiting("a lost %s message from dead instance %u",
					stream_names[stream], peer_state->id);
		return !peer_state->peer ||
		       awaiting("the failure and removal of dead instance %u", peer_state->id);
	}
	for (stream = 0; stream < STREAMS; stream++) {
		uint64_t received = LOAD(flow_of(self.id, peer_state->id, stream)->received);

		if (!(ignored & BIT(stream)) && received < peer_state->due[stream])
			return awaiting("the arrival of %s message %ju at instance %u",
					stream_names[stream], received, peer_state->id);
	}
	return true;
}

bool peers_are_settled(void)
{
	for (int i = 0; i < INSTANCES; i++)
		if (self.peers[i].id && !is_settled(&self.peers[i]))
			return false;
	return true;
}

uint64_t message_name(uint32_t from, uint32_t to, enum stream stream, uint64_t number)
{
	return mix(mix(state->seed, (uint64_t)from << 32 | to), number * STREAMS + stream);
}

bool may_send(const struct peer_state *peer_state, enum stream stream, uint64_t window)
{
	return peer_state->sent[stream] <
	       LOAD(flow_of(self.id, peer_state->id, stream)->received) + window;
}

void send_ended(uint32_t to, enum stream stream, int status)
{
	if (succeeded(status, to,
		      stream == STREAM_ACTIVE || stream == STREAM_STRAY ? "active send" :
									  "tagged send"))
		INCREMENT(flow_of(self.id, to, stream)->ended);
}

/* A message whose data stayed with its sender may die with it, and leave a gap. */
void check_order(uint32_t from, enum stream stream, uint64_t due, uint64_t number)
{
	if (number < due || (number > due && !is_victim(from)))
		FAULT("lost, repeated or reordered: %s message %ju came from instance %u, not %ju",
		      stream_names[stream], number, from, due);
}

void take_in_order(uint32_t from, enum stream stream, uint64_t number)
{
	struct flow *flow = flow_of(from, self.id, stream);

	/* A sender may die before it counts a message, so no checkpoint waits for that one. */
	if (is_replaced(from))
		return;
	check_order(from, stream, LOAD(flow->next), number);
	STORE(flow->next, number + 1);
}

void count_received(uint32_t from, enum stream stream)
{
	if (!is_replaced(from))
		INCREMENT(flow_of(from, self.id, stream)->received);
}
