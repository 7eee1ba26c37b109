// SPDX-License-Identifier: GPL-2.0
/*
 * The rules that every command shares: layout, struct sizes, flags and bad pointers. This file is
 * also built as a 32-bit program.
 */
#include <stddef.h>
#include <sys/ioctl.h>

#include "fixture.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

#define LAYOUT(name, bytes, last, last_offset)                               \
	_Static_assert(sizeof(struct name) == (bytes) &&                     \
			       offsetof(struct name, last) == (last_offset), \
		       "the layout of " #name " has changed")

LAYOUT(memtug_ioc_info, 96, user_pinned_bytes, 88);
LAYOUT(memtug_ioc_iovec, 16, length, 8);
LAYOUT(memtug_ioc_register, 40, cookie, 32);
LAYOUT(memtug_ioc_deregister, 16, cookie, 8);
LAYOUT(memtug_ioc_query, 40, page_offset, 36);
LAYOUT(memtug_ioc_copy, 64, copied, 56);
LAYOUT(memtug_ioc_batch, 32, nr_failed, 28);
LAYOUT(memtug_ioc_map, 64, status, 56);
LAYOUT(memtug_ioc_map_status, 24, reserved, 20);
LAYOUT(memtug_ioc_map_reset, 16, address, 8);
LAYOUT(memtug_ioc_map_query, 32, map_length, 24);

#define KNOWN_REGION_FLAGS                                                             \
	(RIGHTS_ALL | MEMTUG_REGION_SINGLE_USE | MEMTUG_REGION_GRANT_USER |            \
	 MEMTUG_REGION_GRANT_GROUP | MEMTUG_REGION_LIVE | MEMTUG_REGION_GRANT_ANYONE | \
	 MEMTUG_REGION_GRANT_READ_ONLY)
#define KNOWN_COPY_FLAGS                                                              \
	(MEMTUG_COPY_GET | MEMTUG_COPY_PUT | MEMTUG_COPY_IOVEC | MEMTUG_COPY_REGION | \
	 MEMTUG_COPY_DMA)
#define KNOWN_MAP_FLAGS (MEMTUG_MAP_WRITE | MEMTUG_MAP_SCRATCH | MEMTUG_MAP_FIXED)

static const struct command {
	const char *name;
	unsigned long number;
	uint32_t size;
	uint32_t known_flags;
	bool has_output;
} commands[] = {
	{ "INFO", MEMTUG_IOC_INFO, sizeof(struct memtug_ioc_info), 0, true },
	{ "REGISTER", MEMTUG_IOC_REGISTER, sizeof(struct memtug_ioc_register), KNOWN_REGION_FLAGS,
	  true },
	{ "DEREGISTER", MEMTUG_IOC_DEREGISTER, sizeof(struct memtug_ioc_deregister), 0, false },
	{ "QUERY", MEMTUG_IOC_QUERY, sizeof(struct memtug_ioc_query), 0, true },
	{ "COPY", MEMTUG_IOC_COPY, sizeof(struct memtug_ioc_copy), KNOWN_COPY_FLAGS, true },
	{ "BATCH", MEMTUG_IOC_BATCH, sizeof(struct memtug_ioc_batch), MEMTUG_COPY_BATCH_STOP,
	  true },
	{ "MAP", MEMTUG_IOC_MAP, sizeof(struct memtug_ioc_map), KNOWN_MAP_FLAGS, true },
	{ "MAP_RESET", MEMTUG_IOC_MAP_RESET, sizeof(struct memtug_ioc_map_reset), 0, false },
	{ "MAP_QUERY", MEMTUG_IOC_MAP_QUERY, sizeof(struct memtug_ioc_map_query), 0, true },
};

#define for_each_command(command)                                                                 \
	for (const struct command *command = commands; command < commands + ARRAY_SIZE(commands); \
	     command++)

union request {
	struct {
		uint32_t size;
		uint32_t flags;
	};
	struct memtug_ioc_register region;
	struct memtug_ioc_deregister deregister;
	struct memtug_ioc_query query;
	struct memtug_ioc_copy copy;
	struct memtug_ioc_batch batch;
	struct memtug_ioc_map map;
	struct memtug_ioc_map_reset reset;
	struct memtug_ioc_map_query map_query;
};

/* A request that would succeed, with rubbish in its out fields, at the start of two zero pages. */
static union request *good_request(FIXTURE_DATA(region) *self, const struct command *command)
{
	union request *request = (void *)memory_fresh(2 * PAGE);
	static struct memtug_ioc_iovec iov;
	static struct memtug_ioc_copy entry;
	static char sink[8];

	memset(request, 0xa5, command->size);
	request->size = command->size;
	request->flags = 0;
	iov = range(self->mem, AREA);
	entry = copy_request(MEMTUG_COPY_GET, self->cookie, 0, to_u64(sink), sizeof(sink));
	switch (command->number) {
	case MEMTUG_IOC_REGISTER:
		request->region = register_request(self->kind | RIGHTS_RW, &iov, 1);
		request->region.cookie = self->cookie;
		break;
	case MEMTUG_IOC_DEREGISTER:
		request->deregister.cookie = region_make(self->fd, RIGHTS_RW, self->mem, 1);
		break;
	case MEMTUG_IOC_QUERY:
		request->query.cookie = self->cookie;
		break;
	case MEMTUG_IOC_COPY:
		request->copy = entry;
		break;
	case MEMTUG_IOC_BATCH:
		request->batch = batch_request(&entry, 1);
		break;
	case MEMTUG_IOC_MAP:
		request->map.cookie = self->cookie;
		request->map.offset = 0;
		request->map.length = AREA;
		request->map.map_address = 0;
		break;
	case MEMTUG_IOC_MAP_RESET:
		request->reset.address =
			to_u64(map_make(self->fd, MEMTUG_MAP_SCRATCH, self->cookie, AREA).mem);
		break;
	case MEMTUG_IOC_MAP_QUERY:
		request->map_query.address = to_u64(map_make(self->fd, 0, self->cookie, AREA).mem);
		break;
	}
	return request;
}

/* Make the call, and name the command if it does not give @expected. */
static int call(int fd, const struct command *command, void *request, int expected)
{
	int ret = device_call(fd, command->number, request);

	if (ret != expected)
		ksft_print_msg("in MEMTUG_IOC_%s:\n", command->name);
	return ret;
}

#define EXPECT_ACCEPTS(command, request) EXPECT_EQ(0, call(self->fd, command, request, 0))
#define EXPECT_REJECTS(error, command, request) \
	EXPECT_REFUSED(error, call(self->fd, command, request, -(error)))

TEST_F(region, info_reports_version_features_and_limits)
{
	EXPECT_EQ(sizeof(self->info), self->info.size);
	EXPECT_EQ(MEMTUG_ABI_VERSION, self->info.abi_version);
	EXPECT_EQ(PAGE, self->info.page_size);
	EXPECT_TRUE(self->info.features & MEMTUG_FEATURE_PINNED);
	EXPECT_TRUE(self->info.features & MEMTUG_FEATURE_MAP);
	EXPECT_LE(64, self->info.max_iov);
	EXPECT_LE(64, self->info.max_batch);
	EXPECT_EQ(file_number(NULL, PARAMETER("max_regions")), (long long)self->info.max_regions);
	EXPECT_EQ(file_number(NULL, PARAMETER("max_user_regions")),
		  (long long)self->info.max_user_regions);
	EXPECT_EQ(file_number(NULL, PARAMETER("max_user_mappings")),
		  (long long)self->info.max_user_mappings);
	EXPECT_TRUE(usage_is(self->fd, 1, 0, CHARGE(AREA)));
}

TEST_F(region, command_numbers_encode_no_size)
{
	for_each_command(command)
		EXPECT_EQ(0xbd00UL + (command - commands), command->number);
}

TEST_F(region, unknown_commands_are_refused)
{
	union request *request = good_request(self, &commands[0]);

	EXPECT_REFUSED(ENOTTY,
		       device_call(self->fd, _IO(MEMTUG_IOC_TYPE, ARRAY_SIZE(commands)), request));
	EXPECT_REFUSED(ENOTTY, device_call(self->fd, _IO(MEMTUG_IOC_TYPE, 255), request));
	EXPECT_REFUSED(ENOTTY, device_call(self->fd, _IO(MEMTUG_IOC_TYPE + 1, 0), request));
	EXPECT_REFUSED(ENOTTY,
		       device_call(self->fd, _IOWR(MEMTUG_IOC_TYPE, 0, struct memtug_ioc_info),
				   request));
}

TEST_F(region, out_fields_are_ignored_on_entry)
{
	for_each_command(command)
		EXPECT_ACCEPTS(command, good_request(self, command));
}

TEST_F(region, short_structs_are_refused)
{
	for_each_command(command) {
		const uint32_t sizes[] = { 0, 4, command->size - 8, command->size - 1 };
		union request *request = good_request(self, command);

		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			request->size = sizes[i];
			EXPECT_REJECTS(EINVAL, command, request);
		}
	}
}

TEST_F(region, long_structs_are_accepted_if_the_excess_is_zero)
{
	for_each_command(command) {
		const uint32_t sizes[] = { command->size + 1, command->size + 8, PAGE };

		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			union request *request = good_request(self, command);

			request->size = sizes[i];
			EXPECT_ACCEPTS(command, request);
			EXPECT_EQ(sizes[i], request->size);
			EXPECT_TRUE(pattern_holds((char *)request + command->size, PAGE,
						  SEED_ZEROES, 0));
		}
	}
}

TEST_F(region, long_structs_are_refused_if_the_excess_is_not_zero)
{
	for_each_command(command) {
		const uint32_t places[] = { command->size, PAGE - 1 };
		union request *request = good_request(self, command);

		request->size = PAGE;
		for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
			((char *)request)[places[i]] = 1;
			EXPECT_REJECTS(E2BIG, command, request);
			((char *)request)[places[i]] = 0;
		}
	}
}

TEST_F(region, structs_longer_than_a_page_are_refused)
{
	for_each_command(command) {
		union request *request = good_request(self, command);

		request->size = PAGE + 1;
		EXPECT_REJECTS(E2BIG, command, request);
		request->size = UINT32_MAX;
		EXPECT_REJECTS(E2BIG, command, request);
	}
}

TEST_F(region, nothing_beyond_a_struct_is_read_or_written)
{
	char *end = memory_fresh(PAGE) + PAGE;

	for_each_command(command) {
		char *unaligned = end - command->size - 1;

		memcpy(end - command->size, good_request(self, command), command->size);
		EXPECT_ACCEPTS(command, end - command->size);

		memcpy(unaligned, good_request(self, command), command->size);
		end[-1] = 'x';
		EXPECT_ACCEPTS(command, unaligned);
		EXPECT_EQ('x', end[-1]);
	}
}

TEST_F(region, unknown_flags_are_refused)
{
	for_each_command(command) {
		union request *request = good_request(self, command);

		for (uint32_t bit = 1; bit; bit <<= 1) {
			if (command->known_flags & bit)
				continue;
			request->flags ^= bit;
			EXPECT_EQ(-EINVAL, call(self->fd, command, request, -EINVAL));
			request->flags ^= bit;
		}
		EXPECT_ACCEPTS(command, request);
	}
}

TEST_F(region, unreadable_structs_are_refused)
{
	char *end = memory_fresh(PAGE) + PAGE;

	for_each_command(command) {
		char *cut = end - command->size + 1;

		EXPECT_REJECTS(EFAULT, command, NULL);
		EXPECT_REJECTS(EFAULT, command, end);
		EXPECT_REJECTS(EFAULT, command, to_pointer(UINTPTR_MAX - 3));
		memcpy(cut, good_request(self, command), command->size - 1);
		EXPECT_REJECTS(EFAULT, command, cut);
	}
}

TEST_F(region, a_call_that_cannot_answer_leaves_nothing)
{
	for_each_command(command) {
		union request *request = good_request(self, command);

		ASSERT_EQ(0, mprotect(request, PAGE, PROT_READ));
		if (command->has_output)
			EXPECT_REJECTS(EFAULT, command, request);
		else
			EXPECT_ACCEPTS(command, request);
	}
}

/* A module that cut addresses down to a pointer's width would find good memory at these. */
TEST_F(region, high_bits_of_an_address_count)
{
	const uint64_t high = sizeof(void *) == 4 ? 1ULL << 32 : 1ULL << 63;
	struct memtug_ioc_iovec iov = range(self->buf, PAGE);
	struct memtug_ioc_register region = register_request(self->kind | RIGHTS_RW, &iov, 1);
	struct memtug_ioc_copy copy = copy_request(MEMTUG_COPY_GET, self->cookie, 0,
						   to_u64(self->buf), PAGE);
	struct memtug_ioc_batch batch = batch_request(&copy, 1);

	batch.entries |= high;
	EXPECT_REFUSED(EFAULT, device_call(self->fd, MEMTUG_IOC_BATCH, &batch));
	copy.local |= high;
	EXPECT_REFUSED(EFAULT, copy_run(self->fd, &copy));
	region.iov |= high;
	EXPECT_REFUSED(EFAULT, register_run(self->fd, region));
	iov.address |= high;
	EXPECT_REFUSED(ENXIO, register_run(self->fd, register_request(RIGHTS_RW, &iov, 1)));
	EXPECT_REFUSED(ERANGE, region_get(self->fd, self->cookie, 1ULL << 32, self->buf, 1));
	EXPECT_REFUSED(ENOENT, region_get(self->fd, self->cookie ^ 1ULL << 32, 0, self->buf, 1));
}

TEST_F(region, data_moves_by_every_command)
{
	struct memtug_ioc_iovec iov[] = { range(self->buf, 3), range(self->buf + 3, PAGE) };
	struct memtug_ioc_copy entries[] = {
		copy_request(MEMTUG_COPY_PUT | MEMTUG_COPY_IOVEC, self->cookie, 0, to_u64(iov),
			     PAGE),
		copy_request(MEMTUG_COPY_PUT, self->cookie, PAGE, to_u64(self->buf + PAGE), PAGE),
	};
	struct memtug_ioc_batch batch = batch_request(entries, ARRAY_SIZE(entries));
	struct mapping map = map_make(self->fd, MEMTUG_MAP_SCRATCH, self->cookie, AREA);

	entries[0].nr_iov = ARRAY_SIZE(iov);
	EXPECT_EQ(0, device_call(self->fd, MEMTUG_IOC_BATCH, &batch));
	EXPECT_TRUE(pattern_holds(map.mem, 2 * PAGE, SEED_PEER, 0));
	EXPECT_TRUE(region_holds(self->fd, self->cookie, 2 * PAGE, PAGE, SEED_OWNER, 2 * PAGE));
	EXPECT_TRUE(map_was_good(&map, 0));

	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));
	EXPECT_EQ(0, try_read(map.mem));
	EXPECT_FALSE(map_was_good(&map, 0));
	EXPECT_EQ(1, map.status->revoked);
}

TEST_F(region, data_moves_by_io_uring)
{
	struct memtug_ioc_copy copy = copy_request(MEMTUG_COPY_GET, self->cookie, 0,
						   to_u64(self->buf), AREA);
	struct ring ring;

	NEED_RINGS();
	ASSERT_EQ(0, ring_open(&ring, 0));
	EXPECT_EQ(0, ring_copy(&ring, self->fd, &copy));
	EXPECT_EQ(AREA, copy.copied);
	EXPECT_TRUE(pattern_holds(self->buf, AREA, SEED_OWNER, 0));
}

TEST_HARNESS_MAIN
