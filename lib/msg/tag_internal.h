/* SPDX-License-Identifier: BSD-2-Clause */
/* Tagged messages for the layers above, in a space that no user can name. */
#ifndef MSG_TAG_INTERNAL_H
#define MSG_TAG_INTERNAL_H

#include <memtug.h>

#define TAG_INTERNAL_SPACE MEMTUG_TAG_SPACES

/* Each is its public namesake, except that it ignores the space in @op. */
int tag_internal_send(struct memtug_peer *peer, uint64_t tag, const struct iovec *iov, size_t count,
		      const struct memtug_op *op, struct memtug_request **request);
int tag_internal_receive(struct memtug_endpoint *endpoint, struct memtug_peer *source, uint64_t tag,
			 uint64_t ignore, const struct iovec *iov, size_t count,
			 const struct memtug_op *op, struct memtug_request **request);

/*
 * An internal receive from any source is always posted, so past unexpected_limit it is no reason to
 * read a peer. Whoever really waits for one calls this with 1 before, and with -1 after.
 */
void tag_internal_expect(struct memtug_endpoint *endpoint, int change);

/* Drops the messages that wait for a receive and match, and returns how many. */
int tag_internal_drop(struct memtug_endpoint *endpoint, struct memtug_peer *source, uint64_t tag,
		      uint64_t ignore);

#endif
