/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Publish and subscribe on one node, with no copy. Include <memtug.h>, not this file.
 *
 * Neither side needs an endpoint. A publisher or a subscriber belongs to one thread at a time, and
 * a sample to any. A signal whose handler lacks SA_RESTART ends a sleep with -EINTR.
 */
#ifndef MEMTUG_PUBSUB_H
#define MEMTUG_PUBSUB_H

#include <memtug/name.h>

#ifdef __cplusplus
extern "C" {
#endif

struct memtug_options;
struct memtug_publisher;
struct memtug_subscriber;

/* Wait for a subscriber whose queue is full, instead of dropping its oldest sample. */
#define MEMTUG_PUBLISHER_WAIT (1u << 9)

/**
 * struct memtug_publisher_options - Who may subscribe, and how far each may fall behind.
 * @size: sizeof(struct memtug_publisher_options).
 * @flags: MEMTUG_ALLOW_* bits, and MEMTUG_PUBLISHER_WAIT.
 * @uid: With MEMTUG_ALLOW_USER, the user.
 * @gid: With MEMTUG_ALLOW_GROUP, the group.
 * @queue_length: How many samples may wait for a subscriber, and how many buffers may be borrowed
 *                at once: 8 by default, and at most 65,536.
 * @max_held: How many samples one subscriber may hold: 4 by default, and at most 256.
 * @max_subscribers: Most subscribers of one user: 32 by default, and at most 4,096. Other users
 *                   together get twice that. From 16 up, one process of theirs gets half.
 * @reserved: 0.
 * @settings: Null for the defaults. The settings socket_dir and spin_us apply.
 *
 * There are buffers for all of those at once, so no subscriber can take another's. A buffer takes
 * memory from its first use, and a steady stream uses few more than @queue_length.
 */
struct memtug_publisher_options {
	uint32_t size;
	uint32_t flags;
	uint32_t uid;
	uint32_t gid;
	uint32_t queue_length;
	uint32_t max_held;
	uint32_t max_subscribers;
	uint32_t reserved;
	const struct memtug_options *settings;
};

/**
 * memtug_publisher_open() - Become the publisher of a name.
 * @name: Any text: see MEMTUG_NAME_MAX. Each user has names of their own, apart from servers' names.
 * @max_length: The longest sample, in bytes.
 * @options: Null for the defaults.
 * @publisher: Receives the handle. Release it with memtug_publisher_close().
 *
 * A subscriber gets the samples that are published once both have been opened, in either order.
 *
 * Return: 0; -EADDRINUSE if this user has a publisher of the name; -EINVAL or -ENAMETOOLONG; or the
 * error of a resource that ran out.
 */
MEMTUG_API int memtug_publisher_open(const char *name, uint64_t max_length,
				     const struct memtug_publisher_options *options,
				     struct memtug_publisher **publisher);

/**
 * memtug_publisher_close() - Give up the name and the buffers.
 * @publisher: The publisher.
 *
 * This does not wait. Subscribers keep what they hold, and can still receive what was published.
 */
MEMTUG_API void memtug_publisher_close(struct memtug_publisher *publisher);

/**
 * memtug_publisher_shutdown() - Like memtug_publisher_close(), but leave the buffers mapped.
 * @publisher: The publisher. Every later call but memtug_publisher_close() gives -ECANCELED.
 *
 * This is for a garbage-collected language, whose arrays may outlive a close.
 */
MEMTUG_API void memtug_publisher_shutdown(struct memtug_publisher *publisher);

/**
 * memtug_publisher_borrow() - Get a buffer to fill.
 * @publisher: The publisher.
 * @length: How many bytes will be written, at most.
 * @timeout_ms: Under MEMTUG_PUBLISHER_WAIT, how long to wait for room in every subscriber's queue,
 *              or MEMTUG_FOREVER. Otherwise this never waits.
 * @buffer: Receives its address, aligned to 128 bytes, or to a page if max_length is as long as one.
 *          It may hold an earlier sample. Release it with memtug_publisher_publish() or
 *          memtug_publisher_discard().
 *
 * Return: 0; -ETIMEDOUT; -EMSGSIZE if @length is above max_length; -ENOBUFS if queue_length buffers
 * are borrowed already; or -ENOMEM.
 */
MEMTUG_API int memtug_publisher_borrow(struct memtug_publisher *publisher, uint64_t length,
				       int timeout_ms, void **buffer);

/**
 * memtug_publisher_publish() - Show a borrowed buffer to every subscriber.
 * @publisher: The publisher.
 * @buffer: From memtug_publisher_borrow(). It must not be written after this.
 * @length: The sample's length, at most that which was borrowed.
 *
 * This never waits, and takes the same time for any length.
 *
 * Return: 0, -EINVAL if @buffer is not borrowed, or -EMSGSIZE, which leaves it borrowed.
 */
MEMTUG_API int memtug_publisher_publish(struct memtug_publisher *publisher, void *buffer,
					uint64_t length);

/**
 * memtug_publisher_discard() - Give a borrowed buffer back unpublished.
 * @publisher: The publisher.
 * @buffer: From memtug_publisher_borrow().
 *
 * Return: 0, or -EINVAL if @buffer is not borrowed.
 */
MEMTUG_API int memtug_publisher_discard(struct memtug_publisher *publisher, void *buffer);

/**
 * memtug_publisher_wait() - Wait until there are some subscribers.
 * @publisher: The publisher.
 * @subscribers: How many there must be. With 0 this only counts them.
 * @timeout_ms: How long to wait, or MEMTUG_FOREVER.
 *
 * Return: How many there are, or -ETIMEDOUT.
 */
MEMTUG_API int memtug_publisher_wait(struct memtug_publisher *publisher, unsigned int subscribers,
				     int timeout_ms);

/**
 * memtug_publisher_fd() - Get a descriptor for an event loop to wait on.
 * @publisher: The publisher.
 *
 * After -ETIMEDOUT from memtug_publisher_borrow() or memtug_publisher_wait(), it polls readable
 * when that call is worth repeating. Do not read or close it.
 *
 * Return: The descriptor, the same each time; or -EINVAL.
 */
MEMTUG_API int memtug_publisher_fd(struct memtug_publisher *publisher);

/**
 * struct memtug_publisher_info - The state of a publisher.
 * @size: sizeof(struct memtug_publisher_info).
 * @subscribers: How many there are.
 * @published: How many samples have been published.
 * @buffers: How many buffers have been given memory.
 * @buffers_in_use: Those that are borrowed, or that a subscriber holds or has yet to receive.
 */
struct memtug_publisher_info {
	uint32_t size;
	uint32_t subscribers;
	uint64_t published;
	uint32_t buffers;
	uint32_t buffers_in_use;
};

/**
 * memtug_publisher_query() - Report the state of a publisher.
 * @publisher: The publisher.
 * @info: Filled in.
 *
 * Return: 0 or -EINVAL.
 */
MEMTUG_API int memtug_publisher_query(struct memtug_publisher *publisher,
				      struct memtug_publisher_info *info);

/* The publisher runs as the user in the options' uid, and not as this one. */
#define MEMTUG_SUBSCRIBER_USER (1u << 0)

/**
 * struct memtug_subscriber_options - Whose publisher to subscribe to.
 * @size: sizeof(struct memtug_subscriber_options).
 * @flags: MEMTUG_SUBSCRIBER_* bits.
 * @uid: With MEMTUG_SUBSCRIBER_USER, the user. No other's publisher will be taken for it.
 * @reserved: 0.
 * @settings: Null for the defaults. The settings socket_dir and spin_us apply.
 */
struct memtug_subscriber_options {
	uint32_t size;
	uint32_t flags;
	uint32_t uid;
	uint32_t reserved;
	const struct memtug_options *settings;
};

/**
 * memtug_subscriber_open() - Subscribe to a name, whether or not it has a publisher yet.
 * @name: As given to memtug_publisher_open().
 * @options: Null for the defaults.
 * @subscriber: Receives the handle. Release it with memtug_subscriber_close().
 *
 * This does not wait for the publisher. If that refuses, memtug_subscriber_receive() says so.
 *
 * Return: 0, -EINVAL, -ENAMETOOLONG, or the error of a resource that ran out.
 */
MEMTUG_API int memtug_subscriber_open(const char *name,
				      const struct memtug_subscriber_options *options,
				      struct memtug_subscriber **subscriber);

/**
 * memtug_subscriber_close() - End a subscription.
 * @subscriber: The subscriber. The samples that it holds stay valid until they are released.
 */
MEMTUG_API void memtug_subscriber_close(struct memtug_subscriber *subscriber);

/**
 * struct memtug_sample - A published buffer. The library allocates this struct.
 * @data: Its bytes, mapped read-only. They stay whole even if the publisher dies.
 * @length: How many there are.
 * @sequence: How many samples its publisher had published before it.
 * @missed: How many were dropped between the subscriber's last sample and this one.
 */
struct memtug_sample {
	const void *data;
	uint64_t length;
	uint64_t sequence;
	uint64_t missed;
};

/**
 * memtug_subscriber_receive() - Take the oldest sample that waits.
 * @subscriber: The subscriber.
 * @timeout_ms: How long to wait, or MEMTUG_FOREVER. A wait spins for up to spin_us and then sleeps.
 * @sample: Receives the sample. Release it with memtug_sample_release().
 *
 * No error is final: the next call waits for the same publisher, or for its successor.
 *
 * Return:
 * * 0 - There is a sample.
 * * -ETIMEDOUT - There is none.
 * * -ECONNRESET - The publisher has closed or died, and all that it left has been received.
 * * -ENOBUFS - There is one, but this subscriber holds the publisher's max_held already.
 * * -EACCES - The publisher does not allow this user.
 * * -EUSERS - It has max_subscribers already.
 * * -EPROTO - It wrote something that makes no sense.
 * * Another errno - It runs another release, or a resource ran out on one side or the other.
 */
MEMTUG_API int memtug_subscriber_receive(struct memtug_subscriber *subscriber, int timeout_ms,
					 const struct memtug_sample **sample);

/**
 * memtug_subscriber_fd() - Get a descriptor for an event loop to wait on.
 * @subscriber: The subscriber.
 *
 * It polls readable whenever memtug_subscriber_receive() has a sample or an error to give. It also
 * does as a publisher comes, and once a second while there is none, so receive with a time-out of 0.
 * Do not read or close it.
 *
 * Return: The descriptor, the same each time; or -EINVAL.
 */
MEMTUG_API int memtug_subscriber_fd(struct memtug_subscriber *subscriber);

/**
 * memtug_sample_release() - Let the publisher use a sample's buffer again.
 * @sample: The sample. Any thread may release it, before or after its subscriber has closed.
 */
MEMTUG_API void memtug_sample_release(const struct memtug_sample *sample);

#ifdef __cplusplus
}
#endif

#endif
