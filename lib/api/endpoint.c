// SPDX-License-Identifier: BSD-2-Clause
/* Opening an endpoint with every protocol, and the calls that only read or set its fields. */
#include "api/conduit.h"
#include "msg/am.h"
#include "msg/tag.h"
#include "rma/rma.h"
#include "rndv/rndv_recv.h"
#include "rndv/rndv_send.h"

/* When a peer fails, each must have let go before those that it serves. */
static const struct protocol *const protocols[] = {
	&rma_protocol, &rndv_recv_protocol, &rndv_send_protocol,
	&msg_protocol, &am_protocol,	    &tag_protocol,
	NULL,
};

int memtug_endpoint_open(const struct memtug_options *options, struct memtug_endpoint **result)
{
	struct memtug_endpoint *endpoint;
	int err;

	if (!result)
		return fail_null("result pointer");
	err = endpoint_create(options, protocols, &endpoint);
	if (err)
		return err;
	err = conduits_open(endpoint);
	if (!err && endpoint->config.flags)
		err = lock_create(endpoint);
	if (!err && (endpoint->config.flags & MEMTUG_ENDPOINT_PROGRESS_THREAD))
		err = progress_thread_start(endpoint);
	if (err) {
		memtug_endpoint_close(endpoint);
		return err;
	}
	endpoint_exit_register(endpoint);
	*result = endpoint;
	return 0;
}

int memtug_endpoint_setting(struct memtug_endpoint *endpoint, unsigned int index,
			    struct memtug_setting_info *info)
{
	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint, return fail_inherited());
	return config_describe(&endpoint->config, index, info);
}

uint64_t memtug_endpoint_eager_limit(const struct memtug_endpoint *endpoint)
{
	return endpoint ? endpoint->config.eager_threshold : 0;
}

int memtug_endpoint_set_failure_handler(struct memtug_endpoint *endpoint, memtug_failure_fn handler,
					void *arg)
{
	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint, return fail_inherited());
	endpoint->on_failure = handler;
	endpoint->failure_arg = arg;
	return 0;
}
