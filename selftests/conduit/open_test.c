// SPDX-License-Identifier: GPL-2.0
/* Listing transports, opening conduits, and addresses. */
#include <ctype.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "pair.h"

FIXTURE(opening)
{
	struct node *a;
};

FIXTURE_SETUP(opening)
{
	test_begin();
	SKIP_IF(provider_skip_reason("tcp;ofi_rxm"));
	self->a = node_open("");
}

CHECKED_TEARDOWN(opening)

static int network_sockets(void)
{
	int domain, count = 0;

	for (int fd = 0; fd < 256; fd++)
		count += !getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain,
				     &(socklen_t){ sizeof(domain) }) &&
			 (domain == AF_INET || domain == AF_INET6);
	return count;
}

TEST_F(opening, nothing_listens_and_no_thread_runs_until_a_conduit_is_asked_for)
{
	struct memtug_transport_info info = { .size = sizeof(info) };
	int before = network_sockets(), priority = INT32_MAX;
	long threads = process_status("Threads");
	struct memtug_conduit *conduit;
	unsigned int index;

	for (index = 0; !memtug_endpoint_transport(self->a->endpoint, index, &info); index++) {
		EXPECT_GE(priority, info.priority);
		priority = info.priority;
		EXPECT_TRUE(*info.provider && *info.interface && !info.obstacle);
		EXPECT_NE(NULL, memtug_transport_kind_name((int)info.kind));
		if (!strcmp(info.interface, "lo"))
			EXPECT_EQ(MEMTUG_TRANSPORT_LOCAL, info.kind);
	}
	EXPECT_EQ(-ENOENT, memtug_endpoint_transport(self->a->endpoint, index, &info));
	EXPECT_EQ(before, network_sockets());
	EXPECT_EQ(threads, process_status("Threads"));
	conduit = node_conduit(self->a, TCP);
	EXPECT_LT(before, network_sockets());
	ASSERT_EQ(0, memtug_conduit_close(conduit));
	EXPECT_EQ(before, network_sockets());
	EXPECT_EQ(threads, process_status("Threads"));
}

TEST_F(opening, loading_libfabric_leaves_no_signal_handler)
{
	EXPECT_FALSE(loading_took_signals);
}

TEST_F(opening, bad_attributes_are_refused_with_the_reason)
{
	static const char *const bad[][2] = {
		{ "tcp", "name=value" },	 { "provider=", "name=value" },
		{ "kind=local,", "name=value" }, { "colour=red", "colour" },
		{ "kind=wireless", "ethernet" }, { "priority=-1", "negative" },
		{ "window=1", "too small" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_EQ(-EINVAL, memtug_conduit_open(self->a->endpoint, bad[i][0], NULL));
		EXPECT_NE(NULL, strstr(memtug_last_error(), bad[i][1]));
		EXPECT_EQ(-EINVAL, node_start(node_local(), text("conduits=%s", bad[i][0])));
	}
	EXPECT_EQ(-EINVAL, memtug_conduit_open(self->a->endpoint, text("%600s", "x"), NULL));
	EXPECT_EQ(-ENODEV, memtug_conduit_open(self->a->endpoint, "provider=memtug", NULL));
	EXPECT_EQ(-ENODEV, node_start(node_local(), "conduits=provider=none"));
	EXPECT_EQ(-EINVAL, memtug_conduit_open(NULL, TCP, NULL));
	EXPECT_EQ(0, memtug_conduit_close(NULL));
}

TEST_F(opening, the_setting_opens_each_conduit_that_it_names)
{
	struct memtug_conduit *second;
	struct node *node = node_local();

	SYS(setenv("MEMTUG_CONDUITS", TCP ", window=8K  " TCP ",priority=77", 1));
	ASSERT_EQ(0, node_start(node, ""));
	EXPECT_EQ(77, conduit_info(node, NULL).priority);
	ASSERT_EQ(0, memtug_endpoint_conduit(node->endpoint, 1, &second));
	EXPECT_EQ(8 * KIB, conduit_info(node, second).window);
}

TEST_F(opening, a_provider_that_fails_to_open_is_skipped_and_keeps_the_reason)
{
	struct memtug_transport_info info = { .size = sizeof(info) };
	unsigned int index = 0;

	SKIP_IF(provider_skip_reason("udp;ofi_rxd"));
	node_deny(self->a, SYS_listen, EPERM);
	EXPECT_EQ(-ENODEV, memtug_conduit_open(self->a->endpoint, TCP, NULL));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "tcp;ofi_rxm on lo: fi_"));
	node_conduit(self->a, "provider=tcp;ofi_rxm+udp,interface=127.*");
	EXPECT_STREQ("udp;ofi_rxd", transport_of(self->a, NULL).provider);
	do
		MUST(memtug_endpoint_transport(self->a->endpoint, index++, &info));
	while (!info.obstacle);
	EXPECT_STREQ("tcp;ofi_rxm", info.provider);
	EXPECT_NE(NULL, strstr(info.obstacle, "not permitted"));
}

TEST_F(opening, an_address_covers_every_conduit_up_to_the_most)
{
	SKIP_IF(provider_skip_reason("udp;ofi_rxd"));
	for (int i = 0; i < MEMTUG_CONDUITS_MAX; i++) {
		node_conduit(self->a, UDP);
		/* Two fit in 64 bytes, by the short form. */
		EXPECT_EQ(48 + 15 * (size_t)(i ?: 1), self->a->address.size);
	}
	EXPECT_EQ(-ENOSPC, memtug_conduit_open(self->a->endpoint, UDP, NULL));
}

static uint64_t node_of(const struct node *node)
{
	uint64_t number;

	MUST(memtug_address_node(node->address.bytes, node->address.size, &number));
	return number;
}

TEST_F(opening, peers_on_one_node_share_memory_whatever_is_open)
{
	struct node *b = node_open("conduits=" TCP);
	struct memtug_conduit *conduit = node_conduit(self->a, TCP ",priority=1000");

	EXPECT_EQ(node_of(self->a), node_of(b));
	EXPECT_EQ(node_of(node_open("node=x")), node_of(node_open("node=x")));
	EXPECT_NE(node_of(node_open("node=x")), node_of(b));
	EXPECT_NE(node_of(node_open("node=alone")), node_of(node_open("node=alone")));
	node_deliver(self->a, b, MIB);
	EXPECT_EQ(0, conduit_info(self->a, conduit).sent);
	ASSERT_EQ(0, memtug_peer_conduit(peer_of(self->a, b), &conduit));
	EXPECT_EQ(NULL, conduit);
}

TEST_F(opening, the_printable_form_reads_back_and_shows_damage)
{
	const struct blob *address = &self->a->address;
	char printed[MEMTUG_ADDRESS_TEXT_MAX], parsed[MEMTUG_ADDRESS_MAX];
	int length;

	node_conduit(self->a, TCP);
	length = MUST(memtug_address_format(address->bytes, sizeof(address->bytes), printed,
					    sizeof(printed)));
	EXPECT_EQ((int)strlen(printed), length);
	EXPECT_EQ(-ENOBUFS, memtug_address_format(address->bytes, address->size, printed, length));
	EXPECT_EQ(-EBADMSG, memtug_address_format(address->bytes, 20, printed, sizeof(printed)));
	EXPECT_EQ(-ENOBUFS, memtug_address_parse(printed, parsed, address->size - 1));
	for (int i = 0; i < length; i++) {
		char was = (char)toupper(printed[i]);

		printed[i] = was == '7' ? '8' : '7';
		EXPECT_EQ(-EBADMSG, memtug_address_parse(printed, parsed, sizeof(parsed)));
		printed[i] = was;
		EXPECT_EQ(-EBADMSG,
			  memtug_address_parse(text("%.*s", i, printed), parsed, sizeof(parsed)));
	}
	EXPECT_EQ(-EBADMSG, memtug_address_parse(text("%s x", printed), parsed, sizeof(parsed)));
	ASSERT_EQ((int)address->size,
		  memtug_address_parse(text(" %s\n", printed), parsed, address->size));
	EXPECT_TRUE(same(address->bytes, parsed, address->size));
}

TEST_HARNESS_MAIN
