// SPDX-License-Identifier: GPL-2.0
/* RMA and keys. A accesses B's memory. */
#include "harness.h"

#define KEY 0x1234567890

PAIR_FIXTURE(rma);

static void write_text(struct test_ep *tep, const char *text, uint64_t offset, uint64_t key,
		       int err)
{
	MUST(fi_write(tep->ep, text, strlen(text), NULL, PEER, offset, key, CONTEXT(1)));
	CHECK_EQ(FI_RMA | FI_WRITE, test_ep_expect(tep, CONTEXT(1), err).flags);
}

static void move_vectors(struct test_ep *a, struct test_ep *b)
{
	struct iovec out[] = { { (char *)"ab", 2 }, { (char *)"cde", 3 } };
	char memory[] = "........", head[4] = "", tail[4] = "";
	struct iovec in[] = { { head, 3 }, { tail, 3 } };
	struct fid_mr *mr;

	test_ep_pair(a, b);
	mr = test_ep_register(b, memory, 8, READ_WRITE, KEY);
	MUST(fi_writev(a->ep, out, NULL, 2, PEER, 2, KEY, CONTEXT(1)));
	test_ep_expect(a, CONTEXT(1), 0);
	CHECK(!strcmp(memory, "..abcde."));
	MUST(fi_readv(a->ep, in, NULL, 2, PEER, 1, KEY, CONTEXT(2)));
	CHECK_EQ(FI_RMA | FI_READ, test_ep_expect(a, CONTEXT(2), 0).flags);
	CHECK(!strcmp(head, ".ab") && !strcmp(tail, "cde"));
	CHECK_EQ(2, fi_cntr_read(a->sent));
	MUST(fi_close(&mr->fid));
}

TEST_F(rma, vectors_move_by_the_best_path)
{
	move_vectors(A, B);
}

TEST_F(rma, vectors_move_by_the_copy_path)
{
	setenv("MEMTUG_PATHS", "copy", 1);
	move_vectors(A, B);
}

TEST_F(rma, an_injected_write_keeps_its_data_while_it_waits_for_the_key)
{
	char memory[8] = "", text[] = "hello";
	struct fi_cq_err_entry entry;
	fi_addr_t source;
	struct fid_mr *mr;

	test_ep_pair(A, B);
	mr = test_ep_register(B, memory, sizeof(memory), FI_REMOTE_WRITE, KEY);
	MUST(fi_inject_writedata(A->ep, text, 5, 77, PEER, 0, KEY));
	memset(text, 'x', 5);
	EXPECT_EQ(-FI_EAGAIN, fi_send(A->ep, NULL, 0, NULL, PEER, NULL));
	entry = test_ep_expect_from(B, NULL, 0, &source);
	EXPECT_EQ(FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, entry.flags);
	EXPECT_TRUE(entry.data == 77 && entry.len == 5 && source == PEER);
	EXPECT_STREQ("hello", memory);
	test_ep_expect_nothing(A);
	EXPECT_EQ(0, fi_send(A->ep, NULL, 0, NULL, PEER, NULL));
	MUST(fi_close(&mr->fid));
}

TEST_F(rma, closing_finishes_an_injected_write_within_the_domain)
{
	char memory[4] = "old";
	struct fid_mr *mr;
	struct fid_ep *ep;

	test_ep_open(A);
	mr = test_ep_register(A, memory, sizeof(memory), READ_WRITE, 1);
	MUST(fi_endpoint(A->domain, A->info, &ep, NULL));
	MUST(fi_ep_bind(ep, &A->av->fid, 0));
	MUST(fi_ep_bind(ep, &A->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(ep));
	MUST(fi_inject_write(ep, "new", 4, test_ep_insert(A, A->name), 0, 1));
	MUST(fi_close(&ep->fid));
	EXPECT_STREQ("new", memory);
	MUST(fi_close(&mr->fid));
}

TEST_F(rma, bounds_rights_and_keys_are_enforced)
{
	char memory[] = "........";
	struct fid_mr *mr, *twin;

	test_ep_pair(A, B);
	mr = test_ep_register(B, memory, 4, FI_REMOTE_WRITE, KEY);
	EXPECT_EQ(-FI_ENOKEY, fi_mr_reg(B->domain, memory, 8, READ_WRITE, 0, KEY, 0, &twin, NULL));
	write_text(A, "ab", 0, KEY + 1, FI_EKEYREJECTED);
	write_text(A, "ab", 3, KEY, FI_EACCES);
	write_text(A, "ab", UINT64_MAX, KEY, FI_EACCES);
	MUST(fi_read(A->ep, memory + 4, 1, NULL, PEER, 0, KEY, CONTEXT(2)));
	test_ep_expect(A, CONTEXT(2), FI_EACCES);
	MUST(fi_writedata(A->ep, "ab", 2, NULL, 1, PEER, 3, KEY, CONTEXT(3)));
	test_ep_expect(A, CONTEXT(3), FI_EACCES);
	test_ep_expect_nothing(B);
	write_text(A, "ab", 2, KEY, 0);
	MUST(fi_close(&mr->fid));
	write_text(A, "cd", 0, KEY, FI_EKEYREJECTED);
	EXPECT_STREQ("..ab....", memory);
	EXPECT_EQ(6, fi_cntr_readerr(A->sent));
}

static void reuse_a_key(struct test_ep *a, struct test_ep *b)
{
	char memory[3][8] = { "....", "....", "......" };

	test_ep_pair(a, b);
	for (int i = 0; i < 3; i++) {
		size_t length = strlen(memory[i]);
		struct fid_mr *mr = test_ep_register(b, memory[i], length, READ_WRITE, KEY);

		write_text(a, (const char *[]){ "ab", "cd", "ef" }[i], length - 2, KEY, 0);
		MUST(fi_close(&mr->fid));
	}
	CHECK(!strcmp(memory[0], "..ab") && !strcmp(memory[1], "..cd"));
	CHECK(!strcmp(memory[2], "....ef"));
}

TEST_F(rma, a_key_that_is_used_again_reaches_the_new_memory)
{
	reuse_a_key(A, B);
}

TEST_F(rma, a_key_that_is_used_again_reaches_the_new_memory_by_the_copy_path)
{
	setenv("MEMTUG_PATHS", "copy", 1);
	reuse_a_key(A, B);
}

TEST_F(rma, more_keys_work_than_are_cached)
{
	enum {
		COUNT = 300
	};
	char memory[2 * COUNT + 1] = "";
	struct fid_mr *mrs[COUNT];

	test_ep_pair(A, B);
	for (int i = 0; i < COUNT; i++)
		mrs[i] = test_ep_register(B, memory + 2 * i, 2, READ_WRITE, i);
	for (int i = 0; i < 2 * COUNT; i++)
		write_text(A, "x", i / COUNT, i % COUNT, 0);
	EXPECT_EQ(2 * COUNT, strspn(memory, "x"));
	for (int i = 0; i < COUNT; i++)
		MUST(fi_close(&mrs[i]->fid));
}

/* B is never polled, but its domain is thread-safe. */
TEST_F(rma, an_idle_poll_serves_the_other_domains_of_the_process)
{
	char memory[4] = "";
	struct fid_mr *mr;

	B->threading = FI_THREAD_SAFE;
	test_ep_pair(A, B);
	A->other = NULL;
	mr = test_ep_register(B, memory, sizeof(memory), READ_WRITE, KEY);
	write_text(A, "ab", 0, KEY, 0);
	EXPECT_STREQ("ab", memory);
	MUST(fi_close(&mr->fid));
}

TEST_F(rma, closing_drops_operations_that_wait_for_a_key)
{
	test_ep_pair(A, B);
	MUST(fi_write(A->ep, "ab", 2, NULL, PEER, 0, KEY, NULL));
	MUST(fi_close(&A->ep->fid));
	EXPECT_EQ(-FI_EAGAIN, fi_cq_read(A->cq, NULL, 0));
	MUST(fi_endpoint(A->domain, A->info, &A->ep, NULL));
}

TEST_HARNESS_MAIN
