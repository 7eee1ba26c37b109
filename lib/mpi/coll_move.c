// SPDX-License-Identifier: BSD-2-Clause
/*
 * The barrier, and the collectives that move blocks of one length.
 *
 * Contiguous buffers go to memtug as they are. In a short call a rank packs any other, and the rest
 * never know. A long call would lose by that, so there the ranks vote, and leave it to the MPI unless
 * all have contiguous buffers.
 */
#include "mpi/coll_buffer.h"

/* MPICH refuses a broadcast that is shorter than a receiver expects. Open MPI delivers it. */
#ifdef MPICH
#define SHORT_BCAST_FAILS true
#else
#define SHORT_BCAST_FAILS false
#endif

/* A broadcast starts with this, in one cache line, so that all go by the root's length. */
struct bcast_header {
	uint64_t length;
	char data[24]; /* if it fits */
};

struct move {
	enum memtug_collective_kind kind;
	int root;
	bool in_place;
	struct coll_buffer out, in;
	int out_blocks, in_blocks; /* 0 if this rank has no use for the buffer */
	uint64_t length; /* of a block, as it is sent */
};

int coll_barrier(struct mpi_coll *coll)
{
	if (!coll_ready(coll, MEMTUG_BARRIER, 0, false))
		return COLL_PASS;
	return coll_done(coll, MEMTUG_BARRIER, 0, memtug_barrier(coll->group));
}

static noinline int bcast_packed(struct mpi_coll *coll, struct coll_buffer buffer, uint64_t length,
				 int root)
{
	char *packed = coll->scratch[0];
	int err = coll->rank == root ? buffer_pack(coll, buffer, packed) : 0;

	err = err   ?:
		      coll_done(coll, MEMTUG_BROADCAST, length,
				memtug_broadcast(coll->group, packed, length, root));
	return err || coll->rank == root ? err : buffer_unpack(coll, buffer, packed, length);
}

static force_inline int bcast_body(struct mpi_coll *coll, const struct coll_buffer *buffer,
				   uint64_t length, int root)
{
	bool direct = buffer->type.dense && length <= buffer->length;
	int err = 0;

	if (length > coll->scratch_size)
		err = coll_vote(coll, MEMTUG_BROADCAST, direct, WHY_ODD_TYPE, length);
	else if (unlikely(!direct))
		return bcast_packed(coll, *buffer, length, root);
	return err   ?:
		       coll_done(coll, MEMTUG_BROADCAST, length,
				 memtug_broadcast(coll->group, buffer_data(buffer), length, root));
}

int coll_bcast(struct mpi_coll *coll, void *base, int64_t count, MPI_Datatype type, int root)
{
	struct bcast_header header = { 0 };
	struct coll_buffer buffer;
	int err = buffer_describe(coll, &buffer, base, count, type);

	if (err || !buffer.length || root < 0 || root >= coll->size ||
	    !coll_ready(coll, MEMTUG_BROADCAST, 0, false))
		return err ?: COLL_PASS;
	header.length = buffer.length;
	if (coll->rank == root && header.length <= sizeof(header.data))
		err = buffer_pack(coll, buffer, header.data);
	err = err   ?:
		      coll_status(coll,
				  memtug_broadcast(coll->group, &header, sizeof(header), root));
	if (err)
		return err;
	if (header.length > sizeof(header.data)) {
		err = bcast_body(coll, &buffer, header.length, root);
	} else {
		coll_done(coll, MEMTUG_BROADCAST, header.length, 0);
		if (coll->rank != root)
			err = buffer_unpack(coll, buffer, header.data, header.length);
	}
	if (SHORT_BCAST_FAILS && !err && header.length < buffer.length)
		return host_error(coll, MPI_ERR_OTHER);
	return err;
}

static force_inline int move_bytes(struct mpi_coll *coll, const struct move *move, const void *out,
				   void *in)
{
	int err;

	if (move->kind == MEMTUG_GATHER)
		err = memtug_gather(coll->group, out, in, move->length, move->root);
	else if (move->kind == MEMTUG_SCATTER)
		err = memtug_scatter(coll->group, out, in, move->length, move->root);
	else if (move->kind == MEMTUG_ALLGATHER)
		err = memtug_allgather(coll->group, out, in, move->length);
	else
		err = memtug_alltoall(coll->group, out, in, move->length);
	return coll_done(coll, move->kind, move->length, err);
}

/* Copies at least one side, which also parts buffers that overlap. */
static noinline int move_packed(struct mpi_coll *coll, struct move move)
{
	struct coll_buffer out = buffer_part(&move.out, 0, move.out.count * move.out_blocks);
	struct coll_buffer in = buffer_part(&move.in, 0, move.in.count * move.in_blocks);
	bool fits = !move.in_blocks || move.in.length == move.length;
	bool unpacks = !move.in.type.dense || !fits, packs = !move.out.type.dense || !unpacks;
	int err = packs ? buffer_pack(coll, out, coll->scratch[0]) : 0;

	err = err   ?:
		      move_bytes(coll, &move, packs ? coll->scratch[0] : buffer_data(&out),
				 unpacks ? coll->scratch[1] : buffer_data(&in));
	/* A scatter in place has only a send buffer, which may be read-only. */
	if (err || !unpacks || (move.in_place && move.kind == MEMTUG_SCATTER))
		return err;
	if (fits)
		return buffer_unpack(coll, in, coll->scratch[1], in.length);
	for (int i = 0; !err && i < move.in_blocks; i++)
		err = buffer_unpack(coll, buffer_block(&move.in, i),
				    coll->scratch[1] + i * move.length, move.length);
	return err;
}

/* The block of a buffer that this rank sends to, or receives from, itself. */
static force_inline struct coll_buffer own_block(const struct mpi_coll *coll,
						 const struct coll_buffer *buffer, int blocks)
{
	return buffer_block(buffer, blocks > 1 ? coll->rank : 0);
}

static force_inline bool move_is_direct(const struct mpi_coll *coll, const struct move *move)
{
	struct range out = { buffer_data(&move->out), move->length * move->out_blocks };

	if (!move->out.type.dense || !move->in.type.dense)
		return false;
	if (!move->out_blocks || !move->in_blocks || move->in_place)
		return true;
	return move->in.length == move->length &&
	       !range_meets(out, buffer_data(&move->in), move->length * move->in_blocks);
}

static force_inline int move_describe(struct mpi_coll *coll, struct move *move, const void *send,
				      int64_t send_count, MPI_Datatype send_type, void *receive,
				      int64_t receive_count, MPI_Datatype receive_type)
{
	bool scatters = move->kind == MEMTUG_SCATTER, both = move->out_blocks && move->in_blocks;
	int err = 0;

	move->in_place = both && (scatters ? receive : send) == MPI_IN_PLACE;
	move->out = move->in = BUFFER_UNUSED;
	if (move->out_blocks && (scatters || !move->in_place))
		err = buffer_describe(coll, &move->out, send, send_count, send_type);
	if (!err && move->in_blocks && !(scatters && move->in_place))
		err = buffer_describe(coll, &move->in, receive, receive_count, receive_type);
	if (err || !both)
		return err;
	if (move->in_place && scatters)
		move->in = own_block(coll, &move->out, move->out_blocks);
	else if (move->in_place)
		move->out = own_block(coll, &move->in, move->in_blocks / move->out_blocks);
	else if (unlikely(buffer_aliases(own_block(coll, &move->out, move->out_blocks),
					 own_block(coll, &move->in, move->in_blocks))))
		move->in_place = true;
	else
		return 0;
	return (scatters ? receive : send) != MPI_IN_PLACE &&
			       host_refuses_alias(move->kind, send_count) ?
		       COLL_PASS :
		       0;
}

static force_inline int move_run(struct mpi_coll *coll, struct move *move, const void *send,
				 int64_t send_count, MPI_Datatype send_type, void *receive,
				 int64_t receive_count, MPI_Datatype receive_type)
{
	bool direct, rooted = move->kind == MEMTUG_GATHER || move->kind == MEMTUG_SCATTER;
	int err;

	if (move->root < 0 || move->root >= coll->size)
		return COLL_PASS;
	err = move_describe(coll, move, send, send_count, send_type, receive, receive_count,
			    receive_type);
	move->length = move->out_blocks ? move->out.length : move->in.length;
	if (err || !move->length ||
	    !coll_ready(coll, move->kind, rooted ? 0 : move->length * coll->size, false))
		return err ?: COLL_PASS;
	direct = move_is_direct(coll, move);
	if (move->length * coll->size > coll->scratch_size)
		err = coll_vote_tuned(coll, move->kind, direct, move->length * (coll->size - 1));
	else if (unlikely(!direct))
		return move_packed(coll, *move);
	return err ?: move_bytes(coll, move, buffer_data(&move->out), buffer_data(&move->in));
}

int coll_gather(struct mpi_coll *coll, const void *send, int64_t send_count, MPI_Datatype send_type,
		void *receive, int64_t receive_count, MPI_Datatype receive_type, int root)
{
	struct move move = { .kind = MEMTUG_GATHER, .root = root, .out_blocks = 1 };

	move.in_blocks = coll->rank == root ? coll->size : 0;
	return move_run(coll, &move, send, send_count, send_type, receive, receive_count,
			receive_type);
}

int coll_scatter(struct mpi_coll *coll, const void *send, int64_t send_count,
		 MPI_Datatype send_type, void *receive, int64_t receive_count,
		 MPI_Datatype receive_type, int root)
{
	struct move move = { .kind = MEMTUG_SCATTER, .root = root, .in_blocks = 1 };

	move.out_blocks = coll->rank == root ? coll->size : 0;
	return move_run(coll, &move, send, send_count, send_type, receive, receive_count,
			receive_type);
}

int coll_allgather(struct mpi_coll *coll, const void *send, int64_t send_count,
		   MPI_Datatype send_type, void *receive, int64_t receive_count,
		   MPI_Datatype receive_type)
{
	struct move move = { .kind = MEMTUG_ALLGATHER, .out_blocks = 1, .in_blocks = coll->size };

	return move_run(coll, &move, send, send_count, send_type, receive, receive_count,
			receive_type);
}

int coll_alltoall(struct mpi_coll *coll, const void *send, int64_t send_count,
		  MPI_Datatype send_type, void *receive, int64_t receive_count,
		  MPI_Datatype receive_type)
{
	struct move move = { .kind = MEMTUG_ALLTOALL, .out_blocks = coll->size };

	move.in_blocks = coll->size;
	return move_run(coll, &move, send, send_count, send_type, receive, receive_count,
			receive_type);
}
