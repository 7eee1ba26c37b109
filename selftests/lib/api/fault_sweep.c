// SPDX-License-Identifier: GPL-2.0
/* The loop over a scenario's allocations, and the checks of each run and each call. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "resources.h"
#include "fault_inject.h"
#include "fault_sweep.h"
#include "node.h"

static long current_nth;
static __thread char stale_message[256];

/* No call clears the message, so leave one that no call of a scenario would. */
void reset_last_error(void)
{
	CHECK_EQ(-EINVAL, memtug_counter_create(NULL, NULL));
	snprintf(stale_message, sizeof(stale_message), "%s", memtug_last_error());
}

int check_result(const char *file, int line, const char *call, int result)
{
	const char *message = memtug_last_error();

	if (result >= 0 || result == -ETIMEDOUT)
		return result;
	if (!fault_injected())
		check_failed(file, line, "%s gave %d with no fault: %s", call, result, message);
	if (!*message || !strcmp(message, stale_message))
		check_failed(file, line, "%s gave %d and no message at allocation %ld", call,
			     result, current_nth);
	return result;
}

void fault_sweep(sweep_fn *run, const void *arg)
{
	struct resources before = resources_count();
	long blocks = fault_live_blocks(), errors = 0;
	bool injected = true;

	for (current_nth = 1; injected; current_nth++) {
		int err = run(arg, current_nth);

		injected = fault_injected();
		fault_arm(0);
		errors += err != 0;
		if (err && (!injected || err == -ETIMEDOUT))
			FAIL("Error %d at allocation %ld: %s", err, current_nth,
			     memtug_last_error());
		if (fault_live_blocks() != blocks || !resources_unchanged(&before))
			FAIL("A leak at allocation %ld, with %ld blocks left", current_nth,
			     fault_live_blocks() - blocks);
	}
	CHECK(errors > 0);
}

const char *conduit_skip_reason(void)
{
	struct node *node = node_local();

	/* Or each endpoint would first probe every provider, and touch 64 MiB. */
	SYS(setenv("FI_PROVIDER", "tcp", 1));
	SYS(setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 1));
	if (node_start(node, LOOPBACK_CONDUIT))
		return text("%s", memtug_last_error());
	node_close(node);
	return NULL;
}
