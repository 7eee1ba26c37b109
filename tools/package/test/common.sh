# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash disable=SC2154 # tap.sh sets $top and $build.
# What the tests of installing know of the source tree.

project_version()
{
	sed -n 's/^#define MEMTUG_VERSION_[A-Z]* //p' lib/include/memtug/base.h | paste -sd .
}

# copy_tree FOLDER: the source alone, as a fresh clone would have it.
copy_tree()
{
	mkdir "$1"
	tar -c --exclude=./.git --exclude=./build --exclude="./${build#"$top"/}" . | tar -x -C "$1"
}
