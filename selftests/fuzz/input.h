/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The fuzzer's input, read as a series of choices. Past its end every choice is 0.
 *
 * Any bytes make a sensible run, and what crosses between endpoints starts as the real thing and is
 * then damaged. So random seeds already get past secrets, checksums and tokens.
 */
#ifndef SELFTESTS_INPUT_H
#define SELFTESTS_INPUT_H

#include "util/util.h"

/* Each target defines this, to play one input. */
void play(void);

bool input_left(void);

/* A number below @count, which is at most 256. */
unsigned int choose(unsigned int count);

static inline bool one_in(unsigned int count)
{
	return choose(count) == count - 1;
}

#define CHOOSE(array) ((array)[choose(ARRAY_SIZE(array))])

/* Any word, but most often a small one or one at an edge. */
uint64_t choose_word(void);

/* Changes one or a few fields of the @size bytes at @data. */
void damage(void *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : unmet(__FILE__, __LINE__, #condition))

__attribute__((noreturn)) void unmet(const char *file, int line, const char *condition);

#endif
