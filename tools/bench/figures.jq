# SPDX-License-Identifier: BSD-2-Clause
# From the results of a run to figures, and from two figures to a judged row.

def lower_is_better: .unit != "GB/s" and .unit != "Mmsg/s";

# A value of the figure, as something of which more is better.
def speed($value): if lower_is_better then 1 / ([$value, 1e-9] | max) else $value end;

# What a result holds besides its median counts as a test of its own.
def with_extras:
	.,
	(select(.read) | .test += ", then read" | .median = .read),
	(select(.mean and .suite == "conduit") | .test += ", mean" | .median = .mean),
	(select(.idle_percent) | .test = "CPU while idle" | .median = .idle_percent | .unit = "%"),
	(select(.shared_kib) | .test = "memory a rank" | .unit = "KiB" |
		.median = .shared_kib + .private_kib),
	(select(.shared_kib and .suite == "scale") | .test = "shared memory" | .unit = "MiB" |
		.median = .shared_kib * .ranks / 1024);

# Of a sorted array, between its elements if need be.
def quantile($share):
	((length - 1) * $share) as $at | .[$at | floor] as $below |
	$below + (.[$at | ceil] - $below) * ($at - ($at | floor));

def middle: quantile(0.5);

# A limit that other work has slowed would flatter memtug. This one is also measured around the job.
def was_disturbed: .as == "line_ns" and .line_ns and .median > (.line_ns | max) * 1.6;

# One for each thing measured: the median of its rounds, and their quartiles.
def figures:
	(.contenders | map({(.name): .family}) | add) as $families |
	[.results[] | select((.failed or was_disturbed) | not) |
		{memory: "malloc", ranks: 2} + . | with_extras] |
	group_by([.suite, .test, .ranks, .size, .as, .memory]) |
	map((map(.median) | sort) as $values |
		.[0] | {suite, test, ranks, size, as: .as, memory, unit, path,
			family: ($families[.contender] // ""), median: ($values | middle),
			low: ($values | quantile(0.25)), high: ($values | quantile(0.75))});

# The figures that have every value of $wanted; an array there stands for any of its elements.
def matching($wanted):
	reduce ($wanted | to_entries[]) as {$key, $value} (.;
		map(select(.[$key] == ($value | if type == "array" then .[] else . end)))) | .[];

def fastest(candidates): [candidates] | max_by(speed(.median));

def same_work: {suite, test, ranks, size};

# With its own kind of memory a peer may do anything; malloc memory is all that some programs have.
def fastest_peer($all):
	. as $mine |
	fastest($all | matching($mine | same_work) |
		select(.family != "" and (.memory == "malloc" or $mine.memory == "shared")));

def spreads_overlap($other): .low <= $other.high and $other.low <= .high;

# A target is {at_most}, a multiple of the other's value; {at_least}, a multiple of its speed; or
# {no_slower}, within the spread. A row with no other figure is left out.
def judged($other; $target):
	select($other) |
	(speed(.median) / speed($other.median)) as $speed |
	{mine: ., other: $other, target: $target} +
	if $target.at_most then
		(.median / $other.median) as $ratio |
		{ratio: $ratio, verdict: (if $ratio <= $target.at_most then "met" else "MISSED" end)}
	else
		{ratio: $speed, verdict: (
			if $speed >= ($target.at_least // 1) then "met"
			elif $target.no_slower and spreads_overlap($other) then "level"
			else "MISSED" end)}
	end;
