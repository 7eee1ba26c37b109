// SPDX-License-Identifier: BSD-2-Clause
/*
 * Packing and unpacking any part of a derived datatype, with no memory of its own.
 *
 * Open MPI describes a committed type as a list of items, closed by an END_LOOP. An item is either
 * evenly spaced blocks, or a LOOP around another such list. Its convertor reads that only forwards
 * and starts again for each step back, while memtug's pipeline runs from the back. So this file reads
 * the description itself, and keeps a cursor that moves both ways.
 */
#include "mpi/ompi/pml_datatype.h"

#include "opal/datatype/opal_datatype_internal.h"

struct walk {
	struct pml_buffer *buffer;
	char *packed;
	size_t left;
	bool unpack;
};

static bool is_loop(const dt_elem_desc_t *item)
{
	return item->elem.common.type == OPAL_DATATYPE_LOOP;
}

static bool is_end(const dt_elem_desc_t *item)
{
	return item->elem.common.type == OPAL_DATATYPE_END_LOOP;
}

static size_t block_size(const ddt_elem_desc_t *blocks)
{
	return blocks->blocklen * opal_datatype_basicDatatypes[blocks->common.type]->size;
}

/* The packed size of one turn of a loop. */
static size_t turn_size(const dt_elem_desc_t *loop)
{
	return loop[loop->loop.items].end_loop.size;
}

static size_t item_size(const dt_elem_desc_t *item)
{
	return is_loop(item) ? item->loop.loops * turn_size(item) :
			       item->elem.count * block_size(&item->elem);
}

static const dt_elem_desc_t *item_next(const dt_elem_desc_t *item)
{
	return is_loop(item) ? item + item->loop.items + 1 : item + 1;
}

static const dt_elem_desc_t *item_previous(const dt_elem_desc_t *item)
{
	return is_end(item - 1) ? item - 1 - item[-1].end_loop.items : item - 1;
}

/* Finds the item of @list that has the packed offset *@skip, and makes that relative to the item. */
static const dt_elem_desc_t *list_seek(struct pml_buffer *buffer, const dt_elem_desc_t *list,
				       size_t *skip, int depth)
{
	struct pml_cursor deep = { 0 }, *at = depth < PML_CURSORS ? &buffer->cursors[depth] : &deep;

	if (at->list != list)
		*at = (struct pml_cursor){ list, list, 0 };
	while (*skip < at->start) {
		at->item = item_previous(at->item);
		at->start -= item_size(at->item);
	}
	while (*skip - at->start >= item_size(at->item)) {
		at->start += item_size(at->item);
		at->item = item_next(at->item);
	}
	*skip -= at->start;
	return at->item;
}

/* Most blocks are a few numbers, for which a call would cost more than the copy. */
static force_inline void copy_block(char *to, const char *from, size_t size)
{
	if (size >= 8 && size <= 16) {
		memcpy(to, from, 8);
		memcpy(to + size - 8, from + size - 8, 8);
	} else if (size >= 4 && size < 8) {
		memcpy(to, from, 4);
		memcpy(to + size - 4, from + size - 4, 4);
	} else if (size > 16 && size <= 32) {
		memcpy(to, from, 16);
		memcpy(to + size - 16, from + size - 16, 16);
	} else {
		memcpy(to, from, size);
	}
}

static force_inline void walk_blocks(struct walk *walk, const ddt_elem_desc_t *blocks, char *base,
				     size_t skip)
{
	size_t size = block_size(blocks), count = blocks->count, left = walk->left;
	char *user = pml_address(base, blocks->disp), *packed = walk->packed;
	ptrdiff_t step = blocks->extent;
	bool unpack = walk->unpack;

	if (unlikely(skip)) {
		user = pml_address(user, (ptrdiff_t)(skip / size) * step);
		count -= skip / size;
		skip %= size;
	}
	for (; count && left; count--, skip = 0, user = pml_address(user, step)) {
		size_t part = min_u64(size - skip, left);

		copy_block(unpack ? user + skip : packed, unpack ? packed : user + skip, part);
		packed += part;
		left -= part;
	}
	walk->packed = packed;
	walk->left = left;
}

/* A list that is repeated. Its first @skip bytes are passed over. */
struct turns {
	const dt_elem_desc_t *list;
	size_t count;
	ptrdiff_t extent;
	size_t size;
};

/* It recurses once for each level of the type's loops. */
// NOLINTNEXTLINE(misc-no-recursion)
static void walk_turns(struct walk *walk, struct turns turns, char *base, size_t skip, int depth)
{
	size_t turn = skip ? skip / turns.size : 0;

	for (skip -= turn * turns.size; turn < turns.count && walk->left; turn++) {
		char *origin = pml_address(base, (ptrdiff_t)turn * turns.extent);
		const dt_elem_desc_t *item =
			skip ? list_seek(walk->buffer, turns.list, &skip, depth) : turns.list;

		for (; !is_end(item) && walk->left; item = item_next(item), skip = 0) {
			if (is_loop(item))
				walk_turns(walk,
					   (struct turns){ item + 1, item->loop.loops,
							   item->loop.extent, turn_size(item) },
					   origin, skip, depth + 1);
			else
				walk_blocks(walk, &item->elem, origin, skip);
		}
	}
}

static void walk_buffer(struct walk *walk, size_t offset)
{
	const struct pml_buffer *buffer = walk->buffer;
	const opal_datatype_t *type = buffer->type;

	walk_turns(walk,
		   (struct turns){ type->opt_desc.desc, buffer->count, type->ub - type->lb,
				   type->size },
		   buffer->base, offset, 0);
}

void pml_pack(void *packed, uint64_t offset, uint64_t length, void *buffer)
{
	walk_buffer(&(struct walk){ buffer, packed, length, false }, offset);
}

void pml_unpack(void *packed, uint64_t offset, uint64_t length, void *buffer)
{
	walk_buffer(&(struct walk){ buffer, packed, length, true }, offset);
}

static bool strides_add(struct pml_strides *strides, size_t count, ptrdiff_t step)
{
	if (count == 1)
		return true;
	if (step <= 0 || strides->count == MEMTUG_STRIDES_MAX)
		return false;
	strides->strides[strides->count++] = (struct memtug_stride){ .count = count,
								     .local = step };
	return true;
}

bool pml_buffer_strides(const struct pml_buffer *buffer, struct pml_strides *strides)
{
	const opal_datatype_t *type = buffer->type;
	const dt_elem_desc_t *list = type->opt_desc.desc, *item = list;

	while (is_loop(item))
		item++;
	/* One item, inside any number of loops. */
	if (type->opt_desc.used != 2 * (size_t)(item - list) + 1)
		return false;
	strides->first = pml_address(buffer->base, item->elem.disp);
	strides->block = block_size(&item->elem);
	strides->count = 0;
	if (!strides_add(strides, item->elem.count, item->elem.extent))
		return false;
	while (item-- > list)
		if (!strides_add(strides, item->loop.loops, item->loop.extent))
			return false;
	return strides_add(strides, buffer->count, type->ub - type->lb);
}
