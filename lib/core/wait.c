// SPDX-License-Identifier: BSD-2-Clause
/*
 * Waiting, by one thread or by several.
 *
 * A wait makes progress for as long as util/spin.h says, and then sleeps until a peer wakes it.
 */
#include "core/sleep.h"

#define POLL_MS 10 /* for what wakes nobody: a store to a word */
#define NEVER UINT64_MAX

struct waiter {
	int timeout_ms;
	bool (*over)(const void *arg);
	const void *arg;
	uint64_t deadline; /* 0 until the clock has been read */
	struct spin_wait spin;
};

static bool wait_expired(struct waiter *waiter, uint64_t now)
{
	if (!waiter->deadline)
		waiter->deadline = waiter->timeout_ms < 0 ? NEVER :
							    now + waiter->timeout_ms * NS_PER_MS;
	return now >= waiter->deadline;
}

static void wait_yield(struct memtug_endpoint *endpoint, uint64_t now)
{
	unsigned int depth = endpoint_drop_lock(endpoint);
	uint64_t took = spin_yield(now);

	endpoint_retake_lock(endpoint, depth);
	spin_yielded(&endpoint->host.spin, took);
}

static void wait_sleep(struct memtug_endpoint *endpoint, struct waiter *waiter, uint64_t now)
{
	bool armed = endpoint_arm(endpoint);
	int limit_ms;

	/* Not all that a follower may be waiting for counts as an event: a handshake does not. */
	if (endpoint->lock)
		lock_wake_followers(endpoint->lock);
	if (!armed) {
		waiter->spin.idle_since = 0;
		return;
	}
	limit_ms = endpoint_sleep_limit_ms(endpoint, now, waiter->deadline);
	/* A nap of an eighth adds little to a wait that has been this long already. */
	if (endpoint->pollers)
		limit_ms = (int)min_u64(min_u64(limit_ms, POLL_MS),
					(now - waiter->spin.idle_since) / 8 / NS_PER_MS + 1);
	if (!waiter->over(waiter->arg))
		endpoint_sleep(endpoint, limit_ms);
	endpoint_disarm(endpoint);
}

/* Lets some time pass, after progress has found nothing. Returns false if the time is up. */
static noinline bool wait_idle(struct memtug_endpoint *endpoint, struct waiter *waiter)
{
	uint64_t now = clock_now();

	if (wait_expired(waiter, now))
		return false;
	if (endpoint->in_callback)
		lock_wait(endpoint, waiter->deadline);
	else if (spin_should_sleep(&endpoint->host.spin, &waiter->spin, now))
		wait_sleep(endpoint, waiter, now);
	else
		wait_yield(endpoint, now);
	/* A follower's word may have changed, with no other sign. */
	if (endpoint->lock && endpoint->watchers)
		lock_wake_followers(endpoint->lock);
	return true;
}

static force_inline unsigned int wait_burst(const struct memtug_endpoint *endpoint)
{
	/* Each call tries every peer that has something queued. */
	if (endpoint->sending.next != endpoint->sending.prev)
		return spin_polls(&endpoint->host.spin, SPIN_BUSY_PROGRESS);
	return spin_polls(&endpoint->host.spin, SPIN_PROGRESS);
}

static force_inline int wait_as_leader(struct memtug_endpoint *endpoint, struct waiter *waiter,
				       bool shared)
{
	unsigned int calls = 0;

	for (;;) {
		int count = endpoint_progress(endpoint);

		if (waiter->over(waiter->arg))
			return 0;
		if (!waiter->timeout_ms)
			return -ETIMEDOUT;
		if (count) {
			calls = 0;
			waiter->spin.idle_since = 0;
			if (waiter->timeout_ms > 0 && wait_expired(waiter, clock_now()))
				return -ETIMEDOUT;
		} else if (++calls >= wait_burst(endpoint)) {
			calls = 0;
			if (!wait_idle(endpoint, waiter))
				return -ETIMEDOUT;
			if (waiter->over(waiter->arg))
				return 0;
		}
		if (shared)
			lock_yield(endpoint);
	}
}

/* A follower makes no progress after its first, since that would wake the leader for nothing. */
static noinline int wait_shared(struct memtug_endpoint *endpoint, struct waiter *waiter)
{
	struct endpoint_lock *lock = endpoint->lock;
	int err;

	if (lock->led && !endpoint_in_progress_thread(endpoint)) {
		/* The leader may have gone to sleep with no thought of this thread's word or work. */
		if (endpoint->watchers)
			lock_disarm(endpoint);
		lock_notify_waiters(endpoint);
		endpoint_progress(endpoint);
	}
	while (lock->led) {
		if (waiter->over(waiter->arg))
			return 0;
		if (wait_expired(waiter, clock_now()))
			return -ETIMEDOUT;
		lock_wait(endpoint, waiter->deadline);
	}
	lock->led = true;
	lock->thread_leads = endpoint_in_progress_thread(endpoint);
	err = wait_as_leader(endpoint, waiter, true);
	lock->led = false;
	lock_wake_followers(lock);
	return err;
}

int endpoint_wait(struct memtug_endpoint *endpoint, int timeout_ms, bool (*over)(const void *arg),
		  const void *arg)
{
	struct waiter waiter = { .timeout_ms = timeout_ms, .over = over, .arg = arg };

	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	return likely(!endpoint->lock) ? wait_as_leader(endpoint, &waiter, false) :
					 wait_shared(endpoint, &waiter);
}

struct progress_mark {
	const struct memtug_endpoint *endpoint;
	uint64_t runs;
};

static bool something_done(const void *arg)
{
	const struct progress_mark *mark = arg;

	return mark->endpoint->productive_runs != mark->runs;
}

int memtug_endpoint_wait(struct memtug_endpoint *endpoint, int timeout_ms)
{
	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint);
	return endpoint_wait(endpoint, timeout_ms, something_done,
			     &(struct progress_mark){ endpoint, endpoint->productive_runs });
}
