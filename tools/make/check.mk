# SPDX-License-Identifier: BSD-2-Clause
# The targets that run things. Each first installs what it lacks, and only then builds, in a second
# make that sees the new packages.

# Longest first, since they run side by side.
JOBS = lint guest-6.1 guest-6.12 sanitized host runner fuzz threads bench install mpi demo model \
	kernels soak manual abi counter

PACKAGE_JOBS = deb arm64 rpm prefix

.PHONY: check check-debug check-packages soak demo bench
check check-debug check-packages soak demo bench: export MEMTUG_BUILD := $(abspath $(BUILD))

check:
	@tools/ci/deps lint test
	@for kernel in source 6.1 6.12; do tools/vm/kernel $$kernel >/dev/null || exit; done
	@tools/ci/check $(JOBS)

check-debug:
	@tools/ci/deps debug
	@tools/vm/kernel debug >/dev/null
	@tools/ci/check guest-debug

check-packages:
	@tools/ci/deps deb rpm packages
	@for kernel in source 6.1 6.12; do tools/vm/kernel $$kernel >/dev/null || exit; done
	@tools/ci/check $(PACKAGE_JOBS)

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
