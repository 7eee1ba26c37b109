// SPDX-License-Identifier: GPL-2.0
/*
 * Address spaces. Each is subscribed to once, however many regions and mappings it has. The
 * notifier ends its regions at exit or exec, and passes changes of its page tables on to watchers.
 *
 * The notifier runs in reclaim, so nothing may allocate under watchers_lock.
 */
#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/hashtable.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "compat.h"
#include "space.h"
#include "visit.h"

#define SUBSCRIBER_WAIT_MS 20

/* A task inside memtug_space_zap(). */
struct zapper {
	struct list_head node;
	struct task_struct *task;
};

struct workqueue_struct *memtug_workqueue;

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

static void tell_watchers(struct memtug_space *space, const struct mmu_notifier_range *range)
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

	/* First, so that a fault either sees this change or has its watcher found below. */
	memtug_change_start(&space->changes, current,
			    (struct memtug_extent){ range->start, range->end });

	if (RB_EMPTY_ROOT(&space->watchers.rb_root) || range->start >= range->end ||
	    !mmu_notifier_range_blockable(range) || caller_is_zapping(space))
		return 0;

	set_notifier_subclass(SINGLE_DEPTH_NESTING);
	tell_watchers(space, range);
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

	memtug_region_list_end(&space->regions);
	tell_watchers(space, &everything);
}

static void subscription_gone(struct memtug_space *space)
{
	if (!atomic_dec_and_test(&space->subscriptions))
		return;
	kfree(space);
	if (atomic_dec_and_test(&nr_spaces))
		wake_up_var(&nr_spaces);
}

static void space_free(struct mmu_notifier *notifier)
{
	subscription_gone(container_of(notifier, struct memtug_space, notifier));
}

static void reaper_free(struct mmu_notifier *notifier)
{
	subscription_gone(container_of(notifier, struct memtug_space, reaper_notifier));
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

static int subscribe(struct memtug_space *space, struct mmu_notifier *notifier,
		     const struct mmu_notifier_ops *ops)
{
	int err;

	notifier->ops = ops;
	if (mmap_write_lock_killable(space->mm))
		return -EINTR;
	err = __mmu_notifier_register(notifier, space->mm);
	mmap_write_unlock(space->mm);
	if (!err)
		atomic_inc(&space->subscriptions);

	/* Any signal interrupts this, and only fatal ones may fail a call. */
	return err == -EINTR ? -ERESTARTNOINTR : err;
}

static struct memtug_space *space_create(void)
{
	struct memtug_space *space;
	int err;

	space = kzalloc(sizeof(*space), GFP_KERNEL_ACCOUNT);
	if (!space)
		return ERR_PTR(-ENOMEM);
	kref_init(&space->ref);
	space->mm = current->mm;
	memtug_region_list_init(&space->regions);
	memtug_changes_init(&space->changes);
	init_rwsem(&space->watchers_lock);
	space->watchers = RB_ROOT_CACHED;
	spin_lock_init(&space->lock);
	INIT_LIST_HEAD(&space->zappers);
	INIT_DELAYED_WORK(&space->vigil, memtug_visit_vigil);

	err = subscribe(space, &space->notifier, &space_ops);
	if (err) {
		kfree(space);
		return ERR_PTR(err);
	}
	atomic_inc(&nr_spaces);
	err = subscribe(space, &space->reaper_notifier, &reaper_ops);
	if (err) {
		mmu_notifier_put(&space->notifier);
		return ERR_PTR(err);
	}
	return space;
}

/* Returns the caller's space with a reference. If it has none, @fresh (or NULL) becomes that. */
static struct memtug_space *find_or_add(struct memtug_space *fresh)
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
	struct memtug_space *space = find_or_add(NULL), *fresh;

	if (space)
		return space;
	fresh = space_create();
	if (IS_ERR(fresh))
		return fresh;
	space = find_or_add(fresh);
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
	mmu_notifier_put(&space->reaper_notifier);
	mmu_notifier_put(&space->notifier);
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
 * that our caller holds. In that case it cannot finish either, and going on is safe.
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
	memtug_workqueue = alloc_workqueue("memtug", WQ_UNBOUND, 0);
	return memtug_workqueue ? 0 : -ENOMEM;
}

/*
 * Spaces are freed by SRCU callbacks, which mmu_notifier_synchronize() does not wait for. Those run
 * with bottom halves off, so an RCU grace period sees the last one out of the module's code.
 */
void memtug_spaces_exit(void)
{
	wait_var_event(&nr_spaces, !atomic_read(&nr_spaces));
	synchronize_rcu();
	destroy_workqueue(memtug_workqueue);
}
