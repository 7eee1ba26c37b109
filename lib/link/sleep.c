// SPDX-License-Identifier: BSD-2-Clause
/* Going to sleep, and waking a peer that has. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "link/node.h"
#include "link/pair.h"
#include "link/sleep.h"
#include "util/barrier.h"
#include "util/cancel.h"
#include "util/system.h"
#include "shm/socket.h"

#define HEAVY_TRAFFIC 32 /* since the last sleep: enough saved fences to pay for a membarrier */
#define CROWDED_TRAFFIC 128 /* on an oversubscribed CPU, where the next sleep comes soon */
#define RETRY_MS 1
#define HOUSEKEEPING_MS 1000

/* A wake hint that is never 0, for a peer whose state must not be read without a fence. */
static const _Atomic uint32_t always_fence = SLEEP_FENCE;

static void set_state(struct link_host *host, uint32_t state)
{
	host->sleep.state = state;
	atomic_store_explicit(&host->sleep.published->state, state, memory_order_release);
	pair_publish_state(host);
}

void sleep_init(struct link_host *host)
{
	spin_init(&host->spin, host->config->spin_us);
	host->sleep.membarrier_registered = membarrier_register();
	host->sleep.can_barrier = host->sleep.membarrier_registered;
	set_state(host, SLEEP_FENCE);
}

void sleep_destroy(struct link_host *host)
{
	fd_close(&host->sleep.signal_fd);
	fd_close(&host->sleep.timer);
}

void sleep_watch(struct link *link, const struct sleep_state *peer_sleep)
{
	link->peer_sleep = peer_sleep;
	link->wake_hint = peer_sleep && link->host->sleep.membarrier_registered ?
				  &peer_sleep->state :
				  &always_fence;
}

void sleep_count_traffic(struct link_host *host, unsigned int weight)
{
	struct sleep *sleep = &host->sleep;

	if (sleep->state != SLEEP_FENCE || !sleep->can_barrier)
		return;
	sleep->traffic += weight;
	if (sleep->traffic < (host->spin.oversubscribed ? CROWDED_TRAFFIC : HEAVY_TRAFFIC))
		return;
	sleep->unfenced = true;
	set_state(host, 0);
}

/*
 * Until its hello is read, the peer's state is out of sight. But a peer that has yet to answer has
 * our hello to wake it, and reads our lane after. So it is enough to look for the answer now.
 */
static void poll_for_hello(struct link *link, uint32_t reason)
{
	uint64_t now = clock_coarse();

	/* Atomics need no answer, so there may be any number. A word's watcher polls as well. */
	if (reason == SLEEP_WATCHING && link->hello_polled == now)
		return;
	link->hello_polled = now;
	link_host_check_sockets(link->host);
}

void link_wake(struct link *link, uint32_t reason)
{
	uint32_t state, type = PACKET_WAKE;

	atomic_thread_fence(memory_order_seq_cst);
	if (unlikely(!link->peer_sleep) && link->hello_sent && !link->error && !link->gone)
		poll_for_hello(link, reason);
	if (!link->peer_sleep)
		return;
	state = atomic_load_explicit(&link->peer_sleep->state, memory_order_relaxed);
	if (!(state & reason) || state == link->woken || link->error || link->gone)
		return;
	link->woken = state;
	guard_cancel();
	/* If the socket is full, it is readable already. */
	if (link_is_self(link))
		link_host_signal(link->host);
	else if (link_is_rank(link))
		node_wake(link->host->node, link->rank, state);
	else
		socket_send(link->socket, &type, sizeof(type), NULL);
}

void link_host_arm(struct link_host *host, uint32_t reasons)
{
	struct sleep *sleep = &host->sleep;
	uint64_t now = clock_coarse();

	/* The slow scan does not run while we sleep. */
	if (now - sleep->scanned >= HOUSEKEEPING_MS / 2 * NS_PER_MS) {
		sleep->scanned = now;
		link_host_scan(host, UINT32_MAX);
	}
	if (!list_empty(&host->blocked))
		reasons |= SLEEP_CREDIT;
	host->net_countdown = 1;
	sleep->traffic = 0;
	sleep->epoch += SLEEP_EPOCH;
	set_state(host, sleep->epoch | SLEEP_FENCE | SLEEP_RECORDS | reasons);
	atomic_thread_fence(memory_order_seq_cst);
	if (!sleep->unfenced)
		return;
	/* A seccomp filter has come since the start. Time drains a store buffer too, just once. */
	if (!membarrier_global()) {
		sleep->can_barrier = false;
		usleep(RETRY_MS * 1000);
	}
	sleep->unfenced = false;
}

void link_host_disarm(struct link_host *host)
{
	set_state(host, SLEEP_FENCE);
	/* If there turn out to be no records, it was some other packet that ended the sleep. */
	host->idle = IDLE_CALLS_MAX;
	host->net_countdown = 1;
}

void sleep_interrupt(struct link_host *host)
{
	if (!link_host_armed(host))
		return;
	link_host_disarm(host);
	link_host_signal(host);
}

int link_host_sleep_limit_ms(const struct link_host *host)
{
	if (!list_empty(&host->unsent))
		return RETRY_MS;
	if (node_joined(host))
		return (int)min_u64(node_sleep_limit_ms(host->node), HOUSEKEEPING_MS);
	return HOUSEKEEPING_MS;
}

static int watch_own(struct link_host *host, int fd, int *member)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = member };
	int err;

	fd = fd_above_stdio(fd);
	if (fd < 0)
		return fail_errno("making a descriptor to sleep on");
	if (epoll_ctl(host->poller, EPOLL_CTL_ADD, fd, &event)) {
		err = fail_epoll("watching a descriptor");
		close(fd);
		return err;
	}
	*member = fd;
	return 0;
}

int link_host_add_eventfd(struct link_host *host)
{
	return watch_own(host, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), &host->sleep.signal_fd);
}

void link_host_signal(struct link_host *host)
{
	if (host->sleep.signal_fd >= 0 && !host->sleep.signalled)
		host->sleep.signalled = !eventfd_write(host->sleep.signal_fd, 1);
}

void link_host_clear_signal(struct link_host *host)
{
	eventfd_t count;

	if (host->sleep.signalled)
		eventfd_read(host->sleep.signal_fd, &count);
	host->sleep.signalled = false;
}

int link_host_set_timer(struct link_host *host, int period_ms)
{
	struct timespec period = clock_timespec(period_ms * NS_PER_MS);
	struct sleep *sleep = &host->sleep;
	int err = 0;

	if (period_ms == sleep->period_ms)
		return 0;
	if (sleep->timer < 0)
		err = watch_own(host, timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
				&sleep->timer);
	if (err)
		return err;
	if (timerfd_settime(sleep->timer, 0, &(struct itimerspec){ period, period }, NULL))
		return fail_errno("setting a timer");
	sleep->period_ms = period_ms;
	return 0;
}

void sleep_clear_timer(const struct link_host *host)
{
	eventfd_t expirations;

	eventfd_read(host->sleep.timer, &expirations);
}
