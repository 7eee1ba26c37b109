/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Moving a stream between a lane and a fast box: lib/link/{writer,reader}.c, lib/shm/doorbell.[ch]
 * and receive_from() in lib/core/progress.c.
 *
 * The writer may switch before any record. A box that it does not hold is another peer's, and full
 * of headers that this reader would accept. There is no slow scan, so a lost ring of the doorbell
 * leaves the reader stuck. Each record must arrive once and in order.
 */
#define NO_SWITCH_RELEASE 1 /* ring_publish() */
#define NO_SWITCH_ACQUIRE 2 /* ring_peek() */
#define NO_BELL_RELEASE 3 /* doorbell_ring() */
#define NO_SUMMARY_RELEASE 4 /* doorbell_ring() */
#define NO_BELL_ACQUIRE 5 /* doorbell_drain() */
#define NO_BELL_FOR_SWITCH 6 /* switch_ring() */
#define NO_FRESH_STAMPS 7 /* ring_writer_init() */
#define NO_WAIT_TO_FREE_BOX 8 /* fifo_refresh() */
#define NO_WAIT_TO_REUSE_LANE 9 /* fifo_review_box() */

#define CELLS 2
#define RECORDS 3
#define SWITCHES 3

#define LANE 0
#define BOX 1
#define CELL(ring, position) ((ring) * CELLS + (position) % CELLS)
#define CONSUMED (2 * CELLS)
#define BELL (CONSUMED + 1)
#define SUMMARY (CONSUMED + 2)
#define WORDS (CONSUMED + 3)

/* A record is a header, with its number or one of these. */
#define SWITCH 14
#define STRAY 15
#define HEADER(position, what) (((position) & 15) + (what) * 16)

#define WRITER 0
#define READER 1

#include "memory.pml"

/* With one writer, setting a bit is a store. */
inline doorbell_ring()
{
	store(WRITER, BELL, 1, UNLESS(NO_BELL_RELEASE));
	store(WRITER, SUMMARY, 1, UNLESS(NO_SUMMARY_RELEASE))
}

inline fill(which, position, lap)
{
	store(WRITER, CELL(which, position), HEADER(position - lap, STRAY), RELAXED);
	store(WRITER, CELL(which, position + 1), HEADER(position + 1 - lap, STRAY), RELAXED)
}

inline fifo_refresh()
{
	load(WRITER, CONSUMED, consumed, ORDERED);
	limit = (consumed + CELLS > limit -> consumed + CELLS : limit);
	if
	:: leaving && (consumed >= switched || ring == LANE && FAULT(NO_WAIT_TO_FREE_BOX)) ->
		leaving = false;
		if
		:: ring == LANE ->
			has_box = false;
			fill(BOX, head, 0)
		:: else
		fi
	:: else
	fi
}

inline switch_ring()
{
	if
	:: UNLESS(NO_FRESH_STAMPS) -> fill(1 - ring, head + 1, CELLS)
	:: else
	fi;
	store(WRITER, CELL(ring, head), HEADER(head, SWITCH), UNLESS(NO_SWITCH_RELEASE));
	if
	:: UNLESS(NO_BELL_FOR_SWITCH) -> doorbell_ring()
	:: else
	fi;
	head++;
	ring = 1 - ring;
	limit = head + CELLS;
	switched = head;
	leaving = true;
	has_box = true;
	switches++
}

proctype writer()
{
	byte head, limit = CELLS, consumed, switched, sent, switches;
	bit ring = LANE;
	bool leaving, has_box;

	do
	:: sent == RECORDS -> break
	:: atomic {
		sent < RECORDS && head < limit;
		store(WRITER, CELL(ring, head), HEADER(head, sent), ORDERED);
		head++;
		sent++;
		if
		:: ring == LANE -> doorbell_ring()
		:: else
		fi
	   }
	:: atomic {
		sent < RECORDS &&
		(memory[CONSUMED] != consumed || leaving && ring == LANE && FAULT(NO_WAIT_TO_FREE_BOX));
		fifo_refresh()
	   }
	:: atomic {
		/* promote_to_fast_box() and fifo_review_box() */
		sent < RECORDS && switches < SWITCHES && head < limit &&
		(ring == LANE -> !has_box : !leaving || FAULT(NO_WAIT_TO_REUSE_LANE));
		switch_ring()
	   }
	od
}

#define READY(header) ((header) % 16 == tail)

proctype reader()
{
	byte tail, received, word;
	bit ring = LANE;
	bool polled;

	do
	:: received == RECORDS -> break
	:: atomic {
		/* doorbell_drain() */
		received < RECORDS && memory[SUMMARY];
		take(READER, SUMMARY, word, ORDERED)
	   }
	   atomic {
		take(READER, BELL, word, UNLESS(NO_BELL_ACQUIRE));
		polled = polled || word;
		word = 0
	   }
	:: atomic {
		/* receive_from(), less the polls of a box that would find nothing */
		received < RECORDS && polled &&
		(ring == LANE || READY(memory[CELL(ring, tail)]) ||
		 READY(cpu[READER].early[CELL(ring, tail)]));
		load(READER, CELL(ring, tail), word, UNLESS(NO_SWITCH_ACQUIRE));
		if
		:: READY(word) ->
			if
			:: word / 16 == SWITCH -> ring = 1 - ring
			:: else ->
				assert(word / 16 == received);
				received++
			fi;
			tail++;
			store(READER, CONSUMED, tail, ORDERED)
		:: else -> polled = (ring == BOX)
		fi;
		word = 0
	   }
	od
}

init {
	atomic {
		d_step {
			for (m : 0 .. CELLS - 1) {
				memory[CELL(LANE, m)] = HEADER(m - CELLS, STRAY);
				memory[CELL(BOX, m + 1)] = HEADER(m + 1, STRAY)
			}
			skip
		}
		power_on();
		run writer();
		run reader()
	}
}
