// SPDX-License-Identifier: GPL-2.0
/* Mappings of this process's own memory through the module, and transfers to and from them. */
#include <string.h>
#include <sys/mman.h>

#include "alias.h"
#include "noise.h"
#include "target.h"

const char *alias_skip_reason(void)
{
	struct memtug_device *device;

	if (memtug_device_open(NULL, &device))
		return text("needs the module: %s", memtug_last_error());
	memtug_device_close(device);
	return NULL;
}

struct alias alias_create(void *place, uint64_t length)
{
	struct memtug_mapping_options options = { sizeof(options), READ_WRITE, 0, length, place };
	void *pages = map_pages(length, PROT_READ | PROT_WRITE);
	struct alias alias;
	uint64_t cookie;

	MUST(memtug_device_open(NULL, &alias.device));
	MUST(memtug_export_create(alias.device, pages, length, 0600, &cookie));
	MUST(memtug_mapping_create(alias.device, cookie, &options, &pages));
	alias.bytes = pages;
	return alias;
}

void alias_destroy(const struct alias *alias)
{
	MUST(memtug_mapping_remove(alias->device, alias->bytes));
	memtug_device_close(alias->device);
}

void alias_check_messages(struct node *from, void *data, struct node *to, void *room,
			  uint64_t length, int rounds)
{
	static uint64_t seed;
	struct memtug_request *send, *receive;

	while (rounds--) {
		memcpy(data, noise(++seed), length);
		MUST(memtug_tag_receive(to->endpoint, NULL, 1, 0, room, length, NULL, &receive));
		MUST(memtug_tag_send(peer_of(from, to), 1, data, length, NULL, &send));
		MUST(finish(receive));
		MUST(finish(send));
		CHECK(same(noise(seed), room, length));
	}
}

static void check_transfers(struct node *from, void *local, struct node *owner, void *bytes,
			    uint64_t length)
{
	struct target target = { .owner = owner };
	struct memtug_remote *remote;

	MUST(memtug_region_register(owner->endpoint, bytes, length, READ_WRITE, &target.region));
	target.key = key_of(target.region);
	remote = target_open(from, &target);
	for (uint64_t size = 8; size; size = size < length ? length : 0) {
		memcpy(bytes, noise(size), size);
		MUST(memtug_get(remote, 0, local, size, NULL, NULL));
		MUST(flush(peer_of(from, owner)));
		CHECK(same(noise(size), local, size));
		memcpy(local, noise(size + 1), size);
		MUST(memtug_put(remote, 0, local, size, NULL, NULL));
		MUST(flush(peer_of(from, owner)));
		CHECK(same(noise(size + 1), bytes, size));
	}
	memtug_remote_close(remote);
	memtug_region_deregister(target.region);
}

void alias_exercise(struct node *a, struct node *b, uint64_t length, int rounds)
{
	for (int sides = 1; sides <= 3; sides++) {
		struct alias aliases[] = { alias_create(NULL, length), alias_create(NULL, length) };
		void *near = sides & 1 ? aliases[0].bytes : scratch(length);
		void *far = sides & 2 ? aliases[1].bytes : scratch(length);

		check_transfers(a, near, b, far, length);
		alias_check_messages(a, near, b, far, length, rounds);
		alias_destroy(&aliases[0]);
		alias_destroy(&aliases[1]);
	}
}
