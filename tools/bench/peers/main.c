// SPDX-License-Identifier: BSD-2-Clause
/* The start of each program that runs the tests of memtug bench on another library. */
#include "cli.h"

int main(int argc, char **argv)
{
	static char no_command[] = "";

	argv[0] = no_command;
	return bench_main(argc, argv);
}
