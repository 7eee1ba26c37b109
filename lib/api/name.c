// SPDX-License-Identifier: BSD-2-Clause
/* The public calls that listen on a name, and that look one up. */
#include <sys/resource.h>

#include "core/server.h"
#include "util/abi.h"

#define DEFAULT_CLIENTS 128
#define DEFAULT_TIMEOUT_MS 5000
#define DEFAULT_MAX_MESSAGE (UINT64_C(256) << 20)

/* Nothing tells of a new server, so a lookup tries again: soon at first, and then less often. */
#define RETRY_MS_MIN 1
#define RETRY_MS_MAX 32
#define ANSWER_MS 250 /* then it looks whether the server's process still lives */

/* Each foreign connection takes a descriptor, and may keep two in flight. */
static struct admission admission_of(const struct memtug_listen_options *options,
				     const struct config *config)
{
	uint64_t room = config->max_peers, per_user = options->max_clients;
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit))
		room = min_u64(room, limit.rlim_cur);
	if (!per_user)
		per_user = min_u64(max_u64(room / 8, 1), DEFAULT_CLIENTS);
	return (struct admission){
		.flags = options->flags,
		.uid = options->uid,
		.gid = options->gid,
		.max_own = UINT32_MAX,
		.max_per_user = per_user,
		.max_foreign = max_u64(room * 3 / 8, per_user),
	};
}

static int read_options(struct memtug_listen_options *known,
			const struct memtug_listen_options *options)
{
	int err = abi_read(known, sizeof(*known), options,
			   size_through(struct memtug_listen_options, max_message));

	if (err)
		return err;
	if (known->flags & ~(ALLOW_FLAGS | MEMTUG_LISTEN_DISTRUST))
		return fail(-EINVAL, "the options have unknown flags %#x", known->flags);
	if (!known->timeout_ms)
		known->timeout_ms = DEFAULT_TIMEOUT_MS;
	if (!known->max_message)
		known->max_message = DEFAULT_MAX_MESSAGE;
	return check_timeout(known->timeout_ms);
}

int memtug_endpoint_listen(struct memtug_endpoint *endpoint, const char *name,
			   const struct memtug_listen_options *options)
{
	struct memtug_listen_options known;
	struct admission admission;
	struct link_server *server;
	int err = endpoint ? read_options(&known, options) : fail_null("endpoint");

	if (err)
		return err;
	guard_cancel();
	guard_endpoint(endpoint, return fail_inherited());
	if (endpoint->closing)
		return fail(-ECANCELED, "the endpoint is closing");
	admission = admission_of(&known, &endpoint->config);
	err = link_host_listen(&endpoint->host, name, &admission, &server);
	if (err)
		return err;
	server->timeout_s = known.timeout_ms < 0 ? 0 : (known.timeout_ms - 1) / 1000 + 1;
	server->max_message = known.max_message;
	endpoint->address_given = true;
	return 0;
}

struct lookup {
	struct memtug_endpoint *endpoint;
	const char *name;
	uid_t user;
	bool called;
	uint64_t polls;
};

static bool may_be_answered(const void *arg)
{
	const struct lookup *lookup = arg;

	return lookup->called && lookup->endpoint->host.names->polls != lookup->polls;
}

static int lookup_step(struct lookup *lookup, struct memtug_peer **peer)
{
	struct link_host *host = &lookup->endpoint->host;
	struct link *link;
	int err;

	guard_cancel();
	if (lookup->endpoint->closing)
		return fail(-ECANCELED, "the endpoint is closing");
	err = link_host_lookup(host, lookup->name, lookup->user, &link);
	lookup->called = err == -EINPROGRESS;
	lookup->polls = host->names ? host->names->polls : 0;
	if (err)
		return err;
	*peer = link_peer(link);
	(*peer)->known = true;
	return 0;
}

static bool is_pending(int err)
{
	return err == -EINPROGRESS || err == -ENOENT || err == -EAGAIN;
}

static int lookup_wait(struct lookup *lookup, int timeout_ms, struct memtug_peer **peer)
{
	uint64_t deadline = timeout_ms < 0 ? UINT64_MAX : clock_now() + timeout_ms * NS_PER_MS;
	uint64_t retry_ms = RETRY_MS_MIN;
	int err = lookup_step(lookup, peer);

	for (bool last = false; is_pending(err) && !last;) {
		uint64_t now = clock_now();
		uint64_t left_ms = deadline > now ? (deadline - now - 1) / NS_PER_MS + 1 : 0;

		retry_ms = err == -ENOENT ? min_u64(2 * retry_ms, RETRY_MS_MAX) : RETRY_MS_MIN;
		last = !left_ms;
		err = endpoint_wait_as(
			lookup->endpoint,
			&(struct waiter){ .over = may_be_answered,
					  .arg = lookup,
					  .timeout_ms = (int)min_u64(
						  lookup->called ? ANSWER_MS : retry_ms, left_ms),
					  .flags = WAIT_CANCELLABLE });
		if (err && err != -ETIMEDOUT)
			return err;
		err = last && !lookup->called ? -ENOENT : lookup_step(lookup, peer);
	}
	return is_pending(err) ? -ETIMEDOUT : err;
}

int memtug_peer_lookup_user(struct memtug_endpoint *endpoint, const char *name, uint32_t uid,
			    int timeout_ms, struct memtug_peer **peer)
{
	int err = endpoint && peer ? check_timeout(timeout_ms) :
				     fail_null("endpoint or the result pointer");

	if (err)
		return err;
	guard_endpoint(endpoint, return fail_inherited());
	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	return lookup_wait(&(struct lookup){ .endpoint = endpoint, .name = name, .user = uid },
			   timeout_ms, peer);
}

int memtug_peer_lookup(struct memtug_endpoint *endpoint, const char *name, int timeout_ms,
		       struct memtug_peer **peer)
{
	return memtug_peer_lookup_user(endpoint, name, geteuid(), timeout_ms, peer);
}
