// SPDX-License-Identifier: GPL-2.0
/*
 * Shelves: regions that peers only read, and that their owner withdraws, spoils and frees with no
 * warning. A get gives the right bytes or -ESTALE, and only the latter once the region has gone.
 */
#include <string.h>
#include <sys/param.h>

#include "rank.h"

static struct stock {
	struct memtug_region *region;
	struct buffer buffer;
} stocks[SHELVES];

struct memtug_region *advertise(struct notice *notice, struct buffer *buffer, unsigned int access)
{
	struct memtug_region *region;

	notice->pattern = dice(UINT64_MAX);
	notice->length = buffer->length;
	pattern_fill(buffer->data, notice->pattern, 0, buffer->length);
	MUST(memtug_region_register(self.endpoint, buffer->data, buffer->length, access, &region));
	MUST(memtug_region_key(region, notice->key, sizeof(notice->key)));
	tally(TALLY_REGIONS, 1);
	return region;
}

void tally_path(struct memtug_remote *remote, unsigned int access)
{
	int path = memtug_remote_path(remote, access);

	if (path >= 0)
		tally(TALLY_TRANSFER_PATH + path, 1);
}

static void withdraw(int index)
{
	struct stock *stock = &stocks[index];

	if (!stock->region)
		return;
	INCREMENT(self.life->shelves[index].version);
	if (self.endpoint)
		memtug_region_deregister(stock->region);
	stock->region = NULL;
	buffer_free(&stock->buffer);
}

void shelf_restock(struct contact *contact)
{
	/* The first lasts longer, so that its mappings are used again. */
	int index = stocks[0].region && !one_in(16);
	struct shelf *shelf = &self.life->shelves[index];
	struct stock *stock = &stocks[index];

	withdraw(index);
	buffer_make(&stock->buffer, 1 + dice(KIB << dice(12)), 1);
	stock->region = advertise(&shelf->notice, &stock->buffer, MEMTUG_ACCESS_READ);
	INCREMENT(shelf->version);
}

void shelves_clear(void)
{
	struct contact *own = self.endpoint ? contact_of(self.id) : NULL;

	for (int i = 0; i < SHELVES; i++) {
		withdraw(i);
		if (own)
			memtug_remote_close(own->loans[i].remote);
	}
}

static uint64_t version_of(uint32_t id, int index)
{
	return LOAD(life_of(id)->shelves[index].version);
}

static bool reached(int status, uint32_t id, int index, uint64_t version, const char *what)
{
	if (status != -ESTALE || version_of(id, index) == version)
		return succeeded(status, id, what);
	tally(TALLY_STALE, 1);
	return false;
}

static void borrow(struct contact *contact, int index)
{
	struct loan *loan = &contact->loans[index];
	struct notice notice;
	int err;

	memtug_remote_close(loan->remote);
	loan->remote = NULL;
	loan->version = version_of(contact->id, index);
	notice = life_of(contact->id)->shelves[index].notice;
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (loan->version % 2 == 0 || version_of(contact->id, index) != loan->version)
		return;
	loan->pattern = notice.pattern;
	err = memtug_remote_open(contact->peer, notice.key, sizeof(notice.key), &loan->remote);
	if (err != -EAGAIN && reached(err, contact->id, index, loan->version, "opening a region"))
		CHECK_EQ(notice.length, memtug_remote_length(loan->remote));
}

static void got(struct task *task, int status)
{
	if (!reached(status, task->other, task->number % SHELVES, task->number / SHELVES, "get"))
		return;
	if (task->must_fail && task->in.length)
		FAULT("a get from life %u succeeded after its region had gone", task->other);
	for (uint64_t at = 0; at < task->in.length; at += task->block)
		expect_pattern("get", task->other, task->in.data + at, task->name,
			       task->offset + at / task->block * task->stride, task->block);
	tally(TALLY_GETS, 1);
}

static int get_strided(struct memtug_remote *remote, struct task *task)
{
	struct memtug_stride stride = { .count = 1 + dice(MIN(task->block, 300)) };
	struct memtug_piece first = { .offset = task->offset };

	task->stride = task->block / stride.count;
	task->block = 1 + dice(task->stride);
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

void shelf_read(struct contact *contact)
{
	int index = dice(SHELVES);
	struct loan *loan = &contact->loans[index];
	struct task *task;
	uint64_t length;

	if (!loan->remote || one_in(version_of(contact->id, index) == loan->version ? 16 : 2))
		borrow(contact, index);
	if (!loan->remote)
		return;
	length = memtug_remote_length(loan->remote);
	task = task_new("get", contact->id, got);
	task->number = loan->version * SHELVES + index;
	task->name = loan->pattern;
	task->block = one_in(8) ? length : length_of(dice(UINT64_MAX), length);
	task->offset = dice(length - task->block + 1);
	task->must_fail = version_of(contact->id, index) >= loan->version + 2;
	task->op.flags = one_in(8) ? MEMTUG_OP_BACKGROUND : 0;
	tally_path(loan->remote, MEMTUG_ACCESS_READ);
	if (!one_in(8) || !read_by_pointer(loan->remote, task))
		task_started_and_awaited(task, start_get(loan->remote, task));
}
