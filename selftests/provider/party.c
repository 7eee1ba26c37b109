// SPDX-License-Identifier: GPL-2.0
/* Opening parties, and waiting for their entries. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "party.h"

#define SETTLE_ROUNDS 200

struct fi_info *hints_new(void)
{
	char self[PATH_MAX] = { 0 }, *folder;
	struct fi_info *hints;

	SYS(readlink("/proc/self/exe", self, sizeof(self) - 1));
	*strrchr(self, '/') = '\0';
	SYS(asprintf(&folder, "%s/../../lib/libfabric", self));
	SYS(setenv("FI_PROVIDER_PATH", folder, 1));
	SYS(setenv("MEMTUG_SETTINGS_FILE", "/dev/null", 1));
	SYS(unsetenv("FI_PROVIDER"));
	free(folder);
	hints = fi_allocinfo();
	CHECK(hints);
	hints->fabric_attr->prov_name = strdup("memtug");
	return hints;
}

static void open_endpoint(struct party *party)
{
	struct fi_cq_attr cq = { .size = 1,
				 .format = FI_CQ_FORMAT_TAGGED,
				 .wait_obj = party->wait };
	struct fi_cntr_attr counter = { .wait_obj = party->wait };
	size_t size = sizeof(party->name);

	MUST(fi_av_open(party->domain, &(struct fi_av_attr){ 0 }, &party->av, NULL));
	MUST(fi_cq_open(party->domain, &cq, &party->cq, NULL));
	MUST(fi_cntr_open(party->domain, &counter, &party->sent, NULL));
	MUST(fi_cntr_open(party->domain, &counter, &party->received, NULL));
	MUST(fi_endpoint(party->domain, party->info, &party->ep, NULL));
	MUST(fi_ep_bind(party->ep, &party->av->fid, 0));
	MUST(fi_ep_bind(party->ep, &party->cq->fid, FI_TRANSMIT | FI_RECV | party->cq_flags));
	MUST(fi_ep_bind(party->ep, &party->sent->fid, FI_SEND | FI_READ | FI_WRITE));
	MUST(fi_ep_bind(party->ep, &party->received->fid, FI_RECV));
	MUST(fi_enable(party->ep));
	MUST(fi_getname(&party->ep->fid, party->name, &size));
	CHECK_EQ(sizeof(party->name), size);
}

void party_open(struct party *party)
{
	struct fi_info *hints = hints_new();

	hints->caps = ALL_CAPS;
	hints->domain_attr->mr_mode = FI_MR_ALLOCATED;
	hints->domain_attr->threading = party->threading ?: FI_THREAD_DOMAIN;
	MUST(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &party->info));
	fi_freeinfo(hints);
	MUST(fi_fabric(party->info->fabric_attr, &party->fabric, NULL));
	MUST(fi_domain(party->fabric, party->info, &party->domain, NULL));
	open_endpoint(party);
}

void party_close(struct party *party)
{
	if (!party->info)
		return;
	MUST(fi_close(&party->ep->fid));
	MUST(fi_close(&party->received->fid));
	MUST(fi_close(&party->sent->fid));
	MUST(fi_close(&party->cq->fid));
	MUST(fi_close(&party->av->fid));
	MUST(fi_close(&party->domain->fid));
	MUST(fi_close(&party->fabric->fid));
	fi_freeinfo(party->info);
	party->info = NULL;
}

fi_addr_t party_insert(struct party *party, const char *name)
{
	fi_addr_t address;

	CHECK_EQ(1, fi_av_insert(party->av, name, 1, &address, 0, NULL));
	return address;
}

void party_pair(struct party *a, struct party *b)
{
	party_open(a);
	party_open(b);
	CHECK_EQ(PEER, party_insert(a, b->name));
	CHECK_EQ(PEER, party_insert(b, a->name));
	a->other = b;
	b->other = a;
}

static void drive(struct party *party)
{
	if (party && party->info)
		fi_cq_read(party->cq, NULL, 0);
}

/* The pauses let the clock tick, which is when an endpoint looks at its sockets. */
void party_settle(struct party *party)
{
	for (int i = 0; i < SETTLE_ROUNDS; i++) {
		drive(party);
		drive(party->other);
		usleep(100);
	}
}

struct fi_cq_err_entry party_expect_from(struct party *party, void *context, int err,
					 fi_addr_t *source)
{
	int64_t end = now_ms() + PATIENCE_MS;
	struct fi_cq_err_entry entry = { 0 };
	ssize_t result;

	while ((result = fi_cq_readfrom(party->cq, &entry, 1, source)) == -FI_EAGAIN) {
		CHECK(now_ms() < end);
		drive(party->other);
	}
	if (result == -FI_EAVAIL)
		result = fi_cq_readerr(party->cq, &entry, 0);
	CHECK_EQ(1, result);
	CHECK_EQ(err, entry.err);
	CHECK_EQ(context, entry.op_context);
	return entry;
}

struct fi_cq_err_entry party_expect(struct party *party, void *context, int err)
{
	fi_addr_t source;

	return party_expect_from(party, context, err, &source);
}

void party_expect_nothing(struct party *party)
{
	party_settle(party);
	CHECK_EQ(-FI_EAGAIN, fi_cq_read(party->cq, NULL, 0));
}

struct fid_mr *party_register(struct party *party, void *memory, size_t length, uint64_t access,
			      uint64_t key)
{
	struct fid_mr *mr;

	MUST(fi_mr_reg(party->domain, memory, length, access, 0, key, 0, &mr, NULL));
	CHECK_EQ(key, fi_mr_key(mr));
	return mr;
}
