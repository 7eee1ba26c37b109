// SPDX-License-Identifier: GPL-2.0
/* A peer of release 1 as if on another node: frames over libfabric's tcp provider, on loopback. */
#include "peer.h"

#ifdef HAVE_LIBFABRIC
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#define PROVIDER "tcp;ofi_rxm"
#define NUMBER 3 /* of this peer's conduit */
#define WINDOW (64 * KIB)
#define PART_MAX (FRAME_MAX - sizeof(struct frame) - 8)

struct conduit {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *sent, *received;
	struct fid_ep *ep;
	fi_addr_t to;
	uint64_t job_key;
	uint32_t next, expected, consumed;
	struct frame in;
	char payload[FRAME_MAX - sizeof(struct frame)];
};

static struct fi_info *find_provider(void)
{
	struct fi_info *info = NULL, *hints = fi_allocinfo();

	CHECK(hints);
	hints->caps = FI_MSG | FI_RMA | FI_READ;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup(PROVIDER);
	fi_getinfo(FI_VERSION(1, 9), "127.0.0.1", NULL, FI_SOURCE, hints, &info);
	fi_freeinfo(hints);
	return info;
}

const char *far_obstacle(void)
{
	struct fi_info *info = find_provider();

	fi_freeinfo(info);
	return info ? NULL : "libfabric has no " PROVIDER " on loopback";
}

static void conduit_open(struct conduit *conduit)
{
	struct fi_cq_attr queue = { .format = FI_CQ_FORMAT_MSG };

	conduit->info = find_provider();
	MUST(fi_fabric(conduit->info->fabric_attr, &conduit->fabric, NULL));
	MUST(fi_domain(conduit->fabric, conduit->info, &conduit->domain, NULL));
	MUST(fi_av_open(conduit->domain, &(struct fi_av_attr){ 0 }, &conduit->av, NULL));
	MUST(fi_cq_open(conduit->domain, &queue, &conduit->sent, NULL));
	MUST(fi_cq_open(conduit->domain, &queue, &conduit->received, NULL));
	MUST(fi_endpoint(conduit->domain, conduit->info, &conduit->ep, NULL));
	MUST(fi_ep_bind(conduit->ep, &conduit->av->fid, 0));
	MUST(fi_ep_bind(conduit->ep, &conduit->sent->fid, FI_TRANSMIT));
	MUST(fi_ep_bind(conduit->ep, &conduit->received->fid, FI_RECV));
	MUST(fi_enable(conduit->ep));
}

static uint16_t short_hash(uint64_t seed, const char *name)
{
	uint64_t hash = fnv(seed, name, strlen(name));

	return hash ^ hash >> 16 ^ hash >> 32 ^ hash >> 48;
}

static void add_card(struct old *old, const struct conduit *conduit)
{
	struct card *card = &old->address.contact.card;
	size_t length = sizeof(card->name);

	MUST(fi_getname(&conduit->ep->fid, card->name, &length));
	card->number = NUMBER;
	card->length = card->stored = length;
	while (!card->name[card->stored - 1])
		card->stored--;
	card->protocol = short_hash(this_node() ^ conduit->info->addr_format, PROVIDER);
	card->network = short_hash(FNV_START, conduit->info->fabric_attr->name);
	old->address.contact.node = old->address.contact.identity.id;
	wrap(&old->address.blob, 'A', offsetof(struct address, contact.card.name) + card->stored);
}

static void step(struct old *old)
{
	const struct conduit *conduit = old->conduit;

	fi_cq_read(conduit->sent, NULL, 0);
	memtug_endpoint_progress(old->live);
}

/* Returns the length that the completion gives. */
static size_t complete(struct old *old, struct fid_cq *queue)
{
	struct fi_cq_msg_entry entry;
	ssize_t count;

	WAIT_WITH(step(old), (count = fi_cq_read(queue, &entry, 1)) != -FI_EAGAIN);
	CHECK_EQ(1, count);
	return entry.len;
}

static uint64_t frame_key(const struct conduit *conduit, const struct address *to)
{
	return to->contact.identity.secret[0] ^ to->contact.identity.secret[1] ^ conduit->job_key;
}

static void transmit(struct old *old, struct frame frame, const void *data, size_t length)
{
	struct conduit *conduit = old->conduit;
	char bytes[FRAME_MAX];
	ssize_t err;

	frame.key = frame_key(conduit, &old->theirs);
	frame.sender = old->address.contact.identity.id;
	frame.acked = conduit->expected;
	frame.credit = conduit->consumed;
	frame.conduit = NUMBER;
	memcpy(mempcpy(bytes, &frame, sizeof(frame)), data, length);
	WAIT_WITH(step(old), (err = fi_send(conduit->ep, bytes, sizeof(frame) + length, NULL,
					    conduit->to, NULL)) != -FI_EAGAIN);
	CHECK_EQ(0, err);
	complete(old, conduit->sent);
}

/* Returns the length of its payload. One connection keeps frames in order. */
static size_t await_frame(struct old *old)
{
	struct conduit *conduit = old->conduit;
	size_t length;

	CHECK_EQ(0, fi_recv(conduit->ep, &conduit->in, FRAME_MAX, NULL, FI_ADDR_UNSPEC, NULL));
	length = complete(old, conduit->received);
	CHECK(length >= sizeof(struct frame));
	CHECK_EQ(frame_key(conduit, &old->address), conduit->in.key);
	CHECK_EQ(old->theirs.contact.identity.id, conduit->in.sender);
	CHECK_EQ(old->theirs.contact.card.number, conduit->in.conduit);
	return length - sizeof(struct frame);
}

/* No test sends as much as the live endpoint's window, so this does not wait for credit. */
static void send_far(struct old *old, uint8_t kind, uint8_t id, const void *data, uint64_t length)
{
	struct conduit *conduit = old->conduit;
	struct frame frame = { .sequence = conduit->next++, .kind = kind, .id = id };
	uint32_t part[FRAME_MAX / sizeof(uint32_t)] = { length, 0 };

	frame.type = length <= PART_MAX ? FRAME_RECORD : FRAME_PART;
	if (frame.type == FRAME_RECORD)
		transmit(old, frame, data, length);
	for (; frame.type == FRAME_PART && part[1] < length; part[1] += PART_MAX) {
		size_t size = length - part[1] < PART_MAX ? length - part[1] : PART_MAX;

		memcpy(&part[2], (const char *)data + part[1], size);
		transmit(old, frame, part, 8 + size);
	}
}

/* Returns whether the frame ends a record. */
static bool take_frame(struct old *old, size_t length, struct record *record)
{
	struct conduit *conduit = old->conduit;
	uint32_t part[2] = { length, 0 };
	const char *data = conduit->payload;

	if (conduit->in.type == FRAME_ACK)
		return false;
	CHECK_EQ(conduit->expected, conduit->in.sequence);
	if (conduit->in.type == FRAME_NOTE) {
		conduit->expected++;
		transmit(old, (struct frame){ .type = FRAME_ACK }, "", 0);
		return false;
	}
	if (conduit->in.type != FRAME_RECORD) {
		CHECK_EQ(FRAME_PART, conduit->in.type);
		memcpy(part, data, sizeof(part));
		data += sizeof(part);
		length -= sizeof(part);
	}
	CHECK(part[0] <= MIB && part[1] + length <= part[0]);
	memcpy(old->inbox + part[1], data, length);
	*record = (struct record){ conduit->in.kind, conduit->in.id, part[0], old->inbox };
	return part[1] + length == part[0];
}

static struct record receive_far(struct old *old)
{
	struct conduit *conduit = old->conduit;
	struct record record;

	while (!take_frame(old, await_frame(old), &record))
		;
	conduit->expected++;
	conduit->consumed += record.length + RECORD_COST;
	transmit(old, (struct frame){ .type = FRAME_ACK }, "", 0);
	return record;
}

void far_call(struct old *old, const char *job_key)
{
	struct greeting greeting = { .version = 1, .window = WINDOW, .timeout_ms = 600000 };
	struct conduit *conduit = old->conduit = scratch(sizeof(*conduit));
	const struct card *card = &old->theirs.contact.card;
	char name[128] = "";

	conduit->job_key = fnv(FNV_START, job_key, strlen(job_key));
	conduit->next = conduit->expected = FIRST_POSITION;
	conduit_open(conduit);
	add_card(old, conduit);
	old_meet(old);
	CHECK_EQ(old->address.contact.card.protocol, card->protocol);
	CHECK(card->stored <= card->length && card->length <= sizeof(name));
	CHECK_EQ(1, fi_av_insert(conduit->av, memcpy(name, card->name, card->stored), 1,
				 &conduit->to, 0, NULL));

	greeting.contact = old->address.contact;
	transmit(old, (struct frame){ .type = FRAME_HELLO }, &greeting, sizeof(greeting));
	CHECK(await_frame(old) >= sizeof(greeting));
	CHECK_EQ(FRAME_WELCOME, conduit->in.type);
	memcpy(&greeting, conduit->payload, sizeof(greeting));
	CHECK(greeting.version >= 1 && greeting.window >= 4 * KIB && greeting.timeout_ms >= 100);
	CHECK_BYTES(&old->theirs.contact, &greeting.contact,
		    old->theirs.blob.length - sizeof(struct blob));
	old->send = send_far;
	old->receive = receive_far;
}

void far_read(struct old *old, const struct grant *grant, void *buffer, uint64_t length)
{
	struct conduit *conduit = old->conduit;
	ssize_t err;

	CHECK_EQ(old->theirs.contact.card.number, grant->conduit);
	WAIT_WITH(step(old), (err = fi_read(conduit->ep, buffer, length, NULL, conduit->to,
					    grant->address, grant->key, NULL)) != -FI_EAGAIN);
	CHECK_EQ(0, err);
	complete(old, conduit->sent);
}

void far_close(struct old *old)
{
	struct conduit *conduit = old->conduit;

	transmit(old,
		 (struct frame){ .type = FRAME_NOTE, .sequence = conduit->next, .kind = NOTE_BYE },
		 "", 0);
	WAIT_WITH(step(old), memtug_peer_status(old->handle));
	MUST(fi_close(&conduit->ep->fid));
	MUST(fi_close(&conduit->sent->fid));
	MUST(fi_close(&conduit->received->fid));
	MUST(fi_close(&conduit->av->fid));
	MUST(fi_close(&conduit->domain->fid));
	MUST(fi_close(&conduit->fabric->fid));
	fi_freeinfo(conduit->info);
}

#else

const char *far_obstacle(void)
{
	return "the tests were built without libfabric";
}

void far_call(struct old *old, const char *job_key)
{
	FAIL("%s", far_obstacle());
}

void far_read(struct old *old, const struct grant *grant, void *buffer, uint64_t length)
{
	FAIL("%s", far_obstacle());
}

void far_close(struct old *old)
{
	FAIL("%s", far_obstacle());
}

#endif
