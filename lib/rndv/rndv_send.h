/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The sender's side of an offered message, active or tagged: see rndv/rndv_recv.h.
 *
 * The data stays in the user's buffer, and the request ends when the receiver says that it has taken
 * it, or when all that it pulled has been pushed.
 */
#ifndef RNDV_RNDV_SEND_H
#define RNDV_RNDV_SEND_H

#include "core/protocol.h"
#include "core/request.h"
#include "shm/claim.h"

/* Whether a message of several fragments is worth a key, and so a single copy. */
static inline bool offer_wants_key(const struct memtug_peer *peer, uint64_t length)
{
	const struct config *config = &peer->endpoint->config;

	if (peer->link.remote)
		return length > config->eager_threshold && length >= config->rma_threshold;
	return length > config->eager_threshold && length >= config->single_copy_threshold &&
	       config->paths.path[0] != MEMTUG_PATH_COPY;
}

/* Registers the request's buffer if it can. Returns -EFAULT if that shows it to be bad. */
int offer_register(struct memtug_request *request, unsigned int flags);

/* Fills in an offer of the request's message, and returns how much of it to send. */
uint32_t offer_describe(struct memtug_request *request, struct offer_record *record);

/* That offer has been sent. */
void offer_made(struct memtug_request *request);

/* Asks the receiver to drop it. Returns 0, or -EALREADY if it is known to have matched. */
int offer_withdraw(struct memtug_request *request);

/* The release function of any request that holds a struct outgoing. */
void offer_release(struct memtug_request *request);

/* Sends the next part of a message. Returns false if there is no room. */
bool outgoing_send_part(struct memtug_peer *peer, struct outgoing *message, uint64_t length,
			uint8_t kind, int64_t *budget);

/* Does what the peer has asked for, and returns whether that was all. */
bool offers_work(struct memtug_peer *peer, int64_t *budget);

/* The peer's request that made the offer @id, or null if that has ended. */
struct memtug_request *offer_find(const struct memtug_peer *peer, uint64_t id);

enum rx_status offer_take_pull(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status offer_take_taken(struct memtug_peer *peer, const struct ring_record *record);

/* assist.c: copying the back of a message for its receiver. */
enum rx_status assist_take_invite(struct memtug_peer *peer, const struct ring_record *record);
void assist_work(struct memtug_peer *peer, int64_t *budget);
void assist_stop(struct memtug_peer *peer);

struct assist {
	struct memtug_request *request;
	struct claims claims;
	uint64_t chunk;
	bool streaming; /* the receiver has asked for that */
	struct rkey target;
};

#endif
