// SPDX-License-Identifier: GPL-2.0
/* What an administrator can see and switch: fdinfo, sysfs, tracepoints, grants and draining. */
#include <glob.h>
#include <sys/klog.h>
#include <sys/stat.h>

#include "fixture.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

#define TOTALS "/sys/class/misc/memtug/"
#define TRACE "/sys/kernel/tracing/instances/memtug-selftest"

enum {
	REGIONS,
	MAPPINGS,
	PINNED,
	COPIES,
	COPIED,
	FAULTS,
	SCRATCH_FAULTS,
	NR_FIGURES
};

static const struct {
	const char *in_fdinfo;
	const char *in_sysfs;
} figures[NR_FIGURES] = {
	{ "memtug-regions", "regions" },
	{ "memtug-mappings", "mappings" },
	{ "memtug-pinned-bytes", "pinned_bytes" },
	{ "memtug-copies", "copies" },
	{ "memtug-copied-bytes", "copied_bytes" },
	{ "memtug-faults", "faults" },
	{ "memtug-scratch-faults", "scratch_faults" },
};

/* Do a little of everything through @fd, and say what that should add to each figure. */
static uint64_t exercise(FIXTURE_DATA(region) *self, int fd, long long added[NR_FIGURES])
{
	uint64_t cookie = region_make(fd, self->kind | RIGHTS_ALL, self->mem, PAGE);
	struct mapping map = map_make(fd, MEMTUG_MAP_SCRATCH, cookie, PAGE);

	region_make(fd, self->kind | RIGHTS_RW, self->buf, AREA);
	region_get(fd, cookie, 0, self->buf, 100);
	region_put(fd, cookie, 0, self->buf, 23);
	region_get(fd, cookie, PAGE, self->buf, 1);
	try_read(map.mem);
	region_deregister(fd, cookie);
	try_read(map.mem);

	added[REGIONS] = added[MAPPINGS] = added[FAULTS] = added[SCRATCH_FAULTS] = 1;
	added[PINNED] = (long long)CHARGE(AREA);
	added[COPIES] = 2;
	added[COPIED] = 123;
	return cookie;
}

static long long descriptor_figure(int fd, int figure)
{
	return file_number(figures[figure].in_fdinfo, "/proc/self/fdinfo/%d", fd);
}

static long long node_figure(int figure)
{
	return file_number(NULL, TOTALS "%s", figures[figure].in_sysfs);
}

TEST_F(region, fdinfo_has_the_figures_of_one_descriptor)
{
	int busy = device_open(), idle = device_open();
	long long added[NR_FIGURES];

	exercise(self, busy, added);
	for (int figure = 0; figure < NR_FIGURES; figure++) {
		EXPECT_EQ(added[figure], descriptor_figure(busy, figure))
		TH_LOG("%s", figures[figure].in_fdinfo);
		EXPECT_EQ(0, descriptor_figure(idle, figure));
	}
}

TEST_F(region, sysfs_has_the_nodes_totals_and_keeps_what_closed_descriptors_did)
{
	long long before[NR_FIGURES], added[NR_FIGURES];
	struct child other;

	NEED_NODE();
	for (int figure = 0; figure < NR_FIGURES; figure++)
		before[figure] = node_figure(figure);
	EXPECT_EQ(1, before[REGIONS]);
	exercise(self, self->fd, added);
	in_child(&other) {
		become(FRIEND);
		exercise(self, device_open(), added);
	}
	EXPECT_EQ(0, child_wait(&other));
	for (int figure = 0; figure < NR_FIGURES; figure++) {
		long long total = before[figure] + added[figure] * (figure < COPIES ? 1 : 2);

		EXPECT_TRUE(eventually(node_figure(figure) == total))
		TH_LOG("%s is %lld, not %lld", figures[figure].in_sysfs, node_figure(figure),
		       total);
	}
}

TEST_F(region, sysfs_is_open_to_read_closed_to_write_and_shows_no_cookie)
{
	glob_t files;

	ASSERT_EQ(0, glob(PARAMETER("*"), 0, NULL, &files));
	for (int figure = 0; figure < NR_FIGURES; figure++) {
		char path[64];

		snprintf(path, sizeof(path), TOTALS "%s", figures[figure].in_sysfs);
		ASSERT_EQ(0, glob(path, GLOB_APPEND, NULL, &files));
	}
	for (size_t i = 0; i < files.gl_pathc; i++) {
		struct stat status;

		ASSERT_EQ(0, stat(files.gl_pathv[i], &status));
		EXPECT_EQ(0444, status.st_mode & 0577);
		EXPECT_FALSE(text_shows(file_read("%s", files.gl_pathv[i]), self->cookie));
	}
}

static char *kernel_log(void)
{
	char *log = calloc(1, MIB + 1);

	as_root()
		if (!log || klogctl(3, log, MIB) < 0)
			die("cannot read the kernel's log");
	return log;
}

/* Trace exercise() in a buffer of our own. Returns the text, or NULL if there is no tracing. */
static char *trace_exercise(FIXTURE_DATA(region) *self, uint64_t *cookie)
{
	long long added[NR_FIGURES];
	char *text = NULL;

	as_root() {
		mkdir(TRACE, 0700);
		if (!file_write(TRACE "/events/memtug/enable", "1")) {
			*cookie = exercise(self, self->fd, added);
			text = file_read(TRACE "/trace");
		}
		rmdir(TRACE);
	}
	return text;
}

TEST_F(region, tracepoints_tell_a_regions_story_without_its_cookie)
{
	static const char *const story[][2] = {
		{ "register", "flags=" },
		{ "map", "flags=0x2 offset=0" },
		{ "copy", "flags=0x1 length=100 copied=100 result=0" },
		{ "copy", "flags=0x2 length=23 copied=23 result=0" },
		{ "copy", "flags=0x1 length=1 copied=0 result=-34" },
		{ "fault", "page=0 filled=1 result=0" },
		{ "end", "" },
		{ "fault", "page=0 filled=1 result=-2" },
	};
	struct memtug_ioc_query query;
	uint64_t cookie = 0;
	const char *rest;
	char *text;

	NEED_NODE();
	SKIP_UNLESS(!access("/sys/kernel/tracing", F_OK), "the kernel has no tracing");
	ASSERT_EQ(0, region_query(self->fd, self->cookie, &query));
	text = trace_exercise(self, &cookie);
	ASSERT_NE(NULL, text);
	rest = text;
	for (size_t i = 0; i < ARRAY_SIZE(story); i++) {
		char line[100];

		snprintf(line, sizeof(line), "memtug_%s: id=%llu%s%s", story[i][0], query.id + 1,
			 *story[i][1] ? " " : "\n", story[i][1]);
		rest = strstr(rest, line);
		ASSERT_NE(NULL, rest)
		TH_LOG("no '%s'", line);
	}
	EXPECT_FALSE(text_shows(text, cookie));
	EXPECT_FALSE(text_shows(kernel_log(), cookie));
}

TEST_F(region, grants_can_be_forbidden_and_that_binds_existing_ones)
{
	const uint32_t to_user = self->kind | RIGHTS_ALL | MEMTUG_REGION_GRANT_USER;
	const uint32_t to_group = self->kind | RIGHTS_ALL | MEMTUG_REGION_GRANT_GROUP;
	const uid_t friend = user_id(FRIEND);
	const uint32_t to_anyone = self->kind | RIGHTS_ALL | MEMTUG_REGION_GRANT_ANYONE;
	int64_t cookie = region_register_for(self->fd, to_user, self->mem, AREA, friend);
	uint64_t public = region_make(self->fd, to_anyone, self->mem, AREA);
	struct child holder;

	NEED_NODE();
	in_child(&holder) {
		become(FRIEND);
		EXPECT_TRUE(region_holds(self->fd, cookie, 0, AREA, SEED_OWNER, 0));
		child_step(&holder, 0);
		EXPECT_REFUSED(EPERM, region_get(self->fd, cookie, 0, self->buf, AREA));
		EXPECT_REFUSED(EPERM, map_try(self->fd, 0, cookie, 0, AREA));
		EXPECT_REFUSED(EPERM, region_get(self->fd, public, 0, self->buf, AREA));
	}
	child_receive(&holder);
	ASSERT_EQ(0, node_set(PARAMETER("allow_grants"), 0));
	child_send(&holder, 0);
	EXPECT_EQ(0, child_wait(&holder));

	EXPECT_REFUSED(EPERM, region_register_for(self->fd, to_user, self->mem, AREA, friend));
	EXPECT_REFUSED(EPERM, region_register_for(self->fd, to_group, self->mem, AREA, friend));
	EXPECT_REFUSED(EPERM, region_register(self->fd, to_anyone, self->mem, AREA));
	EXPECT_TRUE(region_holds(self->fd, cookie, 0, AREA, SEED_OWNER, 0));
	EXPECT_LT(0, region_register(self->fd, self->kind | RIGHTS_ALL, self->mem, AREA));
}

TEST_F(region, draining_refuses_new_opens_and_regions_and_lets_the_rest_go_on)
{
	NEED_NODE();
	ASSERT_EQ(0, node_set(PARAMETER("drain"), 1));
	EXPECT_EQ(-1, open(MEMTUG_DEVICE_PATH, O_RDWR));
	EXPECT_EQ(ESHUTDOWN, errno);
	EXPECT_REFUSED(ESHUTDOWN,
		       region_register(self->fd, self->kind | RIGHTS_RW, self->mem, AREA));
	EXPECT_TRUE(region_holds(self->fd, self->cookie, 0, AREA, SEED_OWNER, 0));
	EXPECT_TRUE(
		pattern_holds(map_make(self->fd, 0, self->cookie, AREA).mem, AREA, SEED_OWNER, 0));
	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));

	node_restore();
	EXPECT_LT(0, region_register(device_open(), self->kind | RIGHTS_RW, self->mem, AREA));
}

TEST_F(region, a_drained_module_can_be_replaced_and_starts_with_sane_caps)
{
	const uint64_t memory = file_number("MemTotal", "/proc/meminfo") * KIB;
	struct memtug_ioc_info info;

	NEED_NODE();
	SKIP_UNLESS(module_file(), "MEMTUG_TEST_MODULE does not name the module's file");
	ASSERT_EQ(0, node_set(PARAMETER("drain"), 1));
	close(self->fd);
	ASSERT_TRUE(eventually(module_is_idle()));
	ASSERT_EQ(0, module_reload(""));

	info = device_info(device_open());
	EXPECT_GT(memory, info.max_pinned_bytes);
	EXPECT_GE(info.max_pinned_bytes, info.max_user_pinned_bytes);
	EXPECT_LT(memory / 20, info.max_user_pinned_bytes);
	EXPECT_GE(info.max_regions, info.max_user_regions);
}

TEST_F(region, region_caps_bind_both_kinds)
{
	NEED_NODE();
	ASSERT_EQ(0, node_set(PARAMETER("max_user_regions"), 1));
	EXPECT_REFUSED(EMFILE, region_register(self->fd, self->kind | RIGHTS_RW, self->mem, 1));
}

TEST_F(region, a_bad_value_leaves_a_parameter_as_it_was)
{
	static const char *const bad[] = { "many", "-1", "12x", "99999999999999999999999" };

	NEED_NODE();
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_GT(0, node_set_text(PARAMETER("max_regions"), bad[i]));
		EXPECT_GT(0, node_set_text(PARAMETER("max_pinned_bytes"), bad[i]))
		TH_LOG("'%s' was taken", bad[i]);
	}
	EXPECT_GT(0, node_set_text(PARAMETER("drain"), "perhaps"));
	EXPECT_EQ(self->info.max_regions, device_info(self->fd).max_regions);
	EXPECT_EQ(self->info.max_pinned_bytes, device_info(self->fd).max_pinned_bytes);
}

TEST_HARNESS_MAIN
