/* SPDX-License-Identifier: BSD-2-Clause */
/* The sending of active messages, for the rest of this layer. */
#ifndef ENDPOINT_SEND_H
#define ENDPOINT_SEND_H

#include "endpoint/endpoint.h"

/* The receiver has finished with the message that was offered to it. */
enum verdict send_take_taken(struct memtug_peer *peer, const struct ring_record *record);

#endif
