// SPDX-License-Identifier: BSD-2-Clause
/*
 * bench-fabric TEST[,TEST...] [OPTION...]
 *
 * The tests of memtug bench by libfabric's shm provider. It asks for no capability that the tests do
 * not use, and for no order among gets and puts, which would keep the provider from using cma. A
 * message's tag is its sender's rank.
 *
 * With --conduit it uses tcp;ofi_rxm on loopback instead, and "latency" is then fi_pingpong's loop.
 */
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>
#include <string.h>

#include "bench/bench.h"

#define API_VERSION FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION)
#define REGION_KEY 1

struct port {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *region;
	struct fi_rma_iov remote;
	unsigned int pending;
	fi_addr_t peers[];
};

static uint64_t capabilities = FI_TAGGED;
static bool on_loopback;

static void check_result(const struct rank *rank, ssize_t result, const char *doing)
{
	if (result < 0)
		rank_fail(rank, STATUS_FAILED, "rank %u cannot %s: %s", rank->id, doing,
			  fi_strerror((int)-result));
}

static void poll_cq(struct rank *rank)
{
	struct fi_cq_entry entries[BURST];
	ssize_t count = fi_cq_read(rank->port->cq, entries, ARRAY_SIZE(entries));

	if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry error = {};

		if (fi_cq_readerr(rank->port->cq, &error, 0) > 0)
			count = -abs(error.err);
	}
	if (count == -FI_EAGAIN) {
		rank_idle(rank);
		return;
	}
	check_result(rank, count, "finish an operation");
	rank->port->pending -= count;
}

/* Whether the call that gave @result has to be repeated. */
static inline bool must_retry(struct rank *rank, ssize_t result)
{
	if (result == -FI_EAGAIN)
		poll_cq(rank);
	else
		check_result(rank, result, "start an operation");
	return result;
}

static void find_provider(struct rank *rank)
{
	struct fi_info *hints = fi_allocinfo();

	check_result(rank, hints ? 0 : -FI_ENOMEM, "make hints");
	hints->caps = capabilities;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR;
	hints->fabric_attr->prov_name = strdup(on_loopback ? "tcp;ofi_rxm" : "shm");
	hints->domain_attr->name = on_loopback ? strdup("lo") : NULL;
	check_result(rank, fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &rank->port->info),
		     "find the provider");
	fi_freeinfo(hints);
}

static void add_peers(struct rank *rank)
{
	struct port *port = rank->port;
	char name[PUBLISH_MAX];
	size_t length = sizeof(name);

	check_result(rank, fi_getname(&port->ep->fid, name, &length), "get its address");
	rank_publish(rank, name, length);
	rank_barrier_all(rank);
	for (unsigned int id = 0; id < rank->plan->ranks; id++)
		if (rank_talks_to(rank, id) && fi_av_insert(port->av, rank_published(rank, id), 1,
							    &port->peers[id], 0, NULL) != 1)
			check_result(rank, -FI_EADDRNOTAVAIL, "add a peer");
}

static void open_port(struct rank *rank, const char *const *settings)
{
	struct port *port = rank_calloc(rank, 1,
					sizeof(*port) + rank->plan->ranks * sizeof(*port->peers));
	struct fi_cq_attr cq = { .size = 2 * STARTED_MAX(rank), .format = FI_CQ_FORMAT_CONTEXT };
	struct fi_av_attr av = { .type = FI_AV_TABLE, .count = rank->plan->ranks };

	rank->port = port;
	find_provider(rank);
	check_result(rank, fi_fabric(port->info->fabric_attr, &port->fabric, NULL),
		     "open the fabric");
	check_result(rank, fi_domain(port->fabric, port->info, &port->domain, NULL),
		     "open a domain");
	check_result(rank, fi_av_open(port->domain, &av, &port->av, NULL),
		     "open an address vector");
	check_result(rank, fi_cq_open(port->domain, &cq, &port->cq, NULL), "open a queue");
	check_result(rank, fi_endpoint(port->domain, port->info, &port->ep, NULL),
		     "open an endpoint");
	check_result(rank, fi_ep_bind(port->ep, &port->av->fid, 0), "bind its address vector");
	check_result(rank, fi_ep_bind(port->ep, &port->cq->fid, FI_TRANSMIT | FI_RECV),
		     "bind its queue");
	check_result(rank, fi_enable(port->ep), "enable its endpoint");
	add_peers(rank);
}

static void close_port(struct rank *rank)
{
	struct port *port = rank->port;

	fi_close(&port->ep->fid);
	fi_close(&port->cq->fid);
	fi_close(&port->av->fid);
	fi_close(&port->domain->fid);
	fi_close(&port->fabric->fid);
	fi_freeinfo(port->info);
	free(port);
}

static void start_send(struct rank *rank, unsigned int to, const void *data, uint64_t size)
{
	struct port *port = rank->port;

	if (size <= port->info->tx_attr->inject_size) {
		while (must_retry(rank,
				  fi_tinject(port->ep, data, size, port->peers[to], rank->id)))
			;
		return;
	}
	port->pending++;
	while (must_retry(rank,
			  fi_tsend(port->ep, data, size, NULL, port->peers[to], rank->id, port)))
		;
}

static void start_receive(struct rank *rank, unsigned int from, void *data, uint64_t size)
{
	struct port *port = rank->port;

	port->pending++;
	while (must_retry(rank,
			  fi_trecv(port->ep, data, size, NULL, FI_ADDR_UNSPEC, from, 0, port)))
		;
}

static void wait_all(struct rank *rank)
{
	while (rank->port->pending)
		poll_cq(rank);
}

static void send_message(struct rank *rank, unsigned int to, const void *data, uint64_t size)
{
	start_send(rank, to, data, size);
	wait_all(rank);
}

static void receive_message(struct rank *rank, unsigned int from, void *data, uint64_t size)
{
	start_receive(rank, from, data, size);
	wait_all(rank);
}

static void register_region(const struct buffers *buffers)
{
	struct rank *rank = buffers->rank;
	struct port *port = rank->port;

	check_result(rank,
		     fi_mr_reg(port->domain, buffers->start[0], buffers->length,
			       FI_REMOTE_READ | FI_REMOTE_WRITE, 0, REGION_KEY, 0, &port->region,
			       NULL),
		     "register its memory");
	port->remote = (struct fi_rma_iov){ 0, buffers->length, fi_mr_key(port->region) };
	if (port->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
		port->remote.addr = (uintptr_t)buffers->start[0];
	rank_broadcast(rank, OWNER, &port->remote, sizeof(port->remote));
}

static void deregister_region(const struct buffers *buffers)
{
	rank_barrier(buffers->rank, WAIT_PROGRESS);
	fi_close(&buffers->rank->port->region->fid);
}

static void start_transfer(struct rank *rank, bool get, void *data, uint64_t offset, uint64_t size)
{
	struct port *port = rank->port;
	struct fi_rma_iov remote = { port->remote.addr + offset, size, port->remote.key };
	struct iovec local = { data, size };
	struct fi_msg_rma message = {
		.msg_iov = &local,
		.iov_count = 1,
		.addr = port->peers[OWNER],
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.context = port,
	};

	port->pending++;
	while (must_retry(rank, get ? fi_readmsg(port->ep, &message, FI_COMPLETION) :
				      fi_writemsg(port->ep, &message,
						  FI_COMPLETION | FI_DELIVERY_COMPLETE)))
		;
}

static void start_get(struct rank *rank, void *data, uint64_t offset, uint64_t size)
{
	start_transfer(rank, true, data, offset, size);
}

static void start_put(struct rank *rank, void *data, uint64_t offset, uint64_t size)
{
	start_transfer(rank, false, data, offset, size);
}

static void start_increment(struct rank *rank, uint64_t *old, uint64_t offset)
{
	static const uint64_t one = 1;
	struct port *port = rank->port;

	port->pending++;
	while (must_retry(rank, fi_fetch_atomic(port->ep, &one, 1, NULL, old, NULL,
						port->peers[OWNER], port->remote.addr + offset,
						port->remote.key, FI_UINT64, FI_SUM, port)))
		;
}

static void choose_provider(struct bench *bench)
{
	for (unsigned int i = 0; i < bench->test_count; i++)
		if (bench->tests[i]->flags & TEST_REGION)
			capabilities |= FI_RMA | FI_ATOMIC;
	on_loopback = bench->conduit;
	/* Other providers look for their hardware, which would count as the start-up of shm. */
	if (!on_loopback)
		setenv("FI_PROVIDER", "shm", true);
}

const struct transport peer_transport = {
	.name = "libfabric",
	.takes_conduit = true,
	.prepare = choose_provider,
	.open = open_port,
	.close = close_port,
	.progress = poll_cq,
	.send = send_message,
	.receive = receive_message,
	.start_send = start_send,
	.start_receive = start_receive,
	.finish = wait_all,
	.register_region = register_region,
	.deregister_region = deregister_region,
	.get = start_get,
	.put = start_put,
	.fetch_increment = start_increment,
	.flush = wait_all,
};
