// SPDX-License-Identifier: BSD-2-Clause
/* A host's names, and the server's side of a link that is made by one. */
#include <stdlib.h>

#include "link/fifo.h"
#include "link/handshake.h"
#include "link/named.h"
#include "link/pair.h"
#include "util/system.h"

#define ACCEPTS_MAX 8 /* at one look, so that a flood of them leaves time for the peers */
#define LENT_SIZE_MAX (UINT64_C(4) << 20)

int named_init(struct link_host *host)
{
	if (host->names)
		return 0;
	host->names = calloc(1, sizeof(*host->names));
	if (!host->names)
		return fail(-ENOMEM, "no memory for names");
	list_init(&host->names->servers);
	list_init(&host->names->calls);
	connections_init(&host->names->connections, host->poller, &host->names);
	return 0;
}

void link_host_unlisten(struct link_host *host)
{
	list_for_each(node, &host->names->servers)
		listener_close(&container_of(node, struct link_server, node)->listener);
}

void named_destroy(struct link_host *host)
{
	if (!host->names)
		return;
	lookup_drop_calls(host, true);
	link_host_unlisten(host);
	list_for_each(node, &host->names->servers)
		free(container_of(node, struct link_server, node));
	connections_destroy(&host->names->connections);
	free(host->names);
	host->names = NULL;
}

int link_host_listen(struct link_host *host, const char *text, const struct admission *admission,
		     struct link_server **result)
{
	struct link_server *server;
	struct name name;
	int err = name_init(&name, host->directory, NAME_SERVER, text, geteuid());

	if (!err)
		err = admission_check(admission) ?: named_init(host);
	if (err)
		return err;
	server = calloc(1, sizeof(*server));
	if (!server)
		return fail(-ENOMEM, "no memory for a name");
	err = listener_open(&server->listener, &name, admission, &host->names->connections);
	if (err) {
		free(server);
		return err;
	}
	server->host = host;
	list_insert(&host->names->servers, &server->node);
	*result = server;
	return 0;
}

int named_link_create(struct link_host *host, uint64_t id, const char *name,
		      const struct connection *caller, struct link **result)
{
	struct address address = { 0 };
	struct named_link *named;
	struct link *link;
	int err = random_fill(&address, offsetof(struct address, flags));

	if (err)
		return err;
	if (!id || id == host->address.id)
		return fail(-EPROTO, "the peer claims to be this endpoint, or none");
	named = calloc(1, sizeof(*named) + strlen(name) + 1);
	link = named ? link_create(host, &address, id, caller) : NULL;
	if (!link) {
		free(named);
		return fail(-ENOMEM, "no memory for a peer");
	}
	strcpy(named->name, name);
	link->named = named;
	*result = link;
	return 0;
}

int named_link_watch(struct link *link, int fd)
{
	link->socket = fd;
	return link_host_watch(link->host, fd, link);
}

/* Makes and maps the segment that a foreign client will write, and returns its descriptor. */
static int lend_segment(struct link *link, uint64_t *size)
{
	int err, fd;

	*size = align_up(min_u64(max_u64(*size, sizeof(struct pair_head)), LENT_SIZE_MAX),
			 page_size());
	fd = segment_file_create("memtug-fifo", *size, false);
	if (fd < 0)
		return fd;
	err = view_map(&link->segment, fd, 0, *size, 1, false);
	if (err)
		fd_close(&fd);
	return err ? err : fd;
}

static int answer_client(struct link *link, uint64_t size)
{
	struct name_packet answer = name_packet(&link->named->server->listener.name,
						link->host->address.id, 0);
	struct socket_fds fds = { 0 };
	int err;

	if (link->guarded) {
		answer.size = size;
		fds.fd[0] = lend_segment(link, &answer.size);
		if (fds.fd[0] < 0)
			return fds.fd[0];
		fds.count = 1;
	}
	err = socket_send(link->socket, &answer, sizeof(answer), &fds);
	socket_fds_close(&fds);
	if (err == -EPIPE)
		return fail(-ECONNRESET, "the client has given up");
	return err ? fail_in_flight() : 0;
}

static int connect_client(struct link *link, uint64_t size)
{
	const struct link_ops *ops = link->host->ops;
	int err = named_link_watch(link, link->named->connection->fd);

	if (!err)
		err = ops->check_client(link) ?: fifo_open(link) ?: answer_client(link, size);
	if (err)
		return err;
	if (link->guarded)
		pair_start_reading(link, 0);
	ops->client_arrived(link);
	handshake_flush(link);
	return 0;
}

static void serve_client(struct listener *listener, struct connection *connection,
			 const struct name_packet *request)
{
	struct link_server *server = container_of(listener, struct link_server, listener);
	struct link *link;
	int err = named_link_create(server->host, request->id, "", connection, &link);

	if (err) {
		name_refuse(connection->fd, err);
		connection_close(connection);
		return;
	}
	link->named->server = server;
	link->named->connection = connection;
	link->named->uid = connection->uid;
	link->pid = connection->pid;
	link->foreign = link->guarded = connection->foreign;
	link->trusted &= !link->foreign;
	err = connect_client(link, request->size);
	if (err) {
		name_refuse(connection->fd, err);
		link_drop(link, err, MEMTUG_LOG_WARNING);
	}
}

bool named_poll(struct link_host *host)
{
	struct link_names *names = host->names;
	bool served_all = true;

	names->polls++;
	names->connections.stalled = false;
	sleep_interrupt(host);
	list_for_each(node, &names->servers)
		served_all &= listener_poll(&container_of(node, struct link_server, node)->listener,
					    ACCEPTS_MAX, serve_client);
	host->sockets_stalled |= names->connections.stalled;
	return served_all;
}

void named_review(struct link_host *host)
{
	if (!host->names)
		return;
	connections_sweep(&host->names->connections);
	lookup_drop_calls(host, false);
}
