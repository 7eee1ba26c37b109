// SPDX-License-Identifier: GPL-2.0
/*
 * Copy requests: checking them, finding their regions, and counting them.
 *
 * A copy between a plain buffer and a pinned region allocates nothing and takes no lock.
 */
#include <linux/slab.h>

#include "client.h"
#include "copy.h"
#include "live.h"
#include "space.h"
#include "trace.h"
#include "transfer.h"

#define INLINE_SEGMENTS 8

static u64 bytes_from(const struct memtug_vec *vec, u64 offset)
{
	return vec->length - min(offset, vec->length);
}

static int copy_check_and_begin(struct memtug_transfer *transfer, struct memtug_ioc_copy *request,
				const struct memtug_vec *local)
{
	const struct memtug_vec *remote = &transfer->remote.region->vec;
	int err;

	if (transfer->clip) {
		request->length = min3(request->length, bytes_from(remote, request->offset),
				       bytes_from(local, request->local_offset));
		transfer->left = request->length;
		if (!transfer->left)
			return memtug_transfer_begin(transfer);
	}
	err = memtug_range_check(request->offset, request->length, remote->length);
	if (!err)
		err = memtug_range_check(request->local_offset, request->length, local->length);
	if (err || !request->length)
		return err;

	transfer->remote.cursor = memtug_vec_seek(remote, request->offset + request->copied);
	transfer->local.cursor = memtug_vec_seek(local, request->local_offset + request->copied);
	return memtug_transfer_begin(transfer);
}

static int copy_check_and_run(struct memtug_transfer *transfer, struct memtug_ioc_copy *request,
			      const struct memtug_vec *local)
{
	int err = copy_check_and_begin(transfer, request, local);

	return transfer->begun ? memtug_transfer_run(transfer) : err;
}

static int side_get_region(struct memtug_side *side, u64 cookie)
{
	side->region = memtug_region_get(cookie,
					 side->write ? MEMTUG_REGION_WRITE : MEMTUG_REGION_READ);
	return PTR_ERR_OR_ZERO(side->region);
}

static int copy_with_buffer(struct memtug_transfer *transfer, struct memtug_ioc_copy *request)
{
	struct memtug_segment segment;
	struct memtug_vec vec = { .segments = &segment };

	return memtug_vec_append(&vec, request->local, request->length) ?:
		       copy_check_and_run(transfer, request, &vec);
}

static noinline_for_stack int copy_with_iovecs(struct memtug_transfer *transfer,
					       struct memtug_ioc_copy *request)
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
		err = copy_check_and_run(transfer, request, &vec);
	if (vec.segments != segments)
		kvfree(vec.segments);
	return err;
}

static int copy_with_region(struct memtug_transfer *transfer, struct memtug_ioc_copy *request)
{
	int err = side_get_region(&transfer->local, request->local);

	if (err)
		return err;
	err = copy_check_and_run(transfer, request, &transfer->local.region->vec);
	memtug_region_put(transfer->local.region);
	return err;
}

static int copy_check_request(const struct memtug_ioc_copy *request)
{
	u32 direction = request->flags & (MEMTUG_COPY_GET | MEMTUG_COPY_PUT);

	if (direction != MEMTUG_COPY_GET && direction != MEMTUG_COPY_PUT)
		return -EINVAL;

	switch (request->flags & ~(direction | MEMTUG_COPY_DMA)) {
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

static noinline void end_offload(struct memtug_client *client, struct memtug_offload *offload)
{
	memtug_stats_add(client->stats, MEMTUG_STAT_OFFLOADED_BYTES, offload->bytes);
	memtug_stats_add(client->stats, MEMTUG_STAT_OFFLOAD_ERRORS, offload->failed);
	memtug_offload_end(offload);
}

enum copy_mode {
	COPY_EXACT,
	COPY_CANCELLABLE,
	COPY_CLIPPED,
};

static void transfer_init(struct memtug_transfer *transfer, const struct memtug_ioc_copy *request,
			  enum copy_mode mode)
{
	*transfer = (struct memtug_transfer){
		.remote.write = request->flags & MEMTUG_COPY_PUT,
		.local.write = request->flags & MEMTUG_COPY_GET,
		.left = request->length - request->copied,
		.offload.resume = request->flags & MEMTUG_COPY_DMA ? U64_MAX : 0,
		.cancellable = mode == COPY_CANCELLABLE,
		.clip = mode == COPY_CLIPPED,
	};
}

/* Sets the request's result and count. @id is the region's, or 0 if none was found. */
static void copy_report(struct memtug_client *client, struct memtug_transfer *transfer,
			struct memtug_ioc_copy *request, u64 id, int err)
{
	request->result = err;
	request->copied = request->length - transfer->left;

	if (request->flags & MEMTUG_COPY_DMA)
		end_offload(client, &transfer->offload);
	if (!err || request->copied)
		count_copy(client, request->copied);
	trace_memtug_copy(id, request->flags, request->length, request->copied, err);
}

/* Carries on from @request->copied. Returns whether the transfer began. */
static noinline bool copy_slowpath(struct memtug_client *client, struct memtug_ioc_copy *request,
				   enum copy_mode mode)
{
	struct memtug_transfer transfer __uninitialized;
	u64 id = 0;
	int err;

	transfer_init(&transfer, request, mode);
	err = transfer.clip ? 0 : copy_check_request(request);
	if (!err)
		err = side_get_region(&transfer.remote, request->cookie);
	if (!err) {
		if (request->flags & MEMTUG_COPY_REGION)
			err = copy_with_region(&transfer, request);
		else if (request->flags & MEMTUG_COPY_IOVEC)
			err = copy_with_iovecs(&transfer, request);
		else
			err = copy_with_buffer(&transfer, request);
		id = transfer.remote.region->id;
		memtug_region_put(transfer.remote.region);
	}
	copy_report(client, &transfer, request, id, err);
	return transfer.begun;
}

/* Moves @total bytes, from @offset in the first of @page, unless the region is gone. */
static __always_inline size_t copy_page_bytes(struct memtug_region *region, struct page **page,
					      size_t offset, void __user *user, size_t total,
					      bool to_user)
{
	size_t left = total, length, moved;

	if (!memtug_region_enter(region))
		return 0;
	if (!memtug_space_seems_dead(region->space)) {
		pagefault_disable();
		do {
			length = min_t(size_t, left, PAGE_SIZE - offset);
			moved = memtug_move_user_bytes(*page++, offset, user, length, to_user);
			user += moved;
			left -= moved;
			offset = 0;
		} while (left && moved == length);
		pagefault_enable();
	}
	memtug_region_leave(region);
	return total - left;
}

static __always_inline size_t copy_pinned_bytes(struct memtug_region *region,
						const struct memtug_ioc_copy *request, bool get)
{
	u64 start = offset_in_page(region->segments[0].address) + request->offset;

	return copy_page_bytes(region, region->pages + (start >> PAGE_SHIFT), offset_in_page(start),
			       memtug_user_ptr(request->local), request->length, get);
}

/* Moves what it can of a request whose first byte is at @address, in at most @count pages. */
static __always_inline size_t copy_live_pages(struct memtug_region *region,
					      const struct memtug_ioc_copy *request, u64 address,
					      unsigned long count, bool get)
{
	struct page *pages[MEMTUG_CHUNK_PAGES] __uninitialized;
	size_t offset = offset_in_page(address), moved;
	long got;

	got = memtug_live_get_pages(region, address - offset, count, !get, pages);
	if (got <= 0)
		return 0;
	got = min_t(unsigned long, got, count);
	moved = copy_page_bytes(region, pages, offset, memtug_user_ptr(request->local),
				min_t(size_t, request->length, got * PAGE_SIZE - offset), get);
	memtug_live_put_pages(region, got, !get, pages);
	return moved;
}

/* Finding the pages may sleep, so the caller holds a reference on the region. */
static __always_inline size_t copy_live_bytes(struct memtug_region *region,
					      const struct memtug_ioc_copy *request, bool get)
{
	u64 address = region->segments[0].address + request->offset;
	unsigned long count = PFN_UP(offset_in_page(address) + request->length);

	/* Most short gets lie in one page, and a constant count rids them of every loop. */
	if (get && count == 1)
		return copy_live_pages(region, request, address, 1, true);
	return copy_live_pages(region, request, address,
			       min_t(unsigned long, count, MEMTUG_CHUNK_PAGES), get);
}

/*
 * The common case: one chunk, between a plain buffer that is present and the first range of a
 * region. If that is pinned, it runs under RCU and takes no reference. It reports no errors, but
 * returns the bytes it moved and leaves the rest to copy_slowpath().
 */
static __always_inline size_t copy_fastpath(const struct memtug_ioc_copy *request, bool get)
{
	struct memtug_region *region;
	bool live = false;
	size_t moved = 0;
	u64 end;

	if (trace_memtug_copy_enabled() || request->nr_iov || request->local_offset ||
	    request->length - 1 >= MEMTUG_CHUNK_BYTES ||
	    check_add_overflow(request->local, request->length, &end))
		return 0;

	rcu_read_lock();
	region = memtug_region_find_rcu(request->cookie);
	if (region && !memtug_region_has(region, MEMTUG_REGION_SINGLE_USE) &&
	    !memtug_policy_check(&region->policy, get ? MEMTUG_REGION_READ : MEMTUG_REGION_WRITE) &&
	    !memtug_range_check(request->offset, request->length, region->segments[0].length)) {
		if (memtug_region_has(region, MEMTUG_REGION_LIVE))
			live = kref_get_unless_zero(&region->ref);
		else
			moved = copy_pinned_bytes(region, request, get);
	}
	rcu_read_unlock();

	if (live) {
		moved = copy_live_bytes(region, request, get);
		memtug_region_put(region);
	}
	return moved;
}

/* Carries out @request and sets its result and count. */
void memtug_copy(struct memtug_client *client, struct memtug_ioc_copy *request)
{
	size_t moved = 0;

	if (request->flags == MEMTUG_COPY_GET)
		moved = copy_fastpath(request, true);
	else if (request->flags == MEMTUG_COPY_PUT)
		moved = copy_fastpath(request, false);

	request->copied = moved;
	request->result = 0;
	if (moved && moved == request->length)
		count_copy(client, moved);
	else
		copy_slowpath(client, request, COPY_EXACT);
}

/* Likewise, in an io_uring worker, where the copy can be cancelled. */
void memtug_copy_in_worker(struct memtug_client *client, struct memtug_ioc_copy *request)
{
	request->copied = 0;
	copy_slowpath(client, request, COPY_CANCELLABLE);
}

/*
 * A copy by KNEM's rules: it shortens the length to what both sides hold, and spends a single-use
 * region even if that is nothing. The caller vouches for the flags and bounds the number of iovecs.
 * Returns false if the copy was refused, and true if it ran, whatever its result.
 */
bool memtug_copy_clipped(struct memtug_client *client, struct memtug_ioc_copy *request)
{
	request->copied = 0;
	return copy_slowpath(client, request, COPY_CLIPPED);
}

static bool side_suits_background(const struct memtug_side *side)
{
	return !memtug_side_is_live(side) && memtug_offload_suits(&side->region->vec);
}

/*
 * The first half of memtug_copy_clipped(), for a request with MEMTUG_COPY_REGION. Returns false, having
 * spent nothing, unless it is allowed and both regions are pinned and suit an engine. Otherwise
 * memtug_copy_finish() must follow, which any task may call, since it waits for no page or mmap lock.
 */
bool memtug_copy_begin_pinned(struct memtug_transfer *transfer, struct memtug_ioc_copy *request)
{
	request->copied = 0;
	transfer_init(transfer, request, COPY_CLIPPED);
	if (side_get_region(&transfer->remote, request->cookie))
		return false;
	if (!side_get_region(&transfer->local, request->local)) {
		if (side_suits_background(&transfer->remote) &&
		    side_suits_background(&transfer->local) &&
		    !copy_check_and_begin(transfer, request, &transfer->local.region->vec))
			return true;
		memtug_region_put(transfer->local.region);
	}
	memtug_region_put(transfer->remote.region);
	return false;
}

void memtug_copy_finish(struct memtug_client *client, struct memtug_transfer *transfer,
			struct memtug_ioc_copy *request)
{
	int err = memtug_transfer_run(transfer);

	copy_report(client, transfer, request, transfer->remote.region->id, err);
	memtug_region_put(transfer->local.region);
	memtug_region_put(transfer->remote.region);
}
