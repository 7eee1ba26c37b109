# SPDX-License-Identifier: GPL-2.0
# The targets that kselftest users know, passed on to the top-level Makefile.

BUILD = build

.PHONY: all run_tests install

all:
	$(MAKE) -C .. selftests

run_tests: all
	cd .. && $(BUILD)/selftests/run_kselftest.sh

install:
	$(MAKE) -C .. install-selftests
