/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Choosing the way of a rendezvous, for each peer and size of message, and apart for exchanges.
 *
 * The time of the transfer itself would mislead. A cooperative copy leaves half of the data in the
 * sender's cache, for the receiving program to fetch. Any single copy leaves the sender's buffer in
 * the receiver's cache, for the sending program to take back. In an exchange, a pipeline also keeps
 * the other side from its own receive. All of that shows in the time from the end of one message to
 * the end of the next, so that is what is compared. Where the program spends most of that time on
 * other things, a multiple of the transfer's time stands in.
 *
 * Each slower way gets a trial of a few messages in a row: more seldom the slower it is. Trials fall
 * on fixed turns, and the two sides of an exchange keep their turns in step. A way that only one side
 * tried would load one CPU more than the other, and lose even where it is the better for both.
 *
 * The caller locks. All zeroes is a tuner that knows nothing.
 */
#ifndef RNDV_RNDV_TUNE_H
#define RNDV_RNDV_TUNE_H

#include "util/util.h"

#define RNDV_TRIAL_PERIOD_MAX 512
#define RNDV_SAMPLES 4

/* In the order of their trials. */
enum rndv_way {
	RNDV_WAY_SINGLE, /* a cooperative copy */
	RNDV_WAY_STREAMED, /* a pipeline that fills its buffer with non-temporal stores */
	RNDV_WAY_PIPELINE,
	RNDV_WAYS,
};

struct rndv_tuner {
	uint32_t costs[RNDV_WAYS][RNDV_SAMPLES]; /* the last few, in nanoseconds a MiB, or 0 */
	uint64_t last_end; /* the time */
	uint32_t turns;
	uint32_t heard_at; /* @turns when the peer last told of its own */
	uint8_t last_way;
	bool for_exchanges; /* the caller sets this */
	bool settled; /* the message before that one went the same way */
};

/* What one message could do. */
struct rndv_options {
	unsigned int ways; /* a bit for each, with that of RNDV_WAY_PIPELINE */
	bool single_first; /* a single copy is the likely winner, so it starts, and trials begin later */
};

/* What is known of a message that has ended well. */
struct rndv_sample {
	uint64_t length;
	uint64_t start;
	uint64_t end;
	enum rndv_way way; /* that was chosen */
	bool pipelined; /* most of it came so: a silent sender's data does not */
};

enum rndv_way rndv_tuner_choose(struct rndv_tuner *tuner, struct rndv_options options);
void rndv_tuner_record(struct rndv_tuner *tuner, const struct rndv_sample *sample);

/* The peer's tuner for such messages has taken so many @turns. Only their low bits matter. */
void rndv_tuner_follow(struct rndv_tuner *tuner, uint32_t turns);

/* Returns how many of the next turns are sure to take the pipeline, and passes over them. */
uint32_t rndv_tuner_skip(struct rndv_tuner *tuner, struct rndv_options options);

#endif
