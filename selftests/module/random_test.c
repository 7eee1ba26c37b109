// SPDX-License-Identifier: GPL-2.0
/*
 * Several processes make valid and broken calls, fork, remap and die, in an order drawn from a
 * seed. Every result and every byte is compared with model.c.
 *
 * MEMTUG_TEST_SEED picks the sequence, and is 1 unless set. MEMTUG_TEST_SECONDS asks for a run of
 * that length instead of a short one. A failure prints the last steps.
 */
#include "fixture.h"
#include "play.h"

RUN_ON_LIVE_REGIONS;

static const struct move {
	const char *name;
	void (*make)(struct play *play);
	unsigned int weight;
} moves[] = {
	{ "register", move_register, 40 },
	{ "deregister", move_deregister, 10 },
	{ "query", move_query, 8 },
	{ "copy", move_copy, 120 },
	{ "map", move_map, 10 },
	{ "touch", move_touch_mapping, 200 },
	{ "load", move_load, 30 },
	{ "store", move_store, 25 },
	{ "mmap", move_mmap, 20 },
	{ "munmap", move_munmap, 4 },
	{ "mprotect", move_mprotect, 12 },
	{ "discard", move_discard, 12 },
	{ "mremap", move_mremap, 5 },
	{ "dumpable", move_set_dumpable, 6 },
	{ "reopen", move_reopen, 1 },
	{ "fork", move_fork, 2 },
	{ "die", move_die, 1 },
};

static const struct move *pick_move(struct play *play)
{
	const struct move *move = moves;
	unsigned int total = 0;

	for (size_t i = 0; i < ARRAY_SIZE(moves); i++)
		total += moves[i].weight;
	for (uint64_t left = pick(play, total); left >= move->weight; move++)
		left -= move->weight;
	return move;
}

static void report(const struct play *play)
{
	ksft_print_msg("%lu steps; %llu bytes compared\n", play->steps,
		       (unsigned long long)play->compared);
	for (int error = 0; error < (int)ARRAY_SIZE(play->results); error++)
		if (play->results[error])
			ksft_print_msg("%10lu %s\n", play->results[error],
				       error ? strerrorname_np(error) : "calls succeeded");
	ksft_print_msg("%10lu accesses through a mapping, %lu of them refused\n", play->touches,
		       play->refused_touches);
	fflush(stdout);
}

static int seconds_asked(void)
{
	return (int)env_number("MEMTUG_TEST_SECONDS", 0);
}

TEST_F_TIMEOUT(region, random_operations_match_the_model, seconds_asked() + 2 * env_timeout())
{
	const uint64_t seed = env_number("MEMTUG_TEST_SEED", 1);
	const double end = now() + seconds_asked();
	struct child hecklers[2];
	struct play *play;

	ksft_print_msg("MEMTUG_TEST_SEED=%llu\n", (unsigned long long)seed);
	fflush(stdout);
	ASSERT_EQ(0, region_deregister(self->fd, self->cookie));
	play = play_new(self->fd, seed, rings_work(&self->info));
	for (size_t i = 0; i < ARRAY_SIZE(hecklers); i++) {
		in_child(&hecklers[i])
			heckle(play->stage);
	}

	while (seconds_asked() ? now() < end : play->steps < scaled(8000)) {
		const struct move *move = pick_move(play);

		play_begin_step(play, move->name);
		move->make(play);
	}
	play_finish(play);
	report(play);
	EXPECT_LT(0, play->compared);
	for (size_t i = 0; i < ARRAY_SIZE(hecklers); i++)
		EXPECT_TRUE(child_kill(&hecklers[i]));
}

TEST_HARNESS_MAIN
