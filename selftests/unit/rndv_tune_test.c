// SPDX-License-Identifier: GPL-2.0
/* The choice between a single copy and the pipeline, on made-up machines with made-up clocks. */
#include "kselftest_harness.h"
#include "rndv/rndv_tune.h"

#define LENGTH (256 << 10)
#define TURNS 4096

/* In microseconds, indexed by "single". */
struct machine {
	uint64_t transfer[2];
	uint64_t aftermath[2]; /* what the program pays before the next message can start */
};

struct program {
	struct rndv_tuner tuner;
	uint64_t now;
	bool mapped;
};

static bool run_one(struct program *program, const struct machine *machine)
{
	bool single = rndv_tuner_choose(&program->tuner, program->mapped);
	uint64_t end = program->now + machine->transfer[single] * 1000;

	rndv_tuner_record(&program->tuner,
			  &(struct rndv_sample){ LENGTH, program->now, end, single, !single });
	program->now = end + machine->aftermath[single] * 1000;
	return single;
}

/* Returns how many of TURNS messages took a single copy. */
static unsigned int run(struct program *program, const struct machine *machine)
{
	unsigned int singles = 0;

	for (unsigned int i = 0; i < TURNS; i++)
		singles += run_one(program, machine);
	return singles;
}

static const struct machine quick_copy = { { 40, 20 }, { 10, 10 } };
static const struct machine costly_aftermath = { { 30, 20 }, { 10, 60 } };

TEST(what_the_program_pays_afterwards_counts)
{
	for (int mapped = 0; mapped < 2; mapped++) {
		EXPECT_GT(run(&(struct program){ .mapped = mapped }, &quick_copy),
			  TURNS * 97 / 100);
		EXPECT_LT(run(&(struct program){ .mapped = mapped }, &costly_aftermath),
			  TURNS * 2 / 100);
	}
}

TEST(long_pauses_do_not_hide_the_faster_way)
{
	static const struct machine pipeline_wins = { { 20, 40 }, { 9000, 5000 } };
	static const struct machine single_wins = { { 40, 20 }, { 5000, 9000 } };

	EXPECT_LT(run(&(struct program){}, &pipeline_wins), TURNS * 2 / 100);
	EXPECT_GT(run(&(struct program){}, &single_wins), TURNS * 95 / 100);
}

TEST(the_choice_follows_a_machine_that_changes)
{
	struct program program = {};

	run(&program, &costly_aftermath);
	EXPECT_GT(run(&program, &quick_copy), TURNS - 2 * RNDV_TRIAL_PERIOD_MAX);
	EXPECT_LT(run(&program, &costly_aftermath), TURNS * 2 / 100);
}

TEST(turns_are_skipped_only_up_to_the_next_trial)
{
	struct program program = { .mapped = true };
	unsigned int skipped = 0;

	run(&program, &costly_aftermath);
	for (int i = 0; i < 20; i++) {
		uint32_t turns = run_one(&program, &costly_aftermath) ?
					 0 :
					 rndv_tuner_skip(&program.tuner, true);

		if (turns)
			ASSERT_TRUE(run_one(&program, &costly_aftermath));
		skipped += turns;
	}
	EXPECT_GT(skipped, RNDV_TRIAL_PERIOD_MAX);
	run(&program, &quick_copy);
	EXPECT_EQ(0, rndv_tuner_skip(&program.tuner, true));
}

TEST_HARNESS_MAIN
