// SPDX-License-Identifier: GPL-2.0
/* Listening on a name and looking it up: within one user, across users, and against squatters. */
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "harness.h"

#define RACERS 4
#define GROUP 61903

FIXTURE(name)
{
	const char *name;
	const char *settings;
};

FIXTURE_VARIANT(name)
{
	bool in_directory;
};

FIXTURE_VARIANT_ADD(name, abstract){ false };
FIXTURE_VARIANT_ADD(name, directory){ true };

FIXTURE_SETUP(name)
{
	test_begin();
	self->name = text("test %d/%jd", getpid(), (intmax_t)now_us());
	self->settings = variant->in_directory ?
				 text("trust=job socket_dir=%s", temporary_directory()) :
				 "trust=job";
}

CHECKED_TEARDOWN(name)

/* A call in any node's process. */
struct call {
	const char *name;
	struct memtug_listen_options options;
	uid_t uid;
	int result;
	struct memtug_peer *peer;
};

static struct call *call_on(const char *name)
{
	struct call *call = shared(sizeof(*call));

	*call = (struct call){ name, MEMTUG_INIT(call->options), .uid = geteuid() };
	return call;
}

static void do_listen(struct node *node, void *arg)
{
	struct call *call = arg;

	call->result = memtug_endpoint_listen(node->endpoint, call->name, &call->options);
}

static int listen_as(struct node *node, const char *name, uint32_t flags, uint32_t id)
{
	struct call *call = call_on(name);

	call->options.flags = flags;
	call->options.timeout_ms = MEMTUG_FOREVER;
	call->options.uid = flags & MEMTUG_ALLOW_USER ? id : 0;
	call->options.gid = flags & MEMTUG_ALLOW_GROUP ? id : 0;
	node_call(node, do_listen, call);
	return call->result;
}

static void do_lookup(struct node *node, void *arg)
{
	struct call *call = arg;

	WAIT_UNTIL((call->result = memtug_peer_lookup_user(node->endpoint, call->name, call->uid, 0,
							   &call->peer)) != -ETIMEDOUT);
}

static struct call *lookup(struct node *node, const char *name, uid_t uid)
{
	struct call *call = call_on(name);

	call->uid = uid;
	node_call(node, do_lookup, call);
	return call;
}

static struct memtug_client_event next_event(struct node *server)
{
	struct memtug_client_event event = MEMTUG_INIT(event);
	int result;

	WAIT_UNTIL((result = memtug_endpoint_client_event(server->endpoint, 0, &event)) !=
		   -ETIMEDOUT);
	MUST(result);
	return event;
}

static void send_stream(struct node *node, void *arg)
{
	static const uint64_t lengths[] = { 0, 8, 600, 32 * KIB, 300 * KIB, 3 * MIB };
	struct call *call = arg;

	for (size_t i = 0; i < sizeof(lengths) / sizeof(*lengths); i++)
		stream_send(call->peer, lengths[i]);
	MUST(flush(call->peer));
}

static void exchange(struct node *client, struct call *call, struct node *server)
{
	uint64_t before = server->received;

	CHECK_EQ(0, call->result);
	node_call(client, send_stream, call);
	WAIT_UNTIL(server->received == before + 6);
}

static struct node *user_node(uid_t uid, const char *settings)
{
	struct node *node = node_fork();

	node_become(node, uid);
	return node_with(node, 0, settings);
}

static void lookup_for_ever(struct node *node, void *arg)
{
	struct call *call = arg;

	call->result = memtug_peer_lookup(node->endpoint, call->name, MEMTUG_FOREVER, &call->peer);
}

TEST_F(name, a_client_may_start_first_and_the_server_hears_it_come_and_go)
{
	struct node *client = node_spawn(self->settings), *server = node_open(self->settings);
	struct call *call = call_on(self->name);
	struct memtug_client_event came, gone;
	pid_t pid = client->pid;

	node_post(client, lookup_for_ever, call);
	tick_for(20);
	ASSERT_EQ(0, memtug_endpoint_listen(server->endpoint, self->name, NULL));
	node_wait(client);
	exchange(client, call, server);
	EXPECT_EQ(call->peer, lookup(client, self->name, geteuid())->peer);
	came = next_event(server);
	EXPECT_EQ(0, came.status);
	EXPECT_EQ(pid, came.pid);
	EXPECT_EQ(geteuid(), came.uid);
	EXPECT_EQ(server->last_sender, came.peer);
	EXPECT_EQ(pid, peer_info(came.peer).pid);
	EXPECT_STREQ(self->name, came.name);
	node_kill(client);
	gone = next_event(server);
	EXPECT_EQ(-ECONNRESET, gone.status);
	EXPECT_EQ(came.peer, gone.peer);
	EXPECT_EQ(pid, gone.pid);
	EXPECT_EQ(0, memtug_peer_remove(gone.peer));
	EXPECT_EQ(-ETIMEDOUT, memtug_endpoint_client_event(server->endpoint, 1, &gone));
}

TEST_F(name, a_progress_thread_answers_lookups)
{
	struct node *server = node_with(node_local(), MEMTUG_ENDPOINT_PROGRESS_THREAD,
					self->settings);
	struct node *client = node_with(node_local(), MEMTUG_ENDPOINT_PROGRESS_THREAD,
					self->settings);
	struct memtug_client_event event = MEMTUG_INIT(event);
	struct memtug_peer *peer;

	ASSERT_EQ(0, listen_as(server, self->name, 0, 0));
	ASSERT_EQ(0, memtug_peer_lookup(client->endpoint, self->name, PATIENCE_MS, &peer));
	ASSERT_EQ(0, memtug_peer_disconnect(peer));
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(0, memtug_endpoint_client_event(server->endpoint, PATIENCE_MS, &event));
		EXPECT_EQ(i ? -ECONNRESET : 0, event.status);
	}
}

TEST_F(name, odd_names_are_refused_or_stay_text)
{
	const char *const bad[] = { NULL, "", "a\nb", "\033[2J", "\177" };
	struct node *node = node_open(self->settings), *client = node_open(self->settings);
	const char *longest = text("%-*s", MEMTUG_NAME_MAX, self->name);
	const char *const good[] = { longest, text("../../%s", self->name),
				     text("/%s %%s caméra 📷", self->name) };
	struct memtug_peer *peer;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_EQ(-EINVAL, memtug_endpoint_listen(node->endpoint, bad[i], NULL));
		EXPECT_EQ(-EINVAL, memtug_peer_lookup(node->endpoint, bad[i], 0, &peer));
	}
	EXPECT_EQ(-ENAMETOOLONG,
		  memtug_endpoint_listen(node->endpoint, text("%s.", longest), NULL));
	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		ASSERT_EQ(0, listen_as(node, good[i], 0, 0));
		ASSERT_EQ(0, lookup(client, good[i], geteuid())->result);
		EXPECT_STREQ(good[i], next_event(node).name);
	}
	EXPECT_EQ(-ETIMEDOUT, memtug_peer_lookup(client->endpoint, self->name, 5, &peer));
	EXPECT_EQ(peer_of(node, node), lookup(node, longest, geteuid())->peer);
}

/* This one runs no fork handlers, and so keeps the sockets. */
static void leave_a_child(struct node *node, void *arg)
{
	pid_t pid = (pid_t)SYS(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));

	if (!pid) {
		sleep(PATIENCE_MS / 1000);
		syscall(SYS_exit_group, 0);
	}
	*(pid_t *)arg = pid;
}

TEST_F(name, a_name_is_free_after_a_crash_and_the_next_server_is_found)
{
	struct node *first = node_spawn(self->settings), *second = node_spawn(self->settings);
	struct node *third = node_spawn(self->settings), *client = node_open(self->settings);
	pid_t *child = shared(sizeof(*child));
	struct memtug_peer *old;

	ASSERT_EQ(0, listen_as(first, self->name, 0, 0));
	EXPECT_EQ(-EADDRINUSE, listen_as(first, self->name, 0, 0));
	node_stop(first);
	EXPECT_EQ(-EADDRINUSE, listen_as(second, self->name, 0, 0));
	node_continue(first);
	old = lookup(client, self->name, geteuid())->peer;
	node_kill(first);
	ASSERT_EQ(0, listen_as(second, self->name, 0, 0));
	exchange(client, lookup(client, self->name, geteuid()), second);
	EXPECT_EQ(-ECONNRESET, failure_of(old));
	node_close(second);
	ASSERT_EQ(0, listen_as(third, self->name, 0, 0));
	node_call(third, leave_a_child, child);
	node_kill(third);
	EXPECT_EQ(0, listen_as(client, self->name, 0, 0));
	kill(*child, SIGKILL);
}

static const char *race_name;

static void race(struct node *node, void *arg)
{
	uint32_t *ready = arg, *winners = ready + 1, rounds = scaled(60, 10);

	for (uint32_t round = 0; round < rounds; round++) {
		const char *name = text("%s/%u", race_name, round);
		int result;

		INCREMENT(*ready);
		WAIT_WITH(sched_yield(), LOAD(*ready) >= (round + 1) * RACERS);
		result = memtug_endpoint_listen(node->endpoint, name, NULL);
		if (result != -EADDRINUSE && !MUST(result))
			INCREMENT(winners[round]);
	}
}

TEST_F(name, racing_listeners_have_one_winner)
{
	uint32_t rounds = scaled(60, 10), *words = shared((rounds + 1) * sizeof(*words));
	struct node *racers[RACERS];

	race_name = self->name;
	for (int i = 0; i < RACERS; i++)
		node_post(racers[i] = node_spawn(self->settings), race, words);
	for (int i = 0; i < RACERS; i++)
		node_wait(racers[i]);
	for (uint32_t round = 0; round < rounds; round++)
		EXPECT_EQ(1, words[1 + round]);
}

TEST_F(name, a_disconnected_client_loses_what_is_under_way_and_may_come_back)
{
	struct node *client = node_spawn(self->settings), *server = node_open(self->settings);
	struct memtug_request *request;
	struct memtug_peer *peer;
	struct call *call;

	ASSERT_EQ(0, listen_as(server, self->name, 0, 0));
	call = lookup(client, self->name, geteuid());
	exchange(client, call, server);
	peer = next_event(server).peer;
	node_stop(client);
	ASSERT_EQ(0, memtug_tag_send(peer, 1, scratch(2 * MIB), 2 * MIB, NULL, &request));
	ASSERT_EQ(0, memtug_peer_disconnect(peer));
	EXPECT_EQ(-ECONNABORTED, finish(request));
	EXPECT_EQ(-ECONNABORTED, next_event(server).status);
	EXPECT_EQ(0, memtug_peer_disconnect(peer));
	EXPECT_EQ(0, memtug_peer_remove(peer));
	node_continue(client);
	exchange(client, lookup(client, self->name, geteuid()), server);
}

static void look_briefly(struct node *node, void *arg)
{
	struct call *call = arg;

	CHECK_EQ(-ETIMEDOUT, memtug_peer_lookup(node->endpoint, call->name, 20, &call->peer));
}

TEST_F(name, by_default_another_user_has_names_of_its_own_and_cannot_connect)
{
	struct node *owner, *other, *root;

	SKIP_IF(users_skip_reason());
	owner = user_node(FIRST_USER, self->settings);
	other = user_node(SECOND_USER, self->settings);
	root = node_open(self->settings);
	ASSERT_EQ(0, listen_as(owner, self->name, 0, 0));
	node_call(other, look_briefly, call_on(self->name));
	EXPECT_EQ(-EACCES, lookup(other, self->name, FIRST_USER)->result);
	EXPECT_EQ(-EACCES, lookup(root, self->name, FIRST_USER)->result);
	ASSERT_EQ(0, listen_as(other, self->name, MEMTUG_ALLOW_USER, geteuid()));
	exchange(root, lookup(root, self->name, SECOND_USER), other);
	EXPECT_EQ(0, owner->received);
}

static void join_group(struct node *node, void *arg)
{
	SYS(setgroups(2, (gid_t[]){ GROUP - 10, GROUP }));
	SYS(setresgid(FIRST_USER, FIRST_USER, FIRST_USER));
	SYS(setresuid(FIRST_USER, FIRST_USER, FIRST_USER));
}

TEST_F(name, a_group_counts_whether_it_is_primary_or_supplementary)
{
	struct node *member, *primary, *outsider, *server;

	SKIP_IF(users_skip_reason());
	member = node_fork();
	node_call(member, join_group, NULL);
	node_with(member, 0, self->settings);
	primary = user_node(GROUP, self->settings);
	outsider = user_node(SECOND_USER, self->settings);
	server = node_open(self->settings);
	ASSERT_EQ(0, listen_as(server, self->name, MEMTUG_ALLOW_GROUP, GROUP));
	ASSERT_EQ(0, lookup(member, self->name, geteuid())->result);
	EXPECT_EQ(FIRST_USER, next_event(server).uid);
	EXPECT_EQ(0, lookup(primary, self->name, geteuid())->result);
	EXPECT_EQ(-EACCES, lookup(outsider, self->name, geteuid())->result);
}

/* Opens a region of this side's to the peer, and then gets and puts in the peer's. */
static void swap_regions(struct memtug_endpoint *endpoint, struct memtug_peer *peer, char own)
{
	char *memory = map_pages(4 * MIB, PROT_READ | PROT_WRITE), *copy = scratch(2 * MIB);
	char key[MEMTUG_KEY_MAX];
	struct memtug_region *region;
	struct memtug_remote *remote;

	memset(memory, own, 4 * MIB);
	MUST(memtug_region_register(endpoint, memory, 4 * MIB,
				    MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE, &region));
	MUST(memtug_send(peer, 1, key, MUST(memtug_region_key(region, key, sizeof(key)))));
	MUST(memtug_remote_open(peer, key, MUST(memtug_receive(peer, 1, key, sizeof(key))),
				&remote));
	CHECK_EQ(MEMTUG_PATH_COPY, memtug_remote_path(remote, MEMTUG_ACCESS_READ));
	MUST(memtug_get(remote, 0, copy, 2 * MIB, NULL, NULL));
	MUST(memtug_put(remote, 2 * MIB, memory, 2 * MIB, NULL, NULL));
	MUST(memtug_peer_flush(peer, PATIENCE_MS));
	CHECK(*copy == ('a' ^ 'b' ^ own) && !memcmp(copy, copy + 1, 2 * MIB - 1));
	/* A long tagged message each way, which also shows that the other's put has ended. */
	if (own == 'a')
		MUST(memtug_send(peer, 2, memory, 2 * MIB));
	memset(copy, 0, 2 * MIB);
	CHECK_EQ(2 * MIB, memtug_receive(peer, 2, copy, 2 * MIB));
	if (own == 'b')
		MUST(memtug_send(peer, 2, memory, 2 * MIB));
	CHECK(*copy == ('a' ^ 'b' ^ own) && !memcmp(copy, memory + 2 * MIB, 2 * MIB));
	memtug_region_deregister(region);
}

static void swap_as_client(struct node *node, void *arg)
{
	swap_regions(node->endpoint, ((struct call *)arg)->peer, 'b');
}

TEST_F(name, messages_gets_and_puts_cross_users_even_if_each_trusts_its_own)
{
	const char *settings = text("%s trust=user", strchr(self->settings, ' ') ?: "");
	struct node *client, *server;
	struct memtug_peer *peer;
	struct call *call;

	SKIP_IF(users_skip_reason());
	client = user_node(FIRST_USER, settings);
	server = node_open(settings);
	ASSERT_EQ(0, listen_as(server, self->name, MEMTUG_ALLOW_USER, FIRST_USER));
	call = lookup(client, self->name, geteuid());
	exchange(client, call, server);
	peer = next_event(server).peer;
	EXPECT_EQ(FIRST_USER, peer_info(peer).uid);
	send_stream(server, &(struct call){ .peer = peer });
	WAIT_UNTIL(client->received == 6);
	node_post(client, swap_as_client, call);
	swap_regions(server->endpoint, peer, 'a');
	node_wait(client);
}

struct squat {
	struct sockaddr_un address;
	socklen_t size;
};

/* That of the one name that this process listens on. */
static void find_own_address(struct squat *squat)
{
	for (int fd = 0; fd < 256; fd++) {
		*squat = (struct squat){ .size = sizeof(squat->address) };
		if (!getsockname(fd, (struct sockaddr *)&squat->address, &squat->size) &&
		    strstr(squat->address.sun_path + 1, "memtug-") &&
		    strlen(strstr(squat->address.sun_path + 1, "memtug-")) == 40)
			return;
	}
	FAIL("No socket has a name");
}

static void squat_on(struct squat squat, char last, int backlog)
{
	char *file = strstr(squat.address.sun_path + 1, "memtug-");
	int fd = (int)SYS(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0));

	if (last)
		file[38] = file[39] = last;
	SYS(bind(fd, (struct sockaddr *)&squat.address, squat.size));
	if (backlog >= 0)
		SYS(listen(fd, backlog));
	if (!backlog)
		SYS(connect(socket(AF_UNIX, SOCK_SEQPACKET, 0), (struct sockaddr *)&squat.address,
			    squat.size));
}

/* The name that the user had has a full backlog. Beside it one listens, and one does not. */
static void do_squat(struct node *node, void *arg)
{
	squat_on(*(struct squat *)arg, 0, 0);
	squat_on(*(struct squat *)arg, 'a', 100);
	squat_on(*(struct squat *)arg, 'b', -1);
}

TEST_F(name, a_squatter_neither_fools_nor_blocks_the_rightful_user)
{
	struct node *squatter, *client, *server, *rival;
	struct squat *squat = shared(sizeof(*squat));

	SKIP_IF(users_skip_reason());
	squatter = node_fork();
	node_become(squatter, SECOND_USER);
	client = node_spawn(self->settings);
	server = node_open(self->settings);
	ASSERT_EQ(0, listen_as(server, self->name, 0, 0));
	find_own_address(squat);
	if (variant->in_directory) {
		const char *path = text("%s/%s", temporary_directory(),
					strstr(squat->address.sun_path, "memtug-"));

		strcpy(squat->address.sun_path, path);
		squat->size = sizeof(squat->address);
	}
	node_close(server);
	node_call(squatter, do_squat, squat);
	node_call(client, look_briefly, call_on(self->name));
	server = node_open(self->settings);
	ASSERT_EQ(0, listen_as(server, self->name, 0, 0));
	exchange(client, lookup(client, self->name, geteuid()), server);
	node_kill(squatter);
	rival = node_open(self->settings);
	EXPECT_EQ(-EADDRINUSE, listen_as(rival, self->name, 0, 0));
}

TEST_F(name, nothing_is_left_in_the_directory_or_for_clients_that_have_gone)
{
	struct node *server = node_open(self->settings);
	struct memtug_client_event event = MEMTUG_INIT(event);
	unsigned int events = 0;

	ASSERT_EQ(0, listen_as(server, self->name, MEMTUG_LISTEN_DISTRUST, 0));
	for (int i = 0; i < 70; i++) {
		struct node *client = node_open(self->settings);

		ASSERT_EQ(0, lookup(client, self->name, geteuid())->result);
		node_close(client);
	}
	WAIT_UNTIL(file_mentions("/proc/self/maps", "memtug-fifo") == 0);
	for (; !memtug_endpoint_client_event(server->endpoint, 0, &event); events++)
		EXPECT_EQ(events % 2 ? -ECONNRESET : 0, event.status);
	EXPECT_EQ(2 * 64, events);
	node_close(server);
	if (variant->in_directory)
		EXPECT_EQ(0, directory_entries(temporary_directory()));
}

TEST_HARNESS_MAIN
