// SPDX-License-Identifier: BSD-2-Clause
/*
 * Every setting. To add one, give it a member in struct config and a row here, and run
 * "make update-settings".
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
const char *const launcher_names[] = {
	"auto", "memtug", "torchrun", "pmix", "slurm", "none", NULL
};
static const char *const toggles[] = { "off", "on", NULL };
static const char *const trusts[] = { "job", "user", NULL };
static const char *const export_users[] = { "owner", "group", "anyone", NULL };
const char *const reduce_kernel_names[] = { "auto", "avx512", "avx2", "neon", "scalar", NULL };
static const char *const log_levels[] = { "none", "error", "warning", "info", "debug", NULL };

static const struct setting settings[] = {
	{ MEMBER(paths), &setting_paths, "auto",
	  .help = "The paths for get, put and long messages, best first. One name forces it." },
	{ MEMBER(inline_threshold), &setting_size, "16K", .min = 0, .max = 16 * KIB,
	  .help = "Messages up to this long travel inside the ring, where it has room." },
	{ MEMBER(eager_threshold), &setting_size, "32K", .min = KIB, .max = 16 * MIB,
	  .help = "The size of a fragment, and the longest message that goes in one piece." },
	{ MEMBER(single_copy_threshold), &setting_size, "256K", .min = KIB, .max = UINT64_MAX,
	  .unlimited = "never",
	  .help = "From this length, a message of several fragments is offered for a single copy." },
	{ MEMBER(mapped_threshold), &setting_size, "32K", .min = KIB, .max = UINT64_MAX,
	  .unlimited = "never",
	  .help = "From this length, so is a tagged message that lies in allocator memory." },
	{ MEMBER(streaming_threshold), &setting_size, "32M", .min = KIB, .max = UINT64_MAX,
	  .unlimited = "never",
	  .help = "From this length, an offered message is written with non-temporal stores." },
	{ MEMBER(piece_size), &setting_size, "16K", .min = KIB, .max = 16 * MIB,
	  .help = "The longest piece of a message in the copy pipeline, up to eager_threshold." },
	{ MEMBER(unexpected_limit), &setting_size, "16M", .min = 0, .max = UINT64_MAX,
	  .unlimited = "unlimited",
	  .help = "How much memory messages with no receive take before senders keep their data." },
	{ MEMBER(sender_help), &setting_choice, "on", .choices = toggles,
	  .help = "Whether a long message's sender writes part of it to the receive buffer." },
	{ MEMBER(spin_us), &setting_duration, "100", .step_us = 1, .min = 0, .max = UINT64_MAX,
	  .unlimited = "forever",
	  .help = "How many microseconds a wait spins before it sleeps, if the CPU is free." },
	{ MEMBER(async_threshold), &setting_size, "4M", .min = 1, .max = UINT64_MAX,
	  .unlimited = "never",
	  .help = "From this length, a get or put on the device path runs in an io_uring worker." },
	{ MEMBER(registration_cache), &setting_count, "64", .min = 0, .max = 65536,
	  .help = "How many message buffers stay within reach of their peers. 0 withdraws each." },
	{ MEMBER(fast_box_threshold), &setting_count, "16", .min = 1, .max = GIB,
	  .help = "How many messages to a peer within about 100 ms earn it a fast box." },
	{ MEMBER(fast_box_count), &setting_count, "16", .min = 0, .max = 1024,
	  .help = "How many peers can have a fast box at once." },
	{ MEMBER(fast_box_size), &setting_size, "256K", .min = 4 * KIB, .max = 16 * MIB,
	  .power_of_two = true, .help = "The size of each fast box." },
	{ MEMBER(credits), &setting_count, "16", .min = 1, .max = 4096,
	  .help = "How many fragments can be in flight to one peer." },
	{ MEMBER(max_requests), &setting_count, "1M", .min = 1, .max = GIB,
	  .help = "How far the pool of requests can grow." },
	{ MEMBER(max_fragments), &setting_count, "512", .min = 1, .max = MIB,
	  .help = "How far the pool of fragments can grow." },
	{ MEMBER(max_peers), &setting_count, "4096", .min = 1, .max = 65536,
	  .help = "How many connections the endpoint can have." },
	{ MEMBER(max_regions), &setting_count, "64K", .min = 1, .max = 16 * MIB,
	  .help = "How many regions can be registered at once." },
	{ MEMBER(map_alignment), &setting_size, "2M", .min = 4 * KIB, .max = GIB,
	  .power_of_two = true,
	  .help = "Mappings of a peer's allocator memory widen to this, so neighbours share one." },
	{ MEMBER(huge_rings), &setting_choice, "never", .choices = huge_policies,
	  .help = "Whether rings lie in reserved huge pages." },
	{ MEMBER(trust), &setting_choice, "job", .choices = trusts,
	  .help = "Who may map more than is meant for them: the job's ranks, or all the user's peers." },
	{ MEMBER(export_users), &setting_choice, "owner", .choices = export_users,
	  .help = "Whose bits count in the mode of an export or an XPMEM segment." },
	{ MEMBER(socket_dir), &setting_directory, "",
	  .help = "Where to listen for other network namespaces. Empty means abstract sockets." },
	{ MEMBER(conduits), &setting_conduits, "",
	  .help = "The conduits that an endpoint opens at once, separated by spaces." },
	{ MEMBER(node), &setting_text, "",
	  .help = "Only endpoints that agree in this share memory. The word alone matches nobody." },
	{ MEMBER(job_key), &setting_text, "", .help = "What traffic from other nodes must carry." },
	{ MEMBER(conduit_timeout_ms), &setting_duration, "30000", .step_us = US_PER_MS, .min = 100,
	  .max = UINT64_MAX, .unlimited = "never",
	  .help = "After how many milliseconds of silence a peer on another node has failed." },
	{ MEMBER(conduit_window), &setting_size, "512K", .min = WINDOW_MIN, .max = WINDOW_MAX,
	  .help = "How much each peer may send through a conduit ahead of what has been read." },
	{ MEMBER(conduit_cache), &setting_size, "1G", .min = 0, .max = 1024 * GIB,
	  .help = "How much memory of regions and the allocator stays registered with a conduit." },
	{ MEMBER(rma_threshold), &setting_size, "128K", .min = KIB, .max = UINT64_MAX,
	  .unlimited = "never", .help = "From this length, data crosses a conduit by RMA." },
	{ MEMBER(group_timeout_ms), &setting_duration, "never", .step_us = US_PER_MS, .min = 1,
	  .max = UINT64_MAX, .unlimited = "never",
	  .help = "After how many milliseconds of waiting for a member a collective fails." },
	{ MEMBER(group_buffer_size), &setting_size, "256K", .min = GROUP_BUFFER_MIN,
	  .max = GROUP_BUFFER_MAX, .power_of_two = true,
	  .help = "The size of each of a member's two buffers for a group's collectives." },
	{ MEMBER(group_map_threshold), &setting_size, "64K", .min = 1, .max = UINT64_MAX,
	  .unlimited = "never",
	  .help = "From this length, a collective reads its buffers in place if it can map them." },
	{ MEMBER(reduce_kernels), &setting_choice, "auto", .choices = reduce_kernel_names,
	  .help = "The instructions that reductions use. auto means the best that the CPU has." },
	{ MEMBER(launcher), &setting_choice, "auto", .choices = launcher_names,
	  .help = "Whose variables a join goes by. With none, the process is a job of one." },
	{ MEMBER(join_timeout_ms), &setting_duration, "300000", .step_us = US_PER_MS, .min = 1,
	  .max = UINT64_MAX, .unlimited = "never",
	  .help = "How many milliseconds a join waits for the other ranks." },
	{ MEMBER(job_memory), &setting_size, "128M", .min = 0, .max = UINT64_MAX,
	  .unlimited = "unlimited",
	  .help = "The shared memory for messages that a job's ranks on one node divide up." },
	{ MEMBER(ptracer), &setting_choice, "auto", .choices = ptracers,
	  .help = "Whose descendants Yama lets use cma on this process. auto means memtug run." },
	{ "log_level", offsetof(struct config, log.level), &setting_choice, "warning",
	  .choices = log_levels,
	  .help = "The least important messages that reach the log callback." },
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
