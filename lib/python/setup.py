# SPDX-License-Identifier: BSD-2-Clause
"""Builds libmemtug with the project's own make rules, and links it into the extension module.

Everything is built under the project's build folder, or under the one that MEMTUG_BUILD names.
LIBMEMTUG_DIR names a lib/ folder that make has filled already.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import Cython
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

TOP = Path(__file__).resolve().parents[2]
BUILD = TOP / os.environ.get("MEMTUG_BUILD", "build")
WORK = BUILD / "python" / f"{sys.implementation.cache_tag}-cython-{Cython.__version__}"


def version() -> str:
    header = (TOP / "lib/include/memtug/base.h").read_text()
    return ".".join(re.findall(r"#define MEMTUG_VERSION_\w+ (\d+)", header))


def build_library() -> Path:
    """Returns the folder that holds it."""
    if built := os.environ.get("LIBMEMTUG_DIR"):
        return Path(built)
    # Make takes no spaces in a name, and a relative one leaves out those above the tree.
    build = BUILD.relative_to(TOP) if BUILD.is_relative_to(TOP) else BUILD
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    targets = [f"{build}/lib/libmemtug.a", f"{build}/lib/pkgconfig/memtug.pc"]
    subprocess.run(["make", "-s", jobs, f"BUILD={build}", *targets], cwd=TOP, check=True)
    return BUILD / "lib"


class BuildWithLibrary(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        folder = build_library()
        package = (folder / "pkgconfig/memtug.pc").read_text()
        archive = str(folder / "libmemtug.a")
        extension.extra_objects = [archive]
        extension.depends = [*extension.depends, archive]
        # The library's symbols stay local, since the process may also load another libmemtug.
        extension.extra_link_args = ["-Wl,--exclude-libs,ALL"]
        extension.extra_link_args += re.findall(r"Libs.private:(.*)", package)[0].split()
        super().build_extension(extension)


WORK.mkdir(parents=True, exist_ok=True)
core = Extension("memtug._core", ["memtug/_core.pyx"], include_dirs=[str(TOP / "lib/include")])
setup(
    version=version(),
    ext_modules=cythonize([core], build_dir=str(WORK), quiet=True),
    cmdclass={"build_ext": BuildWithLibrary},
    options={"build": {"build_base": str(WORK)}, "egg_info": {"egg_base": str(WORK)}},
)
