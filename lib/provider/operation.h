/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An operation: one call of the program's, from its start until its entry has been read.
 *
 * It is made of parts, such as a put and the notice that follows, and ends with the last of them.
 */
#ifndef PROVIDER_OPERATION_H
#define PROVIDER_OPERATION_H

#include "endpoint.h"

struct operation;

/* What RMA and atomics keep, since they may have to wait for a key or start again. */
struct access {
	int (*start)(struct operation *operation, struct memtug_remote *remote);
	struct contact *contact;
	uint64_t key;
	uint64_t offset;
	uint64_t length;
	uint64_t data;
	bool asked; /* the owner gave the key for this very operation */
	uint8_t update; /* an enum memtug_atomic_op */
	uint8_t width;
	uint8_t count;
	struct iovec iov[IOV_LIMIT];
};

/* A send uses its first two cache lines, and a receive three. */
struct operation {
	/* Among the receives, a contact's askers or a queue's entries. */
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
		};
		struct access access;
		struct operation *next_spare;
	};
};

static inline void operation_free(struct domain *domain, struct operation *operation)
{
	operation->next_spare = domain->spare;
	domain->spare = operation;
}

/* It starts with one part, which is the caller's. @kind is the flags of its entry. */
static inline struct operation *operation_new(struct endpoint *endpoint, enum transfer transfer,
					      uint64_t kind, void *context, uint64_t flags)
{
	struct operation *operation = endpoint->domain->spare;

	if (likely(operation))
		endpoint->domain->spare = operation->next_spare;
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
static inline void operation_report(struct operation *operation, const struct side *side)
{
	counter_count(operation->endpoint->counters[operation->transfer], operation->status);
	operation_post(operation, side->cq);
}

/* Gives it @size bytes of its own, which last until it ends. */
void *operation_hold(struct operation *operation, size_t size);

/* Frees one that could not start, and returns @err. */
int operation_abandon(struct operation *operation, int err);

/* A memtug_done_fn: ends one part of an operation on the transmitting side. */
void operation_end_part(int status, void *arg);

#define ONE_IOV(buffer, length) (&(struct iovec){ (void *)(buffer), length })

/* The bytes of several buffers, or -FI_EINVAL or -FI_EMSGSIZE. */
ssize_t iov_length(const struct iovec *iov, size_t count);

/* Returns the end of what it wrote. */
char *iov_gather(char *to, const struct iovec *iov, size_t count);

void operations_free_spare(struct domain *domain);

#endif
