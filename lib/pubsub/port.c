// SPDX-License-Identifier: BSD-2-Clause
/* Setting a port up, and its wait: spinning, and then sleeping on its poller. */
#include <sys/epoll.h>

#include "config/config.h"
#include "pubsub/port.h"
#include "shm/socket_foreign.h"
#include "util/cancel.h"
#include "util/system.h"

#define WAKES_MAX 8 /* read from one socket at one look */

int port_init(struct port *port, const struct port_ops *ops, const struct memtug_options *settings)
{
	struct config config;
	int err;

	*port = (struct port){
		.ops = ops,
		.generation = fork_generation(),
		.directory = SOCKET_ABSTRACT,
		.poller = -1,
		.signals = SIGNAL_FILTER_INIT,
	};
	err = config_load(&config, settings);
	if (err)
		return err;
	spin_init(&port->spin, config.spin_us);
	if (config.socket_dir) {
		port->directory = socket_open_directory(config.socket_dir);
		err = port->directory < 0 ? port->directory : 0;
	}
	config_release(&config);
	if (err)
		return err;
	fd_private_begin();
	port->poller = fd_private_end(epoll_create1(EPOLL_CLOEXEC));
	return port->poller < 0 ?
		       fail(port->poller, "epoll_create1: %s", error_name(port->poller)) :
		       0;
}

void port_destroy(struct port *port)
{
	signal_filter_destroy(&port->signals);
	fd_close(&port->poller);
	fd_close(&port->directory);
}

int port_watch(struct port *port, int fd, void *data)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = data };

	if (epoll_ctl(port->poller, EPOLL_CTL_ADD, fd, &event))
		return fail_epoll("watching a descriptor");
	return 0;
}

void port_unwatch(struct port *port, int fd)
{
	if (fd >= 0)
		epoll_ctl(port->poller, EPOLL_CTL_DEL, fd, NULL);
}

static void set_sleep_word(struct port *port, uint32_t value)
{
	_Atomic uint32_t *word = port->ops->sleep_word(port);

	if (word)
		atomic_store_explicit(word, value, memory_order_relaxed);
	port->armed = value;
}

/* This may take the one wake-up of a sleep, so the port is armed no longer. */
void port_serve(struct port *port)
{
	guard_cancel();

	if (port->armed)
		set_sleep_word(port, 0);
	port->served_at = clock_now();
	port->served_tick = clock_coarse();
	port->stalled = false;
	port->ops->serve(port);
}

void port_arm_poller(struct port *port)
{
	port_serve(port);
	port->sleeps += port->sleeps == UINT32_MAX ? 2 : 1;
	set_sleep_word(port, port->sleeps);
	atomic_thread_fence(memory_order_seq_cst);
}

/* This is the one cancellation point, and nothing is half done at it. */
static int port_sleep(struct port *port, bool (*is_ready)(struct port *), uint64_t left_ns)
{
	uint64_t ms = min_u64((left_ns - 1) / NS_PER_MS + 1, port->ops->sleep_limit_ms);
	int result = 0;

	port_arm_poller(port);
	if (!is_ready(port))
		result = signal_filter_poll(&port->signals, port->stalled ? -1 : port->poller, -1,
					    port->stalled ? 1 : (int)ms);
	if (result == -EINTR)
		return fail(result, "a signal whose handler lacks SA_RESTART ended the wait");
	/* A wake-up can stay on its socket until the next sleep. */
	if (is_ready(port) && !port->polled)
		set_sleep_word(port, 0);
	else
		port_serve(port);
	return 0;
}

static bool port_spin(struct port *port, bool (*is_ready)(struct port *))
{
	for (unsigned int polls = spin_polls(&port->spin, SPIN_PROGRESS); polls; polls--)
		if (is_ready(port))
			return true;
	return is_ready(port);
}

static int port_time_out(struct port *port, bool (*is_ready)(struct port *))
{
	if (port->polled)
		port_arm_poller(port);
	else
		port_tick(port);
	return is_ready(port) ? 0 : -ETIMEDOUT;
}

int port_wait(struct port *port, bool (*is_ready)(struct port *port), int timeout_ms)
{
	struct spin_wait spin = { 0 };
	uint64_t deadline = 0;
	int err = 0;

	if (!timeout_ms)
		return port_time_out(port, is_ready);
	while (!err && !port_spin(port, is_ready)) {
		uint64_t now = clock_now();

		if (!deadline)
			deadline = timeout_ms < 0 ? UINT64_MAX : now + timeout_ms * NS_PER_MS;
		if (now >= deadline)
			return port_time_out(port, is_ready);
		if (spin_should_sleep(&port->spin, &spin, now))
			err = port_sleep(port, is_ready, deadline - now);
		else if (now - port->served_at >= ACCEPT_NS)
			port_serve(port);
		else
			spin_yielded(&port->spin, spin_yield(now));
	}
	return err;
}

bool wake_drain(int fd)
{
	int result = 0;
	char byte;

	for (int i = 0; i < WAKES_MAX && result >= 0; i++)
		result = socket_receive_plain(fd, &byte, sizeof(byte));
	return result >= 0 || result == -EAGAIN;
}

/* If the socket is full, it is readable already. */
void wake_send(int fd)
{
	guard_cancel();

	socket_send(fd, "", 1, NULL);
}
