// SPDX-License-Identifier: GPL-2.0
/* Tagged messages that a function packs or unpacks, and receives that a handler may refuse. */
#include "harness.h"

static const uint64_t lengths[] = { 0, 9, 3000, 70 * KIB + 1, 2 * MIB + 3 };

/* A layout that no list of blocks could describe in less room: the bytes in reverse. */
struct mirror {
	unsigned char *bytes;
	uint64_t length;
};

static void mirror_pack(void *packed, uint64_t offset, uint64_t length, void *arg)
{
	const struct mirror *mirror = arg;

	CHECK(length && offset + length <= mirror->length);
	for (uint64_t i = 0; i < length; i++)
		((unsigned char *)packed)[i] = mirror->bytes[mirror->length - 1 - offset - i];
}

static void mirror_unpack(void *packed, uint64_t offset, uint64_t length, void *arg)
{
	const struct mirror *mirror = arg;

	CHECK(length && offset + length <= mirror->length);
	for (uint64_t i = 0; i < length; i++)
		mirror->bytes[mirror->length - 1 - offset - i] = ((unsigned char *)packed)[i];
}

static bool mirror_holds(const struct mirror *mirror, const unsigned char *message)
{
	for (uint64_t i = 0; i < mirror->length; i++)
		if (mirror->bytes[mirror->length - 1 - i] != message[i])
			return false;
	return true;
}

FIXTURE(generic)
{
	struct node *from, *to;
	struct memtug_peer *peer;
};

FIXTURE_VARIANT(generic)
{
	const char *settings;
};

FIXTURE_VARIANT_ADD(generic, defaults){ "" };
FIXTURE_VARIANT_ADD(generic, kernel_first){ "paths=cma,copy" };

FIXTURE_SETUP(generic)
{
	test_begin();
	self->from = node_open(variant->settings);
	self->to = node_open(variant->settings);
	self->peer = connected(self->from, self->to);
}

CHECKED_TEARDOWN(generic)

TEST_F(generic, a_packed_message_goes_to_a_plain_receive)
{
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct mirror out = { noise_copy(i, lengths[i] + 1), lengths[i] };
		struct memtug_request *send, *receive;
		unsigned char *in = scratch(lengths[i] + 1);

		MUST(memtug_tag_send_generic(self->peer, 0, mirror_pack, &out, out.length, NULL,
					     &send));
		MUST(memtug_tag_receive(self->to->endpoint, NULL, 0, 0, in, out.length, NULL,
					&receive));
		EXPECT_EQ(0, finish(receive));
		EXPECT_EQ(0, finish(send));
		EXPECT_TRUE(mirror_holds(&out, in));
	}
}

TEST_F(generic, a_plain_message_is_unpacked_when_posted_claimed_or_truncated)
{
	for (size_t i = 0; i < 3 * ARRAY_SIZE(lengths); i++) {
		bool claimed = i % 3 == 1, truncated = i % 3 == 2;
		struct mirror in = { scratch(lengths[i / 3] + 1), lengths[i / 3] };
		struct memtug_request *send, *receive;

		MUST(memtug_tag_send(self->peer, 0, noise(i), in.length + truncated, NULL, &send));
		if (claimed)
			MUST(memtug_claim_receive_generic(claim_next(self->to, 0, 0), mirror_unpack,
							  &in, in.length, NULL, &receive));
		else
			MUST(memtug_tag_receive_generic(self->to->endpoint, NULL, 0, 0,
							mirror_unpack, &in, in.length, NULL,
							&receive));
		EXPECT_EQ(truncated ? -EMSGSIZE : 0, finish(receive));
		EXPECT_EQ(0, finish(send));
		EXPECT_TRUE(mirror_holds(&in, noise(i)));
	}
}

TEST_F(generic, a_missing_function_or_peer_is_refused)
{
	struct memtug_request *request;

	EXPECT_EQ(-EINVAL, memtug_tag_send_generic(self->peer, 0, NULL, NULL, 1, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_tag_send_generic(NULL, 0, mirror_pack, NULL, 1, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_tag_receive_generic(self->to->endpoint, NULL, 0, 0, NULL, NULL, 1,
						      NULL, &request));
}

struct candidate {
	bool accepts;
	int asked;
	int status;
	unsigned char *bytes;
};

static int candidate_ask(void *arg)
{
	struct candidate *candidate = arg;

	candidate->asked++;
	return candidate->accepts;
}

static void candidate_done(int status, void *arg)
{
	((struct candidate *)arg)->status = status;
}

static void candidate_post(struct node *node, struct candidate *candidate, uint64_t length)
{
	struct memtug_op op = { .size = sizeof(op),
				.flags = MEMTUG_OP_CONDITIONAL,
				.done = candidate_done,
				.arg = candidate };

	candidate->status = -EINPROGRESS;
	candidate->bytes = scratch(length + 1);
	MUST(memtug_tag_receive(node->endpoint, NULL, 0, 0, candidate->bytes, length, &op, NULL));
}

TEST_F(generic, a_refused_message_goes_to_the_next_receive_early_or_late)
{
	MUST(memtug_endpoint_set_match_handler(self->to->endpoint, candidate_ask));
	for (size_t i = 0; i < 2 * ARRAY_SIZE(lengths); i++) {
		struct candidate refuser = { .accepts = false }, taker = { .accepts = true };
		uint64_t length = lengths[i / 2];
		struct memtug_request *send;

		MUST(memtug_tag_send(self->peer, 0, noise(i), length, NULL, &send));
		if (i % 2)
			settle(self->from, self->to);
		candidate_post(self->to, &refuser, length);
		candidate_post(self->to, &taker, length);
		WAIT_UNTIL(refuser.status != -EINPROGRESS && taker.status != -EINPROGRESS);
		EXPECT_EQ(0, finish(send));
		EXPECT_EQ(-ECANCELED, refuser.status);
		EXPECT_EQ(0, taker.status);
		EXPECT_TRUE(refuser.asked == 1 && taker.asked == 1);
		EXPECT_TRUE(all_zero(refuser.bytes, length) && same(noise(i), taker.bytes, length));
	}
}

TEST_HARNESS_MAIN
