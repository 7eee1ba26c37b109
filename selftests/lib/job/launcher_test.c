// SPDX-License-Identifier: GPL-2.0
/* Ranks that bootstrap by their launcher's variables, and what can go wrong meanwhile. */
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "harness.h"
#include "member.h"
#include "trace.h"

#define HURRY "MEMTUG_JOIN_TIMEOUT_MS=1000"

/* In these, a later value of a variable replaces an earlier one. */
static const char *torchrun(int rank, int size, const char *more)
{
	return text("TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT=0 MASTER_ADDR=127.0.0.1 "
		    "MASTER_PORT=29500 RANK=%d WORLD_SIZE=%d LOCAL_WORLD_SIZE=%d "
		    "TORCHELASTIC_ERROR_FILE=/tmp/run%d/attempt_0/%d/error.json %s",
		    rank, size, size, getpid(), rank, more);
}

static const char *slurm(int rank, int size, const char *more)
{
	return text("SLURM_JOB_ID=%d SLURM_STEP_ID=0 SLURM_PROCID=%d SLURM_STEP_NUM_TASKS=%d "
		    "SLURM_STEP_NUM_NODES=1 %s",
		    getpid(), rank, size, more);
}

static const char *flux(int rank, int size, const char *more)
{
	return text("FLUX_JOB_ID=f%d FLUX_URI=local:///run/flux/local FLUX_TASK_RANK=%d "
		    "FLUX_JOB_SIZE=%d FLUX_JOB_NNODES=1 PMI_RANK=%d PMI_SIZE=%d %s",
		    getpid(), rank, size, rank, size, more);
}

static const char *deepspeed(int rank, int size, const char *more)
{
	return text("MASTER_ADDR=host%d MASTER_PORT=29500 RANK=%d WORLD_SIZE=%d LOCAL_SIZE=%d "
		    "CROSS_RANK=0 CROSS_SIZE=1 %s",
		    getpid(), rank, size, size, more);
}

/* Starts a join, and returns once it is certain to have come as far as it can without the rest. */
static void start_until_blocked(struct member *member)
{
	const char *maps = text("/proc/%d/maps", member->node->pid);
	const char *sleep = text("/proc/%d/stat", member->node->pid);

	member_start(member);
	WAIT_UNTIL(file_mentions(maps, "memtug-addr-table") && file_mentions(sleep, ") S "));
}

PLAIN_FIXTURE(launcher)

/* Rank 0 of each job waits on its socket while the other jobs come and go. */
static void run_side_by_side(const char *(*variables)(int, int, const char *),
			     const char *const *differences, int jobs, const char *launcher)
{
	struct member *(*members)[2] = scratch(jobs * sizeof(*members));

	for (int job = 0; job < jobs; job++) {
		for (int rank = 0; rank < 2; rank++)
			members[job][rank] = member_fork(variables(rank, 2, differences[job]));
		start_until_blocked(members[job][0]);
	}
	for (int job = jobs - 1; job >= 0; job--) {
		member_start(members[job][1]);
		members_work(members[job], 2);
		CHECK(!strcmp(launcher, members[job][0]->launcher));
	}
}

TEST_F(launcher, slurm_keeps_steps_jobs_and_restarts_apart)
{
	const char *const differences[] = { "", "SLURM_STEP_ID=1", "SLURM_RESTART_COUNT=1",
					    text("SLURM_JOB_ID=%d0000000", getpid()),
					    "SLURM_CLUSTER_NAME=other" };

	run_side_by_side(slurm, differences, ARRAY_SIZE(differences), "slurm");
}

TEST_F(launcher, torchrun_keeps_runs_and_restarts_apart)
{
	const char *const differences[] = {
		"", "MASTER_PORT=29501", "TORCHELASTIC_RESTART_COUNT=1", "TORCHELASTIC_RUN_ID=b",
		text("TORCHELASTIC_ERROR_FILE=/tmp/other%d/attempt_0/0/error.json", getpid())
	};

	run_side_by_side(torchrun, differences, ARRAY_SIZE(differences), "torchrun");
}

TEST_F(launcher, flux_keeps_jobs_and_instances_apart)
{
	const char *const differences[] = { "", text("FLUX_JOB_ID=g%d", getpid()),
					    "FLUX_URI=local:///tmp/flux-inner/local-0" };

	run_side_by_side(flux, differences, ARRAY_SIZE(differences), "flux");
}

TEST_F(launcher, deepspeed_keeps_ports_apart)
{
	const char *const differences[] = { "", "MASTER_PORT=29501" };

	run_side_by_side(deepspeed, differences, ARRAY_SIZE(differences), "deepspeed");
}

static const char *launcher_of(const char *variables)
{
	struct member *member = member_fork(variables);

	members_join_and_work(&member, 1);
	return member->launcher;
}

TEST_F(launcher, the_inner_launcher_counts_unless_the_setting_says)
{
	const char *both = torchrun(0, 1, slurm(0, 1, ""));

	EXPECT_STREQ("torchrun", launcher_of(both));
	EXPECT_STREQ("slurm", launcher_of(text("%s MEMTUG_LAUNCHER=slurm", both)));
	EXPECT_STREQ("none", launcher_of(slurm(3, 4, "MEMTUG_LAUNCHER=none")));
	EXPECT_STREQ("memtug",
		     launcher_of(text("%s MEMTUG_JOB=a MEMTUG_RANK=0 MEMTUG_SIZE=1", both)));
}

TEST_F(launcher, a_batch_script_or_an_interactive_shell_is_no_step)
{
	EXPECT_STREQ("none", launcher_of("SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8"));
	EXPECT_STREQ("none", launcher_of(slurm(0, 8, "SLURM_STEP_ID=4294967290")));
	EXPECT_STREQ("none", launcher_of(slurm(0, 8, "SLURM_STEP_ID=-6")));
}

static void check_refused(const char *variables, int err, const char *words)
{
	struct member *member = member_fork(variables);

	member_start(member);
	CHECK_FAILED(member, err, words);
	node_exit(member->node);
}

TEST_F(launcher, bad_variables_are_named)
{
	check_refused("MEMTUG_RANK=0 MEMTUG_SIZE=2", -EINVAL, "MEMTUG_JOB is not set");
	check_refused("MEMTUG_JOB=a MEMTUG_SIZE=2", -EINVAL, "MEMTUG_RANK is not set");
	check_refused(slurm(2, 2, ""), -EINVAL, "SLURM_PROCID is \"2\", not a number from 0 to 1");
	check_refused(slurm(-1, 2, ""), -EINVAL, "SLURM_PROCID");
	check_refused(slurm(0, 0, ""), -EINVAL, "SLURM_STEP_NUM_TASKS");
	check_refused(torchrun(0, 2, "WORLD_SIZE=2x"), -EINVAL, "WORLD_SIZE");
	check_refused(torchrun(0, 2, "RANK=18446744073709551616"), -EINVAL, "RANK");
	check_refused("MEMTUG_LAUNCHER=slurm", -EINVAL, "launcher is slurm");
}

TEST_F(launcher, several_nodes_need_pmix_or_a_callback)
{
	check_refused(slurm(0, 2, "SLURM_STEP_NUM_NODES=2"), -ENETUNREACH, "--mpi=pmix");
	check_refused(torchrun(0, 2, "LOCAL_WORLD_SIZE=1"), -ENETUNREACH, "allgather");
	check_refused(flux(0, 2, "FLUX_JOB_NNODES=2"), -ENETUNREACH, "FLUX_JOB_NNODES is 2");
	check_refused(deepspeed(0, 2, "LOCAL_SIZE=1"), -ENETUNREACH, "LOCAL_SIZE is 1");
}

TEST_F(launcher, signs_of_another_launcher_are_an_error)
{
	static const char *const signs[] = {
		"PMI_RANK=0 PMI_SIZE=2",
		"PMI_RANK=0",
		"PMI_ID=0",
		"PALS_RANKID=0",
		"ALPS_APP_PE=0",
		"JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=2",
		"MV2_COMM_WORLD_RANK=1",
		"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2",
		"RANK=0 WORLD_SIZE=2",
	};

	for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
		check_refused(signs[i], -ENOTSUP,
			      text("%.*s is set", (int)strcspn(signs[i], "="), signs[i]));
	check_refused(slurm(0, 1, "RANK=0 WORLD_SIZE=2"), -ENOTSUP, "MEMTUG_LAUNCHER=none");
	EXPECT_STREQ("none", launcher_of("RANK=0 WORLD_SIZE=2 MEMTUG_LAUNCHER=none"));
	EXPECT_STREQ("none", launcher_of("PMI_RANK=0 PMI_SIZE=1"));
	EXPECT_STREQ("none", launcher_of("RANK=captain"));
}

TEST_F(launcher, a_rank_that_has_joined_keeps_its_place)
{
	struct member *members[] = { member_of("job", 0, 2, ""), member_of("job", 1, 2, "") };
	struct member *twin = member_of("job", 1, 2, "");

	member_start(members[0]);
	member_start(members[1]);
	CHECK_EQ(0, member_result(members[1]));
	member_start(twin);
	CHECK_FAILED(twin, -EADDRINUSE, "another process has joined as rank 1");
	members_work(members, 2);
}

FIXTURE(bootstrap)
{
	const char *variables;
};

FIXTURE_VARIANT(bootstrap)
{
	bool in_directory;
};

FIXTURE_VARIANT_ADD(bootstrap, abstract){ false };
FIXTURE_VARIANT_ADD(bootstrap, directory){ true };

FIXTURE_SETUP(bootstrap)
{
	test_begin();
	self->variables = variant->in_directory ?
				  text("MEMTUG_SOCKET_DIR=%s", temporary_directory()) :
				  "";
}

CHECKED_TEARDOWN(bootstrap)

static void fork_job(struct member **members, int size, const char *variables)
{
	for (int rank = 0; rank < size; rank++)
		members[rank] = member_of("job", rank, size, variables);
}

static void join_again_and_again(struct node *node, void *arg)
{
	struct member *member = arg;

	for (uint64_t i = scaled(50, 5); i; i--) {
		member_join(node, member);
		if (member->result)
			return;
		member_leave(node, member);
	}
	member_join(node, member);
}

TEST_F(bootstrap, joins_in_a_row_do_not_mix)
{
	struct member *members[3];

	fork_job(members, 3, self->variables);
	for (int rank = 2; rank >= 0; rank--)
		node_post(members[rank]->node, join_again_and_again, members[rank]);
	members_work(members, 3);
	EXPECT_EQ(0, directory_entries(temporary_directory()));
}

TEST_F(launcher, a_time_out_names_who_is_missing)
{
	struct member *no_root = member_of("a", 1, 2, HURRY);
	struct member *no_others = member_of("b", 0, 2, HURRY);
	struct member *patient = member_of("c", 0, 4, ""), *hasty = member_of("c", 1, 4, HURRY);

	start_until_blocked(patient);
	member_start(no_root);
	member_start(no_others);
	member_start(hasty);
	CHECK_FAILED(no_root, -ETIMEDOUT, "rank 0 has not joined");
	CHECK_FAILED(no_others, -ETIMEDOUT, "rank 1 has not joined");
	CHECK_FAILED(hasty, -ETIMEDOUT, "join_timeout_ms");
	/* On a busy machine rank 0 may not have run in that second. */
	if (!strstr(hasty->error, "rank 0 does not answer"))
		CHECK_FAILED(hasty, -ETIMEDOUT, "rank 2 and 1 more have not joined");
	node_kill(patient->node);
}

TEST_F(bootstrap, the_death_of_rank_0_wakes_those_who_wait)
{
	struct member *members[3];

	fork_job(members, 3, self->variables);
	start_until_blocked(members[0]);
	start_until_blocked(members[1]);
	node_kill(members[0]->node);
	CHECK_FAILED(members[1], -ECONNRESET, "rank 0 ended");
}

static volatile sig_atomic_t *signals_taken;

static void count_signal(int number)
{
	++*signals_taken;
}

static void handle_signals(struct node *node, void *counter)
{
	struct sigaction action = { .sa_handler = count_signal };

	signals_taken = counter;
	SYS(sigaction(SIGUSR1, &action, NULL));
	action.sa_flags = SA_RESTART;
	SYS(sigaction(SIGUSR2, &action, NULL));
}

/* A signal that comes between two polls ends nothing, so this repeats it. */
static bool interrupt_join(const struct member *member)
{
	SYS(kill(member->node->pid, SIGUSR1));
	return *(const volatile int *)&member->result;
}

TEST_F(launcher, only_a_handler_without_sa_restart_ends_a_join)
{
	for (int victim = 0; victim < 2; victim++) {
		volatile sig_atomic_t *taken = shared(sizeof(*taken));
		struct member *members[3];

		fork_job(members, 3, "");
		node_call(members[victim]->node, handle_signals, (void *)taken);
		start_until_blocked(members[0]);
		start_until_blocked(members[1]);
		SYS(kill(members[victim]->node->pid, SIGUSR2));
		WAIT_UNTIL(*taken);
		member_start(members[2]);
		members_work(members, 3);

		start_until_blocked(members[0]);
		start_until_blocked(members[1]);
		WAIT_UNTIL(interrupt_join(members[victim]));
		CHECK_FAILED(members[victim], -EINTR, "SA_RESTART");
		if (victim)
			member_start(members[2]);
		CHECK_FAILED(members[!victim], -ECONNRESET, text("ended rank %d's join", victim));
	}
}

TEST_F(bootstrap, ranks_that_disagree_all_hear_of_it)
{
	struct member *twin = member_of("job", 1, 3, self->variables);
	struct member *larger = member_of("job", 2, 4, self->variables);
	struct member *members[3];

	fork_job(members, 3, self->variables);
	for (int round = 0; round < 2; round++) {
		const char *words = round ? "rank 2 says that the job has 4 ranks" :
					    "two processes say that they are rank 1";
		struct member *odd = round ? larger : twin;

		start_until_blocked(members[0]);
		start_until_blocked(members[1]);
		member_start(odd);
		CHECK_FAILED(odd, -EINVAL, words);
		CHECK_FAILED(members[0], -EINVAL, words);
		CHECK_FAILED(members[1], -EINVAL, words);
	}
}

TEST_F(bootstrap, a_second_rank_0_does_not_disturb_the_first)
{
	struct member *twin = member_of("job", 0, 2, self->variables);
	struct member *members[2];

	fork_job(members, 2, self->variables);
	start_until_blocked(members[0]);
	member_start(twin);
	CHECK_FAILED(twin, -EADDRINUSE, "another process is rank 0");
	member_start(members[1]);
	members_work(members, 2);
}

TEST_F(bootstrap, another_user_is_kept_out)
{
	struct member *stranger, *members[2];

	SKIP_IF(users_skip_reason());
	stranger = member_of("job", 1, 2, self->variables);
	fork_job(members, 2, self->variables);
	node_become(stranger->node, SECOND_USER);
	node_become(members[0]->node, FIRST_USER);
	node_become(members[1]->node, FIRST_USER);
	start_until_blocked(members[0]);
	member_start(stranger);
	CHECK_FAILED(stranger, -EACCES, "another user holds");
	member_start(members[1]);
	members_work(members, 2);
}

static void unshare_namespaces(struct node *node, void *flags)
{
	enter_namespaces(*(int *)flags, false);
}

TEST_F(bootstrap, each_rank_may_have_namespaces_of_its_own)
{
	int flags = CLONE_NEWIPC | CLONE_NEWUTS | (variant->in_directory ? CLONE_NEWNET : 0);
	struct member *members[3];

	SKIP_IF(namespace_skip_reason(flags));
	fork_job(members, 3, self->variables);
	for (int rank = 0; rank < 3; rank++)
		node_call(members[rank]->node, unshare_namespaces, &flags);
	members_join_and_work(members, 3);
}

static void allow_descriptors(struct node *node, void *count)
{
	set_limit(RLIMIT_NOFILE, *(int *)count);
}

/* Whichever descriptor is the one too many, the error says so and nothing leaks. */
TEST_F(bootstrap, running_out_of_descriptors_is_an_error)
{
	int *limit = shared(sizeof(*limit));
	struct member *members[2];

	for (int poor = 0; poor < 2; poor++) {
		members[poor] = member_of("job", poor, 2, self->variables);
		for (*limit = 3, members[poor]->result = -1; members[poor]->result; ++*limit) {
			members[!poor] = member_of("job", !poor, 2, self->variables);
			member_start(members[!poor]);
			node_call(members[poor]->node, allow_descriptors, limit);
			member_start(members[poor]);
			if (member_result(members[poor]))
				CHECK_FAILED(members[poor], -EMFILE, "");
			node_kill(members[!poor]->node);
		}
		node_call(members[poor]->node, member_leave, members[poor]);
		*limit = 1024;
		node_call(members[poor]->node, allow_descriptors, limit);
	}
}

static void leave_descriptors(struct node *node, void *arg)
{
	int taken[64] = {}, count = *(int *)arg;

	CHECK(count <= (int)ARRAY_SIZE(taken));
	for (int i = 0; i < count; i++)
		taken[i] = (int)SYS(dup(STDERR_FILENO));
	set_limit(RLIMIT_NOFILE, taken[count - 1] + 1);
	for (int i = 0; i < count; i++)
		close(taken[i]);
}

/* Returns false if the job started. */
static bool fail_for_descriptors(int poor, int *spare, const char *variables)
{
	struct member *members[3];
	int result;

	fork_job(members, 3, variables);
	node_call(members[poor]->node, leave_descriptors, spare);
	for (int i = 1; i <= 3; i++)
		member_start(members[(poor + i) % 3]);
	result = member_result(members[poor]);
	for (int i = 1; result && i < 3; i++)
		CHECK_FAILED(members[(poor + i) % 3], -EMFILE,
			     text("rank %d failed to start", poor));
	for (int rank = 0; rank < 3; rank++)
		node_kill(members[rank]->node);
	return result;
}

/* Saying so takes up to three: for socket_dir, a listener and a connection. */
TEST_F(bootstrap, the_others_learn_that_a_rank_ran_out_of_descriptors)
{
	int *spare = shared(sizeof(*spare));

	for (int poor = 0; poor < 2; poor++) {
		for (*spare = 3; fail_for_descriptors(poor, spare, self->variables); ++*spare)
			;
		EXPECT_GT(*spare, 3);
	}
}

static void join_traced(struct node *node, void *member)
{
	trace_me();
	member_join(node, member);
	syscall(SYS_getpgid, 0);
}

/* Returns false if the join was over before its @step-th system call. */
static bool kill_at_step(struct member *victim, int step)
{
	long call = -1;

	node_post(victim->node, join_traced, victim);
	trace_attach(victim->node);
	while (step && call != SYS_getpgid) {
		call = trace_step(victim->node);
		step -= call >= 0;
	}
	node_kill(victim->node);
	return call != SYS_getpgid;
}

/* Too late, that is, for the new rank 0 to clear its socket away while opening its endpoint. */
TEST_F(bootstrap, the_next_start_works_if_the_old_rank_0_dies_late)
{
	struct member *old = member_of("job", 0, 2, self->variables), *members[2];

	SKIP_IF(trace_prepare());
	fork_job(members, 2, self->variables);
	start_until_blocked(old);
	node_post(members[0]->node, join_traced, members[0]);
	trace_attach(members[0]->node);
	while (trace_step(members[0]->node) != SYS_listen)
		;
	node_kill(old->node);
	trace_detach(members[0]->node);
	member_start(members[1]);
	members_work(members, 2);
}

/* The survivor joins, fails or still waits. Its launcher then ends it, and starts the job again. */
static void kill_at_each_step(int victim, const char *variables)
{
	struct member *doomed[2], *restarted[2];
	int stride = (int)(100 / scaled(100, 10));
	bool more = true;

	fork_job(restarted, 2, variables);
	for (int step = 1; more; step += stride) {
		fork_job(doomed, 2, variables);
		member_start(doomed[!victim]);
		more = kill_at_step(doomed[victim], step);
		node_kill(doomed[!victim]->node);
		members_join_and_work(restarted, 2);
		CHECK_EQ(0, directory_entries(temporary_directory()));
	}
}

TEST_F(bootstrap, the_next_start_works_after_rank_0_dies_at_any_step)
{
	SKIP_IF(trace_prepare());
	kill_at_each_step(0, self->variables);
}

TEST_F(bootstrap, the_next_start_works_after_another_rank_dies_at_any_step)
{
	SKIP_IF(trace_prepare());
	kill_at_each_step(1, self->variables);
}

TEST_HARNESS_MAIN
