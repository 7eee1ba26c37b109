// SPDX-License-Identifier: BSD-2-Clause
/*
 * Every setting. To add one, give it a member in struct config and a row here, and run
 * "make update-settings", which adds it to the last table of Documentation/settings.md.
 */
#include <stdlib.h>
#include <string.h>

#include "config/attributes.h"
#include "config/setting.h"
#include "config/text.h"
#include "config/units.h"
#include "util/abi.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

#define MEMBER(member) #member, offsetof(struct config, member)

static const char *const huge_policies[] = { "never", "try", "always", NULL };
static const char *const ptracers[] = { "auto", "none", "parent", "any", NULL };
const char *const launcher_names[] = { "auto", "memtug", "torchrun", "deepspeed", "pmix",
				       "flux", "hydra",	 "slurm",    "none",	  NULL };
static const char *const toggles[] = { "off", "on", NULL };
static const char *const trusts[] = { "job", "user", NULL };
static const char *const export_users[] = { "owner", "group", "anyone", NULL };
const char *const reduce_kernel_names[] = { "auto", "avx512", "avx2", "neon", "scalar", NULL };
static const char *const log_levels[] = { "none", "error", "warning", "info", "debug", NULL };

static const struct setting settings[] = {
	{ MEMBER(paths), &setting_paths, "auto",
	  .help = "Paths for get, put and rendezvous, best first. One name forces it." },
	{ MEMBER(inline_threshold), &setting_size, "16K", .min = 0, .max = 16 * KIB,
	  .help = "The longest message inside the ring, room permitting." },
	{ MEMBER(eager_threshold), &setting_size, "32K", .min = KIB, .max = 16 * MIB,
	  .help = "A fragment's size, and the longest unfragmented message." },
	{ MEMBER(single_copy_threshold), &setting_size, "256K", .min = KIB, .max = UINT64_MAX,
	  .unlimited = "never",
	  .help = "From this length, messages of several fragments use rendezvous." },
	{ MEMBER(mapped_threshold), &setting_size, "32K", .min = KIB, .max = UINT64_MAX,
	  .unlimited = "never",
	  .help = "The rendezvous threshold for tagged messages in allocator memory." },
	{ MEMBER(streaming_threshold), &setting_size, "32M", .min = KIB, .max = UINT64_MAX,
	  .unlimited = "never", .help = "From this length, what is received bypasses the cache." },
	{ MEMBER(piece_size), &setting_size, "32K", .min = KIB, .max = 16 * MIB,
	  .help = "The pipeline's longest piece, up to eager_threshold." },
	{ MEMBER(unexpected_limit), &setting_size, "16M", .min = 0, .max = UINT64_MAX,
	  .unlimited = "unlimited",
	  .help = "Memory for unexpected messages, before senders keep their data." },
	{ MEMBER(unexpected_exempt), &setting_size, "0", .min = 0, .max = MIB,
	  .help = "Unless 0, messages up to this length are kept even past unexpected_limit." },
	{ MEMBER(sender_help), &setting_choice, "on", .choices = toggles,
	  .help = "Whether a rendezvous sender shares the copying." },
	{ MEMBER(spin_us), &setting_duration, "100", .step_us = 1, .min = 0, .max = UINT64_MAX,
	  .unlimited = "forever",
	  .help = "Microseconds that a wait spins on a free CPU before sleeping." },
	{ MEMBER(async_threshold), &setting_size, "4M", .min = 1, .max = UINT64_MAX,
	  .unlimited = "never",
	  .help = "From this length, device gets and puts run in io_uring workers." },
	{ MEMBER(dma_threshold), &setting_size, "never", .min = 16 * KIB, .max = UINT64_MAX,
	  .unlimited = "never",
	  .help = "From this length, background gets and puts go to a DMA engine." },
	{ MEMBER(registration_cache), &setting_count, "64", .min = 0, .max = 65536,
	  .help = "Message buffers in the registration cache. 0 deregisters each." },
	{ MEMBER(fast_box_threshold), &setting_count, "16", .min = 1, .max = GIB,
	  .help = "Messages within about 100 ms that earn a peer a fast box." },
	{ MEMBER(fast_box_count), &setting_count, "16", .min = 0, .max = 1024,
	  .help = "Most fast boxes at once." },
	{ MEMBER(fast_box_size), &setting_size, "256K", .min = 4 * KIB, .max = 16 * MIB,
	  .power_of_two = true, .help = "Each fast box's size." },
	{ MEMBER(credits), &setting_count, "16", .min = 1, .max = 4096,
	  .help = "Most fragments in flight to one peer." },
	{ MEMBER(max_requests), &setting_count, "1M", .min = 1, .max = GIB,
	  .help = "Most requests." },
	{ MEMBER(max_fragments), &setting_count, "512", .min = 1, .max = MIB,
	  .help = "Most fragments." },
	{ MEMBER(max_peers), &setting_count, "4096", .min = 1, .max = 65536,
	  .help = "Most connections." },
	{ MEMBER(max_regions), &setting_count, "64K", .min = 1, .max = 16 * MIB,
	  .help = "Most registered regions." },
	{ MEMBER(map_alignment), &setting_size, "2M", .min = 4 * KIB, .max = GIB,
	  .power_of_two = true,
	  .help = "The mapping cache's granule for peers' allocator memory." },
	{ MEMBER(huge_rings), &setting_choice, "never", .choices = huge_policies,
	  .help = "Whether rings use reserved huge pages." },
	{ MEMBER(trust), &setting_choice, "job", .choices = trusts,
	  .help = "Who may map more than is meant for them: the job's ranks, or all the user's peers." },
	{ MEMBER(export_users), &setting_choice, "owner", .choices = export_users,
	  .help = "Whose mode bits count in exports and XPMEM segments." },
	{ MEMBER(socket_dir), &setting_directory, "",
	  .help = "Where to listen for other network namespaces. Empty means abstract sockets." },
	{ MEMBER(conduits), &setting_conduits, "",
	  .help = "Conduits to remote peers that open with the endpoint, separated by spaces." },
	{ MEMBER(node), &setting_text, "",
	  .help = "Only endpoints that agree here share memory. The word alone matches nobody." },
	{ MEMBER(job_key), &setting_text, "", .help = "What remote traffic must carry." },
	{ MEMBER(conduit_timeout_ms), &setting_duration, "30000", .step_us = US_PER_MS, .min = 100,
	  .max = UINT64_MAX, .unlimited = "never",
	  .help = "Milliseconds of silence before a remote peer has failed." },
	{ MEMBER(conduit_window), &setting_size, "512K", .min = WINDOW_MIN, .max = WINDOW_MAX,
	  .help = "Unread bytes that each remote peer may send." },
	{ MEMBER(conduit_cache), &setting_size, "1G", .min = 0, .max = 1024 * GIB,
	  .help = "Region and allocator memory in a conduit's registration cache." },
	{ MEMBER(rma_threshold), &setting_size, "128K", .min = KIB, .max = UINT64_MAX,
	  .unlimited = "never", .help = "From this length, remote transfers use RDMA." },
	{ MEMBER(group_timeout_ms), &setting_duration, "never", .step_us = US_PER_MS, .min = 1,
	  .max = UINT64_MAX, .unlimited = "never",
	  .help = "Milliseconds that a collective waits for a member." },
	{ MEMBER(group_buffer_size), &setting_size, "256K", .min = GROUP_BUFFER_MIN,
	  .max = GROUP_BUFFER_MAX, .power_of_two = true,
	  .help = "The size of each of a member's two collective buffers." },
	{ MEMBER(group_map_threshold), &setting_size, "8M", .min = 1, .max = UINT64_MAX,
	  .unlimited = "never",
	  .help = "From this length, collectives read mappable buffers in place." },
	{ MEMBER(reduce_kernels), &setting_choice, "auto", .choices = reduce_kernel_names,
	  .help = "Instructions for reductions. auto is the CPU's best." },
	{ MEMBER(launcher), &setting_choice, "auto", .choices = launcher_names,
	  .help = "Whose variables a join reads. none makes a job of one." },
	{ MEMBER(join_timeout_ms), &setting_duration, "300000", .step_us = US_PER_MS, .min = 1,
	  .max = UINT64_MAX, .unlimited = "never",
	  .help = "Milliseconds that a join waits for other ranks." },
	{ MEMBER(close_timeout_ms), &setting_duration, "10000", .step_us = US_PER_MS, .min = 0,
	  .max = UINT64_MAX, .unlimited = "never",
	  .help = "Milliseconds that a close waits for a peer to take the next queued send." },
	{ MEMBER(job_memory), &setting_size, "128M", .min = 0, .max = UINT64_MAX,
	  .unlimited = "unlimited", .help = "Shared message memory that a node's ranks divide." },
	{ MEMBER(ptracer), &setting_choice, "auto", .choices = ptracers,
	  .help = "Whose descendants Yama lets use cma here. auto means memtug run." },
	{ "log_level", offsetof(struct config, log.level), &setting_choice, "warning",
	  .choices = log_levels, .help = "The least important messages logged." },
};

_Static_assert(ARRAY_SIZE(settings) <= SETTINGS_MAX, "config.source has no room for every row");

const struct setting *setting_at(unsigned int index)
{
	return index < ARRAY_SIZE(settings) ? &settings[index] : NULL;
}

int setting_find(const char *name)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(settings); i++)
		if (text_is(name, settings[i].name))
			return (int)i;
	return -ENOENT;
}

bool config_is_default(const struct config *config, const void *member)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(settings); i++)
		if ((const char *)config + settings[i].offset == member)
			return config->source[i] == SOURCE_DEFAULT;
	return false;
}

/* Makes config->description the setting's value, a null byte, and its range. */
static int describe(struct config *config, const struct setting *setting)
{
	size_t length;
	char *text;
	FILE *out = open_memstream(&text, &length);

	if (!out)
		return fail_errno("describing a setting");
	setting->type->print(setting, setting_member(setting, config), out);
	fputc('\0', out);
	setting->type->print_range(setting, out);
	if (text_stream_close(out, &text))
		return fail(-ENOMEM, "no memory to describe a setting");
	free(config->description);
	config->description = text;
	return 0;
}

int config_describe(struct config *config, unsigned int index, struct memtug_setting_info *info)
{
	static const char *const sources[] = { "default", "file", "environment", "options" };
	const struct setting *setting = setting_at(index);
	struct memtug_setting_info row;
	int err;

	if (!setting)
		return fail(-ENOENT, "there are only %zu settings", ARRAY_SIZE(settings));
	err = describe(config, setting);
	if (err)
		return err;
	row = (struct memtug_setting_info){
		.name = setting->name,
		.help = setting->help,
		.value = config->description,
		.default_value = setting->default_value,
		.range = config->description + strlen(config->description) + 1,
		.source = sources[config->source[index]],
	};
	return abi_write(info, &row, sizeof(row), size_through(struct memtug_setting_info, source));
}
