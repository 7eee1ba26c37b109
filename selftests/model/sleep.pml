/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Sleeping and waking: lib/link/sleep.[ch], and endpoint_arm() in lib/core/sleep.c.
 *
 * The waker writes records, to a lane or a fast box, and returns credit that the sleeper is waiting
 * for. The sleeper may let it off its fence at any time, and may read its socket during the last
 * look for work. No sleep has a time limit, so a lost wake-up leaves the sleeper stuck.
 */
#define NO_WAKER_FENCE 1 /* link_wake() */
#define NO_SLEEPER_FENCE 2 /* link_host_arm() */
#define NO_MEMBARRIER 3 /* link_host_arm() */
#define NO_COMPILER_BARRIER 4 /* link_notify() */
#define NO_FENCE_WHEN_NOT_ENROLLED 5 /* sleep_watch() */
#define NO_LAST_LOOK 6 /* endpoint_arm() */
#define NO_WAKE_FOR_CREDIT 7 /* endpoint_arm() */
#define NO_EPOCH 8 /* link_host_arm() */
#define NO_DISARM_BY_PACKET 9 /* sleep_interrupt() */

/* Two stores in all: records, or a record and credit. */
#define RECORDS (2 - owed)

#define HEAD 0
#define BELL 1
#define CONSUMED 2
#define STATE 3
#define WORDS 4

#define SLEEP_FENCE 1
#define SLEEP_RECORDS 2
#define SLEEP_CREDIT 4
#define SLEEP_EPOCH 8

#define WAKER 0
#define SLEEPER 1

#include "memory.pml"

bool boxed, enrolled, owed;
bool packet;

inline link_wake(reason)
{
	fence_unless(WAKER, NO_WAKER_FENCE);
	load(WAKER, STATE, seen, RELAXED);
	if
	:: (seen & reason) && seen != woken ->
		d_step {
			cpu[WAKER].stores == 0;
			woken = seen;
			packet = true
		}
	:: else
	fi
}

inline load_wake_hint()
{
	if
	:: enrolled || FAULT(NO_FENCE_WHEN_NOT_ENROLLED) -> load(WAKER, STATE, seen, RELAXED)
	:: else -> seen = SLEEP_FENCE
	fi
}

/* A store, and link_notify(). */
inline publish(w, v, reason)
{
	if
	:: FAULT(NO_COMPILER_BARRIER) -> load_wake_hint()
	:: else
	fi;
	store(WAKER, w, v, ORDERED);
	if
	:: w == HEAD && !boxed -> store(WAKER, BELL, 1, ORDERED)
	:: else
	fi;
	if
	:: UNLESS(NO_COMPILER_BARRIER) -> load_wake_hint()
	:: else
	fi;
	if
	:: seen -> link_wake(reason)
	:: else
	fi;
	seen = 0
}

proctype waker()
{
	byte sent, seen, woken;
	bool credited;

	do
	:: d_step { sent < RECORDS -> sent++ } publish(HEAD, sent, SLEEP_RECORDS)
	:: d_step { owed && !credited -> credited = true } publish(CONSUMED, 1, SLEEP_CREDIT)
	:: else -> break
	od
}

inline set_state(to)
{
	atomic {
		state = to;
		store(SLEEPER, STATE, state, ORDERED)
	}
}

inline check_sockets()
{
	atomic {
		if
		:: !packet
		:: packet ->
			d_step {
				packet = false;
				polled = true;
				refresh(SLEEPER)
			}
			if
			:: (state & SLEEP_RECORDS) && UNLESS(NO_DISARM_BY_PACKET) ->
				set_state(SLEEP_FENCE)
			:: else
			fi
		fi
	}
}

inline progress()
{
	if
	:: packet -> check_sockets()
	:: skip
	fi;
	atomic {
		found = false;
		load(SLEEPER, BELL, seen, RELAXED);
		if
		:: seen ->
			take(SLEEPER, BELL, seen, ORDERED);
			polled = polled || seen
		:: else
		fi;
		seen = 0
	}
	atomic {
		if
		:: polled || boxed ->
			load(SLEEPER, HEAD, seen, ORDERED);
			found = seen > received;
			received = seen
		:: else
		fi;
		polled = false;
		seen = 0
	}
	atomic {
		if
		:: blocked ->
			load(SLEEPER, CONSUMED, seen, ORDERED);
			found = found || seen;
			blocked = !seen
		:: else
		fi;
		seen = 0
	}
}

inline link_host_arm()
{
	atomic {
		epoch = (FAULT(NO_EPOCH) -> 0 : epoch + SLEEP_EPOCH);
		set_state(epoch | SLEEP_FENCE | SLEEP_RECORDS |
			  (blocked && UNLESS(NO_WAKE_FOR_CREDIT) -> SLEEP_CREDIT : 0))
	}
	fence_unless(SLEEPER, NO_SLEEPER_FENCE);
	if
	:: unfenced && UNLESS(NO_MEMBARRIER) ->
		if
		:: enrolled -> fence(WAKER)
		:: else
		fi;
		fence(SLEEPER)
	:: else
	fi;
	unfenced = false
}

proctype sleeper()
{
	byte state = SLEEP_FENCE, epoch, received, seen;
	bool blocked = owed, unfenced, polled, found;

	do
	:: received == RECORDS && !blocked -> break
	:: else ->
		if
		:: progress()
		:: atomic {
			/* sleep_count_traffic() */
			state == SLEEP_FENCE;
			unfenced = true;
			set_state(0)
		   }
		:: check_sockets();
			link_host_arm();
			if
			:: UNLESS(NO_LAST_LOOK) -> progress()
			:: else
			fi;
			found || !(state & SLEEP_RECORDS) || packet;
			set_state(SLEEP_FENCE)
		fi;
		found = false
	od
}

init {
	atomic {
		memory[STATE] = SLEEP_FENCE;
		power_on();
		select(boxed : 0 .. 1);
		select(enrolled : 0 .. 1);
		select(owed : 0 .. 1);
		run waker();
		run sleeper()
	}
}
