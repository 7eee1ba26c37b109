// SPDX-License-Identifier: GPL-2.0
/* Children that join jobs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "member.h"

/* The tests may themselves have been started by a launcher. */
static void set_variables(struct node *node, void *arg)
{
	static const char *const inherited[] = {
		"TORCHELASTIC_RUN_ID", "RANK",		"CROSS_SIZE",		"PMIX_NAMESPACE",
		"PMIX_RANK",	       "PMI_RANK",	"OMPI_COMM_WORLD_RANK", "FLUX_TASK_RANK",
		"SLURM_JOB_ID",	       "SLURM_STEP_ID",
	};
	const struct member *member = arg;
	char *rest = (char *)text("%s", member->variables);

	for (size_t i = 0; i < sizeof(inherited) / sizeof(*inherited); i++)
		unsetenv(inherited[i]);
	while (rest) {
		char *entry = strsep(&rest, " ");

		if (*entry)
			SYS(putenv(entry));
	}
}

struct member *member_fork(const char *variables)
{
	struct member *member = shared(sizeof(*member));

	member->variables = text("%s", variables);
	member->options.size = sizeof(member->options);
	member->node = node_fork();
	node_call(member->node, set_variables, member);
	return member;
}

/* With the test's pid in it, since other copies of the test share the abstract sockets. */
struct member *member_of(const char *job, int rank, int size, const char *more_variables)
{
	return member_fork(text("MEMTUG_JOB=%s.%d MEMTUG_RANK=%d MEMTUG_SIZE=%d %s", job, getpid(),
				rank, size, more_variables));
}

void member_join(struct node *node, void *arg)
{
	struct member *member = arg;

	member->result = memtug_job_join(&member->options, &member->job);
	snprintf(member->error, sizeof(member->error), "%s", memtug_last_error());
	if (member->result)
		return;
	member->rank = memtug_job_rank(member->job);
	member->size = memtug_job_size(member->job);
	member->launcher = text("%s", memtug_job_launcher(member->job));
}

void member_leave(struct node *node, void *arg)
{
	struct member *member = arg;

	MUST(memtug_job_leave(member->job));
	member->job = NULL;
}

void member_start(struct member *member)
{
	node_post(member->node, member_join, member);
}

int member_result(struct member *member)
{
	node_wait(member->node);
	return member->result;
}

static void on_hello(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct member *member = arg;
	struct memtug_peer *same;
	uint64_t words[2];

	CHECK_EQ(sizeof(words), length);
	memcpy(words, data, sizeof(words));
	CHECK_EQ(member->token, words[0]);
	CHECK_EQ(words[1], memtug_job_rank_of(member->job, peer));
	MUST(memtug_job_peer(member->job, (int)words[1], &same));
	CHECK(same == peer);
	member->hellos++;
}

static void send_hello_to_all(struct node *node, void *arg)
{
	struct member *member = arg;
	struct memtug_endpoint *endpoint = memtug_job_endpoint(member->job);
	const uint64_t words[] = { member->token, member->rank };
	struct memtug_peer *peer;

	member->hellos = 0;
	MUST(memtug_am_set_handler(endpoint, 0, on_hello, member));
	for (int rank = 0; rank < member->size; rank++) {
		MUST(memtug_job_peer(member->job, rank, &peer));
		MUST(memtug_am_send(peer, 0, words, sizeof(words), NULL, NULL));
	}
	MUST(memtug_endpoint_flush(endpoint, PATIENCE_MS));
	while (member->hellos < member->size)
		MUST(memtug_endpoint_wait(endpoint, PATIENCE_MS));
}

void members_work(struct member *const *members, int count)
{
	for (int i = 0; i < count; i++) {
		if (member_result(members[i]))
			FAIL("Rank %d did not join: %s", i, members[i]->error);
		CHECK_EQ(i, members[i]->rank);
		CHECK_EQ(count, members[i]->size);
		members[i]->token = (uintptr_t)members[0];
	}
	for (int i = 0; i < count; i++)
		node_post(members[i]->node, send_hello_to_all, members[i]);
	for (int i = 0; i < count; i++)
		node_wait(members[i]->node);
	for (int i = 0; i < count; i++)
		node_call(members[i]->node, member_leave, members[i]);
}

void members_join_and_work(struct member *const *members, int count)
{
	for (int i = 0; i < count; i++)
		member_start(members[i]);
	members_work(members, count);
}

void member_check_failed(const char *file, int line, struct member *member, int err,
			 const char *words)
{
	if (member_result(member) != err || !strstr(member->error, words))
		check_failed(file, line, "Expected %d and \"%s\", but the join gave %d and \"%s\"",
			     err, words, member->result, member->error);
}
