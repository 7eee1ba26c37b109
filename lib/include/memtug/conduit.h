/* SPDX-License-Identifier: BSD-2-Clause */
/* Conduits, which reach other nodes through libfabric. Include <memtug.h>, not this file. */
#ifndef MEMTUG_CONDUIT_H
#define MEMTUG_CONDUIT_H

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: Conduits
 *
 * Peers on one node use shared memory. A peer on another is reached through a conduit: one
 * libfabric provider on one interface. Open conduits before handing the endpoint's address out, with
 * memtug_conduit_open() or the conduits setting. Every other call then works as it does on one node.
 *
 * While it has a conduit, an endpoint has a thread that answers other nodes when the program makes
 * no progress, so that they can tell slow from dead. It blocks every signal and runs no handler.
 *
 * Conduits neither encrypt nor resist someone who can read the network.
 */

/* An endpoint can have no more open at once. Their names must also fit MEMTUG_ADDRESS_MAX. */
#define MEMTUG_CONDUITS_MAX 8

/* No printable address is longer, with its null byte. */
#define MEMTUG_ADDRESS_TEXT_MAX (2 * 256 + 8)

/**
 * enum memtug_transport_kind - What a transport runs on.
 * @MEMTUG_TRANSPORT_LOCAL: The loopback interface, which reaches no other machine.
 * @MEMTUG_TRANSPORT_ETHERNET: The kernel's IP sockets.
 * @MEMTUG_TRANSPORT_FABRIC: A card that the provider drives itself, such as InfiniBand or EFA.
 */
enum memtug_transport_kind {
	MEMTUG_TRANSPORT_LOCAL,
	MEMTUG_TRANSPORT_ETHERNET,
	MEMTUG_TRANSPORT_FABRIC,
};

/**
 * memtug_transport_kind_name() - Name a kind as the attribute "kind" does.
 * @kind: A value of &enum memtug_transport_kind.
 *
 * Return: The name, or null if there is no such kind.
 */
MEMTUG_API const char *memtug_transport_kind_name(int kind);

#define MEMTUG_TRANSPORT_RMA (1u << 0) /* long transfers can go straight between the buffers */

/**
 * struct memtug_transport_info - Something that a conduit can be opened on.
 * @size: sizeof(struct memtug_transport_info).
 * @kind: An &enum memtug_transport_kind.
 * @flags: MEMTUG_TRANSPORT_* bits.
 * @priority: What a conduit on it has unless told otherwise.
 * @numa_node: Where its card is, or -1 if that is not known.
 * @distance: From the CPU on which the list was made to the card, in the kernel's units of NUMA
 *            distance: 10 is the same node. 0 if that is not known.
 * @provider: libfabric's name for the provider, such as "tcp;ofi_rxm".
 * @interface: The network interface or the card, such as "eth0" or "mlx5_0".
 * @network: What that is attached to, such as "10.1.0.0/16".
 * @obstacle: Why the last attempt to open it failed, or null.
 */
struct memtug_transport_info {
	uint32_t size;
	uint32_t kind;
	uint32_t flags;
	int32_t priority;
	int32_t numa_node;
	uint32_t distance;
	const char *provider;
	const char *interface;
	const char *network;
	const char *obstacle;
};

/**
 * memtug_endpoint_transport() - List the transports, in the order that an open tries them.
 * @endpoint: The endpoint.
 * @index: From 0 up.
 * @info: Filled in. Its strings last until the endpoint's close.
 *
 * The first call loads libfabric and makes the list. It listens on nothing.
 *
 * Return: 0, -ENOENT past the last, or -ELIBACC if libfabric cannot be loaded or was left out.
 */
MEMTUG_API int memtug_endpoint_transport(struct memtug_endpoint *endpoint, unsigned int index,
					 struct memtug_transport_info *info);

/**
 * memtug_conduit_open() - Open a conduit on the best transport that has some attributes.
 * @endpoint: The endpoint, whose address covers the conduit from now on.
 * @attributes: Such as "provider=tcp,interface=eth0". Null, "" and "auto" ask for none.
 * @conduit: Receives the handle, or is null. It lasts until memtug_conduit_close() or the
 *           endpoint's close.
 *
 * The attributes are these. A NAME may be a shell pattern, and a list is joined by "+".
 *
 * * kind=KINDS - "local", "ethernet" or "fabric".
 * * provider=NAME - "tcp" also matches "tcp;ofi_rxm".
 * * interface=NAME - An interface or a network.
 * * include=NAMES - Only transports whose provider, interface or network is one of these.
 * * exclude=NAMES - No such transport.
 * * priority=NUMBER - A send that names no conduit takes the highest that reaches its peer.
 * * window=SIZE - How much each peer may send through it ahead of what has been read.
 *
 * A transport that fails to open is skipped, and keeps the reason as its obstacle.
 *
 * Return:
 * * 0 - It is open, and listens.
 * * -EINVAL - The attributes make no sense.
 * * -ELIBACC - libfabric cannot be loaded, or was left out of this build.
 * * -ENODEV - No transport has the attributes, or none of those could be opened.
 * * -ENOSPC - The address has no room for another conduit.
 * * -EDEADLK - It was called from a handler or a callback.
 */
MEMTUG_API int memtug_conduit_open(struct memtug_endpoint *endpoint, const char *attributes,
				   struct memtug_conduit **conduit);

/**
 * memtug_conduit_close() - Close a conduit, and move its peers to the others.
 * @conduit: The conduit. Queued sends that name it take another.
 *
 * It waits until what is on its way through the conduit has arrived, in both directions, or for
 * conduit_timeout_ms. A peer that no other conduit reaches fails with -ENETUNREACH, on both sides.
 *
 * Return: 0, or -EDEADLK from a handler or a callback.
 */
MEMTUG_API int memtug_conduit_close(struct memtug_conduit *conduit);

/**
 * memtug_endpoint_conduit() - List the open conduits, highest priority first.
 * @endpoint: The endpoint.
 * @index: From 0 up.
 * @conduit: Receives the handle.
 *
 * Return: 0, or -ENOENT past the last.
 */
MEMTUG_API int memtug_endpoint_conduit(struct memtug_endpoint *endpoint, unsigned int index,
				       struct memtug_conduit **conduit);

/**
 * struct memtug_conduit_info - What a conduit is, and what it has done.
 * @size: sizeof(struct memtug_conduit_info).
 * @transport: Its index for memtug_endpoint_transport().
 * @priority: Its priority.
 * @peers: How many peers are connected through it.
 * @window: Its window, in bytes.
 * @sent: Records sent: one for a short message, more for other operations.
 * @received: Records received.
 * @rma_bytes: Bytes that this side has read or written by RMA.
 * @registrations: How often memory was registered with the provider for a transfer.
 * @cached_bytes: How much memory the registration cache holds now.
 * @retries: How often the provider had no room, so that something had to wait.
 * @dropped: Frames that lacked the job's key, or came from no known peer.
 */
struct memtug_conduit_info {
	uint32_t size;
	uint32_t transport;
	int32_t priority;
	uint32_t peers;
	uint64_t window;
	uint64_t sent;
	uint64_t received;
	uint64_t rma_bytes;
	uint64_t registrations;
	uint64_t cached_bytes;
	uint64_t retries;
	uint64_t dropped;
};

/**
 * memtug_conduit_query() - Report on a conduit.
 * @conduit: The conduit.
 * @info: Filled in.
 *
 * Return: 0 or -EINVAL.
 */
MEMTUG_API int memtug_conduit_query(struct memtug_conduit *conduit,
				    struct memtug_conduit_info *info);

/**
 * memtug_peer_conduit() - Which conduit a send to a peer takes if it names none.
 * @peer: The peer.
 * @conduit: Receives the handle, or null if the peer is reached through shared memory.
 *
 * Return: 0, -ENOTCONN if a peer on another node has not answered yet, or memtug_peer_status().
 */
MEMTUG_API int memtug_peer_conduit(struct memtug_peer *peer, struct memtug_conduit **conduit);

/**
 * memtug_endpoint_set_job_key() - Set what traffic from other nodes must carry.
 * @endpoint: The endpoint.
 * @key: Any bytes, the same on every endpoint of the job. They replace the job_key setting.
 * @size: How many.
 *
 * With or without a key, traffic must also prove the secret in this endpoint's address.
 *
 * Return: 0, or -EBUSY once a peer on another node has started to connect.
 */
MEMTUG_API int memtug_endpoint_set_job_key(struct memtug_endpoint *endpoint, const void *key,
					   size_t size);

/**
 * memtug_address_node() - Which node an address is on.
 * @address: From memtug_endpoint_address(), with or without conduits.
 * @size: At least its length.
 * @node: Receives a number that is equal for endpoints that can share memory: those under one
 *        running kernel, with one socket_dir or else one network namespace, and one node setting.
 *
 * Return: 0, or an error as from memtug_peer_add().
 */
MEMTUG_API int memtug_address_node(const void *address, size_t size, uint64_t *node);

/**
 * memtug_address_format() - Give an address its printable form.
 * @address: From memtug_endpoint_address().
 * @size: At least its length.
 * @text: Receives "memtug:" and hexadecimal digits. It holds the address's secret.
 * @room: The room at @text. MEMTUG_ADDRESS_TEXT_MAX is always enough.
 *
 * Return: The text's length, -ENOBUFS if @room is too small, or an error as from memtug_peer_add().
 */
MEMTUG_API int memtug_address_format(const void *address, size_t size, char *text, size_t room);

/**
 * memtug_address_parse() - Turn the printable form back into an address.
 * @text: From memtug_address_format(). White space around it is ignored.
 * @address: Receives the address.
 * @size: The room at @address. MEMTUG_ADDRESS_MAX is always enough.
 *
 * Return: The address's length, -ENOBUFS if @size is too small, or -EBADMSG.
 */
MEMTUG_API int memtug_address_parse(const char *text, void *address, size_t size);

#ifdef __cplusplus
}
#endif

#endif
