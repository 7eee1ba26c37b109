// SPDX-License-Identifier: GPL-2.0
/* The packing kernels, and the cursors that feed them, against copies made a byte at a time. */
#include <stdlib.h>

#include "kselftest_harness.h"
#include "mem/iov_iter.h"
#include "mem/pack.h"

#define AREA 8192

static void fill(unsigned char *bytes, size_t length, unsigned int seed)
{
	for (size_t i = 0; i < length; i++)
		bytes[i] = (i * 2654435761u >> 11) + seed;
}

/* Each side is an allocation that ends with its last block, so a sanitizer sees any overrun. */
static bool blocks_arrive(size_t size, size_t count, size_t to_step, size_t from_step)
{
	size_t to_span = (count - 1) * to_step + size, from_span = (count - 1) * from_step + size;
	unsigned char *to = malloc(to_span), *from = malloc(from_span), *want = malloc(to_span);
	bool same;

	fill(from, from_span, 1);
	memset(to, 0xee, to_span);
	memset(want, 0xee, to_span);
	for (size_t i = 0; i < count; i++)
		memcpy(want + i * to_step, from + i * from_step, size);
	copy_blocks(to, to_step, from, from_step, size, count);
	same = !memcmp(want, to, to_span);
	free(to);
	free(from);
	free(want);
	return same;
}

TEST(every_block_size_leaves_the_gaps_alone)
{
	for (size_t size = 1; size <= 270; size++)
		for (size_t count = 1; count <= 9; count += size > 64 ? 4 : 1) {
			ASSERT_TRUE(blocks_arrive(size, count, size, size + 3));
			ASSERT_TRUE(blocks_arrive(size, count, size + 1, size));
			ASSERT_TRUE(blocks_arrive(size, count, 2 * size, size + 5));
			ASSERT_TRUE(blocks_arrive(size, count, size, 0));
			ASSERT_TRUE(blocks_arrive(size, count, size / 2, size));
		}
}

static const struct memtug_stride shapes[][3] = {
	{ { 5, 9, 6 }, { 3, 50, 70 }, { 4, 200, 300 } },
	{ { 5, 6, 6 }, { 3, 30, 31 }, { 4, 200, 300 } }, /* the first is dense */
	{ { 1, 0, 0 }, { 3, 6, 6 }, { 4, 18, 18 } }, /* all are */
	{ { 70, 7, 11 }, { 1, 0, 0 }, { 2, 1000, 1000 } },
};

static void put_by_bytes(unsigned char *to, const unsigned char *from,
			 const struct memtug_stride *s)
{
	for (size_t k = 0; k < s[2].count; k++)
		for (size_t j = 0; j < s[1].count; j++)
			for (size_t i = 0; i < s[0].count; i++)
				memcpy(to + i * s[0].remote + j * s[1].remote + k * s[2].remote,
				       from + i * s[0].local + j * s[1].local + k * s[2].local, 6);
}

TEST(rows_of_any_length_cover_a_strided_transfer)
{
	static unsigned char from[AREA], to[AREA], want[AREA];

	fill(from, AREA, 3);
	for (size_t i = 0; i < ARRAY_SIZE(shapes) * 50; i++) {
		const struct memtug_stride *s = shapes[i / 50];
		uint64_t most = i % 50 ?: UINT64_MAX, total = 0;
		struct iov_iter iter;
		struct block_row row;

		memset(to, 0, AREA);
		memset(want, 0, AREA);
		put_by_bytes(want + 2, from, s);
		ASSERT_EQ(0, iov_iter_strided(&iter, &(struct memtug_piece){ from, 2, 6 }, s, 3,
					      AREA));
		while (!iov_iter_done(&iter)) {
			uint64_t taken = iov_iter_take_row(&iter, &row, most);

			ASSERT_LE(taken, most);
			total += taken;
			copy_blocks(to + row.first.offset, row.stride.remote, row.first.buffer,
				    row.stride.local, row.first.length, row.stride.count);
		}
		ASSERT_EQ(6 * s[0].count * s[1].count * s[2].count, total);
		ASSERT_EQ(0, memcmp(want, to, AREA));
	}
}

TEST_HARNESS_MAIN
