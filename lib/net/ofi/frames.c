// SPDX-License-Identifier: BSD-2-Clause
/*
 * The buffers that frames are sent from and received into.
 *
 * Several receive buffers are posted at all times, and each poll replaces those that were used up.
 *
 * Providers over TCP release a multi-receive buffer when its last frame is in, though an earlier
 * one from a slower connection may still be coming. They pack frames with no gaps, so such a buffer
 * is posted again only once the lengths add up.
 */
#include <stdlib.h>

#include "mem/copy.h"
#include "net/ofi/conduit.h"

#define INJECT_MAX 512
#define MULTI_SIZE (16 * FRAME_MAX)
#define MULTI_POSTED 4
#define SINGLE_POSTED 64
#define RECEIVES_MAX 256 /* a frame that breaks off keeps its buffer draining, until this many */
#define SENDS_MAX 4096
#define PEER_SENDS_MAX 64 /* so that a peer that is cut off leaves the provider room for others */

struct buffer {
	struct fi_context2 context;
	struct list node;
	struct fid_mr *mr;
	struct port_address *to; /* of a send, unless the route has gone */
	struct av_entry *orphan; /* if it has, the address, which the send keeps in use */
	void *block; /* which holds the payload of a send in place */
	bool receives;
	bool posted;
	bool released;
	size_t filled;
	size_t end;

	_Alignas(CACHE_LINE) char data[];
};

#define buffer_of(entry) container_of(entry, struct buffer, node)

static struct buffer *buffer_create(struct ofi_conduit *conduit, size_t size, bool receives)
{
	struct buffer *buffer = aligned_alloc(CACHE_LINE, sizeof(*buffer) + size);

	if (!buffer)
		return NULL;
	*buffer = (struct buffer){ .receives = receives };
	list_init(&buffer->node);
	if ((conduit->info->domain_attr->mr_mode & FI_MR_LOCAL) &&
	    ofi_mr_register(conduit, buffer->data, size, receives ? FI_RECV : FI_SEND,
			    &buffer->mr)) {
		free(buffer);
		return NULL;
	}
	return buffer;
}

static void *buffer_desc(const struct buffer *buffer)
{
	return buffer->mr ? fi_mr_desc(buffer->mr) : NULL;
}

static size_t receive_size(const struct ofi_conduit *conduit)
{
	return conduit->multi_receive ? MULTI_SIZE : FRAME_MAX;
}

static struct buffer *next_receive(struct ofi_conduit *conduit)
{
	struct buffer *buffer;

	if (!list_empty(&conduit->unposted))
		return buffer_of(conduit->unposted.next);
	if (conduit->receive_count == RECEIVES_MAX) {
		buffer = buffer_of(conduit->draining.next);
	} else {
		buffer = buffer_create(conduit, receive_size(conduit), true);
		conduit->receive_count += !!buffer;
	}
	if (buffer)
		list_append(&conduit->unposted, &buffer->node);
	return buffer;
}

static int post_receive(struct ofi_conduit *conduit, struct buffer *buffer)
{
	struct iovec iov = { buffer->data, receive_size(conduit) };
	void *desc = buffer_desc(buffer);
	const struct fi_msg message = { &iov, &desc, 1, FI_ADDR_UNSPEC, buffer, 0 };
	ssize_t err = fi_recvmsg(conduit->main.ep, &message,
				 FI_COMPLETION | (conduit->multi_receive ? FI_MULTI_RECV : 0));

	if (err)
		return libfabric_check(err, "fi_recvmsg");
	buffer->posted = true;
	buffer->released = false;
	buffer->filled = 0;
	buffer->end = 0;
	list_append(&conduit->posted, &buffer->node);
	conduit->posted_count++;
	return 0;
}

static int replenish_receives(struct ofi_conduit *conduit)
{
	int err = 0;

	while (!err &&
	       conduit->posted_count < (conduit->multi_receive ? MULTI_POSTED : SINGLE_POSTED)) {
		struct buffer *buffer = next_receive(conduit);

		err = buffer ? post_receive(conduit, buffer) :
			       fail(-ENOMEM, "cannot allocate and register receive buffers");
	}
	return err;
}

static void drain_receive_buffer(struct ofi_conduit *conduit, struct buffer *buffer)
{
	conduit->posted_count -= buffer->posted;
	buffer->posted = false;
	list_append(&conduit->draining, &buffer->node);
}

static void receive_completed(struct ofi_conduit *conduit, struct buffer *buffer,
			      const struct fi_cq_data_entry *entry, int err)
{
	size_t offset = conduit->multi_receive ? (uintptr_t)entry->buf - (uintptr_t)buffer->data :
						 0;

	if (err) {
		conduit->base.info.dropped++;
	} else if (entry->len && range_within(offset, entry->len, receive_size(conduit))) {
		net_received(&conduit->base, buffer->data + offset, entry->len);
		buffer->filled += entry->len;
		buffer->end = max_u64(buffer->end, offset + entry->len);
	}
	/*
	 * Buffers are used in turn, so the earlier ones are full, whatever has been said of them.
	 */
	while (conduit->packs_tightly && buffer->posted && conduit->posted.next != &buffer->node)
		drain_receive_buffer(conduit, buffer_of(conduit->posted.next));
	buffer->released |= !conduit->multi_receive || (entry->flags & FI_MULTI_RECV);
	if (!buffer->released)
		return;
	drain_receive_buffer(conduit, buffer);
	if (!conduit->packs_tightly || buffer->filled == buffer->end)
		list_append(&conduit->unposted, &buffer->node);
}

static void frame_completed(struct ofi_conduit *conduit, const struct fi_cq_data_entry *entry,
			    int err)
{
	struct buffer *buffer = entry->op_context;

	if (buffer->receives) {
		receive_completed(conduit, buffer, entry, err);
		return;
	}
	free(buffer->block);
	buffer->block = NULL;
	/* At the front, since it is the likeliest to be cached. */
	list_remove(&buffer->node);
	list_append(conduit->idle_sends.next, &buffer->node);
	if (!buffer->to) {
		av_entry_put(conduit, buffer->orphan);
		return;
	}
	buffer->to->sends--;
	if (err)
		net_send_failed(buffer->to);
}

int frames_poll(struct ofi_conduit *conduit)
{
	int count = port_poll(conduit, &conduit->main, frame_completed);

	replenish_receives(conduit);
	return count;
}

static void copy_parts(char *to, const struct iovec parts[2])
{
	copy_bytes(to, parts[0].iov_base, parts[0].iov_len);
	if (parts[1].iov_len)
		copy_bytes(to + parts[0].iov_len, parts[1].iov_base, parts[1].iov_len);
}

static int send_completed(ssize_t result)
{
	return result == -FI_EAGAIN ? -EAGAIN : libfabric_check(result, "sending");
}

static struct buffer *next_send(struct ofi_conduit *conduit, const struct port_address *to)
{
	struct buffer *buffer;

	if (to->sends >= PEER_SENDS_MAX)
		return NULL;
	if (!list_empty(&conduit->idle_sends))
		return buffer_of(conduit->idle_sends.next);
	buffer = conduit->send_count < SENDS_MAX ? buffer_create(conduit, FRAME_MAX, false) : NULL;
	if (buffer) {
		conduit->send_count++;
		list_append(&conduit->idle_sends, &buffer->node);
	}
	return buffer;
}

static void mark_send_busy(struct ofi_conduit *conduit, struct buffer *buffer,
			   struct port_address *to)
{
	buffer->to = to;
	to->sends++;
	list_append(&conduit->busy_sends, &buffer->node);
}

int frames_send(struct memtug_conduit *base, struct port_address *to, const struct iovec parts[2])
{
	guard_private_sockets();
	struct ofi_conduit *conduit = ofi_conduit(base);
	size_t length = parts[0].iov_len + parts[1].iov_len;
	struct buffer *buffer;
	int err;

	if (length <= min_u64(INJECT_MAX, conduit->info->tx_attr->inject_size)) {
		char bytes[INJECT_MAX];

		copy_parts(bytes, parts);
		return send_completed(fi_inject(conduit->main.ep, bytes, length, to->handle));
	}
	buffer = next_send(conduit, to);
	if (!buffer)
		return -EAGAIN;
	copy_parts(buffer->data, parts);
	err = send_completed(fi_send(conduit->main.ep, buffer->data, length, buffer_desc(buffer),
				     to->handle, buffer));
	if (!err)
		mark_send_busy(conduit, buffer, to);
	return err;
}

int frames_send_in_place(struct memtug_conduit *base, struct port_address *to,
			 const struct iovec parts[2], void *block)
{
	guard_private_sockets();
	struct ofi_conduit *conduit = ofi_conduit(base);
	struct buffer *buffer = next_send(conduit, to);
	struct iovec iov[2] = { parts[0], parts[1] };
	void *desc[2] = { NULL, NULL };
	int err;

	if (!buffer)
		return -EAGAIN;
	iov[0].iov_base = memcpy(buffer->data, parts[0].iov_base, parts[0].iov_len);
	err = send_completed(fi_sendv(conduit->main.ep, iov, desc, 2, to->handle, buffer));
	if (err)
		return err;
	buffer->block = block;
	mark_send_busy(conduit, buffer, to);
	return 0;
}

void frames_disown(struct ofi_conduit *conduit, const struct port_address *to)
{
	list_for_each(node, &conduit->busy_sends) {
		struct buffer *buffer = buffer_of(node);

		if (buffer->to != to)
			continue;
		buffer->to = NULL;
		buffer->orphan = av_entry_get(to->entry);
	}
}

int frames_open(struct ofi_conduit *conduit)
{
	conduit->packs_tightly = conduit->multi_receive &&
				 transport_uses(conduit->transport, "ofi_rxm+tcp+net");
	return replenish_receives(conduit);
}

static void visit_buffers(struct ofi_conduit *conduit, void (*visit)(struct buffer *buffer))
{
	struct list *lists[] = { &conduit->posted, &conduit->draining, &conduit->unposted,
				 &conduit->idle_sends, &conduit->busy_sends };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		list_for_each(node, lists[i])
			visit(buffer_of(node));
}

static void buffer_deregister(struct buffer *buffer)
{
	libfabric_close(buffer->mr);
}

static void buffer_destroy(struct buffer *buffer)
{
	list_remove(&buffer->node);
	buffer_deregister(buffer);
	free(buffer->block);
	free(buffer);
}

void frames_deregister(struct ofi_conduit *conduit)
{
	visit_buffers(conduit, buffer_deregister);
}

void frames_close(struct ofi_conduit *conduit)
{
	visit_buffers(conduit, buffer_destroy);
}
