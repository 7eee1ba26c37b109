// SPDX-License-Identifier: GPL-2.0
/* Meeting each life and parting from it, and the accounts of the messages in between. */
#include "rank.h"

static const char *const lane_names[LANES] = { "active", "named", "wildcard", "probed" };

static void peer_failed(struct memtug_peer *peer, int status, void *arg)
{
	const struct life *life = memtug_peer_context(peer);

	CHECK(status);
	if (life)
		succeeded(status, LOAD(life->id), "connection");
}

void contacts_start(void)
{
	MUST(memtug_endpoint_set_failure_handler(self.endpoint, peer_failed, NULL));
	MUST(memtug_endpoint_address(self.endpoint, self.life->address, MEMTUG_ADDRESS_MAX));
	STORE(self.life->listed, true);
}

/* The kernel is asked directly, so that a library which never tried cma would not get away. */
static void try_cma(const struct life *life)
{
	uint64_t seed;
	struct iovec here = { &seed, sizeof(seed) }, there = { &board->seed, sizeof(seed) };

	if (life != self.life && !LOAD(board->cma_works) &&
	    process_vm_readv(life->pid, &here, 1, &there, 1, 0) > 0)
		STORE(board->cma_works, true);
}

static void meet(struct contact *contact, struct life *life)
{
	CHECK(!contact->peer);
	*contact = (struct contact){ .id = life->id };
	MUST(memtug_peer_add(self.endpoint, life->address, MEMTUG_ADDRESS_MAX, &contact->peer));
	memtug_peer_set_context(contact->peer, life);
	try_cma(life);
	active_greet(contact);
}

/* A send that has ended no longer depends on its sender, dead or alive. */
static int lane_in_arrears(const struct contact *contact)
{
	for (int lane = 0; lane < LANES; lane++) {
		const struct flow *flow = flow_of(contact->id, self.id, lane);

		if (LOAD(flow->received) < LOAD(flow->ended))
			return lane;
	}
	return -1;
}

static void part_if_failed(struct contact *contact)
{
	int err = memtug_peer_status(contact->peer);

	if (!err || tasks_involve(contact->id) || lane_in_arrears(contact) >= 0)
		return;
	succeeded(err, contact->id, "connection");
	desk_leave(contact);
	err = memtug_peer_remove(contact->peer);
	if (err != -EBUSY && !MUST(err))
		contact->peer = NULL;
}

void contacts_tend(void)
{
	for (int i = 0; i < LIVES; i++) {
		struct contact *contact = &self.contacts[i];
		struct life *life = &board->lives[i];

		if (LOAD(life->listed) && life->id != contact->id)
			meet(contact, life);
		if (contact->peer)
			part_if_failed(contact);
	}
}

struct contact *contact_of(uint32_t id)
{
	struct contact *contact = &self.contacts[id % LIVES];

	return contact->id == id && contact->peer ? contact : NULL;
}

struct contact *contact_pick(void)
{
	struct contact *known[LIVES];
	int count = 0;

	for (int i = 0; i < LIVES; i++)
		if (self.contacts[i].peer)
			known[count++] = &self.contacts[i];
	return known[dice(count)];
}

void contacts_hear_roll_call(void)
{
	contacts_tend();
	for (int i = 0; i < LIVES; i++)
		for (int lane = 0; lane < LANES; lane++)
			self.contacts[i].due[lane] = self.contacts[i].sent[lane];
}

static bool is_settled(const struct contact *contact)
{
	int lane;

	if (is_doomed(contact->id) && contact->id != self.id) {
		lane = lane_in_arrears(contact);
		if (lane >= 0)
			return awaiting("a lost %s message from dead life %u", lane_names[lane],
					contact->id);
		return awaiting("the failure and removal of dead life %u", contact->id);
	}
	for (lane = 0; lane < LANES; lane++) {
		uint64_t received = LOAD(flow_of(self.id, contact->id, lane)->received);

		if (received < contact->due[lane])
			return awaiting("the arrival of %s message %ju at life %u",
					lane_names[lane], received, contact->id);
	}
	return true;
}

bool contacts_are_settled(void)
{
	for (int i = 0; i < LIVES; i++)
		if (self.contacts[i].peer && !is_settled(&self.contacts[i]))
			return false;
	return true;
}

uint64_t message_name(uint32_t from, uint32_t to, enum lane lane, uint64_t number)
{
	return mix(mix(board->seed, (uint64_t)from << 32 | to), number * LANES + lane);
}

bool may_send(const struct contact *contact, enum lane lane, uint64_t window)
{
	return contact->sent[lane] < LOAD(flow_of(self.id, contact->id, lane)->received) + window;
}

void send_ended(uint32_t to, enum lane lane, int status)
{
	if (succeeded(status, to, lane == LANE_ACTIVE ? "active send" : "tagged send"))
		INCREMENT(flow_of(self.id, to, lane)->ended);
}

/* A message whose data stayed with its sender may die with it, and leave a gap. */
void check_order(uint32_t from, enum lane lane, uint64_t due, uint64_t number)
{
	if (number < due || (number > due && !is_doomed(from)))
		FAULT("lost, repeated or reordered: %s message %ju came from life %u, not %ju",
		      lane_names[lane], number, from, due);
}

void take_in_order(uint32_t from, enum lane lane, uint64_t number)
{
	struct flow *flow = flow_of(from, self.id, lane);

	check_order(from, lane, LOAD(flow->next), number);
	STORE(flow->next, number + 1);
}
