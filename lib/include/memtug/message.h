/* SPDX-License-Identifier: BSD-2-Clause */
/* Active messages. Include <memtug.h>, not this file. */
#ifndef MEMTUG_MESSAGE_H
#define MEMTUG_MESSAGE_H

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Handler ids run from 0 to MEMTUG_AM_IDS - 1. Any other is -EINVAL. */
#define MEMTUG_AM_IDS 256

struct memtug_op;

/**
 * typedef memtug_handler_fn - Called from progress with one whole message.
 * @peer: The sender, ready for a reply whether or not it was ever added.
 * @data: The payload: read-only, aligned to 8 bytes, and valid until the handler returns. It may
 *        lie in the sender's memory, so copy a value before checking it if the sender is suspect.
 * @length: Its length, which may be 0.
 * @arg: As given to memtug_am_set_handler().
 *
 * One peer's messages arrive once each and in the order sent, whichever calls sent them.
 *
 * A handler may make any call that does not wait: it may send, get, put, fence, register, open
 * remotes, set handlers and free requests. Progress, flush, connect, memtug_peer_remove(), closing
 * the endpoint, and a wait that is not already over return -EDEADLK. Since it cannot make progress,
 * a handler must not retry after -EAGAIN: it should reply with memtug_am_send(), which queues.
 */
typedef void (*memtug_handler_fn)(struct memtug_peer *peer, const void *data, uint64_t length,
				  void *arg);

/**
 * memtug_am_set_handler() - Say what to do with the messages that carry an id.
 * @endpoint: The endpoint.
 * @id: The id.
 * @handler: The function, or null for none.
 * @arg: Passed to @handler.
 *
 * A message with no handler is not dropped. It waits for one, later messages go past it, and a
 * warning is logged. Once such messages take more than unexpected_limit, the next holds its sender up.
 *
 * Return: 0 or -EINVAL.
 */
MEMTUG_API int memtug_am_set_handler(struct memtug_endpoint *endpoint, unsigned int id,
				     memtug_handler_fn handler, void *arg);

/*
 * The handler may read long messages in their senders' buffers. A message that is offered for a
 * single copy then takes none, if its buffer can be mapped and is aligned to 8 bytes. Its send ends
 * after the handler returns. Should the sender close or die while the handler runs, the payload may
 * turn into meaningless bytes: see memtug_am_check().
 */
#define MEMTUG_AM_IN_PLACE (1u << 0)

/**
 * memtug_am_set_flags() - Say how the messages that carry an id are delivered.
 * @endpoint: The endpoint.
 * @id: The id.
 * @flags: MEMTUG_AM_IN_PLACE, or 0 as at first.
 *
 * Return: 0 or -EINVAL.
 */
MEMTUG_API int memtug_am_set_flags(struct memtug_endpoint *endpoint, unsigned int id,
				   unsigned int flags);

/**
 * memtug_am_check() - From a handler: whether what it has read so far was the message.
 * @peer: The handler's peer.
 *
 * Return: 1 if it was, and lies in the sender's buffer; 0 if it was, and is a copy; -ESTALE if the
 * sender may have taken the buffer back; or -EFAULT if it had unmapped part of it.
 */
MEMTUG_API int memtug_am_check(struct memtug_peer *peer);

/**
 * memtug_am_send() - Send a message of any length, queueing it if it cannot go yet.
 * @peer: The receiver.
 * @id: The handler to run there.
 * @data: The payload, which must stay as it is until the operation ends.
 * @length: Its length.
 * @op: Options, or null.
 * @request: Receives a request, or is null. Release it with memtug_request_free().
 *
 * The send ends when the message no longer depends on this endpoint. That needs progress on both
 * sides if the message is long or the receiver is behind.
 *
 * A message of single_copy_threshold or more is read from @data by the receiver, unless the paths
 * setting starts with copy or max_regions are in use. With the module, the receiver can go on
 * reading those pages' addresses until they leave the registration cache. Such a send can also end
 * with -EFAULT for a bad address, -ENOMEM if the receiver has no room for it, or -EIO if the read
 * failed otherwise. It is then not delivered, and later ones are. One of over 1 MiB can always end
 * with -ENOMEM. Any other message waits until its receiver has room.
 *
 * Return: 0, -EAGAIN if max_requests are in use, -EOVERFLOW if the addresses wrap, or
 * memtug_peer_status().
 */
MEMTUG_API int memtug_am_send(struct memtug_peer *peer, unsigned int id, const void *data,
			      uint64_t length, const struct memtug_op *op,
			      struct memtug_request **request);

/**
 * memtug_am_try_send() - Send a short message now or not at all. It takes no request.
 * @peer: The receiver.
 * @id: The handler to run there.
 * @data: The payload, free for reuse on return.
 * @length: Its length, at most memtug_endpoint_eager_limit().
 *
 * Return:
 * * 0 - It is sent.
 * * -EAGAIN - There is no room, or earlier operations are queued. Make progress and try again.
 * * -EMSGSIZE - It is too long.
 * * -EBUSY - A reservation is open on @peer.
 * * Another errno - memtug_peer_status().
 */
MEMTUG_API int memtug_am_try_send(struct memtug_peer *peer, unsigned int id, const void *data,
				  uint64_t length);

/**
 * memtug_endpoint_eager_limit() - The longest message that can be sent at once or built in place.
 * @endpoint: The sender.
 *
 * Return: The eager_threshold setting.
 */
MEMTUG_API uint64_t memtug_endpoint_eager_limit(const struct memtug_endpoint *endpoint);

/**
 * memtug_am_reserve() - Get room to build a message in, if one could be sent now.
 * @peer: The receiver.
 * @length: The most that the message may take, at most memtug_endpoint_eager_limit().
 * @data: Receives the room's address, aligned to 8 bytes.
 *
 * End the reservation with memtug_am_commit() or memtug_am_abort(). What you send to @peer meanwhile
 * waits behind it, and goes first once it has waited for about a second. Nothing else waits.
 *
 * Return: As memtug_am_try_send(), or -ENOMEM.
 */
MEMTUG_API int memtug_am_reserve(struct memtug_peer *peer, uint64_t length, void **data);

/**
 * memtug_am_commit() - Send the message built in the reserved room.
 * @peer: The receiver.
 * @id: The handler to run there.
 * @length: How much of the room the message takes.
 *
 * Return: 0; -EINVAL if nothing is reserved or @id is bad, -EMSGSIZE if @length is more than was
 * reserved, or -ENOMEM, which leave the reservation open; or memtug_peer_status(), which ends it.
 */
MEMTUG_API int memtug_am_commit(struct memtug_peer *peer, unsigned int id, uint64_t length);

/**
 * memtug_am_abort() - End a reservation, if there is one, and send nothing.
 * @peer: The receiver.
 */
MEMTUG_API void memtug_am_abort(struct memtug_peer *peer);

#ifdef __cplusplus
}
#endif

#endif
