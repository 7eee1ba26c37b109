// SPDX-License-Identifier: BSD-2-Clause
/* A group's point-to-point messages, over tag matching. The endpoint's lock covers them. */
#include <stdlib.h>

#include "coll/p2p.h"
#include "coll/abort.h"
#include "coll/notice.h"
#include "msg/tag_internal.h"

#define P2P_OPS_MAX 33 /* a receive, and a send for each bit of a rank */

struct p2p_op {
	struct memtug_request *request;
	int rank;
	bool receives;
};

struct p2p {
	struct memtug_endpoint *endpoint;
	unsigned int users; /* the group, and each message until its callback */
	bool failure_seen; /* by a callback */
	unsigned int count;
	struct p2p_op ops[P2P_OPS_MAX];
	struct memtug_envelope envelope;
	char *buffer;
	void *allocation;
};

int p2p_open(struct memtug_group *group, uint64_t size)
{
	struct p2p *p2p = calloc(1, sizeof(*p2p));
	void *allocation = calloc(1, size + CACHE_LINE);

	p2p_close(group);
	if (!p2p || !allocation) {
		free(p2p);
		free(allocation);
		return group_abort(group, fail(-ENOMEM, "no memory for a group's messages"),
				   group->rank);
	}
	p2p->endpoint = group->endpoint;
	p2p->users = 1;
	p2p->envelope.size = sizeof(p2p->envelope);
	p2p->allocation = allocation;
	p2p->buffer = (char *)allocation + (-(uintptr_t)allocation & (CACHE_LINE - 1));
	group->p2p = p2p;
	return 0;
}

static void p2p_put(int status, void *arg)
{
	struct p2p *p2p = arg;

	guard_own_endpoint(p2p->endpoint);
	p2p->failure_seen |= status;
	if (--p2p->users)
		return;
	free(p2p->allocation);
	free(p2p);
}

void p2p_close(struct memtug_group *group)
{
	struct p2p *p2p = group->p2p;

	if (!p2p)
		return;
	for (unsigned int i = 0; i < p2p->count; i++) {
		if (memtug_request_status(p2p->ops[i].request) == -EINPROGRESS)
			memtug_request_cancel(p2p->ops[i].request);
		memtug_request_free(p2p->ops[i].request);
	}
	group->p2p = NULL;
	p2p_put(0, p2p);
}

char *p2p_buffer(struct p2p *p2p)
{
	return p2p->buffer;
}

static int p2p_abort_on_error(struct memtug_group *group, int rank, int err)
{
	struct memtug_peer *peer = group->members[rank].peer;

	if (!peer)
		return group_abort_peer_lost(group, rank,
					     fail(-ECONNRESET, "its connection has ended"));
	if (link_status(&peer->link))
		return group_abort_peer_lost(group, rank, link_status(&peer->link));
	if (err == -EAGAIN)
		err = fail(-ENOMEM, "max_requests leaves none for a group's messages");
	return group_abort(group, err, group->rank);
}

static int p2p_start(struct memtug_group *group, int rank, void *data, uint64_t length,
		     bool receives)
{
	struct p2p *p2p = group->p2p;
	struct memtug_peer *peer = group->members[rank].peer;
	struct p2p_op *pending = &p2p->ops[p2p->count];
	struct iovec iov = { data, length };
	uint64_t tag = group->id & ~NOTICE_TAG;
	struct memtug_op op = {
		.size = sizeof(op),
		.done = p2p_put,
		.arg = p2p,
		.envelope = &p2p->envelope,
	};
	int err = -ECONNRESET;

	if (peer && receives) {
		/* With no connection its death would not show. A message that it left still counts. */
		link_connect(&peer->link);
		err = tag_internal_receive(group->endpoint, peer, tag, 0, &iov, 1, &op,
					   &pending->request);
	} else if (peer) {
		err = tag_internal_send(peer, tag, &iov, 1, &op, &pending->request);
	}
	if (err)
		return p2p_abort_on_error(group, rank, err);
	pending->rank = rank;
	pending->receives = receives;
	p2p->count++;
	p2p->users++;
	return 0;
}

int p2p_send(struct memtug_group *group, int rank, const void *data, uint64_t length)
{
	return p2p_start(group, rank, (void *)data, length, false);
}

int p2p_receive(struct memtug_group *group, int rank, void *buffer, uint64_t length)
{
	return p2p_start(group, rank, buffer, length, true);
}

/*
 * A message that is too long has at least brought its start, which may say why. A receiver that has
 * gone may have had all that it needed; if not, the next receive from it fails.
 */
static int p2p_op_status(const struct p2p_op *pending)
{
	int status = memtug_request_status(pending->request);

	return status == (pending->receives ? -EMSGSIZE : -ECONNRESET) ? 0 : status;
}

int p2p_awaited_rank(const struct p2p *p2p)
{
	int rank = -1;

	for (unsigned int i = 0; i < p2p->count; i++) {
		const struct p2p_op *pending = &p2p->ops[i];
		int status = p2p_op_status(pending);

		/* An abort sent before the member left says more, and its callback comes first. */
		if (status == -EINPROGRESS || (status && !p2p->failure_seen))
			rank = pending->rank;
		else if (status)
			return -1;
	}
	return rank;
}

int p2p_poll(struct memtug_group *group)
{
	struct p2p *p2p = group->p2p;

	if (p2p_awaited_rank(p2p) >= 0)
		return -EINPROGRESS;
	for (unsigned int i = 0; i < p2p->count; i++) {
		const struct p2p_op *pending = &p2p->ops[i];
		int status = p2p_op_status(pending);

		if (status && status != -EINPROGRESS)
			return p2p_abort_on_error(group, pending->rank, status);
	}
	while (p2p->count)
		memtug_request_free(p2p->ops[--p2p->count].request);
	return 0;
}

uint64_t p2p_received(const struct p2p *p2p)
{
	return p2p->envelope.length;
}

int p2p_check_length(struct memtug_group *group, int rank, uint64_t length)
{
	if (p2p_received(group->p2p) == length)
		return 0;
	return group_abort(group,
			   fail(-EPROTO, "member %d sent %ju bytes in place of %ju", rank,
				(uintmax_t)p2p_received(group->p2p), (uintmax_t)length),
			   rank);
}

void p2p_drop_unreceived(struct memtug_endpoint *endpoint, struct memtug_peer *source, uint64_t id)
{
	if (!endpoint->closed)
		tag_internal_drop(endpoint, source, id & ~NOTICE_TAG, 0);
}

void p2p_drop_all_from(struct memtug_peer *peer)
{
	tag_internal_drop(peer->endpoint, peer, 0, ~NOTICE_TAG);
}
