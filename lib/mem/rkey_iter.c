// SPDX-License-Identifier: BSD-2-Clause
/*
 * Moving the pieces of a strided or vectored transfer by a single-copy path.
 *
 * The kernel looks up the owner's pages for each piece, which costs as much as copying a few KiB. So
 * short pieces that lie close together in the region go through a staging buffer, as one. A get
 * reads the gaps between them too. A put may not write those, and joins only pieces that touch.
 */
#include <stdlib.h>

#include "mem/cma.h"
#include "mem/iov_iter.h"
#include "mem/pack.h"
#include "mem/rkey_mapped.h"

#define STAGE_STEP_MAX 2048 /* a block and its gap: more is dearer than a piece of its own */
#define STAGE_SIZE (44 << 10)
#define STAGE_ROWS 256

struct staged_row {
	struct block_row row;
	const char *at;
};

/* What one move will take. */
struct stage {
	bool write;
	bool checks;
	struct page_check check; /* of the local buffers */
	struct range found;
	bool joinable; /* the last piece ends at @used */
	unsigned int piece_count;
	unsigned int row_count;
	uint64_t used;
	struct memtug_piece pieces[PIECES_MAX];
	struct staged_row rows[STAGE_ROWS]; /* for a get to unpack */
	char bytes[STAGE_SIZE];
};

static void stage_reset(struct stage *stage)
{
	stage->joinable = false;
	stage->piece_count = stage->row_count = 0;
	stage->used = 0;
}

static int stage_move(struct stage *stage, struct rkey *rkey)
{
	int result = rkey_move(rkey, stage->write, stage->pieces, stage->piece_count);

	for (unsigned int i = 0; !result && i < stage->row_count; i++) {
		const struct block_row *row = &stage->rows[i].row;

		copy_blocks(row->first.buffer, row->stride.local, stage->rows[i].at,
			    row->stride.remote, row->first.length, row->stride.count);
	}
	stage_reset(stage);
	return result;
}

static bool worth_staging(const struct block_row *row, bool write)
{
	if (row->first.length > STAGE_STEP_MAX)
		return false;
	if (row->stride.count == 1)
		return true;
	return write ? row->stride.remote == row->first.length :
		       row->stride.remote <= STAGE_STEP_MAX;
}

static bool stage_add_piece(struct stage *stage, struct memtug_piece piece, bool joinable)
{
	if (stage->piece_count == PIECES_MAX)
		return false;
	stage->pieces[stage->piece_count++] = piece;
	stage->joinable = joinable;
	return true;
}

/* Makes the last piece end where @block starts. Returns false if the block would not fit. */
static bool stage_reach(struct stage *stage, const struct memtug_piece *block)
{
	if (stage->used + STAGE_STEP_MAX > STAGE_SIZE || stage->row_count == STAGE_ROWS)
		return false;
	if (stage->joinable) {
		struct memtug_piece *last = &stage->pieces[stage->piece_count - 1];
		uint64_t gap = block->offset - (last->offset + last->length);

		if (gap <= (stage->write ? 0 : STAGE_STEP_MAX - block->length)) {
			last->length += gap;
			stage->used += gap;
			return true;
		}
	}
	return stage_add_piece(
		stage, (struct memtug_piece){ stage->bytes + stage->used, block->offset, 0 }, true);
}

/* Returns how many of the row's blocks it has taken: none if the stage is full. */
static uint64_t stage_add(struct stage *stage, struct block_row row)
{
	uint64_t length = row.first.length, step = row.stride.remote, extent;
	char *at;

	if (!worth_staging(&row, stage->write))
		return stage_add_piece(stage, row.first, false);
	if (!stage_reach(stage, &row.first))
		return 0;
	if ((row.stride.count - 1) * step + length > STAGE_SIZE - stage->used)
		row.stride.count = (STAGE_SIZE - stage->used - length) / step + 1;
	extent = (row.stride.count - 1) * step + length;
	at = stage->bytes + stage->used;
	stage->pieces[stage->piece_count - 1].length += extent;
	stage->used += extent;
	if (stage->write)
		copy_blocks(at, length, row.first.buffer, row.stride.local, length,
			    row.stride.count);
	else
		stage->rows[stage->row_count++] = (struct staged_row){ row, at };
	return row.stride.count;
}

static int stage_row(struct stage *stage, struct rkey *rkey, struct block_row row)
{
	bool checked = !stage->checks;
	int result = 0;

	while (row.stride.count && !result) {
		uint64_t count;

		/* The last block of a row may be staged even if the others were not. */
		if (!checked && worth_staging(&row, stage->write)) {
			checked = page_check_blocks(&stage->check, row.first.buffer,
						    row.first.length, row.stride.count,
						    row.stride.local);
			if (!checked)
				return fail(-EFAULT, "the local buffer has a bad address");
		}
		count = stage_add(stage, row);
		if (!count)
			result = stage_move(stage, rkey);
		row.first.buffer = (char *)row.first.buffer + count * row.stride.local;
		row.first.offset += count * row.stride.remote;
		row.stride.count -= count;
	}
	return result;
}

/* Each of these three moves up to *@bytes of @iter, and sets that to how many. */
static int move_staged(struct stage *stage, struct rkey *rkey, bool write, struct iov_iter *iter,
		       uint64_t *bytes)
{
	uint64_t taken = 0;
	int result = 0;

	stage->write = write;
	stage->checks = rkey_wants_checks(rkey);
	stage->found = (struct range){ 0 };
	stage->check = local_page_check(rkey->owner->context->own, !write, &stage->found);
	stage_reset(stage);
	while (!result && taken < *bytes && !iov_iter_done(iter)) {
		struct block_row row;

		taken += iov_iter_take_row(iter, &row, *bytes - taken);
		result = stage_row(stage, rkey, row);
	}
	*bytes = taken;
	return result ? result : stage_move(stage, rkey);
}

static bool move_rows_mapped(struct rkey *rkey, bool write, struct iov_iter *iter, uint64_t *bytes)
{
	uint64_t taken = 0;

	if (!rkey_mapped_begin(rkey, write))
		return false;
	while (taken < *bytes && !iov_iter_done(iter)) {
		struct block_row row;
		char *remote;

		taken += iov_iter_take_row(iter, &row, *bytes - taken);
		remote = rkey->address + row.first.offset;
		if (write)
			copy_blocks(remote, row.stride.remote, row.first.buffer, row.stride.local,
				    row.first.length, row.stride.count);
		else
			copy_blocks(row.first.buffer, row.stride.local, remote, row.stride.remote,
				    row.first.length, row.stride.count);
	}
	*bytes = taken;
	rkey->used = MEMTUG_PATH_MAPPED;
	return !rkey_mapped_end(rkey, write);
}

static int move_one_piece(struct rkey *rkey, bool write, struct iov_iter *iter, uint64_t *bytes)
{
	struct memtug_piece piece = iter->piece;
	int result;

	*bytes = piece.length = min_u64(piece.length, *bytes);
	result = rkey_move(rkey, write, &piece, 1);
	if (!result)
		iov_iter_advance(iter, piece.length);
	return result;
}

static noinline int move_many_pieces(struct rkey *rkey, bool write, struct iov_iter *iter,
				     uint64_t *bytes)
{
	int result, path = rkey_path(rkey, write);
	struct iov_iter ahead = *iter;
	struct stage *stage = NULL;

	if (path == MEMTUG_PATH_MAPPED && !rkey->mapped &&
	    move_rows_mapped(rkey, write, &ahead, bytes)) {
		*iter = ahead;
		return 0;
	}
	if (path == MEMTUG_PATH_DEVICE || path == MEMTUG_PATH_CMA)
		stage = malloc(sizeof(*stage));
	/* This way also finds out what is wrong with a path, and goes on by the next. */
	if (!stage)
		return move_one_piece(rkey, write, iter, bytes);
	result = move_staged(stage, rkey, write, &ahead, bytes);
	free(stage);
	if (!result)
		*iter = ahead;
	return result;
}

int rkey_move_iter(struct rkey *rkey, bool write, struct iov_iter *iter, uint64_t *bytes)
{
	int result;

	*bytes = min_u64(*bytes, MOVE_MAX);
	result = iov_iter_is_last(iter) ? move_one_piece(rkey, write, iter, bytes) :
					  move_many_pieces(rkey, write, iter, bytes);
	if (!result)
		rkey_count(rkey, write, *bytes);
	return result;
}
