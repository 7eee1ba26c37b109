// SPDX-License-Identifier: GPL-2.0
/* A meeting whose callers or whose roster are not what the library would have made. */
#include <pthread.h>

#include "kselftest_harness.h"

#include "core/endpoint.h"
#include "job/meeting.h"
#include "util/system.h"
#include "shm/socket.h"

#define SECONDS 300

struct attempt {
	struct memtug_job job;
	struct launch launch;
	int result;
};

static void *attempt_join(void *arg)
{
	struct attempt *attempt = arg;

	attempt->result = meeting_join(&attempt->job, &attempt->launch);
	memtug_endpoint_close(attempt->job.endpoint);
	roster_unmap(&attempt->job.roster);
	return NULL;
}

static int call(const struct attempt *root)
{
	int fd;

	while ((fd = socket_connect(SOCKET_ABSTRACT, root->launch.name)) == -ECONNREFUSED)
		usleep(1000);
	return fd;
}

/* Returns the error in rank 0's answer. */
static int say(const struct attempt *root, const struct arrival *arrival, size_t size)
{
	struct pollfd answer = { .fd = call(root), .events = POLLIN };
	struct welcome welcome;
	struct socket_fds fds;
	int length;

	socket_send(answer.fd, arrival, size, NULL);
	poll(&answer, 1, -1);
	length = socket_receive(answer.fd, &welcome, sizeof(welcome), &fds);
	socket_close(&answer.fd);
	socket_fds_close(&fds);
	return length < 0 ? length : welcome.error;
}

FIXTURE(gather)
{
	struct attempt root;
	struct arrival good;
	pthread_t thread;
};

FIXTURE_SETUP(gather)
{
	setenv("MEMTUG_SETTINGS_FILE", "/dev/null", 1);
	unsetenv("MEMTUG_SOCKET_DIR");
	self->root = (struct attempt){ .job.ranks = 2, .launch = { .check = 7, .watch = -1 } };
	self->good = (struct arrival){ MEETING_FORMAT, 1, 2, .length = 40, .check = 7 };
	ASSERT_EQ(0, memtug_endpoint_open(NULL, &self->root.job.endpoint));
	self->good.node = self->root.job.endpoint->host.contact.node;
	ASSERT_EQ(0, random_fill(&self->root.launch.name, sizeof(uint64_t)));
	ASSERT_EQ(0, pthread_create(&self->thread, NULL, attempt_join, &self->root));
}

FIXTURE_TEARDOWN(gather)
{
}

TEST_F_TIMEOUT(gather, strangers_and_silent_callers_hold_nobody_up, SECONDS)
{
	struct arrival other_job = self->good, other_format = self->good;
	int silent = call(&self->root), rude = call(&self->root);

	other_job.check++;
	other_format.format++;
	socket_close(&rude);
	EXPECT_EQ(-EADDRINUSE, say(&self->root, &other_job, sizeof(other_job)));
	EXPECT_EQ(-EPROTONOSUPPORT, say(&self->root, &other_format, sizeof(other_format)));
	EXPECT_EQ(-EADDRINUSE, say(&self->root, &self->good, sizeof(uint32_t)));
	EXPECT_EQ(0, say(&self->root, &self->good, sizeof(self->good)));
	pthread_join(self->thread, NULL);
	EXPECT_EQ(0, self->root.result);
	socket_close(&silent);
}

#define NONSENSE(name, member, value)                                                  \
	TEST_F_TIMEOUT(gather, name, SECONDS)                                          \
	{                                                                              \
		self->good.member = value;                                             \
		ASSERT_EQ(-EPROTO, say(&self->root, &self->good, sizeof(self->good))); \
		pthread_join(self->thread, NULL);                                      \
		EXPECT_EQ(-EPROTO, self->root.result);                                 \
	}

NONSENSE(a_negative_rank_ends_it, rank, -1)
NONSENSE(a_rank_past_the_last_ends_it, rank, 2)
NONSENSE(an_overlong_address_ends_it, length, MEMTUG_ADDRESS_MAX + 1)

TEST(a_corrupt_roster_gives_nothing_out_of_range)
{
	struct roster_writer writer;
	struct roster roster;
	const char *end;

	ASSERT_EQ(0, roster_create(&writer, &roster, 100));
	end = roster.view.base + roster.view.size;
	memset(writer.segment.base, 0x7f, writer.segment.size);
	EXPECT_EQ(-EPROTO, roster_status(&roster));
	EXPECT_LT(strlen(memtug_last_error()), 256);
	EXPECT_EQ(-ENOENT, roster_find(&roster, UINT64_C(0x7f7f7f7f7f7f7f7f)));
	EXPECT_LE((const char *)roster_address(&roster, 99) + MEMTUG_ADDRESS_MAX, end);
	roster_writer_destroy(&writer);
	roster_unmap(&roster);
}

TEST_HARNESS_MAIN
