// SPDX-License-Identifier: GPL-2.0
/*
 * RMA under the registration modes that NICs ask for: virtual addresses, the provider's keys, and
 * registered local buffers. The TCP provider keeps to the first two if told to.
 */
#include <stdlib.h>

#include "core/endpoint.h"
#include "kselftest_harness.h"

#ifdef HAVE_LIBFABRIC
#include "net/channel.h"
#include "net/ofi/conduit.h"

#define LENGTH (1 << 20)

struct side {
	struct memtug_endpoint *endpoint;
	struct memtug_conduit *conduit;
	char *memory;
};

static void set_modes(const struct side *side, int modes)
{
	const struct transports *transports = side->endpoint->host.net->setup.state;

	for (unsigned int i = 0; i < transports->count; i++)
		transports->all[i].info->domain_attr->mr_mode = modes;
}

static int open_side(struct side *side)
{
	struct memtug_transport_info info = { .size = sizeof(info) };
	const struct memtug_options options = {
		.size = sizeof(options),
		.settings = (const char *[]){ "node=alone", "trust=user", NULL },
		.settings_file = "",
	};
	int err = memtug_endpoint_open(&options, &side->endpoint) ?:
			  memtug_endpoint_transport(side->endpoint, 0, &info);

	if (err)
		return err;
	set_modes(side, FI_MR_BASIC);
	err = memtug_conduit_open(side->endpoint, "provider=tcp;ofi_rxm,interface=127.*",
				  &side->conduit);
	set_modes(side, FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_LOCAL);
	return err ?: memtug_memory_alloc(side->endpoint, LENGTH, NULL, (void **)&side->memory);
}

static int transfer(struct side *from, struct side *to, char *buffer, uint64_t length)
{
	char address[MEMTUG_ADDRESS_MAX];
	struct memtug_request *request;
	struct memtug_peer *peer;
	int err;

	memtug_endpoint_address(to->endpoint, address, sizeof(address));
	err = memtug_peer_add(from->endpoint, address, sizeof(address), &peer) ?:
		      memtug_peer_connect(peer, 90000)			       ?:
		      memtug_tag_receive(to->endpoint, NULL, 1, 0, buffer, length, NULL, &request) ?:
		      memtug_tag_send(peer, 1, from->memory + 1000, length, NULL, NULL);
	if (err)
		return err;
	while ((err = memtug_request_wait(request, 1)) == -ETIMEDOUT)
		memtug_endpoint_progress(from->endpoint);
	memtug_request_free(request);
	return err ?: memcmp(buffer, from->memory + 1000, length);
}

TEST(rma_honours_the_strict_modes)
{
	static char plain[LENGTH];
	struct side a, b;
	int err;

	setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 1);
	err = open_side(&a);
	if (err == -ELIBACC)
		SKIP(return, "%s", memtug_last_error());
	ASSERT_EQ(0, err);
	ASSERT_EQ(0, open_side(&b));
	for (int i = 0; i < LENGTH; i++)
		a.memory[i] = (char)(i % 251);
	for (int i = 0; i < 2; i++) {
		EXPECT_EQ(0, transfer(&a, &b, b.memory + 77 + i, LENGTH / 2));
		EXPECT_EQ(0, transfer(&a, &b, plain + i, LENGTH / 2));
	}
	EXPECT_EQ(0, transfer(&a, &b, plain + 5, 20000));
	EXPECT_EQ(2 * LENGTH, b.conduit->info.rma_bytes);
	EXPECT_EQ(1, a.conduit->info.registrations);
	EXPECT_EQ(3, b.conduit->info.registrations);
	memtug_endpoint_close(a.endpoint);
	memtug_endpoint_close(b.endpoint);
}
#else
TEST(rma_honours_the_strict_modes)
{
	SKIP(return, "the library was built without libfabric");
}
#endif

TEST_HARNESS_MAIN
