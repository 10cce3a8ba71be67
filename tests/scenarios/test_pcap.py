"""`run --pcap`, as Wireshark's own dissectors read it."""
import json
import shutil
import subprocess

import pytest

from project import BUILD, cannot_run

SCENARIO = """fabric fat-tree hosts=100
qos class=3 sl=5
2s    node1 resolve node7 qos=3 as one
+1s   node2 resolve all by gid as many
+1s   node9 listen 0x77
+0s   node8 connect node9 service=0x77 as link
+1s   expect many ok
+0s   expect sa-tables == 1
"""
FIELDS = ["frame.time_epoch", "_ws.malformed", "data.data", *("infiniband." + name for name in """
    lrh.slid lrh.dlid grh.sgid grh.dgid bth.destqp bth.p_key deth.q_key mad.method
    mad.attributeid pathrecord.dlid pathrecord.sl mcmemberrecord.mgid mcmemberrecord.mlid
    rmpp.segmentnumber rmpp.payloadlength cm.req.serviceid""".split())]


def simulate(*arguments):
    return subprocess.run([BUILD / "sim" / "ibway-sim", "run", *arguments], capture_output=True,
                          text=True, timeout=300)


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """The run's JSON, and each frame's fields by the last part of their names."""
    if not shutil.which("tshark"):
        cannot_run("tshark is not installed")
    folder = tmp_path_factory.mktemp("pcap")
    (folder / "run.scn").write_text(SCENARIO)
    result = simulate(folder / "run.scn", "--json", "--pcap", folder / "run.pcap")
    assert result.returncode == 0, result.stderr
    table = subprocess.run(["tshark", "-n", "-r", folder / "run.pcap", "-T", "fields",
                            *(f"-e{field}" for field in FIELDS)],
                           capture_output=True, text=True, check=True, timeout=300).stdout
    names = [field.removeprefix("infiniband.") for field in FIELDS]
    return json.loads(result.stdout), [dict(zip(names, line.split("\t")))
                                       for line in table.splitlines()]


def having(frames, **wanted):
    """Those whose fields hold these numbers. Write the dot of a field's name as two underscores."""
    return [frame for frame in frames
            if all((text := frame[name.replace("__", ".")]) and int(text.split(",")[0], 0) == number
                   for name, number in wanted.items())]


def test_wireshark_reads_every_kind_of_packet(capture):
    run, frames = capture
    assert not [frame for frame in frames if frame["_ws.malformed"]]

    multicasts = having(frames, bth__destqp=0xffffff, deth__q_key=0x80010000)
    assert len(multicasts) == run["multicasts"]
    assert {frame["grh.dgid"] for frame in multicasts} == {"ff15:4001:ffff:3:400::"}
    assert {frame["data.data"][:8] for frame in multicasts} == {"012c0101"}
    assert having(multicasts, lrh__slid=7)[0]["grh.sgid"] == "fe80::2:c903:0:701"
    assert len(having(frames, mad__method=0x81, mcmemberrecord__mlid=0xc001)) == 100

    path, = having(frames, lrh__dlid=1, mad__method=0x81, pathrecord__dlid=7, pathrecord__sl=5)
    assert 2 < float(path["frame.time_epoch"]) < 2.001
    assert len(having(frames, lrh__slid=8, lrh__dlid=9, cm__req__serviceid=0x77)) == 1

    # 100 hosts and 6 switches, at 64 bytes each, in segments of 200 and a header of 20.
    table = having(frames, lrh__dlid=2, mad__method=0x92)
    assert [int(frame["rmpp.segmentnumber"], 0) for frame in table] == list(range(1, 35))
    assert int(table[0]["rmpp.payloadlength"], 0) == 106 * 64 + 34 * 20


@pytest.mark.parametrize("flag", ["--pcap", "--report"])
@pytest.mark.parametrize("where", ["absent/out", "/dev/full"])
def test_an_output_that_cannot_be_written_is_an_error(tmp_path, flag, where):
    (tmp_path / "run.scn").write_text("fabric fat-tree hosts=2\n0s all resolve all as a\n")
    result = simulate(tmp_path / "run.scn", flag, tmp_path / where)
    assert result.returncode != 0
    assert f"{where}: cannot write the file" in result.stderr
