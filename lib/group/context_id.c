// SPDX-License-Identifier: BSD-2-Clause
/* The counts of seeds, in one family for each set of anchors. */
#include <search.h>
#include <stdlib.h>

#include "group/group.h"
#include "group/context_id.h"

struct seed {
	uint64_t value; /* first, for seed_compare() */
	uint64_t uses;
};

struct family {
	struct list node;
	void *seeds; /* a search tree */
	int count;
	uint64_t anchors[];
};

int seed_compare(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

	return (x > y) - (x < y);
}

static struct family *family_for(struct list *seeds, const uint64_t *anchors, int count)
{
	size_t size = count * sizeof(*anchors);
	struct family *family;

	list_for_each(node, seeds) {
		family = container_of(node, struct family, node);
		if (family->count == count && !memcmp(family->anchors, anchors, size))
			return family;
	}
	family = calloc(1, sizeof(*family) + size);
	if (!family)
		return NULL;
	family->count = count;
	memcpy(family->anchors, anchors, size);
	list_insert(seeds, &family->node);
	return family;
}

int seeds_draw(struct list *seeds, const uint64_t *anchors, int count, uint64_t value, uint64_t *id)
{
	struct family *family = family_for(seeds, anchors, count);
	struct seed *seed = calloc(1, sizeof(*seed)), **entry = NULL;

	if (family && seed) {
		seed->value = value;
		entry = tsearch(seed, &family->seeds, seed_compare);
	}
	if (!entry || *entry != seed)
		free(seed);
	if (!entry)
		return fail_memory();
	*id = id_mix(value, (*entry)->uses++);
	return 0;
}

static void family_free(struct family *family)
{
	list_remove(&family->node);
	tdestroy(family->seeds, free);
	free(family);
}

void seeds_forget(struct list *seeds, uint64_t anchor)
{
	list_for_each(node, seeds) {
		struct family *family = container_of(node, struct family, node);

		if (bsearch(&anchor, family->anchors, family->count, sizeof(anchor), seed_compare))
			family_free(family);
	}
}

void seeds_forget_all(struct list *seeds)
{
	list_for_each(node, seeds)
		family_free(container_of(node, struct family, node));
}
