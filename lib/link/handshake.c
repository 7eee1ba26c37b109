// SPDX-License-Identifier: BSD-2-Clause
/*
 * The handshake on a link's Unix socket.
 *
 * Each side sends one hello, which hands over the segment that it writes for the other, and proves
 * that it knows the other's address. Before that, each checks the other's user.
 *
 * Two sides may connect at once. The hellos are the same whichever socket carries them, so both
 * count, and the connection made by the lower id is kept. The other side may see its own connection
 * closed before it has accepted that one. A peer may also connect, send and exit before we have
 * polled. So a link with no hello yet takes its peer for gone only after it has accepted every
 * pending connection.
 *
 * The kernel limits a user's descriptors in flight, and busy peers leave theirs unread. At that
 * limit a hello only names its segment, for the peer to open through /proc. That would not outlive
 * the sender, so nothing is written until the peer says that it has.
 */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "link/stats.h"
#include "link/remote.h"
#include "link/handshake.h"
#include "link/node.h"
#include "link/pair.h"
#include "util/cancel.h"
#include "util/system.h"
#include "shm/socket_foreign.h"

#define PACKETS_MAX 8 /* read from one socket at one look */

static void drop_socket(struct link *link)
{
	link_host_unwatch(link->host, link->socket);
	fd_close(&link->socket);
}

/* Takes @fd, in place of the one it had. */
static int set_socket(struct link *link, int fd)
{
	drop_socket(link);
	link->socket = fd;
	return link_host_watch(link->host, fd, link);
}

/* Whether a peer that cannot be reached is certain to have left no hello on our listener. */
static bool no_hello_pending(struct link *link)
{
	bool thorough = link->named;

	if (!link->hello_received && !link->named)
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
		return fd == -EMFILE ? fail_out_of_fds() : fd;
	err = set_socket(link, fd);
	if (err)
		return err;
	pid = socket_listening_peer(fd);
	if (pid < 0)
		return pid;
	link->pid = pid;
	return 0;
}

/* Returns 0 if the link has a socket now. */
static int try_connect(struct link *link)
{
	char reason[ERROR_TEXT_MAX];
	int err = connect_socket(link);

	if (!err || err == -EAGAIN)
		return err;
	memcpy(reason, memtug_last_error(), sizeof(reason));
	drop_socket(link);
	if (!no_hello_pending(link))
		return link->hello_received ? 0 : -EAGAIN;
	link_fail(link, fail(err, "%s", reason));
	return err;
}

static struct hello make_hello(const struct link *link)
{
	if (link->named)
		return (struct hello){ .bell_bit = BELL_FIRST_LANE + link->lane_slot,
				       .release = RELEASE };
	return (struct hello){
		.sender = link->host->address,
		.secret = { link->address.secret[0], link->address.secret[1] },
		.job_key = node_key_for(link->host, &link->address),
		.bell_bit = BELL_FIRST_LANE + link->lane_slot,
		.release = RELEASE,
	};
}

static int send_to_rank(struct link *link, const struct packet *packet,
			const struct socket_fds *fds)
{
	int err = node_send_packet(link->host, link->rank, packet, fds);

	if (!err)
		link->starved_since = 0;
	if (!err || err == -EAGAIN)
		return err;
	/* A rank that is dying is found gone meanwhile. */
	if (!shortage_has_lasted(&link->starved_since) && err != -EACCES)
		return -EAGAIN;
	if (err == -ETOOMANYREFS)
		err = fail_in_flight();
	else if (err == -EPIPE)
		err = fail(-ECONNREFUSED, "the rank lives, but its socket cannot be reached");
	link_fail(link, err);
	return err;
}

static int send_packet(struct link *link, const struct packet *packet, const struct socket_fds *fds)
{
	int err = link_is_rank(link) ? send_to_rank(link, packet, fds) :
				       socket_send(link->socket, packet, sizeof(*packet), fds);

	if (!err && link->peer_bell)
		doorbell_ring(link->peer_bell, BELL_SOCKETS);
	return err;
}

static bool is_shortage(int err)
{
	return err == -EMFILE || err == -ENFILE || err == -ETOOMANYREFS || err == -ENOMEM;
}

struct packet handshake_refusal(int err)
{
	struct packet packet = { .type = PACKET_REFUSE, .error = err, .hello.release = RELEASE };

	if (is_shortage(err))
		snprintf(packet.reason, sizeof(packet.reason), "%s", memtug_last_error());
	return packet;
}

int handshake_refused(const struct packet *packet)
{
	char reason[sizeof(packet->reason) + 1] = "";
	int err = packet->error;

	if (err == -EPROTONOSUPPORT && release_check(packet->hello.release, "the peer"))
		return err;
	if (err == -EUSERS)
		return fail(err, "the peer refused the connection: it has max_peers already");
	for (size_t i = 0; i < sizeof(packet->reason) && packet->reason[i]; i++)
		reason[i] = packet->reason[i] >= ' ' && packet->reason[i] <= '~' ?
				    packet->reason[i] :
				    '?';
	return fail(err == -EACCES || is_shortage(err) ? err : -ECONNREFUSED,
		    "the peer refused the connection: %s", *reason ? reason : error_name(err));
}

/* Fails the link. If this side has run short of something, the peer learns of what. */
static void fail_handshake(struct link *link, int err)
{
	struct packet packet = handshake_refusal(err);

	packet.hello = make_hello(link);
	if (is_shortage(err) && link->socket >= 0)
		send_packet(link, &packet, NULL);
	link_fail(link, err);
}

static void finish_hello(struct link *link)
{
	segment_close_fd(&link->pair->segment);
	link->hello_sent = true;
	link_publish_flags(link);
	/* Until the peer has it, the peer writes without ringing or waking. */
	if (link->hello_received)
		link_activate(link);
}

static int send_hello_by_name(struct link *link, struct packet *packet)
{
	int err;

	if (!link->pid || link->foreign || prctl(PR_GET_DUMPABLE) != 1) {
		if (!shortage_has_lasted(&link->starved_since))
			return -EAGAIN;
		fail_handshake(link, fail_in_flight());
		return link->error;
	}
	packet->named[HELLO_SEGMENT] = link->pair->segment.id;
	if (link->pair->shares_bell)
		packet->named[HELLO_DOORBELL] = link->host->bell_segment.id;
	err = send_packet(link, packet, NULL);
	link->hello_named = !err;
	return err;
}

static int send_hello(struct link *link)
{
	struct packet packet = { .type = PACKET_HELLO, .hello = make_hello(link) };
	struct socket_fds fds = {
		.count = link->pair->shares_bell ? HELLO_DOORBELL + 1 : HELLO_SEGMENT + 1,
		.fd = { link->pair->segment.id.fd, link->host->bell_segment.id.fd },
	};
	int err = send_packet(link, &packet, &fds);

	if (err == -EAGAIN && errno == ETOOMANYREFS)
		return send_hello_by_name(link, &packet);
	if (!err)
		finish_hello(link);
	return err;
}

static int send_opened(struct link *link)
{
	int err = send_packet(link, &(struct packet){ .type = PACKET_OPENED }, NULL);

	link->opened_due = err;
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
	int err = link->socket < 0 && !link_is_rank(link) ? try_connect(link) : 0;

	if (link->error || link->gone)
		return;
	if (!err && !link->hello_sent && !link->hello_named)
		err = send_hello(link);
	if (!err && link->opened_due)
		err = send_opened(link);
	/* Until its hello the peer has proved nothing, and it is not settled which socket stays. */
	if (!err && link->hello_received && link->fd_to_send.inode)
		err = send_fd_reply(link);
	if (!err && link->hello_received && link->fd_wanted.inode && !link->fd_requested)
		err = send_fd_request(link);
	/* The poller reports -EPIPE in its own time, after the packets that came before it. */
	if (err == -EAGAIN)
		list_append(&link->host->unsent, &link->unsent);
}

int handshake_check_sender(const struct link_host *host, const struct hello *hello)
{
	int err = release_check(hello->release, "the peer");

	if (err)
		return err;
	if (!secret_equal(hello->secret, host->address.secret))
		return fail(-EACCES, "the peer does not know this endpoint's secret");
	if (hello->sender.id == host->address.id)
		return fail(-EPROTO, "the peer claims to be this endpoint");
	return 0;
}

static int check_is_hello(const struct packet *packet, const struct socket_fds *fds)
{
	if (packet->type != PACKET_HELLO || (!fds->count && !packet->named->inode))
		return fail(-EPROTO, "the peer did not start with a hello");
	return 0;
}

int handshake_check(const struct link_host *host, const struct packet *packet,
		    const struct socket_fds *fds)
{
	int err = packet->type == PACKET_HELLO ? handshake_check_sender(host, &packet->hello) : 0;

	return err ? err : check_is_hello(packet, fds);
}

static int open_named(struct link *link, const struct packet *packet, struct socket_fds *fds)
{
	while (fds->count < HELLO_FDS && packet->named[fds->count].inode) {
		int fd = link->pid && !link->foreign ?
				 segment_open_via_proc(link->pid, &packet->named[fds->count]) :
				 -1;

		if (fd < 0)
			return fail_in_flight();
		fds->fd[fds->count++] = fd;
	}
	link->opened_due = true;
	return 0;
}

static int handle_hello(struct link *link, const struct packet *packet, struct socket_fds *fds)
{
	const struct hello *hello = &packet->hello;
	int err = fds->count ? 0 : open_named(link, packet, fds);

	if (!err)
		err = pair_map_peer(link, fds, hello->bell_bit);
	/* That makes room for the descriptor of our own segment. */
	socket_fds_close(fds);
	if (!err && !link->lane)
		err = fifo_open(link);
	if (err)
		return err;
	pair_start_reading(link, hello->bell_bit);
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

int handshake_attach(struct link *link, int fd, pid_t pid, const struct packet *packet,
		     struct socket_fds *fds)
{
	int err;

	if (link->error)
		return link_error(link);
	if (link->remote)
		return fail(-ENETUNREACH, "the peer's address says that it is on another node");
	if (link->hello_received)
		return fail(-EPROTO, "the peer is connected already");
	err = node_check_hello(link, &packet->hello);
	if (err)
		return err;
	sleep_interrupt(link->host);
	link->pid = pid;
	err = handle_hello(link, packet, fds);
	if (err) {
		fail_handshake(link, err);
		return link_error(link);
	}
	if ((link->hello_sent || link->hello_named) && link->host->address.id < link->address.id)
		socket_close(&fd);
	else
		err = set_socket(link, fd);
	if (err)
		link_fail(link, err);
	else
		handshake_flush(link);
	wake_after_hello(link);
	return 0;
}

static int handle_reply(struct link *link, const struct packet *packet, struct socket_fds *fds)
{
	int err = link->named ? check_is_hello(packet, fds) :
				handshake_check(link->host, packet, fds);

	if (err)
		return err;
	if (!link->named && (packet->hello.sender.id != link->address.id ||
			     !secret_equal(packet->hello.sender.secret, link->address.secret)))
		return fail(-EACCES, "another endpoint answered at the peer's address");
	err = handle_hello(link, packet, fds);
	if (!err)
		wake_after_hello(link);
	return err;
}

static int handle_packet(struct link *link, const struct packet *packet, struct socket_fds *fds)
{
	if (link->guarded)
		return fail(-EPROTO, "the client sent a packet of type %u", packet->type);
	/*
	 * If both sides connected at once, these can overtake the hello, which is on the other
	 * socket.
	 */
	if (packet->type == PACKET_FD_REQUEST && !link->fd_to_send.inode) {
		link->fd_to_send = packet->segment;
		return 0;
	}
	if (packet->type == PACKET_OPENED && link->hello_named && !link->hello_sent) {
		finish_hello(link);
		return 0;
	}
	if (packet->type == PACKET_REFUSE)
		return handshake_refused(packet);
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

void handshake_handle_packet(struct link *link, const struct packet *packet, struct socket_fds *fds)
{
	int err = link->error ? 0 : handle_packet(link, packet, fds);

	socket_fds_close(fds);
	if (err && packet->type == PACKET_HELLO)
		fail_handshake(link, err);
	else if (err)
		link_fail(link, err);
	else if (!link->error)
		handshake_flush(link);
}

/* Returns 1 if it read a packet, 0 for a mere wake-up, or what socket_receive() said. */
static int read_packet(struct link *link)
{
	struct socket_fds fds = { 0 };
	struct packet packet;
	int err = link->guarded ? socket_receive_plain(link->socket, &packet, sizeof(packet)) :
				  socket_receive(link->socket, &packet, sizeof(packet), &fds);

	if (err == -EPROTO)
		link_fail(link, err);
	if (err < 0)
		return err;
	if (packet.type == PACKET_WAKE) {
		socket_fds_close(&fds);
		pair_poll(link);
		return 0;
	}
	handshake_handle_packet(link, &packet, &fds);
	return 1;
}

/* A packet's descriptors are closed again at once, so the spares will do. */
static int read_packet_with_spares(struct link *link)
{
	int result = read_packet(link);

	if (result != -EMFILE)
		return result;
	link_host_release_spares(link->host);
	result = read_packet(link);
	link_host_take_spares(link->host);
	if (result == -EMFILE && !link->error && shortage_has_lasted(&link->starved_since))
		fail_handshake(link, fail_out_of_fds());
	return result;
}

static int read_packets(struct link *link, bool exited)
{
	int result = 0, packets = 0;

	if (link->gone)
		return 0;
	sleep_interrupt(link->host);
	for (int i = 0; i < PACKETS_MAX && result >= 0 && !link->gone; i++) {
		result = read_packet_with_spares(link);
		packets += result > 0;
	}
	link->host->sockets_stalled |= result == -EMFILE;
	if (link->gone || (result != -EPIPE && !exited))
		return packets;
	if (!link->hello_received && !link->error && (result == -EMFILE || !no_hello_pending(link)))
		return packets;
	link_mark_gone(link);
	return packets + 1;
}

int handshake_handle_event(struct link *link)
{
	return read_packets(link, false);
}

void handshake_check_process(struct link *link)
{
	if (link->socket >= 0 && !link->gone && socket_peer_has_exited(link->socket, link->pid))
		read_packets(link, true);
}

static void connect_self(struct link *link)
{
	link->pid = getpid();
	link->hello_sent = true;
	segment_close_fd(&link->pair->segment);
	pair_start_reading(link, make_hello(link).bell_bit);
}

static void connect_local(struct link *link)
{
	int err;

	guard_cancel();
	link->rank = node_lane_for(link);
	err = fifo_open(link);
	if (err)
		link_fail(link, err);
	else if (link_is_rank(link))
		node_start(link);
	else if (link_is_self(link))
		connect_self(link);
	else
		handshake_flush(link);
}

int link_connect(struct link *link)
{
	if (link->remote)
		remote_link_connect(link);
	else if (!link->lane && !link->error)
		connect_local(link);
	if (link_is_rank(link))
		node_find_pid(link);
	return link_status(link);
}

void link_request_fd(struct link *link, const struct segment_id *id)
{
	if (link->fd_wanted.inode || link->error || link->gone)
		return;
	link->fd_wanted = *id;
	handshake_flush(link);
}
