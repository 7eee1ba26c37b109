// SPDX-License-Identifier: GPL-2.0
/*
 * A foreign client that breaks every rule costs only its own connection.
 *
 * The server distrusts its own user, so all can run in one thread. The rogue writes records and
 * packets by hand, and makes no progress. After each test an honest client must still be served.
 */

#include <netinet/in.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "core/server.h"
#include "link/pair.h"
#include "msg/am.h"
#include "msg/tag.h"
#include "rma/wire.h"
#include "shm/socket_foreign.h"
#include "shm/socket_list.h"
#include "kselftest_harness.h"

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 300

#define MIB (UINT64_C(1) << 20)
#define PATIENCE_NS (90000 * NS_PER_MS)
#define MAX_CLIENTS 32
#define ECHO_ID 1
#define UNHANDLED_ID 2

/* Makes progress on the server, and on the honest client, until @condition holds. */
#define UNTIL(condition)                                                \
	for (uint64_t end = clock_now() + PATIENCE_NS; !(condition);) { \
		ASSERT_LT(clock_now(), end);                            \
		memtug_endpoint_progress(self->honest.endpoint);        \
		memtug_endpoint_wait(self->server, 1);                  \
	}

struct client {
	struct memtug_endpoint *endpoint;
	struct memtug_peer *peer; /* of the server */
	struct memtug_peer *seen; /* the server's handle of this client */
};

FIXTURE(hostile)
{
	struct name name;
	struct memtug_endpoint *server;
	struct client rogue, honest;
};

static char payload[2 * MIB], room[2 * MIB];

static struct memtug_endpoint *open_endpoint(void)
{
	const char *const settings[] = { "close_timeout_ms=0", "spin_us=0", NULL };
	struct memtug_options options = MEMTUG_INIT(options, .settings = settings,
						    .settings_file = "");
	struct memtug_endpoint *endpoint = NULL;

	memtug_endpoint_open(&options, &endpoint);
	return endpoint;
}

static int connect_client(FIXTURE_DATA(hostile) *self, struct client *client)
{
	struct memtug_client_event event = MEMTUG_INIT(event);
	int err;

	client->endpoint = client->endpoint ?: open_endpoint();
	while ((err = memtug_peer_lookup(client->endpoint, self->name.text, 0, &client->peer)) ==
	       -ETIMEDOUT)
		memtug_endpoint_wait(self->server, 1);
	while (!err && !(err = memtug_endpoint_client_event(self->server, 0, &event)) &&
	       event.status)
		memtug_peer_remove(event.peer);
	client->seen = event.peer;
	return err;
}

static void echo(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	memtug_am_send(peer, UNHANDLED_ID, payload, 64, NULL, NULL);
}

/* No test but those of the time-out may depend on how slow the machine is. */
FIXTURE_SETUP(hostile)
{
	struct memtug_listen_options options = MEMTUG_INIT(options, .flags = MEMTUG_LISTEN_DISTRUST,
							   .max_clients = MAX_CLIENTS,
							   .timeout_ms = MEMTUG_FOREVER);
	char text[64];

	snprintf(text, sizeof(text), "hostile %d/%ju", getpid(), (uintmax_t)clock_now());
	ASSERT_EQ(0, name_init(&self->name, SOCKET_ABSTRACT, NAME_SERVER, text, geteuid()));
	self->server = open_endpoint();
	ASSERT_EQ(0, memtug_endpoint_listen(self->server, text, &options));
	ASSERT_EQ(0, memtug_am_set_handler(self->server, ECHO_ID, echo, NULL));
	ASSERT_EQ(0, connect_client(self, &self->honest));
	ASSERT_EQ(0, connect_client(self, &self->rogue));
}

FIXTURE_TEARDOWN(hostile)
{
	struct memtug_request *request;
	uint64_t word = 0;

	if (_metadata->exit_code != KSFT_PASS)
		return;
	ASSERT_EQ(0, memtug_tag_send(self->honest.peer, 99, &(uint64_t){ 5 }, 8, NULL, NULL));
	for (int i = 0; i < 10; i++)
		memtug_endpoint_progress(self->server);
	ASSERT_EQ(0, memtug_tag_receive(self->server, NULL, 99, 0, &word, 8, NULL, &request));
	UNTIL(memtug_request_status(request) != -EINPROGRESS);
	EXPECT_EQ(5, word);
	memtug_request_free(request);
	memtug_endpoint_close(self->server);
	memtug_endpoint_close(self->rogue.endpoint);
	memtug_endpoint_close(self->honest.endpoint);
}

/* Writes a record again and again, until the server reads no more or @most have gone. */
static uint64_t flood(FIXTURE_DATA(hostile) *self, struct client *client, uint8_t kind, uint8_t id,
		      uint32_t length, uint64_t most)
{
	struct link *link = &client->peer->link;
	uint64_t count = 0;

	for (int idle = 0; idle < 3 && count < most;) {
		void *record = fifo_reserve(link, length);

		if (record) {
			memset(record, 0, min_u64(length, 64));
			memset((char *)record + length - 8, 0, 8);
			fifo_commit(link, kind, id, length);
			count++;
			idle = 0;
		} else {
			idle += !memtug_endpoint_progress(self->server);
		}
	}
	return count;
}

static bool forge_rts(struct client *client, uint8_t kind, uint8_t id, uint64_t length)
{
	static uint64_t ids;
	struct msg_rts rts = { .rts = { .id = ++ids, .length = length } };

	return peer_send_control(client->peer, kind, id, &rts, offsetof(struct msg_rts, rts.key));
}

TEST_F(hostile, unexpected_messages_stop_at_its_share_whatever_the_server_waits_for)
{
	struct memtug_request *request;
	uint64_t count;

	ASSERT_EQ(0, memtug_tag_receive(self->server, NULL, 7, 0, room, 8, NULL, &request));
	count = flood(self, &self->rogue, TAG_EAGER, 0, 4096, 10000);
	EXPECT_LT(count * 4096, 5 * MIB);
	EXPECT_EQ(0, memtug_peer_status(self->rogue.seen));
	memtug_request_cancel(request);
	memtug_request_free(request);
	while (count--)
		ASSERT_EQ(0, memtug_tag_receive_wait(self->server, self->rogue.seen, 0, 0, room,
						     4096, NULL, 90000, NULL));
}

TEST_F(hostile, active_messages_with_no_handler_stop_there_too)
{
	EXPECT_LT(flood(self, &self->rogue, AM_EAGER, UNHANDLED_ID, 4096, 10000) * 4096, 5 * MIB);
}

TEST_F(hostile, shutting_its_socket_lets_it_write_little_more)
{
	flood(self, &self->rogue, TAG_EAGER, 0, 4096, 100);
	shutdown(self->rogue.peer->link.socket, SHUT_WR);
	flood(self, &self->rogue, TAG_EAGER, 0, 4096, 2000);
	UNTIL(self->rogue.seen->link.gone);
	EXPECT_LT(flood(self, &self->rogue, TAG_EAGER, 0, 4096, 10000) * 4096, 13 * MIB);
	EXPECT_NE(0, memtug_peer_status(self->rogue.seen));
}

TEST_F(hostile, a_long_active_message_takes_no_memory_beyond_max_message_or_without_a_handler)
{
	const struct user_account *user = self->rogue.seen->client->user;

	ASSERT_TRUE(forge_rts(&self->rogue, AM_RTS, ECHO_ID, 257 * MIB));
	ASSERT_TRUE(forge_rts(&self->rogue, AM_RTS, UNHANDLED_ID, 100 * MIB));
	UNTIL(self->rogue.seen->link.tx.head != FIRST_POSITION);
	EXPECT_EQ(0, user->arriving + user->held);
	ASSERT_EQ(0, memtug_am_set_handler(self->server, UNHANDLED_ID, echo, NULL));
	UNTIL(user->arriving == 100 * MIB);
	ASSERT_EQ(0, memtug_peer_disconnect(self->rogue.seen));
	UNTIL(!user->arriving);
}

TEST_F(hostile, answers_that_it_never_reads_do_not_pile_up)
{
	flood(self, &self->rogue, AM_EAGER, ECHO_ID, 8, 100000);
	EXPECT_LE(self->rogue.seen->pending, 2048);
}

TEST_F(hostile, nor_do_those_to_its_cancellations)
{
	struct msg_rts rts = { .rts = { .length = 8 } };
	uint64_t count = 0;

	for (; count < 100000; count++, memtug_endpoint_progress(self->server))
		if (!peer_send_control(self->rogue.peer, TAG_RTS, 0, &rts,
				       offsetof(struct msg_rts, rts.key)) ||
		    !peer_send_control(self->rogue.peer, RNDV_CANCEL, 0, &rts.rts.id, 8))
			break;
	EXPECT_LT(count, 10000);
}

TEST_F(hostile, what_its_user_leaves_behind_is_bounded_and_a_modest_client_loses_nothing)
{
	const struct user_account *user = self->honest.seen->client->user;
	struct client modest = { 0 };
	uint64_t word = 0;

	ASSERT_EQ(0, connect_client(self, &modest));
	ASSERT_EQ(0, memtug_send(modest.peer, 3, &(uint64_t){ 9 }, 8));
	memtug_endpoint_close(modest.endpoint);
	for (int i = 0; i < 10; i++) {
		flood(self, &self->rogue, i % 2 ? TAG_EAGER : AM_EAGER, i % 2 ? 0 : UNHANDLED_ID,
		      16000, 1000);
		memtug_peer_disconnect(self->rogue.peer);
		memtug_peer_remove(self->rogue.peer);
		UNTIL(memtug_peer_status(self->rogue.seen));
		ASSERT_EQ(0, connect_client(self, &self->rogue));
		EXPECT_LE(user->held, 16 * MIB);
	}
	EXPECT_EQ(0, memtug_tag_receive_wait(self->server, NULL, 3, 0, &word, 8, NULL, 0, NULL));
	EXPECT_EQ(9, word);
}

static void check_overtaken(struct __test_metadata *_metadata, FIXTURE_DATA(hostile) *self)
{
	struct memtug_envelope envelope = MEMTUG_INIT(envelope);
	struct memtug_op op = MEMTUG_INIT(op, .envelope = &envelope);
	struct memtug_request *request;

	for (int i = 0; i < 4; i++) {
		uint64_t length = i % 2 ? sizeof(payload) : 8;

		ASSERT_EQ(0, memtug_tag_receive(self->server, NULL, 0, 0, room, sizeof(room), &op,
						&request));
		if (i == 3)
			ASSERT_EQ(0, memtug_peer_disconnect(self->rogue.seen));
		memtug_endpoint_progress(self->server);
		memset(payload, 'a' + i, length);
		ASSERT_EQ(0, memtug_tag_send(self->honest.peer, 0, payload, length, NULL, NULL));
		UNTIL(memtug_request_status(request) != -EINPROGRESS);
		EXPECT_EQ(0, memtug_request_status(request));
		EXPECT_EQ(self->honest.seen, envelope.peer);
		EXPECT_EQ(0, memcmp(room, payload, length));
		memtug_request_free(request);
	}
}

TEST_F(hostile, a_rendezvous_that_it_never_finishes_holds_no_receive_from_any_source)
{
	for (int i = 0; i < 3; i++)
		ASSERT_TRUE(forge_rts(&self->rogue, TAG_RTS, 0, sizeof(room)));
	UNTIL(self->rogue.seen->client->held);
	check_overtaken(_metadata, self);
}

TEST_F(hostile, nor_do_fragments_that_it_never_sends)
{
	struct msg_first first = { .length = MIB };

	ASSERT_TRUE(peer_send_control(self->rogue.peer, TAG_FIRST, 0, &first, sizeof(first)));
	UNTIL(self->rogue.seen->client->held);
	check_overtaken(_metadata, self);
}

TEST_F(hostile, a_slow_message_that_was_overtaken_still_arrives_whole)
{
	struct memtug_request *request;

	memset(payload, 's', sizeof(payload));
	ASSERT_EQ(0, memtug_tag_send(self->rogue.peer, 0, payload, sizeof(payload), NULL, NULL));
	UNTIL(self->rogue.seen->client->held);
	ASSERT_EQ(0, memtug_send(self->honest.peer, 0, "first", 6));
	ASSERT_EQ(0, memtug_tag_receive_wait(self->server, NULL, 0, 0, room, sizeof(room), NULL,
					     90000, NULL));
	EXPECT_STREQ("first", room);
	ASSERT_EQ(0,
		  memtug_tag_receive(self->server, NULL, 0, 0, room, sizeof(room), NULL, &request));
	UNTIL((memtug_endpoint_progress(self->rogue.endpoint),
	       memtug_request_status(request) != -EINPROGRESS));
	EXPECT_EQ(0, memcmp(room, payload, sizeof(room)));
	memtug_request_free(request);
}

/* The server takes a request from anybody, and waits for its answer to go. Returns who had asked. */
static struct memtug_peer *serve_one(FIXTURE_DATA(hostile) *self, uint64_t length, int timeout_ms)
{
	struct memtug_envelope envelope = MEMTUG_INIT(envelope);
	struct memtug_op op = MEMTUG_INIT(op, .envelope = &envelope);

	if (memtug_tag_receive_wait(self->server, NULL, 0, 0, room, 64, &op, timeout_ms, NULL))
		return NULL;
	if (envelope.peer != self->honest.seen && memtug_send(envelope.peer, 0, payload, length))
		return NULL;
	return envelope.peer;
}

static void check_served_past(struct __test_metadata *_metadata, FIXTURE_DATA(hostile) *self,
			      uint64_t length)
{
	uint64_t requests = flood(self, &self->rogue, TAG_EAGER, 0, 16, 400), answered = 0;
	struct memtug_request *request;

	UNTIL(self->rogue.seen->link.rx.tail == self->rogue.peer->link.tx.head);
	ASSERT_EQ(0, memtug_send(self->honest.peer, 1, "", 1));
	while (serve_one(self, length, 1))
		answered++;
	EXPECT_LE(answered * length, 7 * MIB);
	ASSERT_EQ(0, memtug_send(self->honest.peer, 0, "", 1));
	ASSERT_EQ(self->honest.seen, serve_one(self, length, 90000));

	/* It was only slow, and has lost nothing. */
	ASSERT_EQ(0, memtug_tag_receive(self->server, NULL, 0, 0, room, 64, NULL, &request));
	for (uint64_t i = 0; i < answered; i++) {
		struct memtug_request *answer;

		ASSERT_EQ(0, memtug_tag_receive(self->rogue.endpoint, NULL, 0, 0, payload, length,
						NULL, &answer));
		UNTIL((memtug_endpoint_progress(self->rogue.endpoint),
		       !memtug_request_status(answer)));
		memtug_request_free(answer);
	}
	UNTIL(!memtug_request_status(request) && !self->rogue.seen->client->owed);
	memtug_request_free(request);
	while (!memtug_tag_receive_wait(self->server, NULL, 0, 0, room, 64, NULL, 0, NULL))
		answered++;
	EXPECT_EQ(requests, answered + 1);
}

TEST_F(hostile, a_server_that_waits_for_each_send_gets_past_one_that_takes_no_short_answer)
{
	check_served_past(_metadata, self, 30000);
}

TEST_F(hostile, or_no_long_one)
{
	check_served_past(_metadata, self, 2 * MIB);
}

TEST_F(hostile, its_backlog_of_requests_gets_every_other_turn)
{
	ASSERT_EQ(1000, flood(self, &self->rogue, TAG_EAGER, 0, 16, 1000));
	UNTIL(self->rogue.seen->link.rx.tail == self->rogue.peer->link.tx.head);
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, memtug_send(self->honest.peer, 0, "", 1));
	/* The server has yet to read those, and each receive finds a message at once. */
	for (uint64_t tick = clock_coarse(); tick == clock_coarse();)
		usleep(1000);
	for (int i = 0; i < 6; i++)
		EXPECT_EQ(i % 2 ? self->rogue.seen : self->honest.seen, serve_one(self, 0, 0));
}

TEST_F(hostile, a_receive_gets_what_a_probe_has_found_though_another_has_come)
{
	struct memtug_envelope found = MEMTUG_INIT(found);
	struct memtug_op op = MEMTUG_INIT(op, .envelope = &found);

	ASSERT_EQ(100, flood(self, &self->rogue, TAG_EAGER, 0, 16, 100));
	UNTIL(self->rogue.seen->link.rx.tail == self->rogue.peer->link.tx.head);
	ASSERT_EQ(0, memtug_tag_probe(self->server, NULL, 0, 0, &op, 0, NULL));
	ASSERT_EQ(0, memtug_send(self->honest.peer, 0, "", 1));
	UNTIL(self->honest.seen->link.rx.tail == self->honest.peer->link.tx.head);
	EXPECT_EQ(found.peer, serve_one(self, 0, 0));
}

TEST_F(hostile, its_own_request_is_no_reason_to_copy_the_answer)
{
	struct memtug_request *request;

	ASSERT_EQ(0, memtug_tag_receive(self->server, NULL, 0, 0, room, 64, NULL, &request));
	ASSERT_EQ(0, memtug_send(self->rogue.peer, 0, "", 1));
	UNTIL(!memtug_request_status(request));
	EXPECT_FALSE(guard_others_wait(self->server, self->rogue.seen));
	EXPECT_TRUE(guard_others_wait(self->server, self->honest.seen));
	memtug_request_free(request);
}

#define LONG (32 * MIB)

static char *filled(char value)
{
	return memset(malloc(LONG), value, LONG);
}

static bool is_all(const char *data, char value)
{
	return *data == value && !memcmp(data, data + 1, LONG - 1);
}

/* As the server's wait hook: a client makes progress, but only now and then. */
static int dribble(void *endpoint)
{
	static uint64_t last;

	if (clock_now() - last >= 2 * NS_PER_MS) {
		memtug_endpoint_progress(endpoint);
		last = clock_now();
	}
	return 0;
}

static void finish(struct __test_metadata *_metadata, FIXTURE_DATA(hostile) *self,
		   struct memtug_request *request)
{
	UNTIL((memtug_endpoint_progress(self->rogue.endpoint),
	       memtug_request_status(request) != -EINPROGRESS));
	EXPECT_EQ(0, memtug_request_status(request));
	memtug_request_free(request);
}

TEST_F(hostile, a_server_gets_past_one_that_dribbles_however_it_waits_for_an_answer_to_go)
{
	struct memtug_peer *rogue = self->rogue.seen;
	char *answer = filled(0), *got = filled(0);

	ASSERT_EQ(0, memtug_endpoint_set_wait_hook(self->server, dribble, self->rogue.endpoint));
	for (char way = 1; way <= 4; way++) {
		struct memtug_request *taken, *ahead = NULL;

		ASSERT_EQ(0, memtug_tag_receive(self->rogue.endpoint, NULL, 0, 0, got, LONG, NULL,
						&taken));
		if (way == 2)
			ASSERT_EQ(0, memtug_tag_receive(self->server, NULL, 0, 0, room, 8, NULL,
							&ahead));
		ASSERT_EQ(0, memtug_send(self->honest.peer, 0, "", 1));
		memset(answer, way, LONG);
		ASSERT_EQ(0, way <= 2 ? memtug_send(rogue, 0, answer, LONG) :
					memtug_tag_send(rogue, 0, answer, LONG, NULL, NULL));
		ASSERT_EQ(0, way == 3 ? memtug_peer_flush(rogue, MEMTUG_FOREVER) :
					memtug_endpoint_flush(self->server, MEMTUG_FOREVER));
		EXPECT_EQ(1, rogue->pending);
		memset(answer, 0, LONG);
		if (!ahead)
			EXPECT_EQ(self->honest.seen, serve_one(self, 0, 0));
		memtug_request_free(ahead);
		/* With nothing else to do, a flush waits for the copy too. */
		EXPECT_EQ(-ETIMEDOUT, memtug_endpoint_flush(self->server, 0));
		finish(_metadata, self, taken);
		EXPECT_TRUE(is_all(got, way));
	}
	free(answer);
	free(got);
}

TEST_F(hostile, or_a_request_which_it_then_leaves_alone_until_that_is_whole)
{
	char *request = filled('r'), *got = filled(0);
	struct memtug_request *late;

	ASSERT_EQ(0, memtug_endpoint_set_wait_hook(self->server, dribble, self->rogue.endpoint));
	ASSERT_EQ(0, memtug_tag_send(self->rogue.peer, 0, request, LONG, NULL, NULL));
	/* These are more than its share, and must neither overtake nor block the first. */
	for (int i = 0; i < 200; i++)
		ASSERT_EQ(0, memtug_tag_send(self->rogue.peer, 0, payload, 30000, NULL, NULL));
	UNTIL(self->rogue.seen->client->held);
	ASSERT_EQ(0, memtug_send(self->honest.peer, 0, "first", 6));
	ASSERT_EQ(0,
		  memtug_tag_receive_wait(self->server, NULL, 0, 0, got, LONG, NULL, 90000, NULL));
	EXPECT_STREQ("first", got);
	memset(got, 0, LONG);
	ASSERT_EQ(0, memtug_tag_receive(self->server, NULL, 0, 0, got, LONG, NULL, &late));
	EXPECT_TRUE(is_all(got, 0));
	finish(_metadata, self, late);
	EXPECT_TRUE(is_all(got, 'r'));
	EXPECT_EQ(0, self->rogue.seen->client->owed);
	free(request);
	free(got);
}

TEST_F(hostile, one_that_takes_nothing_is_disconnected_once_its_copies_fill_the_budget)
{
	uint64_t sent = 0;
	int err;

	self->rogue.seen->link.named->server->timeout_s = 3600;
	ASSERT_EQ(0, memtug_send(self->honest.peer, 0, "", 1));
	while (!(err = memtug_tag_send_wait(self->rogue.seen, 0, payload, 2 * MIB, NULL, 90000,
					    NULL)))
		sent += 2 * MIB;
	EXPECT_EQ(-ECONNABORTED, err);
	EXPECT_EQ(256 * MIB, sent);
	EXPECT_EQ(0, self->honest.seen->client->user->owed);
}

static int watch_close(void *arg)
{
	FIXTURE_DATA(hostile) *self = arg;
	static uint64_t last;

	memtug_endpoint_progress(self->honest.endpoint);
	if (memtug_peer_status(self->honest.peer) && !self->honest.endpoint->address_given)
		memtug_endpoint_listen(self->honest.endpoint, self->name.text, NULL);
	/* Often enough that no single answer stands still for a second. */
	if (clock_now() - last >= 100 * NS_PER_MS) {
		memtug_tag_receive_wait(self->rogue.endpoint, NULL, 0, 0, NULL, 0, NULL, 0, NULL);
		last = clock_now();
	}
	return 0;
}

TEST_F(hostile, a_close_waits_for_it_only_once_and_lets_the_others_and_the_name_go_first)
{
	self->rogue.seen->link.named->server->timeout_s = 1;
	self->server->config.close_timeout_ms = UINT64_MAX;
	for (int i = 0; i < 200; i++)
		ASSERT_EQ(0, memtug_tag_send(self->rogue.seen, 0, payload, 2 * MIB, NULL, NULL));
	ASSERT_EQ(0, memtug_endpoint_set_wait_hook(self->server, watch_close, self));
	EXPECT_EQ(-ECONNABORTED, memtug_endpoint_close(self->server));
	ASSERT_TRUE(self->honest.endpoint->address_given);
	self->server = self->honest.endpoint;
	self->honest.endpoint = NULL;
	ASSERT_EQ(0, connect_client(self, &self->honest));
}

/* A client comes, asks and goes, and the server takes no event. Returns its handle of that client. */
static struct memtug_peer *visit(FIXTURE_DATA(hostile) *self, struct memtug_endpoint *endpoint)
{
	struct memtug_envelope from = MEMTUG_INIT(from);
	struct memtug_op op = MEMTUG_INIT(op, .envelope = &from);
	struct memtug_peer *peer;

	while (memtug_peer_lookup(endpoint, self->name.text, 0, &peer))
		memtug_endpoint_wait(self->server, 1);
	memtug_send(peer, 0, "", 1);
	memtug_peer_disconnect(peer);
	memtug_peer_remove(peer);
	memtug_tag_receive_wait(self->server, NULL, 0, 0, room, 1, &op, 90000, NULL);
	while (!list_linked(&from.peer->client->past))
		memtug_endpoint_wait(self->server, 1);
	return from.peer;
}

TEST_F(hostile, handles_that_are_never_removed_serve_again_unless_the_program_has_a_use_for_them)
{
	struct user_account *user = self->honest.seen->client->user;
	struct memtug_endpoint *visitor = open_endpoint();
	struct memtug_peer *kept = visit(self, visitor), *plain = visit(self, visitor);

	memtug_peer_set_context(kept, self);
	ASSERT_EQ(0, memtug_peer_disconnect(self->rogue.seen));
	UNTIL(list_linked(&self->rogue.seen->client->past));
	user->departures += 4094;
	EXPECT_NE(plain, visit(self, visitor));
	EXPECT_EQ(plain, visit(self, visitor));
	for (int i = 0; i < 10; i++) {
		user->departures += 4096;
		visit(self, visitor);
	}
	EXPECT_EQ(5, user->clients);
	EXPECT_EQ(self, memtug_peer_context(kept));
	EXPECT_EQ(-ECONNABORTED, memtug_peer_status(self->rogue.seen));
	/* The program may still have it from its first client. */
	for (int i = 0; i < 2; i++)
		EXPECT_EQ(0, memtug_peer_remove(plain));
	memtug_endpoint_close(visitor);
}

/* Each of five clients keeps one kind of operation waiting, and goes on writing something else. */
TEST_F(hostile, whatever_it_keeps_waiting_it_is_disconnected_in_time)
{
	struct client clients[5] = { 0 };
	struct memtug_request *requests[5];
	struct memtug_region *region;
	struct memtug_remote *remote;
	char key[MEMTUG_KEY_MAX];

	for (int i = 0; i < 5; i++)
		ASSERT_EQ(0, connect_client(self, &clients[i]));
	self->rogue.seen->link.named->server->timeout_s = 1;
	ASSERT_EQ(0, memtug_tag_send(clients[0].seen, 0, payload, 2 * MIB, NULL, &requests[0]));
	ASSERT_EQ(0, memtug_am_send(clients[1].seen, 0, payload, MIB, NULL, &requests[1]));
	ASSERT_TRUE(forge_rts(&clients[2], TAG_RTS, 0, MIB));
	ASSERT_TRUE(peer_send_control(clients[3].peer, TAG_FIRST, 0,
				      &(struct msg_first){ .length = MIB },
				      sizeof(struct msg_first)));
	for (int i = 2; i < 4; i++)
		ASSERT_EQ(0, memtug_tag_receive(self->server, clients[i].seen, 0, 0, room, MIB,
						NULL, &requests[i]));
	ASSERT_EQ(0, memtug_region_register(clients[4].endpoint, payload, 8, MEMTUG_ACCESS_READ,
					    &region));
	ASSERT_EQ(0, memtug_remote_open(clients[4].seen, key,
					memtug_region_key(region, key, sizeof(key)), &remote));
	ASSERT_EQ(0, memtug_get(remote, 0, room, 8, NULL, &requests[4]));
	for (int i = 0; i < 5; i++) {
		UNTIL((peer_send_control(clients[0].peer, AM_EAGER, UNHANDLED_ID, "", 0),
		       memtug_request_status(requests[i]) != -EINPROGRESS));
		EXPECT_EQ(-ECONNABORTED, memtug_request_status(requests[i]));
		memtug_request_free(requests[i]);
	}
	for (int i = 0; i < 5; i++)
		memtug_endpoint_close(clients[i].endpoint);
	EXPECT_EQ(0, memtug_peer_status(self->rogue.seen));
}

static int call_server(FIXTURE_DATA(hostile) *self, uint64_t size)
{
	return name_call(&self->name, 12345, size);
}

static int answer_to(FIXTURE_DATA(hostile) *self, int fd, struct name_packet *answer,
		     struct socket_fds *fds)
{
	int err;

	while ((err = name_read_answer(&self->name, fd, answer, fds)) == -EAGAIN)
		memtug_endpoint_wait(self->server, 1);
	return err;
}

TEST_F(hostile, a_process_has_a_quota_of_connections_until_it_has_read_what_it_was_sent)
{
	struct name_packet answer;
	struct socket_fds fds;
	int calls[MAX_CLIENTS / 2 - 2], fd;

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		calls[i] = call_server(self, UINT64_MAX);
		ASSERT_EQ(0, answer_to(self, calls[i], &answer, &fds));
		EXPECT_EQ(4 * MIB, answer.size);
		EXPECT_NE(0, ftruncate(fds.fd[0], 0));
		socket_fds_close(&fds);
		shutdown(calls[i], SHUT_WR);
	}
	UNTIL(!list_empty(&self->server->host.names->connections.closing));
	fd = call_server(self, 0);
	EXPECT_EQ(-EUSERS, answer_to(self, fd, &answer, &fds));
	fd_close(&fd);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		fd_close(&calls[i]);
	UNTIL(list_empty(&self->server->host.names->connections.closing));
}

static struct listener *listener_of(FIXTURE_DATA(hostile) *self)
{
	return &self->honest.seen->link.named->server->listener;
}

/* It sends no request. */
static int connect_only(int listener)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);

	if (getsockname(listener, (struct sockaddr *)&address, &size) ||
	    connect(fd, (struct sockaddr *)&address, size))
		fd_close(&fd);
	return fd;
}

TEST_F(hostile, half_made_handshakes_give_way)
{
	struct client late = { 0 };
	int fds[100];

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		ASSERT_LE(0, fds[i] = connect_only(listener_of(self)->socket.fd));
	ASSERT_EQ(0, connect_client(self, &late));
	EXPECT_EQ(32, listener_of(self)->pending_count);
	memtug_endpoint_close(late.endpoint);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		close(fds[i]);
	UNTIL(!listener_of(self)->pending_count);
}

TEST_F(hostile, a_full_backlog_does_not_free_the_name)
{
	int fd, listener = listener_of(self)->socket.fd;

	if (!socket_list_owned(geteuid(), "no such prefix", NULL, NULL))
		SKIP(return, "needs unix_diag");
	ASSERT_EQ(0, listen(listener, 4));
	while ((fd = connect_only(listener)) >= 0)
		close(fd);
	EXPECT_EQ(-EADDRINUSE, memtug_endpoint_listen(self->rogue.endpoint, self->name.text, NULL));
}

/* A connection on loopback with data that it cannot send. Its last close would take an hour. */
static int lingering_socket(int *listener)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	*listener = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(*listener, (struct sockaddr *)&address, sizeof(address)) || listen(*listener, 1) ||
	    getsockname(*listener, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }) ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return -1;
	while (send(fd, payload, sizeof(payload), MSG_DONTWAIT) > 0)
		;
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 3600 }, sizeof(struct linger));
	return fd;
}

/* Before Linux 6.8 the kernel collects its garbage in whichever process closes a socket. */
static bool collects_in_background(void)
{
	struct utsname system;
	char *minor;

	uname(&system);
	return strtol(system.release, &minor, 10) * 100 + strtol(minor + 1, NULL, 10) >= 608;
}

TEST_F(hostile, no_descriptor_is_taken_from_it_or_closed_for_it)
{
	int listener, fd, early = connect_only(listener_of(self)->socket.fd);
	struct socket_fds fds = { .count = 1 };

	if (!collects_in_background())
		SKIP(return, "needs Linux 6.8");
	fds.fd[0] = fd = lingering_socket(&listener);
	if (fd < 0)
		SKIP(return, "needs TCP on loopback");
	ASSERT_EQ(0, socket_send(early, "", 0, NULL));
	ASSERT_EQ(0, socket_send(early, "", 0, &fds));
	ASSERT_EQ(0,
		  socket_send(self->rogue.peer->link.socket, &(uint32_t){ PACKET_WAKE }, 4, &fds));
	close(fd);
	UNTIL(memtug_peer_status(self->rogue.seen));
	EXPECT_EQ(-EPROTO, memtug_peer_status(self->rogue.seen));
	memtug_endpoint_close(self->rogue.endpoint);
	self->rogue.endpoint = NULL;
	UNTIL(self->rogue.seen->link.socket < 0 &&
	      list_empty(&self->server->host.names->connections.closing) &&
	      !recv(early, room, 1, 0));
	close(early);
	close(listener);
}

static void tamper(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	memset(((char **)arg)[0], 'x', length);
	((const char **)arg)[1] = *(const char *)data == 'a' ? "kept" : "changed";
}

TEST_F(hostile, it_cannot_change_a_message_under_its_handler)
{
	const char *state[2] = { fifo_reserve(&self->rogue.peer->link, 8) };

	ASSERT_EQ(0, memtug_am_set_handler(self->server, 3, tamper, state));
	memset((char *)state[0], 'a', 8);
	fifo_commit(&self->rogue.peer->link, AM_EAGER, 3, 8);
	UNTIL(state[1]);
	EXPECT_STREQ("kept", state[1]);
}

TEST_F(hostile, it_cannot_speak_for_the_library)
{
	ASSERT_EQ(1, flood(self, &self->rogue, TAG_EAGER, TAG_INTERNAL_SPACE, 16, 1));
	UNTIL(memtug_peer_status(self->rogue.seen));
	EXPECT_EQ(-EPROTO, memtug_peer_status(self->rogue.seen));
}

TEST_HARNESS_MAIN
