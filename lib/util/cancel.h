/* SPDX-License-Identifier: BSD-2-Clause */
/* Holding pthread_cancel() off around system calls that come in the middle of other work. */
#ifndef UTIL_CANCEL_H
#define UTIL_CANCEL_H

#include <pthread.h>

static inline int cancel_disable(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	return state;
}

static inline void cancel_restore(const int *state)
{
	pthread_setcancelstate(*state, NULL);
}

/* Until the end of the scope. It takes two atomic operations, so it is not for a hot path. */
#define guard_cancel() \
	const int cancel_state __attribute__((cleanup(cancel_restore), unused)) = cancel_disable()

#endif
