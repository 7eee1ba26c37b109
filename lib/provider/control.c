// SPDX-License-Identifier: BSD-2-Clause
/*
 * What providers say to each other, in active messages.
 *
 * libfabric's keys have 64 bits and memtug's many more, so the first access to a region asks its
 * owner for the real one. Every question gets one answer, in order, and so neither needs an id.
 */
#include "access.h"
#include "control.h"
#include "mr.h"

enum control_id {
	CONTROL_PING, /* empty, and answered with a status of 0 */
	CONTROL_WHICH_KEY, /* libfabric's key */
	CONTROL_ANSWER, /* struct answer, cut short after the key */
	CONTROL_NOTICE, /* struct notice */
};

struct answer {
	int64_t status;
	char key[MEMTUG_KEY_MAX];
};

struct notice {
	uint64_t length;
	uint64_t data;
};

struct letter {
	struct operation *operation;
	char data[];
};

static void letter_sent(int status, void *arg)
{
	struct letter *letter = arg;

	if (letter->operation)
		operation_end_part(status, letter->operation);
	free(letter);
}

/* If the message has to queue, it is a part of @operation, which may be null. */
static int say(struct memtug_peer *peer, enum control_id id, const void *data, size_t length,
	       struct operation *operation)
{
	struct memtug_op op = { .size = sizeof(op), .done = letter_sent };
	int err = memtug_am_try_send(peer, id, data, length);
	struct letter *letter;

	if (err != -EAGAIN)
		return err;
	letter = malloc(sizeof(*letter) + length);
	if (!letter)
		return -FI_ENOMEM;
	letter->operation = operation;
	memcpy(letter->data, data, length);
	op.arg = letter;
	err = memtug_am_send(peer, id, letter->data, length, &op, NULL);
	if (err)
		free(letter);
	else if (operation)
		operation->parts++;
	return err;
}

int control_ask(struct contact *contact, struct operation *operation)
{
	const uint64_t *key = &operation->access.key;
	int err;

	if (operation->transfer == TRANSFER_SEND)
		err = say(contact->peer, CONTROL_PING, "", 0, NULL);
	else
		err = say(contact->peer, CONTROL_WHICH_KEY, key, sizeof(*key), NULL);
	if (!err)
		TAILQ_INSERT_TAIL(&contact->askers, operation, link);
	return err;
}

static void reply(struct memtug_peer *peer, const struct answer *answer, size_t key_length)
{
	int err = say(peer, CONTROL_ANSWER, answer, offsetof(struct answer, key) + key_length,
		      NULL);

	if (err)
		FI_WARN(&provider, FI_LOG_EP_DATA, "cannot answer a peer: %s\n", fi_strerror(-err));
}

static void on_ping(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	reply(peer, &(struct answer){ 0 }, 0);
}

static void on_which_key(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct answer answer = { 0 };
	int result = -EPROTO;
	uint64_t key;

	if (length == sizeof(key)) {
		memcpy(&key, data, sizeof(key));
		result = mr_expose(arg, key, answer.key, sizeof(answer.key));
	}
	answer.status = result < 0 ? result : 0;
	reply(peer, &answer, result < 0 ? 0 : result);
}

static void resume_oldest(struct contact *contact, int status, const void *key, size_t length)
{
	struct operation *operation = TAILQ_FIRST(&contact->askers);

	TAILQ_REMOVE(&contact->askers, operation, link);
	if (operation->transfer == TRANSFER_SEND)
		operation_end_part(status, operation);
	else
		access_answered(operation, status, key, length);
}

static void on_answer(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct contact *contact = memtug_peer_context(peer);
	const size_t head = offsetof(struct answer, key);
	struct answer answer = { .status = -EPROTO };

	if (!contact || TAILQ_EMPTY(&contact->askers))
		return;
	if (length >= head && length <= sizeof(answer))
		memcpy(&answer, data, length);
	if (answer.status > 0 || answer.status < -INT16_MAX)
		answer.status = -EPROTO;
	resume_oldest(contact, (int)answer.status, answer.key, answer.status ? 0 : length - head);
}

void control_give_up(struct contact *contact, int status)
{
	while (!TAILQ_EMPTY(&contact->askers))
		resume_oldest(contact, status, NULL, 0);
}

static void on_failure(struct memtug_peer *peer, int status, void *arg)
{
	struct contact *contact = memtug_peer_context(peer);

	/* A peer that closes in good order looks the same as one that dies. */
	if (status != -ECONNRESET)
		log_failure("a peer has failed", status);
	if (contact)
		control_give_up(contact, status);
}

int control_notify(struct operation *operation)
{
	const struct access *access = &operation->access;
	struct notice notice = { access->length, access->data };

	return say(access->contact->peer, CONTROL_NOTICE, &notice, sizeof(notice), operation);
}

static void on_notice(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct endpoint *endpoint = arg;
	struct operation *operation;
	struct notice notice;

	if (length != sizeof(notice))
		return;
	memcpy(&notice, data, sizeof(notice));
	operation = operation_new(endpoint, TRANSFER_WRITE,
				  FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, NULL,
				  FI_COMPLETION);
	if (!operation) {
		FI_WARN(&provider, FI_LOG_CQ, "no memory for the entry of a remote write\n");
		return;
	}
	operation->entry.len = notice.length;
	operation->entry.data = notice.data;
	operation->source = contact_index(peer);
	operation_post(operation, endpoint->rx.cq);
}

int control_init(struct endpoint *endpoint)
{
	static const memtug_handler_fn handlers[] = {
		[CONTROL_PING] = on_ping,
		[CONTROL_WHICH_KEY] = on_which_key,
		[CONTROL_ANSWER] = on_answer,
		[CONTROL_NOTICE] = on_notice,
	};
	int err = memtug_endpoint_set_failure_handler(endpoint->core, on_failure, NULL);

	for (unsigned int id = 0; id < ARRAY_SIZE(handlers) && !err; id++)
		err = memtug_am_set_handler(endpoint->core, id, handlers[id], endpoint);
	return err;
}
