// SPDX-License-Identifier: GPL-2.0
/* Random numbers, lengths and patterns. */
#include <string.h>
#include <sys/param.h>

#include "data.h"

#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

static uint64_t random_name, random_count;

uint64_t mix(uint64_t a, uint64_t b)
{
	uint64_t value = a;

	for (int round = 0; round < 3; round++) {
		value = (value + b + 1) * GOLDEN;
		value ^= value >> 29;
	}
	return value;
}

void random_seed(uint64_t seed)
{
	random_name = seed;
	random_count = 0;
}

uint64_t random_below(uint64_t sides)
{
	return mix(random_name, random_count++) % sides;
}

uint64_t length_of(uint64_t name, uint64_t most)
{
	uint64_t class = mix(name, 1) % 65536, detail = mix(name, 2), length;
	int top = !class ? 24 : class < 1000 ? 21 : class < 12000 ? 18 : class < 30000 ? 13 : 7;
	uint64_t power = UINT64_C(1) << (top - (class ? mix(name, 3) % 7 : 0));

	switch (mix(name, 4) % 4) {
	case 0:
		length = power - 1 + detail % 3;
		break;
	case 1: /* a header's length short of it */
		length = power - detail % MIN(power + 1, 64);
		break;
	default:
		length = detail % power;
	}
	return length <= most ? length : detail % (most + 1);
}

uint64_t pattern_word(uint64_t name, uint64_t index)
{
	uint64_t word = (name + index) * GOLDEN;

	return word ^ word >> 32;
}

void pattern_fill(void *data, uint64_t name, uint64_t offset, uint64_t length)
{
	char *to = data;

	while (length) {
		uint64_t word = pattern_word(name, offset / 8), part = MIN(8 - offset % 8, length);

		if (part == 8)
			memcpy(to, &word, 8);
		else
			memcpy(to, (char *)&word + offset % 8, part);
		to += part;
		offset += part;
		length -= part;
	}
}

uint64_t bytes_compare(const void *data, const void *expected, uint64_t length)
{
	uint64_t at = 0;

	if (!length || !memcmp(data, expected, length))
		return length;
	/* Bytes that are still changing may be right by now. They were wrong all the same. */
	while (at < length - 1 && ((const char *)data)[at] == ((const char *)expected)[at])
		at++;
	return at;
}

uint64_t pattern_compare(const void *data, uint64_t name, uint64_t offset, uint64_t length)
{
	char expected[4096];

	for (uint64_t at = 0; at < length; at += sizeof(expected)) {
		uint64_t part = MIN(sizeof(expected), length - at), good;

		pattern_fill(expected, name, offset + at, part);
		good = bytes_compare((const char *)data + at, expected, part);
		if (good < part)
			return at + good;
	}
	return length;
}
