/* SPDX-License-Identifier: BSD-2-Clause */
/* What opening an endpoint needs of api/conduit.c. */
#ifndef API_CONDUIT_H
#define API_CONDUIT_H

#include <memtug.h>

/* Opens the conduits that the settings name. */
int conduits_open(struct memtug_endpoint *endpoint);

#endif
