/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Point-to-point messages for Open MPI.
 *
 * Open MPI selects its own pml as it always does, and that one stays, with its btls. At the end of
 * MPI_Init our functions replace those in mca_pml. They carry the messages between two ranks of this
 * node's job as memtug's tagged messages, and hand every other to the stock pml. So the route is fixed
 * for each pair of ranks and each communicator, and MPI's order holds.
 *
 * A communicator's route is written when it is made, and then only read. The rest of the state is
 * under the endpoint's lock, or is atomic if the MPI has threads.
 */
#ifndef MPI_OMPI_PML_H
#define MPI_OMPI_PML_H

#include "mpi/ompi/base.h"

#include <errno.h>
#include <stdatomic.h>

#include "ompi/mca/pml/pml.h"

#include "mpi/ompi/pml_datatype.h"
#include "mpi/summary.h"

/*
 * A message's 64-bit tag is its context id, its sender's rank in the node, and MPI's tag. Open MPI's
 * own tags are negative, and MPI_ANY_TAG must not match those.
 */
#define PML_CONTEXTS (1 << 16)
#define PML_CONTEXT_SHIFT 48
#define PML_SENDER_SHIFT 32
#define PML_SENDER_BITS (UINT64_C(0xffff) << PML_SENDER_SHIFT)
#define PML_ANY_TAG_BITS UINT64_C(0x7fffffff)

/* Where the peers of a communicator are. One with no route is left to the stock pml. */
struct pml_route {
	uint64_t context; /* the bits that it gives to a tag */
	uint64_t send_bits; /* those, and this rank's as the sender */
	bool mixed; /* some peers are not of the node's job */
	int *comm_ranks; /* by rank in the node */
	int node_ranks[]; /* by rank in the communicator; -1 if there is none */
};

struct pml {
	struct pml_route **routes; /* by context id */
	struct memtug_peer *_Atomic *peers; /* by rank in the node; null until first used */
	size_t try_max; /* the longest message that is sent with no request */
	bool may_mix; /* the stock pml can take part in a wildcard receive */
	atomic_bool wildcard_was_remote; /* the last one, and so probably the next */
	atomic_bool has_probed; /* and found a message, which is probably received next */
	bool stopped;
	mca_pml_base_module_t stock;
};

extern struct pml pml __attribute__((__visibility__("hidden")));

/* The id that all members give the communicator, or else at least PML_CONTEXTS. */
static force_inline uint32_t pml_context_id(const ompi_communicator_t *comm)
{
#if OMPI_MAJOR_VERSION >= 5
	return OMPI_COMM_IS_GLOBAL_INDEX(comm) ? comm->c_index : PML_CONTEXTS;
#else
	return comm->c_contextid;
#endif
}

static force_inline const struct pml_route *pml_route_of(const ompi_communicator_t *comm)
{
	uint32_t id = pml_context_id(comm);

	return likely(id < PML_CONTEXTS) ? pml.routes[id] : NULL;
}

/* The route if messages to and from @rank are ours; or else null. */
static force_inline const struct pml_route *pml_route_to(const ompi_communicator_t *comm, int rank)
{
	const struct pml_route *route = pml_route_of(comm);

	return likely(route && route->node_ranks[rank] >= 0) ? route : NULL;
}

/* The same for the source of a receive. MPI_ANY_SOURCE may concern both pmls. */
static force_inline const struct pml_route *pml_route_from(const ompi_communicator_t *comm,
							   int rank)
{
	return rank == MPI_ANY_SOURCE ? pml_route_of(comm) : pml_route_to(comm, rank);
}

/* pml_route.c */
int pml_routes_start(void);
void pml_routes_stop(void);
int pml_add_comm(ompi_communicator_t *comm);
int pml_del_comm(ompi_communicator_t *comm);
struct memtug_peer *pml_peer_find(int node_rank);

/* Null only for want of memory, which a send then reports. A receive matches by the tag instead. */
static force_inline struct memtug_peer *pml_peer(const struct pml_route *route, int rank)
{
	int node_rank = route->node_ranks[rank];

	return atomic_load_explicit(&pml.peers[node_rank], memory_order_acquire) ?:
		       pml_peer_find(node_rank);
}

/* What a receive or a probe matches. */
struct pml_pattern {
	struct memtug_peer *source;
	uint64_t tag;
	uint64_t ignore;
};

static force_inline struct pml_pattern pml_pattern(const struct pml_route *route, int rank, int tag)
{
	struct pml_pattern pattern = { NULL, route->context, 0 };

	if (tag == MPI_ANY_TAG)
		pattern.ignore = PML_ANY_TAG_BITS;
	else
		pattern.tag |= (uint32_t)tag;
	if (rank == MPI_ANY_SOURCE) {
		pattern.ignore |= PML_SENDER_BITS;
	} else {
		pattern.source = pml_peer(route, rank);
		pattern.tag |= (uint64_t)route->node_ranks[rank] << PML_SENDER_SHIFT;
	}
	return pattern;
}

/* Fills in all but the error. Like the stock pml, it gives a truncated message's whole length. */
static force_inline void pml_status_set(ompi_status_public_t *status, const struct pml_route *route,
					const struct memtug_envelope *envelope)
{
	status->MPI_SOURCE =
		route->comm_ranks[(envelope->tag & PML_SENDER_BITS) >> PML_SENDER_SHIFT];
	status->MPI_TAG = (int)(uint32_t)envelope->tag;
	status->_cancelled = false;
	status->_ucount = envelope->length;
}

/* pml_request.c: MPI's code for a negative errno of memtug's. */
int pml_error(int err) __attribute__((__cold__));

/* pml_send.c */
int pml_send(const void *data, size_t count, ompi_datatype_t *type, int rank, int tag,
	     mca_pml_base_send_mode_t mode, ompi_communicator_t *comm);
int pml_isend(const void *data, size_t count, ompi_datatype_t *type, int rank, int tag,
	      mca_pml_base_send_mode_t mode, ompi_communicator_t *comm, ompi_request_t **result);
int pml_isend_init(const void *data, size_t count, ompi_datatype_t *type, int rank, int tag,
		   mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
		   ompi_request_t **result);

/* pml_send.c: tells the sender of a short synchronous message that it has been received. */
void pml_acknowledge(const struct memtug_envelope *envelope);

/* pml_recv.c */
int pml_recv(void *data, size_t count, ompi_datatype_t *type, int rank, int tag,
	     ompi_communicator_t *comm, ompi_status_public_t *status);
int pml_irecv(void *data, size_t count, ompi_datatype_t *type, int rank, int tag,
	      ompi_communicator_t *comm, ompi_request_t **result);
int pml_irecv_init(void *data, size_t count, ompi_datatype_t *type, int rank, int tag,
		   ompi_communicator_t *comm, ompi_request_t **result);
int pml_mrecv(void *data, size_t count, ompi_datatype_t *type, struct ompi_message_t **message,
	      ompi_status_public_t *status);
int pml_imrecv(void *data, size_t count, ompi_datatype_t *type, struct ompi_message_t **message,
	       ompi_request_t **result);

/* pml_probe.c */
int pml_iprobe(int rank, int tag, ompi_communicator_t *comm, int *found,
	       ompi_status_public_t *status);
int pml_probe(int rank, int tag, ompi_communicator_t *comm, ompi_status_public_t *status);
int pml_improbe(int rank, int tag, ompi_communicator_t *comm, int *found,
		struct ompi_message_t **message, ompi_status_public_t *status);
int pml_mprobe(int rank, int tag, ompi_communicator_t *comm, struct ompi_message_t **message,
	       ompi_status_public_t *status);

#endif
