// SPDX-License-Identifier: GPL-2.0
/* What the provider supports and refuses, and the objects that carry no data. */
#include <memtug.h>
#include <rdma/fi_collective.h>

#include "harness.h"

PAIR_FIXTURE(setup);

static int try_hints(struct fi_info *hints, uint64_t *caps)
{
	struct fi_info *info = NULL;
	int err = fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info);

	if (!err && caps)
		*caps = info->caps;
	fi_freeinfo(info);
	fi_freeinfo(hints);
	return err;
}

#define EXPECT_REFUSED(member, value)                           \
	do {                                                    \
		struct fi_info *hints = hints_new();            \
		hints->member = value;                          \
		EXPECT_EQ(-FI_ENODATA, try_hints(hints, NULL)); \
	} while (0)

TEST(hints_for_what_does_not_work_find_nothing)
{
	EXPECT_EQ(0, try_hints(hints_new(), NULL));
	EXPECT_REFUSED(caps, FI_TAGGED | FI_HMEM);
	EXPECT_REFUSED(caps, FI_MSG | FI_FENCE);
	EXPECT_REFUSED(caps, FI_RMA); /* without FI_MR_ALLOCATED */
	EXPECT_REFUSED(addr_format, FI_SOCKADDR_IN);
	EXPECT_REFUSED(ep_attr->type, FI_EP_MSG);
	EXPECT_REFUSED(ep_attr->tx_ctx_cnt, 2);
	EXPECT_REFUSED(domain_attr->data_progress, FI_PROGRESS_AUTO);
	EXPECT_REFUSED(domain_attr->cq_data_size, 9);
	EXPECT_REFUSED(tx_attr->msg_order, FI_ORDER_WAW);
	EXPECT_REFUSED(tx_attr->inject_size, 4097);
	EXPECT_REFUSED(rx_attr->iov_limit, 5);
}

TEST(only_the_kinds_of_transfer_that_were_asked_for_are_granted)
{
	struct fi_info *hints = hints_new();
	uint64_t caps = 0;

	hints->caps = FI_TAGGED;
	ASSERT_EQ(0, try_hints(hints, &caps));
	EXPECT_EQ(FI_TAGGED | FI_SEND | FI_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM, caps);
}

TEST_F(setup, the_source_address_is_a_blank_name_and_no_other_can_be_asked_for)
{
	static const char blank[FI_NAME_MAX];
	struct fi_info *hints;

	test_ep_open(A);
	ASSERT_EQ(sizeof(blank), A->info->src_addrlen);
	EXPECT_EQ(0, memcmp(blank, A->info->src_addr, sizeof(blank)));
	EXPECT_EQ(0, try_hints(fi_dupinfo(A->info), NULL));
	hints = fi_dupinfo(A->info);
	memcpy(hints->src_addr, A->name, sizeof(A->name));
	EXPECT_EQ(-FI_ENODATA, try_hints(hints, NULL));
}

TEST_F(setup, a_conduit_never_takes_this_provider)
{
	struct memtug_transport_info info = { .size = sizeof(info) };
	struct memtug_endpoint *endpoint;
	unsigned int count = 0;

	ASSERT_EQ(0, try_hints(hints_new(), NULL));
	MUST(memtug_endpoint_open(NULL, &endpoint));
	for (; !memtug_endpoint_transport(endpoint, count, &info); count++)
		EXPECT_EQ(NULL, strstr(info.provider, "memtug"));
	EXPECT_LT(0, count);
	MUST(memtug_endpoint_close(endpoint));
}

TEST_F(setup, hints_can_name_an_open_domain_that_is_safe_enough)
{
	struct fi_info *hints = hints_new(), *info;

	test_ep_open(A);
	hints->domain_attr->domain = A->domain;
	MUST(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info));
	EXPECT_TRUE(info->domain_attr->domain == A->domain &&
		    info->fabric_attr->fabric == A->fabric);
	EXPECT_EQ(FI_THREAD_DOMAIN, info->domain_attr->threading);
	fi_freeinfo(info);
	hints->domain_attr->threading = FI_THREAD_SAFE;
	EXPECT_EQ(-FI_ENODATA, try_hints(hints, NULL));
}

TEST_F(setup, what_is_not_supported_returns_enosys)
{
	struct fi_av_attr named = { .name = "shared" };
	struct fid_pep *passive;
	struct fid_ep *ep;
	struct fid_av *av;
	struct fid_cq *cq;
	fi_addr_t address;

	test_ep_open(A);
	EXPECT_EQ(-FI_ENOSYS, fi_passive_ep(A->fabric, A->info, &passive, NULL));
	EXPECT_EQ(-FI_ENOSYS, fi_scalable_ep(A->domain, A->info, &ep, NULL));
	EXPECT_EQ(-FI_ENOSYS, fi_srx_context(A->domain, A->info->rx_attr, &ep, NULL));
	EXPECT_EQ(-FI_ENOSYS, fi_ep_alias(A->ep, &ep, FI_TRANSMIT));
	EXPECT_EQ(-FI_ENOSYS, fi_connect(A->ep, A->name, NULL, 0));
	EXPECT_EQ(-FI_ENOSYS, fi_barrier(A->ep, 0, NULL));
	EXPECT_EQ(-FI_ENOSYS, fi_av_open(A->domain, &named, &av, NULL));
	EXPECT_EQ(-FI_ENOSYS, fi_av_insertsvc(A->av, "127.0.0.1", "1", &address, 0, NULL));
	EXPECT_EQ(-FI_ENOSYS, fi_cq_open(A->domain, &(struct fi_cq_attr){ .wait_obj = FI_WAIT_SET },
					 &cq, NULL));
	EXPECT_EQ(-FI_ENOSYS, fi_cq_sread(A->cq, NULL, 0, NULL, 0));
}

TEST_F(setup, an_object_in_use_does_not_close)
{
	test_ep_open(A);
	EXPECT_EQ(-FI_EBUSY, fi_close(&A->fabric->fid));
	EXPECT_EQ(-FI_EBUSY, fi_close(&A->domain->fid));
	EXPECT_EQ(-FI_EBUSY, fi_close(&A->av->fid));
	EXPECT_EQ(-FI_EBUSY, fi_close(&A->cq->fid));
	EXPECT_EQ(-FI_EBUSY, fi_close(&A->sent->fid));
}

TEST_F(setup, an_endpoint_works_only_once_it_is_bound_and_enabled)
{
	struct fid_ep *ep;

	test_ep_pair(A, B);
	MUST(fi_endpoint(A->domain, A->info, &ep, NULL));
	EXPECT_EQ(-FI_ENOAV, fi_enable(ep));
	EXPECT_EQ(-FI_EDOMAIN, fi_ep_bind(ep, &B->av->fid, 0));
	MUST(fi_ep_bind(ep, &A->av->fid, 0));
	EXPECT_EQ(-FI_ENOCQ, fi_enable(ep));
	MUST(fi_ep_bind(ep, &A->cq->fid, FI_TRANSMIT | FI_RECV));
	EXPECT_EQ(-FI_EOPBADSTATE, fi_send(ep, "", 1, NULL, PEER, NULL));
	EXPECT_EQ(-FI_EOPBADSTATE, fi_recv(ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	MUST(fi_enable(ep));
	MUST(fi_send(ep, "", 1, NULL, PEER, CONTEXT(1)));
	test_ep_expect(A, CONTEXT(1), 0);
	MUST(fi_close(&ep->fid));
}

TEST_F(setup, a_damaged_name_is_refused_and_a_removed_one_makes_room)
{
	char names[2][FI_NAME_MAX], seen[FI_NAME_MAX];
	size_t size = sizeof(seen);
	fi_addr_t addresses[2];
	int errors[2];

	test_ep_pair(A, B);
	memset(names[0], 'x', FI_NAME_MAX);
	memcpy(names[1], A->name, FI_NAME_MAX);
	EXPECT_EQ(1, fi_av_insert(A->av, names, 2, addresses, FI_SYNC_ERR, errors));
	EXPECT_TRUE(addresses[0] == FI_ADDR_NOTAVAIL && errors[0] == FI_EINVAL);
	EXPECT_TRUE(addresses[1] == 1 && !errors[1]);
	MUST(fi_av_lookup(A->av, 1, seen, &size));
	EXPECT_EQ(0, memcmp(seen, A->name, size));

	MUST(fi_av_remove(A->av, &(fi_addr_t){ PEER }, 1, 0));
	EXPECT_EQ(-FI_EINVAL, fi_av_lookup(A->av, PEER, seen, &size));
	EXPECT_EQ(-FI_EINVAL, fi_inject(A->ep, "", 1, PEER));
	EXPECT_EQ(-FI_EINVAL, fi_inject(A->ep, "", 1, FI_ADDR_UNSPEC));
	EXPECT_EQ(PEER, test_ep_insert(A, B->name));
	EXPECT_EQ(0, fi_inject(A->ep, "", 1, PEER));
}

TEST_F(setup, an_event_queue_gives_back_what_was_written)
{
	struct fi_eq_attr attr = { .flags = FI_WRITE, .wait_obj = FI_WAIT_FD };
	struct fid_eq *eq;
	uint32_t event;
	char text[8];

	test_ep_open(A);
	MUST(fi_eq_open(A->fabric, &attr, &eq, NULL));
	EXPECT_EQ(-FI_EAGAIN, fi_eq_sread(eq, &event, text, sizeof(text), 1, 0));
	EXPECT_EQ(6, fi_eq_write(eq, 7, "hello", 6, 0));
	EXPECT_EQ(-FI_EAGAIN, fi_trywait(A->fabric, &(struct fid *){ &eq->fid }, 1));
	EXPECT_EQ(-FI_ETOOSMALL, fi_eq_read(eq, &event, text, 5, 0));
	EXPECT_EQ(6, fi_eq_read(eq, &event, text, sizeof(text), FI_PEEK));
	EXPECT_EQ(6, fi_eq_sread(eq, &event, text, sizeof(text), -1, 0));
	EXPECT_TRUE(event == 7 && !strcmp(text, "hello"));
	EXPECT_EQ(0, fi_trywait(A->fabric, &(struct fid *){ &eq->fid }, 1));
	MUST(fi_close(&eq->fid));
}

TEST_HARNESS_MAIN
