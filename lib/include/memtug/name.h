/* SPDX-License-Identifier: BSD-2-Clause */
/* Servers that are found by name, and their clients. Include <memtug.h>, not this file. */
#ifndef MEMTUG_NAME_H
#define MEMTUG_NAME_H

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A name is 1 to this many bytes, with no ASCII control character. */
#define MEMTUG_NAME_MAX 200

/* Who may connect to a name, besides its own user. Root is no exception. */
#define MEMTUG_ALLOW_USER (1u << 0) /* the user in the options' uid */
#define MEMTUG_ALLOW_GROUP (1u << 1) /* those who have the options' gid, supplementary or not */
#define MEMTUG_ALLOW_ANYONE (1u << 2)

/* Clients of the name's own user count as foreign too, as suits a sandboxed child. */
#define MEMTUG_LISTEN_DISTRUST (1u << 8)

/**
 * struct memtug_listen_options - Who may connect to a name, and the limits on foreign clients.
 * @size: sizeof(struct memtug_listen_options).
 * @flags: MEMTUG_ALLOW_* and MEMTUG_LISTEN_* bits.
 * @uid: With MEMTUG_ALLOW_USER, the user.
 * @gid: With MEMTUG_ALLOW_GROUP, the group.
 * @max_clients: Most connections of one foreign user. From 16 up, one process gets half of them.
 *               The default is 128, or an eighth of RLIMIT_NOFILE or of max_peers if that is less.
 * @timeout_ms: How long an operation may wait for a foreign client that does not move it on,
 *              before the client is disconnected. It is rounded up to seconds. The default is 5000.
 *              With MEMTUG_FOREVER no client is disconnected for being slow, and one that has
 *              fallen far behind holds up the sends to it.
 * @max_message: The longest active message from a foreign client, and the memory that one user's
 *               may take as they arrive. The default is 256 MiB. Tagged messages have no limit.
 *
 * A client is foreign if it runs as another user than the name's.
 */
struct memtug_listen_options {
	uint32_t size;
	uint32_t flags;
	uint32_t uid;
	uint32_t gid;
	uint32_t max_clients;
	int32_t timeout_ms;
	uint64_t max_message;
};

/**
 * memtug_endpoint_listen() - Let processes on this node find an endpoint by name.
 * @endpoint: The endpoint, which serves clients from its progress. It may have several names.
 * @name: Any text: see MEMTUG_NAME_MAX. Each user has names of their own.
 * @options: Null for the defaults, under which only this user can connect.
 *
 * The name is free again as soon as the endpoint begins to close, or its process has ended.
 *
 * A client's handle lasts until memtug_peer_remove(). A program need not call that: once a client
 * has gone, and 4,096 more of its user's have, its handle may be given to a new one of those. That
 * never happens while it has a context, a remote, a message, or an event to follow its arrival.
 *
 * Return: 0; -EADDRINUSE if an endpoint of this user has the name; -EINVAL or -ENAMETOOLONG; or the
 * error of a resource that ran out.
 */
MEMTUG_API int memtug_endpoint_listen(struct memtug_endpoint *endpoint, const char *name,
				      const struct memtug_listen_options *options);

/**
 * memtug_peer_lookup() - Connect to the endpoint of this user that listens on a name.
 * @endpoint: The local endpoint.
 * @name: As given to memtug_endpoint_listen(), now or before the time-out.
 * @timeout_ms: How long to wait for a server, and for its answer; or MEMTUG_FOREVER.
 * @peer: Receives the handle, which is the same each time until the peer fails. After that a call
 *        finds the server's successor. Release a failed one with memtug_peer_remove().
 *
 * The server answers from its own progress. A call that is repeated after -ETIMEDOUT or -EINTR goes
 * on from where it was, so a time-out of 0 serves an event loop.
 *
 * Return: 0; -ETIMEDOUT; -EACCES if the server does not allow this user; -EUSERS if it has too many
 * clients; -EPROTONOSUPPORT if it runs another release; -ECONNREFUSED if it has run short of
 * something; -EINVAL or -ENAMETOOLONG; or -EDEADLK from a handler or a callback.
 */
MEMTUG_API int memtug_peer_lookup(struct memtug_endpoint *endpoint, const char *name,
				  int timeout_ms, struct memtug_peer **peer);

/**
 * memtug_peer_lookup_user() - Like memtug_peer_lookup(), among the names of any user.
 * @endpoint: The local endpoint.
 * @name: The name.
 * @uid: The user that the server ran as when it began to listen. No other's will be taken for it.
 * @timeout_ms: How long to wait, or MEMTUG_FOREVER.
 * @peer: Receives the handle.
 *
 * Return: 0, -ETIMEDOUT, or another error of memtug_peer_lookup().
 */
MEMTUG_API int memtug_peer_lookup_user(struct memtug_endpoint *endpoint, const char *name,
				       uint32_t uid, int timeout_ms, struct memtug_peer **peer);

/**
 * struct memtug_client_event - A client has come or gone.
 * @size: sizeof(struct memtug_client_event).
 * @status: 0 if it has come. If it has gone, its memtug_peer_status().
 * @peer: Its handle. Once it has gone, memtug_peer_remove() releases that.
 * @name: The name that it looked up. The text lasts as long as the endpoint.
 * @pid: Its process, or 0 if this pid namespace does not show that.
 * @uid: Its effective user when it connected, on the kernel's word.
 */
struct memtug_client_event {
	uint32_t size;
	int32_t status;
	struct memtug_peer *peer;
	const char *name;
	int32_t pid;
	uint32_t uid;
};

/**
 * memtug_endpoint_client_event() - Wait until a client has come or gone.
 * @endpoint: An endpoint that listens.
 * @timeout_ms: How long to wait, or MEMTUG_FOREVER.
 * @event: Filled in.
 *
 * Each client is reported once as it comes, and once after it has gone, unless its handle has been
 * removed by then. Its messages need not wait for either. Until the first call, only the last 64
 * clients that have gone are remembered, and after it the last 4,096 of each user.
 *
 * Return: 0, -ETIMEDOUT, -EINVAL, or -EDEADLK from a handler or a callback.
 */
MEMTUG_API int memtug_endpoint_client_event(struct memtug_endpoint *endpoint, int timeout_ms,
					    struct memtug_client_event *event);

/**
 * memtug_peer_disconnect() - Drop the connection to a peer, whatever the peer is doing.
 * @peer: Any peer. Its handle stays valid until memtug_peer_remove().
 *
 * This does not wait, and a handler may call it. Nothing more is read from the peer, and its
 * operations end with -ECONNABORTED in the next progress call. It sees -ECONNRESET, after the
 * messages whose sends had completed. A client may look the name up again.
 *
 * Return: 0, also if the peer had failed already; or -EINVAL.
 */
MEMTUG_API int memtug_peer_disconnect(struct memtug_peer *peer);

#ifdef __cplusplus
}
#endif

#endif
