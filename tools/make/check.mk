# SPDX-License-Identifier: BSD-2-Clause
# The targets that run things. Each first installs what it lacks, and only then builds, in a second
# make that sees the new packages.

# tools/ci/check lists the jobs and their groups.
JOBS = quick

runs := check check-all check-debug check-packages soak demo bench
.PHONY: $(runs) module-tests
$(runs): export MEMTUG_BUILD := $(abspath $(BUILD))

check:
	@tools/ci/check $(JOBS)

check-all:
	@.ci/run

check-debug:
	@tools/ci/check guest-debug

check-packages:
	@tools/ci/check packages

# All that the module's own guest runs, and none of it needs the library. SUITES=module would cut
# down the list of tests under the jobs that share the build folder.
module-tests: $(call suite_programs,module) $(abi32) $(uapi_examples) $(test_dir)/kselftest-list.txt

SOAK_SECONDS = 1200
soak_command = $(abspath $(BUILD))/selftests/soak/soak_test --seconds $(SOAK_SECONDS) \
	--seed $(or $(SEED),random)

soak:
	@tools/ci/deps build guest
	@$(MAKE) -s $(parallel) selftests SUITES=soak
	$(soak_command)
	tools/vm/run --timeout $$(($(SOAK_SECONDS) + 900)) -- $(soak_command)

demo:
	@tools/ci/deps build $(if $(wildcard /dev/memtug),,guest)
	@$(MAKE) -s $(parallel) all
	@tools/demo/run

bench:
	@tools/ci/deps guest bench
	@$(MAKE) -s $(parallel) all
	@tools/bench/run $(BENCH)
