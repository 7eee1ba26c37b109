# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Completion for memtug. Commands, options and tests are read from the --help of the memtug that is
# being completed. The bash-completion package is needed only to complete another program's words.

# _memtug_offer WORDS [PREFIX]
_memtug_offer()
{
	mapfile -t COMPREPLY < <(compgen -P "${2-}" -W "$1" -- "${current#"${2-}"}")
}

# _memtug_names HELP: the first word of each row that is no option.
_memtug_names()
{
	sed -n 's/^  \([a-z][a-z-]*\)  .*/\1/p' <<<"$1"
}

_memtug_options()
{
	sed -n 's/^  \(-[a-z], \)\{0,1\}\(--[a-z-]*\).*/\2/p' <<<"$1"
}

# _memtug_takes_value HELP WORD: such an option is followed by a name in capitals.
_memtug_takes_value()
{
	local row=$'\n'"  (-[a-z], )?$2(, --[a-z-]+)? [A-Z]"

	[[ $2 =~ ^-[a-z-]+$ && $1 =~ $row ]]
}

_memtug_value()
{
	case $1 in
	--bind) _memtug_offer 'auto core thread none' ;;
	--memory) _memtug_offer 'malloc shared' ;;
	--path) _memtug_offer 'auto mapped device cma copy' ;;
	--pid) _memtug_offer "$(compgen -G '/proc/[0-9]*' | cut -d / -f 3)" ;;
	--output) compopt -o default 2>/dev/null ;;
	esac
}

# _memtug_program INDEX: the words from there on are another program's.
_memtug_program()
{
	if declare -F _command_offset >/dev/null; then
		_command_offset "$1"
		return
	fi
	compopt -o default 2>/dev/null
	(($1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$current")
}

_memtug()
{
	local program=${COMP_WORDS[0]/#\~\//$HOME/} command=${COMP_WORDS[1]-}
	local current=${COMP_WORDS[COMP_CWORD]} help word option='' operands=0 i

	COMPREPLY=()
	help=$("$program" --help 2>/dev/null) || return 0
	if ((COMP_CWORD == 1)) || [[ $COMP_CWORD == 2 && $command == help ]]; then
		word=$(_memtug_names "$help")
		[[ $current != -* ]] || word='--help --version'
		_memtug_offer "$word"
		return 0
	fi
	[[ $command != help ]] && help=$("$program" "$command" --help 2>/dev/null) || return 0

	# Readline makes three words of --option=value, and of each attribute of a conduit.
	for ((i = 2; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		if [[ $word == = ]]; then
			option=${COMP_WORDS[i - 1]}
		elif [[ $option ]]; then
			option=
		elif [[ $word == -- && $command =~ ^(run|exec|doctor)$ ]]; then
			_memtug_program $((i + 1))
			return 0
		elif _memtug_takes_value "$help" "$word"; then
			option=$word
		elif [[ $word != -* && $command =~ ^(run|exec)$ ]]; then
			_memtug_program "$i"
			return 0
		elif [[ $word != -* ]]; then
			operands=1
		fi
	done

	if [[ $option || $current == = ]]; then
		current=${current#=}
		_memtug_value "$option"
	elif [[ $current != -* && $command =~ ^(run|exec)$ ]]; then
		_memtug_program "$COMP_CWORD"
	elif [[ $current != -* && $command == bench ]] && ((!operands)); then
		_memtug_offer "$(_memtug_names "$help")" "${current%"${current##*,}"}"
	else
		_memtug_offer "$(_memtug_options "$help") --help"
	fi
	return 0
}

complete -F _memtug memtug
