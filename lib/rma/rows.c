// SPDX-License-Identifier: BSD-2-Clause
/* Packing blocks into records, and serving such records. */
#include "mem/pack.h"
#include "rma/rows.h"

#define GET_RECORD_MAX 2048
#define MEASURED_PIECES_MAX 64 /* with more, a record is reserved at its full size */

static uint64_t row_size(uint32_t count)
{
	return count > 1 ? sizeof(struct wire_row) : offsetof(struct wire_row, step);
}

static void row_write(struct memtug_peer *peer, char *room, const struct block_row *row, bool write)
{
	const struct memtug_piece *first = &row->first;
	struct wire_row wire = { first->offset, first->length, row->stride.count,
				 row->stride.remote };

	memcpy(room, &wire, sizeof(wire));
	room += row_size(wire.count);
	if (write && wire.count == 1)
		peer_copy(peer, room, first->buffer, first->length);
	else if (write)
		copy_blocks(room, first->length, first->buffer, row->stride.local, first->length,
			    wire.count);
}

/* Takes the rows that fit @part, and sets that to what they come to. With no @room it only counts. */
static force_inline void rows_take(struct memtug_peer *peer, char *room, bool write,
				   struct iov_iter *iter, struct rows_part *part)
{
	uint64_t size = sizeof(struct rows_head), bytes = 0;

	while (!iov_iter_done(iter) && size + sizeof(struct wire_row) <= part->size) {
		uint64_t length, most = part->bytes - bytes;
		struct block_row row;

		if (write)
			most = min_u64(most, part->size - size - sizeof(struct wire_row));
		if (bytes && iter->piece.length > min_u64(most, part->piece_max))
			break;
		length = iov_iter_take_row(iter, &row, most);
		if (room)
			row_write(peer, room + size, &row, write);
		size += row_size(row.stride.count) + (write ? length : 0);
		bytes += length;
	}
	part->size = size;
	part->bytes = bytes;
}

/* A short record should not take a fragment, or a stretch of ring that may not be free. */
static uint64_t rows_measure(const struct iov_iter *iter, bool write, struct rows_part part)
{
	const uint64_t heads = sizeof(struct rows_head) + sizeof(struct wire_row);
	struct iov_iter ahead;

	if (iov_iter_is_last(iter))
		return heads + (write ? min_u64(iter->piece.length, part.bytes) : 0);
	part.size = write ? heads + part.bytes : GET_RECORD_MAX;
	if (!iter->strided && iter->total - iter->next > MEASURED_PIECES_MAX)
		return part.size;
	ahead = *iter;
	rows_take(NULL, NULL, write, &ahead, &part);
	return part.size + sizeof(struct wire_row) - row_size(1);
}

bool rows_reserve(struct memtug_peer *peer, const struct rma_transfer *transfer, uint32_t number,
		  struct iov_iter *iter, struct rows_part *part)
{
	struct rows_head head = rows_head_for(transfer, number);
	char *room;

	part->size = rows_measure(iter, transfer->write, *part);
	room = fifo_reserve_part(&peer->link, &part->size);
	if (!room)
		return false;
	memcpy(room, &head, sizeof(head));
	rows_take(peer, room, transfer->write, iter, part);
	return true;
}

void rows_unpack(struct iov_iter *iter, const char *data, uint64_t length)
{
	for (uint64_t at = 0, taken; at < length; at += taken) {
		struct block_row row;

		taken = iov_iter_take_row(iter, &row, length - at);
		if (row.stride.count == 1)
			copy_bytes(row.first.buffer, data + at, taken);
		else
			copy_blocks(row.first.buffer, row.stride.local, data + at, row.first.length,
				    row.first.length, row.stride.count);
	}
}

/* The target's place in a record, all of which is suspect and may be changing. */
struct rows_reader {
	const char *at;
	uint64_t left;
	struct rows_head head;
	struct wire_row row;
	uint64_t bytes; /* of that row's data */
	struct range checked; /* pages that have just been found to be there */
};

static void reader_skip(struct rows_reader *reader, uint64_t length)
{
	reader->at += length;
	reader->left -= length;
}

static bool reader_open(struct rows_reader *reader, const struct ring_record *record)
{
	reader->at = record->data;
	reader->left = record->length;
	reader->checked = (struct range){ 0 };
	if (!read_once(&reader->head, sizeof(reader->head), reader->at, reader->left))
		return false;
	reader_skip(reader, sizeof(reader->head));
	return true;
}

static force_inline bool reader_next(struct rows_reader *reader)
{
	struct wire_row *row = &reader->row;

	row->step = 0;
	if (!read_once(row, row_size(1), reader->at, reader->left))
		return false;
	if (row->count > 1 && !read_once(&row->step, sizeof(row->step), reader->at + row_size(1),
					 reader->left - row_size(1)))
		return false;
	reader_skip(reader, row_size(row->count));
	reader->bytes = (uint64_t)row->length * row->count;
	return reader->bytes;
}

static int reader_check(struct rows_reader *reader, const struct memtug_peer *peer,
			unsigned int access, const char *start)
{
	struct registry *registry = &peer->endpoint->registry;
	struct page_check check = region_page_check(registry, registry->by_slot[reader->head.slot],
						    access, peer->link.trusted, &reader->checked);
	const struct wire_row *row = &reader->row;

	return page_check_blocks(&check, start, row->length, row->count, row->step) ? 0 : -EFAULT;
}

/* Finds the first block of the present row. */
static force_inline int reader_resolve(struct rows_reader *reader, const struct memtug_peer *peer,
				       unsigned int access, char **start)
{
	const struct registry *registry = &peer->endpoint->registry;
	const struct wire_row *row = &reader->row;
	struct region_ref ref = { reader->head.token, row->offset, reader->head.slot, 0 };
	uint64_t extent;
	int err;

	if (__builtin_mul_overflow(row->step, row->count - 1, &extent) ||
	    __builtin_add_overflow(extent, row->length, &extent))
		return -EPROTO;
	err = registry_resolve(registry, &ref, extent, access, start);
	if (err || registry->by_slot[ref.slot]->pages_stay)
		return err;
	return reader_check(reader, peer, access, *start);
}

uint64_t rows_get_length(const struct ring_record *record)
{
	struct rows_reader reader;
	uint64_t length = 0;

	if (!reader_open(&reader, record))
		return 0;
	while (reader.left) {
		if (!reader_next(&reader) || reader.bytes > ROWS_GET_MAX - length)
			return 0;
		length += reader.bytes;
	}
	return length;
}

int rows_get(struct memtug_peer *peer, const struct ring_record *record, char *to, uint64_t length)
{
	struct rows_reader reader;
	const struct wire_row *row = &reader.row;

	if (!reader_open(&reader, record))
		return -EPROTO;
	for (uint64_t at = 0; at < length; at += reader.bytes) {
		char *start;
		int err;

		if (!reader_next(&reader) || reader.bytes > length - at)
			return -EPROTO;
		err = reader_resolve(&reader, peer, MEMTUG_ACCESS_READ, &start);
		if (err)
			return err;
		if (row->count == 1)
			peer_copy(peer, to + at, start, row->length);
		else
			copy_blocks(to + at, row->length, start, row->step, row->length,
				    row->count);
	}
	return 0;
}

int rows_put(struct memtug_peer *peer, const struct ring_record *record,
	     const struct revocation *revocation)
{
	struct rows_reader reader;
	const struct wire_row *row = &reader.row;

	if (!reader_open(&reader, record))
		return -EPROTO;
	for (; reader.left; reader_skip(&reader, reader.bytes)) {
		char *start;
		int err;

		if (!reader_next(&reader) || reader.bytes > reader.left)
			return -EPROTO;
		err = reader_resolve(&reader, peer, MEMTUG_ACCESS_WRITE, &start);
		if (err)
			return err;
		if (!revocation)
			copy_blocks(start, row->step, reader.at, row->length, row->length,
				    row->count);
		else if (!copy_revocable(start, row->step, reader.at, row->length, row->count,
					 *revocation))
			return -ECANCELED;
	}
	return 0;
}
