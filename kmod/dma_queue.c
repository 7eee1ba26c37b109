// SPDX-License-Identifier: GPL-2.0
/*
 * A queue of jobs for each dmaengine channel that the module holds. A channel that has hung is given
 * back, but stays on the list to be passed over.
 *
 * A work item runs each queue, and only it enters the jobs' regions. So neither a channel nor a
 * region that is ending waits for a holder that has lost its CPU.
 *
 * Whoever opens or closes a queue is the only one to change the list, and so can walk it unlocked.
 * Closing waits for the work item, which therefore takes no lock of that caller's.
 */
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "compat.h"
#include "dma_queue.h"

/* A job holds an mmap lock, so few may queue. Callers wait at the first depth; the second refuses. */
#define USUAL_DEPTH 2
#define MAX_DEPTH 8

struct channel {
	struct list_head node; /* changes under queue_lock */
	struct work_struct work;

	/* Under queue_lock. */
	enum memtug_dma_state state;
	struct list_head queue;
	unsigned int depth; /* the jobs that are queued or running */
	bool working; /* the work item may call the driver */
	bool used; /* since the last look for idle channels */

	struct memtug_dma_engine engine;
};

unsigned int memtug_dma_max_channels = 8;

static DEFINE_SPINLOCK(queue_lock);
static LIST_HEAD(channels);
static unsigned int nr_open; /* under queue_lock */
static DECLARE_WAIT_QUEUE_HEAD(room_wait);
static DECLARE_WAIT_QUEUE_HEAD(stopped_wait);
static struct workqueue_struct *workqueue;

static bool side_enter(const struct memtug_side *side)
{
	return !side->region || memtug_region_enter_sleepable(side->region);
}

static void side_leave(const struct memtug_side *side)
{
	if (side->region)
		memtug_region_leave_sleepable(side->region);
}

static void channel_set_state(struct channel *channel, enum memtug_dma_state state)
{
	lockdep_assert_held(&queue_lock);
	if (channel->state == MEMTUG_DMA_OPEN)
		nr_open--;
	channel->state = max(channel->state, state);
	wake_up_all(&room_wait);
}

/* Takes no more jobs, and hands back untouched those that wait. */
static void channel_retire(struct channel *channel)
{
	struct memtug_dma_job *job, *next;

	spin_lock(&queue_lock);
	channel_set_state(channel, MEMTUG_DMA_HUNG);
	list_for_each_entry_safe(job, next, &channel->queue, node) {
		list_del(&job->node);
		complete(&job->done);
	}
	spin_unlock(&queue_lock);
}

static void channel_stop_working(struct channel *channel)
{
	lockdep_assert_held(&queue_lock);
	channel->working = false;
	wake_up_all(&stopped_wait);
	/* Whoever was woken for the last free place may have had no use for it. */
	wake_up_all(&room_wait);
}

static void channel_recover(struct channel *channel)
{
	struct memtug_dma_engine *engine = &channel->engine;

	channel_retire(channel);
	dev_warn(engine->chan_device, "hung; memtug will not use it again\n");
	if (memtug_dma_engine_stop(engine))
		return;

	dev_warn(engine->chan_device,
		 "cannot be stopped; a copy waits until it ends or is removed\n");
	spin_lock(&queue_lock);
	channel_stop_working(channel);
	spin_unlock(&queue_lock);
	memtug_dma_engine_outwait(engine);
}

static void channel_run_job(struct channel *channel, struct memtug_dma_job *job)
{
	struct memtug_dma_copy *copy = &job->copy;

	copy->length = memtug_source_valid_bytes(job->source, &job->lookup, copy->length);
	if (!copy->length) {
		job->result = -EAGAIN;
		return;
	}
	if (!side_enter(job->source))
		return;
	if (side_enter(job->target)) {
		job->result = memtug_dma_engine_run(&channel->engine, copy);
		if (job->result == -ETIMEDOUT)
			channel_recover(channel);
		memtug_dma_engine_finish(&channel->engine, copy);
		side_leave(job->target);
	}
	side_leave(job->source);
}

static void channel_work(struct work_struct *work)
{
	struct channel *channel = container_of(work, struct channel, work);
	struct memtug_dma_job *job;

	spin_lock(&queue_lock);
	while ((job = list_first_entry_or_null(&channel->queue, struct memtug_dma_job, node))) {
		list_del(&job->node);
		spin_unlock(&queue_lock);
		channel_run_job(channel, job);
		cond_resched();

		spin_lock(&queue_lock);
		channel->depth--;
		complete(&job->done);
		wake_up(&room_wait);
	}
	channel_stop_working(channel);
	spin_unlock(&queue_lock);
}

static bool channel_is_working(struct channel *channel)
{
	bool working;

	spin_lock(&queue_lock);
	working = channel->working;
	spin_unlock(&queue_lock);
	return working;
}

static void channel_free(struct channel *channel)
{
	spin_lock(&queue_lock);
	list_del(&channel->node);
	spin_unlock(&queue_lock);
	memtug_dma_engine_destroy(&channel->engine);
	kvfree(channel);
}

/* Lets the queue run out and gives the channel back. One that has hung has gone back already. */
static void channel_close(struct channel *channel)
{
	spin_lock(&queue_lock);
	channel_set_state(channel, MEMTUG_DMA_CLOSING);
	spin_unlock(&queue_lock);
	wait_event(stopped_wait, !channel_is_working(channel));
	if (channel->state != MEMTUG_DMA_HUNG)
		channel_free(channel);
}

/* Takes over @chan, which the caller has requested. */
void memtug_dma_queue_open(struct dma_chan *chan)
{
	struct channel *channel = kvzalloc(sizeof(*channel), GFP_KERNEL | __GFP_NOWARN);

	if (!channel) {
		dma_release_channel(chan);
		return;
	}
	memtug_dma_engine_init(&channel->engine, chan);
	INIT_WORK(&channel->work, channel_work);
	INIT_LIST_HEAD(&channel->queue);
	channel->used = true;

	spin_lock(&queue_lock);
	list_add_tail(&channel->node, &channels);
	nr_open++;
	spin_unlock(&queue_lock);
}

static bool channel_has_idled(struct channel *channel)
{
	bool idled;

	spin_lock(&queue_lock);
	idled = channel->state == MEMTUG_DMA_OPEN && !channel->working && !channel->used;
	channel->used = false;
	spin_unlock(&queue_lock);
	return idled;
}

/* Closes those that have had no job since the last call. Returns whether any is still open. */
bool memtug_dma_queues_close_idle(void)
{
	struct channel *channel, *next;

	list_for_each_entry_safe(channel, next, &channels, node) {
		if (channel_has_idled(channel))
			channel_close(channel);
	}
	return READ_ONCE(nr_open);
}

/* @device is a controller or one of its channels. */
void memtug_dma_queues_close(struct device *device)
{
	struct channel *channel, *next;

	list_for_each_entry_safe(channel, next, &channels, node) {
		if (channel->engine.chan_device == device || channel->engine.controller == device)
			channel_close(channel);
	}
}

bool memtug_dma_queue_exists(const struct dma_chan *chan)
{
	struct channel *channel;
	bool found = false;

	spin_lock(&queue_lock);
	list_for_each_entry(channel, &channels, node)
		found |= channel->engine.chan_device == &chan->dev->device;
	spin_unlock(&queue_lock);
	return found;
}

void memtug_dma_queues_visit(enum memtug_dma_state state, memtug_dma_visitor *visit, void *arg)
{
	struct channel *channel;

	spin_lock(&queue_lock);
	list_for_each_entry(channel, &channels, node) {
		if (channel->state == state && device_is_registered(channel->engine.chan_device))
			visit(channel->engine.chan_device, arg);
	}
	spin_unlock(&queue_lock);
}

/* Lower is better. A channel on another node is used only when those here are busy. */
static unsigned int channel_cost(const struct channel *channel, int node)
{
	return 2 * channel->depth + !memtug_dma_is_near(channel->engine.controller, node);
}

static struct channel *best_channel(int node)
{
	struct channel *channel, *best = NULL;

	lockdep_assert_held(&queue_lock);
	if (!READ_ONCE(memtug_dma_max_channels))
		return NULL;
	list_for_each_entry(channel, &channels, node) {
		if (channel->state == MEMTUG_DMA_OPEN &&
		    (!best || channel_cost(channel, node) < channel_cost(best, node)))
			best = channel;
	}
	return best;
}

/* The cost of the best channel, which another might beat; 0 if no other may be requested. */
unsigned int memtug_dma_queues_cost_to_beat(int node)
{
	struct channel *best;
	unsigned int cost = 0;

	spin_lock(&queue_lock);
	if (nr_open < READ_ONCE(memtug_dma_max_channels)) {
		best = best_channel(node);
		cost = best ? channel_cost(best, node) : UINT_MAX;
	}
	spin_unlock(&queue_lock);
	return cost;
}

/* Returns whether a queue is open, and keeps that from counting as idle. */
bool memtug_dma_queues_claim(void)
{
	struct channel *best;

	spin_lock(&queue_lock);
	best = best_channel(numa_node_id());
	if (best)
		best->used = true;
	spin_unlock(&queue_lock);
	return best;
}

/* Waits for the caller's turn if the queues are long. The caller holds no lock. */
int memtug_dma_queues_wait(void)
{
	struct channel *best;
	DEFINE_WAIT(wait);
	bool full;

	spin_lock(&queue_lock);
	best = best_channel(numa_node_id());
	full = best && best->depth >= USUAL_DEPTH;
	if (full)
		prepare_to_wait_exclusive(&room_wait, &wait, TASK_KILLABLE);
	spin_unlock(&queue_lock);

	/* Each job that ends admits one waiter. Testing again would let newcomers starve it. */
	if (full) {
		schedule();
		finish_wait(&room_wait, &wait);
	}
	return fatal_signal_pending(current) ? -EINTR : 0;
}

/*
 * Runs @job, whose copy then says how far it got. That is nowhere if a region has ended.
 * -EAGAIN says that no channel has room after all, or that the source has changed; another error,
 * that the channel is of no use for these pages.
 *
 * The wait is not killable, since the caller's locks and pins must outlast the engine's accesses.
 */
int memtug_dma_queues_run(struct memtug_dma_job *job)
{
	struct channel *channel;

	job->result = 0;
	init_completion(&job->done);
	spin_lock(&queue_lock);
	channel = best_channel(numa_node_id());
	if (!channel || channel->depth >= MAX_DEPTH) {
		spin_unlock(&queue_lock);
		return -EAGAIN;
	}
	list_add_tail(&job->node, &channel->queue);
	channel->depth++;
	channel->used = true;
	if (!channel->working)
		queue_work(workqueue, &channel->work);
	channel->working = true;
	spin_unlock(&queue_lock);

	wait_for_completion(&job->done);
	return job->result;
}

int memtug_dma_queues_init(void)
{
	workqueue = alloc_workqueue("memtug_dma", WQ_UNBOUND, 0);
	return workqueue ? 0 : -ENOMEM;
}

/* Gives every channel back. No job is left, since each has a caller that holds the module. */
void memtug_dma_queues_exit(void)
{
	struct channel *channel, *next;

	destroy_workqueue(workqueue);
	list_for_each_entry_safe(channel, next, &channels, node)
		channel_free(channel);
}
