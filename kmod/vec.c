// SPDX-License-Identifier: GPL-2.0
/*
 * Building and searching vectors. The caller provides room for the segments.
 */
#include <linux/memtug.h>
#include <linux/uaccess.h>

#include "vec.h"

int memtug_vec_append(struct memtug_vec *vec, u64 address, u64 length)
{
	u64 end, total;

	if (!length)
		return 0;
	if (check_add_overflow(address, length, &end) ||
	    check_add_overflow(vec->length, length, &total))
		return -EOVERFLOW;

	vec->segments[vec->nr_segments++] = (struct memtug_segment){
		.address = address,
		.length = length,
		.offset = vec->length,
		.first_page = vec->nr_pages,
	};
	vec->length = total;
	vec->nr_pages += memtug_range_pages(address, length);
	return 0;
}

/* Appends the caller's array of struct memtug_ioc_iovec. */
int memtug_vec_import(struct memtug_vec *vec, u64 iov, unsigned int nr_iov)
{
	const struct memtug_ioc_iovec __user *array = memtug_user_ptr(iov);
	struct memtug_ioc_iovec range;
	unsigned int i;
	int err;

	for (i = 0; i < nr_iov; i++) {
		if (copy_from_user(&range, &array[i], sizeof(range)))
			return -EFAULT;
		err = memtug_vec_append(vec, range.address, range.length);
		if (err)
			return err;
	}
	return 0;
}

/* @offset is less than the vector's length. */
struct memtug_cursor memtug_vec_seek(const struct memtug_vec *vec, u64 offset)
{
	const struct memtug_segment *segment = vec->segments;
	unsigned int count = vec->nr_segments;

	while (count > 1) {
		unsigned int half = count / 2;

		if (segment[half].offset <= offset)
			segment += half;
		count -= half;
	}
	return (struct memtug_cursor){ .segment = segment, .skip = offset - segment->offset };
}

/* Would the next @length bytes be adjacent if their pages were mapped side by side? */
bool memtug_cursor_is_seamless(struct memtug_cursor cursor, u64 length)
{
	while (length > memtug_cursor_span(&cursor)) {
		u64 span = memtug_cursor_span(&cursor);
		u64 end = memtug_cursor_address(&cursor) + span;

		length -= span;
		memtug_cursor_advance(&cursor, span);
		if (offset_in_page(end | memtug_cursor_address(&cursor)))
			return false;
	}
	return true;
}
