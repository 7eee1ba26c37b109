/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The two queues of each tag space: receives that wait for a message, and messages that wait for a
 * receive. No message in one ever matches a receive in the other.
 *
 * Most programs match at or near the head, so each queue is a plain list, and is indexed only when a
 * search has had to go further. A wildcard cannot be hashed, but programs use few shapes of them. So
 * the index has one key for each shape in use, and a search costs one look-up a shape.
 */
#ifndef MSG_TAG_H
#define MSG_TAG_H

#include "rndv/rndv_recv.h"
#include "msg/tag_index.h"
#include "msg/tag_internal.h"

#define SPACES (TAG_INTERNAL_SPACE + 1)
#define SCAN_MAX 8 /* steps along a list before the index is worth its cost */
#define SHAPES_MAX 16 /* patterns of further shapes are searched for one by one */

struct shape {
	uint64_t ignore;
	bool any_source;
	uint64_t mark; /* posted: how many have it; unexpected: the last order that is indexed */
};

struct shapes {
	unsigned int count;
	struct shape shape[SHAPES_MAX];
};

struct posted {
	struct list fresh; /* oldest first */
	struct list indexed;
	uint64_t order;
	struct index index;
	struct shapes shapes;
};

struct unexpected {
	struct list messages; /* oldest first */
	uint64_t order;
	struct index index;
	struct shapes shapes;
};

struct space {
	struct posted posted;
	struct unexpected unexpected;
};

struct tagged {
	struct space *spaces[SPACES]; /* each is made when it is first used */
	struct list claimed;
	struct list throttled; /* peers that have been told to keep their data */
	uint64_t held; /* bytes that count against unexpected_limit */
	unsigned int taken_at_once; /* see direct.c */
};

/* What a message says about itself. */
struct label {
	uint64_t tag;
	uint64_t immediate;
	uint64_t length;
	uint8_t id; /* of its first record */
};

static force_inline unsigned int label_space(const struct label *label)
{
	return label->id & ~TAGGED_IMMEDIATE;
}

/* Like read_once(), but into a register. */
static force_inline uint64_t read_word(const char *shared)
{
	uint64_t word;

	memcpy(&word, shared, sizeof(word));
	__asm__("" : "+r"(word));
	return word;
}

/* Reads the label of a whole message. Returns false if the record is too short to have one. */
static force_inline bool label_read(struct label *label, const struct ring_record *record)
{
	const char *end = (const char *)record->data + record->length;
	uint32_t trailer = record->id & TAGGED_IMMEDIATE ? 16 : 8;

	if (unlikely(record->length < trailer))
		return false;
	*label = (struct label){
		.tag = read_word(end - 8),
		.immediate = record->id & TAGGED_IMMEDIATE ? read_word(end - 16) : 0,
		.length = record->length - trailer,
		.id = record->id,
	};
	return true;
}

/* A message that has no receive yet. */
struct memtug_claim {
	struct list node;
	struct memtug_endpoint *endpoint;
	struct memtug_peer *peer;
	struct label label;
	uint64_t order; /* 0 once it has left its queue */
	struct entry *entries;
	struct fetch *fetch; /* if the sender has its data */
	int status; /* why the data will never come */
	uint64_t held;
	char data[];
};

static force_inline bool pattern_matches(const struct pattern *pattern,
					 const struct memtug_peer *peer, uint64_t tag)
{
	return (tag & ~pattern->ignore) == pattern->tag &&
	       (pattern->source == peer || !pattern->source);
}

/* The one pattern of that shape that a message matches. */
static inline struct pattern shape_key(const struct shape *shape, struct memtug_peer *peer,
				       uint64_t tag)
{
	return (struct pattern){ shape->any_source ? NULL : peer, tag & ~shape->ignore,
				 shape->ignore };
}

/* tagged.c. The first returns null if there is no room, and the second if there is no memory. */
struct shape *shapes_get(struct shapes *shapes, const struct pattern *pattern);
struct space *space_create(struct tagged *tagged, unsigned int number);

static force_inline struct space *space_get(struct tagged *tagged, unsigned int number)
{
	return likely(tagged->spaces[number]) ? tagged->spaces[number] :
						space_create(tagged, number);
}

/* posted.c */
struct memtug_request *posted_search(struct posted *posted, struct memtug_peer *peer, uint64_t tag);
void posted_unindex(struct posted *posted, struct memtug_request *request);

static force_inline void posted_add(struct posted *posted, struct memtug_request *request)
{
	list_insert(&posted->fresh, &request->node);
}

/* The oldest receive, if it matches. */
static force_inline struct memtug_request *posted_first(struct posted *posted,
							const struct memtug_peer *peer,
							uint64_t tag)
{
	struct memtug_request *first = request_of(posted->fresh.next);

	if (likely(list_empty(&posted->indexed) && !list_empty(&posted->fresh) &&
		   pattern_matches(&first->receive.pattern, peer, tag)))
		return first;
	return NULL;
}

/* The oldest receive that matches. It stays in the queue until it is started or ended. */
static force_inline struct memtug_request *posted_find(struct posted *posted,
						       struct memtug_peer *peer, uint64_t tag)
{
	struct memtug_request *first = posted_first(posted, peer, tag);

	return first ? first : posted_search(posted, peer, tag);
}

/* unexpected.c: the first returns null if there is no memory. Without @fetch it has room for data. */
struct memtug_claim *unexpected_add(struct memtug_peer *peer, struct unexpected *queue,
				    const struct label *label, struct fetch *fetch);
struct memtug_claim *unexpected_find(struct unexpected *queue, const struct pattern *pattern);
void unexpected_claim(struct memtug_claim *message);
void unexpected_free(struct memtug_claim *message);

/* arrive.c: gives a live receive a message that was waiting, and frees that. */
void receive_take(struct memtug_request *request, struct memtug_claim *message);
void envelope_fill(struct memtug_envelope *envelope, struct memtug_peer *peer,
		   const struct label *label);

/* Ends the message that is coming in parts from a peer that has failed. */
void arrival_abort(struct memtug_peer *peer);

/* direct.c: for an endpoint that is not shared. Returns whether it has received a whole message. */
bool receive_directly(const struct pattern *pattern, const struct buffer *buffer,
		      const struct op_ctx *ctx);

/* Like op_init(), for a call that reports through its result alone. */
static force_inline int op_init_inline(struct op_ctx *ctx,
					   const struct memtug_endpoint *endpoint,
					   const struct memtug_op *op)
{
	int err = op_init(ctx, endpoint, op, NULL);

	if (unlikely(!err && (ctx->counter || ctx->done)))
		return fail(-EINVAL, "this call takes no counter and no callback");
	return err;
}

#endif
