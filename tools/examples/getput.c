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

/* All that a peer needs. Here a pipe hands it over; a file or a message would do too. */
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

static int visit(int from_owner)
{
	struct memtug_endpoint *endpoint;
	struct invitation invitation;
	struct memtug_remote *remote;
	struct memtug_peer *owner;
	char word[sizeof(WORD)];

	if (read(from_owner, &invitation, sizeof(invitation)) != sizeof(invitation))
		errx(1, "no invitation came");
	check(memtug_endpoint_open(NULL, &endpoint));
	check(memtug_peer_add(endpoint, invitation.address, MEMTUG_ADDRESS_MAX, &owner));
	check(memtug_remote_open(owner, invitation.key, MEMTUG_KEY_MAX, &remote));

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

static int own(int to_visitor)
{
	struct memtug_endpoint *endpoint;
	struct invitation invitation = {};
	struct memtug_region *region;
	int status = 1;
	void *memory;

	check(memtug_endpoint_open(NULL, &endpoint));
	/* Any memory can be registered. Ranks of a job map the allocator's without the module. */
	check(memtug_memory_alloc(endpoint, sizeof(WORD), NULL, &memory));
	memcpy(memory, WORD, sizeof(WORD));
	check(memtug_region_register(endpoint, memory, sizeof(WORD),
				     MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE, &region));
	check(memtug_endpoint_address(endpoint, invitation.address, MEMTUG_ADDRESS_MAX));
	check(memtug_region_key(region, invitation.key, MEMTUG_KEY_MAX));
	if (write(to_visitor, &invitation, sizeof(invitation)) != sizeof(invitation))
		err(1, "write");

	/* Progress accepts the connection, and serves the copy path if no better one works. */
	while (!waitpid(-1, &status, WNOHANG))
		check(memtug_endpoint_progress(endpoint));
	printf("the owner now has \"%s\"\n", (const char *)memory);
	memtug_endpoint_close(endpoint);
	return status != 0;
}

int main(void)
{
	int ends[2];
	pid_t child = pipe(ends) ? -1 : fork();

	if (child < 0)
		err(1, "cannot start a child");
	close(ends[child ? 0 : 1]);
	return child ? own(ends[1]) : visit(ends[0]);
}
