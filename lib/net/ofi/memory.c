// SPDX-License-Identifier: BSD-2-Clause
/*
 * Registering memory with a provider, and the cache of registrations.
 *
 * Only a hull is cached: a region or a block of the allocator, whose end the library is told of. Any
 * other memory can be unmapped unseen, so it is registered for each transfer. The cache holds at most
 * conduit_cache bytes, and drops what has been idle longest.
 */
#include <search.h>
#include <stdlib.h>

#include "net/ofi/conduit.h"
#include "util/system.h"

struct pin {
	struct pin_name {
		uint64_t start;
		uint64_t length;
		uint64_t access;
	} name;
	struct ofi_conduit *conduit; /* null once revoked */
	struct fid_mr *mr;
	unsigned int users;
	bool in_cache;
	struct list node;
};

#define pin_of(entry) container_of(entry, struct pin, node)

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
	const struct port *port = access == FI_READ ? &conduit->bulk : &conduit->main;
	int err = fi_mr_bind(mr, &port->ep->fid, 0);

	return libfabric_check(err ? err : fi_mr_enable(mr), "binding memory to the endpoint");
}

int memory_register(struct ofi_conduit *conduit, void *start, uint64_t length, uint64_t access,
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
	return memcmp(a, b, sizeof(struct pin_name));
}

static struct pin *look_up(struct ofi_conduit *conduit, const struct pin_name *name)
{
	struct pin_name **entry = tfind(name, &conduit->cache, compare_names);

	return entry ? container_of(*entry, struct pin, name) : NULL;
}

static void uncache(struct pin *pin)
{
	if (!pin->in_cache)
		return;
	tdelete(&pin->name, &pin->conduit->cache, compare_names);
	pin->conduit->base.info.cached_bytes -= pin->name.length;
	pin->in_cache = false;
}

static void revoke_pin(struct pin *pin)
{
	uncache(pin);
	libfabric_close(pin->mr);
	list_remove(&pin->node);
	pin->conduit = NULL;
	if (!pin->users)
		free(pin);
}

/* Returns whether @length more bytes fit. */
static bool make_room(struct ofi_conduit *conduit, uint64_t length)
{
	uint64_t limit = conduit->setup->config->conduit_cache;
	const uint64_t *used = &conduit->base.info.cached_bytes;

	while (length <= limit && *used > limit - length && !list_empty(&conduit->cached))
		revoke_pin(pin_of(list_pop(&conduit->cached)));
	return range_within(*used, length, limit);
}

static struct pin *create(struct ofi_conduit *conduit, const struct pin_name *name)
{
	struct pin *pin = malloc(sizeof(*pin));

	if (!pin)
		return NULL;
	*pin = (struct pin){ .name = *name, .conduit = conduit };
	list_init(&pin->node);
	if (memory_register(conduit, (void *)(uintptr_t)name->start, name->length, name->access,
			    &pin->mr)) {
		free(pin);
		return NULL;
	}
	conduit->base.info.registrations++;
	return pin;
}

static struct pin *from_cache(struct ofi_conduit *conduit, const struct pin_name *name)
{
	struct pin *pin = look_up(conduit, name);

	if (pin || !make_room(conduit, name->length))
		return pin;
	pin = create(conduit, name);
	if (pin && tsearch(&pin->name, &conduit->cache, compare_names)) {
		pin->in_cache = true;
		conduit->base.info.cached_bytes += name->length;
	}
	return pin;
}

int memory_pin(struct memtug_conduit *base, const struct net_span *span, struct net_rkey *grant,
	       struct pin **result)
{
	struct ofi_conduit *conduit = ofi_conduit(base);
	int mode = conduit->info->domain_attr->mr_mode;
	uint64_t access = grant ? FI_REMOTE_READ : FI_READ;
	const struct pin_name hull = { (uintptr_t)span->hull, span->hull_length, access };
	const struct pin_name exact = { (uintptr_t)span->start, span->length, access };
	int err = grant ? 0 : bulk_open(conduit);
	struct pin *pin;

	*result = NULL;
	if (err || (!grant && !(mode & FI_MR_LOCAL)))
		return err;
	pin = span->hull ? from_cache(conduit, &hull) : NULL;
	if (!pin)
		pin = create(conduit, &exact);
	if (!pin)
		return -ENOMEM;
	pin->users++;
	list_append(&conduit->pins, &pin->node);
	if (grant) {
		grant->key = fi_mr_key(pin->mr);
		grant->address = exact.start - (mode & FI_MR_VIRT_ADDR ? 0 : pin->name.start);
	}
	*result = pin;
	return 0;
}

void memory_unpin(struct pin *pin)
{
	if (--pin->users)
		return;
	if (pin->in_cache)
		list_append(&pin->conduit->cached, &pin->node);
	else
		revoke_pin(pin);
}

void *memory_descriptor(const struct pin *pin)
{
	return pin && pin->mr ? fi_mr_desc(pin->mr) : NULL;
}

void memory_forget(struct memtug_conduit *base, void *hull, uint64_t length)
{
	static const uint64_t rights[] = { FI_REMOTE_READ, FI_READ };

	for (size_t i = 0; i < ARRAY_SIZE(rights); i++) {
		const struct pin_name name = { (uintptr_t)hull, length, rights[i] };
		struct pin *pin = look_up(ofi_conduit(base), &name);

		if (pin && pin->users)
			uncache(pin);
		else if (pin)
			revoke_pin(pin);
	}
}

void memory_revoke(struct ofi_conduit *conduit, uint64_t access)
{
	struct list *lists[] = { &conduit->cached, &conduit->pins };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		list_for_each(node, lists[i])
			if (pin_of(node)->name.access & access)
				revoke_pin(pin_of(node));
}
