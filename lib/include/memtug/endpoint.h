/* SPDX-License-Identifier: BSD-2-Clause */
/* Endpoints, their peers and progress. Include <memtug.h>, not this file. */
#ifndef MEMTUG_ENDPOINT_H
#define MEMTUG_ENDPOINT_H

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* No address is longer. One that names shared memory alone takes less than 64 bytes. */
#define MEMTUG_ADDRESS_MAX 256

struct memtug_options;

/**
 * memtug_endpoint_open() - Open an endpoint, which peers on this node can connect to.
 * @options: Null for the defaults.
 * @endpoint: Receives the handle. Release it with memtug_endpoint_close().
 *
 * Return: 0, -EINVAL for a bad setting, or the error of the file or resource that failed.
 */
MEMTUG_API int memtug_endpoint_open(const struct memtug_options *options,
				    struct memtug_endpoint **endpoint);

/**
 * memtug_endpoint_close() - Close an endpoint.
 * @endpoint: The endpoint.
 *
 * Messages whose sends have completed are still delivered. Operations that have no request, counter
 * or callback are finished first, for as long as one ends within each close_timeout_ms; no handler
 * runs meanwhile. Every other operation ends with -ECANCELED. The endpoint's peers, regions,
 * remotes and allocated memory go with it. Requests and counters can still be read, and are
 * released by their own calls, before or after this one. Other threads' waits end with -ECANCELED.
 * No signal cuts this call short, but memtug_endpoint_interrupt() gives up on what is queued.
 *
 * This waits for a peer on this node in one case: if that is trusted, and in the middle of a put or
 * of a chunk of a long message, until that has landed or the peer has died. See sender_help.
 * It waits for peers on other nodes to have what was sent, for at most conduit_timeout_ms.
 *
 * Return: 0; -EDEADLK from a handler or a completion callback; or, with the endpoint closed all the
 * same, the first error of such an operation, unless a flush has reported it or its peer's failure
 * is known from memtug_peer_status() or the failure handler.
 */
MEMTUG_API int memtug_endpoint_close(struct memtug_endpoint *endpoint);

/**
 * memtug_endpoint_address() - Get the bytes that let a peer connect.
 * @endpoint: The endpoint.
 * @address: Receives them. Copy them to the peer by any means.
 * @size: The room at @address. MEMTUG_ADDRESS_MAX is always enough.
 *
 * The address holds a secret. Any process of the same user that has it can connect.
 *
 * Return: The address's length, or -ENOBUFS if @size is too small.
 */
MEMTUG_API int memtug_endpoint_address(const struct memtug_endpoint *endpoint, void *address,
				       size_t size);

/**
 * memtug_endpoint_progress() - Do a bounded amount of work, shared fairly among the peers.
 * @endpoint: The endpoint.
 *
 * Runs handlers and completion callbacks, moves queued operations on, serves peers on the copy
 * path, accepts connections and notices peers that have gone. It never waits. A peer's failure
 * goes to the operations that involve that peer, not to this call.
 *
 * Return: How many things it did, 0 if idle, or -EDEADLK from a handler or a completion callback.
 */
MEMTUG_API int memtug_endpoint_progress(struct memtug_endpoint *endpoint);

/**
 * memtug_endpoint_poll() - Make progress, for a loop that calls this again and again.
 * @endpoint: The endpoint.
 * @spin: If not 0, an idle call watches the peers' rings for a fraction of a microsecond first.
 *
 * It is several times cheaper than memtug_endpoint_progress() when idle, and quicker to take a message.
 * To that end, all but every sixteenth call may leave out sockets, housekeeping and the module's
 * background copies.
 *
 * Return: As memtug_endpoint_progress().
 */
MEMTUG_API int memtug_endpoint_poll(struct memtug_endpoint *endpoint, int spin);

/**
 * memtug_endpoint_wait() - Make progress until that has done something.
 * @endpoint: The endpoint.
 * @timeout_ms: How long to wait, or MEMTUG_FOREVER.
 *
 * Like every call that waits, it spins for up to spin_us and then sleeps.
 * On a shared endpoint, another thread's progress counts only if it comes after this call began:
 * to wait for a condition, have a callback change a word and use memtug_word_wait().
 *
 * Return: 0; -ETIMEDOUT; -EDEADLK from a handler or a callback; or, with no time-out, -ECONNRESET
 * once nobody is left to send: see memtug_tag_receive().
 */
MEMTUG_API int memtug_endpoint_wait(struct memtug_endpoint *endpoint, int timeout_ms);

/**
 * memtug_endpoint_interrupt() - End the calls that are waiting on an endpoint, with -EINTR.
 * @endpoint: The endpoint. It need not be shared.
 *
 * Any thread and any signal handler may call this, until the endpoint is closed. If no call is
 * waiting, the next that has to wait ends instead. As after -ETIMEDOUT, the call can be repeated.
 *
 * A signal whose handler lacks SA_RESTART also ends a wait of its thread, but only one that is asleep
 * by then. A handler that calls this function has no such race.
 */
MEMTUG_API void memtug_endpoint_interrupt(struct memtug_endpoint *endpoint);

/**
 * typedef memtug_wait_hook_fn - Polls something else, on which the peers may depend, during a wait.
 * @arg: As given to memtug_endpoint_set_wait_hook().
 *
 * It runs with no lock held. It may start operations on the endpoint and make progress on it, but
 * must not wait on it or close it.
 *
 * Return: Positive if it found work, which keeps the wait from sleeping; otherwise 0.
 */
typedef int (*memtug_wait_hook_fn)(void *arg);

/**
 * memtug_endpoint_set_wait_hook() - Keep another library's progress going while calls wait.
 * @endpoint: The endpoint.
 * @hook: The function, or null for none.
 * @arg: Passed to @hook.
 *
 * A wait then calls @hook whenever its own progress finds nothing. It sleeps only after spin_us, or
 * while a thread that never yields has its CPU, and then for at most a millisecond at a time. No
 * signal ends it. A call that ends within a few microseconds may not call @hook at all. On a shared
 * endpoint, one of the waiting threads calls it.
 *
 * Return: 0 or -EINVAL.
 */
MEMTUG_API int memtug_endpoint_set_wait_hook(struct memtug_endpoint *endpoint,
					     memtug_wait_hook_fn hook, void *arg);

/**
 * memtug_endpoint_fd() - Get a descriptor for an event loop to wait on.
 * @endpoint: The endpoint.
 *
 * After memtug_endpoint_arm() it polls readable when progress has work, and about once a second for
 * housekeeping. Give it to poll, epoll or io_uring; do not read or close it.
 *
 * Return: The descriptor, the same each time, or -EMFILE and the like.
 */
MEMTUG_API int memtug_endpoint_fd(struct memtug_endpoint *endpoint);

/**
 * memtug_endpoint_arm() - Get ready to sleep on the endpoint's descriptor.
 * @endpoint: The endpoint.
 *
 * Make this the thread's last call on the endpoint before it sleeps, and progress its first after.
 * It makes progress itself, to be sure that no work came before it.
 *
 * Return: 0 if the caller may sleep; -EAGAIN if there was work, so that it must try again; -EDEADLK from
 * a handler or a callback; -EBUSY if another thread has armed it and made no progress since; or an
 * error of memtug_endpoint_fd().
 */
MEMTUG_API int memtug_endpoint_arm(struct memtug_endpoint *endpoint);

/**
 * typedef memtug_failure_fn - Called from progress, once for each peer that fails.
 * @peer: The peer. All that it sent has been delivered, as for memtug_peer_status().
 * @status: Its memtug_peer_status(), which memtug_last_error() explains.
 * @arg: As given to memtug_endpoint_set_failure_handler().
 *
 * It may call what a handler may: see memtug_handler_fn.
 */
typedef void (*memtug_failure_fn)(struct memtug_peer *peer, int status, void *arg);

/**
 * memtug_endpoint_set_failure_handler() - Say what to do when a peer fails.
 * @endpoint: The endpoint.
 * @handler: The function, or null for none.
 * @arg: Passed to @handler.
 *
 * Only a peer whose handle the program has been given is reported, and only once the two have
 * started to connect. A peer that closes its endpoint in good order is reported too. So is one whose
 * handle comes with a message that it left behind, once the last of those has been taken.
 *
 * Return: 0 or -EINVAL.
 */
MEMTUG_API int memtug_endpoint_set_failure_handler(struct memtug_endpoint *endpoint,
						   memtug_failure_fn handler, void *arg);

/**
 * memtug_endpoint_flush() - Like memtug_peer_flush(), for every peer.
 * @endpoint: The endpoint.
 * @timeout_ms: How long to wait, or MEMTUG_FOREVER.
 *
 * It also finishes the answers that this endpoint owes to its peers' operations, so that closing it
 * next fails nothing that has taken effect.
 *
 * Return: 0, -ETIMEDOUT, or another error of memtug_peer_flush(). If several peers have an error to
 * report, each call takes one.
 */
MEMTUG_API int memtug_endpoint_flush(struct memtug_endpoint *endpoint, int timeout_ms);

/**
 * memtug_peer_add() - Get the handle of the endpoint at an address.
 * @endpoint: The local endpoint.
 * @address: From memtug_endpoint_address(); @endpoint's own will do.
 * @size: At least the address's length. Bytes after it are ignored.
 * @peer: Receives the handle. One address always gives one handle, which is also the one that
 *        handlers see. It lasts until memtug_peer_remove() or the endpoint's close.
 *
 * This contacts nobody: the connection is made on first use.
 *
 * Return: 0, -EBADMSG if the bytes are damaged or are no address, or -EPROTONOSUPPORT if the two
 * libraries are of different releases.
 */
MEMTUG_API int memtug_peer_add(struct memtug_endpoint *endpoint, const void *address, size_t size,
			       struct memtug_peer **peer);

/**
 * memtug_peer_remove() - Release the handle of a peer that has failed or is unused, and its remotes.
 * @peer: The peer.
 *
 * Its tagged messages stay until receives from any source take them. Its active messages that wait for a handler
 * stay too, and bring the handle back when they are delivered.
 *
 * Return: 0; -EBUSY while the peer is connected and memtug_peer_status() is 0, while some of what it
 * sent is unread, or while it may still be writing to a receive buffer; or -EDEADLK from a handler or
 * a callback.
 */
MEMTUG_API int memtug_peer_remove(struct memtug_peer *peer);

/**
 * memtug_peer_connect() - Connect now, and make progress until the peer has answered.
 * @peer: The peer. It answers from its own progress.
 * @timeout_ms: How long to wait, or MEMTUG_FOREVER.
 *
 * No other call needs this. It moves the cost, and any error, to a time of the caller's choice.
 *
 * Return: 0, -ETIMEDOUT, -EDEADLK from a handler or a callback, or memtug_peer_status().
 */
MEMTUG_API int memtug_peer_connect(struct memtug_peer *peer, int timeout_ms);

/**
 * memtug_peer_status() - Whether a peer has failed.
 * @peer: The peer.
 *
 * A failure is final, and is the result of every later operation on the peer. A slow peer has not
 * failed, nor has a stopped one on this node. By the time a peer that has gone is reported here, what
 * it sent has been delivered, unless it waits for a handler to be set. Calls that start operations may
 * return the error before that: make progress until it shows here too.
 *
 * Return:
 * * 0 - It has not.
 * * -ECONNRESET - It closed its endpoint, exited or called exec.
 * * -ECONNREFUSED - Nothing listens at its address, or it has not removed its failed handle of
 *   this endpoint.
 * * -ENETUNREACH - It listens in a directory, and socket_dir is not set here; or it is on another
 *   node, and no conduit reaches it.
 * * -EHOSTUNREACH - It is on another node, and has been silent for conduit_timeout_ms.
 * * -EACCES - It belongs to another user, or refused the address's secret.
 * * -EUSERS - One of the two endpoints has max_peers connections already.
 * * -ECONNABORTED - This side has disconnected it: by memtug_peer_disconnect(), or because it is a
 *   foreign client and has gone beyond a limit.
 * * -EPROTO - It wrote something that makes no sense.
 * * Another errno - A resource ran out on one side or the other, such as memory or descriptors.
 */
MEMTUG_API int memtug_peer_status(const struct memtug_peer *peer);

/**
 * memtug_peer_flush() - Make progress until every operation started on a peer has ended.
 * @peer: The peer.
 * @timeout_ms: How long to wait, or MEMTUG_FOREVER.
 *
 * Afterwards gets have their data, puts are visible at the target, messages no longer depend on
 * this endpoint, and completion callbacks have run. Handlers need not have. Receives are not waited
 * for. While other peers' messages wait, a send that a foreign client holds up counts as ended once
 * it goes on from a copy, which needs later progress.
 *
 * Return: 0; -ETIMEDOUT, which leaves the operations running; -EDEADLK from a handler or a
 * callback; or the first error, since the last flush, of an operation that had no request,
 * counter or callback to report it to.
 */
MEMTUG_API int memtug_peer_flush(struct memtug_peer *peer, int timeout_ms);

/**
 * memtug_peer_fence() - Order later operations on a peer after the earlier gets and puts.
 * @peer: The peer.
 *
 * Gets and puts started before the fence take effect before any get, put or message started after
 * it, whatever paths they take. So a message sent after a put and a fence finds the data in place.
 * Without a fence only messages are ordered, among themselves. This call does not wait.
 *
 * Return: 0, -EAGAIN if max_requests are in use, -EBUSY while a reservation is open on @peer, or
 * memtug_peer_status().
 */
MEMTUG_API int memtug_peer_fence(struct memtug_peer *peer);

/**
 * memtug_peer_set_context() - Keep a pointer of the caller's with a peer.
 * @peer: The peer.
 * @context: Any pointer.
 */
MEMTUG_API void memtug_peer_set_context(struct memtug_peer *peer, void *context);

/**
 * memtug_peer_context() - Get the pointer kept with a peer.
 * @peer: The peer.
 *
 * Return: What memtug_peer_set_context() set, or null.
 */
MEMTUG_API void *memtug_peer_context(const struct memtug_peer *peer);

#define MEMTUG_PEER_CONNECTED (1u << 0) /* both sides have completed the handshake */
#define MEMTUG_PEER_FAST_SEND (1u << 1) /* messages to it go through a fast box */
#define MEMTUG_PEER_FAST_RECEIVE (1u << 2) /* messages from it do */

/**
 * struct memtug_peer_info - The state of a connection.
 * @size: sizeof(struct memtug_peer_info).
 * @flags: MEMTUG_PEER_* bits.
 * @pending: How many operations on the peer have not ended.
 * @pid: Its process; or 0 if that is not connected yet, or not shown by this pid namespace.
 * @uid: Its user, which is this process's own unless one of the two looked the other up by name.
 */
struct memtug_peer_info {
	uint32_t size;
	uint32_t flags;
	uint64_t pending;
	int32_t pid;
	uint32_t uid;
};

/**
 * memtug_peer_query() - Report the state of a connection.
 * @peer: The peer.
 * @info: Filled in.
 *
 * Return: 0 or -EINVAL.
 */
MEMTUG_API int memtug_peer_query(const struct memtug_peer *peer, struct memtug_peer_info *info);

#ifdef __cplusplus
}
#endif

#endif
