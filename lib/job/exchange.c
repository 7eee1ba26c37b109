// SPDX-License-Identifier: BSD-2-Clause
/*
 * Joining through an allgather: the program's own, PMIx's, or one made of meetings.
 *
 * The ranks exchange cards, which show whether the job spans nodes. If so they open conduits, which
 * lengthens their addresses, and exchange cards again. Then they exchange addresses.
 *
 * An allgather waits for every rank. So all decide alike from the cards whether to go on, and a rank
 * that has failed says so on its next card instead of staying away.
 */
#include <stdio.h>
#include <stdlib.h>

#include "core/endpoint.h"
#include "job/join.h"
#include "util/system.h"

#define CARD_FORMAT 1

/* Its size and its first member are the same in every format. */
struct card {
	uint32_t format;
	int32_t error;
	int32_t rank;
	int32_t ranks;
	uint32_t length; /* of the address */
	uint32_t reserved;
	uint64_t id; /* of the endpoint */
	uint64_t node;
	uint64_t key[2]; /* rank 0's becomes the job's */
	char reason[136]; /* for @error */
};

_Static_assert(sizeof(struct card) == 192, "a card has no padding");

struct exchange {
	struct memtug_job *job;
	memtug_allgather_fn allgather;
	void *arg;
	struct card *cards;
	char *addresses;
	char address[MEMTUG_ADDRESS_MAX];
};

static int fill_card(struct exchange *exchange, struct card *card)
{
	struct memtug_endpoint *endpoint = exchange->job->endpoint;
	int length = memtug_endpoint_address(endpoint, exchange->address, MEMTUG_ADDRESS_MAX);

	if (length < 0)
		return length;
	card->length = length;
	card->id = endpoint->host.address.id;
	card->node = endpoint->host.contact.node;
	return card->rank ? 0 : random_fill(card->key, sizeof(card->key));
}

static int check_card(const struct card *card, int rank, int ranks)
{
	if (card->format != CARD_FORMAT)
		return fail(
			-EPROTONOSUPPORT,
			"rank %d's block is not of format %u: the allgather or its library differs",
			rank, CARD_FORMAT);
	if (card->rank != rank || card->ranks != ranks)
		return fail(-EINVAL, "block %d of %d came from a process that is rank %d of %d",
			    rank, ranks, card->rank, card->ranks);
	if (card->error < 0)
		return fail(card->error, "rank %d failed to start: %.*s", rank,
			    (int)sizeof(card->reason), card->reason);
	if (!card->length || card->length > MEMTUG_ADDRESS_MAX)
		return fail(-EPROTO, "rank %d's address has %u bytes", rank, card->length);
	return 0;
}

/* @err is how this rank has fared so far. */
static int exchange_cards(struct exchange *exchange, int err)
{
	const struct memtug_job *job = exchange->job;
	struct card card = { .format = CARD_FORMAT, .rank = job->rank, .ranks = job->ranks };
	char reason[ERROR_TEXT_MAX];

	card.error = err ? err : fill_card(exchange, &card);
	if (card.error) {
		snprintf(reason, sizeof(reason), "%s", memtug_last_error());
		memcpy(card.reason, reason, strnlen(reason, sizeof(card.reason)));
	}
	err = exchange->allgather(&card, exchange->cards, sizeof(card), exchange->arg);
	if (card.error)
		return fail(card.error, "%s", reason);
	for (int rank = 0; !err && rank < job->ranks; rank++)
		err = check_card(&exchange->cards[rank], rank, job->ranks);
	return err;
}

/* The lowest rank that is not on rank 0's node, or 0. */
static int first_elsewhere(const struct exchange *exchange)
{
	for (int rank = 1; rank < exchange->job->ranks; rank++)
		if (exchange->cards[rank].node != exchange->cards[0].node)
			return rank;
	return 0;
}

static int rkey_other_nodes(const struct exchange *exchange, const uint64_t key[2])
{
	struct memtug_endpoint *endpoint = exchange->job->endpoint;
	struct memtug_conduit *conduit;
	int err = memtug_endpoint_set_job_key(endpoint, key, 2 * sizeof(*key));

	if (!err && memtug_endpoint_conduit(endpoint, 0, &conduit))
		err = memtug_conduit_open(endpoint, NULL, NULL);
	if (err)
		return fail(-ENETUNREACH, "ranks 0 and %d are on different nodes: %s",
			    first_elsewhere(exchange), memtug_last_error());
	return 0;
}

static int span_nodes(struct exchange *exchange)
{
	uint64_t *node = (uint64_t *)exchange->addresses; /* which has no other use yet */
	struct memtug_job *job = exchange->job;
	int err;

	for (int rank = 0; rank < job->ranks; rank++)
		node[rank] = exchange->cards[rank].node;
	err = nodes_init(&job->nodes, node, job->ranks);
	if (!err)
		err = rkey_other_nodes(exchange, exchange->cards[0].key);
	return exchange_cards(exchange, err);
}

static int exchange_addresses(const struct exchange *exchange, struct roster_writer *writer)
{
	const struct card *cards = exchange->cards;
	int ranks = exchange->job->ranks;
	size_t longest = 0;
	int err;

	for (int rank = 0; rank < ranks; rank++)
		longest = max_u64(longest, cards[rank].length);
	err = exchange->allgather(exchange->address, exchange->addresses, longest, exchange->arg);
	for (int rank = 0; !err && rank < ranks; rank++)
		err = roster_add(writer, rank, cards[rank].id, exchange->addresses + rank * longest,
				 cards[rank].length);
	roster_close(writer, err);
	return err;
}

int exchange_join(struct memtug_job *job, memtug_allgather_fn allgather, void *arg, int err)
{
	struct exchange exchange = { .job = job, .allgather = allgather, .arg = arg };
	struct roster_writer writer = { 0 };

	exchange.cards = calloc(job->ranks, sizeof(struct card));
	if (!exchange.cards)
		return fail(-ENOMEM, "no memory to join a job of %d ranks", job->ranks);
	exchange.addresses = calloc(job->ranks, MEMTUG_ADDRESS_MAX);
	if (!err && !exchange.addresses)
		err = fail(-ENOMEM, "no memory for the addresses of %d ranks", job->ranks);
	if (!err)
		err = roster_create(&writer, &job->roster, job->ranks);
	err = exchange_cards(&exchange, err);
	if (!err && first_elsewhere(&exchange))
		err = span_nodes(&exchange);
	if (!err)
		err = exchange_addresses(&exchange, &writer);
	roster_writer_destroy(&writer);
	free(exchange.addresses);
	free(exchange.cards);
	return err;
}
