/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Sharing out the chunks of a copy: lib/shm/claim.h, as lib/endpoint/{share,assist}.c use it.
 *
 * Two copies go to the same buffer, one after the other. The helper may come late, and may fail
 * half-way through a chunk. The owner may give up. No chunk may be copied by both; a finished copy
 * must be whole; and after the owner has finished or given up, nothing more may land.
 */
#define NO_OWNER_FENCE 1 /* claims_exchange() */
#define NO_HELPER_FENCE 2 /* claims_exchange() */
#define NO_HELPER_RELEASE 3 /* claims_publish() */
#define NO_OWNER_ACQUIRE 4 /* claims_exchange() */
#define NO_SERIAL 5 /* claims_exchange() */
#define NO_WAIT_FOR_LAST_CHUNK 6 /* claim_front() */
#define NO_WAIT_TO_CLOSE 7 /* claims_close() */

#define CHUNKS 3
#define COPIES 2

/* The first words are the buffer. A chunk holds the serial of its copy. */
#define FETCHING CHUNKS
#define HELPING (CHUNKS + 1)
#define INVITE (CHUNKS + 2)
#define WORDS (CHUNKS + 3)
#define TORN 255

#define BUSY 8
#define CLAIM(value) (serial * 16 + (value))

#define OWNER 0
#define HELPER 1

#include "memory.pml"

byte open; /* the serial of the copy that has the buffer */
byte copied; /* a bit for each chunk */

inline claims_exchange(c, own, other, mine, stranger, no_fence, order)
{
	if
	:: OWN(c, own) != CLAIM(mine) -> store(c, own, CLAIM(mine), ORDERED)
	:: OWN(c, own) == CLAIM(mine)
	fi;
	fence_unless(c, no_fence);
	atomic {
		load(c, other, theirs, order);
		theirs = (theirs / 16 == serial || FAULT(NO_SERIAL) -> theirs % 16 : stranger)
	}
}

inline owner_exchange(claimed)
{
	claims_exchange(OWNER, FETCHING, HELPING, claimed, 0, NO_OWNER_FENCE, UNLESS(NO_OWNER_ACQUIRE))
}

inline count_chunk(chunk)
{
	assert(open == serial && !(copied & 1 << (chunk)));
	copied = copied | 1 << (chunk)
}

/* Stands for polling, which would change nothing until the helper's word does. */
#define HELPER_HAS_MOVED (memory[HELPING] != CLAIM(theirs))
#define LANDING(k) (cpu[HELPER].stores > k && cpu[HELPER].word[k] < CHUNKS)

proctype owner()
{
	byte serial, done, theirs, n;

	for (serial : 1 .. COPIES) {
		open = serial;
		store(OWNER, FETCHING, CLAIM(0), ORDERED);
		store(OWNER, INVITE, serial, ORDERED);
		do
		:: owner_exchange(done + 1);
			/* claim_front() */
			if
			:: atomic {
				done + theirs % BUSY >= CHUNKS;
				for (n : done .. CHUNKS - 1) {
					load(OWNER, n, theirs, RELAXED);
					assert(theirs == serial)
				}
				break
			   }
			:: done + theirs == BUSY + CHUNKS - 1 && UNLESS(NO_WAIT_FOR_LAST_CHUNK) ->
				HELPER_HAS_MOVED
			:: d_step {
				done + theirs % BUSY < CHUNKS &&
				(done + theirs != BUSY + CHUNKS - 1 || FAULT(NO_WAIT_FOR_LAST_CHUNK));
				count_chunk(done);
				done++
			   }
			fi
		:: /* claims_close() */
			do
			:: owner_exchange(CHUNKS);
				if
				:: theirs >= BUSY && UNLESS(NO_WAIT_TO_CLOSE) -> HELPER_HAS_MOVED
				:: else -> break
				fi
			od;
			break
		od;
		atomic {
			assert(!LANDING(0) && !LANDING(1) && !LANDING(2));
			open = 0;
			copied = 0;
			done = 0;
			theirs = 0;
			n = 0
		}
	}
}

proctype helper()
{
	byte serial, done, theirs;
	bool landed;

end:	do
	:: atomic {
		memory[INVITE] != serial;
		load(HELPER, INVITE, serial, ORDERED);
		done = 0;
		landed = serial > 0
	   }
	:: landed && done < CHUNKS ->
		/* claim_back() */
		claims_exchange(HELPER, HELPING, FETCHING, done + BUSY, CHUNKS, NO_HELPER_FENCE, ORDERED);
		if
		:: atomic {
			theirs + done < CHUNKS;
			count_chunk(CHUNKS - 1 - done);
			store(HELPER, CHUNKS - 1 - done, serial, RELAXED);
			done++
		   }
		:: atomic {
			theirs + done < CHUNKS;
			assert(open == serial);
			store(HELPER, CHUNKS - 1 - done, TORN, RELAXED);
			landed = false
		   }
		:: d_step { theirs + done >= CHUNKS -> landed = false }
		fi;
		/* claim_release() */
		atomic {
			store(HELPER, HELPING, CLAIM(done), UNLESS(NO_HELPER_RELEASE));
			theirs = 0
		}
	od
}

init {
	atomic {
		power_on();
		run owner();
		run helper()
	}
}
