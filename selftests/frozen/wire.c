// SPDX-License-Identifier: GPL-2.0
/* Hashes, shared memory and sockets, as release 1 has them. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "peer.h"

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(3 * sizeof(int))];
};

uint64_t fnv(uint64_t hash, const void *data, size_t length)
{
	for (size_t i = 0; i < length; i++)
		hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
	return hash;
}

uint64_t this_node(void)
{
	int fd = (int)SYS(open("/proc/sys/kernel/random/boot_id", O_RDONLY));
	struct stat net;
	uint64_t hash;
	char boot[64];

	hash = fnv(FNV_START, boot, SYS(read(fd, boot, sizeof(boot))));
	close(fd);
	SYS(stat("/proc/thread-self/ns/net", &net));
	return fnv(hash, WORDS(net.st_dev, net.st_ino));
}

static uint32_t checksum(const struct blob *blob)
{
	uint32_t hash = 2166136261u;

	for (size_t at = sizeof(blob->checksum); at < blob->length; at++)
		hash = (hash ^ ((const uint8_t *)blob)[at]) * 16777619u;
	return hash;
}

void wrap(struct blob *blob, char kind, size_t length)
{
	*blob = (struct blob){ 0, length, kind, 1 };
	blob->checksum = checksum(blob);
}

/* A later release may write more. */
void check_wrapping(const struct blob *blob, char kind, size_t length)
{
	CHECK(blob->kind == (uint8_t)kind && blob->format == 1);
	CHECK(blob->length >= length && blob->length <= 256);
	CHECK_EQ(checksum(blob), blob->checksum);
}

struct memory memory_create(uint64_t size, bool peers_write)
{
	int fd = (int)SYS(memfd_create("release-1", MFD_ALLOW_SEALING));
	static uint32_t serial;
	struct stat status;
	char *base;

	SYS(ftruncate(fd, (off_t)size));
	base = memory_map(fd, true);
	SYS(fcntl(fd, F_ADD_SEALS,
		  F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL |
			  (peers_write ? 0 : F_SEAL_FUTURE_WRITE)));
	SYS(fstat(fd, &status));
	return (struct memory){ base, { status.st_ino, fd, serial++ } };
}

void *memory_map(int fd, bool write)
{
	struct stat status;
	void *base;

	SYS(fstat(fd, &status));
	base = mmap(NULL, status.st_size, PROT_READ | (write ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
	SYS(base);
	return base;
}

static socklen_t name_socket(struct sockaddr_un *address, uint64_t name)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       snprintf(address->sun_path + 1, 32, "memtug-%016" PRIx64, name);
}

int socket_listen(uint64_t name)
{
	int fd = (int)SYS(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0));
	struct sockaddr_un address;

	SYS(bind(fd, (struct sockaddr *)&address, name_socket(&address, name)));
	SYS(listen(fd, 1));
	return fd;
}

int socket_call(uint64_t name)
{
	int fd = (int)SYS(socket(AF_UNIX, SOCK_SEQPACKET, 0));
	struct sockaddr_un address;

	IDLE_UNTIL(!connect(fd, (struct sockaddr *)&address, name_socket(&address, name)));
	return fd;
}

void packet_send(int socket, const void *data, size_t size, const int *fds, int count)
{
	struct iovec payload = { (void *)data, size };
	struct msghdr message = { .msg_iov = &payload, .msg_iovlen = 1 };
	union control control = { .bytes = { 0 } };

	if (count) {
		control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(count * sizeof(int));
	}
	SYS(sendmsg(socket, &message, MSG_NOSIGNAL));
}

size_t packet_poll(int socket, void *data, size_t size, int *fds)
{
	struct iovec payload = { memset(data, 0, size), size };
	union control control;
	struct msghdr message = {
		.msg_iov = &payload,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t length = recvmsg(socket, &message, MSG_DONTWAIT);

	memset(fds, -1, 3 * sizeof(int));
	if (length < 0 && errno == EAGAIN)
		return 0;
	if (!SYS(length))
		FAIL("The library has hung up");
	if (CMSG_FIRSTHDR(&message))
		memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
	return length;
}
