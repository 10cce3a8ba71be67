# For Rocky, Alma and RHEL 9, and Fedora. `ci/package --rpm` builds it with Debian's rpmbuild, so it
# uses no macros of one distribution. It has not been installed on an RPM distribution.
%global unitdir %{_prefix}/lib/systemd/system
%global units ibwayd.socket ibwayd.service ibway-metrics.timer
# libibway.a is linked with `ld -r`, and must hold real code.
%global _lto_cflags %{nil}

Name:           ibway
Version:        0.2.0
Release:        1%{?dist}
Summary:        InfiniBand path resolution daemon
License:        BSD-2-Clause
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  meson >= 0.61
BuildRequires:  pkgconfig(glib-2.0) >= 2.68
BuildRequires:  pkgconfig(jansson)
BuildRequires:  pkgconfig(libibumad)
BuildRequires:  pkgconfig(libibverbs)
BuildRequires:  pkgconfig(libnl-route-3.0)
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  scdoc
Recommends:     rdma-core

%description
ibwayd turns host names and IP addresses into InfiniBand path records for
librdmacm and the kernel, in place of ibacm. This package is what a compute
node needs. Installing it starts nothing and leaves a running ibacm alone.

%package tools
Summary:        Hardware check and connection test for ibway
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description tools
ibway-check tries ibway on this host's adapters and their subnet administrator.
ibway-ping connects two hosts.

%package sim
Summary:        InfiniBand fabric simulator
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description sim
ibway-sim runs ibway's engine on a model of a fabric, in virtual time or live
under real programs, and replays a daemon's recordings. It needs no adapter.

%package libs
Summary:        RDMA connection manager in user space

%description libs
libibway-connect connects RDMA queue pairs by host name or IP address.

%package devel
Summary:        Headers and libraries of ibway
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description devel
The resolver and the connection manager as a static library of pure state
machines, and the development files of libibway-connect.

%prep
%setup -q

%build
%{?set_build_flags}
meson setup out -Dtests=false --buildtype=plain --prefix=%{_prefix} --bindir=%{_bindir} \
    --sbindir=%{_sbindir} --libdir=%{_lib} --mandir=%{_mandir}
ninja -C out %{?_smp_mflags}

%install
meson install -C out --no-rebuild --destdir %{buildroot}
install -D -m 644 debian/ibway.logrotate %{buildroot}%{_sysconfdir}/logrotate.d/ibway

# The units conflict with ibacm's, so nothing is enabled or started. An upgrade restarts an ibwayd
# that is running, which keeps its clients.
%post
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" -gt 1 ] && systemctl --quiet is-active ibwayd.service; then
        if ibwayd --check-start >/dev/null; then
            systemctl try-restart ibwayd.service || :
        else
            echo "ibwayd was not restarted: mend the above, then 'systemctl restart ibwayd'" >&2
        fi
    fi
fi

%preun
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
    systemctl --quiet disable --now %{units} || :
fi

%postun
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%post libs -p /sbin/ldconfig
%postun libs -p /sbin/ldconfig

%files
%license LICENSE
%doc CHANGELOG.md docs/*.md
%config(noreplace) %{_sysconfdir}/logrotate.d/ibway
%{_bindir}/ibwayctl
%{_sbindir}/ibwayd
%{unitdir}/*
%dir %{_datadir}/ibway
%{_datadir}/ibway/ibway-alerts.yml
%{_mandir}/man1/ibwayctl.1*
%{_mandir}/man5/*
%{_mandir}/man8/ibwayd.8*

%files tools
%{_bindir}/ibway-ping
%{_sbindir}/ibway-check
%{_mandir}/man1/ibway-ping.1*
%{_mandir}/man8/ibway-check.8*

%files sim
%{_bindir}/ibway-sim
%{_libdir}/ibway
%{_datadir}/ibway/scenarios
%{_mandir}/man1/ibway-sim.1*

%files libs
%license LICENSE
%{_libdir}/libibway-connect.so.*

%files devel
%{_includedir}/ibway
%{_libdir}/libibway-connect.so
%{_libdir}/libibway.a
%{_libdir}/pkgconfig/*
%{_mandir}/man3/*
