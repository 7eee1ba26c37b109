/* SPDX-License-Identifier: BSD-2-Clause */
/* What carries a net's frames. Every call, in either direction, is made under the net's lock. */
#ifndef NET_DRIVER_H
#define NET_DRIVER_H

#include <sys/uio.h>

#include "config/attributes.h"
#include "net/net.h"

/* The driver allocates it, inside whatever it keeps for a conduit. */
struct memtug_conduit {
	/* The driver fills these in, but for the number in @addr and the net's own counts. */
	struct conduit_addr addr;
	struct memtug_conduit_info info;
	uint32_t frame_max;
	bool rma;
	bool sends_in_place;

	struct net *net;
	struct list node;
	bool closing;
};

/* The remote end of a route, as the driver knows it. */
struct port_address {
	uint64_t handle;
	void *entry; /* the driver's own */
	uint32_t sends; /* that have not completed */
};

struct driver_setup {
	const struct config *config;
	int poller; /* an epoll set, for the descriptors that show work */
	void *state; /* the driver's; null at first */
};

struct driver {
	int (*transport)(struct driver_setup *setup, unsigned int index,
			 struct memtug_transport_info *info);
	int (*open)(struct driver_setup *setup, const struct attributes *attributes,
		    struct memtug_conduit **conduit);
	void (*close)(struct memtug_conduit *conduit);
	void (*release)(struct driver_setup *setup);

	int (*resolve)(struct memtug_conduit *conduit, const struct conduit_addr *addr,
		       struct port_address *address);
	void (*unresolve)(struct memtug_conduit *conduit, struct port_address *address);

	/* Takes a copy of a header and a payload, as one frame. Returns 0, -EAGAIN or an error. */
	int (*send)(struct memtug_conduit *conduit, struct port_address *to,
		    const struct iovec parts[2]);

	/*
	 * The same, if the conduit @sends_in_place, but the payload is not copied. It lies in @block,
	 * from malloc(). On success the driver keeps that, and frees it in a later call.
	 */
	int (*send_in_place)(struct memtug_conduit *conduit, struct port_address *to,
			     const struct iovec parts[2], void *block);

	/* Makes the calls below for what has happened, and returns how many things that was. */
	int (*poll)(struct memtug_conduit *conduit);

	/* Returns for how many ns the poller can be trusted to show new work. */
	uint64_t (*arm)(struct memtug_conduit *conduit);

	/*
	 * For a peer to read if @rkey is given, and otherwise to read into. The MR outlives a
	 * close.
	 */
	int (*mr_reg)(struct memtug_conduit *conduit, const struct mem_span *span,
		      struct net_rkey *rkey, struct net_mr **mr);
	void (*mr_dereg)(struct net_mr *mr);
	void (*mr_invalidate)(struct memtug_conduit *conduit, void *enclosing, uint64_t length);

	/* Starts on the next piece, and sets @read's posted. Returns 0, -EAGAIN or an error. */
	int (*read)(struct memtug_conduit *conduit, const struct port_address *from,
		    struct net_read *read);

	/* Stops every read of the conduit. None is reported after this. */
	void (*stop_reads)(struct memtug_conduit *conduit);
};

/* A frame has come. It may be any bytes at all, at any alignment. */
void net_received(struct memtug_conduit *conduit, const void *bytes, size_t length);

/* A frame will not arrive. memtug_last_error() says why. */
void net_send_failed(struct port_address *to);

void net_read_piece_ended(struct net_read *read, int status);

/* For the driver to call at exit, with no lock, while it still works. Disconnects every net. */
void net_exit_all(void);

#endif
