// SPDX-License-Identifier: BSD-2-Clause
/*
 * The names in a conduit's address vector. Each is inserted once, however many routes lead to it, and
 * removed with its last user: efa gives a repeated name the same address, and forgets it at the first
 * removal.
 */
#include <search.h>
#include <stdlib.h>

#include "net/ofi/conduit.h"

struct av_entry {
	_Alignas(8) uint8_t name[CONDUIT_NAME_MAX]; /* followed by zeroes */
	fi_addr_t address;
	unsigned int users;
};

static int compare_names(const void *a, const void *b)
{
	return memcmp(a, b, CONDUIT_NAME_MAX);
}

static struct av_entry *av_entry_create(struct ofi_conduit *conduit, const uint8_t *name)
{
	struct av_entry *entry = calloc(1, sizeof(*entry));

	if (!entry)
		return NULL;
	memcpy(entry->name, name, sizeof(entry->name));
	if (tsearch(entry, &conduit->av_entries, compare_names)) {
		if (fi_av_insert(conduit->av, entry->name, 1, &entry->address, 0, NULL) == 1)
			return entry;
		tdelete(entry, &conduit->av_entries, compare_names);
	}
	free(entry);
	return NULL;
}

int av_resolve(struct memtug_conduit *base, const struct conduit_addr *addr,
	       struct port_address *address)
{
	struct ofi_conduit *conduit = ofi_conduit(base);
	struct av_entry **found = tfind(addr->name, &conduit->av_entries, compare_names);
	struct av_entry *entry = found ? *found : av_entry_create(conduit, addr->name);

	if (!entry)
		return -EINVAL;
	*address = (struct port_address){ .handle = entry->address, .entry = av_entry_get(entry) };
	return 0;
}

/* fi_av(3) leaves it undefined what becomes of sends to an address that is removed. */
void av_unresolve(struct memtug_conduit *base, struct port_address *address)
{
	if (address->sends)
		frames_disown(ofi_conduit(base), address);
	av_entry_put(ofi_conduit(base), address->entry);
}

struct av_entry *av_entry_get(struct av_entry *entry)
{
	entry->users++;
	return entry;
}

void av_entry_put(struct ofi_conduit *conduit, struct av_entry *entry)
{
	if (--entry->users)
		return;
	if (!conduit->base.closing)
		fi_av_remove(conduit->av, &entry->address, 1, 0);
	tdelete(entry, &conduit->av_entries, compare_names);
	free(entry);
}

void av_close(struct ofi_conduit *conduit)
{
	tdestroy(conduit->av_entries, free);
	libfabric_close(conduit->av);
}
