// SPDX-License-Identifier: GPL-2.0
/* The counters that memtug_traffic_read() finds in a process, honest or not. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "harness.h"

#define CELL UINT64_C(64)
#define LENGTH (300 * KIB)
#define ROOM 256

struct reading {
	int count;
	struct memtug_traffic entry[ROOM];
};

static const struct reading *read_pid(pid_t pid)
{
	static struct reading reading;

	reading.entry[0].size = sizeof(*reading.entry);
	reading.count = MUST(memtug_traffic_read(pid, reading.entry, ROOM));
	CHECK(reading.count <= ROOM);
	return &reading;
}

/* The process must have one endpoint. Entry 0 is for those that have none. */
static struct memtug_traffic entry_of(const struct node *node, int index)
{
	const struct reading *reading = read_pid(node->pid ?: getpid());

	CHECK(index < reading->count);
	return reading->entry[index];
}

PLAIN_FIXTURE(traffic)

TEST_F(traffic, each_side_names_the_other_and_counts_the_same)
{
	struct node *b = node_spawn(""), *a = node_open("");

	node_send(a, b, 5000, 8);
	node_deliver(a, b, 20 * KIB);
	EXPECT_EQ(entry_of(a, 1).peer, entry_of(b, 1).endpoint);
	EXPECT_EQ(entry_of(a, 1).endpoint, entry_of(b, 1).peer);
	WAIT_UNTIL(entry_of(a, 1).flags & entry_of(b, 1).flags & MEMTUG_PEER_CONNECTED);
	WAIT_UNTIL(entry_of(a, 1).copy.out == entry_of(b, 1).copy.in);
	/* Each change between lane and fast box takes a cell too. */
	EXPECT_GE(entry_of(a, 1).copy.out, 5001 * CELL + 20 * KIB);
	EXPECT_LE(entry_of(a, 1).copy.out, 5101 * CELL + 20 * KIB);
	EXPECT_EQ(0, entry_of(a, 1).copy.in);
	EXPECT_EQ(0, entry_of(a, 1).mapped.out);
}

TEST_F(traffic, a_long_message_is_counted_once_between_the_two)
{
	struct node *b = node_spawn("paths=mapped"), *a = node_open("paths=mapped");

	ASSERT_EQ(MEMTUG_PATH_MAPPED, node_tell(a, b, 2 * MIB, FROM_ALLOCATOR));
	EXPECT_EQ(2 * MIB, entry_of(a, 1).mapped.out + entry_of(b, 1).mapped.in);
}

TEST_F(traffic, a_removed_peer_leaves_its_counts_and_its_row_is_used_afresh)
{
	struct node *b = node_spawn(""), *c = node_spawn(""), *a = node_open("fast_box_count=0");
	struct memtug_peer *peer = connected(a, b);

	node_send(a, b, 2, 8);
	node_deliver(a, b, 8);
	node_kill(b);
	ASSERT_EQ(-ECONNRESET, failure_of(peer));
	ASSERT_EQ(0, memtug_peer_remove(peer));
	WAIT_UNTIL(read_pid(getpid())->count == 1);
	EXPECT_EQ(0, entry_of(a, 0).peer);
	EXPECT_EQ(3 * CELL, entry_of(a, 0).copy.out);
	peer_of(a, c);
	EXPECT_EQ(entry_of(c, 0).endpoint, entry_of(a, 1).peer);
	EXPECT_EQ(0, entry_of(a, 1).copy.out);
}

TEST_F(traffic, peers_beyond_the_table_share_the_first_entry)
{
	struct node *b = node_spawn(""), *c = node_spawn(""), *a = node_open("max_peers=1");

	peer_of(a, b);
	node_deliver(a, c, 20 * KIB);
	EXPECT_EQ(2, read_pid(getpid())->count);
	EXPECT_GE(entry_of(a, 0).copy.out, 20 * KIB);
}

TEST_F(traffic, every_endpoint_and_peer_is_found)
{
	struct node *hub = node_spawn("");

	/* Enough for a row to cross from one page to the next. */
	for (int i = 1; i <= 45; i++) {
		connected(node_open("fast_box_count=0"), hub);
		EXPECT_EQ(1 + i, read_pid(hub->pid)->count);
	}
	EXPECT_EQ(2 * 45, read_pid(getpid())->count);
}

TEST_F(traffic, a_stopped_process_can_be_read_but_not_a_dead_one_or_its_child)
{
	struct node *node = node_spawn(""), *child;
	pid_t pid = node->pid;

	node_stop(node);
	EXPECT_EQ(1, read_pid(pid)->count);
	node_kill(node);
	EXPECT_EQ(-ESRCH, memtug_traffic_read(pid, NULL, 0));
	node = node_open("");
	child = node_fork();
	node_pause(child);
	EXPECT_EQ(0, read_pid(child->pid)->count);
	node_close(node);
	EXPECT_EQ(0, read_pid(getpid())->count);
}

static void expect_entries(struct node *node, void *other)
{
	CHECK_EQ(1, memtug_traffic_read(((struct node *)other)->pid, NULL, 0));
}

static void expect_refusal(struct node *node, void *other)
{
	CHECK_EQ(-EACCES, memtug_traffic_read(((struct node *)other)->pid, NULL, 0));
}

TEST_F(traffic, only_root_and_the_same_user_may_read)
{
	struct node *nodes[3];

	SKIP_IF(users_skip_reason());
	for (int i = 0; i < 3; i++) {
		nodes[i] = node_fork();
		node_become(nodes[i], i < 2 ? FIRST_USER : SECOND_USER);
	}
	ASSERT_EQ(0, node_start(nodes[0], ""));
	expect_entries(NULL, nodes[0]);
	node_call(nodes[1], expect_entries, nodes[0]);
	node_call(nodes[2], expect_refusal, nodes[0]);
}

static int open_stats(void)
{
	char target[64] = "";

	for (int fd = 0; fd < 256; fd++)
		if (readlink(text("/proc/self/fd/%d", fd), target, sizeof(target) - 1) > 0 &&
		    !strncmp(target, "/memfd:memtug-tally ", 20))
			return fd;
	FAIL("Found no counters");
}

TEST_F(traffic, the_counters_hold_nothing_but_counts_and_public_names)
{
	struct node *b = node_spawn(""), *a = node_open("");
	uint64_t words[512];

	node_exercise(a, target_create(b, FROM_MALLOC, LENGTH, READ_WRITE));
	node_tell(a, b, MIB, FROM_MALLOC);
	ASSERT_EQ(sizeof(words), pread(open_stats(), words, sizeof(words), 0));
	/* A secret, a cookie, a token, an address or noise would be a large number. */
	for (int i = 1; i < 512; i++)
		if (words[i] != entry_of(a, 1).endpoint && words[i] != entry_of(a, 1).peer)
			EXPECT_LT(words[i], 16 * MIB);
	EXPECT_EQ(-1, pwrite(open_stats(), words, 8, 0));
}

TEST_F(traffic, the_callers_array_is_checked_and_may_be_short_or_newer)
{
	struct {
		struct memtug_traffic known;
		uint64_t later;
	} newer[3];
	struct node *b = node_spawn("");

	peer_of(node_open(""), b);
	memset(newer, 0xff, sizeof(newer));
	newer[0].known.size = sizeof(*newer);
	EXPECT_EQ(2, memtug_traffic_read(getpid(), &newer->known, 1));
	EXPECT_EQ(UINT32_MAX, newer[1].known.size);
	EXPECT_EQ(2, memtug_traffic_read(getpid(), &newer->known, 3));
	EXPECT_EQ(entry_of(b, 0).endpoint, newer[1].known.peer);
	EXPECT_EQ(sizeof(*newer), newer[1].known.size);
	EXPECT_EQ(0, newer[1].later);
	EXPECT_EQ(-EINVAL, memtug_traffic_read(0, &newer->known, 1));
	EXPECT_EQ(-EINVAL, memtug_traffic_read(getpid(), NULL, 1));
	newer[0].known.size = sizeof(newer->known) - 8;
	EXPECT_EQ(-EINVAL, memtug_traffic_read(getpid(), &newer->known, 1));
	newer[0].known.size = sizeof(newer->known) + 1;
	EXPECT_EQ(-EINVAL, memtug_traffic_read(getpid(), &newer->known, 1));
}

#define RELEASE (MEMTUG_VERSION_MINOR + 1)

/* An endpoint's counters, as in lib/shm/stats.h. */
struct forgery {
	uint32_t release;
	uint64_t endpoint;
	uint32_t rows;
	uint32_t sequence;
	uint64_t reserved[5];
	uint64_t words[504];
};

#define SEALED (F_SEAL_SHRINK | F_SEAL_FUTURE_WRITE)

static int forge(const struct forgery *table, size_t length, off_t size, int seals)
{
	int fd = (int)SYS(memfd_create("memtug-tally", MFD_ALLOW_SEALING));

	SYS(write(fd, table, length));
	SYS(ftruncate(fd, size));
	SYS(fcntl(fd, F_ADD_SEALS, seals));
	return fd;
}

static int entries_in(int fd)
{
	int count = read_pid(getpid())->count;

	close(fd);
	return count;
}

#define FORGED(...) entries_in(forge(&(struct forgery){ __VA_ARGS__ }, 4096, GIB, SEALED))

TEST_F(traffic, every_counter_is_read_from_its_place)
{
	struct forgery table = { RELEASE, 77, 2,
				 .words = { [12] = 88, 0xff, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 } };
	struct memtug_traffic expected = { sizeof(expected), 7,	       77,	 88,	   { 1, 2 },
					   { 3, 4 },	     { 5, 6 }, { 7, 8 }, { 9, 10 } };
	int fd = forge(&table, 4096, 4096, SEALED);

	EXPECT_EQ(0, memcmp(&expected, &read_pid(getpid())->entry[1], sizeof(expected)));
	EXPECT_EQ(2, entries_in(fd));
}

TEST_F(traffic, a_table_that_makes_no_sense_is_left_out)
{
	const struct forgery good = { RELEASE, .rows = 1 };

	EXPECT_EQ(1, FORGED(RELEASE, .rows = 1));
	EXPECT_EQ(1, FORGED(RELEASE, .rows = 1, .sequence = 1));
	EXPECT_EQ(1, FORGED(RELEASE, .rows = UINT32_MAX));
	EXPECT_EQ(0, FORGED(0, .rows = 1));
	EXPECT_EQ(0, entries_in(forge(&good, 0, 0, SEALED)));
	EXPECT_EQ(0, entries_in(forge(&good, 63, 63, SEALED)));
	EXPECT_EQ(0, entries_in(forge(&good, 0, GIB, SEALED)));
	EXPECT_EQ(0, entries_in(forge(&good, 4096, 4096, F_SEAL_SHRINK)));
	EXPECT_EQ(0, entries_in(forge(&good, 4096, 4096, F_SEAL_FUTURE_WRITE)));
	for (uint64_t seed = 0; seed < 200; seed++) {
		struct forgery table;

		memcpy(&table, noise(seed), sizeof(table));
		table.release = RELEASE;
		EXPECT_LE(entries_in(forge(&table, 4096, 4096, SEALED)), 42);
	}
}

TEST_F(traffic, a_process_of_another_release_is_refused_by_name)
{
	int fd = forge(&(struct forgery){ 1, .rows = 1 }, 4096, 4096, SEALED);

	EXPECT_EQ(-EPROTONOSUPPORT, memtug_traffic_read(getpid(), NULL, 0));
	EXPECT_NE(NULL, strstr(memtug_last_error(),
			       text("memtug 1.0, and this is memtug 1.%d", MEMTUG_VERSION_MINOR)));
	close(fd);
}

TEST_F(traffic, endless_tables_are_refused)
{
	struct forgery *table = scratch(MIB);
	int fds[26];

	*table = (struct forgery){ RELEASE, .rows = UINT32_MAX };
	fds[0] = forge(table, MIB, MIB, SEALED);
	for (int i = 1; i < 26; i++)
		fds[i] = (int)SYS(dup(fds[0]));
	EXPECT_EQ(-EOVERFLOW, memtug_traffic_read(getpid(), NULL, 0));
	for (int i = 0; i < 26; i++)
		close(fds[i]);
}

FIXTURE(way){};
ROUTE_VARIANTS(way);
ROUTE_VARIANT(way, device_background, MEMTUG_PATH_DEVICE, FROM_MALLOC, ROUTE_BACKGROUND);

FIXTURE_SETUP(way)
{
	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
}

CHECKED_TEARDOWN(way)

TEST_F(way, gets_and_puts_are_counted_on_their_path_alone)
{
	enum memtug_path path = variant->route.path;
	struct memtug_piece pieces[] = { { scratch(100), 0, 100 }, { scratch(200), 500, 200 } };
	struct memtug_remote *remote;
	struct memtug_traffic entry;
	struct target *target;
	struct ends ends;

	ends_open(&ends, &variant->route);
	target = target_create(ends.owner, variant->route.memory, LENGTH, READ_WRITE);
	remote = ends_reach(&ends, target);
	ASSERT_EQ(0, memtug_get_vector(remote, pieces, 2, NULL, NULL));
	ASSERT_EQ(0, target_get(remote, target, 0, LENGTH));
	ASSERT_EQ(0, target_put(remote, target, 0, LENGTH / 2));
	entry = entry_of(ends.initiator, 1);
	for (enum memtug_path i = MEMTUG_PATH_MAPPED; i < MEMTUG_PATH_COPY; i++) {
		struct memtug_flow flows[] = { entry.mapped, entry.device, entry.cma };

		EXPECT_EQ(i == path ? LENGTH + 300 : 0, flows[i].in);
		EXPECT_EQ(i == path ? LENGTH / 2 : 0, flows[i].out);
	}
	EXPECT_EQ(path == MEMTUG_PATH_COPY, entry.copy.in >= LENGTH);
	EXPECT_EQ(path == MEMTUG_PATH_COPY, entry.copy.out >= LENGTH / 2);
}

TEST_HARNESS_MAIN
