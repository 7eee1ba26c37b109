/* SPDX-License-Identifier: GPL-2.0 */
/* What all tagged streams share. A tag holds the sender's instance and the sequence number. */
#ifndef SOAK_TAGGED_H
#define SOAK_TAGGED_H

#include "rank.h"

#define WINDOW 32
#define ANY_LENGTH_MAX (300 * KIB) /* on the streams whose receives cannot know the length */
#define NUMBER_BITS 36
#define ALL_BITS UINT64_MAX

static inline uint64_t tag_of(uint32_t from, uint64_t number)
{
	return (uint64_t)from << NUMBER_BITS | number;
}

static inline uint32_t tag_sender(uint64_t tag)
{
	return tag >> NUMBER_BITS;
}

static inline uint64_t tag_number(uint64_t tag)
{
	return tag & ((UINT64_C(1) << NUMBER_BITS) - 1);
}

/* The stream's next message, with its options. It is not yet counted as sent. */
struct task *new_send(struct peer_state *peer_state, enum stream stream, task_end_fn *end);

/* Returns whether the receive got a message. */
bool check_receive(struct task *task, int status);

#endif
