// SPDX-License-Identifier: BSD-2-Clause
/*
 * Packing kernels.
 *
 * A call to memcpy() costs several times what moving a short block does. So the size is looked at
 * once for all the blocks, and each loop moves a constant number of bytes at a time.
 */
#include "mem/copy.h"
#include "mem/pack.h"

#define INLINE_BLOCK_MAX 256 /* for a longer one, a call is cheap and has wider registers */

typedef uint32_t u32x4 __attribute__((__vector_size__(16)));
typedef uint64_t u64x2 __attribute__((__vector_size__(16)));

struct blocks {
	char *to;
	const char *from;
	uint64_t to_step;
	uint64_t from_step;
	uint64_t count;
};

static force_inline void blocks_advance(struct blocks *blocks, uint64_t count)
{
	blocks->to += count * blocks->to_step;
	blocks->from += count * blocks->from_step;
	blocks->count -= count;
}

static force_inline void copy_exact(struct blocks b, size_t size)
{
	for (; b.count >= 4; blocks_advance(&b, 4)) {
		memcpy(b.to, b.from, size);
		memcpy(b.to + b.to_step, b.from + b.from_step, size);
		memcpy(b.to + 2 * b.to_step, b.from + 2 * b.from_step, size);
		memcpy(b.to + 3 * b.to_step, b.from + 3 * b.from_step, size);
	}
	for (; b.count; blocks_advance(&b, 1))
		memcpy(b.to, b.from, size);
}

/* For a size between @half and twice that: two moves that overlap. */
static force_inline void copy_halves(struct blocks b, uint64_t size, size_t half)
{
	for (; b.count; blocks_advance(&b, 1)) {
		memcpy(b.to, b.from, half);
		memcpy(b.to + size - half, b.from + size - half, half);
	}
}

static force_inline void copy_lines(struct blocks b, uint64_t size)
{
	for (; b.count; blocks_advance(&b, 1)) {
		for (uint64_t done = 0; done < size - CACHE_LINE; done += CACHE_LINE)
			memcpy(b.to + done, b.from + done, CACHE_LINE);
		memcpy(b.to + size - CACHE_LINE, b.from + size - CACHE_LINE, CACHE_LINE);
	}
}

static force_inline uint32_t load_u32(const char *from)
{
	uint32_t value;

	memcpy(&value, from, sizeof(value));
	return value;
}

static force_inline uint64_t load_u64(const char *from)
{
	uint64_t value;

	memcpy(&value, from, sizeof(value));
	return value;
}

/*
 * Packed data usually goes to lines that another CPU holds. With wider stores, more of those lines
 * are on their way before the store buffer fills.
 */
static force_inline void copy_4(struct blocks b)
{
	for (; b.to_step == 4 && b.count >= 4; blocks_advance(&b, 4)) {
		u32x4 four = { load_u32(b.from), load_u32(b.from + b.from_step),
			       load_u32(b.from + 2 * b.from_step),
			       load_u32(b.from + 3 * b.from_step) };

		memcpy(b.to, &four, sizeof(four));
	}
	copy_exact(b, 4);
}

static force_inline void copy_8(struct blocks b)
{
	for (; b.to_step == 8 && b.count >= 4; blocks_advance(&b, 4)) {
		u64x2 low = { load_u64(b.from), load_u64(b.from + b.from_step) };
		u64x2 high = { load_u64(b.from + 2 * b.from_step),
			       load_u64(b.from + 3 * b.from_step) };

		memcpy(b.to, &low, sizeof(low));
		memcpy(b.to + sizeof(low), &high, sizeof(high));
	}
	copy_exact(b, 8);
}

static force_inline void copy_odd_size(struct blocks b, uint64_t size)
{
	if (size > INLINE_BLOCK_MAX)
		for (; b.count; blocks_advance(&b, 1))
			copy_long(b.to, b.from, size);
	else if (size > 64)
		copy_lines(b, size);
	else if (size > 32)
		copy_halves(b, size, 32);
	else if (size > 16)
		copy_halves(b, size, 16);
	else if (size > 8)
		copy_halves(b, size, 8);
	else if (size > 4)
		copy_halves(b, size, 4);
	else if (size)
		copy_halves(b, size, 2);
}

void copy_blocks(void *to, uint64_t to_step, const void *from, uint64_t from_step, uint64_t size,
		 uint64_t count)
{
	struct blocks b = { to, from, to_step, from_step, count };

	switch (size) {
	case 1:
		copy_exact(b, 1);
		break;
	case 2:
		copy_exact(b, 2);
		break;
	case 4:
		copy_4(b);
		break;
	case 8:
		copy_8(b);
		break;
	case 16:
		copy_exact(b, 16);
		break;
	case 32:
		copy_exact(b, 32);
		break;
	case 64:
		copy_exact(b, 64);
		break;
	default:
		copy_odd_size(b, size);
	}
}
