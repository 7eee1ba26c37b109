/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Boards: the shared memory through which the members of one node run their collectives.
 *
 * Each member writes its own board, and the kernel keeps the others to reading it. A board stays
 * readable for as long as anybody has it mapped, whatever becomes of its owner.
 *
 * A collective is a series of rounds, which all members count alike. In each, a member fills its
 * outbox, raises its flag, waits until it knows that all have, and then reads their outboxes. Two
 * outboxes and flags take turns. Nobody can be reading the pair of round R - 1 once all have raised
 * their flags for R, so from then on it may be filled for R + 1. Nothing is ever acknowledged.
 *
 * In a small group each member reads every flag. Otherwise a member raises its flag once its
 * children have, the leader makes the round's result, and a release goes down the tree. All have
 * finished with one release and result before the next can be written, so one of each is enough.
 */
#ifndef COLL_CTRL_BLOCK_H
#define COLL_CTRL_BLOCK_H

#include <stdatomic.h>

#include "util/util.h"

/* Of boards, and of the messages between members. */
#define GROUP_LAYOUT_OLDEST 1
#define GROUP_LAYOUT_NEWEST 1

/* What the members of a collective must agree on. Compared as bytes. */
struct signature {
	uint64_t count;
	int32_t root;
	uint32_t width;
	uint16_t kind;
	uint16_t type;
	uint16_t reduction;
	uint16_t purpose; /* enum purpose */
};

#define FLAG_PAYLOAD 32

/* Some CPUs fetch lines in pairs. */
#define BOARD_LINE (2 * CACHE_LINE)

struct board_flag {
	_Alignas(BOARD_LINE) _Atomic uint64_t round; /* stored last */
	struct signature signature;
	char payload[FLAG_PAYLOAD]; /* stands in for an outbox or a result that is this short */
};

_Static_assert(offsetof(struct board_flag, payload) + FLAG_PAYLOAD == CACHE_LINE,
	       "a flag is one line");

#define DOOM_ERROR_BITS 8

struct board {
	/* 0, or the first collective that must fail, above DOOM_ERROR_BITS bits of errno. */
	_Atomic uint64_t doom;
	_Atomic int32_t culprit;
	/* The last collective that succeeded here. It is read only after the owner's death. */
	_Alignas(BOARD_LINE) _Atomic uint64_t finished;
	struct board_flag raised[2];
	struct board_flag release;
	/* Two outboxes and, at the leader of a tree, the result: each of the group's staging size. */
	_Alignas(4096) char areas[];
};

#define RESULT_AREA 2

#endif
