/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Notices: the control messages of groups, which reach a member whatever it is waiting for.
 *
 * They all have one tag in the library's own tag space, so those from one sender stay in order, and
 * come after the group's data that it sent before. group/mailbox.h receives them.
 */
#ifndef COLL_NOTICE_H
#define COLL_NOTICE_H

#include "coll/comm.h"

#define NOTICE_TAG (UINT64_C(1) << 63) /* no group's tag has this bit */

/* The comments say what @key, @number and @value are. */
enum notice_kind {
	NOTICE_ABORT, /* a group's id, and the first collective that fails */
	/* See group/join.c. */
	NOTICE_JOIN, /* the hash of a list and a tag, the id of the member's call, and the tag */
	NOTICE_LEAVE, /* likewise */
	NOTICE_VERDICT, /* that hash, that id or 0, and the new group's id */
	NOTICE_OWED, /* as the notice that went unanswered; this one is only stored, never sent */
	NOTICE_BAD_LIST, /* the tag of a call whose list was invalid */
	/* See group/deadlock.c. */
	NOTICE_PROBE, /* that hash and 0, or a group's id and a collective; the id of the origin */
	/* See group/shrink.c. */
	NOTICE_VOTE, /* the old group's id, which of its shrinks, and a count of collectives */
	NOTICE_GIVE_UP, /* likewise, with no count */
	NOTICE_GONE, /* the old group's id */
};

struct notice {
	uint32_t kind;
	uint32_t final; /* the sender of a vote has decided; a probe has found a cycle */
	uint64_t key;
	uint64_t number;
	uint64_t value;
	union {
		struct fault fault;
		struct {
			uint32_t tag; /* a hash of the origin's */
			int32_t first_hop; /* a rank of the origin's list */
			uint16_t hops;
			uint16_t turn;
		} probe;
	};
	uint32_t reserved;
};

_Static_assert(sizeof(struct notice) == 48, "a notice has no padding");

/*
 * Sends a copy of @notice, followed by @length bytes of @body. A null or failed @peer is no error,
 * since its failure is reported anyway. Returns 0 or -ENOMEM.
 */
int notice_send_with(struct coll_context *context, struct memtug_peer *peer,
		     const struct notice *notice, const void *body, size_t length);

static inline int notice_send(struct coll_context *context, struct memtug_peer *peer,
			      const struct notice *notice)
{
	return notice_send_with(context, peer, notice, NULL, 0);
}

/* Frees the copies of the notices that have gone out. */
void notices_reap(struct coll_context *context);

/* For an endpoint that has closed. */
void notices_destroy(struct coll_context *context);

#endif
