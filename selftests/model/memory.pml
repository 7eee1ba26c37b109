/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Shared memory as two weakly ordered CPUs see it. A model defines WORDS, then includes this.
 *
 * A store waits in its CPU's buffer, and may leave ahead of older ones to other words unless it has
 * release order. A load may be satisfied early: it returns what its word held at any time since the
 * CPU's last fence or acquire. A load never passes a later store, so a model that depends on that
 * order swaps the two itself.
 *
 * Each "#define NO_..." in a model is a fault that can be put in, by its number in $FAULT.
 */
#define DEPTH 3

byte fault;

#define FAULT(which) (fault == which)
#define UNLESS(which) (fault != which)
#define RELAXED 0
#define ORDERED 1

typedef Cpu {
	byte early[WORDS];
	byte stores;
	byte word[DEPTH];
	byte value[DEPTH];
	bit release[DEPTH]
};

byte memory[WORDS];
Cpu cpu[2];
hidden byte m;

inline refresh(c)
{
	for (m : 0 .. WORDS - 1) {
		cpu[c].early[m] = memory[m]
	}
	skip
}

inline store(c, w, v, order)
{
	d_step {
		cpu[c].stores < DEPTH;
		cpu[c].word[cpu[c].stores] = w;
		cpu[c].value[cpu[c].stores] = v;
		cpu[c].release[cpu[c].stores] = order;
		cpu[c].stores++
	}
}

#define HOLDS(c, k, w) (cpu[c].stores > k && cpu[c].word[k] == (w))

/* Of a word that only this CPU writes. */
#define OWN(c, w)				\
	(HOLDS(c, 2, w) -> cpu[c].value[2] :	\
	(HOLDS(c, 1, w) -> cpu[c].value[1] :	\
	(HOLDS(c, 0, w) -> cpu[c].value[0] : memory[w])))

/* Of a word that the other CPU writes. */
inline load(c, w, result, order)
{
	atomic {
		if
		:: skip
		:: d_step {
			cpu[c].early[w] != memory[w];
			if
			:: order -> refresh(c)
			:: else -> cpu[c].early[w] = memory[w]
			fi
		}
		fi;
		result = cpu[c].early[w]
	}
}

/* An atomic exchange with 0. */
inline take(c, w, result, order)
{
	d_step {
		result = memory[w];
		memory[w] = 0;
		if
		:: order && result -> refresh(c)
		:: else -> cpu[c].early[w] = 0
		fi
	}
}

inline fence(c)
{
	d_step {
		cpu[c].stores == 0;
		refresh(c)
	}
}

inline fence_unless(c, which)
{
	if
	:: FAULT(which)
	:: UNLESS(which) -> fence(c)
	fi
}

inline drain(c, k)
{
	d_step {
		cpu[c].stores > k &&
		(k == 0 || !cpu[c].release[k] && cpu[c].word[0] != cpu[c].word[k] &&
		 (k == 1 || cpu[c].word[1] != cpu[c].word[k]));
		memory[cpu[c].word[k]] = cpu[c].value[k];
		cpu[c].early[cpu[c].word[k]] = cpu[c].value[k];
		for (m : k .. DEPTH - 2) {
			cpu[c].word[m] = cpu[c].word[m + 1];
			cpu[c].value[m] = cpu[c].value[m + 1];
			cpu[c].release[m] = cpu[c].release[m + 1]
		}
		cpu[c].word[DEPTH - 1] = 0;
		cpu[c].value[DEPTH - 1] = 0;
		cpu[c].release[DEPTH - 1] = 0;
		cpu[c].stores--
	}
}

proctype buffers()
{
end:	do
	:: drain(0, 0)
	:: drain(0, 1)
	:: drain(0, 2)
	:: drain(1, 0)
	:: drain(1, 1)
	:: drain(1, 2)
	od
}

/* Call once memory[] has its first values. */
inline power_on()
{
	c_code { now.fault = getenv("FAULT") ? atoi(getenv("FAULT")) : 0; };
	d_step {
		refresh(0);
		refresh(1)
	}
	run buffers()
}
