/* SPDX-License-Identifier: BSD-2-Clause */
/* Tagged messages. Include <memtug.h>, not this file. */
#ifndef MEMTUG_TAGGED_H
#define MEMTUG_TAGGED_H

#include <sys/uio.h>

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

struct memtug_op;
struct memtug_stride;

/**
 * DOC: Matching
 *
 * A receive matches a message if both are in the same space, the receive names its sender or no
 * peer, and their tags are equal in every bit that the receive does not ignore. A message goes to
 * the oldest receive that matches it, and a receive takes the oldest message that it matches. One
 * peer's messages arrive in the order sent, though their receives may end in another.
 *
 * A message that finds no receive is kept. Once such messages take more than unexpected_limit,
 * their senders keep the messages, or at least the data. No order of receives can deadlock.
 */

/* &memtug_op.space is below this. Users of one endpoint can each have all 64 bits of the tag. */
#define MEMTUG_TAG_SPACES 16

#define MEMTUG_ENVELOPE_IMMEDIATE (1u << 0) /* the sender gave immediate data */

/**
 * struct memtug_envelope - What a receive or a probe has found.
 * @size: sizeof(struct memtug_envelope).
 * @flags: MEMTUG_ENVELOPE_* bits.
 * @peer: The sender, whether or not it was ever added. Null if it has been removed since.
 * @tag: The tag as sent.
 * @immediate: The sender's &memtug_op.immediate, or 0.
 * @length: The length as sent.
 * @received: How many bytes are in the buffer. 0 for a probe, or if the data was lost.
 * @path: The &enum memtug_path by which most of them came.
 * @reserved: Zero.
 *
 * A receive that ends with no message leaves the envelope as it was.
 */
struct memtug_envelope {
	uint32_t size;
	uint32_t flags;
	struct memtug_peer *peer;
	uint64_t tag;
	uint64_t immediate;
	uint64_t length;
	uint64_t received;
	uint32_t path;
	uint32_t reserved;
};

/**
 * memtug_send() - Send a message, and wait until its buffer is free.
 * @peer: The receiver.
 * @tag: Any 64 bits.
 * @data: The payload.
 * @length: Its length.
 *
 * This is memtug_tag_send_wait() with no options and no time-out. A long message may wait for its receive,
 * so ranks that all send first need memtug_tag_send_receive().
 *
 * Return: 0, or an error listed under "Blocking calls".
 */
MEMTUG_API int memtug_send(struct memtug_peer *peer, uint64_t tag, const void *data,
			   uint64_t length);

/**
 * memtug_receive() - Wait for a peer's next message with a tag, and receive it.
 * @source: The sender.
 * @tag: The tag to match.
 * @buffer: Where the payload goes.
 * @room: The room there.
 *
 * For any sender, any tag or a time-out, use memtug_tag_receive_wait().
 *
 * Return: The message's length; -EMSGSIZE if that was more than @room, and @buffer holds its start; or
 * another error listed under "Blocking calls".
 */
MEMTUG_API int64_t memtug_receive(struct memtug_peer *source, uint64_t tag, void *buffer,
				  uint64_t room);

/**
 * memtug_tag_send() - Start to send a message of any length.
 * @peer: The receiver.
 * @tag: Any 64 bits.
 * @data: The payload, which must stay as it is until the operation ends.
 * @length: Its length.
 * @op: Options, or null. MEMTUG_OP_IMMEDIATE, MEMTUG_OP_SYNC and the space apply.
 * @request: Receives a request, or is null. Release it with memtug_request_free().
 *
 * The send ends when the message no longer depends on this endpoint. A long one may do so until
 * a receive has taken the data, and so may any past the receiver's unexpected_limit. Later messages
 * do not wait for that. The send ends with -EFAULT if a kernel path finds a bad address in @data.
 * It succeeds even if its receive is too short or has a bad buffer.
 *
 * Return: 0, -EAGAIN if max_requests are in use, -EOVERFLOW if the addresses wrap, or
 * memtug_peer_status().
 */
MEMTUG_API int memtug_tag_send(struct memtug_peer *peer, uint64_t tag, const void *data,
			       uint64_t length, const struct memtug_op *op,
			       struct memtug_request **request);

/**
 * memtug_tag_send_vector() - Start to send the bytes of several buffers as one message.
 * @peer: The receiver.
 * @tag: Any 64 bits.
 * @iov: The buffers, in order. Empty ones are skipped.
 * @count: How many.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * The bytes of more than one buffer always take the copy path.
 *
 * Return: As memtug_tag_send().
 */
MEMTUG_API int memtug_tag_send_vector(struct memtug_peer *peer, uint64_t tag,
				      const struct iovec *iov, size_t count,
				      const struct memtug_op *op, struct memtug_request **request);

/**
 * memtug_tag_send_strided() - Start to send evenly spaced blocks as one message.
 * @peer: The receiver.
 * @tag: Any 64 bits.
 * @data: The first block.
 * @length: The length of each block.
 * @strides: How it repeats, innermost dimension first. Only @count and @local of each are read.
 * @count: How many dimensions, at most MEMTUG_STRIDES_MAX.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * The message is the blocks laid end to end, so any form of receive can take it. The blocks may
 * overlap. Unless they are contiguous they take the copy path. @strides is free on return.
 *
 * Return: As memtug_tag_send(); -EINVAL for too many dimensions; or -EOVERFLOW if the blocks' lengths
 * add up to more than 64 bits.
 */
MEMTUG_API int memtug_tag_send_strided(struct memtug_peer *peer, uint64_t tag, const void *data,
				       uint64_t length, const struct memtug_stride *strides,
				       size_t count, const struct memtug_op *op,
				       struct memtug_request **request);

/**
 * typedef memtug_pack_fn - Copies part of a message between the caller's own layout and @packed.
 * @packed: The bytes, end to end: to be filled for a send, and to be read for a receive.
 * @offset: Where they lie in the message.
 * @length: How many; at least 1.
 * @arg: As given to the call that started the operation.
 *
 * It runs within that call or within progress, and must not call the library. The parts come in any
 * order, mostly each next to the last, and one may come twice.
 */
typedef void (*memtug_pack_fn)(void *packed, uint64_t offset, uint64_t length, void *arg);

/**
 * memtug_tag_send_generic() - Start to send a message that a function packs part by part.
 * @peer: The receiver.
 * @tag: Any 64 bits.
 * @pack: Writes the parts, straight into shared memory where it can.
 * @arg: Passed to @pack.
 * @length: The message's length.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * Any form of receive can take the message. It takes the copy path.
 *
 * Return: As memtug_tag_send().
 */
MEMTUG_API int memtug_tag_send_generic(struct memtug_peer *peer, uint64_t tag, memtug_pack_fn pack,
				       void *arg, uint64_t length, const struct memtug_op *op,
				       struct memtug_request **request);

/**
 * memtug_tag_try_send() - Send a short message now or not at all. It takes no request.
 * @peer: The receiver.
 * @tag: Any 64 bits.
 * @data: The payload, free for reuse on return.
 * @length: Its length, at most memtug_endpoint_eager_limit().
 * @op: Null, or options with no counter, no callback and no MEMTUG_OP_SYNC.
 *
 * Return: As memtug_am_try_send(), or -ENOBUFS while the receiver is past its unexpected_limit. That
 * lasts until it has posted receives, so a caller that must not wait for those has to use
 * memtug_tag_send().
 */
MEMTUG_API int memtug_tag_try_send(struct memtug_peer *peer, uint64_t tag, const void *data,
				   uint64_t length, const struct memtug_op *op);

/**
 * memtug_tag_receive() - Post a receive.
 * @endpoint: The receiver.
 * @source: The sender, or null for any.
 * @tag: The tag to match.
 * @ignore: The bits of the tag that need not match.
 * @buffer: Where the payload goes. It is the library's until the operation ends.
 * @length: The room there.
 * @op: Options, or null. The space and the envelope apply.
 * @request: Receives a request, or is null.
 *
 * No flush waits for a receive, so it needs a request, a counter or a callback. It ends with:
 *
 * * 0 - The message is in @buffer.
 * * -EMSGSIZE - The message was longer. @buffer holds its start, and the rest is dropped.
 * * -ECANCELED - It was cancelled, or the endpoint closed.
 * * -EFAULT - A kernel path found a bad address in @buffer. The message is dropped.
 * * -EREMOTEIO - A kernel path found one in the sender's buffer.
 * * Another errno - memtug_peer_status() of @source, or of the peer that had yet to hand over the
 *   data of the message that matched. No other failure of a peer ends a receive from any source.
 *   But a wait for it returns -ECONNRESET soon after all other ranks and peers have gone, unless
 *   threads share the endpoint or memtug_endpoint_address() has let others connect.
 *
 * Return: 0, -EAGAIN if max_requests are in use, -EOVERFLOW if the addresses wrap, or
 * memtug_peer_status() if @source has failed and left no message that matches.
 */
MEMTUG_API int memtug_tag_receive(struct memtug_endpoint *endpoint, struct memtug_peer *source,
				  uint64_t tag, uint64_t ignore, void *buffer, uint64_t length,
				  const struct memtug_op *op, struct memtug_request **request);

/**
 * memtug_tag_try_receive() - Receive a short message if that takes no request, or else do nothing.
 * @endpoint: The receiver.
 * @source: The sender, or null for any.
 * @tag: The tag to match.
 * @ignore: The bits of the tag that need not match.
 * @buffer: Where the payload goes.
 * @length: The room there.
 * @op: Null, or options with no counter and no callback.
 *
 * This is the fast path of memtug_tag_receive_wait(), for a caller that waits in its own way. It may
 * spin for a few microseconds. It can fail even though the message is there, so follow a failure with
 * one of the other receives, which also reports any bad argument.
 *
 * Return: 0 or -EAGAIN.
 */
MEMTUG_API int memtug_tag_try_receive(struct memtug_endpoint *endpoint, struct memtug_peer *source,
				      uint64_t tag, uint64_t ignore, void *buffer, uint64_t length,
				      const struct memtug_op *op);

/**
 * memtug_tag_receive_vector() - Post a receive that fills several buffers in turn.
 * @endpoint: The receiver.
 * @source: The sender, or null for any.
 * @tag: The tag to match.
 * @ignore: The bits of the tag that need not match.
 * @iov: The buffers. Empty ones are skipped.
 * @count: How many.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * Return: As memtug_tag_receive().
 */
MEMTUG_API int memtug_tag_receive_vector(struct memtug_endpoint *endpoint,
					 struct memtug_peer *source, uint64_t tag, uint64_t ignore,
					 const struct iovec *iov, size_t count,
					 const struct memtug_op *op,
					 struct memtug_request **request);

/**
 * memtug_tag_receive_strided() - Post a receive that fills evenly spaced blocks in turn.
 * @endpoint: The receiver.
 * @source: The sender, or null for any.
 * @tag: The tag to match.
 * @ignore: The bits of the tag that need not match.
 * @buffer: The first block.
 * @length: The length of each block.
 * @strides: How it repeats, as for memtug_tag_send_strided().
 * @count: How many dimensions.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * The message may have been sent in any form, and may end within a block. The bytes between the
 * blocks stay the caller's. Where blocks overlap, what they hold afterwards is not defined.
 *
 * Return: As memtug_tag_receive(), or an error that memtug_tag_send_strided() has for its blocks.
 */
MEMTUG_API int memtug_tag_receive_strided(struct memtug_endpoint *endpoint,
					  struct memtug_peer *source, uint64_t tag, uint64_t ignore,
					  void *buffer, uint64_t length,
					  const struct memtug_stride *strides, size_t count,
					  const struct memtug_op *op,
					  struct memtug_request **request);

/**
 * memtug_tag_receive_generic() - Post a receive that a function unpacks part by part.
 * @endpoint: The receiver.
 * @source: The sender, or null for any.
 * @tag: The tag to match.
 * @ignore: The bits of the tag that need not match.
 * @unpack: Reads the parts.
 * @arg: Passed to @unpack.
 * @length: The most that it takes.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * Return: As memtug_tag_receive().
 */
MEMTUG_API int memtug_tag_receive_generic(struct memtug_endpoint *endpoint,
					  struct memtug_peer *source, uint64_t tag, uint64_t ignore,
					  memtug_pack_fn unpack, void *arg, uint64_t length,
					  const struct memtug_op *op,
					  struct memtug_request **request);

/**
 * typedef memtug_match_fn - Decides whether a receive with MEMTUG_OP_CONDITIONAL may take a message.
 * @arg: The receive's &memtug_op.arg.
 *
 * It runs at most once for a receive, within the call that posts it or within progress, and must not
 * call the library. A program that has also posted the receive with another library withdraws it
 * from that one here.
 *
 * Return: Not 0 to take the message. Otherwise the receive ends with -ECANCELED, and the message goes
 * to the next that matches.
 */
typedef int (*memtug_match_fn)(void *arg);

/**
 * memtug_endpoint_set_match_handler() - Say who decides for conditional receives.
 * @endpoint: The endpoint.
 * @handler: The function; or null, with which they are like any other.
 *
 * Return: 0 or -EINVAL.
 */
MEMTUG_API int memtug_endpoint_set_match_handler(struct memtug_endpoint *endpoint,
						 memtug_match_fn handler);

/**
 * DOC: Blocking calls
 *
 * These start an operation and make progress until it ends. Their @op may have no counter and no
 * callback. They return how it ended, an error of the call that starts it, -EDEADLK from a handler
 * or a callback, or one of these when they give up:
 *
 * * -ETIMEDOUT or -EINTR - The operation has been withdrawn, and nothing was sent or received. A
 *   receive may have written to its buffer and its envelope, but its message is there for the next.
 * * -EINPROGRESS - It is too late for that, since the peer may be using the buffer. The operation
 *   goes on, and *@request is its request.
 *
 * If @request is null, the peer has a quarter of a second more to finish or let go. Only a send can
 * return -EINPROGRESS then. Its buffer is free, and the next flush tells whether the message was
 * taken, or was withdrawn (-ECANCELED).
 *
 * A server's send that a foreign client holds up, while another peer's message waits, goes on from a
 * copy and returns 0. It needs progress from then on, and the next flush tells whether it was taken.
 */

/**
 * memtug_tag_send_wait() - Send a message, and wait until its buffer is free.
 * @peer: The receiver.
 * @tag: Any 64 bits.
 * @data: The payload.
 * @length: Its length.
 * @op: Options, or null.
 * @timeout_ms: How long to wait, or MEMTUG_FOREVER.
 * @request: Receives a request only with -EINPROGRESS. May be null.
 *
 * A long message may wait for its receive, so ranks that all send first need memtug_tag_send_receive().
 * One to the endpoint itself is copied if it finds no receive, or with MEMTUG_OP_SYNC is -EDEADLK.
 *
 * Return: 0, -ETIMEDOUT, or another error listed under "Blocking calls".
 */
MEMTUG_API int memtug_tag_send_wait(struct memtug_peer *peer, uint64_t tag, const void *data,
				    uint64_t length, const struct memtug_op *op, int timeout_ms,
				    struct memtug_request **request);

/**
 * memtug_tag_receive_wait() - Wait for a message, and receive it.
 * @endpoint: The receiver.
 * @source: The sender, or null for any.
 * @tag: The tag to match.
 * @ignore: The bits of the tag that need not match.
 * @buffer: Where the payload goes.
 * @length: The room there.
 * @op: Options, or null.
 * @timeout_ms: How long to wait, or MEMTUG_FOREVER.
 * @request: Receives a request only with -EINPROGRESS. May be null.
 *
 * Return: 0, -ETIMEDOUT, or another error listed under "Blocking calls".
 */
MEMTUG_API int memtug_tag_receive_wait(struct memtug_endpoint *endpoint, struct memtug_peer *source,
				       uint64_t tag, uint64_t ignore, void *buffer, uint64_t length,
				       const struct memtug_op *op, int timeout_ms,
				       struct memtug_request **request);

/**
 * memtug_tag_send_receive() - Send one message and receive another, and wait for both.
 * @peer: The receiver.
 * @send_tag: The tag to send.
 * @data: The payload.
 * @length: Its length.
 * @source: The sender, or null for any.
 * @tag: The tag to match.
 * @ignore: The bits of that tag that need not match.
 * @buffer: Where the payload that is received goes, apart from @data.
 * @room: The room there.
 * @op: Options for both, with no counter and no callback; or null.
 * @timeout_ms: How long to wait, or MEMTUG_FOREVER.
 *
 * Ranks that call this in a ring or in pairs cannot deadlock, whatever the lengths. If the call gives
 * up, the send is never withdrawn: it goes on from a copy, and the next flush reports it.
 *
 * Return: The send's error if it failed, or else how the receive ended; -ETIMEDOUT or -EINTR if
 * nothing was received; or -EINPROGRESS if the receive succeeded, and the send goes on.
 */
MEMTUG_API int memtug_tag_send_receive(struct memtug_peer *peer, uint64_t send_tag,
				       const void *data, uint64_t length,
				       struct memtug_peer *source, uint64_t tag, uint64_t ignore,
				       void *buffer, uint64_t room, const struct memtug_op *op,
				       int timeout_ms);

/**
 * memtug_tag_probe() - Find the message that a receive would take, and perhaps claim it.
 * @endpoint: The receiver.
 * @source: The sender, or null for any.
 * @tag: The tag to match.
 * @ignore: The bits of the tag that need not match.
 * @op: Null, or options with no counter and no callback. Its envelope is filled in.
 * @timeout_ms: How long to wait for one, or MEMTUG_FOREVER.
 * @claim: Null to leave the message where it is. Otherwise it receives the message, which nothing
 *         else can match then. Give it to memtug_claim_receive(); it goes when the endpoint closes.
 *
 * Return: 0; -ETIMEDOUT; -EDEADLK if a handler or a callback would have to wait; or
 * memtug_peer_status() if @source has failed and left no message that matches.
 */
MEMTUG_API int memtug_tag_probe(struct memtug_endpoint *endpoint, struct memtug_peer *source,
				uint64_t tag, uint64_t ignore, const struct memtug_op *op,
				int timeout_ms, struct memtug_claim **claim);

/**
 * memtug_claim_receive() - Receive a message that a probe has claimed.
 * @claim: The message. The handle is spent if the call returns 0.
 * @buffer: Where the payload goes.
 * @length: The room there.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * The operation ends as one from memtug_tag_receive() does. It may have no request, counter or
 * callback only if @length is 0, which is how to drop the message.
 *
 * Return: 0, -EAGAIN if max_requests are in use, or -EOVERFLOW if the addresses wrap.
 */
MEMTUG_API int memtug_claim_receive(struct memtug_claim *claim, void *buffer, uint64_t length,
				    const struct memtug_op *op, struct memtug_request **request);

/**
 * memtug_claim_receive_vector() - Receive a claimed message into several buffers.
 * @claim: The message. The handle is spent if the call returns 0.
 * @iov: The buffers. Empty ones are skipped.
 * @count: How many.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * Return: As memtug_claim_receive().
 */
MEMTUG_API int memtug_claim_receive_vector(struct memtug_claim *claim, const struct iovec *iov,
					   size_t count, const struct memtug_op *op,
					   struct memtug_request **request);

/**
 * memtug_claim_receive_strided() - Receive a claimed message into evenly spaced blocks.
 * @claim: The message. The handle is spent if the call returns 0.
 * @buffer: The first block.
 * @length: The length of each block.
 * @strides: How it repeats, as for memtug_tag_send_strided().
 * @count: How many dimensions.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * Return: As memtug_claim_receive(), or an error that memtug_tag_send_strided() has for its blocks.
 */
MEMTUG_API int memtug_claim_receive_strided(struct memtug_claim *claim, void *buffer,
					    uint64_t length, const struct memtug_stride *strides,
					    size_t count, const struct memtug_op *op,
					    struct memtug_request **request);

/**
 * memtug_claim_receive_generic() - Receive a claimed message through a function that unpacks it.
 * @claim: The message. The handle is spent if the call returns 0.
 * @unpack: Reads the parts.
 * @arg: Passed to @unpack.
 * @length: The most that it takes.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * Return: As memtug_claim_receive().
 */
MEMTUG_API int memtug_claim_receive_generic(struct memtug_claim *claim, memtug_pack_fn unpack,
					    void *arg, uint64_t length, const struct memtug_op *op,
					    struct memtug_request **request);

#ifdef __cplusplus
}
#endif

#endif
