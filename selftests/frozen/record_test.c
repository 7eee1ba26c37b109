// SPDX-License-Identifier: GPL-2.0
/* Today's library exchanges records with a peer of release 1: on this node, and through a conduit. */
#include "kselftest_harness.h"

#include "peer.h"

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT FROZEN_TIMEOUT
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define HANDLER 200
#define TAG UINT64_C(0x1122334455667788)
#define SPACE 5

/* With the pinned settings, this is several records long and is never offered. */
#define MEDIUM UINT64_C(100000)
#define LONG UINT64_C(300000)

enum way {
	CALLS,
	ANSWERS,
	FAR,
};

FIXTURE(old)
{
	struct old *old;
};

FIXTURE_VARIANT(old)
{
	enum way way;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(old, calls) { CALLS };
FIXTURE_VARIANT_ADD(old, answers) { ANSWERS };
FIXTURE_VARIANT_ADD(old, far) { FAR };
/* clang-format on */

FIXTURE_SETUP(old)
{
	struct memtug_endpoint *live;
	struct old *old;

	if (variant->way == FAR && far_obstacle())
		SKIP(return, "%s", far_obstacle());
	live = open_pinned("job_key=frozen");
	self->old = old = old_create(live);
	if (variant->way == FAR) {
		MUST(memtug_conduit_open(live, "provider=tcp,interface=127.0.0.*", NULL));
		far_call(old, "frozen");
		return;
	}
	old_meet(old);
	CHECK_EQ(this_node(), old->theirs.contact.node);
	if (variant->way == ANSWERS) {
		int listener = socket_listen(old->address.contact.identity.id);

		CHECK_EQ(-ETIMEDOUT, memtug_peer_connect(old->handle, 0));
		old_answer(old, listener);
	} else {
		old_call(old);
	}
	MUST(memtug_peer_connect(old->handle, PATIENCE_MS));
}

FIXTURE_TEARDOWN(old)
{
	struct old *old = self->old;

	if (!old)
		return;
	MUST(memtug_peer_status(old->handle));
	if (variant->way == FAR)
		far_close(old);
	else
		close(old->socket);
	WAIT_WITH(memtug_endpoint_progress(old->live), memtug_peer_status(old->handle));
	CHECK_EQ(-ECONNRESET, memtug_peer_status(old->handle));
	MUST(memtug_endpoint_close(old->live));
}

static void send_parts(struct old *old, uint8_t kind, const char *data, uint64_t length)
{
	for (uint64_t at = 0; at < length; at += 20000)
		old->send(old, kind, 0, data + at, length - at < 20000 ? length - at : 20000);
}

struct heard {
	const char *expected;
	uint64_t length;
	int count;
};

static void hear(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct heard *heard = arg;

	CHECK_EQ(heard->length, length);
	CHECK_BYTES(heard->expected, data, length);
	heard->count++;
}

/* Enough of them to pad, to pass the wrap of positions, to need credit and to change rings. */
TEST_F(old, short_messages_in_both_directions)
{
	struct heard heard = { pattern(30000, 1), 0, 0 };
	struct old *old = self->old;

	MUST(memtug_am_set_handler(old->live, HANDLER, hear, &heard));
	for (int i = 0; i < 600; i++) {
		struct record record;

		heard.length = i % 50 == 49 ? 30000 : i * 37 % 600;
		if (i == 300 && variant->way != FAR)
			old_promote(old);
		old->send(old, MESSAGE, HANDLER, heard.expected, heard.length);
		WAIT_WITH(old_step(old), heard.count > i);
		MUST(memtug_am_send(old->handle, HANDLER, heard.expected, heard.length, NULL,
				    NULL));
		record = old_expect(old, MESSAGE, HANDLER);
		hear(NULL, record.data, record.length,
		     &(struct heard){ heard.expected, heard.length, 0 });
	}
	CHECK(variant->way == FAR || (old->switches && old->fragments && old->pads));
}

TEST_F(old, active_messages_in_parts)
{
	struct heard heard = { pattern(MEDIUM, 2), MEDIUM, 0 };
	struct old *old = self->old;
	uint64_t length;

	MUST(memtug_am_set_handler(old->live, HANDLER, hear, &heard));
	old->send(old, BEGIN, HANDLER, WORDS(MEDIUM));
	send_parts(old, PART, heard.expected, MEDIUM);
	WAIT_WITH(old_step(old), heard.count);

	MUST(memtug_am_send(old->handle, HANDLER, heard.expected, MEDIUM, NULL, NULL));
	old_expect_value(old, BEGIN, HANDLER, &length, sizeof(length));
	CHECK_EQ(MEDIUM, length);
	CHECK_BYTES(heard.expected, old_collect(old, PART, MEDIUM), MEDIUM);
}

static struct memtug_op *with_immediate(void)
{
	return SIZED(memtug_op, .flags = MEMTUG_OP_IMMEDIATE, .immediate = 99, .space = SPACE);
}

struct receive {
	struct memtug_envelope *envelope;
	struct memtug_request *request;
	char *buffer;
};

static struct receive post(struct old *old, uint64_t length)
{
	struct receive receive = { SIZED(memtug_envelope), NULL, scratch(length) };

	MUST(memtug_tag_receive(old->live, old->handle, TAG, 0, receive.buffer, length,
				SIZED(memtug_op, .envelope = receive.envelope, .space = SPACE),
				&receive.request));
	return receive;
}

static void check_received(struct old *old, struct receive receive, const void *data,
			   uint64_t length)
{
	CHECK_EQ(0, old_finish(old, receive.request));
	CHECK(receive.envelope->length == length && receive.envelope->immediate == 99);
	CHECK_BYTES(data, receive.buffer, length);
}

TEST_F(old, whole_tagged_messages)
{
	const uint64_t whole[] = { 42, 99, TAG };
	struct old *old = self->old;
	struct record record;

	old->send(old, TAGGED, SPACE | WITH_IMMEDIATE, whole, sizeof(whole));
	check_received(old, post(old, 8), whole, 8);

	MUST(memtug_tag_send(old->handle, TAG, whole, 8, with_immediate(), NULL));
	record = old_expect(old, TAGGED, SPACE | WITH_IMMEDIATE);
	CHECK(record.length == sizeof(whole) && !memcmp(record.data, whole, sizeof(whole)));
	MUST(memtug_tag_send(old->handle, TAG, "abc", 3, NULL, NULL));
	record = old_expect(old, TAGGED, 0);
	CHECK(record.length == 11 && !memcmp(record.data, "abc", 3));
	CHECK_BYTES(&whole[2], record.data + 3, 8);
}

TEST_F(old, tagged_messages_in_parts)
{
	const uint64_t begin[] = { TAG, 99, MEDIUM };
	const char *data = pattern(MEDIUM, 3);
	struct old *old = self->old;

	old->send(old, TAGGED_BEGIN, SPACE | WITH_IMMEDIATE, begin, sizeof(begin));
	send_parts(old, TAGGED_PART, data, MEDIUM);
	check_received(old, post(old, MEDIUM), data, MEDIUM);

	MUST(memtug_tag_send(old->handle, TAG, data, MEDIUM, with_immediate(), NULL));
	CHECK_BYTES(begin, old_expect(old, TAGGED_BEGIN, SPACE | WITH_IMMEDIATE).data,
		    sizeof(begin));
	CHECK_BYTES(data, old_collect(old, TAGGED_PART, MEDIUM), MEDIUM);
}

/* Has the live endpoint offer @data. What follows the length is left as zeroes if it is not sent. */
static struct tagged_offer take_offer(struct old *old, const char *data,
				      struct memtug_request **request)
{
	struct tagged_offer offer = { 0 };
	struct record record;

	MUST(memtug_tag_send(old->handle, TAG, data, LONG, with_immediate(), request));
	record = old_expect(old, TAGGED_OFFER, SPACE | WITH_IMMEDIATE);
	memcpy(&offer, record.data, record.length < sizeof(offer) ? record.length : sizeof(offer));
	CHECK(offer.tag == TAG && offer.immediate == 99 && offer.length == LONG);
	return offer;
}

TEST_F(old, offers_that_are_pulled)
{
	const char *data = pattern(LONG, 4);
	struct old *old = self->old;
	struct receive receive = post(old, LONG);
	struct memtug_request *request;
	uint64_t pull[3], id;

	old->send(old, TAGGED_OFFER, SPACE | WITH_IMMEDIATE, WORDS(TAG, 99, 7, LONG));
	old_expect_value(old, PULL, 0, pull, sizeof(pull));
	CHECK(pull[0] == 7 && pull[1] == LONG);
	send_parts(old, PUSH, data, LONG);
	check_received(old, receive, data, LONG);

	id = take_offer(old, data, &request).id;
	old->send(old, PULL, 0, WORDS(id, LONG, 0));
	CHECK_BYTES(data, old_collect(old, PUSH, LONG), LONG);
	CHECK_EQ(0, old_finish(old, request));
}

TEST_F(old, offers_that_are_read_in_place)
{
	char *data = pattern(LONG, 5), *got = scratch(LONG);
	struct memtug_request *request;
	struct old *old = self->old;
	struct tagged_offer offer = take_offer(old, data, &request);

	if (variant->way == FAR) {
		far_read(old, &offer.grant, got, LONG);
		CHECK_BYTES(data, got, LONG);
	} else {
		CHECK(offer.key.address == (uintptr_t)data && offer.key.length == LONG);
	}
	old->send(old, TAKEN, 0, WORDS(offer.id, 0));
	CHECK_EQ(0, old_finish(old, request));
}

TEST_F(old, offers_that_are_withdrawn_or_cut_short)
{
	struct memtug_request *request;
	struct old *old = self->old;
	uint64_t answer[2], id = take_offer(old, pattern(LONG, 6), &request).id;

	MUST(memtug_request_cancel(request));
	old_expect_value(old, WITHDRAW, 0, answer, sizeof(id));
	CHECK_EQ(id, answer[0]);
	old->send(old, TAKEN, 0, WORDS(id, -ECANCELED));
	CHECK_EQ(-ECANCELED, old_finish(old, request));

	old->send(old, TAGGED_OFFER, SPACE, WORDS(TAG, 0, 7, LONG));
	old->send(old, WITHDRAW, 0, WORDS(7));
	old_expect_value(old, TAKEN, 0, answer, sizeof(answer));
	CHECK(answer[0] == 7 && (int64_t)answer[1] == -ECANCELED);

	request = post(old, LONG).request;
	old->send(old, TAGGED_OFFER, SPACE, WORDS(TAG, 0, 8, LONG));
	old_expect(old, PULL, 0);
	old->send(old, PUSH_END, 0, &(int32_t){ -EFAULT }, sizeof(int32_t));
	CHECK_EQ(-EREMOTEIO, old_finish(old, request));
}

static int32_t take_status(struct old *old)
{
	int32_t status;

	old_expect_value(old, STATUS, 0, &status, sizeof(status));
	return status;
}

TEST_F(old, the_library_serves_the_copy_path)
{
	uint64_t *words = (uint64_t *)pattern(MEDIUM, 7), fetched;
	struct wrapped_key *wrapped = scratch(MEMTUG_KEY_MAX);
	struct memtug_region *region;
	struct old *old = self->old;
	struct get get;

	MUST(memtug_region_register(old->live, words, MEDIUM,
				    MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE, &region));
	MUST(memtug_region_key(region, wrapped, MEMTUG_KEY_MAX));
	get = (struct get){ { wrapped->key.token, 16, wrapped->key.slot, 0 }, 50000 };
	old->send(old, GET, 0, &get, sizeof(get));
	CHECK_BYTES(&words[2], old_collect(old, DATA, 50000), 50000);

	/* A put has its data where a get has its length. */
	old->send(old, PUT, PUT_LAST, &get, sizeof(get));
	CHECK(!take_status(old) && words[2] == 50000);
	old->send(old, ATOMIC, ATOMIC_FETCH,
		  &(struct atomic){ get.ref, 3, 50000, MEMTUG_ATOMIC_COMPARE_SWAP, 8 },
		  sizeof(struct atomic));
	old_expect_value(old, DATA, 0, &fetched, sizeof(fetched));
	CHECK(fetched == 50000 && words[2] == 3);

	memtug_region_deregister(region);
	old->send(old, GET, 0, &get, sizeof(get));
	CHECK_EQ(-ESTALE, take_status(old));
}

TEST_F(old, the_library_asks_on_the_copy_path)
{
	struct old *old = self->old;
	uint64_t word = 0, put[4];
	struct key key = old_key(old, &word, 64, NULL);
	const struct region_ref ref = { key.token, 8, key.slot, 0 };
	const struct atomic atomic = { ref, 5, 0, MEMTUG_ATOMIC_XOR, 8 };
	struct memtug_request *request;
	struct memtug_remote *remote;

	key.flags = KEY_UNPINNABLE;
	remote = old_remote(old, key);
	MUST(memtug_get(remote, 8, &word, 8, NULL, &request));
	CHECK_BYTES((&(struct get){ ref, 8 }), old_expect(old, GET, 0).data, sizeof(struct get));
	old->send(old, DATA, 0, WORDS(1234));
	CHECK(!old_finish(old, request) && word == 1234);

	MUST(memtug_put(remote, 8, &word, 8, NULL, &request));
	old_expect_value(old, PUT, PUT_LAST, put, sizeof(put));
	CHECK(!memcmp(put, &ref, sizeof(ref)) && put[3] == 1234);
	old->send(old, STATUS, 0, &(int32_t){ 0 }, sizeof(int32_t));
	CHECK_EQ(0, old_finish(old, request));

	MUST(memtug_atomic(remote, &(struct memtug_update){ 8, 5, 0, MEMTUG_ATOMIC_XOR, 8 }, &word,
			   NULL, &request));
	CHECK_BYTES(&atomic, old_expect(old, ATOMIC, ATOMIC_FETCH).data, sizeof(atomic));
	old->send(old, DATA, 0, WORDS(5678));
	CHECK(!old_finish(old, request) && word == 5678);
	memtug_remote_close(remote);
}

TEST_HARNESS_MAIN
