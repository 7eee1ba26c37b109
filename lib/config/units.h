/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sizes and durations as people write them. This file and text.c keep no state and use nothing else
 * of the library, so the tools compile them in too.
 */
#ifndef CONFIG_UNITS_H
#define CONFIG_UNITS_H

#include <stdint.h>

#define US_PER_MS UINT64_C(1000)

struct size_text {
	char text[32];
};

/*
 * Reads 4096, 0x1000, 4K, 4 KiB, 1.5M and the like. Returns null, or the end of a sentence whose
 * subject is @text, such as "is negative".
 */
const char *units_parse_size(const char *text, uint64_t *size);

/*
 * Reads 250us, 1.5 s, 5m, 2h and the like, and returns as units_parse_size() does. @duration, and a
 * number with no unit, count in steps of @step_us microseconds.
 */
const char *units_parse_duration(const char *text, uint64_t step_us, uint64_t *duration);

/* Uses the largest unit that divides @size. */
const char *units_format_size(uint64_t size, struct size_text *buffer);

#endif
