/* SPDX-License-Identifier: GPL-2.0 */
/*
 * lib/shm/ring.[ch], with the credit of lib/link/{reader,writer}.c.
 *
 * Records of up to half the ring go round it, past the wrap of the positions. Where payload starts
 * a cell, it looks like the header that the reader will expect there on the next lap. Each record
 * must arrive whole, once and in order, and neither side may get stuck.
 */
#define NO_HEADER_RELEASE 1 /* ring_publish() */
#define NO_HEADER_ACQUIRE 2 /* ring_peek() */
#define NO_CREDIT_RELEASE 3 /* publish_credit() */
#define NO_LOOK_AT_OLD_PAYLOAD 4 /* ring_publish() */

#define CELLS 8
#define POSITIONS 32
#define FIRST (POSITIONS - CELLS)
#define RECORDS 5

#define AT(position) ((position) & (POSITIONS - 1))
#define BEFORE(a, b) (AT((a) - (b)) >= POSITIONS / 2)
#define ROOM(position) (CELLS - (position) % CELLS)

/* A cell has two words. A header of no cells is a pad. */
#define START(position) ((position) % CELLS)
#define REST(position) (CELLS + (position) % CELLS)
#define CONSUMED (2 * CELLS)
#define WORDS (2 * CELLS + 1)
#define HEADER(position, cells) (AT(position) + (cells) * POSITIONS)
#define DECOY(position) HEADER((position) + CELLS, 1)

#define WRITER 0
#define READER 1

#include "memory.pml"

inline ring_publish(advance, field)
{
	atomic {
		if
		:: BEFORE(head + advance, dirty) && UNLESS(NO_LOOK_AT_OLD_PAYLOAD) &&
		   AT(OWN(WRITER, START(head + advance))) == AT(head + advance) ->
			store(WRITER, START(head + advance), AT(head + advance - 1), RELAXED)
		:: else
		fi;
		store(WRITER, START(head), HEADER(head, field), UNLESS(NO_HEADER_RELEASE));
		head = AT(head + advance)
	}
}

proctype writer()
{
	byte head = FIRST, limit = AT(FIRST + CELLS), dirty = FIRST, sent, cells, n;

	do
	:: sent == RECORDS -> break
	:: atomic {
		sent < RECORDS;
		if
		:: cells = 1
		:: cells = CELLS / 2
		fi
	   }
		/* reserve_cells() */
		do
		:: AT(limit - head) >= cells && cells <= ROOM(head) -> break
		:: atomic {
			cells > ROOM(head) && AT(limit - head) >= ROOM(head);
			n = ROOM(head);
			dirty = AT(head + n + CELLS);
			ring_publish(n, 0)
		   }
		:: atomic {
			(AT(limit - head) < cells || cells > ROOM(head)) &&
			AT(memory[CONSUMED] + CELLS) != limit;
			load(WRITER, CONSUMED, n, ORDERED);
			assert(!BEFORE(head, n));
			limit = AT(n + CELLS)
		   }
		od;
		atomic {
			dirty = (cells > 1 -> AT(head + cells + CELLS) : dirty);
			store(WRITER, REST(head), sent + 1, RELAXED);
			for (n : 1 .. cells - 1) {
				store(WRITER, START(head + n), DECOY(head + n), RELAXED)
			}
			ring_publish(cells, cells);
			sent++;
			cells = 0;
			n = 0
		}
	od
}

inline return_credit()
{
	if
	:: BEFORE(tail + cells, return_at)
	:: else ->
		store(READER, CONSUMED, AT(tail + cells), UNLESS(NO_CREDIT_RELEASE));
		return_at = AT(tail + cells + CELLS / 4)
	fi
}

proctype reader()
{
	byte tail = FIRST, return_at = AT(FIRST + CELLS / 4), received, cells, word;

	do
	:: received == RECORDS -> break
	:: atomic {
		/* ring_peek(), less the polls that would find nothing */
		received < RECORDS &&
		(AT(memory[START(tail)]) == tail || AT(cpu[READER].early[START(tail)]) == tail);
		load(READER, START(tail), word, UNLESS(NO_HEADER_ACQUIRE))
	   }
		if
		:: d_step { AT(word) != tail -> word = 0 }
		:: atomic {
			word == HEADER(tail, 0);
			cells = ROOM(tail);
			return_credit()
		   }
		:: AT(word) == tail && word >= POSITIONS ->
			cells = word / POSITIONS;
			if
			:: FAULT(NO_CREDIT_RELEASE) -> return_credit()
			:: else
			fi;
			atomic {
				assert(cells <= ROOM(tail));
				load(READER, REST(tail), word, RELAXED);
				assert(word == received + 1);
				if
				:: cells > 1 ->
					load(READER, START(tail + cells - 1), word, RELAXED);
					assert(word == DECOY(tail + cells - 1))
				:: else
				fi;
				received++;
				return_credit()
			}
		fi;
		d_step {
			tail = AT(tail + cells);
			cells = 0;
			word = 0
		}
	od
}

init {
	atomic {
		d_step {
			for (m : 0 .. CELLS - 1) {
				memory[START(FIRST + m)] = AT(FIRST + m - CELLS)
			}
			memory[CONSUMED] = FIRST
		}
		power_on();
		run writer();
		run reader()
	}
}
