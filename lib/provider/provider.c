// SPDX-License-Identifier: BSD-2-Clause
/* The entry point that libfabric looks for, and the fabric, which holds nothing but its users. */
#include <stdio.h>

#include "domain.h"
#include "wait.h"

/* libfabric passes over a provider that declares less than the program asks for. */
#define NEWEST_TESTED FI_VERSION(2, 6)

struct parameters parameters = { .name_size = FI_NAME_MAX, .yield_after = -1 };

ssize_t op_not_supported(void)
{
	return -FI_ENOSYS;
}

int log_failure(const char *what, int err)
{
	FI_WARN(&provider, FI_LOG_EP_CTRL, "%s: %s\n", what, memtug_last_error());
	return err;
}

const char *describe_error(int prov_errno, char *buffer, size_t size)
{
	const char *text = fi_strerror(prov_errno);

	if (!buffer || !size)
		return text;
	snprintf(buffer, size, "%s", text);
	return buffer;
}

static int fabric_close(struct fid *fid)
{
	struct fabric *fabric = (struct fabric *)fid;

	if (fabric->users)
		return -FI_EBUSY;
	free(fabric);
	return 0;
}

static struct fi_ops fabric_fid_ops = FID_OPS(fabric_close, OP_ENOSYS, OP_ENOSYS);

static struct fi_ops_fabric fabric_ops = {
	.size = offsetof(struct fi_ops_fabric, trywait) + sizeof(fabric_ops.trywait),
	.domain = domain_open,
	.passive_ep = OP_ENOSYS,
	.eq_open = eq_open,
	.wait_open = OP_ENOSYS,
	.trywait = wait_try,
};

bool fabric_is_ours(const struct fid_fabric *fid)
{
	return fid->ops == &fabric_ops;
}

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context)
{
	struct fabric *fabric;

	if (strcmp(attr->name, PROVIDER_NAME))
		return -FI_ENODATA;
	fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid.fid = (struct fid){ FI_CLASS_FABRIC, context, &fabric_fid_ops };
	fabric->fid.ops = &fabric_ops;
	*result = &fabric->fid;
	return 0;
}

struct fi_provider provider = {
	.name = PROVIDER_NAME,
	.version = FI_VERSION(MEMTUG_VERSION_MAJOR, MEMTUG_VERSION_MINOR),
	.getinfo = info_get,
	.fabric = fabric_open,
};

static void read_parameters(void)
{
	fi_param_define(&provider, "name_size", FI_PARAM_SIZE_T,
			"The length of an endpoint's name, from %d (the default) to %d. "
			"It must be the same in all processes.",
			FI_NAME_MAX, MEMTUG_ADDRESS_MAX);
	fi_param_define(&provider, "yield_after", FI_PARAM_INT,
			"Give up the core after this many empty polls in a row; 0 means never. "
			"By default it depends on whether the core is oversubscribed.");
	fi_param_get_size_t(&provider, "name_size", &parameters.name_size);
	fi_param_get_int(&provider, "yield_after", &parameters.yield_after);
	if (parameters.name_size < FI_NAME_MAX || parameters.name_size > MEMTUG_ADDRESS_MAX) {
		FI_WARN(&provider, FI_LOG_CORE, "FI_MEMTUG_NAME_SIZE takes %d to %d\n", FI_NAME_MAX,
			MEMTUG_ADDRESS_MAX);
		provider.getinfo = NULL;
	}
}

struct fi_provider *fi_prov_ini(void);

FI_EXT_INI
{
	provider.fi_version = fi_version() < NEWEST_TESTED ? fi_version() : NEWEST_TESTED;
	read_parameters();
	return &provider;
}
