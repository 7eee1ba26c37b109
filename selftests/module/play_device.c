// SPDX-License-Identifier: GPL-2.0
/* Moves of the random test that call the module, or touch one of its mappings. */
#include <errno.h>
#include <linux/io_uring.h>
#include <signal.h>
#include <string.h>

#include "play.h"

#define UNKNOWN_FLAG (1U << 30)

/* Have the actor make the call on the stage, which must give one of @errors, or succeed if none. */
static int call(struct play *play, unsigned long command, const struct errors *errors)
{
	int result;

	play->stage->order.command = command;
	result = puppet_obey(play->stage, play->slot);
	note(play, "gave %d", result);
	if (!errors_allow(errors, result)) {
		for (int error = 1; error < (int)sizeof(errors->has); error++)
			if (errors->has[error])
				note(play, "%d would have been right", -error);
		fail(play, "wrong result");
	}
	play->results[-result]++;
	return result;
}

static void maybe_break_flags(struct play *play, __u32 *flags, struct errors *errors)
{
	if (one_in(play, 50)) {
		*flags |= UNKNOWN_FLAG;
		errors_add(errors, EINVAL);
	}
}

static bool is_usable(const struct play *play, const struct region *region, uint32_t rights)
{
	struct errors errors = { 0 };

	model_check_use(play->actor, region->alive ? region : NULL, rights, 0, 0, &errors);
	return !errors.any;
}

/* Mostly of a region that the actor can use with these rights; otherwise of any, or of none. */
static uint64_t pick_cookie(struct play *play, uint32_t rights)
{
	const struct region *region;

	do
		region = &play->model.regions[pick(play, NR_REGIONS)];
	while (!is_usable(play, region, rights) && !one_in(play, 12));
	note(play, "region %td, flags %#x", region - play->model.regions, region->flags);
	return one_in(play, 50) ? region->cookie ^ 1ULL << pick(play, 64) : region->cookie;
}

static bool is_whole_space(const struct region *region)
{
	return !region->ranges[0].address;
}

/* Offsets in a region. Of a whole address space, the model knows the arena alone. */
static struct memtug_ioc_iovec pick_part(struct play *play, const struct region *region)
{
	bool whole = !region || is_whole_space(region);
	struct memtug_ioc_iovec part = pick_range(play, whole ? ARENA_SIZE : region->length);

	part.address += whole ? ARENA : 0;
	return part;
}

static uint64_t maybe_break_offset(struct play *play, const struct region *region, uint64_t offset)
{
	if (!one_in(play, 40) || !region || is_whole_space(region))
		return offset;
	return one_in(play, 2) ? region->length - pick(play, 2) : -pick(play, PAGE) - 1;
}

static uint32_t pick_region_flags(struct play *play)
{
	static const uint32_t rights[] = {
		RIGHTS_ALL,	    RIGHTS_ALL,		 RIGHTS_ALL,
		RIGHTS_ALL,	    RIGHTS_RW,		 MEMTUG_REGION_READ | MEMTUG_REGION_MAP,
		MEMTUG_REGION_READ, MEMTUG_REGION_WRITE, RIGHTS_RW | MEMTUG_REGION_SINGLE_USE,
	};
	uint32_t flags = rights[pick(play, sizeof(rights) / sizeof(*rights))];

	flags |= one_in(play, 3) ? 0 : MEMTUG_REGION_LIVE;
	return flags | (one_in(play, 3) ? 0 : MEMTUG_REGION_GRANT_USER);
}

/* Returns false if the model cannot say what pinning these ranges would do. */
static bool pick_ranges(struct play *play, struct region *region, struct errors *errors)
{
	bool live = region->flags & MEMTUG_REGION_LIVE, whole = live && one_in(play, 5);

	region->nr_ranges = whole || one_in(play, 2) ? 1 : 1 + pick(play, MAX_RANGES);
	for (unsigned int i = 0; i < region->nr_ranges; i++) {
		struct memtug_ioc_iovec *range = &region->ranges[i];

		*range = pick_range(play, ARENA_SIZE);
		range->address += ARENA;
		if (whole)
			*range = (struct memtug_ioc_iovec){ 0, MEMTUG_REGION_WHOLE_SPACE };
		note(play, "range %#llx+%#llx", range->address, range->length);
		region->length += range->length;
		if (!live && !model_check_pin(play->actor, *range,
					      region->flags & MEMTUG_REGION_WRITE, errors))
			return false;
	}
	for (int page = 0; page < ARENA_PAGES && !live; page++)
		region->pinned[page] = play->actor->pages[page].frame;
	return true;
}

/* A heckler would spend a single-use cookie. */
static void show(struct play *play, const struct region *region)
{
	__typeof__(&*play->stage->shown) shown = &play->stage->shown[pick(play, NR_SHOWN)];

	if (region->flags & MEMTUG_REGION_SINGLE_USE)
		return;
	shown->cookie = region->cookie;
	shown->offset = is_whole_space(region) ? ARENA : 0;
	shown->length = region->length < ARENA_SIZE ? region->length : ARENA_SIZE;
}

void move_register(struct play *play)
{
	struct region *slot = &play->model.regions[pick(play, NR_REGIONS)];
	struct region region = { .alive = true,
				 .flags = pick_region_flags(play),
				 .owner = play->actor };
	struct order *order = new_order(play, DO_IOCTL, 0, 0, 0);
	struct errors errors = { 0 };

	note(play, "region %td, flags %#x", slot - play->model.regions, region.flags);
	if (slot->alive || !pick_ranges(play, &region, &errors))
		return;
	memcpy(order->iov, region.ranges, sizeof(order->iov));
	order->request.region = register_request(region.flags, order->iov, region.nr_ranges);
	if (region.flags & MEMTUG_REGION_GRANT_USER)
		order->request.region.uid = user_id(play->actor->user == OWNER ? FRIEND : OWNER);
	maybe_break_flags(play, &order->request.region.flags, &errors);

	if (!call(play, MEMTUG_IOC_REGISTER, &errors)) {
		region.cookie = order->request.region.cookie;
		region.descriptor = play->actor->descriptor;
		*slot = region;
		show(play, slot);
	}
	compare_usage(play, false);
}

void move_deregister(struct play *play)
{
	struct memtug_ioc_deregister *request =
		&new_order(play, DO_IOCTL, 0, 0, 0)->request.deregister;
	struct errors errors = { 0 };
	struct region *region;

	request->size = sizeof(*request);
	request->cookie = pick_cookie(play, 0);
	region = model_find(&play->model, request->cookie);
	if (region && !one_in(play, 4)) {
		play->actor = region->owner;
		play->slot = (int)(region->owner - play->model.processes);
	}
	if (!region || region->owner != play->actor)
		errors_add(&errors, region ? EPERM : ENOENT);
	maybe_break_flags(play, &request->flags, &errors);
	if (!call(play, MEMTUG_IOC_DEREGISTER, &errors) && region)
		region->alive = false;
	compare_usage(play, false);
}

void move_query(struct play *play)
{
	struct memtug_ioc_query *request = &new_order(play, DO_IOCTL, 0, 0, 0)->request.query;
	struct errors errors = { 0 };
	struct region *region;

	request->size = sizeof(*request);
	request->cookie = pick_cookie(play, 0);
	region = model_find(&play->model, request->cookie);
	model_check_use(play->actor, region, 0, 0, 0, &errors);
	if (call(play, MEMTUG_IOC_QUERY, &errors) || !region)
		return;
	if (request->length != region->length || request->region_flags != region->flags ||
	    request->page_offset != region->ranges[0].address % PAGE)
		fail(play, "wrong description");
}

static bool is_shut(const struct region *region)
{
	return region && (region->flags & MEMTUG_REGION_LIVE) && !region->owner->dumpable;
}

/* The stage's buffer, in pieces that lie end to end. */
static void use_iovecs(struct play *play, struct order *order, struct side *local)
{
	struct memtug_ioc_copy *copy = &order->request.copy;
	uint64_t at = 0;

	for (int i = 0; i < MAX_RANGES; at += order->iov[i++].length)
		order->iov[i] = range(play->stage->buffer + at,
				      i == MAX_RANGES - 1 ? ARENA_SIZE - at : pick(play, 2 * PAGE));
	copy->flags |= MEMTUG_COPY_IOVEC;
	copy->local = to_u64(order->iov);
	copy->nr_iov = MAX_RANGES;
	copy->local_offset = pick(play, 64) % (ARENA_SIZE - copy->length + 1);
	local->position = copy->local_offset;
}

static void use_second_region(struct play *play, struct memtug_ioc_copy *copy, struct side *local,
			      struct errors *errors)
{
	uint32_t right = copy->flags & MEMTUG_COPY_GET ? MEMTUG_REGION_WRITE : MEMTUG_REGION_READ;
	struct memtug_ioc_iovec part;

	copy->flags |= MEMTUG_COPY_REGION;
	copy->local = pick_cookie(play, right);
	local->region = model_find(&play->model, copy->local);
	part = pick_part(play, local->region);
	if (copy->length > part.length)
		copy->length = part.length;
	copy->local_offset = maybe_break_offset(play, local->region, part.address);
	local->position = copy->local_offset;
	model_check_use(play->actor, local->region, right, local->position, copy->length, errors);
}

static struct side pick_local_side(struct play *play, struct order *order, struct errors *errors)
{
	struct memtug_ioc_copy *copy = &order->request.copy;
	struct side local = { .plain = play->expected };

	switch (pick(play, 5)) {
	case 0:
		use_iovecs(play, order, &local);
		break;
	case 1:
		use_second_region(play, copy, &local, errors);
		break;
	case 2:
		local.process = play->actor;
		local.position = ARENA + pick(play, ARENA_SIZE - copy->length + 1);
		copy->local = local.position;
		break;
	default:
		copy->local = to_u64(play->stage->buffer);
	}
	return local;
}

static struct order *pick_copy_order(struct play *play)
{
	uint64_t way = pick(play, 6);

	if (way < 2 && play->rings)
		return new_order(play, DO_RING, 0, 0, way ? IOSQE_ASYNC : 0);
	return new_order(play, way == 2 ? DO_BATCH : DO_IOCTL, 0, 0, 0);
}

static void spend(struct region *region)
{
	if (region && (region->flags & MEMTUG_REGION_SINGLE_USE))
		region->alive = false;
}

static void run_copy(struct play *play, struct side to, struct side from, struct errors *errors)
{
	const struct memtug_ioc_copy *copy = &play->stage->order.request.copy;
	uint64_t reach = 0,
		 checked = copy->length + 128 < ARENA_SIZE ? copy->length + 128 : ARENA_SIZE;
	bool refused = errors->any;

	if (!refused) {
		if (model_overlap(&play->model, to, from, copy->length))
			return;
		reach = model_reach(from, copy->length, false, errors);
		reach = model_reach(to, reach, true, errors);
		model_reach(to, copy->length, true, errors);
	}
	if (copy->length && (is_shut(to.region) || is_shut(from.region))) {
		errors_add(errors, ECONNREFUSED);
		reach = 0;
	}
	fill_buffer(play, checked);
	if (call(play, MEMTUG_IOC_COPY, errors) != copy->result || copy->copied > reach ||
	    (!copy->result && copy->copied != copy->length))
		fail(play, "wrong result or count in the struct");

	model_move(to, from, copy->copied);
	compare_buffer(play, checked);
	if (!refused && copy->length) {
		spend(to.region);
		spend(from.region);
	}
}

void move_copy(struct play *play)
{
	struct order *order = pick_copy_order(play);
	struct memtug_ioc_copy *copy = &order->request.copy;
	bool get = one_in(play, 2);
	uint32_t right = get ? MEMTUG_REGION_READ : MEMTUG_REGION_WRITE;
	uint64_t cookie = pick_cookie(play, right);
	struct side local, remote = { .region = model_find(&play->model, cookie) };
	struct memtug_ioc_iovec part = pick_part(play, remote.region);
	struct errors errors = { 0 };

	remote.position = maybe_break_offset(play, remote.region, part.address);
	if (part.length > ARENA_SIZE || one_in(play, 50))
		part.length = 0;
	*copy = copy_request(get ? MEMTUG_COPY_GET : MEMTUG_COPY_PUT, cookie, remote.position, 0,
			     part.length);
	local = pick_local_side(play, order, &errors);
	model_check_use(play->actor, remote.region, right, copy->offset, copy->length, &errors);
	maybe_break_flags(play, &copy->flags, &errors);
	note(play, "action %d, flags %#x, %#llx bytes at %#llx, local %#jx", order->action,
	     copy->flags, copy->length, copy->offset, (uintmax_t)local.position);
	run_copy(play, get ? local : remote, get ? remote : local, &errors);
}

static void map_into(struct play *play, struct model_mapping *slot)
{
	struct model_mapping new = { .cookie = pick_cookie(play, RIGHTS_ALL),
				     .writable = !one_in(play, 4) };
	const struct region *region = model_find(&play->model, new.cookie);
	struct memtug_ioc_iovec part = pick_part(play, region);
	struct memtug_ioc_map *request;
	struct errors errors = { 0 };

	if (slot->length)
		must_do(play, DO_MUNMAP, to_u64(slot->at.start), slot->at.size, 0);
	slot->length = 0;
	new.offset = maybe_break_offset(play, region, part.address);
	new.length = part.length;
	request = &new_order(play, DO_IOCTL, 0, 0, 0)->request.map;
	*request = map_request(one_in(play, 2) ? MEMTUG_MAP_SCRATCH : 0, new.cookie, new.offset,
			       new.length);
	request->flags |= new.writable ? MEMTUG_MAP_WRITE : 0;
	model_check_use(play->actor, region,
			MEMTUG_REGION_MAP | (new.writable ? MEMTUG_REGION_WRITE : 0), new.offset,
			new.length, &errors);
	if (region && !errors.has[ERANGE] && !errors.has[EOVERFLOW] &&
	    !model_is_one_run(region, new.offset, new.length))
		errors_add(&errors, EXDEV);
	maybe_break_flags(play, &request->flags, &errors);
	note(play, "mapping %td, flags %#x, %#llx bytes at %#llx", slot - play->actor->mappings,
	     request->flags, request->length, request->offset);
	if (!call(play, MEMTUG_IOC_MAP, &errors)) {
		new.at = mapping_from(request);
		*slot = new;
	}
}

void move_map(struct play *play)
{
	map_into(play, &play->actor->mappings[pick(play, NR_MAPPINGS)]);
}

static int expected_signal(const struct model_mapping *mapping, struct side side, uint64_t length,
			   bool store)
{
	struct errors errors = { 0 };

	if (store && !mapping->writable)
		return SIGSEGV;
	return side.region && model_reach(side, length, store, &errors) == length ? 0 : SIGBUS;
}

/* An access stays within one page, so that it succeeds or fails as a whole. */
void move_touch_mapping(struct play *play)
{
	struct model_mapping *mapping = &play->actor->mappings[pick(play, NR_MAPPINGS)];
	struct side side = { .region = model_find(&play->model, mapping->cookie) };
	const struct side buffer = { .plain = play->expected };
	uint64_t at = pick(play, mapping->length ?: 1), address = to_u64(mapping->at.mem) + at;
	uint64_t length = 1 + pick(play, PAGE - address % PAGE);
	bool store = one_in(play, 2);
	int signal;

	if (!mapping->length || (!side.region && one_in(play, 2))) {
		map_into(play, mapping);
		return;
	}
	if (length > mapping->length - at)
		length = mapping->length - at;
	side.position = mapping->offset + at;
	fill_buffer(play, length);
	new_order(play, store ? DO_STORE : DO_LOAD, address, length, 0)->mapping = mapping->at;
	signal = puppet_obey(play->stage, play->slot);
	note(play, "mapping %td, store %d, %#jx bytes at %#jx gave %d",
	     mapping - play->actor->mappings, store, (uintmax_t)length, (uintmax_t)side.position,
	     signal);
	play->touches++;
	play->refused_touches += !!signal;

	/* While its owner is not dumpable, a page is reached only if it is already mapped. */
	if (signal != expected_signal(mapping, side, length, store) &&
	    !(signal == SIGBUS && is_shut(side.region)))
		fail(play, "wrong signal");
	if (signal)
		return;
	model_move(store ? side : buffer, store ? buffer : side, length);
	compare_buffer(play, length);
}
