/* SPDX-License-Identifier: GPL-2.0 */
/* A party: one endpoint with a fabric, a domain and queues of its own, opened through libfabric. */
#ifndef SELFTESTS_PARTY_H
#define SELFTESTS_PARTY_H

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <string.h>

#include "check.h"

#define ALL_CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE)
#define READ_WRITE (FI_REMOTE_READ | FI_REMOTE_WRITE)

/* Where party_pair() puts the other party. */
#define PEER 0

#define CONTEXT(number) ((void *)(number))

struct party {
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
	struct party *other; /* makes progress while this one waits */
};

/* Hints that name the provider of this build tree, and nothing else. */
struct fi_info *hints_new(void);

void party_open(struct party *party);
void party_close(struct party *party);
fi_addr_t party_insert(struct party *party, const char *name);
void party_pair(struct party *a, struct party *b);

/* Drives both parties for long enough to deliver what has been sent. */
void party_settle(struct party *party);

/* Waits for the next entry, which must have @context and the positive @err. Sets *@source. */
struct fi_cq_err_entry party_expect_from(struct party *party, void *context, int err,
					 fi_addr_t *source);
struct fi_cq_err_entry party_expect(struct party *party, void *context, int err);
void party_expect_nothing(struct party *party);

struct fid_mr *party_register(struct party *party, void *memory, size_t length, uint64_t access,
			      uint64_t key);

#endif
