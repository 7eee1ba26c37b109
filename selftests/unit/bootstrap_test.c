// SPDX-License-Identifier: GPL-2.0
/* Bootstraps with a peer, or an address table, that this release would not have made. */
#include <pthread.h>

#include "kselftest_harness.h"

#include "core/endpoint.h"
#include "job/bootstrap.h"
#include "job/launcher.h"
#include "util/system.h"
#include "shm/socket.h"

#define SECONDS 300

struct joiner {
	struct memtug_job job;
	struct launch_id launch;
	int result;
	char error[ERROR_TEXT_MAX];
};

static void *join_thread(void *arg)
{
	struct joiner *joiner = arg;

	joiner->result = bootstrap_join(&joiner->job, &joiner->launch);
	snprintf(joiner->error, sizeof(joiner->error), "%s", memtug_last_error());
	memtug_endpoint_close(joiner->job.endpoint);
	addr_table_unmap(&joiner->job.addr_table);
	return NULL;
}

static int connect_to_root(const struct joiner *root)
{
	int fd;

	while ((fd = socket_connect(SOCKET_ABSTRACT, root->launch.name)) == -ECONNREFUSED)
		usleep(1000);
	return fd;
}

/* Returns the error in rank 0's answer. */
static int send_request(const struct joiner *root, const struct bootstrap_request *request,
			size_t size)
{
	struct pollfd readable = { .fd = connect_to_root(root), .events = POLLIN };
	struct bootstrap_reply reply;
	struct socket_fds fds;
	int length;

	socket_send(readable.fd, request, size, NULL);
	poll(&readable, 1, -1);
	length = socket_receive(readable.fd, &reply, sizeof(reply), &fds);
	socket_close(&readable.fd);
	socket_fds_close(&fds);
	return length < 0 ? length : reply.error;
}

FIXTURE(bootstrap)
{
	struct joiner root;
	struct bootstrap_request good;
	pthread_t thread;
};

FIXTURE_SETUP(bootstrap)
{
	setenv("MEMTUG_SETTINGS_FILE", "/dev/null", 1);
	unsetenv("MEMTUG_SOCKET_DIR");
	self->root = (struct joiner){ .job.ranks = 2, .launch = { .check = 7, .exit_fd = -1 } };
	self->good = (struct bootstrap_request){ RELEASE, 1, 2, .length = 40, .check = 7 };
	ASSERT_EQ(0, memtug_endpoint_open(NULL, &self->root.job.endpoint));
	self->good.node = self->root.job.endpoint->host.contact.node;
	ASSERT_EQ(0, random_fill(&self->root.launch.name, sizeof(uint64_t)));
	ASSERT_EQ(0, pthread_create(&self->thread, NULL, join_thread, &self->root));
}

FIXTURE_TEARDOWN(bootstrap)
{
}

TEST_F_TIMEOUT(bootstrap, foreign_and_silent_clients_block_nobody, SECONDS)
{
	struct bootstrap_request other_job = self->good;
	int silent = connect_to_root(&self->root), closed = connect_to_root(&self->root);

	other_job.check++;
	socket_close(&closed);
	EXPECT_EQ(-EADDRINUSE, send_request(&self->root, &other_job, sizeof(other_job)));
	EXPECT_EQ(-EADDRINUSE, send_request(&self->root, &self->good, sizeof(uint32_t)));
	EXPECT_EQ(0, send_request(&self->root, &self->good, sizeof(self->good)));
	pthread_join(self->thread, NULL);
	EXPECT_EQ(0, self->root.result);
	socket_close(&silent);
}

static bool names_both_releases(const char *text)
{
	char ours[32];

	snprintf(ours, sizeof(ours), "memtug 1.%d", MEMTUG_VERSION_MINOR);
	return strstr(text, ours) && strstr(text, " 1.0");
}

TEST_F_TIMEOUT(bootstrap, a_rank_of_release_1_fails_it_for_all, SECONDS)
{
	self->good.release = 1;
	ASSERT_EQ(-EPROTONOSUPPORT, send_request(&self->root, &self->good, sizeof(self->good)));
	pthread_join(self->thread, NULL);
	EXPECT_EQ(-EPROTONOSUPPORT, self->root.result);
	EXPECT_TRUE(names_both_releases(self->root.error));
}

TEST_F_TIMEOUT(bootstrap, a_short_request_ends_it, SECONDS)
{
	ASSERT_EQ(-EPROTO, send_request(&self->root, &self->good, sizeof(self->good) - 1));
	pthread_join(self->thread, NULL);
	EXPECT_EQ(-EPROTO, self->root.result);
}

#define MALFORMED(name, member, value)                                                          \
	TEST_F_TIMEOUT(bootstrap, name, SECONDS)                                                \
	{                                                                                       \
		self->good.member = value;                                                      \
		ASSERT_EQ(-EPROTO, send_request(&self->root, &self->good, sizeof(self->good))); \
		pthread_join(self->thread, NULL);                                               \
		EXPECT_EQ(-EPROTO, self->root.result);                                          \
	}

MALFORMED(a_negative_rank_ends_it, rank, -1)
MALFORMED(a_rank_past_the_last_ends_it, rank, 2)
MALFORMED(an_overlong_address_ends_it, length, MEMTUG_ADDRESS_MAX + 1)

TEST(a_refusal_by_release_1_names_both_releases)
{
	const struct bootstrap_reply refusal = {
		-EPROTONOSUPPORT, "rank 0 has library 1.0.0, which meets in format 1, not 2"
	};
	struct joiner client = { .job = { .rank = 1, .ranks = 2 }, .launch.exit_fd = -1 };
	struct pollfd listener = { .events = POLLIN };
	pthread_t thread;
	int fd;

	setenv("MEMTUG_SETTINGS_FILE", "/dev/null", 1);
	unsetenv("MEMTUG_SOCKET_DIR");
	ASSERT_EQ(0, memtug_endpoint_open(NULL, &client.job.endpoint));
	ASSERT_EQ(0, random_fill(&client.launch.name, sizeof(client.launch.name)));
	listener.fd = socket_listen(SOCKET_ABSTRACT, client.launch.name);
	ASSERT_EQ(0, pthread_create(&thread, NULL, join_thread, &client));
	ASSERT_EQ(1, poll(&listener, 1, -1));
	fd = socket_accept(listener.fd);
	socket_send(fd, &refusal, sizeof(refusal), NULL);
	pthread_join(thread, NULL);
	EXPECT_EQ(-EPROTONOSUPPORT, client.result);
	EXPECT_TRUE(names_both_releases(client.error));
}

/* Release 1 starts its block with a 32-bit 1. */
static int allgather_with_release_1(const void *mine, void *all, size_t size, void *arg)
{
	memcpy(all, mine, size);
	memcpy((char *)all + size, &(uint32_t){ 1 }, sizeof(uint32_t));
	return 0;
}

TEST(a_modex_with_release_1_names_both_releases)
{
	const struct memtug_job_options options = { .size = sizeof(options),
						    .allgather = allgather_with_release_1,
						    .ranks = 2 };
	struct memtug_job *job;

	EXPECT_EQ(-EPROTONOSUPPORT, memtug_job_join(&options, &job));
	EXPECT_TRUE(names_both_releases(memtug_last_error()));
}

static long mpi_size(void)
{
	long size, local_size;

	return launcher_mpi_sizes(&size, &local_size) ? size : 0;
}

static void set_sizes(const char *size_var, const char *size, const char *local_size_var)
{
	setenv(size_var, size, 1);
	setenv(local_size_var, "1(x2)", 1);
}

TEST(an_mpi_program_goes_by_its_own_launcher_and_a_join_by_the_innermost)
{
	clearenv();
	EXPECT_EQ(0, mpi_size());
	set_sizes("SLURM_STEP_NUM_TASKS", "2", "SLURM_STEP_TASKS_PER_NODE");
	EXPECT_EQ(2, mpi_size());
	set_sizes("WORLD_SIZE", "3", "LOCAL_WORLD_SIZE");
	EXPECT_EQ(3, mpi_size());
	set_sizes("PMI_SIZE", "4", "MPI_LOCALNRANKS");
	EXPECT_EQ(4, mpi_size());
	set_sizes("OMPI_COMM_WORLD_SIZE", "5", "OMPI_COMM_WORLD_LOCAL_SIZE");
	EXPECT_EQ(5, mpi_size());

	EXPECT_STREQ("none", launcher_detect("auto")->name);
	setenv("PMIX_NAMESPACE", "a", 1);
	setenv("PMIX_RANK", "0", 1);
	EXPECT_STREQ("pmix", launcher_detect("auto")->name);
	setenv("TORCHELASTIC_RUN_ID", "a", 1);
	EXPECT_STREQ("torchrun", launcher_detect("auto")->name);
	EXPECT_EQ(5, mpi_size());
}

TEST(a_corrupt_address_table_gives_nothing_out_of_range)
{
	struct addr_table_writer writer;
	struct addr_table addr_table;
	const char *end;

	ASSERT_EQ(0, addr_table_create(&writer, &addr_table, 100));
	end = addr_table.view.base + addr_table.view.size;
	memset(writer.segment.base, 0x7f, writer.segment.size);
	EXPECT_EQ(-EPROTO, addr_table_status(&addr_table));
	EXPECT_LT(strlen(memtug_last_error()), 256);
	EXPECT_EQ(-ENOENT, addr_table_find(&addr_table, UINT64_C(0x7f7f7f7f7f7f7f7f)));
	EXPECT_LE((const char *)addr_table_get(&addr_table, 99) + MEMTUG_ADDRESS_MAX, end);
	addr_table_writer_destroy(&writer);
	addr_table_unmap(&addr_table);
}

TEST_HARNESS_MAIN
