// SPDX-License-Identifier: BSD-2-Clause
/* Choosing transfers for the io_uring, and taking its results. */
#include <stdio.h>

#include "rma/rma_async.h"
#include "util/memcheck.h"

static int async_room(struct memtug_endpoint *endpoint)
{
	if (endpoint->config.async_threshold == UINT64_MAX ||
	    !config_allows(&endpoint->config, MEMTUG_PATH_DEVICE))
		return -ECANCELED;
	return uring_room(&endpoint->uring, &endpoint->device);
}

bool rma_async_suits(struct memtug_remote *remote, bool write, const struct iov_iter *iter,
		     bool asked)
{
	struct memtug_endpoint *endpoint = remote->peer->endpoint;
	uint64_t pieces = iter->total - iter->next + 1;
	int slots;

	if (iov_iter_done(iter) ||
	    (!asked && (pieces > 1 || iter->piece.length < endpoint->config.async_threshold)))
		return false;
	if (asked ? !rkey_has_device(&remote->rkey) :
		    rkey_path(&remote->rkey, write) != MEMTUG_PATH_DEVICE)
		return false;
	slots = async_room(endpoint);
	return slots > 0 && pieces <= (uint64_t)slots;
}

void rma_async_start(struct memtug_endpoint *endpoint, struct rma_transfer *transfer)
{
	struct device_target target = rkey_device_target(transfer->rkey);
	uint64_t *bytes = transfer->rkey->owner->row->bytes[MEMTUG_PATH_DEVICE];

	for (struct iov_iter iter = transfer->iter; !iov_iter_done(&iter);
	     iov_iter_advance(&iter, iter.piece.length)) {
		if (!transfer->write)
			memcheck_written(iter.piece.buffer, iter.piece.length);
		if (uring_queue(&endpoint->uring, &endpoint->device, &target, transfer->write,
				&iter.piece, transfer)) {
			transfer->outstanding++;
			bytes[transfer->write] += iter.piece.length;
		} else {
			transfer->redo = true;
		}
	}
}

void rma_async_piece_done(void *tag, int status)
{
	struct rma_transfer *transfer = tag;

	transfer->redo |= status == URING_REDO;
	transfer_part_done(transfer, status == URING_REDO ? 0 : status);
}

const char *memtug_endpoint_background_obstacle(struct memtug_endpoint *endpoint)
{
	int err;

	if (!endpoint)
		return "the endpoint is null";
	if (endpoint_inherited(endpoint))
		return INHERITED_TEXT;
	guard_own_endpoint(endpoint);
	err = async_room(endpoint);
	if (err >= 0)
		return NULL;
	if (err == -ECANCELED)
		return "async_threshold is never, or the paths setting leaves device out";
	if (endpoint->device.fd < 0)
		return device_explain(endpoint->device.fd);
	if (err == -ENOPKG)
		return "this library was built without liburing";
	if (!endpoint->device.can_queue)
		return "the module has no io_uring commands on this kernel";
	snprintf(obstacle_text(), ERROR_TEXT_MAX, "io_uring is not available: %s", error_name(err));
	return obstacle_text();
}
