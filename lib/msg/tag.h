/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tag matching. Each tag space has two queues: posted receives, which wait for a message, and
 * unexpected messages, which wait for a receive. Nothing in one ever matches anything in the other.
 *
 * Most programs match at or near the head, so each queue is a plain list, and is indexed only when a
 * search has had to go further. A wildcard cannot be hashed, but programs use few different masks. So
 * the index has one key for each mask in use, and a search costs one look-up a mask.
 */
#ifndef MSG_TAG_H
#define MSG_TAG_H

#include "core/client.h"
#include "msg/msg.h"
#include "msg/tag_index.h"
#include "msg/tag_internal.h"

#define TAG_PROTOCOL 5
#define TAG_EAGER RECORD_KIND(TAG_PROTOCOL, MSG_EAGER)
#define TAG_FIRST RECORD_KIND(TAG_PROTOCOL, MSG_FIRST)
#define TAG_RTS RECORD_KIND(TAG_PROTOCOL, MSG_RTS)
#define TAG_IMMEDIATE 0x80 /* in a record's id, the rest of which is the space */

#define TAG_SPACES (TAG_INTERNAL_SPACE + 1)
#define SCAN_MAX 8 /* steps along a list before the index is worth its cost */
#define SPARE_STACKS 13 /* a prime, since the sizes that it hashes are often powers of two */
#define UNEXPECTED_MASKS 16 /* that can have keys of their own, at an index entry a message */

/* The wildcards of a pattern. */
struct tag_mask {
	uint64_t ignore;
	bool any_source;
	uint64_t mark; /* posted: how many have it; unexpected: the last order that is indexed */
};

struct posted_queue {
	struct list unindexed; /* oldest first */
	struct list indexed;
	uint64_t order;
	struct tag_index index;
	struct tag_mask *masks;
	unsigned int mask_count;
	unsigned int mask_room;
	unsigned int steps_earned; /* see tag_batch.c */
};

struct unexpected_queue {
	struct list messages; /* oldest first */
	uint64_t order;
	struct tag_index index;
	uint64_t wasted; /* steps past messages that only shared a key with the one wanted */
	/* The first is shared: it has every wildcard of the patterns that have no mask of their own. */
	struct tag_mask masks[1 + UNEXPECTED_MASKS];
	unsigned int mask_count;
	/* The orders of the last message that was passed over for its backlog, and of the other. */
	uint64_t passed;
	uint64_t passed_by;
};

struct tag_space {
	struct posted_queue posted;
	struct unexpected_queue unexpected;
};

struct tag_endpoint {
	struct tag_space *spaces[TAG_SPACES]; /* each is made when it is first used */
	struct list claimed;
	struct list throttled; /* peers that have been told to hold back */
	uint64_t held; /* bytes of unexpected messages from peers that are there */
	uint64_t leftovers; /* and from those that have failed */
	unsigned int probes; /* that are waiting */
	bool stalled; /* some peer's ring is not being read, for want of room */
	unsigned int fastpath_streak; /* see tag_fastpath.c */
	uint64_t spare_bytes;
	struct memtug_claim *spares[SPARE_STACKS]; /* see tag_spare.c */
	memtug_match_fn on_match;
	struct endpoint_client holder; /* busy while some peer may be holding messages back */
	struct list open_matches; /* see tag_overtake.c */
	struct endpoint_client overtaker; /* busy while there are any */
	struct list backed_up; /* see tag_backlog.c */
	bool caught_up; /* one has left that list since its messages were last offered */
	struct endpoint_client backlog; /* busy while there is either */
};

/* As struct lane_wants. */
struct tag_set {
	uint64_t spaces;
	uint64_t ones;
	uint64_t zeros;
};

struct tag_peer {
	struct list throttled; /* on the endpoint's list */
	struct memtug_peer *peer;
	uint64_t held;
	enum throttle throttle;
	bool failed;
	bool lagging; /* see tag_overtake.c */
	uint32_t messages; /* a guarded client's unexpected ones */
	uint32_t put_back; /* and those among them that have that flag */
	struct list backed_up; /* on the endpoint's list */
	struct tag_set
		wants; /* the peer's, when they were last found to want nothing in its queue */
};

struct tag_recv {
	struct memtug_request request;
	union {
		struct tag_pattern pattern;
		/* Once a long message has matched. The request's owner is its rendezvous, if any. */
		struct {
			struct memtug_peer *peer;
			uint64_t tag;
			uint64_t immediate;
		} message;
	};
	struct buffer buffer;
	struct memtug_envelope *envelope;
	struct index_entry *entry; /* in its space's index */
	uint64_t order; /* among those in the index; or its long message's, among unexpected ones */
	uint64_t length; /* of its message */
	const struct memtug_peer *sender; /* once @matched is set; only to compare with */
	unsigned int space;
	bool matched;
	bool conditional;
	uint8_t message_id;
};

_Static_assert(sizeof(struct tag_recv) <= 3 * (size_t)CACHE_LINE, "a receive takes three lines");

extern const struct protocol tag_protocol;

static force_inline struct tag_endpoint *tag_endpoint(const struct memtug_endpoint *endpoint)
{
	return endpoint->state[TAG_PROTOCOL];
}

static inline struct tag_peer *tag_peer(const struct memtug_peer *peer)
{
	return peer->state[TAG_PROTOCOL];
}

static force_inline struct tag_recv *tag_recv(struct memtug_request *request)
{
	return container_of(request, struct tag_recv, request);
}

static force_inline unsigned int tag_space_of(const struct msg_header *header)
{
	return header->id & ~TAG_IMMEDIATE;
}

static force_inline uint8_t tag_trailer_size(uint8_t id)
{
	return id & TAG_IMMEDIATE ? 16 : 8;
}

/* Like read_once(), but into a register. */
static force_inline uint64_t read_word(const char *shared)
{
	uint64_t word;

	memcpy(&word, shared, sizeof(word));
	__asm__("" : "+r"(word));
	return word;
}

/* Reads the header of an eager message. Returns false if the record is too short to have one. */
static force_inline bool tag_read_trailer(struct msg_header *header,
					  const struct ring_record *record)
{
	const char *end = (const char *)record->data + record->length;
	uint32_t trailer = tag_trailer_size(record->id);

	if (unlikely(record->length < trailer))
		return false;
	*header = (struct msg_header){
		.tag = read_word(end - 8),
		.immediate = record->id & TAG_IMMEDIATE ? read_word(end - 16) : 0,
		.length = record->length - trailer,
		.id = record->id,
	};
	return true;
}

/* The same for the record at a cursor, whose shortest payload is the trailer that @id calls for. */
static force_inline bool tag_peek_short(struct msg_header *header, const struct ring_cursor *cursor,
					uint8_t id)
{
	uint64_t length = ring_cursor_peek(cursor);
	const char *trailer;

	if (length > RING_SHORT_MAX - tag_trailer_size(id))
		return false;
	trailer = cursor->cell + RING_HEADER + length;
	*header = (struct msg_header){
		.tag = read_word(trailer + tag_trailer_size(id) - 8),
		.immediate = id & TAG_IMMEDIATE ? read_word(trailer) : 0,
		.length = length,
		.id = id,
	};
	return true;
}

/* A message that has no receive yet. */
struct memtug_claim {
	union {
		struct list node;
		struct memtug_claim *next_spare;
	};
	struct memtug_endpoint *endpoint;
	struct memtug_peer *peer; /* null once it has been removed */
	struct memtug_peer *payer; /* its sender if that is guarded, whether removed or not */
	struct msg_header header;
	uint64_t order; /* 0 once it has left its queue */
	struct index_entry *entries;
	struct rndv_recv *rndv; /* if the sender has its data */
	int status; /* why the data will never come */
	uint32_t put_back; /* by a receive, and its guarded client has yet to finish it */
	uint64_t held;
	uint64_t capacity; /* of @data: 0 for an RTS, and otherwise all that is wanted */
	char data[];
};

static force_inline bool pattern_matches(const struct tag_pattern *pattern,
					 const struct memtug_peer *peer, uint64_t tag)
{
	return (tag & ~pattern->ignore) == pattern->tag &&
	       (pattern->source == peer || !pattern->source);
}

/* The one pattern with that mask that a message matches. */
static inline struct tag_pattern tag_mask_key(const struct tag_mask *mask, struct memtug_peer *peer,
					      uint64_t tag)
{
	return (struct tag_pattern){ mask->any_source ? NULL : peer, tag & ~mask->ignore,
				     mask->ignore };
}

/* The mask of @pattern among the first @count, or else the end of those. */
static inline struct tag_mask *tag_mask_find(struct tag_mask *masks, unsigned int count,
					     const struct tag_pattern *pattern)
{
	for (; count && (masks->ignore != pattern->ignore || masks->any_source != !pattern->source);
	     count--)
		masks++;
	return masks;
}

/* tag.c: returns null if there is no memory. */
struct tag_space *space_create(struct tag_endpoint *tags, unsigned int number);

static force_inline struct tag_space *space_get(struct tag_endpoint *tags, unsigned int number)
{
	return likely(tags->spaces[number]) ? tags->spaces[number] : space_create(tags, number);
}

/* tag_posted.c */
struct memtug_request *posted_search(struct posted_queue *posted, struct memtug_peer *peer,
				     uint64_t tag);
void posted_unindex(struct posted_queue *posted, struct memtug_request *request);

static force_inline void posted_add(struct posted_queue *posted, struct memtug_request *request)
{
	list_insert(&posted->unindexed, &request->node);
}

/* The oldest receive, if it matches. */
static force_inline struct memtug_request *posted_first(struct posted_queue *posted,
							const struct memtug_peer *peer,
							uint64_t tag)
{
	struct memtug_request *first = request_of(posted->unindexed.next);

	if (likely(list_empty(&posted->indexed) && !list_empty(&posted->unindexed) &&
		   pattern_matches(&tag_recv(first)->pattern, peer, tag)))
		return first;
	return NULL;
}

/* The oldest receive that matches. It stays in the queue until it is started or ended. */
static force_inline struct memtug_request *posted_find(struct posted_queue *posted,
						       struct memtug_peer *peer, uint64_t tag)
{
	struct memtug_request *first = posted_first(posted, peer, tag);

	return first ? first : posted_search(posted, peer, tag);
}

/* Asks the match handler about a receive that has found its message, and ends it on a refusal. */
static force_inline bool recv_declines(struct memtug_request *request)
{
	memtug_match_fn handler;

	if (likely(!tag_recv(request)->conditional))
		return false;
	tag_recv(request)->conditional = false;
	handler = tag_endpoint(request->endpoint)->on_match;
	if (!handler || handler(request->arg))
		return false;
	request_end(request, -ECANCELED);
	return true;
}

/* The oldest receive that matches and does not decline. The caller must give it the message. */
static force_inline struct memtug_request *posted_take(struct posted_queue *posted,
						       struct memtug_peer *peer, uint64_t tag)
{
	struct memtug_request *request;

	do
		request = posted_find(posted, peer, tag);
	while (request && recv_declines(request));
	return request;
}

/* What an allocation takes, with malloc's own header and rounding. */
#define HEAP_COST(size) align_up((size) + sizeof(size_t), 16)

static inline uint64_t message_cost(uint64_t capacity)
{
	return HEAP_COST(sizeof(struct memtug_claim) + capacity);
}

/* tag_spare.c: returns null if there is no memory. The caller sets every member. */
struct memtug_claim *message_alloc(struct memtug_endpoint *endpoint, uint64_t capacity);
void message_recycle(struct memtug_claim *message);
void spares_free(struct memtug_endpoint *endpoint);

/* tag_unexpected.c: returns null if there is no memory. @order is 0 for a message that is new. */
struct memtug_claim *unexpected_add(struct memtug_peer *peer, struct unexpected_queue *queue,
				    const struct msg_header *header, uint64_t capacity,
				    struct rndv_recv *rndv, uint64_t order);
struct memtug_claim *unexpected_find(struct unexpected_queue *queue,
				     const struct tag_pattern *pattern);
void unexpected_claim(struct memtug_claim *message);
void unexpected_free(struct memtug_claim *message);

/* Takes the messages of @peer, or if that is null of all peers, away from their sender. */
void unexpected_orphan(struct unexpected_queue *queue, const struct memtug_peer *peer);

/* tag_limit.c: whether to take one more unexpected message from the peer now. */
bool limit_admits(struct memtug_peer *peer);
void limit_charge(struct memtug_claim *message, uint64_t bytes);
void limit_uncharge(struct memtug_claim *message, uint64_t bytes);
void limit_peer_failed(struct memtug_peer *peer);
void limit_orphan(struct memtug_claim *message);

/* tag_recv.c: whether a request is a receive that has matched a message from @peer. */
bool tag_recv_is_from(struct memtug_request *request, const struct memtug_peer *peer);

/* tag_overtake.c */
void overtake_init(struct memtug_endpoint *endpoint);

/* Messages that were passed over may be received now. */
void overtake_look_again(struct memtug_endpoint *endpoint);

/* A receive, still as posted, has matched a guarded client's long message; and has done with it. */
void overtake_watch(struct memtug_request *request);
void overtake_forget(struct memtug_request *request);

/* That message has failed. Returns false if the receive is to fail with it. */
bool overtake_repost(struct memtug_request *request);

/* The user would like the receive to end, so it must not be posted again. */
void overtake_cancel(struct memtug_request *request);

/* The message for a receive, or null, given the @oldest that matches, which is a guarded client's. */
struct memtug_claim *overtake_choose(struct unexpected_queue *queue,
				     const struct tag_pattern *pattern,
				     struct memtug_claim *oldest);

/* tag_backlog.c */
void backlog_init(struct memtug_endpoint *endpoint);
void backlog_end(struct memtug_peer *peer);

static inline bool tag_is_backed_up(const struct memtug_peer *peer)
{
	return peer && peer->link.guarded && list_linked(&tag_peer(peer)->backed_up);
}

/* The copies that are kept for a guarded client have grown. */
void backlog_update(struct memtug_peer *peer);

/* For guard_wait() on the request of a send: returns whether that now goes on from a copy. */
bool backlog_copy_send(const void *arg, uint64_t waited_ns);

/* As in struct protocol. */
bool backlog_others_wait(const struct memtug_endpoint *endpoint, const struct memtug_peer *peer);
void backlog_copy_sends(struct memtug_peer *peer, uint64_t waited_ns);

/* A receive has put a guarded client's message back; and any such client's has ended or matched. */
void backlog_add_unfinished(struct memtug_claim *message);
void backlog_remove_unfinished(struct memtug_claim *message);

/* In place of posted_take(), for a client that is backed up. */
struct memtug_request *backlog_take_receive(struct posted_queue *posted,
					    const struct memtug_peer *peer, uint64_t tag);

/* tag_hold.c, for the receiver. Only peers under THROTTLE_UNWANTED are concerned. */
void hold_init(struct memtug_endpoint *endpoint);
void hold_forget_wants(struct memtug_peer *peer);
void hold_want(struct memtug_endpoint *endpoint, unsigned int space,
	       const struct tag_pattern *pattern);

/* tag_hold.c, for the sender: see struct msg_class. */
bool hold_is_held(struct memtug_peer *peer, const struct msg *msg);

/* tag_match.c: gives a live receive a message that was waiting, and frees that. */
void tag_match_unexpected(struct memtug_request *request, struct memtug_claim *message);

/* Ends a receive that is in the middle of its message, which becomes unexpected again. */
bool tag_unmatch(struct memtug_request *request);

/* The steps of that before and after the receive ends. The first may return null. */
struct memtug_claim *tag_put_back(struct memtug_request *request);
void tag_offer_to_posted(struct memtug_claim *message);

/*
 * Receives the oldest message of a queue that is not empty, if it matches, has all arrived and fits.
 * That takes no request. Returns whether it has.
 */
bool tag_take_oldest(struct unexpected_queue *queue, const struct tag_pattern *pattern, void *data,
		     uint64_t room, struct memtug_envelope *envelope);

enum rx_status tag_handle_eager(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status tag_handle_first(struct memtug_peer *peer, const struct ring_record *record);
enum rx_status tag_handle_rts(struct memtug_peer *peer, const struct ring_record *record);

#define TAG_AWAITING_MIN 2048 /* a shorter message costs little to keep */

/*
 * Whether an unexpected message should wait for the next progress call. The program has yet to see the
 * last one end, and if it then posts a receive, that saves a copy.
 */
static inline bool tag_awaits_receive(const struct memtug_peer *peer, uint64_t length)
{
	return length >= TAG_AWAITING_MIN && !peer->link.gone &&
	       reassembly_just_ended(msg_reassembly(peer), peer->endpoint);
}

/* Keeps an eager message that has found no receive. Returns false if there is no memory. */
bool tag_keep_eager(struct memtug_peer *peer, struct tag_space *space,
		    const struct msg_header *header, const void *data);

/* tag_batch.c */
int tag_handle_batch(struct memtug_peer *peer, uint8_t id, uint32_t length, int most);

/* tag_send.c, for a caller that has checked @ctx and @buffer: sends now, or returns false. */
bool tag_send_now(struct memtug_peer *peer, uint64_t tag, const struct buffer *buffer,
		  const struct op_ctx *ctx);

/* Or else starts the send, with a request. If it is @detachable, msg_send_detach() will work. */
int tag_send_held(struct memtug_peer *peer, uint64_t tag, const struct buffer *buffer,
		  struct op_ctx ctx, bool detachable, struct memtug_request **request);

/* tag_recv.c: likewise posts a receive, with a request of its own whatever @ctx has. */
int tag_receive_held(struct memtug_endpoint *endpoint, const struct tag_pattern *pattern,
		     const struct buffer *buffer, struct op_ctx ctx,
		     struct memtug_request **request);

/* tag_wait.c: memtug_tag_send_wait() and memtug_tag_receive_wait(), less their fast paths. */
int tag_send_wait(struct memtug_peer *peer, uint64_t tag, const void *data, uint64_t length,
		  const struct memtug_op *op, int timeout_ms, struct memtug_request **handle);
int tag_receive_wait(struct memtug_endpoint *endpoint, struct memtug_peer *source, uint64_t tag,
		     uint64_t ignore, void *data, uint64_t room, const struct memtug_op *op,
		     int timeout_ms, struct memtug_request **handle);

/* @envelope has at least this release's size. What lies beyond that is left alone. */
static force_inline void envelope_write(struct memtug_envelope *envelope, struct memtug_peer *peer,
					const struct msg_header *header, uint64_t received)
{
	if (peer)
		peer->known = true;
	*envelope = (struct memtug_envelope){
		.size = envelope->size,
		.flags = header->id & TAG_IMMEDIATE ? MEMTUG_ENVELOPE_IMMEDIATE : 0,
		.peer = peer,
		.tag = header->tag,
		.immediate = header->immediate,
		.length = header->length,
		.received = received,
		.path = MEMTUG_PATH_COPY,
	};
}

/* Whether envelope_write() fills all of it, if there is one. */
static force_inline bool envelope_is_plain(const struct memtug_envelope *envelope)
{
	return !envelope || envelope->size == sizeof(*envelope);
}

/* tag_match.c: fills an envelope of any size, with nothing received yet. */
void envelope_fill(struct memtug_envelope *envelope, struct memtug_peer *peer,
		   const struct msg_header *header);

/* Stands for no options, so that a fast path has one form. */
static const struct memtug_op op_defaults = { .size = sizeof(op_defaults) };

/* Whether the arguments of a receive, none of them checked yet, call for no lock and no error. */
static force_inline bool recv_is_routine(const struct memtug_endpoint *endpoint,
					 const struct memtug_peer *source, const void *data,
					 uint64_t room, const struct memtug_op *op)
{
	return likely(endpoint && endpoint_is_exclusive(endpoint) && !endpoint->closed &&
		      (data || !room) && room <= UINTPTR_MAX - (uintptr_t)data &&
		      (!source || (source->endpoint == endpoint && source->link.hello_received &&
				   !source->link.error)) &&
		      op_is_plain(op, endpoint) && envelope_is_plain(op->envelope));
}

/* Like op_init(), for a call that reports through its result alone. */
static force_inline int op_init_inline(struct op_ctx *ctx, const struct memtug_endpoint *endpoint,
				       const struct memtug_op *op)
{
	int err = op_init(ctx, endpoint, op, NULL);

	if (unlikely(!err && (ctx->counter || ctx->done)))
		return fail(-EINVAL, "this call takes no counter and no callback");
	return err;
}

#endif
