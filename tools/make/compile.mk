# SPDX-License-Identifier: BSD-2-Clause
# How user-space C is compiled. CFLAGS, CPPFLAGS and LDFLAGS are the user's to set.

CFLAGS ?= -O2 -g
OBJCOPY ?= objcopy
PKG_CONFIG ?= pkg-config
LIBURING ?= $(shell $(PKG_CONFIG) --exists liburing 2>/dev/null && echo 1)

ifeq ($(LIBURING),1)
uring_cflags := -DHAVE_LIBURING $(shell $(PKG_CONFIG) --cflags liburing)
uring_libs := $(shell $(PKG_CONFIG) --libs liburing)
endif

# The library loads libfabric on demand, so it needs the headers alone.
LIBFABRIC ?= $(shell $(PKG_CONFIG) --exists 'libfabric >= 1.9' 2>/dev/null && echo 1)

ifeq ($(LIBFABRIC),1)
ofi_cflags := -DHAVE_LIBFABRIC $(shell $(PKG_CONFIG) --cflags-only-I libfabric)
else
needs_fabric := $(wildcard lib/net/ofi/*.c) selftests/unit/ofi_test.c
endif

warnings := -Wall -Wextra -Wno-unused-parameter -Wshadow -Wundef -Wvla -Wformat=2 \
	-Wstrict-prototypes -Wmissing-prototypes -Wold-style-definition -Wwrite-strings \
	$(if $(filter 1,$(WERROR)),-Werror)
# The harness's fixture macros define global functions with no prototype.
file_warnings = $(warnings) $(if $(filter %_test.c,$1),-Wno-missing-prototypes)
sanitize := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
# ThreadSanitizer ignores fences, and GCC says so. Ours order memory that other processes use.
sanitize += $(if $(findstring thread,$(SANITIZE)),-Wno-tsan)

# For the libraries. Skylake and its kin do not cache decoded jumps that cross 32 bytes.
accepted = $(shell $(CC) $1 -c -x c /dev/null -o /dev/null 2>/dev/null && echo $1)
jump_padding := -Wa,-mbranches-within-32B-boundaries
library_cflags := -fPIC -fvisibility=hidden -fno-plt $(call accepted,$(jump_padding))

# The preprocessor flags of a source file. Its include path holds only what it may use.
uapi_users := lib/% selftests/module/% selftests/unit/% tools/examples/% tools/bench/%
cppflags = -std=gnu11 -D_GNU_SOURCE $(uring_cflags) $(ofi_cflags) $(cppflags_$1) \
	$(if $(filter selftests/module/% selftests/frozen/%,$1),,-Ilib/include) \
	$(if $(filter $(uapi_users),$1),-Iuapi) \
	$(if $(filter lib/% selftests/unit/%,$1),-Ilib) \
	$(if $(filter tools/memtug/% tools/bench/peers/%,$1),-Itools/memtug -Ilib) \
	$(if $(filter selftests/%,$1),-isystem $(harness))

# TEST_CFLAGS can spare the optimiser the harness's macros. Unit tests hold the library's inline
# code, and the module's run in the slowest guest.
test_cflags = $(if $(filter %_test.c,$(filter-out selftests/unit/% selftests/module/%,$1)),$(TEST_CFLAGS))

compile = $(CC) $(call cppflags,$<) $(CPPFLAGS) $(call file_warnings,$<) $(sanitize) -pthread \
	$(own_cflags) $(CFLAGS) $(call test_cflags,$<) -MMD -MP -c $< -o $@
link = $(CC) $(sanitize) -pthread $(CFLAGS) $(LDFLAGS) -Wl,--as-needed -o $@ $(filter %.o,$^)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$1)

# A recipe's first line: makes the target's folder and, unless V=1 or -s, names the step.
Q := $(if $(filter 1,$(V)),,@)
silent := $(findstring s,$(firstword -$(MAKEFLAGS)))
step = @mkdir -p $(@D) $(if $(Q),$(if $(silent),,&& printf '  %-7s %s\n' $1 $@))

# A recipe that touches its target only when the text changes.
remember = @mkdir -p $(@D) && echo '$(subst ','\'',$1)' >$@.$$$$ && \
	if cmp -s $@.$$$$ $@; then rm $@.$$$$; else mv $@.$$$$ $@; fi

$(BUILD)/obj/flags: FORCE
	$(call remember,$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $(warnings) $(sanitize) $(uring_libs) \
		$(ofi_cflags) $(library_cflags))

$(BUILD)/obj/%.o: %.c $(BUILD)/obj/flags
	$(call step,CC)
	$(Q)$(compile)

-include $(wildcard $(BUILD)/obj*/*/*/*.d $(BUILD)/obj*/*/*/*/*.d $(BUILD)/obj/*/*/*/*/*.d)
