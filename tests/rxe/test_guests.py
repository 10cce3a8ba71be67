"""The guests themselves, so that a fault in them is not taken for one in ibway."""
import socket

import pytest

from rxe.guests import Guest


def test_guests_exchange_datagrams_over_soft_roce(guests):
    first, second = guests
    pingpong = "ibv_ud_pingpong -d rxe0 -g 0 -s 256 -n 10 -e"
    server = first.start(f"exec {pingpong}")
    first.run("until grep -qi ':4853 .* 0A ' /proc/net/tcp /proc/net/tcp6; do sleep 0.1; done")
    assert "10 iters" in second.run(f"{pingpong} {first.ipv4}").output
    assert f"GID {second.gid}" in server.wait().output


def test_the_kernel_cm_can_be_loaded_and_unloaded(guests):
    for loaded in (True, False):
        guests[0].kernel_cm(loaded)
        assert ("rdma_cm" in guests[0].run("ls /dev/infiniband").output) == loaded


def test_guest_that_hangs_is_ended_and_its_console_is_shown(guests, tmp_path):
    near, far = socket.socketpair()
    with near, far:
        guest = Guest(3, tmp_path, near)
        try:
            guest.set_up().wait()
            guest.run("echo last words >/dev/console")
            with pytest.raises(pytest.fail.Exception, match="(?s)no end after 1 s.*last words"):
                guest.run("sleep 1000", timeout=1)
            assert not guest.alive
        finally:
            guest.close()
