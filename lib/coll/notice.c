// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sending notices, under the endpoint's lock. One that goes out at once gives its request back at
 * once, so that a member can tell any number of others without making progress.
 */
#include <stdlib.h>

#include "core/request.h"
#include "coll/notice.h"
#include "msg/tag_internal.h"

struct outgoing {
	struct list node;
	struct memtug_request *request;
	char data[];
};

/* Any copy has room for a notice with no body. */
static void outgoing_free(struct coll_context *context, struct outgoing *outgoing)
{
	if (context->spare)
		free(outgoing);
	else
		context->spare = outgoing;
}

static struct outgoing *outgoing_alloc(struct coll_context *context, size_t length)
{
	struct outgoing *outgoing = context->spare;

	if (!outgoing || length)
		return malloc(sizeof(*outgoing) + sizeof(struct notice) + length);
	context->spare = NULL;
	return outgoing;
}

void notices_reap(struct coll_context *context)
{
	list_for_each(node, &context->outgoing) {
		struct outgoing *outgoing = container_of(node, struct outgoing, node);

		if (outgoing->request->status == -EINPROGRESS)
			continue;
		memtug_request_free(outgoing->request);
		list_remove(node);
		outgoing_free(context, outgoing);
	}
}

void notices_destroy(struct coll_context *context)
{
	notices_reap(context);
	free(context->spare);
}

int notice_send_with(struct coll_context *context, struct memtug_peer *peer,
		     const struct notice *notice, const void *body, size_t length)
{
	struct outgoing *outgoing;

	if (!peer || link_connect(&peer->link))
		return 0;
	notices_reap(context);
	outgoing = outgoing_alloc(context, length);
	if (!outgoing)
		return fail(-ENOMEM, "no memory for a group's messages");
	memcpy(outgoing->data, notice, sizeof(*notice));
	if (length)
		memcpy(outgoing->data + sizeof(*notice), body, length);
	if (tag_internal_send(peer, NOTICE_TAG,
			      &(struct iovec){ outgoing->data, sizeof(*notice) + length }, 1, NULL,
			      &outgoing->request)) {
		outgoing_free(context, outgoing);
		return link_status(&peer->link) ?
			       0 :
			       fail(-ENOMEM, "no memory or request for a group's messages");
	}
	list_insert(&context->outgoing, &outgoing->node);
	notices_reap(context);
	return 0;
}
