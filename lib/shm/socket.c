// SPDX-License-Identifier: BSD-2-Clause
/* Unix sockets: names, connections, and packets with descriptors. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/vfs.h>

#include "util/error.h"
#include "util/system.h"
#include "shm/socket_foreign.h"

#define ID_NAME_LENGTH (sizeof(SOCKET_PREFIX) - 1 + 16)
#define SUFFIXED_NAME_LENGTH (ID_NAME_LENGTH + 1 + 16) /* see shm/name.h */
#define LOCK_WAIT_MS 1000

#if !defined(SO_PEERPIDFD) && SO_PEERCRED == 17
#define SO_PEERPIDFD 77 /* Linux 6.5, where socket options have the generic numbers */
#endif

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(SOCKET_FDS_MAX * sizeof(int))];
};

static struct socket_name name_of(uint64_t id)
{
	struct socket_name name;

	snprintf(name.text, sizeof(name.text), SOCKET_PREFIX "%016" PRIx64, id);
	return name;
}

/* A directory is reached through its descriptor, so its path may be longer than sun_path. */
static socklen_t make_address(struct sockaddr_un *address, int directory, const char *name)
{
	size_t room = sizeof(address->sun_path) - 1;
	int length;

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (directory == SOCKET_ABSTRACT)
		length = snprintf(address->sun_path + 1, room, "%s", name);
	else
		length = snprintf(address->sun_path, room, "/proc/thread-self/fd/%d/%s", directory,
				  name);
	return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

/* Makes a socket and applies bind() or connect() to it. */
static int open_socket(int type, int directory, const char *name, bool listener)
{
	struct sockaddr_un address;
	socklen_t size;
	int err, fd;

	fd_private_begin();
	fd = fd_private_end(socket(AF_UNIX, type | SOCKET_FLAGS, 0));
	if (fd < 0)
		return fd;
	size = make_address(&address, directory, name);
	if (listener ? !bind(fd, (struct sockaddr *)&address, size) &&
			       (type == SOCK_DGRAM || !listen(fd, INT32_MAX)) :
		       !connect(fd, (struct sockaddr *)&address, size))
		return fd;
	err = -errno;
	fd_close(&fd);
	return err;
}

/*
 * Connecting with the wrong type disturbs nobody. It gives EPROTOTYPE while a socket is bound to
 * the file, listening yet or not, and ECONNREFUSED once it has gone.
 */
static bool is_dead(int directory, const char *name)
{
	int fd = open_socket(SOCK_DGRAM, directory, name, false);
	bool dead = fd == -ECONNREFUSED;

	fd_close(&fd);
	return dead;
}

/*
 * A job's name comes back. Without the lock, another process could remove the dead socket and bind
 * a live one between the look and the removal. Any user can hold the lock, so only a caller that
 * @needs the name waits for it, and for a second at most.
 */
static void remove_if_dead(int directory, const char *name, bool needs)
{
	int lock, ms = 0;

	if (!is_dead(directory, name))
		return;
	lock = fd_above_stdio(openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	while (flock(lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK && ms++ < LOCK_WAIT_MS &&
	       needs)
		usleep(1000);
	if ((needs || !ms) && is_dead(directory, name))
		unlinkat(directory, name, 0);
	flock(lock, LOCK_UN);
	fd_close(&lock);
}

static void remove_if_stale(int directory, const char *name)
{
	size_t length = strlen(name);
	struct stat status;

	if ((length != ID_NAME_LENGTH && length != SUFFIXED_NAME_LENGTH) ||
	    strncmp(name, SOCKET_PREFIX, strlen(SOCKET_PREFIX)) != 0)
		return;
	if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISSOCK(status.st_mode))
		return;
	remove_if_dead(directory, name, false);
}

/* On a file system that other nodes share, their live sockets would look stale from here. */
static bool is_local(int directory)
{
	static const unsigned long local[] = {
		TMPFS_MAGIC,	 RAMFS_MAGIC,	    EXT4_SUPER_MAGIC,
		XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC,
	};
	struct statfs filesystem;

	if (fstatfs(directory, &filesystem))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(local); i++)
		if ((uint32_t)filesystem.f_type == local[i])
			return true;
	return false;
}

void socket_remove_if_closed(int directory, const char *name)
{
	if (is_local(directory) && is_dead(directory, name))
		unlinkat(directory, name, 0);
}

int socket_open_directory(const char *path)
{
	int directory = fd_above_stdio(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
	const struct dirent *entry;
	DIR *listing;
	int err;

	if (directory < 0) {
		err = -errno;
		return fail(err, "socket_dir: %s: %s", path, error_name(err));
	}
	listing = is_local(directory) ? opendir(path) : NULL;
	if (!listing)
		return directory;
	while ((entry = readdir(listing)))
		remove_if_stale(directory, entry->d_name);
	closedir(listing);
	return directory;
}

/* Each connection's user is checked anyway. If this fails, the file's own user can still connect. */
static int open_file_to_all(int directory, const char *name)
{
	return fchmodat(directory, name, 0666, AT_SYMLINK_NOFOLLOW);
}

static int bind_name(int type, int directory, uint64_t id)
{
	struct socket_name name = name_of(id);
	int fd = open_socket(type, directory, name.text, true);

	/* A job's name comes back when it restarts, and the sweep on opening can miss its file. */
	if (fd == -EADDRINUSE && directory != SOCKET_ABSTRACT) {
		remove_if_dead(directory, name.text, true);
		fd = open_socket(type, directory, name.text, true);
	}
	/* Root may become any user later, as may its peers. */
	if (fd >= 0 && directory != SOCKET_ABSTRACT && !geteuid())
		open_file_to_all(directory, name.text);
	if (fd >= 0)
		return fd;
	return fail(fd, "cannot listen %s: %s",
		    directory == SOCKET_ABSTRACT ? "on an abstract socket" :
						   "in socket_dir (which needs /proc)",
		    error_name(fd));
}

int socket_listen(int directory, uint64_t id)
{
	return bind_name(SOCK_SEQPACKET, directory, id);
}

int socket_listen_as(int directory, const char *name)
{
	int fd = open_socket(SOCK_SEQPACKET, directory, name, true);

	if (fd >= 0 && directory != SOCKET_ABSTRACT)
		open_file_to_all(directory, name);
	return fd;
}

int socket_bind_datagram(int directory, uint64_t id)
{
	return bind_name(SOCK_DGRAM, directory, id);
}

void socket_unbind(int *fd, int directory, uint64_t id)
{
	if (*fd >= 0 && directory != SOCKET_ABSTRACT)
		unlinkat(directory, name_of(id).text, 0);
	fd_close(fd);
}

int socket_datagram(void)
{
	fd_private_begin();
	return fd_private_end(socket(AF_UNIX, SOCK_DGRAM | SOCKET_FLAGS, 0));
}

static int send_nothing(int fd, int directory, uint64_t id)
{
	struct sockaddr_un address;
	socklen_t size = make_address(&address, directory, name_of(id).text);

	return sendto(fd, "", 0, MSG_NOSIGNAL, (struct sockaddr *)&address, size) ? -errno : 0;
}

bool socket_poke(int fd, int directory, uint64_t id)
{
	int err = send_nothing(fd, directory, id);

	if (err != -EAGAIN)
		return !err;
	/* What others have yet to read counts against @fd. With a new one, only a full queue does. */
	fd = socket_datagram();
	if (fd < 0)
		return false;
	err = send_nothing(fd, directory, id);
	fd_close(&fd);
	return !err || err == -EAGAIN;
}

int socket_probe(int fd, int directory, uint64_t id)
{
	struct sockaddr_un address;
	socklen_t size = make_address(&address, directory, name_of(id).text);

	return connect(fd, (struct sockaddr *)&address, size) ? -errno : 0;
}

int socket_connect_to(int directory, const char *name)
{
	return open_socket(SOCK_SEQPACKET, directory, name, false);
}

int socket_connect(int directory, uint64_t id)
{
	int fd = socket_connect_to(directory, name_of(id).text);

	if (fd >= 0 || fd == -EAGAIN)
		return fd;
	if (fd == -ENOENT || fd == -ECONNREFUSED)
		return fail(-ECONNREFUSED,
			    "nothing listens at the peer's address: it has gone, or %s",
			    directory == SOCKET_ABSTRACT ?
				    "is in another network namespace and socket_dir is not set" :
				    "has another socket_dir");
	return fail(fd, "cannot connect to the peer: %s", error_name(fd));
}

int socket_accept(int listener)
{
	struct pollfd waiting = { .fd = listener, .events = POLLIN };
	int fd;

	fd_private_begin();
	fd = fd_private_end(accept4(listener, NULL, NULL, SOCKET_FLAGS));
	/* A full table of descriptors is reported even if no connection waits. */
	return fd < 0 && fd != -EAGAIN && !poll(&waiting, 1, 0) ? -EAGAIN : fd;
}

void socket_unlisten_as(int *listener, int directory, const char *name)
{
	struct ucred peer;
	int fd;

	if (*listener < 0)
		return;
	if (directory != SOCKET_ABSTRACT)
		unlinkat(directory, name, 0);
	shutdown(*listener, SHUT_RDWR);
	while ((fd = socket_accept(*listener)) >= 0) {
		if (!socket_credentials(fd, &peer) && peer.uid == geteuid())
			fd_close(&fd);
		else
			socket_discard(&fd);
	}
	fd_close(listener);
}

void socket_unlisten(int *listener, int directory, uint64_t id)
{
	socket_unlisten_as(listener, directory, name_of(id).text);
}

void socket_close(int *fd)
{
	if (*fd >= 0)
		shutdown(*fd, SHUT_RDWR);
	fd_close(fd);
}

int socket_credentials(int fd, struct ucred *peer)
{
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){ sizeof(*peer) }))
		return fail_errno("asking for the peer's user");
	return 0;
}

static pid_t check_peer(int fd, bool or_root)
{
	struct ucred peer;
	int err = socket_credentials(fd, &peer);

	if (err)
		return err;
	if ((or_root && !peer.uid) || user_is(peer.uid, geteuid()))
		return peer.pid;
	if (peer.uid == geteuid())
		return fail(
			-EACCES,
			"the peer reads as user %u, like every user that this user namespace does not map",
			peer.uid);
	return fail(-EACCES, "the peer runs as user %u, and this process as %u", peer.uid,
		    geteuid());
}

pid_t socket_peer(int fd)
{
	return check_peer(fd, false);
}

pid_t socket_listening_peer(int fd)
{
	return check_peer(fd, true);
}

int socket_peer_pidfd(int fd, pid_t pid)
{
	int pidfd = -1;

#ifdef SO_PEERPIDFD
	if (getsockopt(fd, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &(socklen_t){ sizeof(pidfd) }))
		pidfd = -1;
#endif
	return fd_above_stdio(pidfd < 0 && pid ? (int)syscall(SYS_pidfd_open, pid, 0) : pidfd);
}

bool socket_peer_has_exited(int fd, pid_t pid)
{
	int pidfd = socket_peer_pidfd(fd, pid);
	bool exited = process_has_exited(pidfd, pid);

	fd_close(&pidfd);
	return exited;
}

int socket_send(int fd, const void *data, size_t size, const struct socket_fds *fds)
{
	struct iovec payload = { (void *)data, size };
	struct msghdr message = { .msg_iov = &payload, .msg_iovlen = 1 };
	union control control = { .bytes = { 0 } };

	if (fds && fds->count) {
		control.header.cmsg_len = CMSG_LEN(fds->count * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), fds->fd, fds->count * sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(fds->count * sizeof(int));
	}
	if (sendmsg(fd, &message, MSG_NOSIGNAL) >= 0)
		return 0;
	/*
	 * ETOOMANYREFS: this user has RLIMIT_NOFILE descriptors in flight, until peers take some.
	 */
	if (errno == EAGAIN || errno == ETOOMANYREFS || errno == ENOBUFS || errno == ENOMEM)
		return -EAGAIN;
	return -EPIPE;
}

/* Keeps the descriptors that were installed, and returns how many those were. */
static unsigned int take_fds(struct msghdr *message, struct socket_fds *fds)
{
	struct cmsghdr *header = CMSG_FIRSTHDR(message);
	unsigned int count = 0;

	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
		count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
	for (unsigned int i = 0; i < count; i++) {
		int fd;

		memcpy(&fd, CMSG_DATA(header) + i * sizeof(int), sizeof(int));
		if (fds->count < SOCKET_FDS_MAX)
			fds->fd[fds->count++] = fd;
		else
			close(fd);
	}
	return count;
}

static bool move_above_stdio(struct socket_fds *fds)
{
	bool moved = true;

	for (unsigned int i = 0; i < fds->count; i++) {
		fds->fd[i] = fd_above_stdio(fds->fd[i]);
		moved &= fds->fd[i] >= 0;
	}
	return moved;
}

/* Reading a packet whose descriptors do not fit would lose them, so peek first and then drop it. */
int socket_receive(int fd, void *data, size_t size, struct socket_fds *fds)
{
	struct iovec payload = { data, size };
	union control control;
	struct msghdr message = {
		.msg_iov = &payload,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t length;

	fds->count = 0;
	memset(data, 0, size);
	/* A reset is reported once, ahead of the packets that came before it. */
	do
		length = recvmsg(fd, &message, MSG_PEEK | MSG_CMSG_CLOEXEC);
	while (length < 0 && errno == ECONNRESET);
	if (length < 0)
		return errno == EAGAIN || errno == ENOMEM ? -EAGAIN : -EPIPE;
	if ((take_fds(&message, fds) < SOCKET_FDS_MAX && (message.msg_flags & MSG_CTRUNC)) ||
	    !move_above_stdio(fds)) {
		socket_fds_close(fds);
		return -EMFILE;
	}
	if (!length) {
		socket_fds_close(fds);
		return -EPIPE;
	}
	while (recv(fd, NULL, 0, 0) < 0 && errno == ECONNRESET)
		;
	return (int)length;
}

void socket_fds_close(struct socket_fds *fds)
{
	while (fds->count)
		fd_close(&fds->fd[--fds->count]);
}
