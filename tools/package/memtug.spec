# SPDX-License-Identifier: BSD-2-Clause
# The RPM packages. "make dist" and "make rpm" fill in the version and the date.

# Not every distribution installs the headers that a libfabric provider needs.
%bcond_without provider
%bcond_without pmix
%bcond_without mpi
%bcond_without python

# The static library is made by a partial link, whose symbols are then made local.
%global _lto_cflags %{nil}
# libxpmem lies outside the search path, and must not answer for the real one.
%global __provides_exclude_from ^%{_libdir}/(memtug|libfabric)/
# A plug-in for MPI is loaded only by its own MPI, so none of those is a dependency.
%global __requires_exclude ^lib(mpi|open-)
%global pythondir %(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("platlib").replace("/local/", "/"))')
%global options PREFIX=%{_prefix} BINDIR=%{_bindir} LIBDIR=%{_libdir} MANDIR=%{_mandir} V=1 \\\
	LIBURING=1 LIBFABRIC=1 HWLOC=1 MAN=1 PROVIDER=%{with provider} PMIX=%{with pmix} MPI=%{with mpi} \\\
	DOCDIR=%{_docdir}/memtug PYTHONDIR=%{pythondir}
# These distributions keep each MPI in a folder of its own.
%global find_mpi export PKG_CONFIG_PATH=$PKG_CONFIG_PATH:%{_libdir}/openmpi/lib/pkgconfig:%{_libdir}/mpich/lib/pkgconfig

Name: memtug
Version: @VERSION@
Release: 1%{?dist}
Summary: Single-copy data transfer between processes
License: BSD-2-Clause
Source0: memtug-%{version}.tar.gz
ExclusiveArch: x86_64 aarch64
BuildRequires: chrpath gcc make
# For the man pages: kernel-devel has kernel-doc.
BuildRequires: kernel-devel lowdown perl
BuildRequires: pkgconfig(hwloc) pkgconfig(libfabric) pkgconfig(liburing)
%if %{with pmix}
BuildRequires: pkgconfig(pmix)
%endif
%if %{with mpi}
BuildRequires: mpich-devel openmpi-devel
%endif
%if %{with python}
BuildRequires: python3-Cython python3-devel >= 3.11 python3-setuptools
%endif
Requires: %{name}-libs%{?_isa} = %{version}-%{release}

%description
memtug moves data between the processes of a node with one copy or none. This
package has the memtug command and the manual.

%package libs
Summary: The memtug library

%description libs
Messages, get, put, atomics and collectives, with or without the kernel module.

%package devel
Summary: Development files for memtug
License: BSD-2-Clause AND GPL-2.0-only WITH Linux-syscall-note
Requires: %{name}-libs%{?_isa} = %{version}-%{release}

%description devel
The headers, the static library, files for pkg-config and CMake, and man pages.

%if %{with provider}
%package provider
Summary: The memtug provider for libfabric
Requires: %{name}-libs%{?_isa} = %{version}-%{release}

%description provider
With this plug-in, programs that use libfabric can run on memtug.
%endif

%if %{with mpi}
%package mpi
Summary: The memtug plug-ins for MPI
Requires: %{name}%{?_isa} = %{version}-%{release}

%description mpi
With these, "memtug exec" speeds up unmodified programs on Open MPI and MPICH.
%endif

%if %{with python}
%package -n python3-memtug
Summary: The memtug package for Python
Requires: python3-numpy

%description -n python3-memtug
Messages, get, put and collectives for Python, and a torch.distributed backend.
%endif

%package xpmem
Summary: XPMEM's interface on the memtug module
Requires: %{name}-libs%{?_isa} = %{version}-%{release}

%description xpmem
A stand-in for libxpmem. It lies outside the search path, so it displaces nothing.

%package dkms
Summary: The memtug kernel module, for DKMS
License: GPL-2.0-only
BuildArch: noarch
Requires: dkms gcc make
Requires(preun): dkms

%description dkms
The source of the module that provides /dev/memtug, which DKMS builds for each
kernel, and the files that load it at boot.

%prep
%setup -q

%build
%{?set_build_flags}
%{find_mpi}
%make_build %{options} all %{?with_python:python}

%install
%{?set_build_flags}
%{find_mpi}
%make_install install-dkms %{?with_python:install-python} %{options}
# As programs, libraries get stripped and have their dependencies found.
find %{buildroot}%{_libdir} -type f -name '*.so*' -exec chmod 755 {} + -exec chrpath -d {} +
chrpath -d %{buildroot}%{_bindir}/memtug

%post libs -p /sbin/ldconfig
%postun libs -p /sbin/ldconfig

%posttrans dkms
# In an upgrade this runs after the old package's removal, which may be of the same version.
dkms status -m memtug -v %{version} | grep -q . || dkms add -m memtug -v %{version} || exit
status=0
for headers in /lib/modules/*/build; do
	[ -e "$headers/Makefile" ] || continue
	dkms install -m memtug -v %{version} -k "$(basename "${headers%%/build}")" || status=1
done
exit $status

%preun dkms
if dkms status -m memtug -v %{version} | grep -q .; then
	dkms remove -m memtug -v %{version} --all
fi

%files
%{_docdir}/memtug
%{_bindir}/memtug
%{_datadir}/bash-completion/completions/memtug
%{_mandir}/man[145]/*

%files libs
%license LICENSES/BSD-2-Clause
%{_libdir}/libmemtug.so.*

%files devel
%license LICENSES/GPL-2.0 LICENSES/Linux-syscall-note
%dir %{_includedir}/memtug
%{_includedir}/linux/memtug.h
%{_includedir}/memtug.h
%{_includedir}/memtug/*.h
%dir %{_libdir}/cmake
%{_libdir}/cmake/memtug
%{_libdir}/libmemtug.a
%{_libdir}/libmemtug.so
%{_libdir}/pkgconfig/memtug.pc
%{_mandir}/man3/*

%if %{with provider}
%files provider
%{_libdir}/libfabric
%endif

%if %{with mpi}
%files mpi
%dir %{_libdir}/memtug
%{_libdir}/memtug/libmemtug-*
%{_libdir}/memtug/openmpi
%{_libdir}/memtug/pmpi-*
%endif

%if %{with python}
%files -n python3-memtug
%{pythondir}/memtug*
%endif

%files xpmem
%dir %{_includedir}/memtug
%{_includedir}/memtug/xpmem
%dir %{_libdir}/memtug
%{_libdir}/memtug/libxpmem.*
%{_libdir}/memtug/pkgconfig

%files dkms
%license LICENSES/GPL-2.0 LICENSES/Linux-syscall-note
/usr/lib/modules-load.d/memtug.conf
/usr/lib/udev/rules.d/60-memtug.rules
/usr/src/memtug-%{version}

%changelog
* @DATE@ The memtug contributors - @VERSION@-1
- Release @VERSION@.
