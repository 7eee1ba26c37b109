// SPDX-License-Identifier: GPL-2.0
/* Conduits in any node's process. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "stream.h"
#include "support.h"

struct call {
	const char *attributes;
	struct memtug_conduit *conduit;
	struct memtug_conduit_info info;
	struct node *to;
	int error;
};

bool loading_took_signals;

/* Returns 0, -ENOENT, or why there is no list. */
static int find_provider(const char *provider)
{
	const struct memtug_options options = { .size = sizeof(options), .settings_file = "" };
	struct memtug_transport_info info = { .size = sizeof(info) };
	struct memtug_endpoint *endpoint;
	unsigned int index = 0;
	int err;

	MUST(memtug_endpoint_open(&options, &endpoint));
	do
		err = memtug_endpoint_transport(endpoint, index++, &info);
	while (!err && strcmp(info.provider, provider) != 0);
	MUST(memtug_endpoint_close(endpoint));
	return err;
}

const char *provider_skip_reason(const char *provider)
{
	int err = find_provider(provider);

	if (err == -ENOENT)
		return text("libfabric has no provider %s", provider);
	return err ? text("%s", memtug_last_error()) : NULL;
}

/* Loading takes a quarter of a second, so do it once for all the tests' processes. */
static void __attribute__((constructor)) load(void)
{
	struct sigaction before[SIGSYS] = {}, after;

	unsetenv("MEMTUG_CONDUITS");
	unsetenv("FI_PROVIDER");
	/* Or each endpoint of this provider would first touch 64 MiB. */
	setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 1);
	for (int number = 1; number < SIGSYS; number++)
		sigaction(number, NULL, &before[number]);
	find_provider("");
	for (int number = 1; number < SIGSYS; number++)
		loading_took_signals |= !sigaction(number, NULL, &after) &&
					after.sa_handler != before[number].sa_handler;
}

void start_alone(struct node *node, const char *provider, const char *settings)
{
	MUST(node_start(node, text("node=alone conduits=provider=%s,interface=127.* %s", provider,
				   settings)));
}

int short_timeout_ms(void)
{
	int64_t start = now_ms();
	struct node *node = node_local();

	start_alone(node, "tcp", "");
	node_close(node);
	return 800 + 20 * (int)(now_ms() - start);
}

static struct call *call(struct node *node, node_fn *fn, struct call arguments)
{
	struct call *copy = shared(sizeof(*copy));

	*copy = arguments;
	node_call(node, fn, copy);
	return copy;
}

static void open_conduit(struct node *node, void *arg)
{
	struct call *call = arg;

	MUST(memtug_conduit_open(node->endpoint, call->attributes, &call->conduit));
	node->address.size = MUST(memtug_endpoint_address(node->endpoint, node->address.bytes,
							  sizeof(node->address.bytes)));
}

struct memtug_conduit *node_conduit(struct node *node, const char *attributes)
{
	return call(node, open_conduit, (struct call){ .attributes = text("%s", attributes) })
		->conduit;
}

static void close_conduit(struct node *node, void *conduit)
{
	MUST(memtug_conduit_close(conduit));
}

void node_close_conduit(struct node *node, struct memtug_conduit *conduit)
{
	node_call(node, close_conduit, conduit);
}

static void query(struct node *node, void *arg)
{
	struct call *call = arg;

	if (!call->conduit)
		MUST(memtug_endpoint_conduit(node->endpoint, 0, &call->conduit));
	call->info.size = sizeof(call->info);
	MUST(memtug_conduit_query(call->conduit, &call->info));
}

struct memtug_conduit_info conduit_info(struct node *node, struct memtug_conduit *conduit)
{
	return call(node, query, (struct call){ .conduit = conduit })->info;
}

struct memtug_transport_info transport_of(struct node *node, struct memtug_conduit *conduit)
{
	struct memtug_transport_info info = { .size = sizeof(info) };

	MUST(memtug_endpoint_transport(node->endpoint, conduit_info(node, conduit).transport,
				       &info));
	return info;
}

static void take_flush_error(struct node *node, void *arg)
{
	struct call *call = arg;

	call->error = flush(peer_of(node, call->to));
}

int node_refusal_flushed(struct node *from, struct node *to)
{
	int err = node_refusal(from, to);

	CHECK_EQ(err, call(from, take_flush_error, (struct call){ .to = to })->error);
	return err;
}

static void await_failure(struct node *node, void *arg)
{
	struct call *call = arg;

	call->error = failure_of(peer_of(node, call->to));
}

int node_failure(struct node *from, struct node *to)
{
	return call(from, await_failure, (struct call){ .to = to })->error;
}
