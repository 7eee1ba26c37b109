// SPDX-License-Identifier: BSD-2-Clause
/*
 * Waiting, and the descriptor for those who wait elsewhere.
 *
 * A wait makes progress for as long as util/spin.h says, and then sleeps until a peer wakes it.
 */
#include "core/endpoint.h"
#include "link/remote.h"

#define POLL_MS 10 /* for what wakes nobody: a store to a word */
#define BACKGROUND_MS 1 /* and the end of a copy in an io_uring worker */

#define NEVER UINT64_MAX

struct waiter {
	int timeout_ms;
	bool (*over)(const void *arg);
	const void *arg;
	uint64_t deadline; /* 0 until the clock has been read */
	struct spin_wait spin;
};

static bool expired(struct waiter *waiter, uint64_t now)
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

static uint64_t length_of(const struct list *list)
{
	uint64_t length = 0;

	list_for_each(node, list)
		length++;
	return length;
}

/* The poller must stay readable until the borrower has seen it. */
static bool owes_borrower(const struct memtug_endpoint *endpoint)
{
	return endpoint->lock && endpoint->lock->owed;
}

/* Arms the endpoint and looks for work once more. Returns whether there was none. */
static bool arm(struct memtug_endpoint *endpoint)
{
	struct link_host *host = &endpoint->host;
	uint32_t reasons = endpoint->watchers ? SLEEP_WATCHING : 0;
	int count = link_host_check_sockets(host);
	uint64_t peers;

	if (!owes_borrower(endpoint))
		link_host_clear_signal(host);
	link_host_arm(host, reasons | (list_empty(&endpoint->sending) ? 0 : SLEEP_CREDIT));
	count += endpoint_run(endpoint);
	/* One run looks at only so many. */
	peers = length_of(&host->active) + length_of(&endpoint->sending);
	for (uint64_t seen = 0; !count && seen < peers && endpoint->peers_skipped;
	     seen += PEERS_MAX)
		count = endpoint_run(endpoint);
	endpoint->peers_skipped = false;
	if (!count && link_host_armed(host) && link_host_arm_net(host))
		return true;
	endpoint_disarm(endpoint);
	return false;
}

static int sleep_limit_ms(const struct memtug_endpoint *endpoint, uint64_t now, uint64_t deadline)
{
	uint64_t limit = link_host_sleep_limit_ms(&endpoint->host);

	if (endpoint->uring.busy)
		limit = min_u64(limit, BACKGROUND_MS);
	list_for_each(node, &endpoint->busy_clients) {
		const struct endpoint_client *client = container_of(node, struct endpoint_client,
								    busy);

		if (client->deadline)
			deadline = min_u64(deadline, client->deadline);
	}
	return (int)min_u64(limit, deadline > now ? (deadline - now - 1) / NS_PER_MS + 1 : 0);
}

static void sleep_in_poller(struct memtug_endpoint *endpoint, int limit_ms)
{
	struct endpoint_lock *lock = endpoint->lock;
	bool choked = endpoint->host.sockets_stalled || owes_borrower(endpoint);
	unsigned int depth;

	if (lock)
		lock->sleeping = lock->just_armed = true;
	depth = endpoint_drop_lock(endpoint);
	if (choked)
		usleep(1000);
	else
		link_host_sleep(&endpoint->host, limit_ms);
	endpoint_retake_lock(endpoint, depth);
	if (lock)
		lock->sleeping = false;
}

static void doze(struct memtug_endpoint *endpoint, struct waiter *waiter, uint64_t now)
{
	bool armed = arm(endpoint);
	int limit_ms;

	/* Not all that a follower may be waiting for counts as an event: a handshake does not. */
	if (endpoint->lock)
		lock_wake_followers(endpoint->lock);
	if (!armed) {
		waiter->spin.idle_since = 0;
		return;
	}
	limit_ms = sleep_limit_ms(endpoint, now, waiter->deadline);
	/* A nap of an eighth adds little to a wait that has been this long already. */
	if (endpoint->pollers)
		limit_ms = (int)min_u64(min_u64(limit_ms, POLL_MS),
					(now - waiter->spin.idle_since) / 8 / NS_PER_MS + 1);
	if (!waiter->over(waiter->arg))
		sleep_in_poller(endpoint, limit_ms);
	endpoint_disarm(endpoint);
}

/* Lets some time pass, after progress has found nothing. Returns false if the time is up. */
static noinline bool rest(struct memtug_endpoint *endpoint, struct waiter *waiter)
{
	uint64_t now = clock_now();

	if (expired(waiter, now))
		return false;
	if (endpoint->in_callback)
		lock_wait(endpoint, waiter->deadline);
	else if (spin_should_sleep(&endpoint->host.spin, &waiter->spin, now))
		doze(endpoint, waiter, now);
	else
		wait_yield(endpoint, now);
	/* A follower's word may have changed, with no other sign. */
	if (endpoint->lock && endpoint->watchers)
		lock_wake_followers(endpoint->lock);
	return true;
}

static force_inline unsigned int burst(const struct memtug_endpoint *endpoint)
{
	/* Each call tries every peer that has something queued. */
	if (endpoint->sending.next != endpoint->sending.prev)
		return spin_polls(&endpoint->host.spin, SPIN_BUSY_PROGRESS);
	return spin_polls(&endpoint->host.spin, SPIN_PROGRESS);
}

static force_inline int lead(struct memtug_endpoint *endpoint, struct waiter *waiter, bool shared)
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
			if (waiter->timeout_ms > 0 && expired(waiter, clock_now()))
				return -ETIMEDOUT;
		} else if (++calls >= burst(endpoint)) {
			calls = 0;
			if (!rest(endpoint, waiter))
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
		if (expired(waiter, clock_now()))
			return -ETIMEDOUT;
		lock_wait(endpoint, waiter->deadline);
	}
	lock->led = true;
	lock->thread_leads = endpoint_in_progress_thread(endpoint);
	err = lead(endpoint, waiter, true);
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
	return likely(!endpoint->lock) ? lead(endpoint, &waiter, false) :
					 wait_shared(endpoint, &waiter);
}

struct mark {
	const struct memtug_endpoint *endpoint;
	uint64_t runs;
};

static bool something_done(const void *arg)
{
	const struct mark *mark = arg;

	return mark->endpoint->productive_runs != mark->runs;
}

int memtug_endpoint_wait(struct memtug_endpoint *endpoint, int timeout_ms)
{
	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint);
	return endpoint_wait(endpoint, timeout_ms, something_done,
			     &(struct mark){ endpoint, endpoint->productive_runs });
}

static int set_timer(struct memtug_endpoint *endpoint)
{
	int limit_ms = sleep_limit_ms(endpoint, clock_now(), NEVER);

	return link_host_set_timer(&endpoint->host, limit_ms ? limit_ms : 1);
}

int memtug_endpoint_fd(struct memtug_endpoint *endpoint)
{
	int err;

	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint);
	err = set_timer(endpoint);
	return err ? err : endpoint->host.poller;
}

int memtug_endpoint_arm(struct memtug_endpoint *endpoint)
{
	struct endpoint_lock *lock;

	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint);
	lock = endpoint->lock;
	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	if (!lock)
		return arm(endpoint) ? set_timer(endpoint) : -EAGAIN;
	lock_end_external_sleep(lock);
	if (lock->lent)
		return fail(-EBUSY, "another thread is asleep on the descriptor");
	/* A leader arms the endpoint for both, and may have a kick of its own to come. */
	if (lock->led && !lock->sleeping)
		link_host_clear_signal(&endpoint->host);
	if (!lock->led && (endpoint->in_callback || !arm(endpoint)))
		return -EAGAIN;
	lock->events_seen = endpoint->events;
	lock_wake_followers(lock);
	lock->lent = lock->just_armed = true;
	lock->borrower = pthread_self();
	return set_timer(endpoint);
}
