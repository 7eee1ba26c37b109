/* SPDX-License-Identifier: BSD-2-Clause */
/* The records that endpoints exchange. Like link/layout.h, a change needs a new layout number. */
#ifndef ENDPOINT_PROTOCOL_H
#define ENDPOINT_PROTOCOL_H

#include "link/layout.h"
#include "region/registry.h"

enum record_kind {
	/* Active messages. The record's id is the handler's. One long one is under way at a time. */
	RECORD_MESSAGE = RECORD_FIRST_USER, /* a whole one */
	RECORD_BEGIN, /* uint64_t: the length of one that follows in parts */
	RECORD_PART,
	RECORD_OFFER, /* struct key: one for the receiver to get */
	RECORD_TAKEN, /* int32_t: how that ended */

	/* The copy path. The owner answers in the order asked, so an answer needs no name. */
	RECORD_GET, /* struct get_record, answered by data or by a status */
	RECORD_PUT, /* struct region_ref, then data; id PUT_LAST asks for a status */
	RECORD_DATA,
	RECORD_STATUS, /* int32_t */
};

#define PUT_LAST 1

/* How many answers one peer may be waiting for. */
#define ASKS_MAX 64

struct get_record {
	struct region_ref ref;
	uint64_t length;
};

#endif
