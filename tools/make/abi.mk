# SPDX-License-Identifier: BSD-2-Clause
# The record of the released interfaces. Documentation/compatibility.md says how each may change.

.PHONY: check-abi update-abi

check-abi: all
	@tools/abi/describe $(BUILD) $(BUILD)/abi
	@tools/abi/compare tools/abi/record $(BUILD)/abi

update-abi: check-abi
	@cp $(BUILD)/abi/* tools/abi/record
