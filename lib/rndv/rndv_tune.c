// SPDX-License-Identifier: BSD-2-Clause
/* When to try the slower way for a rendezvous, and what a message has cost. */
#include "rndv/rndv_tune.h"

#define TRIAL_TURNS 3
#define TRIAL_SHARE 128 /* a way's trials may add about one part in so many to the time */
#define PERIOD_MIN 32

/* The most that a message is charged, in times of its transfer. A single copy hides more. */
#define PIPELINE_CHARGE 6
#define SINGLE_CHARGE 9

/*
 * Noise only ever adds time, so this is the least of the samples, or 0 if there is none. But in an
 * exchange a quick message may only be making up for a slow one, so given enough they count in pairs.
 */
static uint64_t way_cost(const struct rndv_tuner *tuner, enum rndv_way way)
{
	const uint32_t *costs = tuner->costs[way];
	bool pairs = tuner->for_exchanges && costs[RNDV_SAMPLES - 1];
	uint64_t least = pairs ? UINT64_MAX : costs[0];

	for (int i = 1; i < RNDV_SAMPLES && costs[i]; i++)
		least = min_u64(least, pairs ? ((uint64_t)costs[i - 1] + costs[i]) / 2 : costs[i]);
	return least;
}

static enum rndv_way fastest_way(const struct rndv_tuner *tuner, struct rndv_options options)
{
	enum rndv_way best = options.single_first ? RNDV_WAY_SINGLE : RNDV_WAY_PIPELINE;

	for (enum rndv_way way = 0; way < RNDV_WAYS; way++)
		if ((options.ways & 1u << way) && way_cost(tuner, way) &&
		    way_cost(tuner, way) < way_cost(tuner, best))
			best = way;
	return best;
}

/* A power of two. It stays short at first, since page faults spoil the first times. */
static uint32_t trial_period(const struct rndv_tuner *tuner, enum rndv_way way, enum rndv_way best)
{
	uint64_t least = way_cost(tuner, best), loss = max_u64(way_cost(tuner, way), least) - least;
	uint32_t period = PERIOD_MIN;

	while (period < RNDV_TRIAL_PERIOD_MAX && 2 * period <= tuner->turns &&
	       period * least < loss * TRIAL_TURNS * TRIAL_SHARE)
		period *= 2;
	return period;
}

/* Returns 0 during a trial of @way, and UINT32_MAX if it has none. */
static uint32_t turns_until_trial(const struct rndv_tuner *tuner, struct rndv_options options,
				  enum rndv_way way, enum rndv_way best)
{
	uint32_t period, since;

	if (way == best || !(options.ways & 1u << way) ||
	    (options.single_first && tuner->turns < PERIOD_MIN))
		return UINT32_MAX;
	period = trial_period(tuner, way, best);
	since = (tuner->turns - (way + 1) * TRIAL_TURNS) % period;
	return since < TRIAL_TURNS ? 0 : period - since;
}

enum rndv_way rndv_tuner_choose(struct rndv_tuner *tuner, struct rndv_options options)
{
	enum rndv_way best = fastest_way(tuner, options), way = 0;

	while (way < RNDV_WAYS && turns_until_trial(tuner, options, way, best))
		way++;
	tuner->turns++;
	return way < RNDV_WAYS ? way : best;
}

void rndv_tuner_record(struct rndv_tuner *tuner, const struct rndv_sample *sample)
{
	uint64_t most = (sample->end - sample->start) *
			(sample->pipelined ? PIPELINE_CHARGE : SINGLE_CHARGE);
	uint64_t ns = min_u64(sample->end - tuner->last_end, most);
	uint32_t *costs = tuner->costs[sample->way];

	/* The first after a change of way pays for what the other way left behind. */
	tuner->settled = tuner->last_end && tuner->last_way == sample->way;
	tuner->last_end = sample->end;
	tuner->last_way = sample->way;
	if (!tuner->settled)
		return;
	memmove(costs + 1, costs, (RNDV_SAMPLES - 1) * sizeof(*costs));
	costs[0] = min_u64(ns * 1024 / max_u64(sample->length / 1024, 1) + 1, UINT32_MAX);
}

void rndv_tuner_follow(struct rndv_tuner *tuner, uint32_t turns)
{
	uint32_t ahead = (turns - tuner->turns) % RNDV_TRIAL_PERIOD_MAX;

	/* Only if messages go one for one. Either side may be the first to take a round's turn. */
	if (tuner->turns - tuner->heard_at == 1 && ahead > 1 && ahead < RNDV_TRIAL_PERIOD_MAX / 2)
		tuner->turns += ahead;
	tuner->heard_at = tuner->turns;
}

uint32_t rndv_tuner_skip(struct rndv_tuner *tuner, struct rndv_options options)
{
	uint32_t turns = RNDV_TRIAL_PERIOD_MAX;

	/* The pipeline's own cost has to be renewed after each trial. */
	if (fastest_way(tuner, options) != RNDV_WAY_PIPELINE ||
	    tuner->last_way != RNDV_WAY_PIPELINE || !tuner->settled)
		return 0;
	for (enum rndv_way way = 0; way < RNDV_WAYS; way++)
		turns = min_u64(turns, turns_until_trial(tuner, options, way, RNDV_WAY_PIPELINE));
	tuner->turns += turns;
	return turns;
}
