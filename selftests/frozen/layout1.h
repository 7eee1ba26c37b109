/* SPDX-License-Identifier: GPL-2.0 */
/* What a library of release 1 writes for its peers. Nothing in this file may ever change. */
#ifndef FROZEN_LAYOUT1_H
#define FROZEN_LAYOUT1_H

#include <stdint.h>

/* An address or a key starts with this. The checksum is 32-bit FNV-1a of all that follows it. */
struct blob {
	uint32_t checksum;
	uint16_t length;
	uint8_t kind;
	uint8_t format;
};

struct identity {
	uint64_t id;
	uint64_t secret[2];
	uint32_t features;
	uint16_t flags;
	uint8_t oldest_layout;
	uint8_t newest_layout;
};

/* A conduit. The trailing zeroes of its name are not stored, and the next card follows at once. */
struct card {
	uint8_t number;
	uint8_t length;
	uint8_t stored;
	uint16_t protocol;
	uint16_t network;
	uint8_t name[201];
} __attribute__((packed));

struct contact {
	struct identity identity;
	uint64_t node;
	struct card card;
};

struct address {
	struct blob blob;
	struct contact contact;
};

struct segment_id {
	uint64_t inode;
	int32_t fd;
	uint32_t serial;
};

#define KEY_UNPINNABLE 4

struct key {
	uint64_t endpoint, address, length, token, table_address;
	struct segment_id table;
	uint32_t slot;
	uint16_t access, flags;
	struct segment_id arena;
	uint64_t arena_offset, cookie;
	int32_t cookie_error;
	uint32_t cookie_offset;
};

struct wrapped_key {
	struct blob blob;
	struct key key;
};

enum packet_type {
	PACKET_HELLO = 1,
	PACKET_REFUSE,
	PACKET_ASK,
	PACKET_LEND,
	PACKET_WAKE,
};

struct packet {
	uint32_t type;
	int32_t error;
	union {
		struct {
			struct identity sender;
			uint64_t secret[2];
			uint64_t lane;
			uint32_t bell_bit, layout;
		};
		struct segment_id segment;
	};
};

/* The first word of a segment. */
#define SLEEP_FENCE 1
#define SLEEP_RECORDS 2

#define CELL 64
#define LANE_CELLS 16
#define FIRST_POSITION 0xffffff00u

struct lane {
	uint32_t consumed, throttle;
	uint64_t fetching, helping; /* a serial number, above a count of chunks */
	char unused[104];
	char cells[LANE_CELLS * CELL];
};

#define CLAIM_BUSY 0x80000000u

/* A record's header is its position, then these from bit 32, 40 and 48: kind, id, length. */
enum kind {
	PAD,
	SWITCH,
	MESSAGE,
	BEGIN,
	PART,
	OFFER,
	TAGGED,
	TAGGED_BEGIN,
	TAGGED_PART,
	TAGGED_OFFER,
	INVITE,
	PULL,
	TAKEN,
	PUSH,
	PUSH_END,
	WITHDRAW,
	GET,
	PUT,
	ATOMIC,
	DATA,
	STATUS,
	IN_FRAGMENT = 0x80,
};

/* Ids of records. */
#define WITH_IMMEDIATE 0x80
#define GROUP_SPACE 16
#define PUT_LAST 1
#define ATOMIC_FETCH 1

struct ring_switch {
	uint64_t offset;
	uint32_t cells, fast;
};

struct grant {
	uint64_t key, address;
	uint32_t conduit, reserved;
};

struct tagged_offer {
	uint64_t tag, immediate, id, length;
	union {
		struct key key;
		struct grant grant;
	};
};

struct invite {
	uint64_t id, chunk;
	uint32_t serial, streaming;
	struct key key;
};

struct region_ref {
	uint64_t token, offset;
	uint32_t slot, reserved;
};

struct get {
	struct region_ref ref;
	uint64_t length;
};

struct atomic {
	struct region_ref ref;
	uint64_t operand, compare;
	uint32_t op, width;
};

/* Between nodes. */
#define FRAME_MAX 16384
#define RECORD_COST 128

enum frame_type {
	FRAME_HELLO = 1,
	FRAME_WELCOME,
	FRAME_ABORT,
	FRAME_ACK,
	FRAME_RECORD,
	FRAME_PART,
	FRAME_NOTE,
};

#define NOTE_BYE 3

struct frame {
	uint64_t key, sender;
	uint32_t sequence, acked, credit;
	uint8_t type, conduit, kind, id;
};

struct greeting {
	uint32_t version, window;
	uint64_t timeout_ms;
	struct contact contact;
};

/* Joining a job: at a meeting, and through an allgather. */
struct arrival {
	uint32_t format;
	int32_t rank, ranks;
	uint32_t length;
	uint64_t check, id, node;
	struct address address;
};

struct welcome {
	int32_t error;
	char reason[252];
};

struct roster_of_two {
	int32_t status, absent, lowest_absent;
	uint32_t spans_nodes;
	uint64_t id;
	char reason[232];
	struct roster_entry {
		uint64_t id;
		uint32_t rank, reserved;
	} index[2];
	uint32_t offset[2];
	char addresses[2 * 256];
};

struct job_card {
	uint32_t format;
	int32_t error, rank, ranks;
	uint32_t length, reserved;
	uint64_t id, node, key[2];
	char reason[136];
};

/* Groups. */
struct profile {
	uint16_t oldest_layout, newest_layout;
	int32_t neighbour, place[4];
	uint64_t staging, map_threshold;
	int32_t first_cpu, cpus;
	uint32_t crowded, reserved[3];
};

struct signature {
	uint64_t count;
	int32_t root;
	uint32_t width;
	uint16_t kind, type, reduction, purpose;
};

struct flag {
	uint64_t round;
	struct signature signature;
	char payload[32];
	char unused[64];
};

struct board {
	uint64_t doom; /* the number of a collective, above 8 bits of errno */
	int32_t culprit;
	char unused[116];
	uint64_t finished;
	char unused_too[120];
	struct flag raised[2], release;
	char to_the_page[4096 - 5 * 128];
	char areas[];
};

/* The counters that a monitor reads. Rows follow the head, and the first stands for no peer. */
#define TALLY_NAME "memtug-tally"

struct tally_head {
	uint32_t version, row_size;
	uint64_t endpoint;
	uint32_t rows, sequence;
	uint64_t reserved[5];
};

struct tally_row {
	uint64_t peer, flags;
	uint64_t mapped[2], device[2], cma[2], copy[2], conduit[2]; /* in, and out */
};

#endif
