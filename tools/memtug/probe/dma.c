// SPDX-License-Identifier: BSD-2-Clause
/* Reads the module's lists of channels, and looks each channel up in the kernel's dma class. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "dma.h"
#include "procfs.h"

#define KIND_MAX 96

static void find_kind(const char *channel, char kind[KIND_MAX])
{
	char path[128], driver[PATH_MAX] = "";
	const char *name;
	int64_t node;

	snprintf(path, sizeof(path), "/sys/class/dma/%s/device/driver", channel);
	name = readlink(path, driver, sizeof(driver) - 1) > 0 ? basename(driver) : "no driver";
	snprintf(path, sizeof(path), "/sys/class/dma/%s/device/numa_node", channel);
	node = read_number(path, -1);
	if (node < 0)
		snprintf(kind, KIND_MAX, "%.64s", name);
	else
		snprintf(kind, KIND_MAX, "%.64s, node %d", name, (int)node);
}

static void append_entry(char *text, size_t size, const char *first, unsigned int count,
			 const char *kind)
{
	size_t used = strlen(text);
	char more[32] = "";

	if (count > 1)
		snprintf(more, sizeof(more), " and %u more", count - 1);
	snprintf(text + used, size - used, "%s%s%s (%s)", used ? ", " : "", first, more, kind);
}

unsigned int dma_describe(const char *listing, char *text, size_t size)
{
	char names[4096], kind[KIND_MAX], last_kind[KIND_MAX], *rest;
	unsigned int total = 0, alike = 0;
	const char *first = NULL;

	*text = '\0';
	read_text(names, sizeof(names), "/sys/class/misc/memtug/%s", listing);
	for (char *name = strtok_r(names, "\n ", &rest); name;
	     name = strtok_r(NULL, "\n ", &rest)) {
		find_kind(name, kind);
		if (alike && strcmp(kind, last_kind) != 0) {
			append_entry(text, size, first, alike, last_kind);
			alike = 0;
		}
		if (!alike++)
			first = name;
		memcpy(last_kind, kind, sizeof(kind));
		total++;
	}
	if (alike)
		append_entry(text, size, first, alike, last_kind);
	return total;
}
