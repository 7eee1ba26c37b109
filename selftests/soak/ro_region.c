// SPDX-License-Identifier: GPL-2.0
/*
 * Regions that their owner withdraws, spoils and frees with no warning. Most are read-only: a get
 * gives the right bytes or -ESTALE, and only the latter once the region has gone. The rest take
 * puts that nobody reads, of which none may land after the withdrawal.
 */
#include <string.h>
#include <sys/param.h>

#include "rank.h"

static struct stock {
	struct memtug_region *region;
	struct buffer buffer;
} stocks[RO_REGIONS];

struct memtug_region *advertise(struct region_info *region_info, struct buffer *buffer,
				uint64_t pattern, unsigned int access)
{
	struct memtug_region *region;

	region_info->pattern = pattern;
	region_info->length = buffer->length;
	pattern_fill(buffer->data, region_info->pattern, 0, buffer->length);
	MUST(memtug_region_register(self.endpoint, buffer->data, buffer->length, access, &region));
	MUST(memtug_region_key(region, region_info->key, sizeof(region_info->key)));
	stat_add(STAT_REGIONS, 1);
	return region;
}

void stat_add_path(struct memtug_remote *remote, unsigned int access)
{
	int path = memtug_remote_path(remote, access);

	if (path >= 0)
		stat_add(STAT_TRANSFER_PATH + path, 1);
}

static bool takes_puts(uint64_t pattern)
{
	return pattern % 4 == 0;
}

static void withdraw(int index)
{
	struct ro_region *ro_region = &self.instance->ro_regions[index];
	struct stock *stock = &stocks[index];

	if (!stock->region)
		return;
	INCREMENT(ro_region->version);
	if (self.endpoint)
		memtug_region_deregister(stock->region);
	stock->region = NULL;
	if (self.endpoint && takes_puts(ro_region->region_info.pattern))
		buffer_quarantine(&stock->buffer, "a region after its deregistration");
	buffer_free(&stock->buffer);
}

void ro_region_replace(struct peer_state *peer_state)
{
	/* The first lasts longer, so that its mappings are used again. */
	int index = stocks[0].region && !one_in(16);
	struct ro_region *ro_region = &self.instance->ro_regions[index];
	struct stock *stock = &stocks[index];
	uint64_t pattern = random_below(UINT64_MAX);

	withdraw(index);
	buffer_make(&stock->buffer, 1 + random_below(KIB << random_below(12)), 1);
	stock->region = advertise(&ro_region->region_info, &stock->buffer, pattern,
				  MEMTUG_ACCESS_READ |
					  (takes_puts(pattern) ? MEMTUG_ACCESS_WRITE : 0));
	INCREMENT(ro_region->version);
}

void ro_regions_clear(void)
{
	struct peer_state *own = self.endpoint ? peer_state_of(self.id) : NULL;

	for (int i = 0; i < RO_REGIONS; i++) {
		withdraw(i);
		if (own)
			memtug_remote_close(own->open_regions[i].remote);
	}
}

static uint64_t version_of(uint32_t id, int index)
{
	return LOAD(instance_of(id)->ro_regions[index].version);
}

static bool reached(int status, uint32_t id, int index, uint64_t version, const char *what)
{
	if (status != -ESTALE || version_of(id, index) == version)
		return succeeded(status, id, what);
	stat_add(STAT_STALE, 1);
	return false;
}

static void borrow(struct peer_state *peer_state, int index)
{
	struct open_region *open_region = &peer_state->open_regions[index];
	struct region_info region_info;
	int err;

	memtug_remote_close(open_region->remote);
	open_region->remote = NULL;
	open_region->version = version_of(peer_state->id, index);
	region_info = instance_of(peer_state->id)->ro_regions[index].region_info;
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (open_region->version % 2 == 0 ||
	    version_of(peer_state->id, index) != open_region->version)
		return;
	open_region->pattern = region_info.pattern;
	err = memtug_remote_open(peer_state->peer, region_info.key, sizeof(region_info.key),
				 &open_region->remote);
	if (err != -EAGAIN &&
	    reached(err, peer_state->id, index, open_region->version, "opening a region"))
		CHECK_EQ(region_info.length, memtug_remote_length(open_region->remote));
}

static bool has_moved(const struct task *task, int status)
{
	if (!reached(status, task->other, task->number % RO_REGIONS, task->number / RO_REGIONS,
		     task->what))
		return false;
	if (task->must_fail && task->block)
		FAULT("a %s with instance %u succeeded after its region had gone", task->what,
		      task->other);
	return true;
}

static void put_ended(struct task *task, int status)
{
	stat_add(STAT_PUTS, has_moved(task, status));
}

static int start_put(struct memtug_remote *remote, struct task *task)
{
	buffer_make_filled(&task->out, task->block, task->name);
	return memtug_put(remote, task->offset, task->out.data, task->block, &task->op,
			  task->handle);
}

static void got(struct task *task, int status)
{
	if (!has_moved(task, status))
		return;
	for (uint64_t at = 0; at < task->in.length; at += task->block)
		expect_pattern("get", task->other, task->in.data + at, task->name,
			       task->offset + at / task->block * task->stride, task->block);
	stat_add(STAT_GETS, 1);
}

static int get_strided(struct memtug_remote *remote, struct task *task)
{
	struct memtug_stride stride = { .count = 1 + random_below(MIN(task->block, 300)) };
	struct memtug_piece first = { .offset = task->offset };

	task->stride = task->block / stride.count;
	task->block = 1 + random_below(task->stride);
	buffer_make(&task->in, stride.count * task->block, 1);
	stride.local = task->block;
	stride.remote = task->stride;
	first.buffer = task->in.data;
	first.length = task->block;
	return memtug_get_strided(remote, &first, &stride, 1, &task->op, task->handle);
}

static int start_get(struct memtug_remote *remote, struct task *task)
{
	if (task->block && one_in(4))
		return get_strided(remote, task);
	buffer_make(&task->in, task->block, 1);
	return memtug_get(remote, task->offset, task->in.data, task->block, &task->op,
			  task->handle);
}

/* Returns false if the region is not mapped. */
static bool read_by_pointer(struct memtug_remote *remote, struct task *task)
{
	void *address;

	if (memtug_remote_pointer(remote, &address))
		return false;
	buffer_make(&task->in, task->block, 1);
	memcpy(task->in.data, (char *)address + task->offset, task->block);
	task_blocked(task, memtug_remote_check(remote));
	return true;
}

void ro_region_access(struct peer_state *peer_state)
{
	int index = random_below(RO_REGIONS);
	struct open_region *open_region = &peer_state->open_regions[index];
	struct task *task;
	uint64_t length;
	bool puts;

	if (!open_region->remote ||
	    one_in(version_of(peer_state->id, index) == open_region->version ? 16 : 2))
		borrow(peer_state, index);
	if (!open_region->remote)
		return;
	length = memtug_remote_length(open_region->remote);
	puts = takes_puts(open_region->pattern);
	task = task_new(puts ? "put" : "get", peer_state->id, puts ? put_ended : got);
	task->number = open_region->version * RO_REGIONS + index;
	task->name = open_region->pattern;
	task->block = one_in(8) ? length : length_of(random_below(UINT64_MAX), length);
	task->offset = random_below(length - task->block + 1);
	task->must_fail = version_of(peer_state->id, index) >= open_region->version + 2;
	task->op.flags = one_in(8) ? MEMTUG_OP_BACKGROUND : 0;
	stat_add_path(open_region->remote, puts ? MEMTUG_ACCESS_WRITE : MEMTUG_ACCESS_READ);
	if (puts)
		task_started_and_awaited(task, start_put(open_region->remote, task));
	else if (!one_in(8) || !read_by_pointer(open_region->remote, task))
		task_started_and_awaited(task, start_get(open_region->remote, task));
}
