// SPDX-License-Identifier: GPL-2.0
/* Moves of the random test in which a process changes its own memory, forks or dies. */
#include <string.h>
#include <sys/mman.h>

#include "play.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)

static uint64_t pick_page(struct play *play)
{
	return ARENA + pick(play, ARENA_PAGES) * PAGE;
}

/* From one to @most pages at @address, within the arena. */
static uint64_t pick_length(struct play *play, uint64_t address, uint64_t most)
{
	uint64_t length = (1 + pick(play, most)) * PAGE, room = ARENA + ARENA_SIZE - address;

	return length < room ? length : room;
}

/* Load or store as much of the range as the model says the actor can reach. */
static void access_own(struct play *play, uint64_t address, uint64_t length, bool store)
{
	const struct side own = { .process = play->actor, .position = address };
	const struct side buffer = { .plain = play->expected };
	struct errors ignored = { 0 };

	length = model_reach(own, length, store, &ignored);
	if (!length)
		return;
	fill_buffer(play, length);
	must_do(play, store ? DO_STORE : DO_LOAD, address, length, 0);
	model_move(store ? own : buffer, store ? buffer : own, length);
	compare_buffer(play, length);
}

void move_load(struct play *play)
{
	uint64_t address = pick_page(play);

	access_own(play, address, pick_length(play, address, 16), false);
}

void move_store(struct play *play)
{
	struct memtug_ioc_iovec range = pick_range(play, ARENA_SIZE);

	access_own(play, ARENA + range.address, range.length, true);
}

static void map_new(struct play *play, uint64_t address, uint64_t length, bool shared)
{
	must_do(play, DO_MMAP, address, length, shared ? MAP_SHARED : MAP_PRIVATE);
	for (uint64_t at = address; at < address + length; at += PAGE)
		*model_page(play->actor, at) = (struct page){ model_new_frame(&play->model),
							      READ_WRITE, shared };
	if (!one_in(play, 3))
		access_own(play, address, length, true);
}

void move_mmap(struct play *play)
{
	uint64_t address = pick_page(play);
	uint64_t length = pick_length(play, address, 12);

	map_new(play, address, length, one_in(play, 4));
}

void move_munmap(struct play *play)
{
	uint64_t address = pick_page(play), length = pick_length(play, address, 2);

	must_do(play, DO_MUNMAP, address, length, 0);
	memset(model_page(play->actor, address), 0, length / PAGE * sizeof(struct page));
}

void move_mprotect(struct play *play)
{
	static const int protections[] = { PROT_NONE, PROT_READ, PROT_READ, READ_WRITE,
					   READ_WRITE };
	int protection = protections[pick(play, sizeof(protections) / sizeof(*protections))];
	uint64_t address = pick_page(play), length = 0;
	uint64_t most = pick_length(play, address, protection == READ_WRITE ? 16 : 2);

	for (; length < most && model_page(play->actor, address + length)->frame; length += PAGE)
		model_page(play->actor, address + length)->protection = protection;
	must_do(play, DO_MPROTECT, address, length, protection);
}

void move_discard(struct play *play)
{
	uint64_t address = pick_page(play);
	struct page *page = model_page(play->actor, address);
	bool punch = page->shared && page->protection == READ_WRITE && !one_in(play, 3);

	if (!page->frame)
		return;
	must_do(play, DO_MADVISE, address, PAGE, punch ? MADV_REMOVE : MADV_DONTNEED);
	if (punch)
		model_punch(&play->model, page->frame);
	else if (!page->shared)
		page->frame = model_new_frame(&play->model);
}

void move_mremap(struct play *play)
{
	uint64_t from = pick_page(play), to = pick_page(play);

	if (from == to || !model_page(play->actor, from)->frame)
		return;
	must_do(play, DO_MREMAP, from, PAGE, to);
	*model_page(play->actor, to) = *model_page(play->actor, from);
	*model_page(play->actor, from) = (struct page){ 0 };
}

void move_set_dumpable(struct play *play)
{
	play->actor->dumpable = !one_in(play, 16);
	must_do(play, DO_SET_DUMPABLE, 0, 0, play->actor->dumpable);
}

/* A command in a ring holds its descriptor until io_uring frees it, which can be later. */
void move_reopen(struct play *play)
{
	must_do(play, DO_REOPEN, 0, 0, 0);
	play->actor->descriptor = ++play->descriptors;
	model_end_orphans(&play->model);
	compare_usage(play, play->rings);
}

void start_actor(struct play *play)
{
	enum user user = started_by_root() && one_in(play, 4) ? FRIEND : OWNER;

	note(play, "starts as user %d", user);
	puppet_start(play->stage, play->slot, user);
	*play->actor = (struct process){
		.alive = true,
		.dumpable = true,
		.user = user,
		.descriptor = ++play->descriptors,
	};
	map_new(play, ARENA, ARENA_SIZE, false);
}

/* A heckler in mid-call can keep the address space, and so its regions, for a moment longer. */
static void end_process(struct play *play, int slot)
{
	note(play, "puppet %d ends", slot);
	puppet_end(play->stage, slot, one_in(play, 2));
	play->model.processes[slot].alive = false;
	model_end_orphans(&play->model);
	compare_usage(play, true);
}

void move_fork(struct play *play)
{
	int slot = (int)pick(play, NR_PUPPETS);

	if (slot == play->slot)
		return;
	if (play->model.processes[slot].alive)
		end_process(play, slot);
	must_do(play, DO_FORK, 0, 0, slot);
	model_fork(&play->model, &play->model.processes[slot], play->actor);
}

void move_die(struct play *play)
{
	for (uint64_t at = ARENA; at < ARENA + ARENA_SIZE; at += PAGE)
		access_own(play, at, PAGE, false);
	end_process(play, play->slot);
}
