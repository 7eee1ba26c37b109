/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Publishing and taking samples: lib/pubsub/wire.h, pool.c and feed.c.
 *
 * The ring has one descriptor. The publisher has two buffers and publishes three samples, so the
 * last needs a buffer back. It drops or it waits. The subscriber sleeps whenever it finds nothing,
 * and a publisher that waits sleeps for room. Each sample that is taken must be whole for as long as
 * it is held, the last must arrive, and a publisher that waits must lose none.
 */
#define NO_STAMP_RELEASE 1 /* pool_publish() */
#define NO_PUBLISH_FENCE 2 /* pool_publish() */
#define NO_HAZARD_FENCE 3 /* protect_next() */
#define NO_SECOND_LOOK 4 /* protect_next() */
#define NO_NEXT_RELEASE 5 /* publish_next() */
#define NO_NEXT_FENCE 6 /* publish_next() */
#define NO_NEXT_FIRST 7 /* pool_look_at() */
#define NO_SLEEP_FENCE 8 /* port_arm_poller() */

#define STAMP 0
#define BUFFER 1
#define DATA 2 /* one for each buffer */
#define NEXT 4
#define HELD 5
#define SLEEP 6 /* one for each side */
#define WORDS 8

#define SAMPLES 3
#define STAMP_OF(n) (2 * (n) + 2)

#define PUBLISHER 0
#define SUBSCRIBER 1

#include "memory.pml"

bool waits;
bool woken[2];

inline wake_if_asleep(self, seen)
{
	load(self, SLEEP + 1 - self, seen, RELAXED);
	atomic {
		woken[1 - self] = woken[1 - self] || seen;
		seen = 0
	}
}

/* A side stays armed once it has been, as one does whose descriptor is polled. */
inline arm(self)
{
	woken[self] = false;
	store(self, SLEEP + self, 1, RELAXED);
	fence_unless(self, NO_SLEEP_FENCE)
}

inline look()
{
	if
	:: UNLESS(NO_NEXT_FIRST) ->
		load(PUBLISHER, NEXT, next, ORDERED);
		load(PUBLISHER, HELD, held, ORDERED)
	:: else ->
		load(PUBLISHER, HELD, held, ORDERED);
		load(PUBLISHER, NEXT, next, ORDERED)
	fi
}

proctype publisher()
{
	byte n, buffer, next, held, seen;

	for (n : 0 .. SAMPLES - 1) {
		if
		:: n && waits ->
			do
			:: arm(PUBLISHER);
				look();
				if
				:: next >= n -> break
				:: else -> woken[PUBLISHER]
				fi
			od
		:: n == 2 && !waits -> look()
		:: else
		fi;
		/* Buffer 0 has sample 0, which has left the ring, and buffer 1 has sample 1. */
		if
		:: n < 2 -> buffer = n
		:: n == 2 && held != 1 -> buffer = 0
		:: n == 2 && held != 2 && next >= 2 -> buffer = 1
		:: else -> buffer = 2 /* a new one, which nobody can be reading */
		fi;
		if
		:: buffer < 2 -> store(PUBLISHER, DATA + buffer, n + 1, RELAXED)
		:: else
		fi;
		/* The release fence between these two orders them as a release store does. */
		store(PUBLISHER, STAMP, STAMP_OF(n) - 1, RELAXED);
		store(PUBLISHER, BUFFER, buffer, UNLESS(NO_STAMP_RELEASE));
		store(PUBLISHER, STAMP, STAMP_OF(n), UNLESS(NO_STAMP_RELEASE));
		fence_unless(PUBLISHER, NO_PUBLISH_FENCE);
		wake_if_asleep(PUBLISHER, seen)
	}
}

/* Two loads of the stamp are relaxed in C, but an acquiring one follows before either is relied on. */
proctype subscriber()
{
	byte next, stamp, buffer, seen;

	do
	:: next == SAMPLES -> break
	:: else ->
		load(SUBSCRIBER, STAMP, stamp, ORDERED);
		if
		:: stamp < STAMP_OF(next) ->
			arm(SUBSCRIBER);
			load(SUBSCRIBER, STAMP, stamp, ORDERED);
			stamp >= STAMP_OF(next) || woken[SUBSCRIBER]
		:: stamp > STAMP_OF(next) ->
			assert(!waits);
			next = (stamp - 1) / 2
		:: else ->
			load(SUBSCRIBER, BUFFER, buffer, RELAXED);
			store(SUBSCRIBER, HELD, buffer + 1, ORDERED);
			if
			:: !waits && UNLESS(NO_SECOND_LOOK) ->
				fence_unless(SUBSCRIBER, NO_HAZARD_FENCE);
				load(SUBSCRIBER, STAMP, stamp, ORDERED)
			:: else
			fi;
			if
			:: stamp == STAMP_OF(next) ->
				next++;
				store(SUBSCRIBER, NEXT, next, UNLESS(NO_NEXT_RELEASE));
				if
				:: waits ->
					fence_unless(SUBSCRIBER, NO_NEXT_FENCE);
					wake_if_asleep(SUBSCRIBER, seen)
				:: else
				fi;
				if
				:: buffer < 2 ->
					load(SUBSCRIBER, DATA + buffer, seen, RELAXED);
					assert(seen == next)
				:: else
				fi
			:: else
			fi;
			store(SUBSCRIBER, HELD, 0, ORDERED)
		fi;
		d_step {
			stamp = 0;
			buffer = 0;
			seen = 0
		}
	od
}

init {
	atomic {
		power_on();
		select(waits : 0 .. 1);
		run publisher();
		run subscriber()
	}
}
