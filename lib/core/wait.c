// SPDX-License-Identifier: BSD-2-Clause
/*
 * Waiting, by one thread or by several.
 *
 * A wait makes progress for as long as util/spin.h says, and then sleeps until a peer wakes it.
 */
#include <sched.h>
#include <sys/eventfd.h>

#include "core/sleep.h"
#include "core/spin.h"

#define POLL_MS 10 /* for what wakes nobody: a store to a word */
#define HOOK_MS 1 /* the longest sleep between two calls of the wait hook */
#define ALONE_NS (200 * NS_PER_MS) /* idle for so long, a wait asks whether any peer is left */
#define YIELDS_IN_A_ROW 4
#define NEVER UINT64_MAX

/* Returns 0 if the wait may go on. */
static int wait_check(struct memtug_endpoint *endpoint, struct waiter *waiter, uint64_t now)
{
	unsigned int interrupts = atomic_load_explicit(&endpoint->interrupts, memory_order_acquire);

	if (endpoint->closed)
		return fail(-ECANCELED, "another thread has closed the endpoint");
	if (interrupts != waiter->interrupts && !(waiter->flags & WAIT_UNINTERRUPTIBLE)) {
		endpoint->interrupts_taken = interrupts;
		return fail(-EINTR, "memtug_endpoint_interrupt() ended the wait");
	}
	if (!waiter->deadline)
		waiter->deadline = waiter->timeout_ms < 0 ? NEVER :
							    now + waiter->timeout_ms * NS_PER_MS;
	return now >= waiter->deadline ? -ETIMEDOUT : 0;
}

/* A thread that has dropped the lock to sleep: on the poller, or as a follower. */
struct sleeper {
	struct memtug_endpoint *endpoint;
	struct waiter *waiter;
	struct follower *follower;
	bool leads;
	unsigned int depth;
};

static void sleeper_wake(const struct sleeper *sleeper)
{
	struct memtug_endpoint *endpoint = sleeper->endpoint;

	if (sleeper->follower) {
		lock_stop_following(endpoint, sleeper->follower, sleeper->depth);
		return;
	}
	endpoint_retake_lock(endpoint, sleeper->depth);
	if (endpoint->lock)
		endpoint->lock->sleeping = false;
	endpoint_disarm(endpoint);
}

static void stop_leading(struct endpoint_lock *lock)
{
	lock->led = false;
	lock_wake_followers(lock);
}

static force_inline void wait_leave(struct memtug_endpoint *endpoint, bool shared)
{
	endpoint->waits--;
	/* The thread that closes it waits for the others to leave. */
	if (shared)
		endpoint->events += endpoint->closed;
}

/* Does what the rest of the wait, and the return from its public call, would have done. */
static void sleeper_cancelled(void *arg)
{
	const struct sleeper *sleeper = arg;
	struct memtug_endpoint *endpoint = sleeper->endpoint;

	sleeper_wake(sleeper);
	if (endpoint->lock && sleeper->leads)
		stop_leading(endpoint->lock);
	if (sleeper->waiter->undo)
		sleeper->waiter->undo(sleeper->waiter->arg);
	wait_leave(endpoint, endpoint->lock);
#ifndef __EXCEPTIONS /* with those, unwinding runs guard_own_endpoint()'s own clean-up */
	if (endpoint->lock)
		lock_release(endpoint);
#endif
}

static int sleeper_block(const struct sleeper *sleeper, int poller, int limit_ms)
{
	struct memtug_endpoint *endpoint = sleeper->endpoint;
	eventfd_t count;
	int ready;

	if (sleeper->follower)
		return follower_sleep(sleeper->follower, sleeper->waiter->deadline);
	ready = signal_filter_poll(&endpoint->signals, endpoint->interrupt_fd, poller, limit_ms);
	if (ready > 0 && (ready & 1))
		eventfd_read(endpoint->interrupt_fd, &count);
	return ready;
}

/* The lock has been dropped, and is taken again. This is the one cancellation point of a wait. */
static int sleeper_sleep(struct sleeper *sleeper, int poller, int limit_ms)
{
	unsigned int flags = sleeper->waiter->flags;
	volatile int result;
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	pthread_cleanup_push(sleeper_cancelled, sleeper);
	if ((flags & WAIT_CANCELLABLE) && (sleeper->depth ? sleeper->depth == LOCK_CANCELLABLE + 1 :
							    state == PTHREAD_CANCEL_ENABLE))
		pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
	result = sleeper_block(sleeper, poller, limit_ms);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	pthread_cleanup_pop(false);
	sleeper_wake(sleeper);
	pthread_setcancelstate(state, NULL);
	if (result != -EINTR || sleeper->endpoint->wait_hook ||
	    (flags & (WAIT_UNINTERRUPTIBLE | WAIT_THROUGH_SIGNALS)))
		return 0;
	return fail(-EINTR, "a signal whose handler lacks SA_RESTART ended the wait");
}

static int wait_as_follower(struct memtug_endpoint *endpoint, struct waiter *waiter, bool leads)
{
	struct follower follower;
	struct sleeper sleeper = { endpoint, waiter, &follower, leads,
				   lock_start_following(endpoint, &follower) };

	return sleeper_sleep(&sleeper, -1, 0);
}

static int wait_sleep(struct memtug_endpoint *endpoint, struct waiter *waiter, uint64_t now)
{
	struct sleeper sleeper = { endpoint, waiter, .leads = true };
	struct endpoint_lock *lock = endpoint->lock;
	bool armed = endpoint_arm(endpoint);
	int limit_ms, poller = endpoint->host.poller;

	/* Not all that a follower may be waiting for counts as an event: a handshake does not. */
	if (lock)
		lock_wake_followers(lock);
	if (!armed) {
		waiter->spin.idle_since = 0;
		return 0;
	}
	if (waiter->over(waiter->arg)) {
		endpoint_disarm(endpoint);
		return 0;
	}
	limit_ms = endpoint_sleep_limit_ms(endpoint, now, waiter->deadline);
	/* A nap of an eighth adds little to a wait that has been this long already. */
	if (endpoint->pollers)
		limit_ms = (int)min_u64(min_u64(limit_ms, POLL_MS),
					(now - waiter->spin.idle_since) / 8 / NS_PER_MS + 1);
	if (endpoint->wait_hook)
		limit_ms = (int)min_u64(limit_ms, HOOK_MS);
	if (endpoint_poller_is_stuck(endpoint)) {
		poller = -1;
		limit_ms = 1;
	}
	if (lock)
		lock->sleeping = lock->just_armed = true;
	sleeper.depth = endpoint_drop_lock(endpoint);
	return sleeper_sleep(&sleeper, poller, limit_ms);
}

/*
 * On an oversubscribed CPU each yield runs another process, after which the caches and the TLB are
 * cold. So this touches nothing but the rings between a few yields, and times them together.
 */
static void wait_yield_for_record(struct memtug_endpoint *endpoint, uint64_t now)
{
	unsigned int yields = 0;

	do
		sched_yield();
	while (++yields < YIELDS_IN_A_ROW && !endpoint_has_record(endpoint));
	spin_yielded(&endpoint->host.spin, (clock_now() - now) / yields);
}

static void wait_yield(struct memtug_endpoint *endpoint, uint64_t now)
{
	unsigned int depth = endpoint_drop_lock(endpoint);
	uint64_t took = spin_yield(now);

	endpoint_retake_lock(endpoint, depth);
	spin_yielded(&endpoint->host.spin, took);
}

/*
 * Returns an error if nothing can end the wait. Another thread that shares the endpoint could. A
 * timed wait in a job of one has lost nobody, and is taken for a pause.
 */
static int wait_check_reachable(struct memtug_endpoint *endpoint, const struct waiter *waiter,
				uint64_t now)
{
	if (!waiter->spin.idle_since || now - waiter->spin.idle_since < ALONE_NS ||
	    endpoint->uring.busy || endpoint->in_callback || !(waiter->flags & WAIT_FOR_PEERS))
		return 0;
	if (endpoint_has_other_users(endpoint))
		return 0;
	if (list_empty(&endpoint->sending) && !peers_remain(endpoint) &&
	    (endpoint->lost_peer || waiter->timeout_ms < 0))
		return fail(-ECONNRESET, "every other peer has gone, so the wait could never end");
	return waiter->check_reachable ? waiter->check_reachable(waiter->arg) : 0;
}

/* Lets some time pass, after progress has found nothing. Returns 0 if the wait may go on. */
static noinline int wait_idle(struct memtug_endpoint *endpoint, struct waiter *waiter)
{
	uint64_t now = clock_now();
	int err = wait_check(endpoint, waiter, now) ?: wait_check_reachable(endpoint, waiter, now);

	if (err)
		return err;
	/* Among threads that all yield, the hook's turn comes sooner that way than after a sleep. */
	if (endpoint->wait_hook)
		waiter->spin.yields = 0;
	if (endpoint->in_callback)
		err = wait_as_follower(endpoint, waiter, true);
	else if (spin_should_sleep(&endpoint->host.spin, &waiter->spin, now))
		err = wait_sleep(endpoint, waiter, now);
	else if (endpoint->host.spin.oversubscribed && !endpoint->lock &&
		 endpoint_awaits_records(endpoint))
		wait_yield_for_record(endpoint, now);
	else
		wait_yield(endpoint, now);
	/* A follower's word may have changed, or it may have been interrupted, with no other sign. */
	if (endpoint->lock && (endpoint->watchers || endpoint_is_interrupted(endpoint)))
		lock_wake_followers(endpoint->lock);
	return err;
}

static force_inline unsigned int wait_burst(const struct memtug_endpoint *endpoint)
{
	/* Each call tries every peer that has something queued. */
	if (endpoint->sending.next != endpoint->sending.prev)
		return spin_polls(&endpoint->host.spin, SPIN_BUSY_PROGRESS);
	return spin_polls(&endpoint->host.spin, SPIN_PROGRESS);
}

/*
 * A progress call; but after an idle one a spin comes first, and counts among the *@calls. A ring
 * that is ready but cannot be read must not keep the others from their turn.
 */
static force_inline int wait_progress(struct memtug_endpoint *endpoint, unsigned int *calls)
{
	struct link *ready;

	if (!*calls || !endpoint_may_spin(endpoint))
		return endpoint_progress(endpoint);
	*calls += SPIN_CALLS;
	ready = endpoint_spin(endpoint);
	return (ready ? endpoint_progress_from(endpoint, ready) : 0) ?: endpoint_progress(endpoint);
}

/* Returns whether the hook found work. */
static noinline bool wait_call_hook(struct memtug_endpoint *endpoint)
{
	guard_cancel();
	memtug_wait_hook_fn hook = endpoint->wait_hook;
	void *arg = endpoint->wait_hook_arg;
	unsigned int depth = endpoint_drop_lock(endpoint);
	int found = hook(arg);

	endpoint_retake_lock(endpoint, depth);
	return found > 0;
}

static force_inline int wait_as_leader(struct memtug_endpoint *endpoint, struct waiter *waiter,
				       bool shared)
{
	unsigned int calls = 0;
	int err = 0;

	while (!err) {
		int count = shared ? endpoint_progress(endpoint) : wait_progress(endpoint, &calls);

		if (waiter->over(waiter->arg))
			return 0;
		if (!waiter->timeout_ms)
			return -ETIMEDOUT;
		if (unlikely(endpoint->wait_hook) && !count) {
			count = wait_call_hook(endpoint);
			if (waiter->over(waiter->arg))
				return 0;
		}
		if (count) {
			calls = 0;
			waiter->spin.idle_since = 0;
			err = wait_check(endpoint, waiter,
					 waiter->timeout_ms > 0 ? clock_now() : 0);
		} else if (++calls >= wait_burst(endpoint)) {
			calls = 0;
			err = wait_idle(endpoint, waiter);
			if (!err && waiter->over(waiter->arg))
				return 0;
		}
		if (shared)
			lock_yield(endpoint);
	}
	return err;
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
		err = wait_check(endpoint, waiter, clock_now()) ?:
			      wait_as_follower(endpoint, waiter, false);
		if (err)
			return err;
	}
	lock->led = true;
	lock->thread_leads = endpoint_in_progress_thread(endpoint);
	err = wait_as_leader(endpoint, waiter, true);
	stop_leading(lock);
	return err;
}

int endpoint_wait_as(struct memtug_endpoint *endpoint, struct waiter *waiter)
{
	int err;

	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	/* An interrupt that has ended no wait yet ends this one. */
	waiter->interrupts = endpoint->interrupts_taken;
	endpoint->waits++;
	err = likely(!endpoint->lock) ? wait_as_leader(endpoint, waiter, false) :
					wait_shared(endpoint, waiter);
	wait_leave(endpoint, endpoint->lock);
	return err;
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
	/* With a time-out, this is how a program waits for the endpoint to fall quiet. */
	unsigned int flags = WAIT_CANCELLABLE | (timeout_ms < 0 ? WAIT_FOR_PEERS : 0);
	struct progress_mark mark = { .endpoint = endpoint };
	int err = endpoint ? check_timeout(timeout_ms) : fail_null("endpoint");

	if (err)
		return err;
	guard_endpoint(endpoint, return fail_inherited());
	mark.runs = endpoint->productive_runs;
	return endpoint_wait_as(endpoint, &(struct waiter){ .over = something_done,
							    .arg = &mark,
							    .timeout_ms = timeout_ms,
							    .flags = flags });
}

int memtug_endpoint_set_wait_hook(struct memtug_endpoint *endpoint, memtug_wait_hook_fn hook,
				  void *arg)
{
	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint, return fail_inherited());
	endpoint->wait_hook = hook;
	endpoint->wait_hook_arg = arg;
	/* Another thread may be in a long sleep. */
	endpoint->events++;
	return 0;
}

/* This must stay safe in a signal handler: no lock, no error text, and errno as it was. */
void memtug_endpoint_interrupt(struct memtug_endpoint *endpoint)
{
	uint64_t one = 1;
	int saved = errno;

	if (!endpoint || endpoint_inherited(endpoint))
		return;
	guard_cancel();
	atomic_fetch_add(&endpoint->interrupts, 1);
	if (write(endpoint->interrupt_fd, &one, sizeof(one)) < 0)
		errno = saved;
}
