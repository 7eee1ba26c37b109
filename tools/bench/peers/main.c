// SPDX-License-Identifier: BSD-2-Clause
/* The start of each program that runs the tests of memtug bench on memtug and a peer in turn. */
#include <string.h>

#include "bench/bench.h"

int main(int argc, char **argv)
{
	/* There is no subcommand to name in a complaint. */
	argv[0] += strlen(argv[0]);
	return bench_main_beside(&peer_transport, argc, argv);
}
