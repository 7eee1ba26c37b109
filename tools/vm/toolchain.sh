# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What it takes to build a module on Debian 12 for a kernel of Debian 13: that release's compiler,
# and its C library for the compiler and for the kernel's own build tools. All are unpacked in the
# cache, and each program is pointed at the libraries there. The caller uses trixie's lists.

# shellcheck source=tools/vm/apt.sh
. "$(dirname "${BASH_SOURCE[0]}")/apt.sh"

# relocate FOLDER: make the programs below it use Debian 13's libraries.
relocate()
{
	local libraries program

	libraries=$(cached trixie-libraries unpack libc6 libelf1t64 libgmp10 libisl23 libmpc3 \
		libmpfr6 libzstd1 zlib1g)/root/usr/lib/x86_64-linux-gnu
	while read -r program; do
		patchelf --print-interpreter "$program" &>/dev/null || continue
		# One run that changes both leaves some programs unable to start.
		patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" "$program"
		patchelf --force-rpath --set-rpath "$libraries" "$program"
	done < <(find "$1" -type f -perm -u+x)
}

# fill_compiler TARGET VERSION. The assembler is the machine's own.
fill_compiler()
{
	local tools=root/usr/libexec/gcc

	unpack {gcc,cpp}-"$2-${1//_/-}"
	rm -f "$tools"*/"$1/$2/lto1" root/usr/bin/*lto-dump*
	ln -s "$(command -v "$1-as")" "$(echo "$tools"*/"$1/$2")/as"
	relocate root
}

# compiler TARGET VERSION: print the path of that GCC.
compiler()
{
	echo "$(cached "gcc-$2-$1" fill_compiler "$@")/root/usr/bin/$1-gcc-$2"
}
