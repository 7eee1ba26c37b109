// SPDX-License-Identifier: GPL-2.0
/*
 * The copy engine.
 *
 * A copy advances by chunks. It is inside a region's gate for one chunk at a time, with page faults
 * disabled, and faults its own buffer in while it holds nothing but references. So a caller that is
 * stopped, or stuck in a fault, never holds up an owner.
 *
 * A copy between a plain buffer and a pinned region allocates nothing and takes no lock.
 */
#include <linux/highmem.h>
#include <linux/nospec.h>
#include <linux/pagemap.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "client.h"
#include "copy.h"
#include "live.h"
#include "trace.h"

#define CHUNK_PAGES 32
#define CHUNK_BYTES (CHUNK_PAGES * PAGE_SIZE)
#define INLINE_SEGMENTS 8

/* One end of a copy: a region, or with none the caller's own memory. */
struct side {
	struct memtug_region *region;
	struct memtug_cursor cursor;
	bool write;
};

struct transfer {
	struct side remote;
	struct side local;
	u64 left;
	bool cancellable;
};

/* The next bytes of a region, in consecutive elements of an array of pages. */
struct chunk {
	struct page **pages;
	size_t offset; /* from the start of the first page */
	size_t length;
	unsigned long nr_held;
	struct page *held[CHUNK_PAGES]; /* what a live region's owner has there now */
};

/* Finds from one to @most bytes. After this for a side that is written, do not sleep. */
static int chunk_get(struct chunk *chunk, const struct side *side, u64 most)
{
	u64 address = memtug_cursor_address(&side->cursor);
	struct memtug_region *region = side->region;
	long got;

	most = min(most, memtug_cursor_span(&side->cursor));
	chunk->offset = offset_in_page(address);
	chunk->length = min_t(u64, most, CHUNK_BYTES - chunk->offset);
	chunk->nr_held = 0;
	if (region->pages) {
		chunk->pages = region->pages + memtug_cursor_page(&side->cursor);
		return 0;
	}

	got = memtug_live_get_pages(region->space, address - chunk->offset,
				    memtug_range_pages(address, chunk->length), side->write,
				    chunk->held);
	if (got < 0)
		return memtug_region_has_ended(region) ? -ENOENT : got;
	chunk->pages = chunk->held;
	chunk->nr_held = got;
	chunk->length = min_t(size_t, chunk->length, got * PAGE_SIZE - chunk->offset);
	return 0;
}

static void chunk_put(struct chunk *chunk, const struct side *side)
{
	if (chunk->nr_held)
		memtug_live_put_pages(side->region->space, chunk->nr_held, side->write,
				      chunk->held);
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

/*
 * Moves bytes within one page, and returns how many. copy_from_user() will not do, as it zeroes what
 * it fails to copy; nor is there a kernel object here for the usercopy hardening to check.
 */
static __always_inline size_t move_user_bytes(struct page *page, size_t offset, void __user *user,
					      size_t length, bool to_user)
{
	void *kernel;
	size_t left;

	if (!access_ok(user, length))
		return 0;
	kernel = kmap_local_page(page);
	if (to_user) {
		left = raw_copy_to_user(user, kernel + offset, length);
	} else {
		barrier_nospec();
		left = raw_copy_from_user(kernel + offset, user, length);
		flush_dcache_page(page);
	}
	kunmap_local(kernel);
	return length - left;
}

/* Moves the chunk, or as much of it as the local side has present. */
static size_t move_user_chunk(const struct chunk *chunk, struct side *local)
{
	size_t done = 0, length, moved;

	pagefault_disable();
	do {
		void __user *user = memtug_user_ptr(memtug_cursor_address(&local->cursor));

		length = min_t(u64, chunk_span(chunk, done), memtug_cursor_span(&local->cursor));
		moved = move_user_bytes(chunk_page(chunk, done),
					offset_in_page(chunk->offset + done), user, length,
					local->write);
		memtug_cursor_advance(&local->cursor, moved);
		done += moved;
	} while (moved == length && done < chunk->length);
	pagefault_enable();
	return done;
}

/* Succeeds if at least the next byte is there. Changes no byte of the buffer. */
static int fault_in_local(const struct side *local, u64 left)
{
	char __user *user = memtug_user_ptr(memtug_cursor_address(&local->cursor));
	size_t length = min3(left, memtug_cursor_span(&local->cursor), (u64)CHUNK_BYTES);
	char byte __maybe_unused;

	/* A real access grows the stack and checks memory tags; faulting in for writing does not. */
	if (get_user(byte, user) || !access_ok(user, min_t(size_t, length, PAGE_SIZE)))
		return -EFAULT;
	if (local->write)
		return fault_in_safe_writeable(user, length) == length ? -EFAULT : 0;
	fault_in_readable(user, length);
	return 0;
}

static noinline_for_stack int step_with_user(struct transfer *transfer)
{
	struct side *remote = &transfer->remote;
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

static int move_chunk_gated(struct memtug_region *target, const struct chunk *to,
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

static noinline_for_stack int step_with_region(struct transfer *transfer)
{
	struct side *target = transfer->remote.write ? &transfer->remote : &transfer->local;
	struct side *source = transfer->remote.write ? &transfer->local : &transfer->remote;
	struct chunk from, to;
	int err;

	err = chunk_get(&from, source, transfer->left);
	if (err)
		return err;
	err = chunk_get(&to, target, from.length);
	if (!err) {
		err = move_chunk_gated(target->region, &to, source->region, &from);
		chunk_put(&to, target);
	}
	chunk_put(&from, source);
	if (err)
		return err;

	memtug_cursor_advance(&source->cursor, to.length);
	memtug_cursor_advance(&target->cursor, to.length);
	transfer->left -= to.length;
	return 0;
}

/* io_uring cancels a worker's command with this flag. A stop or a freeze does not set it. */
static bool must_stop(const struct transfer *transfer)
{
	return fatal_signal_pending(current) ||
	       (transfer->cancellable && test_thread_flag(TIF_NOTIFY_SIGNAL));
}

static int run_steps(struct transfer *transfer)
{
	for (;;) {
		int err = transfer->local.region ? step_with_region(transfer) :
						   step_with_user(transfer);

		if (!transfer->left)
			return 0;
		if (must_stop(transfer))
			return -EINTR;
		if (err)
			return err;
		cond_resched();
	}
}

static bool is_single_use(const struct memtug_region *region)
{
	return memtug_region_has(region, MEMTUG_REGION_SINGLE_USE);
}

static int run_spending(struct transfer *transfer)
{
	struct memtug_region *region = transfer->remote.region;
	struct memtug_region *other = transfer->local.region ?: region;
	int err;

	if (is_single_use(region) || is_single_use(other)) {
		err = memtug_region_spend(region, other);
		if (err)
			return err;
	}
	err = run_steps(transfer);
	if (is_single_use(region))
		memtug_region_end(region);
	if (is_single_use(other))
		memtug_region_end(other);
	return err;
}

static int run(struct transfer *transfer, const struct memtug_ioc_copy *request,
	       const struct memtug_vec *local)
{
	const struct memtug_vec *remote = &transfer->remote.region->vec;
	int err;

	err = memtug_range_check(request->offset, request->length, remote->length);
	if (!err)
		err = memtug_range_check(request->local_offset, request->length, local->length);
	if (err || !request->length)
		return err;

	transfer->remote.cursor = memtug_vec_seek(remote, request->offset + request->copied);
	transfer->local.cursor = memtug_vec_seek(local, request->local_offset + request->copied);
	return run_spending(transfer);
}

static int side_get_region(struct side *side, u64 cookie)
{
	side->region = memtug_region_get(cookie,
					 side->write ? MEMTUG_REGION_WRITE : MEMTUG_REGION_READ);
	return PTR_ERR_OR_ZERO(side->region);
}

static int run_with_buffer(struct transfer *transfer, const struct memtug_ioc_copy *request)
{
	struct memtug_segment segment;
	struct memtug_vec vec = { .segments = &segment };

	return memtug_vec_append(&vec, request->local, request->length) ?:
		       run(transfer, request, &vec);
}

static noinline_for_stack int run_with_iovecs(struct transfer *transfer,
					      const struct memtug_ioc_copy *request)
{
	struct memtug_segment segments[INLINE_SEGMENTS];
	struct memtug_vec vec = { .segments = segments };
	int err;

	if (request->nr_iov > INLINE_SEGMENTS) {
		vec.segments = kvmalloc_array(request->nr_iov, sizeof(*segments),
					      GFP_KERNEL_ACCOUNT);
		if (!vec.segments)
			return -ENOMEM;
	}
	err = memtug_vec_import(&vec, request->local, request->nr_iov);
	if (!err)
		err = run(transfer, request, &vec);
	if (vec.segments != segments)
		kvfree(vec.segments);
	return err;
}

static int run_with_region(struct transfer *transfer, const struct memtug_ioc_copy *request)
{
	int err = side_get_region(&transfer->local, request->local);

	if (err)
		return err;
	err = run(transfer, request, &transfer->local.region->vec);
	memtug_region_put(transfer->local.region);
	return err;
}

static int check_request(const struct memtug_ioc_copy *request)
{
	u32 direction = request->flags & (MEMTUG_COPY_GET | MEMTUG_COPY_PUT);

	if (direction != MEMTUG_COPY_GET && direction != MEMTUG_COPY_PUT)
		return -EINVAL;

	switch (request->flags & ~direction) {
	case 0:
		return request->nr_iov || request->local_offset ? -EINVAL : 0;
	case MEMTUG_COPY_IOVEC:
		return request->nr_iov > MEMTUG_MAX_IOV ? -EMSGSIZE : 0;
	case MEMTUG_COPY_REGION:
		return request->nr_iov ? -EINVAL : 0;
	default:
		return -EINVAL;
	}
}

static void count_copy(struct memtug_client *client, u64 bytes)
{
	memtug_stats_add(client->stats, MEMTUG_STAT_COPIES, 1);
	memtug_stats_add(client->stats, MEMTUG_STAT_COPIED_BYTES, bytes);
}

/* Carries on from @request->copied. */
static noinline void copy_in_full(struct memtug_client *client, struct memtug_ioc_copy *request,
				  bool cancellable)
{
	struct transfer transfer = {
		.remote.write = request->flags & MEMTUG_COPY_PUT,
		.local.write = request->flags & MEMTUG_COPY_GET,
		.left = request->length - request->copied,
		.cancellable = cancellable,
	};
	u64 id = 0;
	int err;

	err = check_request(request);
	if (!err)
		err = side_get_region(&transfer.remote, request->cookie);
	if (!err) {
		if (request->flags & MEMTUG_COPY_REGION)
			err = run_with_region(&transfer, request);
		else if (request->flags & MEMTUG_COPY_IOVEC)
			err = run_with_iovecs(&transfer, request);
		else
			err = run_with_buffer(&transfer, request);
		id = transfer.remote.region->id;
		memtug_region_put(transfer.remote.region);
	}
	request->result = err;
	request->copied = request->length - transfer.left;

	if (!err || request->copied)
		count_copy(client, request->copied);
	trace_memtug_copy(id, request->flags, request->length, request->copied, err);
}

static __always_inline size_t move_plain(const struct memtug_region *region,
					 const struct memtug_ioc_copy *request, bool to_user)
{
	u64 start = offset_in_page(region->segments[0].address) + request->offset;
	struct page **page = region->pages + (start >> PAGE_SHIFT);
	void __user *user = memtug_user_ptr(request->local);
	size_t offset = offset_in_page(start), left = request->length, length, moved;

	pagefault_disable();
	do {
		length = min_t(size_t, left, PAGE_SIZE - offset);
		moved = move_user_bytes(*page++, offset, user, length, to_user);
		user += moved;
		left -= moved;
		offset = 0;
	} while (left && moved == length);
	pagefault_enable();
	return request->length - left;
}

/*
 * The common case: one chunk, between a plain buffer that is present and the first range of a pinned
 * region. It runs under RCU and takes no reference. It reports no errors, but returns the bytes it
 * moved and leaves the rest to copy_in_full().
 */
static __always_inline size_t copy_quickly(const struct memtug_ioc_copy *request, bool get)
{
	struct memtug_region *region;
	size_t moved = 0;
	u64 end;

	if (trace_memtug_copy_enabled() || request->nr_iov || request->local_offset ||
	    request->length - 1 >= CHUNK_BYTES ||
	    check_add_overflow(request->local, request->length, &end))
		return 0;

	rcu_read_lock();
	region = memtug_region_find_rcu(request->cookie);
	if (region && !memtug_region_has(region, MEMTUG_REGION_SINGLE_USE | MEMTUG_REGION_LIVE) &&
	    !memtug_policy_check(&region->policy, get ? MEMTUG_REGION_READ : MEMTUG_REGION_WRITE) &&
	    !memtug_range_check(request->offset, request->length, region->segments[0].length) &&
	    memtug_region_enter(region)) {
		moved = move_plain(region, request, get);
		memtug_region_leave(region);
	}
	rcu_read_unlock();
	return moved;
}

/* Carries out @request and sets its result and count. */
void memtug_copy(struct memtug_client *client, struct memtug_ioc_copy *request)
{
	size_t moved = 0;

	if (request->flags == MEMTUG_COPY_GET)
		moved = copy_quickly(request, true);
	else if (request->flags == MEMTUG_COPY_PUT)
		moved = copy_quickly(request, false);

	request->copied = moved;
	request->result = 0;
	if (moved && moved == request->length)
		count_copy(client, moved);
	else
		copy_in_full(client, request, false);
}

/* Likewise, in an io_uring worker, where the copy can be cancelled. */
void memtug_copy_in_worker(struct memtug_client *client, struct memtug_ioc_copy *request)
{
	request->copied = 0;
	copy_in_full(client, request, true);
}
