/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Going to sleep, and waking a peer that has.
 *
 * The sleeper publishes its state, fences, looks for work once more, and waits on its poller. The
 * waker publishes its work, fences, loads that state, and sends a packet if it says asleep. So one
 * of them sees the other's store.
 *
 * A fence after each record would cost a stream most of its rate. So an endpoint in heavy traffic
 * sets its state to 0, which lets its peers leave theirs out. Before it next sleeps it fences for
 * them, with membarrier, and asks for their fences again. An endpoint that sleeps often therefore
 * seldom interrupts anybody, and one that may not use membarrier never has to.
 */
#ifndef LINK_SLEEP_H
#define LINK_SLEEP_H

#include "link/link.h"

void link_wake(struct link *link, uint32_t reason);

/* Call after a store that the peer may be waiting for. @reason is one SLEEP_* bit. */
static force_inline void link_notify(struct link *link, uint32_t reason)
{
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely(atomic_load_explicit(link->wake_hint, memory_order_relaxed)))
		link_wake(link, reason);
}

static inline bool link_host_armed(const struct link_host *host)
{
	return host->sleep.state & SLEEP_RECORDS;
}

/* Asks peers to wake this endpoint for records and for @reasons. Look for work again after. */
void link_host_arm(struct link_host *host, uint32_t reasons);
void link_host_disarm(struct link_host *host);

/* The longest that an armed host may sleep, since some work wakes nobody. */
int link_host_sleep_limit_ms(const struct link_host *host);

/*
 * For a host that other threads use: link_host_signal() makes its poller readable until it is
 * cleared.
 */
int link_host_add_eventfd(struct link_host *host);
void link_host_signal(struct link_host *host);
void link_host_clear_signal(struct link_host *host);

/* For a host whose poller the user waits on: makes that readable every @period_ms. */
int link_host_set_timer(struct link_host *host, int period_ms);

/* The rest is for this layer. */
void sleep_init(struct link_host *host);
void sleep_destroy(struct link_host *host);
void sleep_clear_timer(const struct link_host *host);

/* Call before reading a socket: what is taken from it can no longer wake whoever armed the host. */
void sleep_interrupt(struct link_host *host);

/*
 * Starts or stops watching the state of the link's peer. Null stands for a peer whose hello has not
 * come.
 */
void sleep_watch(struct link *link, const struct sleep_state *peer_sleep);

/* Counts traffic that would be faster with no fence, in units of about one fragment. */
void sleep_count_traffic(struct link_host *host, unsigned int weight);

#endif
