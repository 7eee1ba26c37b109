// SPDX-License-Identifier: BSD-2-Clause
/*
 * A blocking receive that takes its message straight from a fast box.
 *
 * Between a message's arrival and the reply to it, the request and the rest of a progress call cost a
 * third as much as the cache line itself. So where the order of matching allows, the call watches its
 * source's ring for a moment before it posts anything.
 */
#include "msg/tag.h"

#define ROUNDS 2 /* that share one burst of polls, with a progress call after each */
#define STREAK_MAX 64 /* messages in a row with no progress call */

/* Whether the next record from the source would be this receive's to take, if it matched. */
static force_inline bool is_first_in_line(const struct memtug_peer *source,
					  const struct tag_space *space)
{
	return source->link.rx_fast && !source->deferred && !msg_reassembly(source)->length &&
	       list_empty(&space->posted.unindexed) && list_empty(&space->posted.indexed) &&
	       list_empty(&space->unexpected.messages);
}

static force_inline bool fastpath_take(struct memtug_peer *source, const struct ring_record *record,
				       const struct tag_pattern *pattern,
				       const struct buffer *buffer, const struct op_ctx *ctx)
{
	struct msg_header header;

	if (record->kind != TAG_EAGER || !tag_read_trailer(&header, record) ||
	    tag_space_of(&header) != ctx->space || !pattern_matches(pattern, source, header.tag) ||
	    header.length > buffer->length)
		return false;
	copy_bytes(buffer->base, record->data, header.length);
	if (ctx->envelope) {
		envelope_fill(ctx->envelope, source, &header);
		ctx->envelope->received = header.length;
	}
	fifo_consume_inline(&source->link, record);
	return true;
}

bool tag_recv_fastpath(const struct tag_pattern *pattern, const struct buffer *buffer,
		       const struct op_ctx *ctx)
{
	struct memtug_peer *source = pattern->source;
	struct memtug_endpoint *endpoint = source->endpoint;
	const struct tag_space *space = tag_endpoint(endpoint)->spaces[ctx->space];
	unsigned int polls = spin_polls(&endpoint->host.spin, SPIN_LOAD) / ROUNDS;
	struct ring_record record;
	int found = 0;

	if (!space || link_host_armed(&endpoint->host) || !polls)
		return false;
	for (int round = 0; round <= ROUNDS && is_first_in_line(source, space); round++) {
		for (unsigned int looks = round ? polls : 1; looks && !found; looks--)
			found = ring_peek(&source->link.rx, &record);
		if (found) {
			/* A source that always has a message ready must not starve the others. */
			if (!round && ++tag_endpoint(endpoint)->fastpath_streak % STREAK_MAX == 0)
				return false;
			return found > 0 && fastpath_take(source, &record, pattern, buffer, ctx);
		}
		if (round == ROUNDS || endpoint_progress(endpoint) ||
		    !list_empty(&endpoint->sending))
			break;
	}
	return false;
}
