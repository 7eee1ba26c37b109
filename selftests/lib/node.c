// SPDX-License-Identifier: GPL-2.0
/*
 * Endpoints for tests, and the child processes that hold them. Only a node's parent posts calls to
 * it, one at a time: @posted hands the call over and @finished hands it back.
 */
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "resources.h"
#include "node.h"
#include "stream.h"

#define NODES_MAX 1024
#define SETTINGS_MAX 32
#define SPIN_US 30
#define NAP_MAX_US 50000

struct node_list {
	unsigned int count;
	struct node *nodes[NODES_MAX];
};

struct start {
	const char *settings;
	int result;
};

static struct node_list locals, children;
static struct resources at_start;
static int64_t idle_since;
static pid_t test_pid;

/* The leak checker ignores shared memory, and a child inherits endpoints that it cannot close. */
static struct memtug_endpoint *volatile inherited[NODES_MAX];

static void node_list_add(struct node_list *list, struct node *node)
{
	CHECK(list->count < NODES_MAX);
	list->nodes[list->count++] = node;
}

static uint32_t load(const uint32_t *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static void advance(uint32_t *word)
{
	__atomic_fetch_add(word, 1, __ATOMIC_RELEASE);
	syscall(SYS_futex, word, FUTEX_WAKE, 1);
	idle_since = 0;
}

static void check_children(void)
{
	siginfo_t info = {};

	if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) || !info.si_pid)
		return;
	for (unsigned int i = 0; i < children.count; i++)
		if (children.nodes[i]->pid == info.si_pid && !children.nodes[i]->may_die)
			FAIL("Child %d %s %d", info.si_pid,
			     info.si_code == CLD_EXITED ? "exited with" : "died of signal",
			     info.si_status);
}

/* Naps grow with idleness, so that hundreds of nodes can share a core. @word ends one early. */
static void tick_watching(uint32_t *word, uint32_t value)
{
	struct timespec nap = {};
	int64_t idle;
	int work = 0;

	for (unsigned int i = 0; i < locals.count; i++)
		if (locals.nodes[i]->endpoint && !locals.nodes[i]->paused)
			work += MUST(memtug_endpoint_progress(locals.nodes[i]->endpoint));
	if (work || !idle_since) {
		idle_since = work ? 0 : now_us();
		return;
	}
	idle = now_us() - idle_since;
	if (idle < SPIN_US)
		return;
	check_children();
	nap.tv_nsec = 1000 * (idle / 8 < NAP_MAX_US ? idle / 8 : NAP_MAX_US);
	syscall(SYS_futex, word, FUTEX_WAIT, value, &nap);
}

void tick(void)
{
	static uint32_t never;

	tick_watching(&never, 0);
}

void tick_for(int64_t ms)
{
	int64_t end = now_ms() + ms;

	do {
		tick();
	} while (now_ms() <= end);
	idle_since = 0;
}

static void take_log(enum memtug_log_level level, const char *line, void *arg)
{
	struct node *node = arg;

	CHECK(level >= MEMTUG_LOG_ERROR && level <= MEMTUG_LOG_DEBUG);
	CHECK(*line && !strchr(line, '\n'));
	node->logged[level]++;
	snprintf(node->last_log, sizeof(node->last_log), "%s", line);
	if (getenv("MEMTUG_TEST_VERBOSE"))
		fprintf(stderr, "# process %d logs: %s\n", getpid(), line);
}

static void open_endpoint(struct node *node, void *arg)
{
	struct start *start = arg;
	const char *list[SETTINGS_MAX + 1] = {};
	struct memtug_options options = {
		.size = sizeof(options),
		.flags = node->flags,
		.settings = list,
		.settings_file = "",
		.log = take_log,
		.log_arg = node,
	};
	char words[4096], *rest = words;

	snprintf(words, sizeof(words), "%s %s %s",
		 strstr(start->settings, "close_timeout_ms=") ? "" : "close_timeout_ms=0",
		 strstr(start->settings, "trust=") || getenv("MEMTUG_TRUST") ? "" : "trust=user",
		 start->settings);
	for (unsigned int i = 0; (list[i] = strtok_r(rest, " ", &rest)); i++)
		CHECK(i < SETTINGS_MAX);
	start->result = memtug_endpoint_open(&options, &node->endpoint);
	if (start->result)
		return;
	node->address.size = MUST(memtug_endpoint_address(node->endpoint, node->address.bytes,
							  sizeof(node->address.bytes)));
	MUST(memtug_am_set_handler(node->endpoint, STREAM_ID, stream_receive, node));
}

static void close_endpoint(struct node *node, void *arg)
{
	node->closed_with = memtug_endpoint_close(node->endpoint);
	/* Many tests leave a send behind on purpose. */
	if (node->closed_with != -ECANCELED && node->closed_with != -ECONNRESET)
		MUST(node->closed_with);
	node->endpoint = NULL;
}

static void leave(struct node *node, void *arg)
{
	test_end();
	_exit(EXIT_SUCCESS);
}

static void __attribute__((noreturn)) child_main(struct node *node)
{
	for (unsigned int i = 0; i < locals.count; i++)
		inherited[i] = locals.nodes[i]->endpoint ?: inherited[i];
	locals.count = 0;
	children.count = 0;
	node_list_add(&locals, node);
	SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
	prctl(PR_SET_PTRACER, test_pid);
	at_start = resources_count();
	advance(&node->finished);

	for (;;) {
		while (load(&node->posted) == node->finished)
			tick_watching(&node->posted, node->finished);
		idle_since = 0;
		node->fn(node, node->arg);
		advance(&node->finished);
	}
}

struct node *node_local(void)
{
	struct node *node = shared(sizeof(*node));

	node_list_add(&locals, node);
	return node;
}

struct node *node_fork(void)
{
	struct node *node = shared(sizeof(*node));
	pid_t pid;

	node->posted = 1;
	pid = (pid_t)SYS(fork());
	if (!pid)
		child_main(node);
	node->pid = pid;
	node_list_add(&children, node);
	node_wait(node);
	return node;
}

int node_start(struct node *node, const char *settings)
{
	struct start *start = shared(sizeof(*start));

	start->settings = text("%s", settings);
	node_call(node, open_endpoint, start);
	return start->result;
}

struct node *node_with(struct node *node, unsigned int flags, const char *settings)
{
	node->flags = flags;
	MUST(node_start(node, settings));
	return node;
}

struct node *node_open(const char *settings)
{
	return node_with(node_local(), 0, settings);
}

struct node *node_spawn(const char *settings)
{
	return node_with(node_fork(), 0, settings);
}

void node_close(struct node *node)
{
	node_call(node, close_endpoint, NULL);
}

static bool node_list_has(const struct node_list *list, const struct node *node)
{
	for (unsigned int i = 0; i < list->count; i++)
		if (list->nodes[i] == node)
			return true;
	return false;
}

void node_post(struct node *node, node_fn *fn, void *arg)
{
	CHECK(node_list_has(&children, node));
	node_wait(node);
	node->fn = fn;
	node->arg = arg;
	advance(&node->posted);
}

void node_wait(struct node *node)
{
	int64_t deadline = now_ms() + PATIENCE_MS;

	while (load(&node->finished) != node->posted) {
		if (now_ms() > deadline)
			FAIL("Gave up on child %d", node->pid);
		tick_watching(&node->finished, node->posted - 1);
	}
	idle_since = 0;
}

void node_call(struct node *node, node_fn *fn, void *arg)
{
	if (node_list_has(&locals, node)) {
		fn(node, arg);
		return;
	}
	node_post(node, fn, arg);
	node_wait(node);
}

static void set_paused(struct node *node, void *arg)
{
	node->paused = true;
}

void node_pause(struct node *node)
{
	node_call(node, set_paused, NULL);
}

int node_reap(struct node *node)
{
	int status;

	CHECK(node->pid > 0);
	SYS(waitpid(node->pid, &status, 0));
	node->pid = -1;
	return status;
}

static void send_signal(const struct node *node, int number)
{
	CHECK(node->pid > 0);
	SYS(kill(node->pid, number));
}

void node_kill(struct node *node)
{
	send_signal(node, SIGKILL);
	CHECK_EQ(SIGKILL, node_reap(node));
}

void node_stop(struct node *node)
{
	int status;

	send_signal(node, SIGSTOP);
	SYS(waitpid(node->pid, &status, WUNTRACED));
	CHECK(WIFSTOPPED(status));
}

void node_continue(struct node *node)
{
	send_signal(node, SIGCONT);
}

void node_exit(struct node *node)
{
	node_post(node, leave, NULL);
	CHECK_EQ(0, node_reap(node));
}

struct memtug_peer *peer_of(struct node *from, const struct node *to)
{
	struct memtug_peer *peer;

	CHECK(node_list_has(&locals, from));
	MUST(memtug_peer_add(from->endpoint, to->address.bytes, to->address.size, &peer));
	return peer;
}

struct memtug_peer *connected(struct node *from, const struct node *to)
{
	struct memtug_peer *peer = peer_of(from, to);
	int result;

	WAIT_UNTIL((result = memtug_peer_connect(peer, 0)) != -ETIMEDOUT);
	MUST(result);
	return peer;
}

struct memtug_peer_info peer_info(const struct memtug_peer *peer)
{
	struct memtug_peer_info info = { .size = sizeof(info) };

	MUST(memtug_peer_query(peer, &info));
	return info;
}

int flush(struct memtug_peer *peer)
{
	int result;

	idle_since = 0;
	WAIT_UNTIL((result = memtug_peer_flush(peer, 0)) != -ETIMEDOUT);
	return result;
}

int finish(struct memtug_request *request)
{
	int result;

	idle_since = 0;
	WAIT_UNTIL((result = memtug_request_status(request)) != -EINPROGRESS);
	memtug_request_free(request);
	return result;
}

int failure_of(const struct memtug_peer *peer)
{
	WAIT_UNTIL(memtug_peer_status(peer));
	return memtug_peer_status(peer);
}

/* The user's own settings must not reach the library. */
static void clear_settings(void)
{
	for (char **entry = environ; *entry;) {
		if (!strncmp(*entry, "MEMTUG_", 7) && strncmp(*entry, "MEMTUG_TEST_", 12) != 0 &&
		    strchr(*entry, '='))
			SYS(unsetenv(text("%.*s", (int)strcspn(*entry, "="), *entry)));
		else
			entry++;
	}
	SYS(setenv("MEMTUG_SETTINGS_FILE", "/dev/null", 1));
}

void test_begin(void)
{
	shared_init();
	clear_settings();
	/* Under Yama, let the test's processes reach each other. Without it this fails. */
	test_pid = getpid();
	prctl(PR_SET_PTRACER, test_pid);
	at_start = resources_count();
}

void test_end(void)
{
	for (unsigned int i = 0; i < locals.count; i++)
		close_endpoint(locals.nodes[i], NULL);
	for (unsigned int i = 0; i < children.count; i++)
		if (children.nodes[i]->pid > 0)
			node_exit(children.nodes[i]);
	CHECK(resources_unchanged(&at_start));
	CHECK(!heap_leaks());
}
