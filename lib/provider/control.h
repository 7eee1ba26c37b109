/* SPDX-License-Identifier: BSD-2-Clause */
/* The control messages between two providers. Callers hold the domain's lock. */
#ifndef PROVIDER_CONTROL_H
#define PROVIDER_CONTROL_H

#include "conn.h"

int control_init(struct endpoint *endpoint);

/*
 * Sends the peer a request. If that returns 0, the reply resumes one of the operation's parts. A
 * send pings to learn that its message has arrived, and the reply ends the part. RMA requests an rkey,
 * and the reply goes to rma_op_rkey_reply(). That to an atomic goes to atomic_take_reply().
 */
int control_request(struct conn *conn, struct operation *operation);

/* Resumes, with the error @status, every operation that awaits the peer's reply. */
void control_fail_requests(struct conn *conn, int status);

/* Has the peer report a write with remote data. The send is one more part of the operation. */
int control_send_cq_data(struct operation *operation);

#endif
