/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The sender's side of a rendezvous, which rndv/rndv.h describes.
 *
 * The data stays in the user's buffer. The request ends when FIN comes, or when all that a pipeline
 * asked for has been sent.
 */
#ifndef RNDV_RNDV_SEND_H
#define RNDV_RNDV_SEND_H

#include "rndv/rndv.h"

struct rndv_send {
	struct memtug_request request; /* it has an id from its RTS on */
	const struct buffer *buffer;
	struct memtug_region *region; /* behind the rkey */
	struct net_mr *pin; /* in place of @region, for another node */
	uint8_t via; /* the conduit that the user named, or 0 */
	bool optional; /* for its RTS */

	/* Set up when the RTS goes. */
	bool matched;
	bool cancelling;
	bool revoked; /* the RTS had an rkey, which has been taken back */
	bool stopped; /* the pipeline is to stop, and the request to end with @outcome */
	int32_t outcome;
	uint64_t wanted; /* by a pipeline, or else 0 */
	uint64_t sent;
	struct net_rkey net_key;
	struct list due;
};

extern const struct protocol rndv_send_protocol;

/* Whether a message is long enough to be worth an rkey, and so a single copy. */
static inline bool rndv_wants_rkey(const struct memtug_peer *peer, uint64_t length)
{
	const struct config *config = &peer->endpoint->config;

	if (peer->link.remote)
		return length > config->eager_threshold && length >= config->rma_threshold;
	return length > config->eager_threshold && length >= config->single_copy_threshold &&
	       config->paths.path[0] != MEMTUG_PATH_COPY;
}

/* Whether the receiver has said that it would only ask for a pipeline. It counts the message. */
static inline bool rndv_may_skip(const struct memtug_peer *peer)
{
	uint32_t *unasked = &rndv_send_peer(peer)->unasked;

	return *unasked && (*unasked)--;
}

/* For a request that may come to use a rendezvous. Undo with rndv_send_release(). */
static inline void rndv_send_init(struct rndv_send *send, const struct buffer *buffer, uint8_t via)
{
	send->buffer = buffer;
	send->region = NULL;
	send->pin = NULL;
	send->via = via;
	send->optional = false;
}

void rndv_send_release(struct rndv_send *send);

/* Registers the buffer if it can, with BUFFER_* @flags. Returns -EFAULT if that shows it to be bad. */
int rndv_send_register(struct rndv_send *send, unsigned int flags);

static inline bool rndv_send_has_rkey(const struct rndv_send *send)
{
	return send->region || send->pin;
}

/* Fills in the RTS, and returns how much of it to send. Once it has gone, call the second. */
uint32_t rndv_send_pack_rts(const struct rndv_send *send, struct rndv_rts *rts);
void rndv_send_rts_sent(struct rndv_send *send);

/* Takes the request out of its peer's queue, so that later ones go on while it waits. */
static inline void rndv_send_dequeue(struct rndv_send *send)
{
	list_append(&rndv_send_peer(send->request.peer)->waiting, &send->request.node);
}

/*
 * Takes the rkey back, so that the receiver's copy fails and it asks for a pipeline. The buffer may
 * then be moved. Returns false while another node has yet to confirm this: call it again later.
 */
bool rndv_send_revoke(struct rndv_send *send);

/* Asks the receiver to drop the RTS. Returns 0, or -EALREADY if it is known to have matched. */
int rndv_send_cancel(struct rndv_send *send);

#endif
