// SPDX-License-Identifier: BSD-2-Clause
/* The subscribers of a publisher, from their connection until they have gone. */
#include <stdlib.h>
#include <sys/epoll.h>

#include "pubsub/publisher.h"
#include "util/system.h"

#define EVENTS_MAX 64
#define ACCEPTS_MAX 128
#define FLOOD_SHARE 5 /* one part in so many */
#define PROCESS_CHECK_NS (100 * NS_PER_MS)
#define PROCESS_CHECKS 8 /* at a time */

void subscriptions_look(struct memtug_publisher *publisher)
{
	pool_look_begin(&publisher->pool);
	list_for_each(node, &publisher->subscriptions)
		pool_look_at(&publisher->pool, subscription_of(node)->cursor);
	pool_look_end(&publisher->pool);
}

static void subscription_destroy(struct memtug_publisher *publisher,
				 struct subscription *subscription)
{
	publisher->subscribers -= list_linked(&subscription->node);
	list_remove(&subscription->node);
	port_unwatch(&publisher->port, subscription->connection->fd);
	connection_close(subscription->connection);
	segment_destroy(&subscription->segment);
	free(subscription);
}

static int create_cursor(struct subscription *subscription, uint64_t first)
{
	struct segment *segment = &subscription->segment;
	int err = segment_create(segment, "memtug-cursor", sizeof(struct cursor),
				 SEGMENT_PEERS_WRITE);

	if (!err)
		err = segment_populate(segment, 0, sizeof(struct cursor));
	if (err)
		return err;
	atomic_init(&((struct cursor *)segment->base)->next, first);
	subscription->cursor = (const struct cursor *)segment->base;
	return 0;
}

static int subscription_start(struct memtug_publisher *publisher, struct subscription *subscription)
{
	struct name_packet answer = name_packet(&publisher->listener.name, 0, 0);
	int fd = subscription->connection->fd;
	int err = create_cursor(subscription, publisher->pool.published - publisher->publishing);

	if (!err)
		err = port_watch(&publisher->port, fd, subscription);
	if (err)
		return err;
	list_append(&publisher->subscriptions, &subscription->node);
	publisher->subscribers++;
	subscriptions_look(publisher);
	pool_wipe(&publisher->pool);
	err = socket_send(fd, &answer, sizeof(answer),
			  &(struct socket_fds){
				  ANSWER_FDS,
				  { [ANSWER_POOL] = publisher->pool.segment.id.fd,
				    [ANSWER_CURSOR] = subscription->segment.id.fd } });
	segment_close_fd(&subscription->segment);
	return err == -EAGAIN ? fail_in_flight() : err;
}

static bool is_subscribed(struct memtug_publisher *publisher, uid_t uid, uint64_t id)
{
	list_for_each(node, &publisher->subscriptions)
		if (subscription_of(node)->id == id &&
		    subscription_of(node)->connection->uid == uid)
			return true;
	return false;
}

/* A subscriber whose connection is closed with no answer calls again. */
static void subscription_add(struct memtug_publisher *publisher, struct connection *connection,
			     uint64_t id)
{
	struct subscription *subscription = NULL;
	int err;

	if (!is_subscribed(publisher, connection->uid, id))
		subscription = calloc(1, sizeof(*subscription));
	if (!subscription) {
		connection_close(connection);
		return;
	}
	list_init(&subscription->node);
	subscription->id = id;
	subscription->connection = connection;
	err = subscription_start(publisher, subscription);
	if (err) {
		name_refuse(connection->fd, err);
		subscription_destroy(publisher, subscription);
	}
}

static void serve_caller(struct listener *listener, struct connection *connection,
			 const struct name_packet *request)
{
	subscription_add(container_of(listener, struct memtug_publisher, listener), connection,
			 request->id);
}

static void serve_waiting(int fd, uint64_t id, void *arg)
{
	struct memtug_publisher *publisher = arg;
	struct connection *connection = listener_adopt(&publisher->listener, fd);

	if (connection)
		subscription_add(publisher, connection, id);
}

int subscriptions_open(struct memtug_publisher *publisher, const struct name *name,
		       const struct admission *admission)
{
	struct name of_subscribers = *name;
	int err;

	connections_init(&publisher->connections, publisher->port.poller, NULL);
	err = listener_open(&publisher->listener, name, admission, &publisher->connections);
	if (err)
		return err;
	publisher->listening = true;
	of_subscribers.kind = NAME_SUBSCRIBER;
	name_connect_all(&of_subscribers, serve_waiting, publisher);
	return 0;
}

void subscriptions_close(struct memtug_publisher *publisher)
{
	if (!publisher->listening)
		return;
	publisher->listening = false;
	listener_close(&publisher->listener);
	list_for_each(node, &publisher->subscriptions)
		subscription_destroy(publisher, subscription_of(node));
	connections_destroy(&publisher->connections);
}

/* A child that was made behind the fork handlers' back keeps a dead subscriber's socket open. */
static void check_processes(struct memtug_publisher *publisher)
{
	publisher->checked_at = publisher->port.served_at;
	connections_sweep(&publisher->connections);
	for (uint32_t left = min_u64(publisher->subscribers, PROCESS_CHECKS); left; left--) {
		struct subscription *subscription = subscription_of(publisher->subscriptions.next);
		const struct connection *connection = subscription->connection;

		list_append(&publisher->subscriptions, &subscription->node);
		if (socket_peer_has_exited(connection->fd, connection->pid))
			subscription_destroy(publisher, subscription);
	}
}

static void accept_callers(struct memtug_publisher *publisher)
{
	uint64_t start = publisher->port.served_at;

	publisher->connections.stalled = false;
	if (!listener_poll(&publisher->listener, ACCEPTS_MAX, serve_caller))
		publisher->accept_after = start + FLOOD_SHARE * (clock_now() - start);
	publisher->port.stalled = publisher->connections.stalled;
}

/* Those that have gone make room for those that come. */
void subscriptions_serve(struct port *port)
{
	struct memtug_publisher *publisher = publisher_of(port);
	struct epoll_event events[EVENTS_MAX];
	int count = epoll_wait(port->poller, events, EVENTS_MAX, 0);
	bool called = count == EVENTS_MAX;

	for (int i = 0; i < count; i++) {
		struct subscription *subscription = events[i].data.ptr;

		called |= !subscription;
		if (subscription && !wake_drain(subscription->connection->fd))
			subscription_destroy(publisher, subscription);
	}
	if (port->served_at - publisher->checked_at >= PROCESS_CHECK_NS)
		check_processes(publisher);
	if (called && port->served_at >= publisher->accept_after)
		accept_callers(publisher);
}
