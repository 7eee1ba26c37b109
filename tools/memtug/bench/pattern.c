// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes and checks the pattern. All but the first and last accesses of a block are aligned, so that
 * what an odd offset costs is the library's doing and not the benchmark's.
 */
#include <endian.h>
#include <sys/param.h>

#include "pattern.h"

typedef uint64_t vector __attribute__((vector_size(16), aligned(1), may_alias));

#define VECTOR sizeof(vector)

/* What repeating @word leaves @at bytes from the start. */
static inline vector words_at(uint64_t word, uint64_t at)
{
	unsigned int bits = at % 8 * 8;

	word = le64toh(word);
	word = htole64(word >> bits | word << (-bits & 63));
	return (vector){ word, word };
}

void words_write(unsigned char *data, uint64_t size, uint64_t word)
{
	uint64_t at = -(uintptr_t)data % VECTOR;
	vector words = words_at(word, at);

	if (size < VECTOR) {
		memcpy(data, (uint64_t[]){ word, word }, size);
		return;
	}
	*(vector *)data = words_at(word, 0);
	for (; at + 4 * VECTOR <= size; at += 4 * VECTOR) {
		vector *to = (vector *)(data + at);

		to[0] = words;
		to[1] = words;
		to[2] = words;
		to[3] = words;
	}
	for (; at + VECTOR <= size; at += VECTOR)
		*(vector *)(data + at) = words;
	*(vector *)(data + size - VECTOR) = words_at(word, size);
}

bool words_hold(const unsigned char *data, uint64_t size, uint64_t word)
{
	uint64_t at = -(uintptr_t)data % VECTOR;
	vector words = words_at(word, at), wrong;

	if (size < VECTOR)
		return !memcmp(data, (uint64_t[]){ word, word }, size);
	wrong = *(const vector *)data ^ words_at(word, 0);
	for (; at + 4 * VECTOR <= size; at += 4 * VECTOR) {
		const vector *from = (const vector *)(data + at);

		wrong |= (from[0] ^ words) | (from[1] ^ words) | (from[2] ^ words) |
			 (from[3] ^ words);
	}
	for (; at + VECTOR <= size; at += VECTOR)
		wrong |= *(const vector *)(data + at) ^ words;
	wrong |= *(const vector *)(data + size - VECTOR) ^ words_at(word, size);
	return !(wrong[0] | wrong[1]);
}

static uint64_t block_word(uint64_t number, uint64_t at)
{
	return pattern_word(number + (at << 22));
}

void pattern_write_blocks(unsigned char *data, uint64_t size, uint64_t number)
{
	for (uint64_t at = 0; at < size; at += PATTERN_BLOCK)
		words_write(data + at, MIN(size - at, PATTERN_BLOCK), block_word(number, at));
}

bool pattern_holds_blocks(const unsigned char *data, uint64_t size, uint64_t number)
{
	for (uint64_t at = 0; at < size; at += PATTERN_BLOCK)
		if (!words_hold(data + at, MIN(size - at, PATTERN_BLOCK), block_word(number, at)))
			return false;
	return true;
}
