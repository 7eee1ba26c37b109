/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Operations, from their start to the report of their end.
 *
 * An operation starts as a struct report on the stack. It takes a request from the pool only if it
 * has to be queued, or if the user wants a request or a callback.
 */
#ifndef ENDPOINT_REQUEST_H
#define ENDPOINT_REQUEST_H

#include "endpoint/transfer.h"

struct report {
	struct memtug_counter *counter;
	memtug_done_fn done;
	void *arg;
	struct memtug_request **handle;
	struct memtug_request *request;
	unsigned int flags;
};

enum step {
	STEP_BLOCKED, /* it stays at the head of the queue */
	STEP_LEFT, /* it has left the queue, and perhaps ended */
};

struct request_type {
	/* Moves the request at the head of the queue on. */
	enum step (*step)(struct memtug_request *request, int64_t *budget);
	/* Lets go of what the request holds, as it ends. */
	void (*release)(struct memtug_request *request);
};

struct outgoing {
	const char *data;
	uint64_t length;
	uint64_t sent;
	struct memtug_region *region; /* if it is to be offered */
	uint8_t id;
	bool announced; /* its begin or its offer has gone */
};

struct memtug_request {
	struct list node; /* in its peer's queue, the ended list or the pool */
	struct memtug_endpoint *endpoint;
	struct memtug_peer *peer; /* null once it no longer counts as pending */
	const struct request_type *type;
	int status;
	bool held; /* the user has the handle */
	struct memtug_counter *counter;
	memtug_done_fn done;
	void *arg;
	union {
		struct outgoing message;
		struct {
			struct transfer transfer;
			struct memtug_remote *remote;
		};
	};
};

static inline struct memtug_request *request_of(struct list *node)
{
	return container_of(node, struct memtug_request, node);
}

int report_prepare(struct report *report, struct memtug_endpoint *endpoint,
		   const struct memtug_op *op);
void report_deliver(struct report *report, struct memtug_peer *peer);

/* Checks the user's arguments. Follow it with exactly one of finish, start, queue and drop. */
static force_inline int report_begin(struct report *report, struct memtug_endpoint *endpoint,
				     const struct memtug_op *op, struct memtug_request **handle)
{
	*report = (struct report){ .handle = handle };
	return op || handle ? report_prepare(report, endpoint, op) : 0;
}

/* The operation has succeeded within its call. */
static force_inline void report_finish(struct report *report, struct memtug_peer *peer)
{
	if (report->request || report->counter)
		report_deliver(report, peer);
}

/* The operation has failed within its call. Returns @err. */
int report_drop(struct report *report, int err);

/* Makes sure that @report has a request. On failure there is nothing to drop. */
int report_need_request(struct report *report, struct memtug_endpoint *endpoint);

/* Makes the report's request a pending one, that is in no queue. */
void report_start(struct report *report, struct memtug_peer *peer, const struct request_type *type);

/* Queues the report's request, whose own part has been filled in, and moves it on if it is first. */
void report_queue(struct report *report, struct memtug_peer *peer, const struct request_type *type);

void request_end(struct memtug_request *request, int status);

/* Runs up to @budget callbacks, and returns how many. */
int requests_call_back(struct memtug_endpoint *endpoint, unsigned int budget);

/* Lets the callbacks that are due run without their peer. */
void requests_disown(struct memtug_peer *peer);

void requests_free_spare(struct memtug_endpoint *endpoint);

/* Returns @status, with a text to match. */
int status_error(int status);

#endif
