// SPDX-License-Identifier: GPL-2.0
/* The choice of the way of a rendezvous, on made-up machines with made-up clocks. */
#include "kselftest_harness.h"
#include "rndv/rndv_tune.h"

#define LENGTH (256 << 10)
#define TURNS 4096

#define ALL_WAYS ((1 << RNDV_WAYS) - 1)
#define UNSTREAMED (ALL_WAYS & ~(1 << RNDV_WAY_STREAMED))

/* In microseconds, by way. */
struct machine {
	uint64_t transfer[RNDV_WAYS];
	uint64_t aftermath[RNDV_WAYS]; /* what the program pays before the next message can start */
	unsigned int burst; /* if not 0, the program pauses after so many messages */
};

struct program {
	struct rndv_options options;
	struct rndv_tuner tuner;
	uint64_t now;
};

static enum rndv_way run_one(struct program *program, const struct machine *machine)
{
	enum rndv_way way = rndv_tuner_choose(&program->tuner, program->options);
	uint64_t end = program->now + machine->transfer[way] * 1000;

	rndv_tuner_record(&program->tuner, &(struct rndv_sample){ LENGTH, program->now, end, way,
								  way != RNDV_WAY_SINGLE });
	program->now = end + machine->aftermath[way] * 1000;
	if (machine->burst && program->tuner.turns % machine->burst == 0)
		program->now += 5000000;
	return way;
}

/* Returns the percentage of TURNS messages that went that way. */
static unsigned int share(struct program *program, const struct machine *machine, enum rndv_way way)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < TURNS; i++)
		count += run_one(program, machine) == way;
	return count * 100 / TURNS;
}

#define FRESH(...) (&(struct program){ .options = { __VA_ARGS__ } })

static const struct machine quick_copy = { { 20, 60, 40 }, { 10, 10, 10 }, 0 };
static const struct machine costly_aftermath = { { 20, 25, 30 }, { 60, 50, 10 }, 0 };
static const struct machine small_cache = { { 50, 20, 40 }, { 10, 10, 10 }, 0 };

TEST(what_the_program_pays_afterwards_counts)
{
	for (int single_first = 0; single_first < 2; single_first++) {
		EXPECT_GE(share(FRESH(ALL_WAYS, single_first), &quick_copy, RNDV_WAY_SINGLE), 95);
		EXPECT_GE(share(FRESH(ALL_WAYS, single_first), &small_cache, RNDV_WAY_STREAMED),
			  95);
		EXPECT_GE(share(FRESH(ALL_WAYS, single_first), &costly_aftermath,
				RNDV_WAY_PIPELINE),
			  95);
	}
}

TEST(a_way_that_is_not_offered_is_never_taken)
{
	struct program program = { .options.ways = ALL_WAYS };

	share(&program, &quick_copy, RNDV_WAY_SINGLE);
	program.options.ways = 1 << RNDV_WAY_PIPELINE;
	EXPECT_EQ(100, share(&program, &quick_copy, RNDV_WAY_PIPELINE));
}

TEST(pauses_do_not_hide_the_faster_way)
{
	static const struct machine pipeline_wins = { { 40, 0, 20 }, { 5000, 0, 9000 }, 0 };
	static const struct machine single_wins = { { 20, 0, 40 }, { 9000, 0, 5000 }, 0 };
	static const struct machine close_in_bursts = { { 38, 0, 30 }, { 10, 0, 10 }, 5 };

	EXPECT_GE(share(FRESH(UNSTREAMED, false), &pipeline_wins, RNDV_WAY_PIPELINE), 95);
	EXPECT_GE(share(FRESH(UNSTREAMED, false), &single_wins, RNDV_WAY_SINGLE), 95);
	EXPECT_GE(share(FRESH(UNSTREAMED, false), &close_in_bursts, RNDV_WAY_PIPELINE), 95);
}

TEST(in_an_exchange_a_quick_message_after_a_slow_one_proves_nothing)
{
	static const struct machine by_turns[] = { { { 35, 0, 18 }, { 0, 0, 0 }, 0 },
						   { { 35, 0, 82 }, { 0, 0, 0 }, 0 } };
	struct program program = { .options = { UNSTREAMED, true }, .tuner.for_exchanges = true };
	unsigned int singles = 0;

	for (unsigned int i = 0; i < TURNS; i++)
		singles += run_one(&program, &by_turns[i % 2]) == RNDV_WAY_SINGLE;
	EXPECT_GE(singles * 100 / TURNS, 90);
}

TEST(the_choice_follows_a_machine_that_changes)
{
	struct program program = { .options.ways = ALL_WAYS };

	share(&program, &costly_aftermath, RNDV_WAY_PIPELINE);
	EXPECT_GE(share(&program, &quick_copy, RNDV_WAY_SINGLE), 80);
	EXPECT_GE(share(&program, &costly_aftermath, RNDV_WAY_PIPELINE), 95);
}

TEST(the_two_sides_of_an_exchange_fall_into_step)
{
	struct program a = { .options.ways = ALL_WAYS }, b = a;

	for (int i = 0; i < 100; i++) {
		run_one(&a, &quick_copy);
		rndv_tuner_follow(&b.tuner, a.tuner.turns);
	}
	EXPECT_EQ(0, b.tuner.turns);
	for (int i = 0; i < 3; i++) {
		run_one(&a, &quick_copy);
		run_one(&b, &quick_copy);
		rndv_tuner_follow(&a.tuner, b.tuner.turns);
		rndv_tuner_follow(&b.tuner, a.tuner.turns);
	}
	EXPECT_EQ(103, a.tuner.turns);
	EXPECT_EQ(103, b.tuner.turns);
}

TEST(turns_are_skipped_only_up_to_the_next_trial)
{
	struct program program = { .options = { UNSTREAMED, true } };
	unsigned int skipped = 0;

	share(&program, &costly_aftermath, RNDV_WAY_PIPELINE);
	for (int i = 0; i < 20; i++) {
		uint32_t turns;

		run_one(&program, &costly_aftermath);
		turns = rndv_tuner_skip(&program.tuner, program.options);
		if (turns)
			ASSERT_EQ(RNDV_WAY_SINGLE, run_one(&program, &costly_aftermath));
		skipped += turns;
	}
	EXPECT_GT(skipped, RNDV_TRIAL_PERIOD_MAX);
	share(&program, &quick_copy, RNDV_WAY_SINGLE);
	EXPECT_EQ(0, rndv_tuner_skip(&program.tuner, program.options));
}

TEST_HARNESS_MAIN
