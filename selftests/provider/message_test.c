// SPDX-License-Identifier: GPL-2.0
/* Messages, and their entries: what Open MPI does not use, or does not look at. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "harness.h"

#define ANY FI_ADDR_UNSPEC

PAIR_FIXTURE(message);

static void send_with(struct test_ep *tep, void *data, size_t length, void *context, uint64_t flags)
{
	struct fi_msg_tagged msg = { .msg_iov = &(struct iovec){ data, length },
				     .iov_count = 1,
				     .context = context };

	MUST(fi_tsendmsg(tep->ep, &msg, flags));
}

static ssize_t peek_or_claim(struct test_ep *tep, uint64_t tag, char *buffer, void *context,
			     uint64_t flags)
{
	struct fi_msg_tagged msg = { .msg_iov = &(struct iovec){ buffer, buffer ? 8 : 0 },
				     .iov_count = 1,
				     .addr = ANY,
				     .tag = tag,
				     .context = context };

	return fi_trecvmsg(tep->ep, &msg, flags);
}

TEST_F(message, an_entry_has_the_tag_data_length_and_source)
{
	struct fi_cq_err_entry entry;
	fi_addr_t source;
	char text[16];

	test_ep_pair(A, B);
	MUST(fi_trecv(B->ep, text, sizeof(text), NULL, ANY, 0, UINT64_MAX, CONTEXT(1)));
	MUST(fi_tsenddata(A->ep, "hello", 6, NULL, UINT64_MAX - 1, PEER, UINT64_MAX, CONTEXT(2)));
	entry = test_ep_expect_from(B, CONTEXT(1), 0, &source);
	EXPECT_EQ(FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, entry.flags);
	EXPECT_TRUE(entry.len == 6 && entry.tag == UINT64_MAX && entry.data == UINT64_MAX - 1);
	EXPECT_EQ(PEER, source);
	EXPECT_STREQ("hello", text);
	EXPECT_EQ(FI_TAGGED | FI_SEND, test_ep_expect(A, CONTEXT(2), 0).flags);

	MUST(fi_av_remove(B->av, &source, 1, 0));
	MUST(fi_inject(A->ep, "", 1, PEER));
	MUST(fi_recv(B->ep, text, sizeof(text), NULL, ANY, CONTEXT(3)));
	EXPECT_EQ(FI_MSG | FI_RECV, test_ep_expect_from(B, CONTEXT(3), 0, &source).flags);
	EXPECT_EQ(FI_ADDR_NOTAVAIL, source);
}

TEST_F(message, plain_and_tagged_ones_do_not_match)
{
	char plain[8], tagged[8];

	test_ep_pair(A, B);
	MUST(fi_trecv(B->ep, tagged, sizeof(tagged), NULL, ANY, 0, UINT64_MAX, CONTEXT(1)));
	MUST(fi_inject(A->ep, "plain", 6, PEER));
	test_ep_expect_nothing(B);
	MUST(fi_recv(B->ep, plain, sizeof(plain), NULL, PEER, CONTEXT(2)));
	test_ep_expect(B, CONTEXT(2), 0);
	EXPECT_STREQ("plain", plain);
}

TEST_F(message, vectors_are_gathered_scattered_and_cut_short)
{
	char head[4] = "", tail[4] = "";
	struct iovec out[5] = { { (char *)"ab", 2 }, { NULL, 0 }, { (char *)"cdefghij", 8 } };
	struct iovec in[] = { { head, 3 }, { tail, 3 } };
	struct fi_cq_err_entry entry;

	test_ep_pair(A, B);
	EXPECT_EQ(-FI_EINVAL, fi_sendv(A->ep, out, NULL, 5, PEER, NULL));
	MUST(fi_sendv(A->ep, out, NULL, 3, PEER, NULL));
	MUST(fi_recvv(B->ep, in, NULL, 2, ANY, CONTEXT(1)));
	entry = test_ep_expect(B, CONTEXT(1), FI_ETRUNC);
	EXPECT_TRUE(entry.len == 6 && entry.olen == 4);
	EXPECT_TRUE(!strcmp(head, "abc") && !strcmp(tail, "def"));
	EXPECT_TRUE(fi_cntr_read(B->received) == 0 && fi_cntr_readerr(B->received) == 1);
}

TEST_F(message, selective_completion_hides_successes_from_the_queue_alone)
{
	A->cq_flags = FI_SELECTIVE_COMPLETION;
	test_ep_pair(A, B);
	send_with(A, NULL, 0, CONTEXT(1), 0);
	send_with(A, NULL, 0, CONTEXT(2), FI_COMPLETION);
	test_ep_expect(A, CONTEXT(2), 0);
	EXPECT_EQ(2, fi_cntr_read(A->sent));

	MUST(fi_recv(A->ep, NULL, 0, NULL, ANY, CONTEXT(3)));
	MUST(fi_cancel(&A->ep->fid, CONTEXT(4)));
	test_ep_expect_nothing(A);
	MUST(fi_cancel(&A->ep->fid, CONTEXT(3)));
	test_ep_expect(A, CONTEXT(3), FI_ECANCELED);
}

TEST_F(message, a_send_waits_for_delivery_or_for_a_match_if_asked)
{
	test_ep_pair(A, B);
	A->other = NULL;
	send_with(A, NULL, 0, CONTEXT(1), FI_DELIVERY_COMPLETE);
	send_with(A, NULL, 0, CONTEXT(2), FI_MATCH_COMPLETE);
	test_ep_expect_nothing(A);
	A->other = B;
	test_ep_expect(A, CONTEXT(1), 0);
	test_ep_expect_nothing(A);
	MUST(peek_or_claim(B, 0, NULL, NULL, 0));
	MUST(peek_or_claim(B, 0, NULL, NULL, 0));
	test_ep_expect(A, CONTEXT(2), 0);
}

/* Wherever a progress call stops, the receiver has the message and then closes with no other. */
TEST_F(message, a_delivery_is_confirmed_by_a_receiver_that_closes_at_once)
{
	/* The default asks for a rate of messages, which a busy machine may not allow. */
	SYS(setenv("MEMTUG_FAST_BOX_THRESHOLD", "1", 1));
	test_ep_open(A);
	for (int others = 56; others < 68; others++) {
		fi_addr_t peer;

		test_ep_open(B);
		CHECK_EQ(PEER, peer = test_ep_insert(A, B->name));
		test_ep_insert(B, A->name);
		A->other = B;
		/* Enough to earn a fast box, which has room for the rest. */
		for (int i = 0; i < 32; i++) {
			send_with(A, NULL, 0, CONTEXT(2), 0);
			test_ep_expect(A, CONTEXT(2), 0);
		}
		test_ep_drain(A);
		MUST(peek_or_claim(B, 0, NULL, CONTEXT(1), 0));
		for (int i = 0; i < others; i++)
			MUST(fi_inject(A->ep, "", 0, PEER));
		send_with(A, NULL, 0, CONTEXT(2), FI_DELIVERY_COMPLETE);
		test_ep_expect(B, CONTEXT(1), 0);
		test_ep_close(B);
		test_ep_expect(A, CONTEXT(2), 0);
		MUST(fi_av_remove(A->av, &peer, 1, 0));
	}
}

TEST_F(message, a_transmission_ends_at_once_on_one_node)
{
	test_ep_pair(A, B);
	A->other = NULL;
	send_with(A, NULL, 0, CONTEXT(1), FI_TRANSMIT_COMPLETE);
	test_ep_expect(A, CONTEXT(1), 0);
}

TEST_F(message, a_transmission_to_another_node_ends_when_it_has_arrived)
{
	SYS(setenv("MEMTUG_NODE", "alone", 1));
	SYS(setenv("MEMTUG_CONDUITS", "provider=tcp,interface=127.*", 1));
	SYS(setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 1));
	test_ep_pair(A, B);
	send_with(A, NULL, 0, CONTEXT(1), 0);
	test_ep_expect(A, CONTEXT(1), 0);
	A->other = NULL;
	send_with(A, NULL, 0, CONTEXT(2), FI_TRANSMIT_COMPLETE);
	test_ep_expect_nothing(A);
	A->other = B;
	test_ep_expect(A, CONTEXT(2), 0);
}

TEST_F(message, peeks_find_claim_and_discard)
{
	struct fi_context first, second;
	char text[8];

	test_ep_pair(A, B);
	MUST(fi_tinject(A->ep, "one", 4, PEER, 5));
	MUST(fi_tinject(A->ep, "two", 4, PEER, 5));
	MUST(fi_tinject(A->ep, "three", 6, PEER, 5));
	test_ep_drain(B);
	MUST(peek_or_claim(B, 6, NULL, CONTEXT(1), FI_PEEK));
	test_ep_expect(B, CONTEXT(1), FI_ENOMSG);
	MUST(peek_or_claim(B, 5, NULL, CONTEXT(2), FI_PEEK | FI_DISCARD));
	EXPECT_EQ(4, test_ep_expect(B, CONTEXT(2), 0).len);
	MUST(peek_or_claim(B, 5, NULL, &first, FI_PEEK | FI_CLAIM));
	MUST(peek_or_claim(B, 5, NULL, &second, FI_PEEK | FI_CLAIM));
	test_ep_expect(B, &first, 0);
	EXPECT_EQ(6, test_ep_expect(B, &second, 0).len);
	MUST(peek_or_claim(B, 5, NULL, &second, FI_CLAIM | FI_DISCARD));
	EXPECT_EQ(5, test_ep_expect(B, &second, 0).tag);
	MUST(peek_or_claim(B, 5, text, &first, FI_CLAIM));
	test_ep_expect(B, &first, 0);
	EXPECT_STREQ("two", text);
	EXPECT_EQ(-FI_EINVAL, peek_or_claim(B, 5, text, &first, FI_CLAIM));
	EXPECT_EQ(-FI_EBADFLAGS, peek_or_claim(B, 5, NULL, &first, FI_DISCARD));
	MUST(peek_or_claim(B, 5, NULL, CONTEXT(3), FI_PEEK));
	test_ep_expect(B, CONTEXT(3), FI_ENOMSG);
}

TEST_F(message, injection_gets_eagain_from_a_full_ring_but_not_from_missing_receives)
{
	enum {
		COUNT = 500
	};
	uint64_t data[4096 / sizeof(uint64_t) + 1] = { 0 }, pushed_back = 0;

	setenv("MEMTUG_UNEXPECTED_LIMIT", "64K", 1);
	test_ep_pair(A, B);
	EXPECT_EQ(-FI_EMSGSIZE, fi_inject(A->ep, data, 4097, PEER));
	while (*data < COUNT) {
		ssize_t err = fi_inject(A->ep, data, 4096, PEER);

		ASSERT_TRUE(!err || (err == -FI_EAGAIN && ++pushed_back < 10 * COUNT));
		*data += !err;
		if (err)
			test_ep_drain(B);
	}
	EXPECT_NE(0, pushed_back);
	for (uint64_t i = 0; i < COUNT; i++) {
		MUST(fi_recv(B->ep, data, sizeof(data), NULL, PEER, NULL));
		test_ep_expect(B, NULL, 0);
		ASSERT_EQ(i, *data);
	}
	test_ep_expect_nothing(A);
	EXPECT_EQ(COUNT, fi_cntr_read(A->sent));
}

TEST_F(message, a_queue_outgrows_its_size_in_order)
{
	test_ep_pair(A, B);
	for (uintptr_t i = 0; i < 3000; i++) {
		MUST(fi_recv(B->ep, NULL, 0, NULL, ANY, CONTEXT(i)));
		MUST(fi_send(A->ep, NULL, 0, NULL, PEER, NULL));
	}
	while (fi_cntr_read(B->received) < 3000)
		fi_cntr_read(A->sent);
	for (uintptr_t i = 0; i < 3000; i++)
		test_ep_expect(B, CONTEXT(i), 0);
}

/* Opens @tep in a child, which serves it until killed, and copies its name. */
static pid_t serve_in_child(struct test_ep *tep)
{
	int ends[2];
	pid_t child;

	SYS(pipe(ends));
	child = (pid_t)SYS(fork());
	if (!child) {
		SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
		test_ep_open(tep);
		SYS(write(ends[1], tep->name, sizeof(tep->name)));
		for (;;)
			test_ep_drain(tep);
	}
	close(ends[1]);
	CHECK_EQ(sizeof(tep->name), read(ends[0], tep->name, sizeof(tep->name)));
	close(ends[0]);
	return child;
}

TEST_F(message, a_peer_that_dies_fails_what_involves_it)
{
	pid_t child = serve_in_child(B);

	test_ep_open(A);
	CHECK_EQ(PEER, test_ep_insert(A, B->name));
	send_with(A, NULL, 0, CONTEXT(1), FI_DELIVERY_COMPLETE);
	test_ep_expect(A, CONTEXT(1), 0);
	SYS(kill(child, SIGSTOP));
	SYS(waitpid(child, NULL, WUNTRACED));
	MUST(fi_recv(A->ep, NULL, 0, NULL, ANY, CONTEXT(2)));
	MUST(fi_recv(A->ep, NULL, 0, NULL, PEER, CONTEXT(3)));
	send_with(A, NULL, 0, CONTEXT(3), FI_DELIVERY_COMPLETE);
	MUST(fi_read(A->ep, self, 1, NULL, PEER, 0, 0, CONTEXT(3)));
	SYS(kill(child, SIGKILL));
	SYS(waitpid(child, NULL, 0));
	for (int i = 0; i < 3; i++)
		test_ep_expect(A, CONTEXT(3), FI_ECONNRESET);
	test_ep_expect_nothing(A);
	EXPECT_EQ(-FI_ECONNRESET, fi_inject(A->ep, "", 1, PEER));
	MUST(fi_av_remove(A->av, &(fi_addr_t){ PEER }, 1, 0));
}

static void post_buffer(struct test_ep *tep, char *buffer, size_t length, void *context)
{
	struct fi_msg msg = {
		&(struct iovec){ buffer, length }, NULL, 1, FI_ADDR_UNSPEC, context, 0
	};

	MUST(fi_recvmsg(tep->ep, &msg, FI_MULTI_RECV));
}

TEST_F(message, a_multi_receive_buffer_fills_before_any_later_receive)
{
	static const char *const texts[] = { "abc", "de", "fgh", "ij", "klmnopqrstu" };
	char first[10] = "", single[4] = "", second[10] = "", spare[10];
	struct fi_cq_err_entry entry;

	test_ep_pair(A, B);
	MUST(fi_setopt(&B->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &(size_t){ 3 },
		       sizeof(size_t)));
	MUST(fi_inject(A->ep, texts[0], 3, PEER));
	test_ep_drain(B);
	post_buffer(B, first, 9, CONTEXT(1));
	MUST(fi_recv(B->ep, single, 3, NULL, FI_ADDR_UNSPEC, CONTEXT(2)));
	post_buffer(B, second, 9, CONTEXT(3));
	for (size_t i = 1; i < ARRAY_SIZE(texts); i++)
		MUST(fi_inject(A->ep, texts[i], strlen(texts[i]), PEER));
	for (size_t i = 0, at = 0; i < 3; at += strlen(texts[i++])) {
		entry = test_ep_expect(B, CONTEXT(1), 0);
		EXPECT_TRUE(entry.buf == first + at && entry.len == strlen(texts[i]));
		EXPECT_EQ(FI_MSG | FI_RECV | (i == 2 ? FI_MULTI_RECV : 0), entry.flags);
	}
	test_ep_expect(B, CONTEXT(2), 0);
	EXPECT_TRUE(test_ep_expect(B, CONTEXT(3), FI_ETRUNC).flags & FI_MULTI_RECV);
	EXPECT_TRUE(!strcmp(first, "abcdefgh") && !strcmp(single, "ij"));
	EXPECT_STREQ("klmnopqrs", second);

	post_buffer(B, first, 9, CONTEXT(4));
	post_buffer(B, second, 9, CONTEXT(5));
	post_buffer(B, spare, 9, CONTEXT(6));
	MUST(fi_recv(B->ep, single, 3, NULL, FI_ADDR_UNSPEC, CONTEXT(7)));
	MUST(fi_cancel(&B->ep->fid, CONTEXT(5)));
	EXPECT_TRUE(test_ep_expect(B, CONTEXT(5), FI_ECANCELED).flags & FI_MULTI_RECV);
	MUST(fi_cancel(&B->ep->fid, CONTEXT(4)));
	EXPECT_TRUE(test_ep_expect(B, CONTEXT(4), FI_ECANCELED).flags & FI_MULTI_RECV);
	MUST(fi_inject(A->ep, "z", 1, PEER));
	EXPECT_TRUE(test_ep_expect(B, CONTEXT(6), 0).buf == spare);
}

TEST_HARNESS_MAIN
