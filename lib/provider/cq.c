// SPDX-License-Identifier: BSD-2-Clause
/*
 * Completion queues, under the domain's lock. Errors keep their place among the other entries.
 *
 * A read makes progress even if it has entries to give: a program whose own operations all complete
 * at once would otherwise never serve its peers. The read after one that gave entries does not,
 * since programs read on until the queue is empty, and that would delay their reply to every
 * message.
 */
#include "operation.h"

static force_inline ssize_t cq_copy_entries(struct cq *cq, char *buffer, size_t count,
					    fi_addr_t *sources)
{
	struct operation *operation = TAILQ_FIRST(&cq->entries);
	size_t taken = 0;

	if (!operation)
		return -FI_EAGAIN;
	if (unlikely(operation->status))
		return -FI_EAVAIL;
	for (; taken < count && operation && !operation->status; taken++) {
		if (cq->entry_size == sizeof(operation->entry))
			memcpy(buffer, &operation->entry, sizeof(operation->entry));
		else
			memcpy(buffer, &operation->entry, cq->entry_size);
		buffer += cq->entry_size;
		if (sources)
			sources[taken] = operation->source;
		TAILQ_REMOVE(&cq->entries, operation, link);
		operation_free(cq->wait.domain, operation);
		operation = TAILQ_FIRST(&cq->entries);
	}
	return (ssize_t)taken;
}

static force_inline ssize_t cq_poll(struct cq *cq, void *buffer, size_t count, fi_addr_t *sources)
{
	struct domain *domain = cq->wait.domain;
	ssize_t taken;
	int work = 0;

	domain_lock(domain);
	if (!cq->skip_progress)
		work = domain_progress(domain);
	taken = cq_copy_entries(cq, buffer, count, sources);
	cq->skip_progress = !cq->skip_progress && taken > 0;
	waitable_end_poll(&cq->wait, taken < 0 && !work);
	return taken;
}

static ssize_t cq_read(struct fid_cq *fid, void *buffer, size_t count)
{
	return cq_poll((struct cq *)fid, buffer, count, NULL);
}

static ssize_t cq_readfrom(struct fid_cq *fid, void *buffer, size_t count, fi_addr_t *sources)
{
	return cq_poll((struct cq *)fid, buffer, count, sources);
}

static int fabric_error(const struct operation *operation)
{
	switch (operation->status) {
	case -EMSGSIZE:
		return FI_ETRUNC;
	case -ERANGE:
		return FI_EACCES;
	case -ESTALE:
		return FI_EKEYREJECTED;
	default:
		return -operation->status;
	}
}

/* Field by field, since the program's struct may be shorter or longer than the headers'. */
static void fill_error_entry(const struct operation *operation, struct fi_cq_err_entry *error)
{
	memcpy(error, &operation->entry, sizeof(operation->entry));
	error->err = fabric_error(operation);
	error->prov_errno = -operation->status;
	error->olen = 0;
	if (error->err == FI_ETRUNC && operation->transfer == TRANSFER_RECEIVE)
		error->olen = operation->envelope.length - operation->envelope.received;
	if (!error->err_data_size)
		error->err_data = NULL;
	error->err_data_size = 0;
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *error, uint64_t flags)
{
	struct cq *cq = (struct cq *)fid;
	struct operation *operation;

	domain_lock(cq->wait.domain);
	operation = TAILQ_FIRST(&cq->entries);
	while (operation && !operation->status)
		operation = TAILQ_NEXT(operation, link);
	if (operation) {
		fill_error_entry(operation, error);
		TAILQ_REMOVE(&cq->entries, operation, link);
		operation_free(cq->wait.domain, operation);
	}
	domain_unlock_no_rearm(cq->wait.domain);
	return operation ? 1 : -FI_EAGAIN;
}

static bool has_entries(const void *cq)
{
	return !TAILQ_EMPTY(&((const struct cq *)cq)->entries);
}

bool cq_is_ready(struct fid *fid)
{
	return has_entries(fid);
}

/* A threshold in @condition is a hint, and is not taken. */
static ssize_t cq_sreadfrom(struct fid_cq *fid, void *buffer, size_t count, fi_addr_t *sources,
			    const void *condition, int timeout_ms)
{
	struct cq *cq = (struct cq *)fid;
	ssize_t result;

	domain_lock(cq->wait.domain);
	result = waitable_wait(&cq->wait, timeout_ms, has_entries, cq);
	if (!result)
		result = cq_copy_entries(cq, buffer, count, sources);
	domain_unlock(cq->wait.domain);
	return result == -FI_ETIMEDOUT || result == -FI_EINTR ? -FI_EAGAIN : result;
}

static ssize_t cq_sread(struct fid_cq *fid, void *buffer, size_t count, const void *condition,
			int timeout_ms)
{
	return cq_sreadfrom(fid, buffer, count, NULL, condition, timeout_ms);
}

static int cq_signal(struct fid_cq *fid)
{
	return waitable_signal(&((struct cq *)fid)->wait);
}

static const char *cq_strerror(struct fid_cq *fid, int prov_errno, const void *data, char *buffer,
			       size_t size)
{
	return describe_error(prov_errno, buffer, size);
}

static int cq_control(struct fid *fid, int command, void *arg)
{
	return waitable_control(&((struct cq *)fid)->wait, command, arg);
}

static int cq_close(struct fid *fid)
{
	struct cq *cq = (struct cq *)fid;
	struct operation *operation, *next;
	int err = waitable_destroy(&cq->wait);

	if (err)
		return err;
	for (operation = TAILQ_FIRST(&cq->entries); operation; operation = next) {
		next = TAILQ_NEXT(operation, link);
		free(operation);
	}
	free(cq);
	return 0;
}

static struct fi_ops cq_fid_ops = FID_OPS(cq_close, OP_ENOSYS, cq_control);

static struct fi_ops_cq cq_ops = {
	.size = sizeof(cq_ops),
	.read = cq_read,
	.readfrom = cq_readfrom,
	.readerr = cq_readerr,
	.sread = cq_sread,
	.sreadfrom = cq_sreadfrom,
	.signal = cq_signal,
	.strerror = cq_strerror,
};

int cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **result, void *context)
{
	static const size_t sizes[] = {
		[FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};
	struct cq *cq;
	int err;

	if (!attr || attr->format >= ARRAY_SIZE(sizes))
		return -FI_EINVAL;
	if (attr->flags & ~FI_AFFINITY)
		return -FI_ENOSYS;
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;
	err = waitable_init(&cq->wait, (struct domain *)fid, attr->wait_obj);
	if (err) {
		free(cq);
		return err;
	}
	cq->fid.fid = (struct fid){ FI_CLASS_CQ, context, &cq_fid_ops };
	cq->fid.ops = &cq_ops;
	cq->entry_size = sizes[attr->format];
	TAILQ_INIT(&cq->entries);
	*result = &cq->fid;
	return 0;
}
