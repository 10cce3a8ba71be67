"""The units, the package's scripts and the operator's pages. ci/package builds the package."""
import ctypes
import os
import re
import shlex
import shutil
import subprocess

import pytest

from harness import peer
from project import BUILD, ROOT, cannot_run

UNITS = "ibwayd.socket ibwayd.service ibway-metrics.timer"
NAME_LISTER = """
#include <ibway/resolver.h>
const char *option(size_t i) { return ibway_option_name(i); }
const char *cause(size_t i) { return ++i < IBWAY_CAUSE_COUNT ? ibway_cause_info(i)->name : 0; }
"""


def test_systemd_accepts_the_units(tmp_path):
    if not shutil.which("systemd-analyze"):
        cannot_run("systemd-analyze is not installed")
    for unit in (*BUILD.glob("hw/*/*.service"), *ROOT.glob("hw/*/*.socket"),
                 *ROOT.glob("hw/*/*.timer")):
        (tmp_path / unit.name).write_text(
            re.sub(r"(?m)^(Exec\w+=)\S*/(?=ibway)", rf"\1{BUILD}/hw/", unit.read_text()))
    result = subprocess.run(["systemd-analyze", "verify", "--man=no", *tmp_path.iterdir()],
                            capture_output=True, text=True)
    assert result.returncode == 0 and "ibway" not in result.stderr, result.stderr


@pytest.mark.parametrize("kind, folder", [("service", BUILD), ("socket", ROOT)])
def test_units_start_at_the_point_of_a_boot_where_ibacms_do(kind, folder):
    def order(unit):
        lines = re.findall(r"(?m)^(After|Before|Wants|WantedBy)=(.*)", unit.read_text())
        return {(key, name) for key, names in lines for name in names.split()
                if "ibacm" not in name}
    theirs = order(peer(f"**/systemd/system/ibacm.{kind}"))
    assert theirs and theirs <= order(folder / "hw" / "systemd" / f"ibwayd.{kind}")


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    """Lists what the engine knows, linked by the flags in its pkg-config file."""
    library = tmp_path_factory.mktemp("library") / "lister.so"
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", f"--define-variable=includedir={ROOT}/include",
         f"--define-variable=libdir={BUILD}/engine", "ibway"], text=True,
        env={**os.environ, "PKG_CONFIG_PATH": str(BUILD / "meson-private")})
    subprocess.run(["cc", "-shared", "-fPIC", "-Wl,--no-undefined", "-x", "c", "-", "-o", library,
                    *shlex.split(flags)], input=NAME_LISTER, text=True, check=True)

    def listed(kind):
        function, found = getattr(ctypes.CDLL(library), kind), []
        function.restype = ctypes.c_char_p
        while name := function(ctypes.c_size_t(len(found))):
            found.append(name.decode())
        return sorted(found)
    return listed


@pytest.mark.parametrize("kind, page, pattern", [
    ("option", "options.md", r"^\| `(\w+)`"),
    ("option", "man/ibacm_opts.cfg.5.scd", r"^\*(\w+)\*(?: |$)"),
    ("cause", "troubleshooting.md", r"^\| \w+ \| `([\w-]+)`")])
def test_every_option_and_cause_is_documented(names, kind, page, pattern):
    assert sorted(re.findall(pattern, (ROOT / "docs" / page).read_text(), re.M)) == names(kind)


@pytest.mark.parametrize("script, arguments, running, expected", [
    ("postinst", ["configure"], False, []),
    ("postinst", ["configure", "0.0.1"], False, []),
    ("postinst", ["configure", "0.0.1"], True, ["try-restart ibwayd.service"]),
    ("prerm", ["upgrade", "0.2.0"], True, []),
    ("prerm", ["remove"], True, [f"stop {UNITS}", f"--quiet disable {UNITS}"])])
def test_package_never_starts_ibwayd_beside_ibacm(tmp_path, script, arguments, running, expected):
    """The script sees only stand-ins for the programs that it calls."""
    stand_in = ('#!/bin/sh\ncase "$*" in\n'
                f"*is-active*) exit {0 if running else 3} ;;\n"
                'daemon-reload | --check-start) ;;\n*) echo "$*" ;;\nesac\n')
    for name in ("systemctl", "deb-systemd-invoke", "ibwayd"):
        (tmp_path / name).write_text(stand_in)
        (tmp_path / name).chmod(0o755)
    text = (ROOT / "debian" / f"ibway.{script}").read_text()
    text = text.replace("/run/systemd/system", str(tmp_path))
    said = subprocess.check_output(["/bin/sh", "-c", text, script, *arguments], text=True,
                                   env={"PATH": str(tmp_path)})
    assert said.splitlines() == expected
