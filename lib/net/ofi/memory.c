// SPDX-License-Identifier: BSD-2-Clause
/*
 * Registering memory with a provider, and the cache of registrations.
 *
 * Only a whole region or a block of the allocator is cached, whose end the library is told of. Any
 * other memory can be unmapped unseen, so it is registered for each transfer. The cache holds at
 * most conduit_cache bytes, and drops what has been idle longest. Registering may pin, so a sparse
 * region is cached only for a transfer of half of it or more.
 */
#include <search.h>
#include <stdlib.h>

#include "net/ofi/conduit.h"
#include "util/system.h"

struct net_mr {
	struct mr_key {
		uint64_t start;
		uint64_t length;
		uint64_t access;
	} name;
	struct ofi_conduit *conduit; /* null once revoked */
	struct fid_mr *fid;
	unsigned int users;
	bool in_cache;
	struct list node;
};

#define mr_of(entry) container_of(entry, struct net_mr, node)

/* A stranger's RMA meets no check but this key, so where we choose it, it is random. */
static int choose_key(const struct fi_domain_attr *domain, uint64_t *key)
{
	int err = domain->mr_mode & FI_MR_PROV_KEY ? 0 : random_fill(key, sizeof(*key));

	if (domain->mr_key_size && domain->mr_key_size < sizeof(*key))
		*key &= (UINT64_C(1) << 8 * domain->mr_key_size) - 1;
	return err;
}

static int bind_to_port(const struct ofi_conduit *conduit, struct fid_mr *mr, uint64_t access)
{
	const struct port *port = access == FI_READ ? &conduit->rdma : &conduit->main;
	int err = fi_mr_bind(mr, &port->ep->fid, 0);

	return libfabric_check(err ? err : fi_mr_enable(mr), "binding memory to the endpoint");
}

int ofi_mr_register(struct ofi_conduit *conduit, void *start, uint64_t length, uint64_t access,
		    struct fid_mr **result)
{
	const struct fi_domain_attr *domain = conduit->info->domain_attr;
	struct fid_mr *mr = NULL;
	uint64_t key = 0;
	int err = choose_key(domain, &key);

	if (!err)
		err = libfabric_check(fi_mr_reg(conduit->domain, start, length, access, 0, key, 0,
						&mr, NULL),
				      "fi_mr_reg");
	if (err)
		return err;
	if (domain->mr_mode & FI_MR_ENDPOINT)
		err = bind_to_port(conduit, mr, access);
	if (err)
		libfabric_close(mr);
	*result = mr;
	return err;
}

static int compare_names(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct mr_key));
}

static struct net_mr *mr_cache_find(struct ofi_conduit *conduit, const struct mr_key *name)
{
	struct mr_key **entry = tfind(name, &conduit->cache, compare_names);

	return entry ? container_of(*entry, struct net_mr, name) : NULL;
}

static void mr_cache_remove(struct net_mr *mr)
{
	if (!mr->in_cache)
		return;
	tdelete(&mr->name, &mr->conduit->cache, compare_names);
	mr->conduit->base.info.cached_bytes -= mr->name.length;
	mr->in_cache = false;
}

static void mr_revoke(struct net_mr *mr)
{
	mr_cache_remove(mr);
	libfabric_close(mr->fid);
	list_remove(&mr->node);
	mr->conduit = NULL;
	if (!mr->users)
		free(mr);
}

/* Returns whether @length more bytes fit. */
static bool mr_cache_make_room(struct ofi_conduit *conduit, uint64_t length)
{
	uint64_t limit = conduit->setup->config->conduit_cache;
	const uint64_t *used = &conduit->base.info.cached_bytes;

	while (length <= limit && *used > limit - length && !list_empty(&conduit->cached))
		mr_revoke(mr_of(list_pop(&conduit->cached)));
	return range_within(*used, length, limit);
}

static struct net_mr *mr_create(struct ofi_conduit *conduit, const struct mr_key *name)
{
	struct net_mr *mr = malloc(sizeof(*mr));

	if (!mr)
		return NULL;
	*mr = (struct net_mr){ .name = *name, .conduit = conduit };
	list_init(&mr->node);
	if (ofi_mr_register(conduit, (void *)(uintptr_t)name->start, name->length, name->access,
			    &mr->fid)) {
		free(mr);
		return NULL;
	}
	conduit->base.info.registrations++;
	return mr;
}

static bool would_commit_much(const struct mem_span *span)
{
	return span->maybe_sparse && span->length < span->enclosing_length / 2 &&
	       !memory_is_resident(span->enclosing, span->enclosing_length);
}

static struct net_mr *mr_cache_get(struct ofi_conduit *conduit, const struct mem_span *span,
				   const struct mr_key *name)
{
	struct net_mr *mr = mr_cache_find(conduit, name);

	if (mr || name->length > conduit->setup->config->conduit_cache)
		return mr;
	if (would_commit_much(span) || !mr_cache_make_room(conduit, name->length))
		return NULL;
	mr = mr_create(conduit, name);
	if (mr && tsearch(&mr->name, &conduit->cache, compare_names)) {
		mr->in_cache = true;
		conduit->base.info.cached_bytes += name->length;
	}
	return mr;
}

int ofi_mr_get(struct memtug_conduit *base, const struct mem_span *span, struct net_rkey *rkey,
	       struct net_mr **result)
{
	struct ofi_conduit *conduit = ofi_conduit(base);
	int mode = conduit->info->domain_attr->mr_mode;
	uint64_t access = rkey ? FI_REMOTE_READ : FI_READ;
	const struct mr_key enclosing = { (uintptr_t)span->enclosing, span->enclosing_length,
					  access };
	const struct mr_key exact = { (uintptr_t)span->start, span->length, access };
	int err = rkey ? 0 : rdma_open(conduit);
	struct net_mr *mr;

	*result = NULL;
	if (err || (!rkey && !(mode & FI_MR_LOCAL)))
		return err;
	mr = span->enclosing ? mr_cache_get(conduit, span, &enclosing) : NULL;
	if (!mr)
		mr = mr_create(conduit, &exact);
	if (!mr)
		return -ENOMEM;
	mr->users++;
	list_append(&conduit->mrs, &mr->node);
	if (rkey) {
		rkey->key = fi_mr_key(mr->fid);
		rkey->address = exact.start - (mode & FI_MR_VIRT_ADDR ? 0 : mr->name.start);
	}
	*result = mr;
	return 0;
}

void ofi_mr_put(struct net_mr *mr)
{
	if (--mr->users)
		return;
	if (mr->in_cache)
		list_append(&mr->conduit->cached, &mr->node);
	else
		mr_revoke(mr);
}

void *ofi_mr_desc(const struct net_mr *mr)
{
	return mr && mr->fid ? fi_mr_desc(mr->fid) : NULL;
}

void ofi_mr_invalidate(struct memtug_conduit *base, void *enclosing, uint64_t length)
{
	static const uint64_t rights[] = { FI_REMOTE_READ, FI_READ };

	for (size_t i = 0; i < ARRAY_SIZE(rights); i++) {
		const struct mr_key name = { (uintptr_t)enclosing, length, rights[i] };
		struct net_mr *mr = mr_cache_find(ofi_conduit(base), &name);

		if (mr && mr->users)
			mr_cache_remove(mr);
		else if (mr)
			mr_revoke(mr);
	}
}

void ofi_mr_revoke_all(struct ofi_conduit *conduit, uint64_t access)
{
	struct list *lists[] = { &conduit->cached, &conduit->mrs };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		list_for_each(node, lists[i])
			if (mr_of(node)->name.access & access)
				mr_revoke(mr_of(node));
}
