/* SPDX-License-Identifier: GPL-2.0 */
/* Runs a scenario once for each allocation that it makes, with that allocation failing. */
#ifndef SELFTESTS_FAULT_SWEEP_H
#define SELFTESTS_FAULT_SWEEP_H

#include <memtug.h>

/* Returns 0 or its first error, with everything closed. It calls fault_arm(@nth) when it is ready. */
typedef int sweep_fn(const void *arg, long nth);

/* Checks after each run that nothing has leaked. The last run has no fault, and must succeed. */
void fault_sweep(sweep_fn *run, const void *arg);

/* The result of a library call. An error must follow the fault, and come with a message. */
#define CHECKED(call) (reset_last_error(), check_result(__FILE__, __LINE__, #call, (call)))

/* The same, but an error is returned to the caller. */
#define TRY(call)                              \
	do {                                   \
		int try_error = CHECKED(call); \
		if (try_error < 0)             \
			return try_error;      \
	} while (0)

void reset_last_error(void);
int check_result(const char *file, int line, const char *call, int result);

#define LOOPBACK_CONDUIT "conduits=provider=tcp,interface=127.*"

/* Null if an endpoint opens with that setting, or else why not. */
const char *conduit_skip_reason(void);

#endif
