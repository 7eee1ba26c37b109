// SPDX-License-Identifier: GPL-2.0
/* How the rogue spoils the shared memory of a connection on one node. */
#include "link/pair.h"
#include "shm/claim.h"
#include "tamper.h"
#include "traffic.h"

/* The rogue's own address of what the victim sees at @seen. */
static char *writable(const void *seen)
{
	return rogue.peer->link.pair->segment.base +
	       ((const char *)seen - victim.peer->link.segment.base);
}

/* A bit for each kind whose next record is to be damaged. Rare kinds then suffer as often as any. */
static uint64_t marked_kinds;

void mark_a_kind(void)
{
	marked_kinds |= UINT64_C(1) << nth_kind(victim.endpoint, choose(256));
}

static void damage_record(const struct ring_record *record)
{
	tampered = true;
	/* The header's upper half has the kind, the id and the length. */
	if (one_in(4) || record->kind == RING_PAD)
		damage(writable(record->data) - sizeof(uint32_t), sizeof(uint32_t));
	else
		damage(writable(record->data), min_u64(record->length, sizeof(struct msg_rts)));
}

static void damage_unread(void)
{
	struct ring_reader reader = victim.peer->link.rx;
	struct ring_record record;

	if (!rogue.peer->link.pair)
		return;
	for (uint32_t i = 0; marked_kinds && i <= reader.mask && ring_peek(&reader, &record) > 0;
	     i++) {
		uint64_t bit = UINT64_C(1) << record.kind % 64;

		if (marked_kinds & bit)
			damage_record(&record);
		marked_kinds &= ~bit;
		ring_consume(&reader, &record);
	}
}

/* Claims count only under the serial that the victim is using. */
static uint64_t forged_claim(uint32_t serial)
{
	return (uint64_t)serial << 32 | (uint32_t)choose_word() | (choose(2) ? CLAIM_BUSY : 0);
}

void scribble(void)
{
	const struct link *link = &rogue.peer->link;

	if (!link->lane)
		return;
	switch (choose(6)) {
	case 0:
		link->lane->send_claim = forged_claim(rndv_recv_peer(victim.peer)->serial);
		break;
	case 1:
		link->lane->recv_claim = forged_claim(rndv_recv_peer(rogue.peer)->serial);
		break;
	case 2:
		damage(link->lane, offsetof(struct lane, recv_claim));
		break;
	case 3:
		if (link->peer_bell)
			damage(link->peer_bell, doorbell_size(BELL_FIRST_LANE));
		break;
	case 4:
		damage(link->pair->shares_bell ? link->host->bell_segment.base :
						 link->pair->segment.base,
		       sizeof(uint32_t));
		break;
	default:
		damage(link->pair->segment.base, link->pair->segment.size);
	}
}

void tamper_begin(void)
{
	marked_kinds = 0;
	for (unsigned int count = choose(4); count; count--)
		mark_a_kind();
}

static void step(bool honest, void (*misbehave)(void))
{
	struct side *side = choose(2) ? &victim : &rogue;
	unsigned int what = choose(32);

	if (side == &victim)
		damage_unread();
	if (what < 12)
		traffic_step(side);
	else if (what < 26)
		memtug_endpoint_progress(side->endpoint);
	else if (what < 27)
		memtug_endpoint_arm(side->endpoint);
	else if (what < 29)
		sandbox_pass_time(choose(2) ? 4 : 110);
	else if (!honest)
		misbehave();
}

void tamper_play(unsigned int honest_steps, void (*misbehave)(void))
{
	for (unsigned int i = 0; input_left(); i++)
		step(i < honest_steps, misbehave);
	/* Damage to a long transfer may show only near its end. */
	for (int ticks = 0; ticks < 20 && pair_tick(); ticks++)
		damage_unread();
}
