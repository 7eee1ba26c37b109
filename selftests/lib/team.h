/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A team is a job of child processes that all run one function, on a group of them all. Each then
 * closes its endpoint, with whatever it has left open, and checks that nothing stays behind.
 */
#ifndef SELFTESTS_TEAM_H
#define SELFTESTS_TEAM_H

#include <memtug.h>

#include "check.h"

#define TEAM_MAX 512

struct team_member {
	const struct team *team;
	struct memtug_job *job; /* null once it has left */
	struct memtug_endpoint *endpoint;
	struct memtug_group *group;
	int rank;
	int size;
};

struct team {
	int size;
	const char *settings; /* such as "paths=copy credits=1" */
	unsigned int endpoint_flags;
	unsigned int group_flags;
	struct memtug_place (*place)(int rank); /* a made-up topology */
	void (*before_joining)(int rank);
	bool ungrouped; /* the function makes its own groups */
	const void *arg;
};

void team_run(const struct team *team, void (*body)(struct team_member *me));

/* Null, or why a team of @size is too much for a run that is scaled down. */
const char *team_skip_reason(int size);

/* Null, or why the library would not find a member with one thread to have just one. */
const char *one_thread_skip_reason(void);

/* Each member waits, outside the library, until @count calls have been made in all. */
void team_barrier(struct team_member *me, int count);

/* The process is killed, now or in @us microseconds, and the test expects that. */
void team_die(struct team_member *me);
void team_die_in(struct team_member *me, int64_t us);

void team_leave(struct team_member *me);

struct memtug_group_info group_info(struct memtug_group *group);
struct memtug_member_info member_info(struct memtug_group *group, int rank);
struct memtug_part segment_part(struct memtug_segment *segment, int rank);

/* Made-up topologies: nodes of three consecutive ranks, and three nodes that take ranks in turn. */
struct memtug_place place_in_threes(int rank);
struct memtug_place place_round_robin(int rank);

/* Nodes of two ranks; and one node whose tree is as deep as it can be. */
struct memtug_place place_in_pairs(int rank);
struct memtug_place place_in_a_chain(int rank);

/* Checks the result of a call, and that memtug_last_error() has @words. */
#define CHECK_ERROR(err, words, call)                                             \
	do {                                                                      \
		CHECK_EQ(err, call);                                              \
		if (!strstr(memtug_last_error(), words))                          \
			FAIL("\"%s\" is not in: %s", words, memtug_last_error()); \
	} while (0)

#endif
