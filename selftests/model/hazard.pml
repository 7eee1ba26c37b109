/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Deregistering under a put: lib/shm/hazard.h, move_mapped() in lib/mem/rkey.c, and wait_for_puts()
 * in lib/core/memory.c.
 *
 * The writer maps the region and puts twice, with or without a fence of its own. The owner
 * deregisters at any time, and then uses the memory again. No put may land on that.
 */
#define NO_ARM_FENCE 1 /* hazard_arm() */
#define NO_WRITER_FENCE 2 /* hazard_enter() */
#define NO_LEAVE_RELEASE 3 /* hazard_leave() */
#define NO_OWNER_FENCE 4 /* wait_for_puts() */
#define NO_MEMBARRIER 5 /* wait_for_puts() */
#define NO_WAIT 6 /* wait_for_puts() */

#define TOKEN 0
#define HAZARD 1
#define DATA 2
#define WORDS 3

#define UNARMED 0
#define IDLE 1
#define REGION 2

#define PUT 1
#define REUSED 2

#define WRITER 0
#define OWNER 1

#include "memory.pml"

bool writer_fences, writer_done;

proctype writer()
{
	byte puts, seen;

	store(WRITER, HAZARD, IDLE, RELAXED);
	fence_unless(WRITER, NO_ARM_FENCE);
	for (puts : 1 .. 2) {
		store(WRITER, HAZARD, REGION, RELAXED);
		if
		:: writer_fences -> fence_unless(WRITER, NO_WRITER_FENCE)
		:: else
		fi;
		load(WRITER, TOKEN, seen, ORDERED);
		if
		:: seen == REGION -> store(WRITER, DATA, PUT, RELAXED)
		:: else
		fi;
		store(WRITER, HAZARD, IDLE, UNLESS(NO_LEAVE_RELEASE))
	}
	fence(WRITER);
	writer_done = true
}

proctype owner()
{
	byte seen;

	store(OWNER, TOKEN, 0, ORDERED);
	fence_unless(OWNER, NO_OWNER_FENCE);
	load(OWNER, HAZARD, seen, ORDERED);
	if
	:: seen != UNARMED ->
		if
		:: !writer_fences && UNLESS(NO_MEMBARRIER) ->
			fence(OWNER);
			fence(WRITER);
			fence(OWNER)
		:: else
		fi;
		do
		:: load(OWNER, HAZARD, seen, ORDERED);
			if
			:: seen != REGION || FAULT(NO_WAIT) -> break
			:: else
			fi
		od
	:: else
	fi;
	store(OWNER, DATA, REUSED, RELAXED);
	fence(OWNER);
	writer_done;
	assert(memory[DATA] == REUSED)
}

init {
	atomic {
		memory[TOKEN] = REGION;
		power_on();
		select(writer_fences : 0 .. 1);
		run writer();
		run owner()
	}
}
