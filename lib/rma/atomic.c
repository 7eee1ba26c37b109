// SPDX-License-Identifier: BSD-2-Clause
/*
 * The user's atomics and notifications, and waiting for a word.
 *
 * Cost rule: on the mapped path an atomic with no request takes no allocation, and no system call
 * unless the owner is asleep on a word.
 */
#include "rma/fastpath.h"

static int check_update(struct memtug_remote *remote, const struct memtug_update *update,
			bool fetch)
{
	const struct rkey_wire *key = &remote->rkey.key;
	int err;

	if (!word_update_valid(update, key->address + update->offset))
		return fail(-EINVAL,
			    "operation %u on %u bytes at offset %ju is unknown or not aligned",
			    update->op, update->width, (uintmax_t)update->offset);
	if (!range_within(update->offset, update->width, key->length))
		return fail(-ERANGE, "the word at offset %ju is not within the region's %ju bytes",
			    (uintmax_t)update->offset, (uintmax_t)key->length);
	err = fetch ? remote_check_right(remote, false) : 0;
	return err ? err : rma_admit(remote, true);
}

/* Does what needs nothing of the owner, and queues the rest. */
static int atomic_start(struct memtug_remote *remote, struct iov_iter *iter,
			const struct rma_atomic *flag, const struct memtug_op *op,
			struct memtug_request **request)
{
	struct memtug_peer *peer = remote->peer;
	int64_t budget = INT64_MAX;
	struct op_ctx ctx;
	int result = op_begin(&ctx, peer->endpoint, op, request);

	if (result)
		return result;
	result = peer->fences ? RKEY_PENDING : 0;
	if (!result && !iov_iter_done(iter))
		result = transfer_direct(&remote->rkey, true, iter, &budget);
	if (!result)
		result = rma_atomic_apply(peer, flag);
	if (result < 0)
		return op_fail(&ctx, peer_map_error(peer, result));
	if (result)
		return rma_queue(remote, true, iter, flag, &ctx);
	op_complete(&ctx, peer);
	return 0;
}

static noinline int start_update(struct memtug_remote *remote, const struct memtug_update *update,
				 void *fetched, const struct memtug_op *op,
				 struct memtug_request **request)
{
	struct iov_iter nothing = { 0 };
	int err;

	if (!remote || !update)
		return fail_null("remote or the update");
	guard_endpoint(remote->peer->endpoint, return fail_inherited());
	err = check_update(remote, update, fetched);
	if (err)
		return err;
	return atomic_start(remote, &nothing, &(struct rma_atomic){ remote, *update, fetched }, op,
			    request);
}

int memtug_atomic(struct memtug_remote *remote, const struct memtug_update *update, void *fetched,
		  const struct memtug_op *op, struct memtug_request **request)
{
	if (op || request)
		return start_update(remote, update, fetched, op, request);
	if (likely(fastpath_update(remote, update, fetched)))
		return 0;
	return start_update(remote, update, fetched, NULL, NULL);
}

int memtug_put_notify(struct memtug_remote *remote, uint64_t offset, const void *buffer,
		      uint64_t length, struct memtug_remote *flag,
		      const struct memtug_update *update, const struct memtug_op *op,
		      struct memtug_request **request)
{
	struct memtug_piece piece = { (void *)buffer, offset, length };
	struct iov_iter iter;
	int err;

	if (!remote || !flag || !update)
		return fail_null("remote, the flag or the update");
	if (remote->peer != flag->peer)
		return fail(-EXDEV, "the flag's region belongs to another peer");
	guard_endpoint(remote->peer->endpoint, return fail_inherited());
	err = iov_iter_check_piece(&piece, remote->rkey.key.length);
	if (!err)
		err = rma_admit(remote, true);
	if (!err)
		err = check_update(flag, update, false);
	if (err)
		return err;
	iov_iter_one(&iter, &piece);
	return atomic_start(remote, &iter, &(struct rma_atomic){ flag, *update, NULL }, op,
			    request);
}

int memtug_remote_atomic_path(struct memtug_remote *remote)
{
	int err;

	if (!remote)
		return fail_null("remote");
	guard_endpoint(remote->peer->endpoint, return fail_inherited());
	err = remote_check_right(remote, true);
	return err ? err : rkey_atomic_path(&remote->rkey);
}

struct word_watch {
	const void *word;
	unsigned int width;
	uint64_t old;
	uint64_t *seen;
	struct memtug_endpoint *endpoint;
	struct block *block;
};

static bool word_has_changed(const void *arg)
{
	const struct word_watch *watch = arg;
	uint64_t value = watch->width == sizeof(uint32_t) ?
				 __atomic_load_n((const uint32_t *)watch->word, __ATOMIC_ACQUIRE) :
				 __atomic_load_n((const uint64_t *)watch->word, __ATOMIC_ACQUIRE);

	if (value == watch->old)
		return false;
	*watch->seen = value;
	return true;
}

static void word_unwatch(const void *arg)
{
	const struct word_watch *watch = arg;

	watch->endpoint->pollers--;
	watch->endpoint->watchers--;
	if (watch->block && !watch->endpoint->closed)
		watch->block->watchers--;
}

int memtug_word_wait(struct memtug_endpoint *endpoint, const void *word, unsigned int width,
		     uint64_t *value, int timeout_ms)
{
	struct memtug_update shape = { .width = width };
	struct word_watch watch;
	int err;

	if (!endpoint || !word || !value)
		return fail_null("endpoint, the word or the value");
	if (!word_update_valid(&shape, (uintptr_t)word))
		return fail(-EINVAL, "%u bytes at %p are not an aligned word of 4 or 8", width,
			    word);
	watch = (struct word_watch){ word,  width,    width == 4 ? (uint32_t)*value : *value,
				     value, endpoint, NULL };
	err = check_timeout(timeout_ms);
	if (err || word_has_changed(&watch))
		return err;
	guard_endpoint(endpoint, return fail_inherited());
	watch.block = heap_find(&endpoint->registry.heap, (void *)word, width);
	if (watch.block)
		watch.block->watchers++;
	endpoint->watchers++;
	endpoint->pollers++;
	err = endpoint_wait_as(endpoint, &(struct waiter){ .over = word_has_changed,
							   .arg = &watch,
							   .timeout_ms = timeout_ms,
							   .flags = WAIT_CANCELLABLE,
							   .undo = word_unwatch });
	word_unwatch(&watch);
	return err;
}
