// SPDX-License-Identifier: BSD-2-Clause
/*
 * memtug-demo owner|visitor FILE
 *
 * Two processes, started separately and in either order, that share nothing but the name of a file.
 * The owner leaves its address there. The visitor asks for a key by message, gets the owner's
 * malloc memory, puts other data there and says so. Each side checks every byte that it receives.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <memtug.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORDS ((size_t)1 << 17)
#define BYTES (WORDS * sizeof(uint64_t))
#define PATIENCE_S 120
#define MESSAGE_ID 0

#define ASK_KEY "may I have a key?"
#define ASK_CHECK "please check my put"
#define CHECKED "every byte of it is right"

/* What the data of each transfer is made from. */
enum {
	GET_SEED = 1,
	PUT_SEED
};

struct side {
	const char *role;
	struct memtug_endpoint *endpoint;
	struct memtug_peer *peer;
	uint64_t *data;
	/* The sides take turns, so one message at most is unread. */
	bool unread;
	char message[MEMTUG_KEY_MAX + 1];
};

static int check(int result)
{
	if (result < 0)
		errx(1, "%s", memtug_last_error());
	return result;
}

static uint64_t word_at(size_t index, uint64_t seed)
{
	return (index * 4 + seed) * UINT64_C(0x9e3779b97f4a7c15);
}

static void fill(struct side *side, uint64_t seed)
{
	for (size_t i = 0; i < WORDS; i++)
		side->data[i] = word_at(i, seed);
}

static void verify(const struct side *side, uint64_t seed)
{
	for (size_t i = 0; i < WORDS; i++)
		if (side->data[i] != word_at(i, seed))
			errx(1, "the %s has wrong data at byte %zu", side->role, i * 8);
}

static void nap(time_t since, const char *awaited)
{
	if (time(NULL) - since > PATIENCE_S)
		errx(1, "no %s came within %d s", awaited, PATIENCE_S);
	usleep(200);
}

static void on_log(enum memtug_log_level level, const char *text, void *arg)
{
	warnx("%s", text);
}

static void on_message(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct side *side = arg;

	if (side->unread || length >= sizeof(side->message))
		errx(1, "the %s has a message that it did not expect", side->role);
	memcpy(side->message, data, length);
	side->message[length] = '\0';
	side->peer = peer;
	side->unread = true;
}

static const char *receive(struct side *side)
{
	time_t start = time(NULL);

	while (!side->unread) {
		if (side->peer)
			check(memtug_peer_status(side->peer));
		if (!check(memtug_endpoint_progress(side->endpoint)))
			nap(start, "message");
	}
	side->unread = false;
	return side->message;
}

static void flush(const struct side *side)
{
	int result = memtug_peer_flush(side->peer, PATIENCE_S * 1000);

	if (result == -ETIMEDOUT)
		errx(1, "the %s had no answer within %d s", side->role, PATIENCE_S);
	check(result);
}

static void send_bytes(const struct side *side, const void *data, size_t length)
{
	check(memtug_am_send(side->peer, MESSAGE_ID, data, length, NULL, NULL));
	flush(side);
}

static void send_text(const struct side *side, const char *text)
{
	send_bytes(side, text, strlen(text));
}

static void receive_text(struct side *side, const char *expected)
{
	const char *text = receive(side);

	printf("%-8s received \"%s\"\n", side->role, text);
	if (strcmp(text, expected) != 0)
		errx(1, "the %s expected \"%s\"", side->role, expected);
}

/* The address is a secret, so the file is private; and it appears whole or not at all. */
static void leave_address(const struct side *side, const char *file)
{
	char address[MEMTUG_ADDRESS_MAX], *draft;
	int length = check(memtug_endpoint_address(side->endpoint, address, sizeof(address)));
	int fd;

	if (asprintf(&draft, "%s.XXXXXX", file) < 0)
		errx(1, "out of memory");
	fd = mkstemp(draft);
	if (fd < 0)
		err(1, "%s", file);
	if (write(fd, address, length) != length || close(fd) || link(draft, file)) {
		warn("%s", file);
		unlink(draft);
		exit(1);
	}
	unlink(draft);
	free(draft);
}

static void find_owner(struct side *side, const char *file)
{
	char address[MEMTUG_ADDRESS_MAX];
	time_t start = time(NULL);
	ssize_t length;
	int fd;

	while ((fd = open(file, O_RDONLY)) < 0 && errno == ENOENT)
		nap(start, "address");
	length = fd < 0 ? -1 : read(fd, address, sizeof(address));
	if (length < 0)
		err(1, "%s", file);
	close(fd);
	check(memtug_peer_add(side->endpoint, address, length, &side->peer));
}

static void be_owner(struct side *side, const char *file)
{
	struct memtug_region *region;
	char key[MEMTUG_KEY_MAX];

	fill(side, GET_SEED);
	check(memtug_region_register(side->endpoint, side->data, BYTES,
				     MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE, &region));
	leave_address(side, file);
	receive_text(side, ASK_KEY);
	unlink(file);
	send_bytes(side, key, check(memtug_region_key(region, key, sizeof(key))));
	receive_text(side, ASK_CHECK);
	verify(side, PUT_SEED);
	memtug_region_deregister(region);
	send_text(side, CHECKED);
}

static void print_path(struct memtug_remote *remote, unsigned int access, const char *what)
{
	static const char *const means[] = {
		[MEMTUG_PATH_MAPPED] = "a memcpy through the module's mapping of the cookie",
		[MEMTUG_PATH_DEVICE] = "a copy by cookie, in the module",
		[MEMTUG_PATH_CMA] = "cross-memory attach",
		[MEMTUG_PATH_COPY] = "two copies through shared memory",
	};
	int path = check(memtug_remote_path(remote, access));

	printf("visitor  %s; path: %s (%s)\n", what, memtug_path_name(path), means[path]);
	for (int better = 0; better < path; better++) {
		const char *obstacle = memtug_remote_obstacle(remote, access, better);

		if (obstacle)
			printf("%11snot %s: %s\n", "", memtug_path_name(better), obstacle);
	}
}

static void be_visitor(struct side *side, const char *file)
{
	struct memtug_remote *remote;
	const char *key;

	find_owner(side, file);
	send_text(side, ASK_KEY);
	key = receive(side);
	check(memtug_remote_open(side->peer, key, MEMTUG_KEY_MAX, &remote));
	puts("visitor  received a key to 1 MiB of malloc memory");

	check(memtug_get(remote, 0, side->data, BYTES, NULL, NULL));
	flush(side);
	verify(side, GET_SEED);
	print_path(remote, MEMTUG_ACCESS_READ, "got it, and every byte is right");

	fill(side, PUT_SEED);
	check(memtug_put(remote, 0, side->data, BYTES, NULL, NULL));
	flush(side);
	print_path(remote, MEMTUG_ACCESS_WRITE, "put other data there");
	memtug_remote_close(remote);
	send_text(side, ASK_CHECK);
	receive_text(side, CHECKED);
}

int main(int argc, char **argv)
{
	struct memtug_options options = { .size = sizeof(options), .log = on_log };
	bool owner = argc == 3 && !strcmp(argv[1], "owner");
	struct side side = { .role = argv[1] };

	if (!owner && (argc != 3 || strcmp(argv[1], "visitor") != 0))
		errx(2, "usage: memtug-demo owner|visitor FILE");
	setlinebuf(stdout);
	/* Only whole pages are mapped for a process that is no rank of the same job. */
	side.data = aligned_alloc(getpagesize(), BYTES);
	if (!side.data)
		errx(1, "out of memory");
	check(memtug_endpoint_open(&options, &side.endpoint));
	check(memtug_am_set_handler(side.endpoint, MESSAGE_ID, on_message, &side));
	printf("%-8s is process %d of user %u\n", side.role, getpid(), getuid());
	if (owner)
		be_owner(&side, argv[2]);
	else
		be_visitor(&side, argv[2]);
	memtug_endpoint_close(side.endpoint);
	free(side.data);
	return 0;
}
