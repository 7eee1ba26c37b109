// SPDX-License-Identifier: GPL-2.0
/* A meeting whose callers or whose roster are not what the library would have made. */
#include <pthread.h>

#include "kselftest_harness.h"

#include "core/endpoint.h"
#include "job/bootstrap.h"
#include "util/system.h"
#include "shm/socket.h"

#define SECONDS 300

struct joiner {
	struct memtug_job job;
	struct launch_id launch;
	int result;
};

static void *join_thread(void *arg)
{
	struct joiner *joiner = arg;

	joiner->result = bootstrap_join(&joiner->job, &joiner->launch);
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
	self->good = (struct bootstrap_request){ MEETING_FORMAT, 1, 2, .length = 40, .check = 7 };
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
	struct bootstrap_request other_job = self->good, other_format = self->good;
	int silent = connect_to_root(&self->root), closed = connect_to_root(&self->root);

	other_job.check++;
	other_format.format++;
	socket_close(&closed);
	EXPECT_EQ(-EADDRINUSE, send_request(&self->root, &other_job, sizeof(other_job)));
	EXPECT_EQ(-EPROTONOSUPPORT, send_request(&self->root, &other_format, sizeof(other_format)));
	EXPECT_EQ(-EADDRINUSE, send_request(&self->root, &self->good, sizeof(uint32_t)));
	EXPECT_EQ(0, send_request(&self->root, &self->good, sizeof(self->good)));
	pthread_join(self->thread, NULL);
	EXPECT_EQ(0, self->root.result);
	socket_close(&silent);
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
