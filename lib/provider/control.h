/* SPDX-License-Identifier: BSD-2-Clause */
/* What providers say to each other, in active messages. */
#ifndef PROVIDER_CONTROL_H
#define PROVIDER_CONTROL_H

#include "contact.h"

int control_init(struct endpoint *endpoint);

/*
 * Asks the peer a question. If that returns 0, the answer goes on with one of the operation's parts.
 * For a send, which wants to know that its message has arrived, it ends the part. For RMA and
 * atomics, which want a key, it goes to access_answered().
 */
int control_ask(struct contact *contact, struct operation *operation);

/* Ends the wait of all that have asked the peer. */
void control_give_up(struct contact *contact, int status);

/* Has the peer report a write with remote data. The send is one more part of the operation. */
int control_notify(struct operation *operation);

#endif
