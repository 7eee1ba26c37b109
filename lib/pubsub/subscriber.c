// SPDX-License-Identifier: BSD-2-Clause
/*
 * A subscriber: finding a publisher, one after another, and the public calls.
 *
 * It has one connection at a time. While it has none it accepts those of new publishers, which have
 * waited in their order, and calls the name itself in case one has not reached it. A publisher that
 * has gone keeps its turn until its last sample has been taken.
 */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "pubsub/feed.h"
#include "shm/socket_foreign.h"
#include "util/abi.h"
#include "util/cancel.h"
#include "util/system.h"

#define ACCEPTS_MAX 64 /* at one look */
#define CALL_NS (1000 * NS_PER_MS) /* between two calls of the name */
#define CALL_SOON_NS (10 * NS_PER_MS) /* after one that was not answered */

struct memtug_subscriber {
	struct port port;
	struct feed *feed; /* null until the publisher has answered */
	int socket; /* or -1; it is the feed's, once there is one */
	int pidfd; /* of the publisher, whose socket a child may keep open; or -1 */
	int timer; /* for the next call, and to make the poller readable */
	int error; /* for the user, once no sample is left */
	bool has_kicked; /* the timer has fired for a sample or an error, and not been read */
	bool came_later; /* than the publisher, whose earlier samples it has not missed */
	struct name name; /* of the publisher */
	struct name own_name;
	struct name_socket listener;
	char reason[ERROR_TEXT_MAX];
};

static struct memtug_subscriber *subscriber_of(struct port *port)
{
	return container_of(port, struct memtug_subscriber, port);
}

/* This also clears it. With 0 it is off. */
static void set_timer(struct memtug_subscriber *subscriber, uint64_t ns)
{
	timerfd_settime(subscriber->timer, 0,
			&(struct itimerspec){ .it_value = clock_timespec(ns) }, NULL);
	subscriber->has_kicked = false;
}

static void keep_error(struct memtug_subscriber *subscriber, int err)
{
	subscriber->error = err;
	memcpy(subscriber->reason, memtug_last_error(), sizeof(subscriber->reason));
}

static void unwatch_publisher(struct memtug_subscriber *subscriber)
{
	port_unwatch(&subscriber->port, subscriber->socket);
	port_unwatch(&subscriber->port, subscriber->pidfd);
	fd_close(&subscriber->pidfd);
}

/* Ends the connection, if there is one, and listens for the next. */
static void disconnect(struct memtug_subscriber *subscriber, uint64_t call_after_ns)
{
	unwatch_publisher(subscriber);
	if (subscriber->feed)
		feed_leave(subscriber->feed);
	else
		socket_close(&subscriber->socket);
	subscriber->feed = NULL;
	subscriber->socket = -1;
	port_unwatch(&subscriber->port, subscriber->listener.fd);
	port_watch(&subscriber->port, subscriber->listener.fd, &subscriber->listener);
	set_timer(subscriber, call_after_ns);
}

/* Takes @fd, whose other end is the expected user's. */
static void connect_by(struct memtug_subscriber *subscriber, int fd)
{
	struct ucred peer = { 0 };
	int err = socket_credentials(fd, &peer);

	subscriber->socket = fd;
	port_unwatch(&subscriber->port, subscriber->listener.fd);
	set_timer(subscriber, 0);
	subscriber->pidfd = socket_peer_pidfd(fd, peer.pid);
	if (!err)
		err = port_watch(&subscriber->port, fd, &subscriber->socket);
	if (!err && subscriber->pidfd >= 0)
		err = port_watch(&subscriber->port, subscriber->pidfd, &subscriber->pidfd);
	if (err)
		keep_error(subscriber, err);
}

static void read_answer(struct memtug_subscriber *subscriber, bool exited)
{
	struct name_packet answer;
	struct socket_fds fds;
	int err = name_read_answer(&subscriber->name, subscriber->socket, &answer, &fds);

	if (!err)
		err = feed_open(subscriber->socket, &fds, &subscriber->feed);
	socket_fds_close(&fds);
	if (err == -EPIPE || (err == -EAGAIN && exited))
		disconnect(subscriber, CALL_SOON_NS);
	else if (err && err != -EAGAIN)
		keep_error(subscriber, err);
	else if (!err && !subscriber->came_later)
		subscriber->feed->missed = subscriber->feed->next;
}

static void accept_publisher(struct memtug_subscriber *subscriber)
{
	for (int i = 0; i < ACCEPTS_MAX && subscriber->socket < 0; i++) {
		int fd = socket_accept(subscriber->listener.fd);
		struct ucred peer;

		if (fd == -EAGAIN)
			return;
		if (fd < 0) {
			keep_error(subscriber,
				   fail(fd, "cannot accept a publisher: %s", error_name(fd)));
			return;
		}
		if (socket_credentials(fd, &peer) || !user_is(peer.uid, subscriber->name.user)) {
			socket_discard(&fd);
			continue;
		}
		connect_by(subscriber, fd);
		if (!subscriber->error)
			read_answer(subscriber, false);
	}
}

static void call_publisher(struct memtug_subscriber *subscriber)
{
	int fd = name_call(&subscriber->name, subscriber->listener.suffix, 0);

	subscriber->came_later &= fd != -ENOENT;
	if (fd >= 0)
		connect_by(subscriber, fd);
	else if (fd == -ENOENT || fd == -EAGAIN)
		set_timer(subscriber, fd == -EAGAIN ? CALL_SOON_NS : CALL_NS);
	else
		keep_error(subscriber, fd);
}

static void read_connection(struct memtug_subscriber *subscriber, bool exited)
{
	if (!subscriber->feed)
		read_answer(subscriber, exited);
	if (subscriber->feed && (exited || !wake_drain(subscriber->socket)))
		keep_error(subscriber,
			   fail(-ECONNRESET, "the publisher of \"%s\" has closed or died",
				subscriber->name.text));
}

/* While an error waits for the user, what has caused it keeps the poller readable. */
static void subscriber_serve(struct port *port)
{
	struct memtug_subscriber *subscriber = subscriber_of(port);
	bool exited = false, due = false;
	struct epoll_event events[4];
	int count = subscriber->error ? 0 : epoll_wait(port->poller, events, ARRAY_SIZE(events), 0);

	for (int i = 0; i < count; i++) {
		exited |= events[i].data.ptr == &subscriber->pidfd;
		due |= events[i].data.ptr == &subscriber->timer;
	}
	if (subscriber->has_kicked && !subscriber->error)
		set_timer(subscriber, 0);
	if (count <= 0)
		return;
	if (subscriber->socket >= 0)
		read_connection(subscriber, exited);
	if (subscriber->socket < 0)
		accept_publisher(subscriber);
	if (subscriber->socket < 0 && due && !subscriber->error)
		call_publisher(subscriber);
}

static _Atomic uint32_t *subscriber_sleep_word(struct port *port)
{
	struct feed *feed = subscriber_of(port)->feed;

	return feed ? &feed->cursor->sleep : NULL;
}

static const struct port_ops subscriber_ops = {
	.serve = subscriber_serve,
	.sleep_word = subscriber_sleep_word,
	.sleep_limit_ms = INT32_MAX,
};

static int subscriber_init(struct memtug_subscriber *subscriber, const char *text,
			   const struct memtug_subscriber_options *options)
{
	uid_t user = options->flags & MEMTUG_SUBSCRIBER_USER ? options->uid : geteuid();
	struct port *port = &subscriber->port;
	int err = port_init(port, &subscriber_ops, options->settings);

	if (!err)
		err = name_init(&subscriber->name, port->directory, NAME_PUBLISHER, text, user);
	if (err)
		return err;
	subscriber->own_name = subscriber->name;
	subscriber->own_name.kind = NAME_SUBSCRIBER;
	fd_private_begin();
	subscriber->timer =
		fd_private_end(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
	if (subscriber->timer < 0)
		return fail(subscriber->timer, "timerfd_create: %s", error_name(subscriber->timer));
	err = port_watch(port, subscriber->timer, &subscriber->timer);
	if (!err)
		err = name_join(&subscriber->own_name, &subscriber->listener);
	return err ? err : port_watch(port, subscriber->listener.fd, &subscriber->listener);
}

static int subscriber_start(struct memtug_subscriber *subscriber)
{
	uint64_t until;

	subscriber->came_later = true;
	call_publisher(subscriber);
	until = subscriber->socket >= 0 ? clock_now() + ACCEPT_NS : 0;
	while (clock_now() < until)
		usleep(ACCEPT_NS / 1000);
	return subscriber->error;
}

static int read_options(struct memtug_subscriber_options *known,
			const struct memtug_subscriber_options *options)
{
	int err = abi_read(known, sizeof(*known), options,
			   size_through(struct memtug_subscriber_options, settings));

	if (err)
		return err;
	if ((known->flags & ~MEMTUG_SUBSCRIBER_USER) || known->reserved)
		return fail(-EINVAL, "the options have unknown flags, or a reserved member is set");
	if (known->uid && !known->flags)
		return fail(-EINVAL, "the options have a uid, but not MEMTUG_SUBSCRIBER_USER");
	return 0;
}

int memtug_subscriber_open(const char *name, const struct memtug_subscriber_options *options,
			   struct memtug_subscriber **result)
{
	struct memtug_subscriber_options known;
	struct memtug_subscriber *subscriber;
	int err = result ? read_options(&known, options) : fail_null("result pointer");

	if (err)
		return err;
	guard_cancel();
	subscriber = calloc(1, sizeof(*subscriber));
	if (!subscriber)
		return fail(-ENOMEM, "no memory for a subscriber");
	subscriber->socket = subscriber->pidfd = subscriber->timer = -1;
	subscriber->listener = NAME_SOCKET_INIT;
	err = subscriber_init(subscriber, name, &known) ?: subscriber_start(subscriber);
	if (err)
		memtug_subscriber_close(subscriber);
	else
		*result = subscriber;
	return err;
}

void memtug_subscriber_close(struct memtug_subscriber *subscriber)
{
	if (!subscriber || port_is_inherited(&subscriber->port))
		return;
	guard_cancel();
	if (subscriber->socket >= 0)
		disconnect(subscriber, 0);
	name_release(&subscriber->own_name, &subscriber->listener);
	fd_close(&subscriber->timer);
	port_destroy(&subscriber->port);
	free(subscriber);
}

/* The publisher may have read the cursor, and a sample is quicker if the line is back by then. */
static force_inline bool is_ready(struct port *port)
{
	const struct memtug_subscriber *subscriber = subscriber_of(port);
	const struct feed *feed = subscriber->feed;

	if (likely(feed) && feed_has_sample(feed))
		return true;
	if (likely(feed))
		prefetch_to_write(&feed->cursor->next);
	return subscriber->error;
}

/* The next publisher may be there already, but one that has refused is left alone for a while. */
static noinline int report_error(struct memtug_subscriber *subscriber)
{
	int err = subscriber->error;

	guard_cancel();
	subscriber->error = 0;
	subscriber->came_later &= err != -ECONNRESET;
	disconnect(subscriber, err == -ECONNRESET ? 1 : CALL_NS);
	return fail(err, "%s", subscriber->reason);
}

/* Leaves the poller readable if a receive has something to give, and otherwise armed. */
static noinline void settle_poller(struct memtug_subscriber *subscriber, bool has_taken)
{
	struct port *port = &subscriber->port;

	if (!is_ready(port) && (!port->armed || has_taken))
		port_arm_poller(port);
	if (is_ready(port) && !subscriber->has_kicked) {
		set_timer(subscriber, 1);
		subscriber->has_kicked = true;
	}
}

/* Before there is a feed, only the sockets can show a sample. */
static force_inline int wait_until_ready(struct memtug_subscriber *subscriber, int timeout_ms)
{
	struct port *port = &subscriber->port;

	if (unlikely(!subscriber->feed))
		port_serve(port);
	return likely(is_ready(port)) ? 0 : port_wait(port, is_ready, timeout_ms);
}

static force_inline int take_next(struct memtug_subscriber *subscriber,
				  const struct memtug_sample **sample)
{
	struct feed *feed = subscriber->feed;
	int err;

	if (unlikely(!feed || !feed_has_sample(feed)))
		return subscriber->error ? report_error(subscriber) : -EAGAIN;
	err = feed_take(feed, sample);
	if (likely(err != -EPROTO))
		return err;
	keep_error(subscriber, err);
	return report_error(subscriber);
}

static force_inline int check_subscriber(const struct memtug_subscriber *subscriber)
{
	if (unlikely(!subscriber))
		return fail_null("subscriber");
	return unlikely(port_is_inherited(&subscriber->port)) ? fail_inherited() : 0;
}

/* A publisher may drop each sample just as it is being taken. */
static noinline int receive_again(struct memtug_subscriber *subscriber, int timeout_ms,
				  const struct memtug_sample **sample)
{
	uint64_t start = clock_now();
	int err = -EAGAIN;

	for (bool last = false; err == -EAGAIN && !last;) {
		int64_t left = timeout_ms - (int64_t)((clock_now() - start) / NS_PER_MS);

		last = timeout_ms >= 0 && left <= 0;
		err = wait_until_ready(subscriber, timeout_ms < 0 ? timeout_ms : last ? 0 : (int)left) ?:
			      take_next(subscriber, sample);
	}
	return err == -EAGAIN ? -ETIMEDOUT : err;
}

int memtug_subscriber_receive(struct memtug_subscriber *subscriber, int timeout_ms,
			      const struct memtug_sample **sample)
{
	int err = check_subscriber(subscriber) ?: check_timeout(timeout_ms);

	if (unlikely(err || !sample))
		return err ? err : fail_null("result pointer");
	err = wait_until_ready(subscriber, timeout_ms) ?: take_next(subscriber, sample);
	if (unlikely(err == -EAGAIN))
		err = receive_again(subscriber, timeout_ms, sample);
	if (unlikely(subscriber->port.polled))
		settle_poller(subscriber, err != -ETIMEDOUT);
	return err;
}

int memtug_subscriber_fd(struct memtug_subscriber *subscriber)
{
	int err = check_subscriber(subscriber);

	if (err)
		return err;
	subscriber->port.polled = true;
	settle_poller(subscriber, false);
	return subscriber->port.poller;
}
