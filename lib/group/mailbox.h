/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The endpoint's one receive for notices, and the store of those that have come before their call.
 *
 * A stored notice goes when a call takes it, when its group is freed, or when its sender is removed.
 * Those that report a failure may never be asked for, so only a sender's newest few are kept.
 *
 * The endpoint's lock covers everything here.
 */
#ifndef GROUP_MAILBOX_H
#define GROUP_MAILBOX_H

#include "coll/notice.h"

#define MAILBOX_BUCKETS 64

struct stored_notice {
	struct list node;
	uint64_t sender; /* an endpoint's id */
	struct notice notice;
	unsigned char body[];
};

struct incoming_notice {
	struct notice notice;
	unsigned char body[];
};

struct mailbox {
	struct list buckets[MAILBOX_BUCKETS]; /* by sender, oldest first */
	uint64_t events; /* counts notices, and failures of peers */
	struct memtug_request *receive; /* null unless it is posted, or its callback is due */
	bool unhandled; /* there was no memory to store @incoming */
	struct memtug_envelope envelope;
	struct incoming_notice *incoming;
	size_t room; /* the size of that */
	size_t wanted; /* enough for a vote in the largest group so far */
};

/* Release with mailbox_destroy(), once the endpoint has closed. */
void mailbox_init(struct mailbox *mailbox);
void mailbox_destroy(struct mailbox *mailbox);

/* As mailbox_listen(), with room for the notices of a group of @members. */
int mailbox_listen_for(struct coll_context *context, int members);

/* Posts the receive, unless it is posted. Returns 0 or -ENOMEM. */
int mailbox_listen(struct coll_context *context);

/*
 * Waits for a notice or a peer's failure, until @deadline by clock_now(). Returns 0, -ETIMEDOUT,
 * -EINTR or -ENOMEM. @undo is as for group_wait_cancellable(), and is given @group.
 */
int mailbox_wait(const struct memtug_group *group, uint64_t deadline,
		 void (*undo)(const void *group));

/* Returns 0 or -ENOMEM. */
int mailbox_store(struct coll_context *context, uint64_t sender, const struct notice *notice,
		  const void *body, size_t length);

/* The oldest such notice, or null. It stays until mailbox_drop(), which accepts null. */
struct stored_notice *mailbox_find(struct coll_context *context, uint64_t sender,
				   enum notice_kind kind, uint64_t key);
void mailbox_drop(struct stored_notice *stored);

/* The list that has @sender's notices, among others. */
struct list *mailbox_bucket(struct coll_context *context, uint64_t sender);

static inline struct stored_notice *stored_notice_of(struct list *node)
{
	return container_of(node, struct stored_notice, node);
}

void mailbox_peer_removed(struct coll_context *context, const struct memtug_peer *peer);

#endif
