// SPDX-License-Identifier: BSD-2-Clause
/* A fetch from another node by RMA. Any number run at once, and one that fails is pulled instead. */
#include <stdlib.h>

#include "rndv/rndv_recv.h"
#include "link/remote.h"

struct haul {
	struct net_read read;
	struct fetch *fetch;
};

static void forget(struct fetch *fetch)
{
	free(fetch->haul);
	fetch->haul = NULL;
}

static void ended(struct net_read *read)
{
	struct fetch *fetch = container_of(read, struct haul, read)->fetch;
	struct memtug_peer *peer = fetch->peer;
	/* A sender that has given the connection up may have reused its buffer during the read. */
	int err = read->status ? fetch_blame(fetch, -EFAULT) : link_refusal(&peer->link);
	bool again = read->status && !err;

	forget(fetch);
	if (!again) {
		fetch_finish(fetch, err, true);
		return;
	}
	fetch->suspect = true;
	fetch->state = FETCH_TO_PULL;
	list_append(&peer->fetches.started, &fetch->node);
	peer_schedule_send(peer);
}

bool haul_begin(struct fetch *fetch)
{
	struct memtug_peer *peer = fetch->peer;

	fetch->haul = fetch->buffer->runs ? NULL : malloc(sizeof(*fetch->haul));
	if (!fetch->haul)
		return false;
	*fetch->haul = (struct haul){
		.read.grant = fetch->grant,
		.read.span = registry_span(&peer->endpoint->registry, fetch->buffer->base,
					   fetch->length),
		.read.end = ended,
		.fetch = fetch,
	};
	if (!link_read(&peer->link, &fetch->haul->read)) {
		forget(fetch);
		return false;
	}
	fetch->state = FETCH_HAULED;
	list_append(&peer->fetches.hauls, &fetch->node);
	return true;
}

void hauls_cancel(struct memtug_peer *peer)
{
	list_for_each(node, &peer->fetches.hauls) {
		struct fetch *fetch = fetch_of(node);

		net_cancel_read(peer->link.host->net, &fetch->haul->read);
		forget(fetch);
		fetch_finish(fetch, peer->link.error, false);
	}
}
