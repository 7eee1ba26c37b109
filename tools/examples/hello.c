// SPDX-License-Identifier: BSD-2-Clause
/* A child sends its parent a message. An address is plain bytes, so any two processes can. */
#include <err.h>
#include <memtug.h>
#include <stdio.h>
#include <unistd.h>

static struct memtug_endpoint *receiver, *sender;
static int received;

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", memtug_last_error());
}

static void print(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	printf("%.*s\n", (int)length, (const char *)data);
	received++;
}

int main(void)
{
	char address[MEMTUG_ADDRESS_MAX];
	struct memtug_peer *peer;

	check(memtug_endpoint_open(NULL, &receiver));
	check(memtug_endpoint_address(receiver, address, sizeof(address)));
	if (fork() == 0) {
		check(memtug_endpoint_open(NULL, &sender));
		check(memtug_peer_add(sender, address, sizeof(address), &peer));
		check(memtug_am_send(peer, 0, "hello", 5, NULL, NULL));
		check(memtug_peer_flush(peer, MEMTUG_FOREVER));
		return memtug_endpoint_close(sender);
	}
	check(memtug_am_set_handler(receiver, 0, print, NULL));
	while (!received)
		check(memtug_endpoint_progress(receiver));
	return memtug_endpoint_close(receiver);
}
