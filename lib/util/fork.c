// SPDX-License-Identifier: BSD-2-Clause
/* Numbering this process, and the lock that fork() takes. */
#include <pthread.h>
#include <sys/mman.h>

#include "util/fork.h"
#include "util/system.h"

struct fork_page fork_page;
static atomic_uint last_generation; /* which a child inherits */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local unsigned int depth; /* a recursive mutex could not be unlocked in the child */
static int cancel_state; /* of the thread that holds the lock */

void fork_lock(void)
{
	int state;

	if (depth++)
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	pthread_mutex_lock(&lock);
	cancel_state = state;
}

void fork_unlock(void)
{
	int state = cancel_state;

	if (--depth)
		return;
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(state, NULL);
}

/* An emulator may ignore the advice to the kernel. */
static void start_child(void)
{
	atomic_store(&fork_page.generation, 0);
	fork_unlock();
}

static void watch_forks(void)
{
	uintptr_t page = align_down((uintptr_t)&fork_page.generation, page_size());

	madvise((void *)page, page_size(), MADV_WIPEONFORK);
	pthread_atfork(fork_lock, fork_unlock, start_child);
}

unsigned int fork_generation(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	unsigned int current = atomic_load(&fork_page.generation), fresh;

	if (current)
		return current;
	pthread_once(&once, watch_forks);
	fresh = atomic_fetch_add(&last_generation, 1) + 1;
	return atomic_compare_exchange_strong(&fork_page.generation, &current, fresh) ? fresh :
											current;
}
