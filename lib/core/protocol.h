/* SPDX-License-Identifier: BSD-2-Clause */
/* The records that endpoints exchange. Like link/wire.h, a change needs a new layout number. */
#ifndef CORE_PROTOCOL_H
#define CORE_PROTOCOL_H

#include "link/wire.h"
#include "mem/registry.h"
#include "net/frame.h"

enum record_kind {
	/* Active messages. The record's id is the handler's. One long one is under way at a time. */
	RECORD_MESSAGE = RECORD_FIRST_USER, /* a whole one */
	RECORD_BEGIN, /* uint64_t: the length of one that follows in parts */
	RECORD_PART,
	RECORD_OFFER, /* struct offer_record */

	/* Tagged messages. The record's id is the space, and perhaps TAGGED_IMMEDIATE. */
	RECORD_TAGGED, /* a whole one: its payload, then any immediate data, then its tag */
	RECORD_TAGGED_BEGIN, /* struct tagged_record, of one that follows in parts */
	RECORD_TAGGED_PART,
	RECORD_TAGGED_OFFER, /* struct tagged_offer_record */

	/* What follows an offer of either kind: see rndv/rndv_recv.h. From its receiver: */
	RECORD_INVITE, /* struct invite_record: share the copying */
	RECORD_PULL, /* struct pull_record: send it through the ring */
	RECORD_TAKEN, /* struct taken_record: the buffer is free */
	/* From its sender, which answers pulls in the order asked: */
	RECORD_PUSH,
	RECORD_PUSH_END, /* int32_t: why the rest will not come */
	RECORD_WITHDRAW, /* uint64_t: the offer, which is to be dropped unless it has matched */

	/* The copy path. The owner answers in the order asked, so an answer needs no name. */
	RECORD_GET, /* struct get_record, answered by data or by a status */
	RECORD_PUT, /* struct region_ref, then data; id PUT_LAST asks for a status */
	RECORD_ATOMIC, /* struct atomic_record, answered like a get if it fetches; id ATOMIC_* */
	RECORD_DATA,
	RECORD_STATUS, /* int32_t */

	/* The same between nodes, with the data by RMA: see rma/rma_rdma.h. */
	RECORD_GRANT, /* struct net_rkey: answers a get with id GET_GRANT */
	RECORD_GRANTED_PUT, /* struct granted_put_record, answered by a status */
};

#define TAGGED_IMMEDIATE 0x80

#define PUT_LAST 1

#define GET_GRANT 1
#define GET_CHECK 2 /* answered by a status alone */

#define ATOMIC_FETCH (1u << 0)
#define ATOMIC_AFTER_PUT (1u << 1) /* it fails if the put before it did */

/* How many answers one peer may be waiting for. */
#define ASKS_MAX 64

/* A tagged message that is longer never goes in parts, which its receiver may have to keep. */
#define TAGGED_PARTS_MAX (UINT64_C(1) << 20)

/* The most that one side of a shared copy claims at once, and so can keep the other waiting for. */
#define CHUNK_MAX (UINT64_C(512) << 10)

struct offer_record {
	uint64_t id;
	uint64_t length;
	/* Left out if the data can only be pulled. */
	union {
		struct rkey_wire key;
		struct net_rkey grant; /* to another node */
	};
};

struct tagged_record {
	uint64_t tag;
	uint64_t immediate;
	uint64_t length;
};

struct tagged_offer_record {
	uint64_t tag;
	uint64_t immediate;
	struct offer_record offer;
};

struct invite_record {
	uint64_t id;
	uint64_t chunk; /* the unit of claims */
	uint32_t serial;
	uint32_t streaming; /* the receiver would like non-temporal stores */
	struct rkey_wire key; /* of the receive buffer, as far as it is to be filled */
};

struct pull_record {
	uint64_t id;
	uint64_t length; /* from the start, and at least 1 */
	uint64_t suspect; /* a kernel path has failed, perhaps on a bad address of the sender's */
};

struct taken_record {
	uint64_t id;
	int64_t status;
};

struct get_record {
	struct region_ref ref;
	uint64_t length;
};

struct granted_put_record {
	struct get_record get;
	struct net_rkey grant;
};

struct atomic_record {
	struct region_ref ref;
	uint64_t operand;
	uint64_t compare;
	uint32_t op;
	uint32_t width;
};

#endif
