// SPDX-License-Identifier: GPL-2.0
/*
 * KNEM's asynchronous DMA copies. The caller makes every check, and pins its own buffer as a
 * single-use region. A work item then runs the descriptor's copies in order, and sets their statuses.
 *
 * Nobody can kill a kernel thread, so it gets only copies between pinned regions, which wait for
 * nothing but an engine. Whatever is not queued here is run by its caller, as KNEM allows.
 *
 * A worker's CPU time is charged to nobody, so each user has only a few of them at once.
 */
#include <linux/slab.h>

#include "copy.h"
#include "dma_pool.h"
#include "knem_async.h"
#include "transfer.h"

#define MAX_DEPTH 64
#define MAX_BUSY_QUEUES_PER_USER 4

struct queued_copy {
	struct list_head node;
	struct memtug_ioc_copy request;
	struct memtug_transfer transfer;
	u8 *slot;
};

static struct workqueue_struct *workqueue;

/* The queues whose depth is not zero. The lock nests inside a queue's. */
static LIST_HEAD(busy_queues);
static DEFINE_SPINLOCK(busy_lock);

int memtug_knem_queues_init(void)
{
	workqueue = alloc_workqueue("memtug_knem", WQ_UNBOUND, 0);
	return workqueue ? 0 : -ENOMEM;
}

void memtug_knem_queues_exit(void)
{
	destroy_workqueue(workqueue);
}

/* Charges @queue to the calling user, unless that user has too many busy queues. */
static bool queue_mark_busy(struct memtug_knem_queue *queue)
{
	struct memtug_knem_queue *other;
	unsigned int count = 0;

	queue->user = memtug_accountable_uid();
	spin_lock(&busy_lock);
	list_for_each_entry(other, &busy_queues, busy_node)
		count += uid_eq(other->user, queue->user);
	if (count < MAX_BUSY_QUEUES_PER_USER)
		list_add(&queue->busy_node, &busy_queues);
	spin_unlock(&busy_lock);
	return count < MAX_BUSY_QUEUES_PER_USER;
}

/* Makes room for one copy. This comes first, as a copy that has begun cannot be handed back. */
static bool queue_reserve(struct memtug_knem_queue *queue)
{
	bool room;

	spin_lock(&queue->lock);
	room = queue->depth ? queue->depth < MAX_DEPTH : queue_mark_busy(queue);
	queue->depth += room;
	spin_unlock(&queue->lock);
	return room;
}

static void queue_unreserve(struct memtug_knem_queue *queue)
{
	lockdep_assert_held(&queue->lock);
	if (--queue->depth)
		return;
	spin_lock(&busy_lock);
	list_del(&queue->busy_node);
	spin_unlock(&busy_lock);
}

/* Runs the oldest copy, if there is one. Returns whether more are queued. */
static bool queue_run_one(struct memtug_knem_queue *queue)
{
	struct queued_copy *copy;
	bool more;

	spin_lock(&queue->lock);
	copy = list_first_entry_or_null(&queue->copies, struct queued_copy, node);
	spin_unlock(&queue->lock);
	if (!copy)
		return false;
	memtug_copy_finish(queue->client, &copy->transfer, &copy->request);

	spin_lock(&queue->lock);
	list_del(&copy->node);
	queue_unreserve(queue);
	/* A thread that sees the status must then see the bytes. */
	smp_store_release(copy->slot, memtug_knem_status(copy->request.result));
	more = !list_empty(&queue->copies);
	spin_unlock(&queue->lock);

	kfree(copy);
	wake_up_all(&queue->finished);
	return more;
}

/* Gives the worker up after each copy, so that descriptors take turns. */
static void queue_run(struct work_struct *work)
{
	if (queue_run_one(container_of(work, struct memtug_knem_queue, work)))
		queue_work(workqueue, work);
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

/* For a descriptor that is closing. It waits for one step of a running copy, and for no free worker. */
void memtug_knem_queue_stop(struct memtug_knem_queue *queue)
{
	struct queued_copy *copy;

	spin_lock(&queue->lock);
	list_for_each_entry(copy, &queue->copies, node)
		WRITE_ONCE(copy->transfer.abandoned, true);
	spin_unlock(&queue->lock);
	cancel_work_sync(&queue->work);
	while (queue_run_one(queue))
		cond_resched();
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
	if (memtug_offload_suits(&region->vec) && !memtug_region_register(region, client)) {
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
 * done nothing, if the caller is to run it.
 */
bool memtug_knem_queue_copy(struct memtug_knem_queue *queue, const struct memtug_ioc_copy *request,
			    u8 *slot)
{
	struct queued_copy *copy;

	if (!memtug_dma_pool_provide() || !queue_reserve(queue))
		return false;
	copy = kmalloc(sizeof(*copy), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!copy)
		goto unreserve;
	copy->request = *request;
	copy->slot = slot;
	if (request->flags & MEMTUG_COPY_IOVEC ? !copy_pin_and_begin(copy, queue->client) :
						 !copy_begin(copy))
		goto unreserve;

	WRITE_ONCE(*slot, KNEM_STATUS_PENDING);
	spin_lock(&queue->lock);
	list_add_tail(&copy->node, &queue->copies);
	spin_unlock(&queue->lock);
	queue_work(workqueue, &queue->work);
	return true;

unreserve:
	kfree(copy);
	spin_lock(&queue->lock);
	queue_unreserve(queue);
	spin_unlock(&queue->lock);
	return false;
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
