"""ibacm's provider plug-ins, unchanged, inside ibwayd."""
import concurrent.futures
import shutil
import subprocess

import pytest

import acm_client as acm
from daemon_tools import as_user, client_counts, ctl, ctl_json
from harness import ipv4, peer, wait_until
from project import ROOT

QUICK = "\nset timeout 200\nset retries 1"


def start_with(fabric, folder, *lines, **settings):
    fabric.add_options("node1", f"provider_lib_path {folder}", *lines)
    return fabric.ibwayd("node1", **settings)


def test_debians_plug_in_under_another_name_talks_to_a_normal_ibwayd(live, tmp_path):
    shutil.copy(peer("usr/lib/*/ibacm/libibacmp.so"), tmp_path / "libother.so")
    fabric = live("fabric fat-tree hosts=3" + QUICK, start="node[2-3]")
    run_dir = fabric.run_dir("node1")
    daemon = start_with(fabric, tmp_path, "provider other default")

    def lid_of(host, target, **settings):
        reply = fabric.resolve(host, target, **settings)
        return reply.status == acm.OK and reply.path.dlid
    wait_until(lambda: lid_of("node1", "node2") == fabric.lid("node2"))
    assert lid_of("node1", ipv4(3)) == fabric.lid("node3")
    assert lid_of("node2", "node1") == fabric.lid("node1")
    assert "SA verification: success" in fabric.acme("node1", "-v", "-d", "node3")
    assert ",other," in fabric.acme("node1", "-e")
    result, = ctl_json(run_dir, "resolve", f"lid:{fabric.lid('node2')}")["results"]
    assert (result["origin"], result["dgid"]) == ("provider", fabric.gid("node2"))
    assert "failed at the provider stage" in ctl(run_dir, "resolve", "ghost").stderr
    status = ctl_json(run_dir, "status")
    assert (status["ports"][0]["active"], status["ports"][0]["provider"]) == (True, "other")
    assert status["counters"]["sa_requests"] == status["adapters"]["queue_pairs"] == 0
    assert ctl(run_dir, "health").returncode == 0

    fabric.do("node1 port down")
    wait_until(lambda: fabric.resolve("node1", "node2").status == acm.BAD_SOURCE)
    assert "the port is down" in ctl(run_dir, "health").stdout
    fabric.do("node1 port up")
    wait_until(lambda: lid_of("node1", "node2") == fabric.lid("node2"))
    ctl(fabric.run_dir("node3"), "flush")
    wait_until(lambda: lid_of("node3", "node1") == fabric.lid("node1"))
    assert daemon.stop() == 0


@pytest.fixture
def sample(tmp_path):
    """A folder with the plug-in `sample`, in a file that is not named after it."""
    subprocess.run(["cc", "-shared", "-fPIC", "-pthread", "-x", "c",
                    ROOT / "tests" / "live" / "sample_provider.c.in",
                    f"-I{peer('usr/include')}", "-o", tmp_path / "vendor.so", "-libverbs"],
                   check=True)
    return tmp_path


def test_plug_in_serves_only_its_prefix_and_cannot_hold_up_the_rest(live, sample):
    fabric = live("fabric fat-tree hosts=2 subnet=a\n"
                  "fabric fat-tree hosts=2 subnet=b prefix=0xfec0000000000000" + QUICK,
                  start="node2")
    fabric.address_file("node1").write_text("node1 mlx5_0 1 default\nfar mlx5_1 1 default\n")
    daemon = start_with(fabric, sample, "provider sample 0xFEC0000000000000")
    for target in ("anyone", "twice", "again"):
        path = fabric.resolve("node1", target, "far").path
        assert (path.dlid, path.sl, path.sgid[:6]) == (77, 5, "fec0::")
    assert fabric.resolve("node1", "mute", "far").status == acm.TIMED_OUT
    assert "added far of type 1 in 0xffff" in daemon.output()

    with concurrent.futures.ThreadPoolExecutor() as pool:
        blocked = pool.submit(fabric.resolve, "node1", "block", "far")
        wait_until(lambda: ctl_json(fabric.run_dir("node1"), "status")["clients"]["waiting"])
        for source in ("node1", None):
            assert fabric.resolve("node1", "node2", source).path.dlid == fabric.lid("node2")
        assert blocked.result().status == acm.TIMED_OUT
    assert daemon.stop() == 0


def test_plug_in_follows_the_addresses_and_its_refusal_is_a_health_problem(live, sample):
    fabric = live("fabric fat-tree hosts=2", start="none")
    daemon = start_with(fabric, sample, "provider sample default")
    assert fabric.resolve("node1", "anyone").path.dlid == 77
    fabric.address_file("node1").write_text("new mlx5_0 1 default\nunwelcome mlx5_0 1 default\n")
    assert ctl(fabric.run_dir("node1"), "reload").returncode == 0
    assert fabric.resolve("node1", "anyone", "new").status == acm.OK
    assert fabric.resolve("node1", "anyone", "node1").status == acm.BAD_SOURCE
    assert fabric.resolve("node1", "anyone", "unwelcome").status != acm.OK
    assert "removed node1" in daemon.output()
    wait_until(lambda: "provider sample could not open"
               in ctl(fabric.run_dir("node1"), "health").stdout)
    assert daemon.stop() == 0


def test_a_reload_fails_no_lookup_to_try_a_refused_address_again(live, sample):
    fabric = live("fabric fat-tree hosts=2\nset timeout 1\nset retries 0", start="none")
    fabric.address_file("node1").write_text("node1 mlx5_0 1 default\nunwelcome mlx5_0 1 default\n")
    start_with(fabric, sample, "provider sample default")
    run_dir = fabric.run_dir("node1")
    wait_until(lambda: "could not open" in ctl(run_dir, "health").stdout)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(fabric.resolve, "node1", "mute", "node1")
        while not waiting.done():
            assert ctl(run_dir, "reload").returncode == 0
        assert waiting.result().status == acm.TIMED_OUT


def test_one_user_cannot_take_all_the_room_for_a_plug_ins_lookups(live, sample):
    fabric = live("fabric fat-tree hosts=2\nset timeout 600000\nset request_limit 8", start="none")
    daemon, run_dir = start_with(fabric, sample, "provider sample default"), fabric.run_dir("node1")
    with as_user(run_dir, 1001) as folder:
        greedy = acm.Client(folder / "ibacm-unix.sock")
    with as_user(run_dir, 1002) as folder:
        modest = acm.Client(folder / "ibacm-unix.sock")
    with greedy, modest:
        greedy.socket.sendall(acm.resolve_request("mute") * 9)
        assert greedy.receive().status == acm.NO_MEMORY
        assert modest.resolve("anyone").status == fabric.resolve("node1", "anyone").status == acm.OK
        assert client_counts(run_dir)["waiting"] == 4
    daemon.kill()


def test_plug_in_is_given_no_query_with_a_wildcard_for_either_end(live, sample):
    fabric = live("fabric fat-tree hosts=2", start="none")
    daemon = start_with(fabric, sample, "provider sample default")
    assert fabric.resolve("node1", flags=acm.QUERY_SA).status == acm.BAD_TARGET
    assert fabric.resolve("node1", flags=acm.QUERY_SA, dlid=2).status == acm.OK
    assert daemon.output().count("asked from") == 1
    assert f"asked from {fabric.gid('node1')} " in daemon.output()


def test_missing_plug_in_is_logged_and_the_engine_serves_as_ibacms_own_would(live, tmp_path):
    fabric = live("fabric fat-tree hosts=2", start="node2")
    (tmp_path / "libbroken.so").write_text("not a library")
    daemon = start_with(fabric, tmp_path, "provider broken default",
                        "provider absent 0xfe80000000000000")
    assert all(f"cannot load the provider {name}" in daemon.output()
               for name in ("broken", "absent"))
    assert fabric.resolve("node1", "node2").path.dlid == fabric.lid("node2")
