// SPDX-License-Identifier: GPL-2.0
/* Peers on another node that close, die, stop, dawdle or do not belong. */
#include <sys/mman.h>

#include "pair.h"

PROVIDER_FIXTURE(failure)

/* For what does not depend on the provider, and takes a time-out to show. */
PLAIN_FIXTURE(silence)

static void send_and_close(struct node *node, void *to)
{
	struct memtug_request *request;

	for (int i = 0; i < 20; i++) {
		MUST(stream_post(peer_of(node, to), 20000, NULL, &request));
		MUST(finish(request));
	}
	node_close(node);
}

TEST_F(failure, what_a_peer_sent_before_it_closed_is_delivered)
{
	START_PAIR("");
	node_pause(self->a);
	node_call(self->b, send_and_close, self->a);
	self->a->paused = false;
	EXPECT_EQ(-ECONNRESET, failure_of(self->peer));
	EXPECT_EQ(20, self->a->received);
	EXPECT_EQ(0, memtug_peer_remove(self->peer));
}

TEST_F(failure, a_peer_that_closes_ends_what_waits_for_it)
{
	struct memtug_request *send, *receive;
	char byte;

	START_PAIR("");
	connected(self->a, self->b);
	ASSERT_EQ(0, memtug_tag_send(self->peer, 1, noise(0), MIB, NULL, &send));
	ASSERT_EQ(0, memtug_tag_receive(self->a->endpoint, self->peer, 1, 0, &byte, 1, NULL,
					&receive));
	node_close(self->b);
	EXPECT_EQ(-ECONNRESET, finish(send));
	EXPECT_EQ(-ECONNRESET, finish(receive));
}

TEST_F(failure, a_peer_beyond_max_peers_is_refused)
{
	struct node *third = node_fork();

	START_PAIR("max_peers=1");
	start_alone(third, variant->provider, "");
	node_deliver(self->a, self->b, 8);
	EXPECT_EQ(-EUSERS, node_refusal_flushed(third, self->b));
	EXPECT_EQ(-EUSERS, node_refusal(self->a, third));
	node_deliver(self->b, self->a, 8);
}

/* Only @a has a time-out, so @b must learn from it how often to send a heartbeat. */
static struct memtug_peer *watch(struct node **a, struct node **b, int timeout_ms)
{
	*b = node_fork();
	*a = node_local();
	start_alone(*b, "tcp", "conduit_timeout_ms=never");
	start_alone(*a, "tcp", text("conduit_timeout_ms=%d", timeout_ms));
	return connected(*a, *b);
}

TEST_F(silence, a_peer_that_makes_no_progress_is_not_dead_but_a_stopped_one_is)
{
	struct memtug_peer *peer;
	struct node *a, *b;
	int timeout_ms;

	SKIP_IF(provider_skip_reason("tcp;ofi_rxm"));
	timeout_ms = short_timeout_ms();
	peer = watch(&a, &b, timeout_ms);
	node_pause(b);
	tick_for(timeout_ms * 5 / 4);
	ASSERT_EQ(0, memtug_peer_status(peer));
	node_stop(b);
	stream_send(peer, 8);
	EXPECT_EQ(-EHOSTUNREACH, flush(peer));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "conduit_timeout_ms"));
	node_continue(b);
	b->paused = false;
	EXPECT_EQ(-ECONNRESET, node_failure(b, a));
}

TEST_F(silence, a_flush_is_enough_for_a_sender_that_dies_and_a_sleeper_hears_of_that)
{
	struct memtug_peer *peer;
	struct node *a, *b;
	char byte;

	SKIP_IF(provider_skip_reason("tcp;ofi_rxm"));
	peer = watch(&a, &b, short_timeout_ms());
	node_pause(a);
	node_send(b, a, 20, 20000);
	node_flush(b);
	node_kill(b);
	EXPECT_EQ(-EHOSTUNREACH, memtug_tag_receive_wait(a->endpoint, peer, 1, 0, &byte, 1, NULL,
							 PATIENCE_MS, NULL));
	EXPECT_EQ(20, a->received);
}

TEST_F(silence, traffic_without_the_key_of_the_job_is_dropped)
{
	struct node *member = node_fork(), *stranger = node_fork(), *a = node_local();

	SKIP_IF(provider_skip_reason("tcp;ofi_rxm"));
	start_alone(a, "tcp", "");
	ASSERT_EQ(0, memtug_endpoint_set_job_key(a->endpoint, "ours", 4));
	start_alone(member, "tcp", "job_key=ours");
	start_alone(stranger, "tcp",
		    text("job_key=theirs conduit_timeout_ms=%d", short_timeout_ms()));
	EXPECT_EQ(-EHOSTUNREACH, node_refusal_flushed(stranger, a));
	EXPECT_NE(NULL, strstr(stranger->last_log, "job key"));
	EXPECT_EQ(1, conduit_info(a, NULL).dropped);
	EXPECT_EQ(0, a->received + conduit_info(a, NULL).peers);
	node_deliver(member, a, 8);
	EXPECT_EQ(-EBUSY, memtug_endpoint_set_job_key(a->endpoint, "late", 4));
}

static void *half_a_buffer(void)
{
	char *buffer = map_pages(MIB, PROT_READ | PROT_WRITE);

	SYS(mprotect(buffer + MIB / 2, MIB / 2, PROT_NONE));
	return buffer;
}

static void send_from_a_hole(struct node *node, void *to)
{
	CHECK_EQ(-EFAULT, memtug_tag_send_wait(peer_of(node, to), 1, half_a_buffer(), MIB, NULL,
					       PATIENCE_MS, NULL));
	MUST(memtug_tag_send_wait(peer_of(node, to), 1, noise(1), MIB, NULL, PATIENCE_MS, NULL));
	MUST(memtug_tag_send_wait(peer_of(node, to), 1, noise(2), MIB, NULL, PATIENCE_MS, NULL));
}

static int receive_long(struct node *node, void *buffer)
{
	return memtug_tag_receive_wait(node->endpoint, NULL, 1, 0, buffer, MIB, NULL, PATIENCE_MS,
				       NULL);
}

/* TCP leaves all but the start of a copy to the kernel, so it meets a bad address with an error. */
TEST_F(silence, a_bad_address_costs_only_its_message)
{
	struct node *b = node_fork(), *a = node_local();
	char *buffer = scratch(MIB);

	SKIP_IF(provider_skip_reason("tcp;ofi_rxm"));
	start_alone(a, "tcp", "");
	start_alone(b, "tcp", "");
	node_deliver(b, a, 8);
	node_post(b, send_from_a_hole, a);
	EXPECT_EQ(-EREMOTEIO, receive_long(a, buffer));
	EXPECT_EQ(-EFAULT, receive_long(a, half_a_buffer()));
	EXPECT_EQ(0, receive_long(a, buffer));
	EXPECT_TRUE(same(noise(2), buffer, MIB));
	node_wait(b);
}

TEST_HARNESS_MAIN
