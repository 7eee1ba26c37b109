// SPDX-License-Identifier: GPL-2.0
/* Teams of child processes. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "census.h"
#include "team.h"

#define SETTINGS_MAX 16
#define SCALED_TEAM_MAX 7

static struct stage {
	int met;
	bool doomed[TEAM_MAX];
} * stage;

static void join(struct mate *mate, const char *name)
{
	const char *list[SETTINGS_MAX + 1] = {};
	struct memtug_options endpoint = {
		.size = sizeof(endpoint),
		.flags = mate->team->endpoint_flags,
		.settings = list,
		.settings_file = "",
	};
	struct memtug_job_options options = { .size = sizeof(options), .endpoint = &endpoint };
	char *rest = (char *)text("%s", mate->team->settings ?: "");

	for (int i = 0; i < SETTINGS_MAX; i++)
		list[i] = strtok_r(i ? NULL : rest, " ", &rest);
	SYS(setenv("MEMTUG_JOB", name, 1));
	SYS(setenv("MEMTUG_RANK", text("%d", mate->rank), 1));
	SYS(setenv("MEMTUG_SIZE", text("%d", mate->size), 1));
	MUST(memtug_job_join(&options, &mate->job));
	mate->endpoint = memtug_job_endpoint(mate->job);
}

void mate_leave(struct mate *mate)
{
	if (mate->job)
		MUST(memtug_job_leave(mate->job));
	mate->job = NULL;
}

static void act(struct mate *mate, const char *name, void (*play)(struct mate *mate))
{
	const struct team *team = mate->team;
	struct memtug_place place = team->place ? team->place(mate->rank) : (struct memtug_place){};
	struct memtug_group_options options = {
		.size = sizeof(options),
		.place = team->place ? &place : NULL,
		.timeout_ms = PATIENCE_MS,
	};
	struct census before = census_take();

	SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
	prctl(PR_SET_PTRACER, getppid());
	if (team->before_joining)
		team->before_joining(mate->rank);
	join(mate, name);
	if (!team->ungrouped)
		MUST(memtug_group_create(mate->job, NULL, 0, &options, &mate->group));
	play(mate);
	mate_leave(mate);
	CHECK(census_matches(&before));
	/* The checker stops the process for a long time, and the members all do much the same. */
	CHECK(mate->rank > SCALED_TEAM_MAX || !heap_leaks());
	_exit(0);
}

/* The others die with the test if this fails. */
static void reap(const pid_t *pids, int count)
{
	int status, rank = 0;
	pid_t pid = (pid_t)SYS(wait(&status));

	while (rank < count && pids[rank] != pid)
		rank++;
	CHECK(rank < count);
	if (stage->doomed[rank] ? !WIFSIGNALED(status) : status)
		FAIL("Rank %d ended with status %#x", rank, status);
}

void team_run(const struct team *team, void (*play)(struct mate *mate))
{
	const char *name = text("team-%d-%jd", getpid(), (intmax_t)now_us());
	pid_t pids[TEAM_MAX];

	CHECK(team->size <= TEAM_MAX);
	stage = shared(sizeof(*stage));
	for (int rank = 0; rank < team->size; rank++) {
		pids[rank] = (pid_t)SYS(fork());
		if (!pids[rank])
			act(&(struct mate){ .team = team, .rank = rank, .size = team->size }, name,
			    play);
	}
	for (int i = 0; i < team->size; i++)
		reap(pids, team->size);
}

const char *team_obstacle(int size)
{
	if (size <= SCALED_TEAM_MAX || scaled(100, 1) >= 100)
		return NULL;
	return "a team this large runs only at the full MEMTUG_TEST_SCALE";
}

void mate_meet(struct mate *mate, int count)
{
	int64_t deadline = now_ms() + PATIENCE_MS;

	__atomic_fetch_add(&stage->met, 1, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&stage->met, __ATOMIC_SEQ_CST) < count) {
		CHECK(now_ms() < deadline);
		usleep(1000);
	}
}

void mate_die(struct mate *mate)
{
	stage->doomed[mate->rank] = true;
	raise(SIGKILL);
}

void mate_die_in(struct mate *mate, int64_t us)
{
	struct itimerval timer = { .it_value = { us / 1000000, us % 1000000 } };

	stage->doomed[mate->rank] = true;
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
