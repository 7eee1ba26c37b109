// SPDX-License-Identifier: GPL-2.0
/* What the frozen tests share. */
#include <stdlib.h>
#include <sys/mman.h>

#include "support.h"

void *at_edge(const void *value, size_t size)
{
	char *edge = (char *)map_pages(2 * page_size(), PROT_READ | PROT_WRITE) + page_size();

	SYS(mprotect(edge, page_size(), PROT_NONE));
	return memcpy(edge - size, value, size);
}

void forget_environment(void)
{
	for (char **variable = environ; *variable;) {
		char name[256] = "";

		if (strncmp(*variable, "MEMTUG_", 7) != 0 || !strchr(*variable, '=')) {
			variable++;
			continue;
		}
		memccpy(name, *variable, '=', sizeof(name) - 1);
		name[strcspn(name, "=")] = '\0';
		CHECK(getenv(name) && !unsetenv(name));
		variable = environ;
	}
	SYS(setenv("MEMTUG_SETTINGS_FILE", "/dev/null", 1));
}

struct memtug_endpoint *open_endpoint(const char *setting, const char *another)
{
	const char *const settings[] = { setting ?: another, setting ? another : NULL, NULL };
	struct memtug_endpoint *endpoint;

	forget_environment();
	MUST(memtug_endpoint_open(SIZED(memtug_options, .settings = settings), &endpoint));
	return endpoint;
}

char *pattern(size_t length, unsigned int seed)
{
	char *bytes = scratch(length);

	for (size_t i = 0; i < length; i++)
		bytes[i] = (char)((i + seed) * 2654435761u >> 13);
	return bytes;
}
