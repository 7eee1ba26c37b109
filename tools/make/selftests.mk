# SPDX-License-Identifier: BSD-2-Clause
# The selftests, laid out under $(BUILD)/selftests as the kernel's run_kselftest.sh expects.
# The harness comes from Debian's Linux 6.12 source, or from the tree that LINUX_SOURCE names.

linux := $(BUILD)/linux
harness := $(linux)/tools/testing/selftests
test_dir := $(BUILD)/selftests

# Given a suite: its test programs, its scripts, and the sources that its programs share.
# A suite may sort its tests into folders. The programs lie side by side even so.
suite_sources = $(filter-out $(needs_fabric),$(wildcard selftests/$1/*_test.c selftests/$1/*/*_test.c))
suite_programs = $(addprefix $(test_dir)/$1/,$(basename $(notdir $(call suite_sources,$1))))
suite_scripts = $(addprefix $(BUILD)/,$(wildcard selftests/$1/*_test.sh))
suite_support = $(filter-out %_test.c,$(wildcard selftests/$1/*.c))

SUITES = module compat lib conduit soak frozen unit tools $(if $(provider),provider) \
	$(if $(mpi_abis),mpi)
abi32 := $(if $(and $(filter module,$(SUITES)),$(wildcard selftests/module/abi_test.c), \
	$(filter 1,$(ABI32))),$(test_dir)/module/abi32_test)
tests := $(foreach s,$(SUITES),$(call suite_programs,$s) $(call suite_scripts,$s)) $(abi32)
test_scripts := $(addprefix $(BUILD)/,selftests/harness.sh $(wildcard $(SUITES:%=selftests/%/*.sh)))
test_runner := $(addprefix $(test_dir)/,run_kselftest.sh kselftest-list.txt $(SUITES:=/settings))

.PHONY: selftests
selftests: $(tests) $(test_scripts) $(test_runner) $(uapi_examples) \
	$(if $(filter-out module,$(SUITES)),all)

$(linux): $(if $(LINUX_SOURCE)$(if $(wildcard $(harness)/*.h),,missing),FORCE)
	@mkdir -p $(@D)
	@source=$(or $(abspath $(LINUX_SOURCE)),$$(tools/vm/kernel source)) && ln -sfn "$$source" $@

$(call objects,$(wildcard selftests/*/*.c selftests/*/*/*.c)): | $(linux)

# The compat suite is a client of XPMEM and KNEM, on the module suite's fixture.
compat_sources := $(wildcard selftests/compat/*.c)
compat_headers := $(BUILD)/obj/compat-headers
link_xpmem = -L$(xpmem_dir) -lxpmem -Wl,-rpath,'$$ORIGIN/../../lib/memtug'
$(foreach f,$(compat_sources), \
	$(eval cppflags_$f := -Iuapi -Iselftests/module -I$(compat_headers)))
$(call objects,$(compat_sources)) $(compat_sources:%=$(BUILD)/lint/%.ok): $(compat_headers)/origin.h

$(compat_headers)/origin.h: FORCE
	@tools/ci/headers $(@D)

cppflags_selftests/unit/bare/main.c := -Iselftests/unit

# These suites use the lib suite's support code. The frozen one has its uapi from the module suite.
$(foreach f,$(wildcard selftests/lib/*/*.c selftests/conduit/*.c selftests/soak/*.c), \
	$(eval cppflags_$f := -Iselftests/lib))
$(foreach f,$(wildcard selftests/frozen/*.c),$(eval cppflags_$f := -Iselftests/lib -Iselftests))
$(test_dir)/frozen/settings_test: $(test_dir)/frozen/release1.conf

$(test_dir)/%.conf: selftests/%.conf
	$(Q)install -D -m 644 $< $@

define suite_rules
$(foreach f,$(call suite_sources,$1),$(eval $(test_dir)/$1/$(basename $(notdir $f)): $(call objects,$f)))
$(call suite_programs,$1): $(call objects,$(call suite_support,$1)) $2
	$$(call step,LD)
	$$(Q)$3
endef

$(eval $(call suite_rules,module,,$$(link) $$(uring_libs)))
$(eval $(call suite_rules,compat,$(call objects,$(call suite_support,module)) $(xpmem_lib), \
	$$(call link_memtug,../..) $$(link_xpmem)))
$(eval $(call suite_rules,unit,$(lib_objects),$$(link) $$(uring_libs)))
$(eval $(call suite_rules,lib,$(shared_lib),$$(call link_memtug,../..)))
$(eval $(call suite_rules,conduit,$(call objects,$(call suite_support,lib)) $(shared_lib), \
	$$(call link_memtug,../..)))
$(eval $(call suite_rules,soak,$(call objects,$(call suite_support,lib)) $(shared_lib), \
	$$(call link_memtug,../..)))
$(eval $(call suite_rules,frozen,$(call objects,selftests/lib/check.c) $(shared_lib), \
	$$(call link_memtug,../..)))
$(eval $(call suite_rules,tools,$(shared_lib),$$(call link_memtug,../..)))
$(eval $(call suite_rules,provider,$(call objects,selftests/lib/check.c) $(shared_lib) $(provider),\
	$$(call link_memtug,../..) $$(fabric_libs)))

# The tests of failing allocations hold the library themselves, so that --wrap reaches its calls.
alloc_tests := $(test_dir)/lib/alloc_test $(test_dir)/lib/alloc_group_test
alloc_wraps = $(shell sed -n 's/^WRAP.\([a-z_]*\),.*/-Wl,--wrap=\1/p' selftests/lib/api/fault_inject.c)
$(alloc_tests): $(call objects,$(wildcard selftests/lib/api/fault_*.c)) $(BUILD)/obj/memtug.o
$(alloc_tests): private override LDFLAGS += $(alloc_wraps)
$(BUILD)/obj/memtug.o: $(static_lib) ;

# x86's asm/ headers serve both word sizes, but Debian keeps them in the 64-bit folder.
$(BUILD)/obj32/%.o: private own_cflags := -m32 -idirafter /usr/include/x86_64-linux-gnu
$(BUILD)/obj32/%.o: %.c $(BUILD)/obj/flags | $(linux)
	$(call step,CC)
	$(Q)$(compile)

$(test_dir)/module/abi32_test: \
	$(patsubst %.c,$(BUILD)/obj32/%.o,selftests/module/abi_test.c $(call suite_support,module))
	$(call step,LD)
	$(Q)$(link) -m32

$(BUILD)/selftests/%.sh: selftests/%.sh
	$(Q)install -D -m $(if $(filter %_test.sh,$@),755,644) $< $@

selftests: $(if $(filter tools,$(SUITES)),$(test_dir)/tools/completion.bash)

$(test_dir)/tools/completion.bash: tools/memtug/completion.bash
	$(Q)install -D -m 644 $< $@

$(test_dir)/%/settings: selftests/settings
	$(Q)install -D -m 644 $< $@

$(test_dir)/run_kselftest.sh: | $(linux)
	$(call step,GEN)
	$(Q)cp -r $(harness)/kselftest $(harness)/run_kselftest.sh $(@D)

$(test_dir)/kselftest-list.txt: FORCE
	@mkdir -p $(@D)
	@printf '%s\n' $(subst /,:,$(sort $(tests:$(test_dir)/%=%))) >$@.$$$$ && \
		if cmp -s $@.$$$$ $@; then rm $@.$$$$; else mv $@.$$$$ $@; fi
