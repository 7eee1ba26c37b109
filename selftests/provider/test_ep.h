/* SPDX-License-Identifier: GPL-2.0 */
/* An endpoint with a fabric, a domain and queues of its own, opened through libfabric. */
#ifndef SELFTESTS_TEST_EP_H
#define SELFTESTS_TEST_EP_H

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <string.h>

#include "check.h"

#define ALL_CAPS \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE | FI_MULTI_RECV)
#define READ_WRITE (FI_REMOTE_READ | FI_REMOTE_WRITE)

/* Where test_ep_pair() puts the other endpoint. */
#define PEER 0

#define CONTEXT(number) ((void *)(number))

struct test_ep {
	/* Set these before opening. */
	enum fi_threading threading; /* by default FI_THREAD_DOMAIN, so nobody else drives it */
	enum fi_wait_obj wait;
	uint64_t cq_flags;

	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_cntr *sent; /* sends, reads and writes */
	struct fid_cntr *received;
	struct fid_ep *ep;
	char name[FI_NAME_MAX];
	struct test_ep *other; /* makes progress while this one waits */
};

/* Hints that name the provider of this build tree, and nothing else. */
struct fi_info *hints_new(void);

void test_ep_open(struct test_ep *tep);
void test_ep_close(struct test_ep *tep);
fi_addr_t test_ep_insert(struct test_ep *tep, const char *name);
void test_ep_pair(struct test_ep *a, struct test_ep *b);

/* Drives both endpoints for long enough to deliver what has been sent. */
void test_ep_drain(struct test_ep *tep);

/* Waits for the next entry, which must have @context and the positive @err. Sets *@source. */
struct fi_cq_err_entry test_ep_expect_from(struct test_ep *tep, void *context, int err,
					   fi_addr_t *source);
struct fi_cq_err_entry test_ep_expect(struct test_ep *tep, void *context, int err);
void test_ep_expect_nothing(struct test_ep *tep);

struct fid_mr *test_ep_register(struct test_ep *tep, void *memory, size_t length, uint64_t access,
				uint64_t key);

#endif
