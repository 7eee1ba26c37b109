// SPDX-License-Identifier: GPL-2.0
/* Conduits in a process that exits, forks, calls exec, or outlives many clients. */
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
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

static void receive_from_anyone(struct node *node, void *arg)
{
	char byte;

	MUST(memtug_tag_receive_wait(node->endpoint, NULL, 1, 0, &byte, 1, NULL, PATIENCE_MS,
				     NULL));
}

static void come_and_go(struct node *client, struct node *server, const char *provider)
{
	start_alone(client, provider, "");
	MUST(memtug_tag_send_wait(connected(client, server), 1, "x", 1, NULL, PATIENCE_MS, NULL));
	node_close(client);
	node_call(server, receive_from_anyone, NULL);
	WAIT_UNTIL(!conduit_info(server, NULL).peers);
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
	for (int i = 0; i < 5; i++)
		come_and_go(self->a, self->b, variant->provider);
	WAIT_UNTIL(descriptors_of(self->b) <= descriptors);
}

static void measure_heap(struct node *node, void *bytes)
{
	*(int64_t *)bytes = heap_in_use();
}

static int64_t heap_of(struct node *node)
{
	static int64_t *bytes;

	bytes = bytes ?: shared(sizeof(*bytes));
	node_call(node, measure_heap, bytes);
	return *bytes;
}

TEST_F(process, a_server_that_takes_no_handles_returns_to_the_same_memory)
{
	long descriptors;
	int64_t heap;

	SKIP_IF(heap_skip_reason());
	SKIP_IF(strstr(variant->provider, "rxd") ? "ofi_rxd keeps some for each address" : NULL);
	start_alone(self->b, variant->provider, "");
	descriptors = descriptors_of(self->b);
	for (int i = 0; i < 2; i++)
		come_and_go(self->a, self->b, variant->provider);
	WAIT_UNTIL(descriptors_of(self->b) <= descriptors);
	heap = heap_of(self->b);
	for (int i = 0; i < 20; i++)
		come_and_go(self->a, self->b, variant->provider);
	/* That is less than the smallest block for each, and allows for how malloc splits them. */
	WAIT_UNTIL(heap_of(self->b) < heap + 20 * 16);
}

static void connect_to(struct node *node, void *to)
{
	connected(node, to);
}

static void remove_handle(struct node *node, void *to)
{
	MUST(memtug_peer_remove(peer_of(node, to)));
}

static void remove_when_failed(struct node *node, void *to)
{
	CHECK(failure_of(peer_of(node, to)));
	remove_handle(node, to);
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

/* The client ends with no handle of the server, and the server with a failed one of the client. */
static void time_out_server(struct node *client, struct node *server, const char *provider)
{
	start_alone(client, provider, text("conduit_timeout_ms=%d", short_timeout_ms()));
	start_alone(server, provider, "");
	node_deliver(client, server, 8);
	node_stop(server);
	remove_when_failed(client, server);
	node_continue(server);
	CHECK(node_failure(server, client));
}

TEST_F(process, a_flush_fails_if_a_server_that_computes_will_refuse_for_its_old_handle)
{
	time_out_server(self->a, self->b, variant->provider);
	node_pause(self->b);
	self->peer = peer_of(self->a, self->b);
	stream_send(self->peer, 8);
	WAIT_UNTIL(conduit_info(self->a, NULL).peers);
	EXPECT_EQ(-ETIMEDOUT, memtug_peer_flush(self->peer, 200));
	self->b->paused = false;
	EXPECT_EQ(-ECONNREFUSED, flush(self->peer));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "handle"));
}

TEST_F(process, a_client_waits_for_a_server_that_computes_and_then_removes_its_old_handle)
{
	time_out_server(self->a, self->b, variant->provider);
	node_pause(self->b);
	self->peer = peer_of(self->a, self->b);
	stream_send(self->peer, 8);
	WAIT_UNTIL(conduit_info(self->a, NULL).peers);
	node_call(self->b, remove_handle, self->a);
	self->b->paused = false;
	EXPECT_EQ(0, flush(self->peer));
	WAIT_UNTIL(LOAD(self->b->received) == 2);
}

/* The library again, as a plugin that was linked with libmemtug.a holds it: it can be unloaded. */
static void *load_second_copy(void)
{
	int from, to = (int)SYS(memfd_create("plugin", MFD_CLOEXEC));
	struct stat status;
	Dl_info library;
	uintptr_t *words;

	CHECK(dladdr(dlsym(RTLD_NEXT, "memtug_endpoint_open"), &library));
	from = (int)SYS(open(library.dli_fname, O_RDONLY | O_CLOEXEC));
	SYS(fstat(from, &status));
	words = scratch(status.st_size);
	CHECK_EQ(status.st_size, read(from, words, status.st_size));
	for (size_t i = 1; i < status.st_size / sizeof(*words); i++)
		if (words[i - 1] == DT_FLAGS_1)
			words[i] &= ~(uintptr_t)DF_1_NODELETE;
	CHECK_EQ(status.st_size, write(to, words, status.st_size));
	close(from);
	return dlopen(text("/proc/self/fd/%d", to), RTLD_NOW | RTLD_LOCAL);
}

#define IN(copy, name) ((__typeof__(&name))dlsym(copy, #name))

static void *load_libfabric_again(void)
{
	const struct memtug_options options = { .size = sizeof(options), .settings_file = "" };
	struct memtug_transport_info info = { .size = sizeof(info) };
	struct memtug_endpoint *endpoint;
	void *copy = load_second_copy();

	CHECK(copy);
	CHECK_EQ(0, IN(copy, memtug_endpoint_open)(&options, &endpoint));
	CHECK_EQ(0, IN(copy, memtug_endpoint_transport)(endpoint, 0, &info));
	CHECK_EQ(0, IN(copy, memtug_endpoint_close)(endpoint));
	return copy;
}

/* Whether @test holds, in a forked child, of every descriptor from @first to below @end. */
static bool holds_in_child(bool (*test)(int fd), int first, int end)
{
	int status;

	if (!SYS(fork())) {
		while (first < end && test(first))
			first++;
		_exit(first < end);
	}
	SYS(wait(&status));
	return !status;
}

static bool is_open(int fd)
{
	return fcntl(fd, F_GETFD) >= 0;
}

static bool is_no_network_socket(int fd)
{
	return !is_network_socket(fd);
}

static void fork_beside_second_copy(struct node *node, void *provider)
{
	int first = (int)SYS(open("/dev/null", O_RDONLY));

	start_alone(node, provider, "");
	load_libfabric_again();
	node_close(node);
	while (SYS(dup(first)) < first + FDS / 4)
		;
	CHECK(holds_in_child(is_open, first, first + FDS / 4));
	start_alone(node, provider, "");
	CHECK(holds_in_child(is_no_network_socket, first, first + FDS));
}

TEST_F(process, a_second_copy_of_the_library_does_not_change_what_a_child_keeps)
{
	node_call(self->b, fork_beside_second_copy, (void *)variant->provider);
	node_kill(self->b);
}

static void unload_second_copy(struct node *node, void *arg)
{
	CHECK_EQ(0, dlclose(load_libfabric_again()));
}

TEST_F(process, libfabric_still_works_when_a_plugin_that_used_it_is_closed)
{
	node_call(self->b, unload_second_copy, NULL);
	START_PAIR("");
	node_deliver(self->a, self->b, 8);
	node_close(self->a);
	node_kill(self->b);
}

TEST_HARNESS_MAIN
