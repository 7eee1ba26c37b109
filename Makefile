# SPDX-License-Identifier: BSD-2-Clause
# Everything is built under $(BUILD). "make help" lists the targets; tools/make/ has the rules.

BUILD = build
# One spelling, since it is part of every target's name and of the recorded dependencies.
override BUILD := $(patsubst $(CURDIR)/%,%,$(abspath $(BUILD)))
ifneq ($(wildcard $(BUILD)/tools/make)$(filter $(BUILD:%/=%)/%,$(CURDIR)),)
$(error BUILD must be a folder of its own, since "make clean" removes it)
endif
PREFIX ?= /usr/local

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean help FORCE

all:

include tools/make/compile.mk
include tools/make/library.mk
include tools/make/xpmem.mk
include tools/make/programs.mk
include tools/make/provider.mk
include tools/make/mpi.mk
include tools/make/mpi-tests.mk
include tools/make/python.mk
include tools/make/bench.mk
include tools/make/module.mk
include tools/make/selftests.mk
include tools/make/fuzz.mk
include tools/make/launch.mk
include tools/make/install.mk
include tools/make/man.mk
include tools/make/abi.mk
include tools/make/lint.mk
include tools/make/check.mk

clean:
	rm -rf $(BUILD)

define help_text
make                    the library, the tool and the examples, in $(BUILD)/
make module             $(BUILD)/memtug.ko for the running kernel, or for KDIR=FOLDER
make demo               move and check data between two processes, with and without the module
make bench              memtug beside its peers and the machine's limits; BENCH=--help lists options
make check              the quick check: lint of changes, sanitized host tests, the module's tests
make check-all          that and the other jobs of CI; "make check JOBS=..." picks some
make check-debug        KUnit and the module's tests on a kernel with KASAN, lockdep and kmemleak
make check-packages     the Debian and RPM packages from build to removal; any prefix; arm64
make check-abi          compare the interfaces with the released ones; update-abi records additions
make soak               20 minutes of checked traffic among dying ranks, here and then in a guest
make lint               style and static checks; FILES="..." picks some
make format             apply clang-format; FILES="..." picks some
make mpi                only the plug-ins for MPI, in $(BUILD)/lib/memtug/
make python             the Python package, in $(BUILD)/python/site/; users install it with pip
make selftests          the test programs, in $(BUILD)/selftests/; SUITES="..." picks some
make fuzzers            the libFuzzer targets, in $(BUILD)/fuzz/
make install            the library, headers and tool; honours PREFIX, LIBDIR and DESTDIR
make uninstall          remove those again
make install-python     the Python package, in PYTHONDIR
make install-dkms       the module's source for DKMS, and its udev rule
make deb, make rpm      packages, in $(BUILD)/deb/ and $(BUILD)/rpm/
make dist               $(BUILD)/memtug-VERSION.tar.gz
make man                the man pages, in $(BUILD)/man/
make update-settings    write the tables in Documentation/settings.md anew
make install-selftests  the tests, in PREFIX/libexec/memtug/
make clean              remove $(BUILD)/

Options: BUILD=FOLDER, V=1, WERROR=1, LIBURING=0, LIBFABRIC=0, PMIX=0, HWLOC=0, PROVIDER=0, MPI=0,
         KERNEL_DOC=PROGRAM, SANITIZE=address,undefined, CC, CFLAGS, TEST_CFLAGS, LDFLAGS
endef

help:
	@:$(info $(help_text))
