# SPDX-License-Identifier: BSD-2-Clause
# The libFuzzer targets, on a build of their own of the library's lower layers.

FUZZ_CC ?= clang
FUZZ_CFLAGS ?= -O0 -gline-tables-only

fuzz_sources := $(wildcard selftests/fuzz/*.c)
fuzzers := $(patsubst selftests/%.c,$(BUILD)/%,$(filter %_fuzz.c,$(fuzz_sources)))
fuzzed := $(filter-out lib/coll/% lib/group/% lib/net/ofi/%,$(lib_objects:$(BUILD)/obj/%.o=%.c))
fuzz_objects = $(patsubst %.c,$(BUILD)/obj-fuzz/%.o,$1)
fuzz_cc = $(FUZZ_CC) $(FUZZ_CFLAGS) -fsanitize=address,undefined -fno-sanitize-recover=all -pthread

# What selftests/fuzz/{sandbox,fabric}.c stand in for.
fuzz_wrapped := random_fill socket_connect segment_open_via_proc device_open process_vm_readv \
	process_vm_writev word_update net_async_start
$(BUILD)/fuzz/bootstrap_fuzz: fuzz_wrapped += ppoll
fuzz_defines := -DHAVE_LIBFABRIC -Dclock_gettime=sandbox_clock -Dnanosleep=sandbox_sleep

$(foreach f,$(fuzz_sources),$(eval cppflags_$f := -Ilib -Iuapi -Iselftests/unit -DHAVE_LIBFABRIC))

.PHONY: fuzzers
fuzzers: $(fuzzers)

$(BUILD)/obj-fuzz/flags: FORCE
	$(call remember,$(fuzz_cc) $(fuzz_defines) $(uring_libs))

$(BUILD)/obj-fuzz/%.o: %.c $(BUILD)/obj-fuzz/flags
	$(call step,CC)
	$(Q)$(fuzz_cc) -fsanitize-coverage=inline-8bit-counters,pc-table $(call cppflags,$<) \
		$(fuzz_defines) -MMD -MP -c $< -o $@

$(BUILD)/obj-fuzz/fuzzed.a: $(call fuzz_objects,$(fuzzed) $(filter-out %_fuzz.c,$(fuzz_sources))) \
		$(BUILD)/obj/lib/list
	$(Q)rm -f $@ && $(AR) rcsT $@ $(filter %.o,$^)

$(fuzzers): $(BUILD)/%: $(BUILD)/obj-fuzz/selftests/%.o $(BUILD)/obj-fuzz/fuzzed.a
	$(call step,LD)
	$(Q)$(fuzz_cc) -fsanitize=fuzzer -o $@ $^ $(fuzz_wrapped:%=-Wl,--wrap=%) $(uring_libs)
