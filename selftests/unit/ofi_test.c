// SPDX-License-Identifier: GPL-2.0
/*
 * The libfabric driver on a mock provider, which has the habits of those that need a NIC. It carries
 * no frame. The real library is loaded first, since its helpers make and free the descriptions.
 */
#include <stdlib.h>

#include "kselftest_harness.h"
#include "net/channel.h"
#include "net/ofi/conduit.h"
#include "net/ofi/ofi.h"

static struct {
	/* What it is. */
	const char *provider;
	int mr_mode;
	size_t name_length;
	bool fills_any_room; /* with whatever follows its name */

	/* What has been done to it. */
	int open_objects;
	int bound_regions;
	int names; /* it gives a repeated name the same address, and keeps no count */
} mock;

/* Each of its objects is the largest that libfabric has. */
struct object {
	union {
		struct fid fid;
		struct fid_fabric fabric;
		struct fid_domain domain;
		struct fid_av av;
		struct fid_cq cq;
		struct fid_ep ep;
		struct fid_mr mr;
	};
	struct object *bound_to;
	int bindings;
};

static ssize_t take_buffer(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	return 0;
}

static ssize_t read_nothing(struct fid_cq *cq, void *entries, size_t count)
{
	return -FI_EAGAIN;
}

static int close_object(struct fid *fid)
{
	struct object *object = (struct object *)fid;

	if (object->bindings)
		return -FI_EBUSY;
	if (object->bound_to) {
		object->bound_to->bindings--;
		mock.bound_regions--;
	}
	mock.open_objects--;
	free(object);
	return 0;
}

static int bind_object(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct object *object = (struct object *)fid;

	if (fid->fclass == FI_CLASS_MR) {
		object->bound_to = (struct object *)other;
		object->bound_to->bindings++;
		mock.bound_regions++;
	}
	return 0;
}

static int control_object(struct fid *fid, int command, void *arg)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static struct object *new_object(size_t fclass)
{
	static struct fi_ops ops = { .size = sizeof(ops),
				     .close = close_object,
				     .bind = bind_object,
				     .control = control_object };
	struct object *object = calloc(1, sizeof(*object));

	object->fid = (struct fid){ fclass, NULL, &ops };
	mock.open_objects++;
	return object;
}

static int get_name(struct fid *fid, void *name, size_t *length)
{
	if (*length < mock.name_length)
		return -FI_ETOOSMALL;
	if (!mock.fills_any_room)
		*length = mock.name_length;
	memset(name, 0xff, *length);
	return 0;
}

static int insert_name(struct fid_av *av, const void *name, size_t count, fi_addr_t *address,
		       uint64_t flags, void *context)
{
	mock.names = 1;
	*address = 0;
	return 1;
}

static int remove_name(struct fid_av *av, fi_addr_t *address, size_t count, uint64_t flags)
{
	mock.names = 0;
	return 0;
}

static int open_av(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		   void *context)
{
	static struct fi_ops_av ops = { .insert = insert_name, .remove = remove_name };

	*av = &new_object(FI_CLASS_AV)->av;
	(*av)->ops = &ops;
	return 0;
}

static int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
		   void *context)
{
	static struct fi_ops_cq ops = { .read = read_nothing };

	*cq = &new_object(FI_CLASS_CQ)->cq;
	(*cq)->ops = &ops;
	return 0;
}

static int open_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		   void *context)
{
	static struct fi_ops_cm cm = { .getname = get_name };
	static struct fi_ops_msg msg = { .recvmsg = take_buffer };

	*ep = &new_object(FI_CLASS_EP)->ep;
	(*ep)->cm = &cm;
	(*ep)->msg = &msg;
	return 0;
}

static int register_memory(struct fid *fid, const void *start, size_t length, uint64_t access,
			   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
			   void *context)
{
	*mr = &new_object(FI_CLASS_MR)->mr;
	return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		       void *context)
{
	static struct fi_ops_domain ops = { .av_open = open_av,
					    .cq_open = open_cq,
					    .endpoint = open_ep };
	static struct fi_ops_mr mr = { .reg = register_memory };

	*domain = &new_object(FI_CLASS_DOMAIN)->domain;
	(*domain)->ops = &ops;
	(*domain)->mr = &mr;
	return 0;
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	static struct fi_ops_fabric ops = { .domain = open_domain };

	*fabric = &new_object(FI_CLASS_FABRIC)->fabric;
	(*fabric)->ops = &ops;
	return 0;
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
		    const struct fi_info *hints, struct fi_info **result)
{
	struct fi_info *info = libfabric.dupinfo(hints);

	info->caps &= ~FI_MULTI_RECV;
	info->src_addr = calloc(1, mock.name_length);
	info->src_addrlen = mock.name_length;
	info->ep_attr->max_msg_size = SIZE_MAX;
	info->domain_attr->mr_mode = mock.mr_mode;
	info->fabric_attr->prov_name = strdup(mock.provider);
	*result = info;
	return 0;
}

FIXTURE(ofi)
{
	struct memtug_endpoint *endpoint;
	struct memtug_conduit *conduit;
};

FIXTURE_SETUP(ofi)
{
	if (libfabric_load())
		SKIP(return, "libfabric is not installed");
	libfabric.getinfo = get_info;
	libfabric.fabric = open_fabric;
	mock.name_length = 8;
	ASSERT_EQ(0, memtug_endpoint_open(NULL, &self->endpoint));
}

FIXTURE_TEARDOWN(ofi)
{
	memtug_endpoint_close(self->endpoint);
}

TEST_F(ofi, an_endpoint_that_holds_on_to_its_memory_still_closes)
{
	char memory[64];
	const struct mem_span span = { .start = memory,
				       .length = sizeof(memory),
				       .enclosing = memory,
				       .enclosing_length = sizeof(memory) };
	struct net_mr *source, *destination;
	struct net_rkey rkey;

	mock.provider = "cxi";
	mock.mr_mode = FI_MR_ENDPOINT | FI_MR_LOCAL | FI_MR_PROV_KEY;
	ASSERT_EQ(0, memtug_conduit_open(self->endpoint, "kind=fabric", &self->conduit));

	/* The conduit has a thread, which polls it. */
	do {
		net_guard(self->conduit->net);
		int objects, regions;

		ASSERT_EQ(0, ofi_driver.mr_reg(self->conduit, &span, &rkey, &source));
		objects = mock.open_objects;
		regions = mock.bound_regions;
		ASSERT_EQ(0, ofi_driver.mr_reg(self->conduit, &span, NULL, &destination));
		EXPECT_EQ(regions + 1, mock.bound_regions);
		ofi_driver.stop_reads(self->conduit);
		EXPECT_EQ(objects, mock.open_objects);
		ofi_driver.mr_dereg(destination);
		ofi_driver.mr_dereg(source);
	} while (0);
	ASSERT_EQ(0, memtug_conduit_close(self->conduit));
	EXPECT_EQ(0, mock.open_objects);
}

TEST_F(ofi, a_name_stays_while_any_route_leads_to_it)
{
	struct port_address first, second;

	mock.provider = "efa";
	ASSERT_EQ(0, memtug_conduit_open(self->endpoint, "kind=fabric", &self->conduit));

	/* The conduit has a thread, which polls it. */
	do {
		net_guard(self->conduit->net);

		ASSERT_EQ(0, ofi_driver.resolve(self->conduit, &self->conduit->addr, &first));
		ASSERT_EQ(0, ofi_driver.resolve(self->conduit, &self->conduit->addr, &second));
		ofi_driver.unresolve(self->conduit, &first);
		EXPECT_EQ(1, mock.names);
		ofi_driver.unresolve(self->conduit, &second);
		EXPECT_EQ(0, mock.names);
	} while (0);
}

TEST_F(ofi, a_provider_that_aborts_is_opened_only_by_name)
{
	mock.provider = "psm3";
	EXPECT_EQ(-ENODEV, memtug_conduit_open(self->endpoint, "kind=fabric", NULL));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "aborts the process"));
	EXPECT_EQ(0, mock.open_objects);
	EXPECT_EQ(0, memtug_conduit_open(self->endpoint, "provider=psm3", NULL));
}

TEST_F(ofi, opx_is_asked_for_no_more_than_its_name_and_for_no_read)
{
	mock.provider = "opx";
	mock.name_length = 40;
	mock.fills_any_room = true;
	ASSERT_EQ(0, memtug_conduit_open(self->endpoint, "kind=fabric", &self->conduit));
	EXPECT_EQ(40, self->conduit->addr.length);
	EXPECT_FALSE(self->conduit->rma);
}

TEST_F(ofi, a_name_of_24_bytes_fits_in_an_address_of_64)
{
	char address[64];
	struct conduit_addr addr;
	struct contact contact;

	mock.provider = "efa";
	mock.name_length = 24;
	ASSERT_EQ(0, memtug_conduit_open(self->endpoint, "kind=fabric", &self->conduit));
	ASSERT_EQ(64, memtug_endpoint_address(self->endpoint, address, sizeof(address)));
	ASSERT_EQ(0, contact_unpack(&contact, address, sizeof(address)));
	EXPECT_EQ(0, memcmp(&contact, conduit_owner(self->conduit), sizeof(contact)));
	ASSERT_TRUE(contact_find(&contact, self->conduit->addr.number, &addr));
	EXPECT_EQ(0, memcmp(addr.name, self->conduit->addr.name, sizeof(addr.name)));
	for (size_t i = 0; i < sizeof(address); i++) {
		address[i] ^= 0x12;
		EXPECT_EQ(-EBADMSG, contact_unpack(&contact, address, sizeof(address)));
		address[i] ^= 0x12;
		EXPECT_EQ(-EBADMSG, contact_unpack(&contact, address, i));
	}
}

/* The first test vector of SipHash's authors. */
TEST(an_id_is_the_siphash_of_its_secret)
{
	EXPECT_EQ(0x726fdb47dd0e0e31,
		  contact_id_of((const uint64_t[]){ 0x0706050403020100, 0x0f0e0d0c0b0a0908 }));
}

TEST_HARNESS_MAIN
