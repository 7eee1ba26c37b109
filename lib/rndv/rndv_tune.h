/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Choosing between a single copy and the pipeline, for each peer and size of message.
 *
 * The time of the transfer itself would mislead. A cooperative copy leaves half of the data in the
 * sender's cache, for the receiving program to fetch. Any single copy leaves the sender's buffer in
 * the receiver's cache, for the sending program to take back. In an exchange, a pipeline also keeps
 * the other side from its own receive. All of that shows in the time from the end of one message to
 * the end of the next, so that is what is compared. Where the program spends most of that time on
 * other things, a multiple of the transfer's time stands in.
 *
 * The slower way gets a trial of a few messages in a row: more seldom the slower it is. Trials fall
 * on fixed turns, so that the two sides of an exchange make theirs together.
 *
 * The caller locks. All zeroes is a tuner that knows nothing.
 */
#ifndef RNDV_RNDV_TUNE_H
#define RNDV_RNDV_TUNE_H

#include "util/autotune.h"

#define RNDV_TRIAL_TURNS 3
#define RNDV_TRIAL_PERIOD_MAX 512

struct rndv_tuner {
	struct autotune costs; /* the alternative is the single copy */
	uint64_t last_end; /* the time, or 0 */
	bool last_single;
};

/* What is known of a message that has ended well. */
struct rndv_sample {
	uint64_t length;
	uint64_t start;
	uint64_t end;
	bool single; /* the way that was chosen */
	bool pipelined; /* most of it came so: a silent sender's data does not */
};

/* Returns whether the next message takes a single copy. One that is @mapped is taken to be good. */
bool rndv_tuner_choose(struct rndv_tuner *tuner, bool mapped);
void rndv_tuner_record(struct rndv_tuner *tuner, const struct rndv_sample *sample);

/* After it has chosen the pipeline: returns how many more turns are sure to, and passes over them. */
uint32_t rndv_tuner_skip(struct rndv_tuner *tuner, bool mapped);

#endif
