// SPDX-License-Identifier: GPL-2.0
/*
 * Frames from another node, as an endpoint reads them in the middle of real traffic.
 *
 * Frames may overtake each other and conduits may close, which must fail nothing. The rogue also
 * damages, repeats, cuts and drops frames, and forges records.
 */
#include "fabric.h"
#include "traffic.h"

#define CONDUITS 2

static struct memtug_conduit *conduit_of_side(const struct side *side, unsigned int index)
{
	return net_conduit(side->endpoint->host.net, index);
}

static struct list *choose_queue(void)
{
	struct memtug_conduit *second = conduit_of_side(&victim, 1);

	return fabric_queue(second && one_in(4) ? second : conduit_of_side(&victim, 0));
}

static struct datagram *choose_datagram(struct list *queue)
{
	struct list *node = queue->next;

	for (unsigned int skip = choose(8); skip && node->next != queue; skip--)
		node = node->next;
	return node == queue ? NULL : container_of(node, struct datagram, node);
}

static void delay(void)
{
	struct list *queue = choose_queue();
	struct datagram *datagram = choose_datagram(queue);

	if (datagram)
		list_append(queue, &datagram->node);
}

static void misbehave(void)
{
	struct list *queue = choose_queue();
	struct datagram *datagram = choose_datagram(queue);
	unsigned int what = choose(8);
	/* Without the key a frame is just dropped. */
	size_t key = offsetof(struct frame, sender);

	tampered = true;
	if (!datagram || datagram->length < sizeof(struct frame) || what < 2) {
		traffic_forge();
		return;
	}
	if (one_in(4))
		datagram_append(queue, datagram->bytes, datagram->length);
	if (what < 4) {
		damage(datagram->bytes + key, sizeof(struct frame) - key);
	} else if (what < 7) {
		damage(datagram->bytes + sizeof(struct frame),
		       min_u64(datagram->length - sizeof(struct frame), 80));
	} else {
		datagram_append(queue, datagram->bytes, choose(256) % datagram->length);
		datagram_free(datagram);
	}
}

static void step(bool honest)
{
	struct side *side = choose(2) ? &victim : &rogue;
	unsigned int what = choose(32);

	if (what < 12)
		traffic_step(side);
	else if (what < 25)
		memtug_endpoint_progress(side->endpoint);
	else if (what < 26)
		sandbox_pass_time(24);
	else if (what < 27)
		delay();
	else if (what < 28 && !one_in(4))
		fabric_congest(choose(4));
	else if (what < 28 && conduit_of_side(side, 1))
		memtug_conduit_close(conduit_of_side(side, choose(CONDUITS)));
	else if (!honest)
		misbehave();
}

void play(void)
{
	unsigned int honest_steps = choose(64);

	fabric_reset();
	pair_open(CONDUITS);
	link_connect(choose(2) ? &victim.peer->link : &rogue.peer->link);
	for (unsigned int ticks = choose(4); ticks; ticks--)
		pair_tick();
	for (unsigned int i = 0; input_left(); i++)
		step(i < honest_steps);
	traffic_end();
}
