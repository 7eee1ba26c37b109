// SPDX-License-Identifier: GPL-2.0
/* Narrow races between two endpoints, each played out step by step in one thread. */
#include <poll.h>

#include "rndv/rndv.h"
#include "core/request.h"
#include "kselftest_harness.h"
#include "link/handshake.h"
#include "trio.h"

FIXTURE(race)
{
	struct trio trio;
	struct link_host *sleeper; /* the victim's */
	struct memtug_peer *waker; /* the rogue's handle on the victim */
};

FIXTURE_SETUP(race)
{
	ASSERT_EQ(0, trio_open(&self->trio));
	self->sleeper = &self->trio.victim->host;
	self->waker = self->trio.rogue.to_victim;
}

FIXTURE_TEARDOWN(race)
{
	trio_close(&self->trio);
}

static bool would_wake(const struct link_host *host)
{
	return poll(&(struct pollfd){ .fd = host->poller, .events = POLLIN }, 1, 0) == 1;
}

/* A peer sends one packet a sleep. The last look for work can read it, and so can another thread. */
TEST_F(race, a_wake_up_that_is_read_too_early_ends_the_sleep)
{
	ASSERT_EQ(0, trio_connect(&self->trio, &self->trio.rogue));
	ASSERT_EQ(0, link_host_add_eventfd(self->sleeper));
	link_host_arm(self->sleeper, 0);
	ASSERT_FALSE(would_wake(self->sleeper));
	link_notify(&self->waker->link, SLEEP_RECORDS);
	link_host_check_sockets(self->sleeper);
	EXPECT_FALSE(link_host_armed(self->sleeper));
	EXPECT_TRUE(would_wake(self->sleeper));
}

TEST_F(race, a_record_written_before_the_hello_is_read_wakes_the_peer)
{
	struct link *link = &self->waker->link;

	ASSERT_EQ(0, link_connect(link));
	ASSERT_EQ(1, link_host_check_sockets(self->sleeper));
	link_host_arm(self->sleeper, 0);
	/* As when more sockets are ready than one look serves. */
	link_host_unwatch(link->host, link->socket);
	ASSERT_EQ(0, memtug_am_try_send(self->waker, TRIO_ID, "x", 1));
	ASSERT_FALSE(would_wake(self->sleeper));
	ASSERT_EQ(1, handshake_handle_event(link));
	EXPECT_TRUE(would_wake(self->sleeper));
}

/* The receiver asks for pushes, copies the message itself when none come, and closes. */
TEST_F(race, a_send_that_was_taken_outlives_its_receiver)
{
	struct memtug_op op = { .size = sizeof(op), .flags = MEMTUG_OP_SYNC };
	struct memtug_peer *receiver = self->trio.rogue.from_victim;
	struct memtug_request *request;

	ASSERT_EQ(0, trio_connect(&self->trio, &self->trio.rogue));
	ASSERT_EQ(0, memtug_tag_send(receiver, 0, "message", 8, &op, &request));
	ASSERT_TRUE(peer_send_control(self->waker, RNDV_CTS_PIPELINE, 0,
				      &(struct rndv_cts_pipeline){ .id = request->id, .length = 8 },
				      sizeof(struct rndv_cts_pipeline)));
	ASSERT_TRUE(peer_send_control(self->waker, RNDV_FIN, 0,
				      &(struct rndv_fin){ .id = request->id },
				      sizeof(struct rndv_fin)));
	memtug_endpoint_close(self->trio.rogue.endpoint);
	self->trio.rogue.endpoint = NULL;
	ASSERT_EQ(-ECONNRESET, link_probe(&receiver->link));
	EXPECT_EQ(0, memtug_request_wait(request, 10000));
	memtug_request_free(request);
}

TEST_HARNESS_MAIN
