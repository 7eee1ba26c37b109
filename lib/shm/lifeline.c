// SPDX-License-Identifier: BSD-2-Clause
/*
 * Holding lifelines.
 *
 * A held mutex is on a list of its thread's, so it must stay mapped until that thread unlocks it or
 * ends. One that another thread releases is kept until a later call finds that it can be. The lock of
 * util/fork.c guards the list of those.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "shm/lifeline.h"
#include "shm/segment.h"
#include "util/fork.h"
#include "util/memcheck.h"
#include "util/system.h"

/* The kernel follows only so many entries of a thread's list, which the program's own share. */
#define HELD_MAX 32

_Static_assert(sizeof(pthread_mutex_t) <= LIFELINE_SIZE, "the mutex fits");

struct lifeline {
	struct view view;
	pthread_mutex_t *mutex;
	struct lifeline *next; /* among the released */
};

static struct {
	unsigned int generation;
	unsigned int held;
	struct lifeline *released;
} lifelines;

/* Checkers of locking would take a mutex that is never unlocked for a mistake. */
extern char thread_sanitizer __asm__("__tsan_init") __attribute__((__weak__));

/* Emulators may keep the list from the kernel. */
static bool kernel_has_list(void)
{
	void *head = NULL;
	size_t size;

	return !&thread_sanitizer && !memcheck_running() &&
	       !syscall(SYS_get_robust_list, 0, &head, &size) && head;
}

/* Any other thread changes its id in exec, after which the kernel leaves its mutexes held. */
static bool is_main_thread(void)
{
	return syscall(SYS_gettid) == syscall(SYS_getpid);
}

static bool mutex_hold(pthread_mutex_t *mutex)
{
	pthread_mutexattr_t attributes;
	bool held;

	pthread_mutexattr_init(&attributes);
	held = !pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST) &&
	       !pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED) &&
	       !pthread_mutex_init(mutex, &attributes) && !pthread_mutex_trylock(mutex);
	pthread_mutexattr_destroy(&attributes);
	/* Peers read the first word, which in another libc may be something else. */
	if (held && *(const uint32_t *)mutex != (uint32_t)syscall(SYS_gettid)) {
		pthread_mutex_unlock(mutex);
		held = false;
	}
	if (!held)
		memset(mutex, 0, sizeof(pthread_mutex_t));
	return held;
}

static void lifeline_free(struct lifeline *lifeline)
{
	view_unmap(&lifeline->view);
	free(lifeline);
}

/* A forked child has neither the mappings nor the mutexes. */
static void lifelines_collect(void)
{
	bool inherited = lifelines.generation != fork_generation();

	for (struct lifeline **link = &lifelines.released, *one; (one = *link);) {
		if (!inherited && lifeline_is_held(one->mutex) &&
		    pthread_mutex_unlock(one->mutex)) {
			link = &one->next;
			continue;
		}
		*link = one->next;
		if (inherited)
			one->view.base = NULL;
		lifeline_free(one);
		lifelines.held--;
	}
	if (inherited)
		lifelines.held = 0;
	lifelines.generation = fork_generation();
}

static struct lifeline *lifeline_create(int fd, uint64_t offset)
{
	struct lifeline *lifeline = calloc(1, sizeof(*lifeline));

	if (!lifeline)
		return NULL;
	if (!view_map(&lifeline->view, fd, offset, LIFELINE_SIZE, 1, true)) {
		lifeline->mutex = (void *)(lifeline->view.base + (offset - lifeline->view.offset));
		if (mutex_hold(lifeline->mutex))
			return lifeline;
	}
	lifeline_free(lifeline);
	return NULL;
}

struct lifeline *lifeline_hold(int fd, uint64_t offset)
{
	struct lifeline *lifeline = NULL;

	fork_lock();
	lifelines_collect();
	if (lifelines.held < HELD_MAX && is_main_thread() && kernel_has_list())
		lifeline = lifeline_create(fd, offset);
	lifelines.held += !!lifeline;
	fork_unlock();
	return lifeline;
}

void lifeline_release(struct lifeline *lifeline)
{
	if (!lifeline)
		return;
	fork_lock();
	lifeline->next = lifelines.released;
	lifelines.released = lifeline;
	lifelines_collect();
	fork_unlock();
}
