// SPDX-License-Identifier: BSD-2-Clause
/* Claiming a name, finding its holder, and the first packets between the two. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "shm/name.h"
#include "shm/segment.h"
#include "shm/socket_foreign.h"
#include "shm/socket_list.h"
#include "util/hash.h"
#include "util/release.h"
#include "util/system.h"

#define BACK_OFF_US 256 /* the most, at first; it doubles up to BACK_OFF_DOUBLINGS times */
#define BACK_OFF_DOUBLINGS 7

static bool has_control_character(const char *text)
{
	while ((unsigned char)*text >= ' ' && *text != '\177')
		text++;
	return *text;
}

int name_init(struct name *name, int directory, enum name_kind kind, const char *text, uid_t user)
{
	if (!text)
		return fail_null("name");
	if (!*text)
		return fail(-EINVAL, "the name is empty");
	if (strnlen(text, MEMTUG_NAME_MAX + 1) > MEMTUG_NAME_MAX)
		return fail(-ENAMETOOLONG, "the name is longer than %d bytes", MEMTUG_NAME_MAX);
	if (has_control_character(text))
		return fail(-EINVAL, "the name has a control character");
	if (user == (uid_t)-1)
		return fail(-EINVAL, "-1 is no user");
	*name = (struct name){ .directory = directory, .kind = kind, .user = user };
	strcpy(name->text, text);
	return 0;
}

/*
 * A user's id differs between user namespaces, so a holder's is left out. Subscribers are not the
 * name's user, and only the hash can keep them from another user's publisher.
 */
static struct socket_name prefix_of(const struct name *name)
{
	uint64_t hash = hash_mix(hash_more(HASH_START, name->text, strlen(name->text)), name->kind);
	struct socket_name prefix;

	if (name->kind == NAME_SUBSCRIBER)
		hash = hash_mix(hash, name->user);
	snprintf(prefix.text, sizeof(prefix.text), SOCKET_PREFIX "%016" PRIx64 "-", hash);
	return prefix;
}

static struct socket_name socket_name_of(const struct name *name, uint64_t suffix)
{
	struct socket_name result = prefix_of(name);
	size_t length = strlen(result.text);

	snprintf(result.text + length, sizeof(result.text) - length, "%016" PRIx64, suffix);
	return result;
}

/* A link could lead to any socket of the user's. */
static bool file_is_socket(const struct name *name, const char *file, uid_t *owner)
{
	struct stat status;

	if (fstatat(name->directory, file, &status, AT_SYMLINK_NOFOLLOW))
		return false;
	*owner = status.st_uid;
	return S_ISSOCK(status.st_mode);
}

static int connect_or_sweep(const struct name *name, const char *file)
{
	int fd = socket_connect_to(name->directory, file);

	if (fd == -ECONNREFUSED && name->directory != SOCKET_ABSTRACT)
		socket_remove_if_closed(name->directory, file);
	return fd;
}

/* A child that was made behind the fork handlers' back keeps a dead holder's socket open. */
static bool is_holder(const struct name *name, int fd)
{
	struct ucred peer;

	return !socket_credentials(fd, &peer) && user_is(peer.uid, name->user) &&
	       !socket_peer_has_exited(fd, peer.pid);
}

/* Returns as name_call(), for the socket with @suffix. An abstract one that is full may be anybody's. */
static int connect_if_holder(const struct name *name, uint64_t suffix)
{
	struct socket_name file = socket_name_of(name, suffix);
	uid_t owner;
	int fd;

	if (name->directory != SOCKET_ABSTRACT &&
	    !(file_is_socket(name, file.text, &owner) && owner == name->user))
		return -ENOENT;
	fd = connect_or_sweep(name, file.text);
	if (fd == -EAGAIN)
		return fd;
	if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM || fd == -ENOBUFS)
		return fail(fd, "cannot connect to \"%s\": %s", name->text, error_name(fd));
	if (fd >= 0 && is_holder(name, fd))
		return fd;
	socket_discard(&fd);
	return -ENOENT;
}

struct search {
	const struct name *name;
	const struct name_socket *own; /* does not count, if it is open */
	bool owned; /* only the user's sockets are visited */
	bool unsure; /* one that was full may have been the user's */
	int result;
};

static bool search_next(uint64_t suffix, void *arg)
{
	struct search *search = arg;

	if (search->own->fd < 0 || suffix != search->own->suffix)
		search->result = connect_if_holder(search->name, suffix);
	if (search->result == -EAGAIN && !search->owned) {
		search->unsure = true;
		search->result = -ENOENT;
	}
	return search->result == -ENOENT;
}

/* Returns as name_call(). */
static int find_holder(const struct name *name, const struct name_socket *own)
{
	struct search search = { name, own, name->directory != SOCKET_ABSTRACT, .result = -ENOENT };
	int err = 0;

	if (name->directory != SOCKET_ABSTRACT || search_next(name->user, &search))
		err = socket_list(name->directory, prefix_of(name).text, search_next, &search);
	search.owned = true;
	if (!err && search.result == -ENOENT && search.unsure)
		socket_list_owned(name->user, prefix_of(name).text, search_next, &search);
	return err ? err : search.result;
}

/* Returns 1 if a socket other than @own holds the name, 0 if none does, or an error. */
static int has_holder(const struct name *name, const struct name_socket *own)
{
	int fd = find_holder(name, own);

	if (fd < 0)
		return fd == -EAGAIN ? 1 : fd == -ENOENT ? 0 : fd;
	socket_close(&fd);
	return 1;
}

static int listen_with(const struct name *name, struct name_socket *socket, uint64_t suffix)
{
	int fd = socket_listen_as(name->directory, socket_name_of(name, suffix).text);

	if (fd < 0)
		return fail(fd, "cannot listen on \"%s\"%s: %s", name->text,
			    name->directory == SOCKET_ABSTRACT ? "" : " in socket_dir",
			    error_name(fd));
	socket->fd = fd;
	socket->suffix = suffix;
	return 0;
}

static int listen_anywhere(const struct name *name, struct name_socket *socket)
{
	uint64_t suffix;

	return random_fill(&suffix, sizeof(suffix)) ?: listen_with(name, socket, suffix);
}

/* With no list of sockets, nobody would find a random suffix. */
static int listen_as_holder(const struct name *name, struct name_socket *socket)
{
	int err;

	if (name->directory != SOCKET_ABSTRACT)
		return listen_anywhere(name, socket);
	err = listen_with(name, socket, name->user);
	return err == -EADDRINUSE && socket_list_works() ? listen_anywhere(name, socket) : err;
}

/* Only a monitor misses it, so a failure is no error. */
static void add_label(const struct name *name, struct name_socket *socket)
{
	char label[sizeof(NAME_LABEL) + 2 + MEMTUG_NAME_MAX];

	snprintf(label, sizeof(label), NAME_LABEL "%c:%s", name->kind, name->text);
	socket->label = segment_file_create(label, 0, false);
}

static int back_off(unsigned int tries)
{
	uint32_t random = 0;
	int err = random_fill(&random, sizeof(random));

	usleep(random % (BACK_OFF_US << min_u64(tries, BACK_OFF_DOUBLINGS)));
	return err;
}

int name_claim(const struct name *name, struct name_socket *socket)
{
	*socket = NAME_SOCKET_INIT;
	for (unsigned int tries = 0;; tries++) {
		int found = has_holder(name, socket);

		if (found > 0)
			return fail(-EADDRINUSE, "this user has a %s named \"%s\" already",
				    name->kind == NAME_SERVER ? "server" : "publisher", name->text);
		if (!found)
			found = listen_as_holder(name, socket) ?: has_holder(name, socket);
		if (!found)
			break;
		name_release(name, socket);
		if (found > 0)
			found = back_off(tries);
		if (found)
			return found;
	}
	add_label(name, socket);
	return 0;
}

int name_join(const struct name *name, struct name_socket *socket)
{
	int err;

	*socket = NAME_SOCKET_INIT;
	err = listen_anywhere(name, socket);
	if (!err)
		add_label(name, socket);
	return err;
}

void name_release(const struct name *name, struct name_socket *socket)
{
	socket_unlisten_as(&socket->fd, name->directory, socket_name_of(name, socket->suffix).text);
	fd_close(&socket->label);
}

struct tour {
	const struct name *name;
	void (*visit)(int fd, uint64_t suffix, void *arg);
	void *arg;
};

static bool tour_next(uint64_t suffix, void *arg)
{
	const struct tour *tour = arg;
	struct socket_name file = socket_name_of(tour->name, suffix);
	uid_t owner;
	int fd;

	if (tour->name->directory != SOCKET_ABSTRACT &&
	    !file_is_socket(tour->name, file.text, &owner))
		return true;
	fd = connect_or_sweep(tour->name, file.text);
	if (fd >= 0)
		tour->visit(fd, suffix, tour->arg);
	return true;
}

void name_connect_all(const struct name *name, void (*visit)(int fd, uint64_t suffix, void *arg),
		      void *arg)
{
	socket_list(name->directory, prefix_of(name).text, tour_next,
		    &(struct tour){ name, visit, arg });
}

struct name_packet name_packet(const struct name *name, uint64_t id, uint64_t size)
{
	struct name_packet packet = { .release = RELEASE, .id = id, .size = size };

	strcpy(packet.text, name->text);
	return packet;
}

int name_call(const struct name *name, uint64_t id, uint64_t size)
{
	struct name_packet request = name_packet(name, id, size);
	int fd = find_holder(name, &NAME_SOCKET_INIT);

	/* A holder that has hung up may have left a refusal to read. */
	if (fd >= 0 && socket_send(fd, &request, sizeof(request), NULL) == -EAGAIN) {
		socket_close(&fd);
		return -EAGAIN;
	}
	return fd;
}

int name_check_packet(const struct name *name, const struct name_packet *packet)
{
	int err = release_check(packet->release, "the other side");

	if (!err && strncmp(packet->text, name->text, sizeof(packet->text)) != 0)
		return fail(-EPROTO, "another name has the same socket");
	return err;
}

void name_refuse(int fd, int err)
{
	struct name_packet packet = { .release = RELEASE, .error = err };

	snprintf(packet.text, sizeof(packet.text), "%s", memtug_last_error());
	socket_send(fd, &packet, sizeof(packet), NULL);
}

static int fail_refused(const struct name *name, struct name_packet *answer)
{
	int err = release_check(answer->release, "the other side");

	if (err)
		return err;
	err = answer->error == -EACCES || answer->error == -EUSERS ? answer->error : -ECONNREFUSED;
	answer->text[sizeof(answer->text) - 1] = '\0';
	return fail(err, "\"%s\" refused the connection: %s", name->text,
		    has_control_character(answer->text) ? error_name(err) : answer->text);
}

int name_read_answer(const struct name *name, int fd, struct name_packet *answer,
		     struct socket_fds *fds)
{
	int err = socket_receive(fd, answer, sizeof(*answer), fds);

	if (err == -EMFILE)
		return fail(err, "no descriptors are left for the answer of \"%s\"", name->text);
	if (err < 0)
		return err;
	/* A holder that is closing may have a successor. */
	if (answer->error == -ECONNRESET)
		err = -EPIPE;
	else
		err = answer->error ? fail_refused(name, answer) : name_check_packet(name, answer);
	if (err)
		socket_fds_close(fds);
	return err;
}
