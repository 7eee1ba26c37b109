# SPDX-License-Identifier: BSD-2-Clause
# Usage: awk -f count.awk [-v brief=1] LOG...
# Counts the logs that tap.sh writes, one a job, lists skips and failures (unless brief), and ends
# with "N passed, N failed, N skipped". Only what proves that it ran to its end can pass:
#  - a program must print one plan, keep to it, and exit with a status that agrees;
#  - a log must end with "#= 0", its job's status, and hold at least one program;
#  - given both stock kernels' logs, a module test must pass or fail in some guest. Until the debug
#    kernel's log is given too, a test whose reason says "debug kernel" is excused.

function fail(what, detail)
{
	failures[++failed] = job ": " what detail
}

# What the test printed, which says why it failed; of a long text, the start and the end.
function context(    i, text)
{
	for (i = 1; i <= lines; i++)
		if (i <= 20 || i > lines - 15)
			text = text "\n    " line[i]
		else if (i == 21)
			text = text "\n    [more in the log]"
	return text
}

function skip(test, why)
{
	skip_test[++skipped] = test
	skip_job[skipped] = job
	skip_program[skipped] = program
	skip_reason[skipped] = why == "" ? "no reason given" : why
	if (test ~ /^module\//)
		excuse[test] = excuse[test] " " why
}

function result(    test, directive)
{
	results++
	test = $0
	sub(/^(not )?ok *[0-9]* *(- )?/, "", test)
	if (match(test, / *# */)) {
		directive = substr(test, RSTART + RLENGTH)
		test = substr(test, 1, RSTART - 1)
	}
	test = test == program ? test : program " " test
	if ($1 == "not" || toupper(directive) ~ /^XPASS/) {
		fail(test, context())
		program_failed = ran[test] = 1
	} else if (toupper(directive) ~ /^(SKIP|XFAIL)/) {
		sub(/^[A-Za-z]* */, "", directive)
		skip(test, directive)
	} else {
		passed++
		ran[test] = 1
	}
	lines = 0
}

function end_program(status)
{
	if (status == "")
		fail(program ": never finished", context())
	else if (plans != 1 || planned != results)
		fail(program ": " results " results for " (plans == 1 ? "a plan of " planned : \
		     plans " plans") ", status " status, context())
	else if (!program_failed && status != 0 && !(status == 4 && skipped > skipped_before))
		fail(program ": status " status, context())
	else if (!results && skipped == skipped_before)
		fail(program ": has no tests", context())
	program = ""
	lines = 0
}

function read_line()
{
	if (/^#> /) {
		if (program != "")
			end_program("")
		program = substr($0, 4)
		programs++
		plans = results = program_failed = lines = 0
		skipped_before = skipped
	} else if (/^#= [0-9]+$/) {
		job_status = $2
	} else if (program != "" && /^#< [0-9]+$/) {
		end_program($2)
	} else if (program != "" && /^(not )?ok( |$)/) {
		result()
	} else if (program != "" && /^1\.\.[0-9]+/) {
		plans++
		planned = substr($1, 4) + 0
		if (!planned && sub(/^[^#]*# *SKIP */, ""))
			skip(program, $0)
	} else if (program != "" && /^Bail out!/) {
		fail(program ": " $0, context())
		program_failed = 1
	} else if (NF) {
		line[++lines] = $0
	}
}

function read_log(file)
{
	job = file
	gsub(/^.*\/|\.log$/, "", job)
	jobs[job] = 1
	job_status = "none"
	programs = lines = 0
	while ((getline <file) > 0)
		read_line()
	close(file)
	if (program != "")
		end_program("")
	if (job_status != 0 || !programs)
		fail("the job " (programs ? "ended" : "ran nothing") ", status " job_status, context())
}

function find_unrun_tests(    test)
{
	job = "guests"
	for (test in excuse)
		if (!(test in ran) && ("guest-debug" in jobs || excuse[test] !~ /debug kernel/))
			fail(test ": ran in no guest:" excuse[test])
}

# Prints a line for each job and reason. Tests that ran nowhere get lines of their own, which give
# their name, or their suite if they are several.
function list_skips(    i, suite, key, keys, order, count, first)
{
	for (i = 1; i <= skipped; i++) {
		suite = skip_program[i]
		sub(/\/.*/, "", suite)
		if (skip_test[i] in ran)
			key = "in " skip_job[i] ", but run by another job: " skip_reason[i]
		else
			key = "of " suite ": " skip_reason[i] " [" skip_job[i] "]"
		if (!count[key]++)
			first[order[++keys] = key] = i
	}
	for (i = 1; i <= keys; i++) {
		key = order[i]
		if (count[key] == 1 && key ~ /^of /)
			print "SKIP " skip_test[first[key]] substr(key, index(key, ": "))
		else
			print "SKIP " count[key] " " key
	}
}

BEGIN {
	for (i = 1; i < ARGC; i++)
		read_log(ARGV[i])
	if ("module-6.1" in jobs && "module-6.12" in jobs)
		find_unrun_tests()
	if (!brief)
		list_skips()
	for (i = 1; i <= failed && !brief; i++)
		print "FAIL " failures[i]
	printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
	exit failed || !passed
}
