// SPDX-License-Identifier: BSD-2-Clause
/* Receiving notices, handing each to its protocol, and storing those that come early. */
#include <stdlib.h>

#include "coll/abort.h"
#include "coll/p2p.h"
#include "group/group.h"
#include "msg/tag_internal.h"

#define FAILURES_MAX 16 /* kept of one sender */
#define STORED_MAX 4096 /* of one sender: a few for each of its threads */

static struct mailbox *mailbox_of(struct coll_context *context)
{
	return &group_context_of(context)->mailbox;
}

void mailbox_init(struct mailbox *mailbox)
{
	for (int i = 0; i < MAILBOX_BUCKETS; i++)
		list_init(&mailbox->buckets[i]);
}

void mailbox_destroy(struct mailbox *mailbox)
{
	for (int i = 0; i < MAILBOX_BUCKETS; i++)
		list_for_each(node, &mailbox->buckets[i])
			free(stored_notice_of(node));
	free(mailbox->incoming);
}

struct list *mailbox_bucket(struct coll_context *context, uint64_t sender)
{
	return &mailbox_of(context)->buckets[sender % MAILBOX_BUCKETS];
}

struct stored_notice *mailbox_find(struct coll_context *context, uint64_t sender,
				   enum notice_kind kind, uint64_t key)
{
	struct list *bucket = mailbox_bucket(context, sender);

	list_for_each(node, bucket) {
		struct stored_notice *stored = stored_notice_of(node);

		if (stored->sender == sender && stored->notice.kind == kind &&
		    stored->notice.key == key)
			return stored;
	}
	return NULL;
}

void mailbox_drop(struct stored_notice *stored)
{
	if (stored)
		list_remove(&stored->node);
	free(stored);
}

static void mailbox_make_room(struct list *bucket, uint64_t sender)
{
	unsigned int count = 0, failures = 0;

	for (struct list *node = bucket->prev, *older; node != bucket; node = older) {
		struct stored_notice *stored = stored_notice_of(node);

		older = node->prev;
		if (stored->sender == sender &&
		    (++count >= STORED_MAX ||
		     (stored->notice.fault.error && ++failures >= FAILURES_MAX)))
			mailbox_drop(stored);
	}
}

int mailbox_store(struct coll_context *context, uint64_t sender, const struct notice *notice,
		  const void *body, size_t length)
{
	struct stored_notice *stored = malloc(sizeof(*stored) + length);

	if (!stored)
		return -ENOMEM;
	stored->sender = sender;
	stored->notice = *notice;
	if (length)
		memcpy(stored->body, body, length);
	mailbox_make_room(mailbox_bucket(context, sender), sender);
	list_insert(mailbox_bucket(context, sender), &stored->node);
	return 0;
}

void mailbox_peer_removed(struct coll_context *context, const struct memtug_peer *peer)
{
	struct list *bucket = mailbox_bucket(context, peer->link.address.id);

	list_for_each(node, bucket)
		if (stored_notice_of(node)->sender == peer->link.address.id)
			mailbox_drop(stored_notice_of(node));
	if (mailbox_of(context)->envelope.peer == peer)
		mailbox_of(context)->envelope.peer = NULL;
}

/* Nothing follows an abort, so it is the moment to drop the data for a group that has gone. */
static int handle_abort(struct coll_context *context, struct memtug_peer *peer,
			const struct notice *notice)
{
	struct memtug_group *group = group_find(context, notice->key);

	if (group) {
		int rank = group_rank_of(group, peer);
		bool answer = notice->number == BOOTSTRAP && group->abort_number != BOOTSTRAP &&
			      !group_is_bootstrapping(group);

		if (rank >= 0)
			group_apply_abort(group, notice->number, &notice->fault);
		/* The sender has not taken the bootstrap's last message. */
		if (rank >= 0 && answer)
			group_send_abort(group, rank);
		return 0;
	}
	p2p_drop_unreceived(context->endpoint, peer, notice->key);
	/* This member may be about to bootstrap that group. */
	if (notice->number == BOOTSTRAP && notice->fault.error)
		return mailbox_store(context, peer->link.address.id, notice, NULL, 0);
	return 0;
}

/* If this fails, it has changed nothing. */
static int mailbox_dispatch(struct coll_context *context, const struct mailbox *mailbox)
{
	const struct notice *notice = &mailbox->incoming->notice;
	struct memtug_peer *peer = mailbox->envelope.peer;

	if (!peer || mailbox->envelope.length < sizeof(*notice))
		return 0;
	switch (notice->kind) {
	case NOTICE_ABORT:
		return handle_abort(context, peer, notice);
	case NOTICE_JOIN:
	case NOTICE_LEAVE:
	case NOTICE_VERDICT:
	case NOTICE_BAD_LIST:
		return join_handle_notice(context, peer, notice);
	case NOTICE_PROBE:
		deadlock_handle_probe(context, peer, notice);
		return 0;
	case NOTICE_VOTE:
	case NOTICE_GIVE_UP:
	case NOTICE_GONE:
		return shrink_handle_notice(context, peer, mailbox->incoming,
					    mailbox->envelope.length - sizeof(*notice));
	default:
		return 0;
	}
}

static void mailbox_received(int status, void *arg)
{
	struct coll_context *context = arg;
	struct mailbox *mailbox = mailbox_of(context);

	guard_own_endpoint(context->endpoint);
	memtug_request_free(mailbox->receive);
	mailbox->receive = NULL;
	mailbox->unhandled = !status;
	if (!status || status == -ECANCELED || mailbox->envelope.peer)
		mailbox_listen(context);
	mailbox->events++;
}

int mailbox_listen(struct coll_context *context)
{
	struct mailbox *mailbox = mailbox_of(context);
	struct memtug_request *receive;
	struct memtug_op op = {
		.size = sizeof(op),
		.done = mailbox_received,
		.arg = context,
		.envelope = &mailbox->envelope,
	};

	if (mailbox->receive)
		return 0;
	if (mailbox->unhandled && mailbox_dispatch(context, mailbox))
		return fail_memory();
	mailbox->unhandled = false;
	if (mailbox->room < mailbox->wanted) {
		free(mailbox->incoming);
		mailbox->incoming = malloc(mailbox->wanted);
		mailbox->room = mailbox->incoming ? mailbox->wanted : 0;
	}
	mailbox->envelope = (struct memtug_envelope){ .size = sizeof(mailbox->envelope) };
	if (mailbox->incoming &&
	    !tag_internal_receive(context->endpoint, NULL, NOTICE_TAG, 0,
				  &(struct iovec){ mailbox->incoming, mailbox->room }, 1, &op,
				  &receive)) {
		mailbox->receive = receive;
		return 0;
	}
	return fail(-ENOMEM, "no memory or request for a group's messages");
}

int mailbox_listen_for(struct coll_context *context, int members)
{
	struct mailbox *mailbox = mailbox_of(context);

	mailbox->wanted = max_u64(mailbox->wanted, sizeof(struct notice) + (members + 7) / 8);
	/* Its callback posts a longer one. */
	if (mailbox->receive && mailbox->room < mailbox->wanted)
		memtug_request_cancel(mailbox->receive);
	return mailbox_listen(context);
}

struct mailbox_mark {
	const struct memtug_group *group;
	uint64_t events;
	void (*undo)(const void *group);
};

static bool mailbox_has_news(const void *arg)
{
	const struct mailbox_mark *mark = arg;

	return mailbox_of(mark->group->context)->events != mark->events;
}

static void mailbox_wait_undo(const void *arg)
{
	const struct mailbox_mark *mark = arg;

	mark->undo(mark->group);
}

int mailbox_wait(const struct memtug_group *group, uint64_t deadline,
		 void (*undo)(const void *group))
{
	struct mailbox *mailbox = mailbox_of(group->context);
	uint64_t now = clock_now();

	if (!mailbox->receive)
		return mailbox_listen(group->context);
	if (now >= deadline)
		return -ETIMEDOUT;
	return group_wait_cancellable(group,
				      deadline == UINT64_MAX ?
					      MEMTUG_FOREVER :
					      (int)((deadline - now - 1) / NS_PER_MS + 1),
				      mailbox_has_news, undo ? mailbox_wait_undo : NULL,
				      &(struct mailbox_mark){ group, mailbox->events, undo });
}
