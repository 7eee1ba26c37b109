/* SPDX-License-Identifier: BSD-2-Clause */
/* Putting an endpoint to sleep, for core/wait.c. link/sleep.h has the protocol with its peers. */
#ifndef CORE_SLEEP_H
#define CORE_SLEEP_H

#include "core/endpoint.h"

/* Asks peers to wake the endpoint, and looks for work once more. Returns whether there was none. */
bool endpoint_arm(struct memtug_endpoint *endpoint);

/* How long an armed endpoint may sleep, since some work wakes nobody. */
int endpoint_sleep_limit_ms(const struct memtug_endpoint *endpoint, uint64_t now,
			    uint64_t deadline);

/* Whether the poller stays readable whatever this thread does, so that a sleep must go by time. */
bool endpoint_poller_is_stuck(const struct memtug_endpoint *endpoint);

#endif
