/* SPDX-License-Identifier: BSD-2-Clause */
/* The values of an endpoint's settings, checked when loaded. Only a join changes any later. */
#ifndef CONFIG_CONFIG_H
#define CONFIG_CONFIG_H

#include "util/error.h"

#define PATH_COUNT (MEMTUG_PATH_COPY + 1)
#define SETTINGS_MAX 64

enum huge_policy {
	HUGE_NEVER,
	HUGE_TRY,
	HUGE_ALWAYS,
};

extern const char *const launcher_names[];
extern const char *const reduce_kernel_names[];

#define GROUP_BUFFER_MIN (UINT64_C(8) << 10)
#define GROUP_BUFFER_MAX (UINT64_C(64) << 20)

enum ptracer {
	PTRACER_AUTO,
	PTRACER_NONE,
	PTRACER_PARENT,
	PTRACER_ANY,
};

enum toggle {
	TOGGLE_OFF,
	TOGGLE_ON,
};

/* Which peers may share more memory than was sent to them or registered for them. */
enum trust {
	TRUST_JOB,
	TRUST_USER,
};

/* Each includes those before it. */
enum export_users {
	EXPORT_OWNER,
	EXPORT_GROUP,
	EXPORT_ANYONE,
};

/* At least one path, each at most once, best first. */
struct path_order {
	unsigned int count;
	enum memtug_path path[PATH_COUNT];
	bool automatic; /* given as "auto" */
};

struct config {
	struct path_order paths;
	uint64_t inline_threshold;
	uint64_t eager_threshold;
	uint64_t single_copy_threshold;
	uint64_t mapped_threshold;
	uint64_t streaming_threshold;
	uint64_t piece_size;
	uint64_t unexpected_limit;
	uint64_t unexpected_exempt;
	enum toggle sender_help;
	uint64_t spin_us;
	uint64_t close_timeout_ms;
	uint64_t async_threshold;
	uint64_t dma_threshold;
	uint64_t registration_cache;
	uint64_t fast_box_threshold;
	uint64_t fast_box_count;
	uint64_t fast_box_size;
	uint64_t credits;
	uint64_t max_requests;
	uint64_t max_fragments;
	uint64_t max_peers;
	uint64_t max_regions;
	uint64_t map_alignment;
	enum huge_policy huge_rings;
	enum trust trust;
	enum export_users export_users;
	char *socket_dir; /* null for abstract sockets */
	char *conduits; /* these three are null if not set */
	char *node;
	char *job_key;
	uint64_t conduit_timeout_ms; /* UINT64_MAX for never */
	uint64_t conduit_window;
	uint64_t conduit_cache;
	uint64_t rma_threshold;
	uint64_t group_timeout_ms; /* UINT64_MAX for never */
	uint64_t group_buffer_size;
	uint64_t group_map_threshold;
	unsigned int reduce_kernels; /* an index of reduce_kernel_names */
	unsigned int launcher; /* an index into launcher_names[] */
	uint64_t join_timeout_ms;
	uint64_t job_memory;
	enum ptracer ptracer;
	struct log log;
	unsigned int flags; /* of the options */

	/* Private to this layer. */
	unsigned char source[SETTINGS_MAX]; /* enum source, by row of the table */
	char *description; /* the strings that config_describe() last handed out */
};

/*
 * @options is the caller's own struct, or null. Release with config_release(), which is harmless
 * after a failure and on a zeroed struct.
 */
int config_load(struct config *config, const struct memtug_options *options);
void config_release(struct config *config);

/* Whether no source gave a value for @member, which points into @config. */
bool config_is_default(const struct config *config, const void *member);

/* The body of memtug_endpoint_setting(). */
int config_describe(struct config *config, unsigned int index, struct memtug_setting_info *info);

static inline bool config_allows(const struct config *config, enum memtug_path path)
{
	for (unsigned int i = 0; i < config->paths.count; i++)
		if (config->paths.path[i] == path)
			return true;
	return false;
}

#endif
