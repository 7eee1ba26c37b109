// SPDX-License-Identifier: GPL-2.0
/* Two nodes with two networks between them: choosing, using and losing conduits. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "lan.h"
#include "pair.h"

FIXTURE(network)
{
	struct lan *lan;
	struct node *a;
	struct node *b;
};

FIXTURE_SETUP(network)
{
	test_begin();
	SKIP_IF(lan_skip_reason());
	SKIP_IF(provider_skip_reason("tcp;ofi_rxm"));
	self->lan = lan_create();
	self->b = lan_fork(self->lan, 0);
	self->a = node_local();
}

FIXTURE_TEARDOWN(network)
{
	if (_metadata->exit_code != KSFT_PASS)
		return;
	node_close(self->a);
	node_exit(self->b);
	lan_destroy(self->lan);
	test_end();
}

static void start(FIXTURE_DATA(network) *self, const char *settings)
{
	MUST(node_start(self->a, settings));
	MUST(node_start(self->b, settings));
}

static const char *interface_for(struct node *node, const char *attributes)
{
	struct memtug_conduit *conduit = node_conduit(node, attributes);
	const char *interface = transport_of(node, conduit).interface;

	MUST(memtug_conduit_close(conduit));
	return interface;
}

TEST_F(network, attributes_choose_the_transport)
{
	start(self, "");
	EXPECT_STRNE("lo", interface_for(self->a, ""));
	EXPECT_STREQ("net0", interface_for(self->a, "kind=fabric+ethernet,exclude=net1"));
	EXPECT_STREQ("lo", interface_for(self->a, "kind=local"));
	EXPECT_STREQ("net1", interface_for(self->a, "provider=tcp, interface=net1"));
	EXPECT_STREQ("net0", interface_for(self->a, "provider=tcp, interface=net0"));
	EXPECT_STREQ("net1", interface_for(self->a, "interface=10.77.1.*"));
	EXPECT_STREQ("net1", interface_for(self->a, "include=ib*+net1"));
	EXPECT_STREQ("lo", interface_for(self->a, "exclude=net0+10.77.1.0/24"));
	EXPECT_EQ(-ENODEV,
		  memtug_conduit_open(self->a->endpoint, "kind=local,interface=net0", NULL));
}

static void plant(const char *path, const char *content)
{
	int fd;

	for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
		mkdir(text("%.*s", (int)(slash - path), path), 0755);
	fd = (int)SYS(open(path, O_WRONLY | O_CREAT, 0644));
	SYS(write(fd, content, strlen(content)));
	close(fd);
}

/* Every CPU is made to lie next to NUMA node 1, and each NIC is put there in turn. */
TEST_F(network, the_nearest_nic_is_taken_unless_it_is_a_bridge)
{
	SYS(unshare(CLONE_NEWNS));
	SYS(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	SYS(mount("none", "/sys/class/net", "tmpfs", 0, NULL));
	SYS(mount("none", "/sys/devices/system", "tmpfs", 0, NULL));
	for (int node = 0; node < 64; node++)
		plant(text("/sys/devices/system/node/node%d/distance", node), "21 12 32\n");
	for (int near = 0; near < LAN_NETWORKS; near++) {
		struct memtug_transport_info info;

		plant(text("/sys/class/net/net%d/device/numa_node", near), "1\n");
		plant(text("/sys/class/net/net%d/device/numa_node", !near), "0\n");
		info = transport_of(node_open("conduits=auto"), NULL);
		EXPECT_STREQ(text("net%d", near), info.interface);
		EXPECT_EQ(1, info.numa_node);
		EXPECT_EQ(12, info.distance);
	}
	plant("/sys/class/net/net1/bridge/stp_state", "0\n");
	EXPECT_STREQ("net0", transport_of(node_open("conduits=auto"), NULL).interface);
}

TEST_F(network, without_a_conduit_in_common_a_peer_is_unreachable)
{
	start(self, "");
	node_conduit(self->b, "kind=local");
	EXPECT_EQ(-ENETUNREACH, memtug_peer_connect(peer_of(self->a, self->b), 0));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "no conduit is open here"));
	/* Loopback is not a network that they share. */
	node_conduit(self->a, "kind=local");
	EXPECT_EQ(-ENETUNREACH, node_refusal(self->b, self->a));
}

TEST_F(network, a_peer_that_lacks_the_best_conduit_is_reached_by_another)
{
	struct memtug_conduit *best, *other, *taken;

	start(self, "");
	other = node_conduit(self->a, "interface=net1");
	best = node_conduit(self->a, "interface=net0,priority=99");
	node_conduit(self->b, "interface=net1");
	node_deliver(self->a, self->b, MIB);
	ASSERT_EQ(0, memtug_peer_conduit(peer_of(self->a, self->b), &taken));
	EXPECT_EQ(other, taken);
	EXPECT_EQ(0, conduit_info(self->a, best).sent);
	EXPECT_EQ(0, (uint64_t)self->lan->carried[0]);
}

TEST_F(network, a_peer_that_does_not_answer_on_one_network_is_tried_on_the_next)
{
	start(self, "");
	for (int i = 0; i < LAN_NETWORKS; i++) {
		node_conduit(self->a, text("interface=net%d", i));
		node_conduit(self->b, text("interface=net%d", i));
	}
	self->lan->down[0] = true;
	node_deliver(self->a, self->b, 8);
	node_deliver(self->b, self->a, MIB);
	EXPECT_LT(MIB, (uint64_t)self->lan->carried[1]);
}

/* The rest of the data is on its way as soon as the network is back. */
TEST_F(network, a_buffer_is_not_written_to_after_its_transfer_has_failed)
{
	unsigned char *buffer = scratch(4 * MIB);
	struct memtug_request *request;
	struct memtug_remote *remote;
	uint64_t carried;

	MUST(node_start(self->a,
			text("conduits=interface=net0 conduit_timeout_ms=%d", short_timeout_ms())));
	MUST(node_start(self->b, "conduits=interface=net0 conduit_timeout_ms=never"));
	remote = target_open(self->a, target_create(self->b, FROM_MALLOC, 4 * MIB, READ_WRITE));
	self->lan->limit = MIB;
	ASSERT_EQ(0, memtug_get(remote, 0, buffer, 4 * MIB, NULL, &request));
	EXPECT_EQ(-EHOSTUNREACH, finish(request));
	/* Whether the request itself was acknowledged is a matter of timing. */
	flush(peer_of(self->a, self->b));
	EXPECT_FALSE(all_zero(buffer, 4 * MIB));
	memset(buffer, 0, 4 * MIB);
	carried = self->lan->carried[0];
	self->lan->limit = 0;
	WAIT_UNTIL(self->lan->carried[0] > carried);
	EXPECT_EQ(-ECONNRESET, node_failure(self->b, self->a));
	tick_for(300);
	EXPECT_TRUE(all_zero(buffer, 4 * MIB));
}

static void deregister_and_wipe(struct node *node, void *arg)
{
	struct target *target = arg;

	memtug_region_deregister(target->region);
	target->region = NULL;
	memcpy(target->bytes, target->model, target->length);
}

TEST_F(network, deregistering_stops_a_put_that_is_half_in)
{
	struct memtug_request *request;
	struct target *target;

	start(self, "conduits=interface=net0 conduit_timeout_ms=never");
	target = target_create(self->b, FROM_MALLOC, 4 * MIB, READ_WRITE);
	self->lan->limit = MIB;
	ASSERT_EQ(0,
		  memtug_put(target_open(self->a, target), 0, noise(5), 4 * MIB, NULL, &request));
	WAIT_UNTIL(self->lan->carried[0] >= MIB);
	node_call(self->b, deregister_and_wipe, target);
	self->lan->limit = 0;
	EXPECT_EQ(-ESTALE, finish(request));
	node_deliver(self->a, self->b, MIB);
	EXPECT_TRUE(target_intact(target));
}

TEST_HARNESS_MAIN
