// SPDX-License-Identifier: BSD-2-Clause
/* Turns the benchmark's --path and --conduit into settings, and checks them before ranks start. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "transport_memtug.h"

static const char *path_option(const char *text)
{
	if (!strcasecmp(text, "auto"))
		return "auto";
	for (int path = 0; memtug_path_name(path); path++)
		if (!strcasecmp(text, memtug_path_name(path)))
			return memtug_path_name(path);
	bad_usage("bench", "--path: \"%s\" is not auto, mapped, device, cma or copy", text);
}

/* The ranks are on one node, so nothing listens beyond it unless the user says where. */
static void conduit_option(const char *text, char *setting, size_t size)
{
	bool says_where = strstr(text, "interface=") || strstr(text, "include=") ||
			  strstr(text, "kind=");

	if (!*text || strpbrk(text, " \t") || !strchr(text, '=') ||
	    snprintf(setting, size, "conduits=%s%s", text, says_where ? "" : ",interface=lo") >=
		    (int)size)
		bad_usage("bench", "--conduit: \"%s\" is not like provider=tcp,interface=lo", text);
}

/* Exits if a setting is bad. */
static void apply_settings(struct bench *bench, const char *const *settings)
{
	struct memtug_endpoint *endpoint = open_endpoint(settings);
	const char *paths = setting_value(endpoint, "paths");

	bench->path_is_forced = !strstr(paths, "copy") && strcmp(paths, "auto");
	/* Without the module, nothing else can be mapped. */
	if (bench->memory == MEMORY_KINDS && !strcmp(paths, "mapped"))
		bench->memory = MEMORY_SHARED;
	memtug_endpoint_close(endpoint);
}

void port_prepare(struct bench *bench)
{
	static char paths[32], conduits[512];
	static const char *settings[4];
	struct contender *memtug = &bench->plan.contenders[0];
	const char **next = settings;

	if (bench->path) {
		snprintf(paths, sizeof(paths), "paths=%s", path_option(bench->path));
		*next++ = paths;
	}
	if (bench->conduit) {
		conduit_option(bench->conduit, conduits, sizeof(conduits));
		*next++ = conduits;
		*next++ = "node=alone";
	}
	if (*settings)
		memtug->settings = settings;
	apply_settings(bench, memtug->settings);
}
