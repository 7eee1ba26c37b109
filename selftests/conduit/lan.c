// SPDX-License-Identifier: GPL-2.0
/* Making the nodes' namespaces and interfaces, and carrying their packets. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/if_tun.h>

#include "lan.h"
#include "noise.h"
#include "sandbox.h"

#define PORTS (LAN_NODES * LAN_NETWORKS)
#define FIRST_ADDRESS 0x0a4d0001
#define MTU 9000

static int try_lan(int unused)
{
	struct ifreq request = { .ifr_flags = IFF_TUN };

	if (unshare(geteuid() ? CLONE_NEWUSER | CLONE_NEWNET : CLONE_NEWNET))
		return -1;
	return ioctl(open("/dev/net/tun", O_RDWR), TUNSETIFF, &request);
}

const char *lan_skip_reason(void)
{
	return try_in_child(try_lan, 0, "network namespaces and /dev/net/tun");
}

static void configure(const char *name, unsigned long command, struct ifreq request)
{
	int fd = (int)SYS(socket(AF_INET, SOCK_DGRAM, 0));

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	SYS(ioctl(fd, command, &request));
	close(fd);
}

static void set_address(const char *name, unsigned long command, uint32_t value)
{
	union {
		struct sockaddr any;
		struct sockaddr_in ipv4;
	} address = { .ipv4 = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(value) } };

	configure(name, command, (struct ifreq){ .ifr_addr = address.any });
}

static int add_interface(unsigned int node, unsigned int network)
{
	struct ifreq request = { .ifr_flags = IFF_TUN | IFF_NO_PI };
	int fd = (int)SYS(open("/dev/net/tun", O_RDWR | O_NONBLOCK));
	const char *name = request.ifr_name;

	snprintf(request.ifr_name, sizeof(request.ifr_name), "net%u", network);
	SYS(ioctl(fd, TUNSETIFF, &request));
	set_address(name, SIOCSIFADDR, FIRST_ADDRESS + (network << 8) + node);
	set_address(name, SIOCSIFNETMASK, 0xffffff00);
	configure(name, SIOCSIFMTU, (struct ifreq){ .ifr_mtu = MTU });
	configure(name, SIOCSIFFLAGS, (struct ifreq){ .ifr_flags = IFF_UP });
	return fd;
}

/* Returns false if no packet waited. */
static bool carry_one(struct lan *lan, const struct pollfd *ports, unsigned int port)
{
	static uint64_t seed;
	static union {
		struct iphdr ip;
		char bytes[MTU];
	} packet;
	ssize_t length = read(ports[port].fd, &packet, sizeof(packet));
	unsigned int network = port % LAN_NETWORKS;
	uint32_t to = ntohl(packet.ip.daddr) - FIRST_ADDRESS - (network << 8);

	if (length < (ssize_t)sizeof(packet.ip) || packet.ip.version != 4 || to >= LAN_NODES ||
	    lan->down[network] || lan->cut_off[to] || lan->cut_off[port / LAN_NETWORKS])
		return length > 0;
	if (lan->limit && lan->carried[network] >= lan->limit)
		return true;
	if (random_next(&seed) % 1000 < lan->loss)
		lan->lost++;
	else if (write(ports[to * LAN_NETWORKS + network].fd, &packet, length) == length)
		lan->carried[network] += length;
	return true;
}

static void __attribute__((noreturn)) carry(struct lan *lan, struct pollfd *ports)
{
	SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
	for (;;) {
		SYS(poll(ports, PORTS, -1));
		for (unsigned int port = 0; port < PORTS; port++)
			for (int i = 0; ports[port].revents && i < 16; i++)
				if (!carry_one(lan, ports, port))
					break;
	}
}

struct lan *lan_create(void)
{
	struct lan *lan = shared(sizeof(*lan));
	struct pollfd ports[PORTS];
	pid_t pid;

	if (geteuid())
		enter_namespaces(0, false);
	for (unsigned int node = 0; node < LAN_NODES; node++) {
		SYS(unshare(CLONE_NEWNET));
		lan->namespace[node] = (int)SYS(open("/proc/self/ns/net", O_RDONLY));
		configure("lo", SIOCSIFFLAGS, (struct ifreq){ .ifr_flags = IFF_UP });
		for (unsigned int network = 0; network < LAN_NETWORKS; network++)
			ports[node * LAN_NETWORKS + network] =
				(struct pollfd){ add_interface(node, network), POLLIN, 0 };
	}
	pid = (pid_t)SYS(fork());
	if (!pid)
		carry(lan, ports);
	lan->carrier = pid;
	for (unsigned int port = 0; port < PORTS; port++)
		close(ports[port].fd);
	return lan;
}

void lan_destroy(struct lan *lan)
{
	SYS(kill(lan->carrier, SIGKILL));
	SYS(waitpid(lan->carrier, NULL, 0));
	for (unsigned int node = 0; node < LAN_NODES; node++)
		close(lan->namespace[node]);
}

static void move_in(struct node *node, void *namespace)
{
	SYS(setns(*(int *)namespace, CLONE_NEWNET));
}

struct node *lan_fork(struct lan *lan, unsigned int index)
{
	struct node *node = node_fork();

	node_call(node, move_in, &lan->namespace[index]);
	return node;
}
