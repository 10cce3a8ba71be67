"""The two ways in for a new user: an installed prefix, and ci/demo."""
import os
import pathlib
import re
import shutil
import subprocess
import tempfile

import pytest

from harness import Fabric, peer, require_user_namespaces
from project import BUILD, ROOT, reference

# The server, and so every host, sees an empty folder where the checkout and its builds are.
WITHOUT_CHECKOUT = """#!/bin/sh
[ "$1" = live ] || exec "{sim}" "$@"
exec unshare -Urm sh -c 'mount -t tmpfs none "{root}" && exec "$0" "$@"' "{sim}" "$@"
"""
AS_NOBODY = """#!/bin/sh
cd / && exec setpriv --reuid=65534 --regid=65534 --clear-groups "{sim}" "$@"
"""


@pytest.fixture(scope="module")
def installed():
    """Outside pytest's own folder, which other users cannot enter."""
    with tempfile.TemporaryDirectory(prefix="ibway: a prefix ") as name:
        folder = pathlib.Path(name)
        folder.chmod(0o755)
        subprocess.run(["meson", "install", "--quiet", "--no-rebuild", "-C", BUILD,
                        "--destdir", folder], check=True)
        shutil.copy(peer("usr/bin/ib_acme"), folder)
        yield folder


@pytest.mark.parametrize("wrapping", [WITHOUT_CHECKOUT, AS_NOBODY], ids=["alone", "unprivileged"])
def test_installed_programs_do_the_main_job(installed, wrapping):
    sim, = installed.glob("**/bin/ibway-sim")
    work = pathlib.Path(tempfile.mkdtemp(dir=installed))
    work.chmod(0o777)
    if wrapping == WITHOUT_CHECKOUT or os.geteuid() == 0:
        (work / "sim").write_text(wrapping.format(sim=sim, root=ROOT))
        (work / "sim").chmod(0o755)
    else:
        (work / "sim").symlink_to(sim)

    with Fabric(work, "fabric fat-tree hosts=2", sim=work / "sim") as fabric:
        output = fabric.run("node1", installed / "ib_acme", "-v", "-d", "node2").stdout
        assert f"dlid: {fabric.lid('node2')}\n" in output and "verification: success" in output
        fabric.do("node1 daemon flush")
        assert "mlx5_0" in fabric.run("node1", sim.with_name("ibwayctl"), "status").stdout


def demo(tmp_path, *arguments):
    require_user_namespaces()
    result = subprocess.run([ROOT / "ci" / "demo", *arguments], capture_output=True, text=True,
                            env={**os.environ, "TMPDIR": str(tmp_path)})
    assert [path for path in tmp_path.iterdir() if path.name.startswith("tmp")] == []
    return result


def assert_story(result):
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("SA verification: success") == 4 and "failed" in result.stdout
    lids = re.findall(r"dlid: (\d+)", result.stdout)
    assert lids[0] == lids[1] == lids[2] != lids[3]
    assert "ping data: rdma-ping-2: " in result.stdout


# One test, as the demo builds in a folder that two at once would share.
def test_demo(tmp_path):
    assert_story(demo(tmp_path))

    topology = tmp_path / "my fabric.net"
    topology.write_text('Switch 8 "s"\n[1] "a"[1]\n[2] "b"[1]\n\n'
                        'Hca 1 "a"\n[1] "s"[1]\n\nHca 1 "b"\n[1] "s"[2]\n')
    assert_story(demo(tmp_path, topology))

    topology.write_text('Switch 8 "s"\n[1] "a"[1]\n')
    result = demo(tmp_path, topology)
    assert result.returncode == 2 and f"{topology}:2:" in result.stderr
    assert demo(tmp_path, tmp_path / "absent").returncode == 2

    if (ROOT.parent / "shared" / "data").exists():
        for name in ("dgx-ndr.topo", "manpage-2007-grouped.topo"):
            assert_story(demo(tmp_path, reference(f"topologies/{name}")))
