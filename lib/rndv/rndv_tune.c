// SPDX-License-Identifier: BSD-2-Clause
/* When to try the slower way for a rendezvous, and what a message has cost. */
#include "rndv/rndv_tune.h"

#define FIRST_PERIOD 8 /* it doubles from here, since page faults spoil the first times */
#define PERIOD_MIN 32
#define TRIAL_SHARE 128 /* trials may add about one part in so many to the time */

/* The most that a message is charged, in times of its transfer. A single copy hides more. */
#define PIPELINE_CHARGE 6
#define SINGLE_CHARGE 9

/* A power of two. */
static uint32_t trial_period(const struct autotune *costs, bool mapped)
{
	uint64_t best = min_u64(costs->cost[0], costs->cost[1]);
	uint64_t loss = (max_u64(costs->cost[0], costs->cost[1]) - best) * RNDV_TRIAL_TURNS;
	uint32_t period = mapped ? PERIOD_MIN : FIRST_PERIOD;

	while (period <= costs->turns && period < RNDV_TRIAL_PERIOD_MAX &&
	       (period < PERIOD_MIN || (best && period * best < loss * TRIAL_SHARE)))
		period *= 2;
	return period;
}

static uint32_t turns_until_trial(const struct autotune *costs, bool mapped)
{
	uint32_t period = trial_period(costs, mapped), left = period - costs->turns % period;

	return left > RNDV_TRIAL_TURNS ? left - RNDV_TRIAL_TURNS : 0;
}

static bool single_is_faster(const struct autotune *costs, bool mapped)
{
	return costs->cost[0] && costs->cost[1] ? costs->alternative : mapped;
}

bool rndv_tuner_choose(struct rndv_tuner *tuner, bool mapped)
{
	bool trial = !turns_until_trial(&tuner->costs, mapped);

	tuner->costs.turns++;
	return single_is_faster(&tuner->costs, mapped) != trial;
}

void rndv_tuner_record(struct rndv_tuner *tuner, const struct rndv_sample *sample)
{
	uint64_t most = (sample->end - sample->start) *
			(sample->pipelined ? PIPELINE_CHARGE : SINGLE_CHARGE);

	/* The first after a change of way pays for the other way's traces. */
	if (tuner->last_end && tuner->last_single == sample->single)
		autotune_record(&tuner->costs, sample->single, sample->length,
				min_u64(sample->end - tuner->last_end, most));
	tuner->last_end = sample->end;
	tuner->last_single = sample->single;
}

uint32_t rndv_tuner_skip(struct rndv_tuner *tuner, bool mapped)
{
	struct autotune *costs = &tuner->costs;
	uint32_t turns;

	/* The pipeline's own cost has to be renewed after each trial. */
	if (single_is_faster(costs, mapped) ||
	    costs->turns % trial_period(costs, mapped) < RNDV_TRIAL_TURNS)
		return 0;
	turns = turns_until_trial(costs, mapped);
	costs->turns += turns;
	return turns;
}
