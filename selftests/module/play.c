// SPDX-License-Identifier: GPL-2.0
/* What all moves of the random test share: the dice, the history and the comparisons. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "play.h"

struct play *play_new(int device, uint64_t seed, bool rings)
{
	struct play *play = (void *)memory_fresh(sizeof(*play));

	play->stage = stage_new();
	play->expected = memory_fresh(ARENA_SIZE);
	play->device = device;
	play->random = seed;
	play->rings = rings;
	return play;
}

static void choose_actor(struct play *play, int slot)
{
	play->slot = slot;
	play->actor = &play->model.processes[slot];
}

void play_begin_step(struct play *play, const char *move)
{
	play->steps++;
	play->move = move;
	choose_actor(play, (int)pick(play, NR_PUPPETS));
	if (!play->actor->alive)
		start_actor(play);
}

void play_finish(struct play *play)
{
	play->move = "finish";
	for (int slot = 0; slot < NR_PUPPETS; slot++) {
		choose_actor(play, slot);
		if (play->actor->alive)
			move_die(play);
	}
}

/* SplitMix64, so that a seed means the same with any C library. */
uint64_t pick(struct play *play, uint64_t limit)
{
	uint64_t bits = play->random += 0x9e3779b97f4a7c15ULL;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
	return (bits ^ bits >> 31) % limit;
}

bool one_in(struct play *play, uint64_t chances)
{
	return !pick(play, chances);
}

struct memtug_ioc_iovec pick_range(struct play *play, uint64_t size)
{
	const uint64_t scales[] = { 64, PAGE, 4 * PAGE, 4 * PAGE, 12 * PAGE, size };
	uint64_t most = scales[pick(play, sizeof(scales) / sizeof(*scales))];
	struct memtug_ioc_iovec range = { .length = 1 + pick(play, most < size ? most : size) };
	bool aligned = one_in(play, 2);

	if (aligned && range.length > PAGE)
		range.length -= range.length % PAGE;
	range.address = pick(play, size - range.length + 1);
	if (aligned)
		range.address -= range.address % PAGE;
	return range;
}

void note(struct play *play, const char *format, ...)
{
	char *line = play->history[play->notes++ % HISTORY];
	int used = snprintf(line, sizeof(*play->history), "step %lu, puppet %d, %s: ", play->steps,
			    play->slot, play->move);
	va_list args;

	va_start(args, format);
	vsnprintf(line + used, sizeof(*play->history) - used, format, args);
	va_end(args);
}

void fail(const struct play *play, const char *why)
{
	for (unsigned long i = play->notes < HISTORY ? 0 : play->notes - HISTORY; i < play->notes;
	     i++)
		fprintf(stderr, "# %s\n", play->history[i % HISTORY]);
	fprintf(stderr, "# step %lu: %s\n", play->steps, why);
	abort();
}

struct order *new_order(struct play *play, enum action action, uint64_t address, uint64_t length,
			uint64_t argument)
{
	struct order *order = memset(&play->stage->order, 0, sizeof(*order));

	order->action = action;
	order->address = address;
	order->length = length;
	order->argument = argument;
	return order;
}

void must_do(struct play *play, enum action action, uint64_t address, uint64_t length,
	     uint64_t argument)
{
	int result;

	new_order(play, action, address, length, argument);
	result = puppet_obey(play->stage, play->slot);
	note(play, "action %d on %#jx+%#jx with %#jx gave %d", action, (uintmax_t)address,
	     (uintmax_t)length, (uintmax_t)argument, result);
	if (result)
		fail(play, "that should have worked");
}

void fill_buffer(struct play *play, uint64_t length)
{
	pattern_fill(play->expected, length, SEED_OTHER + pick(play, 1 << 20), 0);
	memcpy(play->stage->buffer, play->expected, length);
}

void compare_buffer(struct play *play, uint64_t length)
{
	uint64_t at = 0;

	play->compared += length;
	if (memcmp(play->stage->buffer, play->expected, length) == 0)
		return;
	while (play->stage->buffer[at] == play->expected[at])
		at++;
	note(play, "byte %#jx is %#hhx and should be %#hhx", (uintmax_t)at, play->stage->buffer[at],
	     play->expected[at]);
	fail(play, "wrong data");
}

static bool usage_matches(const struct play *play, enum user user)
{
	struct memtug_ioc_info info = device_info(play->device);
	uint64_t regions, pinned;

	model_usage(&play->model, user, &regions, &pinned);
	return info.user_regions == regions && info.user_pinned_bytes == pinned;
}

void compare_usage(struct play *play, bool patiently)
{
	for (int user = started_by_root() ? FRIEND : OWNER; user >= OWNER; user--) {
		become(user);
		if (!(patiently ? eventually(usage_matches(play, user)) :
				  usage_matches(play, user)))
			fail(play, "a user's regions or pins differ from the model's");
	}
}
