// SPDX-License-Identifier: BSD-2-Clause
/* The parts of an operation's life that are off the path of a short message. */
#include <limits.h>

#include "operation.h"

void *operation_alloc_copy(struct operation *operation, size_t size)
{
	operation->copy = malloc(size ?: 1);
	if (operation->copy && operation->flags & FI_INJECT)
		operation->endpoint->injected++;
	return operation->copy;
}

static void drop_copy(struct operation *operation)
{
	if (!operation->copy)
		return;
	if (operation->flags & FI_INJECT)
		operation->endpoint->injected--;
	free(operation->copy);
}

int operation_abort(struct operation *operation, int err)
{
	drop_copy(operation);
	operation_free(operation->endpoint->domain, operation);
	return err;
}

void operation_end_part(int status, void *arg)
{
	struct operation *operation = arg;
	struct endpoint *endpoint = operation->endpoint;

	operation->status = operation->status ?: status;
	if (--operation->parts)
		return;
	if (endpoint->closing) {
		operation_abort(operation, 0);
		return;
	}
	drop_copy(operation);
	operation_report(operation, &endpoint->tx);
}

ssize_t iov_length(const struct iovec *iov, size_t count)
{
	size_t length = 0;

	if (count > IOV_LIMIT || (count && !iov))
		return -FI_EINVAL;
	for (size_t i = 0; i < count; i++) {
		if (iov[i].iov_len > SSIZE_MAX - length)
			return -FI_EMSGSIZE;
		if (iov[i].iov_len && !iov[i].iov_base)
			return -FI_EINVAL;
		length += iov[i].iov_len;
	}
	return (ssize_t)length;
}

char *iov_gather(char *to, const struct iovec *iov, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (iov[i].iov_len)
			to = mempcpy(to, iov[i].iov_base, iov[i].iov_len);
	return to;
}

void operation_pool_destroy(struct domain *domain)
{
	while (domain->free_operations) {
		struct operation *operation = domain->free_operations;

		domain->free_operations = operation->next_free;
		free(operation);
	}
}
