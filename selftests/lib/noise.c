// SPDX-License-Identifier: GPL-2.0
/* One table of random bytes, made before the harness forks. A seed picks a place in it. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "noise.h"

#define PLACES (256 * KIB)
#define TABLE_SIZE (NOISE_MAX + PLACES)

static const unsigned char *table;

/* SplitMix64. */
uint64_t random_next(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

static void __attribute__((constructor)) noise_init(void)
{
	uint64_t *words = map_pages(TABLE_SIZE, PROT_READ | PROT_WRITE);
	uint64_t state = 0;

	for (size_t i = 0; i < TABLE_SIZE / sizeof(*words); i++)
		words[i] = random_next(&state);
	SYS(mprotect(words, TABLE_SIZE, PROT_READ));
	table = (const unsigned char *)words;
}

const unsigned char *noise(uint64_t seed)
{
	return table + random_next(&seed) % PLACES;
}

unsigned char *noise_copy(uint64_t seed, size_t length)
{
	CHECK(length <= NOISE_MAX);
	return memcpy(scratch(length), noise(seed), length);
}

bool same(const void *expected, const void *seen, size_t length)
{
	const unsigned char *want = expected, *have = seen;
	size_t at = 0;

	if (!length || !memcmp(want, have, length))
		return true;
	while (at < length - 1 && want[at] == have[at])
		at++;
	fprintf(stderr, "# byte %zu of %zu is %#x, not %#x\n", at, length, have[at], want[at]);
	return false;
}

bool all_zero(const void *data, size_t length)
{
	const unsigned char *bytes = data;

	return !length || (!bytes[0] && !memcmp(bytes, bytes + 1, length - 1));
}
