// SPDX-License-Identifier: GPL-2.0
/* The packing kernels, and the cursors that feed them, against copies made a byte at a time. */
#include <stdlib.h>
#include <sys/mman.h>

#include "kselftest_harness.h"
#include "mem/buffer.h"
#include "mem/iov_iter.h"
#include "mem/pack.h"
#include "util/system.h"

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

/* Lists the 6-byte blocks of a shape at @area, and returns how many. */
static size_t list_blocks(struct iovec *iov, unsigned char *area, const struct memtug_stride *s)
{
	size_t count = 0;

	for (size_t k = 0; k < s[2].count; k++)
		for (size_t j = 0; j < s[1].count; j++)
			for (size_t i = 0; i < s[0].count; i++)
				iov[count++] = (struct iovec){
					area + i * s[0].local + j * s[1].local + k * s[2].local, 6
				};
	return count;
}

/* Reads and writes parts of a buffer of those blocks, in no order. */
static bool parts_match(const struct buffer *buffer, const struct iovec *iov)
{
	unsigned char packed[AREA];

	for (unsigned int turn = 0; turn < 200; turn++) {
		uint64_t offset = turn * 7919 % buffer->length;
		uint64_t length = turn * 31 % (buffer->length - offset + 1);

		fill(packed, length, turn);
		if (turn % 2)
			buffer_write(buffer, offset, packed, length, turn & 2);
		else
			buffer_read(buffer, offset, packed, length, turn & 2);
		for (uint64_t at = offset; at < offset + length; at++)
			if (packed[at - offset] != ((unsigned char *)iov[at / 6].iov_base)[at % 6])
				return false;
	}
	return true;
}

TEST(any_part_of_a_strided_or_vectored_buffer_can_be_read_and_written)
{
	static unsigned char area[AREA];
	struct iovec iov[140];

	for (size_t i = 0; i < ARRAY_SIZE(shapes) * 3; i++) {
		const struct memtug_stride *s = shapes[i / 3];
		size_t all = list_blocks(iov, area, s);
		/* The first row alone is a vector with one step. */
		size_t count = i % 3 == 2 ? s[0].count : all;
		struct buffer buffer;

		fill(area, AREA, i);
		ASSERT_EQ(0, i % 3 ? buffer_init_vector(&buffer, iov, count) :
				     buffer_init_strided(&buffer, area, 6, s, 3));
		ASSERT_EQ(6 * count, buffer.length);
		EXPECT_TRUE(parts_match(&buffer, iov));
		buffer_release(&buffer);
	}
}

TEST(more_blocks_than_are_staged_at_once_can_be_streamed)
{
	static unsigned char area[8 * AREA], packed[4 * AREA + 1], want[4 * AREA];
	struct buffer buffer;

	fill(area, sizeof(area), 0);
	for (size_t at = 0; at < sizeof(want); at += 8)
		memcpy(want + at, area + 2 * at, 8);
	ASSERT_EQ(0, buffer_init_strided(&buffer, area, 8,
					 &(struct memtug_stride){ AREA / 2, 16, 0 }, 1));
	buffer_read(&buffer, 0, packed + 1, sizeof(want), true);
	EXPECT_EQ(0, memcmp(want, packed + 1, sizeof(want)));
	buffer_release(&buffer);
}

TEST(the_gaps_are_no_part_of_a_buffer)
{
	size_t page = sysconf(_SC_PAGESIZE);
	char *area = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			  0);
	struct buffer apart, close;

	ASSERT_NE(MAP_FAILED, area);
	ASSERT_EQ(0, munmap(area + page, page));
	ASSERT_EQ(0, buffer_init_strided(&apart, area, page,
					 &(struct memtug_stride){ 2, 2 * page, 0 }, 1));
	ASSERT_EQ(0, buffer_init_strided(&close, area, 8,
					 &(struct memtug_stride){ page / 8, 16, 0 }, 1));
	EXPECT_FALSE(buffer_meets(&apart, (struct range){ area + page, page }));
	EXPECT_TRUE(buffer_meets(&apart, (struct range){ area + page, page + 1 }));
	EXPECT_FALSE(buffer_meets(&close, (struct range){ area + 24, 8 }));
	EXPECT_TRUE(buffer_meets(&close, (struct range){ area + 24, 9 }));
	EXPECT_FALSE(buffer_is_bad(&apart, apart.length, true));
	EXPECT_FALSE(buffer_is_bad(&close, page / 2, true));
	/* An emulator may take the advice that finds a bad page, and do nothing. */
	EXPECT_EQ(memory_probe(area + page, 1, true) == -EFAULT,
		  buffer_is_bad(&close, page / 2 + 1, true));
	buffer_release(&apart);
	buffer_release(&close);
}

TEST_HARNESS_MAIN
