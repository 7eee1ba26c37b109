// SPDX-License-Identifier: GPL-2.0
/* Gives each instance settings of its own, so that no two peers agree on a threshold or a path. */
#include <stdio.h>
#include <string.h>

#include "rank.h"
#include "sandbox.h"

#define VALUES_MAX 4

/* Each ends in copy, so that no operation may fail for want of a path. */
static const char *const paths[] = {
	"auto", "cma,copy", "device,copy", "copy", "mapped,copy", "auto", "device,cma,mapped,copy",
};

static const struct choice {
	const char *name;
	const char *values[VALUES_MAX];
} choices[] = {
	{ "inline_threshold", { "0", "64", "4K", "16K" } },
	{ "eager_threshold", { "1K", "4K", "8K", "256K" } },
	{ "single_copy_threshold", { "1K", "8K", "64K", "never" } },
	{ "mapped_threshold", { "1K", "4K", "256K", "never" } },
	{ "streaming_threshold", { "1K", "64K", "1M", "never" } },
	{ "piece_size", { "1K", "4K", "64K", "1M" } },
	{ "unexpected_limit", { "0", "4K", "256K", "unlimited" } },
	{ "sender_help", { "off", "on", "off", "on" } },
	{ "spin_us", { "0", "0", "5", "1000" } },
	{ "async_threshold", { "1", "4K", "128K", "never" } },
	{ "registration_cache", { "0", "1", "4", "1024" } },
	{ "fast_box_threshold", { "1", "2", "200", "1G" } },
	{ "fast_box_count", { "0", "1", "2", "3" } },
	{ "fast_box_size", { "4K", "8K", "16K", "1M" } },
	{ "credits", { "1", "2", "4", "128" } },
	{ "max_fragments", { "1", "4", "16", "64" } },
	{ "map_alignment", { "4K", "64K", "16M", "1G" } },
	{ "huge_rings", { "try", "never", "never", "never" } },
	{ "group_buffer_size", { "8K", "16K", "64K", "1M" } },
	{ "group_map_threshold", { "1", "4K", "16K", "never" } },
};

struct profile {
	char texts[COUNT_OF(choices) + 5][96];
	const char *settings[COUNT_OF(choices) + 6];
	size_t count;
};

bool profile_has(const char *word)
{
	return strstr(self.instance->settings, word);
}

static void note(const char *word)
{
	char *all = self.instance->settings;
	size_t used = strlen(all);

	snprintf(all + used, sizeof(self.instance->settings) - used, " %s", word);
}

static void set(struct profile *profile, const char *name, const char *value)
{
	char *setting = profile->texts[profile->count];

	snprintf(setting, sizeof(*profile->texts), "%s=%s", name, value);
	profile->settings[profile->count++] = setting;
	note(setting);
}

static uint32_t vary(struct profile *profile)
{
	set(profile, "paths", paths[(self.id / SLOTS_MAX + self.id % SLOTS_MAX) % COUNT_OF(paths)]);
	for (size_t i = 0; i < COUNT_OF(choices); i++)
		/* A node's file has huge pages for pools like its first rank's, and these differ. */
		if (one_in(3) && !(self.instance->job && !strcmp(choices[i].name, "huge_rings")))
			set(profile, choices[i].name, choices[i].values[random_below(VALUES_MAX)]);
	/* It can pin nothing, and under root it loses its ptrace rights over the others. */
	if (one_in(4)) {
		forbid_pins();
		note("(no pins)");
	}
	if (one_in(4)) {
		note("(progress thread)");
		return MEMTUG_ENDPOINT_PROGRESS_THREAD;
	}
	return one_in(4) ? MEMTUG_ENDPOINT_SHARED : 0;
}

/* No failure is injected meanwhile. A rank can be one call ahead, so two tables take turns. */
static int allgather(const void *mine, void *all, size_t size, void *arg)
{
	uint64_t number = LOAD(state->gathers[self.id % SLOTS_MAX]);
	char *next = all;

	memcpy(state->gathered[number % 2][self.id % SLOTS_MAX], mine, size);
	INCREMENT(state->gathers[self.id % SLOTS_MAX]);
	for (int slot = 0; slot < state->slots; slot++) {
		if (!(self.instance->job >> slot & 1))
			continue;
		while (LOAD(state->gathers[slot]) <= number)
			usleep(200);
		next = mempcpy(next, state->gathered[number % 2][slot], size);
	}
	return 0;
}

static void join_job(const struct memtug_options *endpoint)
{
	uint32_t slots = self.instance->job;
	struct memtug_job_options options = {
		.size = sizeof(options),
		.endpoint = endpoint,
		.allgather = allgather,
		.rank = __builtin_popcount(slots & ((1u << self.id % SLOTS_MAX) - 1)),
		.ranks = __builtin_popcount(slots),
	};

	note("(in a job)");
	MUST(memtug_job_join(&options, &self.job));
	self.endpoint = memtug_job_endpoint(self.job);
	stat_add(STAT_JOINS, 1);
}

void open_endpoint(void)
{
	struct profile profile = {};
	struct memtug_options options = {
		.size = sizeof(options),
		.settings = profile.settings,
		.settings_file = "",
	};

	set(&profile, "socket_dir", state->socket_dir);
	set(&profile, "ptracer", "parent");
	/* A receiver may be in a collective that waits for the rank that closes. */
	set(&profile, "close_timeout_ms", "300");
	set(&profile, "trust",
	    (self.id / SLOTS_MAX + self.id % SLOTS_MAX) % 4 == 3 ? "job" : "user");
	if (self.id % SLOTS_MAX != SURVIVOR)
		options.flags = vary(&profile);
	if (self.instance->job)
		join_job(&options);
	else
		MUST(memtug_endpoint_open(&options, &self.endpoint));
}
