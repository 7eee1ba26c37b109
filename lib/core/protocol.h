/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a protocol registers with the core.
 *
 * The core moves records and runs requests, and knows nothing of what they mean. Whoever opens an
 * endpoint gives it a list of protocols. Each gets zeroed memory in the endpoint and in every peer,
 * its own kinds of record, and a call at each event below. Every member but @number is optional.
 *
 * All calls are made with the endpoint's lock held, and in the order of the list.
 */
#ifndef CORE_PROTOCOL_H
#define CORE_PROTOCOL_H

#include "link/fifo.h"

#define PROTOCOLS_MAX 8
#define PROTOCOL_RECORDS 8

/* The kind of a protocol's record on the wire. */
#define RECORD_KIND(protocol, number) ((protocol)*PROTOCOL_RECORDS + (number))
#define RECORD_NUMBER(kind) ((kind) % PROTOCOL_RECORDS)
#define RECORD_KINDS RECORD_KIND(PROTOCOLS_MAX, 0)

/* What became of an incoming record. */
enum rx_status {
	RX_DONE,
	RX_RETRY, /* leave it in the ring, and offer it again later */
	RX_CORRUPT, /* fail the peer */
};

/*
 * A fast path. It consumes up to @most records straight from the peer's ring, starting with the one
 * whose header has @id and @length, and returns how many. With 0, that record goes to @handle.
 *
 * It adds BATCH_PAUSE if the user has had all that was asked for. The peer's other records then
 * wait for the next progress call, by which time the user may have asked for them too.
 */
#define BATCH_PAUSE (1 << 16)

typedef int (*record_batch_fn)(struct memtug_peer *peer, uint8_t id, uint32_t length, int most);

struct record_handler {
	enum rx_status (*handle)(struct memtug_peer *peer, const struct ring_record *record);
	bool outlives_sender; /* otherwise it is dropped once its sender has failed */
	bool starts_message; /* the program may answer it */
	record_batch_fn handle_batch; /* never used for a guarded client */
};

/* Sends what it can to a peer, within *@budget. Returns whether it has nothing more. */
typedef bool (*peer_send_fn)(struct memtug_peer *peer, int64_t *budget);

struct protocol {
	unsigned int number; /* from 1: it indexes the state, and is part of each record's kind */
	size_t endpoint_size;
	size_t peer_size;
	size_t request_size; /* of its largest struct that starts with a struct memtug_request */
	struct record_handler records[PROTOCOL_RECORDS];

	void (*init)(struct memtug_endpoint *endpoint);
	/* About once a second. */
	void (*housekeeping)(struct memtug_endpoint *endpoint);
	/* The process exits, and may have freed the buffers that no operation has begun to use. */
	void (*exiting)(struct memtug_endpoint *endpoint);
	/* The endpoint is about to close. Progress goes on for what is queued, and runs no handler. */
	void (*closing)(struct memtug_endpoint *endpoint);
	/* The endpoint is closing, and every peer has failed: end the requests that are left. */
	void (*cancel)(struct memtug_endpoint *endpoint);
	/* Every peer has been destroyed. */
	void (*destroy)(struct memtug_endpoint *endpoint);

	void (*peer_init)(struct memtug_peer *peer);
	/* In each progress call after peer_schedule_send(), until every protocol is done. */
	peer_send_fn send;
	/* Whether the peer, though it is allowed no more, may still be writing to a user's buffer. */
	bool (*peer_may_write)(struct memtug_peer *peer);
	/* Whether something of the peer's waits for the user. After the last, call peer_release(). */
	bool (*peer_in_use)(struct memtug_peer *peer);
	/* End what waits for the peer. This may come more than once. */
	void (*peer_failed)(struct memtug_peer *peer);
	/* The user is giving up the handle of a failed peer. This too may come more than once. */
	void (*peer_removed)(struct memtug_peer *peer);

	/*
	 * For a guarded client: 0 unless the protocol waits for it. Otherwise a value that changes when
	 * the oldest such operation ends, or moves on by PROGRESS_UNIT.
	 */
	uint64_t (*peer_awaited)(struct memtug_peer *peer);
	bool blocks_queue; /* the head of the peer's queue may be waiting for that too */

	/* Whether messages wait for the program, other than those of @peer, which may be null. */
	bool (*others_wait)(const struct memtug_endpoint *endpoint, const struct memtug_peer *peer);
	/* Move the sends that a guarded client has held up for so long, and only a flush reports, to copies. */
	void (*peer_copy_sends)(struct memtug_peer *peer, uint64_t waited_ns);
	/* Drop the messages that a guarded client has left behind. */
	void (*peer_discard)(struct memtug_peer *peer);
};

#define for_each_protocol(protocol, endpoint)                                       \
	for (const struct protocol *const *next = (endpoint)->protocols, *protocol; \
	     (protocol = *next); next++)

#define protocols_call(endpoint, event, arg)    \
	for_each_protocol(protocol, endpoint) { \
		if (protocol->event)            \
			protocol->event(arg);   \
	}

#endif
