# SPDX-License-Identifier: BSD-2-Clause
# A gnuplot script that draws each sweep of sizes. A peer's line is its best setting at each size.

include "figures";

def styles: [
	{title: "memtug", wanted: {as: "memtug", memory: "malloc"}, style: "'#d55e00' lw 2.5"},
	{title: "memtug, shared", wanted: {as: "memtug", memory: "shared"}, style: "'#e69f00' lw 2.5"},
	{title: "memtug, module", wanted: {as: "module"}, style: "'#000000' lw 2.5"},
	{title: "memtug, device", wanted: {as: "device"}, style: "'#000000' dt 3"},
	{title: "Open MPI on memtug", wanted: {as: "provider"}, style: "'#cc79a7' lw 1.5"},
	{title: "UCX", wanted: {family: "UCX"}, style: "'#0072b2' lw 1.5"},
	{title: "Open MPI", wanted: {family: "Open MPI"}, style: "'#009e73' lw 1.5"},
	{title: "libfabric shm", wanted: {family: "libfabric"}, style: "'#56b4e9' lw 1.5"},
	{title: "no library, malloc", wanted: {as: ["cma both", "two-copy"]}, style: "'#777777' dt 2"},
	{title: "no library, shared", wanted: {as: "mapped both"}, style: "'#777777' dt 4"}
];

def short_size:
	if . >= 1048576 then "\(. / 1048576)M" elif . >= 1024 then "\(. / 1024)K" else tostring end;

def chart:
	. as $figures | .[0] as $first | (map(.size) | unique) as $sizes |
	[styles[] | .wanted as $wanted |
		.points = ([$figures | matching($wanted)] | group_by(.size) | map(fastest(.[]))) |
		select(.points != [])] as $lines |
	"set output '\($first.test | gsub("[^a-z]+"; "-")).svg'",
	"set title '\($first.test)'",
	"set ylabel '\($first.unit)'",
	(if $first.unit == "GB/s" then "unset logscale y; set yrange [0:*]"
	else "set yrange [*:*]; set logscale y" end),
	"set xrange [\($sizes[0] / 1.5):\($sizes[-1] * 1.5)]",
	"set xtics (\($sizes | map("'\(short_size)' \(.)") | join(", ")))",
	"plot " + ($lines | map("'-' with yerrorlines pt 7 ps 0.3 lc rgb \(.style) title '\(.title)'") |
		join(", ")),
	($lines[] | (.points[] | "\(.size) \(.median) \(.low) \(.high)"), "e");

def script:
	"set terminal svg size 860,400 font 'sans-serif,12' background 'white' noenhanced",
	"set key outside right top Left reverse; set grid lc rgb '#dddddd' dt 1",
	"set logscale x 2; set xlabel 'bytes'; unset mxtics",
	(figures | group_by([.suite, .test])[] |
		select(.[0].suite != "guest" and (map(.size) | unique | length > 2)) | chart);
