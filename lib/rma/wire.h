/* SPDX-License-Identifier: BSD-2-Clause */
/* The records of emulated and cooperative transfers. The owner replies in order. */
#ifndef RMA_WIRE_H
#define RMA_WIRE_H

#include "net/frame.h"
#include "rma/rma.h"

enum rma_record {
	RMA_GET = RECORD_KIND(RMA_PROTOCOL,
			      0), /* struct get_record; the reply is data or a status */
	RMA_PUT, /* struct region_ref, then data */
	RMA_ATOMIC, /* struct atomic_record; if it fetches, the reply is that of a get */
	RMA_DATA,
	RMA_STATUS, /* int32_t */
	RMA_RKEY, /* struct net_rkey */
	RMA_PUT_RDMA, /* struct put_rdma_record; the reply is a status */
	RMA_COOP, /* its id is an enum coop_record: see rma/rma_coop.h */
};

enum coop_record {
	COOP_PROBE, /* struct rows_head */
	COOP_GET, /* as in rma/rows.h */
	COOP_PUT,
	COOP_GET_PIECE, /* struct piece_record */
	COOP_PUT_PIECE, /* that, and then data */
	COOP_REPLY, /* struct coop_reply, then the data of a get */
};

enum coop_status {
	COOP_SERVED,
	COOP_DECLINED,
};

/* The ids of those records. */
#define PUT_LAST (1u << 0) /* the reply is a status; other parts of a put have none */
#define PUT_ROWS (1u << 1) /* the record is as in rma/rows.h */
#define GET_RDMA 1 /* the reply is RMA_RKEY */
#define GET_CHECK 2 /* the reply is a status alone */
#define GET_ROWS 3
#define ATOMIC_FETCH (1u << 0)
#define ATOMIC_AFTER_PUT (1u << 1) /* it fails if the put before it did */

/* How many replies one peer may be waiting for. */
#define EMUL_DEPTH 64

struct get_record {
	struct region_ref ref;
	uint64_t length;
};

struct put_rdma_record {
	struct get_record get;
	struct net_rkey rkey;
};

/* The most data that one record of rows may ask for. */
#define ROWS_GET_MAX (16 << 10)

struct rows_head {
	uint64_t token;
	uint32_t slot;
	uint32_t number; /* of a cooperative request */
};

struct wire_row {
	uint64_t offset;
	uint32_t length; /* of a block */
	uint32_t count;
	uint64_t step; /* left out unless there are several blocks */
};

struct piece_record {
	struct rows_head head;
	uint64_t offset;
	uint32_t length;
	uint32_t streaming; /* the reply to a get is to be written with non-temporal stores */
};

struct coop_reply {
	uint32_t number;
	uint32_t status;
};

struct atomic_record {
	struct region_ref ref;
	uint64_t operand;
	uint64_t compare;
	uint32_t op;
	uint32_t width;
};

#endif
