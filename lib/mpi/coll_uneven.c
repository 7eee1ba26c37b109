// SPDX-License-Identifier: BSD-2-Clause
/*
 * The collectives that move blocks of different lengths.
 *
 * memtug's own forms of these take a round more, to survey the lengths, and that would lose to the
 * MPI if blocks are short. So those are padded, and go as an even collective.
 *
 * In an allgatherv every rank knows the longest block. In a scatterv or an alltoallv it does not, so
 * each block travels in a slot of a size that suited the last call, behind a header. If a block was
 * too long for that, all learn so from the headers, and either repeat with larger slots or go on as
 * a long call. A gatherv has no such way back to its senders, who must not wait, so it is the MPI's.
 */
#include "mpi/coll_buffer.h"

#define SLOT_MIN 32 /* shares the cache line of memtug's flag */
#define SPARSE_RANKS 8 /* among more, slots for mostly empty blocks lose to the MPI's messages */
#define PASSES \
	63 /* after the headers have sent a call to the MPI, so many more go straight there */

struct slot_header {
	uint32_t length; /* of this block */
	uint16_t longest; /* of the sender's blocks, or UINT16_MAX */
	uint8_t filled; /* among many ranks, the per cent of those that are not empty */
	bool direct; /* the sender could take part in a long call */
};

struct uneven {
	const struct coll_blocks *blocks; /* null if there is just one, or none */
	struct coll_buffer buffer; /* that one; or the span from the lowest block to the highest */
	int64_t first; /* the element at which that span starts */
	uint64_t longest;
	int filled;
	bool may_overlap; /* a block lies within the span of those before it */
};

struct exchange {
	enum memtug_collective_kind kind;
	int root;
	bool sends;
	bool in_place;
	struct uneven out, in;
};

/* Member by member, since clearing a whole exchange would take a fifth of a short call's time. */
static void uneven_clear(struct uneven *side)
{
	side->blocks = NULL;
	side->buffer = BUFFER_UNUSED;
	side->longest = 0;
	side->may_overlap = false;
	side->filled = 0;
}

static void exchange_init(struct exchange *exchange, enum memtug_collective_kind kind, int root,
			  bool sends)
{
	exchange->kind = kind;
	exchange->root = root;
	exchange->sends = sends;
}

static int uneven_describe(struct mpi_coll *coll, struct uneven *side,
			   const struct coll_blocks *blocks)
{
	int64_t first = INT64_MAX, end = INT64_MIN, longest = 0;
	int err;

	if (!blocks->counts || !blocks->offsets)
		return COLL_PASS;
	side->blocks = blocks;
	side->may_overlap = false;
	side->filled = 0;
	for (int rank = 0; rank < coll->size; rank++) {
		int64_t count = blocks_count(blocks, rank), offset = blocks_offset(blocks, rank);

		if (count < 0)
			return COLL_PASS;
		if (!count)
			continue;
		side->filled++;
		side->may_overlap |= offset < end && offset + count > first;
		longest = count > longest ? count : longest;
		first = offset < first ? offset : first;
		end = offset + count > end ? offset + count : end;
	}
	side->first = longest ? first : 0;
	err = buffer_describe(coll, &side->buffer, blocks->base, longest ? end - first : 0,
			      blocks->type);
	side->buffer = buffer_part(&side->buffer, side->first, side->buffer.count);
	side->longest = longest * side->buffer.type.size;
	return err;
}

static force_inline struct coll_buffer uneven_block(const struct uneven *side, int rank)
{
	if (!side->blocks)
		return side->buffer;
	return buffer_part(&side->buffer, blocks_offset(side->blocks, rank) - side->first,
			   blocks_count(side->blocks, rank));
}

/* How many bytes go to, or come from, the other ranks. */
static uint64_t uneven_others(const struct mpi_coll *coll, const struct uneven *side)
{
	uint64_t bytes = 0;

	for (int rank = 0; rank < coll->size; rank++)
		bytes += rank == coll->rank ? 0 : uneven_block(side, rank).length;
	return bytes;
}

/* Fills in @lengths, and the offsets that follow them, for memtug's own call. */
static void uneven_list(const struct mpi_coll *coll, const struct uneven *side, uint64_t *lengths)
{
	for (int rank = 0; rank < coll->size; rank++) {
		struct coll_buffer block = uneven_block(side, rank);

		lengths[rank] = block.length;
		lengths[coll->size + rank] = (uintptr_t)block.base - (uintptr_t)side->buffer.base;
	}
}

static bool exchange_is_direct(const struct exchange *exchange)
{
	const struct coll_buffer *out = &exchange->out.buffer, *in = &exchange->in.buffer;

	/* Received blocks must not overlap, but an MPI lets them, and memtug does not. */
	return out->type.dense && in->type.dense && !exchange->in.may_overlap &&
	       exchange->out.longest <= UINT32_MAX &&
	       (exchange->in_place || !out->length ||
		!range_meets((struct range){ buffer_data(out), out->length }, buffer_data(in),
			     in->length));
}

/* Describes the side that has one block, which is this rank's own of @many if it is in place. */
static int single_describe(struct mpi_coll *coll, struct exchange *exchange, struct uneven *single,
			   const struct uneven *many, const void *base, int64_t count,
			   MPI_Datatype type)
{
	int err;

	uneven_clear(single);
	exchange->in_place = many->blocks && base == MPI_IN_PLACE;
	if (exchange->in_place) {
		single->buffer = uneven_block(many, coll->rank);
		return 0;
	}
	err = buffer_describe(coll, &single->buffer, base, count, type);
	if (err || !many->blocks || !buffer_aliases(single->buffer, uneven_block(many, coll->rank)))
		return err;
	exchange->in_place = true;
	return host_refuses_alias(exchange->kind, count) ? COLL_PASS : 0;
}

static int allgatherv_padded(struct mpi_coll *coll, const struct exchange *exchange)
{
	uint64_t slot = exchange->in.longest;
	int err = buffer_pack(coll, exchange->out.buffer, coll->scratch[0]);

	err = err   ?:
		      coll_done(coll, MEMTUG_ALLGATHERV, exchange->out.buffer.length,
				memtug_allgather(coll->group, coll->scratch[0], coll->scratch[1],
						 slot));
	for (int rank = 0; !err && rank < coll->size; rank++) {
		struct coll_buffer block = uneven_block(&exchange->in, rank);

		err = buffer_unpack(coll, block, coll->scratch[1] + rank * slot, block.length);
	}
	return err;
}

__attribute__((__flatten__)) int coll_allgatherv(struct mpi_coll *coll, const void *send,
						 int64_t count, MPI_Datatype type,
						 const struct coll_blocks *receive)
{
	struct exchange exchange;
	const struct coll_buffer *out = &exchange.out.buffer;
	const struct uneven *in = &exchange.in;
	int err;

	exchange_init(&exchange, MEMTUG_ALLGATHERV, 0, true);
	err = uneven_describe(coll, &exchange.in, receive) ?:
		      single_describe(coll, &exchange, &exchange.out, in, send, count, type);
	if (err || !in->longest || !coll_ready(coll, MEMTUG_ALLGATHERV, in->longest, false))
		return err ?: COLL_PASS;
	if (out->length > uneven_block(in, coll->rank).length)
		return host_error(coll, MPI_ERR_TRUNCATE);
	if (in->longest <= SHORT_BLOCK)
		return allgatherv_padded(coll, &exchange);
	uneven_list(coll, in, coll->lengths);
	return coll_vote_tuned(coll, MEMTUG_ALLGATHERV, exchange_is_direct(&exchange) && out->length == coll->lengths[coll->rank], uneven_others(coll, in)) ?:
		       coll_done(coll, MEMTUG_ALLGATHERV, out->length,
				 memtug_allgatherv(coll->group, buffer_data(out), out->length,
						   buffer_data(&in->buffer), coll->lengths,
						   coll->lengths + coll->size));
}

static struct slot_header *slot_at(char *scratch, uint64_t slot, int index)
{
	return (struct slot_header *)(scratch + index * slot);
}

static int exchange_slots(struct mpi_coll *coll, const struct exchange *exchange, uint64_t slot)
{
	struct slot_header header = {
		.longest = min_u64(exchange->out.longest, UINT16_MAX),
		.filled = coll->size > SPARSE_RANKS ? exchange->out.filled * 100 / coll->size : 100,
		.direct = exchange_is_direct(exchange),
	};
	bool fits = exchange->out.longest + sizeof(header) <= slot;
	char *out = coll->scratch[0], *in = coll->scratch[1];

	for (int rank = 0; exchange->sends && rank < coll->size; rank++) {
		struct coll_buffer block = uneven_block(&exchange->out, rank);
		int err = fits ? buffer_pack(coll, block, slot_at(out, slot, rank) + 1) : 0;

		if (err)
			return err;
		header.length = block.length;
		*slot_at(out, slot, rank) = header;
	}
	if (exchange->kind == MEMTUG_SCATTERV)
		return coll_status(coll,
				   memtug_scatter(coll->group, out, in, slot, exchange->root));
	return coll_status(coll, memtug_alltoall(coll->group, out, in, slot));
}

static int exchange_senders(const struct mpi_coll *coll, const struct exchange *exchange)
{
	return exchange->kind == MEMTUG_SCATTERV ? 1 : coll->size;
}

/* What the headers say together, which is the same on every rank. */
static struct slot_header sum_headers(struct mpi_coll *coll, int senders, uint64_t slot)
{
	struct slot_header sum = { .direct = true };
	int filled = 0;

	for (int i = 0; i < senders; i++) {
		const struct slot_header *header = slot_at(coll->scratch[1], slot, i);

		sum.longest = max_u64(sum.longest, header->longest);
		sum.direct &= header->direct;
		filled += header->filled;
	}
	sum.filled = senders > 1 ? filled / senders : filled;
	return sum;
}

static int unpack_slots(struct mpi_coll *coll, const struct exchange *exchange, uint64_t slot)
{
	int err = coll_done(coll, exchange->kind, exchange->in.buffer.length, 0);

	/* A scatter in place has only a send buffer, which may be read-only. */
	if (exchange->in_place && exchange->kind == MEMTUG_SCATTERV)
		return 0;
	for (int i = 0; !err && i < exchange_senders(coll, exchange); i++) {
		const struct slot_header *header = slot_at(coll->scratch[1], slot, i);

		err = buffer_unpack(coll, uneven_block(&exchange->in, i), header + 1,
				    header->length);
	}
	return err;
}

/* As for a message, a block may be shorter than its receiver expects. The headers have said. */
static noinline int exchange_long(struct mpi_coll *coll, const struct exchange *exchange,
				  uint64_t slot)
{
	uint64_t *sent = coll->lengths, *received = sent + 2 * (size_t)coll->size;
	char *out = buffer_data(&exchange->out.buffer), *in = buffer_data(&exchange->in.buffer);
	int err;

	uneven_list(coll, &exchange->out, sent);
	uneven_list(coll, &exchange->in, received);
	for (int i = 0; i < exchange_senders(coll, exchange); i++)
		received[i] = min_u64(received[i], slot_at(coll->scratch[1], slot, i)->length);
	if (exchange->kind == MEMTUG_SCATTERV)
		err = memtug_scatterv(coll->group, out, sent, sent + coll->size, in, *received,
				      exchange->root);
	else
		err = memtug_alltoallv(coll->group, out, sent, sent + coll->size, in, received,
				       received + coll->size);
	return coll_done(coll, exchange->kind, exchange->in.buffer.length, err);
}

static uint32_t slot_for(uint64_t length)
{
	uint64_t needed = length + sizeof(struct slot_header);

	return needed <= SLOT_MIN ? SLOT_MIN : align_up(needed + needed / 8, CACHE_LINE);
}

static int exchange_run(struct mpi_coll *coll, const struct exchange *exchange)
{
	uint32_t *next_slot = &coll->slot[exchange->kind == MEMTUG_SCATTERV];
	uint32_t *passes = &coll->passes[exchange->kind == MEMTUG_SCATTERV];
	uint64_t slot = *next_slot ?: SLOT_MIN, wanted;
	struct slot_header sum;
	int err;

	if (!coll_ready(coll, exchange->kind, 0, false))
		return COLL_PASS;
	if (*passes) {
		--*passes;
		return coll_pass(exchange->kind, "a recent call was sparse or not contiguous", 0);
	}
	err = exchange_slots(coll, exchange, slot);
	if (err)
		return err;
	sum = sum_headers(coll, exchange_senders(coll, exchange), slot);
	wanted = slot_for(sum.longest);
	if (sum.filled < 50)
		*passes = PASSES;
	if (sum.longest + sizeof(sum) <= slot) {
		*next_slot = wanted <= slot / 4 || slot <= 2 * SLOT_MIN ? wanted : slot;
		return unpack_slots(coll, exchange, slot);
	}
	*next_slot = wanted * coll->size <= coll->scratch_size && wanted <= 2 * SHORT_BLOCK ?
			     wanted :
			     0;
	if (*passes)
		return coll_pass(exchange->kind, "most blocks are empty", 0);
	if (*next_slot)
		return exchange_slots(coll, exchange, wanted) ?:
								unpack_slots(coll, exchange, wanted);
	if (!sum.direct) {
		*passes = PASSES;
		return coll_pass(exchange->kind, WHY_ODD_TYPE, 0);
	}
	/* A scatter's headers have told only of the root. */
	if (exchange->kind == MEMTUG_SCATTERV || sum.longest == UINT16_MAX)
		err = coll_vote_tuned(coll, exchange->kind, exchange_is_direct(exchange),
				      uneven_others(coll, exchange->sends ? &exchange->out :
									    &exchange->in));
	return err ?: exchange_long(coll, exchange, slot);
}

__attribute__((__flatten__)) int coll_scatterv(struct mpi_coll *coll,
					       const struct coll_blocks *send, void *receive,
					       int64_t count, MPI_Datatype type, int root)
{
	struct exchange exchange;
	int err = root < 0 || root >= coll->size ? COLL_PASS : 0;

	exchange_init(&exchange, MEMTUG_SCATTERV, root, coll->rank == root);
	uneven_clear(&exchange.out);
	if (exchange.sends)
		err = uneven_describe(coll, &exchange.out, send);
	return err ?:
		       single_describe(coll, &exchange, &exchange.in, &exchange.out, receive, count, type) ?:
		       exchange_run(coll, &exchange);
}

__attribute__((__flatten__)) int coll_alltoallv(struct mpi_coll *coll,
						const struct coll_blocks *send,
						const struct coll_blocks *receive)
{
	struct exchange exchange;
	int err = uneven_describe(coll, &exchange.in, receive);

	exchange_init(&exchange, MEMTUG_ALLTOALLV, 0, true);
	exchange.in_place = send->base == MPI_IN_PLACE;
	if (err || (send->base == receive->base && send->counts == receive->counts &&
		    send->type == receive->type && host_refuses_alias(MEMTUG_ALLTOALLV, 1)))
		return err ?: COLL_PASS;
	if (exchange.in_place)
		exchange.out = exchange.in;
	else
		err = uneven_describe(coll, &exchange.out, send);
	return err ?: exchange_run(coll, &exchange);
}
