/* SPDX-License-Identifier: GPL-2.0 */
/* A child process that joins a job, and what came of it. Members lie in shared memory. */
#ifndef SELFTESTS_MEMBER_H
#define SELFTESTS_MEMBER_H

#include "node.h"

struct member {
	struct node *node;
	const char *variables;
	struct memtug_job_options options;
	struct memtug_job *job;
	int result;
	char error[512];
	int rank;
	int size;
	const char *launcher;
	uint64_t token; /* the same throughout its job, and sent with each hello */
	int hellos;
};

/* Forks one. @variables, such as "RANK=0 WORLD_SIZE=2", are all that it sees of any launcher. */
struct member *member_fork(const char *variables);

/* The same as rank @rank of @size, by the variables of memtug run. */
struct member *member_of(const char *job, int rank, int size, const char *more_variables);

/* In the member's process: the join itself, and the leave. They take the member as @arg. */
void member_join(struct node *node, void *arg);
void member_leave(struct node *node, void *arg);

/* Start a join, and wait for its result. */
void member_start(struct member *member);
int member_result(struct member *member);

/*
 * Checks that each has joined as the rank that is its index and can send to all. Then they leave.
 */
void members_work(struct member *const *members, int count);

/* Start them all first. */
void members_join_and_work(struct member *const *members, int count);

#define CHECK_FAILED(member, err, words) member_check_failed(__FILE__, __LINE__, member, err, words)
void member_check_failed(const char *file, int line, struct member *member, int err,
			 const char *words);

#endif
