/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Data that shows whether a transfer happened. Each block repeats one word, which is made of the
 * transfer's number and the block's place, so a stale, misplaced or short transfer is caught. Every
 * byte is written and read, at the speed of a vectorised loop and wherever the buffer starts.
 */
#ifndef PATTERN_H
#define PATTERN_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define PATTERN_BLOCK 1024

/* Repeats the bytes of @word, or says whether they are repeated. */
void words_write(unsigned char *data, uint64_t size, uint64_t word);
bool words_hold(const unsigned char *data, uint64_t size, uint64_t word);

void pattern_write_blocks(unsigned char *data, uint64_t size, uint64_t number);
bool pattern_holds_blocks(const unsigned char *data, uint64_t size, uint64_t number);

static inline uint64_t pattern_word(uint64_t number)
{
	/* An odd multiplier, so that every byte changes from one number to the next. */
	return number * UINT64_C(0x9e3779b97f4a7c15);
}

/* A single word is handled in line, since a call would take as long as a library's send. */
static inline void pattern_write(unsigned char *data, uint64_t size, uint64_t number)
{
	uint64_t word = pattern_word(number);

	if (size == sizeof(word))
		memcpy(data, &word, sizeof(word));
	else
		pattern_write_blocks(data, size, number);
}

static inline bool pattern_holds(const unsigned char *data, uint64_t size, uint64_t number)
{
	uint64_t word = pattern_word(number);

	if (size == sizeof(word))
		return !memcmp(data, &word, sizeof(word));
	return pattern_holds_blocks(data, size, number);
}

#endif
