// SPDX-License-Identifier: GPL-2.0
/* Today's library reads the settings of release 1, and finds the same in them. */
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "kselftest_harness.h"

#include "support.h"

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT FROZEN_TIMEOUT

#define SOCKET_DIR "Sockets #1"
#define HUGE "18446744073709551614"

static const struct row {
	const char *name;
	const char *value; /* what release1.conf means, in the plainest form */
	const char *accepted[7]; /* the ends of its range, and its words */
} rows[] = {
	{ "paths", "mapped,cma,copy", { "auto", "device", "copy,cma,device,mapped" } },
	{ "inline_threshold", "512", { "0", "16K" } },
	{ "eager_threshold", "65536", { "1K", "16M" } },
	{ "single_copy_threshold", "1572864", { "1K", HUGE, "never" } },
	{ "mapped_threshold", "never", { "1K", HUGE } },
	{ "streaming_threshold", "1073741824", { "1K", HUGE, "never" } },
	{ "piece_size", "8192", { "1K", "16M" } },
	{ "unexpected_limit", "1099511627776", { "0", HUGE, "unlimited" } },
	{ "sender_help", "off", { "on" } },
	{ "spin_us", "250", { "0", HUGE, "forever" } },
	{ "async_threshold", "2097152", { "1", HUGE, "never" } },
	{ "registration_cache", "32", { "0", "64K" } },
	{ "fast_box_threshold", "4", { "1", "1G" } },
	{ "fast_box_count", "8", { "0", "1024" } },
	{ "fast_box_size", "16384", { "4K", "16M" } },
	{ "credits", "12", { "1", "4096" } },
	{ "max_requests", "65536", { "1", "1G" } },
	{ "max_fragments", "256", { "1", "1M" } },
	{ "max_peers", "1024", { "1", "64K" } },
	{ "max_regions", "256", { "1", "16M" } },
	{ "map_alignment", "4194304", { "4K", "1G" } },
	{ "huge_rings", "try", { "never", "always" } },
	{ "export_users", "group", { "owner", "anyone" } },
	{ "socket_dir", "'" SOCKET_DIR "'", { "", "/run/memtug" } },
	{ "conduits",
	  "",
	  { "auto", "kind=local+ethernet+fabric,priority=0,window=4K priority=1000,window=256M",
	    "provider=tcp, interface=lo,include=a+b,exclude=c*" } },
	{ "node", "'rack#7'", { "", "alone" } },
	{ "job_key", "'a=b $HOME \\n \xc3\xa9'", { "" } },
	{ "conduit_timeout_ms", "5000", { "100", HUGE, "never" } },
	{ "conduit_window", "1048576", { "4K", "256M" } },
	{ "conduit_cache", "0", { "1T" } },
	{ "rma_threshold", "262144", { "1K", HUGE, "never" } },
	{ "group_timeout_ms", "60000", { "1", HUGE, "never" } },
	{ "group_buffer_size", "131072", { "8K", "64M" } },
	{ "group_map_threshold", "32768", { "1", HUGE, "never" } },
	{ "reduce_kernels", "scalar", { "auto", "avx512", "avx2", "neon" } },
	{ "launcher", "none", { "auto", "memtug", "torchrun", "pmix", "slurm" } },
	{ "join_timeout_ms", "never", { "1", HUGE } },
	{ "job_memory", "unlimited", { "0", HUGE } },
	{ "ptracer", "none", { "auto", "parent", "any" } },
	{ "log_level", "warning", { "none", "error", "info", "debug" } },
};

#define for_each_row(row) for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++)

FIXTURE(settings)
{
	char folder[32];
};

FIXTURE_SETUP(settings)
{
	shared_init();
	forget_environment();
	CHECK(mkdtemp(strcpy(self->folder, "/tmp/memtug-frozen-XXXXXX")));
	SYS(chdir(self->folder));
	SYS(mkdir(SOCKET_DIR, 0700));
}

FIXTURE_TEARDOWN(settings)
{
	rmdir(text("%s/" SOCKET_DIR, self->folder));
	rmdir(self->folder);
}

static void refuse_warning(enum memtug_log_level level, const char *message, void *arg)
{
	if (level <= MEMTUG_LOG_WARNING)
		FAIL("The library logged: %s", message);
}

static struct memtug_endpoint *open_with(const char *file, const char *const *settings)
{
	struct memtug_endpoint *endpoint;

	MUST(memtug_endpoint_open(SIZED(memtug_options, .settings = settings, .settings_file = file,
					.log = refuse_warning),
				  &endpoint));
	return endpoint;
}

/* Every row's plain value overrides its other values, but only once those have been checked. */
static struct memtug_endpoint *open_with_rows(bool all_values)
{
	const char **settings = scratch(sizeof(rows) + sizeof(*settings)), **next = settings;

	for_each_row(row) {
		for (const char *const *value = row->accepted; all_values && *value; value++)
			*next++ = text("%s=%s", row->name, *value);
		*next++ = text("%s=%s", row->name, row->value);
	}
	return open_with("", settings);
}

static const char *value_from(struct memtug_endpoint *endpoint, const char *name,
			      const char *source)
{
	struct memtug_setting_info *info = SIZED(memtug_setting_info);

	for (unsigned int i = 0; !memtug_endpoint_setting(endpoint, i, info); i++)
		if (!strcmp(info->name, name) && !strcmp(info->source, source))
			return info->value;
	FAIL("%s does not come from the %s", name, source);
}

TEST_F(settings, the_file_opens_whole)
{
	char *program = realpath("/proc/self/exe", NULL);
	struct memtug_endpoint *read, *plain = open_with_rows(false);

	CHECK(program);
	read = open_with(text("%s/release1.conf", dirname(program)), NULL);
	free(program);
	for_each_row(row)
		EXPECT_STREQ(value_from(plain, row->name, "options"),
			     value_from(read, row->name, "file"));
	MUST(memtug_endpoint_close(read));
	MUST(memtug_endpoint_close(plain));
}

TEST_F(settings, no_range_narrows_and_no_word_goes)
{
	MUST(memtug_endpoint_close(open_with_rows(true)));
}

TEST_HARNESS_MAIN
