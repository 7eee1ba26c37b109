// SPDX-License-Identifier: BSD-2-Clause
/* A child gets a word from its parent's memory, and puts it back in capitals. */
#include <ctype.h>
#include <err.h>
#include <memtug.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORD "memtug"

/* All that a peer needs. Here fork() hands it over; a pipe, a file or a message would do too. */
struct invitation {
	char address[MEMTUG_ADDRESS_MAX];
	char key[MEMTUG_KEY_MAX];
};

static int check(int result)
{
	if (result < 0)
		errx(1, "%s", memtug_last_error());
	return result;
}

static int visit(const struct invitation *invitation)
{
	struct memtug_endpoint *endpoint;
	struct memtug_remote *remote;
	struct memtug_peer *owner;
	char word[sizeof(WORD)];

	check(memtug_endpoint_open(NULL, &endpoint));
	check(memtug_peer_add(endpoint, invitation->address, MEMTUG_ADDRESS_MAX, &owner));
	check(memtug_remote_open(owner, invitation->key, MEMTUG_KEY_MAX, &remote));

	check(memtug_get(remote, 0, word, sizeof(word), NULL, NULL));
	check(memtug_peer_flush(owner, MEMTUG_FOREVER));
	printf("got \"%s\" by the %s path\n", word,
	       memtug_path_name(check(memtug_remote_path(remote, MEMTUG_ACCESS_READ))));

	for (char *letter = word; *letter; letter++)
		*letter = (char)toupper(*letter);
	check(memtug_put(remote, 0, word, sizeof(word), NULL, NULL));
	check(memtug_peer_flush(owner, MEMTUG_FOREVER));
	return memtug_endpoint_close(endpoint);
}

int main(void)
{
	struct memtug_endpoint *endpoint;
	struct invitation invitation;
	struct memtug_region *region;
	int status = 1;
	void *memory;
	pid_t child;

	check(memtug_endpoint_open(NULL, &endpoint));
	/* Any memory can be registered. The allocator's can be mapped even without the module. */
	check(memtug_memory_alloc(endpoint, sizeof(WORD), 0, &memory));
	memcpy(memory, WORD, sizeof(WORD));
	check(memtug_region_register(endpoint, memory, sizeof(WORD),
				     MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE, &region));
	check(memtug_endpoint_address(endpoint, invitation.address, MEMTUG_ADDRESS_MAX));
	check(memtug_region_key(region, invitation.key, MEMTUG_KEY_MAX));

	child = fork();
	if (child < 0)
		err(1, "fork");
	if (!child)
		return visit(&invitation);
	/* Progress accepts the connection, and serves the copy path if no better one works. */
	while (!waitpid(child, &status, WNOHANG))
		check(memtug_endpoint_progress(endpoint));
	printf("the owner now has \"%s\"\n", (const char *)memory);
	memtug_endpoint_close(endpoint);
	return status != 0;
}
