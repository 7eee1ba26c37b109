/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An operation: one call of the program's, from its start until its completion entry has been read.
 *
 * It is made of parts, such as a put and the message that carries its remote CQ data, and completes
 * with the last of them.
 */
#ifndef PROVIDER_OPERATION_H
#define PROVIDER_OPERATION_H

#include "endpoint.h"

/* What RMA keeps, since it may have to wait for a key or start again. Atomics use part of it. */
struct rma_op {
	struct conn *conn;
	uint64_t key;
	uint64_t offset;
	uint64_t length;
	uint64_t data;
	bool rkey_is_fresh; /* the rkey was requested for this very operation */
	uint8_t count;
	struct iovec iov[IOV_LIMIT];
};

/* A send uses its first two cache lines, and a receive three. */
struct operation {
	/* In the endpoint's receives, a connection's awaiting_reply or a queue's entries. */
	_Alignas(64) TAILQ_ENTRY(operation) link;
	struct fi_cq_tagged_entry entry; /* the other formats are prefixes of it */
	fi_addr_t source;
	int status; /* the first error of any part */
	uint16_t parts;
	uint8_t transfer;

	struct endpoint *endpoint;
	uint64_t flags;
	void *copy; /* from malloc */
	union {
		struct {
			struct memtug_request *request;
			struct memtug_envelope envelope;
			struct iovec buffer; /* this and the next only with FI_MULTI_RECV */
			fi_addr_t wanted_source;
		};
		struct rma_op rma;
		struct operation *next_free;
	};
};

static inline void operation_free(struct domain *domain, struct operation *operation)
{
	operation->next_free = domain->free_operations;
	domain->free_operations = operation;
}

/* It starts with one part, which is the caller's. @kind is the flags of its entry. */
static inline struct operation *operation_new(struct endpoint *endpoint, enum transfer transfer,
					      uint64_t kind, void *context, uint64_t flags)
{
	struct operation *operation = endpoint->domain->free_operations;

	if (likely(operation))
		endpoint->domain->free_operations = operation->next_free;
	else
		operation = aligned_alloc(_Alignof(struct operation), sizeof(*operation));
	if (unlikely(!operation))
		return NULL;
	operation->entry = (struct fi_cq_tagged_entry){ .op_context = context, .flags = kind };
	operation->source = FI_ADDR_NOTAVAIL;
	operation->status = 0;
	operation->parts = 1;
	operation->transfer = transfer;
	operation->endpoint = endpoint;
	operation->flags = flags;
	operation->copy = NULL;
	return operation;
}

/* Puts it in @cq, or frees it if there is none or the program wants no entry. */
static inline void operation_post(struct operation *operation, struct cq *cq)
{
	if (likely(cq && (operation->flags & FI_COMPLETION || operation->status))) {
		TAILQ_INSERT_TAIL(&cq->entries, operation, link);
		waitable_changed(&cq->wait);
	} else {
		operation_free(operation->endpoint->domain, operation);
	}
}

/* Counts and posts an operation that holds no copy. */
static inline void operation_report(struct operation *operation, const struct ep_context *ctx)
{
	counter_count(operation->endpoint->counters[operation->transfer], operation->status);
	operation_post(operation, ctx->cq);
}

/* Gives it @size bytes of its own, which last until it ends. */
void *operation_alloc_copy(struct operation *operation, size_t size);

/* Frees one that could not start, and returns @err. */
int operation_abort(struct operation *operation, int err);

/* A memtug_done_fn: ends one part of an operation on the transmitting side. */
void operation_end_part(int status, void *arg);

#define ONE_IOV(buffer, length) (&(struct iovec){ (void *)(buffer), length })

/* The bytes of several buffers, or -FI_EINVAL or -FI_EMSGSIZE. */
ssize_t iov_length(const struct iovec *iov, size_t count);

/* Returns the end of what it wrote. */
char *iov_gather(char *to, const struct iovec *iov, size_t count);

void operation_pool_destroy(struct domain *domain);

#endif
