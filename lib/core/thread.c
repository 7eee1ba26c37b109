// SPDX-License-Identifier: BSD-2-Clause
/*
 * The progress thread.
 *
 * While the program makes progress itself, a second thread could only slow it down. So this one then
 * looks in once a millisecond, and takes over when it finds that no call has been made.
 */
#include <signal.h>

#include "util/cancel.h"
#include "util/procfs.h"
#include "core/endpoint.h"

#define PAUSE_NS NS_PER_MS

struct watch {
	const struct endpoint_lock *lock;
	uint64_t calls;
};

static bool progress_thread_not_needed(const void *arg)
{
	const struct watch *watch = arg;

	return watch->lock->stopping || watch->lock->calls != watch->calls;
}

static void progress_thread_pause(struct memtug_endpoint *endpoint)
{
	struct timespec pause_time = clock_timespec(PAUSE_NS);
	unsigned int depth = lock_drop_idle(endpoint);

	nanosleep(&pause_time, NULL);
	lock_retake(endpoint, depth);
}

static void *progress_thread_main(void *arg)
{
	struct memtug_endpoint *endpoint = arg;
	struct watch watch = { .lock = endpoint->lock };

	guard_own_endpoint(endpoint);
	while (!watch.lock->stopping) {
		watch.calls = watch.lock->calls;
		progress_thread_pause(endpoint);
		if (!progress_thread_not_needed(&watch))
			endpoint_wait_as(endpoint,
					 &(struct waiter){ .over = progress_thread_not_needed,
							   .arg = &watch,
							   .timeout_ms = MEMTUG_FOREVER,
							   .flags = WAIT_UNINTERRUPTIBLE });
	}
	return NULL;
}

int progress_thread_start(struct memtug_endpoint *endpoint)
{
	struct endpoint_lock *lock = endpoint->lock;
	sigset_t all, old;
	int err;

	guard_own_endpoint(endpoint);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = -pthread_create(&lock->thread, NULL, progress_thread_main, endpoint);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (err)
		return fail_thread(err, "the progress thread");
	pthread_setname_np(lock->thread, "memtug");
	lock->has_thread = true;
	return 0;
}

bool program_has_one_thread(const struct memtug_endpoint *endpoint)
{
	guard_cancel();

	return procfs_threads(PROCFS_SELF) == 1 + (endpoint->lock && endpoint->lock->has_thread);
}

void progress_thread_stop(struct memtug_endpoint *endpoint)
{
	struct endpoint_lock *lock = endpoint->lock;

	if (!lock || !lock->has_thread)
		return;
	lock_acquire(endpoint);
	lock->stopping = true;
	endpoint->events++;
	lock_release(endpoint);
	pthread_join(lock->thread, NULL);
}
