// SPDX-License-Identifier: BSD-2-Clause
/*
 * Starts and watches the ranks. They agree among themselves through the board, a shared page that
 * owes nothing to the library under test. No wait needs a time-out: the parent ends the run when a
 * rank dies, and the kernel ends the ranks when the parent does.
 */
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "rank.h"

#define NS_PER_S UINT64_C(1000000000)

/* An idle rank serves after this long, in case the other has come to depend on it. */
#define IDLE_LIMIT_S 1

/* Spins between two looks at something that seldom changes. */
#define SPINS 1024

#define CPUS_MAX 8192

struct board {
	struct {
		_Alignas(128) atomic_uint barriers;
	} arrived[RANKS];
	_Alignas(128) char notice[MEMTUG_KEY_MAX];
	atomic_int status; /* of the first failure */
	char failure[768];
};

struct launch {
	const char *const *settings;
	void (*body)(struct rank *rank, void *arg);
	void *arg;
	struct board *board;
	pid_t parent;
	pid_t pids[RANKS]; /* 0 unless started and not yet reaped */
};

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

void *shared_alloc(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory != MAP_FAILED)
		return memory;
	complain("cannot map shared memory: %s", strerror(errno));
	exit(STATUS_FAILED);
}

_Noreturn void rank_fail(const struct rank *rank, enum status status, const char *format, ...)
{
	struct board *board = rank->board;
	int none = STATUS_OK;
	va_list args;

	/* The parent must not hear of the second failure while the first is being written down. */
	if (!atomic_compare_exchange_strong(&board->status, &none, status))
		_exit(STATUS_OK);
	va_start(args, format);
	vsnprintf(board->failure, sizeof(board->failure), format, args);
	va_end(args);
	_exit(status);
}

int rank_check(const struct rank *rank, int result, const char *doing)
{
	if (result < 0)
		rank_fail(rank, result == -EOPNOTSUPP ? STATUS_UNAVAILABLE : STATUS_FAILED,
			  "rank %u cannot %s: %s", rank->id, doing, memtug_last_error());
	return result;
}

void rank_idle(struct rank *rank)
{
	if (rank->shares_cpu)
		sched_yield();
	if (++rank->idle_calls % SPINS == 0 && rank->peer)
		rank_check(rank, memtug_peer_status(rank->peer), "reach the other rank");
}

static void wait_idle(const struct rank *rank, atomic_uint *word, unsigned int old)
{
	const struct timespec limit = { .tv_sec = IDLE_LIMIT_S };
	uint64_t end = now_ns() + IDLE_LIMIT_S * NS_PER_S;

	if (rank->shares_cpu) {
		syscall(SYS_futex, word, FUTEX_WAIT, old, &limit, NULL, 0);
		return;
	}
	for (unsigned int spins = 1; *word == old; spins++)
		if (spins % SPINS == 0 && now_ns() > end)
			return;
}

void rank_barrier(struct rank *rank, enum waiting waiting)
{
	atomic_uint *mine = &rank->board->arrived[rank->id].barriers;
	atomic_uint *theirs = &rank->board->arrived[!rank->id].barriers;
	unsigned int old = atomic_fetch_add(mine, 1);

	if (rank->shares_cpu)
		syscall(SYS_futex, mine, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
	if (waiting == WAIT_IDLE)
		wait_idle(rank, theirs, old);
	while (*theirs == old)
		rank_progress(rank);
}

void rank_broadcast(struct rank *rank, unsigned int root, void *data, size_t size)
{
	if (rank->id == root)
		memcpy(rank->board->notice, data, size);
	rank_barrier(rank, WAIT_SERVING);
	if (rank->id != root)
		memcpy(data, rank->board->notice, size);
	rank_barrier(rank, WAIT_SERVING);
}

static void pin(struct rank *rank)
{
	cpu_set_t cpus[CPUS_MAX / CPU_SETSIZE];
	unsigned int found = 0;
	int cpu = -1;

	if (sched_getaffinity(0, sizeof(cpus), cpus))
		rank_fail(rank, STATUS_FAILED, "cannot list the CPUs: %s", strerror(errno));
	rank->shares_cpu = CPU_COUNT_S(sizeof(cpus), cpus) < RANKS;
	if (rank->shares_cpu)
		return;
	while (found <= rank->id)
		found += CPU_ISSET_S(++cpu, sizeof(cpus), cpus);
	CPU_ZERO_S(sizeof(cpus), cpus);
	CPU_SET_S(cpu, sizeof(cpus), cpus);
	if (sched_setaffinity(0, sizeof(cpus), cpus))
		rank_fail(rank, STATUS_FAILED, "cannot move to CPU %d: %s", cpu, strerror(errno));
}

/* The parent has opened an endpoint already, and printed what there is to say about that. */
static void log_once_open(enum memtug_log_level level, const char *text, void *arg)
{
	const struct rank *rank = arg;

	if (rank->endpoint)
		print_log(level, text, NULL);
}

static void connect_ranks(struct rank *rank, const char *const *settings)
{
	struct memtug_options options = {
		.size = sizeof(options),
		.settings = settings,
		.log = log_once_open,
		.log_arg = rank,
	};
	char address[MEMTUG_ADDRESS_MAX] = "";

	rank_check(rank, memtug_endpoint_open(&options, &rank->endpoint), "open an endpoint");
	for (unsigned int root = 0; root < RANKS; root++) {
		rank_check(rank, memtug_endpoint_address(rank->endpoint, address, sizeof(address)),
			   "get its address");
		rank_broadcast(rank, root, address, sizeof(address));
		if (root != rank->id)
			rank_check(rank,
				   memtug_peer_add(rank->endpoint, address, sizeof(address),
						   &rank->peer),
				   "add its peer");
	}
	rank_check(rank, memtug_peer_connect(rank->peer, MEMTUG_FOREVER), "connect");
	rank_barrier(rank, WAIT_SERVING);
}

static _Noreturn void be_rank(const struct launch *launch, unsigned int id)
{
	struct rank rank = { .id = id, .board = launch->board };
	sigset_t none;

	sigemptyset(&none);
	signal(SIGTERM, SIG_DFL);
	sigprocmask(SIG_SETMASK, &none, NULL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != launch->parent)
		_exit(STATUS_FAILED);
	pin(&rank);
	connect_ranks(&rank, launch->settings);
	launch->body(&rank, launch->arg);
	/* Whoever leaves the last barrier first closes, which is no failure. */
	rank.peer = NULL;
	rank_barrier(&rank, WAIT_IDLE);
	memtug_endpoint_close(rank.endpoint);
	exit(STATUS_OK);
}

/* Not SIGKILL, so that a rank killed from outside can be told from one that was ended here. */
static void end_ranks(const struct launch *launch)
{
	for (unsigned int id = 0; id < RANKS; id++) {
		if (launch->pids[id] > 0) {
			kill(launch->pids[id], SIGTERM);
			kill(launch->pids[id], SIGCONT);
		}
	}
}

/* Waits for a rank to end. Returns its id, or -1 if none is left. */
static int reap(struct launch *launch, int *how)
{
	while (launch->pids[0] || launch->pids[1]) {
		pid_t pid = wait(how);

		if (pid < 0 && errno != EINTR)
			break;
		for (int id = 0; id < RANKS; id++) {
			if (pid == launch->pids[id]) {
				launch->pids[id] = 0;
				return id;
			}
		}
	}
	return -1;
}

static void report_death(int id, int how)
{
	if (!WIFSIGNALED(how))
		complain("rank %d exited with status %d", id, WEXITSTATUS(how));
	else if (WTERMSIG(how) != SIGPIPE) /* the reader has seen enough */
		complain("rank %d was killed by signal %d (%s)", id, WTERMSIG(how),
			 strsignal(WTERMSIG(how)));
}

static enum status watch(struct launch *launch, bool ending)
{
	const struct board *board = launch->board;
	bool died = false;
	int how = 0;

	for (int id = reap(launch, &how); id >= 0; id = reap(launch, &how)) {
		bool expected = WIFSIGNALED(how) ? ending && WTERMSIG(how) == SIGTERM :
						   WEXITSTATUS(how) == board->status;

		if (!how)
			continue;
		if (!expected)
			report_death(id, how);
		died |= !expected;
		ending = true;
		end_ranks(launch);
	}
	if (died)
		return STATUS_FAILED;
	if (board->status)
		complain("%s", board->failure);
	return board->status;
}

enum status ranks_run(const char *const *settings, void (*body)(struct rank *, void *), void *arg)
{
	struct launch launch = { settings, body, arg, .parent = getpid() };
	enum status status;

	launch.board = shared_alloc(sizeof(*launch.board));
	signal(SIGCHLD, SIG_DFL);
	fflush(stdout);
	for (unsigned int id = 0; id < RANKS; id++) {
		pid_t pid = fork();

		if (!pid)
			be_rank(&launch, id);
		if (pid < 0) {
			complain("cannot start rank %u: %s", id, strerror(errno));
			end_ranks(&launch);
			watch(&launch, true);
			exit(STATUS_FAILED);
		}
		launch.pids[id] = pid;
	}
	status = watch(&launch, false);
	munmap(launch.board, sizeof(*launch.board));
	return status;
}
