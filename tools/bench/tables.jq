# SPDX-License-Identifier: BSD-2-Clause
# The report's sections, as lines of Markdown that also read well on a terminal.

include "figures";
include "targets";

def repeat_text($count): if $count > 0 then . * $count else "" end;

def fixed($places):
	(. * pow(10; $places) | round | fabs | tostring) as $digits |
	(("0" | repeat_text($places + 1 - ($digits | length))) + $digits) as $padded |
	(if . < 0 then "-" else "" end) +
	if $places == 0 then $padded else $padded[:-$places] + "." + $padded[-$places:] end;

# Three significant digits.
def places: if . >= 99.95 or . <= 0 then 0 elif . >= 9.995 then 1 else 2 - (log10 | floor) end;

def size_text:
	if . >= MiB then "\(. / MiB) MiB" elif . >= KiB then "\(. / KiB) KiB" else "\(.) B" end;

def figure_text:
	(if .unit != "ns" or .median < 1e3 then [1, .unit]
	elif .median < 1e6 then [1e3, "µs"] else [1e6, "ms"] end) as [$scale, $unit] |
	(.median / $scale | places) as $places |
	def number: . / $scale | fixed($places);
	"\(.median | number) \($unit)" +
	if .low != .high then " (\(.low | number)–\(.high | number))" else "" end;

def name_text: .as + if .memory == "shared" then ", shared" else "" end;

def has_size: .size > 0 and (.suite | IN("startup", "wake") | not) and .unit != "MiB";

def work_text($sizes):
	[.test, (select(has_size) | $sizes), (select(.ranks != 2) | "\(.ranks) ranks"),
		(select(.memory == "shared") | .memory),
		(.as | select(IN("module", "device", "copy") or endswith("conduit")))] | join(", ");

def target_text:
	if .at_most then "≤ \(.at_most)" elif .at_least then "≥ \(.at_least)" else "no slower" end +
	if .aim then ", aim \(.aim)" else "" end;

def table($heading; rows):
	[rows] | select(length > 0) | [$heading] + . |
	(transpose | map(map(length) | max)) as $widths |
	def line: [., $widths] | transpose |
		map(.[0] + (.[1] - (.[0] | length) | . as $gap | " " | repeat_text($gap))) |
		"| " + join(" | ") + " |";
	(.[0] | line), "|" + ($widths | map(. as $width | "-" | repeat_text($width + 2)) | join("|")) + "|",
	(.[1:][] | line);

def ratios(rows):
	table(["Test", "memtug", "Against", "", "Ratio", "Target", ""]; rows |
		[(.mine | work_text(.size | size_text)), (.mine | figure_text), (.other | name_text),
			(.other | figure_text), (.ratio | fixed(2)), (.target | target_text), .verdict]);

# One line for all sizes of a test.
def ranges(rows):
	table(["Test", "Lowest ratio", "Median", "Highest", "Rows", "Level", "Missed"];
		[rows] | group_by(.mine | [.test, .as, .memory, .suite, (select(has_size) | .ranks)])[] |
		(map(.ratio) | sort) as $ratios |
		(map(.mine.size) | [min, max] | unique | map(size_text) | join(" to ")) as $sizes |
		[(.[0].mine | (select(.suite == "startup").ranks = 2) // . | work_text($sizes)),
			($ratios | .[0], middle, .[-1] | fixed(2)),
			(., map(select(.verdict == "level")), map(select(.verdict == "MISSED")) |
				length | tostring)]);

def instructions:
	table(["Instructions", "mapped", "device", "cma"];
		[matching({suite: "guest"})] | group_by([.test, .size])[] |
		["\(.[0].test), \(.[0].size | size_text)",
			(matching({as: ("mapped", "device", "cma")}) | .median | fixed(0))]);

def span: [min, max] | unique | map(tostring) | join(" to ");

def line_times:
	[.results | map(select(.line_ns and .suite != "guest")) | group_by(.suite)[] |
		{suite: .[0].suite, times: (map(.line_ns[] | round) | sort)}];

# Wider than --line-ns lets through, so the suite took the CPUs as they came.
def has_moved: .times[-1] > .times[0] * 1.6 * 1.6 + 1;

def movements:
	line_times | map(select(has_moved) | .suite) | select(length > 0) |
	"- **The CPUs moved during: \(join(", ")).** Those ratios may compare unlike conditions.";

# The suites that ran with the CPUs about equally far apart share a line.
def placements:
	line_times |
	(map(.times | middle) | min) as $nearest |
	group_by((.times | middle) / $nearest | log2 / 1.5 | round) | (length > 1) as $several | .[] |
	(map(.times[]) | sort) as $times |
	"- A cache line crossed between the CPUs in \($times | middle | round) ns (\($times | span))" +
		if $several then " for: \(map(.suite) | join(", "))." else "." end;

def setup:
	.machine as $m |
	"- \($m.cpu), \($m.cpus) CPUs" +
		(if $m.hypervisor != "" then " under \($m.hypervisor)" else "" end) +
		"; Linux \($m.kernel); \($m.compiler).",
	"- Pages of \($m.page | tonumber | size_text); transparent huge pages: \($m.thp); " +
		"reserved ones: \($m.huge_pages).",
	placements,
	movements,
	(.results | map(select(.suite != "guest")) | group_by(.suite) |
		map(map(.round) | unique | length) | select(length > 0) | "- Rounds: \(span), " +
		"of \($m.samples) samples. A figure is their median, " +
		"with their quartiles in brackets."),
	(.versions | map(split(": ")) | group_by(.[0])[] |
		"- Libraries, \(.[0][0]): \(map(.[1]) | join(", ")).");

def failures:
	[.results[] | select(.failed) | "- \(.contender), in \(.suite): \(.failed)"] | unique[];

def sections:
	. as $run | figures | [against_peers] as $peers |
	($peers | map(select(.target.no_slower))) as $rest |
	[
		["setup", "The run", [$run | setup]],
		["contenders", null, [table(["Name", "Is"]; $run.contenders[] | [.name, .description])]],
		["rest", "Every other row, against the fastest peer", [ratios($rest[])]],
		["limits", "Against the machine's limits", [ratios(against_limits)]],
		["collectives", "Collectives, against Open MPI", [ratios(of_collectives)]],
		["conduits", "Conduits", [ratios(of_conduits)]],
		["provider", "Open MPI on memtug, against its own transport", [ratios(of_provider)]],
		["instructions", "The module, in instructions of an emulated guest: not times",
			[instructions, (select([of_instructions] != []) | "", ratios(of_instructions))]],
		["peers", "Against the fastest peer", [ratios($peers[] | select(.target.at_least))]],
		["ranges", "The other rows in short", [ranges($rest[])]],
		["losses", "The rows that memtug loses",
			[ratios($rest[] | select(.verdict == "MISSED"))]],
		["failures", "Jobs that failed, so that their rows are missing or flatter memtug",
			[$run | failures]]
	] | map({name: .[0], title: .[1], lines: .[2]});

def report: sections[] | select(.title and .lines != []) | "## \(.title)", "", .lines[], "";

# $page, with what stands between <!-- NAME --> and <!-- end --> replaced by that section.
def fill_page($page):
	(sections | map({(.name): .lines}) | add) as $sections |
	foreach ($page | rtrimstr("\n") | split("\n")[]) as $line ({};
		(($line | capture("^<!-- (?<name>[a-z]+) -->$").name) // null) as $name |
		if $name == "end" then {out: [$line]}
		elif .inside then .out = []
		elif $name then {inside: true, out: [$line,
			(($sections[$name] // error("no section \($name)")) |
				if . == [] then "None in this run." else .[] end)]}
		else {out: [$line]} end;
		.out[]);
