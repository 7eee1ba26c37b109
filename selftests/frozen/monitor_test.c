// SPDX-License-Identifier: GPL-2.0
/* Counters can be read across releases, whichever of the monitor and the program is the older. */
#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>

#include "kselftest_harness.h"

#include "peer.h"

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT FROZEN_TIMEOUT

#define SEALS (F_SEAL_SHRINK | F_SEAL_FUTURE_WRITE)

TEST(the_library_reads_an_old_program)
{
	const struct {
		struct tally_head head;
		struct tally_row rows[2];
	} tally = {
		{ .version = 1, .row_size = sizeof(struct tally_row), .endpoint = 11, .rows = 2 },
		{ { 0 }, { 22, 1, { 1, 2 }, { 3, 4 }, { 5, 6 }, { 7, 8 }, { 9, 10 } } },
	};
	struct memtug_traffic entries[2] = { { .size = sizeof(*entries) } };
	int fd = (int)SYS(memfd_create(TALLY_NAME, MFD_ALLOW_SEALING));

	CHECK_EQ(sizeof(tally), write(fd, &tally, sizeof(tally)));
	SYS(fcntl(fd, F_ADD_SEALS, SEALS | F_SEAL_GROW | F_SEAL_SEAL));
	CHECK_EQ(2, memtug_traffic_read(getpid(), entries, 2));
	CHECK(entries[1].endpoint == 11 && entries[1].peer == 22);
	CHECK_EQ(MEMTUG_PEER_CONNECTED, entries[1].flags);
	CHECK(entries[1].mapped.in == 1 && entries[1].device.out == 4 && entries[1].cma.in == 5);
	CHECK(entries[1].copy.out == 8 && entries[1].conduit.in == 9);
}

static const struct tally_head *find_tally(void)
{
	int fd = -1;
	glob_t open_files;

	CHECK(!glob("/proc/self/fd/*", 0, NULL, &open_files));
	for (char **path = open_files.gl_pathv; fd < 0 && *path; path++) {
		char target[64] = "";

		if (readlink(*path, target, sizeof(target) - 1) > 0 &&
		    !strcmp(target, "/memfd:" TALLY_NAME " (deleted)"))
			fd = (int)SYS(open(*path, O_RDONLY));
	}
	globfree(&open_files);
	CHECK_EQ(SEALS, SYS(fcntl(fd, F_GET_SEALS)) & SEALS);
	return memory_map(fd, false);
}

TEST(an_old_monitor_reads_the_library)
{
	struct memory arena = memory_create(MIB, true);
	struct old *old = old_connected(NULL);
	const struct tally_head *head = find_tally();
	struct memtug_remote *remote = old_remote(old, old_key(old, arena.base, 64, &arena));
	const struct tally_row *row;
	char bytes[5] = "";

	MUST(memtug_put(remote, 0, bytes, 5, NULL, NULL));
	MUST(memtug_get(remote, 0, bytes, 3, NULL, NULL));
	MUST(memtug_peer_flush(old->handle, PATIENCE_MS));
	CHECK(head->version == 1 && head->rows >= 2 && head->sequence % 2 == 0);
	CHECK(head->row_size >= sizeof(*row) && head->row_size % 8 == 0);
	CHECK_EQ(old->theirs.contact.identity.id, head->endpoint);
	row = (const void *)((const char *)(head + 1) + head->row_size);
	CHECK_EQ(old->address.contact.identity.id, row->peer);
	WAIT_WITH(old_step(old), row->mapped[0] == 3 && row->mapped[1] == 5);
	memtug_remote_close(remote);
	MUST(memtug_endpoint_close(old->live));
}

TEST_HARNESS_MAIN
