// SPDX-License-Identifier: GPL-2.0
/* Conduits in a process that exits, forks, calls exec, or outlives many clients. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "pair.h"

#define FDS 256
#define SENDS 30

PROVIDER_FIXTURE(process)

static struct memtug_peer *last_words_to;

static void send_last_words(void)
{
	struct memtug_request *request;

	MUST(stream_post(last_words_to, 8000, NULL, &request));
	MUST(finish(request));
}

static void send_and_exit(struct node *node, void *to)
{
	last_words_to = peer_of(node, to);
	CHECK_EQ(0, atexit(send_last_words));
	for (int i = 1; i < SENDS; i++)
		send_last_words();
	exit(EXIT_SUCCESS);
}

TEST_F(process, what_was_sent_before_an_exit_or_by_an_exit_handler_is_delivered)
{
	START_PAIR("");
	connected(self->a, self->b);
	self->b->may_die = true;
	node_post(self->b, send_and_exit, self->a);
	EXPECT_EQ(-ECONNRESET, failure_of(self->peer));
	EXPECT_EQ(SENDS, self->a->received);
	EXPECT_EQ(0, node_reap(self->b));
}

static void send_in_vain_and_exit(struct node *node, void *to)
{
	last_words_to = peer_of(node, to);
	send_last_words();
	exit(EXIT_SUCCESS);
}

TEST_F(process, an_exit_that_cannot_deliver_says_so)
{
	struct node *stopped = node_fork();

	start_alone(stopped, variant->provider, "");
	start_alone(self->b, variant->provider, text("conduit_timeout_ms=%d", short_timeout_ms()));
	node_deliver(self->b, stopped, 8);
	node_stop(stopped);
	self->b->may_die = true;
	node_post(self->b, send_in_vain_and_exit, stopped);
	EXPECT_EQ(0, node_reap(self->b));
	EXPECT_NE(NULL, strstr(self->b->last_log, "may not have arrived"));
	node_kill(stopped);
}

TEST_F(process, a_close_that_cannot_deliver_fails)
{
	start_alone(self->b, variant->provider, "");
	start_alone(self->a, variant->provider, text("conduit_timeout_ms=%d", short_timeout_ms()));
	last_words_to = connected(self->a, self->b);
	node_stop(self->b);
	send_last_words();
	EXPECT_EQ(-EHOSTUNREACH, memtug_endpoint_close(self->a->endpoint));
	self->a->endpoint = NULL;
	node_kill(self->b);
}

static bool is_network_socket(int fd)
{
	struct sockaddr_storage address = { 0 };
	socklen_t size = sizeof(address);

	return !getsockname(fd, (struct sockaddr *)&address, &size) && address.ss_family == AF_INET;
}

static void talk_without_stdio(struct node *node, void *provider)
{
	close(STDIN_FILENO);
	start_alone(node, provider, "");
}

static void check_descriptors(struct node *node, void *arg)
{
	const bool *was_open = arg;
	int sockets = 0, status;
	pid_t pid;

	CHECK_EQ(-1, fcntl(STDIN_FILENO, F_GETFD));
	for (int fd = 0; fd < FDS; fd++) {
		CHECK(was_open[fd] || fcntl(fd, F_GETFD));
		sockets += !was_open[fd] && is_network_socket(fd);
	}
	CHECK(sockets);
	pid = (pid_t)SYS(fork());
	if (!pid) {
		for (int fd = 0; fd < FDS; fd++)
			sockets -= was_open[fd] || !is_network_socket(fd) ? 0 : FDS;
		_exit(sockets < 0);
	}
	SYS(waitpid(pid, &status, 0));
	CHECK_EQ(0, status);
	SYS(open("/dev/null", O_RDONLY));
}

TEST_F(process, no_descriptor_is_standard_survives_exec_or_stays_connected_in_a_child)
{
	bool *was_open = shared(FDS);

	for (int fd = 0; fd < FDS; fd++)
		was_open[fd] = fcntl(fd, F_GETFD) >= 0;
	start_alone(self->a, variant->provider, "");
	node_call(self->b, talk_without_stdio, (void *)variant->provider);
	node_deliver(self->a, self->b, MIB);
	node_deliver(self->b, self->a, MIB);
	node_call(self->b, check_descriptors, was_open);
	node_deliver(self->a, self->b, MIB);
}

TEST_F(process, a_child_that_exits_leaves_its_parents_peers_connected)
{
	int status;

	SKIP_IF(SANITIZED ? "the sanitizer's own locks do not survive a fork" : NULL);
	START_PAIR("");
	node_deliver(self->a, self->b, 8);
	if (!SYS(fork()))
		exit(EXIT_SUCCESS);
	SYS(wait(&status));
	EXPECT_EQ(0, status);
	node_deliver(self->a, self->b, 8);
	node_deliver(self->b, self->a, 8);
}

static void come_and_go(struct node *client, struct node *server, const char *provider)
{
	start_alone(client, provider, "");
	connected(client, server);
	node_close(client);
}

static long descriptors_of(const struct node *node)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/fd", node->pid);
	return directory_entries(path);
}

TEST_F(process, a_server_keeps_nothing_for_clients_that_have_gone)
{
	long descriptors;

	start_alone(self->b, variant->provider, "max_peers=2");
	descriptors = descriptors_of(self->b);
	for (int i = 0; i < 5; i++) {
		come_and_go(self->a, self->b, variant->provider);
		WAIT_UNTIL(!conduit_info(self->b, NULL).peers);
	}
	WAIT_UNTIL(descriptors_of(self->b) <= descriptors);
}

static void connect_to(struct node *node, void *to)
{
	connected(node, to);
}

static void remove_when_failed(struct node *node, void *to)
{
	struct memtug_peer *peer = peer_of(node, to);

	CHECK(failure_of(peer));
	MUST(memtug_peer_remove(peer));
}

TEST_F(process, peers_that_timed_out_can_connect_again)
{
	start_alone(self->a, variant->provider, text("conduit_timeout_ms=%d", short_timeout_ms()));
	start_alone(self->b, variant->provider, "");
	connected(self->a, self->b);
	node_call(self->b, connect_to, self->a);
	node_stop(self->b);
	remove_when_failed(self->a, self->b);
	node_continue(self->b);
	node_call(self->b, remove_when_failed, self->a);
	self->peer = connected(self->a, self->b);
	EXPECT_EQ(0, memtug_tag_send_wait(self->peer, 1, "x", 1, NULL, PATIENCE_MS, NULL));
	EXPECT_EQ(0, flush(self->peer));
}

TEST_HARNESS_MAIN
