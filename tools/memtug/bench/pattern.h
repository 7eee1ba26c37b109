/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Data that shows whether a transfer happened. Each cache line starts with a word made of the
 * transfer's number and the line's place, and the last byte is marked too, so a stale, misplaced or
 * short transfer is caught. Writing it also takes every line from the other CPU's cache.
 */
#ifndef PATTERN_H
#define PATTERN_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define PATTERN_LINE 64

static inline uint64_t pattern_word(uint64_t number, uint64_t at)
{
	/* An odd multiplier, so that every byte changes from one transfer to the next. */
	return (number + (at << 26)) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline bool pattern_marks_last_byte(uint64_t size)
{
	return size && size % PATTERN_LINE != sizeof(uint64_t);
}

static inline void pattern_write(unsigned char *data, uint64_t size, uint64_t number)
{
	for (uint64_t at = 0; at + sizeof(uint64_t) <= size; at += PATTERN_LINE) {
		uint64_t word = pattern_word(number, at);

		memcpy(data + at, &word, sizeof(word));
	}
	if (pattern_marks_last_byte(size))
		data[size - 1] = (unsigned char)number;
}

static inline bool pattern_holds(const unsigned char *data, uint64_t size, uint64_t number)
{
	for (uint64_t at = 0; at + sizeof(uint64_t) <= size; at += PATTERN_LINE) {
		uint64_t word;

		memcpy(&word, data + at, sizeof(word));
		if (word != pattern_word(number, at))
			return false;
	}
	return !pattern_marks_last_byte(size) || data[size - 1] == (unsigned char)number;
}

#endif
