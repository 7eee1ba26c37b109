// SPDX-License-Identifier: GPL-2.0
/* Frames that come out of order, lack the key, or make no sense. */
#include "msg/am.h"
#include "rma/wire.h"
#include "kselftest_harness.h"
#include "net/channel.h"
#include "wire.h"

FIXTURE(frame)
{
	struct wire wire;
	struct fake_peer rogue;
	struct fake_peer bystander;
	struct memtug_peer *peer; /* of the rogue */
	char seen[64]; /* the payloads, end to end */
};

static void note_payload(struct memtug_peer *peer, const void *data, uint64_t length, void *seen)
{
	strncat(seen, data, min_u64(length, 8));
}

static void send_hello(struct fake_peer *fake, const struct net_hello *hello, size_t length)
{
	struct frame frame = fake_peer_frame(fake, FRAME_HELLO);

	fake_peer_send(fake, &frame, hello, length);
}

static void connect_fake_peer(struct fake_peer *fake, struct wire *wire, uint64_t id)
{
	struct net_hello hello = fake_peer_init(fake, wire, id);

	send_hello(fake, &hello, sizeof(hello));
}

static struct frame message_frame(const struct fake_peer *fake, enum frame_type type, int ahead)
{
	struct frame frame = fake_peer_frame(fake, type);

	frame.kind = AM_EAGER;
	frame.sequence += ahead;
	return frame;
}

static void send_text(struct fake_peer *fake, int ahead, const char *text)
{
	struct frame frame = message_frame(fake, FRAME_RECORD, ahead);

	fake_peer_send(fake, &frame, text, strlen(text));
}

static void send_part(struct fake_peer *fake, int ahead, uint32_t length, uint32_t offset,
		      const char *text)
{
	struct frame frame = message_frame(fake, FRAME_PART, ahead);
	struct {
		struct frame_part part;
		char bytes[8];
	} payload = { { length, offset }, "" };

	strcpy(payload.bytes, text);
	fake_peer_send(fake, &frame, &payload, sizeof(payload.part) + strlen(text));
}

FIXTURE_SETUP(frame)
{
	ASSERT_EQ(0, wire_open(&self->wire, (const char *[]){ "conduit_timeout_ms=never", NULL }));
	ASSERT_EQ(0, memtug_am_set_handler(self->wire.endpoint, 0, note_payload, self->seen));
	connect_fake_peer(&self->rogue, &self->wire, 1);
	connect_fake_peer(&self->bystander, &self->wire, 2);
	self->peer = fake_peer_handle(&self->rogue);
	ASSERT_EQ(0, memtug_peer_connect(self->peer, 0));
}

/* Whatever the rogue has done, the bystander's messages still arrive. */
FIXTURE_TEARDOWN(frame)
{
	self->seen[0] = 0;
	send_text(&self->bystander, 0, "alive");
	EXPECT_STREQ("alive", self->seen);
	wire_close(&self->wire);
}

TEST_F(frame, records_and_their_parts_are_put_in_order)
{
	send_text(&self->rogue, 2, "g");
	send_part(&self->rogue, 1, 5, 3, "ef");
	send_text(&self->rogue, 3, "h");
	EXPECT_STREQ("", self->seen);
	send_text(&self->rogue, 0, "a");
	EXPECT_STREQ("a", self->seen);
	send_part(&self->rogue, 1, 5, 0, "bcd");
	EXPECT_STREQ("abcdefgh", self->seen);
}

TEST_F(frame, what_lacks_the_key_or_a_route_is_dropped_and_harms_nobody)
{
	struct frame frames[3];

	for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
		frames[i] = message_frame(&self->rogue, FRAME_RECORD, 0);
	frames[0].key ^= 1;
	frames[1].sender = 99;
	frames[2].conduit++;
	for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
		fake_peer_send(&self->rogue, &frames[i], "bad", 3);
	frames[0].key ^= 1;
	wire_feed(&self->wire, frames, sizeof(*frames) - 1);
	EXPECT_EQ(4, self->wire.conduit->info.dropped);
	send_text(&self->rogue, 0, "good");
	EXPECT_STREQ("good", self->seen);
}

TEST_F(frame, a_bad_hello_makes_no_peer)
{
	struct fake_peer third;
	struct net_hello bad[5];

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i] = fake_peer_init(&third, &self->wire, 3);
	send_hello(&third, &bad[0], sizeof(*bad) - 1);
	bad[0].window = UINT32_MAX;
	bad[1].window = 0;
	bad[2].contact.id++;
	bad[3].contact.conduits[0]++;
	memset(bad[4].contact.conduits + 1, 0xff, CONDUIT_ADDRS_SIZE - 1);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		send_hello(&third, &bad[i], sizeof(*bad));
	EXPECT_EQ(6, self->wire.conduit->info.dropped);
	EXPECT_EQ(2, self->wire.endpoint->host.net->channel_count);
}

static bool refused_as_release_1(struct memtug_peer *peer)
{
	return memtug_peer_status(peer) == -EPROTONOSUPPORT &&
	       strstr(memtug_last_error(), "from memtug 1.0, and this is memtug 1.");
}

TEST_F(frame, a_hello_of_another_release_is_refused_by_name)
{
	struct fake_peer third;
	struct net_hello hello = fake_peer_init(&third, &self->wire, 3);
	struct memtug_peer *peer = fake_peer_handle(&third);

	hello.release = 1;
	send_hello(&third, &hello, sizeof(hello));
	EXPECT_EQ(FRAME_ABORT, wire_last_sent.type);
	EXPECT_EQ(EPROTONOSUPPORT, wire_last_sent.id);
	EXPECT_EQ(RELEASE, wire_last_sent.kind);
	EXPECT_TRUE(refused_as_release_1(peer));
}

TEST_F(frame, a_refusal_by_another_release_names_both)
{
	struct frame frame = fake_peer_frame(&self->rogue, FRAME_ABORT);

	frame.id = EPROTONOSUPPORT;
	frame.kind = 1;
	fake_peer_send(&self->rogue, &frame, NULL, 0);
	EXPECT_TRUE(refused_as_release_1(self->peer));
}

TEST_F(frame, a_peer_that_starts_afresh_gets_a_new_channel_that_the_old_frames_miss)
{
	struct net *net = self->wire.endpoint->host.net;
	struct fake_peer old, again;
	struct net_hello hello = fake_peer_init(&again, &self->wire, 3);
	struct frame frame = message_frame(&again, FRAME_RECORD, 0);

	connect_fake_peer(&old, &self->wire, 3);
	again.sequence++;
	send_hello(&again, &hello, sizeof(hello));
	EXPECT_EQ(FRAME_CTRL, wire_last_sent.type);
	EXPECT_EQ(CTRL_ADMIT, wire_last_sent.kind);
	frame.key ^= net->epoch;
	send_hello(&old, &hello, sizeof(hello));
	send_text(&old, 0, "stale");
	fake_peer_send(&again, &frame, "b", 1);
	EXPECT_STREQ("b", self->seen);
	EXPECT_EQ(2, self->wire.conduit->info.dropped);
	EXPECT_EQ(3, net->channel_count);
}

/* As the async thread would take them, while the program computes. */
static void connect_and_send_unseen(struct fake_peer *fake, const struct net_hello *hello)
{
	net_guard(fake->wire->endpoint->host.net);
	struct {
		struct frame frame;
		struct net_hello hello;
	} first = { fake_peer_frame(fake, FRAME_HELLO), *hello };
	struct {
		struct frame frame;
		char text[8];
	} second = { message_frame(fake, FRAME_RECORD, 0), "unseen" };

	net_received(fake->wire->conduit, &first, sizeof(first));
	net_received(fake->wire->conduit, &second, sizeof(second));
}

static void tick_and_progress(struct wire *wire, uint64_t id)
{
	struct net *net = net_lock(wire->endpoint->host.net);

	if (channel_find(net, id))
		channel_tick(channel_find(net, id));
	net_unlock(&net);
	wire_feed(wire, "", 0);
}

TEST_F(frame, what_was_acknowledged_waits_until_it_can_have_a_handle)
{
	struct fake_peer third;
	struct net_hello hello = fake_peer_init(&third, &self->wire, 3);
	struct memtug_peer *peer = fake_peer_handle(&third);

	connect_and_send_unseen(&third, &hello);
	link_fail(&peer->link, -ENOMEM);
	tick_and_progress(&self->wire, 3);
	EXPECT_NE(FRAME_ABORT, wire_last_sent.type);
	ASSERT_EQ(0, memtug_peer_remove(peer));
	tick_and_progress(&self->wire, 3);
	EXPECT_STREQ("unseen", self->seen);
}

TEST_F(frame, a_peer_that_has_connected_is_reached_by_an_address_with_no_conduit)
{
	struct fake_peer third;
	struct net_hello hello = fake_peer_init(&third, &self->wire, 3);
	struct memtug_peer *peer;

	contact_remove(&third.contact, 1);
	peer = fake_peer_handle(&third);
	connect_and_send_unseen(&third, &hello);
	EXPECT_EQ(0, memtug_am_send(peer, 0, "a", 1, NULL, NULL));
	tick_and_progress(&self->wire, 3);
	EXPECT_STREQ("unseen", self->seen);
}

TEST_F(frame, a_send_after_the_connection_broke_is_not_taken_for_delivered)
{
	struct channel *channel = channel_find(self->wire.endpoint->host.net, 1);
	struct net_msg *msg = channel_reserve(channel, 0, 0);

	channel_abort(channel, -ECONNRESET);
	channel_commit(channel, msg);
	EXPECT_TRUE(channel_discard_unacked(channel));
}

/* The process may end with _exit() as soon as the call returns. */
TEST_F(frame, a_provider_that_lacks_only_a_poll_has_a_record_when_its_send_completes)
{
	net_async_stop(self->wire.endpoint->host.net);
	wire_needs_poll = true;
	ASSERT_EQ(0, memtug_am_try_send(self->peer, 0, "a", 1));
	EXPECT_EQ(FRAME_RECORD, wire_last_sent.type);
}

TEST_F(frame, a_failed_send_loses_nothing_that_the_provider_has_from_the_peer)
{
	struct net *net = self->wire.endpoint->host.net;
	struct {
		struct frame frame;
		char text[8];
	} last = { message_frame(&self->rogue, FRAME_RECORD, 0), "last" };

	net_async_stop(net);
	net_send_failed(&route_find(channel_find(net, 1), self->wire.conduit, 1)->address);
	net_received(self->wire.conduit, &last, sizeof(last));
	tick_and_progress(&self->wire, 1);
	EXPECT_STREQ("last", self->seen);
	EXPECT_EQ(-ECONNRESET, memtug_peer_status(self->peer));
}

static void note_read_end(struct net_read *read)
{
	*(char *)read->span.start = 1;
}

static bool revoke_was_answered(void)
{
	return wire_last_sent.type == FRAME_CTRL && wire_last_sent.kind == CTRL_REVOKE_ACK;
}

TEST_F(frame, a_revocation_is_answered_when_the_posted_piece_ends_and_no_other_starts)
{
	struct frame revoke = fake_peer_frame(&self->rogue, FRAME_CTRL);
	struct channel *channel = self->peer->link.remote->channel;
	char ended[2] = { 0 };
	struct net_read read = { .span.start = ended, .span.length = 2, .end = note_read_end };

	net_async_stop(channel->net);
	self->wire.conduit->rma = true;
	ASSERT_TRUE(channel_read(channel, &read));
	revoke.kind = CTRL_REVOKE;
	fake_peer_send(&self->rogue, &revoke, NULL, 0);
	EXPECT_FALSE(revoke_was_answered());
	net_read_piece_ended(&read, 0);
	reads_progress(channel->net);
	EXPECT_TRUE(revoke_was_answered());
	wire_feed(&self->wire, "", 0);
	ASSERT_EQ(1, ended[0]);
	EXPECT_EQ(-ECANCELED, read.status);

	ASSERT_TRUE(channel_read(channel, &read));
	EXPECT_EQ(0, read.posted);
	net_cancel_read(channel->net, &read);
}

/* Returns the error of the channel to peer 1, once the net's clock has moved on by @ms. */
static int error_after(struct net *net, uint64_t ms)
{
	net_guard(net);

	net->clock += ms * NS_PER_MS;
	if (channel_find(net, 1))
		channel_tick(channel_find(net, 1));
	return channel_find(net, 1) ? channel_find(net, 1)->error : 0;
}

static struct net *open_slow_net(struct wire *wire)
{
	static const char *const settings[] = { "conduit_timeout_ms=1000000", NULL };

	return wire_open(wire, settings) ? NULL : wire->endpoint->host.net;
}

TEST(a_new_peer_of_an_old_net_has_the_whole_time_out)
{
	struct fake_peer fake;
	struct wire wire;
	struct net *net = open_slow_net(&wire);

	ASSERT_NE(NULL, net);
	error_after(net, 5000000);
	connect_fake_peer(&fake, &wire, 1);
	EXPECT_EQ(0, memtug_am_send(fake_peer_handle(&fake), 0, "a", 1, NULL, NULL));
	EXPECT_EQ(0, error_after(net, 800000));
	EXPECT_EQ(-EHOSTUNREACH, error_after(net, 200001));
	wire_close(&wire);
}

TEST(a_peer_may_pause_for_the_time_out_just_before_a_heartbeat)
{
	struct fake_peer fake;
	struct wire wire;
	struct net *net = open_slow_net(&wire);

	ASSERT_NE(NULL, net);
	connect_fake_peer(&fake, &wire, 1);
	EXPECT_EQ(0, error_after(net, 1100000));
	EXPECT_EQ(-EHOSTUNREACH, error_after(net, 150001));
	wire_close(&wire);
}

#define FAILS_ITS_SENDER(name, ...)                                 \
	TEST_F(frame, name##_fails_its_sender)                      \
	{                                                           \
		struct fake_peer *rogue = &self->rogue;             \
		__VA_ARGS__;                                        \
		EXPECT_EQ(-EPROTO, memtug_peer_status(self->peer)); \
	}

/* A header that is in order but for what is added to it. */
static void send_altered(struct fake_peer *fake, enum frame_type type, struct frame change)
{
	struct frame frame = fake_peer_frame(fake, type);

	frame.acked += change.acked;
	frame.credit += change.credit;
	frame.kind = change.kind;
	fake_peer_send(fake, &frame, NULL, 0);
}

static void overrun_window(struct fake_peer *fake)
{
	for (int ahead = 1; ahead < 4; ahead++)
		send_part(fake, ahead, RECORD_MAX / 2, 0, "a");
}

static void answer_unsent_revocation(struct fake_peer *fake)
{
	struct frame frame = fake_peer_frame(fake, FRAME_CTRL);
	uint32_t until = 1;

	frame.kind = CTRL_REVOKE_ACK;
	fake_peer_send(fake, &frame, &until, sizeof(until));
}

#define ALTERED(type, ...) send_altered(rogue, type, (struct frame){ __VA_ARGS__ })

FAILS_ITS_SENDER(an_unknown_type, ALTERED(99, 0))
FAILS_ITS_SENDER(too_much_credit, ALTERED(FRAME_ACK, .credit = 1))
FAILS_ITS_SENDER(acknowledging_too_much, ALTERED(FRAME_ACK, .acked = 1))
FAILS_ITS_SENDER(an_unknown_control_message, ALTERED(FRAME_CTRL, .kind = 99))
FAILS_ITS_SENDER(a_short_conduit_close, ALTERED(FRAME_CTRL, .kind = CTRL_CONDUIT_CLOSE))
FAILS_ITS_SENDER(an_answer_not_asked_for, answer_unsent_revocation(rogue))
FAILS_ITS_SENDER(a_part_with_no_header, ALTERED(FRAME_PART, .kind = AM_EAGER))
FAILS_ITS_SENDER(a_record_of_shared_memory, ALTERED(FRAME_RECORD, .kind = RECORD_SWITCH))
FAILS_ITS_SENDER(an_unknown_record, ALTERED(FRAME_RECORD, .kind = RECORD_IN_FRAGMENT | 2))
FAILS_ITS_SENDER(an_rkey_not_asked_for, ALTERED(FRAME_RECORD, .kind = RMA_RKEY))
FAILS_ITS_SENDER(a_short_put, ALTERED(FRAME_RECORD, .kind = RMA_PUT_RDMA))
FAILS_ITS_SENDER(a_repeat, send_text(rogue, 0, "a"), send_text(rogue, 0, "a"))
FAILS_ITS_SENDER(an_early_repeat, send_text(rogue, 1, "a"), send_text(rogue, 1, "a"))
FAILS_ITS_SENDER(a_part_outside, send_part(rogue, 0, 4, UINT32_MAX, "ab"))
FAILS_ITS_SENDER(a_huge_record, send_part(rogue, 0, RECORD_MAX + 1, 0, "a"))
FAILS_ITS_SENDER(overrunning_the_window, overrun_window(rogue))

TEST_HARNESS_MAIN
