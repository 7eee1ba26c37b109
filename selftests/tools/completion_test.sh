#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Bash completion offers what --help names, and the command takes what completion offers.

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

# offers WORD...: prints what a Tab after the last word would offer.
offers()
{
	# shellcheck disable=SC2016 # the inner shell expands it
	bash -uc '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _memtug
		printf "%s\n" "${COMPREPLY[@]}"' \
		"$built/selftests/tools/completion.bash" "$memtug" "$@" | sort -u | xargs
}

# expect OFFERS WORD...
expect()
{
	local got

	got=$(offers "${@:2}")
	[[ $got == "$1" ]] || fail "after '${*:2}': '$got', not '$1'"
}

test_commands()
{
	expect 'bench doctor exec info run top tune' ''
	expect tune help tu
	expect '--help --version' -
	expect '' nonsense ''
}

test_every_option_that_help_names_and_no_other()
{
	for command in $(offers ''); do
		exits 0 "$memtug" "$command" --help
		expect "$({ echo --help && grep -oE -- '--[a-z][a-z-]+' out; } | sort -u | xargs)" \
			"$command" --
	done
}

# An option needs a value exactly if, after it, completion does not go on to offer options.
test_the_command_agrees_on_which_options_take_a_value()
{
	for command in $(offers ''); do
		for option in $(offers "$command" --); do
			if [[ $(offers "$command" "$option" --) ]]; then
				exits 2 "$memtug" "$command" "$option=1"
			else
				exits 2 "$memtug" "$command" "$option"
				has err "$option needs a value"
			fi
		done
	done
}

test_the_tests_of_bench()
{
	exits 2 "$memtug" bench
	expect "$(sed -n 's/.*name a test: //p' err | tr -s ', ' '\n' | sort | xargs)" bench ''
	expect 'get,rate get,reduce-scatter get,ring' bench --size 8 get,r
	expect 'barrier' bench --conduit provider = tcp bar
	expect '' bench get r
}

test_values()
{
	expect 'auto cma copy device mapped' bench get --path ''
	expect 'cma copy' bench get --path = c
	expect 'malloc shared' bench --memory =
	expect 'auto core none thread' run -n 2 --bind ''
	expect '' run -n ''
	exits 0 "$memtug" run -n 1 --bind none true
}

test_another_program_gets_its_own_words()
{
	mkdir bin
	install /dev/null bin/some-program
	PATH=$PWD/bin:$PATH
	expect some-program run -n 2 --keep-going some-pr
	expect some-program exec -- some-pr
	expect '' run -n 2 some-program --
}

run_tests "$@"
