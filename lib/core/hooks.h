/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How progress reaches the layers above.
 *
 * Tagged messages may arrive before the program has made any call for them, and are on the fast
 * path, so that layer is called by name. The others attach themselves when they are first used.
 */
#ifndef CORE_HOOKS_H
#define CORE_HOOKS_H

#include "core/endpoint.h"

int tagged_open(struct memtug_endpoint *endpoint);

/* Ends the receives that are still posted. */
void tagged_cancel(struct memtug_endpoint *endpoint);

/* Every peer has been destroyed. */
void tagged_close(struct memtug_endpoint *endpoint);

/* The peer has failed, and its fetches have ended. This may come more than once. */
void tagged_peer_failed(struct memtug_peer *peer);

/* The user is giving the handle up. */
void tagged_peer_removed(struct memtug_peer *peer);

/*
 * The fast path: consumes up to @most records from the ring for as long as each is a whole message
 * like @first that the oldest receive has room for. Returns how many.
 */
int tagged_take_run(struct memtug_peer *peer, const struct ring_record *first, int most);

enum rx_status tagged_take_whole(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status tagged_take_begin(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status tagged_take_part(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status tagged_take_offer(struct memtug_peer *peer, const struct ring_record *record);

#endif
