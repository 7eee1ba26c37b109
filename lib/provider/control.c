// SPDX-License-Identifier: BSD-2-Clause
/*
 * The control messages between two providers, sent as active messages.
 *
 * libfabric's keys have 64 bits and memtug's rkeys many more, so the first access to a region
 * requests the rkey from its owner. Every request gets one reply, in order, and so neither needs an
 * id.
 */
#include "rma_common.h"
#include "atomic_exec.h"
#include "control.h"
#include "mr.h"

enum control_id {
	CONTROL_PING, /* empty; the reply has a status of 0 */
	CONTROL_RKEY_REQUEST, /* libfabric's key */
	CONTROL_ATOMIC, /* struct atomic_request */
	CONTROL_REPLY, /* struct control_reply, up to the end of its data */
	CONTROL_CQ_DATA, /* struct control_cq_data */
};

struct control_reply {
	int64_t status;
	char data[ATOMIC_REPLY_MAX]; /* an rkey, or what atomic_serve() gives */
};

struct control_cq_data {
	uint64_t length;
	uint64_t data;
};

struct queued_message {
	struct operation *operation;
	char data[];
};

static void control_send_done(int status, void *arg)
{
	struct queued_message *message = arg;

	if (message->operation)
		operation_end_part(status, message->operation);
	free(message);
}

/* If the message has to queue, it is a part of @operation, which may be null. */
static int control_send(struct memtug_peer *peer, enum control_id id, const void *data,
			size_t length, struct operation *operation)
{
	struct memtug_op op = { .size = sizeof(op), .done = control_send_done };
	int err = memtug_am_try_send(peer, id, data, length);
	struct queued_message *message;

	if (err != -EAGAIN && err != -EMSGSIZE)
		return err;
	message = malloc(sizeof(*message) + length);
	if (!message)
		return -FI_ENOMEM;
	message->operation = operation;
	memcpy(message->data, data, length);
	op.arg = message;
	err = memtug_am_send(peer, id, message->data, length, &op, NULL);
	if (err)
		free(message);
	else if (operation)
		operation->parts++;
	return err;
}

int control_request(struct conn *conn, struct operation *operation)
{
	const uint64_t *key = &operation->rma.key;
	const struct atomic_request *atomic = operation->copy;
	int err;

	if (operation->transfer == TRANSFER_SEND)
		err = control_send(conn->peer, CONTROL_PING, "", 0, NULL);
	else if (operation->entry.flags & FI_ATOMIC)
		err = control_send(conn->peer, CONTROL_ATOMIC, atomic,
				   atomic_request_size(atomic->op, atomic->length), NULL);
	else
		err = control_send(conn->peer, CONTROL_RKEY_REQUEST, key, sizeof(*key), NULL);
	if (!err)
		TAILQ_INSERT_TAIL(&conn->awaiting_reply, operation, link);
	return err;
}

/* @result is the length of the reply's data, or an error. */
static void control_send_reply(struct memtug_peer *peer, struct control_reply *reply, int result)
{
	size_t length = offsetof(struct control_reply, data) + (result < 0 ? 0 : result);
	int err;

	reply->status = result < 0 ? result : 0;
	err = control_send(peer, CONTROL_REPLY, reply, length, NULL);
	if (err)
		FI_WARN(&provider, FI_LOG_EP_DATA, "cannot reply to a peer: %s\n",
			fi_strerror(-err));
}

static void on_ping(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct control_reply reply;

	control_send_reply(peer, &reply, 0);
}

static void on_rkey_request(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct control_reply reply;
	int result = -EPROTO;
	uint64_t key;

	if (length == sizeof(key)) {
		memcpy(&key, data, sizeof(key));
		result = mr_get_rkey(arg, key, reply.data, MEMTUG_KEY_MAX);
	}
	control_send_reply(peer, &reply, result);
}

static void on_atomic(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct control_reply reply;

	control_send_reply(peer, &reply, atomic_serve(arg, data, length, reply.data));
}

static void resume_oldest(struct conn *conn, int status, const void *data, size_t length)
{
	struct operation *operation = TAILQ_FIRST(&conn->awaiting_reply);

	TAILQ_REMOVE(&conn->awaiting_reply, operation, link);
	if (operation->transfer == TRANSFER_SEND)
		operation_end_part(status, operation);
	else if (operation->entry.flags & FI_ATOMIC)
		atomic_take_reply(operation, status, data, length);
	else
		rma_op_rkey_reply(operation, status, data, length);
}

static void on_reply(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct conn *conn = memtug_peer_context(peer);
	const size_t head = offsetof(struct control_reply, data);
	struct control_reply reply;

	if (!conn || TAILQ_EMPTY(&conn->awaiting_reply))
		return;
	reply.status = -EPROTO;
	if (length >= head && length <= sizeof(reply))
		memcpy(&reply, data, length);
	if (reply.status > 0 || reply.status < -INT16_MAX)
		reply.status = -EPROTO;
	resume_oldest(conn, (int)reply.status, reply.data, reply.status ? 0 : length - head);
}

void control_fail_requests(struct conn *conn, int status)
{
	while (!TAILQ_EMPTY(&conn->awaiting_reply))
		resume_oldest(conn, status, NULL, 0);
}

static void on_failure(struct memtug_peer *peer, int status, void *arg)
{
	struct conn *conn = memtug_peer_context(peer);

	/* A peer that closes in good order looks the same as one that dies. */
	if (status != -ECONNRESET)
		log_failure("a peer has failed", status);
	if (conn)
		control_fail_requests(conn, status);
}

int control_send_cq_data(struct operation *operation)
{
	const struct rma_op *rma = &operation->rma;
	struct control_cq_data cq_data = { rma->length, rma->data };

	return control_send(rma->conn->peer, CONTROL_CQ_DATA, &cq_data, sizeof(cq_data), operation);
}

static void on_cq_data(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct endpoint *endpoint = arg;
	struct operation *operation;
	struct control_cq_data cq_data;

	if (length != sizeof(cq_data))
		return;
	memcpy(&cq_data, data, sizeof(cq_data));
	operation = operation_new(endpoint, TRANSFER_WRITE,
				  FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, NULL,
				  FI_COMPLETION);
	if (!operation) {
		FI_WARN(&provider, FI_LOG_CQ, "no memory for the entry of a remote write\n");
		return;
	}
	operation->entry.len = cq_data.length;
	operation->entry.data = cq_data.data;
	operation->source = conn_index(peer);
	operation_post(operation, endpoint->rx.cq);
}

int control_init(struct endpoint *endpoint)
{
	static const memtug_handler_fn handlers[] = {
		[CONTROL_PING] = on_ping,	[CONTROL_RKEY_REQUEST] = on_rkey_request,
		[CONTROL_ATOMIC] = on_atomic,	[CONTROL_REPLY] = on_reply,
		[CONTROL_CQ_DATA] = on_cq_data,
	};
	int err = memtug_endpoint_set_failure_handler(endpoint->core, on_failure, NULL);

	for (unsigned int id = 0; id < ARRAY_SIZE(handlers) && !err; id++)
		err = memtug_am_set_handler(endpoint->core, id, handlers[id], endpoint);
	return err;
}
