// SPDX-License-Identifier: BSD-2-Clause
/* A group's tagged messages. */
#include <stdlib.h>

#include "coll/p2p.h"
#include "coll/abort.h"
#include "msg/tag_internal.h"

#define ERRANDS_MAX 33 /* a receive, and a send for each bit of a rank */
#define DOOM_TAG (UINT64_C(1) << 63) /* no group's tag has this bit */

struct errand {
	struct memtug_request *request;
	int rank;
	bool receives;
};

struct courier {
	struct memtug_endpoint *endpoint;
	unsigned int users; /* the group, and each message until its callback */
	bool failure_seen; /* by a callback */
	unsigned int count;
	struct errand errands[ERRANDS_MAX];
	struct memtug_envelope envelope;
	char *buffer;
	void *allocation;
};

struct listener {
	struct groups *groups;
	struct doom doom;
	struct memtug_envelope envelope;
};

int courier_hire(struct memtug_group *group, uint64_t size)
{
	struct courier *courier = calloc(1, sizeof(*courier));
	void *allocation = calloc(1, size + CACHE_LINE);

	courier_dismiss(group);
	if (!courier || !allocation) {
		free(courier);
		free(allocation);
		return group_break(group, fail(-ENOMEM, "no memory for a group's messages"),
				   group->rank);
	}
	courier->endpoint = group->endpoint;
	courier->users = 1;
	courier->envelope.size = sizeof(courier->envelope);
	courier->allocation = allocation;
	courier->buffer = (char *)allocation + (-(uintptr_t)allocation & (CACHE_LINE - 1));
	group->courier = courier;
	return 0;
}

static void put(int status, void *arg)
{
	struct courier *courier = arg;

	guard_endpoint(courier->endpoint);
	courier->failure_seen |= status;
	if (--courier->users)
		return;
	free(courier->allocation);
	free(courier);
}

void courier_dismiss(struct memtug_group *group)
{
	struct courier *courier = group->courier;

	if (!courier)
		return;
	for (unsigned int i = 0; i < courier->count; i++) {
		if (memtug_request_status(courier->errands[i].request) == -EINPROGRESS)
			memtug_request_cancel(courier->errands[i].request);
		memtug_request_free(courier->errands[i].request);
	}
	group->courier = NULL;
	put(0, courier);
}

char *courier_buffer(struct courier *courier)
{
	return courier->buffer;
}

static int blame(struct memtug_group *group, int rank, int err)
{
	struct memtug_peer *peer = group->members[rank].peer;

	if (!peer)
		return group_lose(group, rank, fail(-ECONNRESET, "its connection has ended"));
	if (link_refusal(&peer->link))
		return group_lose(group, rank, link_refusal(&peer->link));
	if (err == -EAGAIN)
		err = fail(-ENOMEM, "max_requests leaves none for a group's messages");
	return group_break(group, err, group->rank);
}

static int start(struct memtug_group *group, int rank, void *data, uint64_t length, bool receives)
{
	struct courier *courier = group->courier;
	struct memtug_peer *peer = group->members[rank].peer;
	struct errand *errand = &courier->errands[courier->count];
	struct iovec iov = { data, length };
	uint64_t tag = group->id & ~DOOM_TAG;
	struct memtug_op op = {
		.size = sizeof(op),
		.done = put,
		.arg = courier,
		.envelope = &courier->envelope,
	};
	int err = -ECONNRESET;

	if (peer && receives) {
		/* With no connection its death would not show. A message that it left still counts. */
		link_connect(&peer->link);
		err = tag_internal_receive(group->endpoint, peer, tag, 0, &iov, 1, &op,
				      &errand->request);
	} else if (peer) {
		err = tag_internal_send(peer, tag, &iov, 1, &op, &errand->request);
	}
	if (err)
		return blame(group, rank, err);
	errand->rank = rank;
	errand->receives = receives;
	courier->count++;
	courier->users++;
	return 0;
}

int courier_send(struct memtug_group *group, int rank, const void *data, uint64_t length)
{
	return start(group, rank, (void *)data, length, false);
}

int courier_receive(struct memtug_group *group, int rank, void *buffer, uint64_t length)
{
	return start(group, rank, buffer, length, true);
}

/*
 * A message that is too long has at least brought its start, which may say why. A receiver that has
 * gone may have had all that it needed; if not, the next receive from it fails.
 */
static int status_of(const struct errand *errand)
{
	int status = memtug_request_status(errand->request);

	return status == (errand->receives ? -EMSGSIZE : -ECONNRESET) ? 0 : status;
}

static bool brought_doom(const struct courier *courier, const struct errand *errand)
{
	return errand->receives && !status_of(errand) &&
	       (courier->envelope.flags & MEMTUG_ENVELOPE_IMMEDIATE);
}

int courier_laggard(const struct courier *courier)
{
	int rank = -1;

	for (unsigned int i = 0; i < courier->count; i++) {
		const struct errand *errand = &courier->errands[i];
		int status = status_of(errand);

		/* A doom that the member sent before it went says more, and its callback comes first. */
		if (status == -EINPROGRESS || (status && !courier->failure_seen))
			rank = errand->rank;
		else if (status || brought_doom(courier, errand))
			return -1;
	}
	return rank;
}

static int adopt_immediate(struct memtug_group *group, uint64_t immediate)
{
	struct doom doom = {
		.number = group->ended + 1,
		.error = (int32_t)(immediate >> 32),
		.culprit = (int32_t)immediate,
	};

	return group_adopt(group, &doom);
}

int courier_poll(struct memtug_group *group)
{
	struct courier *courier = group->courier;

	if (courier_laggard(courier) >= 0)
		return -EINPROGRESS;
	for (unsigned int i = 0; i < courier->count; i++) {
		const struct errand *errand = &courier->errands[i];
		int status = status_of(errand);

		if (brought_doom(courier, errand))
			return adopt_immediate(group, courier->envelope.immediate);
		if (status && status != -EINPROGRESS)
			return blame(group, errand->rank, status);
	}
	while (courier->count)
		memtug_request_free(courier->errands[--courier->count].request);
	return 0;
}

uint64_t courier_received(const struct courier *courier)
{
	return courier->envelope.length;
}

int courier_check_length(struct memtug_group *group, int rank, uint64_t length)
{
	if (courier_received(group->courier) == length)
		return 0;
	return group_break(group,
			   fail(-EPROTO, "member %d sent %ju bytes in place of %ju", rank,
				(uintmax_t)courier_received(group->courier), (uintmax_t)length),
			   rank);
}

static void free_arg(int status, void *arg)
{
	free(arg);
}

/* If one of these cannot be sent, the member still has this one's death or its own time-out. */
void courier_send_doom(struct memtug_group *group, int rank)
{
	struct doom doom = group_public_doom(group);
	struct memtug_op op = {
		.size = sizeof(op),
		.flags = MEMTUG_OP_IMMEDIATE,
		.done = free_arg,
		.immediate = (uint64_t)(uint32_t)doom.error << 32 | (uint32_t)doom.culprit,
	};

	if (group->members[rank].peer)
		tag_internal_send(group->members[rank].peer, group->id & ~DOOM_TAG, NULL, 0, &op, NULL);
}

void courier_spread_doom(struct memtug_group *group)
{
	for (int node = 0; node < group->nodes; node++) {
		struct memtug_peer *peer = group->members[node_rank(group, node, 0)].peer;
		struct doom *doom = peer && node != group->node ? malloc(sizeof(*doom)) : NULL;
		struct memtug_op op = { .size = sizeof(op), .done = free_arg, .arg = doom };

		if (!doom)
			continue;
		*doom = group_public_doom(group);
		if (tag_internal_send(peer, DOOM_TAG, &(struct iovec){ doom, sizeof(*doom) }, 1, &op,
				 NULL))
			free(doom);
	}
}

static void hear(int status, void *arg);

static int listen_again(struct listener *listener)
{
	struct memtug_op op = {
		.size = sizeof(op),
		.done = hear,
		.arg = listener,
		.envelope = &listener->envelope,
	};

	listener->envelope.size = sizeof(listener->envelope);
	return tag_internal_receive(listener->groups->endpoint, NULL, DOOM_TAG, 0,
			       &(struct iovec){ &listener->doom, sizeof(listener->doom) }, 1, &op,
			       NULL);
}

/* A doom for a group that has gone is dropped, so that none piles up unreceived. */
static void deliver(const struct listener *listener)
{
	list_for_each(node, &listener->groups->all) {
		struct memtug_group *group = container_of(node, struct memtug_group, in_all);

		for (int i = 0; group->id == listener->doom.group && i < group->nodes; i++)
			if (group->members[node_rank(group, i, 0)].peer == listener->envelope.peer)
				group_adopt(group, &listener->doom);
	}
}

static void hear(int status, void *arg)
{
	struct listener *listener = arg;

	guard_endpoint(listener->groups->endpoint);
	if (!status && listener->envelope.length == sizeof(listener->doom))
		deliver(listener);
	if (status != -ECANCELED && !listen_again(listener))
		return;
	listener->groups->listening = false;
	free(listener);
}

int courier_listen(struct groups *groups)
{
	struct listener *listener;

	if (groups->listening)
		return 0;
	listener = calloc(1, sizeof(*listener));
	if (listener)
		listener->groups = groups;
	if (!listener || listen_again(listener)) {
		free(listener);
		return fail(-ENOMEM, "no memory or request to listen to other nodes with");
	}
	groups->listening = true;
	return 0;
}

void courier_drop_unreceived(struct memtug_group *group)
{
	if (!group->endpoint->closed)
		tag_internal_drop(group->endpoint, NULL, group->id & ~DOOM_TAG, 0);
}
