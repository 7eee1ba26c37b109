// SPDX-License-Identifier: BSD-2-Clause
/* Listing sockets, through a directory, /proc or unix_diag. */
#include <dirent.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "shm/socket_list.h"
#include "util/system.h"

#define PROC_LIST "/proc/thread-self/net/unix"
#define LISTENING " 00010000 0005 " /* the flags and the type of a line there */
#define SUFFIX_DIGITS 16
#define DUMP_SIZE 32768

struct filter {
	const char *prefix;
	bool (*visit)(uint64_t suffix, void *arg);
	void *arg;
};

/* Returns whether to go on. */
static bool visit_if_named(const struct filter *filter, const char *name)
{
	size_t length = strlen(filter->prefix);

	if (strncmp(name, filter->prefix, length) != 0 ||
	    strspn(name + length, "0123456789abcdef") != SUFFIX_DIGITS)
		return true;
	return filter->visit(strtoull(name + length, NULL, 16), filter->arg);
}

static int list_directory(int directory, const struct filter *filter)
{
	int err, fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!listing) {
		err = fail_errno("listing socket_dir");
		fd_close(&fd);
		return err;
	}
	while ((entry = readdir(listing)) && visit_if_named(filter, entry->d_name))
		;
	closedir(listing);
	return 0;
}

static int list_abstract(const struct filter *filter)
{
	FILE *list = fopen(PROC_LIST, "re");
	char line[256];

	if (!list)
		return errno == ENOENT || errno == EACCES ? 0 : fail_errno(PROC_LIST);
	while (fgets(line, sizeof(line), list)) {
		const char *name = strchr(line, '@');

		if (name && strstr(line, LISTENING) && !visit_if_named(filter, name + 1))
			break;
	}
	fclose(list);
	return 0;
}

int socket_list(int directory, const char *prefix, bool (*visit)(uint64_t suffix, void *arg),
		void *arg)
{
	struct filter filter = { prefix, visit, arg };

	return directory == SOCKET_ABSTRACT ? list_abstract(&filter) :
					      list_directory(directory, &filter);
}

bool socket_list_works(void)
{
	return !access(PROC_LIST, R_OK);
}

/* Returns whether to go on. */
static bool visit_if_owned(const struct filter *filter, struct nlmsghdr *message, uid_t user)
{
	struct unix_diag_msg *socket = NLMSG_DATA(message);
	int left = (int)(message->nlmsg_len - NLMSG_LENGTH(sizeof(*socket)));
	struct socket_name name = { "" };
	bool owned = false;

	for (struct rtattr *at = (void *)(socket + 1); RTA_OK(at, left); at = RTA_NEXT(at, left)) {
		if (at->rta_type == UNIX_DIAG_NAME && RTA_PAYLOAD(at) < sizeof(name.text))
			memcpy(name.text, RTA_DATA(at), RTA_PAYLOAD(at));
		else if (at->rta_type == UNIX_DIAG_UID)
			owned = !memcmp(RTA_DATA(at), &user, sizeof(user));
	}
	return !owned || *name.text || visit_if_named(filter, name.text + 1);
}

static bool read_dump(int fd, struct nlmsghdr *buffer, const struct filter *filter, uid_t user)
{
	for (ssize_t left; (left = recv(fd, buffer, DUMP_SIZE, MSG_DONTWAIT)) > 0;) {
		for (struct nlmsghdr *at = buffer; NLMSG_OK(at, left); at = NLMSG_NEXT(at, left)) {
			if (at->nlmsg_type != SOCK_DIAG_BY_FAMILY)
				return at->nlmsg_type == NLMSG_DONE && !*(int *)NLMSG_DATA(at);
			if (!visit_if_owned(filter, at, user))
				return true;
		}
	}
	return false;
}

bool socket_list_owned(uid_t user, const char *prefix, bool (*visit)(uint64_t suffix, void *arg),
		       void *arg)
{
	struct {
		struct nlmsghdr header;
		struct unix_diag_req body;
	} request = {
		{ .nlmsg_len = sizeof(request),
		  .nlmsg_type = SOCK_DIAG_BY_FAMILY,
		  .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP },
		{ .sdiag_family = AF_UNIX,
		  .udiag_states = 1 << TCP_LISTEN,
		  .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_UID },
	};
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	struct nlmsghdr *buffer = malloc(DUMP_SIZE);
	bool listed = fd >= 0 && buffer && send(fd, &request, sizeof(request), 0) > 0 &&
		      read_dump(fd, buffer, &(struct filter){ prefix, visit, arg }, user);

	free(buffer);
	fd_close(&fd);
	return listed;
}
