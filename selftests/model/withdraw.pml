/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Withdrawing a put that the owner may serve: serve_put() in lib/rma/rma_coop_target.c, and
 * withdraw() and move_withdrawn_parts() in lib/rma/rma_coop.c.
 *
 * The request is in the ring. The initiator withdraws it at any time, makes the put itself unless the
 * owner has, and then puts to the same place again. The first put lands before the second, and once
 * unless the owner was seen off its CPU. Leaving that restarts its copy: see lib/mem/copy_revocable.h.
 */
#define NO_CLAIM_FENCE 1 /* serve_put() */
#define NO_SECOND_LOOK 2 /* serve_put() */
#define NO_SERVED_RELEASE 3 /* publish_next() */
#define NO_WITHDRAW_FENCE 4 /* withdraw() */
#define NO_WAIT 5 /* move_withdrawn_parts() */
#define NO_RESTART 6 /* copy_revocable() */

#define WITHDRAWN 0
#define SERVED 1
#define DATA 2
#define WORDS 3

#define CLAIMED 1
#define NEXT 2

#define FIRST 1
#define SECOND 2

#define INITIATOR 0
#define OWNER 1

#include "memory.pml"

byte landed;
bool owner_done, off_cpu, was_stopped, voided;

inline stop_once()
{
	atomic { !was_stopped -> was_stopped = true };
	fence(OWNER);
	off_cpu = true;
	off_cpu = false;
	fence(OWNER)
}

proctype owner()
{
	byte seen;

	store(OWNER, SERVED, CLAIMED, ORDERED);
	fence_unless(OWNER, NO_CLAIM_FENCE);
again:	load(OWNER, WITHDRAWN, seen, RELAXED);
	if
	:: seen && UNLESS(NO_SECOND_LOOK) -> store(OWNER, SERVED, 0, ORDERED)
	:: else ->
		if
		:: skip
		:: stop_once();
			if
			:: UNLESS(NO_RESTART) -> goto again
			:: else
			fi
		fi;
		landed++;
		store(OWNER, DATA, FIRST, RELAXED);
		if
		:: skip
		:: stop_once()
		fi;
		store(OWNER, SERVED, NEXT, UNLESS(NO_SERVED_RELEASE))
	fi;
	fence(OWNER);
	owner_done = true
}

proctype initiator()
{
	byte seen;

	store(INITIATOR, WITHDRAWN, 1, RELAXED);
	fence_unless(INITIATOR, NO_WITHDRAW_FENCE);
	do
	:: load(INITIATOR, SERVED, seen, ORDERED);
		if
		:: seen != CLAIMED || FAULT(NO_WAIT) -> break
		:: else ->
			if
			:: off_cpu -> voided = true; fence(INITIATOR); break
			:: else
			fi
		fi
	od;
	if
	:: seen != NEXT ->
		landed++;
		store(INITIATOR, DATA, FIRST, RELAXED)
	:: else
	fi;
	store(INITIATOR, DATA, SECOND, RELAXED);
	fence(INITIATOR);
	owner_done;
	assert((landed == 1 || voided) && memory[DATA] == SECOND)
}

init {
	atomic {
		power_on();
		run owner();
		run initiator()
	}
}
