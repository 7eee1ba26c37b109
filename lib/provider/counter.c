// SPDX-License-Identifier: BSD-2-Clause
/* Completion counters, of successes and of errors. Reading one makes progress. */
#include "endpoint.h"

static uint64_t read_field(struct counter *counter, const uint64_t *field)
{
	struct domain *domain = counter->wait.domain;
	uint64_t value;
	bool idle;

	domain_lock(domain);
	idle = !domain_progress(domain) && !counter->changed;
	counter->changed = false;
	value = *field;
	waitable_end_poll(&counter->wait, idle);
	return value;
}

static uint64_t counter_read(struct fid_cntr *fid)
{
	struct counter *counter = (struct counter *)fid;

	return read_field(counter, &counter->value);
}

static uint64_t counter_readerr(struct fid_cntr *fid)
{
	struct counter *counter = (struct counter *)fid;

	return read_field(counter, &counter->errors);
}

static int counter_update(struct fid_cntr *fid, bool errors, bool add, uint64_t value)
{
	struct counter *counter = (struct counter *)fid;
	uint64_t *field = errors ? &counter->errors : &counter->value;

	domain_lock(counter->wait.domain);
	*field = add ? *field + value : value;
	counter->changed = true;
	waitable_changed(&counter->wait);
	domain_unlock_no_rearm(counter->wait.domain);
	return 0;
}

static int counter_add(struct fid_cntr *fid, uint64_t value)
{
	return counter_update(fid, false, true, value);
}

static int counter_set(struct fid_cntr *fid, uint64_t value)
{
	return counter_update(fid, false, false, value);
}

static int counter_adderr(struct fid_cntr *fid, uint64_t value)
{
	return counter_update(fid, true, true, value);
}

static int counter_seterr(struct fid_cntr *fid, uint64_t value)
{
	return counter_update(fid, true, false, value);
}

struct wait_condition {
	const struct counter *counter;
	uint64_t threshold;
	uint64_t errors;
};

static bool counter_wait_is_done(const void *arg)
{
	const struct wait_condition *condition = arg;

	return condition->counter->value >= condition->threshold ||
	       condition->counter->errors != condition->errors;
}

static int counter_wait(struct fid_cntr *fid, uint64_t threshold, int timeout_ms)
{
	struct counter *counter = (struct counter *)fid;
	struct wait_condition condition = { .counter = counter, .threshold = threshold };
	int err;

	domain_lock(counter->wait.domain);
	condition.errors = counter->errors;
	err = waitable_wait(&counter->wait, timeout_ms, counter_wait_is_done, &condition);
	if (!err && counter->value < threshold)
		err = -FI_EAVAIL;
	domain_unlock(counter->wait.domain);
	return err;
}

/* Each change is reported once, so that a loop on fi_trywait() ends even if it does not read. */
bool counter_is_ready(struct fid *fid)
{
	struct counter *counter = (struct counter *)fid;
	bool changed = counter->changed;

	counter->changed = false;
	return changed;
}

static int counter_control(struct fid *fid, int command, void *arg)
{
	return waitable_control(&((struct counter *)fid)->wait, command, arg);
}

static int counter_close(struct fid *fid)
{
	int err = waitable_destroy(&((struct counter *)fid)->wait);

	if (!err)
		free(fid);
	return err;
}

static struct fi_ops counter_fid_ops = FID_OPS(counter_close, OP_ENOSYS, counter_control);

static struct fi_ops_cntr counter_ops = {
	.size = sizeof(counter_ops),
	.read = counter_read,
	.readerr = counter_readerr,
	.add = counter_add,
	.set = counter_set,
	.wait = counter_wait,
	.adderr = counter_adderr,
	.seterr = counter_seterr,
};

int counter_open(struct fid_domain *fid, struct fi_cntr_attr *attr, struct fid_cntr **result,
		 void *context)
{
	struct counter *counter;
	int err;

	if (!attr)
		return -FI_EINVAL;
	if (attr->events != FI_CNTR_EVENTS_COMP || attr->flags)
		return -FI_ENOSYS;
	counter = calloc(1, sizeof(*counter));
	if (!counter)
		return -FI_ENOMEM;
	err = waitable_init(&counter->wait, (struct domain *)fid, attr->wait_obj);
	if (err) {
		free(counter);
		return err;
	}
	counter->fid.fid = (struct fid){ FI_CLASS_CNTR, context, &counter_fid_ops };
	counter->fid.ops = &counter_ops;
	*result = &counter->fid;
	return 0;
}
