"""Just past each stated limit there is a quick, clear refusal, and no user can take all there is.

The limits on clients and on one user's requests and connections are in test_daemon_clients.py.
"""
import contextlib
import ipaddress
import json
import os
import resource
import subprocess

import pytest

import acm_client as acm
from daemon_tools import as_user, client_counts, ctl, ctl_json, is_closed, paused
from harness import wait_until
from project import BUILD

MIB = 1 << 20


def capped(mebibytes):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes * MIB, mebibytes * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    return cap


def check(folder, kind):
    """What --check says of `folder/file`, as a file of that kind."""
    named = {"hosts": "addr_preload acm_hosts\naddr_data_file file\n",
             "routes": "route_preload opensm_full_v1\nroute_data_file file\n"}
    (folder / "options").write_text(named.get(kind, ""))
    return subprocess.run(
        [BUILD / "hw" / "ibwayd", "--check", "-O", "file" if kind == "options" else "options",
         "-A", "file" if kind == "addresses" else "/dev/null"],
        cwd=folder, capture_output=True, text=True, timeout=60, preexec_fn=capped(1024))


COMMENT = b"#" * 1023 + b"\n"
FILE_LIMITS = {
    "options size": ("options", lambda: COMMENT * 16384, b"\n", "limit of 16 MiB"),
    "addresses size": ("addresses", lambda: COMMENT * 16384, b"\n", "limit of 16 MiB"),
    "addresses": ("addresses", lambda: b"".join(b"n%d mlx5_0 1 default\n" % n for n in range(4096)),
                  b"last mlx5_0 1 default\n", "4096"),
    "hosts size": ("hosts", lambda: COMMENT * 131072, b"\n", "limit of 128 MiB"),
    "hosts": ("hosts", lambda: b"".join(b"n%d fe80::1\n" % n for n in range(MIB)),
              b"last fe80::1\n", "1048576"),
    **{f"{kind} line": (kind, lambda: b"#" * MIB, b"#", "line")
       for kind in ("options", "addresses", "hosts")},
}


@pytest.mark.parametrize("kind, at_limit, more, words", FILE_LIMITS.values(), ids=FILE_LIMITS)
def test_file_is_taken_at_its_limit_and_refused_just_past_it(tmp_path, kind, at_limit, more, words):
    file = tmp_path / "file"
    file.write_bytes(at_limit())
    result = check(tmp_path, kind)
    assert result.returncode == 0, result.stderr
    with open(file, "ab") as end:
        end.write(more)
    result = check(tmp_path, kind)
    file.unlink()
    assert result.returncode == 2 and words in result.stderr and "file:" in result.stderr


def test_line_of_a_route_file_past_the_limit_is_refused(tmp_path):
    (tmp_path / "file").write_bytes(b"#" * (MIB + 1))
    result = check(tmp_path, "routes")
    assert result.returncode == 2 and "file:1:" in result.stderr


@pytest.mark.parametrize("kind", ["options", "addresses", "hosts", "routes"])
def test_pipe_in_place_of_a_file_is_named(tmp_path, kind):
    os.mkfifo(tmp_path / "file")
    result = check(tmp_path, kind)
    assert result.returncode == 2 and "file:1: cannot be read: it is a pipe" in result.stderr


def test_pipes_in_place_of_files_hang_neither_a_start_nor_a_reload(live):
    fabric = live("fabric fat-tree hosts=2", start="node2")
    pipe = fabric.dir / "pipe"
    os.mkfifo(pipe)
    fabric.add_options("node1", "addr_preload acm_hosts", f"addr_data_file {pipe}",
                       "route_preload opensm_full_v1", f"route_data_file {pipe}")
    daemon = fabric.ibwayd("node1")
    assert daemon.output().count("it is a pipe") == 2
    pipe.rename(fabric.address_file("node1"))
    result = ctl(fabric.run_dir("node1"), "reload")
    assert result.returncode == 2 and "it is a pipe" in result.stderr
    assert fabric.resolve("node1", "node2").status == acm.OK


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


def connect_as(stack, fabric, uid, count, name="ibacm-unix.sock"):
    with as_user(fabric.run_dir("node1"), uid) as run_dir:
        return [stack.enter_context(acm.Client(run_dir / name)) for _ in range(count)]


def count_served(clients):
    def served(client):
        with contextlib.suppress(EOFError, ConnectionError):
            return bool(client.counters())
        return False
    return sum(map(served, clients))


@pytest.mark.parametrize("descriptors", [100, 600])
def test_greedy_users_leave_connections_for_others_and_all_leave_some_for_root(
        live, stack, descriptors):
    fabric = live("fabric fat-tree hosts=1", start="none")
    fabric.ibwayd("node1", preexec_fn=lambda: resource.setrlimit(
        resource.RLIMIT_NOFILE, (descriptors, descriptors)))
    limit = client_counts(fabric.run_dir("node1"))["limit"]
    wait_until(lambda: client_counts(fabric.run_dir("node1"))["connected"] == 0)
    first, second = (count_served(connect_as(stack, fabric, uid, limit)) for uid in (1001, 1002))
    assert first == limit - limit // 8 and 0 < second <= 2
    assert count_served(connect_as(stack, fabric, 1003, 1)) == 1

    assert [count_served(connect_as(stack, fabric, uid, 3)) for uid in range(2000, 2040)][-1] == 0
    assert fabric.resolve("node1", "node1").status == acm.OK


def test_ibwayctl_connections_are_shared_and_root_always_gets_through(live, stack):
    def admitted(uid, count):
        replies = []
        for client in connect_as(stack, fabric, uid, count, "ibway-control.sock"):
            with contextlib.suppress(BrokenPipeError):
                client.socket.sendall(b'{"command": "status"}\n')
            replies.append(json.loads(client.socket.makefile().readline()))
        assert all("too many" in reply.get("error", "too many") for reply in replies)
        return sum("error" not in reply for reply in replies)

    fabric = live("fabric fat-tree hosts=1")
    assert [admitted(uid, 9) for uid in range(1001, 1014)] == [8] * 5 + [2] + [1] * 5 + [0] * 2
    assert admitted(0, 60) == 60


def test_user_who_leaves_listings_unread_does_not_keep_another_from_listing(live, stack):
    def first_line(client):
        client.socket.sendall(b'{"command": "cache"}\n')
        return json.loads(client.socket.makefile().readline())

    fabric = live("fabric fat-tree hosts=4200", start="node1")
    assert ctl(fabric.run_dir("node1"), "resolve", "lid:[2-4000]").returncode == 0
    first, second = connect_as(stack, fabric, 1001, 2, "ibway-control.sock")
    assert "address" in first_line(first) and first_line(second).get("again")
    for uid in range(1002, 1005):
        assert "address" in first_line(*connect_as(stack, fabric, uid, 1, "ibway-control.sock"))
    entries = ctl_json(fabric.run_dir("node1"), "cache")["entries"]
    gids = [ipaddress.ip_address(entry["address"]) for entry in entries]
    assert gids == sorted(set(gids)) and {entry["dlid"] for entry in entries} >= {*range(2, 4001)}


def test_control_line_without_an_end_closes_its_connection(live):
    fabric = live("fabric fat-tree hosts=1")
    with acm.Client(fabric.run_dir("node1") / "ibway-control.sock") as client:
        client.socket.sendall(b"x" * 4097)
        assert is_closed(client.socket)


def test_one_user_cannot_fill_the_ledger_whatever_the_options_allow(live, stack):
    limit, for_one_user = 458_752, 458_752 * 7 // 8
    fabric = live("fabric fat-tree hosts=2", start="node2")
    fabric.add_options("node1", "timeout 600000", *(
        f"{name}request_limit 16777216" for name in ("", "user_", "client_")))
    daemon = fabric.ibwayd("node1", preexec_fn=capped(1024))
    assert fabric.resolve("node1", "node2").status == acm.OK

    def first_refusal(client, count):
        client.socket.sendall(acm.resolve_request("ghost") * count
                              + acm.resolve_request("ghost", tid=1))
        reply = client.receive()
        return reply.tid, reply.status

    greedy, = connect_as(stack, fabric, 1001, 1)
    assert first_refusal(greedy, for_one_user) == (1, acm.NO_MEMORY)
    assert greedy.resolve("node2").status == acm.OK
    modest, = connect_as(stack, fabric, 1002, 1)
    assert modest.resolve(dgid=fabric.gid("node2"), flags=acm.QUERY_SA).status == acm.OK
    root, = connect_as(stack, fabric, 0, 1)
    assert first_refusal(root, limit - for_one_user) == (1, acm.NO_MEMORY)
    assert ctl(fabric.run_dir("node1"), "resolve", "node2").returncode == 0
    daemon.kill()


def test_user_with_many_busy_connections_does_not_go_ahead_of_another(live, stack):
    """Both find the daemon stopped. The reply counts the lookups that were served before it."""
    fabric = live("fabric fat-tree hosts=1", start="none")
    daemon = fabric.ibwayd("node1")
    busy, (modest,) = connect_as(stack, fabric, 1001, 200), connect_as(stack, fabric, 1002, 1)
    assert count_served(busy) == 200
    before = modest.counters()["resolves"]
    with paused(daemon):
        for client in busy:
            client.socket.sendall(acm.resolve_request("node1") * 10)
        modest.socket.sendall(acm.message(acm.COUNTERS))
    assert int.from_bytes(modest.receive().body[8:16], "big") - before <= 1
    assert {client.receive().status for client in busy for _ in range(10)} == {acm.OK}


def test_address_file_at_its_limit_can_be_replaced_whole(live):
    fabric = live("fabric fat-tree hosts=1", start="none")
    fabric.ibwayd("node1")
    for edition in "ab":
        names = {f"{edition}{number}" for number in range(4096)}
        fabric.address_file("node1").write_text("".join(f"{n} mlx5_0 1 default\n" for n in names))
        assert ctl(fabric.run_dir("node1"), "reload").returncode == 0
        wait_until(lambda: names == set(
            ctl_json(fabric.run_dir("node1"), "status")["endpoints"][0]["addresses"]))
