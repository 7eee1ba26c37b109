// SPDX-License-Identifier: GPL-2.0
/* Teams of child processes. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "resources.h"
#include "team.h"

#define SETTINGS_MAX 16
#define SCALED_TEAM_MAX 7

static struct team_state {
	int arrivals;
	bool killed[TEAM_MAX];
} * state;

static void team_join(struct team_member *me, const char *name)
{
	const char *list[SETTINGS_MAX + 1] = {};
	struct memtug_options endpoint = {
		.size = sizeof(endpoint),
		.flags = me->team->endpoint_flags,
		.settings = list,
		.settings_file = "",
	};
	struct memtug_job_options options = { .size = sizeof(options), .endpoint = &endpoint };
	char *rest = (char *)text("%s", me->team->settings ?: "");

	for (int i = 0; i < SETTINGS_MAX; i++)
		list[i] = strtok_r(i ? NULL : rest, " ", &rest);
	SYS(setenv("MEMTUG_JOB", name, 1));
	SYS(setenv("MEMTUG_RANK", text("%d", me->rank), 1));
	SYS(setenv("MEMTUG_SIZE", text("%d", me->size), 1));
	MUST(memtug_job_join(&options, &me->job));
	me->endpoint = memtug_job_endpoint(me->job);
}

void team_leave(struct team_member *me)
{
	if (me->job)
		MUST(memtug_job_leave(me->job));
	me->job = NULL;
}

static void member_main(struct team_member *me, const char *name,
			void (*body)(struct team_member *me))
{
	const struct team *team = me->team;
	struct memtug_place place = team->place ? team->place(me->rank) : (struct memtug_place){};
	struct memtug_group_options options = {
		.size = sizeof(options),
		.flags = team->group_flags,
		.place = team->place ? &place : NULL,
		.timeout_ms = PATIENCE_MS,
	};
	struct resources before = resources_count();

	SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
	prctl(PR_SET_PTRACER, getppid());
	if (team->before_joining)
		team->before_joining(me->rank);
	team_join(me, name);
	if (!team->ungrouped)
		MUST(memtug_group_create(me->job, NULL, 0, &options, &me->group));
	body(me);
	team_leave(me);
	CHECK(resources_unchanged(&before));
	/* The checker stops the process for a long time, and the members all do much the same. */
	CHECK(me->rank > SCALED_TEAM_MAX || !heap_leaks());
	_exit(0);
}

/* The others die with the test if this fails. */
static void reap_member(const pid_t *pids, int count)
{
	int status, rank = 0;
	pid_t pid = (pid_t)SYS(wait(&status));

	while (rank < count && pids[rank] != pid)
		rank++;
	CHECK(rank < count);
	if (state->killed[rank] ? !WIFSIGNALED(status) : status)
		FAIL("Rank %d ended with status %#x", rank, status);
}

void team_run(const struct team *team, void (*body)(struct team_member *me))
{
	const char *name = text("team-%d-%jd", getpid(), (intmax_t)now_us());
	pid_t pids[TEAM_MAX];

	CHECK(team->size <= TEAM_MAX);
	state = shared(sizeof(*state));
	for (int rank = 0; rank < team->size; rank++) {
		pids[rank] = (pid_t)SYS(fork());
		if (!pids[rank])
			member_main(&(struct team_member){ .team = team,
							   .rank = rank,
							   .size = team->size },
				    name, body);
	}
	for (int i = 0; i < team->size; i++)
		reap_member(pids, team->size);
}

const char *team_skip_reason(int size)
{
	if (size <= SCALED_TEAM_MAX || scaled(100, 1) >= 100)
		return NULL;
	return "a team this large runs only at the full MEMTUG_TEST_SCALE";
}

const char *one_thread_skip_reason(void)
{
#ifdef __SANITIZE_THREAD__
	return "the sanitizer starts a thread of its own";
#else
	return directory_entries("/proc/self/task") > 1 ? "an emulator has a thread of its own" :
							  NULL;
#endif
}

void team_barrier(struct team_member *me, int count)
{
	int64_t deadline = now_ms() + PATIENCE_MS;

	__atomic_fetch_add(&state->arrivals, 1, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&state->arrivals, __ATOMIC_SEQ_CST) < count) {
		CHECK(now_ms() < deadline);
		usleep(1000);
	}
}

void team_die(struct team_member *me)
{
	state->killed[me->rank] = true;
	raise(SIGKILL);
}

void team_die_in(struct team_member *me, int64_t us)
{
	struct itimerval timer = { .it_value = { us / 1000000, us % 1000000 } };

	state->killed[me->rank] = true;
	signal(SIGALRM, SIG_DFL);
	SYS(setitimer(ITIMER_REAL, &timer, NULL));
}

struct memtug_group_info group_info(struct memtug_group *group)
{
	struct memtug_group_info info = { .size = sizeof(info) };

	MUST(memtug_group_query(group, &info));
	return info;
}

struct memtug_member_info member_info(struct memtug_group *group, int rank)
{
	struct memtug_member_info info = { .size = sizeof(info) };

	MUST(memtug_group_member(group, rank, &info));
	return info;
}

struct memtug_part segment_part(struct memtug_segment *segment, int rank)
{
	struct memtug_part part = { .size = sizeof(part) };

	MUST(memtug_segment_part(segment, rank, &part));
	return part;
}

struct memtug_place place_in_threes(int rank)
{
	return (struct memtug_place){ .node = rank / 3 };
}

struct memtug_place place_round_robin(int rank)
{
	return (struct memtug_place){ .node = rank % 3 };
}

struct memtug_place place_in_a_chain(int rank)
{
	return (struct memtug_place){ .package = rank / 4, .numa = rank / 2, .cache = rank / 2 };
}

struct memtug_place place_in_pairs(int rank)
{
	return (struct memtug_place){ .node = rank / 2 };
}
