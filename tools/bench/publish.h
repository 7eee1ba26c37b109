/* SPDX-License-Identifier: BSD-2-Clause */
/* A library that publishes and subscribes, as tools/bench/publish.c measures it. */
#ifndef PUBLISH_H
#define PUBLISH_H

#include <stdint.h>

#define SHORT_SAMPLE 64
#define LONG_SAMPLE (8 << 20)

/* Each call ends the process if it fails. */
struct contender {
	const char *name;

	/* Optional: before the second process is forked, and after it has ended. */
	void (*start)(void);
	void (*stop)(void);

	/* Returns once this side, 0 or 1, publishes samples of @size to the other. */
	void *(*open)(int side, uint32_t size);

	/* Borrows a sample, writes its first word and publishes it. */
	void (*send)(void *channel, uint64_t word);

	/* Polls for a sample, reads its first word and releases it. */
	uint64_t (*receive)(void *channel);
};

/* Null unless peers/iceoryx.c is linked in. */
extern const struct contender iceoryx __attribute__((weak));

#endif
