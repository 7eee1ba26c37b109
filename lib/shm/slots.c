// SPDX-License-Identifier: BSD-2-Clause
/* A pool of equal slots in a segment. */
#include <stdlib.h>

#include "util/error.h"
#include "util/system.h"
#include "shm/slots.h"

int slots_init(struct slots *slots, const struct segment *segment, uint64_t *offset,
	       uint64_t stride, uint32_t cap)
{
	*slots = (struct slots){
		.segment = segment,
		.start = *offset,
		.stride = stride,
		.backed = *offset,
		.cap = cap,
		.stack = malloc(max_u64(cap, 1) * sizeof(*slots->stack)),
	};
	*offset = align_up(*offset + stride * cap, page_size());
	return slots->stack ? 0 : fail(-ENOMEM, "no memory for a pool of %u slots", cap);
}

void slots_destroy(struct slots *slots)
{
	free(slots->stack);
	slots->stack = NULL;
}

int slots_get(struct slots *slots)
{
	uint64_t end;
	int err;

	if (slots->idle)
		return (int)slots->stack[--slots->idle];
	if (slots->made == slots->cap)
		return -ENOSPC;
	if (!slots->segment)
		return (int)slots->made++;
	end = align_up(slots_offset(slots, slots->made + 1), slots->segment->page);
	if (end > slots->backed) {
		err = segment_populate(slots->segment, slots->backed, end - slots->backed);
		if (err)
			return err;
		slots->backed = end;
	}
	return (int)slots->made++;
}
