// SPDX-License-Identifier: BSD-2-Clause
/*
 * The public calls on a publisher.
 *
 * Cost rule: nothing between the call of memtug_publisher_publish() and the store that subscribers
 * see takes a fence, a system call or a line that a subscriber writes.
 */
#include <stdlib.h>

#include "pubsub/publisher.h"
#include "util/abi.h"
#include "util/cancel.h"
#include "util/system.h"

#define DEFAULT_QUEUE_LENGTH 8
#define DEFAULT_HELD 4
#define DEFAULT_SUBSCRIBERS 32
#define SUBSCRIBERS_MAX 4096

static _Atomic uint32_t *publisher_sleep_word(struct port *port)
{
	struct pool *pool = &publisher_of(port)->pool;

	return pool->layout.waits ? &pool->head->sleep : NULL;
}

static const struct port_ops publisher_ops = {
	.serve = subscriptions_serve,
	.sleep_word = publisher_sleep_word,
	.sleep_limit_ms = 250,
};

static int read_count(uint32_t *count, const char *what, uint32_t fallback, uint32_t most)
{
	if (*count > most)
		return fail(-EINVAL, "%s is %u, and may be at most %u", what, *count, most);
	*count = *count ?: fallback;
	return 0;
}

static int read_options(struct memtug_publisher_options *known,
			const struct memtug_publisher_options *options)
{
	int err = abi_read(known, sizeof(*known), options,
			   size_through(struct memtug_publisher_options, settings));

	if (err)
		return err;
	if ((known->flags & ~(ALLOW_FLAGS | MEMTUG_PUBLISHER_WAIT)) || known->reserved)
		return fail(-EINVAL, "the options have unknown flags, or a reserved member is set");
	err = read_count(&known->queue_length, "queue_length", DEFAULT_QUEUE_LENGTH, QUEUE_MAX);
	if (!err)
		err = read_count(&known->max_held, "max_held", DEFAULT_HELD, HELD_MAX);
	if (!err)
		err = read_count(&known->max_subscribers, "max_subscribers", DEFAULT_SUBSCRIBERS,
				 SUBSCRIBERS_MAX);
	return err;
}

static struct admission admission_of(const struct memtug_publisher_options *options)
{
	uint32_t users = options->flags & (MEMTUG_ALLOW_GROUP | MEMTUG_ALLOW_ANYONE) ? 2 : 1;

	return (struct admission){
		.flags = options->flags & ALLOW_FLAGS,
		.uid = options->uid,
		.gid = options->gid,
		.max_own = options->max_subscribers,
		.max_per_user = options->max_subscribers,
		.max_foreign = options->flags & ALLOW_FLAGS ? users * options->max_subscribers : 0,
	};
}

static int publisher_init(struct memtug_publisher *publisher, const char *text, uint64_t max_length,
			  const struct memtug_publisher_options *options)
{
	struct admission admission = admission_of(options);
	struct pool_layout layout = {
		.buffers = 2 * options->queue_length +
			   (admission.max_own + admission.max_foreign) * options->max_held,
		.queue_length = options->queue_length,
		.max_held = options->max_held,
		.waits = !!(options->flags & MEMTUG_PUBLISHER_WAIT),
	};
	struct name name;
	int err = port_init(&publisher->port, &publisher_ops, options->settings);

	list_init(&publisher->subscriptions);
	if (!err)
		err = name_init(&name, publisher->port.directory, NAME_PUBLISHER, text, geteuid());
	if (!err)
		err = admission_check(&admission);
	if (!err)
		err = pool_create(&publisher->pool, max_length, &layout);
	return err ? err : subscriptions_open(publisher, &name, &admission);
}

int memtug_publisher_open(const char *name, uint64_t max_length,
			  const struct memtug_publisher_options *options,
			  struct memtug_publisher **result)
{
	struct memtug_publisher_options known;
	struct memtug_publisher *publisher;
	int err = result ? read_options(&known, options) : fail_null("result pointer");

	if (err)
		return err;
	if (!max_length)
		return fail(-EINVAL, "the longest sample cannot be empty");
	guard_cancel();
	publisher = calloc(1, sizeof(*publisher));
	if (!publisher)
		return fail(-ENOMEM, "no memory for a publisher");
	err = publisher_init(publisher, name, max_length, &known);
	if (err)
		memtug_publisher_close(publisher);
	else
		*result = publisher;
	return err;
}

void memtug_publisher_shutdown(struct memtug_publisher *publisher)
{
	if (!publisher || port_is_inherited(&publisher->port))
		return;
	guard_cancel();
	subscriptions_close(publisher);
	if (publisher->pool.head)
		segment_close_fd(&publisher->pool.segment);
	port_destroy(&publisher->port);
}

void memtug_publisher_close(struct memtug_publisher *publisher)
{
	if (!publisher || port_is_inherited(&publisher->port))
		return;
	memtug_publisher_shutdown(publisher);
	pool_destroy(&publisher->pool);
	free(publisher);
}

static force_inline int check_publisher(const struct memtug_publisher *publisher)
{
	if (unlikely(!publisher))
		return fail_null("publisher");
	if (unlikely(port_is_inherited(&publisher->port)))
		return fail_inherited();
	return likely(publisher->listening) ? 0 :
					      fail(-ECANCELED, "the publisher has been shut down");
}

static bool has_room(struct port *port)
{
	subscriptions_look(publisher_of(port));
	return pool_has_room(&publisher_of(port)->pool);
}

/* A subscriber that has died may be all that is in the way, so this serves before it gives up. */
static noinline int wait_for_room(struct memtug_publisher *publisher, int timeout_ms)
{
	struct port *port = &publisher->port;

	if (has_room(port))
		return 0;
	if (!timeout_ms && !port->polled)
		port_serve(port);
	return port_wait(port, has_room, timeout_ms);
}

int memtug_publisher_borrow(struct memtug_publisher *publisher, uint64_t length, int timeout_ms,
			    void **buffer)
{
	int err = check_publisher(publisher) ?: check_timeout(timeout_ms);
	struct pool *pool;

	if (unlikely(err || !buffer))
		return err ? err : fail_null("result pointer");
	pool = &publisher->pool;
	if (unlikely(length > pool->max_length))
		return fail(-EMSGSIZE, "%ju bytes are more than the publisher's max_length (%ju)",
			    (uintmax_t)length, (uintmax_t)pool->max_length);
	if (unlikely(pool->borrowed == pool->layout.queue_length))
		return fail(-ENOBUFS, "queue_length (%u) buffers are borrowed already",
			    pool->borrowed);
	port_tick(&publisher->port);
	if (pool->layout.waits && !pool_has_room(pool))
		err = wait_for_room(publisher, timeout_ms);
	else if (pool_needs_look(pool))
		subscriptions_look(publisher);
	return err ? err : pool_borrow(pool, length, buffer);
}

int memtug_publisher_publish(struct memtug_publisher *publisher, void *buffer, uint64_t length)
{
	int slot = check_publisher(publisher) ?: pool_find_borrowed(&publisher->pool, buffer);

	if (unlikely(slot < 0))
		return slot;
	if (unlikely(length > publisher->pool.buffers[slot].length))
		return fail(-EMSGSIZE, "%ju bytes are more than the %ju that were borrowed",
			    (uintmax_t)length, (uintmax_t)publisher->pool.buffers[slot].length);
	pool_publish(&publisher->pool, slot, length);
	list_for_each(node, &publisher->subscriptions) {
		struct subscription *subscription = subscription_of(node);

		wake_if_asleep(&subscription->cursor->sleep, &subscription->woken,
			       subscription->connection->fd);
	}
	if (unlikely(clock_now() - publisher->port.served_at >= ACCEPT_NS)) {
		publisher->publishing = true;
		port_serve(&publisher->port);
		publisher->publishing = false;
	}
	return 0;
}

int memtug_publisher_discard(struct memtug_publisher *publisher, void *buffer)
{
	int slot = check_publisher(publisher) ?: pool_find_borrowed(&publisher->pool, buffer);

	if (slot < 0)
		return slot;
	pool_discard(&publisher->pool, slot);
	return 0;
}

static bool has_subscribers(struct port *port)
{
	return publisher_of(port)->subscribers >= publisher_of(port)->awaited;
}

int memtug_publisher_wait(struct memtug_publisher *publisher, unsigned int subscribers,
			  int timeout_ms)
{
	int err = check_publisher(publisher) ?: check_timeout(timeout_ms);

	if (err)
		return err;
	publisher->awaited = subscribers;
	port_serve(&publisher->port);
	if (!has_subscribers(&publisher->port))
		err = port_wait(&publisher->port, has_subscribers, timeout_ms);
	return err ? err : (int)publisher->subscribers;
}

int memtug_publisher_fd(struct memtug_publisher *publisher)
{
	int err = check_publisher(publisher);

	if (err)
		return err;
	publisher->port.polled = true;
	return publisher->port.poller;
}

int memtug_publisher_query(struct memtug_publisher *publisher, struct memtug_publisher_info *info)
{
	struct memtug_publisher_info result;
	int err = check_publisher(publisher);

	if (err)
		return err;
	port_serve(&publisher->port);
	subscriptions_look(publisher);
	result = (struct memtug_publisher_info){
		.subscribers = publisher->subscribers,
		.published = publisher->pool.published,
		.buffers = publisher->pool.slots.made,
		.buffers_in_use = publisher->pool.slots.made - publisher->pool.slots.idle,
	};
	return abi_write(info, &result, sizeof(result),
			 size_through(struct memtug_publisher_info, buffers_in_use));
}
