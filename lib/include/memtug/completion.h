/* SPDX-License-Identifier: BSD-2-Clause */
/* How an operation reports its end. Include <memtug.h>, not this file. */
#ifndef MEMTUG_COMPLETION_H
#define MEMTUG_COMPLETION_H

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: Completion
 *
 * A call that starts an operation takes two optional arguments, @op and @request, which say how to
 * report its end: to a request, a counter, a callback, or any mix of them. With none,
 * memtug_peer_flush() reports it.
 *
 * If the call returns 0, the operation ends exactly once, perhaps before the call returns. Until
 * then its data buffers are the library's; arrays that describe them are copied. If the call
 * returns an error, the operation is over and nothing else reports it. -EAGAIN means that
 * max_requests are in use: make progress, free requests, and repeat the call. No message has been
 * sent then, though a transfer whose path failed half-way may have moved some bytes.
 *
 * The end of a send frees its buffer. The end of a put also means that its bytes are in the region.
 */

/**
 * typedef memtug_done_fn - Called from progress, or from close, when an operation has ended.
 * @status: 0 or a negative errno.
 * @arg: &memtug_op.arg.
 *
 * It may call what a handler may: see memtug_handler_fn.
 */
typedef void (*memtug_done_fn)(int status, void *arg);

/*
 * A hint for a get or a put: have the module do the copy, through io_uring, even if it is short or
 * the region is mapped. Such operations start together at the next progress call, with one system
 * call. Long ones then run in kernel workers while the caller computes, or from dma_threshold on a
 * DMA engine. If that cannot be done, the operation runs as usual, and
 * memtug_endpoint_background_obstacle() says why.
 *
 * For a contiguous tagged send on this node: unless the whole message finds room at once, it goes by
 * rendezvous, so that its receiver can copy it while the caller computes.
 */
#define MEMTUG_OP_BACKGROUND (1u << 0)

/* For a tagged send: &memtug_op.immediate travels with the message, to the receiver's envelope. */
#define MEMTUG_OP_IMMEDIATE (1u << 1)

/* For a tagged send: it ends only once a receive has matched it. */
#define MEMTUG_OP_SYNC (1u << 2)

/* For a tagged receive that has a callback: the match handler is asked before it takes a message. */
#define MEMTUG_OP_CONDITIONAL (1u << 3)

struct memtug_envelope;

/**
 * struct memtug_op - Options of one operation.
 * @size: sizeof(struct memtug_op).
 * @flags: MEMTUG_OP_* bits.
 * @counter: Counts the operation's end. It must belong to the same endpoint.
 * @done: Called after the operation's end, and never by the call that starts it.
 * @arg: Passed to @done.
 * @immediate: See MEMTUG_OP_IMMEDIATE.
 * @envelope: For a receive or a probe. If not null, it is filled in before the end is reported.
 * @space: For tagged messages: which of MEMTUG_TAG_SPACES separate sets of tags to use.
 * @reserved: Zero.
 * @conduit: For a send to another node: the conduit to take, if it reaches the peer. Messages stay
 *           in order whichever they name.
 *
 * An operation ignores the flags and members that are for other kinds.
 */
struct memtug_op {
	uint32_t size;
	uint32_t flags;
	struct memtug_counter *counter;
	memtug_done_fn done;
	void *arg;
	uint64_t immediate;
	struct memtug_envelope *envelope;
	uint32_t space;
	uint32_t reserved;
	struct memtug_conduit *conduit;
};

/**
 * memtug_endpoint_background_obstacle() - Why copies cannot run in the background.
 * @endpoint: The endpoint.
 *
 * Return: One line for a person to read, valid until the thread's next call; or null if
 * they can, on regions that the device path reaches.
 */
MEMTUG_API const char *memtug_endpoint_background_obstacle(struct memtug_endpoint *endpoint);

/**
 * memtug_request_status() - Look at a request without making progress.
 * @request: The request.
 *
 * Return: -EINPROGRESS, or how the operation ended.
 */
MEMTUG_API int memtug_request_status(const struct memtug_request *request);

/**
 * memtug_request_wait() - Make progress until a request's operation has ended.
 * @request: The request. It still has to be freed.
 * @timeout_ms: How long to wait, or MEMTUG_FOREVER.
 *
 * Return: How the operation ended; -ETIMEDOUT, which leaves it running; or -EDEADLK if a handler
 * or a callback would have to wait.
 */
MEMTUG_API int memtug_request_wait(struct memtug_request *request, int timeout_ms);

/**
 * memtug_request_cancel() - Ask that a send or a receive end with -ECANCELED, having done nothing.
 * @request: The request. It still has to be freed.
 *
 * A receive that has not matched, and a send of which nothing has gone, end within the call. A
 * tagged send that waits for its receive is withdrawn by the receiver's progress, unless it matches
 * first. The request's status tells which.
 *
 * Return: 0 if it is cancelled or may yet be; -EALREADY if it has ended or gone too far; or
 * -EOPNOTSUPP for any other kind of operation.
 */
MEMTUG_API int memtug_request_cancel(struct memtug_request *request);

/**
 * memtug_request_free() - Release a request.
 * @request: The request. If its operation has not ended, it goes on as if it never had one.
 */
MEMTUG_API void memtug_request_free(struct memtug_request *request);

/**
 * memtug_counter_create() - Make a counter of operations that have ended, starting at 0.
 * @endpoint: The endpoint whose operations it will count.
 * @counter: Receives the handle. Release it with memtug_counter_destroy().
 *
 * Return: 0 or -ENOMEM.
 */
MEMTUG_API int memtug_counter_create(struct memtug_endpoint *endpoint,
				     struct memtug_counter **counter);

/**
 * memtug_counter_destroy() - Release a counter. Operations that name it go on.
 * @counter: The counter.
 */
MEMTUG_API void memtug_counter_destroy(struct memtug_counter *counter);

/**
 * memtug_counter_read() - Look at a counter without making progress.
 * @counter: The counter.
 * @ended: Receives how many operations have ended, well or not. May be null.
 * @failed: Receives how many of those failed. May be null.
 *
 * Return: 0, or the error of the first operation that failed.
 */
MEMTUG_API int memtug_counter_read(const struct memtug_counter *counter, uint64_t *ended,
				   uint64_t *failed);

/**
 * memtug_counter_wait() - Make progress until some number of operations have ended.
 * @counter: The counter.
 * @ended: The count to reach.
 * @timeout_ms: How long to wait, or MEMTUG_FOREVER.
 *
 * Return: As memtug_counter_read() once the count is reached; -ETIMEDOUT; -EDEADLK if a handler or
 * a callback would have to wait, or with no time-out if too few operations have been started and no
 * handler, callback or other thread can start more; or -ECANCELED if the endpoint closed short of
 * the count.
 */
MEMTUG_API int memtug_counter_wait(struct memtug_counter *counter, uint64_t ended, int timeout_ms);

#ifdef __cplusplus
}
#endif

#endif
