"""Realistic faults in what the seeded search does not run, each with the test that must catch it.

Run it by hand, after `ci/test live rxe`:  python3 tests/planted_faults.py [NAME...]
It works in a clone of the last commit, where each test must pass, and then fail with its fault.
"""
import collections
import pathlib
import subprocess
import sys
import tempfile

ROOT = pathlib.Path(__file__).resolve().parent.parent
TESTS_FAILED = 1

Fault = collections.namedtuple("Fault", "name file right wrong test")

FAULTS = [
    Fault("late-host-name-is-not-noticed", "hw/daemon/names.c",
          "!g_str_equal(name, names->host_name)", "!*name",
          "live/test_daemon_files.py::test_host_name_that_comes_after_the_start_is_served"),
    Fault("failed-umad-send-is-taken-for-a-loss", "hw/rdma/served_port.c",
          "error == EAGAIN || error == ENOMEM || error == EINTR", "error",
          "live/test_host_faults.py::"
          "test_query_that_cannot_leave_the_host_fails_at_once_and_names_why"),
    Fault("partition-with-no-address-raises-an-alarm", "engine/resolver/inspect.c",
          "ep->announcer.addresses->len || ep->groups.ever_joined ? ep->groups.count : 0",
          "ep->groups.count",
          "live/test_real_sites.py::"
          "test_partition_with_no_address_raises_no_alarm_and_is_not_listed"),
    Fault("partition-with-no-address-is-listed", "engine/resolver/inspect.c",
          " || !endpoint->address_count", "",
          "live/test_real_sites.py::"
          "test_partition_with_no_address_raises_no_alarm_and_is_not_listed"),
    Fault("leaving-sqe-lacks-the-current-state", "hw/rdma/queue.c",
          "IBV_QP_STATE | IBV_QP_CUR_STATE", "IBV_QP_STATE",
          "live/test_host_faults.py::test_queue_pair_is_brought_back_from_sqe_with_its_number"),
    Fault("pkey-index-is-picked-once", "hw/connect/transport.c",
          "        rdma_queue_set_pkey_index(partition->queue, partition->pkey_index);\n", "",
          "live/test_connect.py::"
          "test_messages_go_in_the_paths_partition_wherever_that_is_in_the_table"),
    Fault("request-has-no-source-ip-address", "hw/connect/addresses.c",
          "connect(fd, end, size) < 0 || ", "",
          "live/test_connect.py::test_source_of_a_request_to_an_ip_address_is_an_ip_address"),
    Fault("pkey-table-is-read-on-the-loop", "hw/rdma/adapters.c",
          "adapters->started ? &adapters->workers : NULL", "NULL",
          "live/test_host_faults.py::test_clients_are_served_while_the_partition_table_is_read"),
    Fault("netlink-socket-stays-unread-after-a-bad-start", "hw/daemon/main.c",
          "status != EXIT_SUCCESS && inheritance.kernel_fd >= 0", "false",
          "rxe/test_kernel.py::"
          "test_kernel_does_not_wait_on_the_socket_of_a_daemon_that_cannot_start"),
    Fault("unit-is-not-ordered-after-the-hardware", "hw/systemd/ibwayd.service.in",
          " rdma-hw.target\n#", "\n#",
          "live/test_daemon_package.py::test_units_start_at_the_point_of_a_boot_where_ibacms_do"),
]


def status_of(test, tree):
    """Builds the tree, and returns pytest's exit status."""
    subprocess.run(["bash", "-c", "source ci/lib.sh && build gcc"], cwd=tree, check=True,
                   stdout=subprocess.DEVNULL)
    return subprocess.run(["/usr/bin/python3", "-m", "pytest", "-x", f"tests/{test}"], cwd=tree,
                          capture_output=True).returncode


def verdict_on(fault, tree):
    source = tree / fault.file
    text = source.read_text()
    assert text.count(fault.right) == 1, f"{fault.name}: its line is no longer there once"
    if status_of(fault.test, tree) != 0:
        return "THE TEST FAILS WITHOUT IT"
    source.write_text(text.replace(fault.right, fault.wrong))
    status = status_of(fault.test, tree)
    source.write_text(text)
    return "caught" if status == TESTS_FAILED else "NOT CAUGHT"


def main(names):
    unknown = set(names) - {fault.name for fault in FAULTS}
    if unknown:
        sys.exit(f"no such fault: {', '.join(sorted(unknown))}")
    verdicts = set()
    with tempfile.TemporaryDirectory() as name:
        tree = pathlib.Path(name)
        subprocess.run(["git", "clone", "-q", ROOT, tree], check=True)
        (tree / "build").mkdir()
        subprocess.run(["cp", "-a", ROOT / "build" / "peers", tree / "build"], check=True)
        for fault in FAULTS:
            if not names or fault.name in names:
                verdicts.add(verdict := verdict_on(fault, tree))
                print(f"{fault.name}: {verdict}", flush=True)
    return 0 if verdicts == {"caught"} else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
