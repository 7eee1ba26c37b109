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
#include <sys/un.h>
#include <sys/vfs.h>

#include "util/error.h"
#include "util/system.h"
#include "shm/socket.h"

#define NAME_PREFIX "memtug-"
#define NAME_FORMAT NAME_PREFIX "%016" PRIx64
#define NAME_SIZE (sizeof(NAME_PREFIX) + 16)

#if !defined(SO_PEERPIDFD) && SO_PEERCRED == 17
#define SO_PEERPIDFD 77 /* Linux 6.5, where socket options have the generic numbers */
#endif

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(SOCKET_FDS_MAX * sizeof(int))];
};

/* A directory is reached through its descriptor, so its path may be longer than sun_path. */
static socklen_t make_address(struct sockaddr_un *address, int directory, uint64_t id)
{
	size_t room = sizeof(address->sun_path) - 1;
	int length;

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (directory == SOCKET_ABSTRACT)
		length = snprintf(address->sun_path + 1, room, NAME_FORMAT, id);
	else
		length = snprintf(address->sun_path, room, "/proc/thread-self/fd/%d/" NAME_FORMAT,
				  directory, id);
	return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

/* Makes a socket and applies bind() or connect() to it. */
static int open_socket(int type, int directory, uint64_t id, bool listener)
{
	struct sockaddr_un address;
	socklen_t size;
	int err, fd;

	fd_private_begin();
	fd = fd_private_end(socket(AF_UNIX, type | SOCKET_FLAGS, 0));
	if (fd < 0)
		return fd;
	size = make_address(&address, directory, id);
	if (listener ? !bind(fd, (struct sockaddr *)&address, size) &&
			       (type == SOCK_DGRAM || !listen(fd, INT32_MAX)) :
		       !connect(fd, (struct sockaddr *)&address, size))
		return fd;
	err = -errno;
	fd_close(&fd);
	return err;
}

static void remove_file(int directory, uint64_t id)
{
	char name[NAME_SIZE];

	snprintf(name, sizeof(name), NAME_FORMAT, id);
	unlinkat(directory, name, 0);
}

/*
 * Connecting with the wrong type disturbs nobody. It gives EPROTOTYPE while a socket is bound to
 * the file, listening yet or not, and ECONNREFUSED once it has gone.
 */
static bool is_dead(int directory, uint64_t id)
{
	int fd = open_socket(SOCK_DGRAM, directory, id, false);
	bool dead = fd == -ECONNREFUSED;

	fd_close(&fd);
	return dead;
}

/*
 * A job's name comes back. Without the lock, another process could remove the dead socket and bind
 * a live one between the look and the removal. One that is stopped with it delays others by a second.
 */
static void remove_if_dead(int directory, uint64_t id)
{
	int lock;

	if (!is_dead(directory, id))
		return;
	lock = fd_above_stdio(openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	for (int ms = 0; ms < 1000 && flock(lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK; ms++)
		usleep(1000);
	if (is_dead(directory, id))
		remove_file(directory, id);
	flock(lock, LOCK_UN);
	fd_close(&lock);
}

static void remove_if_stale(int directory, const char *name)
{
	struct stat status;

	if (strlen(name) != NAME_SIZE - 1 || strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0)
		return;
	if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISSOCK(status.st_mode))
		return;
	remove_if_dead(directory, strtoull(name + strlen(NAME_PREFIX), NULL, 16));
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

/*
 * Root may become any user later, as may its peers. Each connection's user is checked anyway.
 * If this fails, root's own processes can still connect.
 */
static int open_file_to_all(int directory, uint64_t id)
{
	char name[NAME_SIZE];

	snprintf(name, sizeof(name), NAME_FORMAT, id);
	return fchmodat(directory, name, 0666, AT_SYMLINK_NOFOLLOW);
}

static int bind_name(int type, int directory, uint64_t id)
{
	int fd = open_socket(type, directory, id, true);

	/* A job's name comes back when it restarts, and the sweep on opening can miss its file. */
	if (fd == -EADDRINUSE && directory != SOCKET_ABSTRACT) {
		remove_if_dead(directory, id);
		fd = open_socket(type, directory, id, true);
	}
	if (fd >= 0 && directory != SOCKET_ABSTRACT && !geteuid())
		open_file_to_all(directory, id);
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

int socket_bind_datagram(int directory, uint64_t id)
{
	return bind_name(SOCK_DGRAM, directory, id);
}

void socket_unbind(int *fd, int directory, uint64_t id)
{
	if (*fd >= 0 && directory != SOCKET_ABSTRACT)
		remove_file(directory, id);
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
	socklen_t size = make_address(&address, directory, id);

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
	socklen_t size = make_address(&address, directory, id);

	return connect(fd, (struct sockaddr *)&address, size) ? -errno : 0;
}

int socket_connect(int directory, uint64_t id)
{
	int fd = open_socket(SOCK_SEQPACKET, directory, id, false);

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

void socket_unlisten(int *listener, int directory, uint64_t id)
{
	int fd;

	if (*listener < 0)
		return;
	if (directory != SOCKET_ABSTRACT)
		remove_file(directory, id);
	shutdown(*listener, SHUT_RDWR);
	while ((fd = socket_accept(*listener)) >= 0)
		fd_close(&fd);
	fd_close(listener);
}

void socket_close(int *fd)
{
	if (*fd >= 0)
		shutdown(*fd, SHUT_RDWR);
	fd_close(fd);
}

static pid_t check_peer(int fd, bool or_root)
{
	socklen_t size = sizeof(struct ucred);
	struct ucred peer;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return fail_errno("asking for the peer's user");
	if ((or_root && !peer.uid) || user_is_ours(peer.uid))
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

bool socket_peer_has_exited(int fd, pid_t pid)
{
	int pidfd = -1;
	bool exited;

#ifdef SO_PEERPIDFD
	if (getsockopt(fd, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &(socklen_t){ sizeof(pidfd) }))
		pidfd = -1;
#endif
	exited = process_has_exited(pidfd, pid);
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
