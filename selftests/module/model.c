// SPDX-License-Identifier: GPL-2.0
/* The model of memory and regions. Frames are collected by marking those that can be reached. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "model.h"

#define for_each_of(item, array)                                                                   \
	for (__typeof__(&*(array)) item = (array); item < (array) + sizeof(array) / sizeof(*item); \
	     item++)

/* The bytes at a side's position, as far as the next page or range. */
struct run {
	struct frame *frame;
	char *bytes;
	uint64_t length;
	int error;
};

void errors_add(struct errors *errors, int error)
{
	errors->any = true;
	errors->has[error] = true;
}

bool errors_allow(const struct errors *errors, int result)
{
	if (!result)
		return !errors->any;
	return result < 0 && -result < (int)sizeof(errors->has) && errors->has[-result];
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

struct page *model_page(struct process *process, uint64_t address)
{
	return address - ARENA < ARENA_SIZE ? &process->pages[(address - ARENA) / PAGE] : NULL;
}

static void mark(const struct model *model, struct frame *frame)
{
	if (frame)
		frame->mark = model->epoch;
}

struct frame *model_new_frame(struct model *model)
{
	struct frame *frame = model->frames;

	model->epoch++;
	for_each_of(process, model->processes)
		for_each_of(page, process->pages)
			mark(model, page->frame);
	for_each_of(region, model->regions)
		for_each_of(pinned, region->pinned)
			mark(model, *pinned);
	while (frame->mark == model->epoch)
		frame++;

	free(frame->bytes);
	*frame = (struct frame){ .bytes = calloc(1, PAGE), .untouched = true };
	if (!frame->bytes)
		die("calloc");
	return frame;
}

void model_fork(struct model *model, struct process *child, const struct process *parent)
{
	*child = *parent;
	memset(child->mappings, 0, sizeof(child->mappings));
	for_each_of(page, child->pages) {
		const struct frame *original = page->frame;

		if (!original || page->shared)
			continue;
		page->frame = model_new_frame(model);
		page->frame->untouched = original->untouched;
		memcpy(page->frame->bytes, original->bytes, PAGE);
	}
}

void model_punch(struct model *model, const struct frame *frame)
{
	struct frame *zeroes = model_new_frame(model);

	for_each_of(process, model->processes)
		for_each_of(page, process->pages)
			if (page->frame == frame)
				page->frame = zeroes;
}

void model_end_orphans(struct model *model)
{
	for_each_of(region, model->regions) {
		bool held = false;

		for_each_of(process, model->processes)
			held |= process->alive && process->descriptor == region->descriptor;
		region->alive = region->alive && region->owner->alive && held;
	}
}

struct region *model_find(struct model *model, uint64_t cookie)
{
	for_each_of(region, model->regions)
		if (region->alive && region->cookie == cookie)
			return region;
	return NULL;
}

static uint64_t pages_touched(struct memtug_ioc_iovec range)
{
	return (range.address + range.length - 1) / PAGE - range.address / PAGE + 1;
}

void model_usage(const struct model *model, enum user user, uint64_t *regions, uint64_t *pinned)
{
	*regions = 0;
	*pinned = 0;
	for_each_of(region, model->regions) {
		if (!region->alive || region->owner->user != user)
			continue;
		++*regions;
		for (unsigned int i = 0; i < region->nr_ranges; i++)
			if (!(region->flags & MEMTUG_REGION_LIVE))
				*pinned += pages_touched(region->ranges[i]) * PAGE;
	}
}

static int page_error(const struct page *page, bool write)
{
	if (!page || !page->frame || !(page->protection & PROT_READ))
		return ENXIO;
	return write && !(page->protection & PROT_WRITE) ? EROFS : 0;
}

bool model_check_pin(struct process *process, struct memtug_ioc_iovec range, bool write,
		     struct errors *errors)
{
	for (uint64_t i = 0; i < pages_touched(range); i++) {
		const struct page *page = model_page(process, range.address + i * PAGE);

		if (page_error(page, write))
			errors_add(errors, page_error(page, write));
		else if (page->frame->untouched && !page->shared && page_error(page, true))
			return false;
	}
	return true;
}

void model_check_use(const struct process *process, const struct region *region, uint32_t rights,
		     uint64_t offset, uint64_t length, struct errors *errors)
{
	if (offset + length < offset)
		errors_add(errors, EOVERFLOW);
	if (!region) {
		errors_add(errors, ENOENT);
		return;
	}
	/* A grant always names the other user. */
	if (process->user != region->owner->user && !(region->flags & MEMTUG_REGION_GRANT_USER))
		errors_add(errors, EPERM);
	if (rights & ~region->flags)
		errors_add(errors, EACCES);
	if (offset + length > region->length && offset + length >= offset)
		errors_add(errors, ERANGE);
}

/* The rest of the range that holds the byte at @offset. */
static struct memtug_ioc_iovec range_from(const struct region *region, uint64_t offset)
{
	const struct memtug_ioc_iovec *range = region->ranges;

	for (; offset >= range->length; range++)
		offset -= range->length;
	return (struct memtug_ioc_iovec){ range->address + offset, range->length - offset };
}

bool model_is_one_run(const struct region *region, uint64_t offset, uint64_t length)
{
	for (;;) {
		struct memtug_ioc_iovec range = range_from(region, offset);

		if (range.length >= length)
			return true;
		if (region->flags & MEMTUG_REGION_LIVE)
			return false;
		offset += range.length;
		length -= range.length;
		if ((range.address + range.length) % PAGE ||
		    range_from(region, offset).address % PAGE)
			return false;
	}
}

static struct run run_in_frame(struct frame *frame, uint64_t address, uint64_t most, int error)
{
	return (struct run){
		.frame = frame,
		.bytes = frame ? frame->bytes + address % PAGE : NULL,
		.length = smaller(most, PAGE - address % PAGE),
		.error = error,
	};
}

static struct run run_in_arena(struct process *process, uint64_t address, uint64_t most, bool write)
{
	const struct page *page = model_page(process, address);

	return run_in_frame(page ? page->frame : NULL, address, most, page_error(page, write));
}

static struct run run_in_region(const struct region *region, uint64_t offset, uint64_t most,
				bool write)
{
	struct memtug_ioc_iovec range = range_from(region, offset);

	most = smaller(most, range.length);
	if (region->flags & MEMTUG_REGION_LIVE)
		return run_in_arena(region->owner, range.address, most, write);
	return run_in_frame(region->pinned[(range.address - ARENA) / PAGE], range.address, most, 0);
}

static struct run run_at(struct side side, uint64_t at, uint64_t length, bool write)
{
	struct run run;

	if (side.region)
		return run_in_region(side.region, side.position + at, length - at, write);
	if (!side.process)
		return (struct run){ .bytes = side.plain + side.position + at,
				     .length = length - at };
	run = run_in_arena(side.process, side.position + at, length - at, write);
	run.error = run.error ? EFAULT : 0;
	return run;
}

uint64_t model_reach(struct side side, uint64_t length, bool write, struct errors *errors)
{
	uint64_t reach = length;
	struct run run;

	for (uint64_t at = 0; at < length; at += run.length) {
		run = run_at(side, at, length, write);
		if (run.error) {
			errors_add(errors, run.error);
			reach = smaller(reach, at);
		}
	}
	return reach;
}

bool model_overlap(struct model *model, struct side one, struct side other, uint64_t length)
{
	struct run run;

	model->epoch++;
	for (uint64_t at = 0; at < length; at += run.length) {
		run = run_at(one, at, length, false);
		mark(model, run.frame);
	}
	for (uint64_t at = 0; at < length; at += run.length) {
		run = run_at(other, at, length, false);
		if (run.frame && run.frame->mark == model->epoch)
			return true;
	}
	return false;
}

void model_move(struct side to, struct side from, uint64_t length)
{
	for (uint64_t at = 0, part; at < length; at += part) {
		struct run source = run_at(from, at, length, false);
		struct run target = run_at(to, at, length, true);

		if (!source.bytes || !target.bytes)
			die("the model cannot move bytes through a hole");
		part = smaller(source.length, target.length);
		memcpy(target.bytes, source.bytes, part);
		if (target.frame)
			target.frame->untouched = false;
	}
}
