// SPDX-License-Identifier: GPL-2.0
/* What libFuzzer calls, and the reading of its input. */
#include <dirent.h>
#include <memtug.h>
#include <stdio.h>
#include <stdlib.h>

#include "input.h"
#include "sandbox.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const uint8_t *next, *end;

bool input_left(void)
{
	return next < end;
}

unsigned int choose(unsigned int count)
{
	return input_left() ? *next++ % count : 0;
}

uint64_t choose_word(void)
{
	uint64_t word = 0;

	switch (choose(6)) {
	case 0:
		return choose(4);
	case 1:
		return choose(256);
	case 2:
		return -(uint64_t)choose(128);
	case 3:
		return UINT64_C(1) << choose(64);
	case 4:
		return (UINT64_C(2) << choose(64)) - 1;
	default:
		for (size_t i = 0; i < sizeof(word); i++)
			word = word << 8 | choose(256);
		return word;
	}
}

static void damage_field(char *data, size_t size)
{
	size_t width = (size_t)1 << choose(4);
	uint64_t value = 0;

	if (width > size)
		width = 1;
	data += (choose(256) + (size > 256 ? choose(256) * 256 : 0)) % (size / width) * width;
	memcpy(&value, data, width);
	value = choose_word() + (choose(2) ? value : 0);
	memcpy(data, &value, width);
}

void damage(void *data, size_t size)
{
	if (!size)
		return;
	do
		damage_field(data, size);
	while (one_in(4));
}

void unmet(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: expected %s; the last error was: %s\n", file, line, condition,
		memtug_last_error());
	abort();
}

static int count_descriptors(void)
{
	DIR *listing = opendir("/proc/self/fd");
	int count = 0;

	REQUIRE(listing);
	while (readdir(listing))
		count++;
	closedir(listing);
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int descriptors = count_descriptors();

	next = data;
	end = data + size;
	sandbox_reset();
	play();
	REQUIRE(count_descriptors() == descriptors);
	return 0;
}
