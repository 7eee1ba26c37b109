// SPDX-License-Identifier: BSD-2-Clause
/*
 * The progress thread.
 *
 * While the program makes progress itself, a second thread could only slow it down. So this one then
 * looks in once a millisecond, and takes over when it finds that no call has been made.
 */
#include <signal.h>

#include "endpoint/endpoint.h"

#define ABSENCE_NS NS_PER_MS

struct watch {
	const struct sharing *sharing;
	uint64_t calls;
};

static bool not_needed(const void *arg)
{
	const struct watch *watch = arg;

	return watch->sharing->stopping || watch->sharing->calls != watch->calls;
}

static void nap(struct memtug_endpoint *endpoint)
{
	struct timespec absence = clock_timespec(ABSENCE_NS);
	unsigned int depth = sharing_release_idle(endpoint);

	nanosleep(&absence, NULL);
	sharing_resume(endpoint, depth);
}

static void *serve(void *arg)
{
	struct memtug_endpoint *endpoint = arg;
	struct watch watch = { .sharing = endpoint->sharing };

	guard_endpoint(endpoint);
	while (!watch.sharing->stopping) {
		watch.calls = watch.sharing->calls;
		nap(endpoint);
		if (!not_needed(&watch))
			endpoint_wait(endpoint, MEMTUG_FOREVER, not_needed, &watch);
	}
	return NULL;
}

int thread_start(struct memtug_endpoint *endpoint)
{
	struct sharing *sharing = endpoint->sharing;
	sigset_t all, old;
	int err;

	guard_endpoint(endpoint);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = -pthread_create(&sharing->thread, NULL, serve, endpoint);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (err)
		return fail(err, "cannot start the progress thread: %s", error_name(err));
	pthread_setname_np(sharing->thread, "memtug");
	sharing->has_thread = true;
	return 0;
}

void thread_stop(struct memtug_endpoint *endpoint)
{
	struct sharing *sharing = endpoint->sharing;

	if (!sharing || !sharing->has_thread)
		return;
	sharing_lock(endpoint);
	sharing->stopping = true;
	endpoint->events++;
	sharing_unlock(endpoint);
	pthread_join(sharing->thread, NULL);
}
