// SPDX-License-Identifier: BSD-2-Clause
/* The endpoint that a command opens to check the settings and to read them. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

struct memtug_endpoint *open_endpoint(const char *const *settings)
{
	struct memtug_options options = {
		.size = sizeof(options),
		.settings = settings,
		.log = print_log,
	};
	struct memtug_endpoint *endpoint;
	int err = memtug_endpoint_open(&options, &endpoint);

	if (!err)
		return endpoint;
	complain("%s", memtug_last_error());
	/* Short of a resource, only a setting or a file that one names can be at fault. */
	exit(err == -ENOMEM || err == -EMFILE || err == -ENFILE ? STATUS_FAILED : STATUS_USAGE);
}

const char *setting_value(struct memtug_endpoint *endpoint, const char *name)
{
	struct memtug_setting_info setting = { .size = sizeof(setting) };

	for (unsigned int i = 0; !memtug_endpoint_setting(endpoint, i, &setting); i++)
		if (!strcmp(setting.name, name))
			return setting.value;
	return "";
}
