// SPDX-License-Identifier: BSD-2-Clause
/*
 * Asynchronous copies with liburing and <linux/memtug.h>, and no other library.
 *
 * An owner offers a buffer from malloc() as a live region. Its peer queues 64 gets and submits them
 * with one system call, then fetches the whole buffer in the background while it computes.
 *
 * Exits with 0 if all is well, 1 if a check fails, and 4 without the module or io_uring.
 */
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/memtug.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define NR_WORDS (1U << 20)
#define BYTES (NR_WORDS * sizeof(uint32_t))
#define NR_GETS 64

static void give_up(int status, const char *why)
{
	fprintf(stderr, "%s\n", why);
	exit(status);
}

static int open_device(void)
{
	const __u64 needed = MEMTUG_FEATURE_LIVE | MEMTUG_FEATURE_URING;
	struct memtug_ioc_info info = { .size = sizeof(info) };
	int device = open(MEMTUG_DEVICE_PATH, O_RDWR | O_CLOEXEC);

	if (device < 0 || ioctl(device, MEMTUG_IOC_INFO, &info) || (~info.features & needed))
		give_up(4, "this needs the memtug module, with live regions and io_uring commands");
	return device;
}

/* Word i of the owner's buffer is i. */
static void run_owner(int channel)
{
	uint32_t *words = malloc(BYTES);
	const struct memtug_ioc_iovec range = { (uintptr_t)words, BYTES };
	struct memtug_ioc_register region = {
		.size = sizeof(region),
		/* A live region pins nothing, so RLIMIT_MEMLOCK does not apply. */
		.flags = MEMTUG_REGION_LIVE | MEMTUG_REGION_READ,
		.iov = (uintptr_t)&range,
		.nr_iov = 1,
	};
	char byte;

	if (!words || ioctl(open_device(), MEMTUG_IOC_REGISTER, &region))
		give_up(1, "cannot register the buffer");
	for (uint32_t i = 0; i < NR_WORDS; i++)
		words[i] = i;
	/* The region lasts until we exit, which is when the peer closes the socket. */
	if (write(channel, &region.cookie, sizeof(region.cookie)) < 0 || read(channel, &byte, 1))
		give_up(1, "cannot send the cookie");
	free(words);
}

/* The entry's user data points at @copy, which must stay as it is until the completion arrives. */
static void queue_get(struct io_uring *ring, int device, struct memtug_ioc_copy *copy, __u64 cookie,
		      size_t first, uint32_t *to, size_t count)
{
	struct io_uring_sqe *entry = io_uring_get_sqe(ring);

	*copy = (struct memtug_ioc_copy){
		.size = sizeof(*copy),
		.flags = MEMTUG_COPY_GET,
		.cookie = cookie,
		.offset = first * sizeof(*to),
		.length = count * sizeof(*to),
		.local = (uintptr_t)to,
	};
	io_uring_prep_rw(IORING_OP_URING_CMD, entry, device, NULL, 0, 0);
	entry->cmd_op = MEMTUG_IOC_COPY;
	io_uring_sqe_set_data(entry, copy);
}

/* A completion has room for the errno alone. The 64-bit count is in the struct. */
static void await_get(struct io_uring *ring)
{
	const struct memtug_ioc_copy *copy;
	struct io_uring_cqe *completion;

	if (io_uring_wait_cqe(ring, &completion))
		give_up(1, "cannot wait for a completion");
	copy = io_uring_cqe_get_data(completion);
	if (completion->res || copy->copied != copy->length)
		give_up(1, strerror(-completion->res));
	io_uring_cqe_seen(ring, completion);
}

/* Short copies finish during submission. */
static void gather_samples(struct io_uring *ring, int device, __u64 cookie)
{
	const uint32_t stride = NR_WORDS / NR_GETS;
	struct memtug_ioc_copy copies[NR_GETS];
	uint32_t samples[NR_GETS] = { 0 };

	for (size_t i = 0; i < NR_GETS; i++)
		queue_get(ring, device, &copies[i], cookie, i * stride + 1, &samples[i], 1);
	if (io_uring_submit(ring) != NR_GETS || io_uring_cq_ready(ring) != NR_GETS)
		give_up(1, "the short gets did not finish at once");
	for (uint32_t i = 0; i < NR_GETS; i++) {
		await_get(ring);
		if (samples[i] != i * stride + 1)
			give_up(1, "a sample is wrong");
	}
	printf("%d gets took one system call\n", NR_GETS);
}

/* A long copy runs in one of io_uring's workers. */
static void fetch_while_computing(struct io_uring *ring, int device, __u64 cookie)
{
	uint32_t *fetched = calloc(1, BYTES), *computed = malloc(BYTES);
	struct memtug_ioc_copy copy;

	if (!fetched || !computed)
		give_up(1, "out of memory");
	queue_get(ring, device, &copy, cookie, 0, fetched, NR_WORDS);
	if (io_uring_submit(ring) != 1)
		give_up(1, "cannot submit the long get");
	for (uint32_t i = 0; i < NR_WORDS; i++)
		computed[i] = i;
	await_get(ring);
	if (memcmp(fetched, computed, BYTES) != 0)
		give_up(1, "the long get is wrong");
	printf("%llu bytes arrived in the background, and are right\n", copy.copied);
	free(computed);
	free(fetched);
}

int main(void)
{
	int device = open_device(), ends[2], status;
	struct io_uring ring;
	__u64 cookie;
	pid_t owner;

	if (io_uring_queue_init(NR_GETS, &ring, 0))
		give_up(4, "io_uring is denied here; MEMTUG_IOC_BATCH does the same synchronously");
	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends))
		give_up(1, "cannot make a socket pair");
	owner = fork();
	close(ends[owner == 0]);
	if (owner == 0) {
		run_owner(ends[0]);
		return 0;
	}
	if (read(ends[1], &cookie, sizeof(cookie)) != sizeof(cookie))
		give_up(1, "the owner sent no cookie");

	gather_samples(&ring, device, cookie);
	fetch_while_computing(&ring, device, cookie);

	io_uring_queue_exit(&ring);
	close(ends[1]);
	return waitpid(owner, &status, 0) != owner || status != 0;
}
