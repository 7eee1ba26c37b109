/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Control blocks: the shared memory through which the members of one node run their collectives.
 *
 * Each member writes its own control block, and the kernel lets the others only read it. A block
 * stays readable for as long as anybody has it mapped, even if its owner dies.
 *
 * A collective is a series of rounds, which all members count alike. In each, a member fills its
 * staging buffer, sets its arrival flag, waits until all have arrived, and then reads their staging
 * buffers. Flags and staging buffers are double-buffered. Once all have arrived at round R, nobody
 * can be reading the pair of round R - 1, so it may be filled for R + 1 without an acknowledgement.
 *
 * In a small group each member reads every flag. Otherwise arrivals fan in over a tree, the node's
 * leader produces the round's result, and a release fans out. All have finished with one release
 * and result before the next can be written, so those are not double-buffered.
 *
 * A line that one core has read is costly for another to write. So where members trust each other,
 * each pair also has two slots, in memory that both may write. In a round that uses them, each of
 * the two writes the slot that it read in the last such round, and reads the other. A broadcast between
 * two uses them too, since readers may write them: see map_window() in link/node.c.
 *
 * In an eager group, a short collective with a root is one eager round, in which a member waits only
 * for those whose data it reads. So flags, and the data of eager rounds, form rings. Two periods after
 * the last round that all are known to have reached, each member checks, before it sets its next
 * flag, that all have arrived one period back. That bounds how far it runs ahead, and never waits for
 * a member that is less than a period behind. The rings are two longer than two periods, since a full
 * round may follow with no check while a member still reads the round that it is known to have reached.
 */
#ifndef COLL_CTRL_BLOCK_H
#define COLL_CTRL_BLOCK_H

#include <stdatomic.h>

#include "mem/rkey_wire.h"
#include "util/util.h"

/* What the members of a collective must agree on. Compared as bytes. */
struct signature {
	uint64_t count;
	int32_t root;
	/* A hash of the signatures of all eager rounds so far, since not all members compare those. */
	uint32_t history;
	uint16_t width;
	uint8_t kind; /* for blocks of different lengths, the kind without the "v" */
	uint8_t type;
	uint8_t reduction;
	uint8_t purpose; /* enum coll_purpose */
	uint16_t uneven; /* 0, or the kind with the "v" */
};

#define ARRIVAL_FLAGS 64 /* a group that is not eager uses two */
#define EAGER_PERIOD (ARRIVAL_FLAGS / 2 - 1)
#define EAGER_MAX UINT64_C(4096) /* what a member can stage in an eager round */

#define FLAG_PAYLOAD 32

/* Some CPUs fetch lines in pairs. */
#define CTRL_LINE (2 * CACHE_LINE)

struct ctrl_flag {
	_Alignas(CTRL_LINE) _Atomic uint64_t round; /* stored last */
	struct signature signature;
	char payload[FLAG_PAYLOAD]; /* holds the staged data or the result, if it fits */
};

_Static_assert(offsetof(struct ctrl_flag, payload) + FLAG_PAYLOAD == CACHE_LINE,
	       "a flag is one line");

enum side {
	SIDE_SEND,
	SIDE_RECEIVE,
	SIDES,
};

/* The user's buffers, for a zero-copy collective. One that is not exported has no length. */
struct ctrl_exports {
	_Alignas(CTRL_LINE) _Atomic uint64_t round; /* the last in which any was exported */
	struct rkey_wire rkeys[SIDES];
};

#define ABORT_ERROR_BITS 8

struct ctrl_block {
	/*
	 * 0, or the number of the first collective that fails, above ABORT_ERROR_BITS bits of
	 * errno.
	 */
	_Atomic uint64_t abort;
	_Atomic int32_t failed_rank;
	_Atomic int32_t cause;
	/* The last collective that succeeded here. It is read only after the owner's death. */
	_Alignas(CTRL_LINE) _Atomic uint64_t finished;
	struct ctrl_exports exports;
	struct ctrl_flag release;
	struct ctrl_flag arrival[ARRIVAL_FLAGS];
	/*
	 * Two staging buffers and, at a tree's leader, the result. Each has staging_size bytes. In an
	 * eager group the ring for eager rounds follows.
	 */
	_Alignas(4096) char areas[];
};

#define RESULT_AREA 2

#endif
