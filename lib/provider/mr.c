// SPDX-License-Identifier: BSD-2-Clause
/*
 * Memory registration, under the domain's lock. The program chooses the keys, and addresses are
 * offsets.
 *
 * An MR belongs to a domain, but a memtug region to an endpoint. The region is made, and bound to
 * both, when a peer first requests the rkey from that endpoint. So the local buffers that programs
 * register out of habit cost no pin and no fault.
 */
#include <search.h>

#include "mr.h"

#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

struct mr {
	struct fid_mr fid;
	struct domain *domain;
	struct iovec memory;
	unsigned int access; /* MEMTUG_ACCESS_* bits; with none it is not in the domain's tree */
	LIST_HEAD(, mr_binding) mr_bindings;
};

struct mr_binding {
	struct endpoint *endpoint;
	struct memtug_region *region;

	LIST_ENTRY(mr_binding) of_mr;
	LIST_ENTRY(mr_binding) of_endpoint;
};

static int compare_keys(const void *a, const void *b)
{
	uint64_t x = ((const struct fid_mr *)a)->key, y = ((const struct fid_mr *)b)->key;

	return (x > y) - (x < y);
}

static int mr_bind_endpoint(struct mr *mr, struct endpoint *endpoint, struct mr_binding **result)
{
	struct mr_binding *binding = malloc(sizeof(*binding));
	int err;

	if (!binding)
		return -FI_ENOMEM;
	err = memtug_region_register(endpoint->core, mr->memory.iov_base, mr->memory.iov_len,
				     mr->access | MEMTUG_ACCESS_STABLE, &binding->region);
	if (err) {
		free(binding);
		log_failure("cannot register memory for remote access", err);
		return err;
	}
	binding->endpoint = endpoint;
	LIST_INSERT_HEAD(&mr->mr_bindings, binding, of_mr);
	LIST_INSERT_HEAD(&endpoint->mr_bindings, binding, of_endpoint);
	*result = binding;
	return 0;
}

static int mr_find(struct endpoint *endpoint, uint64_t key, struct mr **mr)
{
	struct mr **found = tfind(&(struct fid_mr){ .key = key }, &endpoint->domain->mrs,
				  compare_keys);

	if (!found)
		return -ESTALE;
	*mr = *found;
	return (*mr)->memory.iov_len && endpoint->caps & REMOTE_ACCESS ? 0 : -FI_EACCES;
}

int mr_get_rkey(struct endpoint *endpoint, uint64_t key, void *bytes, size_t size)
{
	struct mr_binding *binding;
	struct mr *mr;
	int err = mr_find(endpoint, key, &mr);

	if (err)
		return err;
	binding = LIST_FIRST(&mr->mr_bindings);
	while (binding && binding->endpoint != endpoint)
		binding = LIST_NEXT(binding, of_mr);
	err = binding ? 0 : mr_bind_endpoint(mr, endpoint, &binding);
	return err ?: memtug_region_key(binding->region, bytes, size);
}

int mr_resolve(struct endpoint *endpoint, uint64_t key, uint64_t offset, size_t length,
	       unsigned int access, char **address)
{
	struct mr *mr;
	int err = mr_find(endpoint, key, &mr);

	if (err)
		return err;
	if (access & ~mr->access)
		return -FI_EACCES;
	if (length > mr->memory.iov_len || offset > mr->memory.iov_len - length)
		return -ERANGE;
	*address = (char *)mr->memory.iov_base + offset;
	return 0;
}

static void mr_binding_destroy(struct mr_binding *binding)
{
	memtug_region_deregister(binding->region);
	LIST_REMOVE(binding, of_mr);
	LIST_REMOVE(binding, of_endpoint);
	free(binding);
}

void mr_unbind_endpoint(struct endpoint *endpoint)
{
	struct mr_binding *binding, *next;

	for (binding = LIST_FIRST(&endpoint->mr_bindings); binding; binding = next) {
		next = LIST_NEXT(binding, of_endpoint);
		mr_binding_destroy(binding);
	}
}

static int mr_close(struct fid *fid)
{
	struct mr *mr = (struct mr *)fid;
	struct domain *domain = mr->domain;
	struct mr_binding *binding, *next;

	domain_lock(domain);
	for (binding = LIST_FIRST(&mr->mr_bindings); binding; binding = next) {
		next = LIST_NEXT(binding, of_mr);
		mr_binding_destroy(binding);
	}
	if (mr->access)
		tdelete(mr, &domain->mrs, compare_keys);
	domain->users--;
	domain_unlock(domain);
	free(mr);
	return 0;
}

static struct fi_ops mr_fid_ops = FID_OPS(mr_close, OP_ENOSYS, OP_ENOSYS);

static int mr_insert(struct mr *mr)
{
	struct domain *domain = mr->domain;
	struct mr **found = &mr;
	int err;

	domain_lock(domain);
	if (mr->access)
		found = tsearch(mr, &domain->mrs, compare_keys);
	err = !found ? -FI_ENOMEM : *found != mr ? -FI_ENOKEY : 0;
	domain->users += !err;
	domain_unlock_no_rearm(domain);
	return err;
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
		   void *context)
{
	struct mr *mr;
	int err;

	if (fid->fclass != FI_CLASS_DOMAIN || !iov || count != 1 || offset ||
	    (iov->iov_len && !iov->iov_base) ||
	    iov->iov_len > UINTPTR_MAX - (uintptr_t)iov->iov_base)
		return -FI_EINVAL;
	if (flags)
		return -FI_EBADFLAGS;
	if (key == FI_KEY_NOTAVAIL && access & REMOTE_ACCESS)
		return -FI_EKEYREJECTED;
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	mr->fid.fid = (struct fid){ FI_CLASS_MR, context, &mr_fid_ops };
	mr->fid.mem_desc = mr;
	mr->fid.key = key;
	mr->domain = (struct domain *)fid;
	mr->memory = *iov;
	mr->access = (access & FI_REMOTE_READ ? MEMTUG_ACCESS_READ : 0) |
		     (access & FI_REMOTE_WRITE ? MEMTUG_ACCESS_WRITE : 0);
	err = mr_insert(mr);
	if (err)
		free(mr);
	else
		*result = &mr->fid;
	return err;
}

static int mr_reg(struct fid *fid, const void *buffer, size_t length, uint64_t access,
		  uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
		  void *context)
{
	return mr_regv(fid, &(struct iovec){ (void *)buffer, length }, 1, access, offset, key,
		       flags, result, context);
}

/* Without FI_HMEM, libfabric has a provider ignore the members that name a device. */
static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **result)
{
	if (!attr)
		return -FI_EINVAL;
	if (attr->auth_key_size)
		return -FI_ENOSYS;
	return mr_regv(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
		       attr->requested_key, flags, result, attr->context);
}

struct fi_ops_mr mr_ops = {
	.size = sizeof(mr_ops),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};
