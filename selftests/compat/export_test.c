// SPDX-License-Identifier: GPL-2.0
/* The library's exports and mappings, where they offer more than libxpmem uses. */
#include <memtug.h>

#include "fixture.h"

RUN_ON_LIVE_REGIONS;

static int map(struct memtug_device *device, uint64_t cookie, uint32_t access, uint64_t offset,
	       uint64_t length, char **address)
{
	const struct memtug_mapping_options options = {
		.size = sizeof(options),
		.access = access,
		.offset = offset,
		.length = length,
	};

	return memtug_mapping_create(device, cookie, &options, (void **)address);
}

TEST_F(region, any_bytes_can_be_exported_and_mapped_until_the_device_closes)
{
	struct memtug_mapping_info mapping = { .size = sizeof(mapping) };
	struct memtug_export_info info = { .size = sizeof(info) };
	struct memtug_device *device;
	uint64_t cookie;
	char *view;

	ASSERT_EQ(0, memtug_device_open(NULL, &device));
	ASSERT_EQ(0, memtug_export_create(device, self->mem + 5, 2 * PAGE, 0600, &cookie));
	ASSERT_EQ(0, memtug_export_query(device, cookie, &info));
	EXPECT_EQ(2 * PAGE, info.length);
	EXPECT_EQ(MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE, info.access);
	ASSERT_EQ(0, map(device, cookie, 0, 2, PAGE, &view));
	EXPECT_TRUE(pattern_holds(view, PAGE, SEED_OWNER, 7));
	ASSERT_EQ(0, memtug_mapping_query(device, view + PAGE, &mapping));
	EXPECT_EQ((void *)(view - 7), mapping.start);
	EXPECT_EQ(2 * PAGE, mapping.length);

	memtug_device_close(device);
	EXPECT_EQ(SIGBUS, try_read(view));
	ASSERT_EQ(0, memtug_device_open(NULL, &device));
	EXPECT_EQ(-ESTALE, memtug_export_withdraw(device, cookie));
	EXPECT_EQ(0, memtug_mapping_remove(device, view));
	EXPECT_EQ(-ENOENT, memtug_mapping_remove(device, view));
}

TEST_F(region, exports_end_with_the_close_though_a_child_has_the_device)
{
	struct memtug_export_info info = { .size = sizeof(info) };
	struct memtug_device *device, *other;
	uint64_t cookies[600];
	pid_t child;

	ASSERT_EQ(0, memtug_device_open(NULL, &device));
	ASSERT_EQ(0, memtug_device_open(NULL, &other));
	for (size_t i = 0; i < ARRAY_SIZE(cookies); i++) {
		ASSERT_EQ(0, memtug_export_create(device, self->mem, PAGE, 0600, &cookies[i]));
		if (i % 3 == 0)
			ASSERT_EQ(0, memtug_export_withdraw(device, cookies[i]));
	}
	child = fork();
	ASSERT_LE(0, child);
	if (!child)
		_exit(pause());
	memtug_device_close(device);
	for (size_t i = 0; i < ARRAY_SIZE(cookies); i++)
		EXPECT_EQ(-ESTALE, memtug_export_query(other, cookies[i], &info));
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	memtug_device_close(other);
}

TEST_F(region, bad_arguments_are_refused)
{
	const char *const settings[] = { "export_users=everybody", NULL };
	const struct memtug_options options = { .size = sizeof(options), .settings = settings };
	struct memtug_device *device;
	uint64_t cookie;
	char *view;

	EXPECT_EQ(-EINVAL, memtug_device_open(&options, &device));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "owner, group or anyone"));
	EXPECT_EQ(-EINVAL, memtug_device_open(NULL, NULL));
	ASSERT_EQ(0, memtug_device_open(NULL, &device));
	EXPECT_REFUSED(EINVAL, memtug_export_create(NULL, self->mem, 1, 0600, &cookie));
	EXPECT_REFUSED(EINVAL, memtug_export_create(device, self->mem, 1, 0600, NULL));
	EXPECT_REFUSED(EINVAL, memtug_export_create(device, self->mem, 0, 0, &cookie));
	EXPECT_REFUSED(EINVAL, memtug_export_create(device, self->mem, 1, 01600, &cookie));
	EXPECT_REFUSED(EOVERFLOW,
		       memtug_export_create(device, self->mem, MEMTUG_EXPORT_ALL, 0600, &cookie));

	ASSERT_EQ(0, memtug_export_create(device, self->mem, AREA, 0400, &cookie));
	EXPECT_REFUSED(EINVAL, memtug_export_query(device, cookie, NULL));
	EXPECT_REFUSED(EACCES, map(device, cookie, MEMTUG_ACCESS_WRITE, 0, 1, &view));
	EXPECT_REFUSED(EINVAL, map(device, cookie, 4, 0, 1, &view));
	EXPECT_REFUSED(EINVAL, map(device, cookie, 0, 0, 0, &view));
	EXPECT_REFUSED(EINVAL, map(device, cookie, 0, 0, 1, NULL));
	EXPECT_REFUSED(ERANGE, map(device, cookie, 0, 1, AREA, &view));
	EXPECT_REFUSED(ERANGE, map(device, cookie, 0, UINT64_MAX, 2, &view));
	EXPECT_REFUSED(ESTALE, map(device, cookie ^ 1, 0, 0, 1, &view));
	EXPECT_REFUSED(ENOENT, memtug_mapping_remove(device, self->mem));
	memtug_device_close(NULL);
}

TEST_F(region, an_export_that_nobody_may_read_gives_the_module_nothing_to_copy)
{
	struct memtug_device *device;
	uint64_t cookie;

	ASSERT_EQ(0, memtug_device_open(NULL, &device));
	ASSERT_EQ(0, memtug_export_create(device, self->mem, AREA, 0200, &cookie));
	EXPECT_REFUSED(ENXIO, region_get(self->fd, cookie, 0, self->buf, 1));
	EXPECT_REFUSED(EACCES, region_put(self->fd, cookie, 0, self->buf, 1));
}

TEST_HARNESS_MAIN
