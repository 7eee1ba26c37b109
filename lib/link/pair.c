// SPDX-License-Identifier: BSD-2-Clause
/* The segments of a link that has a socket, and the polling of peers that have no doorbell. */
#include <stdlib.h>

#include "link/fifo.h"
#include "link/pair.h"
#include "util/system.h"

/* With these in place of the defaults, a segment takes at most 512 KiB, even in 64K pages. */
#define PAIR_BOX_SIZE (128 << 10)
#define PAIR_CREDITS 9

#define POLLED_MIN 8 /* so many links are polled however quiet they are */

#define STATE_PARKED (SLEEP_FENCE | SLEEP_RECORDS | SLEEP_CREDIT | SLEEP_WATCHING)

static struct pair_head *head_of(const struct pair *pair)
{
	return (struct pair_head *)pair->segment.base;
}

static void set_pair_state(const struct pair *pair, uint32_t state)
{
	atomic_store_explicit(&head_of(pair)->sleep.state, state, memory_order_release);
}

static uint64_t setting_for(const struct link *link, const uint64_t *setting, uint64_t most)
{
	/* A link to the endpoint itself has only one segment. */
	if (link_is_self(link) ||
	    (!link->foreign && !config_is_default(link->host->config, setting)))
		return *setting;
	return min_u64(*setting, most);
}

uint64_t pair_lent_size(const struct config *config)
{
	return align_up(sizeof(struct pair_head), page_size()) + PAIR_BOX_SIZE +
	       align_up(PAIR_CREDITS * fragment_size(config), page_size());
}

/* Lays the parts out in at most @room bytes, and sets *@size. */
static int lay_out(struct link *link, struct pair *pair, uint64_t room, uint64_t *size)
{
	const struct config *config = link->host->config;
	uint64_t credits = setting_for(link, &config->credits, PAIR_CREDITS);
	int err;

	*size = align_up(sizeof(struct pair_head), page_size());
	err = slots_init(&pair->box, &pair->segment, size,
			 setting_for(link, &config->fast_box_size, PAIR_BOX_SIZE),
			 !!config->fast_box_count);
	if (err)
		return err;
	if (room < *size + fragment_size(config))
		return fail(-EMSGSIZE, "eager_threshold is too high for the %ju bytes that %s",
			    (uintmax_t)room, "another user's server lends");
	credits = min_u64(credits, (room - *size) / fragment_size(config));
	return fragment_pool_init(&pair->fragments, &link->host->fragments, &pair->segment, size,
				  fragment_size(config), min_u64(credits, config->max_fragments));
}

static int create_segment(struct link *link, struct pair *pair, int lent_fd, uint64_t lent_size)
{
	unsigned int flags = link->foreign ? 0 : ring_segment_flags(link->host->config);
	uint64_t size;
	int err = lay_out(link, pair, lent_fd < 0 ? UINT64_MAX : lent_size, &size);

	if (!err && lent_fd < 0)
		err = segment_create(&pair->segment, "memtug-fifo", size, flags);
	else if (!err)
		err = segment_check_plain(lent_fd, size) ?:
			      segment_map(&pair->segment, lent_fd, 0, size, 0);
	return err ? err : segment_populate(&pair->segment, 0, sizeof(struct pair_head));
}

int pair_create(struct link *link, int lent_fd, uint64_t lent_size)
{
	struct pair *pair = calloc(1, sizeof(*pair));
	int err;

	if (!pair)
		return fail(-ENOMEM, "no memory for a connection");
	link->pair = pair;
	pair->link = link;
	list_init(&pair->polled);
	err = create_segment(link, pair, lent_fd, lent_size);
	if (err) {
		pair_destroy(link);
		return err;
	}
	pair->shares_bell = link->trusted && !link->host->node;
	set_pair_state(pair, SLEEP_FENCE);
	link->lane = &head_of(pair)->lane;
	link->lane_segment = &pair->segment;
	link->boxes = &pair->box;
	link->pool = &pair->fragments;
	return 0;
}

void pair_destroy(struct link *link)
{
	struct pair *pair = link->pair;

	list_remove(&pair->polled);
	segment_destroy(&pair->segment);
	fragment_pool_destroy(&pair->fragments);
	slots_destroy(&pair->box);
	free(pair);
	link->pair = NULL;
	link->pool = NULL;
}

int pair_map_peer(struct link *link, const struct socket_fds *fds, uint32_t bell_bit)
{
	int fd = fds->fd[HELLO_SEGMENT];
	int err = link->foreign ? segment_check_plain(fd, 0) : 0;

	if (!err)
		err = view_map(&link->segment, fd, 0, sizeof(struct pair_head), VIEW_WHOLE, false);
	if (err || fds->count <= HELLO_DOORBELL || link->foreign)
		return err;
	return view_map(&link->bell, fds->fd[HELLO_DOORBELL], 0,
			BELL_OFFSET + doorbell_size((uint64_t)bell_bit + 1), 1, true);
}

void pair_start_reading(struct link *link, uint32_t bell_bit)
{
	const struct pair_head *head = (const struct pair_head *)pair_peer_view(link).base;
	char *bell = link->bell.base;

	if (link_is_self(link) && link->pair->shares_bell)
		bell = link->host->bell_segment.base;
	if (bell)
		fifo_start_reading(link, &head->lane, (const struct sleep_state *)bell,
				   (struct doorbell *)(bell + BELL_OFFSET), bell_bit);
	else
		fifo_start_reading(link, &head->lane, &head->sleep, NULL, 0);
	pair_poll(link);
}

void pair_poll(struct link *link)
{
	struct pair *pair = link->pair;

	link_activate(link);
	if (pair->shares_bell || link->rx_closed)
		return;
	link->rx_polled = true;
	pair->parked = false;
	pair->activity = link->rx.tail + link->tx.head - 1;
	list_include(&link->host->polled, &pair->polled);
	set_pair_state(pair, link->host->sleep.state);
}

void pair_publish_state(struct link_host *host)
{
	list_for_each(node, &host->polled) {
		const struct pair *pair = container_of(node, struct pair, polled);

		if (!pair->parked)
			set_pair_state(pair, host->sleep.state);
	}
}

/* The peer may not be fencing, so its lane is polled for another period after it is told. */
static void review_pair(struct pair *pair, bool may_park)
{
	struct link *link = pair->link;
	uint32_t activity = link->rx.tail + link->tx.head;

	if (pair->parked) {
		link->rx_polled = false;
		list_remove(&pair->polled);
	} else if (may_park && activity == pair->activity && !link_is_self(link)) {
		pair->parked = true;
		link->host->sleep.epoch += SLEEP_EPOCH;
		set_pair_state(pair, link->host->sleep.epoch | STATE_PARKED);
	}
	pair->activity = activity;
}

void pair_review_polled(struct link_host *host)
{
	unsigned int seen = 0;

	list_for_each(node, &host->polled)
		review_pair(container_of(node, struct pair, polled), ++seen > POLLED_MIN);
}
