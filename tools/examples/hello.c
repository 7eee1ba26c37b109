// SPDX-License-Identifier: BSD-2-Clause
/* A child sends its parent a message. An address is plain bytes, so any two processes can. */
#include <err.h>
#include <memtug.h>
#include <stdio.h>
#include <unistd.h>

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", memtug_last_error());
}

static void print(struct memtug_peer *peer, const void *data, uint64_t length, void *count)
{
	printf("%.*s\n", (int)length, (const char *)data);
	++*(int *)count;
}

int main(void)
{
	struct memtug_endpoint *endpoint;
	struct memtug_peer *parent;
	char address[MEMTUG_ADDRESS_MAX];
	int count = 0;

	check(memtug_endpoint_open(NULL, &endpoint));
	check(memtug_endpoint_address(endpoint, address, sizeof(address)));
	if (fork()) {
		check(memtug_am_set_handler(endpoint, 0, print, &count));
		while (!count)
			check(memtug_endpoint_progress(endpoint));
	} else {
		check(memtug_endpoint_open(NULL, &endpoint));
		check(memtug_peer_add(endpoint, address, sizeof(address), &parent));
		check(memtug_am_send(parent, 0, "hello", 5, NULL, NULL));
		check(memtug_peer_flush(parent, MEMTUG_FOREVER));
	}
	return memtug_endpoint_close(endpoint);
}
