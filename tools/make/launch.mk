# SPDX-License-Identifier: BSD-2-Clause
# What starting jobs can use, if it is installed. PMIX=0 and HWLOC=0 leave each out.

PMIX ?= $(shell $(PKG_CONFIG) --exists pmix 2>/dev/null && echo 1)
HWLOC ?= $(shell $(PKG_CONFIG) --exists 'hwloc >= 2' 2>/dev/null && echo 1)

# The library loads PMIx on demand, so it needs the headers alone.
ifeq ($(PMIX),1)
cppflags_lib/job/pmix.c := -DHAVE_PMIX \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I pmix))
endif

ifeq ($(HWLOC),1)
cppflags_tools/memtug/run/bind.c := -DHAVE_HWLOC $(shell $(PKG_CONFIG) --cflags hwloc)
tool_libs := $(shell $(PKG_CONFIG) --libs hwloc)
$(tool): private own_libs := $(tool_libs)
endif

$(call objects,lib/job/pmix.c tools/memtug/run/bind.c): $(BUILD)/obj/launch-flags

$(BUILD)/obj/launch-flags: FORCE
	$(call remember,$(cppflags_lib/job/pmix.c) $(cppflags_tools/memtug/run/bind.c))

# What the tests of the tool start.
test_helpers := $(patsubst selftests/programs/%.c,$(BUILD)/selftests/tools/%, \
	$(wildcard selftests/programs/*.c))
selftests: $(if $(filter tools,$(SUITES)),$(test_helpers))

$(test_helpers): $(BUILD)/selftests/tools/%: $(BUILD)/obj/selftests/programs/%.o $(shared_lib)
	$(call step,LD)
	$(Q)$(call link_memtug,../..)
