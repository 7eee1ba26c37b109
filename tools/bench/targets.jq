# SPDX-License-Identifier: BSD-2-Clause
# The targets. Each function takes all figures, and gives judged rows.

include "figures";

def KiB: 1024;
def MiB: 1048576;

# Each figure that matches $mine, against the fastest of its size that matches $other too.
def versus($mine; $other; $target):
	. as $all | matching({as: "memtug", memory: "malloc", ranks: 2} + $mine) |
	judged(fastest(({suite, test, size, ranks: 2, memory: "malloc"} + $other) as $wanted |
		$all | matching($wanted)); $target);

def from($size): select(.mine.size >= $size);
def below($size): select(.mine.size < $size);

def within($wanted; $most):
	matching({as: "memtug"} + $wanted) |
	judged({as: "the bound", unit, median: $most}; {at_most: 1});

def as_time:
	. + {median: (.size / .median), low: (.size / .high), high: (.size / .low), unit: "ns", test: "get"};

def against_limits:
	(map(if .suite == "fifo" and .as == "mapped" then as_time else . end) |
		versus({suite: "fifo", test: "fifo-latency"}; {test: "latency"}; {at_most: 1.25}),
		versus({suite: "fifo", test: "fifo-rate"}; {test: "rate"}; {at_least: 0.4}),
		versus({suite: "fifo", memory: "shared"}; {as: "mapped"}; {at_most: 1.1})),
	versus({suite: "small", test: "latency"}; {as: "line_ns"}; {at_most: 1.4}),
	versus({suite: "small", test: "rate"}; {as: "ring_M"}; {at_least: 0.25}),
	(versus({test: "bandwidth"}; {as: "two-copy"}; {at_least: 0.8}) | below(256 * KiB)),
	(versus({test: "bandwidth"}; {as: ["two-copy", "cma both"]}; {at_least: 0.85}),
		versus({test: "bandwidth", memory: "shared"}; {as: "mapped both"}; {at_least: 0.85}) |
		from(256 * KiB)),
	versus({suite: "wake", test: "wake"}; {as: "wake_ns"}; {at_most: 1.5}),
	within({test: "CPU while idle"}; 1),
	versus({suite: "scale", test: "latency", ranks: 256}; {as: "memtug"}; {at_most: 1.1}),
	within({test: "shared memory"}; 128);

def of_collectives:
	{family: "Open MPI"} as $mpi |
	versus({test: "barrier"}; $mpi; {at_least: 1.8}),
	versus({test: "allreduce", size: 8}; $mpi; {at_least: 1.8}),
	versus({test: "allreduce", size: (4 * MiB)}; $mpi; {at_least: 1.5}),
	versus({test: "allreduce", size: (4 * MiB), memory: "shared"}; $mpi; {at_least: 2.5});

# fi_pingpong gives means, so they are compared with means.
def of_conduits:
	versus({as: ["conduit", "spinning-conduit"], test: "latency, mean"};
		{as: "pingpong"}; {at_most: 1.15}),
	versus({as: "conduit", test: "bandwidth, mean"}; {as: "pingpong"}; {at_least: 0.9}),
	versus({as: "idle-conduit", test: "latency"}; {as: "memtug"}; {at_most: 1.1});

def of_provider:
	def on_mpi($suite; $test; $target):
		versus({as: "provider", suite: $suite, test: $test}; {as: "vader"}; $target);
	on_mpi("small"; "latency"; {at_most: 0.8}),
	on_mpi("small"; "rate"; {at_least: 1.3}),
	(on_mpi("bandwidth"; "bandwidth"; {at_least: 1.4}) | from(256 * KiB)),
	(on_mpi("bandwidth"; "bandwidth"; {no_slower: true}) | below(256 * KiB)),
	on_mpi("latency"; "latency"; {no_slower: true});

def of_instructions:
	versus({suite: "guest", as: "device", test: "get", size: (4 * KiB)}; {as: "cma"}; {at_most: 0.4});

def peer_target:
	if .as != "memtug" then {no_slower: true}
	elif .suite == "small" and .test == "latency" then {at_least: 1.1, aim: 1.3}
	elif .suite == "small" and .test == "rate" then {at_least: 2, aim: 5}
	elif .test != "bandwidth" or .size < 256 * KiB then {no_slower: true, aim: 1.5}
	elif .memory == "malloc" then {at_least: 1.1, aim: 1.4}
	else {at_least: 1.6, aim: 2.5} end;

def against_peers:
	. as $all |
	[matching({as: ["memtug", "module", "device", "copy"]})] |
	sort_by([.suite != "small", .suite, .test, .as != "memtug", .as, .memory, .ranks, .size])[] |
	judged(fastest_peer($all); peer_target);
