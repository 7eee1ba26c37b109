# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash disable=SC2154 # tools/bench/measure sets the rest
# The benchmarks that have a method and an output of their own. Each function prints its results as
# memtug bench --json would.

# Any will do, in a network namespace that holds nothing else.
readonly PORT=13337

# run_limits BYTES. A name in "as" takes the place of the contender's.
run_limits()
{
	"$build/libexec/limits" "$1" | tr '=()' '   ' | awk '
		function result(as, test, size, value, unit, more) {
			printf "{\"as\":\"%s\",\"test\":\"%s\",\"size\":%s,", as, test, size
			printf "\"median\":%s,\"unit\":\"%s\"%s}\n", value, unit, more
		}
		$1 == "line_ns" {
			result($1, "latency", 8, $2, "ns")
			result($3, "wake", 8, $4, "ns")
			result($5, "rate", 8, $6, "Mmsg/s")
		}
		$1 ~ /^[0-9]+$/ {
			split("cma,cma both,mapped,mapped both,two-copy", ways, ",")
			for (way = 1; way <= 5; way++)
				if ($(2 * way) != "-")
					result(ways[way], "bandwidth", $1, $(2 * way), "GB/s",
					       ",\"read\":" $(2 * way + 1))
		}'
}

is_listening()
{
	grep -q "$(printf ':%04X 00000000:0000 0A' $PORT)" /proc/net/tcp
}

# client_and_server SERVER-PORT-OPTION CLIENT-PORT-OPTION COMMAND...
client_and_server()
{
	local server status=0

	timeout "$JOB_LIMIT_S" taskset -c "${cpus[0]}" "${@:3}" "$1" $PORT >&2 &
	server=$!
	until is_listening || ! kill -0 $server 2>/dev/null; do
		sleep 0.01
	done
	timeout "$JOB_LIMIT_S" taskset -c "${cpus[1]}" "${@:3}" "$2" $PORT 127.0.0.1 || status=$?
	((!status)) || kill $server 2>/dev/null || true
	wait $server || status=$?
	return $status
}

# run_perftest latency|rate. Its latency is the median of half a round trip, in microseconds. Its
# rate is that of a stream with no acknowledgement, and the better of the averages that it prints.
run_perftest()
{
	local options=(-t tag_lat -n 50000)

	[[ $1 == latency ]] || options=(-t tag_bw -n 500000)
	client_and_server -p -p "${peer_bin}ucx_perftest" -s 8 -v -f "${options[@]}" |
		awk -F, -v test="$1" '$1 ~ /^[0-9]+$/ {
			printf "{\"test\":\"%s\",\"size\":8,\"median\":%s,\"unit\":\"%s\"}\n", test,
				test == "latency" ? $2 * 1000 : ($7 > $8 ? $7 : $8) / 1e6,
				test == "latency" ? "ns" : "Mmsg/s"
		}'
}

# pingpong_us PROVIDER BYTES TRIPS: how long they took. It prints the mean of half a round trip.
pingpong_us()
{
	client_and_server -B -P fi_pingpong -p "$1" -d lo -e rdm -S "$2" -I "$3" |
		awk -v trips="$3" '$1 ~ /^[0-9]/ { print $7 * 2 * trips }'
}

# run_pingpong latency|bandwidth PROVIDER. Its time includes connecting, so that of a run of one
# trip is taken off.
run_pingpong()
{
	local size=8 trips=20000 all first

	[[ $1 == latency ]] || size=1048576 trips=1000
	[[ ! $quick ]] || ((trips /= 10))
	first=$(pingpong_us "$2" $size 1) && all=$(pingpong_us "$2" $size $((trips + 1))) || return
	jq -cn --arg test "$1" "(($all - $first) * 1000 / 2 / $trips) as \$ns |
		if \$test == \"latency\" then {mean: \$ns, unit: \"ns\"}
		else {mean: ($size / \$ns), unit: \"GB/s\"} end |
		{\$test, size: $size, median: .mean} + ."
}
