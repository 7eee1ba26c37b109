// SPDX-License-Identifier: GPL-2.0
/*
 * KNEM's asynchronous DMA copies. The caller makes every check, and pins its own buffer as a
 * single-use region. A work item then runs the descriptor's copies in order, and sets their statuses.
 *
 * Nobody can kill a kernel thread, so it gets only copies between pinned regions, which wait for
 * nothing but an engine. Whatever is not queued here is run by its caller, as KNEM allows.
 */
#include <linux/slab.h>

#include "copy.h"
#include "dma_pool.h"
#include "knem_async.h"
#include "transfer.h"

#define MAX_DEPTH 64

struct queued_copy {
	struct list_head node;
	struct memtug_ioc_copy request;
	struct memtug_transfer transfer;
	u8 *slot;
};

static struct workqueue_struct *workqueue;

int memtug_knem_queues_init(void)
{
	workqueue = alloc_workqueue("memtug_knem", WQ_UNBOUND, 0);
	return workqueue ? 0 : -ENOMEM;
}

void memtug_knem_queues_exit(void)
{
	destroy_workqueue(workqueue);
}

static void queue_run(struct work_struct *work)
{
	struct memtug_knem_queue *queue = container_of(work, struct memtug_knem_queue, work);
	struct queued_copy *copy;

	spin_lock(&queue->lock);
	while ((copy = list_first_entry_or_null(&queue->copies, struct queued_copy, node))) {
		spin_unlock(&queue->lock);
		memtug_copy_finish(queue->client, &copy->transfer, &copy->request);
		/* A thread that sees the status must then see the bytes. */
		smp_store_release(copy->slot, memtug_knem_status(copy->request.result));
		cond_resched();

		spin_lock(&queue->lock);
		list_del(&copy->node);
		WRITE_ONCE(queue->depth, queue->depth - 1);
		kfree(copy);
		wake_up_all(&queue->finished);
	}
	spin_unlock(&queue->lock);
}

void memtug_knem_queue_init(struct memtug_knem_queue *queue, struct memtug_client *client)
{
	queue->client = client;
	INIT_WORK(&queue->work, queue_run);
	init_waitqueue_head(&queue->finished);
	spin_lock_init(&queue->lock);
	INIT_LIST_HEAD(&queue->copies);
	queue->depth = 0;
}

/* For a descriptor that is closing. Each copy takes at most one more step. */
void memtug_knem_queue_stop(struct memtug_knem_queue *queue)
{
	struct queued_copy *copy;

	spin_lock(&queue->lock);
	list_for_each_entry(copy, &queue->copies, node)
		WRITE_ONCE(copy->transfer.abandoned, true);
	spin_unlock(&queue->lock);
	flush_work(&queue->work);
}

static bool copy_begin(struct queued_copy *copy)
{
	return memtug_copy_begin_pinned(&copy->transfer, &copy->request);
}

/* The request's iovecs become a region, which ends with the copy, the descriptor or the caller. */
static bool copy_pin_and_begin(struct queued_copy *copy, struct memtug_client *client)
{
	struct memtug_ioc_copy *request = &copy->request;
	const struct memtug_policy policy = {
		.flags = MEMTUG_REGION_SINGLE_USE |
			 (request->flags & MEMTUG_COPY_GET ? MEMTUG_REGION_WRITE :
							     MEMTUG_REGION_READ),
		.owner = current_euid(),
		.user = INVALID_UID,
		.group = INVALID_GID,
	};
	struct memtug_region *region;
	bool begun = false;

	region = memtug_region_describe(&policy, request->local, request->nr_iov);
	if (IS_ERR(region))
		return false;
	if (region->vec.length >= MEMTUG_OFFLOAD_MIN_BYTES &&
	    !memtug_region_register(region, client)) {
		request->flags ^= MEMTUG_COPY_IOVEC | MEMTUG_COPY_REGION;
		request->local = region->cookie.value;
		request->nr_iov = 0;
		begun = copy_begin(copy);
		if (!begun)
			memtug_region_end(region);
	}
	memtug_region_put(region);
	return begun;
}

/*
 * Starts a request of memtug_copy_clipped()'s, whose status is to go in @slot. Returns false, having
 * done nothing, if the caller is to run it. Threads that race here may each exceed the depth by one.
 */
bool memtug_knem_queue_copy(struct memtug_knem_queue *queue, const struct memtug_ioc_copy *request,
			    u8 *slot)
{
	struct queued_copy *copy;

	if (READ_ONCE(queue->depth) >= MAX_DEPTH || !memtug_dma_pool_provide())
		return false;
	copy = kmalloc(sizeof(*copy), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!copy)
		return false;
	copy->request = *request;
	copy->slot = slot;
	if (request->flags & MEMTUG_COPY_IOVEC ? !copy_pin_and_begin(copy, queue->client) :
						 !copy_begin(copy)) {
		kfree(copy);
		return false;
	}

	WRITE_ONCE(*slot, KNEM_STATUS_PENDING);
	spin_lock(&queue->lock);
	list_add_tail(&copy->node, &queue->copies);
	WRITE_ONCE(queue->depth, queue->depth + 1);
	spin_unlock(&queue->lock);
	queue_work(workqueue, &queue->work);
	return true;
}

static bool queue_uses(struct memtug_knem_queue *queue, u64 cookie)
{
	struct queued_copy *copy;
	bool found = false;

	spin_lock(&queue->lock);
	list_for_each_entry(copy, &queue->copies, node)
		found |= copy->request.cookie == cookie || copy->request.local == cookie;
	spin_unlock(&queue->lock);
	return found;
}

/* Waits for the copies that use a region. */
int memtug_knem_queue_wait(struct memtug_knem_queue *queue, u64 cookie)
{
	return wait_event_killable(queue->finished, !queue_uses(queue, cookie)) ? -EINTR : 0;
}
