// SPDX-License-Identifier: GPL-2.0
/*
 * Moving the bytes of a copy.
 *
 * A transfer advances by chunks. It holds memtug_region_enter() for one chunk at a time, with page
 * faults disabled, and faults its own buffer in while it holds nothing but references. So a caller
 * that is stopped, or stuck in a fault, never holds up an owner.
 */
#include <linux/pagemap.h>
#include <linux/sched/signal.h>

#include "live.h"
#include "transfer.h"

/* The next bytes of a region, in consecutive elements of an array of pages. */
struct chunk {
	struct page **pages;
	size_t offset; /* from the start of the first page */
	size_t length;
	unsigned long nr_held;
	struct page *held[MEMTUG_CHUNK_PAGES]; /* what a live region's owner has there now */
};

static bool region_is_gone(const struct memtug_region *region)
{
	return memtug_region_has_ended(region) || memtug_space_is_dead(region->space);
}

/* Finds from one to @most bytes. After this for a side that is written, do not sleep. */
static int chunk_get(struct chunk *chunk, const struct memtug_side *side, u64 most)
{
	u64 address = memtug_cursor_address(&side->cursor);
	struct memtug_region *region = side->region;
	long got;

	if (region_is_gone(region))
		return -ENOENT;
	most = min(most, memtug_cursor_span(&side->cursor));
	chunk->offset = offset_in_page(address);
	chunk->length = min_t(u64, most, MEMTUG_CHUNK_BYTES - chunk->offset);
	chunk->nr_held = 0;
	if (region->pages) {
		chunk->pages = region->pages + memtug_cursor_page(&side->cursor);
		return 0;
	}

	got = memtug_live_get_pages(region, address - chunk->offset,
				    memtug_range_pages(address, chunk->length), side->write,
				    chunk->held);
	if (got < 0)
		return region_is_gone(region) ? -ENOENT : got;
	chunk->pages = chunk->held;
	chunk->nr_held = got;
	chunk->length = min_t(size_t, chunk->length, got * PAGE_SIZE - chunk->offset);
	return 0;
}

static void chunk_put(struct chunk *chunk, const struct memtug_side *side)
{
	if (chunk->nr_held)
		memtug_live_put_pages(side->region, chunk->nr_held, side->write, chunk->held);
}

static struct page *chunk_page(const struct chunk *chunk, size_t at)
{
	return chunk->pages[(chunk->offset + at) >> PAGE_SHIFT];
}

static void *chunk_map(const struct chunk *chunk, size_t at)
{
	return kmap_local_page(chunk_page(chunk, at)) + offset_in_page(chunk->offset + at);
}

/* Bytes from @at to the end of its page, or of the chunk. */
static size_t chunk_span(const struct chunk *chunk, size_t at)
{
	return min_t(size_t, chunk->length - at, PAGE_SIZE - offset_in_page(chunk->offset + at));
}

/* Moves the chunk, or as much of it as the local side has present. */
static size_t move_user_chunk(const struct chunk *chunk, struct memtug_side *local)
{
	size_t done = 0, length, moved;

	pagefault_disable();
	do {
		void __user *user = memtug_user_ptr(memtug_cursor_address(&local->cursor));

		length = min_t(u64, chunk_span(chunk, done), memtug_cursor_span(&local->cursor));
		moved = memtug_move_user_bytes(chunk_page(chunk, done),
					       offset_in_page(chunk->offset + done), user, length,
					       local->write);
		memtug_cursor_advance(&local->cursor, moved);
		done += moved;
	} while (moved == length && done < chunk->length);
	pagefault_enable();
	return done;
}

/* Succeeds if at least the next byte is there. Changes no byte of the buffer. */
static int fault_in_local(const struct memtug_side *local, u64 left)
{
	char __user *user = memtug_user_ptr(memtug_cursor_address(&local->cursor));
	size_t length = min3(left, memtug_cursor_span(&local->cursor), (u64)MEMTUG_CHUNK_BYTES);
	char byte __maybe_unused;

	/* A real access grows the stack and checks memory tags; faulting in for writing does not. */
	if (get_user(byte, user) || !access_ok(user, min_t(size_t, length, PAGE_SIZE)))
		return -EFAULT;
	if (local->write)
		return fault_in_safe_writeable(user, length) == length ? -EFAULT : 0;
	fault_in_readable(user, length);
	return 0;
}

static noinline_for_stack int step_with_user(struct memtug_transfer *transfer)
{
	struct memtug_side *remote = &transfer->remote;
	struct chunk chunk;
	size_t moved;
	int err;

	err = chunk_get(&chunk, remote, transfer->left);
	if (err)
		return err;
	if (!memtug_region_enter(remote->region)) {
		chunk_put(&chunk, remote);
		return -ENOENT;
	}
	moved = move_user_chunk(&chunk, &transfer->local);
	memtug_region_leave(remote->region);
	chunk_put(&chunk, remote);

	memtug_cursor_advance(&remote->cursor, moved);
	transfer->left -= moved;
	return moved < chunk.length ? fault_in_local(&transfer->local, transfer->left) : 0;
}

/* @to is no longer than @from. */
static void move_chunk(const struct chunk *to, const struct chunk *from)
{
	size_t done, length;

	for (done = 0; done < to->length; done += length) {
		void *source = chunk_map(from, done);
		void *target = chunk_map(to, done);

		length = min(chunk_span(from, done), chunk_span(to, done));
		memmove(target, source, length);
		kunmap_local(target);
		kunmap_local(source);
		flush_dcache_page(chunk_page(to, done));
	}
}

static int enter_and_move_chunk(struct memtug_region *target, const struct chunk *to,
				struct memtug_region *source, const struct chunk *from)
{
	int err = -ENOENT;

	if (!memtug_region_enter(source))
		return err;
	if (memtug_region_enter(target)) {
		move_chunk(to, from);
		memtug_region_leave(target);
		err = 0;
	}
	memtug_region_leave(source);
	return err;
}

static noinline_for_stack int step_with_region(struct memtug_transfer *transfer)
{
	struct memtug_side *target = transfer->remote.write ? &transfer->remote : &transfer->local;
	struct memtug_side *source = transfer->remote.write ? &transfer->local : &transfer->remote;
	struct memtug_lookup lookup;
	struct chunk from, to;
	int err;

	memtug_source_begin_lookup(source, &lookup, MEMTUG_CHUNK_BYTES);
	err = chunk_get(&from, source, transfer->left);
	if (err)
		goto end_lookup;
	err = chunk_get(&to, target, from.length);
	if (err)
		goto put_source;
	to.length = memtug_source_valid_bytes(source, &lookup, to.length);
	if (to.length)
		err = enter_and_move_chunk(target->region, &to, source->region, &from);
	chunk_put(&to, target);
put_source:
	chunk_put(&from, source);
end_lookup:
	memtug_source_end_lookup(source, &lookup);
	if (err)
		return err;
	if (!to.length)
		return memtug_changes_wait(&source->region->space->changes, lookup.address);

	memtug_cursor_advance(&source->cursor, to.length);
	memtug_cursor_advance(&target->cursor, to.length);
	transfer->left -= to.length;
	return 0;
}

/* Returns whether anything has been moved. */
static noinline bool step_with_engine(struct memtug_transfer *transfer)
{
	struct memtug_side *target = transfer->remote.write ? &transfer->remote : &transfer->local;
	struct memtug_side *source = transfer->remote.write ? &transfer->local : &transfer->remote;
	size_t moved = memtug_offload_move(&transfer->offload, target, source, transfer->left);

	memtug_cursor_advance(&source->cursor, moved);
	memtug_cursor_advance(&target->cursor, moved);
	transfer->left -= moved;
	return moved;
}

static int run_step(struct memtug_transfer *transfer)
{
	if (unlikely(memtug_offload_is_due(&transfer->offload, transfer->left)) &&
	    step_with_engine(transfer))
		return 0;
	return transfer->local.region ? step_with_region(transfer) : step_with_user(transfer);
}

/* io_uring cancels a worker's command with this flag. A stop or a freeze does not set it. */
static bool must_stop(const struct memtug_transfer *transfer)
{
	return fatal_signal_pending(current) || READ_ONCE(transfer->abandoned) ||
	       (transfer->cancellable && test_thread_flag(TIF_NOTIFY_SIGNAL));
}

static int run_steps(struct memtug_transfer *transfer)
{
	if (READ_ONCE(transfer->abandoned))
		return -EINTR;
	for (;;) {
		int err = run_step(transfer);

		if (!transfer->left)
			return 0;
		if (must_stop(transfer))
			return -EINTR;
		if (err && err != -EAGAIN)
			return err;
		cond_resched();
	}
}

static bool is_single_use(const struct memtug_region *region)
{
	return memtug_region_has(region, MEMTUG_REGION_SINGLE_USE);
}

/* Spends any single-use region. All else has been checked. */
int memtug_transfer_begin(struct memtug_transfer *transfer)
{
	struct memtug_region *region = transfer->remote.region;
	struct memtug_region *other = transfer->local.region ?: region;
	int err = 0;

	if (is_single_use(region) || is_single_use(other))
		err = memtug_region_spend(region, other);
	transfer->begun = !err;
	return err;
}

/* Moves what is left of a transfer that has begun, and ends any single-use region. */
int memtug_transfer_run(struct memtug_transfer *transfer)
{
	struct memtug_region *region = transfer->remote.region;
	struct memtug_region *other = transfer->local.region ?: region;
	int err = transfer->left ? run_steps(transfer) : 0;

	if (is_single_use(region))
		memtug_region_end(region);
	if (is_single_use(other))
		memtug_region_end(other);
	return err;
}
