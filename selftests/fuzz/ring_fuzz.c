// SPDX-License-Identifier: GPL-2.0
/*
 * Shared memory, as an endpoint reads it in the middle of real traffic.
 *
 * The rogue damages records that the victim has yet to read, forges others, and scribbles on its
 * lane's head and on the victim's doorbell. An input that does none of that must fail no connection.
 */
#include "tamper.h"
#include "traffic.h"

/* Its buffers are there when it offers them, but not when the victim copies. */
static void withhold(void)
{
	struct segment *table = &rogue.endpoint->registry.table;

	if (choose(2))
		sandbox_fail_copy(choose(2) ? EFAULT : EPERM);
	else
		damage(table->base, 4 * sizeof(uint64_t));
}

static void misbehave(void)
{
	static void (*const ways[])(void) = { mark_a_kind,   mark_a_kind, mark_a_kind,
					      traffic_forge, scribble,	  withhold };

	tampered = true;
	CHOOSE(ways)();
}

void play(void)
{
	/* Most damage ends the connection, so the first steps add none. */
	unsigned int honest_steps = choose(64);

	pair_open(0);
	tamper_begin();
	link_connect(choose(2) ? &victim.peer->link : &rogue.peer->link);
	if (!one_in(4)) {
		pair_tick();
		pair_tick();
	}
	tamper_play(honest_steps, misbehave);
	traffic_end();
}
