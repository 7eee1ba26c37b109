// SPDX-License-Identifier: BSD-2-Clause
/*
 * Polling and sleeping, and the async thread.
 *
 * Most providers do nothing unless polled, so a peer could not tell a program that computes from
 * one that is dead. The async thread polls meanwhile. It takes the lock only after a whole tick in
 * which the layer above has not polled, and what it finds is queued as events.
 */
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "net/channel.h"
#include "util/fd.h"

#define RETRIES_MAX 64 /* channels on the wait list that one poll tries */
#define LEAP_MAX_NS (250 * NS_PER_MS) /* a longer gap between ticks means that we were stopped */
#define BACKLOG_POLLS 64 /* at a tick */
#define RETRY_SLEEP_NS NS_PER_MS

static int poll_conduits(struct net *net)
{
	int events = 0;

	list_for_each(node, &net->conduits)
		events += net->driver->poll(conduit_of(node));
	return events;
}

/* One leap must not use up a short time-out. */
static uint64_t leap_max(const struct net *net)
{
	return min_u64(max_u64(net->timeout / 4, 2 * TICK_NS), LEAP_MAX_NS);
}

static void net_tick(struct net *net, uint64_t now)
{
	net->clock += min_u64(now - net->ticked, leap_max(net));
	net->ticked = now;
	list_for_each(node, &net->channels)
		channel_tick(channel_of(node));
	reads_tick(net);
}

static void retry_blocked_sends(struct net *net)
{
	const struct list *last = net->waiting.prev;

	for (int i = 0; i < RETRIES_MAX && !list_empty(&net->waiting); i++) {
		struct list *node = net->waiting.next;

		channel_progress_tx(container_of(node, struct channel, waiting));
		if (node == last)
			break;
	}
}

int net_progress(struct net *net)
{
	uint64_t now = clock_coarse();
	bool tick = now - net->ticked >= TICK_NS;
	int events = 0;

	if (net->exited)
		return 0;
	/* If the program polls seldom, heartbeats must not wait behind a growing backlog. */
	for (int polls = tick ? BACKLOG_POLLS : 1, found = 1; polls && found; polls--) {
		found = poll_conduits(net);
		events += found;
	}
	retry_blocked_sends(net);
	reads_progress(net);
	if (tick)
		net_tick(net, now);
	return events;
}

static bool has_events(const struct net *net)
{
	return !list_empty(&net->events) || !list_empty(&net->finished);
}

/* Setting the timer also clears an expiry that has not been read. 0 disarms it. */
static void set_alarm(struct net *net, uint64_t ns)
{
	const struct itimerspec in = { .it_value.tv_nsec = (long)ns };

	if (ns || net->alarm_set)
		timerfd_settime(net->alarm, 0, &in, NULL);
	net->alarm_set = ns;
}

static struct channel_event take_event(struct net *net)
{
	struct channel *channel = container_of(list_pop(&net->events), struct channel, event);

	return (struct channel_event){
		.channel = channel,
		.user = channel->user,
		.record = channel_next_record(channel),
		.connected = channel->connected && channel->admitted,
		.throttled = channel->throttled,
		.error = channel->error,
	};
}

void net_poll(struct net *net, struct net_events *events)
{
	net_guard(net);

	atomic_store_explicit(&net->polled, true, memory_order_relaxed);
	net->armed = false;
	set_alarm(net, 0);
	events->busy = net_progress(net) || has_events(net) || !list_empty(&net->reads) ||
		       !list_empty(&net->waiting);
	events->reads_finished = !list_empty(&net->finished);
	events->count = 0;
	while (events->count < NET_EVENTS_MAX && !list_empty(&net->events))
		events->channels[events->count++] = take_event(net);
}

int net_fd(const struct net *net)
{
	return net->setup.poller;
}

/* No descriptor says when a provider has room again. */
static uint64_t until_retry(const struct net *net)
{
	uint64_t now = clock_now(), ns = UINT64_MAX;

	list_for_each(node, &net->reads)
		if (!container_of(node, struct net_read, node)->posted)
			return RETRY_SLEEP_NS;
	list_for_each(node, &net->waiting) {
		list_for_each(entry, &container_of(node, struct channel, waiting)->routes) {
			const struct route *route = route_of(entry);

			if (route->blocked)
				ns = min_u64(ns, max_u64(route->retry, now + RETRY_SLEEP_NS) - now);
		}
	}
	return ns;
}

/*
 * For how long the poller shows all that there is to do. Past a tick, the async thread sees to it.
 */
static uint64_t prepare_sleep(struct net *net)
{
	uint64_t ns = until_retry(net);

	if (net->exited)
		return ns;
	list_for_each(node, &net->conduits)
		ns = min_u64(ns, net->driver->arm(conduit_of(node)));
	return ns;
}

static bool arm_conduits(struct net *net)
{
	uint64_t ns = has_events(net) ? 0 : prepare_sleep(net);

	if (ns)
		set_alarm(net, ns < TICK_NS ? ns : 0);
	return ns;
}

bool net_arm(struct net *net)
{
	net_guard(net);
	bool armed = arm_conduits(net);

	/* Another thread may be asleep from before, until the next poll. */
	net->armed |= armed;
	return armed;
}

/* Returns for how many ms to wait on the poller, or -1 to leave that to the layer above. */
static int async_progress(struct net *net)
{
	net_guard(net);

	net_progress(net);
	if (!net->armed) {
		set_alarm(net, 0);
		return (int)(align_up(min_u64(prepare_sleep(net), TICK_NS), 1 << 20) / NS_PER_MS);
	}
	if (!arm_conduits(net))
		set_alarm(net, 1);
	return -1;
}

static void *async_thread_main(void *arg)
{
	struct net *net = arg;
	struct pollfd fds[] = {
		{ .fd = net->async_stop_fd, .events = POLLIN },
		{ .fd = net->setup.poller, .events = POLLIN },
	};

	pthread_setname_np(pthread_self(), "memtug-net");
	while (!fds[0].revents) {
		int ms = atomic_exchange(&net->polled, false) ? -1 : async_progress(net);

		poll(fds, ms < 0 ? 1 : 2, ms < 0 ? (int)(TICK_NS / NS_PER_MS) : ms);
	}
	return NULL;
}

int net_async_start(struct net *net)
{
	sigset_t all, before;
	int err;

	if (net->async_stop_fd >= 0)
		return 0;
	net->async_stop_fd = fd_above_stdio(eventfd(0, EFD_CLOEXEC));
	if (net->async_stop_fd < 0)
		return fail_errno("eventfd");
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = -pthread_create(&net->async_thread, NULL, async_thread_main, net);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!err)
		return 0;
	fd_close(&net->async_stop_fd);
	return fail_thread(err, "the conduits' thread");
}

void net_async_stop(struct net *net)
{
	if (net->async_stop_fd < 0)
		return;
	eventfd_write(net->async_stop_fd, 1);
	pthread_join(net->async_thread, NULL);
	fd_close(&net->async_stop_fd);
}
