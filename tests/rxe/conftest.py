"""Two linked guests, booted once for the whole suite."""
import shutil
import socket
import subprocess

import pytest

from project import ROOT, cannot_run
from rxe.guests import QEMU, Guest


@pytest.fixture(scope="session")
def guests(tmp_path_factory):
    """Tests leave rxe0 and eth0 as they found them. Any test may load or unload the kernel's CM."""
    if not shutil.which(QEMU):
        cannot_run(f"{QEMU} is not installed")
    built = subprocess.run([ROOT / "ci" / "build-guest"], capture_output=True, text=True)
    if built.returncode:
        cannot_run(f"the guest cannot be built: {built.stderr}")

    folder = tmp_path_factory.mktemp("guests")
    pair = []
    try:
        for number, end in enumerate(socket.socketpair(), 1):
            with end:
                pair.append(Guest(number, folder, end))
        for job in [guest.set_up() for guest in pair]:
            job.wait()
        yield pair
    finally:
        for guest in pair:
            guest.close()
