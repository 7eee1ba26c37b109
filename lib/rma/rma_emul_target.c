// SPDX-License-Identifier: BSD-2-Clause
/*
 * The copy path, on the side that owns the region.
 *
 * The region is looked up afresh for each record, since it may be deregistered between two.
 */
#include "rma/rma_emul.h"
#include "msg/am_send.h"
#include "mem/atomic.h"

enum rx_status relay_owe(struct memtug_peer *peer, const struct answer *answer)
{
	struct relay *relay = peer->relay;

	if (relay->answers_due - relay->answers_sent == ASKS_MAX)
		return RX_CORRUPT;
	relay->answers[relay->answers_due++ % ASKS_MAX] = *answer;
	peer_schedule_send(peer);
	return RX_DONE;
}

enum rx_status relay_take_get(struct memtug_peer *peer, const struct ring_record *record)
{
	struct answer answer = { 0 };
	char *source;

	if (!read_once(&answer.get, sizeof(answer.get), record->data, record->length) ||
	    !answer.get.length)
		return RX_CORRUPT;
	if (!relay_of(peer))
		return RX_RETRY;
	bulk_end_grant(&peer->relay->bulk);
	answer.grant = peer->link.remote && record->id == GET_GRANT;
	if (record->id == GET_CHECK) {
		answer.status = registry_resolve(&peer->endpoint->registry, &answer.get.ref,
						 answer.get.length, MEMTUG_ACCESS_READ, &source);
		answer.get.length = 0;
	}
	return relay_owe(peer, &answer);
}

enum rx_status relay_take_put(struct memtug_peer *peer, const struct ring_record *record)
{
	struct relay *relay = relay_of(peer);
	struct answer answer = { 0 };
	struct region_ref ref;
	uint64_t length;
	char *target;

	if (!read_once(&ref, sizeof(ref), record->data, record->length))
		return RX_CORRUPT;
	if (!relay)
		return RX_RETRY;
	length = record->length - sizeof(ref);
	if (!relay->put_status)
		relay->put_status = registry_resolve(&peer->endpoint->registry, &ref, length,
						     MEMTUG_ACCESS_WRITE, &target);
	if (!relay->put_status)
		memcpy(target, (const char *)record->data + sizeof(ref), length);
	if (record->id != PUT_LAST)
		return RX_DONE;
	answer.status = relay->put_status;
	relay->last_put_status = relay->put_status;
	relay->put_status = 0;
	return relay_owe(peer, &answer);
}

static int resolve_word(struct memtug_peer *peer, const struct atomic_record *atomic, uint8_t id,
			char **word)
{
	const struct registry *registry = &peer->endpoint->registry;
	int err = id & ATOMIC_AFTER_PUT ? peer->relay->last_put_status : 0;

	if (!err && (id & ATOMIC_FETCH))
		err = registry_resolve(registry, &atomic->ref, atomic->width, MEMTUG_ACCESS_READ,
				       word);
	if (err)
		return err;
	return registry_resolve(registry, &atomic->ref, atomic->width, MEMTUG_ACCESS_WRITE, word);
}

enum rx_status relay_take_atomic(struct memtug_peer *peer, const struct ring_record *record)
{
	struct answer answer = { 0 };
	struct atomic_record atomic;
	struct memtug_update update;
	char *word;

	if (!read_once(&atomic, sizeof(atomic), record->data, record->length))
		return RX_CORRUPT;
	if (!relay_of(peer))
		return RX_RETRY;
	answer.status = resolve_word(peer, &atomic, record->id, &word);
	if (answer.status)
		return relay_owe(peer, &answer);
	update = (struct memtug_update){ 0, atomic.operand, atomic.compare, atomic.op,
					 atomic.width };
	if (!word_update_valid(&update, (uintptr_t)word))
		return RX_CORRUPT;
	word_update(word, &update, &answer.fetched);
	answer.width = record->id & ATOMIC_FETCH ? update.width : 0;
	return relay_owe(peer, &answer);
}

/* Sends one record of data, or finds out that a status is due. Returns false if there is no room. */
static bool send_data(struct memtug_peer *peer, struct answer *answer, int64_t *budget)
{
	uint64_t length = answer->get.length;
	char *source;
	void *room;

	answer->status = registry_resolve(&peer->endpoint->registry, &answer->get.ref, length,
					  MEMTUG_ACCESS_READ, &source);
	if (answer->status) {
		answer->get.length = 0;
		return true;
	}
	room = fifo_reserve_part(&peer->link, &length);
	if (!room)
		return false;
	send_copy(peer, room, source, length);
	fifo_commit(&peer->link, RECORD_DATA, 0, length);
	budget_spend(budget, length);
	answer->get.ref.offset += length;
	answer->get.length -= length;
	if (!answer->get.length)
		peer->relay->answers_sent++;
	return true;
}

static bool send_result(struct memtug_peer *peer, const struct answer *answer, int64_t *budget)
{
	if (answer->width ?
		    !peer_send_control(peer, RECORD_DATA, 0, &answer->fetched, answer->width) :
		    !peer_send_control(peer, RECORD_STATUS, 0, &answer->status,
				       sizeof(answer->status)))
		return false;
	budget_spend(budget, sizeof(answer->status));
	peer->relay->answers_sent++;
	return true;
}

static bool send_some(struct memtug_peer *peer, struct answer *answer, int64_t *budget)
{
	if (!answer->get.length)
		return send_result(peer, answer, budget);
	if (!answer->grant)
		return send_data(peer, answer, budget);
	if (!bulk_send_grant(peer, answer))
		return false;
	budget_spend(budget, 0);
	return true;
}

bool relay_answer(struct memtug_peer *peer, int64_t *budget)
{
	struct relay *relay = peer->relay;

	while (relay && relay->answers_sent != relay->answers_due) {
		struct answer *answer = &relay->answers[relay->answers_sent % ASKS_MAX];

		/* The end of its read brings us back. */
		if (answer == relay->bulk.put_answer)
			break;
		if (*budget <= 0 || !send_some(peer, answer, budget))
			return false;
	}
	return true;
}
