# SPDX-License-Identifier: BSD-2-Clause
# The Python package for the quick tests and for the Debian and RPM packages, in $(BUILD)/python/site.
# Users install it with pip, which runs lib/python/setup.py and so comes back to library.mk.

PYTHON ?= /usr/bin/python3

PYTHONDIR ?= $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("platlib"))')

setup_py = cd lib/python && MEMTUG_BUILD='$(abspath $(BUILD))' LIBMEMTUG_DIR='$(abspath $(BUILD))/lib' \
	CC='$(CC)' CFLAGS='$(CFLAGS) $(sanitize) $(PYTHON_CFLAGS)' $(PYTHON) -W ignore setup.py --quiet \
	build --build-lib '$(abspath $(BUILD))/python/site'

.PHONY: python install-python
python: $(static_lib) $(BUILD)/lib/pkgconfig/memtug.pc
	$(Q)$(setup_py)

install-python: python
	$(setup_py) install --no-compile --root='$(or $(abspath $(DESTDIR)),/)' --install-lib='$(PYTHONDIR)'
