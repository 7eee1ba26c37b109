# SPDX-License-Identifier: BSD-2-Clause
# Lint. A stamp records each clean file, so a second run checks only what changed.

lint_dir := $(BUILD)/lint
lint_rules := $(wildcard .clang-* selftests/.clang-* tools/lint/*)
FILES := $(if $(filter lint% format,$(MAKECMDGOALS)),$(shell tools/lint/files all $(BUILD)))
lint_module := $(if $(filter kmod/% uapi/%,$(FILES)),$(if $(wildcard kmod/Kbuild),6.1 6.12))
parallel = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: lint lint-files format

lint:
	@tools/ci/deps lint
	@$(MAKE) -k $(parallel) -Otarget lint-files

lint-files: $(lint_module:%=$(lint_dir)/sparse-%) $(FILES:%=$(lint_dir)/%.ok)
	@:

$(lint_dir)/%.ok: % $(lint_rules) | $(linux)
	$(call step,LINT)
	$(Q)tools/lint/file $(linux) $< $(call cppflags,$<) $(call file_warnings,$<) -Werror
	$(if $(filter %.c,$(filter-out kmod/%,$<)),@$(CC) $(call cppflags,$<) -MM -MP -MT $@ $< >$@.d)
	@touch $@

$(lint_dir)/sparse-%: $(wildcard kmod kmod/* kmod/*/* uapi/linux/*) tools/lint/module \
		Documentation/module-design.md
	$(call step,SPARSE)
	$(Q)tools/lint/module $* $@.build
	@touch $@

format:
	clang-format -i $(filter %.c %.h,$(FILES))

-include $(wildcard $(FILES:%=$(lint_dir)/%.ok.d))
