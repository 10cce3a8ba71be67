"""OpenSM drops a whole policy file for one slip, so the model must not read it in silence."""
import contextlib
import random

import pytest

from policies import small_subnet
from records import GET, PATH, request
from simulator import sim
from subnet import OpenSM

OPEN = "Default=0x7fff : ALL=full;\n"
ULPS = "qos-ulps\ndefault : 1\nend-qos-ulps\n"


def level(lines):
    return f"{ULPS}qos-levels\nqos-level\n{lines}\nend-qos-level\nend-qos-levels\n"


def scope(kind, line):
    return f"{ULPS}qos-setup {kind}-tables {kind}-scope\n{line}\n" \
           f"end-{kind}-scope end-{kind}-tables end-qos-setup\n"


@pytest.mark.parametrize("name, text, line, said", [
    ("partitions", "Default=0x7fff : ALL=full;;\n", 1, "this ';' ends no partition"),
    ("partitions", "a=1 : ALL,\n mgid=ff12:1,sl=1;\n", 2, "'ff12:1' is not a multicast GID"),
    ("partitions", "a=1 :\n   0x2c90300000001\n;\n", 3, "warning: OpenSM reads past"),
    ("partitions", f"# {'a' * 60}\na=1 : ALL,\nmgid=ff12::1;\n", 3, "warning: OpenSM reads past"),
    ("qos", ULPS + "# the end", 4, "warning: OpenSM refuses a comment"),
    ("qos", level("name: a sl: 1"), 6, "start a new line"),
    ("qos", level("sl: 1\nname:\nlevel-1"), 8, "on its keyword's line"),
    ("qos", level("name: a\nsl: 1\npath-bits: ,1"), 8, "numbers and ranges"),
    ("qos", ULPS + "port-groups port-group\nname: a\nnode-type:\nCA\nend-port-group\n"
     "end-port-groups\n", 7, "on its keyword's line"),
    ("qos", scope("sl2vl", "sl2vl-table: 0,1,2,3"), 5, "16 VLs"),
    ("qos", scope("sl2vl", "sl2vl-table: 16" + ",0" * 15), 5, "16 VLs"),
    ("qos", scope("sl2vl", "to: 1-128\nsl2vl-table: 0" + ",0" * 15), 5, "ports below 128"),
    ("qos", scope("vlarb", "vlarb-low: 0:64,1"), 5, "pairs"),
    ("qos", scope("vlarb", "vl-high-limit: none"), 5, "a number"),
    ("qos", scope("vlarb", "group: a,,b"), 5, "names"),
], ids=lambda value: str(value)[-24:])
def test_a_file_that_opensm_drops_is_named_with_its_line(tmp_path, name, text, line, said):
    subnet = small_subnet(random.Random(1))
    subnet.files = {"partitions.conf": OPEN, f"{name}.conf": text}
    with contextlib.closing(OpenSM(tmp_path, subnet)):
        log = (tmp_path / "opensm-1.log").read_text(errors="replace")
    assert "PARSE ERROR: " in log or "ERR AC05" in log

    result = sim("diff", "subnet.topo", f"--new-{name}", f"{name}.conf", cwd=tmp_path)
    assert result.stderr.startswith(f"{name}.conf:{line}: ") and said in result.stderr
    assert (result.returncode == 2) == ("warning" not in said)


def test_a_group_passes_over_an_empty_partition_of_its_name(both):
    subnet = small_subnet(random.Random(1))
    near, far = subnet.hosts[:2]
    subnet.files = {
        "partitions.conf": f"{OPEN}lab=1 : ALL_ROUTERS, 0xdead;\nlab=2 : {far.guid:#x};\n",
        "qos.conf": level("name: lab\nsl: 5") + "port-groups port-group\nname: lab\n"
        "partition: lab\nend-port-group end-port-groups\nqos-match-rules qos-match-rule\n"
        "destination: lab\nqos-level-name: lab\nend-qos-match-rule end-qos-match-rules\n"}
    answer = both(subnet)(near.guid, request(GET, PATH, slid=near.lid, dlid=far.lid))
    assert answer["records"][0]["sl"] == 5
