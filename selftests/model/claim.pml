/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A cooperative copy: lib/shm/claim.h, as lib/rndv/rndv_coop_*.c use it.
 *
 * Two copies go to the same buffer, one after the other. The sender may come late, and may fail
 * half-way through a chunk. The receiver may give up. No chunk may be copied by both; a finished copy
 * must be whole; and after the receiver has finished or given up, nothing more may land.
 */
#define NO_RECEIVER_FENCE 1 /* claims_exchange() */
#define NO_SENDER_FENCE 2 /* claims_exchange() */
#define NO_SENDER_RELEASE 3 /* claims_publish() */
#define NO_RECEIVER_ACQUIRE 4 /* claims_exchange() */
#define NO_SERIAL 5 /* claims_exchange() */
#define NO_WAIT_FOR_LAST_CHUNK 6 /* claim_front() */
#define NO_WAIT_TO_CLOSE 7 /* claims_close() */

#define CHUNKS 3
#define COPIES 2

/* The first words are the buffer. A chunk holds the serial of its copy. */
#define RECEIVER_CLAIM CHUNKS
#define SENDER_CLAIM (CHUNKS + 1)
#define CTS (CHUNKS + 2)
#define WORDS (CHUNKS + 3)
#define TORN 255

#define BUSY 8
#define CLAIM(value) (serial * 16 + (value))

#define RECEIVER 0
#define SENDER 1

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

inline receiver_exchange(claimed)
{
	claims_exchange(RECEIVER, RECEIVER_CLAIM, SENDER_CLAIM, claimed, 0, NO_RECEIVER_FENCE, UNLESS(NO_RECEIVER_ACQUIRE))
}

inline count_chunk(chunk)
{
	assert(open == serial && !(copied & 1 << (chunk)));
	copied = copied | 1 << (chunk)
}

/* Stands for polling, which would change nothing until the sender's word does. */
#define SENDER_HAS_MOVED (memory[SENDER_CLAIM] != CLAIM(theirs))
#define LANDING(k) (cpu[SENDER].stores > k && cpu[SENDER].word[k] < CHUNKS)

proctype receiver()
{
	byte serial, done, theirs, n;

	for (serial : 1 .. COPIES) {
		open = serial;
		store(RECEIVER, RECEIVER_CLAIM, CLAIM(0), ORDERED);
		store(RECEIVER, CTS, serial, ORDERED);
		do
		:: receiver_exchange(done + 1);
			/* claim_front() */
			if
			:: atomic {
				done + theirs % BUSY >= CHUNKS;
				for (n : done .. CHUNKS - 1) {
					load(RECEIVER, n, theirs, RELAXED);
					assert(theirs == serial)
				}
				break
			   }
			:: done + theirs == BUSY + CHUNKS - 1 && UNLESS(NO_WAIT_FOR_LAST_CHUNK) ->
				SENDER_HAS_MOVED
			:: d_step {
				done + theirs % BUSY < CHUNKS &&
				(done + theirs != BUSY + CHUNKS - 1 || FAULT(NO_WAIT_FOR_LAST_CHUNK));
				count_chunk(done);
				done++
			   }
			fi
		:: /* claims_close() */
			do
			:: receiver_exchange(CHUNKS);
				if
				:: theirs >= BUSY && UNLESS(NO_WAIT_TO_CLOSE) -> SENDER_HAS_MOVED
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

proctype sender()
{
	byte serial, done, theirs;
	bool landed;

end:	do
	:: atomic {
		memory[CTS] != serial;
		load(SENDER, CTS, serial, ORDERED);
		done = 0;
		landed = serial > 0
	   }
	:: landed && done < CHUNKS ->
		/* claim_back() */
		claims_exchange(SENDER, SENDER_CLAIM, RECEIVER_CLAIM, done + BUSY, CHUNKS, NO_SENDER_FENCE, ORDERED);
		if
		:: atomic {
			theirs + done < CHUNKS;
			count_chunk(CHUNKS - 1 - done);
			store(SENDER, CHUNKS - 1 - done, serial, RELAXED);
			done++
		   }
		:: atomic {
			theirs + done < CHUNKS;
			assert(open == serial);
			store(SENDER, CHUNKS - 1 - done, TORN, RELAXED);
			landed = false
		   }
		:: d_step { theirs + done >= CHUNKS -> landed = false }
		fi;
		/* claim_release() */
		atomic {
			store(SENDER, SENDER_CLAIM, CLAIM(done), UNLESS(NO_SENDER_RELEASE));
			theirs = 0
		}
	od
}

init {
	atomic {
		power_on();
		run receiver();
		run sender()
	}
}
