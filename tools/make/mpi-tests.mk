# SPDX-License-Identifier: BSD-2-Clause
# The programs of the MPI suite. They know nothing of memtug, and are built for each MPI.

mpi_test_dir := $(BUILD)/selftests/mpi
mpi_check_sources := $(wildcard selftests/mpi/*.c)
mpi_checks_openmpi := $(mpi_test_dir)/checks
mpi_checks_mpich := $(mpi_test_dir)/checks-mpich
mpi_test_programs := $(foreach abi,$(mpi_abis),$(mpi_checks_$(abi)))

$(foreach f,$(mpi_check_sources),$(eval cppflags_$f = $$(mpi_cflags_$$(mpi_abi))))

define mpi_check_rules
$(mpi_checks_$1): $(call mpi_objects,$1,$(mpi_check_sources))
	$$(call step,LD)
	$$(Q)$$(link) $$(mpi_libs_$1) -lm
endef

$(foreach abi,$(mpi_abis),$(eval $(call mpi_check_rules,$(abi))))

$(addprefix $(BUILD)/,$(wildcard selftests/mpi/*_test.sh)): $(mpi_test_programs) \
	$(addprefix $(BUILD)/selftests/,mpi/common.sh tools/common.sh harness.sh)
