/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A conduit on libfabric, as the files of this layer share it. The net's lock covers all of it,
 * which is what FI_THREAD_DOMAIN asks for.
 *
 * It has two endpoints. The first carries frames, and is what peers read from. The second only
 * starts reads, and is opened when one is wanted. Closing an endpoint is the one way that libfabric
 * gives to take a buffer back from a read, and closing this one costs no frame.
 */
#ifndef NET_OFI_CONDUIT_H
#define NET_OFI_CONDUIT_H

#include <sys/epoll.h>

#include "net/driver.h"
#include "net/ofi/transport.h"

#define COMPLETIONS_MAX 32 /* read from one queue in one poll */

/* A descriptor in an epoll set, as it was added. */
struct epoll_member {
	int set;
	int fd;
	struct epoll_event event;
};

#define SIGNALS_MAX 4

/* An endpoint and its completion queue. */
struct port {
	struct fid_ep *ep;
	struct fid_cq *cq;
	int fd; /* -1 if the provider has none */
	bool watched; /* by the poller */
	unsigned int awake; /* completions since the last sleep */
	struct epoll_member signals[SIGNALS_MAX]; /* see mute.c */
	unsigned int signal_count;
};

struct ofi_conduit {
	struct memtug_conduit base;
	struct driver_setup *setup;
	const struct transport *transport;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	void *av_entries; /* a search tree, by name */
	struct port main;
	struct port rdma;
	unsigned int reads; /* operations on @rdma */
	bool on_tcp;
	uint64_t rdma_polled;

	struct list posted; /* receive buffers, oldest first */
	struct list draining; /* those that take no new frame, but may still be written to */
	struct list unposted;
	unsigned int posted_count;
	unsigned int receive_count;
	bool multi_receive;
	bool packs_tightly;

	struct list idle_sends;
	struct list busy_sends;
	unsigned int send_count;

	void *cache; /* a search tree of MRs */
	struct list cached; /* those that are not in use, oldest first */
	struct list mrs; /* all the others */
};

static inline struct ofi_conduit *ofi_conduit(struct memtug_conduit *conduit)
{
	return container_of(conduit, struct ofi_conduit, base);
}

/* port.c. @multi_receive asks for buffers that are used until a frame may no longer fit. */
int port_open(struct ofi_conduit *conduit, struct port *port, bool multi_receive);
void port_close(struct ofi_conduit *conduit, struct port *port);

/*
 * Closes just the endpoint, which stops its transfers. A provider with FI_MR_ENDPOINT may refuse
 * while memory is bound to it, and then @unbind is called first. Returns whether it is closed.
 */
bool port_stop(struct ofi_conduit *conduit, struct port *port,
	       void (*unbind)(struct ofi_conduit *conduit));
uint64_t port_arm(const struct ofi_conduit *conduit, struct port *port);

/* Calls @ended for each completion. With an error, memtug_last_error() describes it. */
typedef void (*port_ended_fn)(struct ofi_conduit *conduit, const struct fi_cq_data_entry *entry,
			      int err);
int port_poll(struct ofi_conduit *conduit, struct port *port, port_ended_fn ended);

/* av.c */
struct av_entry;
int av_resolve(struct memtug_conduit *base, const struct conduit_addr *addr,
	       struct port_address *address);
void av_unresolve(struct memtug_conduit *base, struct port_address *address);
struct av_entry *av_entry_get(struct av_entry *entry);
void av_entry_put(struct ofi_conduit *conduit, struct av_entry *entry);
void av_close(struct ofi_conduit *conduit);

/* frames.c */
int frames_open(struct ofi_conduit *conduit);
void frames_deregister(struct ofi_conduit *conduit);
void frames_close(struct ofi_conduit *conduit); /* after the main port's endpoint */
int frames_send(struct memtug_conduit *base, struct port_address *to, const struct iovec parts[2]);
int frames_send_in_place(struct memtug_conduit *base, struct port_address *to,
			 const struct iovec parts[2], void *block);
int frames_poll(struct ofi_conduit *conduit);
void frames_disown(struct ofi_conduit *conduit, const struct port_address *to);

/* memory.c */
int ofi_mr_register(struct ofi_conduit *conduit, void *start, uint64_t length, uint64_t access,
		    struct fid_mr **result);
int ofi_mr_get(struct memtug_conduit *base, const struct mem_span *span, struct net_rkey *rkey,
	       struct net_mr **result);
void ofi_mr_put(struct net_mr *mr);
void ofi_mr_invalidate(struct memtug_conduit *base, void *enclosing, uint64_t length);
void *ofi_mr_desc(const struct net_mr *mr);

/* Deregisters all that has one of the rights in @access. */
void ofi_mr_revoke_all(struct ofi_conduit *conduit, uint64_t access);

/* rdma.c */
int rdma_open(struct ofi_conduit *conduit);
int rdma_read(struct memtug_conduit *base, const struct port_address *from, struct net_read *read);
int rdma_poll(struct ofi_conduit *conduit);
void rdma_stop(struct memtug_conduit *base);

/* epoll_walk.c: calls @visit for each connected socket in the epoll set @fd, and in nested sets. */
typedef void (*epoll_visit_fn)(const struct epoll_member *member, int family, void *arg);
void epoll_walk_sockets(int fd, epoll_visit_fn visit, void *arg);

/* mute.c. The first is for a port that has just been enabled, and leaves it muted. */
void port_find_signals(const struct ofi_conduit *conduit, struct port *port);
void port_mute_signals(const struct port *port, bool mute);

/* hangup.c */
void hangup_reads(struct ofi_conduit *conduit);

#endif
