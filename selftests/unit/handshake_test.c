// SPDX-License-Identifier: GPL-2.0
/* Hellos, addresses and keys that are well formed but wrong, or from another release. */
#include <fcntl.h>
#include <sys/mman.h>

#include "kselftest_harness.h"
#include "util/blob.h"
#include "util/system.h"
#include "shm/socket.h"
#include "trio.h"

FIXTURE(handshake)
{
	struct trio trio;
	struct packet hello; /* a good one from the rogue, for the test to break */
	struct segment segment;
	struct socket_fds fds;
	struct address address; /* the victim's */
};

FIXTURE_SETUP(handshake)
{
	const struct link_host *rogue;

	ASSERT_EQ(0, trio_open(&self->trio));
	rogue = &self->trio.rogue.endpoint->host;
	self->address = self->trio.victim->host.address;
	self->hello.type = PACKET_HELLO;
	self->hello.hello = (struct hello){
		.sender = rogue->address,
		.secret = { self->address.secret[0], self->address.secret[1] },
		.bell_bit = BELL_FIRST_LANE,
		.release = RELEASE,
	};
	ASSERT_EQ(0, segment_create(&self->segment, "test", sizeof(struct pair_head), 0));
	self->fds = (struct socket_fds){ 2, { self->segment.id.fd, rogue->bell_segment.id.fd } };
}

FIXTURE_TEARDOWN(handshake)
{
	EXPECT_TRUE(trio_delivers(&self->trio, &self->trio.bystander));
	segment_destroy(&self->segment);
	trio_close(&self->trio);
}

/* Sends the hello. Returns 0 if a hello comes back, or the error with which it is refused. */
static int send_hello(FIXTURE_DATA(handshake) *self)
{
	int fd = socket_connect(SOCKET_ABSTRACT, self->address.id);
	struct socket_fds fds = { 0 };
	struct packet reply;
	int err = fd < 0 ? fd : socket_send(fd, &self->hello, sizeof(self->hello), &self->fds);

	link_host_check_sockets(&self->trio.victim->host);
	if (!err)
		err = socket_receive(fd, &reply, sizeof(reply), &fds);
	socket_fds_close(&fds);
	socket_close(&fd);
	if (err < 0)
		return err;
	if (reply.hello.release != RELEASE)
		return -EILSEQ;
	return reply.type == PACKET_HELLO ? 0 : reply.error;
}

TEST_F(handshake, a_good_hello_is_answered)
{
	EXPECT_EQ(0, send_hello(self));
}

TEST_F(handshake, the_public_name_is_not_enough)
{
	self->hello.hello.secret[1] ^= 1;
	EXPECT_EQ(-EACCES, send_hello(self));
	EXPECT_EQ(0, memtug_peer_status(self->trio.rogue.from_victim));
}

TEST_F(handshake, a_connecting_peer_cannot_pose_as_a_known_peer)
{
	self->hello.hello.sender.secret[0] ^= 1;
	EXPECT_EQ(-EBADMSG, send_hello(self));
	EXPECT_TRUE(trio_delivers(&self->trio, &self->trio.rogue));
}

TEST_F(handshake, a_connecting_peer_cannot_take_the_endpoints_own_id)
{
	struct link *self_link;

	self->hello.hello.sender.id = self->address.id;
	EXPECT_EQ(-EPROTO, send_hello(self));
	EXPECT_EQ(0, link_find(&self->trio.victim->host, &self->address, &self_link));
}

TEST_F(handshake, a_second_hello_leaves_the_first_connection_alone)
{
	ASSERT_EQ(0, trio_connect(&self->trio, &self->trio.rogue));
	EXPECT_EQ(-EPROTO, send_hello(self));
	EXPECT_TRUE(trio_delivers(&self->trio, &self->trio.rogue));
}

TEST_F(handshake, a_hello_needs_its_segment)
{
	self->fds.count = 0;
	EXPECT_EQ(-EPROTO, send_hello(self));
}

TEST_F(handshake, a_segment_that_could_shrink_is_refused)
{
	int fd = memfd_create("unsealed", MFD_ALLOW_SEALING);

	ASSERT_EQ(0, ftruncate(fd, 1 << 20));
	self->fds.fd[HELLO_SEGMENT] = fd;
	EXPECT_EQ(-EPROTO, send_hello(self));
	close(fd);
}

TEST_F(handshake, a_segment_too_small_for_a_lane_is_refused)
{
	int fd = memfd_create("small", MFD_ALLOW_SEALING);

	ASSERT_EQ(0, ftruncate(fd, sizeof(struct pair_head) - 1));
	ASSERT_EQ(0, fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK));
	self->fds.fd[HELLO_SEGMENT] = fd;
	EXPECT_EQ(-EPROTO, send_hello(self));
	close(fd);
}

TEST_F(handshake, a_bit_past_the_doorbell_is_refused)
{
	self->hello.hello.bell_bit = UINT32_MAX;
	EXPECT_EQ(-EPROTO, send_hello(self));
}

#define NAMES_BOTH "from memtug 1.0, and this is memtug 1."

TEST_F(handshake, a_hello_of_another_release_is_refused_by_name)
{
	self->hello.hello.release = 1;
	EXPECT_EQ(-EPROTONOSUPPORT, send_hello(self));
	EXPECT_NE(NULL, strstr(memtug_last_error(), NAMES_BOTH));
}

TEST_F(handshake, a_refusal_by_another_release_names_both)
{
	struct packet refusal = { PACKET_REFUSE, -EPROTONOSUPPORT, .hello.release = 1 };
	struct party *rogue = &self->trio.rogue;
	int fd;

	ASSERT_EQ(0, link_connect(&rogue->from_victim->link));
	fd = socket_accept(rogue->endpoint->host.listener);
	ASSERT_EQ(0, socket_send(fd, &refusal, sizeof(refusal), NULL));
	link_host_check_sockets(&self->trio.victim->host);
	EXPECT_EQ(-EPROTONOSUPPORT, memtug_peer_status(rogue->from_victim));
	EXPECT_NE(NULL, strstr(memtug_last_error(), NAMES_BOTH));
	socket_close(&fd);
}

TEST_F(handshake, the_reason_for_a_refusal_need_not_be_text)
{
	struct packet refusal = { PACKET_REFUSE, -EMFILE, .hello.release = RELEASE };
	struct party *rogue = &self->trio.rogue;
	int fd;

	memset(refusal.reason, '\n', sizeof(refusal.reason));
	ASSERT_EQ(0, link_connect(&rogue->from_victim->link));
	fd = socket_accept(rogue->endpoint->host.listener);
	ASSERT_EQ(0, socket_send(fd, &refusal, sizeof(refusal), NULL));
	link_host_check_sockets(&self->trio.victim->host);
	EXPECT_EQ(-EMFILE, memtug_peer_status(rogue->from_victim));
	EXPECT_EQ(NULL, strchr(memtug_last_error(), '\n'));
	socket_close(&fd);
}

/* Has a new endpoint add the victim by an address made of the first @size bytes of @contact. */
static int add_as(FIXTURE_DATA(handshake) *self, const struct contact *contact, size_t size)
{
	struct party *party = &self->trio.rogue;
	char blob[MEMTUG_ADDRESS_MAX];

	blob_pack(BLOB_ADDRESS, contact, size, blob, sizeof(blob));
	memtug_endpoint_close(party->endpoint);
	return memtug_endpoint_open(NULL, &party->endpoint) ?:
		       memtug_peer_add(party->endpoint, blob, sizeof(blob), &party->to_victim);
}

TEST_F(handshake, an_address_with_the_wrong_secret_is_refused)
{
	struct contact contact = self->trio.victim->host.contact;

	contact.secret[0] ^= 1;
	ASSERT_EQ(0, add_as(self, &contact, BLOB_ADDRESS_MIN));
	ASSERT_EQ(0, memtug_am_try_send(self->trio.rogue.to_victim, TRIO_ID, "x", 1));
	EXPECT_EQ(-EACCES, trio_failure(&self->trio, self->trio.rogue.to_victim));
	EXPECT_EQ(0, self->trio.received);
}

TEST_F(handshake, an_address_that_lacks_a_field_is_refused)
{
	EXPECT_EQ(-EBADMSG, add_as(self, &self->trio.victim->host.contact, BLOB_ADDRESS_MIN - 1));
}

/*
 * Each order in which two endpoints that connect to each other at once can look at their sockets.
 */
TEST_F(handshake, simultaneous_connects_keep_one_socket_in_every_order)
{
	for (unsigned int order = 0; order < 64; order++) {
		struct trio trio;

		ASSERT_EQ(0, trio_open(&trio));
		ASSERT_EQ(0, link_connect(&trio.rogue.from_victim->link));
		ASSERT_EQ(0, memtug_am_try_send(trio.rogue.to_victim, TRIO_ID, "x", 1));
		for (unsigned int step = 0; step < 10; step++) {
			bool victim = step < 6 ? order >> step & 1 : step & 1;

			link_host_check_sockets(victim ? &trio.victim->host :
							 &trio.rogue.endpoint->host);
		}
		trio_progress(&trio);
		EXPECT_EQ(1, trio.received);
		EXPECT_TRUE(trio_delivers(&trio, &trio.rogue));
		/* Only the two ends of one socket see each other close. */
		memtug_endpoint_close(trio.rogue.endpoint);
		trio.rogue.endpoint = NULL;
		EXPECT_EQ(0, memtug_peer_status(trio.rogue.from_victim));
		EXPECT_EQ(-ECONNRESET, trio_failure(&trio, trio.rogue.from_victim));
		trio_close(&trio);
	}
}

TEST_HARNESS_MAIN
