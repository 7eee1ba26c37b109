// SPDX-License-Identifier: GPL-2.0
/*
 * Address spaces. Each is subscribed to once, however many regions and mappings it has. The
 * notifier ends its regions at exit or exec, and passes changes of its page tables on to its cache
 * of pages and to watchers.
 *
 * A look-up in a live region needs an mmget() reference, which puts off the teardown and so that
 * notifier. It can wait for a page indefinitely, and overlapping look-ups could go on for ever. So
 * they all share one reference, which shows the owner to be dead when it is the only one left.
 *
 * The notifier runs in reclaim, so nothing may allocate under watchers_lock.
 */
#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/hashtable.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "compat.h"
#include "space.h"

#define SUBSCRIBER_WAIT_MS 20
#define EXIT_POLL_MS 20

/* A task inside memtug_space_zap(). */
struct zapper {
	struct list_head node;
	struct task_struct *task;
};

struct workqueue_struct *memtug_workqueue;

/* Its items wait for mmap locks, which users can hold for ever, so nothing else may queue here. */
static struct workqueue_struct *subscribe_workqueue;

static atomic_t nr_spaces;
static DEFINE_HASHTABLE(spaces, 8);
static DEFINE_SPINLOCK(spaces_lock);

/*
 * Lockdep sees all MMU notifiers as one lock, so a zap from inside ours looks like recursion.
 * Holding the outer one as a subclass says what memtug_space_zap() ensures, that the inner call
 * takes none of our sleeping locks, and leaves every other check on. The core does not export that
 * lock, so it is found by name.
 */
static void set_notifier_subclass(int subclass)
{
#ifdef CONFIG_LOCKDEP
	int depth = debug_locks ? current->lockdep_depth : 0;

	while (depth--) {
		struct lockdep_map *map = current->held_locks[depth].instance;

		if (!strcmp(map->name, "mmu_notifier_invalidate_range_start")) {
			lock_set_subclass(map, subclass, _THIS_IP_);
			return;
		}
	}
#endif
}

static void space_notify_watchers(struct memtug_space *space,
				  const struct mmu_notifier_range *range)
{
	struct interval_tree_node *node;

	down_read(&space->watchers_lock);
	for (node = interval_tree_iter_first(&space->watchers, range->start, range->end - 1); node;
	     node = interval_tree_iter_next(node, range->start, range->end - 1)) {
		struct memtug_watcher *watcher = container_of(node, struct memtug_watcher, node);

		watcher->changing(watcher, range);
	}
	up_read(&space->watchers_lock);
}

static bool caller_is_zapping(struct memtug_space *space)
{
	struct zapper *zapper;
	bool found = false;

	/* The caller sees its own entry without the lock. */
	if (list_empty(&space->zappers))
		return false;
	spin_lock(&space->lock);
	list_for_each_entry(zapper, &space->zappers, node)
		found |= zapper->task == current;
	spin_unlock(&space->lock);
	return found;
}

static int space_change_start(struct mmu_notifier *notifier, const struct mmu_notifier_range *range)
{
	struct memtug_space *space = container_of(notifier, struct memtug_space, notifier);
	struct memtug_extent extent = { range->start, range->end };

	/* First, so that a look-up either sees this change or has its result removed below. */
	memtug_change_start(&space->changes, current, extent);
	memtug_tlb_invalidate(&space->tlb, extent);

	if (RB_EMPTY_ROOT(&space->watchers.rb_root) || range->start >= range->end ||
	    !mmu_notifier_range_blockable(range) || caller_is_zapping(space))
		return 0;

	set_notifier_subclass(SINGLE_DEPTH_NESTING);
	space_notify_watchers(space, range);
	set_notifier_subclass(0);
	return 0;
}

static void space_change_end(struct mmu_notifier *notifier, const struct mmu_notifier_range *range)
{
	memtug_change_end(&container_of(notifier, struct memtug_space, notifier)->changes, current);
}

/*
 * The OOM reaper may not block, so it cannot have windows zapped and must leave watched memory for
 * the victim's exit. This takes a second notifier, as one that may refuse cannot be told of ends.
 */
static int reaper_start(struct mmu_notifier *notifier, const struct mmu_notifier_range *range)
{
	struct memtug_space *space = container_of(notifier, struct memtug_space, reaper_notifier);
	bool watched;

	if (mmu_notifier_range_blockable(range))
		return 0;
	WRITE_ONCE(space->reaped, true);
	if (!down_read_trylock(&space->watchers_lock))
		return -EAGAIN;
	watched = interval_tree_iter_first(&space->watchers, range->start, range->end - 1);
	up_read(&space->watchers_lock);
	return watched ? -EAGAIN : 0;
}

static void space_release(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	struct memtug_space *space = container_of(notifier, struct memtug_space, notifier);
	const struct mmu_notifier_range everything = {
		.mm = mm,
		.end = ULONG_MAX,
		.flags = MMU_NOTIFIER_RANGE_BLOCKABLE,
		.event = MMU_NOTIFY_RELEASE,
	};

	/* The teardown that follows calls no notifier. */
	memtug_tlb_invalidate(&space->tlb, (struct memtug_extent){ 0, ULONG_MAX });
	memtug_region_list_end(&space->regions);
	space_notify_watchers(space, &everything);
}

static void space_put_subscription(struct memtug_space *space)
{
	if (!atomic_dec_and_test(&space->subscriptions))
		return;
	memtug_tlb_destroy(&space->tlb);
	kfree(space);
	if (atomic_dec_and_test(&nr_spaces))
		wake_up_var(&nr_spaces);
}

static void space_free(struct mmu_notifier *notifier)
{
	space_put_subscription(container_of(notifier, struct memtug_space, notifier));
}

static void reaper_free(struct mmu_notifier *notifier)
{
	space_put_subscription(container_of(notifier, struct memtug_space, reaper_notifier));
}

static const struct mmu_notifier_ops space_ops = {
	.invalidate_range_start = space_change_start,
	.invalidate_range_end = space_change_end,
	.release = space_release,
	.free_notifier = space_free,
};

static const struct mmu_notifier_ops reaper_ops = {
	.invalidate_range_start = reaper_start,
	.free_notifier = reaper_free,
};

static void space_queue_exit_poll(struct memtug_space *space)
{
	lockdep_assert_held(&space->lock);
	if (!delayed_work_pending(&space->exit_poll) &&
	    queue_delayed_work(memtug_workqueue, &space->exit_poll, msecs_to_jiffies(EXIT_POLL_MS)))
		memtug_space_get(space);
}

/* Notices an exit on behalf of mappings and pins. Copies test for it themselves. */
static void space_poll_exit(struct work_struct *work)
{
	struct memtug_space *space = container_of(work, struct memtug_space, exit_poll.work);
	bool dead;

	spin_lock(&space->lock);
	dead = memtug_space_seems_dead(space);
	if (space->nr_mmgets && !dead)
		space_queue_exit_poll(space);
	spin_unlock(&space->lock);

	if (dead)
		memtug_region_list_end(&space->regions);
	memtug_space_put(space);
}

/* Keeps the address space from being torn down. Fails with -ENOENT if the owner is dead. */
int memtug_space_mmget(struct memtug_space *space)
{
	bool alive;

	spin_lock(&space->lock);
	alive = space->nr_mmgets ? !memtug_space_seems_dead(space) : mmget_not_zero(space->mm);
	if (alive) {
		WRITE_ONCE(space->nr_mmgets, space->nr_mmgets + 1);
		space_queue_exit_poll(space);
	}
	spin_unlock(&space->lock);
	return alive ? 0 : -ENOENT;
}

/*
 * The last reference goes asynchronously, because a fault must not tear an address space down under
 * its own locks. That call stays counted, so that the space goes on looking dead meanwhile.
 */
void memtug_space_mmput(struct memtug_space *space)
{
	spin_lock(&space->lock);
	if (space->nr_mmgets > 1 || atomic_add_unless(&space->mm->mm_users, -1, 1)) {
		WRITE_ONCE(space->nr_mmgets, space->nr_mmgets - 1);
	} else {
		WRITE_ONCE(space->dead, true);
		mmput_async(space->mm);
	}
	spin_unlock(&space->lock);
}

/* Registers whichever notifiers are not yet. Any pending signal makes that fail with -EINTR. */
static int space_subscribe(struct memtug_space *space)
{
	struct mmu_notifier *notifiers[] = { &space->notifier, &space->reaper_notifier };
	unsigned int i;
	int err = 0;

	if (mmap_write_lock_killable(space->mm))
		return -EINTR;
	for (i = 0; i < ARRAY_SIZE(notifiers) && !err; i++) {
		if (notifiers[i]->mm)
			continue;
		err = __mmu_notifier_register(notifiers[i], space->mm);
		if (!err)
			atomic_inc(&space->subscriptions);
	}
	mmap_write_unlock(space->mm);
	return err;
}

static void space_subscribe_work(struct work_struct *work)
{
	struct memtug_space *space = container_of(work, struct memtug_space, subscriber.work);

	/* The caller may have been killed, and its address space torn down. */
	space->subscriber.result = -EINTR;
	if (mmget_not_zero(space->mm)) {
		space->subscriber.result = space_subscribe(space);
		mmput(space->mm);
	}
	mmdrop(space->mm);
	complete(&space->subscriber.done);
	memtug_space_put(space);
}

/*
 * Subscribing locks every mapping of the address space. Signals, stops or io_uring's task work that
 * come more often than that takes would have it start again for ever. None reaches a kernel thread.
 */
static int space_subscribe_in_worker(struct memtug_space *space)
{
	INIT_WORK(&space->subscriber.work, space_subscribe_work);
	init_completion(&space->subscriber.done);
	memtug_space_get(space);
	mmgrab(space->mm);
	queue_work(subscribe_workqueue, &space->subscriber.work);
	if (wait_for_completion_killable(&space->subscriber.done))
		return -EINTR;
	return space->subscriber.result;
}

static struct memtug_space *space_create(void)
{
	struct memtug_space *space;
	int err;

	space = kzalloc(sizeof(*space), GFP_KERNEL_ACCOUNT);
	if (!space)
		return ERR_PTR(-ENOMEM);
	atomic_inc(&nr_spaces);
	kref_init(&space->ref);
	space->mm = current->mm;
	space->notifier.ops = &space_ops;
	space->reaper_notifier.ops = &reaper_ops;
	atomic_set(&space->subscriptions, 1);
	memtug_region_list_init(&space->regions);
	memtug_changes_init(&space->changes);
	memtug_tlb_init(&space->tlb, space->mm, &space->changes);
	init_rwsem(&space->watchers_lock);
	space->watchers = RB_ROOT_CACHED;
	spin_lock_init(&space->lock);
	INIT_LIST_HEAD(&space->zappers);
	INIT_DELAYED_WORK(&space->exit_poll, space_poll_exit);

	err = space_subscribe(space);
	if (err == -EINTR && !fatal_signal_pending(current))
		err = space_subscribe_in_worker(space);
	if (err) {
		memtug_space_put(space);
		return ERR_PTR(err);
	}
	return space;
}

/* Returns the caller's space with a reference. If it has none, @fresh (or NULL) becomes that. */
static struct memtug_space *space_find_or_add(struct memtug_space *fresh)
{
	unsigned long key = (unsigned long)current->mm;
	struct memtug_space *space;

	spin_lock(&spaces_lock);
	hash_for_each_possible(spaces, space, node, key) {
		if (space->mm == current->mm && kref_get_unless_zero(&space->ref))
			break;
	}
	if (!space && fresh)
		hash_add(spaces, &fresh->node, key);
	spin_unlock(&spaces_lock);
	return space ?: fresh;
}

struct memtug_space *memtug_space_get_current(void)
{
	struct memtug_space *space = space_find_or_add(NULL), *fresh;

	if (space)
		return space;
	fresh = space_create();
	if (IS_ERR(fresh))
		return fresh;
	space = space_find_or_add(fresh);
	if (space != fresh)
		memtug_space_put(fresh);
	return space;
}

static void space_destroy(struct kref *ref)
{
	struct memtug_space *space = container_of(ref, struct memtug_space, ref);

	spin_lock(&spaces_lock);
	hash_del(&space->node);
	spin_unlock(&spaces_lock);

	/* Unlike mmu_notifier_unregister() this does not wait, so a callback may get here. */
	if (space->reaper_notifier.mm)
		mmu_notifier_put(&space->reaper_notifier);
	if (space->notifier.mm)
		mmu_notifier_put(&space->notifier);
	space_put_subscription(space);
}

void memtug_space_put(struct memtug_space *space)
{
	if (space)
		kref_put(&space->ref, space_destroy);
}

void memtug_space_watch(struct memtug_space *space, struct memtug_watcher *watcher,
			unsigned long start, unsigned long length)
{
	watcher->node.start = start;
	watcher->node.last = start + length - 1;
	down_write(&space->watchers_lock);
	interval_tree_insert(&watcher->node, &space->watchers);
	up_write(&space->watchers_lock);
}

/* On return the watcher's callback is not running. */
void memtug_space_unwatch(struct memtug_space *space, struct memtug_watcher *watcher)
{
	down_write(&space->watchers_lock);
	interval_tree_remove(&watcher->node, &space->watchers);
	up_write(&space->watchers_lock);
}

/*
 * Subscribing to an address space takes all its mmap and reverse-mapping locks, so that nobody gets
 * the end of a change without its start. A zap must therefore hold one of them, and takes that of
 * its window's private mapping. It cannot simply wait: the subscriber may be stuck behind a lock
 * that our caller holds. In that case it cannot finish either, and going on is safe. One that is
 * held up for longer by something else can see the end of a change that it never saw start.
 */
static bool exclude_subscribers(struct address_space *mapping)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(SUBSCRIBER_WAIT_MS);

	while (!down_read_trylock(&mapping->i_mmap_rwsem)) {
		if (time_after(jiffies, deadline))
			return false;
		usleep_range(50, 100);
	}
	return true;
}

/*
 * Removes page table entries of one of our mappings in @space. That calls our notifier again, which
 * would deadlock on the locks the caller holds, so watchers are not told. None needs to be: the
 * page tables stay, and a mapping is never itself mapped.
 *
 * unmap_mapping_range() will not do: it waits for a reverse-mapping lock, and so deadlocks against
 * mm_take_all_locks().
 */
void memtug_space_zap(struct memtug_space *space, struct vm_area_struct *vma, unsigned long start,
		      unsigned long length)
{
	struct address_space *mapping = vma->vm_file->f_mapping;
	struct zapper zapper = { .task = current };
	bool locked = exclude_subscribers(mapping);

	spin_lock(&space->lock);
	list_add(&zapper.node, &space->zappers);
	spin_unlock(&space->lock);

	zap_special_vma_range(vma, start, length);

	spin_lock(&space->lock);
	list_del(&zapper.node);
	spin_unlock(&space->lock);

	if (locked)
		i_mmap_unlock_read(mapping);
}

int memtug_spaces_init(void)
{
	int err = memtug_tlbs_init();

	if (err)
		return err;
	memtug_workqueue = alloc_workqueue("memtug", WQ_UNBOUND, 0);
	if (!memtug_workqueue)
		goto exit_tlbs;
	subscribe_workqueue = alloc_workqueue("memtug_subscribe", WQ_UNBOUND, 0);
	if (!subscribe_workqueue)
		goto destroy_workqueue;
	return 0;

destroy_workqueue:
	destroy_workqueue(memtug_workqueue);
exit_tlbs:
	memtug_tlbs_exit();
	return -ENOMEM;
}

/*
 * Spaces are freed by SRCU callbacks, which mmu_notifier_synchronize() does not wait for. Those run
 * with bottom halves off, so an RCU grace period sees the last one out of the module's code.
 */
void memtug_spaces_exit(void)
{
	wait_var_event(&nr_spaces, !atomic_read(&nr_spaces));
	synchronize_rcu();
	destroy_workqueue(subscribe_workqueue);
	destroy_workqueue(memtug_workqueue);
	memtug_tlbs_exit();
}
