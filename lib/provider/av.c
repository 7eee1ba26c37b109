// SPDX-License-Identifier: BSD-2-Clause
/*
 * Address vectors. Both kinds are a table of names, and an fi_addr_t is an index.
 *
 * A name is a memtug address, padded with zeros. Each endpoint that is bound to the vector has a
 * struct conn for each name, so that it can tell the source of a message from a peer it never sent
 * to. The domain's lock guards it all.
 */
#include <stdio.h>

#include "av.h"
#include "conn.h"

struct av {
	struct fid_av fid;
	struct domain *domain;
	unsigned int users;
	char **names; /* null where free */
	size_t size;
	size_t lowest_free; /* none below it is */
};

static void av_remove_one(struct av *av, fi_addr_t index)
{
	struct endpoint *endpoint;

	LIST_FOREACH(endpoint, &av->domain->endpoints, link)
		if (endpoint->av == av)
			conn_av_remove(endpoint, index);
	free(av->names[index]);
	av->names[index] = NULL;
	if (index < av->lowest_free)
		av->lowest_free = index;
}

static int av_find_free(struct av *av)
{
	size_t size = av->size ? 2 * av->size : 16;
	char **names;

	while (av->lowest_free < av->size && av->names[av->lowest_free])
		av->lowest_free++;
	if (av->lowest_free < av->size)
		return 0;
	names = reallocarray(av->names, size, sizeof(*names));
	if (!names)
		return -FI_ENOMEM;
	memset(names + av->size, 0, (size - av->size) * sizeof(*names));
	av->names = names;
	av->size = size;
	return 0;
}

static int av_insert_one(struct av *av, const char *name, fi_addr_t *result)
{
	struct endpoint *endpoint;
	int err = av_find_free(av);
	fi_addr_t index = av->lowest_free;

	if (err)
		return err;
	av->names[index] = malloc(parameters.name_size);
	if (!av->names[index])
		return -FI_ENOMEM;
	memcpy(av->names[index], name, parameters.name_size);
	LIST_FOREACH(endpoint, &av->domain->endpoints, link) {
		err = endpoint->av == av ? conn_av_insert(endpoint, index, name) : 0;
		if (err) {
			av_remove_one(av, index);
			return err;
		}
	}
	*result = index;
	return 0;
}

static int av_insert(struct fid_av *fid, const void *names, size_t count, fi_addr_t *results,
		     uint64_t flags, void *context)
{
	struct av *av = (struct av *)fid;
	int inserted = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	if ((count && !names) || count > INT32_MAX || (flags & FI_SYNC_ERR && !context))
		return -FI_EINVAL;
	domain_lock(av->domain);
	for (size_t i = 0; i < count; i++) {
		fi_addr_t index = FI_ADDR_NOTAVAIL;
		int err = av_insert_one(av, (const char *)names + i * parameters.name_size, &index);

		inserted += !err;
		if (results)
			results[i] = index;
		if (flags & FI_SYNC_ERR)
			((int *)context)[i] = -err;
	}
	domain_unlock(av->domain);
	return inserted;
}

static const char *name_at(const struct av *av, fi_addr_t index)
{
	return index < av->size ? av->names[index] : NULL;
}

static int av_remove(struct fid_av *fid, fi_addr_t *indices, size_t count, uint64_t flags)
{
	struct av *av = (struct av *)fid;
	int err = 0;

	if (flags)
		return -FI_EBADFLAGS;
	domain_lock(av->domain);
	for (size_t i = 0; i < count; i++) {
		if (name_at(av, indices[i]))
			av_remove_one(av, indices[i]);
		else
			err = -FI_EINVAL;
	}
	domain_unlock(av->domain);
	return err;
}

static int av_lookup(struct fid_av *fid, fi_addr_t index, void *buffer, size_t *size)
{
	struct av *av = (struct av *)fid;
	const char *name;

	domain_lock(av->domain);
	name = name_at(av, index);
	if (name) {
		if (*size)
			memcpy(buffer, name,
			       *size < parameters.name_size ? *size : parameters.name_size);
		*size = parameters.name_size;
	}
	domain_unlock_no_rearm(av->domain);
	return name ? 0 : -FI_EINVAL;
}

static const char *av_straddr(struct fid_av *fid, const void *name, char *buffer, size_t *size)
{
	char text[sizeof(PROVIDER_NAME "://") + 2 * MEMTUG_ADDRESS_MAX];
	char *end = stpcpy(text, PROVIDER_NAME "://");

	for (size_t i = 0; i < parameters.name_size; i++)
		end += sprintf(end, "%02x", ((const unsigned char *)name)[i]);
	*size = snprintf(buffer, *size, "%s", text) + 1;
	return buffer;
}

int av_attach(struct fid *fid, struct endpoint *endpoint)
{
	struct av *av = (struct av *)fid;

	if (av->domain != endpoint->domain)
		return -FI_EDOMAIN;
	if (endpoint->av)
		return -FI_EINVAL;
	for (fi_addr_t index = 0; index < av->size; index++) {
		int err = av->names[index] ? conn_av_insert(endpoint, index, av->names[index]) : 0;

		if (err) {
			while (index--)
				conn_av_remove(endpoint, index);
			return err;
		}
	}
	endpoint->av = av;
	av->users++;
	return 0;
}

void av_detach(struct endpoint *endpoint)
{
	if (endpoint->av)
		endpoint->av->users--;
}

static int av_close(struct fid *fid)
{
	struct av *av = (struct av *)fid;
	int err = domain_release(av->domain, &av->users);

	if (err)
		return err;
	for (size_t i = 0; i < av->size; i++)
		free(av->names[i]);
	free(av->names);
	free(av);
	return 0;
}

static struct fi_ops av_fid_ops = FID_OPS(av_close, OP_ENOSYS, OP_ENOSYS);

static struct fi_ops_av av_ops = {
	.size = offsetof(struct fi_ops_av, av_set) + sizeof(av_ops.av_set),
	.insert = av_insert,
	.insertsvc = OP_ENOSYS,
	.insertsym = OP_ENOSYS,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
	.av_set = OP_ENOSYS,
};

int av_open(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **result, void *context)
{
	struct av *av;

	if (!attr || attr->type > FI_AV_TABLE)
		return -FI_EINVAL;
	if (attr->name || attr->rx_ctx_bits || attr->flags & ~FI_SYMMETRIC)
		return -FI_ENOSYS;
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	av->fid.fid = (struct fid){ FI_CLASS_AV, context, &av_fid_ops };
	av->fid.ops = &av_ops;
	av->domain = (struct domain *)fid;
	domain_hold(av->domain);
	*result = &av->fid;
	return 0;
}
