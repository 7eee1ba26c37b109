// SPDX-License-Identifier: GPL-2.0
/* The socket directory, and who may come in through an endpoint's socket. */
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "harness.h"

/* Where things lie in an address or a key. */
enum {
	CHECKSUM_SIZE = 4,
	AT_RELEASE = 7,
	AT_SECRET = 16,
};

FIXTURE(socket)
{
	const char *directory;
	const char *settings;
};

FIXTURE_SETUP(socket)
{
	test_begin();
	self->directory = temporary_directory();
	self->settings = text("socket_dir=%s", self->directory);
}

CHECKED_TEARDOWN(socket)

TEST_F(socket, a_close_removes_its_file)
{
	struct node *node = node_open(self->settings);

	EXPECT_EQ(1, directory_entries(self->directory));
	EXPECT_LT(node->address.size, 64);
	node_close(node);
	EXPECT_EQ(0, directory_entries(self->directory));
}

TEST_F(socket, the_next_start_clears_stale_sockets_and_nothing_else)
{
	struct node *living = node_spawn(self->settings), *dead = node_spawn(self->settings), *node;

	node_stop(living);
	node_kill(dead);
	SYS(mknod(text("%s/memtug-0123456789abcdef", self->directory), S_IFREG | 0600, 0));
	SYS(mknod(text("%s/another-programs", self->directory), S_IFSOCK | 0600, 0));
	node = node_open(self->settings);
	EXPECT_EQ(4, directory_entries(self->directory));
	EXPECT_EQ(-ECONNREFUSED, memtug_peer_connect(peer_of(node, dead), MEMTUG_FOREVER));
	node_continue(living);
	node_deliver(node, living, 8);
	EXPECT_EQ(0, living->logged[MEMTUG_LOG_WARNING]);
}

static void open_and_close_often(struct node *node, void *settings)
{
	for (uint64_t i = scaled(300, 20); i; i--) {
		struct node *first = node_open(settings), *second = node_open(settings);

		connected(second, first);
		node_close(first);
		node_close(second);
	}
}

TEST_F(socket, starts_at_the_same_time_do_not_take_each_other_for_stale)
{
	struct node *other = node_fork();

	node_post(other, open_and_close_often, (void *)self->settings);
	open_and_close_often(NULL, (void *)self->settings);
	node_wait(other);
	EXPECT_EQ(0, directory_entries(self->directory));
}

static int bind_file(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = (int)SYS(socket(AF_UNIX, SOCK_SEQPACKET, 0));

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	SYS(bind(fd, (struct sockaddr *)&address, sizeof(address)));
	return fd;
}

static void open_and_close(struct node *node, void *settings)
{
	node_close(node_open(settings));
}

/* The test holds the lock, as a process does that is replacing the dead socket by its own. */
TEST_F(socket, a_dead_socket_that_comes_back_to_life_during_a_start_stays)
{
	const char *name = "memtug-0123456789abcdef";
	struct node *starter = node_fork();
	int lock = (int)SYS(open(self->directory, O_RDONLY | O_DIRECTORY)), live;
	int64_t start = now_ms();

	SYS(chdir(self->directory));
	close(bind_file(name));
	SYS(flock(lock, LOCK_EX));
	node_post(starter, open_and_close, (void *)self->settings);
	usleep(300000);
	/* A start waits for the lock for a second. */
	EXPECT_TRUE(!unlink(name) || now_ms() - start >= 1000);
	live = bind_file(name);
	close(lock);
	node_wait(starter);
	EXPECT_EQ(0, access(name, F_OK));
	close(live);
	SYS(chdir("/"));
}

TEST_F(socket, the_directorys_path_may_be_longer_than_sun_path)
{
	const char *path = self->directory;

	for (int depth = 0; depth < 3; depth++) {
		path = text("%s/%0200d", path, depth);
		SYS(mkdir(path, 0700));
	}
	path = text("socket_dir=%s", path);
	node_deliver(node_spawn(path), node_open(path), 100 * KIB);
}

TEST_F(socket, a_relative_directory_stays_where_it_was)
{
	struct node *a, *b;

	SYS(chdir(self->directory));
	a = node_open("socket_dir=.");
	b = node_open(self->settings);
	SYS(chdir("/"));
	node_deliver(a, b, 8);
	node_close(a);
	EXPECT_EQ(1, directory_entries(self->directory));
}

TEST_F(socket, a_peer_in_a_directory_is_alone_in_being_out_of_reach_without_one)
{
	struct node *inside = node_open(self->settings), *node = node_open(""), *other;

	EXPECT_EQ(-ENETUNREACH, memtug_peer_connect(peer_of(node, inside), MEMTUG_FOREVER));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "socket_dir"));
	other = node_open("");
	node_deliver(node, other, 8);
	node_deliver(inside, other, 8);
	node_deliver(other, inside, 8);
}

/* Change one byte, and mend the checksum (FNV-1a) that would give it away. */
static struct blob forge(struct blob blob, size_t at, unsigned char value)
{
	uint32_t hash = 2166136261u;

	blob.bytes[at] = value;
	for (at = CHECKSUM_SIZE; at < blob.size; at++)
		hash = (hash ^ blob.bytes[at]) * 16777619u;
	memcpy(blob.bytes, &hash, sizeof(hash));
	return blob;
}

static int add(struct node *node, struct blob address, struct memtug_peer **peer)
{
	return memtug_peer_add(node->endpoint, address.bytes, address.size, peer);
}

TEST_F(socket, a_connecting_peer_without_the_secret_is_refused)
{
	struct node *node = node_open("");

	for (size_t at = AT_SECRET; at < AT_SECRET + 16; at += 15) {
		struct node *caller = node_open("");
		struct memtug_peer *peer;

		ASSERT_EQ(0,
			  add(caller, forge(node->address, at, ~node->address.bytes[at]), &peer));
		stream_post(peer, 8, NULL, NULL);
		EXPECT_EQ(-EACCES, failure_of(peer));
	}
	EXPECT_EQ(0, node->received);
	EXPECT_EQ(2, node->logged[MEMTUG_LOG_WARNING]);
	node_deliver(node_open(""), node, 8);
}

static bool error_names_both_releases(const char *theirs)
{
	return strstr(memtug_last_error(), text("from memtug %s, and this is memtug 1.%d", theirs,
						MEMTUG_VERSION_MINOR));
}

TEST_F(socket, an_address_or_key_of_another_release_is_refused_by_name)
{
	struct node *a = node_open(""), *b = node_open("");
	struct blob key = target_create(b, FROM_MALLOC, 8, READ_WRITE)->key;
	struct memtug_remote *remote;
	struct memtug_peer *peer;

	EXPECT_EQ(48, b->address.size);
	EXPECT_EQ(-EPROTONOSUPPORT, add(a, forge(b->address, AT_RELEASE, 1), &peer));
	EXPECT_TRUE(error_names_both_releases("1.0"));
	EXPECT_EQ(-EPROTONOSUPPORT, add(a, forge(b->address, AT_RELEASE, 200), &peer));
	EXPECT_TRUE(error_names_both_releases("1.199"));
	ASSERT_EQ(0, add(a, b->address, &peer));

	key = forge(key, AT_RELEASE, 1);
	EXPECT_EQ(-EPROTONOSUPPORT, memtug_remote_open(peer, key.bytes, key.size, &remote));
	EXPECT_TRUE(error_names_both_releases("1.0"));
}

/* Connect to the one socket in the test's directory, as a program that is no memtug might. */
static int connect_raw(const char *directory)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = (int)SYS(socket(AF_UNIX, SOCK_SEQPACKET, 0));
	glob_t found;

	CHECK(!glob(text("%s/*", directory), 0, NULL, &found) && found.gl_pathc == 1);
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", found.gl_pathv[0]);
	globfree(&found);
	SYS(connect(fd, (struct sockaddr *)&address, sizeof(address)));
	return fd;
}

static bool hung_up(int fd)
{
	struct pollfd poller = { .fd = fd, .events = POLLRDHUP };

	return SYS(poll(&poller, 1, 0));
}

TEST_F(socket, connections_that_send_nothing_or_nonsense_hold_nobody_up)
{
	struct node *node = node_open(self->settings);
	struct resources before = resources_count();
	int silent = connect_raw(self->directory);

	close(connect_raw(self->directory));
	for (size_t length = 1; length < 10000; length *= 3) {
		int fd = connect_raw(self->directory);

		SYS(send(fd, noise(length), length, 0));
		WAIT_UNTIL(hung_up(fd));
		close(fd);
	}
	node_deliver(node_spawn(self->settings), node, 8);
	shutdown(silent, SHUT_RDWR);
	close(silent);
	WAIT_UNTIL(resources_count().descriptors <= before.descriptors + 2);
	EXPECT_EQ(1, node->received);
}

TEST_F(socket, another_user_is_refused_in_both_directions_even_with_the_address)
{
	struct node *first, *second, *same;

	SKIP_IF(users_skip_reason());
	first = node_fork();
	node_become(first, FIRST_USER);
	ASSERT_EQ(0, node_start(first, ""));
	second = node_fork();
	node_become(second, SECOND_USER);
	ASSERT_EQ(0, node_start(second, ""));
	same = node_fork();
	node_become(same, FIRST_USER);
	ASSERT_EQ(0, node_start(same, ""));

	EXPECT_EQ(-EACCES, node_refusal(second, first));
	EXPECT_EQ(-EACCES, node_refusal(first, node_open("")));
	EXPECT_EQ(-EACCES, node_refusal(node_open(""), first));
	node_deliver(same, first, 8);
	EXPECT_EQ(1, first->received);
	node_exercise(same, target_create(first, FROM_MALLOC, MIB, READ_WRITE));
}

TEST_F(socket, root_cannot_open_another_users_key)
{
	struct memtug_remote *remote;
	struct node *owner;
	struct blob key;

	SKIP_IF(users_skip_reason());
	owner = node_fork();
	node_become(owner, FIRST_USER);
	ASSERT_EQ(0, node_start(owner, ""));
	key = target_create(owner, FROM_ALLOCATOR, 100, READ_WRITE)->key;
	EXPECT_EQ(-EACCES,
		  memtug_remote_open(peer_of(node_open(""), owner), key.bytes, key.size, &remote));
}

TEST_HARNESS_MAIN
