// SPDX-License-Identifier: BSD-2-Clause
/*
 * The handshake on a link's Unix socket.
 *
 * Each side sends one hello, which hands over its segment and proves that it knows the other's
 * address. Before that, each checks the other's user.
 *
 * Two sides may connect at once. The hellos are the same whichever socket carries them, so both
 * count, and the connection made by the lower id is kept. The other side may see its own connection
 * closed before it has accepted that one. A peer may also connect, send and exit before we have
 * polled. So a link with no hello yet takes its peer for gone only after it has accepted every
 * pending connection.
 */
#include <inttypes.h>
#include <limits.h>

#include "link/stats.h"
#include "link/remote.h"
#include "link/handshake.h"
#include "util/system.h"

#define PACKETS_MAX 8 /* read from one socket at one look */

static void drop_watch(struct link_watch *watch)
{
	link_host_unwatch(watch->link->host, watch->fd);
	fd_close(&watch->fd);
}

/* Takes @fd, in place of the one it had. */
static int set_watch(struct link_watch *watch, int fd)
{
	drop_watch(watch);
	watch->fd = fd;
	return link_host_watch(watch->link->host, fd, watch);
}

static void mark_gone(struct link *link)
{
	/* The socket stays open: its close tells a living peer that we have finished reading. */
	link_host_unwatch(link->host, link->socket.fd);
	drop_watch(&link->process);
	list_remove(&link->unsent);
	link->gone = true;
	link->fast_below = 0;
	if (link->hello_received && !link->rx_closed)
		link_activate(link);
	else
		link_finish(link, true);
}

/* Whether a peer that cannot be reached is certain to have left no hello on our listener. */
static bool no_hello_pending(struct link *link)
{
	bool thorough = false;

	if (!link->hello_received)
		handshake_accept(link->host, UINT_MAX, &thorough);
	return thorough && !link->hello_received;
}

static int connect_socket(struct link *link)
{
	bool in_directory = link->address.flags & ADDRESS_IN_DIRECTORY;
	int err, fd;
	pid_t pid;

	if (in_directory && link->host->directory == SOCKET_ABSTRACT)
		return fail(-ENETUNREACH,
			    "the peer listens in a directory, and socket_dir is not set");
	fd = socket_connect(in_directory ? link->host->directory : SOCKET_ABSTRACT,
			    link->address.id);
	if (fd < 0)
		return fd;
	err = set_watch(&link->socket, fd);
	if (err)
		return err;
	pid = socket_peer(fd);
	if (pid <= 0)
		return pid;
	link->pid = pid;
	/*
	 * A child of the peer may keep its listener open, and then no hello and no reset would
	 * come.
	 */
	fd = process_watch(pid);
	if (fd == -ESRCH)
		return fail(-ECONNREFUSED,
			    "the process that listened at the peer's address has gone");
	return fd < 0 ? 0 : set_watch(&link->process, fd);
}

/* Returns 0 if the link has a socket now. */
static int try_connect(struct link *link)
{
	char reason[ERROR_TEXT_MAX];
	int err = connect_socket(link);

	if (!err || err == -EAGAIN)
		return err;
	memcpy(reason, memtug_last_error(), sizeof(reason));
	drop_watch(&link->socket);
	if (!no_hello_pending(link))
		return link->hello_received ? 0 : -EAGAIN;
	link_fail(link, fail(err, "%s", reason));
	return err;
}

static struct hello make_hello(const struct link *link)
{
	return (struct hello){
		.sender = link->host->address,
		.secret = { link->address.secret[0], link->address.secret[1] },
		.lane = slots_offset(&link->host->lanes, link->lane_slot),
		.bell_bit = BELL_FIRST_LANE + link->lane_slot,
		.release = RELEASE,
	};
}

static int send_packet(struct link *link, const struct packet *packet, const struct socket_fds *fds)
{
	int err = socket_send(link->socket.fd, packet, sizeof(*packet), fds);

	if (!err && link->peer_bell)
		doorbell_ring(link->peer_bell, BELL_SOCKETS);
	return err;
}

static int send_hello(struct link *link)
{
	const struct link_host *host = link->host;
	struct packet packet = { .type = PACKET_HELLO, .hello = make_hello(link) };
	struct socket_fds fds = {
		.count = host->process < 0 ? HELLO_PROCESS : HELLO_PROCESS + 1,
		.fd = { host->segment.id.fd, host->bell_segment.id.fd, host->process },
	};
	int err = send_packet(link, &packet, &fds);

	link->hello_sent = !err;
	link_publish_flags(link);
	/* Until the peer has this, it writes without ringing or waking. */
	if (link->hello_received)
		link_activate(link);
	return err;
}

static int send_fd_reply(struct link *link)
{
	struct packet packet = { .type = PACKET_FD_REPLY, .segment = link->fd_to_send };
	int fd = link->host->ops->segment_fd(link, &link->fd_to_send);
	struct socket_fds fds = { .count = fd >= 0, .fd = { fd } };
	int err = send_packet(link, &packet, &fds);

	if (!err)
		link->fd_to_send.inode = 0;
	return err;
}

static int send_fd_request(struct link *link)
{
	struct packet packet = { .type = PACKET_FD_REQUEST, .segment = link->fd_wanted };
	int err = send_packet(link, &packet, NULL);

	link->fd_requested = !err;
	return err;
}

void handshake_flush(struct link *link)
{
	int err = link->socket.fd < 0 ? try_connect(link) : 0;

	if (link->error || link->gone)
		return;
	if (!err && !link->hello_sent)
		err = send_hello(link);
	/* Until its hello the peer has proved nothing, and it is not settled which socket stays. */
	if (!err && link->hello_received && link->fd_to_send.inode)
		err = send_fd_reply(link);
	if (!err && link->hello_received && link->fd_wanted.inode && !link->fd_requested)
		err = send_fd_request(link);
	/* The poller reports -EPIPE in its own time, after the packets that came before it. */
	if (err == -EAGAIN)
		list_append(&link->host->unsent, &link->unsent);
}

int handshake_check(const struct link_host *host, const struct packet *packet,
		    const struct socket_fds *fds)
{
	const struct hello *hello = &packet->hello;
	int err = packet->type == PACKET_HELLO ? release_check(hello->release, "the peer") : 0;

	if (err)
		return err;
	if (packet->type != PACKET_HELLO || fds->count < HELLO_PROCESS)
		return fail(-EPROTO, "the peer did not start with a hello");
	if (!secret_equal(hello->secret, host->address.secret))
		return fail(-EACCES, "the peer does not know this endpoint's secret");
	if (hello->sender.id == host->address.id)
		return fail(-EPROTO, "the peer claims to be this endpoint");
	return 0;
}

static int handle_hello(struct link *link, const struct hello *hello, struct socket_fds *fds)
{
	int err = view_map(&link->segment, fds->fd[HELLO_SEGMENT], hello->lane, sizeof(struct lane),
			   VIEW_WHOLE, false);

	if (!err)
		err = view_map(&link->bell, fds->fd[HELLO_DOORBELL], 0,
			       doorbell_size((uint64_t)hello->bell_bit + 1), VIEW_WHOLE, true);
	if (!err && hello->lane % _Alignof(struct lane))
		err = fail(-EPROTO, "the peer's lane is not aligned");
	if (!err && fds->count > HELLO_PROCESS)
		err = set_watch(&link->process, fds->fd[--fds->count]);
	if (err)
		return err;
	fifo_start_reading(link, hello, (struct doorbell *)link->bell.base);
	log_print(&link->host->config->log, MEMTUG_LOG_DEBUG, "peer %016" PRIx64 ": connected",
		  link->address.id);
	return 0;
}

/* What was written while the peer's hello lay unread has woken nobody. */
static void wake_after_hello(struct link *link)
{
	if (link->tx.head != FIRST_POSITION)
		link_notify(link, SLEEP_RECORDS);
}

int handshake_attach(struct link *link, int fd, pid_t pid, const struct hello *hello,
		     struct socket_fds *fds)
{
	int err;

	if (link->error)
		return link_error(link);
	if (link->remote)
		return fail(-ENETUNREACH, "the peer's address says that it is on another node");
	if (link->hello_received)
		return fail(-EPROTO, "the peer is connected already");
	sleep_interrupt(link->host);
	err = link->lane ? 0 : fifo_open(link);
	if (!err)
		err = handle_hello(link, hello, fds);
	if (err) {
		link_fail(link, err);
		return err;
	}
	link->pid = pid;
	if (link->hello_sent && link->host->address.id < link->address.id)
		socket_close(&fd);
	else
		err = set_watch(&link->socket, fd);
	if (err)
		link_fail(link, err);
	else
		handshake_flush(link);
	wake_after_hello(link);
	return 0;
}

static int handle_reply(struct link *link, const struct packet *packet, struct socket_fds *fds)
{
	int err = packet->error;

	if (packet->type == PACKET_REFUSE) {
		if (err == -EPROTONOSUPPORT && release_check(packet->hello.release, "the peer"))
			return err;
		if (err != -EACCES && err != -EUSERS && err != -ENOMEM)
			err = -ECONNREFUSED;
		return fail(err, "the peer refused the connection: %s",
			    err == -EUSERS ? "it has max_peers already" :
					     error_name(packet->error));
	}
	err = handshake_check(link->host, packet, fds);
	if (err)
		return err;
	if (packet->hello.sender.id != link->address.id ||
	    !secret_equal(packet->hello.sender.secret, link->address.secret))
		return fail(-EACCES, "another endpoint answered at the peer's address");
	err = handle_hello(link, &packet->hello, fds);
	if (!err)
		wake_after_hello(link);
	return err;
}

static int handle_packet(struct link *link, const struct packet *packet, struct socket_fds *fds)
{
	/*
	 * If both sides connected at once, this can overtake the hello, which is on the other
	 * socket.
	 */
	if (packet->type == PACKET_FD_REQUEST && !link->fd_to_send.inode) {
		link->fd_to_send = packet->segment;
		return 0;
	}
	if (!link->hello_received)
		return handle_reply(link, packet, fds);
	if (packet->type == PACKET_FD_REPLY && link->fd_requested) {
		struct segment_id id = link->fd_wanted;

		link->fd_wanted.inode = 0;
		link->fd_requested = false;
		link->host->ops->fd_received(link, &id, fds->count ? fds->fd[0] : -1);
		return 0;
	}
	return fail(-EPROTO, "the peer sent a packet of type %u out of turn", packet->type);
}

/* Returns 1 if it read a packet, 0 for a mere wake-up, or what socket_receive() said. */
static int read_packet(struct link *link)
{
	struct socket_fds fds;
	struct packet packet;
	int err = socket_receive(link->socket.fd, &packet, sizeof(packet), &fds);

	if (err < 0)
		return err;
	if (packet.type == PACKET_WAKE) {
		socket_fds_close(&fds);
		link_activate(link);
		return 0;
	}
	err = link->error ? 0 : handle_packet(link, &packet, &fds);
	socket_fds_close(&fds);
	if (err)
		link_fail(link, err);
	else if (!link->error)
		handshake_flush(link);
	return 1;
}

int handshake_handle_event(struct link_watch *watch)
{
	struct link *link = watch->link;
	bool exited = watch == &link->process;
	int result = 0, packets = 0;

	if (link->gone)
		return 0;
	sleep_interrupt(link->host);
	for (int i = 0; i < PACKETS_MAX && result >= 0 && !link->gone; i++) {
		result = read_packet(link);
		packets += result > 0;
	}
	link->host->sockets_stalled |= result == -EMFILE;
	if (link->gone || (result != -EPIPE && !exited))
		return packets;
	if (!link->hello_received && !link->error && (result == -EMFILE || !no_hello_pending(link)))
		return packets;
	mark_gone(link);
	return packets + 1;
}

static void connect_self(struct link *link)
{
	struct link_host *host = link->host;
	struct hello hello = make_hello(link);

	link->pid = getpid();
	link->hello_sent = true;
	fifo_start_reading(link, &hello, host->bell);
}

int link_connect(struct link *link)
{
	int err;

	if (link->remote)
		remote_link_connect(link);
	if (link->lane || link->remote || link->error)
		return link_status(link);
	err = fifo_open(link);
	if (err)
		link_fail(link, err);
	else if (link_is_self(link))
		connect_self(link);
	else
		handshake_flush(link);
	return link_status(link);
}

void link_request_fd(struct link *link, const struct segment_id *id)
{
	if (link->fd_wanted.inode || link->error || link->gone)
		return;
	link->fd_wanted = *id;
	handshake_flush(link);
}
