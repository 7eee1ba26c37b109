// SPDX-License-Identifier: GPL-2.0
/* A job's calls, and joining through the program's own allgather. */
#include <net/if.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "harness.h"
#include "member.h"

#define RANKS_MAX 5

/* An allgather in shared memory. */
struct shared_allgather {
	pthread_barrier_t barrier;
	int ranks;
	char block[RANKS_MAX][MEMTUG_ADDRESS_MAX];
};

struct allgather_arg {
	struct shared_allgather *shared_allgather;
	int index;
	int calls;
	int failing_call; /* counted from 1 */
	int late_failing_call; /* fails after it has served the other ranks */
};

static int allgather(const void *mine, void *all, size_t size, void *arg)
{
	struct allgather_arg *allgather_arg = arg;
	struct shared_allgather *shared_allgather = allgather_arg->shared_allgather;

	CHECK(size && size <= MEMTUG_ADDRESS_MAX);
	if (++allgather_arg->calls == allgather_arg->failing_call)
		return -ENOLINK;
	memcpy(shared_allgather->block[allgather_arg->index], mine, size);
	pthread_barrier_wait(&shared_allgather->barrier);
	for (int i = 0; i < shared_allgather->ranks; i++)
		memcpy((char *)all + i * size, shared_allgather->block[i], size);
	pthread_barrier_wait(&shared_allgather->barrier);
	return allgather_arg->calls == allgather_arg->late_failing_call ? -ENOLINK : 0;
}

static struct allgather_arg *allgather_arg_of(const struct member *member)
{
	return member->options.allgather_arg;
}

static void fork_with_callback(struct member **members, int ranks)
{
	struct shared_allgather *shared_allgather = shared(sizeof(*shared_allgather));
	pthread_barrierattr_t attributes;

	pthread_barrierattr_init(&attributes);
	pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&shared_allgather->barrier, &attributes, ranks);
	shared_allgather->ranks = ranks;
	for (int rank = 0; rank < ranks; rank++) {
		struct memtug_job_options *options;

		if (!members[rank])
			members[rank] = member_fork("");
		options = &members[rank]->options;
		options->allgather = allgather;
		options->allgather_arg = shared(sizeof(struct allgather_arg));
		options->rank = rank;
		options->ranks = ranks;
		*allgather_arg_of(members[rank]) = (struct allgather_arg){
			.shared_allgather = shared_allgather, .index = rank
		};
	}
}

static void start_all(struct member **members, int ranks)
{
	for (int rank = 0; rank < ranks; rank++)
		member_start(members[rank]);
}

static struct memtug_job *join_alone(void)
{
	static const char *const settings[] = { "launcher=none", NULL };
	struct memtug_options endpoint = { .size = sizeof(endpoint), .settings = settings };
	struct memtug_job_options options = { .size = sizeof(options), .endpoint = &endpoint };
	struct memtug_job *job;

	MUST(memtug_job_join(&options, &job));
	return job;
}

PLAIN_FIXTURE(job)

TEST_F(job, a_program_run_alone_is_a_job_of_one)
{
	struct member *member = member_fork("");

	members_join_and_work(&member, 1);
	EXPECT_STREQ("none", member->launcher);
}

TEST_F(job, bad_options_are_refused)
{
	static const struct memtug_job_options bad[] = {
		{ .flags = MEMTUG_JOB_ONE_NODE << 1 },
		{ .rank = 1 },
		{ .ranks = 1 },
		{ .name = "no ranks" },
		{ .name = "", .ranks = 1 },
		{ .name = "both", .allgather = allgather, .ranks = 1 },
		{ .allgather = allgather },
		{ .allgather = allgather, .rank = -1, .ranks = 2 },
		{ .allgather = allgather, .rank = 2, .ranks = 2 },
		{ .allgather = allgather, .ranks = MEMTUG_RANKS_MAX + 1 },
	};
	struct memtug_job_options options = { .size = 4 };
	struct memtug_job *job = NULL;

	EXPECT_EQ(-EINVAL, memtug_job_join(NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_job_join(&options, &job));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		options = bad[i];
		options.size = sizeof(options);
		EXPECT_EQ(-EINVAL, memtug_job_join(&options, &job));
	}
	EXPECT_EQ(NULL, job);
}

TEST_F(job, bad_queries_are_refused)
{
	struct memtug_rank_info info = { .size = sizeof(info) };
	struct memtug_job *job = join_alone();
	struct memtug_peer *peer;

	EXPECT_EQ(-EINVAL, memtug_job_peer(job, -1, &peer));
	EXPECT_EQ(-EINVAL, memtug_job_peer(job, 1, &peer));
	EXPECT_EQ(-EINVAL, memtug_job_peer(job, 0, NULL));
	EXPECT_EQ(-EINVAL, memtug_job_peer(NULL, 0, &peer));
	EXPECT_EQ(-EINVAL, memtug_job_locate(job, 1, &info));
	EXPECT_EQ(-EINVAL, memtug_job_locate(job, 0, NULL));
	EXPECT_EQ(-EINVAL, memtug_job_node_rank(job, 1, 0));
	EXPECT_EQ(-EINVAL, memtug_job_node_rank(job, 0, 1));
	EXPECT_EQ(-EINVAL, memtug_job_node_rank(job, 0, -1));
	EXPECT_EQ(-EINVAL, memtug_job_node_rank(NULL, 0, 0));
	EXPECT_EQ(-EINVAL, memtug_job_rank_of(job, NULL));
	EXPECT_EQ(-EINVAL, memtug_job_rank(NULL));
	EXPECT_EQ(-EINVAL, memtug_job_size(NULL));
	EXPECT_EQ(-EINVAL, memtug_job_nodes(NULL));
	EXPECT_EQ(NULL, memtug_job_endpoint(NULL));
	EXPECT_EQ(NULL, memtug_job_launcher(NULL));
	EXPECT_EQ(0, memtug_job_leave(NULL));
	EXPECT_EQ(0, memtug_job_leave(job));
}

TEST_F(job, a_peer_outside_the_job_has_no_rank)
{
	struct memtug_job *job = join_alone();
	struct node *stranger = node_open("");
	struct memtug_peer *peer;
	struct blob own;

	MUST(memtug_peer_add(memtug_job_endpoint(job), stranger->address.bytes,
			     stranger->address.size, &peer));
	EXPECT_EQ(-ENOENT, memtug_job_rank_of(job, peer));
	/* Nor has another endpoint's handle of a rank. */
	own.size = MUST(
		memtug_endpoint_address(memtug_job_endpoint(job), own.bytes, sizeof(own.bytes)));
	MUST(memtug_peer_add(stranger->endpoint, own.bytes, own.size, &peer));
	EXPECT_EQ(-ENOENT, memtug_job_rank_of(job, peer));
	MUST(memtug_job_leave(job));
}

static void try_to_leave(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct member *member = arg;

	member->result = memtug_job_leave(member->job);
}

TEST_F(job, neither_a_handler_nor_a_forked_child_can_end_it)
{
	struct member member = { .job = join_alone() };
	struct memtug_endpoint *endpoint = memtug_job_endpoint(member.job);
	struct memtug_peer *peer;
	int status;

	if (!SYS(fork()))
		_exit(-memtug_job_leave(member.job));
	SYS(wait(&status));
	EXPECT_EQ(0, status);
	MUST(memtug_am_set_handler(endpoint, 0, try_to_leave, &member));
	MUST(memtug_job_peer(member.job, 0, &peer));
	MUST(memtug_am_send(peer, 0, NULL, 0, NULL, NULL));
	while (!member.result)
		MUST(memtug_endpoint_wait(endpoint, PATIENCE_MS));
	EXPECT_EQ(-EDEADLK, member.result);
	EXPECT_EQ(0, memtug_job_rank_of(member.job, peer));
	MUST(memtug_job_leave(member.job));
}

/* @arg is the member. Its token lists the node of each rank, as decimal digits from the right. */
static void check_localities(struct node *node, void *arg)
{
	const struct member *member = arg;
	int sizes[RANKS_MAX] = { 0 }, seen[RANKS_MAX] = { 0 }, nodes = 0;
	uint64_t digits = member->token;
	struct memtug_conduit *conduit;

	for (int rank = 0; rank < member->size; rank++, digits /= 10)
		nodes += !sizes[digits % 10]++;
	CHECK_EQ(nodes, memtug_job_nodes(member->job));
	CHECK_EQ(nodes > 1 ? 0 : -ENOENT,
		 memtug_endpoint_conduit(memtug_job_endpoint(member->job), 0, &conduit));
	digits = member->token;
	for (int rank = 0; rank < member->size; rank++, digits /= 10) {
		struct memtug_rank_info info = { .size = sizeof(info) };

		MUST(memtug_job_locate(member->job, rank, &info));
		CHECK_EQ(digits % 10, info.node);
		CHECK_EQ(seen[info.node]++, info.local_rank);
		CHECK_EQ(sizes[info.node], info.local_size);
		CHECK_EQ(rank, memtug_job_node_rank(member->job, info.node, info.local_rank));
		CHECK_EQ(-EINVAL, memtug_job_node_rank(member->job, info.node, info.local_size));
	}
}

static void join_and_check_localities(struct member **members, int ranks, uint64_t digits)
{
	start_all(members, ranks);
	for (int rank = 0; rank < ranks; rank++) {
		if (member_result(members[rank]))
			FAIL("Rank %d did not join: %s", rank, members[rank]->error);
		members[rank]->token = digits;
		node_call(members[rank]->node, check_localities, members[rank]);
	}
}

TEST_F(job, a_callback_is_preferred_to_any_launcher)
{
	struct member *members[3] = { member_of("other", 4, 9, "") };

	fork_with_callback(members, 3);
	join_and_check_localities(members, 3, 0);
	members_work(members, 3);
	EXPECT_STREQ("callback", members[0]->launcher);
}

static struct member *member_named(const char *job, int rank, int ranks, const char *variables)
{
	const char *name = text("%s.%d", job, getpid());
	struct member *member = member_fork(variables);

	member->options.name = name;
	member->options.rank = rank;
	member->options.ranks = ranks;
	return member;
}

TEST_F(job, a_name_stands_for_the_variables_of_a_launcher)
{
	struct member *members[] = {
		member_named("named", 0, 3, "MEMTUG_JOB=other MEMTUG_RANK=4 MEMTUG_SIZE=9"),
		member_of("named", 1, 3, ""),
		member_named("named", 2, 3, "PALS_RANKID=7"),
	};

	members_join_and_work(members, 3);
}

TEST_F(job, the_error_of_each_call_back_is_returned)
{
	struct member *members[2] = {};

	fork_with_callback(members, 2);
	for (int call = 1; call <= 2; call++) {
		for (int rank = 0; rank < 2; rank++) {
			allgather_arg_of(members[rank])->calls = 0;
			allgather_arg_of(members[rank])->failing_call = call;
		}
		start_all(members, 2);
		CHECK_FAILED(members[0], -ENOLINK, "allgather");
		CHECK_FAILED(members[1], -ENOLINK, "allgather");
	}
}

TEST_F(job, nobody_waits_for_a_rank_that_fails_after_the_last_allgather)
{
	for (int failing = 0; failing < 2; failing++) {
		struct member *members[2] = {};

		fork_with_callback(members, 2);
		allgather_arg_of(members[failing])->late_failing_call = 2;
		start_all(members, 2);
		CHECK_FAILED(members[failing], -ENOLINK, "allgather");
		if (failing) {
			ASSERT_EQ(0, member_result(members[0]));
			node_call(members[0]->node, member_leave, members[0]);
		} else {
			CHECK_FAILED(members[1], -ECONNRESET, "first rank ended");
		}
	}
}

TEST_F(job, a_rank_that_cannot_open_its_endpoint_tells_the_others)
{
	struct member *members[3] = { [1] = member_fork("MEMTUG_CREDITS=0") };

	fork_with_callback(members, 3);
	start_all(members, 3);
	CHECK_FAILED(members[0], -EINVAL,
		     "rank 1 failed to start: environment variable MEMTUG_CRE");
	CHECK_FAILED(members[1], -EINVAL, "credits");
	CHECK_FAILED(members[2], -EINVAL, "rank 1 failed to start");
}

TEST_F(job, an_allgather_in_another_order_is_noticed)
{
	struct member *members[2] = {};

	fork_with_callback(members, 2);
	allgather_arg_of(members[0])->index = 1;
	allgather_arg_of(members[1])->index = 0;
	start_all(members, 2);
	CHECK_FAILED(members[0], -EINVAL, "block 0 of 2 came from a process that is rank 1");
	CHECK_FAILED(members[1], -EINVAL, "block 0 of 2");
}

static void read_pools(struct node *node, void *arg)
{
	struct memtug_setting_info info = { .size = sizeof(info) };
	struct member *member = arg;
	const char *pools = "";

	for (int i = 0; !memtug_endpoint_setting(memtug_job_endpoint(member->job), i, &info); i++)
		if (!strcmp(info.name, "fast_box_count") || !strcmp(info.name, "fast_box_size") ||
		    !strcmp(info.name, "max_fragments"))
			pools = text("%s%s%s", pools, *pools ? " " : "", info.value);
	snprintf(member->error, sizeof(member->error), "%s", pools);
}

TEST_F(job, job_memory_lowers_the_pools_that_are_not_set)
{
	static const char *const cases[][2] = {
		{ "MEMTUG_JOB_MEMORY=unlimited", "16 256K 512" },
		{ "MEMTUG_JOB_MEMORY=0", "1 64K 4" },
		{ "MEMTUG_JOB_MEMORY=0 MEMTUG_MAX_FRAGMENTS=512", "1 64K 512" },
		/* A quarter is just under 48 slots of 1 MiB, and a third of that is for boxes. */
		{ "MEMTUG_JOB_MEMORY=192M MEMTUG_FAST_BOX_SIZE=1M MEMTUG_EAGER_THRESHOLD=1M",
		  "15 1M 32" },
	};
	struct member *members[ARRAY_SIZE(cases)];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		members[i] = member_fork(cases[i][0]);
	fork_with_callback(members, ARRAY_SIZE(cases));
	join_and_check_localities(members, ARRAY_SIZE(cases), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		node_call(members[i]->node, read_pools, members[i]);
		EXPECT_STREQ(cases[i][1], members[i]->error);
	}
	members_work(members, ARRAY_SIZE(cases));
}

static int gather_nothing(const void *mine, void *all, size_t size, void *result)
{
	return *(int *)result;
}

TEST_F(job, a_callback_that_breaks_its_contract_is_noticed)
{
	int result = 0;
	struct memtug_job_options options = {
		.size = sizeof(options),
		.allgather = gather_nothing,
		.allgather_arg = &result,
		.ranks = 1,
	};
	struct memtug_job *job;

	EXPECT_EQ(-EPROTONOSUPPORT, memtug_job_join(&options, &job));
	result = 1;
	EXPECT_EQ(-EINVAL, memtug_job_join(&options, &job));
}

/* A default conduit takes whatever interface there is, so leave the test nothing but loopback. */
static void enter_own_network(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fd;

	enter_namespaces(CLONE_NEWNET, false);
	fd = (int)SYS(socket(AF_INET, SOCK_DGRAM, 0));
	SYS(ioctl(fd, SIOCSIFFLAGS, &request));
	close(fd);
	SYS(setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 1));
}

/* Returns null, or why conduits cannot be tested. */
static const char *prepare_conduits(void)
{
	const char *obstacle = namespace_skip_reason(CLONE_NEWNET);

	if (obstacle)
		return obstacle;
	enter_own_network();
	return node_start(node_fork(), "conduits=auto") ? "needs libfabric" : NULL;
}

static void fork_on_nodes(struct member **members, const char *nodes)
{
	int ranks = (int)strlen(nodes);

	for (int rank = 0; rank < ranks; rank++)
		members[rank] = member_of("job", rank, ranks, text("MEMTUG_NODE=%c", nodes[rank]));
}

TEST_F(job, across_nodes_a_callback_opens_a_conduit)
{
	struct member *members[5];

	SKIP_IF(prepare_conduits());
	fork_on_nodes(members, "bacab");
	fork_with_callback(members, 5);
	join_and_check_localities(members, 5, 1210);
	members_work(members, 5);
}

TEST_F(job, ranks_that_bootstrap_on_a_socket_may_count_as_several_nodes)
{
	struct member *members[3];

	SKIP_IF(prepare_conduits());
	fork_on_nodes(members, "abb");
	join_and_check_localities(members, 3, 110);
	members_work(members, 3);
}

TEST_F(job, a_rank_that_can_open_no_conduit_tells_the_others)
{
	struct member *members[2];

	SKIP_IF(namespace_skip_reason(CLONE_NEWNET));
	enter_own_network();
	members[0] = member_fork("MEMTUG_NODE=a");
	members[1] = member_fork("MEMTUG_NODE=b FI_PROVIDER=none");
	fork_with_callback(members, 2);
	start_all(members, 2);
	CHECK_FAILED(members[0], -ENETUNREACH, "ranks 0 and 1 are on different nodes");
	CHECK_FAILED(members[1], -ENETUNREACH, "different nodes");
}

TEST_HARNESS_MAIN
