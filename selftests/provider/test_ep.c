// SPDX-License-Identifier: GPL-2.0
/* Opening endpoints, and waiting for their entries. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "test_ep.h"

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

static void open_endpoint(struct test_ep *tep)
{
	struct fi_cq_attr cq = { .size = 1, .format = FI_CQ_FORMAT_TAGGED, .wait_obj = tep->wait };
	struct fi_cntr_attr counter = { .wait_obj = tep->wait };
	size_t size = sizeof(tep->name);

	MUST(fi_av_open(tep->domain, &(struct fi_av_attr){ 0 }, &tep->av, NULL));
	MUST(fi_cq_open(tep->domain, &cq, &tep->cq, NULL));
	MUST(fi_cntr_open(tep->domain, &counter, &tep->sent, NULL));
	MUST(fi_cntr_open(tep->domain, &counter, &tep->received, NULL));
	MUST(fi_endpoint(tep->domain, tep->info, &tep->ep, NULL));
	MUST(fi_ep_bind(tep->ep, &tep->av->fid, 0));
	MUST(fi_ep_bind(tep->ep, &tep->cq->fid, FI_TRANSMIT | FI_RECV | tep->cq_flags));
	MUST(fi_ep_bind(tep->ep, &tep->sent->fid, FI_SEND | FI_READ | FI_WRITE));
	MUST(fi_ep_bind(tep->ep, &tep->received->fid, FI_RECV));
	MUST(fi_enable(tep->ep));
	MUST(fi_getname(&tep->ep->fid, tep->name, &size));
	CHECK_EQ(sizeof(tep->name), size);
}

void test_ep_open(struct test_ep *tep)
{
	struct fi_info *hints = hints_new();

	hints->caps = ALL_CAPS;
	hints->domain_attr->mr_mode = FI_MR_ALLOCATED;
	hints->domain_attr->threading = tep->threading ?: FI_THREAD_DOMAIN;
	MUST(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &tep->info));
	fi_freeinfo(hints);
	MUST(fi_fabric(tep->info->fabric_attr, &tep->fabric, NULL));
	MUST(fi_domain(tep->fabric, tep->info, &tep->domain, NULL));
	open_endpoint(tep);
}

void test_ep_close(struct test_ep *tep)
{
	if (!tep->info)
		return;
	MUST(fi_close(&tep->ep->fid));
	MUST(fi_close(&tep->received->fid));
	MUST(fi_close(&tep->sent->fid));
	MUST(fi_close(&tep->cq->fid));
	MUST(fi_close(&tep->av->fid));
	MUST(fi_close(&tep->domain->fid));
	MUST(fi_close(&tep->fabric->fid));
	fi_freeinfo(tep->info);
	tep->info = NULL;
}

fi_addr_t test_ep_insert(struct test_ep *tep, const char *name)
{
	fi_addr_t address;

	CHECK_EQ(1, fi_av_insert(tep->av, name, 1, &address, 0, NULL));
	return address;
}

void test_ep_pair(struct test_ep *a, struct test_ep *b)
{
	test_ep_open(a);
	test_ep_open(b);
	CHECK_EQ(PEER, test_ep_insert(a, b->name));
	CHECK_EQ(PEER, test_ep_insert(b, a->name));
	a->other = b;
	b->other = a;
}

static void progress_once(struct test_ep *tep)
{
	if (tep && tep->info)
		fi_cq_read(tep->cq, NULL, 0);
}

/* The pauses let the clock tick, which is when an endpoint looks at its sockets. */
void test_ep_drain(struct test_ep *tep)
{
	for (int i = 0; i < SETTLE_ROUNDS; i++) {
		progress_once(tep);
		progress_once(tep->other);
		usleep(100);
	}
}

struct fi_cq_err_entry test_ep_expect_from(struct test_ep *tep, void *context, int err,
					   fi_addr_t *source)
{
	int64_t end = now_ms() + PATIENCE_MS;
	struct fi_cq_err_entry entry = { 0 };
	ssize_t result;

	while ((result = fi_cq_readfrom(tep->cq, &entry, 1, source)) == -FI_EAGAIN) {
		CHECK(now_ms() < end);
		progress_once(tep->other);
	}
	if (result == -FI_EAVAIL)
		result = fi_cq_readerr(tep->cq, &entry, 0);
	CHECK_EQ(1, result);
	CHECK_EQ(err, entry.err);
	CHECK_EQ(context, entry.op_context);
	return entry;
}

struct fi_cq_err_entry test_ep_expect(struct test_ep *tep, void *context, int err)
{
	fi_addr_t source;

	return test_ep_expect_from(tep, context, err, &source);
}

void test_ep_expect_nothing(struct test_ep *tep)
{
	test_ep_drain(tep);
	CHECK_EQ(-FI_EAGAIN, fi_cq_read(tep->cq, NULL, 0));
}

struct fid_mr *test_ep_register(struct test_ep *tep, void *memory, size_t length, uint64_t access,
				uint64_t key)
{
	struct fid_mr *mr;

	MUST(fi_mr_reg(tep->domain, memory, length, access, 0, key, 0, &mr, NULL));
	CHECK_EQ(key, fi_mr_key(mr));
	return mr;
}
