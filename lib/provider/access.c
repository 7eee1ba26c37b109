// SPDX-License-Identifier: BSD-2-Clause
/*
 * The life of an RMA or atomic operation: find the region, start, and end.
 *
 * A program may close a region and give its key to another, and nobody tells the peers. A remote
 * for the old one moves nothing, so an operation that a cached remote refuses asks for the key
 * again, once.
 */
#include "access.h"
#include "control.h"

static void finish(struct operation *operation, int status)
{
	if (!status && operation->flags & FI_REMOTE_CQ_DATA && !operation->endpoint->closing)
		status = control_notify(operation);
	operation_end_part(status, operation);
}

static void ask(struct operation *operation)
{
	int err;

	operation->access.asked = true;
	err = control_ask(operation->access.contact, operation);
	if (err)
		finish(operation, err);
	else if (operation->flags & FI_INJECT)
		operation->access.contact->stalled++;
}

/* Bounds, rights and alignment are checked before anything can show that a region has gone. */
static bool may_be_stale(int status)
{
	return status == -ESTALE || status == -ERANGE || status == -EACCES || status == -EINVAL;
}

void access_end_part(int status, void *arg)
{
	struct operation *operation = arg;

	if (operation->parts > 1) {
		operation_end_part(status, operation);
		return;
	}
	status = operation->status ?: status;
	if (may_be_stale(status) && !operation->access.asked && !operation->endpoint->closing) {
		operation->status = 0;
		ask(operation);
	} else {
		finish(operation, status);
	}
}

static void start(struct operation *operation, struct memtug_remote *remote)
{
	access_end_part(operation->access.start(operation, remote), operation);
}

void access_answered(struct operation *operation, int status, const void *key, size_t length)
{
	const struct access *access = &operation->access;
	struct memtug_remote *remote;

	if (operation->flags & FI_INJECT)
		access->contact->stalled--;
	if (!status)
		status = contact_learn(access->contact, access->key, key, length, &remote);
	else if (!operation->endpoint->closing)
		contact_forget(access->contact, access->key);
	if (status)
		finish(operation, status);
	else
		start(operation, remote);
}

void access_begin(struct operation *operation)
{
	const struct access *access = &operation->access;
	struct memtug_remote *remote = contact_recall(access->contact, access->key);

	if (!access->length)
		finish(operation, 0);
	else if (likely(remote))
		start(operation, remote);
	else
		ask(operation);
}
