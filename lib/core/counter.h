/* SPDX-License-Identifier: BSD-2-Clause */
/* Counters of operations that have ended. */
#ifndef CORE_COUNTER_H
#define CORE_COUNTER_H

#include "core/endpoint.h"

struct memtug_counter {
	struct memtug_endpoint *endpoint;
	uint64_t ended;
	uint64_t failed;
	int first_error;
	uint64_t users; /* the handle itself, and the requests that name it */
};

static inline struct memtug_counter *counter_get(struct memtug_counter *counter)
{
	if (counter)
		counter->users++;
	return counter;
}

void counter_free(struct memtug_counter *counter);

static inline void counter_put(struct memtug_counter *counter)
{
	if (!--counter->users)
		counter_free(counter);
}

static inline void counter_add(struct memtug_counter *counter, int status)
{
	counter->ended++;
	if (status && !counter->failed++)
		counter->first_error = status;
}

#endif
