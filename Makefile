# SPDX-License-Identifier: BSD-2-Clause
# Everything is built under $(BUILD). "make help" lists the targets; tools/make/ has the rules.

BUILD ?= build
PREFIX ?= /usr/local

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean help FORCE

all:

include tools/make/compile.mk
include tools/make/library.mk
include tools/make/programs.mk
include tools/make/module.mk
include tools/make/selftests.mk
include tools/make/install.mk
include tools/make/lint.mk

clean:
	rm -rf $(BUILD)
