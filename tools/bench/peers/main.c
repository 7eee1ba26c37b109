// SPDX-License-Identifier: BSD-2-Clause
/*
 * The start of each program that runs the tests of memtug bench on memtug and a peer in turn. With
 * --turns the peer runs alone, and takes turns with another job instead.
 */
#include <string.h>

#include "bench/bench.h"
#include "turns.h"

int main(int argc, char **argv)
{
	struct transport peer = peer_transport;

	if (turns_parse(&argc, &argv))
		peer.take_turn = turns_take;
	/* There is no subcommand to name in a complaint. */
	argv[0] += strlen(argv[0]);
	return bench_main_beside(&peer, argc, argv);
}
